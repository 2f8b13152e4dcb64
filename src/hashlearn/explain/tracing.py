"""The Blocks that a model scores, with each feature traced back to the base features and columns that made it."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hashlearn.arrays import I32, I64, U32, U64, Mask, recycled
from hashlearn.explain.naming import base_names
from hashlearn.explain.strings import joined, only_where, picked, repeated
from hashlearn.features.block import Block
from hashlearn.features.crosses import Terms
from hashlearn.features.expand import Expander, Part, Scheme, cross, workspace
from hashlearn.hashing import mix
from hashlearn.native.jit import inline, kernel, u64
from hashlearn.read.cells import Atoms
from hashlearn.read.encoder import Encoder
from hashlearn.read.rows import Rows, Strings
from hashlearn.read.scalars import MOST_FEATURES, Features, assemble

TIMES = " × "
NO_MEMBER = -1

Namer = Callable[[I64], Strings]  # for rising positions


class Stretch(NamedTuple):
    """Rows that fit one Block."""

    part: Part
    columns: I32  # of each of their base features
    names: Namer


class Trace(NamedTuple):
    """One Block. A source is a column, a namespace or a cross of them."""

    block: Block
    skipped: Mask
    keys: U64  # equal only for features that no number of bits would part
    sources: I32
    source_names: tuple[str, ...]
    names: Namer
    negated: Callable[[I64], Mask]  # which of the features at these positions the hash gave the sign −1


@dataclass(frozen=True, eq=False)
class Tracer:
    encoder: Encoder
    expander: Expander
    times: str = TIMES  # between the members in a cross's name

    def stretches(self, piece: Rows, first_row: int = 0, last_row: int | None = None) -> Iterator[Stretch]:
        """The piece must have been read with its origins and groups."""
        columns, first = self._columns(piece), int(piece.starts[first_row])

        def names(first: int, at: I64) -> Strings:
            return base_names(self.encoder, piece, columns, first + at)

        for part in self.expander.split(piece.cut(first_row, len(piece) if last_row is None else last_row)):
            end = first + len(part.rows.hashes)
            yield Stretch(part, columns[first:end], functools.partial(names, first))
            first = end

    def trace(self, stretch: Stretch) -> Trace:
        block, rows = self.expander.expand(stretch.part), stretch.part.rows
        count, source_names = len(block.slots), self.column_names(rows)
        if self.expander.crosses:
            terms = self.expander.terms(rows.group_names)
            firsts, source_names = _sources(self, rows.group_names, source_names)
            space = workspace(terms, int(np.diff(block.starts).max()), with_members=True)
            members = recycled(count * terms.members.shape[1], np.int32).reshape(count, terms.members.shape[1])
            sources, spare = recycled(count, np.int32), recycled(len(space.keys), np.int32)
            scheme, base = self.expander.scheme, Features(rows.starts, rows.hashes, rows.values, rows.feature_groups)
            _trace(scheme, base, stretch.columns, terms, firsts, space, spare, block.starts, members, sources)
        else:
            members, sources = themselves(count), stretch.columns
        keys = recycled(count, np.uint64)
        _make_keys(rows.hashes, members, block.slots, recycled(len(rows.hashes) + 1, np.uint64), keys)

        def negated(at: I64) -> Mask:
            found: Mask = np.signbit(block.values[at])
            for member in members.take(at, axis=0).T:
                found ^= np.signbit(rows.values.take(member)) & (member != NO_MEMBER)
            return found

        def names(at: I64) -> Strings:
            return compound_names(stretch.names, members.take(at, axis=0), self.times)

        return Trace(block, rows.skipped, keys, sources, source_names, names, negated)

    def column_names(self, rows: Rows) -> tuple[str, ...]:
        return tuple(field.name for field in self.encoder.fields) or rows.group_names

    def name_in_crosses(self, column: str) -> str:
        return column

    def _columns(self, piece: Rows) -> I32:
        """A feature's group is its column, except for those of numbers and dates that take no part in crosses."""
        if not self.encoder.scalars:
            return piece.feature_groups
        columns, room = piece.feature_groups.copy(), max(MOST_FEATURES)
        cell = Features(np.zeros(2, np.int64), np.zeros(room, np.uint32), np.zeros(room, np.float32), columns[:0])
        _find_columns(piece.starts, piece.origins.atoms, self.encoder.shapes, cell, np.zeros(1, np.int64), columns)
        return columns


