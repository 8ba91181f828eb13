"""Builds a single agent for a table's contexts."""

from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from neucb_agents import Agent
from neucb_agents.algorithms.composed import reads_tokens
from neucb_experiments.encoding.candidates import CandidateLayout
from neucb_experiments.encoding.fields import Fields
from neucb_experiments.encoding.layout import Contexts, Layout


def fields_for(owner: type, settings: dict[str, Any], fields: Fields) -> Fields:
    """Ask for tokens if the agent can read them, and else for their dense form."""
    as_tokens = isinstance(owner, type) and reads_tokens(owner)
    return replace(fields, as_tokens=as_tokens and not settings.get("standardize_contexts"))


def build_agent(
    owner: type,
    contexts: Contexts,
    arms: int,
    settings: dict[str, Any],
    layout: Layout | CandidateLayout,
) -> Agent:
    if not (isinstance(owner, type) and issubclass(owner, Agent)):
        raise ValueError(f"{getattr(owner, '__name__', owner)} must subclass neucb_agents.Agent")
    for name, tokens in zip(("context_tokens", "item_tokens"), layout.token_encoders):
        settings = settings | ({name: tokens.widths} if tokens.widths else {})
    return owner(_space_of(contexts), spaces.Discrete(arms), **settings)


def _space_of(contexts: Contexts) -> spaces.Space:
    if isinstance(contexts, dict):
        return spaces.Dict({name: _space_of(part) for name, part in contexts.items()})
    return spaces.Box(-np.inf, np.inf, contexts.shape[1:])
