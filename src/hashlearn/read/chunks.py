"""Cutting a stream of text into chunks of whole records, which threads can then parse independently."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from hashlearn.arrays import U8, U32, recycled
from hashlearn.errors import InputError
from hashlearn.native.intrinsics import PADDING, bytes_equal, bytes_up_to, count_ones, trailing_zeros
from hashlearn.native.jit import i64, inline, kernel, u64
from hashlearn.read.files import ByteStream

CHUNK_BYTES = (1 << 21) - 2 * PADDING
MAX_RECORD_BYTES = 1 << 28
TAB, NEWLINE, RETURN, SPACE = b"\t\n\r "
NOT_UTF8 = "the text is not UTF-8; name its --encoding, such as cp1252"
_UTF16 = re.compile(rb"\xff\xfe|\xfe\xff|([ -~]\0){2}|(\0[ -~]){2}")
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


@dataclass(slots=True)
class Chunk:
    text: U8  # `length` bytes that end in a newline, then zero padding
    length: int
    lines: int
    source: str
    first_line: int
    size: int  # bytes of the file on disk

    def place(self, position: int) -> str:
        return f"{self.source}, line {self.first_line + count_lines(self.text, position)}"

    def check_utf8(self) -> None:
        if _is_utf8(self.text, self.length):
            return
        try:  # to find the place
            str(self.text[: self.length].data, "utf-8")
        except UnicodeDecodeError as error:
            raise InputError(f"{self.place(error.start)}: {NOT_UTF8}") from None

    def decoded(self, start: int, end: int) -> str:
        return self.text[start:end].tobytes().decode(errors="replace")


@inline
def first_bits(count: int) -> int:
    """A mask that keeps, of the 64 bytes from some position, only the `count` that are left of the text."""
    return ~u64(0) if count >= 64 else (u64(1) << u64(count)) - u64(1)


@inline
def append_positions(mask: int, base: int, positions: U32, count: int) -> int:
    """Append `base + i` for each set bit i. Writes in twelves, so as not to branch on each, and may overshoot."""
    after = count + count_ones(mask)
    while True:
        for step in range(12):
            positions[u64(count + step)] = base + trailing_zeros(mask)
            mask &= mask - u64(1)
        count += 12
        if count >= after:
            return after


@inline
def find_byte(text: U8, at: int, length: int, byte: int) -> int:
    while at < length:
        mask = bytes_equal(text, at, byte)
        if mask:
            return min(at + trailing_zeros(mask), length)
        at += 64
    return length


@kernel
def count_lines(text: U8, length: int) -> int:
    lines = 0
    for at in range(0, length, 64):
        lines += count_ones(bytes_equal(text, at, NEWLINE) & first_bits(length - at))
    return lines


@kernel
def _is_utf8(text: U8, length: int) -> bool:
    """Each first byte has its further ones, and there are no others. Table 3-7 of the Unicode standard."""
    wrong, unclaimed = u64(0), 0
    for at in range(0, length, 61):  # so that a character which starts in one stretch ends within its masks
        inside = first_bits(min(length - at, 61))
        is_ascii, to_8f = bytes_up_to(text, at, 0x7F), bytes_up_to(text, at, 0x8F)
        to_9f, to_bf = bytes_up_to(text, at, 0x9F), bytes_up_to(text, at, 0xBF)
        further, two = to_bf & ~is_ascii, ~to_bf & inside
        three, four = ~bytes_up_to(text, at, 0xDF) & inside, ~bytes_up_to(text, at, 0xEF) & inside
        claimed = two << u64(1) | three << u64(2) | four << u64(3)
        unclaimed += i64(count_ones(further & inside)) - i64(count_ones(claimed))
        too_low = bytes_equal(text, at, 0xE0) & to_9f >> u64(1) | bytes_equal(text, at, 0xF0) & to_8f >> u64(1)
        too_high = bytes_equal(text, at, 0xED) & ~to_9f >> u64(1) | bytes_equal(text, at, 0xF4) & ~to_8f >> u64(1)
        never = bytes_up_to(text, at, 0xC1) | ~bytes_up_to(text, at, 0xF4)
        wrong |= claimed & ~further | two & (too_low | too_high | never)
    return wrong == 0 and unclaimed == 0


@kernel
def after_last_line(text: U8, length: int) -> int:
    while length > 0 and text[length - 1] != NEWLINE:
        length -= 1
    return length


class Chunker:
    """Reads a stream once. Its opening can be looked at first, to tell the format."""

    def __init__(self, stream: ByteStream, source: str | None = None, line: int = 1) -> None:
        self._stream, self._source = stream, source or stream.file.name
        self.line, self.skipped = line, 0  # where the next chunk starts; the bytes before the first
        self._ended = False
        self._buffer = recycled(0, np.uint8)
        self._filled = 0
        self._read_more()
        if stream.starts_midway:
            return
        if self.opening(3) == _BYTE_ORDER_MARK:
            self.skip(3)
        if _UTF16.match(self.opening(4)):
            raise InputError(f"{stream.file.name}, line 1: the text is UTF-16, not UTF-8; say --encoding utf-16")

    def opening(self, limit: int, lines: int = 0) -> bytes:
        """Up to `limit` bytes, once that many `lines` have arrived or the stream has ended."""
        while (
            not self._ended
            and self._filled < min(limit, MAX_RECORD_BYTES)
            and count_lines(self._buffer, self._filled) < lines
        ):
            self._read_more()
        return self._buffer[: min(limit, self._filled)].tobytes()

    def is_blank(self) -> bool:
        return not self.opening(CHUNK_BYTES, lines=1).strip() and self._ended and self._filled < CHUNK_BYTES

    def skip(self, count: int) -> None:
        self.line, self.skipped = self.line + count_lines(self._buffer, count), self.skipped + count
        self._buffer, self._filled = self._buffer[count:], self._filled - count

    def chunks(self, after_last_record: Callable[[U8, int], int] = after_last_line) -> Iterator[Chunk]:
        while self._filled or not self._ended:
            if self._ended and self._buffer[self._filled - 1] != NEWLINE:
                self._buffer[self._filled] = NEWLINE
                self._filled += 1
            length = self._filled if self._ended else after_last_record(self._buffer, self._filled)
            if length:
                yield self._cut(length)
            elif self._filled >= MAX_RECORD_BYTES:
                raise InputError(
                    f"{self._source}, line {self.line}: the row is longer than the limit of "
                    f"{MAX_RECORD_BYTES >> 20} MB; is a quote left open, or is this not a text file?"
                )
            if not self._ended:
                self._read_more()

    def _cut(self, length: int) -> Chunk:
        text = self._buffer[: length + PADDING]
        self._buffer, self._filled = self._buffer[length : self._filled].copy(), self._filled - length
        text[length:] = 0
        chunk = Chunk(text, length, count_lines(text, length), self._source, self.line, 0)
        chunk.size = self._stream.advance()
        self.line += chunk.lines
        return chunk

    def _read_more(self) -> None:
        room = max(CHUNK_BYTES, 2 * self._filled)
        buffer = recycled(room + 1 + PADDING, np.uint8)
        buffer[: self._filled] = self._buffer[: self._filled]
        self._buffer = buffer
        while self._filled < room:
            count = self._stream.read_into(buffer[self._filled : room].data)
            self._filled += count
            self._ended = count == 0
            if self._ended or not self._stream.has_more_ready():
                break
        buffer[self._filled : self._filled + 1 + PADDING] = 0
