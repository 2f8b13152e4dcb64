"""The signed hash trick: each feature, and each cross of features, adds ±value to one slot."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from hashlearn.arrays import F32, F64, I32, I64, U32, U64, recycled, starts_of
from hashlearn.errors import InputError
from hashlearn.features.block import Block
from hashlearn.features.crosses import UNCROSSED, Cross, Terms, resolve
from hashlearn.hashing import mix
from hashlearn.native.jit import f32, i64, inline, kernel, method, u32, u64
from hashlearn.native.lanes import WIDTH, copy_adding, load, spread, store
from hashlearn.read.numbers import LARGEST_FLOAT32
from hashlearn.read.rows import MAX_FEATURES_PER_ROW, Rows

BLOCK_FEATURES = 1 << 19


class Scheme(NamedTuple):
    """Our own. Another overrides `key_of`, `fold`, `fold_lanes`, `place_base` and `place_cross`."""

    mask: int  # 2^bits − 1
    kept_below: int  # hashes below this are column numbers, which keep their place and the sign +1
    sign_bit: int


class Workspace(NamedTuple):
    """One row's crossed features, sorted by group; group g lies from `bounds[g]` to `bounds[g + 1]`."""

    bounds: I64
    keys: U64
    values: F32
    cursor: I64  # which feature of each member of a term is being crossed
    crossed_keys: U64
    crossed_values: F32
    places: I32 | None  # only for naming: where in the row each of `keys` stood
    members: I32 | None  # and for each cross, the places of its members


class Part(NamedTuple):
    """Rows that fit one Block, with where each will start in it."""

    rows: Rows
    starts: I64


@dataclass(frozen=True)
class Expander:
    bits: int
    keep_indices: bool = False
    crosses: tuple[Cross, ...] = ()
    signed: bool = True
    weigh: Callable[[Rows], F32] | None = None  # gives the rows other values first

    @property
    def scheme(self) -> Scheme:
        return Scheme((1 << self.bits) - 1, self.keep_indices << self.bits, -self.signed << 63)

    @property
    def needs_groups(self) -> bool:
        return bool(self.crosses or self.weigh)

    @property
    def is_costly(self) -> bool:
        """Expanding is then worth threads of its own."""
        return bool(self.crosses)

    @property
    def for_trials(self) -> "Expander":
        """One that is good enough for choosing the rate and the penalty."""
        return self

    def terms(self, names: tuple[str, ...]) -> Terms:
        return resolve(self.crosses, names)

    def blocks(self, rows: Rows) -> Iterator[Block]:
        return map(self.expand, self.split(rows))

    def split(self, rows: Rows) -> Iterator[Part]:
        return cut_into_parts(rows, self.expanded_starts(rows))

    def place(self, hashes: U32, values: F32) -> tuple[U32, F32]:
        """The slots and signed values of base features."""
        slots, signed = recycled(len(hashes), np.uint32), recycled(len(hashes), np.float32)
        _place(self.scheme, hashes, values, slots, signed)
        return slots, signed

    def expand(self, part: Part) -> Block:
        rows, starts = part
        if self.weigh is not None:
            rows = replace(rows, values=self.weigh(rows))
        if not self.crosses and rows.hashes_below <= self.keep_indices << self.bits:
            return Block(starts, rows.hashes, rows.values, rows.labels, rows.weights, rows.offsets)
        if not self.crosses:
            return Block(starts, *self.place(rows.hashes, rows.values), rows.labels, rows.weights, rows.offsets)
        slots, values = recycled(starts[-1], np.uint32), recycled(starts[-1], np.float32)
        block = Block(starts, slots, values, rows.labels, rows.weights, rows.offsets)
        terms = self.terms(rows.group_names)
        space = workspace(terms, int(np.diff(starts).max()))
        _expand(self.scheme, rows.starts, rows.hashes, rows.values, rows.feature_groups, terms, space, block)
        return block

    def expanded_starts(self, rows: Rows) -> I64:
        if not self.crosses and len(rows.hashes) <= MAX_FEATURES_PER_ROW:
            return rows.starts
        sizes: F64 = np.diff(rows.starts).astype(np.float64)  # floats, because a wild cross overflows any integer
        if self.crosses:
            terms = self.terms(rows.group_names)
            _add_cross_sizes(rows.starts, rows.feature_groups, terms, workspace(terms, 0).bounds, sizes)
        check_sizes(rows, sizes)
        return starts_of(sizes)


