"""The blocked kernel perceptron against the one-at-a-time algorithm, and against the primal one on φ(x)."""

import numpy as np
import pytest
from sklearn.datasets import make_moons

import hashlearn
from hashlearn import InputError, KernelPerceptron, Perceptron
from hashlearn.kernels import Gaussian, Linear, Polynomial, Spectrum, WeightedDegree


def problem(classes, rows=700, strings=False):
    random = np.random.default_rng(classes)
    X = random.integers(-2, 2, size=(rows, 5))
    y = (X[:, 0] * X[:, 1] + X[:, 2] + (random.random(rows) < 0.1)) % classes
    return ["".join("ACGT"[digit] for digit in row) for row in X] if strings else X, y


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("kernel", [Linear(), Polynomial(2), Polynomial(3), Spectrum(2), WeightedDegree(1)], ids=str)
def test_it_makes_the_mistakes_of_the_primal_perceptron(kernel, classes):
    X, y = problem(classes, strings=kernel.takes_strings)
    features = kernel.feature_map(X)(X)
    for averaged in False, True:
        dual = KernelPerceptron(kernel=kernel, passes=3, averaged=averaged).fit(X, y)
        primal = Perceptron(passes=3, averaged=averaged).fit(features, y)
        assert dual.mistakes_ == primal.mistakes_ > 50
        np.testing.assert_allclose(dual.decision_function(X), primal.decision_function(features), atol=0.01 * averaged)


def one_at_a_time(gram, y, weights, passes, outputs):
    """The rows on which it erred, and its weights after every row."""
    alpha, erred, history = np.zeros((len(y), outputs)), [], []
    for row in list(range(len(y))) * passes:
        scores = gram[row] @ alpha
        if outputs == 1 and (2 * y[row] - 1) * scores[0] <= 0:
            alpha[row] += (2 * y[row] - 1) * weights[row]
            erred.append(row)
        rival = np.where(np.arange(outputs) == y[row], -np.inf, scores).argmax()
        if outputs > 1 and scores[y[row]] <= scores[rival]:
            alpha[row, [y[row], rival]] += weights[row], -weights[row]
            erred.append(row)
        history.append(alpha.copy())
    return np.array(erred), np.array(history)


@pytest.mark.parametrize("classes", [2, 4])
def test_blocks_change_nothing_whether_plain_averaged_or_voted(classes):
    random, kernel, outputs = np.random.default_rng(0), Gaussian(0.5), classes if classes > 2 else 1
    X, new = (random.normal(size=(rows, 3)).astype(np.float32) for rows in (1100, 20))
    y, weights = ((X[:, 0] > 0) + 2 * (X[:, 1] > random.normal(size=1100))) % classes, random.integers(1, 4, 1100)
    erred, history = one_at_a_time(kernel(X), y, weights, 2, outputs)
    scores, shares = kernel(new, X) @ history, np.tile(weights, 2) / (2 * weights.sum())
    ballots = np.sign(scores) if classes == 2 else np.eye(classes)[scores.argmax(axis=2)]
    for options, expected in [
        ({"averaged": False}, scores[-1]),
        ({}, np.tensordot(shares, scores, 1)),
        ({"voted": True}, np.tensordot(shares, ballots, 1)),
    ]:
        model = KernelPerceptron(kernel=kernel, passes=2, **options).fit(X, y, sample_weight=weights)
        np.testing.assert_array_equal(model.support_, erred)
        np.testing.assert_allclose(model.decision_function(new).reshape(20, -1), expected, atol=1e-9)


@pytest.mark.parametrize("names", [("no", "yes"), ("true", "zero")])  # in the second, the positive class sorts first
def test_the_score_is_the_false_negatives_less_the_false_positives(names):
    X, y = problem(2)
    y, kernel = np.array(names)[y], Polynomial(2)
    weights = np.arange(len(y)) % 5 > 0
    model = KernelPerceptron(kernel=kernel, averaged=False, passes=2).fit(X, y, sample_weight=weights)
    missed, mistaken = model.false_negatives_, model.false_positives_
    assert set(y[missed]) == {names[1]} and set(y[mistaken]) == {names[0]} and weights[model.support_].all()
    expected = (kernel + 1)(X, X[missed]).sum(axis=1) - (kernel + 1)(X, X[mistaken]).sum(axis=1)
    np.testing.assert_array_equal(model.decision_function(X), expected)


