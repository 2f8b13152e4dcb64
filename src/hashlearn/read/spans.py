"""Reading part of a large text file. Neighbouring parts agree on where they meet, so each record is in just one."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path

from hashlearn.arrays import U8
from hashlearn.read.chunks import Chunk, Chunker
from hashlearn.read.files import ByteStream, File
from hashlearn.read.table import padded

_WINDOW = 1 << 20
# Counting the lines before a part would mean reading them, so that waits until a message needs it.
_FROM_BYTE = " [from byte {}]"
_COUNTED_FROM_BYTE = r" \[from byte (\d+)\](?:, line (\d+))?"


def chunks_of_span(
    file: File, opened: Chunker, after_last_record: Callable[[U8, int], int], delimiter: int | None
) -> Iterator[Chunk]:
    """`opened` stands at the file's first record. With a `delimiter`, a quoted cell may hold line ends."""
    assert file.span is not None
    first, line = opened.skipped, opened.line
    start, stop = (_boundary(file, at, first, after_last_record, delimiter) for at in file.span)
    with closing(ByteStream(file, span=(start, stop))) as stream:
        source, line = (file.name, line) if start == first else (file.name + _FROM_BYTE.format(start), 1)
        yield from Chunker(stream, source, line).chunks(after_last_record)


def _boundary(
    file: File, at: int, first: int, after_last_record: Callable[[U8, int], int], delimiter: int | None
) -> int:
    """The end of the last record that ends by `at`."""
    if at <= first or at >= (file.size or 0):
        return max(at, first)
    with Path(file.name).open("rb") as text:
        start = text.seek(max(at - _WINDOW, first))
        window = text.read(at - start)
    known = 0 if start == first or delimiter is None else _outside_quotes(window, bytes([delimiter]))
    length = 0 if known is None else after_last_record(padded(window[known:]), len(window) - known)
    if length or start == first:
        return start + (known or 0) + length
    with closing(ByteStream(file, span=(first, file.size or 0))) as stream:  # slow, but sure
        for chunk in Chunker(stream).chunks(after_last_record):
            if first + chunk.length > at:
                return first + after_last_record(padded(chunk.text[: at - first].tobytes()), at - first)
            first += chunk.length
    return first


def _outside_quotes(window: bytes, delimiter: bytes) -> int | None:
    """A place in no quoted cell: a quote that closed one would have the end of the cell after it."""
    escaped, whole_lines = re.escape(delimiter), window[window.find(b"\n") + 1 : window.rfind(b"\n")]
    if opening := re.search(rb'[%b\n] *(") *[^%b" \r\n]' % (escaped, escaped), window):
        return opening.start(1)
    # With no quotes but those of empty cells, this is either rows or the inside of a huge cell. Rows have one width.
    widths = {line.count(delimiter) for line in whole_lines.split(b"\n") if line.strip()}
    is_rows = len(widths) == 1 and widths != {0} and b'"' not in whole_lines.replace(b'""', b"")
    return window.find(b"\n") + 1 if is_rows else None


def with_true_lines(message: str, files: Iterable[File]) -> str:
    """Count the lines that a message names from the start of their file."""

    def from_start(found: re.Match[str]) -> str:
        if found[3] is None:
            return found[1]
        with closing(ByteStream(File(Path(found[1])), span=(0, int(found[2])))) as before:
            return f"{found[1]}, line {sum(chunk.lines for chunk in Chunker(before).chunks()) + int(found[3])}"

    for name in {file.name for file in files if file.name in message}:
        message = re.sub(f"({re.escape(name)}){_COUNTED_FROM_BYTE}", from_start, message)
    return message
