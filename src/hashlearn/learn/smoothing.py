"""What L-BFGS needs of a loss beyond its value: that it be smooth, and a rough idea of how sharply it curves."""

from typing import NamedTuple

from hashlearn.learn.losses import Hinge, Logistic, Loss, Poisson, Quantile

_HINGE_WIDTH = 0.2
_QUANTILE_WIDTH = 0.25  # of the mean loss: about a tenth of the residuals' deviation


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


class Shape(NamedTuple):
    """A loss, and what is known of the labels that it is to fit."""

    loss: Loss
    outputs: int
    mean_label: float
    constant_loss: float  # the mean loss with no features

    @property
    def least_scale(self) -> float:
        """Separable classes drive the loss towards 0, where relative progress never ends and means nothing."""
        return self.constant_loss / 5 if isinstance(self.loss, Logistic | Hinge) else 0.0

    def smooth(self, mean_loss: float) -> Loss:
        if isinstance(self.loss, Quantile):
            return SmoothQuantile(self.loss.tau, max(_QUANTILE_WIDTH * mean_loss, 1e-30))
        return SmoothHinge(_HINGE_WIDTH) if isinstance(self.loss, Hinge) else self.loss

    def curvature(self, mean_loss: float) -> float:
        """About the mean second derivative for one output, where rows have this mean loss."""
        if isinstance(self.loss, Logistic):
            return min(max(mean_loss, 1e-4) / 3, 0.25) / max(self.outputs / 4, 1)
        if isinstance(self.loss, Hinge):
            return min(max(mean_loss, 1e-3), 0.5)
        if isinstance(self.loss, Quantile):
            return self.loss.tau * (1 - self.loss.tau) / max(2 * mean_loss, 1e-30)
        return max(self.mean_label, 1e-30) if isinstance(self.loss, Poisson) else 1.0
