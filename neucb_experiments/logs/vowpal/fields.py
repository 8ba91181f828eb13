"""Decides which field of a request each of Vowpal Wabbit's sparse features becomes."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

from neucb_envs import checks
from neucb_envs.data.dataset import check_size
from neucb_experiments.logs.vowpal.events import Features, Key

_FEW, _MOST, _COMMON = 100, 1000, 0.01
"""The commonest few numeric features are kept, and up to the most if 1% of examples have each."""


@dataclass(frozen=True)
class Fields:
    """The fields of a log's shared features, or of its actions'."""

    categorical: Collection[str]
    names: dict[Key, str]
    """The field of each number, vector and text that is kept."""

    zeros: dict[str, Any]

    @classmethod
    def of(cls, examples: list[Features], side: str, notes: list[str]) -> Self:
        counts = Counter(chain.from_iterable(examples))
        categorical, lengths, whole = _kinds(examples, counts)
        numeric = [key for key in counts if key[0] not in categorical and key not in whole]
        ranked = sorted(numeric, key=lambda key: -counts[key])
        common = sum(counts[key] >= _COMMON * len(examples) for key in numeric)
        size = min(max(common, _FEW), _MOST)
        if rare := ranked[size:]:
            notes.append(
                f"Left out the {len(rare):,} rarest features{side}, such as"
                f" {checks.listing(map(_name, rare[:3]))}. One that is written as name=value is a"
                " category, which may have any number of values"
            )
        kept = set(ranked[:size])
        names = {key: _name(key) for key in numeric if key in kept}
        check_size(len(examples), len(names) + sum(lengths.values()))
        zeros: dict[str, Any] = dict.fromkeys(names.values(), 0.0)
        zeros |= {name: [0.0] * length for name, length in lengths.items()}
        return cls(categorical, names | {key: key[0] for key in whole}, zeros)

    def row(self, features: Features) -> dict[str, Any]:
        """Give an example's fields. An absent number is 0, and so is the end of a short vector."""
        row = self.zeros.copy()
        for key, value in features.items():
            if isinstance(value, list):
                row[key[0]] = value + self.zeros[key[0]][len(value) :]
            elif key in self.names:
                row[self.names[key]] = value
            elif key[0] in self.categorical:
                row[key[0]] = key[1]
        return row


def _kinds(
    examples: list[Features], keys: Collection[Key]
) -> tuple[dict[str, None], dict[str, int], set[Key]]:
    """Find the categorical fields, each vector's length, and the features that are no numbers.

    A field is categorical if no example gives it two texts, a weight or a plain number.
    """
    categorical = {name: None for name, level in keys if level is not None}
    lengths: dict[str, int] = {}
    whole = set()
    for features in examples:
        seen = set()
        for key, value in features.items():
            if key[0] in categorical and (key[1] is None or value != 1 or key[0] in seen):
                del categorical[key[0]]
            seen.add(key[0])
            if type(value) is not float:
                whole.add(key)
            if isinstance(value, list):
                lengths[key[0]] = max(len(value), lengths.get(key[0], 0))
    return categorical, lengths, whole


def _name(key: Key) -> str:
    return key[0] if key[1] is None else f"{key[0]}={key[1]}"
