"""Which task some labels pose, and which class each label means."""

import itertools
import math
import operator
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from hashlearn.arrays import F64, I64, Mask
from hashlearn.errors import InputError, listed, quoted
from hashlearn.native.jit import inline, kernel, u64
from hashlearn.read.roles import are_amounts_with_units
from hashlearn.read.rows import WORD_CODES, Rows
from hashlearn.settings import LOSSES_BY_TASK, MAX_CLASSES, PERCEPTRONS, Settings

FEW_INTEGERS = 30
_RARE = 0.01  # of the rows
_TRUE_LIKE = ("1", "true", "t", "yes", "y", "positive", "pos")
_FALSE_LIKE = ("0", "-1", "false", "f", "no", "n", "negative", "neg")
_NEGATIONS = ("no", "non", "not", "un")


def number_in(name: str) -> float | None:
    try:
        number = float(name.replace("_", "?"))
    except ValueError:
        return None
    return number if abs(number) < 2**53 else None


def canonical(name: str, keep_case: bool = False) -> str:
    """One spelling for all that mean the same class: `+1`, `1.0` and `1`; `Spam` and `spam`."""
    number = number_in(name)
    if number is not None:
        return str(int(number)) if number.is_integer() else repr(number)
    return name.strip() if keep_case else name.strip().casefold()


def sort_key(name: str) -> tuple[bool, float, str, str]:
    number = number_in(name)
    return number is None, number or 0.0, name.casefold(), name


class Sighting(NamedTuple):
    name: str
    place: str


@dataclass
class Census:
    """The distinct labels of some rows, for as long as they could be classes."""

    wanted: bool  # the user said that they are classes, so fractions count too
    sightings: dict[float, Sighting] = field(default_factory=dict)
    weights: dict[float, float] = field(default_factory=dict)
    rows: int = 0
    overflowed: bool = False
    announced: int = 0

    @staticmethod
    def for_task(task: str) -> "Census":
        return Census(wanted=True, overflowed=task == "regression")

    def add(self, rows: Rows) -> None:
        self.rows += int(np.count_nonzero(rows.usable))
        while not self.overflowed and len(new := self._add_weights_if_known(rows)):
            self._meet(rows, new[first_of_each(rows.labels[new])])

    def _add_weights_if_known(self, rows: Rows) -> I64:
        """Returns the rows whose labels are new. If there are any, it has added nothing."""
        known = np.array([*sorted(self.weights), np.inf])
        totals, is_new = np.zeros(len(known)), np.empty(len(rows), np.bool_)
        if not _add_weights(known, rows.labels, rows.weights, totals, is_new):
            for at in np.flatnonzero(totals).tolist():
                self.weights[known[at]] += float(totals[at])
        return np.flatnonzero(is_new)

    def _meet(self, rows: Rows, firsts: I64) -> None:
        codes = np.append(rows.labels[firsts], list(self.weights))
        numbers = codes[codes < WORD_CODES]
        if not self.wanted and (len(numbers) > FEW_INTEGERS or (numbers != np.round(numbers)).any()):
            self.overflowed = True
            return
        if len(codes) > MAX_CLASSES + self.announced:
            raise InputError(f"{rows.place(0)}: the labels from here on pass the limit of {MAX_CLASSES:,} classes")
        for code, row in zip(codes.tolist(), firsts.tolist(), strict=False):
            self.sightings[code] = Sighting(rows.label_text(row), rows.place(row) if len(self.weights) < 99 else "")
            self.weights[code] = 0.0

    def announce(self, names: Iterable[str]) -> None:
        """Classes that are known to come, under codes that no label has."""
        for number, name in enumerate(names, 1):
            self.sightings[-number * WORD_CODES], self.weights[-number * WORD_CODES] = Sighting(name, ""), 0.0
            self.announced = number
        if self.announced > MAX_CLASSES:
            raise InputError(f"there are {self.announced:,} classes; the limit is {MAX_CLASSES:,}")

    def to_json(self) -> dict[str, Any]:
        sightings = [(code, *each, self.weights[code]) for code, each in self.sightings.items()]
        return {"sightings": sightings, "rows": self.rows, "overflowed": self.overflowed}

    def merge(self, other: dict[str, Any]) -> None:
        """Add the census of further rows, from its JSON."""
        self.rows, self.overflowed = self.rows + other["rows"], self.overflowed or other["overflowed"]
        for code, name, place, weight in other["sightings"]:
            self.sightings.setdefault(code, Sighting(name, place))
            self.weights[code] = self.weights.get(code, 0.0) + weight
        if not self.overflowed and len(self.sightings) > MAX_CLASSES + self.announced:
            raise InputError(f"the labels pass the limit of {MAX_CLASSES:,} classes")

    @property
    def keep_case(self) -> bool:
        """Letter case means nothing, except among the letters of an alphabet."""
        names = [each.name for each in self.sightings.values()]
        return all(len(name) == 1 for name in names) and len({name.casefold() for name in names}) > 2

    def class_totals(self) -> dict[str, float]:
        """The rows' weight, by canonical name."""
        totals: dict[str, float] = {}
        keep_case = self.keep_case
        for code, sighting in self.sightings.items():
            name = canonical(sighting.name, keep_case)
            totals[name] = totals.get(name, 0.0) + self.weights[code]
        return totals

    def classes(self) -> list[Sighting]:
        """The first spelling of each, in sorted order."""
        keep_case = self.keep_case
        firsts = {canonical(each.name, keep_case): each for each in reversed(self.sightings.values())}
        return sorted(firsts.values(), key=lambda each: sort_key(each.name))


