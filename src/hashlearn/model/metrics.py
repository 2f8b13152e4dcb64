"""Weighted metrics that take their rows in any order, in bounded memory, and can be merged across workers."""

import math
from collections import defaultdict
from typing import Any

import numpy as np

from hashlearn.arrays import F64
from hashlearn.cluster.communicator import Communicator, gathered_json
from hashlearn.learn.losses import Loss, value
from hashlearn.model.model import Model
from hashlearn.model.ranking import ScoreSketch, ranking_metrics
from hashlearn.native.jit import kernel


class Metrics:
    def __init__(self) -> None:
        self.rows = 0
        self._weight = 0.0
        self._sums: defaultdict[str, float] = defaultdict(float)
        self._positives, self._negatives = ScoreSketch(), ScoreSketch()

    @staticmethod
    def of(model: Model, margins: F64, targets: F64, weights: F64) -> "Metrics":
        """Every row must have a target, and a weight above 0."""
        metrics = Metrics()
        metrics.rows, metrics._weight = len(targets), float(weights.sum())
        for name, by_row in _by_row(model, margins, targets).items():
            metrics._sums[name] = float((weights * by_row).sum())
        if model.plan.task == "binary":
            for sketch, chosen in (metrics._positives, targets > 0), (metrics._negatives, targets < 0):
                sketch.add(margins[:, 0].compress(chosen), weights.compress(chosen))
        return metrics

    def merge(self, other: "Metrics") -> None:
        self.rows += other.rows
        self._weight += other._weight
        for name, total in other._sums.items():
            self._sums[name] += total
        self._positives.merge(other._positives)
        self._negatives.merge(other._negatives)

    def pool(self, cluster: Communicator) -> None:
        """Take in the other workers' rows."""
        parts, self._sums = gathered_json(cluster, (self.rows, self._weight, self._sums)), defaultdict(float)
        self.rows, self._weight = sum(part[0] for part in parts), sum(part[1] for part in parts)
        for name, total in (each for part in parts for each in part[2].items()):
            self._sums[name] += total
        self._positives.pool(cluster)
        self._negatives.pool(cluster)

    def result(self) -> dict[str, float]:
        means = {name: total / self._weight for name, total in self._sums.items()}
        if "rmse" in means:
            means["rmse"] = math.sqrt(means["rmse"])
        return means | ranking_metrics(self._positives, self._negatives)


def loss_name(loss: str) -> str:
    return {"logistic": "log_loss", "perceptron": "mistake_rate"}.get(loss, f"{loss}_loss")


def mean_loss(loss: str, total: float, weight: float) -> tuple[str, float]:
    """A summed loss under the name, and in the units, that the metrics use."""
    mean = total / weight if weight else math.nan
    return ("rmse", math.sqrt(max(2 * mean, 0))) if loss == "squared" else (loss_name(loss), mean)


def row_losses(model: Model, margins: F64, targets: F64) -> F64:
    losses = np.empty(len(targets))
    if model.plan.task == "multiclass" and model.plan.gives_scores:
        losses[:] = (margins >= margins[np.arange(len(targets)), targets.astype(np.intp), None]).sum(axis=1) > 1
    elif model.plan.task == "multiclass":
        margins = model.softmax_margins(margins)
        shifted = margins - margins.max(axis=1, keepdims=True)
        losses[:] = np.log(np.exp(shifted).sum(axis=1)) - shifted[np.arange(len(targets)), targets.astype(np.intp)]
    else:
        _losses(model.plan.make_loss(), margins[:, 0].copy(), targets, losses)
    return losses


def _by_row(model: Model, margins: F64, targets: F64) -> dict[str, Any]:
    plan = model.plan
    by_row: dict[str, Any] = {}
    is_against_all = plan.task == "multiclass" and plan.gives_scores and plan.encoder.hashing is not None
    if plan.loss != "squared" and not is_against_all:
        by_row[loss_name(plan.loss)] = row_losses(model, margins, targets)
    if plan.task == "multiclass":
        return by_row | {"accuracy": margins.argmax(axis=1) == targets}
    if plan.task == "binary":
        by_row["accuracy"] = (margins[:, 0] > 0) == (targets > 0)
    if not plan.gives_scores:
        predicted, observed = model.link(margins)[:, 0], (targets > 0) * 1.0 if plan.task == "binary" else targets
        mean = "rate" if plan.task == "binary" else "mean"
        by_row |= {"rmse": (predicted - observed) ** 2, f"predicted_{mean}": predicted, f"observed_{mean}": observed}
    return by_row


@kernel
def _losses(loss: Loss, margins: F64, targets: F64, losses: F64) -> None:
    for row in range(len(targets)):
        losses[row] = value(loss, margins[row], targets[row])
