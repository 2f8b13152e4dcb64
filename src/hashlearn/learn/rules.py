"""Update rules. To add one, write a class that overrides what differs from SGD, and name it in `make_rule`.

For a row with importance h, where the loss has the slope g, feature i has the value x_i and the scale s_i:

    G_i += h·(g·x_i/s_i)²        w_i += stride · direction_i / s_i

A rule of another form, like the perceptron, overrides whole steps of the loop: `predict`, `update` and `remember`.
"""

import math
from typing import Any, NamedTuple

from hashlearn.arrays import F32, F64
from hashlearn.learn.losses import Loss, glide
from hashlearn.native.jit import f32, inline, method
from hashlearn.native.lanes import Lanes, larger, magnitude, merge_quad, positive_lanes, root, smaller, spread

WEIGHT, SQUARES, EXTRA = range(3)  # the columns of the table; SQUARES is G
CELL = 3
TINY = 1e-35

Rule = Any  # a NamedTuple with a `rate`, and any of the methods below


class Step(NamedTuple):
    """What a rule may want to know about the row in hand."""

    margin: float
    target: float
    importance: float
    slope: float
    reach: float  # Σ direction_i·x_i/s_i: how far the margin moves for a stride of 1
    pace: float  # the label's usual size over the rows' usual length, so far


@method
def weight_column(rule: Rule) -> int:
    """Where the weights are that the rule itself predicts with."""
    return WEIGHT


@method
def predicts_every_row(rule: Rule) -> bool:
    """Even those that it will not learn from."""
    return False


@method
def announce(rule: Rule, margin: float, y: float, row: int) -> float:
    """The prediction that the loss is to judge, for this row of the Block."""
    return margin


@method
def scales(rule: Rule, x: Lanes, extras: Lanes) -> Lanes:
    """s_i, after seeing x_i. It is kept in EXTRA, and when it grows, the loop shrinks w_i and G_i to match."""
    return spread(f32(1))


@method
def outgrown(rule: Rule, scales: Lanes, extras: Lanes) -> int:
    """A mask of the features whose scale has just grown, leaving out those seen for the first time."""
    return 0


@method
def direction(rule: Rule, x: Lanes, squares: Lanes) -> Lanes:
    """From x_i/s_i, and G_i with this row added."""
    return x


@method
def stride(rule: Rule, loss: Loss, step: Step) -> float:
    return float(-rule.rate * step.importance * step.slope)


@method
def apply(rule: Rule, table: F32, slot: int, changes: F32, at: int) -> None:
    """`changes[at]` has the changes to w_i and G_i, and s_i. Adding lets a slot that occurs twice get both updates."""
    merge_quad(table, CELL * slot, changes, 4 * at)


@method
def apply_to_intercept(rule: Rule, intercepts: F64, change: float, gain: float) -> None:
    intercepts[0, WEIGHT] += change
    intercepts[0, SQUARES] += gain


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

    def scales(self, x: Lanes, extras: Lanes) -> Lanes:
        return larger(larger(magnitude(x), extras), spread(f32(TINY)))

    def outgrown(self, scales: Lanes, extras: Lanes) -> int:
        return positive_lanes(smaller(extras, scales - extras))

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

    def apply(self, table: F32, slot: int, changes: F32, at: int) -> None:
        follow_leader(table, slot, changes[at, WEIGHT], f32(1 / self.rate), f32(self.l1), f32(self.l2), f32(1))

    def apply_to_intercept(self, intercepts: F64, change: float, gain: float) -> None:
        # What the algorithm comes to without a penalty. Going through z would forget where the intercept started.
        intercepts[0, SQUARES] += change * change
        intercepts[0, WEIGHT] -= self.rate * change / (1 + math.sqrt(intercepts[0, SQUARES]))


@inline
def follow_leader(cells: F32, slot: int, gradient: float, per_rate: float, l1: float, l2: float, beta: float) -> None:
    gradient = max(min(gradient, f32(1e15)), f32(-1e15))
    before = cells[slot, SQUARES]
    after = before + gradient * gradient
    root_after = math.sqrt(after)
    z = cells[slot, EXTRA] + gradient - (root_after - math.sqrt(before)) * per_rate * cells[slot, WEIGHT]
    inertia = l2 + f32(TINY) + (beta + root_after) * per_rate
    cells[slot, WEIGHT] = math.copysign(max(abs(z) - l1, f32(0)), -z) / inertia
    cells[slot, SQUARES], cells[slot, EXTRA] = after, z


def make_rule(name: str, rate: float, damping: float = 0.0, l1: float = 0.0, l2: float = 0.0) -> Rule:
    rules: dict[str, Rule] = {
        "sgd": SGD(rate),
        "adagrad": AdaGrad(rate, damping),
        "normalized": Normalized(rate, damping),
        "ftrl": FTRL(rate, l1, l2),
    }
    return rules[name]
