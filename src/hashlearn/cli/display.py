"""Progress on standard error: a bar on a terminal, and plain lines anywhere else."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from hashlearn.jobs.progress import Progress


class _Lines(Progress):
    """A line now and then: soon at first, and at last once a minute."""

    def stage(self, name: str, size: int | None) -> None:
        self._name, self._size = name, size
        self._done = self._rows = 0
        self._began = time.monotonic()
        self._due, self._due_rows = 1.0, 1

    def advance(self, size: int, rows: int, note: str = "") -> None:
        self._done += size
        self._rows += rows
        elapsed = time.monotonic() - self._began
        if self._is_due(elapsed):
            parts = [f"{self._rows:,} rows", f"{self._rows / max(elapsed, 1e-6):,.0f} rows/s", note]
            if self._size and self._done:
                left = round(elapsed * max(self._size / self._done - 1, 0))
                parts.append(f"{left // 3600}:{left // 60 % 60:02}:{left % 60:02} left")
            self._show(", ".join(filter(None, parts)))

    def tell(self, message: str) -> None:
        print(message, file=sys.stderr, flush=True)

    def close(self) -> None:
        pass

    def _is_due(self, elapsed: float) -> bool:
        if elapsed < self._due and self._rows < self._due_rows:
            return False
        self._due, self._due_rows = elapsed + min(max(elapsed, 1), 60), 4 * self._rows
        return True

    def _show(self, status: str) -> None:
        self.tell(f"{self._name}: {status}")


class _Bar(_Lines):
    def __init__(self) -> None:
        from rich import progress
        from rich.console import Console

        columns = (progress.TextColumn(f"{{task.{part}}}", markup=False) for part in ("description", "fields[status]"))
        self._bar = progress.Progress(
            next(columns),
            progress.BarColumn(bar_width=20),
            next(columns),
            console=Console(stderr=True),
            transient=True,
            auto_refresh=False,
            redirect_stdout=False,
        )
        self._task: Any = self._bar.add_task("starting", total=None, status="")
        self._bar.start()
        self._bar.console.show_cursor()  # or a signal, as under `| head`, would leave the terminal without one

    def stage(self, name: str, size: int | None) -> None:
        super().stage(name, size)
        self._bar.remove_task(self._task)
        self._task = self._bar.add_task(name, total=size, status="")
        self._due = 0.0

    def close(self) -> None:
        self._bar.stop()

    def _is_due(self, elapsed: float) -> bool:
        due = elapsed >= self._due
        self._due = elapsed + 0.1 if due else self._due
        return due

    def _show(self, status: str) -> None:
        self._bar.update(self._task, completed=self._done, status=status, refresh=True)


class _FirstNotice(logging.Handler):
    """Kernels compile one by one, and one notice does for all."""

    def __init__(self, progress: Progress) -> None:
        super().__init__()
        self._progress: Progress | None = progress

    def emit(self, record: logging.LogRecord) -> None:
        progress, self._progress = self._progress, None
        if progress is not None:
            progress.tell(record.getMessage())


@contextmanager
def showing_progress(quiet: bool) -> Iterator[Progress]:
    if quiet:
        yield Progress()
        return
    progress = _Bar() if sys.stderr.isatty() else _Lines()
    compiling, notice = logging.getLogger("hashlearn.native.cache"), _FirstNotice(progress)
    compiling.setLevel(logging.INFO)
    compiling.addHandler(notice)
    try:
        yield progress
    finally:
        compiling.removeHandler(notice)
        progress.close()
