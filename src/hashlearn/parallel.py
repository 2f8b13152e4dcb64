"""Work on many threads, delivered in order."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def available_threads() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def ordered_map(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int, *, may_stall: bool = False
) -> Generator[Result, None, None]:
    """`map(work, items)` on `threads` threads, a bounded number of results ahead of the caller.

    The caller counts as a thread: while its next result is not ready, it takes an item too. That keeps every core busy
    whichever side is the slower. If `items` may stall, as a pipe does, the caller leaves them to others, so that it
    stays free to use what has already arrived.
    """
    if threads == 1 and not may_stall:
        yield from map(work, items)
        return
    line = _Line(work, items, room=threads + 3)
    for _ in range(threads if may_stall else threads - 1):
        threading.Thread(target=line.serve, daemon=True).start()
    try:
        while (ready := line.next_done(helping=not may_stall)) is not None:
            yield ready.result()
    finally:
        line.close()


class _Line(Generic[Item, Result]):
    """The results in the making, oldest first. An error waits its turn like any result."""

    def __init__(self, work: Callable[[Item], Result], items: Iterable[Item], room: int) -> None:
        self._work = work
        self._items = iter(items)
        self._room = room
        self._pending: deque[Future[Result]] = deque()
        self._changed = threading.Condition()
        self._taking = False  # some thread is inside next(items)
        self._closed = False

    def serve(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._closed or self._has_room())
                if self._closed:
                    return
                self._taking = True
            self._do_one()

    def next_done(self, helping: bool) -> Future[Result] | None:
        while True:
            with self._changed:
                if self._pending and self._pending[0].done():
                    self._changed.notify_all()
                    return self._pending.popleft()
                if self._closed and not self._pending:
                    return None
                if self._closed or not (helping and self._has_room()):
                    self._changed.wait()
                    continue
                self._taking = True
            self._do_one()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _has_room(self) -> bool:
        return not self._taking and len(self._pending) < self._room

    def _do_one(self) -> None:
        future: Future[Result] = Future()
        try:
            try:
                item = next(self._items)
            except StopIteration:
                self.close()
                return
            except Exception:
                self._enqueue(future)
                self.close()
                raise
            self._enqueue(future)
            future.set_result(self._work(item))
        except Exception as error:
            future.set_exception(error)
        with self._changed:
            self._changed.notify_all()

    def _enqueue(self, future: Future[Result]) -> None:
        with self._changed:
            self._pending.append(future)
            self._taking = False
            self._changed.notify_all()