def first_of_each(labels: F64) -> I64:
    """Where each distinct one first occurs, in order. `np.unique` takes ten times as long to say."""
    codes = np.unique(labels)
    _find_firsts(codes, labels, firsts := np.empty(len(codes), np.int64))
    return np.sort(firsts)


@inline
def place_among(codes: F64, label: float) -> int:
    """Where it is among the sorted `codes`, if it is there."""
    low, span = 0, len(codes)
    while span > 1:
        half = span >> 1
        low += half * (codes[u64(low + half)] <= label)
        span -= half
    return u64(low)


@kernel
def _find_firsts(codes: F64, labels: F64, firsts: I64) -> None:
    for row in range(len(labels) - 1, -1, -1):
        firsts[place_among(codes, labels[row])] = row


@kernel
def _add_weights(codes: F64, labels: F64, weights: F64, totals: F64, is_new: Mask) -> int:
    new = 0
    for row in range(len(labels)):
        place = place_among(codes, labels[row])
        totals[place] += weights[row] if codes[place] == labels[row] else 0.0
        is_new[row] = (codes[place] != labels[row]) & (not math.isnan(labels[row]))
        new += is_new[row]
    return new


def asks_for_classes(settings: Settings) -> bool:
    implied = settings.positive or settings.class_weight or settings.downsample or settings.downsampled
    implied = implied or settings.classes is not None or settings.update in PERCEPTRONS
    return settings.task in ("binary", "multiclass") or settings.loss in LOSSES_BY_TASK["binary"] or bool(implied)


def infer_task(census: Census, settings: Settings) -> str:
    if settings.task is not None:
        return settings.task
    if settings.loss in LOSSES_BY_TASK["regression"] or census.overflowed:
        return "regression"
    classes = census.classes()
    numbers = [each for each in classes if number_in(each.name) is not None]
    words = [each for each in classes if number_in(each.name) is None]
    if len(classes) <= 2 and (
        words or census.wanted or len(classes) == 2 or canonical(classes[0].name) in ("-1", "0", "1")
    ):
        return "binary"
    if settings.classes is not None:
        return "multiclass"
    if numbers and words:
        odd = min(numbers, words, key=len)[0]
        raise InputError(
            f"{odd.place}: the label {quoted(odd.name)} is unlike the others, which mix numbers and words; "
            "mend it, or say --task multiclass"
        )
    if words:
        _refuse_doubtful_classes(words, census)
        return "multiclass"
    if len(numbers) > FEW_INTEGERS and not census.wanted:
        return "regression"
    raise InputError(
        f"{numbers[-1].place}: the labels {listed(each.name for each in numbers)} could be classes or amounts; "
        "say --task multiclass or --task regression"
    )


def _refuse_doubtful_classes(classes: list[Sighting], census: Census) -> None:
    names, totals, keep_case = [each.name for each in classes], census.class_totals(), census.keep_case
    if len(names) > FEW_INTEGERS and (2 * len(names) > census.rows or are_amounts_with_units(names)):
        raise InputError(
            f"{classes[0].place or 'the data'}: there are {len(names):,} different labels in {census.rows:,} rows, "
            f"such as {quoted(names[0])}; write amounts as bare numbers, or say --task multiclass"
        )
    least = _RARE * sum(totals.values())
    common = [name for name in names if totals[canonical(name, keep_case)] >= least]
    for name, place in classes if len(common) == 2 else ():
        near = [each for each in common if _is_one_slip(canonical(name), canonical(each))]
        if len(near) == 1 and name not in common:
            raise InputError(
                f"{place}: the label {quoted(name)} is rare, and much like {quoted(near[0])}; mend it, leave it out "
                "with --task binary --skip-bad-rows, or say --task multiclass"
            )


def _is_one_slip(typed: str, meant: str) -> bool:
    """One letter added, dropped or changed, or two swapped."""
    same = sum(1 for _ in itertools.takewhile(bool, map(operator.eq, typed, meant)))
    a, b = typed[same:], meant[same:]
    return a[1:] in (b, b[1:]) or a == b[1:] or a[1::-1] + a[2:] == b


def as_objects(names: Sequence[str]) -> list[Any]:
    """What a table's reader would make of a column of these."""
    numbers = [number for name in names if (number := number_in(name)) is not None]
    if len(numbers) == len(names) and not any(re.match(r"0\d", name) for name in names):
        return [int(each) if each.is_integer() else each for each in numbers]
    words = [canonical(name) for name in names]
    return [word == "true" for word in words] if set(words) <= {"true", "false"} else list(names)


def is_positive(name: str, other: str | None, positive: str | None) -> bool:
    """The positive class is the one named, else the true-like one, else the later in sorted order."""
    this, that = canonical(name), canonical(other or "")
    if positive is not None:
        return this == canonical(positive)
    if other is None:
        return this in _TRUE_LIKE
    if number_in(name) is not None and number_in(other) is not None:
        return sort_key(name) > sort_key(other)
    return (_truth(this, that), sort_key(name)) > (_truth(that, this), sort_key(other))


def _truth(name: str, other: str) -> int:
    negates = name.endswith(other) and name.removesuffix(other).rstrip(" _-") in _NEGATIONS
    return (name in _TRUE_LIKE) - (name in _FALSE_LIKE or negates)
