"""AUC and average precision in bounded memory, from sketches that can be merged."""

import numpy as np

from hashlearn.arrays import F64
from hashlearn.cluster.communicator import Communicator, gathered

_BINS = 1 << 15
_CAPACITY = 1 << 19


class ScoreSketch:
    """The weighted scores of one class: exact while they are few, then thinned.

    Thinning moves the weight of some neighbours onto their median. Bins go by rank, not by score, so scores that crowd
    into a narrow range lose nothing; and they are finest at the top, where average precision is most sensitive.
    """

    def __init__(self) -> None:
        self._parts: list[tuple[F64, F64]] = [(np.zeros(0), np.zeros(0))]
        self._count = 0

    def add(self, scores: F64, weights: F64) -> None:
        self._parts.append((scores, weights))
        self._count += len(scores)
        if self._count > _CAPACITY:
            self._parts = [_thinned(*self.distinct(), _BINS)]
            self._count = len(self._parts[0][0])

    def merge(self, other: "ScoreSketch") -> None:
        for part in other._parts:
            self.add(*part)

    def pool(self, cluster: Communicator) -> None:
        """Take in the other workers' scores. Each brings about its share of the capacity, at most."""
        mine, room = self.distinct(), _CAPACITY // cluster.size
        mine = _thinned(*mine, min(max(room // 2, 1024), _BINS)) if len(mine[0]) > room else mine
        self._parts = list(zip(gathered(cluster, mine[0]), gathered(cluster, mine[1]), strict=True))

    def distinct(self) -> tuple[F64, F64]:
        """Each score once, from the highest down, with its weight."""
        scores, weights = (np.concatenate(each) for each in zip(*self._parts, strict=True))
        if len(scores) == 0:
            return scores, weights
        order = np.argsort(-scores)
        scores = scores[order]
        firsts = np.flatnonzero(np.concatenate(([True], scores[1:] != scores[:-1])))
        return scores[firsts], np.add.reduceat(weights[order], firsts)


def _thinned(scores: F64, weights: F64, bins: int) -> tuple[F64, F64]:
    above = weights.cumsum()
    # The score that each boundary falls on keeps a bin of its own, so that heavy ties stay exact.
    on_boundary = np.searchsorted(above, above[-1] * (np.arange(bins) / bins) ** 2)
    firsts = np.union1d(on_boundary, on_boundary + 1)
    firsts = firsts[firsts < len(scores)]
    totals = np.add.reduceat(weights, firsts)
    medians = np.searchsorted(above, above[firsts] - weights[firsts] + totals / 2)
    return scores[np.clip(medians, firsts, np.append(firsts[1:], len(scores)) - 1)], totals


def ranking_metrics(positives: ScoreSketch, negatives: ScoreSketch) -> dict[str, float]:
    (scores, weights), (negative_scores, negative_weights) = positives.distinct(), negatives.distinct()
    if len(scores) == 0 or len(negative_scores) == 0:
        return {}
    negatives_so_far = np.concatenate(([0.0], negative_weights.cumsum()))
    above, down_to = (negatives_so_far[np.searchsorted(-negative_scores, -scores, side)] for side in ("left", "right"))
    found = weights.cumsum()
    return {
        "auc": float(1 - np.average(above + down_to, weights=weights) / 2 / negatives_so_far[-1]),
        "average_precision": float(np.average(found / (found + down_to), weights=weights)),
    }
