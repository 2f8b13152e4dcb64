"""The libsvm or SVMlight format: `label [qid:n] index:value ... [# comment]`.

Indices stay as written, so zero- and one-based files need no telling apart, and their order is free.
"""

import math

import numpy as np

from hashlearn.arrays import U8, U32
from hashlearn.hashing import hash_index
from hashlearn.native.jit import f32, i64, inline, kernel, u64
from hashlearn.read.chunks import SPACE, Chunk
from hashlearn.read.numbers import LARGEST_FLOAT32, append_digits, folded_word, packed, whole_token_number
from hashlearn.read.rows import Rows
from hashlearn.read.sparse_text import (
    COLON,
    CONTROL_CAUSE,
    FINE,
    Parsed,
    ends_line,
    finish_rows,
    is_blank,
    next_line,
    note_span,
    separators_and_room,
)
from hashlearn.read.vw import UNNAMED_NAMESPACE

_COMMENT = ord("#")
_QID = packed("qid")

_CAUSES = (
    "",
    CONTROL_CAUSE,
    "the label {} is not one finite number",
    "{} is not of the form index:value, with a whole index of at least 0",
    "the value in {} is not a finite number below 3.4e38",
)
_CONTROL, _LABEL, _INDEX, _VALUE = range(1, len(_CAUSES))


def read_libsvm(chunk: Chunk, *, with_groups: bool, skip_bad_rows: bool, with_origins: bool = False) -> Rows:
    separators, parsed = separators_and_room(chunk, _COMMENT, with_origins)
    rows = finish_rows(chunk, parsed, _parse(chunk.text, separators, parsed), _CAUSES, skip_bad_rows)
    if with_groups:
        rows.groups, rows.group_names = np.zeros(len(rows.hashes), np.int32), (UNNAMED_NAMESPACE,)
    return rows


@kernel
def _parse(text: U8, separators: U32, out: Parsed) -> int:
    row = index = 0
    while index < len(separators):
        line = i64(separators[index - 1]) + 1 if index else 0
        fault, at, index, features, tokens = _line(text, separators, line, index, out, row)
        index = next_line(text, separators, index)
        if tokens or fault != FINE:
            out.faults[row], out.positions[row] = fault, line if fault == FINE else at
            out.starts[row + 1] = features if fault == FINE else out.starts[row]
            row += 1
    return row


@inline
def _line(text: U8, separators: U32, line: int, index: int, out: Parsed, row: int) -> tuple[int, int, int, int, int]:
    """Returns a fault and its position, the last separator read, and the counts of features and of tokens."""
    end, count, tokens = line - 1, out.starts[row], 0
    while True:
        start, end = end + 1, i64(separators[u64(index)])
        byte = text[u64(end)]
        if byte == COLON:
            colon = end
            index += 1
            end = i64(separators[u64(index)])
            byte = text[u64(end)]
            column, left_out, stop = append_digits(text, start, u64(0))
            value = whole_token_number(text, colon + 1, end)
            if stop != colon or start == colon or left_out or byte == COLON:
                if byte == COLON or math.isnan(value) or folded_word(text, start, colon) != _QID:
                    return _INDEX, start, index, count, tokens
            elif abs(value) <= LARGEST_FLOAT32:
                out.hashes[u64(count)], out.values[u64(count)] = hash_index(column), f32(value)
                note_span(out.spans, count, start, colon)
                count += f32(value) != 0
            else:
                return _VALUE, start, index, count, tokens
            tokens += 1
        elif start < end:
            label = whole_token_number(text, start, end)
            if tokens or not abs(label) <= LARGEST_FLOAT32:
                return (_CONTROL if byte == 0 else _INDEX if tokens else _LABEL), start, index, count, tokens
            out.labels[row] = label
            tokens += 1
        if not is_blank(byte):
            return (_CONTROL if byte < SPACE and not ends_line(text, end) else FINE), start, index, count, tokens
        index += 1
