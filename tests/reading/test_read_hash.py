import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit
from reading_tools import murmur

from hashlearn.hashing import hash_index, hash_integer, hash_name, mix

SEEDS = st.integers(0, 2**32 - 1)
compiled_integer = njit(lambda value, seed: hash_integer(value, seed))
compiled_index = njit(lambda index: hash_index(index))
compiled_mix = njit(lambda key: mix(key))


@pytest.mark.parametrize(
    ("name", "seed", "expected"),
    [
        ("", 0, 0),
        ("", 1, 0x514E28B7),
        ("", 0xFFFFFFFF, 0x81F16F39),
        ("abc", 0, 0xB3DD93FA),
        ("Hello, world!", 0x9747B28C, 0x24884CBA),
        ("The quick brown fox jumps over the lazy dog", 0x9747B28C, 0x2FA826CD),
    ],
)
def test_known_vectors(name, seed, expected):
    assert hash_name(name, seed) == expected


def test_every_length_matches_mmh3():
    text = "The quick brown fox jumps over the lazy dog"
    assert [hash_name(text[:n], 7) for n in range(44)] == [murmur(text[:n], 7) for n in range(44)]


@given(st.text(), SEEDS)
def test_any_name_matches_mmh3(name, seed):
    assert hash_name(name, seed) == murmur(name, seed)


@given(st.integers(-(2**63), 2**63 - 1), SEEDS)
def test_an_integer_is_hashed_as_its_eight_bytes(value, seed):
    assert compiled_integer(value, seed) == murmur(value.to_bytes(8, "little", signed=True), seed)


def test_mix_is_splitmix64():
    assert compiled_mix(np.uint64(0)) == 0xE220A8397B1DCDAF
    assert compiled_mix(np.uint64(0x9E3779B97F4A7C15)) == 0x6E789E6AA1B965F4


def test_small_indices_stay_and_large_ones_never_land_on_them():
    assert [compiled_index(index) for index in (0, 5, 2**31 - 1)] == [0, 5, 2**31 - 1]
    large = {compiled_index(5 + (1 << power)) for power in range(31, 63)}
    assert len(large) == 32
    assert min(large) >= 2**31