def check_sizes(rows: Rows, sizes: F64 | I64) -> None:
    if sizes.max(initial=0) > MAX_FEATURES_PER_ROW:
        row = int(sizes.argmax())
        raise InputError(
            f"{rows.place(row)}: the row has {sizes[row]:,.0f} features, crosses included; "
            f"the limit is {MAX_FEATURES_PER_ROW:,}"
        )


def cut_into_parts(rows: Rows, starts: I64) -> Iterator[Part]:
    """`starts` says where each row will start once it is expanded."""
    count = -(-starts[-1] // BLOCK_FEATURES)
    cuts = sorted({0, len(rows), *np.searchsorted(starts, np.arange(1, count) * starts[-1] // count).tolist()})
    for first, last in itertools.pairwise(cuts):
        yield Part(rows.cut(first, last), starts[first : last + 1] - starts[first])


def workspace(terms: Terms, longest_row: int, with_members: bool = False) -> Workspace:
    room = longest_row + WIDTH
    return Workspace(
        np.zeros(terms.ranks.max() + 3, np.int64),
        recycled(room, np.uint64),
        np.zeros(room, np.float32),
        np.zeros(terms.members.shape[1], np.int64),
        recycled(room, np.uint64),
        recycled(room, np.float32),
        np.zeros(room, np.int32) if with_members else None,
        np.zeros((room, terms.members.shape[1]), np.int32) if with_members else None,
    )


@inline
def _slot_and_sign(scheme: Scheme, mixed: int, value: float) -> tuple[int, float]:
    return u32(mixed) & u32(scheme.mask), -value if i64(mixed) & scheme.sign_bit else value


@method
def key_of(scheme: Scheme, hashed: int) -> int:
    """What a base feature brings to a cross."""
    return mix(hashed)


@method
def fold(scheme: Scheme, key: int, member: int) -> int:
    """A cross's key with one more member. A sum makes a×b the same feature as b×a."""
    return key + member


@method
def fold_lanes(scheme: Scheme, target: U64, to: int, members: U64, at: int, key: int) -> None:
    copy_adding(target, to, members, at, key)


@method
def place_base(scheme: Scheme, hashed: int, value: float) -> tuple[int, float]:
    return _slot_and_sign(scheme, u64(hashed) if hashed < scheme.kept_below else mix(hashed), value)


@method
def place_cross(scheme: Scheme, key: int, value: float) -> tuple[int, float]:
    return _slot_and_sign(scheme, mix(key), value)


@inline
def place(scheme: Scheme, hashes: U32, values: F32, slots: U32, signed: F32) -> None:
    for at in range(len(hashes)):
        slots[at], signed[at] = place_base(scheme, hashes[at], values[at])


@kernel
def _place(scheme: Scheme, hashes: U32, values: F32, slots: U32, signed: F32) -> None:
    place(scheme, hashes, values, slots, signed)


@inline
def _count_groups(groups: I32, terms: Terms, bounds: I64) -> None:
    """Leave in `bounds[g + 1]` where group g ends."""
    for rank in range(len(bounds)):
        bounds[rank] = 0
    run = 0  # neighbours mostly share a group, and adding each to memory would make it wait for the last
    for at in range(len(groups)):
        run += 1
        if at + 1 == len(groups) or groups[at + 1] != groups[at]:
            if terms.ranks[groups[at]] != UNCROSSED:
                bounds[terms.ranks[groups[at]] + 1] += run
            run = 0
    for rank in range(1, len(bounds)):
        bounds[rank] += bounds[rank - 1]


@inline
def crossed_size(groups: I32, terms: Terms, bounds: I64) -> float:
    """How many features the crosses add to one row. m members from one group of n give C(n + m − 1, m)."""
    _count_groups(groups, terms, bounds)
    total = 0.0
    for term in range(len(terms.orders)):
        size, repeats = 1.0, 0
        for position in range(terms.orders[term]):
            group = terms.members[term, position]
            repeats = repeats + 1 if position and group == terms.members[term, position - 1] else 1
            end = terms.range_ends[term] if position + 1 == terms.orders[term] else group + 1
            size = size * (bounds[end] - bounds[group] + repeats - 1) / repeats
        total += size
    return total


@kernel
def _add_cross_sizes(starts: I64, groups: I32, terms: Terms, bounds: I64, sizes: F64) -> None:
    for row in range(len(sizes)):
        sizes[row] += crossed_size(groups[starts[row] : starts[row + 1]], terms, bounds)


@inline
def _sort_by_group(scheme: Scheme, hashes: U32, values: F32, groups: I32, terms: Terms, space: Workspace) -> None:
    bounds = space.bounds
    _count_groups(groups, terms, bounds[1:])
    bounds[0] = 0
    for at in range(len(groups)):
        rank = terms.ranks[groups[at]]
        if rank != UNCROSSED:
            to = u64(bounds[u64(rank + 1)])
            space.keys[to], space.values[to] = key_of(scheme, hashes[at]), values[at]
            _note_place(space.places, to, at)
            bounds[u64(rank + 1)] += 1


@inline
def _note_place(places: I32 | None, to: int, at: int) -> None:
    if places is not None:
        places[to] = at


@inline
def _note_members(members: I32 | None, places: Any, cursor: I64, start: int, end: int, count: int) -> None:
    """The crosses from `count` on have the members at the `cursor`, and one from `start` to `end`; -1 fills up."""
    if members is not None:
        for at in range(start, end):
            noted = members[u64(count + at - start)]
            for position in range(len(noted)):
                noted[position] = places[u64(cursor[position])] if position < len(cursor) else -1
            noted[len(cursor)] = places[u64(at)]


@inline
def _first_position(members: I32, level: int, space: Workspace) -> int:
    """Within one group, positions never fall, so that each combination comes once."""
    return i64(space.cursor[level - 1] if members[level] == members[level - 1] else space.bounds[members[level]])


@inline
def _cross_term(scheme: Scheme, members: I32, range_end: int, space: Workspace, count: int) -> int:
    """Append each combination of one feature from each member."""
    bounds, cursor, last = space.bounds, space.cursor, len(members) - 1
    level = 0
    cursor[0] = bounds[members[0]]
    while level >= 0:
        if cursor[level] >= bounds[members[level] + 1]:
            level -= 1
            cursor[max(level, 0)] += 1
        elif level + 1 < last:
            level += 1
            cursor[level] = _first_position(members, level, space)
        else:
            key, value = u64(0), f32(1)
            for position in range(last):
                key = fold(scheme, key, space.keys[u64(cursor[position])])
                value = _finite(value * space.values[u64(cursor[position])])
            start, end = _first_position(members, last, space), bounds[range_end]
            for at in range(start, end, WIDTH):  # whole lanes; what spills over is overwritten next
                fold_lanes(scheme, space.crossed_keys, count + at - start, space.keys, at, key)
                store(space.crossed_values, count + at - start, spread(value) * load(space.values, at))
            _note_members(space.members, space.places, cursor[:last], start, end, count)
            count += end - start
            cursor[level] += 1
    return count


@inline
def _finite(value: float) -> float:
    return max(min(value, f32(LARGEST_FLOAT32)), f32(-LARGEST_FLOAT32))


@inline
def cross(
    scheme: Scheme, hashes: U32, values: F32, groups: I32, terms: Terms, space: Workspace, slots: U32, signed: F32
) -> None:
    """Fill `slots` and `signed` with one row's crosses."""
    _sort_by_group(scheme, hashes, values, groups, terms, space)
    count = 0
    for term in range(len(terms.orders)):
        count = _cross_term(scheme, terms.members[term, : terms.orders[term]], terms.range_ends[term], space, count)
    for at in range(count):
        slots[at], signed[at] = place_cross(scheme, space.crossed_keys[at], _finite(space.crossed_values[at]))


@kernel
def _expand(
    scheme: Scheme, starts: I64, hashes: U32, values: F32, groups: I32, terms: Terms, space: Workspace, block: Block
) -> None:
    for row in range(len(starts) - 1):
        base = slice(starts[row], starts[row + 1])
        first, end = block.starts[row], block.starts[row + 1]
        middle = first + starts[row + 1] - starts[row]
        place(scheme, hashes[base], values[base], block.slots[first:middle], block.values[first:middle])
        cross(
            scheme,
            hashes[base],
            values[base],
            groups[base],
            terms,
            space,
            block.slots[middle:end],
            block.values[middle:end],
        )
