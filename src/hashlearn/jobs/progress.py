"""How a job tells what it is doing."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from hashlearn.errors import quoted
from hashlearn.read.rows import Rows

_WORDS = ("NA", "N/A", "NULL", "NONE", "?")  # that mean a missing label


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
    first_unlabelled: str = ""  # only if its label could have been a class

    def add(self, rows: Rows) -> None:
        skipped = int(np.count_nonzero(rows.skipped))
        if skipped and not self.skipped:
            self.first_skipped = rows.place(int(rows.skipped.argmax()))
        self.rows += len(rows)
        self.skipped += skipped
        unlabelled = np.flatnonzero(np.isnan(rows.labels) & ~rows.skipped)
        if len(unlabelled) and not self.unlabelled and (label := rows.label_text(unlabelled[0])).upper() in _WORDS:
            self.first_unlabelled = f"{rows.place(unlabelled[0])}: {quoted(label)} counts as no label"
        self.unlabelled += len(unlabelled)

    def merge(self, report: Mapping[str, Any]) -> None:
        self.skipped += report.get("skipped_rows", 0)
        self.unlabelled += report.get("unlabelled_rows", 0)
        self.first_skipped = self.first_skipped or report.get("first_skipped", "")
        self.first_unlabelled = self.first_unlabelled or report.get("first_unlabelled", "")

    def report(self) -> dict[str, int | str]:
        counts: dict[str, int | str] = {"skipped_rows": self.skipped, "first_skipped": self.first_skipped}
        counts |= {"unlabelled_rows": self.unlabelled, "first_unlabelled": self.first_unlabelled}
        return {name: count for name, count in counts.items() if count}


def merged_notes(reports: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Several tallies' reports as one, with anything else that they say."""
    tally = Tally()
    notes: dict[str, Any] = {}
    for report in reports:
        tally.merge(report)
        notes.update(report)
    return notes | tally.report()