def compound_names(names: Namer, members: I32, separator: str) -> Strings:
    """A name for each row of `members`, from the names at those positions."""
    if members.shape[1] == 1:
        return joined(names(members[:, 0].astype(np.int64)))
    positions, which = np.unique(np.where(members == NO_MEMBER, members[:, :1], members), return_inverse=True)
    base, separators = names(positions.astype(np.int64)), repeated(separator, len(members))
    parts = [picked(base, which[:, 0])]
    for member in range(1, members.shape[1]):
        present = members[:, member] != NO_MEMBER
        parts += [only_where(separators, present), only_where(picked(base, which[:, member]), present)]
    return joined(*parts)


def themselves(count: int) -> I32:
    """The members of features that are no crosses."""
    return _positions(count.bit_length())[:count]


@functools.lru_cache(maxsize=4)
def _positions(bits: int) -> I32:
    return np.arange(1 << bits, dtype=np.int32).reshape(-1, 1)


@functools.lru_cache(maxsize=64)
def _sources(tracer: Tracer, groups: tuple[str, ...], columns: tuple[str, ...]) -> tuple[I32, tuple[str, ...]]:
    """The number of each term's first source; and the names of all, the columns first."""
    terms, names, firsts = tracer.expander.terms(groups), list(columns), []
    by_rank = dict(zip(terms.ranks.tolist(), map(tracer.name_in_crosses, columns), strict=False))
    for order, members, end in zip(terms.orders, terms.members.tolist(), terms.range_ends, strict=True):
        *others, last = members[:order]
        firsts.append(len(names))
        names += [TIMES.join(by_rank[rank] for rank in (*others, each)) for each in range(last, end)]
    return np.array(firsts, np.int32), tuple(names)


@kernel
def _find_columns(starts: I64, atoms: Atoms, shapes: Any, cell: Features, no_room: I64, columns: I32) -> None:
    """Each number and date is encoded again, alone, to see how many features it gives."""
    for row in range(len(starts) - 1):
        at = starts[row]
        for column in range(len(shapes)):
            count = 1
            if MOST_FEATURES[shapes[column].kind] > 1:
                alone = Atoms(atoms.numbers[column:, row:], atoms.codes[column:, row:], atoms.states[column:, row:])
                assemble(alone, shapes[column : column + 1], no_room, cell)
                count = cell.starts[1]
            for step in range(count):
                columns[u64(at + step)] = column
            at += count


@inline
def _term_of(noted: I32, at: int, ranks: I32, terms: Terms, term: int) -> int:
    """The first term from this one on that gives the cross `at`. `ranks` go by place in the row."""
    while True:
        last = u64(terms.orders[u64(term)] - 1)
        fits = noted[at, last] != NO_MEMBER and (last + 1 == noted.shape[1] or noted[at, last + u64(1)] == NO_MEMBER)
        for position in range(last if fits else u64(0)):
            fits &= ranks[u64(noted[at, position])] == terms.members[u64(term), position]
        if fits and terms.members[u64(term), last] <= ranks[u64(noted[at, last])] < terms.range_ends[u64(term)]:
            return term
        term += 1


@kernel
def _trace(
    scheme: Scheme,
    base: Features,
    columns: I32,
    terms: Terms,
    first_sources: I32,
    space: Any,
    spare: Any,
    starts: I64,
    members: I32,
    sources: I32,
) -> None:
    """Cross each row again, this time noting the members. Crosses come term by term, so one walk finds the terms."""
    for row in range(len(base.starts) - 1):
        start, end, to = base.starts[row], base.starts[row + 1], u64(starts[row])
        hashes, values, groups = base.hashes[start:end], base.values[start:end], base.groups[start:end]
        cross(scheme, hashes, values, groups, terms, space, spare, space.crossed_values)
        ranks, noted, term = spare, space.members, 0
        for at in range(start, end):
            for position in range(members.shape[1]):
                members[to, position] = NO_MEMBER if position else at
            sources[to], ranks[at - start] = columns[at], terms.ranks[base.groups[at]]
            to += u64(1)
        for at in range(u64(starts[row + 1]) - to):
            term = _term_of(noted, at, ranks, terms, term)
            last = u64(terms.orders[u64(term)] - 1)
            sources[to + at] = first_sources[u64(term)] + ranks[u64(noted[at, last])] - terms.members[u64(term), last]
            for position in range(u64(members.shape[1])):
                members[to + at, position] = start + noted[at, position] if position <= last else NO_MEMBER


@kernel
def _make_keys(hashes: U32, members: I32, slots: U32, mixed: U64, keys: U64) -> None:
    for at in range(len(hashes)):
        mixed[at] = mix(hashes[at])
    mixed[len(hashes)] = 0
    for at in range(len(keys)):
        keys[at] = mixed[u64(members[at, 0])] + (u64(slots[at]) << u64(32))
    for position in range(1, members.shape[1]):
        for at in range(len(keys)):
            keys[at] += mixed[min(u64(members[at, position]), u64(len(hashes)))]  # NO_MEMBER gives the 0 at the end
