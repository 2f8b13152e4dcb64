"""The data, pass after pass: parsed once, and then from a cache that keeps every row with its tag and its line."""

import json
import sys
from collections.abc import Generator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import hashlearn
from hashlearn.arrays import I64
from hashlearn.cache.rows import RowCache, check_rows
from hashlearn.cache.shelf import Shelf
from hashlearn.conforming import conforms, require
from hashlearn.errors import InputError
from hashlearn.features.classes import Census
from hashlearn.jobs.caching import MEMORY, digest, versions_of
from hashlearn.parallel import ordered_map
from hashlearn.read.chunks import Chunk, Chunker
from hashlearn.read.files import ByteStream, File
from hashlearn.read.rows import Rows, Strings
from hashlearn.read.table import padded
from hashlearn.read.vw import read_vw
from hashlearn.read.vw_hashing import VwHashing

_USUAL = (None, None, 1.0, None, 1.0, 0.0)  # of the starts, hashes, values, labels, weights and offsets


class Lines(NamedTuple):
    rows: Rows
    numbers: I64  # of each row's line, from 1

    def cut(self, first: int, last: int) -> "Lines":
        return Lines(self.rows.cut(first, last), self.numbers[first:last])


class Parsing(NamedTuple):
    hashing: VwHashing
    with_groups: bool
    with_origins: bool


def own_cache_path(named: Path) -> Path:
    """VW could not read our cache, nor we its, so the two must not share a name."""
    return named.with_suffix(".hl" + named.suffix)


class Source:
    def __init__(self, file: File, parsing: Parsing, *, is_read_again: bool, kept: Path | None, rebuild: bool) -> None:
        """The cache is `kept` for later runs under that name, and used for as long as the file has not changed."""
        self.name, self.may_stall = file.name, file.size is None
        self._file, self._parsing, self._kept = file, parsing, kept
        self._key = digest((hashlearn.__version__, parsing.hashing._replace(numeric_tags=False), parsing.with_groups))
        self._version = None if file.path is None or self.may_stall else digest((versions_of([file.path]), parsing))
        self._is_caching = is_read_again or kept is not None
        self._cache = self._new_cache()
        self._stack = ExitStack()
        self._chunker: Chunker | None = None
        self.is_cached = bool(kept) and not (rebuild or parsing.with_origins) and self._reopen()
        if kept and not self.is_cached and file.path is None and self._has_no_input():
            raise InputError(
                f"no data was given, and {kept} is not a cache that these flags made; name the data with -d"
            )

    def __enter__(self) -> "Source":
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)  # which discards a cache that is half written
        self._cache.close()

    def read(self, threads: int) -> Generator[Lines, None, None]:
        if self.is_cached:
            yield from map(self._fetch, self._cache.notes["order"])
            return
        keeping, order = self._stack.enter_context(ExitStack()), []
        if self._kept:
            keeping.enter_context(self._cache.kept(self._kept, self._key))
        with closing(ordered_map(self._parse, self._opened().chunks(), threads, may_stall=self.may_stall)) as parsed:
            for lines, place in parsed:
                if len(lines.rows):
                    order.append(place)
                    yield lines
        self._cache.notes = {"order": order, "version": self._version, "source": self.name}
        keeping.close()
        self.is_cached = True

    def _new_cache(self) -> RowCache:
        return RowCache(self.name, Census(wanted=False), Shelf(MEMORY, _USUAL))

    def _reopen(self) -> bool:
        assert self._kept is not None
        if self._version is None and not (self._file.path is None and self._has_no_input()):
            return False
        if self._cache.reopen(self._kept, self._key, self._check):
            version, source, order = map(self._cache.notes.get, ("version", "source", "order"))
            is_sound = conforms(order, list[int]) and set(order or ()) <= set(range(len(self._cache)))
            if is_sound and self._version in (None, version):
                self.name, self.may_stall = str(source), False
                return True
        self._cache.close()
        self._cache = self._new_cache()
        return False

    def _has_no_input(self) -> bool:
        return sys.stdin.isatty() or not self._opened().opening(1)

    def _opened(self) -> Chunker:
        if self._chunker is None:
            self._chunker = Chunker(self._stack.enter_context(closing(ByteStream(self._file))))
        return self._chunker

    def _parse(self, chunk: Chunk) -> tuple[Lines, int]:
        rows = read_vw(chunk, skip_bad_rows=False, **self._parsing._asdict())
        numbers = np.arange(chunk.first_line, chunk.first_line + chunk.lines)
        if len(rows) < chunk.lines:
            texts = chunk.text[: chunk.length - 1].tobytes().split(b"\n")
            numbers = numbers[[b"|" in text for text in texts]]
        lines = Lines(rows, numbers)
        return lines, self._cache.shelf.add(self._packed(lines)) if self._is_caching else -1

    def _packed(self, lines: Lines) -> list[Any]:
        rows, tags = lines.rows, lines.rows.ids
        groups = np.zeros(0, np.int8) if rows.groups is None else rows.groups
        groups = groups.astype(np.min_scalar_type(-len(rows.group_names) - 1))
        lengths, text = np.zeros(0, np.int64), np.zeros(0, np.uint8)
        if tags is not None:
            lengths, text = tags.ends - tags.starts, tags.packed()[1]
        names = np.frombuffer(json.dumps(rows.group_names).encode(), np.uint8)
        by_row = [rows.labels, rows.weights, rows.offsets, lines.numbers]
        features = [rows.hashes, rows.values]
        if self._cache.shelf.file is None:  # held in memory, where they would keep the parser's spare room alive
            features = [each.copy() for each in features]
        return [rows.starts, *features, *by_row, groups, names, lengths, text]

    def _check(self, arrays: list[Any]) -> None:
        starts, hashes, values, labels, weights, offsets, numbers, groups, names, lengths, text = arrays
        require(starts.dtype == numbers.dtype == lengths.dtype == np.int64, starts[0] == 0, text.dtype == np.uint8)
        require(conforms(names := json.loads(names.tobytes()), list[str]), len(numbers) == len(labels) > 0)
        require(len(lengths) in (0, len(labels)), lengths.min(initial=0) >= 0, lengths.sum(dtype=float) == len(text))
        by_row = [labels, weights, offsets]
        check_rows(np.diff(starts), hashes, values, by_row, [groups] * self._parsing.with_groups, len(names))

    def _fetch(self, place: int) -> Lines:
        starts, hashes, values, labels, weights, offsets, numbers, *others = self._cache.shelf[place]
        groups, names, lengths, text = others
        rows = Rows(
            starts,
            hashes,
            values,
            labels,
            weights,
            offsets,
            place=lambda row: f"{self.name}, line {numbers[row]}",
            label_text=lambda row: f"{labels[row]:g}",
            skipped=np.zeros(len(labels), np.bool_),
        )
        if self._parsing.with_groups:
            rows.groups, rows.group_names = groups.astype(np.int32), tuple(json.loads(names.tobytes()))
        if len(lengths):
            rows.ids = Strings(padded(text.tobytes()), lengths.cumsum() - lengths, lengths.cumsum())
        return Lines(rows, numbers)
