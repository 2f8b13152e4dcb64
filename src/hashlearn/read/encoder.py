"""The one encoder: how the columns of a table become hashed features. It is stored in the model."""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hashlearn.arrays import Mask, recycled
from hashlearn.errors import InputError, nearest, quoted, suggestion
from hashlearn.hashing import hash_name
from hashlearn.read.atoms import Ways, first_filled, locate, read_columns, reject_faults
from hashlearn.read.cells import ABSENT, CATEGORY, DATE, LABEL, LABEL_OR_NONE, NUMBER, WAY, Atoms, read_all_cells
from hashlearn.read.dates import ORDERS
from hashlearn.read.dna import pack_letters
from hashlearn.read.letters import bag_of_bytes
from hashlearn.read.rows import NO_GROUP, Rows
from hashlearn.read.scalars import MOST_FEATURES, SHAPE, Features, assemble_all, insert_bag
from hashlearn.read.table import Given, Needs, Table, column_key, matches
from hashlearn.read.vw_hashing import VwHashing
from hashlearn.read.words import Grams, bag_of_items, bag_of_words
from hashlearn.settings import Reading

KINDS = {"category": CATEGORY, "number": NUMBER, "date": DATE}  # the roles "text" and "list" give bags
ID_WEIGHT = 0.25  # the value of a whole number's own feature, where the column's numbers seldom repeat
INPUT_NAMES = {"table": "a table", "vw": "VW text", "indexed": "indexed input (libsvm, SciPy or NumPy)"}


@dataclass(frozen=True)
class Field:
    """One feature column. The defaults owe nothing to any data."""

    name: str
    role: str
    optional: bool = False  # the sample had gaps in it, so a dict may leave it out
    centre: float = 0.0
    scale: float = 1.0
    limit: float = 1e38  # a scaled value past this grows only with its logarithm
    origin: float = 0.0
    width: float = 2.0**-24
    exact_weight: float = 1.0  # the value of a whole number's own feature
    crossed_exactly: bool = False
    timed: bool = True
    order: str | None = None
    length: int = 0  # of DNA
    middle: int = 0  # where its second half starts

    @property
    def seed(self) -> int:
        return hash_name(column_key(self.name))


@dataclass(frozen=True)
class Request:
    """Which columns to read besides the features, for one job."""

    reading: Reading
    label: str | None = None
    weight: str | None = None
    offset: str | None = None
    id: str | None = None
    optional: tuple[str | None, ...] = ()  # of those four, the ones that the data need not have
    groups: bool = False
    strict: bool = False  # a column that the encoder does not know would be lost, so refuse it
    origins: bool = False  # the features are to be named


class Origins(NamedTuple):
    """What a table's features were made from."""

    table: Table
    positions: list[int]  # of each field
    atoms: Atoms  # of the single values


