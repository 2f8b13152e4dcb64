"""Kernel models from the command, in the model file, and one row at a time."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors import safe_open
from scipy import sparse

import hashlearn
from hashlearn import InputError, KernelClassifier, KernelPerceptron, KernelRegressor
from hashlearn.kernels import Polynomial


@pytest.fixture
def frame(cli):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"site": random.choice(["a", "b"], 300), "size": random.normal(50, 10, 300).round(1)})
    frame["amount"] = (np.where(frame.site == "a", 1, -1) * (frame["size"] - 50)).round(1)
    frame["two"] = np.where(frame.amount > 0, "yes", "no")
    frame["three"] = np.array(["low", "mid", "high"])[np.digitize(frame.amount, [-5, 5])]
    frame.to_csv("data.csv", index=False)
    return frame


@pytest.mark.parametrize(
    ("label", "options", "estimator"),
    [
        ("two", [], KernelClassifier()),
        ("three", ["--loss", "hinge"], KernelClassifier(loss="hinge")),
        ("two", ["--loss", "squared", "--task", "binary", "--budget", 80], KernelClassifier(loss="squared", budget=80)),
        ("three", ["--update", "perceptron", "--passes", 5], KernelPerceptron(passes=5)),
        ("two", ["--update", "plain-perceptron", "--passes", 5], KernelPerceptron(passes=5, averaged=False)),
        ("amount", [], KernelRegressor()),
    ],
)
def test_the_command_the_estimator_and_the_file_agree(cli, frame, label, options, estimator):
    others = ",".join({"amount", "two", "three"} - {label})
    arguments = "--label", label, "--ignore", others, "--kernel", "gaussian", *options
    report = cli.json("train", "data.csv", "-o", "m.hl", "--test", "data.csv", *arguments)
    assert report["rmse"] < 0.3 if label == "amount" else report["accuracy"] > 0.93
    assert report["kernel"].startswith("gaussian(gamma=") and "bits" not in report
    assert cli.json("eval", "m.hl", "data.csv").items() <= (report | {"rows": 300}).items()

    X, model = frame[["site", "size"]], hashlearn.load("m.hl")
    estimator.fit(X, frame[label])
    written = pd.DataFrame(cli.predictions("m.hl", "data.csv"))
    if label == "amount":
        np.testing.assert_allclose(written.prediction.astype(float), estimator.predict(X), atol=1e-4)
    else:
        assert written.prediction.tolist() == estimator.predict("data.csv").tolist()
    one = model.predict_one(row := X.iloc[7].to_dict())
    expected = written.iloc[7, int(label != "amount") :].astype(float).tolist()
    assert (list(one.values()) if label == "three" else [one]) == pytest.approx(expected, abs=1e-5)
    assert pickle.loads(pickle.dumps(model)).predict_one(row) == one


def test_the_standard_deviation_reaches_the_output(cli, frame):
    model = KernelRegressor().fit(frame[["site", "size"]], frame.amount)
    model.save("m.hl")
    written = [float(row["std"]) for row in cli.predictions("m.hl", "data.csv", "--std")]
    np.testing.assert_allclose(written, model.predict(frame, return_std=True)[1], rtol=1e-4)
    KernelClassifier().fit(frame[["size"]], frame.two).save("m.hl")
    assert "--std needs a regression model" in cli.error("predict", "m.hl", "data.csv", "--std")


def test_influences_name_rows_of_the_data_and_sum_to_the_margin():
    random = np.random.default_rng(0)
    X, kernel = random.integers(-3, 4, size=(200, 3)), Polynomial(2)
    y, weights = np.abs(X).argmax(axis=1), np.arange(200) % 3  # rows that are left out keep their numbers
    for estimator in KernelClassifier(kernel=kernel), KernelPerceptron(kernel=kernel, class_weight={1: 0}):
        model = estimator.fit(X, y, sample_weight=weights).model_
        scores, found = estimator.decision_function(X[:1])[0], model.influences(X[0], top=None)
        rows, similarities, _, contributions = np.array(found).T
        assert contributions.sum() + estimator.intercept_[scores.argmax()] == pytest.approx(scores.max())
        np.testing.assert_allclose(similarities, kernel(X[:1], X[rows.astype(int)])[0])
        assert (np.diff(np.abs(contributions)) <= 0).all() and model.influences(X[0], top=3) == found[:3]


@pytest.mark.parametrize("kernel", ["normalized(spectrum(3))", "weighted_degree(3)"])
def test_strings_from_a_file_or_a_list(cli, kernel):
    random = np.random.default_rng(0)
    y = random.integers(2, size=400)
    strings = ["".join(random.choice(list("acgé"), 5)) + ("gég" if label else "ccc") for label in y]
    pd.DataFrame({"name": range(400), "sequence": strings, "y": y}).to_csv("s.csv", index=False)
    arguments = "train", "s.csv", "--label", "y", "--kernel", kernel
    assert "leave the others out" in cli.error(*arguments)
    assert cli.json(*arguments, "--id", "name", "-o", "m.hl", "--test", "s.csv")["accuracy"] > 0.95
    expected = KernelClassifier(kernel=kernel).fit(strings, y).predict_proba(["aaaaagég", ""])[:, 1]
    assert list(map(hashlearn.load("m.hl").predict_one, ["aaaaagég", ""])) == pytest.approx(expected)
    assert KernelPerceptron(kernel=kernel).partial_fit(strings, y).partial_fit(strings, y).score(strings, y) > 0.9


def test_free_text_vw_lines_and_bad_rows(cli):
    texts, labels = ["win a big cash prize now", "see you at lunch today then"] * 30, ["spam", "ham"] * 30
    KernelClassifier().fit(texts, labels).save("m.hl")
    assert hashlearn.load("m.hl").predict_one("cash prize") > 0.5
    Path("x.vw").write_text("1 |a x y\n-1 |a x\n-1 |a y\n1 |a\noops:: |a x:z\n" * 20)
    report = cli.json("train", "x.vw", "--kernel", "polynomial", "--skip-bad-rows", "-o", "m.hl")
    assert (report["rows"], report["skipped_rows"]) == (80, 20)
    predicted = [row["prediction"] for row in cli.predictions("m.hl", "x.vw", "--skip-bad-rows")]
    assert predicted[:5] == ["1", "-1", "-1", "1", ""]


def test_a_scorer_written_from_the_format_agrees(tmp_path):
    X = np.random.default_rng(0).integers(3, size=(100, 4))
    model = KernelClassifier(kernel="polynomial(degree=2)").fit(X, X[:, 0])
    model.save(tmp_path / "m.hl")
    with safe_open(tmp_path / "m.hl", "numpy") as file:
        assert json.loads(file.metadata()["hashlearn"])["kernel"]["formula"] == "polynomial(degree=2, c=1.0, gamma=1.0)"
        centres = sparse.csr_array(tuple(file.get_tensor(f"centre_{part}") for part in ("values", "slots", "starts")))
        margins = (X @ centres.T + 1) ** 2 @ file.get_tensor("centre_weights") + file.get_tensor("intercepts")[:, 0]
    np.testing.assert_allclose(model.decision_function(X), margins, atol=1e-9)


def test_a_precomputed_kernel_is_saved_and_a_function_is_not(tmp_path):
    X, path = np.random.default_rng(0).integers(5, size=(60, 3)), tmp_path / "m.hl"
    with pytest.raises(InputError, match="holds no code"):
        KernelRegressor(kernel=lambda a, b: a @ b.T).fit(X, X[:, 0]).save(path)
    assert not path.exists()
    KernelRegressor(kernel="precomputed").fit(X @ X.T + 1, X[:, 0]).save(path)
    assert hashlearn.load(path).predict_one(X @ [9, 1, 1] + 1) == pytest.approx(9, abs=1e-3)


def test_a_file_whose_parts_disagree_is_refused(tmp_path):
    model = KernelPerceptron().fit([[0], [1]], [0, 1]).model_
    model.extra.gainers[0] = 5
    model.save(tmp_path / "m.hl")
    with pytest.raises(InputError, match="malformed"):
        hashlearn.load(tmp_path / "m.hl")


@pytest.mark.parametrize(
    "option",
    [
        *("--bits 10", "--cross site:size", "--rate 1", "--l1 1", "--l2 0", "--hogwild", "--downsample 0.5"),
        *("--offset amount", "--save-every 9", "--validate data.csv", "--cache c", "--checkpoint c", "--dna site"),
        *("--solver lbfgs", "--solver online", "--update ftrl", "--loss poisson", "--tol 0.1 --update perceptron"),
    ],
)
def test_options_that_do_not_apply_are_refused_by_name(cli, frame, option):
    message = cli.error("train", "data.csv", "--label", "two", "-o", "m.hl", "--kernel", "gaussian", *option.split())
    assert option.split()[0] in message and "--kernel" in message


def test_other_refusals(cli, frame):
    train = "train", "data.csv", "--label", "two"
    assert "--budget needs --kernel" in cli.error(*train, "--budget", 9)
    assert "needs --kernel" in cli.error(*train, "--update", "voted-perceptron")
    assert "is for Python" in cli.error(*train, "--kernel", "precomputed")
    assert "--passes" in cli.error("train", "data.csv", "--label", "amount", "--kernel", "linear", "--passes", 2)
    cli(*train, "--kernel", "linear", "-o", "kernel.hl")
    assert "--resume cannot go on" in cli.error(*train, "--resume", "kernel.hl")
    with pytest.raises(InputError, match="offset"):
        KernelRegressor().fit([[0], [1]], [0, 1], offset=[1, 1])
