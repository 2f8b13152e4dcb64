"""Large dense matrices are fitted where they lie. The answers must be those of the general way, and of peers."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge

import hashlearn
from hashlearn.jobs.hybrid import training

ROWS, COLUMNS = 14_000, 20


@pytest.fixture
def ways(monkeypatch):
    """For each fit, whether it was made in place."""
    taken, solve = [], training.solve_in_place

    def noting(job):
        taken.append((trained := solve(job)) is not None)
        return trained

    monkeypatch.setattr(training, "solve_in_place", noting)
    return taken


def problem(classes=2):
    random = np.random.default_rng(0)
    X = random.normal(size=(ROWS, COLUMNS)) + random.normal(size=(ROWS, 1))
    scores = X @ random.normal(0, 0.3, (COLUMNS, classes)) + random.gumbel(size=(ROWS, classes))
    X = X * 10.0 ** random.uniform(-1, 1, COLUMNS) + random.normal(0, 3, COLUMNS)
    X[:, 3], X[:, 4], X[::3, 5] = 0, 1, 0
    return X, scores.argmax(axis=1), scores[:, 0], random.integers(0, 4, ROWS)


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, np.float32, lambda X: X.round().astype(np.int16)])
def test_classes_agree_with_scikit_learn(ways, classes, form):
    X, y, _, weights = problem(classes)
    X = form(X)
    ours = hashlearn.Classifier(l2=5, tol=1e-8).fit(X, y, weights)
    peer = LogisticRegression(C=0.2, solver="newton-cholesky", tol=1e-10).fit(X.astype(float), y, weights)
    assert ways == [True]
    assert ours.report_["rows"] == np.count_nonzero(weights)
    np.testing.assert_allclose(ours.predict_proba(X), peer.predict_proba(X), atol=2e-3)


def test_amounts_with_offsets_agree_with_ridge(ways):
    X, _, y, weights = problem()
    offsets = np.linspace(-3, 3, ROWS)
    ours = hashlearn.Regressor(l2=30, tol=1e-9).fit(X, y + offsets, weights, offsets)
    assert ways == [True]
    np.testing.assert_allclose(ours.predict(X), Ridge(alpha=30).fit(X, y, weights).predict(X), atol=2e-3)


@pytest.mark.parametrize(
    "estimator",
    [
        hashlearn.Classifier(),
        hashlearn.Classifier(loss="hinge"),
        hashlearn.Classifier(l1=200),
        hashlearn.Classifier(class_weight="balanced"),
        hashlearn.Classifier(downsampled=0.2, l2=1),
        hashlearn.Classifier(bits=3, l2=1),
        hashlearn.Regressor(loss="poisson"),
        hashlearn.Regressor(loss="quantile", quantile=0.8, l2=1, passes=200),
    ],
    ids=repr,
)
def test_the_same_rows_as_a_sparse_matrix_reach_the_same_objective(ways, estimator):
    X, y, amounts, _ = problem()
    y = np.exp(amounts / 4) if isinstance(estimator, hashlearn.Regressor) else y
    dense, general = (dict(estimator.fit(each, y).report_) for each in (X, sparse.csr_array(X)))
    assert ways == [True, False]
    assert dense.keys() == general.keys()
    assert dense["objective"] == pytest.approx(general["objective"], rel=2e-3)


def test_it_can_be_validated_and_go_on_learning(ways):
    X, y, _, _ = problem()
    fitted = hashlearn.Classifier(validate=(X[:500], y[:500])).fit(X, y)
    before = fitted.predict_proba(X)
    assert ways == [True]
    assert fitted.report_["validation_log_loss"] == pytest.approx(-np.log(before[np.arange(500), y[:500]]).mean(), 1e-4)
    assert 0 < np.abs(fitted.partial_fit(X[:100], y[:100]).predict_proba(X) - before).mean() < 0.01


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e39])
def test_a_bad_value_is_named_even_in_a_row_that_does_not_count(value):
    X, y, _, weights = problem()
    X[9000, 7], weights[9000] = value, 0
    with pytest.raises(hashlearn.InputError, match="row 9001: a value is NaN"):
        hashlearn.Classifier().fit(X, y, weights)


def test_huge_values_in_rows_that_do_not_count_change_nothing():
    X, _, y, weights = problem()
    X, expected = X.astype(np.float32), hashlearn.Regressor(l2=1, tol=1e-8).fit(X, y, weights).coef_
    X[weights == 0] = np.finfo(np.float32).min
    np.testing.assert_allclose(hashlearn.Regressor(l2=1, tol=1e-8).fit(X, y, weights).coef_, expected, atol=1e-3)


def test_a_matrix_is_not_copied_past_the_budget(ways, monkeypatch):
    monkeypatch.setattr("hashlearn.jobs.hybrid.dense.memory_for", lambda data: 100_000)
    X, y, _, _ = problem()
    for form in X, X.astype(np.int8):
        hashlearn.Classifier(l2=1).fit(form, y)
    assert ways == [True, False]


def test_a_column_that_float32_would_blur_is_learned_as_it_will_be_scored(ways):
    X, _, y, _ = problem()
    X[:, 0] = 1.7e9 + 5000 * y
    fitted = hashlearn.Regressor().fit(X, y)
    assert ways == [False]
    assert fitted.report_["rmse"] == pytest.approx(np.sqrt(np.mean((fitted.predict(X) - y) ** 2)), rel=0.05)


def test_a_rare_class_is_not_lost_in_the_sample():
    random = np.random.default_rng(1)
    X = random.normal(size=(200_000, 2))
    y = 2 * X[:, 0] - 10 > random.logistic(size=len(X))
    assert 30 < y.sum() < 100
    peer = LogisticRegression(C=1e6, solver="newton-cholesky").fit(X, y)
    np.testing.assert_allclose(hashlearn.Classifier().fit(X, y).coef_, peer.coef_, atol=0.15)
