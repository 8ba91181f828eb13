"""Says who gets what, in a few rules that a shallow tree finds in the requests' raw fields."""

import re
import warnings
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from neucb_envs.data.cells import categories
from neucb_experiments.watching.traffic import is_filled, shown

LEAST_ROWS = 100
_MOST_ROWS, _MOST_ARMS, _MOST_VALUES, _MOST_QUESTIONS = 20_000, 50, 20, 1000
_LEAST_SHARE = 0.02
"""No rule covers less of the traffic, so none names a single user."""

_WORD = re.compile(r"[^\W\d_]{3,}")


class Rule(NamedTuple):
    """``share`` of the held-out decisions meet the ``conditions``, and ``fit`` of those got it."""

    conditions: list[str]
    arm: int
    share: float
    fit: float


class Rules(NamedTuple):
    """``fit`` is the share of held-out decisions that they get right, and ``baseline`` is the
    share that got the ``commonest`` arm. There are no ``rules`` unless they beat that."""

    rules: list[Rule]
    fit: float
    commonest: int
    baseline: float
    rows: int
    held_out: int


class _Question(NamedTuple):
    """A column for the tree. It is a number, or else a fact with words for both its answers."""

    name: str
    answers: np.ndarray
    no: str = ""
    yes: str = ""


Path = list[tuple[int, float, bool]]
"""The steps down to a leaf: a question, its threshold, and whether the answer was above that."""


