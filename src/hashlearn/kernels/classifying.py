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
_ENOUGH_HELD_OUT, _MOST_HELD_OUT = 800, 10_000
_ROUGHER = 4  # times the tolerance will do for calibrating
_NEAR, _WITHIN_REACH = 1.02, 1.25  # hinge margins under which a row is visited in every pass, and in a wide one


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
        _converge(ascent, folds != fold, problem, schedule._replace(tolerance=_ROUGHER * schedule.tolerance))
        for batch in examples.batches(BATCH, chosen=folds == fold):
            held_out.append((ascent.scores(batch).T, batch.targets, batch.weights))
    passes, has_converged = _converge(ascent, np.ones(examples.rows, np.bool_), problem, schedule)
    slope, shifts = calibrate(*map(np.concatenate, zip(*held_out, strict=True)))
    raw = ascent.result()
    calibrated = raw._replace(weights=slope * raw.weights, intercepts=slope * raw.intercepts + shifts)
    return Classified(calibrated, passes, has_converged, ascent.is_exact)


def _converge(ascent: Ascent, allowed: Mask, problem: Problem, schedule: Schedule) -> tuple[int, bool]:
    """Under the hinge loss most rows are far beyond the margin, and few passes need to look at them."""
    shrinks = problem.loss == "hinge" and len(allowed) > 2 * BATCH
    unwatched = 0.0  # the drift since the last wide pass
    for number in range(1, schedule.most_passes + 1):
        is_wide = number % 3 == 1 or not shrinks
        chosen = allowed & ascent.nearer_than(_WITHIN_REACH if is_wide else _NEAR) if shrinks else allowed
        drift = ascent.run(chosen, schedule.tolerance, schedule.begin_pass(int(chosen.sum())))
        unwatched = 0.0 if is_wide else unwatched + drift
        if drift < schedule.tolerance and unwatched < 2 * schedule.tolerance:
            return number, True
    return schedule.most_passes, False
