"""From what the user typed to open streams of bytes: folders, globs, standard input and compression."""

import bz2
import glob
import io
import lzma
import os
import select
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hashlearn.errors import InputError

STANDARD_INPUT = "-"


def _gzip(raw: Any) -> Any:
    from isal import igzip  # three times as fast as zlib

    return igzip.open(raw)  # type: ignore[no-untyped-call]


def _zstandard(raw: Any) -> Any:
    import pyarrow

    return pyarrow.CompressedInputStream(raw, "zstd")


# By magic number rather than by extension, so that compressed standard input works too.
_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": _gzip,
    b"\x28\xb5\x2f\xfd": _zstandard,
    b"\xfd7zXZ": lzma.open,
    **{b"BZh%d%s" % (level, block): bz2.open for level in range(1, 10) for block in (b"1AY&SY", b"\x17rE8P\x90")},
}
_COMPRESSED_SUFFIXES = {".gz", ".zst", ".bz2", ".xz"}


@dataclass(frozen=True)
class File:
    path: Path | None  # None for standard input
    span: tuple[int, int] | None = None  # only the rows that lie in about these bytes

    @property
    def name(self) -> str:
        return "standard input" if self.path is None else str(self.path)

    @property
    def suffix(self) -> str:
        """The extension that tells the format."""
        stem, suffix = os.path.splitext(self.name.lower())  # noqa: PTH122 (making a Path takes ten times as long)
        return Path(stem).suffix if suffix in _COMPRESSED_SUFFIXES else suffix

    @property
    def size(self) -> int | None:
        """Bytes on disk, or None for a pipe."""
        return self.path.stat().st_size if self.path is not None and self.path.is_file() else None


def find_files(patterns: Iterable[str | os.PathLike[str]]) -> list[File]:
    return [file for pattern in patterns for file in _matching(os.fspath(pattern))]


def _matching(pattern: str) -> list[File]:
    if pattern == STANDARD_INPUT:
        return [File(None)]
    path = Path(pattern).expanduser()
    matches = [path] if path.exists() else sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
    if not matches:
        raise InputError(f"{pattern}: no such file")
    # A recursive glob matches both a folder and what is in it.
    found = dict.fromkeys(each for match in matches for each in _within(match))
    if not found:
        raise InputError(f"{pattern}: the folder holds no data files")
    return [File(each) for each in found]


def _within(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    # Spark and Hadoop leave _SUCCESS and .crc files beside their output.
    children = sorted((child for child in path.iterdir() if not child.name.startswith((".", "_"))), key=str)
    return [each for child in children for each in _within(child)]


class ByteStream:
    """A file's bytes, decompressed, and turned into UTF-8 if they are in another `encoding`."""

    def __init__(self, file: File, encoding: str | None = None, span: tuple[int, int] | None = None) -> None:
        """A `span` of bytes is read as it stands."""
        self.file, self.starts_midway = file, bool(span and span[0])
        self.is_pipe = file.size is None
        source = sys.stdin.fileno() if file.path is None else file.path
        self._raw = io.BufferedReader(io.FileIO(source, closefd=file.path is not None))
        magic = b"" if span else self._raw.peek(10)
        self._bytes = next(
            (wrap(self._raw) for key, wrap in _DECOMPRESSORS.items() if magic.startswith(key)), self._raw
        )
        self.is_compressed = self._bytes is not self._raw
        self._told, self._stop = self._raw.seek(span[0]) if span else 0, span[1] if span else None
        self._peeked = len(magic)
        if encoding is not None:
            import pyarrow

            self._bytes = pyarrow.transcoding_input_stream(pyarrow.PythonFile(self._bytes, "r"), encoding, "utf-8")

    def read_into(self, buffer: memoryview) -> int:
        """Fill `buffer`, or from a pipe take what has arrived. Returns 0 at the end."""
        if self._stop is not None:
            return self._raw.readinto(buffer[: self._stop - self._raw.tell()])
        if self._bytes is self._raw:
            # Asked for more than was peeked at, the reader would wait for the pipe to send it.
            buffer, self._peeked = buffer[: self._peeked or None], 0
            return self._raw.readinto1(buffer) if self.is_pipe else self._raw.readinto(buffer)
        try:
            return int(self._bytes.readinto(buffer))
        except UnicodeError as error:
            raise InputError(f"{self.file.name}: the file is not in that --encoding ({error})") from None
        except Exception as error:  # each decompressor has errors of its own
            raise InputError(f"{self.file.name}: the compressed file is cut short or damaged ({error})") from None

    def has_more_ready(self) -> bool:
        """False if a pipe has gone quiet, so that what it has sent should be used without waiting for more."""
        return not self.is_pipe or os.name != "posix" or bool(select.select([self._raw], [], [], 0.05)[0])

    def advance(self) -> int:
        """Bytes of the file on disk that were read since the last call."""
        before, self._told = self._told, 0 if self.is_pipe else self._raw.tell()
        return self._told - before

    def close(self) -> None:
        self._raw.close()
