"""Making the encoder from a sample: which role each column plays, and how its numbers are scaled and binned."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hashlearn.arrays import F64, I64, U8
from hashlearn.errors import InputError, listed, quoted, suggestion
from hashlearn.native.jit import kernel
from hashlearn.parallel import ordered_map
from hashlearn.read import cells as cell
from hashlearn.read.atoms import locate, read_columns
from hashlearn.read.dates import DAY
from hashlearn.read.encoder import KINDS, Encoder, Field
from hashlearn.read.scalars import FINE_BITS, bin_of
from hashlearn.read.table import Table, column_key, matches
from hashlearn.settings import Columns, Reading

MAX_COLUMNS = 100_000
ENOUGH_ROWS = 50  # fewer say too little to choose anything from

_ROW_NUMBERS = ("", "unnamed: 0", "__index_level_0__")  # what pandas and R call the index that they save
_FEW_VALUES = 64
_TEXT_WORDS = 3  # a column is free text if its distinct values average more words than this, and seldom repeat
_LIMIT = 8.0


class Sample:
    """The first `count` rows of some tables, column by column."""

    def __init__(self, tables: Sequence[Table], count: int, more_follow: bool, threads: int) -> None:
        self.tables, self.count, self.more_follow, self._threads = tables, count, more_follow, threads
        self.names = list({column_key(name): name.strip() for table in tables[::-1] for name in table.names}.values())
        self._kept = np.concatenate([np.ones(t.count, np.bool_) if t.broken is None else ~t.broken for t in tables])

    def read(self, names: Sequence[str], kind: int) -> cell.Atoms:
        def read_one(table: Table) -> cell.Atoms:
            ways = [(kind, 0, table.positions.get(column_key(name), cell.ABSENT), 0) for name in names]
            return read_columns(table, np.array(ways, cell.WAY))[0]

        parts = zip(*ordered_map(read_one, self.tables, self._threads), strict=True)
        kept = slice(self.count) if self._kept.all() else np.flatnonzero(self._kept)[: self.count]
        return cell.Atoms(*(np.concatenate(each, axis=1)[:, kept] for each in parts))

    def strings(self, name: str, present: U8, limit: int) -> list[str]:
        """The first cells that are not missing."""
        wanted, found = np.flatnonzero(self._kept)[np.flatnonzero(present)[:limit]], []
        for table in self.tables:
            here = wanted[wanted < table.count].tolist()
            strings = locate(table, table.positions[column_key(name)]) if here else None
            found += [strings.at(row) for row in here if strings]
            wanted = wanted[len(here) :] - table.count
        return found

    def holds_lists(self, name: str) -> bool:
        key = column_key(name)
        return any(key in table.positions and table.holds_lists(table.positions[key]) for table in self.tables)


def make_encoder(sample: Sample, columns: Columns, reading: Reading) -> Encoder:
    first = sample.tables[0]
    for table in sample.tables:
        table.decimal_mark = reading.decimal_mark or table.decimal_mark
    if len(sample.names) > MAX_COLUMNS:
        raise InputError(f"{first.source}: there are {len(sample.names):,} columns; the limit is {MAX_COLUMNS:,}")
    for purpose in "label", "weight", "offset", "id":
        name = getattr(columns, purpose)
        if name is not None and column_key(name) not in map(column_key, sample.names):
            hint = "; if the first line is data, say --no-header" if purpose == "label" and first.grid else ""
            raise InputError(
                f"{first.source}: --{purpose} {quoted(name)} is not a column; {suggestion(name, sample.names)}{hint}"
            )
    roles = _asked_roles(sample, columns)
    ignored = (
        *columns.ignore,
        *(name for name in sample.names if column_key(name) in _ROW_NUMBERS and name not in roles),
    )
    taken = {column_key(name) for name in (columns.label, columns.weight, columns.offset, columns.id) if name}
    for name in roles:
        if column_key(name) in taken or any(matches(name, pattern) for pattern in columns.ignore):
            raise InputError(f"the column {quoted(name)} is given two roles")
    names = [
        name
        for name in dict.fromkeys([*sample.names, *roles])
        if column_key(name) not in taken and not any(matches(name, pattern) for pattern in ignored)
    ]
    if not names:
        raise InputError(f"{first.source}: no column is left to learn from, of {listed(sample.names)}")
    fields = [Field(name, "list", optional=True) for name in names if sample.holds_lists(name)]
    fields += _fields(sample, [name for name in names if not sample.holds_lists(name)], roles, reading)
    if (columns.ngrams or columns.char_ngrams) and all(field.role != "text" for field in fields):
        raise InputError("--ngrams and --char-ngrams need a column of text, and there is none; name one with --text")
    return Encoder(
        "table",
        tuple(sorted(fields, key=lambda field: (field.role not in KINDS, column_key(field.name)))),
        columns.label,
        columns.weight,
        columns.offset,
        columns.id,
        ignored,
        columns.ngrams or 1,
        columns.char_ngrams or 0,
        numbered=len(first.names) if first.headerless else 0,
    )


def _asked_roles(sample: Sample, columns: Columns) -> dict[str, str]:
    roles: dict[str, str] = {}
    taken = {column_key(name or "") for name in (columns.label, columns.weight, columns.offset, columns.id)}
    for option, role in ("ignore", ""), ("categorical", "category"), ("numeric", "number"), ("text", "text"):
        for pattern in getattr(columns, option):
            found = [name for name in sample.names if matches(name, pattern)]
            if not found and not (sample.tables[0].open_ended and sample.more_follow):
                raise InputError(
                    f"{sample.tables[0].source}: --{option} {quoted(pattern)} is not a column; "
                    + suggestion(pattern, sample.names)
                )
            if [column_key(name) for name in found] not in ([], [column_key(pattern)]):  # a glob spares what is taken
                found = [
                    n for n in found if column_key(n) not in taken and not any(matches(n, p) for p in columns.ignore)
                ]
            for name in (found or [pattern]) if role else ():
                if roles.setdefault(name, role) != role:
                    raise InputError(f"the column {quoted(name)} is given two roles")
    return roles


def _fields(sample: Sample, names: list[str], roles: dict[str, str], reading: Reading) -> list[Field]:
    numbers = sample.read(names, cell.NUMBER)
    fields, others = [], []
    for name, values, states in zip(names, numbers.numbers, numbers.states, strict=True):
        counts = np.bincount(states, minlength=cell.INFINITE + 1)
        field = Field(name, roles.get(name, ""), optional=bool(counts[cell.MISSING]))
        if field.role == "number" or (not field.role and _is_numeric(sample, name, values, states, counts)):
            fields.append(_fit_number(replace(field, role="number"), values[~np.isnan(values)]))
        elif field.role:
            fields.append(field)
        else:
            others.append((field, states != cell.MISSING))
    dates = sample.read([field.name for field, _ in others], cell.DATE)
    for (field, present), seconds, states in zip(others, dates.numbers, dates.states, strict=True):
        counts = np.bincount(states, minlength=cell.INFINITE + 1)
        if _are_strays(counts[cell.UNREADABLE], len(states) - counts[cell.MISSING]):
            fields.append(_fit_date(field, seconds, counts, reading))
        else:
            is_text = _is_text(sample.strings(field.name, present, limit=500))
            fields.append(replace(field, role="text" if is_text else "category"))
    return fields


def _are_strays(odd: int, among: int) -> bool:
    return among > 2 * odd and odd <= max(1, among // 50)


def _is_numeric(sample: Sample, name: str, values: F64, states: U8, counts: I64) -> bool:
    words, present = counts[cell.UNREADABLE], len(states) - counts[cell.MISSING]
    if counts[cell.IDENTIFIER] or present <= 2 * words:
        return False
    if _are_strays(words, present):
        return True
    # One word that stands for "unknown" among many different numbers.
    spellings = set(sample.strings(name, states == cell.UNREADABLE, limit=500))
    return len(spellings) <= 2 and len(np.unique(values)) > 20


def _is_text(strings: list[str]) -> bool:
    distinct = set(strings)
    # Scripts without spaces have about a word to every two characters.
    words = sum(len(each.split()) + sum(map("\u0e00".__le__, each)) / 2 * (not each.isascii()) for each in distinct)
    return words > _TEXT_WORDS * len(distinct) and (len(distinct) > len(strings) / 5 or words > 8 * len(distinct))


def _fit_date(field: Field, seconds: F64, counts: I64, reading: Reading) -> Field:
    day_first, month_first = counts[cell.SHOWS_DAY_FIRST], counts[cell.SHOWS_MONTH_FIRST]
    order = reading.dates or ("dmy" if day_first > month_first else "mdy" if month_first else None)
    timed = len(seconds) < ENOUGH_ROWS or bool((seconds % DAY > 0).any())
    return replace(field, role="date", order=order, timed=timed)


def _fit_number(field: Field, values: F64) -> Field:
    values = np.sort(values[np.abs(values) < 1e38])
    if len(values) < ENOUGH_ROWS:
        return field
    distinct = 1 + int(np.count_nonzero(np.diff(values)))
    whole = bool((values == np.floor(values)).all())
    low, quarter, middle, three_quarters, high = values[
        (np.array([0.001, 0.25, 0.5, 0.75, 0.999]) * len(values)).astype(int)
    ]
    tame = np.clip(values, low, high)  # one wild value must not squash the others
    tame = tame if low < high else values
    spread = float(tame.std()) if distinct > 1 else max(abs(float(middle)), 1.0)
    scale = float(f"{spread:.3g}")
    field = replace(
        field,
        centre=_rounded(float(tame.mean()), scale / 64),
        scale=scale,
        limit=_LIMIT,
        exact_weight=float(whole) * (1.0 if distinct < len(values) / 4 else 0.25),
        crossed_exactly=whole and distinct <= _FEW_VALUES,
    )
    # Bins that double from zero suit amounts. Years, latitudes and times need them to start where the values are.
    width = 2.0 ** round(math.log2((three_quarters - quarter or scale) / 4))
    centred = replace(field, origin=_rounded(float(middle), width), width=width)
    return max(field, centred, key=lambda each: _entropy(values, each))


def _rounded(value: float, grain: float) -> float:
    """To a round binary number, which is exact in any format and is nobody's personal data."""
    grain = 2.0 ** math.floor(math.log2(grain))
    return float(round(value / grain) * grain)


def _entropy(ordered: F64, field: Field) -> float:
    return _bin_entropy(ordered, field.origin, 1 / field.width)


@kernel
def _bin_entropy(ordered: F64, origin: float, per_width: float) -> float:
    entropy, first = 0.0, 0
    for at in range(1, len(ordered) + 1):
        this = bin_of((ordered[first] - origin) * per_width, FINE_BITS)
        if at == len(ordered) or bin_of((ordered[at] - origin) * per_width, FINE_BITS) != this:
            share = (at - first) / len(ordered)
            entropy -= share * math.log(share)
            first = at
    return entropy
