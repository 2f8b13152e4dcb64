"""Going over the cache again: its rows with their targets, as Blocks, and a sample of them."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from hashlearn.arrays import F64, I64, U32, U64
from hashlearn.cache.batches import BATCH_WORK, joined, only_usable, taken
from hashlearn.cache.rows import RowCache
from hashlearn.cache.shelf import Shelf
from hashlearn.features.block import Block
from hashlearn.features.expand import Expander
from hashlearn.features.targets import Targets, drop_negatives
from hashlearn.hashing import mix
from hashlearn.jobs.progress import Tally
from hashlearn.learn.numbering import Numbering
from hashlearn.learn.sequences import Sequences, numbered
from hashlearn.model.plan import Plan
from hashlearn.native.jit import kernel, u64
from hashlearn.parallel import ordered_map
from hashlearn.read.rows import Rows

Result = TypeVar("Result")


@dataclass(frozen=True)
class Examples:
    """The cache's batches as a learner should see them."""

    cache: RowCache
    plan: Plan
    targets: Targets
    downsample: float = 1.0
    tally: Tally | None = None  # some labels are found to be bad only once the task is known

    def __len__(self) -> int:
        return len(self.cache)

    def __getitem__(self, number: int) -> Rows:
        rows = self.targets.apply(self.cache[number])
        if self.tally is not None:
            self.tally.add(rows)
        return only_usable(drop_negatives(rows, self.downsample, self.plan.seed, number * BATCH_WORK))

    def map(
        self, work: Callable[[Block], Result], batches: Iterable[Rows], threads: int, expander: Expander | None = None
    ) -> Generator[Result, None, None]:
        expander = expander or self.plan.expander
        parts = (part for rows in batches for part in expander.split(rows))
        return ordered_map(
            lambda part: work(expander.expand(part)), parts, threads if len(self) > 1 or expander.is_costly else 1
        )


@dataclass(frozen=True)
class Expanded:
    """Numbered Blocks, made afresh from the cache on each pass."""

    examples: Examples
    numbering: Numbering

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, number: int) -> Iterator[Block | Sequences]:
        return numbered(self.examples[number], self.examples.plan.expander, self.numbering)


@dataclass(frozen=True)
class Shelved:
    """Numbered Blocks, made once."""

    shelf: Shelf
    places: Sequence[int]

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, number: int) -> list[Block]:
        return [Block(*self.shelf[self.places[number]])]


def draw(rows: Rows, share: float, seed: int, batch: int) -> Rows:
    if share >= 1:
        return rows
    return taken(rows, np.flatnonzero(np.random.default_rng([seed, batch]).random(len(rows)) < share))


def shuffled_by_content(parts: Sequence[Rows], seed: int) -> Rows:
    """In an order that depends on what the rows say, and not on the order that they came in."""
    rows = joined(parts)
    keys = np.empty(len(rows), np.uint64)
    _content_keys(rows.starts, rows.hashes, rows.values.view(np.uint32), rows.labels, seed, keys)
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    _part_copies(keys)
    return replace(taken(rows, order[np.argsort(keys, kind="stable")]), place=parts[0].place)


@kernel
def _content_keys(starts: I64, hashes: U32, value_bits: U32, targets: F64, seed: int, keys: U64) -> None:
    """Values and amounts count only by their sign, so that their units do not change the order."""
    for row in range(len(keys)):
        key = mix(2 * seed + (targets[row] > 0))
        for at in range(starts[row], starts[row + 1]):
            key += mix(u64(hashes[at]) << u64(1) | u64(value_bits[at] >> 31))
        keys[row] = key


@kernel
def _part_copies(sorted_keys: U64) -> None:
    """Copies of a row must not all be held out together, or data with few distinct rows would look unlearnable."""
    previous, copies = u64(0), u64(0)
    for at in range(len(sorted_keys)):
        copies = copies + u64(1) if sorted_keys[at] == previous else u64(0)
        previous = sorted_keys[at]
        sorted_keys[at] = mix(previous + copies)
