"""All that a solver knows about other workers."""

from typing import Any, Literal, Protocol

from numpy.typing import NDArray

Reduction = Literal["sum", "max"]


class Communicator(Protocol):
    size: int

    def allreduce(self, array: NDArray[Any], reduction: Reduction = "sum") -> None:
        """Replace `array`, on every worker, by the same element-wise sum or maximum over all of them."""


class Alone:
    size = 1

    def allreduce(self, array: NDArray[Any], reduction: Reduction = "sum") -> None:
        pass
