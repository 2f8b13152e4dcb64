"""How a job tells what it is doing."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from hashlearn.read.rows import Rows


class Progress:
    """Does nothing. The command's subclasses draw a bar or print lines."""

    def stage(self, name: str, size: int | None) -> None:
        """A pass begins. Its `advance` calls will add up to `size`, if that is known."""

    def advance(self, size: int, rows: int, note: str = "") -> None:
        pass

    def tell(self, message: str) -> None:
        pass


@dataclass
class Tally:
    """What became of the rows of the input."""

    rows: int = 0
    unlabelled: int = 0
    skipped: int = 0
    first_skipped: str = ""

    def add(self, rows: Rows) -> None:
        skipped = int(np.count_nonzero(rows.skipped))
        if skipped and not self.skipped:
            self.first_skipped = rows.place(int(rows.skipped.argmax()))
        self.rows += len(rows)
        self.skipped += skipped
        self.unlabelled += int(np.count_nonzero(np.isnan(rows.labels))) - skipped

    def merge(self, report: Mapping[str, Any]) -> None:
        self.skipped += report.get("skipped_rows", 0)
        self.unlabelled += report.get("unlabelled_rows", 0)
        self.first_skipped = self.first_skipped or report.get("first_skipped", "")

    def report(self) -> dict[str, int | str]:
        counts: dict[str, int | str] = {"skipped_rows": self.skipped, "first_skipped": self.first_skipped}
        return {name: count for name, count in (counts | {"unlabelled_rows": self.unlabelled}).items() if count}


def merged_notes(reports: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Several tallies' reports as one, with anything else that they say."""
    tally = Tally()
    notes: dict[str, Any] = {}
    for report in reports:
        tally.merge(report)
        notes.update(report)
    return notes | tally.report()
