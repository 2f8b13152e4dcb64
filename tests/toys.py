"""Small data, and ways to compare models, for many tests to share."""

import subprocess
import sys
from pathlib import Path

import numpy as np

import hashlearn

ONLINE = ("--solver", "online", "--bits", 16, "--quiet")
UPDATES = ("sgd", "adagrad", "normalized", "ftrl")
COMMAND = (sys.executable, "-m", "hashlearn")


def logistic_objective(model, X, y, weights=1.0, l1=0.0, l2=0.0):
    losses = np.logaddexp(0, -np.where(y > 0, 1, -1) * model.decision_function(X))
    return (weights * losses).sum() + l1 * np.abs(model.coef_).sum() + l2 / 2 * (model.coef_**2).sum()


def write(name, lines):
    Path(name).write_text("".join(line + "\n" for line in lines))
    return name


def shop_rows(count, seed=0, labels=("-1", "1"), base=0.0):
    """VW lines whose labels are drawn from a logistic model of a user and an item."""
    random = np.random.default_rng(seed)
    users, items = random.integers(20, size=(2, count))
    bought = random.logistic(size=count) < base + np.sin(users) + np.cos(items)
    return [f"{labels[y]} |user u{u} |item i{i}" for y, u, i in zip(bought.tolist(), users, items, strict=True)]


def train(cli, lines, *options, name="m"):
    """The path of the model that the online solver learns from these VW lines."""
    cli("train", write(f"{name}.vw", lines), "-o", f"{name}.hl", *ONLINE, *options)
    return f"{name}.hl"


def refusal(cli, lines, *options):
    message = cli.error("train", write("bad.vw", lines), "-o", "bad.hl", *ONLINE, *options)
    assert not Path("bad.hl").exists()
    return message


def column(cli, model, lines, name="probability", *options):
    rows = cli.predictions(model, write("asked.vw", lines), "--quiet", *options)
    return np.array([float(row[name]) for row in rows])


def assert_same_learning(first, second):
    for one, other in zip(hashlearn.load(first).learned, hashlearn.load(second).learned, strict=True):
        np.testing.assert_array_equal(one, other)


def start(*arguments, **options):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([*COMMAND, *map(str, arguments)], **pipes | options)
