"""How well each feature tells two classes apart by itself, as in Wang and Manning (2012).

Among millions of k-mers, few matter. A penalty that falls less on those lets them learn while it holds the rest down.
"""

import math

import numpy as np

from hashlearn.arrays import F32, F64, mapped_zeros
from hashlearn.cluster.communicator import summed
from hashlearn.features.block import Block, row_of
from hashlearn.learn.pooling import Pool
from hashlearn.native.intrinsics import prefetch
from hashlearn.native.jit import kernel

_PRIOR_ROWS = 10  # of the rarer class: a feature that is rarer than this cannot show much
_LEAST_EVIDENCE, _USUAL_EVIDENCE = 0.3, 0.5
_MOST_ALIKE = 0.8


class Contrast:
    def __init__(self, size: int) -> None:
        self._among_positives = mapped_zeros(size + 1, np.float64)  # the weight of those that have the feature
        self._totals = np.zeros((2, 2))  # for each class, the rows' weight and their count

    def add(self, block: Block) -> None:
        _add(block, self._among_positives, self._totals)

    def factors(self, pool: Pool, present: F64) -> tuple[F32, F32]:
        """For each feature, a factor for its L2; and how much more common it is where the loss curves than overall.

        `present` is the weight of all the workers' rows that have it.
        """
        negative, negatives, positive, positives = summed(pool.cluster, *self._totals.ravel())
        doubt, emphasis, found = (
            np.ones(len(present), np.float32),
            np.ones(len(present), np.float32),
            self._among_positives[:-1],
        )
        if positives and negatives:
            found = pool.total(found) if pool.cluster.size > 1 else found
            _factors(found, present, positive, negative, _PRIOR_ROWS / min(positives, negatives), doubt, emphasis)
        return doubt, emphasis


@kernel
def _add(block: Block, among_positives: F64, totals: F64) -> None:
    for row in range(len(block.weights)):
        weight, is_positive = block.weights[row], int(block.targets[row] > 0)
        totals[is_positive, 0] += weight
        totals[is_positive, 1] += weight > 0
        slots, _, ahead = row_of(block, row)
        for at in range(len(slots) * is_positive):
            prefetch(among_positives, ahead[at])
            among_positives[slots[at]] += weight


@kernel
def _factors(
    among_positives: F64, present: F64, positive: float, negative: float, prior: float, doubt: F32, emphasis: F32
) -> None:
    # The loss curves near the boundary, and the rows there look like those of the rarer class.
    like_positives = min(max(negative / (positive + negative), 1 - _MOST_ALIKE), _MOST_ALIKE)
    for at in range(len(doubt)):
        if present[at] > 0:
            of_positives, of_negatives = (
                among_positives[at] / positive,
                max(present[at] - among_positives[at], 0.0) / negative,
            )
            evidence = abs(math.log((of_positives + prior) / (of_negatives + prior)))
            doubt[at] = (_USUAL_EVIDENCE / (_LEAST_EVIDENCE + evidence)) ** 2
            near_boundary = like_positives * of_positives + (1 - like_positives) * of_negatives
            emphasis[at] = near_boundary * (positive + negative) / present[at]
