"""A Block in the form that SciPy calls canonical: each row's slots rising, and each once."""

import numpy as np

from hashlearn.arrays import F32, I32, I64, U32, recycled
from hashlearn.features.block import Block
from hashlearn.native.jit import inline, kernel, u64

_DIGIT_BITS = 8
_RADIX_FROM = 24  # shorter rows are sorted by insertion


def sorted_and_merged(block: Block, bits: int) -> Block:
    """Overwrites the Block that it is given."""
    longest = int(np.diff(block.starts).max(initial=0))
    starts, slots, values = np.zeros_like(block.starts), np.empty_like(block.slots), np.empty_like(block.values)
    spare = recycled(longest, np.uint32), recycled(longest, np.float32), np.empty(1 << _DIGIT_BITS, np.int32)
    count = _sort_and_merge(block, bits, spare, starts, slots, values)
    return block._replace(starts=starts, slots=slots[:count], values=values[:count])


@inline
def _by_digit(slots: U32, values: F32, shift: int, counts: I32, to_slots: U32, to_values: F32) -> None:
    """One pass of a radix sort, which unlike a comparison sort has no branch to mispredict."""
    for digit in range(1 << _DIGIT_BITS):
        counts[digit] = 0
    for slot in slots:
        counts[np.uint8(slot >> shift)] += 1
    before = 0
    for digit in range(1 << _DIGIT_BITS):
        counts[digit], before = before, before + counts[digit]
    for at in range(len(slots)):
        to = u64(counts[np.uint8(slots[at] >> shift)])
        to_slots[to], to_values[to] = slots[at], values[at]
        counts[np.uint8(slots[at] >> shift)] += 1


@kernel
def _sort_and_merge(block: Block, bits: int, spare: tuple[U32, F32, I32], starts: I64, slots: U32, values: F32) -> int:
    count = 0
    for row in range(len(starts) - 1):
        span = slice(block.starts[row], block.starts[row + 1])
        keys, amounts = block.slots[span], block.values[span]
        other_keys, other_amounts = spare[0][: len(keys)], spare[1][: len(keys)]
        # Hashed slots are spread evenly, so their top bits all but sort a row, and insertion does the rest.
        passes = 0 if len(keys) < _RADIX_FROM else 2 if len(keys) < 1 << 16 else 4
        for shift in range(bits - passes * _DIGIT_BITS, bits, _DIGIT_BITS):
            _by_digit(keys, amounts, max(shift, 0), spare[2], other_keys, other_amounts)
            keys, amounts, other_keys, other_amounts = other_keys, other_amounts, keys, amounts
        for at in range(len(keys)):
            to = count
            while to > starts[row] and slots[u64(to - 1)] > keys[at]:
                to -= 1
            if to > starts[row] and slots[u64(to - 1)] == keys[at]:
                values[u64(to - 1)] += amounts[at]
                continue
            for later in range(count, to, -1):
                slots[u64(later)], values[u64(later)] = slots[u64(later - 1)], values[u64(later - 1)]
            slots[u64(to)], values[u64(to)] = keys[at], amounts[at]
            count += 1
        starts[row + 1] = count
    return count
