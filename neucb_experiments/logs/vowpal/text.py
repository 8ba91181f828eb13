"""Parses Vowpal Wabbit's text format, in which a decision is one line, or with ADF a paragraph."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from neucb_experiments.logs.vowpal import events
from neucb_experiments.logs.vowpal.events import Event, Features, LineError

_NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|(?i:nan|inf(?:inity)?))"
_IS_NUMBER = re.compile(_NUMBER, re.ASCII).fullmatch
_LABEL = re.compile(rf"([^:]+):({_NUMBER}):({_NUMBER})", re.ASCII)
_START = rf"(?:shared|ccb|slates|ca)\b|(?:[\w-]++ ++)*+[\w-]++:{_NUMBER}"
_SIGN = re.compile(rf"(?m)^[ \t]*+(?:{_START})[^|\n]*+\|")
_GAP = re.compile(r":[ \t]+")  # "a: 7" is "a:7"
_HEAD = 1 << 20


class Line(NamedTuple):
    number: int
    words: list[str]
    """What stands before the first bar, without the tag."""

    tag: str | None
    features: Features

    @property
    def is_labelled(self) -> bool:
        return any(":" in word for word in self.words)


def is_text_format(text: str) -> bool:
    return bool(_SIGN.search(text, 0, _HEAD))


def parse(text: str, notes: list[str]) -> list[Event]:
    paragraphs = list(_paragraphs(text))
    if _is_adf(paragraphs):
        found = {lines[0].number: _adf_event(lines) for lines in paragraphs}
    else:
        lines = [line for own in paragraphs for line in own]
        is_eval = _is_eval([line.words for line in lines if line.is_labelled])
        found = {line.number: _single_event(line, is_eval) for line in lines}
    unlabelled = [number for number, event in found.items() if event is None]
    notes += events.left_out([("example(s) with no action, cost and probability", unlabelled)])
    return [event for event in found.values() if event]


def _paragraphs(text: str) -> Iterator[list[Line]]:
    remembered = lru_cache(4096)(_features)  # the same actions are offered again and again
    for is_blank, lines in groupby(events.numbered_lines(text), lambda own: not own[1].strip()):
        paragraph = []
        for number, line in () if is_blank else lines:
            head, bar, rest = line.partition("|")
            if not bar:
                raise LineError(number, "has no '|' before its features")
            words, tag = _label_words(number, head)
            try:
                paragraph.append(Line(number, words, tag, remembered(rest)))
            except LineError as error:
                raise LineError(number, error.fault) from None
        if paragraph:
            yield paragraph


def _label_words(number: int, head: str) -> tuple[list[str], str | None]:
    """The last word is a tag if it touches the bar, or begins with an apostrophe."""
    words, tag = _split(head.split("\t", 1)[-1]), None
    if words and (words[-1].startswith("'") or not head.endswith(" ")):
        tag = words.pop().removeprefix("'")
    if words and words[0] in events.KINDS:
        raise events.unsupported(number, words[0])
    if not any(":" in word or word == "shared" for word in words):
        for word in (word for word in head.split() if not word.startswith("'")):
            if word == "shared" or ((label := _LABEL.fullmatch(word)) and float(label[3]) <= 1):
                raise LineError(
                    number, f"needs a space after {word!r}, or Vowpal Wabbit takes it for no label"
                )
    return words, tag


def _split(text: str) -> list[str]:
    return [word for word in text.replace("\t", " ").split(" ") if word]


def _features(text: str) -> Features:
    """Parse what follows the first bar. A namespace's name touches its bar."""
    features: Features = {}
    for part in text.split("|"):
        words, unnamed = _split(_GAP.sub(":", part)), 0
        namespace, _, scale = (words.pop(0) if part[:1] not in " \t" else "").partition(":")
        if scale and not _IS_NUMBER(scale):
            raise LineError(0, f"has the scale {scale!r} for {namespace!r}, which is no number")
        for word in words:
            name, _, value = word.partition(":")
            if value and not _IS_NUMBER(value):  # no scale applies to such a text
                events.add(features, (events.field(namespace, name), value), 1.0, 0)
                continue
            if not name:
                name, unnamed = f"[{unnamed}]", unnamed + 1
            stem, _, level = name.partition("=")
            stem, own = (stem, level) if stem and level else (name, None)
            amount = float(scale or 1) * float(value or 1)
            events.add(features, (events.field(namespace, stem), own), amount, 0)
    return features


def _is_adf(paragraphs: list[list[Line]]) -> bool:
    """With ADF there are shared lines, or most paragraphs of several lines have one label."""
    if any(line.words == ["shared"] for lines in paragraphs for line in lines):
        return True
    counts = [sum(line.is_labelled for line in lines) for lines in paragraphs if len(lines) > 1]
    return counts.count(1) > sum(count > 1 for count in counts)


def _is_eval(labels: list[list[str]]) -> bool:
    """For ``--eval``, each label follows another policy's action, which is sometimes the same."""
    is_so = all(len(words) == 2 and ":" not in words[0] for words in labels)
    return is_so and any(words[1].startswith(f"{words[0]}:") for words in labels)


def _label(line: Line) -> tuple[str, float, float]:
    word, *others = (word for word in line.words if ":" in word)
    if others or not (label := _LABEL.fullmatch(word)) or label[2].lower().endswith("nan"):
        raise LineError(
            line.number, f"has {' '.join(line.words)!r} in place of one action:cost:probability"
        )
    events.check_label(line.number, cost := float(label[2]), probability := float(label[3]))
    return label[1], cost, probability


def _single_event(line: Line, is_eval: bool) -> Event | None:
    if not line.is_labelled:
        return None
    extras = {events.TAG: line.tag} if line.tag else {}
    if is_eval:
        return Event(*_label(line), line.features, None, extras | {events.EVAL: line.words[0]})
    listed = tuple(word.partition(":")[0] for word in line.words)
    return Event(*_label(line), line.features, None, extras, listed if len(listed) > 1 else ())


def _adf_event(lines: list[Line]) -> Event | None:
    """The action is the line that has the label, whatever number the label gives."""
    has_shared = lines[0].words == ["shared"]
    actions = lines[has_shared:]
    labelled = [place for place, line in enumerate(actions) if line.is_labelled]
    strays = [line for line in actions if any(w.split(":")[0] == "shared" for w in line.words)]
    for line in [*strays, *(actions[place] for place in labelled[1:])][:1]:
        raise LineError(
            line.number,
            "cannot belong to the decision above it, which may have a first line that is just"
            " 'shared', and one label. Put an empty line between decisions",
        )
    if not labelled:
        return None
    _, cost, probability = _label(chosen := actions[labelled[0]])
    shared, tag = (lines[0].features, lines[0].tag) if has_shared else ({}, None)
    extras = {events.TAG: tag} if (tag := tag or chosen.tag) else {}
    offered = [line.features for line in actions]
    return Event(str(labelled[0]), cost, probability, shared, offered, extras)
