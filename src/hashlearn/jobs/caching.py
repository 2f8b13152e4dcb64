"""Reading the data once into the cache, or finding that an earlier run did."""

import hashlib
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import hashlearn
from hashlearn import hashing
from hashlearn.arrays import release_spare_memory
from hashlearn.cache.rows import RowCache
from hashlearn.cache.shelf import damaged
from hashlearn.errors import InputError
from hashlearn.features.classes import Census
from hashlearn.features.crosses import check_names
from hashlearn.features.targets import Labelling, Targets
from hashlearn.jobs.job import Job
from hashlearn.jobs.planning import no_labels
from hashlearn.jobs.progress import Progress, Tally
from hashlearn.parallel import has_spare_threads
from hashlearn.read.data import Data, Files
from hashlearn.read.encoder import Encoder, Request
from hashlearn.read.rows import Rows
from hashlearn.read.stream import Stream
from hashlearn.room import physical_memory

MEMORY = 1 << 27


def memory_for(data: Data) -> int:
    """Bytes that one cache may hold before it goes to disk. Whoever has their data in memory has room for more."""
    return MEMORY if isinstance(data, Files) else max(MEMORY, physical_memory() // 16)


def new_cache(job: Job, data: Data, census: Census) -> RowCache:
    surely_large = isinstance(data, Files) and (data.size or 0) > 4 * MEMORY
    return RowCache.empty(data.name, census, 0 if surely_large else memory_for(data), job.cache_folder)


def fill_for_training(cache: RowCache, stream: Stream, encoder: Encoder, request: Request, job: Job) -> None:
    """On one machine, where the cache then holds all the rows."""
    fill(cache, stream, encoder, request, job)
    release_spare_memory()
    if cache.rows == 0:
        raise no_labels(job.data.name, encoder)
    if job.resume is None:
        check_names(job.settings.crosses, cache.group_names)


def fill(cache: RowCache, stream: Stream, encoder: Encoder, request: Request, job: Job) -> None:
    """Fill the cache with the training data."""
    counts_only = job.settings.loss == "poisson"
    if job.cache_folder is None or job.data.size == 0:
        read_into(cache, stream, encoder, request, job.progress, counts_only)
        return
    data = job.data
    if not isinstance(data, Files) or data.may_stall:
        raise InputError("--cache needs files: nothing could tell whether a pipe, or data in memory, had changed")
    job.cache_folder.mkdir(parents=True, exist_ok=True)
    paths = [Path(file.name).resolve() for file in data.files]
    path = job.cache_folder / f"{digest((paths, [file.span for file in data.files]))}.rows"
    how = (hashlearn.__version__, hashing.IDENTITY, encoder, request, cache.census, counts_only)
    key = digest((how, versions_of(paths)))
    if cache.reopen(path, key):
        if not cache.has_groups(request.groups, encoder.names):
            raise damaged(path)
        job.progress.tell(f"Using the cache {path}")
        cache.notes["cache"] = "reused"
        return
    with cache.kept(path, key):
        read_into(cache, stream, encoder, request, job.progress, counts_only)


def read_into(
    cache: RowCache,
    stream: Stream,
    encoder: Encoder,
    request: Request,
    progress: Progress,
    counts_only: bool = False,
    watch: Callable[[Rows], None] = lambda _: None,
) -> None:
    # Cached rows forget their lines, so amounts are checked now. The census remembers where each class was first seen.
    labelling = Labelling("regression", counts_only=counts_only)
    amounts = Targets(labelling, [], learning=True, skip_bad_rows=request.reading.skip_bad_rows)
    tally, size, done = Tally(), stream.data.size, 0
    progress.stage("reading", size)
    try:
        with closing(stream.map(encoder, request, lambda rows: rows)) as read:
            for rows in read:
                cache.census.add(rows)
                rows = amounts.apply(rows) if cache.census.overflowed else rows
                watch(rows)
                tally.add(rows)
                cache.add(rows, in_background=has_spare_threads(stream.threads))
                done += rows.size
                if size and done and cache.shelf.stored:
                    cache.shelf.check_room(cache.shelf.stored * (size - done) / done)
                progress.advance(rows.size, len(rows))
    finally:
        cache.flush()
    cache.notes = dict(tally.report())


def versions_of(paths: list[Path]) -> list[tuple[int, ...]]:
    """The time of the last change, unlike that of modification, cannot be set back."""
    return [(each.st_ino, each.st_size, each.st_mtime_ns, each.st_ctime_ns) for each in map(Path.stat, paths)]


def digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:32]
