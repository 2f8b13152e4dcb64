"""From labels as the user wrote them to the targets, weights and offsets that a learner sees."""

import math
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from hashlearn.arrays import F64, I64, Mask
from hashlearn.errors import InputError, listed, quoted, suggestion
from hashlearn.features.classes import Census, canonical, first_of_each, is_positive, number_in, place_among
from hashlearn.hashing import is_drawn
from hashlearn.native.jit import kernel
from hashlearn.read.rows import WORD_CODES, Rows
from hashlearn.settings import MAX_CLASSES, Settings

LARGEST_AMOUNT = 1e15  # a squared error must fit the float32 accumulators
_ZERO_SPELLINGS = {"0", "-1"}


@dataclass(frozen=True)
class Labelling:
    """The part of the Plan that says what labels mean."""

    task: str
    keep_case: bool = False
    positive: str | None = None  # only if the user named it
    counts_only: bool = False
    class_weight: Mapping[str, float] = field(default_factory=dict)  # by canonical name
    downsample: float = 1.0
    downsampled: float = 1.0

    @property
    def sampling_shift(self) -> float:
        """Dropping negatives raises the log-odds by this much. It is an offset while training, and absent after."""
        return -math.log(self.downsample * self.downsampled)


Names = list[str | None]  # for two classes, the negative and the positive; None until one has been seen


def plan_labels(task: str, census: Census, settings: Settings) -> tuple[Labelling, Names]:
    for name in "positive", "downsample", "downsampled", "class_weight":
        if getattr(settings, name) is not None and task != "binary" and (task, name) != ("multiclass", "class_weight"):
            raise InputError(f"--{name.replace('_', '-')} does not apply to a {task} task")
    if task == "regression":
        return Labelling(task, counts_only=settings.loss == "poisson"), []
    seen = [each.name for each in census.classes()]
    labelling = Labelling(
        task,
        keep_case=census.keep_case,
        positive=settings.positive,
        class_weight=_class_weights(census, settings.class_weight),
        downsample=settings.downsample or 1.0,
        downsampled=settings.downsampled or 1.0,
    )
    if task == "multiclass":
        return labelling, list(seen)
    # With more than two, the rows of the rarer ones are refused when they are reached.
    totals = census.class_totals()
    seen = sorted(seen, key=lambda name: -totals[canonical(name, census.keep_case)])[:2]
    if len(seen) == 2 and settings.positive is not None and canonical(settings.positive) not in map(canonical, seen):
        raise _no_such_positive(settings.positive, seen)
    first, second = [*seen, None][:2]
    return labelling, [second, first] if is_positive(str(first), second, settings.positive) else [first, second]


def _no_such_positive(positive: str, labels: list[str]) -> InputError:
    return InputError(f"--positive {quoted(positive)} is not a label; {suggestion(positive, labels)}")


def _class_weights(census: Census, asked: Mapping[str, float] | str | None) -> dict[str, float]:
    totals = census.class_totals()
    if isinstance(asked, str):
        share = sum(totals.values()) / len(totals)
        return {name: share / total for name, total in totals.items() if total > 0}
    weights = {canonical(name, census.keep_case): float(weight) for name, weight in (asked or {}).items()}
    if len(totals) > 1 and all(weights.get(name) == 0 for name in totals):
        raise InputError("--class-weight is zero for every class, which leaves nothing to learn from")
    return weights


