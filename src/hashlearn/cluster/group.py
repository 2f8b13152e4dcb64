"""AllReduce for users' own code."""

import atexit
import os
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from types import TracebackType
from typing import Any, Self, get_args

import numpy as np
from numpy.typing import NDArray

from hashlearn.cluster.communicator import Broken, Communicator, Reduction, Superseded
from hashlearn.cluster.link import Link, Membership
from hashlearn.cluster.mpi import Ranks
from hashlearn.cluster.wire import Address, secret_from_environment
from hashlearn.errors import ClusterError, InputError
from hashlearn.settings import check_number


class Group:
    """The workers of one job. All must make the same calls in the same order, on arrays of one size and type."""

    def __init__(self, communicator: Communicator, link: Link | None) -> None:
        self.rank, self.size = communicator.rank, communicator.size
        self._communicator, self._link, self._is_closed = communicator, link, False
        atexit.register(self._at_exit)

    def allreduce(self, array: NDArray[Any], reduction: Reduction = "sum") -> NDArray[Any]:
        """Replace `array` by its element-wise "sum", "max", "min" or bitwise "or" over all workers, and return it."""
        kinds = {"sum": "iufc", "or": "iu"}.get(reduction, "iuf")
        if reduction not in get_args(Reduction):
            raise InputError(f"the reduction must be one of {', '.join(get_args(Reduction))}, not {reduction!r}")
        return self._in_place(array, kinds, lambda flat: self._communicator.allreduce(flat, reduction))

    def broadcast(self, array: NDArray[Any], root: int = 0) -> NDArray[Any]:
        """Replace `array` by that of the worker `root`, and return it."""
        if root not in range(self.size):
            raise InputError(f"the root must be a rank from 0 to {self.size - 1}, not {root!r}")
        return self._in_place(array, "biufcSUmM", lambda flat: self._communicator.broadcast(flat, root))

    def close(self) -> None:
        """Wait for the others to finish, and leave."""
        atexit.unregister(self._at_exit)
        link, self._link, self._is_closed = self._link, None, True
        if link:
            with link:
                self._or_fail(link, link.conclude)
        elif isinstance(self._communicator, Ranks):
            self._communicator.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, where: TracebackType | None) -> None:
        error = None if isinstance(error, SystemExit) and not error.code else error
        if error is not None and isinstance(self._communicator, Ranks):
            traceback.print_exception(error)
            self._communicator.abort(f"shard {self.rank}: {error!r}", 1)
        if error is not None and self._link:
            self._link.report(str(error) if isinstance(error, InputError) else repr(error), mistake=False, final=True)
            self._link.close()
            self._link = None
        self.close()

    def _at_exit(self) -> None:
        self.__exit__(None, getattr(sys, "last_value", None), None)  # set by an exception that nothing caught

    def _in_place(self, array: NDArray[Any], kinds: str, work: Callable[[NDArray[Any]], None]) -> NDArray[Any]:
        if not (isinstance(array, np.ndarray) and array.dtype.kind in kinds and array.flags.writeable):
            given = f"an array of {array.dtype}" if isinstance(array, np.ndarray) else f"a {type(array).__name__}"
            raise InputError(f"this needs a writable NumPy array of suitable numbers, not {given}")
        if self._is_closed:
            raise InputError("the group has been closed")
        flat = np.ascontiguousarray(array)
        self._or_fail(self._link, lambda: work(flat))
        if not array.flags.c_contiguous:
            array[...] = flat
        return array

    @staticmethod
    def _or_fail(link: Link | None, work: Callable[[], None]) -> None:
        """Only the user's code knows how to start again, so a broken tree ends the job."""
        try:
            work()
        except Broken as error:
            assert link is not None
            cause = link.first_cause(str(error))
            link.report(cause, mistake=False, final=True)
            raise link.failure or ClusterError(cause) from None


def join(
    coordinator: str | None = None,
    shard: int | None = None,
    shards: int | None = None,
    *,
    bind: str | None = None,
    advertise: str | None = None,
    deadline: float | None = None,
) -> Group:
    """Meet the other workers: at the `coordinator` "HOST:PORT" as `shard` of `shards`, or with neither through MPI.

    A spare copy of a shard waits here. If the job succeeds without it, the process exits with the status 0.
    """
    check_number("deadline", deadline, 0, 1e9, above=True)
    if coordinator is None and (shard, shards, bind, advertise) == (None,) * 4:
        return Group(Ranks(deadline), None)
    if coordinator is None or shard is None or shards is None:
        raise InputError("give the coordinator, the shard and the number of shards; or none of them, for MPI")
    listening = [Address.parse(each) if each else None for each in (bind, advertise)]
    address = Address.parse(coordinator, needs_port=True)
    membership = Membership(address, shard, shards, secret_from_environment(), listening[0], listening[1], deadline)
    link = Link(membership, {"kind of job": "the user's own code"})
    try:
        while True:
            with suppress(Broken):
                return Group(link.meet(), link)
    except Superseded:
        link.close()
        raise SystemExit(os.EX_OK) from None
    except BaseException:
        link.close()
        raise
