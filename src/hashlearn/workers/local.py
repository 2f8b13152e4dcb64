"""`--workers N`: this process coordinates and takes the first shard; the others are its children."""

import os
import pickle
import secrets
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from dataclasses import replace
from typing import IO, NamedTuple

from hashlearn.cluster.coordinator import Coordinator
from hashlearn.cluster.link import Link, Membership
from hashlearn.cluster.wire import LOOPBACK, Address, in_background
from hashlearn.errors import ClusterError, InputError
from hashlearn.jobs.job import Job, Trained
from hashlearn.jobs.progress import Progress
from hashlearn.parallel import available_threads
from hashlearn.read.data import Data, Files
from hashlearn.read.shares import share_of
from hashlearn.workers.opening import Opening, refuse_for_workers
from hashlearn.workers.working import naming_true_lines, working_on

_TRIES = 3
_MOST_PER_CORE = 64


class _Task(NamedTuple):
    job: Job
    opening: Opening
    membership: Membership
    files: list[Data]  # whole, to find the lines that a message names

    def run(self) -> Trained:
        with (
            Link(self.membership, {}, self.job.progress.tell) as link,
            _ending_the_job() if self.membership.shard else nullcontext(),
            naming_true_lines(*self.files) as mended,
            working_on(self.job, self.opening, link) as shard,
        ):
            shard.learn_alone(None)
            return mended(link.together(shard.meet))


@contextmanager
def _ending_the_job() -> Iterator[None]:
    """Another try on the same machine would meet the same, so the parent is told, and shows it."""
    try:
        yield
    except (OSError, MemoryError) as error:
        raise InputError(str(error) or "there is not enough memory; use fewer --workers") from None


def train_with_workers(job: Job, workers: int) -> Trained:
    refuse_for_workers(job, "--workers")
    if workers > _MOST_PER_CORE * available_threads():
        raise InputError(f"--workers {workers} is far too many processes for {available_threads()} cores")
    if job.data.may_stall:
        raise InputError("--workers needs files: a pipe can be read by only one process")
    settings = replace(job.settings, threads=job.settings.threads or max(available_threads() // workers, 1))
    secret, files = secrets.token_bytes(32), [each for each in (job.data, job.validation) if isinstance(each, Files)]
    with ExitStack() as stack:
        coordinator = stack.enter_context(closing(Coordinator(Address(LOOPBACK, 0), secret, job.deadline)))
        children = [stack.enter_context(closing(_Child(shard, coordinator))) for shard in range(1, workers)]
        opening = Opening.of(job)  # while the children start up

        def task(shard: int) -> _Task:
            data, validation = (each and share_of(each, shard, workers) for each in (job.data, job.validation))
            assert data is not None
            part = replace(job, data=data, validation=validation, settings=settings)
            part = replace(part, progress=Progress()) if shard else part
            return _Task(part, opening, Membership(coordinator.address, shard, workers, secret), list(files))

        for child in children:
            child.give(task(child.shard))
        model, report = task(0).run()
    return Trained(model, report | {"workers": workers})


class _Child:
    """A worker process, started again if it dies. Its task goes down a pipe, which also tells it when we are gone."""

    def __init__(self, shard: int, coordinator: Coordinator) -> None:
        self.shard, self._coordinator = shard, coordinator
        self._changing, self._is_closed = threading.Lock(), False
        self._process = self._started()

    def give(self, task: _Task) -> None:
        in_background(self._supervise, task)

    def close(self) -> None:
        with self._changing:
            self._is_closed = True
            self._process.kill()
        self._process.wait()
        with suppress(OSError):
            self._pipe.close()

    @property
    def _pipe(self) -> IO[bytes]:
        assert self._process.stdin is not None
        return self._process.stdin

    def _started(self) -> "subprocess.Popen[bytes]":
        environment = {"OPENBLAS_NUM_THREADS": "1", **os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
        command = [sys.executable, "-P", "-m", __name__]
        # In a process group of its own, so that Ctrl-C reaches only the process that can save the model.
        return subprocess.Popen(command, stdin=subprocess.PIPE, env=environment, process_group=0)

    def _supervise(self, task: _Task) -> None:
        for tries_left in reversed(range(_TRIES)):
            try:
                with suppress(OSError, ValueError):  # it has died, or been closed
                    pickle.dump(task, self._pipe, pickle.HIGHEST_PROTOCOL)
                    self._pipe.flush()
            except (pickle.PicklingError, TypeError, AttributeError) as error:
                self._coordinator.fail(f"the data cannot be sent to another process: {error}")
                return
            status = self._process.wait()
            with self._changing:
                if status == 0 or self._is_closed:
                    return
                if tries_left:
                    self._process = self._started()
        cause = f"the signal {-status}; is there enough memory?" if status < 0 else f"the status {status}"
        self._coordinator.fail(f"shard {self.shard} died {_TRIES} times, at last with {cause}")


def _serve_parent() -> None:
    def exit_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        os._exit(0)

    with suppress(EOFError, pickle.UnpicklingError, InputError, ClusterError):  # the parent has gone, or shows it
        task = pickle.load(sys.stdin.buffer)
        in_background(exit_with_parent)
        task.run()
    os._exit(0)


if __name__ == "__main__":
    _serve_parent()
