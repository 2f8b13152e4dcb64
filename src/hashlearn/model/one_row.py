"""`predict_one`: a dict is printed into one buffer, and a single kernel runs the functions that batches use."""

import operator
import threading
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hashlearn.arrays import F32, F64, I64, U8, U32, U64, Mask
from hashlearn.errors import InputError
from hashlearn.features.crosses import Terms, resolve
from hashlearn.features.expand import Scheme, Workspace, cross, crossed_size, place, workspace
from hashlearn.features.idf import weigh_texts
from hashlearn.learn.margins import margins_of_one
from hashlearn.model.one_line import ROOM, quick_for_indices, quick_for_vw
from hashlearn.native.intrinsics import PADDING, bytes_equal
from hashlearn.native.jit import i64, inline, kernel, specialised, u32
from hashlearn.read.cells import NUMBER, WAY, Atoms, Tile, cell_bounds, read_cells
from hashlearn.read.chunks import append_positions, first_bits
from hashlearn.read.encoder import Request
from hashlearn.read.lines import rows_from_one
from hashlearn.read.records import record_table
from hashlearn.read.rows import Rows, Strings
from hashlearn.read.scalars import Features, assemble
from hashlearn.read.table import NO_DECIMAL_MARK, Cells
from hashlearn.read.words import Grams, Work, character_table, count_tokens, find_tokens, room_for_bytes
from hashlearn.settings import Reading

if TYPE_CHECKING:
    from hashlearn.model.model import Model

Scorer = Callable[[Any], Any]

_CONTAINERS = tuple(b"[({")
_LOWER_B, _APOSTROPHE = b"b'"


class _Crossing(NamedTuple):
    terms: Terms
    space: Workspace


class _Texts(NamedTuple):
    seeds: I64  # of each column of text
    grams: Grams
    characters: U64
    work: Work
    bounds: I64
    is_text: Mask
    idf: U8  # empty if there is none
    rarest: int


class _Buffers(NamedTuple):
    """One thread's."""

    edges: U32
    zero: I64  # the one row starts at edge 0, and has no bags to leave room for
    tile: Tile
    atoms: Atoms
    features: Features
    slots: U32
    values: F32
    margins: F64


def rows_of_one(model: "Model", row: Any, *, origins: bool = False) -> Rows:
    """Any row of any model; or the error, if the row is bad."""
    encoder = model.plan.encoder
    request = Request(
        Reading(), offset=encoder.offset, groups=origins or model.plan.expander.needs_groups, origins=origins
    )
    if isinstance(row, list | tuple) or (isinstance(row, np.ndarray) and row.ndim):
        encoder.check_width(len(row), "the input")
    if encoder.kind != "table":
        return rows_from_one(row, encoder.kind, request.groups, encoder.hashing, with_origins=origins)
    if isinstance(row, str) and len(encoder.fields) == 1:
        row = {encoder.fields[0].name: row}
    if not isinstance(row, Mapping):
        raise InputError(f"predict_one takes a dict by column name, not a {type(row).__name__}")
    return encoder.rows(record_table([row], "the row", lambda _: "the row"), request)


def one_row_scorer(model: "Model", *, linear: bool = True) -> Scorer:
    encoder, link = model.plan.encoder, model.link
    classes, order = model.classes if model.names else [], model.class_order
    multiclass = model.plan.task == "multiclass"

    def answer(margins: F64) -> Any:
        linked = link(margins)[0]
        return dict(zip(classes, linked[order].tolist(), strict=True)) if multiclass else float(linked[0])

    def carefully(row: Any) -> Any:
        return answer(model.margins(rows_of_one(model, row)))

    plan, roles = model.plan, {field.role for field in encoder.fields[len(encoder.scalars) :]}
    has_fixed_size = encoder.kind == "table" and not roles
    if not linear or encoder.hashing or roles - {"text"} or (plan.crosses and not has_fixed_size):
        return carefully
    if encoder.kind == "table":
        return _quick_scorer(model, answer if multiclass else None, carefully)
    quick, link_one = quick_for_vw(model) if encoder.kind == "vw" else quick_for_indices(model), model.link_one

    def quickly(row: Any) -> Any:
        margin, margins = quick(row)
        return carefully(row) if margin != margin else answer(margins[None]) if multiclass else link_one(margin)

    return quickly


def _quick_scorer(model: "Model", answer: Callable[[F64], Any] | None, carefully: Scorer) -> Scorer:
    encoder, link = model.plan.encoder, model.link_one
    names = [field.name for field in encoder.fields] + [encoder.offset] * (encoder.offset is not None)
    ways = np.append(encoder.ways, np.array([(NUMBER, 0, len(names) - 1, 0)] * (encoder.offset is not None), WAY))
    template, pick = "%s\0" * len(names) + " " * PADDING, operator.itemgetter(*names, names[0])
    template += "%.0s"  # the extra name keeps the values a tuple, however few they are
    gaps = dict.fromkeys(field.name for field in encoder.fields if field.optional)
    fixed = (len(names), model.plan.expander.scheme, ways, encoder.shapes, model.table, model.learned.intercepts)
    threads = threading.local()
    score = specialised(_score, b"", *fixed, *_buffers(model, len(names)))

    def quickly(row: Any) -> Any:
        try:
            values = pick(row)
        except (LookupError, TypeError):
            if isinstance(row, str) and len(encoder.fields) == 1:
                return quickly({names[0]: row})
            fits = isinstance(row, dict) and row.keys() | gaps.keys() == set(names)
            return quickly(gaps | row) if fits else carefully(row)
        try:
            arguments = threads.arguments
        except AttributeError:
            arguments = threads.arguments = (*fixed, *_buffers(model, len(names)))
        margin = score((template % values).encode("utf-8", "replace"), *arguments)
        if margin != margin:
            return carefully(row)
        return link(margin) if answer is None else answer(arguments[-3].margins[None])

    return quickly


