"""Free text as a bag of lower-cased words, with punctuation as words of its own, scaled to unit length."""

import functools
import math
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hashlearn.arrays import I32, I64, U8, U32, U64, recycled
from hashlearn.hashing import hash_bytes, hash_integer
from hashlearn.native.intrinsics import PADDING, bytes_up_to, choose, load_word, store_word
from hashlearn.native.jit import f32, i64, inline, kernel, outline, u32, u64
from hashlearn.read.cells import is_missing
from hashlearn.read.chunks import SPACE, append_positions, first_bits
from hashlearn.read.numbers import LOWER_CASE
from hashlearn.read.rows import Strings
from hashlearn.read.scalars import Features

_TABLE_SIZE = 0x20000  # beyond lie only rare ideographs and private characters, each a word of its own
_ALONE = 1 << 24  # marks a character that is a word by itself
# Scripts that put no spaces between words: Thai, Lao, Myanmar, Khmer, kana and ideographs.
_UNSPACED = ((0x0E00, 0x0F00), (0x1000, 0x10A0), (0x1780, 0x1800), (0x2E80, 0xA000), (0xF900, 0xFB00), (0xFF66, 0xFFA0))
_FURTHER_BYTES = 0x3211 << 48  # of a character, by the upper half of its first
_SHORTEST_CHARACTER_GRAM = 3
WHOLE_WORDS = 0xFFFFFFFF
_LOG_COUNTS = (1 + np.log(np.arange(1, 257))).astype(np.float32)
_NO_TABLE = np.zeros(0, np.uint64)
_NO_GROUPS = np.zeros(0, np.int32)


class Grams(NamedTuple):
    seed: int
    words: int  # the longest word n-gram
    characters: int  # the longest character n-gram, or 0

    @property
    def per_byte(self) -> int:
        """The most tokens that a byte of text can give."""
        return self.words + 3 * self.characters


class Work(NamedTuple):
    folded: U8
    starts: U32
    ends: U32
    tokens: U32
    seen: I32  # open addressing: where in the output each hash stands
    spans: U32 | None  # if wanted, each token's start and end in `folded`; and its word, or WHOLE_WORDS


