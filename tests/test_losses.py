import itertools

import numba
import numpy as np
import pytest
from scipy.integrate import solve_ivp

from hashlearn.learn.losses import glide, make_loss, slope, value

TARGETS = {
    "logistic": (-1.0, 1.0),
    "hinge": (-1.0, 1.0),
    "squared": (-2.5, 0.0, 40.0),
    "quantile": (-2.5, 0.0, 40.0),
    "poisson": (0.0, 1.0, 17.0),
}
MARGINS = (-12.0, -3.1, -0.4, 0.05, 0.7, 2.2, 9.0)


@numba.njit(error_model="numpy")
def compiled(loss, p, y, time):
    return value(loss, p, y), slope(loss, p, y), glide(loss, p, y, time)


@pytest.mark.parametrize("name", TARGETS)
def test_slope_is_the_derivative_of_value(name):
    loss, step = make_loss(name, 0.3), 1e-4
    for p, y in itertools.product(MARGINS, TARGETS[name]):
        rise = compiled(loss, p + step, y, 0.0)[0] - compiled(loss, p - step, y, 0.0)[0]
        assert compiled(loss, p, y, 0.0)[1] == pytest.approx(rise / (2 * step), rel=1e-5, abs=1e-8)


def integrated(loss, p, y, time):
    def speed(_, margin):
        return [-compiled(loss, margin[0], y, 0.0)[1]]

    return solve_ivp(speed, (0, time), [p], "LSODA", rtol=1e-9, atol=1e-12).y[0, -1] - p


@pytest.mark.parametrize("name", ["logistic", "squared", "poisson"])
def test_glide_follows_the_slope(name):
    loss = make_loss(name, 0.3)
    for p, y, time in itertools.product(MARGINS, TARGETS[name], (1e-4, 0.19, 0.45, 3.0, 40.0)):
        assert compiled(loss, p, y, time)[2] == pytest.approx(integrated(loss, p, y, time), rel=2e-4, abs=1e-8)


@pytest.mark.parametrize("name", ["hinge", "quantile"])
def test_glide_follows_the_slope_and_stops_at_the_kink(name):
    loss, steps = make_loss(name, 0.3), 1000
    for p, y, time in itertools.product(MARGINS, TARGETS[name], (1e-4, 0.45, 40.0)):
        margin = p
        for _ in range(steps):
            margin -= compiled(loss, margin, y, 0.0)[1] * time / steps
        assert compiled(loss, p, y, time)[2] == pytest.approx(margin - p, abs=time / steps)


@pytest.mark.parametrize("name", TARGETS)
def test_no_glide_makes_the_loss_worse_however_far_or_long(name):
    loss = make_loss(name, 0.3)
    for p, y, time in itertools.product((-800.0, -70.0, 0.0, 70.0, 800.0), TARGETS[name], (1e-30, 1.0, 1e4, 1e30)):
        before, _, move = compiled(loss, p, y, time)
        assert np.isfinite(move), (p, y, time)
        assert compiled(loss, p + move, y, 0.0)[0] <= before * (1 + 1e-9) + 1e-12, (p, y, time)
