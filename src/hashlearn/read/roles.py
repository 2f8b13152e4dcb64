"""Making the encoder from a sample: which role each column plays, and how its numbers are scaled and binned."""

import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NoReturn

import numpy as np

from hashlearn.arrays import F64, I64, U8, Mask
from hashlearn.errors import InputError, listed, quoted, suggestion
from hashlearn.native.jit import kernel
from hashlearn.parallel import ordered_map
from hashlearn.read import cells as cell
from hashlearn.read.atoms import first_filled, locate, read_columns
from hashlearn.read.dates import DAY
from hashlearn.read.dna import measure
from hashlearn.read.encoder import ID_WEIGHT, KINDS, Encoder, Field, Request
from hashlearn.read.scalars import FINE_BITS, bin_of
from hashlearn.read.table import Table, column_key, matches
from hashlearn.settings import MAX_COLUMNS, ROLES, Columns, Reading

ENOUGH_ROWS = 50  # fewer say too little to choose anything from

_ROW_NUMBERS = ("", "unnamed: 0", "__index_level_0__")  # what pandas and R call the index that they save
_PURPOSES = ("label", "weight", "offset", "id")
_NEGLIGIBLE = 1e-100  # the square of anything much smaller is 0, and gives no spread to scale by
_SIGNED_AMOUNT = re.compile(r"[-+(]?(?:[$€£¥₹]\s?-?\d[\d.,\s]*|\d[\d.,\s]*[$€£¥₹%])\)?")
_CURRENCY = "usd|eur|gbp|jpy|cny|inr|chf|cad|aud|brl|sek|nok|dkk|pln|kr"
_UNIT = "[km]?g|lbs?|oz|[kcm]?m|mi|ft|ms|sec|min|hrs?|[kmgt]b|kwh?|mph|km/h|°[cf]"
_AMOUNT_WITH_WORD = re.compile(rf"-?\d[\d.,]*\s?({_CURRENCY}|{_UNIT})|({_CURRENCY})\s-?\d[\d.,]*", re.IGNORECASE)
_MANY_NUMBERS = 20
_FEW_VALUES = 64
_TEXT_WORDS = 3  # a column is free text if its distinct values average more words than this, and seldom repeat
_TELLING_BYTES = 2000  # of a cell, to judge whether it is text
_LIMITS = 8.0, 128.0  # in deviations; between them, the sample's range decides


class Sample:
    """The first `count` rows of some tables, column by column."""

    def __init__(self, tables: Sequence[Table], count: int, more_follow: bool, threads: int) -> None:
        self.tables, self.count, self.more_follow, self._threads = tables, count, more_follow, threads
        headers = (header for header, _ in itertools.groupby(table.names for table in tables[::-1]))
        names = {column_key(name): name.strip() for header in headers for name in header}
        self.lists = {column_key(table.names[position]) for table in tables for position in table.list_positions}
        # A null in place of an inner object leaves that object's keys missing, and is no column of its own.
        outer = {key[: dot.start()] for key in names for dot in re.finditer(r"\.", key)}
        self.names = [name for key, name in names.items() if key not in outer or self._is_filled(key)]
        self._kept = np.concatenate([table.sound for table in tables])

    def _is_filled(self, key: str) -> bool:
        found = (table for table in self.tables if key in table.positions)
        return any(not table.open_ended or first_filled(table, table.positions[key]) is not None for table in found)

    def drop(self, bad: Sequence[Mask]) -> bool:
        """Mark these rows of each table as broken. Returns whether that changed the sample, and left some of it."""
        for table, broken in zip(self.tables, bad, strict=True):
            table.broken = broken
        before, self._kept = self._kept, ~np.concatenate(bad)
        return bool(0 < self._kept.sum() < before.sum())

    def read(self, names: Sequence[str], kind: int) -> cell.Atoms:
        keys = list(map(column_key, names))

        def read_one(table: Table) -> cell.Atoms:
            ways = np.zeros(len(keys), cell.WAY)
            ways["kind"], ways["position"] = kind, [table.positions.get(key, cell.ABSENT) for key in keys]
            return read_columns(table, ways)[0]

        parts = zip(*ordered_map(read_one, self.tables, self._threads), strict=True)
        kept = slice(self.count) if self._kept.all() else np.flatnonzero(self._kept)[: self.count]
        return cell.Atoms._make(np.concatenate(each, axis=1)[:, kept] for each in parts)

    def strings(self, name: str, present: U8, limit: int, longest: int = 1 << 32) -> list[str]:
        """The first cells that are not missing, each cut to so many bytes."""
        wanted, found = np.flatnonzero(self._kept)[np.flatnonzero(present)[:limit]], []
        for table in self.tables:
            if len(here := wanted[wanted < table.count]):
                text, starts, ends = locate(table, table.positions[column_key(name)])
                view, bounds = text.data, zip(starts[here].tolist(), ends[here].tolist(), strict=True)
                found += [str(view[start : min(end, start + longest)], "utf-8", "replace") for start, end in bounds]
            wanted = wanted[len(here) :] - table.count
        return found


