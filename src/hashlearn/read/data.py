"""A stream of data as pieces: found one after another, cheaply, and then parsed by any thread."""

import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from typing import NamedTuple, Protocol

from hashlearn.errors import InputError
from hashlearn.read.chunks import Chunker
from hashlearn.read.files import ByteStream, File, find_files
from hashlearn.read.rows import Rows
from hashlearn.read.table import Needs, Table
from hashlearn.settings import Reading

_FORMAT_OF_SUFFIX = {
    **dict.fromkeys((".svm", ".libsvm", ".svmlight"), "libsvm"),
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    ".vw": "vw",
    ".csv": "csv",
    ".tsv": "tsv",
}
_LIBSVM_LINE = re.compile(rb"\s*[^\s:|]*(\s+\w+:[^\s|]+)+\s*(#.*)?")
_VW_LINE = re.compile(rb"[-+.\deE \t]*(?:(?<![^ \t])[^\s|,;]+ *)?\|")
_OPENING_BYTES = 1 << 20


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
        # Each format imports its own reader, so that none pays for the start-up of another.
        form = self.reading.format or _FORMAT_OF_SUFFIX.get(file.suffix)
        if form != "parquet":
            chunker = Chunker(stream)
            if chunker.is_blank():
                return
            form = form or _guess_format(chunker.opening(_OPENING_BYTES, lines=20))
        skip = self.reading.skip_bad_rows
        parsers: Iterable[Callable[[], Rows | Table]]
        if form == "parquet":
            from hashlearn.read.parquet import parquet_pieces

            parsers = parquet_pieces(file, needs, threads)
        elif form == "jsonl":
            from hashlearn.read.jsonl import read_jsonl

            parsers = (functools.partial(read_jsonl, chunk, skip_bad_rows=skip) for chunk in chunker.chunks())
        elif form in ("csv", "tsv"):
            from hashlearn.read.delimited import after_last_record, read_delimited
            from hashlearn.read.dialect import sniff

            dialect = sniff(
                chunker.opening(16 * _OPENING_BYTES, lines=20), file.name, form == "tsv", self.reading, needs
            )
            chunker.skip(dialect.preamble)
            chunks = chunker.chunks(functools.partial(after_last_record, dialect))
            parsers = (functools.partial(read_delimited, chunk, dialect, skip_bad_rows=skip) for chunk in chunks)
        else:
            from hashlearn.read.libsvm import read_libsvm
            from hashlearn.read.vw import read_vw

            self._refuse_table_options(file)
            read = read_vw if form == "vw" else read_libsvm
            parsers = (
                functools.partial(read, chunk, with_groups=needs.groups, skip_bad_rows=skip)
                for chunk in chunker.chunks()
            )
        kind = {"vw": "vw", "libsvm": "indexed"}.get(form, "table")
        yield from (Piece(kind, file.name, parse) for parse in parsers)

    def _refuse_table_options(self, file: File) -> None:
        for name in "no_header", "delimiter", "decimal", "dates":
            if getattr(self.reading, name):
                raise InputError(f"--{name.replace('_', '-')} is for tables, and {file.name} is not one; see --format")


def _guess_format(opening: bytes) -> str:
    if opening.startswith(b"PAR1"):
        return "parquet"
    lines = [line[:2000] for line in opening.split(b"\n", 50)[:50] if line.strip() and not line.startswith(b"#")]
    if lines and lines[0].lstrip().startswith(b"{"):
        return "jsonl"
    # A table with bars between its cells has as many in each line, and they touch what follows and precedes them.
    bars = {line.count(b"|") for line in lines}
    is_table = len(bars) == 1 and not any(re.search(rb"(^|\s)\||\|\w*\s\S", line) for line in lines[:1])
    if 2 * sum(bool(_VW_LINE.match(line)) for line in lines) > len(lines) and not is_table:
        return "vw"
    indexed = sum(
        bool(_LIBSVM_LINE.fullmatch(line.rpartition(b" ")[0] if len(line) == 2000 else line)) for line in lines
    )
    return "libsvm" if indexed and 2 * (indexed + sum(len(line.split()) == 1 for line in lines)) > len(lines) else "csv"
