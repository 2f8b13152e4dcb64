"""Losses: scalar functions of a margin p and a target y. To add one, write a class and name it in `make_loss`.

All have a `value` and a `slope`; those that the online loop uses also `glide`.
`glide` is the importance-aware step of Karampatziakis and Langford (2011): how far the margin moves when it follows
dp/dt = −slope(p) for the given time. However long that is, it never overshoots the target.
"""

import math
from typing import NamedTuple, Protocol

from hashlearn.arrays import F64
from hashlearn.native.intrinsics import exp
from hashlearn.native.jit import method

_SURE = 30.0  # a logistic margin past which a row has nothing to teach
MAX_LOG_RATE = 80.0


class Loss(Protocol):
    def value(self, p: float, y: float) -> float: ...
    def slope(self, p: float, y: float) -> float: ...


@method
def value(loss: Loss, p: float, y: float) -> float:
    raise NotImplementedError


@method
def slope(loss: Loss, p: float, y: float) -> float:
    raise NotImplementedError


@method
def glide(loss: Loss, p: float, y: float, time: float) -> float:
    raise NotImplementedError


@method
def label_units(loss: Loss, y: float, start: float) -> float:
    """How far y lies from the starting margin, if margins are in the label's units. Otherwise 1."""
    return 1.0


@method
def one_against_rest(loss: Loss, margins: F64, right: int, against_rest: F64) -> None:
    """Among many classes, each one's margin against all the others: under softmax, z_k − ln Σ_{j≠k} exp(z_j)."""
    best = 0
    for k in range(len(margins)):
        best = k if margins[k] > margins[best] else best
    others = 1e-300
    for k in range(len(margins)):
        against_rest[k] = exp(margins[k] - margins[best])
        others += against_rest[k] if k != best else 0.0
    for k in range(len(margins)):
        against_rest[k] = margins[k] - margins[best] - math.log(others if k == best else 1 + others - against_rest[k])


class Logistic(NamedTuple):
    """ln(1 + exp(−y·p)), for y = ±1."""

    def value(self, p: float, y: float) -> float:
        return math.log(1 + exp(-abs(p))) + max(-y * p, 0.0)

    def slope(self, p: float, y: float) -> float:
        odds = exp(-abs(p))
        return -y * (1.0 if y * p < 0 else odds if y * p < _SURE else 0.0) / (1 + odds)

    def glide(self, p: float, y: float, time: float) -> float:
        # With σ the probability of the right answer, the move d solves (1 − σ)·d + σ·(exp(d) − 1) = (1 − σ)·time.
        odds = exp(-abs(p))
        right, wrong = (odds / (1 + odds), 1 / (1 + odds)) if y * p < 0 else (1 / (1 + odds), odds / (1 + odds))
        plain = wrong * time
        if plain < 0.2:  # the usual case, where five terms of the inverse series are quicker than an exponential
            c2, c3 = -right / 2, right * (right / 2 - 1 / 6)
            c4 = -right * (1 / 24 + right * (right * (15 / 24) - 10 / 24))
            c5 = right * (right * (25 / 120 + right * (right - 1) * (105 / 120)) - 1 / 120)
            return y * plain * (1 + plain * c2 + plain**2 * (c3 + plain * c4 + plain**2 * c5))
        right = max(right, 1e-200)
        move = plain / (1 + right * plain / 2) if plain < 2 else min(plain, math.log(1 + plain / right))
        for _ in range(30):  # Halley's method; once is nearly always enough
            grown = right * exp(move)
            miss, gradient = wrong * move + grown - right - plain, wrong + grown
            correction = miss / (gradient - miss * grown / (2 * gradient))
            move -= correction
            if abs(correction) < 0.02:
                break
        return y * move


class Squared(NamedTuple):
    """(p − y)² / 2."""

    def value(self, p: float, y: float) -> float:
        return (p - y) ** 2 / 2

    def slope(self, p: float, y: float) -> float:
        return p - y

    def glide(self, p: float, y: float, time: float) -> float:
        return (p - y) * math.expm1(-time)

    def label_units(self, y: float, start: float) -> float:
        return abs(y - start)


class Hinge(NamedTuple):
    """max(0, 1 − y·p), for y = ±1."""

    def value(self, p: float, y: float) -> float:
        return max(1 - y * p, 0.0)

    def slope(self, p: float, y: float) -> float:
        return -y if y * p < 1 else 0.0

    def glide(self, p: float, y: float, time: float) -> float:
        return y * min(time, max(1 - y * p, 0.0))


class Mistake(NamedTuple):
    """1 if y·p ≤ 0, else 0; with the slope of max(0, −y·p), which is the one that the perceptron follows."""

    def value(self, p: float, y: float) -> float:
        return (y * p <= 0) + 0 * p  # NaN once the weights have overflowed

    def slope(self, p: float, y: float) -> float:
        return -y if y * p <= 0 else 0.0

    def one_against_rest(self, margins: F64, right: int, against_rest: F64) -> None:
        """Only the right class and the first of its best rivals have a contest."""
        rival = right
        for k in range(len(margins)):
            against_rest[k] = -1
            rival = k if k != right and (rival == right or margins[k] > margins[rival]) else rival
        against_rest[rival] = margins[rival] - margins[right]
        against_rest[right] = 1 if rival == right else -against_rest[rival]


class Quantile(NamedTuple):
    """τ·(y − p) where the label is above the margin, else (1 − τ)·(p − y)."""

    tau: float

    def value(self, p: float, y: float) -> float:
        return self.tau * (y - p) if y > p else (1 - self.tau) * (p - y)

    def slope(self, p: float, y: float) -> float:
        return -self.tau if y > p else 1 - self.tau if y < p else 0.0

    def glide(self, p: float, y: float, time: float) -> float:
        return min(self.tau * time, y - p) if y > p else -min((1 - self.tau) * time, p - y)

    def label_units(self, y: float, start: float) -> float:
        return abs(y - start)


class Poisson(NamedTuple):
    """exp(p) − y − y·(p − ln y): half the deviance of a count y with the mean exp(p)."""

    def value(self, p: float, y: float) -> float:
        return exp(min(p, MAX_LOG_RATE)) - y - (y * (min(p, MAX_LOG_RATE) - math.log(y)) if y > 0 else 0.0)

    def slope(self, p: float, y: float) -> float:
        return exp(min(p, MAX_LOG_RATE)) - y

    def glide(self, p: float, y: float, time: float) -> float:
        elapsed = -math.expm1(-y * time) / y if y > 0 else time
        return -math.log(exp(-y * time) + exp(min(max(p, -MAX_LOG_RATE), MAX_LOG_RATE)) * elapsed)


def make_loss(name: str, quantile: float) -> Loss:
    losses: dict[str, Loss] = {
        "logistic": Logistic(),
        "squared": Squared(),
        "hinge": Hinge(),
        "perceptron": Mistake(),
        "quantile": Quantile(quantile),
        "poisson": Poisson(),
    }
    return losses[name]
