"""One worker's life, from its first row to the end of the job."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

from hashlearn.cluster.communicator import Venue
from hashlearn.errors import ClusterError, InputError
from hashlearn.jobs.job import Abandoned, Job, Trained
from hashlearn.jobs.progress import Progress
from hashlearn.model.model import Model
from hashlearn.read.data import Data, Files
from hashlearn.read.spans import with_true_lines
from hashlearn.workers.opening import Opening
from hashlearn.workers.shard import Shard


class _Pulsing(Progress):
    def __init__(self, shown: Progress, venue: Venue) -> None:
        self._shown, self._venue = shown, venue

    def stage(self, name: str, size: int | None) -> None:
        self._shown.stage(name, size)

    def advance(self, size: int, rows: int, note: str = "") -> None:
        self._venue.pulse()
        self._shown.advance(size, rows, note)

    def tell(self, message: str) -> None:
        self._shown.tell(message)


def new_shard(job: Job, opening: Opening, write_checkpoint: Callable[[Model], None] | None = None) -> Shard:
    if job.solver == "online":
        from hashlearn.workers.online import OnlineShard

        return OnlineShard(job, opening)
    from hashlearn.workers.hybrid import HybridShard

    return HybridShard(job, opening, write_checkpoint)


@contextmanager
def working_on(
    job: Job, opening: Opening, venue: Venue, write_checkpoint: Callable[[Model], None] | None = None
) -> Iterator[Shard]:
    with closing(new_shard(replace(job, progress=_Pulsing(job.progress, venue)), opening, write_checkpoint)) as shard:
        try:
            yield shard
        except ClusterError as error:
            raise (error if shard.newest is None else Abandoned(error, shard.newest)) from None


@contextmanager
def naming_true_lines(*datas: Data | None) -> Iterator[Callable[[Trained], Trained]]:
    """A worker that starts in the middle of a file counts lines from there. Yields a way to mend a report too."""
    files = [file for data in datas if isinstance(data, Files) for file in data.files]

    def mended(trained: Trained) -> Trained:
        places = {name: place for name, place in trained.report.items() if "first_" in name}
        return trained._replace(report=trained.report | {k: with_true_lines(v, files) for k, v in places.items()})

    try:
        yield mended
    except InputError as error:
        raise InputError(with_true_lines(str(error), files)) from None
