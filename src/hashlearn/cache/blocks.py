"""Numbered Blocks, kept for further passes."""

from pathlib import Path

import numpy as np

from hashlearn.arrays import U32, recycled
from hashlearn.cache.shelf import Arrays, Shelf
from hashlearn.native.jit import kernel, u32

_USUAL = (None, None, 1.0, 1.0, 1.0, 0.0)  # of a Block's parts
_SIGN = 1 << 31


class BlockShelf(Shelf):
    """On disk each value's sign moves to the top bit of its number. Most values are then 1, and take one bit."""

    def __init__(self, memory: int, folder: Path | None = None) -> None:
        super().__init__(memory, _USUAL, folder)

    def _write(self, arrays: Arrays) -> None:
        starts, numbers, values, *by_row = arrays
        signed, sizes = recycled(len(numbers), np.uint32), recycled(len(values), np.float32)
        signed[:], sizes[:] = numbers, values
        _swap_top_bits(signed, sizes.view(np.uint32))
        super()._write([starts, signed, sizes, *by_row])

    def _read(self, number: int) -> Arrays:
        arrays = super()._read(number)
        _swap_top_bits(arrays[1], arrays[2].view(np.uint32))
        return arrays


@kernel
def _swap_top_bits(these: U32, those: U32) -> None:
    for at in range(len(these)):
        difference = u32((these[at] ^ those[at]) & u32(_SIGN))
        these[at], those[at] = these[at] ^ difference, those[at] ^ difference