def test_many_classes_have_mistakes_by_class():
    X, y = problem(3)
    model = KernelPerceptron(kernel="polynomial", passes=1).fit(X, y)
    for label in range(3):
        assert set(y[model.false_negatives_[label]]) == {label} and label not in y[model.false_positives_[label]]
    assert sum(map(len, model.false_positives_.values())) == model.mistakes_


@pytest.mark.parametrize("budget", [None, 64])
def test_partial_fit_equals_one_pass_however_the_rows_are_cut(budget):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(1200, 4)), random.integers(3, size=1200)
    options = {"kernel": "gaussian(0.5) + linear", "budget": budget}
    whole, pieces = KernelPerceptron(passes=1, **options).fit(X, y), KernelPerceptron(**options)
    for part in np.split(np.arange(len(y)), [1, 2, 100, 900]):
        pieces.partial_fit(X[part], y[part], classes=[0, 1, 2])
    np.testing.assert_array_equal(pieces.support_, whole.support_)
    np.testing.assert_allclose(pieces.decision_function(X), whole.decision_function(X), atol=1e-6)


@pytest.mark.parametrize("voted", [False, True])
def test_a_budget_bounds_a_noisy_stream_and_keeps_what_was_learned(voted):
    X, y = make_moons(12_000, noise=0.3, random_state=0)
    model = KernelPerceptron(budget=200, voted=voted)
    for part in np.split(np.arange(10_000), 5):
        assert len(model.partial_fit(X[part], y[part]).support_) <= 200
    assert model.mistakes_ > 1000 and model.score(X[10_000:], y[10_000:]) > 0.89  # the best possible is about 0.915


def test_a_failed_partial_fit_changes_nothing_and_a_new_class_may_join():
    X, y = problem(3)
    model = KernelPerceptron().partial_fit(X, y)
    before = model.decision_function(X)
    with pytest.raises(InputError, match="row 700"):
        model.partial_fit(np.vstack([X[1:], np.full(5, np.nan)]), y)
    np.testing.assert_array_equal(model.decision_function(X), before)
    assert model.partial_fit(X[:50] + 9, [7] * 50).predict(X[:1] + 9) == [7]


def test_sorted_rows_are_shuffled_when_all_is_left_to_it():
    X, y = make_moons(10_000, noise=0.25, shuffle=False, random_state=0)
    assert KernelPerceptron(budget=2000).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.93


def test_resuming_from_the_command_equals_an_unbroken_pass(cli):
    X, y = problem(2)
    lines = [
        f"{label} " + " ".join(f"{j}:{value}" for j, value in enumerate(row)) for row, label in zip(X, y, strict=True)
    ]
    for name, part in ("a.svm", lines[:300]), ("b.svm", lines[300:]):
        np.savetxt(name, part, "%s")
    options = "--kernel", "polynomial", "--update", "voted-perceptron", "--passes", 1
    whole = cli.json("train", "a.svm", "b.svm", "-o", "whole.hl", *options)
    cli("train", "a.svm", "-o", "m.hl", *options)
    assert cli.json("train", "b.svm", "-o", "m.hl", "--resume", "m.hl")["mistakes"] == whole["mistakes"]
    assert cli("predict", "m.hl", "a.svm") == cli("predict", "whole.hl", "a.svm")
    assert hashlearn.load("m.hl").influences(X[0]) == hashlearn.load("whole.hl").influences(X[0])
    for conflict in ("--kernel", "linear"), ("--budget", 9), ("--update", "perceptron"):
        assert "conflicts with the model" in cli.error("train", "b.svm", "--resume", "m.hl", *conflict)
