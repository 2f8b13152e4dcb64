"""Update rules. To add one, write a class that overrides what differs from SGD, and name it in `make_rule`.

For a row with importance h, where the loss has the slope g, feature i has the value x_i and the scale s_i:

    G_i += h·(g·x_i/s_i)²        w_i += stride · direction_i / s_i
"""

import math
from typing import Any, NamedTuple

from hashlearn.arrays import F32
from hashlearn.learn.losses import Loss, glide
from hashlearn.native.jit import f32, inline, method
from hashlearn.native.lanes import Lanes, root, spread

WEIGHT, SQUARES, EXTRA = range(3)  # the columns of the table; SQUARES is G
TINY = 1e-35

Rule = Any  # a NamedTuple with a `rate` and a `width`, and any of the methods below


class Step(NamedTuple):
    """What a rule may want to know about the row in hand."""

    margin: float
    target: float
    importance: float
    slope: float
    reach: float  # Σ direction_i·x_i/s_i: how far the margin moves for a stride of 1
    pace: float  # the label's usual size over the rows' usual length, so far


@method
def rescale(rule: Rule, table: F32, slot: int, x: float) -> float:
    """The scale s_i, after seeing x_i."""
    return f32(1)


@method
def direction(rule: Rule, x: Lanes, squares: Lanes) -> Lanes:
    """From x_i/s_i, and G_i with this row added."""
    return x


@method
def stride(rule: Rule, loss: Loss, step: Step) -> float:
    return float(-rule.rate * step.importance * step.slope)


@method
def apply(rule: Rule, table: F32, slot: int, change: float, gain: float, penalised: bool) -> None:
    """Adds rather than assigns, so that a slot that occurs twice in a row gets both updates."""
    table[slot, WEIGHT] += change
    table[slot, SQUARES] += gain


@inline
def _adaptive(x: Lanes, squares: Lanes, damping: float) -> Lanes:
    return x / root(squares + spread(f32(damping + TINY)))


class SGD(NamedTuple):
    """w_i −= η·h·g·x_i, at a constant rate."""

    rate: float


class AdaGrad(NamedTuple):
    """w_i −= η·h·g·x_i / √(G_i + damping). Duchi, Hazan and Singer (2011)."""

    rate: float
    damping: float

    def direction(self, x: Lanes, squares: Lanes) -> Lanes:
        return _adaptive(x, squares, self.damping)


class Normalized(NamedTuple):
    """AdaGrad on x_i/s_i, where s_i is the largest |x_i| so far (Ross, Mineiro and Langford, 2013), importance-aware.

    The margin glides for the time η·pace·h·reach, and the weights go with it.
    """

    rate: float
    damping: float

    def rescale(self, table: F32, slot: int, x: float) -> float:
        before = table[slot, EXTRA]
        scale: float = max(before, max(abs(x), f32(TINY)))
        shrink = before if before > 0 else scale  # first sight is too common to branch on
        if shrink < scale:
            shrink /= scale
            table[slot, WEIGHT] *= shrink
            table[slot, SQUARES] *= shrink * shrink
        table[slot, EXTRA] = scale
        return scale

    def direction(self, x: Lanes, squares: Lanes) -> Lanes:
        return _adaptive(x, squares, self.damping)

    def stride(self, loss: Loss, step: Step) -> float:
        time = self.rate * step.pace * step.importance * step.reach
        return glide(loss, step.margin, step.target, time) / step.reach if time > 0 else 0.0


class FTRL(NamedTuple):
    """FTRL-proximal, Algorithm 1 of McMahan et al. (2013), with α = η, β = 1, n in SQUARES and z in EXTRA."""

    rate: float
    l1: float
    l2: float

    def stride(self, loss: Loss, step: Step) -> float:
        return step.importance * step.slope

    def apply(self, table: F32, slot: int, change: float, gain: float, penalised: bool) -> None:
        gradient = max(min(change, f32(1e15)), f32(-1e15))
        before = table[slot, SQUARES]
        after = before + gradient * gradient
        root_after, per_rate = math.sqrt(after), f32(1 / self.rate)
        z = table[slot, EXTRA] + gradient - (root_after - math.sqrt(before)) * per_rate * table[slot, WEIGHT]
        l1, l2 = (f32(self.l1), f32(self.l2)) if penalised else (f32(0), f32(0))
        table[slot, WEIGHT] = math.copysign(max(abs(z) - l1, f32(0)), -z) / (l2 + (f32(1) + root_after) * per_rate)
        table[slot, SQUARES], table[slot, EXTRA] = after, z


def make_rule(name: str, rate: float, damping: float = 0.0, l1: float = 0.0, l2: float = 0.0) -> Rule:
    rules: dict[str, Rule] = {
        "sgd": SGD(rate),
        "adagrad": AdaGrad(rate, damping),
        "normalized": Normalized(rate, damping),
        "ftrl": FTRL(rate, l1, l2),
    }
    return rules[name]


def table_width(rule: Rule) -> int:
    return 3 if isinstance(rule, Normalized | FTRL) else 2
