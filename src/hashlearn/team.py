"""A few threads that each take one share of a job, again and again."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

Result = TypeVar("Result")

_WORTH_A_THREAD = 1 << 17  # items of a vector


class Team:
    def __init__(self, size: int) -> None:
        self.size = size
        self._pool = ThreadPoolExecutor(max(size - 1, 1))

    def run(self, work: Callable[[int], Result], shares: int) -> list[Result]:
        """`work(0)`, `work(1)` and so on, all at once."""
        others = [self._pool.submit(work, share) for share in range(1, shares)]
        try:
            return [work(0), *(each.result() for each in others)]
        finally:
            wait(others)  # they share the caller's arrays

    def over(self, length: int, work: Callable[[slice], Result]) -> list[Result]:
        """`work` on the parts of a vector."""
        parts = min(self.size, length // _WORTH_A_THREAD)
        if parts <= 1:
            return [work(slice(0, length))]
        return self.run(lambda part: work(slice(length * part // parts, length * (part + 1) // parts)), parts)

    def close(self) -> None:
        self._pool.shutdown()
