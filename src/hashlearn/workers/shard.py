"""What a worker holds between meetings, whichever the solver."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from hashlearn.arrays import release_spare_memory
from hashlearn.atomic import path_to
from hashlearn.cache.shelf import scratch_folder
from hashlearn.cluster.communicator import Communicator, gathered_json
from hashlearn.errors import InputError
from hashlearn.features.classes import Census
from hashlearn.features.crosses import check_names
from hashlearn.jobs import caching, planning
from hashlearn.jobs.hybrid.checkpoint import passes_of
from hashlearn.jobs.job import Job, Trained
from hashlearn.model.model import Model, load
from hashlearn.read.encoder import Request
from hashlearn.read.stream import Stream
from hashlearn.workers.opening import Opening

_ROWS, _MODEL = "rows", "model"  # the files of a shard that moves to another process


class Shard(ABC):
    def __init__(self, job: Job, opening: Opening) -> None:
        """The job's data is only this worker's part."""
        self.job, self.opening = job, opening
        self.cache = caching.new_cache(job, job.data, self._blank_census())
        self.newest: Model | None = None  # the furthest that the workers have got together

    @abstractmethod
    def learn_alone(self, stream: Stream | None, moves_to: Path | None = None) -> None:
        """Read the shard and make its online pass. What is written into the folder `moves_to` can be `restored`."""

    @abstractmethod
    def take_over(self, learned: Model | None) -> None:
        """The cache is full, and another process has made the online pass if that was possible."""

    @abstractmethod
    def meet(self, cluster: Communicator) -> Trained:
        """The rest of the training. It starts again, from the newest iterate, after any failure."""

    def restore(self, folder: Path) -> None:
        if not self.cache.reopen(folder / _ROWS, _ROWS):
            raise InputError("a shard was damaged on its way between processes")
        self.take_over(load(folder / _MODEL) if (folder / _MODEL).exists() else None)

    def close(self) -> None:
        self.cache.close()

    def _blank_census(self) -> Census:
        return planning.take_census((), self.job.settings)

    def _stream(self, begun: Stream | None, request: Request) -> Stream:
        job, encoder = self.job, self.opening.plan.encoder
        needs = encoder.needs(request) if job.resume else planning.first_needs(job.settings)
        return begun or Stream(job.data, needs, job.threads)

    def _fill(self, stream: Stream, request: Request, moves_to: Path | None) -> None:
        with self._keeping_rows(moves_to):
            caching.fill(self.cache, stream, self.opening.plan.encoder, request, self.job)
        release_spare_memory()

    def _keeping_rows(self, moves_to: Path | None) -> AbstractContextManager[None]:
        return self.cache.kept(moves_to / _ROWS, _ROWS) if moves_to else nullcontext()

    def _leave(self, learned: Model, folder: Path) -> None:
        learned.save(folder / _MODEL)

    def _census(self, others: Iterable[dict[str, Any]]) -> Census:
        census = self._blank_census()
        for each in self.opening.labels, *others:
            census.merge(each)
        return census

    def _check_whole(self, cluster: Communicator, rows: int, groups: Iterable[str]) -> None:
        """What only all the shards together can show."""
        found = gathered_json(cluster, (rows, list(groups)))
        if not any(rows for rows, _ in found):
            raise planning.no_labels(self.job.data.name, self.opening.plan.encoder)
        if self.job.resume is None:
            check_names(self.job.settings.crosses, sorted({name for _, names in found for name in names}))

    def _share_newest(self, cluster: Communicator) -> None:
        reached = gathered_json(cluster, -1 if self.newest is None else passes_of(self.newest))
        if max(reached) >= 0:
            holder = reached.index(max(reached))
            file = np.frombuffer(as_bytes(self.newest) if self.newest and cluster.rank == holder else b"", np.uint8)
            cluster.broadcast(length := np.array([len(file)]), holder)
            cluster.broadcast(file := file.copy() if len(file) else np.empty(length[0], np.uint8), holder)
            self.newest = from_bytes(file.data)


def as_bytes(model: Model) -> bytes:
    with tempfile.TemporaryFile(dir=scratch_folder()) as file:
        model.save(path_to(file))
        file.seek(0)
        return file.read()


def from_bytes(content: Any) -> Model:
    with tempfile.TemporaryFile(dir=scratch_folder()) as file:
        file.write(content)
        return load(path_to(file))
