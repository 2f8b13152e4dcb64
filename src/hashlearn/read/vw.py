"""Vowpal Wabbit's text format. `docs/data.md` gives the grammar, and the forms that we refuse where VW guesses.

[label [importance [base]]] [tag]|namespace[:scale] feature[:value] feature:string ... |namespace ...
"""

import math

import numpy as np

from hashlearn.arrays import I64, U8, U32, recycled
from hashlearn.native.jit import f32, f64, i64, inline, kernel, outline, u64
from hashlearn.read.chunks import SPACE, TAB, Chunk
from hashlearn.read.numbers import (
    LARGEST_FLOAT32,
    LOWER_CASE,
    MINUS,
    PLUS,
    POINT,
    ZERO,
    folded_word,
    is_digit,
    packed,
    spells_infinity,
    whole_token_number,
)
from hashlearn.read.rows import NO_GROUP, Rows, Strings
from hashlearn.read.sparse_text import (
    COLON,
    CONTROL_CAUSE,
    FINE,
    NAMELESS,
    Parsed,
    ends_line,
    finish_rows,
    is_blank,
    next_line,
    note_span,
    separators_and_room,
)
from hashlearn.read.vw_hashing import (
    CONSTANT,
    Begun,
    Unended,
    VwHashing,
    as_it_is,
    begin_name,
    begin_nameless,
    end_name,
    end_names,
    has_constant,
    has_numeric_tags,
    hash_namespace,
)

UNNAMED_NAMESPACE = "default"

BAR, _APOSTROPHE, _LOWER_A, _LOWER_X = b"|'ax"
_NAN = packed("nan")

_CAUSES = (
    "",
    CONTROL_CAUSE,
    "the line has no '|', so it is not VW text; it begins {}",
    "the label {} is not a finite number",
    "the importance {} is not a finite number of at least 0; a tag must start with ' or touch the bar",
    "the base {} is not a finite number; a tag must start with ' or touch the bar",
    "{} is one field too many before the bar, which takes a label, an importance, a base and a tag",
    "a tab stands before {}, so the field before it could be an id or the label; use a space",
    "the scale in the namespace {} is not a finite number, or it has no name",
    "the value in {} begins like a number but is not a finite one",
    "{} has no value after its colon",
    "the value in {} is too large; the limit is 3.4e38",
)
_CONTROL, _NO_BAR, _LABEL, _IMPORTANCE, _BASE, _FIELDS, _TAB, _SCALE, _VALUE, _NO_VALUE, _HUGE = range(1, len(_CAUSES))
_BLANK_LINE = -1
_ENDED_AT_ONCE = 512
_SEED, _NAME_START, _NAME_END, _FIRST_FEATURE = range(4)  # what is noted about each namespace section


def read_vw(
    chunk: Chunk,
    *,
    with_groups: bool,
    skip_bad_rows: bool,
    with_origins: bool = False,
    hashing: VwHashing | None = None,
) -> Rows:
    separators, parsed = separators_and_room(chunk, BAR, with_origins)
    tags = np.zeros((2, chunk.lines), np.int64)
    sections = recycled(4 * len(separators), np.int64).reshape(-1, 4)
    unended = Unended(recycled(len(separators), np.uint64), recycled(len(separators), np.uint32))
    count, section_count = parse_vw(hashing, chunk.text, separators, parsed, unended, tags, sections)
    rows = finish_rows(chunk, parsed, count, _CAUSES, skip_bad_rows)
    if tags[1].any():
        rows.ids = Strings(chunk.text, tags[0, :count], tags[1, :count])
    if with_groups:
        _name_groups(rows, chunk, sections[:section_count], hashing)
    return rows


