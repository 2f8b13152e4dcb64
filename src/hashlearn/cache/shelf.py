"""Lists of arrays, kept in memory up to a budget and in one file beyond it."""

import errno
import mmap
import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from hashlearn.arrays import U64, recycled
from hashlearn.conforming import MALFORMED, conforms, require
from hashlearn.errors import InputError
from hashlearn.native.intrinsics import trailing_zeros
from hashlearn.native.jit import kernel, u64

Arrays = list[NDArray[Any]]
# For each array its type, its length, and how many of its items differ from its usual value (or -1 if it is whole).
Layout = list[tuple[str, int, int]]
Entry = tuple[int, Layout]  # with where it starts in the file

_ALIGNMENT = 64
_WHOLE = -1
_KINDS = ("|u1", "|i1", "<i2", "<i4", "<u4", "<i8", "<f4", "<f8")


def scratch_folder() -> Path:
    """/tmp is often memory, which is what a cache on disk is meant to spare."""
    return Path(os.environ.get("TMPDIR") or ("/var/tmp" if os.access("/var/tmp", os.W_OK) else "/tmp"))


def damaged(path: Path | str) -> InputError:
    return InputError(f"{path}: the cache is damaged; delete it")


class Shelf:
    """`usual` gives each array's commonest value, which then takes one bit on disk; or None to store it whole."""

    def __init__(self, memory: int, usual: Sequence[float | None] = (), folder: Path | None = None) -> None:
        self.folder = folder or scratch_folder()
        self.entries: list[Entry] = []
        self.file: BinaryIO | None = None
        self.stored = 0  # bytes in the file
        self.discarded: set[int] = set()
        self._usual = dict(enumerate(usual))
        self._scratch: BinaryIO | None = None  # the file, unless it is one that others will read
        self._held: list[Arrays] = []
        self._room = memory
        self._adding = threading.Lock()
        self._name, self._unchecked = "", set[int]()  # of a file that was taken over, and its entries
        self._check: Callable[[Arrays], None] = lambda _: None

    def __len__(self) -> int:
        return len(self.entries) if self.file else len(self._held)

    def add(self, arrays: Arrays) -> int:
        """Returns the number under which they can be had again."""
        with self._adding:
            self._room -= sum(array.nbytes for array in arrays)
            if self.file is None and self._room >= 0:
                self._held.append(arrays)
                return len(self._held) - 1
            if self.file is None:
                # It has no name, so no way of exiting can leave it behind.
                self.file = self._scratch = tempfile.TemporaryFile(dir=self.folder)  # noqa: SIM115
                while self._held:
                    self._write(self._held.pop(0))
            self._write(arrays)
            return len(self.entries) - 1

    def take_over(self, file: BinaryIO, entries: list[Entry], size: int, check: Callable[[Arrays], None]) -> None:
        """What another process has stored, in `size` bytes. Each entry must pass the `check` when it is first read."""
        require(conforms(entries, list[Entry]))
        for start, layout in entries:
            for position, (kind, length, unusual) in enumerate(layout):
                is_squeezed = self._usual.get(position) is not None and unusual != _WHOLE
                require(kind in _KINDS, 0 <= unusual <= length if is_squeezed else unusual == _WHOLE < length)
            require(0 <= start <= size - _stored_size(layout))
        self.file, self.entries = os.fdopen(os.dup(file.fileno()), "rb"), entries
        self._unchecked, self._check, self._name = set(range(len(entries))), check, file.name

    def __getitem__(self, number: int) -> Arrays:
        if self.file is None:
            return self._held[number]
        if number not in self._unchecked:
            return self._read(number)
        try:
            self._check(arrays := self._read(number))
        except MALFORMED:
            raise damaged(self._name) from None
        self._unchecked.discard(number)
        return arrays

    def _read(self, number: int) -> Arrays:
        assert self.file is not None and number not in self.discarded
        start, layout = self.entries[number]
        sizes = [size for part in layout for size in _sizes(*part)]
        buffer = recycled(sum(map(_aligned, sizes)), np.uint8)
        if os.preadv(self.file.fileno(), [buffer.data], start) != len(buffer):
            raise InputError(f"{self.folder}: the cache was cut short while in use")
        firsts = np.cumsum([0, *map(_aligned, sizes)]).tolist()
        parts = (buffer[first : first + size] for first, size in zip(firsts, sizes, strict=False))
        arrays = []
        for position, (kind, length, unusual) in enumerate(layout):
            array = next(parts).view(kind)
            if unusual != _WHOLE:
                rest, bits, array = array, next(parts).view(np.uint64), recycled(length, np.dtype(kind).type)
                if number in self._unchecked:
                    past_the_end = int(bits[-1]) >> length % 64 if length % 64 else 0
                    require(np.bitwise_count(bits).sum() == unusual, not past_the_end)
                _unsqueeze(bits, rest, array.dtype.type(self._usual[position]), array)
            arrays.append(array)
        return arrays

    def discard(self, number: int) -> None:
        """Give back the disk of an entry that will not be read again. Its pages are then the next to be written."""
        if self.file is None or self.file is not self._scratch:
            return
        self.discarded.add(number)
        start, layout = self.entries[number]
        first, end = start + -start % mmap.PAGESIZE, start + _stored_size(layout)
        if size := max(end - first, 0) // mmap.PAGESIZE * mmap.PAGESIZE:
            with suppress(AttributeError, OSError), mmap.mmap(self.file.fileno(), size, offset=first) as pages:
                pages.madvise(mmap.MADV_REMOVE)  # only Linux can, and not on every file system

    def has_room(self, more: float) -> bool:
        return more <= shutil.disk_usage(self.folder).free

    def check_room(self, more: float) -> None:
        if not self.has_room(more):
            free = shutil.disk_usage(self.folder).free
            raise self._no_room(f"needs about {(self.stored + more) / 1e9:.2g} GB, and {free / 1e9:.2g} GB are free")

    def close(self) -> None:
        self._held, self.entries = [], []
        if self.file is not None:
            with suppress(OSError):  # after a full disk, it tries once more to write
                self.file.close()

    def _no_room(self, cause: str) -> InputError:
        return InputError(
            f"{self.folder}: too little disk: the cache {cause}; name another folder with --cache, "
            "or use --solver online, which needs none"
        )

    def _write(self, arrays: Arrays) -> None:
        assert self.file is not None
        layout, parts = [], []
        for position, array in enumerate(arrays):
            unusual, pieces = _squeezed(array, self._usual.get(position))
            layout.append((array.dtype.str, len(array), unusual))
            parts += pieces
        try:
            for part in parts:
                self.file.write(part.data)
                self.file.write(bytes(-part.nbytes % _ALIGNMENT))
            self.file.flush()
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise self._no_room(f"filled it after {self.stored / 1e9:.2g} GB") from None
            raise
        self.entries.append((self.stored, layout))
        self.stored += sum(_aligned(part.nbytes) for part in parts)


