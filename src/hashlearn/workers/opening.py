"""What the workers settle before they read: who reads what, and with which encoder."""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from hashlearn import hashing
from hashlearn.cluster.communicator import Venue
from hashlearn.errors import InputError
from hashlearn.features.targets import Names
from hashlearn.jobs import planning
from hashlearn.jobs.caching import digest
from hashlearn.jobs.job import Job
from hashlearn.jobs.resuming import refuse_conflicts
from hashlearn.jobs.training import refuse_misfits
from hashlearn.model.plan import Plan, encoder_from_json
from hashlearn.read.data import Data, Files
from hashlearn.read.shares import fingerprints, share_of
from hashlearn.read.stream import SAMPLE_ROWS, Stream, counted
from hashlearn.settings import option

_CLASSES_TO_TELL_THE_TASK = 64

Exchange = Callable[[str, Any], list[Any]]


class Opening(NamedTuple):
    plan: Plan  # for the hybrid, a draft
    names: Names
    labels: dict[str, Any]  # the census of the sample

    @staticmethod
    def of(job: Job) -> "Opening":
        """By one process that can see all the data, on behalf of the workers."""
        stream = None if job.resume else Stream(job.data, planning.first_needs(job.settings), job.threads)
        return _from_samples(job, stream, 0, lambda _, offer: [offer])


def refuse_for_workers(job: Job, how: str) -> None:
    settings, resumed = job.settings, job.resume and job.resume.plan
    update = resumed.update if resumed else settings.update
    unfit = {
        "--kernel": settings.kernel is not None or (resumed and resumed.solver == "kernel"),
        "--save-every": job.saving,
        f"--update {update}": update and update not in ("adagrad", "normalized", "sgd", "ftrl"),
    }
    for name in (name for name, given in unfit.items() if given):
        raise InputError(f"{name} does not work with {how}")
    refuse_misfits(job)
    if job.validation and job.validation.may_stall:
        raise InputError(f"with {how}, --validate needs files, because it is read again after a failure")
    if job.resume:
        refuse_conflicts(job.resume, settings)


def terms_of(job: Job, has_test: bool) -> dict[str, str]:
    """All that must be the same on every worker."""
    settings, resume = replace(job.settings, solver=job.solver, threads=None), job.resume
    given = dataclasses.asdict(settings) | dataclasses.asdict(job.data.reading)
    given |= given.pop("columns") | {"validate": bool(job.validation), "test": has_test}
    given["resume"] = resume and digest((resume.plan.to_json()[0], resume.learned.counts.tolist(), resume.learned.sums))
    spelled = {option(name): str(value) if value not in (None, ()) else "not given" for name, value in given.items()}
    return spelled | {"hash": str(hashing.IDENTITY)}


def own_part(data: Data, venue: Venue, purpose: str) -> tuple[Data, bool]:
    """This worker's rows; and whether it named them itself. If all name the same files, those are dealt."""
    assert isinstance(data, Files)
    prints = fingerprints(data)
    ours = None if data.may_stall else digest(prints)
    named = venue.exchange(f"{purpose} data", ours)
    if named[venue.shard] != ours and None not in (ours, named[venue.shard]):
        raise InputError(f"{data.name}: another copy of shard {venue.shard} was given other data")
    if named[0] is not None and len(set(named)) == 1:
        return share_of(data, venue.shard, venue.shards), False
    holders = Counter(itertools.chain(*map(set, venue.exchange(f"{purpose} files", prints))))
    if max(holders.values(), default=0) > 1:
        raise InputError(
            f"the workers' {purpose} data is only partly the same; name the same files to all of them, "
            "which are then dealt, or to each only its own"
        )
    return data, True


def agree(job: Job, venue: Venue) -> tuple[Job, Opening, Stream | None]:
    """The job on this worker's part of the data; and its reading, if that had to begin already."""
    data, is_own = own_part(job.data, venue, "training")
    validation = job.validation and own_part(job.validation, venue, "validation")[0]
    samples = job.resume is None and (is_own or venue.shard == 0)
    stream = Stream(job.data, planning.first_needs(job.settings), job.threads) if samples else None
    opening = _from_samples(job, stream, venue.shard, venue.exchange)
    return replace(job, data=data, validation=validation), opening, stream if is_own else None


def _from_samples(job: Job, stream: Stream | None, shard: int, exchange: Exchange) -> Opening:
    """The largest sample decides, but the labels of all tell the task."""
    if job.resume:
        return Opening(job.resume.plan, job.resume.names, planning.take_census((), job.settings).to_json())
    size = 0 if stream is None or stream.is_empty() else sum(int(counted(each).sum()) for each in stream.head()[1])
    sizes = exchange("sample", min(size, SAMPLE_ROWS))
    if not any(sizes):
        raise InputError(f"{job.data.name}: there are no rows; the file is empty")
    leader = sizes.index(max(sizes))

    def from_leader(topic: str, make: Callable[[], Any]) -> Any:
        return exchange(topic, make() if shard == leader else None)[leader]

    def sampled(encoder: Any = None) -> Any:
        assert stream is not None
        return planning.sample_data(stream, job.settings, encoder=encoder)

    encoder = encoder_from_json(from_leader("encoder", lambda: dataclasses.asdict(sampled()[0])))
    sample = sampled(encoder)[1] if size else []
    seen, census = planning.take_census(sample, job.settings).to_json(), planning.take_census((), job.settings)
    seen["sightings"] = seen["sightings"][: None if shard == leader else _CLASSES_TO_TELL_THE_TASK]
    for each in exchange("labels", seen):
        census.merge(each)
    if census.rows == 0:
        raise planning.no_labels(job.data.name, encoder)
    draft, names = planning.draft_plan(encoder, census, job)
    if job.solver == "online":
        tuned = from_leader("plan", lambda: planning.tuned_on(sample, draft, names, job).to_json()[0])
        draft = Plan.from_json(tuned, {})
    labels = census.to_json()  # the rows will be counted again
    return Opening(draft, names, labels | {"rows": 0, "sightings": [(*each[:-1], 0.0) for each in labels["sightings"]]})