def make_encoder(sample: Sample, columns: Columns, reading: Reading) -> Encoder:
    for table in sample.tables:
        table.use_decimal_mark(reading.decimal_mark)
    _check_names(sample, columns)
    encoder = _fit_encoder(sample, columns, reading)
    # Rows that will be skipped must have no say in the scales and bins.
    request = Request(reading, columns.label, columns.weight, columns.offset)
    if reading.skip_bad_rows and sample.drop([encoder.rows(table, request).skipped for table in sample.tables]):
        return _fit_encoder(sample, columns, reading)
    return encoder


def _check_names(sample: Sample, columns: Columns) -> None:
    first = sample.tables[0]
    if len(sample.names) > MAX_COLUMNS:
        raise InputError(f"{first.source}: there are {len(sample.names):,} columns; the limit is {MAX_COLUMNS:,}")

    could_be_data = first.grid is not None and not (first.open_ended or first.headerless)

    def refuse(option: str, name: str) -> NoReturn:
        hint = " (if the first line is data, say --no-header)" if option == "label" and could_be_data else ""
        raise InputError(
            f"{first.source}: --{option} {quoted(name)} is not a column; {suggestion(name, sample.names)}{hint}"
        )

    for option in _PURPOSES:
        name = getattr(columns, option)
        if name is not None and column_key(name) not in map(column_key, sample.names):
            refuse(option, name)
    if first.open_ended and sample.more_follow:  # the name may be a key of later rows
        return
    for option in "ignore", *ROLES:
        for pattern in getattr(columns, option):
            if not any(matches(name, pattern) for name in sample.names):
                refuse(option, pattern)


def _fit_encoder(sample: Sample, columns: Columns, reading: Reading) -> Encoder:
    first = sample.tables[0]
    roles = _asked_roles(sample, columns)
    row_numbers = [name for name in sample.names if column_key(name) in _ROW_NUMBERS and name not in roles]
    names = [name for name in dict.fromkeys([*sample.names, *roles]) if _is_free(name, columns)]
    names = [name for name in names if name not in row_numbers]
    if not names:
        raise InputError(f"{first.source}: no column is left to learn from, of {listed(sample.names)}")
    fields = [Field(name, "list", optional=True) for name in names if column_key(name) in sample.lists]
    fields += _fields(sample, [name for name in names if column_key(name) not in sample.lists], roles, reading)
    if (columns.ngrams or columns.char_ngrams) and all(field.role != "text" for field in fields):
        raise InputError("--ngrams and --char-ngrams need a column of text, and there is none; name one with --text")
    return Encoder(
        "table",
        tuple(sorted(fields, key=lambda field: (field.role not in KINDS, field.role == "dna", column_key(field.name)))),
        columns.label,
        columns.weight,
        columns.offset,
        columns.id,
        (*columns.ignore, *row_numbers),
        columns.ngrams or 1,
        columns.char_ngrams or 0,
        numbered=len(first.names) if first.headerless else 0,
        none_is_class=columns.label is not None and _are_named_classes(sample, columns.label),
    )


def _are_named_classes(sample: Sample, label: str) -> bool:
    """Beside mild and severe, None is one more. Beside numbers or booleans, it is Python's."""
    (states,) = sample.read([label], cell.NUMBER).states
    words = {word.casefold() for word in sample.strings(label, states == cell.UNREADABLE, limit=100)}
    are_most = (states == cell.UNREADABLE).sum() > (states == cell.PLAIN).sum()
    return bool(are_most and words - {"true", "false", "yes", "no"})


