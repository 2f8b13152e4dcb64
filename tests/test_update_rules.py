"""The compiled online loop, against its formulas written out in float64 NumPy."""

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import expit, logsumexp
from toys import UPDATES

from hashlearn.features.block import Block
from hashlearn.learn.losses import make_loss
from hashlearn.learn.online import OnlineLearner
from hashlearn.learn.rules import EXTRA, SQUARES, WEIGHT, make_rule
from hashlearn.learn.state import FEATURES, IMPORTANCE, LABEL_UNITS, LOSS, ROWS, SQUARED_LENGTH, fresh_state

SLOTS, TAU, DAMPING = 64, 0.3, 0.25
RATES = {"sgd": 0.004, "adagrad": 0.05, "normalized": 0.5, "ftrl": 0.05}


def logistic_glide(p, y, time):
    # Along dq/dt = 1/(1 + exp(q)), the quantity q + exp(q) grows at the rate 1.
    return y * brentq(lambda d: d + np.exp(y * p) * np.expm1(d) - time, 0, min(time, 200) * 1.001, xtol=1e-15)


def poisson_glide(p, y, time):
    # 1/mean relaxes towards 1/y.
    return -np.log(np.exp(-p) + time if y == 0 else 1 / y + (np.exp(-p) - 1 / y) * np.exp(-y * time)) - p


FORMULAS = {  # value, slope, glide
    "logistic": (lambda p, y: np.logaddexp(0, -y * p), lambda p, y: -y * expit(-y * p), logistic_glide),
    "squared": (lambda p, y: (p - y) ** 2 / 2, lambda p, y: p - y, lambda p, y, t: (y - p) * (1 - np.exp(-t))),
    "hinge": (
        lambda p, y: max(0, 1 - y * p),
        lambda p, y: -y * (y * p < 1),
        lambda p, y, t: y * np.clip(1 - y * p, 0, t),
    ),
    "quantile": (
        lambda p, y: max(TAU * (y - p), (1 - TAU) * (p - y)),
        lambda p, y: (p > y) - TAU,
        lambda p, y, t: np.clip(y - p, (TAU - 1) * t, TAU * t),
    ),
    "poisson": (lambda p, y: np.exp(p) - y - y * (p - np.log(y or 1)), lambda p, y: np.exp(p) - y, poisson_glide),
}


class Transcription:
    """The intercept of output k is an unpenalised feature with the value 1, in slot −1 − k."""

    def __init__(self, update, loss, start=0.0, l1=0.0, l2=0.0, classes=1):
        self.update, self.rate, self.start, self.l1, self.l2 = update, RATES[update], start, l1, l2
        self.value, self.slope, self.glide = FORMULAS[loss]
        self.in_label_units = loss in ("squared", "quantile")
        self.w, self.G, self.s, self.z = np.zeros((4, SLOTS + 2 * classes))
        self.w[-1], self.z[-1] = start, -start / self.rate
        self.importance = self.length = self.units = self.loss = 0.0

    def learn(self, y, h, offset, slots, x):
        slots, x = np.append(slots, -1), np.append(x, 1)
        self.rescale(slots, x)
        p = offset + self.w[slots] @ x
        self.count(h, self.value(p, y), abs(y - self.start - offset) if self.in_label_units else 1)
        self.length += h * self.step(p, y, h, slots, x)

    def learn_class(self, right, h, classes, slots, x):
        x, places = np.append(x, 1), [np.append(slots + k, -1 - k) for k in range(classes)]
        margins = np.array([self.w[each] @ x for each in places])
        self.count(h, logsumexp(margins) - margins[right], 1)
        for k, place in enumerate(places):
            self.rescale(place, x)
            length = self.step(margins[k] - logsumexp(np.delete(margins, k)), 1 if k == right else -1, h, place, x)
        self.length += h * length

    def count(self, h, loss, units):
        self.importance, self.loss, self.units = self.importance + h, self.loss + h * loss, self.units + h * units

    def rescale(self, slots, x):
        if self.update == "normalized":
            grown = np.maximum(self.s[slots], abs(x))
            ratio = np.where(self.s[slots] > 0, self.s[slots] / grown, 1)
            self.w[slots], self.G[slots], self.s[slots] = self.w[slots] * ratio, self.G[slots] * ratio**2, grown

    def step(self, p, y, h, slots, x):
        g, scales = self.slope(p, y), self.s[slots] if self.update == "normalized" else 1
        x = x / scales
        if self.update == "ftrl":
            for slot, gradient in zip(slots, h * g * x, strict=True):
                self.follow_leader(slot, gradient, *((self.l1, self.l2) if slot >= 0 else (0, 0)))
            return x @ x
        gains = h * (g * x) ** 2
        direction = x if self.update == "sgd" else x / np.sqrt(self.G[slots] + gains + DAMPING)
        stride = -self.rate * h * g
        if self.update == "normalized":
            pace = self.units / self.importance / np.sqrt((self.length + h * x @ x) / self.importance)
            stride = self.glide(p, y, self.rate * pace * h * (direction @ x)) / (direction @ x)
        np.add.at(self.w, slots, stride * direction / scales)
        np.add.at(self.G, slots, gains)
        return x @ x

    def follow_leader(self, slot, gradient, l1, l2):
        sigma = (np.sqrt(self.G[slot] + gradient**2) - np.sqrt(self.G[slot])) / self.rate
        self.z[slot] += gradient - sigma * self.w[slot]
        self.G[slot] += gradient**2
        z = self.z[slot]
        self.w[slot] = 0 if abs(z) <= l1 else -(z - np.sign(z) * l1) / ((1 + np.sqrt(self.G[slot])) / self.rate + l2)


