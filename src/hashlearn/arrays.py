"""Array types, and recycled memory for the arrays that each piece of a stream needs."""

import mmap
import os
import weakref
from collections import defaultdict, deque
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

U8 = NDArray[np.uint8]
U32 = NDArray[np.uint32]
U64 = NDArray[np.uint64]
I32 = NDArray[np.int32]
I64 = NDArray[np.int64]
F32 = NDArray[np.float32]
F64 = NDArray[np.float64]
Mask = NDArray[np.bool_]

Scalar = TypeVar("Scalar", bound=np.generic)

_RECYCLED_BYTES = range(1 << 17, 1 << 25)
_SPARES = 5 * min(os.cpu_count() or 1, 32)  # of each size; every thread has a few in flight
_spare: defaultdict[int, deque[mmap.mmap]] = defaultdict(lambda: deque(maxlen=_SPARES))


def recycled(count: int, dtype: type[Scalar]) -> NDArray[Scalar]:
    """Like `np.empty`, but the memory is used again once the array and all its views are gone.

    Fresh memory costs a page fault every 4 kB, which takes about as long as parsing what goes into it.
    Pages that are never written cost nothing, so callers may ask for the worst case.
    """
    needed = int(count) * np.dtype(dtype).itemsize
    if needed not in _RECYCLED_BYTES:
        return np.empty(count, dtype)
    size = 1 << (needed - 1).bit_length()
    try:
        memory = _spare[size].pop()
    except IndexError:
        memory = _mapped(size)
    array = np.frombuffer(memory, dtype, count)
    weakref.finalize(array, _spare[size].append, memory).atexit = False
    return array


def mapped_zeros(count: int, dtype: type[Scalar], *, huge_pages: bool = True) -> NDArray[Scalar]:
    """Like `np.zeros`, but the memory goes back to the system when the array goes.

    Without huge pages, random access to a large array spends its time on address translation. With them, touching a
    few items makes all of it resident.
    """
    memory = _mapped(max(count * np.dtype(dtype).itemsize, 1))
    if huge_pages and hasattr(mmap, "MADV_HUGEPAGE"):
        with suppress(OSError):  # the kernel may be built without them
            memory.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(memory, dtype, count)


def _mapped(size: int) -> mmap.mmap:
    try:
        return mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    except OSError:
        raise MemoryError(f"{size:,} more bytes cannot be had") from None


def release_spare_memory() -> None:
    _spare.clear()


def starts_of(sizes: Any) -> I64:
    """Where each of these runs starts if they lie end to end, and then where the last one ends."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, dtype=np.int64, out=starts[1:])
    return starts


def places_in_runs(firsts: I64, starts: I64) -> I64:
    """The items of runs that begin at `firsts`, in order. `starts` are those of their sizes."""
    return np.arange(starts[-1]) + np.repeat(firsts - starts[:-1], np.diff(starts))
