"""TableAgent is an agent together with its table's encoding: raw rows in, labels out."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Self

from neucb_agents.algorithms.making import wrapper_settings
from neucb_agents.algorithms.registry import find
from neucb_envs import DataWarning
from neucb_envs.data import cells
from neucb_envs.data.embedding import Embed
from neucb_envs.data.reading import READING_ARGUMENTS, Reading, as_names
from neucb_experiments.encoding.building import build_agent, fields_for
from neucb_experiments.encoding.candidates import CandidateLayout, candidates_field, fit_candidates
from neucb_experiments.encoding.fields import Fields
from neucb_experiments.encoding.layout import Layout, availability_columns, fit_layout
from neucb_experiments.encoding.requests import Rows, as_list, to_table
from neucb_experiments.serving.arms import Arms, distinct
from neucb_experiments.serving.base import Labels
from neucb_experiments.serving.choosing import Choosing
from neucb_experiments.serving.learning import Learning
from neucb_experiments.serving.saving import Saving
from neucb_experiments.serving.training import Training


class TableAgent(Choosing, Learning, Training, Arms, Saving):
    """A single agent that answers raw requests.

    ``create`` makes a new one. The constructor wraps an agent that was trained on ``source``,
    which is an env on a table or a log from ``read_log``, and needs that env's ``embed`` again.
    A ``Budgeted`` brings its budget and what it has learnt of costs.

    Rows are one dict, a list of dicts, a DataFrame or a file. Columns are found by name, and others
    are ignored. A missing key is a missing value, and words, tags, ids and categories may be
    new. One dict gets one answer, and anything else an array. ``available`` lists the
    labels that may be chosen, and ``id`` names each request in the log. Further keywords say how to
    read a file, as in ``read_log``. Calls from several threads take turns.

    A choice's random draws depend on the request and its id, so copies of one saved agent choose
    independently unless they are given the very same calls.
    """

    @classmethod
    def create(
        cls,
        arms: Labels | None = None,
        examples: Rows | None = None,
        agent: str | type = "AutoBandit",
        seed: int | None = None,
        *,
        fields: Mapping[str, str] | None = None,
        candidates: str | None = None,
        text: Sequence[str] = (),
        embed: Embed | None = None,
        **settings: Any,
    ) -> Self:
        """Make an agent that has learnt nothing. Further keywords are its settings, like ``floor``.

        ``examples`` are requests, which fix the fields, their kinds and their scales, so give some
        hundreds. Leave out ``arms`` if each brings a list of ``candidates``.

        A note says how the fields are read. ``fields`` overrules that, by mapping a name to
        "number", "category", "text", "tags", "id", "time" or "ignore". A candidate's field is named
        like ``items.title``. ``text`` lists fields of text, and ``embed`` is a function, or the
        name of a sentence-transformers model, that turns a list of texts into vectors.

        ``budget`` and ``prices`` are as in ``set_budget``, unless the agent has such a setting.
        """
        if examples is None:
            raise ValueError("examples must be some requests: a list of dicts, a frame or a file")
        reading = {key: settings.pop(key) for key in READING_ARGUMENTS if key in settings}
        frame, options = to_table(examples, reading), Reading.of(reading)
        frame, owner = frame.drop(columns=list(availability_columns(frame))), find(agent)
        money = _take_budget(owner, settings)
        kinds = dict.fromkeys(as_names(text), "text") | dict(Fields(fields or {}).kinds)
        asked = fields_for(owner, settings, Fields(kinds, embed))
        layout: Layout | CandidateLayout
        wanted = {cells.find_column(frame, name) for name in options.categorical}
        if arms is None:
            field = cells.find_column(frame, candidates) if candidates else candidates_field(frame)
            if not field:
                raise ValueError("Give arms, or examples that have a list of candidate dicts")
            layout, notes = fit_candidates(frame, field, options.decimal, wanted, asked)
            contexts, masks = layout.table(frame)
            count = masks.shape[1]
        elif candidates:
            raise ValueError("Give either arms or candidates, not both")
        else:
            count = len(labels := distinct(as_list(arms)))
            layout, contexts, notes = fit_layout(
                frame, labels, options.decimal, wanted, True, asked
            )
        for note in notes:
            warnings.warn(note, DataWarning, stacklevel=2)
        made = cls(build_agent(owner, contexts, count, settings | {"seed": seed}, layout), layout)
        made.set_budget(money.get("budget"), money.get("prices"))
        return made

    def __repr__(self) -> str:
        budget = f", budget={self.budget:g}" if self._budget else ""
        return f"TableAgent({list(self.arm_labels) or 'candidates'}, {self.agent!r}{budget})"


def _take_budget(owner: type, settings: dict[str, Any]) -> dict[str, Any]:
    """Take ``budget`` and ``prices`` out of the settings, unless they are the agent's own."""
    given = [key for key in ("budget", "prices") if key in settings]
    ours = [key for key in given if key in wrapper_settings(owner)]
    if ours and ours != given:
        raise ValueError(
            f"{owner.__name__} has a setting of its own named {({*given} - {*ours}).pop()}. To"
            " limit its spending, create it and then call set_budget(budget, prices)"
        )
    return {key: settings.pop(key) for key in ours}
