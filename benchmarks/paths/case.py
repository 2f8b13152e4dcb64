"""What is timed."""

from collections.abc import Callable
from typing import NamedTuple

from benchmarks.measure import Timed


class Side(NamedTuple):
    """Us or a peer. Sides of the same name and size are taken to do the same work, and are timed once."""

    name: str
    prepare: Callable[[int], Timed]  # from the number of rows
    quality: Callable[[int], float] | None = None  # of the run that has just ended


class Case(NamedTuple):
    ours: Side
    peer: Side | None
    large: int | None  # rows; None if only the small size makes sense
    small: int = 1000
