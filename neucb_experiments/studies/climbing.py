"""Searches a grid from its middle outwards, so that a wide one costs few runs."""

import itertools
from collections.abc import Iterator

from neucb_experiments.studies.sweeps import Settings

Place = tuple[int, ...]
"""A point of the grid, as the index of its value in each setting's list."""


class Climb:
    """Gives the points to try next, until the best so far has no untried neighbour.

    A neighbour is one place away in the lists of at most ``reach`` settings. The search keeps to
    one setting until that stops paying, then takes the next, and changes several at once last.
    """

    def __init__(self, lists: Settings, reach: int) -> None:
        self._lists, self._sizes = lists, [len(values) for values in lists.values()]
        axes, counts = range(len(lists)), range(1, min(reach, len(lists)) + 1)
        self._moves = [list(itertools.combinations(axes, count)) for count in counts]
        self._tried: list[Place] = [tuple((size - 1) // 2 for size in self._sizes)]

    def start(self) -> Settings:
        return self._point(self._tried[0])

    def step(self, best: int) -> list[Settings]:
        """Take the index of the best of all the points given so far, and give the next ones."""
        for moves in self._moves:
            for _ in moves:
                if new := list(self._untried(self._tried[best], moves[0])):
                    self._tried += new
                    return list(map(self._point, new))
                moves.append(moves.pop(0))
        return []

    def _untried(self, centre: Place, axes: tuple[int, ...]) -> Iterator[Place]:
        choices = [(i - 1, i + 1) if axis in axes else (i,) for axis, i in enumerate(centre)]
        for place in itertools.product(*choices):
            is_inside = all(0 <= i < size for i, size in zip(place, self._sizes))
            if is_inside and place not in self._tried:
                yield place

    def _point(self, place: Place) -> Settings:
        return {key: values[i] for (key, values), i in zip(self._lists.items(), place)}
