"""A few threads that each take one share of a job, again and again."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_WORTH_A_THREAD = 1 << 17  # items of a vector
_STEPS_AHEAD = 3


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


class Understudy:
    """Takes one step of a loop off the caller's thread. The steps still run one at a time, in order."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(1)
        self._steps: deque[Future[None]] = deque()

    def do(self, step: Callable[[Item], None], item: Item, in_background: bool) -> None:
        if not in_background:
            step(item)
            return
        while len(self._steps) >= _STEPS_AHEAD:
            self._steps.popleft().result()
        self._steps.append(self._pool.submit(step, item))

    def finish(self) -> None:
        """Raises the first error that the caller has not yet been given."""
        steps, self._steps = self._steps, deque()
        wait(steps)
        for step in steps:
            step.result()