def find_rules(fields: pd.DataFrame, arms: np.ndarray) -> Rules | None:
    """Describe the latest quarter of the decisions, since the policy changes as it learns."""
    if len(arms) < LEAST_ROWS:
        return None
    count = min(len(arms), int(np.clip(len(arms) // 4, 6 * LEAST_ROWS, _MOST_ROWS)))
    fields, arms = fields.iloc[-count:], arms[-count:]
    is_held = np.random.default_rng(0).permutation(count) < count // 3
    ranked = pd.Series(arms[~is_held]).value_counts().index.to_numpy()
    questions = [own for name, column in fields.items() for own in _questions(shown(name), column)]
    questions, held = questions[:_MOST_QUESTIONS], arms[is_held]
    rules, guesses = [], np.full(len(held), ranked[0])
    if questions:
        table = np.column_stack([_ranks(question.answers) for question in questions])
        is_used = ~is_held & np.isin(arms, ranked[:_MOST_ARMS])
        for path, arm in _leaves(_fitted(table[is_used], arms[is_used]), 0, []):
            meets = np.ones(len(held), bool)
            for question, threshold, is_above in path:
                meets &= (table[is_held, question] > threshold) == is_above
            if meets.any():
                guesses[meets], fit = arm, np.mean(held[meets] == arm)
                rules.append(Rule(_conditions(path, questions), arm, meets.mean(), fit))
    lead = 1.0 * (guesses == held) - (held == ranked[0])
    if lead.mean() <= 3 * lead.std() / np.sqrt(len(lead)):
        rules = []
    rules.sort(key=lambda rule: -rule.share)
    fits = np.mean(guesses == held), ranked[0], np.mean(held == ranked[0])
    return Rules(rules, *fits, count, len(held))


def _questions(name: str, column: pd.Series) -> Iterator[_Question]:
    filled = is_filled(column)
    if filled.any() and not filled.all():
        yield _Question(name, ~filled, f"{name} is given", f"{name} is missing")
    if column.dtype.kind in "fiu" and column.nunique() > 2:
        yield _Question(name, column.to_numpy(float, na_value=np.nan))
        return
    cells = column.astype(object).where(filled, None).tolist()
    if any(isinstance(cell, list | np.ndarray) for cell in cells):
        lists = [cell if isinstance(cell, list | np.ndarray) else () for cell in cells]
        tags = [{tag for tag in own if isinstance(tag, str)} for own in lists]
        yield from _facts(name, tags, "lacks", "includes")
    elif len({str(cell) for cell in cells}) > 1 / _LEAST_SHARE and _is_prose(cells):
        words = [set(_WORD.findall(str(cell or "").lower())) for cell in cells]
        yield from _facts(name, words, "does not mention", "mentions")
    else:
        found = categories(pd.Series([cell if cell is None else _spelt(cell) for cell in cells]))
        values = [set() if code < 0 else {found.names[code]} for code in found.codes]
        yield from _facts(name, values, "is not", "is")


def _is_prose(cells: list[Any]) -> bool:
    return bool(np.mean([len(cell.split()) if isinstance(cell, str) else 1 for cell in cells]) > 2)


def _facts(name: str, cells: list[set[str]], no: str, yes: str) -> Iterator[_Question]:
    """Ask about each of the commonest values. Of two that exclude each other, ask about one."""
    counts = Counter(value for cell in cells for value in sorted(cell))
    if len(counts) == 2 and all(len(cell) == 1 for cell in cells):
        _, second = counts
        answers = np.array([second in cell for cell in cells])
        yield _Question(name, answers, *(f"{name} {yes} “{shown(value)}”" for value in counts))
        return
    for value, count in counts.most_common(_MOST_VALUES):
        if _LEAST_SHARE * len(cells) <= count < len(cells):
            answers = np.array([value in cell for cell in cells])
            yield _Question(name, answers, *(f"{name} {v} “{shown(value)}”" for v in (no, yes)))


def _ranks(answers: np.ndarray) -> np.ndarray:
    """Number the different answers from 1, so that a tree's float32 keeps them apart.

    NaN goes far below, where a cut that parts it from the rest is under 1.
    """
    codes = pd.factorize(answers, sort=True)[0]
    return np.where(codes < 0, -len(codes), codes + 1).astype(np.float32)


def _fitted(table: np.ndarray, arms: np.ndarray) -> DecisionTreeClassifier:
    tree = DecisionTreeClassifier(
        max_depth=3, min_samples_leaf=_LEAST_SHARE, ccp_alpha=0.005, random_state=0
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")  # arms played only once
        return tree.fit(table, arms)


def _leaves(tree: DecisionTreeClassifier, node: int, path: Path) -> list[tuple[Path, int]]:
    """List the leaves under a node, with their arms. Those that agree are merged."""
    nodes = tree.tree_
    if nodes.children_left[node] < 0:
        return [(path, int(tree.classes_[nodes.value[node].argmax()]))]
    step = int(nodes.feature[node]), float(nodes.threshold[node])
    leaves = _leaves(tree, nodes.children_left[node], [*path, (*step, False)])
    leaves += _leaves(tree, nodes.children_right[node], [*path, (*step, True)])
    return leaves if len({arm for _, arm in leaves}) > 1 else [(path, leaves[0][1])]


def _conditions(path: Path, questions: list[_Question]) -> list[str]:
    """Put a path into words, with one condition for each question."""
    conditions = []
    for number in dict.fromkeys(step[0] for step in path):
        question, steps = questions[number], [step[1:] for step in path if step[0] == number]
        if question.yes:
            conditions.append(question.yes if steps[0][1] else question.no)
        else:
            low = max((cut for cut, is_above in steps if is_above), default=None)
            high = min((cut for cut, is_above in steps if not is_above), default=None)
            conditions.append(_between(question, low, high))
    return conditions


def _between(question: _Question, low: float | None, high: float | None) -> str:
    """Word a range of a number, whose ends are given as ranks."""
    is_missing = np.isnan(question.answers)
    values = np.unique(question.answers[~is_missing])
    parts = [
        f"{words} {_spelt(values[int(rank) - 1])}"
        for words, rank in (("over", low), ("at most", high))
        if rank is not None and rank >= 1
    ]
    if not parts:
        return f"{question.name} is {'missing' if low is None else 'given'}"
    or_missing = " (or missing)" if low is None and is_missing.any() else ""
    return f"{question.name} is {' and '.join(parts)}{or_missing}"


def _spelt(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return str(value).strip()
