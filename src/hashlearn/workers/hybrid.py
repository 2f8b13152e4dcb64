"""The hybrid solver on one shard of many."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from isal.isal_zlib import crc32

from hashlearn.arrays import release_spare_memory
from hashlearn.cache.shelf import Shelf
from hashlearn.cluster.communicator import Alone, Communicator, gathered_json
from hashlearn.errors import InputError
from hashlearn.features.targets import Names
from hashlearn.jobs import caching, planning
from hashlearn.jobs.hybrid import preparing, solving
from hashlearn.jobs.hybrid.checkpoint import Checkpoint, read_checkpoint, writer_to
from hashlearn.jobs.hybrid.descent import Descent
from hashlearn.jobs.hybrid.first_pass import FirstPass, averaged, by_slot, first_pass, shelf_for_blocks
from hashlearn.jobs.hybrid.preparing import Counted
from hashlearn.jobs.job import Job, Trained
from hashlearn.jobs.passes import Examples
from hashlearn.jobs.progress import merged_notes
from hashlearn.learn.numbering import Numbering
from hashlearn.learn.objective import Problem
from hashlearn.learn.pooling import Pool, PooledSweeper
from hashlearn.learn.sweep import Sweeper
from hashlearn.model.model import Model
from hashlearn.model.plan import Plan
from hashlearn.model.weights import Snapshot
from hashlearn.read.data import Files
from hashlearn.read.stream import Stream
from hashlearn.workers.opening import Opening
from hashlearn.workers.shard import Shard

_TUNED = ("rate", "damping", "start")


class _Prepared(NamedTuple):
    """All that can be done alone, once it is known what the labels and words mean."""

    assumed: object
    tuned: Plan
    counted: Counted
    numbering: Numbering
    shelf: Shelf | None
    passed: FirstPass


class HybridShard(Shard):
    """It guesses the classes from its own rows and the sample. If the meeting shows others, it prepares again."""

    def __init__(self, job: Job, opening: Opening, write_checkpoint: Callable[[Model], None] | None) -> None:
        super().__init__(job, opening)
        self._write_checkpoint = write_checkpoint or writer_to(job.checkpoint)
        self.newest = read_checkpoint(job.checkpoint)
        self._prepared: _Prepared | None = None

    def learn_alone(self, stream: Stream | None, moves_to: Path | None = None) -> None:
        request = planning.hybrid_request(self.opening.plan.encoder, self.job)
        self._fill(self._stream(stream, request), request, moves_to)
        names = self._prepare_on_a_guess(None, keeps_blocks=moves_to is None)
        if moves_to and (prepared := self._prepared) and prepared.passed.learned:
            self._leave(Model(prepared.tuned, names, by_slot(prepared.passed.learned, prepared.numbering)), moves_to)

    def take_over(self, learned: Model | None) -> None:
        self._prepare_on_a_guess(learned, keeps_blocks=True)

    def meet(self, cluster: Communicator) -> Trained:
        job, cache = replace(self.job, cluster=cluster), self.cache
        job.progress.stage("meeting the other workers", None)
        self._check_whole(cluster, cache.rows, cache.group_names)
        census = self._census(gathered_json(cluster, cache.census.to_json()))
        draft, names = planning.draft_plan(self.opening.plan.encoder, census, job)
        self._share_newest(cluster)
        if self.cache.shelf.discarded and not (self._prepared and self._prepared.assumed == _assumptions(draft, names)):
            self._read_again()
        examples = preparing.with_idf(solving.examples_of(self.cache, draft, names, job), job)
        if not (self._prepared and self._prepared.assumed == _assumptions(examples.plan, names)):
            self._prepare(examples, names, None, keeps_blocks=True)
        assert self._prepared is not None
        _, tuned, counted, numbering, _, (blocks, moments, learned) = self._prepared

        others = gathered_json(cluster, (counted.rows, {name: getattr(tuned, name) for name in _TUNED}, counted.notes))
        plan = replace(examples.plan, **max(others, key=lambda each: each[0])[1])
        survey, sample = preparing.survey(counted, plan, plan.outputs(len(names)), job)
        pool = Pool.of(cluster, numbering, survey.numbering)
        sizes = moments.sizes(pool, survey.shape.saturates)
        # These do not depend on how the rows were dealt, so a checkpoint can go on with other workers.
        data = (survey.rows, survey.features, crc32(survey.numbering.slots), float(sizes.largest.max(initial=0)))
        checkpoint = Checkpoint(data, draft, job.settings, self._write_checkpoint if cluster.rank == 0 else None)
        checkpoint.continue_from(self.newest, job.checkpoint or "the workers' newest iterate")
        with ExitStack() as stack:
            team, watch = solving.team_and_validation(stack, plan, names, job)
            plan, start = solving.settle(plan, survey, sample, checkpoint, team, job)
            if start is None:
                start = averaged(learned, numbering.size, pool, survey) if learned else survey.zero()
            sweeper = PooledSweeper(pool, survey.outputs, numbering.hot, len(blocks), team)
            problem = Problem(blocks, sizes, survey.outputs, sweeper, team, cluster)
            common = Sweeper(survey.numbering.size, survey.outputs, 0, len(watch.examples), team) if watch else None
            survey = survey if watch else survey.without_lookup()
            try:
                model, report = Descent(job, plan, names, survey, problem, watch, checkpoint, common).run(start)
            finally:
                self.newest = checkpoint.model
        return Trained(model, report | merged_notes(notes for *_, notes in others))

    def close(self) -> None:
        self._forget()
        super().close()

    def _read_again(self) -> None:
        self.close()
        self.cache = caching.new_cache(self.job, self.job.data, self._blank_census())
        request = planning.hybrid_request(self.opening.plan.encoder, self.job)
        self._fill(self._stream(None, request), request, None)

    def _prepare_on_a_guess(self, learned: Model | None, keeps_blocks: bool) -> Names:
        job, names = self.job, self.opening.names
        if not self.opening.plan.is_text.any() and job.settings.class_weight != "balanced":  # those need all the counts
            with suppress(InputError):  # it may only be the guess that is wrong; if not, the meeting will tell
                census = self._census([self.cache.census.to_json()])
                plan, names = planning.draft_plan(self.opening.plan.encoder, census, job)
                self._prepare(
                    solving.examples_of(self.cache, plan, names, job), names, learned, keeps_blocks, consume=True
                )
        return names

    def _prepare(
        self, examples: Examples, names: Names, learned: Model | None, keeps_blocks: bool, consume: bool = False
    ) -> None:
        """To `consume` the cache spares disk. It must then be read again if the guess was wrong."""
        self._forget()
        job, plan, outputs = self.job, examples.plan, examples.plan.outputs(len(names))
        assumed, counted = _assumptions(plan, names), preparing.count(examples, outputs, job)
        numbering = counted.slots.numbering(outputs, Alone())
        tuned = learned.plan if learned else planning.tune(plan, len(names), [counted.drawn], job)
        shelf = shelf_for_blocks(counted, self.cache, job) if keeps_blocks else None
        online = job.solver == "hybrid" and learned is None and self.newest is None
        consume = consume and isinstance(job.data, Files) and not job.data.may_stall
        passed = first_pass(job, replace(examples, plan=tuned), names, numbering, shelf, online, consume=consume)
        if job.solver == "hybrid" and not online:  # the others may have no checkpoint, and average
            state = tuned.fresh_state(len(names), numbering.size + 1)
            if learned and isinstance(snapshot := learned.learned, Snapshot):
                snapshot._replace(slots=numbering.numbers).restore(state)
            passed = passed._replace(learned=state)
        self._prepared = _Prepared(assumed, tuned, counted, numbering, shelf, passed)
        release_spare_memory()

    def _forget(self) -> None:
        if self._prepared and self._prepared.shelf is not None:
            self._prepared.shelf.close()
        self._prepared = None


def _assumptions(plan: Plan, names: Names) -> object:
    settings, arrays = plan.to_json()
    checksums: list[Any] = [crc32(each) for each in arrays.values()]
    return settings, checksums, list(names)