@functools.cache
def character_table() -> U64:
    """For each code point the `_spelling` of its lower case, or of a space."""
    characters = np.arange(_TABLE_SIZE, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
    characters = characters.replace("İ", "I").replace("Σ", "σ").replace("ς", "σ")
    table = np.frombuffer(characters.lower().encode("utf-32-le", "surrogatepass"), np.uint32).copy()
    classes = np.frombuffer("".join(map(unicodedata.category, characters)).encode(), np.uint8)[::2]
    table[~np.isin(classes, list(b"LMN"))] |= _ALONE
    for first, end in _UNSPACED:
        table[first:end] |= _ALONE
    table[classes == ord("Z")] = SPACE
    table[0xFF01:0xFF5F] = table[0x21:0x7F]  # full-width ASCII
    table[list(map(ord, "‘’“”–—"))] = table[list(b"''\"\"--")]  # what word processors put in place of ASCII
    table[[0x85, 0x200B, 0xFE0F, 0xFEFF]] = SPACE
    table[:0x80] &= _ALONE - 1  # ASCII marks are told from words later
    _spell_all(table, spellings := np.empty(_TABLE_SIZE, np.uint64))
    return spellings


@outline
def _spelling(entry: int) -> int:
    """The bytes of its UTF-8, between spaces if it stands alone; and in the top byte, their number."""
    point = entry & (_ALONE - 1)
    size = 1 if point < 0x80 else 2 if point < 0x800 else 3 if point < 0x10000 else 4
    word = point if size == 1 else (0xF00 >> size) & 0xFF | point >> 6 * (size - 1)
    for step in range(1, size):
        word |= (0x80 | (point >> 6 * (size - 1 - step)) & 0x3F) << 8 * step
    if entry >= _ALONE:
        word, size = (word | SPACE << 8 * size) << 8 | SPACE, size + 2
    return word | size << 56


@kernel
def _spell_all(entries: U32, spellings: U64) -> None:
    for at in range(len(entries)):
        spellings[at] = _spelling(i64(entries[at]))


def room_for(strings: Strings, grams: Grams, with_spans: bool = False) -> Work:
    return room_for_bytes(int((strings.ends - strings.starts).max(initial=0)), grams, with_spans)


def room_for_bytes(length: int, grams: Grams, with_spans: bool = False) -> Work:
    longest = length + 2
    tokens = longest * grams.per_byte
    return Work(
        recycled(2 * longest + 2 * PADDING, np.uint8),
        recycled(longest + PADDING, np.uint32),
        recycled(longest + PADDING, np.uint32),
        recycled(tokens, np.uint32),
        recycled(4 * tokens, np.int32),
        recycled(3 * tokens, np.uint32).reshape(-1, 3) if with_spans else None,
    )


def with_characters(tokenise: Callable[[U64], bool]) -> None:
    """The table of characters takes a while to make, so try without it first."""
    if not tokenise(_NO_TABLE):
        tokenise(character_table())


def bag_of_words(strings: Strings, grams: Grams) -> Features:
    lengths, work = strings.ends - strings.starts, room_for(strings, grams)
    room = (int(lengths.sum()) + len(lengths)) * grams.per_byte
    bag = Features(
        np.zeros(len(lengths) + 1, np.int64), recycled(room, np.uint32), recycled(room, np.float32), _NO_GROUPS
    )
    with_characters(lambda characters: _tokenise(strings, grams, characters, work, bag))
    return bag


@kernel
def _tokenise(strings: Strings, grams: Grams, characters: U64, work: Work, out: Features) -> bool:
    for row in range(len(strings.starts)):
        tokens = find_tokens(strings, row, grams, characters, work)
        if tokens == 0:
            return False
        out.starts[row + 1] = count_tokens(work.tokens[:tokens], work.seen, out, out.starts[row])
    return True


@inline
def find_tokens(strings: Strings, row: int, grams: Grams, characters: U64, work: Work) -> int:
    """How many it left in `work.tokens`: none on meeting text outside ASCII without the table of `characters`."""
    start, end = strings.starts[row], strings.ends[row]
    length = 0 if is_missing(strings.text, start, end) else end - start
    if not _fold_ascii(strings.text[start : start + length], work.folded[1:]):
        if len(characters) == 0:
            return 0
        length = _fold_unicode(strings.text, start, end, characters, work.folded[1:])
    work.folded[0] = work.folded[length + 1] = SPACE
    return _hash_tokens(_find_words(work.folded, length + 2, work.starts, work.ends), grams, work)


@inline
def _note(spans: U32 | None, token: int, start: int, end: int, word: int) -> None:
    if spans is not None:
        spans[token, 0], spans[token, 1], spans[token, 2] = start, end, word


@inline
def _fold_ascii(text: U8, folded: U8) -> bool:
    highest = np.uint8(0)
    for at in range(len(text)):
        byte = text[at]
        folded[at] = byte | LOWER_CASE if np.uint8(byte - 65) < 26 else byte
        highest = np.uint8(highest | byte)
    return bool(highest < 128)


@outline
def _fold_unicode(text: U8, at: int, end: int, characters: U64, folded: U8) -> int:
    """Lower the case, and put spaces round what stands alone. Every byte above 127 is then part of a word."""
    length = 0
    while at < end:
        word = i64(load_word(text, at))
        lead = word & 0xFF
        size = min(1 + (_FURTHER_BYTES >> (lead >> 4 << 2) & 3), end - at)
        point = (lead & 0x7F >> size) << 18 | (word & 0x3F00) << 4 | word >> 10 & 0xFC0 | word >> 24 & 0x3F
        point = choose(size > 1, point >> 6 * (4 - size), choose(lead < 0x80, lead, SPACE))  # the last is no UTF-8
        spelling = i64(characters[u64(point)]) if point < _TABLE_SIZE else _spelling(point | _ALONE)
        store_word(folded, length, spelling)
        at, length = at + size, length + (spelling >> 56)
    return length


@inline
def _between(text: U8, at: int, low: int, high: int) -> int:
    return bytes_up_to(text, at, high) & ~bytes_up_to(text, at, low - 1)


@inline
def _find_words(text: U8, length: int, starts: U32, ends: U32) -> int:
    started = ended = 0
    last_letter = last_mark = u64(0)
    for at in range(0, length, 64):
        inside = first_bits(length - at)
        letters = (_between(text, at, 97, 122) | _between(text, at, 48, 57) | _between(text, at, 128, 255)) & inside
        marks = _between(text, at, SPACE + 1, 126) & ~letters & inside
        after_letter, after_mark = letters << u64(1) | last_letter, marks << u64(1) | last_mark
        started = append_positions(letters & ~after_letter | marks, at, starts, started)
        ended = append_positions(after_letter & ~letters | after_mark, at, ends, ended)
        last_letter, last_mark = letters >> u64(63), marks >> u64(63)
    return started


@inline
def _hash_tokens(words: int, grams: Grams, work: Work) -> int:
    tokens = work.tokens
    for word in range(words):
        tokens[word] = hash_bytes(work.folded, i64(work.starts[word]), i64(work.ends[word]), grams.seed)
        _note(work.spans, word, work.starts[word], work.ends[word], WHOLE_WORDS)
    count, shorter = words, 0
    for size in range(2, grams.words + 1):  # an n-gram is its last word, seeded by the n-gram before it
        for word in range(words - size + 1):
            tokens[count + word] = hash_integer(tokens[word + size - 1], tokens[shorter + word])
            _note(work.spans, count + word, work.starts[word], work.ends[word + size - 1], WHOLE_WORDS)
        count, shorter = count + max(words - size + 1, 0), count
    if grams.characters:
        for word in range(words):
            count = _character_grams(work, word, grams, count)
    if count == 0:
        tokens[0], count = grams.seed, 1  # no text is a value of its own
        _note(work.spans, 0, 0, 0, WHOLE_WORDS)
    return count


@outline
def _character_grams(work: Work, word: int, grams: Grams, count: int) -> int:
    """The runs of characters in a word with a space on each side."""
    text, start, end = work.folded, i64(work.starts[word]), i64(work.ends[word])
    before, after = text[start - 1], text[end]
    text[start - 1] = text[end] = SPACE
    for first in range(start - 1, end):
        size, at = 0, first
        while text[first] & 0xC0 != 0x80 and size < grams.characters and at <= end:
            at += 1
            while at <= end and text[at] & 0xC0 == 0x80:
                at += 1
            size += 1
            if size >= min(_SHORTEST_CHARACTER_GRAM, grams.characters):
                work.tokens[count] = hash_bytes(text, first, at, u32(grams.seed + 1))
                _note(work.spans, count, first, at, word)
                count += 1
    text[start - 1], text[end] = before, after
    return count


@inline
def count_tokens(tokens: U32, seen: I32, out: Features, first: int) -> int:
    """Append each distinct token with the value 1 + ln(count), scaled so that the squares add up to 1."""
    size = 4
    while size < 2 * len(tokens):
        size *= 2
    for at in range(size):
        seen[at] = -1
    hashes, values, distinct = out.hashes[first:], out.values[first:], 0
    for token in tokens:
        probe = u64(token) & u64(size - 1)
        while (seen[probe] >= 0) & (hashes[u64(max(seen[probe], 0))] != token):
            probe = (probe + u64(1)) & u64(size - 1)
        new = seen[probe] < 0  # a coin toss, so nothing below branches on it
        at = u64(distinct if new else seen[probe])
        seen[probe], hashes[at], values[at] = at, token, (f32(0) if new else values[at]) + f32(1)
        distinct += new
    squares = 0.0
    for at in range(distinct):
        values[at] = _LOG_COUNTS[u64(values[at]) - u64(1)] if values[at] <= 256 else 1 + math.log(values[at])
        squares += values[at] ** 2
    for at in range(distinct):
        values[at] *= f32(1 / math.sqrt(squares))
    return first + distinct


def bag_of_items(starts: I64, codes: U32) -> Features:
    return Features(starts, codes, np.ones(len(codes), np.float32), _NO_GROUPS)
