"""All that a solver knows about other workers, and the ways of sharing that are built on it."""

import json
from collections.abc import Callable
from typing import Any, Literal, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from hashlearn.errors import ClusterError

Reduction = Literal["sum", "max", "min", "or"]
Result = TypeVar("Result")

DEFAULT_DEADLINE = 120.0  # seconds


class Broken(ClusterError):
    """This meeting of the workers is over, but they may meet again."""


class Superseded(Exception):
    """The job has succeeded without this copy of the shard."""


class Communicator(Protocol):
    """Every worker must make the same calls, in the same order, on contiguous arrays of one size and type."""

    rank: int
    size: int

    def allreduce(self, array: NDArray[Any], reduction: Reduction = "sum") -> None:
        """Replace `array`, on every worker, by the same element-wise reduction over all of them."""

    def broadcast(self, array: NDArray[Any], root: int = 0) -> None:
        """Replace `array`, on every worker, by that of the worker `root`."""


class Venue(Protocol):
    """Where one copy of a shard finds the others."""

    shard: int
    shards: int

    def exchange(self, topic: str, offer: Any) -> list[Any]:
        """Every shard's offer, as JSON. Any copy of a shard may make it, so this commits to none of them."""

    def together(self, work: Callable[[Communicator], Result]) -> Result:
        """Do `work` with one copy of every shard, from its start again if one is lost, until all have finished it."""

    def pulse(self) -> None:
        """Say that this worker is getting on. Raises if the job has ended meanwhile."""


class Alone:
    rank, size = 0, 1

    def allreduce(self, array: NDArray[Any], reduction: Reduction = "sum") -> None:
        pass

    def broadcast(self, array: NDArray[Any], root: int = 0) -> None:
        pass


def summed(cluster: Communicator, *numbers: float) -> list[Any]:
    totals = np.array(numbers)
    cluster.allreduce(totals)
    return list(totals.tolist())


def agreed(cluster: Communicator, number: float) -> float:
    """The first worker's. Other CPUs and thread counts round differently, and all must take the same decisions."""
    if cluster.size == 1:
        return number
    cluster.broadcast(first := np.array([number], np.float64))
    return float(first[0])


def gathered(cluster: Communicator, mine: NDArray[Any]) -> list[NDArray[Any]]:
    """Every worker's vector. They may differ in length."""
    if cluster.size == 1:
        return [mine]
    ends = np.zeros(cluster.size, np.int64)
    ends[cluster.rank :] = len(mine)
    cluster.allreduce(ends)
    parts = np.split(whole := np.zeros(ends[-1], mine.dtype), ends[:-1])
    parts[cluster.rank][:] = mine
    cluster.allreduce(whole.view(np.uint8), "or")
    return parts


def gathered_json(cluster: Communicator, mine: Any) -> list[Any]:
    parts = gathered(cluster, np.frombuffer(json.dumps(mine).encode(), np.uint8))
    return [json.loads(part.tobytes()) for part in parts]


def united(cluster: Communicator, marks: NDArray[Any]) -> NDArray[np.intp]:
    """The places where any worker's `marks` are not 0. They travel as bits, and only the words that hold any."""
    if cluster.size == 1:
        return np.flatnonzero(marks != 0)
    words = np.packbits(marks != 0, bitorder="little").view(np.uint64)  # so their number must be a multiple of 64
    is_used = np.packbits(words != 0)
    cluster.allreduce(is_used, "or")
    used = np.flatnonzero(np.unpackbits(is_used))
    cluster.allreduce(bits := words[used], "or")
    words[used] = bits
    return np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little").view(np.bool_))
