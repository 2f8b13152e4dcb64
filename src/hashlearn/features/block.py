"""What learners and scorers see."""

from typing import NamedTuple

from hashlearn.arrays import F32, F64, I64, U32
from hashlearn.native.jit import inline

LOOKAHEAD = 96  # features between asking for a weight and needing it: about one trip to memory


class Block(NamedTuple):
    """Rows as flat slots and signed values. Row i owns the features from `starts[i]` to `starts[i + 1]`."""

    starts: I64
    slots: U32
    values: F32
    targets: F64  # ±1, a class number or an amount; NaN where there is no label
    weights: F64
    offsets: F64


@inline
def row_of(block: Block, row: int) -> tuple[U32, F32, U32]:
    """A row's slots, its values, and as many slots from further on, to prefetch."""
    start, end = block.starts[row], block.starts[row + 1]
    # The online loop asks for some cells late in a row, and needs them at the start of a later one.
    ahead = min(max(LOOKAHEAD, end - start + min(end - start, LOOKAHEAD)), len(block.slots) - end)
    return block.slots[start:end], block.values[start:end], block.slots[start + ahead : end + ahead]