def _is_free(name: str, columns: Columns) -> bool:
    """Whether a column may give features: it is not the label or the like, nor ignored."""
    taken = (column_key(each) for purpose in _PURPOSES if (each := getattr(columns, purpose)) is not None)
    return column_key(name) not in taken and not any(matches(name, pattern) for pattern in columns.ignore)


def _asked_roles(sample: Sample, columns: Columns) -> dict[str, str]:
    roles: dict[str, str] = {}
    for option, role in ROLES.items():
        for pattern in getattr(columns, option):
            for name in _named_by(pattern, sample, columns):
                if not _is_free(name, columns) or roles.setdefault(name, role) != role:
                    raise InputError(f"the column {quoted(name)} is given two roles")
    return roles


def _named_by(pattern: str, sample: Sample, columns: Columns) -> list[str]:
    """A glob spares the columns that are taken. A name that matches nothing is a key of later rows."""
    if exact := [name for name in sample.names if column_key(name) == column_key(pattern)]:
        return exact
    found = [name for name in sample.names if matches(name, pattern)]
    return [name for name in found if _is_free(name, columns)] if found else [pattern]


def _fields(sample: Sample, names: list[str], roles: dict[str, str], reading: Reading) -> list[Field]:
    numbers = sample.read(names, cell.NUMBER)
    fields, others = [], []
    for name, values, states in zip(names, numbers.numbers, numbers.states, strict=True):
        counts = np.bincount(states, minlength=cell.INFINITE + 1)
        field = Field(name, roles.get(name, ""), optional=bool(counts[cell.MISSING]))
        if field.role == "number" or (not field.role and _is_numeric(sample, name, values, states, counts)):
            present = values[~np.isnan(values)]
            fields.append(_fit_number(replace(field, role="number"), np.where(abs(present) < _NEGLIGIBLE, 0, present)))
        elif field.role == "dna":
            sequences = sample.strings(name, states != cell.MISSING, limit=1000)
            length, middle = measure(sequences, sample.tables[0].source, name)
            fields.append(replace(field, length=length, middle=middle))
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
            strings = sample.strings(field.name, present, limit=500, longest=_TELLING_BYTES)
            _refuse_amounts_with_units(sample.tables[0].source, field.name, strings)
            fields.append(replace(field, role="text" if _is_text(strings) else "category"))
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
    return len(spellings) <= 2 and len(np.unique(values)) > _MANY_NUMBERS


def are_amounts_with_units(strings: Sequence[str]) -> bool:
    """Such as $5 or 12%. With a word, such as 12 kg, only if they seldom repeat: 64 GB may well be a category."""
    distinct = set(strings)
    has_words = 2 * len(distinct) > len(strings) and all(map(_AMOUNT_WITH_WORD.fullmatch, distinct))
    return len(distinct) > _MANY_NUMBERS and (has_words or all(map(_SIGNED_AMOUNT.fullmatch, distinct)))


def _refuse_amounts_with_units(source: str, name: str, strings: list[str]) -> None:
    """As categories they would teach next to nothing, and dropping the units could mix them."""
    if are_amounts_with_units(strings):
        raise InputError(
            f"{source}: the column {quoted(name)} holds amounts with a sign or a unit, such as {quoted(strings[0])}; "
            f"take those off, or train with --categorical {quoted(name)}"
        )


def _is_text(strings: list[str]) -> bool:
    distinct = set(strings)
    # Scripts without spaces have about a word to every two characters.
    joined = " ".join(distinct)
    words = len(joined.split()) + int((np.frombuffer(joined.encode("utf-32-le"), "<u4") >= 0x0E00).sum()) / 2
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
    deviations = float(values[-1] - values[0]) / scale
    field = replace(
        field,
        centre=_rounded(float(tame.mean()), scale / 64),
        scale=scale,
        limit=min(max(2.0 ** math.ceil(math.log2(1 + 2 * deviations)), _LIMITS[0]), _LIMITS[1]),
        exact_weight=float(whole) * (1.0 if distinct < len(values) / 4 else ID_WEIGHT),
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
