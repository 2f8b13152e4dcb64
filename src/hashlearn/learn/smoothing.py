"""What L-BFGS needs of a loss beyond its value: that it be smooth, and a rough idea of how sharply it curves."""

import math
from typing import NamedTuple

import numpy as np

from hashlearn.arrays import F64
from hashlearn.learn.losses import Hinge, Logistic, Loss, Poisson, Quantile

_HINGE_WIDTH = 0.2
QUANTILE_WIDTH = 0.25  # of the mean loss: about a tenth of the residuals' deviation


class SmoothQuantile(NamedTuple):
    """The quantile loss, with a parabola of this width in place of its corner."""

    tau: float
    width: float

    def value(self, p: float, y: float) -> float:
        inside = max(self.width / 2 - abs(p - y), 0.0)
        return max(self.tau * (y - p), (1 - self.tau) * (p - y)) + inside**2 / (2 * self.width)

    def slope(self, p: float, y: float) -> float:
        return min(max((p - y) / self.width + 0.5, 0.0), 1.0) - self.tau


class SmoothHinge(NamedTuple):
    """The hinge loss, with a parabola of this width in place of its corner."""

    width: float

    def value(self, p: float, y: float) -> float:
        return max(1 - y * p, 0.0) + max(self.width / 2 - abs(1 - y * p), 0.0) ** 2 / (2 * self.width)

    def slope(self, p: float, y: float) -> float:
        return -y * min(max((1 - y * p) / self.width + 0.5, 0.0), 1.0)


class InCorner(NamedTuple):
    """Not a loss: its sum is the weight of the rows that lie in the rounded corner of a quantile loss."""

    width: float

    def value(self, p: float, y: float) -> float:
        return 1.0 if abs(p - y) < self.width / 2 else 0.0

    def slope(self, p: float, y: float) -> float:
        return 0.0


class Shape(NamedTuple):
    """A loss, and what is known of the labels that it is to fit."""

    loss: Loss
    outputs: int
    mean_label: float
    constant_loss: float  # the mean loss with no features; for a quantile, what it would be without far-off labels

    @staticmethod
    def of(loss: Loss, outputs: int, mean_loss: float, y: F64, weights: F64, offsets: F64) -> "Shape":
        if isinstance(loss, Quantile):
            margin = min(loss.tau, 1 - loss.tau) / 10
            low, high = np.quantile(
                y - offsets, (loss.tau - margin, loss.tau + margin), weights=weights, method="inverted_cdf"
            )
            distances = np.abs(y - offsets - low)
            # The factor is what normal labels give. Where labels are tied, the distance to the others has to do.
            usual = (
                1.6 * (high - low) if high > low else np.median(distances[distances > 0]) if distances.any() else 1.0
            )
            mean_loss = min(mean_loss, float(usual)) or 1.0
        return Shape(loss, outputs, float(np.average(y, weights=weights)) or 0.5 / float(weights.sum()), mean_loss)

    @property
    def saturates(self) -> bool:
        return isinstance(self.loss, Logistic | Hinge | Quantile)

    @property
    def least_scale(self) -> float:
        """Separable classes drive the loss towards 0, where relative progress never ends and means nothing."""
        share = 0.2 if self.outputs == 1 else 0.5  # many classes creep there more slowly
        return share * self.constant_loss if isinstance(self.loss, Logistic | Hinge) else 0.0

    def scales(self, mean_loss: float, weight: float) -> tuple[float, float]:
        """Bounds on what progress is judged against. Far-off labels add a large constant to a quantile's loss."""
        most = 2 * self._usual(mean_loss) * weight if isinstance(self.loss, Quantile) else math.inf
        return self.least_scale * weight, most

    def smooth(self, mean_loss: float) -> Loss:
        if isinstance(self.loss, Quantile):
            return SmoothQuantile(self.loss.tau, QUANTILE_WIDTH * self._usual(mean_loss))
        return SmoothHinge(_HINGE_WIDTH) if isinstance(self.loss, Hinge) else self.loss

    def curvature(self, mean_loss: float) -> float:
        """About the mean second derivative for one output, where rows have this mean loss."""
        if isinstance(self.loss, Logistic):
            return min(max(mean_loss, 1e-4) / 3, 0.25) / max(self.outputs / 4, 1)
        if isinstance(self.loss, Hinge):
            return min(max(mean_loss, 1e-3), 0.5)
        if isinstance(self.loss, Quantile):
            return self.loss.tau * (1 - self.loss.tau) / (2 * self._usual(mean_loss))
        return self.mean_label if isinstance(self.loss, Poisson) else 1.0

    def _usual(self, mean_loss: float) -> float:
        return min(max(mean_loss, 1e-9 * self.constant_loss), self.constant_loss)
