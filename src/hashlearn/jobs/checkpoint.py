"""A checkpoint is an ordinary model file that also says which job it belongs to, and how far that had come."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from hashlearn.cache.rows import RowCache
from hashlearn.errors import InputError
from hashlearn.jobs.caching import digest
from hashlearn.jobs.preparing import Survey
from hashlearn.learn.objective import Weights
from hashlearn.learn.penalty import Start
from hashlearn.learn.rules import WEIGHT
from hashlearn.learn.state import IMPORTANCE, LOSS
from hashlearn.model.model import Model, load
from hashlearn.model.plan import Plan
from hashlearn.model.weights import Snapshot

_WORK_PER_SAVE = 10  # times as long as saving takes


class Checkpoint:
    def __init__(self, path: Path, cache: RowCache, plan: Plan, given: object) -> None:
        """`plan` is the untuned one, and `given` is whatever else changes the result."""
        self._path = path
        self._job = {
            "data": digest((cache.checksum(), cache.rows, cache.features, cache.group_names)),
            "settings": digest((replace(plan, idf=None), given)),
        }
        self._due = 0.0
        self.model = load(path) if path.exists() else None
        if self.model is not None:
            if "checkpoint" not in self.model.notes:
                raise InputError(f"{path}: this is a model, not a checkpoint; it would be overwritten")
            for part, expected in self._job.items():
                if self.model.notes["checkpoint"][part] != expected:
                    raise InputError(
                        f"{path}: the {part} changed since this checkpoint was written; delete it to start again"
                    )

    @property
    def passes(self) -> int:
        return 0 if self.model is None else int(self.model.notes["checkpoint"]["passes"])

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def start(self, survey: Survey) -> Start:
        learned = self.model and self.model.learned
        assert isinstance(learned, Snapshot)
        weights = Weights(survey.zero().weights.by_number, learned.intercepts[:, WEIGHT].copy())
        weights.by_number[survey.numbering.numbers] = learned.cells[:, WEIGHT]
        return Start(weights, float(learned.sums[LOSS] / learned.sums[IMPORTANCE]))

    def save(self, make_model: Callable[[], Model], passes: int) -> Model:
        began, model = time.monotonic(), make_model()
        Model(model.plan, model.names, model.learned, {"checkpoint": self._job | {"passes": passes}}).save(self._path)
        self._due = time.monotonic() + _WORK_PER_SAVE * (time.monotonic() - began)
        return model
