"""The memory of L-BFGS, and the direction that it gives: Algorithm 7.4 of Nocedal and Wright (2006).

The two loops run on the inner products of the stored vectors, so the vectors themselves are read only twice.
"""

import numpy as np

from hashlearn.arrays import F32, F64, mapped_zeros
from hashlearn.cluster.communicator import Communicator
from hashlearn.native.jit import f32, f64, kernel
from hashlearn.native.lanes import WIDTH, load_rest, spread, total
from hashlearn.team import Team

_BYTES = 1 << 28
_TILE = 1024  # items that stay in the first cache while every vector passes by


class History:
    """Pair i is the step s in `vectors[2i]` and the change of the gradient y in `vectors[2i + 1]`."""

    def __init__(self, size: int, team: Team, cluster: Communicator, pairs: int | None = None) -> None:
        self._capacity = pairs or min(max(_BYTES // (8 * size), 3), 10)
        self._vectors = mapped_zeros(2 * self._capacity * size, np.float32).reshape(-1, size)
        self._with_y = np.zeros((2 * self._capacity, self._capacity))  # each vector's product with each y
        self._pairs: list[int] = []  # oldest first
        self._fresh: int | None = None
        self._next = 0
        self._team, self._cluster = team, cluster

    def __len__(self) -> int:
        return len(self._pairs)

    def clear(self) -> None:
        self._pairs, self._fresh = [], None

    @property
    def new_gradient(self) -> F32:
        """Room for the gradient along the last direction."""
        return np.asarray(self._vectors[2 * self._next + 1])

    def add(self, point: F32, old_point: F32, gradient: F32) -> None:
        """The step was taken, so `gradient` becomes the new one."""
        self._fresh, step, change = self._next, self._vectors[2 * self._next], self.new_gradient
        arrays = (point, old_point, gradient, step, change)
        self._team.over(len(point), lambda part: _differences(*(each[part] for each in arrays)))

    def direction(self, gradient: F32) -> F32:
        """−H·gradient, where H is the inverse Hessian as the pairs see it.

        To spare memory, it and `new_gradient` lie where the next pair will, so the oldest is given up now.
        """
        with_gradient = self._products(gradient)
        with_y, amounts = self._with_y, np.zeros(len(self._vectors))
        for i in reversed(self._pairs):
            amounts[2 * i + 1] = -(with_gradient[2 * i] + with_y[2 * i] @ amounts[1::2]) / with_y[2 * i, i]
        alphas = -amounts[1::2]
        newest = self._pairs[-1] if self._pairs else None
        gamma = 1.0 if newest is None else with_y[2 * newest, newest] / with_y[2 * newest + 1, newest]
        amounts *= gamma
        for i in self._pairs:
            amounts[2 * i] = alphas[i] - (gamma * with_gradient[2 * i + 1] + amounts @ with_y[:, i]) / with_y[2 * i, i]
        self._cluster.broadcast(amounts)  # another CPU's BLAS may round differently
        unused = set(range(self._capacity)).difference(self._pairs)
        self._next = min(unused) if unused else self._pairs.pop(0)
        self._team.over(
            len(gradient),
            lambda part: _combine(self._vectors, -amounts, -gamma, gradient, part.start, part.stop, 2 * self._next),
        )
        return np.asarray(self._vectors[2 * self._next])

    def _products(self, gradient: F32) -> F64:
        """Each vector's product with the gradient. The same sweep takes in the newest pair, if it curves upwards."""
        pair, self._fresh = self._fresh, None
        count = 2 * (max([*self._pairs, pair or 0]) + 1)
        y = gradient if pair is None else self._vectors[2 * pair + 1]

        def products(part: slice) -> F64:
            sums = np.zeros((2, len(self._vectors)))
            _dot_all(self._vectors[:count], gradient, y, part.start, part.stop, sums)
            return sums

        self._cluster.broadcast(sums := np.sum(self._team.over(len(gradient), products), axis=0))
        with_gradient, with_new_y = sums
        if pair is not None and 0 < 1e-12 * with_new_y[2 * pair + 1] < with_new_y[2 * pair] < np.inf:
            self._with_y[2 * pair] = 0  # the loops never need a step's product with an older y
            self._with_y[:, pair] = with_new_y
            self._with_y[2 * pair + 1] = with_new_y[1::2]
            self._pairs.append(pair)
        return np.asarray(with_gradient)


@kernel
def _dot_all(vectors: F32, a: F32, b: F32, start: int, stop: int, sums: F64) -> None:
    for first in range(start, stop, _TILE):
        tile = slice(first, min(first + _TILE, stop))
        a_tile, b_tile = a[tile], b[tile]
        for number in range(len(vectors)):
            vector, with_a, with_b = vectors[number][tile], spread(f32(0)), spread(f32(0))
            for at in range(0, len(vector), WIDTH):
                lanes = load_rest(vector, at)
                with_a, with_b = with_a + lanes * load_rest(a_tile, at), with_b + lanes * load_rest(b_tile, at)
            sums[0, number] += f64(total(with_a))
            sums[1, number] += f64(total(with_b))


@kernel
def _combine(vectors: F32, amounts: F64, amount: float, gradient: F32, start: int, stop: int, into: int) -> None:
    for first in range(start, stop, _TILE):
        tile = slice(first, min(first + _TILE, stop))
        result, vector, own = vectors[into][tile], gradient[tile], f32(amounts[into])
        for at in range(len(result)):
            result[at] = f32(amount) * vector[at] + (own * result[at] if own else f32(0))
        for number in range(len(vectors)):
            vector, factor = vectors[number][tile], f32(amounts[number])
            for at in range(len(result) if factor and number != into else 0):
                result[at] += factor * vector[at]


@kernel
def _differences(point: F32, old_point: F32, gradient: F32, step: F32, change: F32) -> None:
    for at in range(len(point)):
        step[at] = point[at] - old_point[at]
        gradient[at], change[at] = change[at], change[at] - gradient[at]
