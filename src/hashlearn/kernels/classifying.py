"""A kernel classifier from start to end: which rows each pass visits, and the held-out scores that calibrate it."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hashlearn.arrays import Mask
from hashlearn.kernels.ascent import BATCH, Ascent, Problem
from hashlearn.kernels.calibration import calibrate
from hashlearn.kernels.support import Examples, Expansion

_FOLDS = 5
_ENOUGH_HELD_OUT, _MOST_HELD_OUT = 1500, 10_000
_ROUGH = 0.1  # a tolerance that does for calibrating
_NEAR, _WITHIN_REACH = 1.05, 1.4  # hinge margins under which a row is visited in every pass, and in a wide one


class Schedule(NamedTuple):
    tolerance: float
    most_passes: int
    seed: int
    begin_pass: Callable[[int], Callable[[int], None]]  # told the rows to come, and then those that are done


class Classified(NamedTuple):
    expansion: Expansion  # of log-odds
    passes: int
    has_converged: bool
    is_exact: bool


def classify(problem: Problem, examples: Examples, schedule: Schedule) -> Classified:
    """Small data is cross-validated. Of large data one part is held out at first, and joins once it has been scored."""
    random = np.random.default_rng(schedule.seed)
    size = min(math.ceil(examples.rows / _FOLDS), _MOST_HELD_OUT)
    folds = (random.permutation(examples.rows) // size).astype(np.int32)
    held_out = []
    for fold in range(min(math.ceil(_ENOUGH_HELD_OUT / size), folds.max() + 1)):
        ascent = Ascent(problem, examples, random)
        _converge(ascent, folds != fold, problem, schedule._replace(tolerance=max(schedule.tolerance, _ROUGH)))
        for batch in examples.batches(BATCH, chosen=folds == fold):
            held_out.append((ascent.scores(batch).T, batch.targets, batch.weights))
    passes, has_converged = _converge(ascent, np.ones(examples.rows, np.bool_), problem, schedule)
    slope, shifts = calibrate(*map(np.concatenate, zip(*held_out, strict=True)))
    raw = ascent.result()
    calibrated = raw._replace(weights=slope * raw.weights, intercepts=slope * raw.intercepts + shifts)
    return Classified(calibrated, passes, has_converged, ascent.is_exact)


def _converge(ascent: Ascent, allowed: Mask, problem: Problem, schedule: Schedule) -> tuple[int, bool]:
    """Under the hinge loss most rows are far beyond the margin, and few passes need to look at them."""
    for number in range(1, schedule.most_passes + 1):
        reach = math.inf if problem.loss != "hinge" else _WITHIN_REACH if number % 3 == 1 else _NEAR
        chosen = allowed & (ascent.margins < reach)
        drift = ascent.run(chosen, schedule.tolerance, schedule.begin_pass(int(chosen.sum())))
        if drift < schedule.tolerance:
            return number, True
    return schedule.most_passes, False
