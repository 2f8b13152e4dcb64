"""Work on many threads, delivered in order."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_WAKE_SECONDS = 0.2  # a wait on a lock misses a Ctrl-C that came just before it, or that another thread received


def available_threads() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def has_spare_threads(threads: int) -> bool:
    """With so many, the step that must run in order is the slowest, and is worth splitting between threads."""
    return threads >= 4


def ordered_map(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int, *, may_stall: bool = False
) -> Generator[Result, None, None]:
    """`map(work, items)` on `threads` threads, a bounded number of results ahead of the caller.

    The caller counts as a thread: while its next result is not ready, it takes an item too. That keeps every core busy
    whichever side is the slower. If `items` may stall, as a pipe does, the caller leaves them to others, so that it
    stays free to use what has already arrived.

    Once `close` has returned, no `work` is running and none will start.
    """
    return _Results(_Line(work, items, threads + 3, threads if may_stall else threads - 1), helping=not may_stall)


def _work_on(work: Callable[[Item], Result], item: Item) -> Result:
    try:
        return work(item)
    except StopIteration as error:  # it would pass for the end of the items
        raise RuntimeError("the work raised StopIteration") from error


class _Results(Generator[Result, None, None]):
    """Unlike a plain generator, it can be closed while another thread waits in it, as when one map feeds another."""

    def __init__(self, line: "_Line[Any, Result]", helping: bool) -> None:
        self._line, self._helping = line, helping

    def send(self, value: None) -> Result:
        try:
            return self._line.next_done(self._helping).take()
        except BaseException:
            self.close()
            raise

    def throw(self, *error: Any) -> Result:
        self.close()
        return super().throw(*error)

    def close(self) -> None:
        self._line.close()
        self._line.wait_until_idle()

    def __del__(self) -> None:
        self._line.close()


@dataclass(eq=False, repr=False)
class _Outcome(Generic[Result]):
    result: Result = field(init=False)
    error: BaseException | None = None
    done: bool = False

    def take(self) -> Result:
        try:
            if self.error is not None:
                raise self.error
            return self.result
        finally:
            self.error = None  # its traceback leads back here, and the cycle would keep the last item alive


class _Line(Generic[Item, Result]):
    """The results in the making, oldest first. An error waits its turn like any result.

    Workers are started, and woken, one at a time as there is work for them. Waking all would make them queue for the
    GIL ahead of the caller.
    """

    def __init__(self, work: Callable[[Item], Result], items: Iterable[Item], room: int, workers: int) -> None:
        self._work = work
        self._items = iter(items)
        self._room = room
        self._pending: deque[_Outcome[Result]] = deque()
        self._lock = threading.RLock()
        self._for_caller, self._for_workers = threading.Condition(self._lock), threading.Condition(self._lock)
        self._unstarted, self._idle = workers, 0
        self._working: set[int] = set()  # the threads inside `work`
        self._taking = False  # some thread is inside next(items), or they have ended
        self._closed = False

    def next_done(self, helping: bool) -> _Outcome[Result]:
        while True:
            with self._lock:
                if self._closed:
                    raise StopIteration
                if self._pending and self._pending[0].done:
                    outcome = self._pending.popleft()
                    self._call_worker()
                    return outcome
                if not (helping and self._has_room()):
                    self._call_worker()
                    self._for_caller.wait(_WAKE_SECONDS)
                    continue
                self._taking = True
            self._do_one(passed_on=Exception)  # Ctrl-C does not wait its turn

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._pending.clear()
            self._for_caller.notify_all()
            self._for_workers.notify_all()

    def wait_until_idle(self) -> None:
        with self._lock:
            self._for_caller.wait_for(lambda: self._working <= {threading.get_ident()})

    def _has_room(self) -> bool:
        return not self._taking and len(self._pending) < self._room

    def _call_worker(self) -> None:
        if self._idle and self._has_room():
            self._for_workers.notify()
        elif self._unstarted and self._has_room() and not self._closed:
            self._unstarted, self._idle = self._unstarted - 1, self._idle + 1
            threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self) -> None:
        while True:
            with self._lock:
                self._for_workers.wait_for(lambda: self._closed or self._has_room())
                if self._closed:
                    return
                self._taking, self._idle = True, self._idle - 1
            self._do_one(passed_on=BaseException)
            with self._lock:
                self._idle += 1

    def _do_one(self, passed_on: type[BaseException]) -> None:
        outcome: _Outcome[Result] = _Outcome()
        with self._lock:
            self._pending.append(outcome)
        try:
            item = next(self._items)  # its StopIteration reaches the caller like any error
            if self._begin_work():
                outcome.result = _work_on(self._work, item)
        except passed_on as error:
            outcome.error = error
        finally:
            with self._lock:
                outcome.done = True
                self._working.discard(threading.get_ident())
                if self._closed or self._pending[0] is outcome:
                    self._for_caller.notify_all()

    def _begin_work(self) -> bool:
        with self._lock:
            self._working.add(threading.get_ident())
            self._taking = False
            self._call_worker()
            if not self._idle and self._has_room():  # the caller may be free to help
                self._for_caller.notify_all()
            return not self._closed
