"""One untuned online pass over public data."""

import gzip
import subprocess
import sys

import numpy as np
import pytest
from toys import write

pytestmark = pytest.mark.slow


def rows_of(path):
    with gzip.open(path, "rt") as file:
        return [line.strip() for line in file if line.strip()]


def split(folder):
    rows = rows_of(folder / "train.svm.gz")
    if (folder / "test.svm.gz").exists():
        return rows, rows_of(folder / "test.svm.gz")
    rows = [rows[at] for at in np.random.default_rng(0).permutation(len(rows))]
    return rows[len(rows) // 5 :], rows[: len(rows) // 5]


def vowpal_wabbit_log_loss(training, test):
    def signed(rows):
        return [(1 if float(label) > 0 else -1, rest) for label, _, rest in (row.partition(" ") for row in rows)]

    def run(rows, *options):
        data = write("peer.vw", (f"{y} | {features}" for y, features in signed(rows)))
        common = "--quiet", "--loss_function", "logistic", "-d", data
        subprocess.run([sys.executable, "-m", "vowpalwabbit", *common, *options], check=True)

    run(training, "-f", "peer.model")
    run(test, "-t", "-i", "peer.model", "-p", "margins.txt")
    return np.logaddexp(0, -np.loadtxt("margins.txt") * [y for y, _ in signed(test)]).mean()


@pytest.mark.parametrize(("name", "allowed"), [("a9a", 1.005), ("w8a", 1), ("ipinyou", 1)])
def test_sparse_data_against_vowpal_wabbit(cli, real_data, name, allowed):
    training, test = split(real_data / name)
    ours = cli.json("train", write("a.svm", training), "--test", write("b.svm", test), "--solver", "online")["log_loss"]
    theirs = vowpal_wabbit_log_loss(training, test)
    assert ours < allowed * theirs


@pytest.mark.parametrize(
    ("name", "label", "metric", "most"),
    [
        ("adult", "income", "log_loss", 0.288),
        ("flight-delays", "dep_delayed_15min", "log_loss", 0.441),
        ("bike-sharing", "cnt", "rmse", 103),
    ],
)
def test_tables(cli, real_data, name, label, metric, most):
    training, test = (real_data / name / f"{part}.csv.gz" for part in ("train", "test"))
    found = cli.json("train", training, "--label", label, "--test", test, "--solver", "online")[metric]
    assert found <= most