def _buffers(model: "Model", columns: int) -> tuple[_Buffers, _Crossing | None, _Texts | None]:
    plan, crossing, texts = model.plan, None, _texts(model)
    room = expanded = plan.encoder.most_scalar_features + (texts.grams.per_byte * ROOM if texts else 0)
    if plan.crosses:
        terms = resolve(plan.crosses, plan.encoder.names)
        # Each column gives a cross exactly one feature.
        expanded += int(
            _crossed_size(np.arange(len(plan.encoder.names), dtype=np.int32), terms, workspace(terms, 0).bounds)
        )
        crossing = _Crossing(terms, workspace(terms, expanded))
    features = Features(
        np.zeros(2, np.int64),
        np.zeros(room, np.uint32),
        np.zeros(room, np.float32),
        np.zeros(room * bool(crossing or texts), np.int32),
    )
    slots, values = np.zeros(expanded, np.uint32), np.zeros(expanded, np.float32)
    edges, zero = np.zeros(columns + 80, np.uint32), np.zeros(1, np.int64)
    own = _Buffers(edges, zero, Tile.empty(), Atoms.empty(columns, 1), features, slots, values, np.zeros(model.outputs))
    return own, crossing, texts


def _texts(model: "Model") -> _Texts | None:
    plan, encoder = model.plan, model.plan.encoder
    if not (seeds := [field.seed for field in encoder.fields if field.role == "text"]):
        return None
    grams, idf = (
        Grams(0, encoder.ngrams, encoder.char_ngrams),
        plan.idf.lookup if plan.idf else (np.zeros(0, np.uint8), 0),
    )
    work, bounds = room_for_bytes(ROOM, grams), np.zeros((2, 1), np.int64)
    return _Texts(np.array(seeds), grams, character_table(), work, bounds, plan.is_text, *idf)


@kernel
def _crossed_size(groups: Any, terms: Terms, bounds: I64) -> float:
    return crossed_size(groups, terms, bounds)


@inline
def _split(text: Any, columns: int, edges: U32) -> bool:
    """False if the values were not all plain: one held a zero byte, or was a container or bytes."""
    edges[0], count, length = u32(0xFFFFFFFF), 1, len(text) - PADDING
    for at in range(0, length, 64):
        count = append_positions(bytes_equal(text, at, 0) & first_bits(length - at), at, edges, count)
        if count > columns + 1:
            return False
    plain = True
    for column in range(columns):
        start = u32(edges[column] + u32(1))
        plain &= (text[start] not in _CONTAINERS) & ((text[start] != _LOWER_B) | (text[start + 1] != _APOSTROPHE))
    return plain


@inline
def _add_words(cells: Cells, first_column: int, texts: _Texts, out: Features) -> None:
    strings = Strings(cells.text, texts.bounds[0], texts.bounds[1])
    for at in range(len(texts.seeds)):
        strings.starts[0], strings.ends[0] = cell_bounds(cells, first_column + at)
        grams, start = Grams(texts.seeds[at], texts.grams.words, texts.grams.characters), out.starts[1]
        tokens = find_tokens(strings, 0, grams, texts.characters, texts.work)
        out.starts[1] = count_tokens(texts.work.tokens[:tokens], texts.work.seen, out, start)
        out.groups[start : out.starts[1]] = first_column + at
    if len(texts.idf):
        weigh_texts(out.starts, out.hashes, out.groups, texts.is_text, texts.idf, texts.rarest, out.values)


@kernel
def _score(
    text: Any,
    columns: int,
    scheme: Scheme,
    ways: Any,
    shapes: Any,
    table: F32,
    intercepts: F64,
    own: _Buffers,
    crossing: Any,
    texts: Any,
) -> float:
    """The first margin, or NaN if the row needs more care."""
    cells = Cells(text, own.edges, own.zero, 1)
    if not _split(text, columns, own.edges) or read_cells(cells, ways, i64(NO_DECIMAL_MARK), own.tile, own.atoms):
        return np.nan
    assemble(own.atoms, shapes, own.zero, own.features)
    if texts is not None:
        if len(text) > ROOM:
            return np.nan
        _add_words(cells, len(shapes), texts, own.features)
    count = own.features.starts[1]
    hashes, values = own.features.hashes[:count], own.features.values[:count]
    place(scheme, hashes, values, own.slots, own.values)
    if crossing is not None:
        groups = own.features.groups[:count]
        cross(scheme, hashes, values, groups, crossing.terms, crossing.space, own.slots[count:], own.values[count:])
        count += len(own.slots) - len(own.features.hashes)
    margin = margins_of_one(table, intercepts, own.slots[:count], own.values, own.margins)
    return float(margin + (own.atoms.numbers[len(shapes), 0] if len(ways) > len(shapes) else 0.0))