def _name_groups(rows: Rows, chunk: Chunk, sections: I64, hashing: VwHashing | None) -> None:
    """Under VW's hashing a name's first byte matters, so it is kept as it is, and the unnamed namespace is a space."""
    keys = sections[:, _SEED]
    if hashing is not None:
        is_named = sections[:, _NAME_END] > sections[:, _NAME_START]
        keys = keys << 8 | chunk.text[sections[:, _NAME_START]] * is_named
    _, examples, section_groups = np.unique(keys, return_index=True, return_inverse=True)
    errors, unnamed = ("replace", UNNAMED_NAMESPACE) if hashing is None else ("surrogateescape", " ")
    names = sections[examples, _NAME_START : _NAME_END + 1].tolist()
    rows.group_names = tuple(chunk.text[start:end].tobytes().decode(errors=errors) or unnamed for start, end in names)
    sizes = np.diff(sections[:, _FIRST_FEATURE], append=len(rows.hashes))
    rows.groups = np.repeat(section_groups.astype(np.int32), sizes)
    if has_constant(hashing):
        rows.groups[rows.starts[1:][~rows.skipped] - 1] = NO_GROUP


@kernel
def parse_vw(
    hashing: VwHashing | None, text: U8, separators: U32, out: Parsed, unended: Unended, tags: I64, sections: I64
) -> tuple[int, int]:
    row = index = section_count = ended = 0
    while index < len(separators):
        line = i64(separators[index - 1]) + 1 if index else 0
        fault, at = _header(text, line, out, tags, row, has_numeric_tags(hashing))
        features, sections_after = out.starts[row], section_count
        if fault == FINE:
            while i64(separators[index]) < at:
                index += 1
            while fault == FINE and text[separators[index]] == BAR:
                note = sections[sections_after]
                fault, at, index, features = _section(
                    hashing, text, separators, index, out, unended, ended, features, note
                )
                sections_after += 1
        index = next_line(text, separators, index)
        if fault == _BLANK_LINE:
            continue
        if fault == FINE:
            section_count, at = sections_after, line
            if has_constant(hashing):  # the bar ends no feature, so there is room
                _put(out, unended, ended, features, as_it_is(CONSTANT), f32(1))
                note_span(out.spans, features, 0, NAMELESS)
                features += 1
        else:
            features = out.starts[row]
        out.faults[row], out.positions[row] = fault, at
        row += 1
        out.starts[row] = features
        if features - ended >= _ENDED_AT_ONCE:
            end_names(hashing, out.hashes[ended:features], unended)
            ended = features
    end_names(hashing, out.hashes[ended : out.starts[row]], unended)
    return row, section_count


@inline
def _put(out: Parsed, unended: Unended, ended: int, at: int, begun: Begun, value: float) -> None:
    out.hashes[u64(at)], unended.words[u64(at - ended)], unended.lengths[u64(at - ended)] = begun
    out.values[u64(at)] = value


@inline
def _header(text: U8, line: int, out: Parsed, tags: I64, row: int, numeric_tags: bool) -> tuple[int, int]:
    """Read what stands before the first bar. Returns a fault and its position, or the position of the bar."""
    bar, blank = line, True
    while text[bar] != BAR:
        if text[bar] < SPACE and text[bar] != TAB:
            if ends_line(text, bar):
                return (_BLANK_LINE if blank else _NO_BAR), line
            return _CONTROL, line
        blank &= is_blank(text[bar])
        bar += 1

    end = bar
    while end > line and is_blank(text[end - 1]):
        end -= 1
    last = end
    while last > line and not is_blank(text[last - 1]):
        last -= 1
    # `1|a x` is a label to anyone but VW; a number as the tag of an unlabelled row has a space or ' before it.
    touches_bar = end == bar and (last > line or numeric_tags or math.isnan(_number(text, last, end)))
    if last < end and (text[last] == _APOSTROPHE or touches_bar):
        tags[0, row], tags[1, row] = last + (text[last] == _APOSTROPHE), end
        end = last

    field, at = 0, line
    while True:
        after_tab = False
        while at < end and is_blank(text[at]):
            after_tab |= text[at] == TAB
            at += 1
        if at >= end:
            return FINE, bar
        start = at
        while at < end and not is_blank(text[at]):
            at += 1
        value = _number(text, start, at)
        if field == 3:
            return _FIELDS, start
        if not abs(value) <= LARGEST_FLOAT32 or (field == 1 and value < 0):
            return _LABEL + field, start
        if field and after_tab:
            return _TAB, start
        (out.labels if field == 0 else out.weights if field == 1 else out.offsets)[row] = value
        field += 1


