import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import linear_model
from sklearn.utils.estimator_checks import parametrize_with_checks
from toys import assert_same_learning, column, refusal, shop_rows, train, write

import hashlearn
from hashlearn import InputError, Perceptron


def textbook(X, y, passes=1, weights=None):
    """Mistakes, and the last and the mean weights of each class, with the intercept last."""
    X, classes = np.c_[X, np.ones(len(X))], y.max() + 1
    weights = np.ones(len(y)) if weights is None else weights
    v, summed, mistakes = np.zeros((classes, X.shape[1])), 0, 0
    for _ in range(passes):
        for x, right, h in zip(X, y, weights, strict=True):
            scores = v @ x
            rival = np.where(np.arange(classes) == right, -np.inf, scores).argmax()
            if scores[right] <= scores[rival]:
                v[right], v[rival], mistakes = v[right] + h * x, v[rival] - h * x, mistakes + 1
            summed = summed + h * v
    shown = slice(int(classes == 2), None)
    return mistakes, v[shown], summed[shown] / (passes * weights.sum())


def whole_numbers(classes, noise, count=300):
    random = np.random.default_rng(classes)
    X = random.integers(-4, 5, size=(count, 6))
    y = (X @ random.normal(size=(6, classes)) + noise * random.normal(size=(count, classes))).argmax(axis=1)
    return X, y


def learned(perceptron):
    return np.c_[perceptron.coef_, perceptron.intercept_]


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("averaged", [False, True])
@pytest.mark.parametrize(("passes", "noise", "weighted"), [(1, 2, False), (3, 2, True), (40, 0, False)])
def test_it_is_the_textbook_algorithm(classes, averaged, passes, noise, weighted):
    X, y = whole_numbers(classes, noise, 60 if passes > 3 else 300)
    weights = 1.0 + np.arange(len(y)) % 3 if weighted else None
    mistakes, last, mean = textbook(X, y, passes, weights)
    fitted = Perceptron(averaged=averaged, passes=passes, bits=16).fit(X, y, sample_weight=weights)
    assert fitted.mistakes_ == mistakes
    assert (fitted.report_.get("passes", 1) < passes) == (noise == 0)
    np.testing.assert_allclose(learned(fitted), mean if averaged else last, atol=1e-4 * averaged, rtol=0)
    scores = np.c_[X, np.ones(len(X))] @ learned(fitted).T
    np.testing.assert_allclose(fitted.decision_function(X), scores.squeeze(), atol=1e-3)


def test_plain_matches_scikit_learn():
    X, y = whole_numbers(2, 2)
    theirs = linear_model.Perceptron(max_iter=4, tol=None, shuffle=False).fit(X, y)
    np.testing.assert_array_equal(learned(Perceptron(averaged=False, passes=4, bits=8).fit(X, y)), learned(theirs))


@settings(max_examples=40)
@given(
    seed=st.integers(0, 2**32 - 1),
    dimensions=st.sampled_from([2, 10, 1000, 1_000_000]),
    gap=st.floats(0.05, 1),
    scale=st.sampled_from([0.1, 1, 30]),
    averaged=st.booleans(),
)
def test_mistakes_never_exceed_the_bound(seed, dimensions, gap, scale, averaged):
    random = np.random.default_rng(seed)
    y = np.arange(80) % 2
    noise = sparse.random_array((80, dimensions - 1), density=min(1, 20 / dimensions), rng=random)
    intercept = random.uniform(-1, 1) * min(scale, 1)
    telling = (2 * y - 1) * scale * (gap + random.random(80)) - intercept
    X = sparse.hstack([telling[:, None], scale * noise], format="csr")
    fitted = Perceptron(averaged=averaged, passes=100_000, bits=20).fit(X, y)

    coef = np.r_[1.0, np.zeros(dimensions - 1)]
    radius = np.sqrt(1 + X.multiply(X).sum(axis=1).max())
    margin = np.abs(telling + intercept).min() / np.hypot(1, intercept)
    known = fitted.mistake_bound(X, y, coef, intercept)
    np.testing.assert_allclose(known, [radius, margin, (radius / margin) ** 2], rtol=1e-4)
    assert 0 < fitted.mistakes_ <= min(known.bound, fitted.bound_)
    assert fitted.score(X, y) == 1


