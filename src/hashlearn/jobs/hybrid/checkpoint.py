"""A checkpoint is an ordinary model file that also says which job it belongs to, and how far that had come."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from hashlearn.errors import InputError
from hashlearn.jobs.caching import digest
from hashlearn.jobs.hybrid.preparing import Survey
from hashlearn.learn.objective import Weights
from hashlearn.learn.penalty import Start
from hashlearn.learn.rules import WEIGHT
from hashlearn.learn.state import IMPORTANCE, LOSS
from hashlearn.model.model import Model, load
from hashlearn.model.plan import Plan
from hashlearn.model.weights import Snapshot
from hashlearn.settings import Settings

_WORK_PER_SAVE = 10  # times as long as saving takes
_FIXED = ("encoder", "bits", "crosses", "task", "loss")
_DAMAGED = "the checkpoint does not fit its own job; delete it to start again"


def read_checkpoint(path: Path | None) -> Model | None:
    model = load(path) if path and path.exists() else None
    if model is not None and "checkpoint" not in model.notes:
        raise InputError(f"{path}: this is a model, not a checkpoint; it would be overwritten")
    return model


def writer_to(path: Path | None) -> Callable[[Model], None] | None:
    return None if path is None else lambda model: model.save(path)


def passes_of(checkpoint: Model | None) -> int:
    return 0 if checkpoint is None else int(checkpoint.notes["checkpoint"]["passes"])


class Checkpoint:
    def __init__(self, data: object, plan: Plan, settings: Settings, write: Callable[[Model], None] | None) -> None:
        """`data` is anything that tells this data from other, and `plan` is the untuned one."""
        self._job = {"data": digest(data), "settings": digest((replace(plan, idf=None), (settings.rate, settings.l2)))}
        self._plan, self._write, self._due = plan, write, 0.0
        self.model: Model | None = None  # the newest

    def continue_from(self, model: Model | None, source: object) -> None:
        for part, expected in self._job.items():
            if model is not None and model.notes["checkpoint"].get(part) != expected:
                raise InputError(
                    f"{source}: the {part} changed since this checkpoint was written; delete it to start again"
                )
        if model is not None and not all(getattr(model.plan, name) == getattr(self._plan, name) for name in _FIXED):
            raise InputError(f"{source}: {_DAMAGED}")
        self.model = model

    @property
    def is_due(self) -> bool:
        return self._write is not None and time.monotonic() >= self._due

    def start(self, survey: Survey) -> Start:
        learned = self.model and self.model.learned
        assert isinstance(learned, Snapshot)
        if not np.array_equal(learned.slots, survey.numbering.slots) or not learned.sums[IMPORTANCE] > 0:
            raise InputError(_DAMAGED)
        weights = Weights(survey.zero().weights.by_number, learned.intercepts[:, WEIGHT].copy())
        weights.by_number[survey.numbering.numbers] = learned.cells[:, WEIGHT]
        return Start(weights, float(learned.sums[LOSS] / learned.sums[IMPORTANCE]))

    def save(self, make_model: Callable[[], Model], passes: int) -> Model:
        began, model = time.monotonic(), make_model()
        self.model = Model(model.plan, model.names, model.learned, {"checkpoint": self._job | {"passes": passes}})
        if self._write is not None:
            self._write(self.model)
        self._due = time.monotonic() + _WORK_PER_SAVE * (time.monotonic() - began)
        return model
