"""Watching the loss on other rows, to keep the best model and stop once it no longer falls."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from hashlearn.cache.rows import RowCache
from hashlearn.cluster.communicator import summed
from hashlearn.errors import InputError
from hashlearn.features.classes import Census
from hashlearn.features.targets import Names, Targets
from hashlearn.jobs import caching, planning
from hashlearn.jobs.job import Job
from hashlearn.jobs.passes import Examples
from hashlearn.model.metrics import mean_loss, row_losses
from hashlearn.model.model import Model
from hashlearn.model.plan import Plan
from hashlearn.read.stream import Stream

STOPPED = "validation loss no longer falls"


class Validation:
    def __init__(self, job: Job, plan: Plan, names: Names, patience: int) -> None:
        """`patience` is how many measurements in a row may fail to beat the best."""
        assert job.validation is not None
        data, encoder = job.validation, plan.encoder
        request = planning.training_request(encoder, data.reading, plan.expander.needs_groups)
        request = replace(request, optional=(encoder.weight,))
        census = Census.for_task(plan.task)
        self.cache: RowCache = caching.new_cache(job, data, census)
        stream = Stream(data, encoder.needs(request), job.threads)
        caching.read_into(self.cache, stream, encoder, request, job.progress, plan.labelling.counts_only)
        self.examples = Examples(
            self.cache, plan, Targets(plan.labelling, names, learning=False, skip_bad_rows=job.skip_bad_rows)
        )
        self._cluster = job.cluster
        self._weight = self._total(self.examples[number].weights.sum() for number in range(len(self.cache)))
        if self._weight == 0:
            raise InputError(f"{data.name}: no row has a usable label to validate against")
        self._loss, self._patience, self._tell = plan.loss, patience, job.progress.tell
        self._curve: list[tuple[int, float]] = []
        self._best = math.inf
        self._since_best = 0

    def close(self) -> None:
        self.cache.close()

    def summed_loss(self, model: Model) -> float:
        batches = map(self.examples.__getitem__, range(len(self.cache)))
        return self._total(rows.weights @ row_losses(model, model.margins(rows), rows.labels) for rows in batches)

    def _total(self, parts: Iterable[Any]) -> float:
        return float(summed(self._cluster, float(sum(parts)))[0])

    def improved(self, passes: int, summed_loss: float) -> bool:
        name, loss = mean_loss(self._loss, summed_loss, self._weight)
        self._curve.append((passes, loss))
        self._since_best = 0 if loss < self._best else self._since_best + 1
        self._best = min(self._best, loss)
        self._tell(f"pass {passes}: validation {name.replace('_', ' ')} {loss:.6g}" + " *" * (self._since_best == 0))
        return self._since_best == 0

    @property
    def curve(self) -> list[list[float]]:
        return [[float(passes), loss] for passes, loss in self._curve if math.isfinite(loss)]

    @property
    def is_exhausted(self) -> bool:
        return self._since_best >= self._patience

    def report(self) -> dict[str, Any]:
        best_pass, loss = min(self._curve, key=lambda point: point[1])
        name, _ = mean_loss(self._loss, 0.0, 1.0)
        return {f"validation_{name}": loss, "best_pass": best_pass, "validation_curve": self._curve}
