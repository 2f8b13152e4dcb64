"""A stream of data as pieces: found one after another, cheaply, and then parsed by any thread."""

import functools
import os
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from typing import Any, NamedTuple, Protocol

from hashlearn.arrays import U8
from hashlearn.errors import InputError
from hashlearn.read.chunks import Chunk, Chunker, after_last_line
from hashlearn.read.files import ByteStream, File, find_files
from hashlearn.read.guess import guess_format
from hashlearn.read.numbers import COMMA
from hashlearn.read.rows import Rows
from hashlearn.read.small_files import Run
from hashlearn.read.spans import chunks_of_span
from hashlearn.read.table import Needs, Table
from hashlearn.settings import Reading, option

FORMAT_OF_SUFFIX = {
    **dict.fromkeys((".svm", ".libsvm", ".svmlight"), "libsvm"),
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    ".vw": "vw",
    ".csv": "csv",
    ".tsv": "tsv",
}
_KIND_OF_FORMAT = {"vw": "vw", "libsvm": "indexed"}
_OPENING_BYTES, _OPENING_LINES = 1 << 20, 20


class Piece(NamedTuple):
    kind: str  # a key of the encoder's INPUT_NAMES
    source: str
    parse: Callable[[], Rows | Table]


_Pieces = Generator[Piece, None, Run | None]
_Opened = tuple[Run, Iterator[Chunk], bool]  # how to read a file, its chunks, and whether small files may join on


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
        run: Run | None = None
        for file in self.files:
            is_taken = run is not None and run.takes(file)
            if run and (run.is_full or not is_taken):
                yield from _pieces(run, run.drain())
            if not is_taken:
                with closing(ByteStream(file, self.reading.encoding)) as stream:
                    run = yield from self._pieces_of(file, stream, needs, threads)
        if run:
            yield from _pieces(run, run.drain())

    def _pieces_of(self, file: File, stream: ByteStream, needs: Needs, threads: int) -> _Pieces:
        """Each format imports its own reader, so that none pays for the start-up of another."""
        named = self.reading.format or FORMAT_OF_SUFFIX.get(file.suffix)
        if named == "parquet":
            form = named
        elif (chunker := Chunker(stream)).is_blank():
            return None
        else:
            form = named or guess_format(chunker.opening(_OPENING_BYTES, _OPENING_LINES), file.name, needs)
        if form == "parquet":
            from hashlearn.read.parquet import parquet_pieces

            yield from (Piece("table", file.name, parse) for parse in parquet_pieces(file, needs, threads))
            return None
        read_as = {"jsonl": self._jsonl, "csv": self._delimited, "tsv": self._delimited}.get(form, self._sparse)
        run, chunks, may_go_on = read_as(chunker, file, form, needs)
        yield from _pieces(run, chunks)
        return run if may_go_on and named and not self.reading.encoding else None

    def _jsonl(self, chunker: Chunker, file: File, form: str, needs: Needs) -> _Opened:
        from hashlearn.read.jsonl import read_jsonl

        read = self._reader(read_jsonl, decimal_comma=self.reading.decimal == "comma")
        return Run(file.suffix, "table", read), _chunks(chunker, file), False

    def _delimited(self, chunker: Chunker, file: File, form: str, needs: Needs) -> _Opened:
        from hashlearn.read.delimited import after_last_record, read_delimited
        from hashlearn.read.dialect import sniff

        opening = chunker.opening(16 * _OPENING_BYTES, _OPENING_LINES)
        if len(opening) == 16 * _OPENING_BYTES and b"\n" not in opening and b"\r" not in opening:
            raise InputError(f"{file.name}, line 1: a table's first row is longer than the limit of 16 MB")
        dialect = sniff(opening, file.name, form == "tsv", self.reading, needs)
        chunker.skip(dialect.preamble)
        between_quotes = None if dialect.loose_quotes else dialect.delimiter
        chunks = _chunks(chunker, file, functools.partial(after_last_record, dialect), between_quotes)
        header, doubtful = opening[: dialect.preamble], b'"' if dialect.delimiter == COMMA else b'",'
        run = Run(file.suffix, "table", self._reader(read_delimited, dialect=dialect), header, doubtful)
        return run, chunks, header.endswith(b"\n") and len(dialect.names) > 1 and dialect.decimal_mark != COMMA

    def _sparse(self, chunker: Chunker, file: File, form: str, needs: Needs) -> _Opened:
        from hashlearn.read.libsvm import read_libsvm
        from hashlearn.read.vw import read_vw

        for name in "no_header", "delimiter", "decimal", "dates":
            if getattr(self.reading, name):
                raise InputError(f"{option(name)} is for tables, and {file.name} is not one; see --format")
        read: Any = functools.partial(read_vw, hashing=needs.hashing) if form == "vw" else read_libsvm
        read = self._reader(read, with_groups=needs.groups, with_origins=needs.origins)
        return Run(file.suffix, _KIND_OF_FORMAT[form], read), _chunks(chunker, file), True

    def _reader(self, read: Callable[..., Rows | Table], **details: Any) -> Callable[[Chunk], Rows | Table]:
        return functools.partial(read, skip_bad_rows=self.reading.skip_bad_rows, **details)


def _pieces(run: Run, chunks: Iterable[Chunk]) -> Iterator[Piece]:
    return (Piece(run.kind, chunk.source, functools.partial(run.read, chunk)) for chunk in chunks)


def _chunks(
    chunker: Chunker, file: File, after_last: Callable[[U8, int], int] = after_last_line, delimiter: int | None = None
) -> Iterator[Chunk]:
    return chunks_of_span(file, chunker, after_last, delimiter) if file.span else chunker.chunks(after_last)
