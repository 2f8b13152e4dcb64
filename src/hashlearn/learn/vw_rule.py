"""Vowpal Wabbit's update, with its clipping and its lazy penalties. For a row with importance h and the slope g:

    G_i += h·g²·x_i²      s_i = max(s_i, |x_i|)      N += h·Σ (x_i/s_i)²      T += h
    r_i = G_i^−ρ · (T / (N·s_i²))^q                  w_i += u·r_i·x_i

where u is −η·h·g, or the glide that takes that step in many small ones. The weight that predicts is
c·sign(w_i)·max(|w_i| − γ, 0), so a penalty changes only c and γ. There is no intercept: the constant is a feature.

A slot that occurs twice in a row gives Σ r_i·x_i² its G and s as they stand each time, and w_i their final values.
"""

import math
from typing import NamedTuple

from hashlearn.arrays import F32, F64, I64, U32
from hashlearn.learn.losses import Loss, glide
from hashlearn.learn.online import Scratch, fetch_ahead, gather
from hashlearn.learn.rules import CELL, EXTRA, SQUARES, TINY, WEIGHT, Step, follow_leader
from hashlearn.learn.state import State
from hashlearn.native.jit import f32, f64, i64, inline, outline
from hashlearn.native.lanes import (
    WIDTH,
    Lanes,
    copy_quad,
    exchange_quad,
    larger,
    load,
    load_firsts,
    load_rest,
    load_seconds,
    load_thirds,
    magnitude,
    positive_lanes,
    raised,
    root,
    smaller,
    spread,
    store,
    store_quads,
    total,
)

LOW, HIGH, TIME, CONTRACTION, GRAVITY = range(5)  # `totals`; the last two are c and γ
_WARY_ROWS = 3
LEAST_SCALE = 2.0**-63  # its square is the least normal float32


class VwRule(NamedTuple):
    rate: float  # η, or FTRL's α
    power: float  # ρ
    powers: tuple[float, float] | None  # of G_i and of s_i²; None, which compiles to less, if both are 1/2
    adaptive: bool
    normalized: bool
    invariant: bool
    ftrl: bool
    beta: float
    l1: float
    l2: float
    steepness: float  # VW's slope over that of our loss
    least_slope: float  # a row whose loss is no steeper than this teaches nothing
    widens: bool  # the range of predictions grows to hold each label
    totals: F64
    lengths: F64  # N and T, for each output
    repeats: I64  # holds for how many more rows a repeated slot is expected
    margins: F64  # filled in for each row of a Block, by output
    predictions: F64  # the same, clipped

    def predicts_every_row(self) -> bool:
        return True

    def predict(self, table: F32, slots: U32, values: F32, ahead: U32, scratch: Scratch) -> float:
        gather(table, slots, scratch.quads)
        products = spread(f32(0))
        for at in range(0, len(slots), WIDTH):
            fetch_ahead(table, ahead, at, 5)
            products = products + truncated(self, load_firsts(scratch.quads, at)) * load_rest(values, at)
        return f64(total(products))

    def announce(self, margin: float, y: float, row: int) -> float:
        widen(self, y)
        return clip(self, margin, row, 0)

    def update(
        self, loss: Loss, state: State, output: int, row: tuple[U32, F32, U32], scratch: Scratch, step: Step
    ) -> float:
        self.totals[TIME] += step.importance
        surprise = surprise_of(self, step)
        if self.ftrl or surprise == 0:  # the descent asks for the rest of the cells to come as it goes
            for at in range(0, len(row[0]), WIDTH):
                fetch_ahead(state.table, row[2], at + 5, 11)
        if self.ftrl:
            follow(self, state.table, row[0], row[1], step)
        elif surprise > 0:
            if self.repeats[0] > 0 or not _descend_at_once(self, loss, state.table, row, scratch, step, surprise):
                _descend_in_turn(self, loss, state.table, row, scratch, step, surprise)
            settle_if_extreme(self, state.table)
        return 1.0


@inline
def truncated(rule: VwRule, weights: Lanes) -> Lanes:
    gravity = f32(rule.totals[GRAVITY])
    return weights - larger(smaller(weights, spread(gravity)), spread(-gravity))


@inline
def widen(rule: VwRule, y: float) -> None:
    if rule.widens and y < rule.totals[LOW]:
        rule.totals[LOW] = f32(y)
    if rule.widens and y > rule.totals[HIGH]:
        rule.totals[HIGH] = f32(y)