@dataclass(frozen=True)
class Encoder:
    kind: str  # a key of INPUT_NAMES; all but tables arrive hashed
    fields: tuple[Field, ...] = ()  # single values in name order, then bags, then DNA
    label: str | None = None
    weight: str | None = None
    offset: str | None = None
    id: str | None = None
    ignored: tuple[str, ...] = ()
    ngrams: int = 1
    char_ngrams: int = 0
    numbered: int = 0  # how many columns the data had, if it had no header
    width: int = 0  # how many it had, if it was a matrix
    none_is_class: bool = False  # rather than a missing label
    hashing: VwHashing | None = None  # of VW text, if not our own

    @functools.cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(column_key(field.name) for field in self.fields)

    @functools.cached_property
    def scalars(self) -> tuple[Field, ...]:
        return tuple(field for field in self.fields if field.role in KINDS)

    @functools.cached_property
    def dna(self) -> tuple[Field, ...]:
        return tuple(field for field in self.fields if field.role == "dna")

    @functools.cached_property
    def ways(self) -> Ways:
        ways = [(KINDS[each.role], each.seed, at, ORDERS[each.order]) for at, each in enumerate(self.scalars)]
        return np.array(ways, WAY)

    @functools.cached_property
    def shapes(self) -> Ways:
        shapes = np.zeros(len(self.scalars), SHAPE)
        for name in "centre", "limit", "origin", "exact_weight", "crossed_exactly", "timed", "seed":
            shapes[name] = [getattr(each, name) for each in self.scalars]
        shapes["per_scale"] = [1 / each.scale for each in self.scalars]
        shapes["per_width"] = [1 / each.width for each in self.scalars]
        shapes["kind"], shapes["group"] = self.ways["kind"], np.arange(len(shapes))
        return shapes

    @functools.cached_property
    def most_scalar_features(self) -> int:
        return sum(MOST_FEATURES[KINDS[each.role]] for each in self.scalars)

    def needs(self, request: Request) -> Needs:
        extras = (name for name in (request.label, request.weight, request.offset, request.id) if name is not None)
        return Needs(
            (*self.names, *extras), True, self.numbered, self.label, request.groups, request.origins, self.hashing
        )

    def check_width(self, width: int, source: str) -> None:
        if self.width not in (0, width):
            raise InputError(f"{source} has {width:,} values in a row, but the model learned from {self.width:,}")

    def rows(self, parsed: Rows | Table, request: Request) -> Rows:
        return parsed if isinstance(parsed, Rows) else self._encode(parsed, request)

    def _encode(self, table: Table, request: Request) -> Rows:
        table.use_decimal_mark(request.reading.decimal_mark)
        positions = [table.positions.get(name, ABSENT) for name in self.names]
        if ABSENT in positions or table.list_positions:
            for field, position in zip(self.fields, positions, strict=True):
                self._check(table, field, position)
        if request.strict and not table.positions.keys() <= self._known:
            self._refuse_unknown(table)
        found = {name: _position(table, request, name) for name in ("label", "weight", "offset")}
        extras = {name: position for name, position in found.items() if position != ABSENT}
        ids = _position(table, request, "id")
        ways = self._ways_in(positions, extras, request.reading)
        atoms, faults = read_columns(table, ways)

        columns = zip(self.dna, positions[len(positions) - len(self.dna) :], strict=True)
        packed = [pack_letters(locate(table, position), field.length, field.name) for field, position in columns]
        features = self._features(table, atoms, positions, [each.words for each in packed], request.groups)
        count = features.starts[-1]
        read = {name: numbers.copy() for name, numbers in zip(extras, atoms.numbers[len(self.scalars) :], strict=True)}
        given = table.given or Given(np.full(table.count, math.nan), str, np.ones(table.count), np.zeros(table.count))
        rows = Rows(
            features.starts,
            features.hashes[:count],
            features.values[:count],
            labels=read.get("label", given.labels),
            weights=read.get("weight", given.weights),
            offsets=read.get("offset", given.offsets),
            place=table.place,
            label_text=functools.partial(table.cell, extras["label"]) if "label" in extras else given.label_text,
            skipped=np.zeros(table.count, np.bool_),
            groups=features.groups[:count] if request.groups else None,
            group_names=self.names,
            ids=None if ids == ABSENT else locate(table, ids),
            size=table.size,
            origins=Origins(table, positions, atoms) if request.origins else None,
        )
        skip = request.reading.skip_bad_rows
        if table.broken is not None:
            rows.reject(table.broken, str, skip=True)
        if faults:
            reject_faults(rows, table, ways, atoms, len(self.scalars), skip)
        for each in packed:
            rows.reject(each.bad, each.cause, skip=skip)
        _reject_bad_weights_and_offsets(rows, table, extras, skip)
        return rows

    def _ways_in(self, positions: list[int], extras: dict[str, int], reading: Reading) -> Ways:
        """How to read one table: the single values, and after them the label and the like."""
        label = LABEL_OR_NONE if self.none_is_class else LABEL
        others = [(label if name == "label" else NUMBER, 0, position, 0) for name, position in extras.items()]
        ways = np.concatenate([self.ways, np.array(others, WAY)])
        ways["position"][: len(self.scalars)] = positions[: len(self.scalars)]
        if reading.dates is not None:
            ways["order"] = ORDERS[reading.dates]
        return ways

    def _features(
        self, table: Table, atoms: Atoms, positions: list[int], dna: list[Features], with_groups: bool
    ) -> Features:
        groups = range(len(self.scalars), len(self.fields) - len(dna))
        bags = [self._bag(table, self.fields[group], positions[group]) for group in groups] + dna
        room_after = sum((np.diff(bag.starts) for bag in bags), np.zeros(table.count, np.int64))
        room = table.count * self.most_scalar_features + int(room_after.sum())
        features = Features(
            np.empty(table.count + 1, np.int64),
            recycled(room, np.uint32),
            recycled(room, np.float32),
            recycled(room * with_groups, np.int32),
        )
        assemble_all(atoms, self.shapes, room_after, features)
        for group, bag in zip([*groups, *[NO_GROUP] * len(dna)], bags, strict=True):
            insert_bag(bag, group, room_after, features)
        return features

    def _bag(self, table: Table, field: Field, position: int) -> Features:
        if field.role == "text":
            return bag_of_words(locate(table, position), Grams(field.seed, self.ngrams, self.char_ngrams))
        if field.role == "letters":
            return bag_of_bytes(locate(table, position))
        if position == ABSENT:
            return bag_of_items(np.zeros(table.count + 1, np.int64), np.zeros(0, np.uint32))
        if (items := table.items(position)) is None:
            raise InputError(f"{table.source}: the column {quoted(field.name)} held lists in training, but not here")
        starts, cells = items
        atoms = Atoms.empty(1, len(cells.firsts))
        read_all_cells(cells, np.array([(CATEGORY, field.seed, 0, 0)], WAY), table.decimal_mark, atoms)
        return bag_of_items(starts, atoms.codes[0])

    def _check(self, table: Table, field: Field, position: int) -> None:
        if position == ABSENT:
            unknown = (name for name in table.names if not self._knows(name))
            near = nearest(field.name, (name for name in unknown if not field.name.startswith(f"{name}.")))
            if near or not (table.open_ended and (field.optional or table.continues)):
                hint = f"; is {quoted(near)} meant to be it?" if near else ""
                raise InputError(f"{table.source}: the column {quoted(field.name)} is missing{hint}")
        if position != ABSENT and field.role != "list" and table.holds_lists(position):
            raise InputError(f"{table.source}: the column {quoted(field.name)} holds lists here, but not in training")

    @functools.cached_property
    def _known(self) -> set[str]:
        return {*self.names, *(column_key(name or "") for name in (self.label, self.weight, self.offset, self.id))}

    def _knows(self, name: str) -> bool:
        return column_key(name) in self._known or any(matches(name, pattern) for pattern in self.ignored)

    def _refuse_unknown(self, table: Table) -> None:
        for position, name in enumerate(table.names):
            if not self._knows(name) and (row := first_filled(table, position)) is not None:
                raise InputError(
                    f"{table.place(row)}: here is a column {quoted(name)} that the first rows did not have; "
                    "name it in --categorical, --numeric or --text, or leave it out with --ignore"
                )


def _reject_bad_weights_and_offsets(rows: Rows, table: Table, extras: dict[str, int], skip: bool) -> None:
    def reject(bad: Mask, name: str, cause: str) -> None:
        rows.reject(bad, lambda row: f"the {name} {quoted(table.cell(extras[name], row))} is {cause}", skip=skip)

    if "weight" in extras:
        reject(~(rows.weights >= 0) & ~np.isnan(rows.labels), "weight", "negative or missing")
    if "offset" in extras:
        reject(np.isnan(rows.offsets), "offset", "missing")


def _position(table: Table, request: Request, purpose: str) -> int:
    name = getattr(request, purpose)
    if name is None:
        return ABSENT
    position = table.positions.get(column_key(name), ABSENT)
    if position == ABSENT and name not in request.optional and not (table.open_ended and purpose in ("label", "id")):
        raise InputError(
            f"{table.source}: there is no {purpose} column {quoted(name)}; {suggestion(name, table.names)}"
        )
    return position
