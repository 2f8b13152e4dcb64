"""The hybrid solver on public data."""

import gzip
import random
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import optimize
from sklearn.datasets import load_svmlight_file
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from toys import logistic_objective

from hashlearn import Classifier

TIGHT = {"tol": 1e-10, "bits": 18}


AT_LEAST_AS_GOOD_AS = [
    ("adult", "income", "log_loss", 0.280),
    ("flight-delays", "dep_delayed_15min", "log_loss", 0.438),
    ("bike-sharing", "cnt", "rmse", 100),
    ("sms-spam", "label", "log_loss", 0.045),
    ("20news", "label", "accuracy", 0.85),
]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "label", "metric", "bound"), AT_LEAST_AS_GOOD_AS)
def test_public_data_untuned_and_resumed(cli, real_data, name, label, metric, bound):
    train, test = real_data / name / "train.csv.gz", real_data / name / "test.csv.gz"
    report = cli.json("train", train, "--label", label, "--test", test)
    assert report[metric] >= bound if metric == "accuracy" else report[metric] <= bound
    assert report["stopped"] == "converged"

    frame = pd.read_csv(train, dtype=str, keep_default_na=False)
    frame[: -len(frame) // 101].to_csv("first.csv", index=False)
    frame[-len(frame) // 101 :].to_csv("more.csv", index=False)
    loss = "rmse" if metric == "rmse" else "log_loss"
    before = cli.json("train", "first.csv", "--label", label, "--test", test, "-o", "m.hl")[loss]
    assert cli.json("train", "more.csv", "--resume", "m.hl", "--test", test)[loss] <= 1.002 * before


@pytest.mark.slow
def test_a9a_optima(cli, real_data):
    path = real_data / "a9a" / "train.svm.gz"
    X, y = load_svmlight_file(path)
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    peer = LogisticRegression(tol=1e-10, solver="newton-cholesky").fit(X, y)
    ours = cli.json("train", path, "--l2", 1, "--tol", 1e-9)
    assert ours["objective"] == pytest.approx(logistic_objective(peer, X, y, l2=1), rel=1e-6)

    def split_objective(point):
        """With w = w⁺ − w⁻, the L1 term is linear and bounds take its place."""
        margins = y * (X @ (point[1:124] - point[124:]) + point[0])
        pulls = -y / (1 + np.exp(margins))
        gradient = X.T @ pulls
        return np.logaddexp(0, -margins).sum() + 5 * point[1:].sum(), np.r_[pulls.sum(), 5 + gradient, 5 - gradient]

    bounds, options = [(None, None)] + [(0, None)] * 246, {"ftol": 1e-13, "maxiter": 5000}
    optimum = optimize.minimize(split_objective, np.zeros(247), jac=True, bounds=bounds, options=options).fun
    assert cli.json("train", path, "--l1", 5, "--tol", 1e-9)["objective"] == pytest.approx(optimum, rel=1e-5)
    with warnings.catch_warnings(action="ignore"):
        peer = LogisticRegression(l1_ratio=1, C=0.2, solver="liblinear", intercept_scaling=1e3, tol=1e-6).fit(X, y)
    assert optimum == pytest.approx(logistic_objective(peer, X, y, l1=5), rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_the_units_of_a_libsvm_column_do_not_matter(cli, real_data, tmp_path, factor):
    losses = []
    for value in 1, factor:
        for part in "train", "test":
            text = gzip.decompress((real_data / "a9a" / f"{part}.svm.gz").read_bytes()).decode()
            (tmp_path / f"{part}.svm").write_text(text.replace(" 40:1 ", f" 40:{value} "))
        losses.append(cli.json("train", "train.svm", "--test", "test.svm")["log_loss"])
    assert losses[1] == pytest.approx(losses[0], rel=5e-4)


@pytest.mark.slow
def test_twenty_sorted_newsgroups_score_like_shuffled_ones(real_data):
    train, test = (pd.read_csv(real_data / "20news" / f"{part}.csv.gz") for part in ("train", "test"))
    train = train.iloc[random.Random(0).sample(range(len(train)), 4000)]
    losses = [
        log_loss(test["label"], Classifier().fit(each, "label").predict_proba(test))
        for each in (train, train.sort_values("label"))
    ]
    assert losses[1] == pytest.approx(losses[0], rel=0.01)