class Targets:
    """Reads the labels of one stream. While `learning`, it must see the rows in order, and new classes join `names`."""

    def __init__(self, labelling: Labelling, names: Names, *, learning: bool, skip_bad_rows: bool) -> None:
        self.names = names if learning else list(names)
        self._labelling = labelling
        self._learning = learning
        self._skip = skip_bad_rows
        self._class_of_name = {self._canonical(name): k for k, name in enumerate(names) if name is not None}
        self._class_of_code: dict[float, int] = {}
        self._lookup = np.array([[np.inf], [np.nan]])  # sorted codes over their classes
        self._lock = threading.Lock()

    def apply(self, rows: Rows) -> Rows:
        rows = replace(rows)
        if self._labelling.task == "regression":
            self._check_amounts(rows)
            return rows
        if self._labelling.task == "multiclass":
            cause = "an offset or base is one number a row, so it does not apply to a multiclass task"
            rows.reject(rows.offsets != 0, lambda _: cause, skip=self._skip)
        classes = self._classes(rows)
        if self._learning and self._labelling.class_weight:
            by_class = [self._labelling.class_weight.get(self._canonical(name or ""), 1.0) for name in self.names]
            rows.weights = rows.weights * np.array(by_class)[np.nan_to_num(classes).astype(np.intp)]
        if self._learning and self._labelling.sampling_shift:
            rows.offsets = rows.offsets + self._labelling.sampling_shift
        rows.labels = 2 * classes - 1 if self._labelling.task == "binary" else classes
        return rows

    def check_class_weights(self) -> None:
        """Only at the end of the data is it sure that a name matches no class."""
        for name in self._labelling.class_weight.keys() - self._class_of_name.keys():
            raise InputError(f"--class-weight: no label is {quoted(name)}; {suggestion(name, self._class_of_name)}")

    def _canonical(self, name: str) -> str:
        return canonical(name, self._labelling.keep_case)

    def _check_amounts(self, rows: Rows) -> None:
        def refuse(bad: Mask, cause: str) -> None:
            rows.reject(bad, lambda row: f"the label {quoted(rows.label_text(row))} {cause}", skip=self._skip)

        refuse(rows.labels >= WORD_CODES, f"is not a number within ±{LARGEST_AMOUNT:g}, as regression needs")
        refuse(np.abs(rows.labels) > LARGEST_AMOUNT, f"is beyond the limit of ±{LARGEST_AMOUNT:g}; rescale the labels")
        if self._labelling.counts_only:
            refuse(rows.labels < 0, "is negative, which --loss poisson cannot learn")

    def _classes(self, rows: Rows) -> F64:
        classes = np.empty(len(rows))
        if _look_up(self._lookup, rows.labels, classes):
            with self._lock:
                self._meet_new_labels(rows, np.flatnonzero(np.isnan(classes) & ~np.isnan(rows.labels)))
            _look_up(self._lookup, rows.labels, classes)
            unknown = np.isnan(classes) & ~np.isnan(rows.labels)
            rows.reject(unknown, lambda row: self._why_unknown(rows.label_text(row)), skip=self._skip)
        return classes

    def _meet_new_labels(self, rows: Rows, new: I64) -> None:
        for row in new[first_of_each(rows.labels[new])].tolist():
            name = rows.label_text(row)
            key = self._canonical(name)
            if key in _ZERO_SPELLINGS:
                self._settle_zero(key)
            found = self._class_of_name[key] if key in self._class_of_name else self._admit(name, rows, row)
            if found is not None:
                self._class_of_code[float(rows.labels[row])] = self._class_of_name[key] = found
        self._lookup = np.array([*sorted(self._class_of_code.items()), (np.inf, np.nan)]).T.copy()

    def _settle_zero(self, spelling: str) -> None:
        """Against 1, the negative class may be 0 in one stream and −1 in the next. One that uses both has three."""
        if self._labelling.task != "binary" or self._canonical(self.names[1] or "1") != "1":
            return
        (other,) = _ZERO_SPELLINGS - {spelling}
        if self._class_of_name.get(other) == 0 and 0 not in self._class_of_code.values():
            self._class_of_name[spelling] = self._class_of_name.pop(other)

    def _admit(self, name: str, rows: Rows, row: int) -> int | None:
        if self._labelling.task == "multiclass":
            if not self._learning or len(self.names) == MAX_CLASSES:
                return None
            self.names.append(name)
            return len(self.names) - 1
        if None not in self.names:
            return None
        free = self.names.index(None)
        seen, positive = str(self.names[1 - free]), self._labelling.positive
        if is_positive(name, seen, positive) != free:
            if positive is not None:
                raise _no_such_positive(positive, [seen, name])
            raise InputError(
                f"{rows.place(row)}: the label {quoted(name)} first appears only here, too late to choose which class "
                "is positive; name the positive one with --positive"
            )
        self.names[free] = name
        return free

    def _why_unknown(self, name: str) -> str:
        known = listed(each for each in self.names if each is not None)
        if self._labelling.task == "binary" and self._canonical(name) in map(canonical, filter(None, self.names)):
            return "the labels use both 0 and -1 beside 1, which makes three classes"
        if not self._learning:
            return f"the model does not know the label {quoted(name)}; its classes are {known}"
        if self._labelling.task == "multiclass":
            return f"the label {quoted(name)} passes the limit of {MAX_CLASSES:,} classes"
        amounts = "" if number_in(name) is None else " or --task regression"
        return f"{quoted(name)} is a third label after {known}; if it is no mistake, say --task multiclass{amounts}"


@kernel
def _look_up(lookup: F64, labels: F64, classes: F64) -> int:
    """Returns how many labels are not in `lookup`."""
    unknown = 0
    for row in range(len(labels)):
        place = place_among(lookup[0], labels[row])
        classes[row] = lookup[1, place] if lookup[0, place] == labels[row] else np.nan
        unknown += math.isnan(classes[row]) & (not math.isnan(labels[row]))
    return unknown


def drop_negatives(rows: Rows, keep: float, seed: int, rows_before: int) -> Rows:
    """Keep each negative with the probability `keep`, by a draw from the seed and its number among the usable rows."""
    if keep == 1:
        return rows
    weights = rows.weights.copy()
    _drop_negatives(rows.labels, weights, keep, (seed << 31) + rows_before)
    return replace(rows, weights=weights)


@kernel
def _drop_negatives(targets: F64, weights: F64, keep: float, key: int) -> None:
    for row in range(len(targets)):
        key += weights[row] > 0 and not math.isnan(targets[row])
        if targets[row] < 0 and not is_drawn(key, keep):
            weights[row] = 0
