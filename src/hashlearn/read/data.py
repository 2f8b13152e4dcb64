"""A stream of data as pieces: found one after another, cheaply, and then parsed by any thread."""

import functools
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from typing import Any, NamedTuple, Protocol

from hashlearn.arrays import U8
from hashlearn.errors import InputError
from hashlearn.read.chunks import Chunk, Chunker, after_last_line
from hashlearn.read.files import ByteStream, File, find_files
from hashlearn.read.guess import guess_format
from hashlearn.read.rows import Rows
from hashlearn.read.spans import chunks_of_span
from hashlearn.read.table import Needs, Table
from hashlearn.settings import Reading, option

_FORMAT_OF_SUFFIX = {
    **dict.fromkeys((".svm", ".libsvm", ".svmlight"), "libsvm"),
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    ".vw": "vw",
    ".csv": "csv",
    ".tsv": "tsv",
}
_KIND_OF_FORMAT = {"vw": "vw", "libsvm": "indexed"}
_OPENING_BYTES, _OPENING_LINES = 1 << 20, 20

Parsers = Iterable[Callable[[], Rows | Table]]


class Piece(NamedTuple):
    kind: str  # a key of the encoder's INPUT_NAMES
    source: str
    parse: Callable[[], Rows | Table]


class Data(Protocol):
    name: str
    size: int | None  # in the units of `Rows.size`, if known
    may_stall: bool
    reading: Reading

    def pieces(self, needs: Needs, threads: int) -> Iterator[Piece]: ...


class Files:
    """Files, folders, globs, or `-` for standard input."""

    def __init__(self, patterns: Iterable[str | os.PathLike[str]], reading: Reading) -> None:
        self.files = find_files(patterns)
        if not self.files:
            raise InputError("no data was given")
        self.reading = reading
        self.name = self.files[0].name + (f" and {len(self.files) - 1:,} more" if len(self.files) > 1 else "")
        sizes = [file.size for file in self.files]
        self.may_stall = None in sizes
        self.size = None if self.may_stall else sum(size or 0 for size in sizes)

    def pieces(self, needs: Needs, threads: int) -> Iterator[Piece]:
        for file in self.files:
            with closing(ByteStream(file, self.reading.encoding)) as stream:
                yield from self._pieces_of(file, stream, needs, threads)

    def _pieces_of(self, file: File, stream: ByteStream, needs: Needs, threads: int) -> Iterator[Piece]:
        form = self.reading.format or _FORMAT_OF_SUFFIX.get(file.suffix)
        if form != "parquet":
            chunker = Chunker(stream)
            if chunker.is_blank():
                return
            form = form or guess_format(chunker.opening(_OPENING_BYTES, _OPENING_LINES), file.name, needs)
        # Each format imports its own reader, so that none pays for the start-up of another.
        parsers: Parsers
        if form == "parquet":
            from hashlearn.read.parquet import parquet_pieces

            parsers = parquet_pieces(file, needs, threads)
        elif form == "jsonl":
            from hashlearn.read.jsonl import read_jsonl

            parsers = self._parsers(read_jsonl, _chunks(chunker, file))
        elif form in ("csv", "tsv"):
            parsers = self._delimited(chunker, file, form, needs)
        else:
            parsers = self._sparse(chunker, file, form, needs)
        yield from (Piece(_KIND_OF_FORMAT.get(form, "table"), file.name, parse) for parse in parsers)

    def _delimited(self, chunker: Chunker, file: File, form: str, needs: Needs) -> Parsers:
        from hashlearn.read.delimited import after_last_record, read_delimited
        from hashlearn.read.dialect import sniff

        opening = chunker.opening(16 * _OPENING_BYTES, _OPENING_LINES)
        if len(opening) == 16 * _OPENING_BYTES and b"\n" not in opening and b"\r" not in opening:
            raise InputError(f"{file.name}, line 1: a table's first row is longer than the limit of 16 MB")
        dialect = sniff(opening, file.name, form == "tsv", self.reading, needs)
        chunker.skip(dialect.preamble)
        between_quotes = None if dialect.loose_quotes else dialect.delimiter
        chunks = _chunks(chunker, file, functools.partial(after_last_record, dialect), between_quotes)
        return self._parsers(read_delimited, chunks, dialect=dialect)

    def _sparse(self, chunker: Chunker, file: File, form: str, needs: Needs) -> Parsers:
        from hashlearn.read.libsvm import read_libsvm
        from hashlearn.read.vw import read_vw

        for name in "no_header", "delimiter", "decimal", "dates":
            if getattr(self.reading, name):
                raise InputError(f"{option(name)} is for tables, and {file.name} is not one; see --format")
        read: Any = functools.partial(read_vw, hashing=needs.hashing) if form == "vw" else read_libsvm
        return self._parsers(read, _chunks(chunker, file), with_groups=needs.groups, with_origins=needs.origins)

    def _parsers(self, read: Callable[..., Rows | Table], chunks: Iterable[Chunk], **details: Any) -> Parsers:
        return (functools.partial(read, chunk, skip_bad_rows=self.reading.skip_bad_rows, **details) for chunk in chunks)


def _chunks(
    chunker: Chunker, file: File, after_last: Callable[[U8, int], int] = after_last_line, delimiter: int | None = None
) -> Iterator[Chunk]:
    return chunks_of_span(file, chunker, after_last, delimiter) if file.span else chunker.chunks(after_last)