def random_rows(loss, count=200, spacing=1, seed=0):
    """(target, weight, offset, slots, values). Rows are empty, short or longer than two lanes, and repeat a slot."""
    random = np.random.default_rng(seed)
    truth = np.random.default_rng(99).normal(0, 0.2, SLOTS)
    for _ in range(count):
        slots = spacing * random.permutation(SLOTS // spacing)[: random.choice([0, 1, 5, 15, 16, 31, 40])]
        x = random.normal(size=len(slots)).astype(np.float32).astype(float)
        slots, x = np.append(slots, slots[:1]), np.append(x, x[:1])
        margin = truth[slots] @ x
        y = {"squared": margin + random.normal(), "quantile": margin + random.normal()}.get(loss)
        y = random.poisson(np.exp(margin / 2)) if loss == "poisson" else y
        y = np.sign(margin + random.logistic()) if y is None else y
        yield float(y), random.choice([0.2, 1, 3]), random.normal(0, 0.3), slots, x


def as_block(rows):
    targets, weights, offsets, slots, values = zip(*rows, strict=True)
    starts = np.cumsum([0, *map(len, slots)])
    slots, values = np.concatenate(slots).astype(np.uint32), np.concatenate(values).astype(np.float32)
    return Block(starts, slots, values, *(np.array(each, float) for each in (targets, weights, offsets)))


def learner_of(update, loss, start=0.0, l1=0.0, l2=0.0, classes=None):
    rule = make_rule(update, RATES[update], DAMPING, l1, l2)
    return OnlineLearner(make_loss(loss, TAU), rule, start, fresh_state(SLOTS, start, classes))


def assert_agree(learner, expected):
    state = learner.state
    np.testing.assert_allclose(state.table[:SLOTS, WEIGHT], expected.w[:SLOTS], atol=3e-5)
    np.testing.assert_allclose(state.intercepts[: state.outputs, WEIGHT], expected.w[::-1][: state.outputs], atol=3e-5)
    assert state.sums[LOSS] == pytest.approx(expected.loss, rel=1e-5)


def learned_by_both(update, loss, **options):
    rows, learner, expected = (
        list(random_rows(loss)),
        learner_of(update, loss, **options),
        Transcription(update, loss, **options),
    )
    learner.learn(as_block(rows[:77]))
    learner.learn(as_block(rows[77:]))
    for row in rows:
        expected.learn(*row)
    return learner, expected


@pytest.mark.parametrize("loss", FORMULAS)
@pytest.mark.parametrize("update", UPDATES)
def test_rule_follows_its_formula(update, loss):
    assert_agree(*learned_by_both(update, loss, start=-0.4))


@pytest.mark.parametrize("loss", FORMULAS)
def test_ftrl_follows_its_formula_with_penalties(loss):
    learner, expected = learned_by_both("ftrl", loss, l1=5.0, l2=20.0)
    assert_agree(learner, expected)
    assert 0 < np.count_nonzero(learner.state.table[:, WEIGHT]) == np.count_nonzero(expected.w[:SLOTS]) < SLOTS


@pytest.mark.parametrize("update", UPDATES)
def test_the_first_row_does_not_lose_the_starting_intercept(update):
    learner = learner_of(update, "logistic", start=-5.0)
    learner.learn(as_block([(-1, 1, 0, [3], [1])]))
    assert -5.1 < learner.state.intercepts[0, WEIGHT] < -5


@pytest.mark.parametrize("update", UPDATES)
def test_softmax_follows_its_formula_as_classes_arrive(update):
    rows = [
        (at % (2 if at < 60 else 4), h, 0, *rest) for at, (_, h, _, *rest) in enumerate(random_rows("hinge", spacing=4))
    ]
    learner, expected, classes = (
        learner_of(update, "logistic", classes=2),
        Transcription(update, "logistic", classes=4),
        2,
    )
    learner.learn(as_block(rows))
    for right, h, _, slots, x in rows:
        classes = max(classes, right + 1)
        expected.learn_class(right, h, classes, slots, x)
    assert learner.state.outputs == 4
    assert_agree(learner, expected)


@pytest.mark.parametrize("update", UPDATES)
def test_rows_without_a_label_or_a_weight_change_nothing(update):
    learner = learner_of(update, "logistic")
    learner.learn(as_block([(np.nan, 1, 0, [3], [9]), (1, 0, 0, [3], [9])]))
    for part, blank in zip(learner.state, fresh_state(SLOTS, 0.0, None), strict=True):
        np.testing.assert_array_equal(part, blank)


@pytest.mark.parametrize("values", [(1, 50), (50, 1)])
@pytest.mark.parametrize("between", [0, 20])
def test_a_slot_repeated_with_two_sizes_keeps_the_larger_scale(values, between):
    learner, slots = learner_of("normalized", "squared"), [0, *range(1, between + 1), 0]
    learner.learn(as_block([(1, 1, 0, [0], [2])] + [(3, 1, 0, slots, [values[0], *[1] * between, values[1]])] * 200))
    weights = learner.state.table[:, WEIGHT]
    assert learner.state.table[0, EXTRA] == 50
    assert 51 * weights[0] + weights[1:].sum() + learner.state.intercepts[0, WEIGHT] == pytest.approx(3, rel=1e-3)


@pytest.mark.parametrize("update", ["adagrad", "normalized", "ftrl"])
def test_going_on_after_billions_of_rows(update):
    seen = 2_300_000_000
    learner, expected = learned_by_both(update, "logistic")
    state, factor = learner.state, seen / 200
    for mine, scaled in (state.table, expected.G[: SLOTS + 1]), (state.intercepts, expected.G[-1:]):
        mine[:, SQUARES] *= factor
        scaled[:] = mine[:, SQUARES]
    if update == "ftrl":
        expected.z = -expected.w * (1 + np.sqrt(expected.G)) / expected.rate
        state.table[:, EXTRA] = expected.z[: SLOTS + 1]
    state.sums[:] *= factor
    state.counts[[ROWS, FEATURES]] = seen, 100 * seen
    expected.importance, expected.length, expected.units = state.sums[[IMPORTANCE, SQUARED_LENGTH, LABEL_UNITS]]
    expected.loss, before, rows = 0.0, state.sums.copy(), list(random_rows("logistic", 3000, seed=1))

    learner.learn(block := as_block(rows))
    for row in rows:
        expected.learn(*row)

    assert state.counts[[ROWS, FEATURES]].tolist() == [seen + 3000, 100 * seen + len(block.slots)]
    assert state.sums[IMPORTANCE] - before[IMPORTANCE] == pytest.approx(block.weights.sum(), rel=1e-6)
    assert state.sums[LOSS] - before[LOSS] == pytest.approx(expected.loss, rel=1e-3)
