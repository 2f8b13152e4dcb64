"""A synthetic display-ad log as VW text: `python -m benchmarks.ads ROWS SEED` streams it to standard output.

A row has 5 user, 4 page and 7 ad categories, so 99 features with their conjunctions. Clicks come from a planted
logistic model, in which the conjunctions of the broader categories carry about as much signal as all single ones.
"""

import sys
from collections.abc import Iterator

import numba
import numpy as np

GROUPS = {
    "user": (50_000_000, 30_000, 200, 12, 3),
    "page": (5_000_000, 20_000, 60, 8),
    "ad": (500_000, 40_000, 3_000, 300, 25, 6, 4),
}
CROSSES = ("user:page", "user:ad", "page:ad")
FEATURES = 99

_FIELDS = [(group, size) for group, sizes in GROUPS.items() for size in sizes]
_PAIRS = np.array(
    [(i, j) for i, a in enumerate(_FIELDS) for j, b in enumerate(_FIELDS[:i]) if a[0] != b[0] and a[1] * b[1] < 2000]
)
_STEPS = 1024
# An id is floor(size^(u^1.6)) for a uniform u, interpolated in this table.
_QUANTILES = np.array([size + 1.0 for _, size in _FIELDS])[:, None] ** np.linspace(0, 1, _STEPS + 1) ** 1.6
_LINE = np.frombuffer(
    ("-1" + "".join(f" |{group}" + " xxxxxxxx" * len(sizes) for group, sizes in GROUPS.items()) + "\n").encode(),
    np.uint8,
)
_PLACES = np.flatnonzero(ord("x") == _LINE)[::8].copy()
_DIGITS = np.frombuffer(bytes(range(256)).hex().encode(), np.uint8).reshape(256, 2)
_BATCH = 6000


@numba.njit(inline="always")
def _scrambled(key):
    key = (key ^ key >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
    key = (key ^ key >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
    return key ^ key >> np.uint64(32)


@numba.njit(inline="always")
def _uniform(key):
    return np.int64(key >> np.uint64(11)) * 2.0**-53


@numba.njit(cache=True)
def _fill(lines, draw):
    keys = np.empty(len(_PLACES), np.uint64)
    for row in range(len(lines)):
        margin = -2.5
        for field in range(len(keys)):
            draw += np.uint64(1)
            place = _uniform(_scrambled(draw)) * _STEPS
            low, high = _QUANTILES[field, np.uint32(place)], _QUANTILES[field, np.uint32(place + 1)]
            keys[field] = key = _scrambled(np.uint64(np.int64(low + place % 1 * (high - low)) + (field << 40)))
            margin += 0.8 * (_uniform(key) - 0.5)
            for byte in range(4):
                digits, at = np.uint8(key >> np.uint64(8 * byte)), np.uint32(_PLACES[field] + 2 * byte)
                lines[row, at], lines[row, at + np.uint32(1)] = _DIGITS[digits, 0], _DIGITS[digits, 1]
        for pair in range(len(_PAIRS)):
            margin += 0.7 * (_uniform(keys[np.uint32(_PAIRS[pair, 0])] * keys[np.uint32(_PAIRS[pair, 1])]) - 0.5)
        draw += np.uint64(1)
        lines[row, 0] = ord("+") if _uniform(_scrambled(draw)) * (1 + np.exp(-margin)) < 1 else ord("-")


def text(rows: int, seed: int) -> Iterator[np.ndarray]:
    """Each batch is overwritten by the next. Fewer rows are the first of more; another seed gives held-out ones."""
    lines = np.tile(_LINE, (_BATCH, 1))
    for first in range(0, rows, _BATCH):
        _fill(batch := lines[: rows - first], np.uint64((seed << 48) + first * (len(_PLACES) + 1)))
        yield batch


if __name__ == "__main__":
    sys.stdout.buffer.writelines(text(int(sys.argv[1]), int(sys.argv[2])))