def test_it_reports_the_margin_of_the_separator_that_it_found():
    X, y = whole_numbers(2, 0, 60)
    fitted = Perceptron(averaged=False, bits=8).fit(X, y)
    margin = ((2 * y - 1) * fitted.decision_function(X)).min() / np.linalg.norm(learned(fitted))
    assert (fitted.margin_, fitted.bound_) == pytest.approx((margin, (fitted.radius_ / margin) ** 2))
    assert Perceptron(bits=8).fit(X, y).margin_ == pytest.approx(margin)
    with pytest.raises(InputError, match=r"row \d+: coef and intercept do not"):
        fitted.mistake_bound(X, y, -fitted.coef_)
    assert Perceptron(bits=8).fit(X, y, offset=y - 0.5).bound_ is None
    assert Perceptron(bits=8, passes=3).fit(*whole_numbers(2, 5)).bound_ is None


@pytest.mark.parametrize("bits", [2, 6, 16])
def test_the_radius_is_that_of_the_hashed_rows(bits):
    random = np.random.default_rng(0)
    rows = [{"tags": [f"t{each}" for each in random.integers(30, size=size)]} for size in range(1, 70)]
    hashed = hashlearn.Hasher(bits=bits).fit_transform(rows)
    radius = np.sqrt(1 + hashed.multiply(hashed).sum(axis=1).max())
    assert Perceptron(bits=bits, passes=1).fit(rows, np.arange(69) % 2).radius_ == pytest.approx(radius)


@pytest.mark.parametrize("classes", [2, 4])
def test_batches_pickling_and_predicting_in_between_change_nothing(classes):
    X, y = whole_numbers(classes, 2)
    whole, parts = Perceptron(passes=1, bits=16).fit(X, y), Perceptron(bits=16)
    for first in range(0, len(y), 100):
        parts.partial_fit(X[first : first + 100], y[first : first + 100], classes=range(classes)).predict(X)
        parts = pickle.loads(pickle.dumps(parts)) if first else parts
    assert (parts.mistakes_, parts.radius_) == (whole.mistakes_, whole.radius_)
    np.testing.assert_array_equal(learned(parts), learned(whole))


def test_the_command_resumes_and_gives_scores(cli):
    lines = shop_rows(600)
    whole = train(cli, lines, "--update", "perceptron", name="whole")
    first = train(cli, lines[:250], "--update", "perceptron", name="first")
    report = cli.json("train", write("rest.vw", lines[250:]), "--resume", first, "-o", "m.hl")
    assert_same_learning(whole, "m.hl")
    assert report["radius"] == pytest.approx(np.sqrt(3))
    assert report["mistakes"] > report["mistake_rate"] * 350 > 100  # the count covers both parts
    scores = column(cli, whole, lines[:5], "score")
    np.testing.assert_allclose([hashlearn.load(whole).predict_one(line) for line in lines[:5]], scores, atol=1e-5)
    measured = cli.json("eval", whole, "whole.vw")
    assert measured["mistake_rate"] == pytest.approx(1 - measured["accuracy"])
    assert "--hogwild does not work" in cli.error("train", "rest.vw", "--resume", first, "--hogwild")


def test_many_classes_get_scores_not_probabilities(cli):
    data = write("d.csv", ["y,x", *[f"{label},{label}{label}" for label in "abc"] * 5])
    report = cli.json("train", data, "--label", "y", "--update", "plain-perceptron", "--passes", 9, "-o", "m.hl")
    assert report["stopped"] == "a pass made no mistake"
    assert list(cli.predictions("m.hl", data)[0]) == ["prediction", "score_a", "score_b", "score_c"]
    assert cli.json("eval", "m.hl", data)["mistake_rate"] == 0
    assert not hasattr(Perceptron(), "predict_proba")


@pytest.mark.parametrize("options", ["--solver hybrid", "--loss hinge", "--l2 1.0", "--task regression", "--hogwild"])
def test_what_does_not_fit_is_refused_by_name(cli, options):
    message = refusal(cli, shop_rows(9), "--update", "perceptron", *options.split())
    assert f"{options} does not work with --update perceptron" in message


def test_overflowing_weights_are_an_error():
    with pytest.raises(InputError, match="diverged"):
        Perceptron(rate=1e30, bits=8).fit(np.full((9, 1), 1e30), np.arange(9) % 2)


UNLIKE_OTHERS = {
    "check_sample_weight_equivalence_on_dense_data": "a weight makes one long step, where repeats may stop after one",
    "check_sample_weight_equivalence_on_sparse_data": "the same",
    "check_class_weight_classifiers": "on noisy rows, weights ten million apart only scale the steps of one class",
}


@pytest.mark.slow
@parametrize_with_checks([Perceptron(bits=16, passes=3)], expected_failed_checks=lambda _: UNLIKE_OTHERS)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)
