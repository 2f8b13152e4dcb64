"""Runs of small files, read as if they were one. Each on its own would cost more than its rows do."""

import bisect
import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from hashlearn.read.chunks import CHUNK_BYTES, Chunk, count_lines
from hashlearn.read.files import File
from hashlearn.read.table import padded

_SMALL_BYTES = 1 << 18
_PLAIN_OPENING = re.compile(rb"[-+\d|'][^\0]{3}")  # so neither compressed, nor marked, nor UTF-16


@dataclass(slots=True)
class _Joined(Chunk):
    starts: list[int]
    sources: list[str]

    def place(self, position: int) -> str:
        part = bisect.bisect_right(self.starts, position) - 1
        start = self.starts[part]
        return f"{self.sources[part]}, line {self.first_line + count_lines(self.text[start:], position - start)}"


@dataclass
class Run:
    """The files that follow one which was read with care, for as long as they must be read as it was."""

    suffix: str
    kind: str
    read: Callable[[Chunk], Any]
    header: bytes = b""
    doubtful: bytes = b""  # any of these characters could call for another dialect
    _bodies: list[bytes] = field(default_factory=list)
    _sources: list[str] = field(default_factory=list)
    _size: int = 0

    @property
    def is_full(self) -> bool:
        return self._size > CHUNK_BYTES - _SMALL_BYTES

    def takes(self, file: File) -> bool:
        if file.path is None or file.span or not 0 < (file.size or 0) < _SMALL_BYTES or file.suffix != self.suffix:
            return False
        text = file.path.read_bytes()
        body = text[len(self.header) :]
        opens_alike = text.startswith(self.header) if self.header else _PLAIN_OPENING.match(text)
        if not opens_alike or any(each in body for each in self.doubtful):
            return False
        self._bodies.append(body if text.endswith(b"\n") else body + b"\n")
        self._sources.append(file.name)
        self._size += len(text)
        return True

    def drain(self) -> Iterator[Chunk]:
        bodies, sources, size = self._bodies, self._sources, self._size
        self._bodies, self._sources, self._size = [], [], 0
        *starts, length = itertools.accumulate(map(len, bodies), initial=0)
        if length:
            text, first_line = padded(b"".join(bodies)), 1 + self.header.count(b"\n")
            yield _Joined(text, length, count_lines(text, length), sources[0], first_line, size, starts, sources)