def _squeezed(array: NDArray[Any], usual: float | None) -> tuple[int, Arrays]:
    """How many items are unusual; and those, with a bit for each item. Where nearly all are, it stays whole."""
    if usual is None or np.count_nonzero(array != usual) > 0.75 * len(array):
        return _WHOLE, [array]
    rest, bits = recycled(len(array), array.dtype.type), np.empty(-(-len(array) // 64), np.uint64)
    unusual = _squeeze(array, array.dtype.type(usual), rest, bits)
    return unusual, [rest[:unusual], bits]


def _aligned(size: int) -> int:
    return size + -size % _ALIGNMENT


def _stored_size(layout: Layout) -> int:
    return sum(_aligned(each) for part in layout for each in _sizes(*part))


def _sizes(kind: str, length: int, unusual: int) -> list[int]:
    item = np.dtype(kind).itemsize
    return [length * item] if unusual == _WHOLE else [unusual * item, 8 * -(-length // 64)]


@kernel
def _squeeze(array: Any, usual: Any, rest: Any, bits: U64) -> int:
    count = 0
    for word in range(len(bits)):
        items, mask = array[64 * word : 64 * word + 64], u64(0)
        for at in range(len(items)):
            mask |= u64(items[at] != usual) << u64(at)
        bits[word] = mask
        while mask:
            rest[u64(count)] = items[u64(trailing_zeros(mask))]
            mask &= mask - u64(1)
            count += 1
    return count


@kernel
def _unsqueeze(bits: U64, rest: Any, usual: Any, array: Any) -> None:
    for at in range(len(array)):
        array[at] = usual
    count = 0
    for word in range(len(bits)):
        mask = bits[word]
        while mask:
            array[u64(64 * word + trailing_zeros(mask))] = rest[u64(count)]
            mask &= mask - u64(1)
            count += 1
