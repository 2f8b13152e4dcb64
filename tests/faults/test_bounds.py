"""Instructions that we emit ourselves do not escape the bounds checks."""

import re

import numba
import numpy as np
import pytest

from hashlearn.native import intrinsics, lanes, strips
from hashlearn.native.cache import PACKAGE

ONE = np.ones(1, np.float32)


@pytest.mark.parametrize(
    ("access", "dtype", "last"),
    [
        (lambda a, at: intrinsics.load_word(a, at), np.uint8, 120),
        (lambda a, at: intrinsics.store_word(a, at, np.uint64(1)), np.uint8, 120),
        (lambda a, at: intrinsics.bytes_equal(a, at, 0), np.uint8, 64),
        (lambda a, at: lanes.total(lanes.load(a, at)), np.float32, 112),
        (lambda a, at: lanes.store(a, at, lanes.load(a, 0)), np.float32, 112),
        (lambda a, at: lanes.total(lanes.load_rest(a, at)), np.float32, 127),
        (lambda a, at: lanes.merge_quad(a, at, a, 0), np.float32, 124),
        (lambda a, at: lanes.total(lanes.load_thirds(a, at)), np.float32, 16),
        (lambda a, at: lanes.copy_adding(a, 0, a, at, np.uint64(1)), np.uint64, 112),
        (lambda a, at: strips.sum_strips(a, 0, a, np.full(1, at, np.uint32), ONE), np.float32, 1),
    ],
)
def test_an_instruction_reaches_the_end_of_its_array_and_no_further(access, dtype, last):
    checked, array = numba.njit(boundscheck=True)(access), np.zeros(128, dtype)
    checked(array, last)
    for outside in last + 1, -1:
        with pytest.raises(IndexError):
            checked(array, outside)


def test_only_a_prefetch_takes_a_pointer_without_saying_how_far_it_reads():
    lines = [line for path in PACKAGE.rglob("*.py") for line in path.read_text().splitlines()]
    unchecked = [line.strip() for line in lines if re.search(r"code\.pointer\(", line) and "span=" not in line]
    assert unchecked == ["address = code.pointer(array, flat_index, BYTE)"]