@inline
def clip(rule: VwRule, margin: float, row: int, output: int) -> float:
    margin = rule.margins[row, output] = margin * rule.totals[CONTRACTION]
    prediction = rule.predictions[row, output] = min(max(margin, rule.totals[LOW]), rule.totals[HIGH])
    return f64(prediction)


@inline
def surprise_of(rule: VwRule, step: Step) -> float:
    """√h·|g|, or 0 if the row is not to be learned."""
    if abs(step.slope) <= rule.least_slope:
        return 0.0
    return min(math.sqrt(step.importance) * rule.steepness * abs(step.slope), 1e30)


@inline
def follow(rule: VwRule, table: F32, slots: U32, values: F32, step: Step) -> None:
    gradient = f32(step.importance * rule.steepness * step.slope)
    per_rate, l1, l2, beta = f32(1 / rule.rate), f32(rule.l1), f32(rule.l2), f32(rule.beta)
    for at in range(len(slots)):
        follow_leader(table, i64(slots[at]), gradient * values[at], per_rate, l1, l2, beta)


@inline
def _scale_power(powers: tuple[float, float] | None) -> float:
    """q."""
    return 0.5 if powers is None else powers[1]


@inline
def _to_the(lanes: Lanes, power: float) -> Lanes:
    if power == 0 or power == 1:
        return lanes if power else spread(f32(1))
    return root(lanes) if power == 0.5 else raised(lanes, spread(f32(power)))


@inline
def divisors(powers: tuple[float, float] | None, squares: Lanes, scales: Lanes) -> Lanes:
    """1/r_i, without T/N."""
    squares, scales = squares + spread(f32(TINY)), larger(scales, spread(f32(LEAST_SCALE)))
    if powers is None:
        return root(squares) * scales
    return larger(_to_the(squares, powers[0]) * _to_the(scales * scales, powers[1]), spread(f32(LEAST_SCALE**2)))


@inline
def relative_squares(x: Lanes, scales: Lanes) -> Lanes:
    relative = x / larger(scales, spread(f32(LEAST_SCALE)))
    return relative * relative


@outline
def shrinkage(power: float, scale: float, size: float) -> float:
    return (f64(scale) / size) ** (2 * power) if power != 0.5 else f64(scale) / size


@inline
def shrink_if_outgrown(rule: VwRule, table: F32, slot: int, size: float) -> None:
    if (table[slot, EXTRA] > 0) & (table[slot, EXTRA] < size):
        table[slot, WEIGHT] *= shrinkage(_scale_power(rule.powers), table[slot, EXTRA], size)


@inline
def distance_of(rule: VwRule, loss: Loss, output: int, step: Step, reach: float, length: float) -> float:
    """u·(T/N)^q, from Σ x_i²/divisor_i and Σ (x_i/s_i)². Counts the row, and takes its penalties."""
    totals, pace, time = rule.totals, 1.0, rule.rate * rule.steepness * step.importance
    if rule.normalized:
        rule.lengths[output, 0] += step.importance * length
        rule.lengths[output, 1] += step.importance
        pace, power = rule.lengths[output, 1] / max(rule.lengths[output, 0], TINY), _scale_power(rule.powers)
        pace = math.sqrt(pace) if power == 0.5 else pace**power
    if not rule.adaptive:
        time *= 1 / math.sqrt(totals[TIME]) if rule.power == 0.5 else totals[TIME] ** -rule.power
    reach *= pace
    if not reach < math.inf:
        return 0.0
    distance, slope = -time * step.slope, rule.steepness * step.slope
    if (
        rule.invariant and min(reach, time * reach) > TINY
    ):  # the reciprocals do not wait for the glide, as a division would
        distance = glide(loss, step.margin, step.target, time * reach) * (1 / reach)
    if (rule.l1 > 0 or rule.l2 > 0) and abs(distance) > 1e-8 and abs(slope) > 1e-8:
        totals[CONTRACTION] *= 1 + rule.l2 * distance / slope
        totals[GRAVITY] -= rule.l1 * distance / slope
    return distance * (pace / totals[CONTRACTION]) if totals[CONTRACTION] else 0.0


