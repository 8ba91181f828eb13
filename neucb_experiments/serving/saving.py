"""Writes a TableAgent to a file, reads it, and takes up a newer file while it serves."""

import os
import warnings
from dataclasses import asdict, replace
from typing import Any, Self

import numpy as np
import torch

from neucb_agents import Agent
from neucb_agents.core import persistence
from neucb_agents.core.keyed_draws import KeyedDraws, reseed
from neucb_agents.parts import whole
from neucb_agents.saving import class_names, files
from neucb_envs.data.embedding import Embed
from neucb_experiments.encoding.candidates import CandidateLayout
from neucb_experiments.encoding.layout import Layout
from neucb_experiments.serving import paging
from neucb_experiments.serving.backlog import Backlog
from neucb_experiments.serving.base import Base
from neucb_experiments.serving.log_files import stamp
from neucb_experiments.serving.marks import Marks

Device = str | torch.device

_BACKLOG = "log:backlog"
_CARRIED = ("_slots", "_budget", "_prices", "_backlog", "_marks")
"""What a copy takes along, beside the agent and its layout."""


class Saving(Base):
    """Saves, loads and reloads."""

    def save(self, path: str | os.PathLike) -> None:
        """Write one file, which ``neucb_agents.load`` also opens as the bare agent."""
        with self._file_lock:
            with self._lock:
                about, tensors = self._encoded()
            files.write(path, about, tensors)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike,
        device: Device = "cpu",
        network: Any = None,
        *,
        seed: int | None = None,
        embed: Embed | None = None,
        **code: Any,
    ) -> Self:
        """Read what ``save`` or ``neucb ope`` wrote. The agent logs nothing until ``log_to``.

        With a ``seed``, it makes draws of its own, even for the same requests and ids. If it was
        made with ``embed``, pass that again: a file runs no code, and fetches no model.
        """
        source = os.path.abspath(path), stamp(path)
        loaded = cls._decoded(files.read(path), path, device, embed, code | {"network": network})
        if seed is not None:
            reseed(loaded.agent, whole("seed", seed, 0))
        loaded._source = source
        return loaded

    def reload(self, path: str | os.PathLike | None = None) -> bool:
        """Become the agent saved at ``path`` if that file has changed, and say if it had.

        ``path`` defaults to the one last loaded. The log, ``embed``, the device, the agent's own
        draws, and a budget's debts and pace stay. All else is the file's. A file that cannot be
        served gets one warning, and changes nothing. Other threads are answered meanwhile.
        """
        with self._file_lock:
            if not (path := self._source[0] if path is None else os.path.abspath(path)):
                raise ValueError("This agent was not loaded from a file, so give reload a path")
            if (source := (path, stamp(path))) == self._source:
                return False
            self._source = source
            try:
                newer = self._successor(path)
            except Exception as error:  # whatever is wrong with the file, serving goes on
                message = f"The agent was not reloaded, and serves as before. {error}"
                warnings.warn(message, RuntimeWarning, stacklevel=2)
                return False
            with self._lock:
                self._become(newer)
        return True

    def __reduce__(self) -> tuple[object, ...]:
        state = {name: getattr(self, name) for name in (*_CARRIED, "_source")}
        return type(self), (self.agent, replace(self._layout)), state

    def _encoded(self) -> files.Encoded:
        about, tensors = persistence.encode(self.agent)
        about["table"] = asdict(replace(self._layout, embed=None))
        if self._slots:
            about["slots"], own = self._slots.encoded()
            tensors |= own
        if self._budget or self._prices:
            about["spending"] = {"budget": self.budget, "prices": self._prices}
            tensors |= self._budget.encoded() if self._budget else {}
        if self._marks.counts:
            about["learnt"] = dict(self._marks.counts)
        if backlog := self._backlog:
            packed = backlog.packed() if isinstance(backlog, Backlog) else backlog
            tensors[_BACKLOG] = torch.from_numpy(np.frombuffer(packed, np.uint8).copy())
        return files.Encoded(about, tensors)

    @classmethod
    def _decoded(
        cls,
        encoded: files.Encoded,
        path: str | os.PathLike,
        device: Device,
        embed: Embed | None,
        code: dict[str, Any],
    ) -> Self:
        about, tensors = encoded
        if (table := about.get("table")) is None:
            raise ValueError(f"{path} holds an agent with no table encoding: use neucb_agents.load")
        backlog, owner = tensors.pop(_BACKLOG, None), code.pop("agent_class", None)
        agent = persistence.decode(encoded, path, Agent, owner, device, code)[0]
        layout = CandidateLayout(**table) if "field" in table else Layout(**table)
        loaded = cls(agent, layout, embed=embed)
        loaded._slots = paging.Slots.decoded(about["slots"], tensors) if "slots" in about else None
        if money := about.get("spending"):
            prices = money["prices"] and dict(zip(loaded._all_labels, money["prices"]))
            loaded.set_budget(money["budget"], prices)
        if loaded._budget:
            loaded._budget.decode(tensors)
        loaded._marks = Marks(about.get("learnt"))
        loaded._backlog = b"" if backlog is None else backlog.numpy().tobytes()
        return loaded

    def _successor(self, path: str) -> "Saving":
        """Load a file with this agent's code, and refuse it if today's requests would fail."""
        agent, encoded = self.agent, files.read(path)
        names = [name for name in encoded.about.get("code", ()) if name in agent.settings]
        code = {name: agent.settings[name] for name in names if callable(agent.settings[name])}
        if encoded.about.get("agent") == class_names.name_of(type(agent)):
            code["agent_class"] = type(agent)
        newer = Saving._decoded(encoded, path, agent.stack.device, self._layout.embed, code)
        if getattr(newer._layout, "field", None) != getattr(self._layout, "field", None):
            raise ValueError(f"{path} is for other requests: its candidates are not this agent's")
        if newer.agent.failed.any():
            raise ValueError(f"The agent in {path} has diverged")
        return newer

    def _become(self, newer: "Saving") -> None:
        reseed(newer.agent, self.agent._sampler.drawn)
        if newer._budget and self._budget:
            labels = self._all_labels
            places = [labels.index(arm) if arm in labels else -1 for arm in newer._all_labels]
            newer._budget.keep_pace(self._budget, places or [0])
        self.agent, self._draws = newer.agent, KeyedDraws(newer.agent)
        if newer._layout != self._layout:  # or else the old one's caches are still good
            self._set_layout(newer._layout)
        vars(self).update({name: getattr(newer, name) for name in _CARRIED})
