"""The online solver on one shard of many: after each pass, the workers average their models."""

import copy
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hashlearn.arrays import mapped_zeros
from hashlearn.cache.batches import no_rows
from hashlearn.cluster.communicator import Communicator, gathered_json, summed, united
from hashlearn.errors import InputError
from hashlearn.features.classes import Census
from hashlearn.features.targets import Names, Targets
from hashlearn.jobs import planning
from hashlearn.jobs.hybrid.checkpoint import passes_of
from hashlearn.jobs.job import Job, Trained
from hashlearn.jobs.online.one_pass import OnlinePass
from hashlearn.jobs.progress import merged_notes
from hashlearn.jobs.validation import STOPPED, Validation
from hashlearn.learn.pooling import Pool, positions_in
from hashlearn.learn.rules import CELL
from hashlearn.learn.state import IMPORTANCE, LOSS, OUTPUTS
from hashlearn.model.metrics import mean_loss
from hashlearn.model.model import Model
from hashlearn.model.weights import Snapshot
from hashlearn.parallel import ordered_map
from hashlearn.read.rows import Rows
from hashlearn.read.stream import Stream
from hashlearn.workers.opening import Opening
from hashlearn.workers.shard import Shard


class OnlineShard(Shard):
    def __init__(self, job: Job, opening: Opening) -> None:
        super().__init__(job, opening)
        self._first: Model | None = None  # after this worker's first pass, with what that found in its notes
        # Otherwise the rows are needed just once, and the classes are certain.
        needs_rows_again = (job.settings.passes or 1) > 1 or job.cache_folder
        self._is_cached = bool(needs_rows_again) or opening.plan.task == "multiclass" or None in opening.names

    def learn_alone(self, stream: Stream | None, moves_to: Path | None = None) -> None:
        job, plan = self.job, self.opening.plan
        request = planning.training_request(
            plan.encoder, job.data.reading, plan.expander.needs_groups, strict=not job.resume
        )
        stream = self._stream(stream, request)
        if self._is_cached:
            self._fill(stream, request, moves_to)
            with suppress(InputError):  # it may only be the guess that is wrong; if not, the meeting will tell
                self._first_pass(self._names([self.cache.census.to_json()]), self._cached("pass 1"))
        else:
            job.progress.stage("learning", job.data.size)
            with self._keeping_rows(moves_to), closing(stream.map(plan.encoder, request, lambda rows: rows)) as read:
                self._first_pass(self.opening.names, read)
        if moves_to and self._first:
            self._leave(self._first, moves_to)

    def take_over(self, learned: Model | None) -> None:
        self._first = learned

    def meet(self, cluster: Communicator) -> Trained:
        job = replace(self.job, cluster=cluster)
        names = self._names(gathered_json(cluster, self.cache.census.to_json()))
        if self._first is None or self._first.notes["classes"] != names:
            self._first_pass(names, self._cached("pass 1"))
        assert self._first is not None
        first = self._first.notes
        self._check_whole(cluster, first["rows"], first["groups"])
        rows, loss, weight = summed(cluster, *map(float, (first["rows"], first["loss"], first["weight"])))
        name, mean = mean_loss(self.opening.plan.loss, loss, weight)
        report: dict[str, Any] = {"rows": int(rows), "measured_on": "progressive", name: mean}
        report |= merged_notes(gathered_json(cluster, merged_notes([self.cache.notes, first["left_out"]])))

        self._share_newest(cluster)
        self.newest = model = self.newest or _averaged(self._first, self._untrained(names), names, 1, cluster)
        with ExitStack() as stack:
            watch = job.validation and stack.enter_context(closing(Validation(job, model.plan, names, patience=2)))
            while True:
                report["passes"] = number = passes_of(model)
                if not watch or watch.improved(number, watch.summed_loss(model)):
                    self.newest = model
                elif watch.is_exhausted:
                    report["stopped"] = STOPPED
                if "stopped" in report or number >= (job.settings.passes or 1):
                    break
                OnlinePass(mine := copy.deepcopy(model), job).run(self._cached(f"pass {number + 1}"))
                model = _averaged(mine, model, names, number + 1, cluster)
        return Trained(Model(model.plan, names, self.newest.learned), report | (watch.report() if watch else {}))

    def _blank_census(self) -> Census:
        return Census.for_task(self.opening.plan.task)

    def _names(self, censuses: Iterable[dict[str, Any]]) -> Names:
        """Those of the Plan, and after them any that the shards have met since."""
        sightings, names = self._census(censuses).sightings, list(self.opening.names)
        seen, count = list(sightings.values()), len(sightings)
        one_of_each = replace(
            no_rows(),
            labels=np.array(list(sightings), np.float64),
            weights=np.ones(count),
            offsets=np.zeros(count),
            skipped=np.zeros(count, np.bool_),
            place=lambda row: seen[row].place or self.job.data.name,
            label_text=lambda row: seen[row].name,
        )
        targets = Targets(self.opening.plan.labelling, names, learning=True, skip_bad_rows=self.job.skip_bad_rows)
        targets.apply(one_of_each)
        if self.job.resume is None:
            targets.check_class_weights()
        return names

    def _untrained(self, names: Names) -> Model:
        plan, resume = self.opening.plan, self.job.resume
        return Model(plan, list(names), resume.learned if resume else plan.fresh_state(len(names)))

    def _cached(self, stage: str) -> Iterator[Rows]:
        self.job.progress.stage(stage, self.cache.rows)
        return ordered_map(self.cache.__getitem__, range(len(self.cache)), self.job.threads)

    def _first_pass(self, names: Names, stream: Iterable[Rows]) -> None:
        model = self._untrained(names)
        rows, before = model.rows, model.learned.sums.copy()
        model = copy.deepcopy(model) if self.job.resume else model
        (online := OnlinePass(model, self.job)).run(stream)
        loss, weight = (model.learned.sums - before)[[LOSS, IMPORTANCE]].tolist()
        model.notes = {"rows": model.rows - rows, "loss": loss, "weight": weight, "classes": list(names)}
        model.notes |= {"groups": list(online.groups), "left_out": online.tally.report()}
        self._first = model


def _averaged(mine: Model, before: Model, names: Names, passes: int, cluster: Communicator) -> Model:
    """Each worker's cell counts in proportion to its accumulator. They all began this pass from `before`."""
    own = mine.snapshot()
    outputs = mine.plan.outputs(len(names))
    is_used = mapped_zeros(((1 << mine.plan.bits) + outputs + 63) // 64 * 64, np.bool_)
    is_used[own.slots] = True
    slots = united(cluster, is_used).astype(np.uint32)
    cells = Pool(cluster, positions_in(slots, own.slots), len(slots)).trusted_means(own.cells, CELL)
    intercepts = Pool(cluster).trusted_means(np.pad(own.intercepts, ((0, outputs - len(own.intercepts)), (0, 0))), CELL)
    start = before.learned
    cluster.allreduce(counts := own.counts - start.counts)
    cluster.allreduce(sums := own.sums - start.sums)
    counts += start.counts
    counts[OUTPUTS] = outputs
    learned = Snapshot(slots, cells, intercepts, counts, sums + start.sums)
    return Model(mine.plan, list(names), learned, {"checkpoint": {"passes": passes}})