@inline
def _descend_at_once(
    rule: VwRule, loss: Loss, table: F32, row: tuple[U32, F32, U32], scratch: Scratch, step: Step, surprise: float
) -> bool:
    """The usual case, with one visit to each cell. If a scale grows or a slot repeats, it undoes all and says no."""
    slots, values, ahead = row
    quads, gain, grow = scratch.quads, spread(f32(surprise * rule.adaptive)), spread(f32(rule.normalized))
    reach = length = outgrown = spread(f32(0))
    for at in range(0, len(slots), WIDTH):
        fetch_ahead(table, ahead, at + 5, 5)
        x, old_scales = load_rest(values, at), load_thirds(quads, at)
        scales = larger(old_scales, magnitude(x))
        headings = x / divisors(rule.powers, load_seconds(quads, at) + (gain * x) * (gain * x), scales)
        reach, length = reach + headings * x, length + relative_squares(x, scales)
        outgrown = larger(outgrown, smaller(old_scales, scales - old_scales))
        store(scratch.headings, at, headings)
    if positive_lanes(outgrown):
        return False
    before = rule.lengths[0, 0], rule.lengths[0, 1], rule.totals[CONTRACTION], rule.totals[GRAVITY]
    distance = spread(f32(distance_of(rule, loss, 0, step, f64(total(reach)), f64(total(length)))))
    for at in range(0, len(slots), WIDTH):
        fetch_ahead(table, ahead, at + 10, 6)
        x, changes = load_rest(values, at), distance * load(scratch.headings, at)
        store(scratch.headings, at, load_firsts(quads, at))
        store(scratch.gains, at, load_seconds(quads, at))
        store_quads(quads, at, changes, (gain * x) * (gain * x), grow * magnitude(x))
    for at in range(len(slots)):
        exchange_quad(table, CELL * i64(slots[at]), quads, 4 * at)
    moved = spread(f32(0))
    for at in range(0, len(slots), WIDTH):
        weights, squares = load_firsts(quads, at), load_seconds(quads, at)
        change = larger(magnitude(weights - load(scratch.headings, at)), squares - load(scratch.gains, at))
        moved = larger(moved, smaller(change, magnitude(load_rest(values, at))))
    if not positive_lanes(moved):
        return True
    for at in range(len(slots) - 1, -1, -1):
        copy_quad(table, CELL * i64(slots[at]), quads, 4 * at)
    rule.lengths[0, 0], rule.lengths[0, 1], rule.totals[CONTRACTION], rule.totals[GRAVITY] = before
    return False


@outline
def _descend_in_turn(
    rule: VwRule, loss: Loss, table: F32, row: tuple[U32, F32, U32], scratch: Scratch, step: Step, surprise: float
) -> None:
    slots, values, ahead = row
    quads, gain, grow = scratch.quads, f32(surprise * rule.adaptive), f32(rule.normalized)
    for at in range(len(slots)):
        slot, x = slots[at], values[at]
        shrink_if_outgrown(rule, table, slot, abs(x))
        scratch.gains[at] = table[slot, SQUARES] = table[slot, SQUARES] + (gain * x) * (gain * x)
        scratch.scales[at] = table[slot, EXTRA] = max(table[slot, EXTRA], grow * abs(x))
    gather(table, slots, quads)
    reach = length = moved = spread(f32(0))
    for at in range(0, len(slots), WIDTH):
        fetch_ahead(table, ahead, at + 5, 11)
        xs, squares, scales = load_rest(values, at), load(scratch.gains, at), load(scratch.scales, at)
        reach, length = reach + xs / divisors(rule.powers, squares, scales) * xs, length + relative_squares(xs, scales)
        moved = larger(moved, smaller(load_seconds(quads, at) - squares, magnitude(xs)))
        store(scratch.headings, at, xs / divisors(rule.powers, load_seconds(quads, at), load_thirds(quads, at)))
    rule.repeats[0] = _WARY_ROWS if positive_lanes(moved) else rule.repeats[0] - 1
    distance = f32(distance_of(rule, loss, 0, step, f64(total(reach)), f64(total(length))))
    for at in range(len(slots)):
        table[slots[at], WEIGHT] += distance * scratch.headings[at]


@inline
def settle_if_extreme(rule: VwRule, table: F32) -> None:
    if rule.totals[CONTRACTION] < 1e-9 or rule.totals[GRAVITY] > 1e3:
        settle(rule.totals, table)


@outline
def settle(totals: F64, cells: F32) -> None:
    """Move c and γ into the weights."""
    contraction, gravity = f32(totals[CONTRACTION]), f32(totals[GRAVITY])
    for at in range(len(cells)):
        weight = cells[at, WEIGHT]
        if weight != 0:
            cells[at, WEIGHT] = contraction * (weight - max(min(weight, gravity), -gravity))
    totals[CONTRACTION], totals[GRAVITY] = 1.0, 0.0
