"""From crosses as the user names them to terms over the groups (columns or namespaces) that some rows have."""

import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np

from hashlearn.arrays import I32
from hashlearn.errors import InputError, quoted, suggestion
from hashlearn.read.rows import MAX_FEATURES_PER_ROW

Cross = tuple[str, ...]
ALL_PAIRS: Cross = ("all",)
MAX_COMBINATIONS = MAX_FEATURES_PER_ROW // 10
UNCROSSED = -1


class Terms(NamedTuple):
    """Groups are ranked by name, so the result does not depend on the order in which the data shows them.

    Term t crosses the `orders[t]` groups `members[t]`, in rising order. Its last member stands for every group from
    there up to `range_ends[t]`, which lets all pairs of 40 columns be 39 long loops and not 780 short ones.
    """

    ranks: I32  # by group number; one more entry at the end serves NO_GROUP
    orders: I32
    members: I32
    range_ends: I32


def _matches(pattern: str, names: Iterable[str]) -> list[str]:
    pattern = pattern.casefold()
    exact = [name for name in names if name.casefold() == pattern]
    return exact or [name for name in names if fnmatchcase(name.casefold(), pattern)]


def check_names(crosses: Sequence[Cross], names: Sequence[str]) -> None:
    for cross in crosses:
        if cross == ALL_PAIRS and len(names) < 2:
            raise InputError("--cross all needs two columns or namespaces; '*:*' crosses one with itself")
        for pattern in () if cross == ALL_PAIRS else cross:
            if not _matches(pattern, names):
                raise InputError(
                    f"--cross {':'.join(cross)}: no feature column or namespace is called {quoted(pattern)}; "
                    + suggestion(pattern, names)
                )


def _combinations(cross: Cross, names: Sequence[str]) -> Iterable[tuple[str, ...]]:
    choices = [list(names)] * 2 if cross == ALL_PAIRS else [_matches(pattern, names) for pattern in cross]
    if math.prod(map(len, choices)) > MAX_COMBINATIONS:
        raise InputError(f"--cross {':'.join(cross)} names more than {MAX_COMBINATIONS:,} combinations, the limit")
    return itertools.combinations(names, 2) if cross == ALL_PAIRS else itertools.product(*choices)


@functools.lru_cache(maxsize=64)
def resolve(crosses: tuple[Cross, ...], names: tuple[str, ...]) -> Terms:
    distinct = list(dict.fromkeys(names))
    chosen = {tuple(sorted(each)) for cross in crosses for each in _combinations(cross, distinct)}
    rank = {name: number for number, name in enumerate(sorted({name for each in chosen for name in each}))}
    terms: list[list[int]] = []
    range_ends: list[int] = []
    for *first, last in sorted(([rank[name] for name in each] for each in chosen), key=lambda each: (len(each), each)):
        if terms and terms[-1][:-1] == first and terms[-1][-1] > first[-1] and range_ends[-1] == last:
            range_ends[-1] += 1
        else:
            terms.append([*first, last])
            range_ends.append(last + 1)
    members = np.zeros((len(terms), max(map(len, terms), default=2)), np.int32)
    for row, term in zip(members, terms, strict=True):
        row[: len(term)] = term
    ranks = [rank.get(name, UNCROSSED) for name in names] + [UNCROSSED]
    orders = [len(term) for term in terms]
    return Terms(np.array(ranks, np.int32), np.array(orders, np.int32), members, np.array(range_ends, np.int32))
