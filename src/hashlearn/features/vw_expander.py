"""Features as Vowpal Wabbit places them: unsigned, in groups by their namespace's first byte, and crossed in order."""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hashlearn.arrays import U64
from hashlearn.errors import InputError
from hashlearn.features.crosses import MAX_COMBINATIONS, UNCROSSED, Cross, Terms
from hashlearn.features.expand import Expander, Part, check_sizes, cut_into_parts
from hashlearn.features.grams import Grammar, gram_starts, with_grams
from hashlearn.native.jit import u32, u64
from hashlearn.native.lanes import copy_xoring
from hashlearn.read.rows import Rows

WILDCARD = ":"
_FNV_PRIME = 16777619


class VwScheme(NamedTuple):
    mask: int
    stride: int  # the slots that each feature has for its classes: a power of two

    def key_of(self, hashed: int) -> int:
        return u64(hashed)

    def fold(self, key: int, member: int) -> int:
        return key * u64(_FNV_PRIME) ^ member

    def fold_lanes(self, target: U64, to: int, members: U64, at: int, key: int) -> None:
        copy_xoring(target, to, members, at, key * u64(_FNV_PRIME))

    def place_base(self, hashed: int, value: float) -> tuple[int, float]:
        return u32(hashed * u32(self.stride)) & u32(self.mask), value

    def place_cross(self, key: int, value: float) -> tuple[int, float]:
        return u32(u32(key) * u32(self.stride)) & u32(self.mask), value


@dataclass(frozen=True)
class VwExpander(Expander):
    """A letter is one byte, as a Latin-1 character. The `crosses` are made of letters and wildcards."""

    classes: int = 1
    grams: tuple[tuple[int, int], ...] = ()  # for each of the 256 letters, as `Grammar.of` takes them; or for none

    @property
    def scheme(self) -> Any:
        return VwScheme((1 << self.bits) - 1, 1 << (self.classes - 1).bit_length())

    @property
    def needs_groups(self) -> bool:
        return bool(self.crosses or self.grams)

    def terms(self, names: tuple[str, ...]) -> Terms:
        letters, ranks = _letters(names)
        return _resolve(self.crosses, letters)._replace(ranks=np.array([*ranks, UNCROSSED], np.int32))

    def grammar(self, names: tuple[str, ...]) -> Grammar:
        letters, ranks = _letters(names)
        return Grammar.of(ranks, [self.grams[ord(letter)] for letter in letters])

    def split(self, rows: Rows) -> Iterator[Part]:
        if not self.grams:
            yield from super().split(rows)
            return
        grammar = self.grammar(rows.group_names)
        starts = gram_starts(rows, grammar)
        check_sizes(rows, np.diff(starts))
        for part in cut_into_parts(rows, starts):
            yield from super().split(with_grams(*part, grammar))


@functools.lru_cache(maxsize=64)
def _letters(names: tuple[str, ...]) -> tuple[str, list[int]]:
    """The distinct first bytes of the names, in order; and which of them each name has."""
    firsts = [chr(name.encode(errors="surrogateescape")[0]) for name in names]
    letters = "".join(sorted(set(firsts)))
    return letters, [letters.index(first) for first in firsts]


def _spelled_out(cross: Cross, letters: str) -> Iterable[tuple[str, ...]]:
    printable = [letter for letter in letters if " " <= letter <= "~" and letter != WILDCARD]
    choices = [printable if each == WILDCARD else [each] * (each in letters) for each in cross]
    if math.prod(map(len, choices)) > MAX_COMBINATIONS:
        raise InputError(f"the interaction {''.join(cross)} names more than {MAX_COMBINATIONS:,} terms, the limit")
    return itertools.product(*choices)


def _distinct(terms: Iterable[Cross]) -> list[Cross]:
    """Of the terms that have the same letters, the first in byte order counts. One that repeats a letter is sorted."""
    chosen: dict[Cross, Cross] = {}
    for term in sorted(terms, key=lambda term: (len(term), term)):
        key = tuple(sorted(term))
        chosen.setdefault(key, term if len(set(term)) == len(term) else key)
    return list(chosen.values())


@functools.lru_cache(maxsize=64)
def _resolve(crosses: tuple[Cross, ...], letters: str) -> Terms:
    chosen = _distinct(term for cross in _distinct(crosses) for term in _spelled_out(cross, letters))
    members = np.zeros((len(chosen), max(map(len, chosen), default=2)), np.int32)
    for row, term in zip(members, chosen, strict=True):
        row[: len(term)] = [letters.index(letter) for letter in term]
    orders = np.array([len(term) for term in chosen], np.int32)
    return Terms(np.zeros(0, np.int32), orders, members, members[np.arange(len(orders)), orders - 1] + np.int32(1))