@inline
def _section(
    hashing: VwHashing | None,
    text: U8,
    separators: U32,
    index: int,
    out: Parsed,
    unended: Unended,
    ended: int,
    count: int,
    note: I64,
) -> tuple[int, int, int, int]:
    """Read from the bar at `separators[index]` to the next bar or the end of the line.

    Returns a fault and its position, the index of the last separator read, and the new count of features.
    """
    start, end = i64(separators[index]) + 1, i64(separators[index + 1])
    index += 1
    seed, scale, nameless = hash_namespace(hashing, text, start, end), 1.0, 0
    note[_SEED], note[_NAME_START], note[_NAME_END], note[_FIRST_FEATURE] = seed, start, end, count
    if text[end] == COLON:
        index += 1
        scale = _number(text, end + 1, i64(separators[index]))
        if start == end or not abs(scale) <= LARGEST_FLOAT32 or text[separators[index]] == COLON:
            return _SCALE, start, index, count
        end = i64(separators[index])

    byte = text[end]
    while is_blank(byte):
        index += 1
        start, end = end + 1, i64(separators[u64(index)])
        byte = text[u64(end)]
        feature = begin_name(hashing, text, start, end, seed)
        value = f32(scale)
        note_span(out.spans, count, start, end)
        if byte == COLON:
            colon = end
            while byte == COLON:  # only a string, such as a URL, may hold further colons
                index += 1
                end = i64(separators[u64(index)])
                byte = text[u64(end)]
            number = _number(text, colon + 1, end)
            if abs(number * scale) <= LARGEST_FLOAT32:
                value = f32(number * scale)
                if start == colon:
                    feature = begin_nameless(hashing, nameless, seed)
                    note_span(out.spans, count, nameless, NAMELESS)
                    nameless += 1
            else:
                fault = _fault_unless_string(text, colon + 1, end, number)
                if fault != FINE:
                    return fault, start, index, count
                name = end_name(hashing, feature[0], feature[1], feature[2])
                feature, value = begin_name(hashing, text, colon + 1, end, name), f32(1)
                note_span(out.spans, count, start, end)
        elif start == end:
            continue
        _put(out, unended, ended, count, feature, value)
        count += value != 0
    return (FINE if byte == BAR or ends_line(text, end) else _CONTROL), start, index, count


@inline
def _number(text: U8, start: int, end: int) -> float:
    number = whole_token_number(text, start, end)
    return _hexadecimal(text, start, end) if math.isnan(number) else number


@outline
def _hexadecimal(text: U8, start: int, end: int) -> float:
    if end - start < 3 or text[start] != ZERO or text[start + 1] | LOWER_CASE != _LOWER_X:
        return math.nan
    value = 0.0
    for at in range(start + 2, end):
        letter = i64(text[at] | LOWER_CASE) - _LOWER_A
        if not (is_digit(text[at]) or 0 <= letter < 6):
            return math.nan
        value = 16 * value + f64(i64(text[at]) - ZERO if is_digit(text[at]) else 10 + letter)
    return value


@outline
def _fault_unless_string(text: U8, start: int, end: int, number: float) -> int:
    if start == end:
        return _NO_VALUE
    if not math.isnan(number):
        return _HUGE
    first = text[start]
    numeric = is_digit(first) | (first == PLUS) | (first == MINUS) | (first == POINT)
    return _VALUE if numeric or folded_word(text, start, end) == _NAN or spells_infinity(text, start, end) else FINE
