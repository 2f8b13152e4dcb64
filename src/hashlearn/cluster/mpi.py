"""The workers as MPI ranks. MPI cannot replace a rank, so any failure ends them all."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from hashlearn.cluster.communicator import DEFAULT_DEADLINE, Communicator, Reduction, Result, gathered_json
from hashlearn.cluster.wire import BEAT_SECONDS, in_background
from hashlearn.errors import InputError


class Ranks:
    """Both a Venue and a Communicator."""

    def __init__(self, deadline: float | None = None) -> None:
        try:
            from mpi4py import MPI
        except (ImportError, RuntimeError) as error:
            reason = str(error).splitlines()[0]
            raise InputError(f"MPI is not available ({reason}); pip install 'hashlearn[mpi]'") from None
        self._mpi: Any = MPI
        self._world = MPI.COMM_WORLD.Dup()
        self.rank = self.shard = self._world.Get_rank()
        self.size = self.shards = self._world.Get_size()
        self.on_this_machine = self._world.Split_type(MPI.COMM_TYPE_SHARED).Get_size()
        launched = max(int(os.environ.get(name, 1)) for name in ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE"))
        if self.size == 1 < launched:  # each rank would train on everything, by itself
            raise InputError(f"mpiexec started {launched} ranks, but it is not of the MPI that mpi4py loaded")
        self._operations = {"sum": MPI.SUM, "max": MPI.MAX, "min": MPI.MIN, "or": MPI.BOR}
        self._is_closing = threading.Event()
        may_watch = self.size > 1 and MPI.Query_thread() == MPI.THREAD_MULTIPLE
        self._watcher = may_watch and in_background(self._watch, self._world.Dup(), deadline or DEFAULT_DEADLINE)

    def allreduce(self, array: NDArray[Any], reduction: Reduction = "sum") -> None:
        self._world.Allreduce(self._mpi.IN_PLACE, array.reshape(-1), self._operations[reduction])

    def broadcast(self, array: NDArray[Any], root: int = 0) -> None:
        self._world.Bcast(array.reshape(-1).view(np.uint8), root)

    def exchange(self, topic: str, offer: Any) -> list[Any]:
        return gathered_json(self, offer)

    def together(self, work: Callable[[Communicator], Result]) -> Result:
        return work(self)

    def pulse(self) -> None:
        pass

    def close(self) -> None:
        self._world.Barrier()
        self._is_closing.set()
        if self._watcher:
            self._watcher.join()

    def finalize(self) -> None:
        """The work is done. Some launchers interrupt the other ranks as soon as one has left."""
        sys.stdout.flush()
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        self.close()
        self._mpi.Finalize()

    def abort(self, message: str, status: int) -> NoReturn:
        print(f"hashlearn: error: {message}", file=sys.stderr, flush=True)
        time.sleep(0.2)  # the launcher drops what it has not passed on yet
        self._world.Abort(status)
        os._exit(status)

    def _watch(self, ring: Any, deadline: float) -> None:
        """The launcher notices a rank that dies, but not one that is frozen or cut off. Each watches the one before."""
        before, after, heard = (self.rank - 1) % self.size, (self.rank + 1) % self.size, time.monotonic()
        nothing, beating, leaving = np.zeros(0, np.uint8), 0, 1
        while not self._is_closing.wait(BEAT_SECONDS):
            ring.Isend(nothing, after, beating).Free()
            while ring.Iprobe(before, beating):
                ring.Recv(nothing, before, beating)
                heard = time.monotonic()
            if time.monotonic() - heard > deadline:
                self.abort(f"shard {before} was lost: nothing was heard from it for {deadline:g} s", 1)
        farewell, status = ring.Isend(nothing, after, leaving), self._mpi.Status()
        while status.Get_tag() != leaving:  # no beat may be left on its way
            ring.Recv(nothing, before, self._mpi.ANY_TAG, status)
        farewell.Wait()
