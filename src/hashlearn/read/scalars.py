"""The features that a category, a number or a date gives. `docs/model-format.md` specifies them."""

import math
from typing import Any, NamedTuple

import numpy as np

from hashlearn.arrays import F32, I32, I64, U32
from hashlearn.hashing import hash_integer
from hashlearn.native.intrinsics import choose, choose_float, float_bits
from hashlearn.native.jit import f32, i64, inline, kernel, outline, u32, u64
from hashlearn.read.cells import CATEGORY, NUMBER, Atoms
from hashlearn.read.dates import DAY, calendar_date
from hashlearn.read.rows import NO_GROUP

SHAPE = np.dtype(
    [
        *((name, "f8") for name in ("centre", "per_scale", "limit", "origin", "per_width")),
        *((name, "i4") for name in ("kind", "group", "crossed_exactly", "timed")),
        ("seed", "u4"),
        ("exact_weight", "f4"),
    ]
)
MOST_FEATURES = (1, 4, 8)  # by kind
COARSE_BITS, FINE_BITS = 0, 2
# A number's features other than the exact one are its column's seed plus these, plus a bin.
_MISSING, VALUE_CODE, _COARSE, _FINE = 0, 1, 1 << 12, 1 << 15
BIN_CODES, FIRST_BIN_CODES = range(2, 1 << 16), (_COARSE, _FINE)


class Features(NamedTuple):
    starts: I64
    hashes: U32
    values: F32
    groups: I32  # empty if nobody needs them


@inline
def bin_of(distance: float, mantissa_bits: int) -> int:
    """Bins of a signed distance: even up to 1, and from there on 2^`mantissa_bits` for each doubling."""
    size = (float_bits(1.0 + min(abs(distance), 1e200)) - float_bits(1.0)) >> (52 - mantissa_bits)
    return choose(distance >= 0, size, ~size)


def bin_start(size: int, mantissa_bits: int) -> float:
    """The least distance that falls into a bin of this size."""
    doublings, steps = divmod(size, 1 << mantissa_bits)
    return math.ldexp(1 + steps / (1 << mantissa_bits), doublings) - 1


def bin_in(code: int) -> tuple[int, int]:
    """The bin and its mantissa bits, from one of the BIN_CODES."""
    return (code - _COARSE, COARSE_BITS) if code < 2 * _COARSE else (code - _FINE, FINE_BITS)


@inline
def _put(out: Features, at: int, code: int, value: float, group: int) -> int:
    """Append a feature, unless its value is 0."""
    out.hashes[u64(at)], out.values[u64(at)] = u32(code), value
    if len(out.groups):
        out.groups[u64(at)] = group
    return at + (value != 0)


@inline
def _put_number(out: Features, at: int, shape: Any, number: float, code: int) -> int:
    """A missing number is one feature. It is too common to branch on, so the others are put and then overwritten."""
    present, seed, group = not math.isnan(number), shape.seed, shape.group
    number = choose_float(present, number, shape.centre)
    scaled = (number - shape.centre) * shape.per_scale
    if abs(scaled) > shape.limit:
        scaled = math.copysign(shape.limit + math.log(min(abs(scaled), 1e300) / shape.limit), scaled)
    distance = (number - shape.origin) * shape.per_width
    has_value = (f32(scaled) != 0) | (not present)
    is_exact = ((number == np.floor(number)) | (not present)) & (shape.exact_weight != 0)
    exact_weight, crossed_exactly = shape.exact_weight, present & is_exact & (shape.crossed_exactly != 0)
    coarse = choose(present, _COARSE + bin_of(distance, COARSE_BITS), _MISSING)
    _put(out, at, seed + coarse, f32(1), choose(crossed_exactly, NO_GROUP, group))
    _put(out, at + 1, seed + _FINE + bin_of(distance, FINE_BITS), f32(1), NO_GROUP)
    if has_value & is_exact:  # the usual case for counts, whose places then wait for no arithmetic
        _put(out, at + 2, seed + VALUE_CODE, f32(scaled), NO_GROUP)
        _put(out, at + 3, code, exact_weight, choose(crossed_exactly, group, NO_GROUP))
        return at + choose(present, 4, 1)
    end = _put(out, at + 2, seed + VALUE_CODE, f32(scaled), NO_GROUP)
    end = _put(out, end, code, exact_weight if is_exact else f32(0), choose(crossed_exactly, group, NO_GROUP))
    return choose(present, end, at + 1)


@inline
def date_parts(seconds: float) -> tuple[int, int, int, int, int, int, int, int]:
    days = i64(math.floor(seconds / DAY))
    hour, weekday = i64(seconds - days * DAY) // 3600, (days + 3) % 7
    year, month, day = calendar_date(days)
    return year, month, day, 12 * year + month, days, weekday, hour, 24 * weekday + hour


@inline
def date_code(value: int, part: int, seed: int) -> int:
    return hash_integer(8 * value + part, seed)


@outline
def _put_date(out: Features, at: int, shape: Any, seconds: float) -> int:
    if math.isnan(seconds):
        return _put(out, at, shape.seed + _MISSING, f32(1), shape.group)
    parts = date_parts(seconds)
    crossed = 6 if shape.timed else 5
    for part in range(8 if shape.timed else 6):
        at = _put(
            out, at, date_code(parts[part], part, shape.seed), f32(1), shape.group if part == crossed else NO_GROUP
        )
    return at


@inline
def assemble(atoms: Atoms, shapes: Any, room_after: I64, out: Features) -> None:
    """Write each row's features, and leave `room_after[row]` places behind them for its words and list items."""
    at = 0
    for row in range(len(room_after)):
        out.starts[row] = at
        for column in range(len(shapes)):
            shape = shapes[column]
            if shape.kind == CATEGORY:
                at = _put(out, at, atoms.codes[column, row], f32(1), shape.group)
            elif shape.kind == NUMBER:
                at = _put_number(out, at, shape, atoms.numbers[column, row], atoms.codes[column, row])
            else:
                at = _put_date(out, at, shape, atoms.numbers[column, row])
        at += room_after[row]
    out.starts[len(room_after)] = at


assemble_all = kernel(assemble)


@kernel
def insert_bag(bag: Features, group: int, room_after: I64, out: Features) -> None:
    """Copy a column's words or items into the room that is left in each row."""
    for row in range(len(room_after)):
        to = out.starts[row + 1] - room_after[row]
        for at in range(bag.starts[row], bag.starts[row + 1]):
            to = _put(out, to, bag.hashes[u64(at)], bag.values[u64(at)], group)
        room_after[row] = out.starts[row + 1] - to
