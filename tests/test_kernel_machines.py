"""`KernelClassifier` and `KernelRegressor` against scikit-learn's exact solvers, and their defaults."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_digits, make_friedman1, make_moons
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, pairwise
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC, LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from hashlearn import InputError, KernelClassifier, KernelPerceptron, KernelRegressor
from hashlearn.jobs.kernel import examples as kernel_examples
from hashlearn.kernels import Function, Gaussian, Polynomial, embedding


def expected_failures(estimator):
    reason = "repeats of a row count apart when the width and the penalty are chosen, and when mistakes are made"
    return dict.fromkeys((f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")), reason)


@pytest.mark.slow
@parametrize_with_checks(
    [KernelClassifier(), KernelRegressor(), KernelPerceptron()], expected_failed_checks=expected_failures
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def moons(rows, seed=0):
    X, y = make_moons(rows, noise=0.3, random_state=seed)
    return X.astype(np.float32).astype(float), y


def test_with_every_row_a_centre_the_regressor_is_a_gaussian_process():
    X, y = make_friedman1(400, noise=1, random_state=0)
    X = X.astype(np.float32).astype(float)
    new = np.vstack([X[300:], X[:5] * 2])
    peer = GaussianProcessRegressor(RBF(1.0), alpha=0.01, normalize_y=True, optimizer=None).fit(X[:300], y[:300])
    ours = KernelRegressor(kernel=Gaussian(0.5), l2=0.01).fit(X[:300], y[:300])
    np.testing.assert_allclose(ours.predict(new, return_std=True), peer.predict(new, return_std=True), atol=1e-7)


def test_weights_are_those_of_kernel_ridge_regression():
    (X, _), random = moons(200), np.random.default_rng(0)
    y, weights = 1e6 + np.sin(3 * X[:, 0]), random.integers(4, size=200)
    mean = np.average(y, weights=weights)
    peer = KernelRidge(alpha=0.1, kernel="poly", degree=3, gamma=1).fit(X, y - mean, weights)
    ours = KernelRegressor(kernel=Polynomial(3), l2=0.1).fit(X, y, sample_weight=weights)
    assert len(ours.support_) == 10  # all the polynomials that there are
    np.testing.assert_allclose(ours.predict(X) - mean, peer.predict(X), atol=1e-6)


def test_the_deviation_is_honest_and_grows_away_from_the_data():
    random = np.random.default_rng(0)
    X = random.uniform(-3, 3, size=(6000, 1))
    y = np.sin(3 * X[:, 0]) + random.normal(0, 0.2, 6000)
    model = KernelRegressor(budget=100).fit(X[:5000], y[:5000])
    means, deviations = model.predict(X[5000:], return_std=True)
    assert len(model.support_) <= 100 and np.std(means - y[5000:]) < 0.21
    assert np.std((means - y[5000:]) / deviations) == pytest.approx(1, abs=0.07)
    farther = model.predict([[0], [3.3], [4], [9]], return_std=True)[1]
    assert (np.diff(farther) > 0).all() and farther[-1] > 3 * farther[0]


def assert_same_up_to_calibration(ours, theirs, tolerance):
    ours, theirs = (each.reshape(len(each), -1) - each.mean(axis=0) for each in (ours, theirs))
    np.testing.assert_allclose(ours * theirs.std() / ours.std(), theirs, atol=tolerance)


@pytest.mark.parametrize("budget", [None, 12])
@pytest.mark.parametrize("loss", ["hinge", "logistic", "squared"])
def test_each_loss_reaches_the_optimum_of_a_linear_solver_on_the_features(loss, budget):
    (X, y), kernel = moons(2100 if budget is None else 300), Gaussian(1.0) * 1  # a product is worked in float64
    ours = KernelClassifier(
        kernel=kernel, loss=loss, l2=2, tol=1e-5 if budget else 2e-3, passes=400, budget=budget
    ).fit(X, y)
    assert ours.report_["exact"] == (budget is None) and len(ours.support_) <= (budget or len(X))
    centres = X[ours.support_] if budget else X[:400]
    features = embedding(kernel + 0.1, centres)(X)
    peer = {
        "hinge": LinearSVC(C=0.5, loss="hinge", fit_intercept=False, tol=1e-6, max_iter=10**6, random_state=0),
        "logistic": LogisticRegression(C=0.5, fit_intercept=False, tol=1e-8),
        "squared": KernelRidge(alpha=2),
    }[loss].fit(features, 2 * y - 1)
    expected = peer.predict(features) if loss == "squared" else peer.decision_function(features)
    assert_same_up_to_calibration(ours.decision_function(X), expected, 0.03)


def test_the_hinge_loss_for_many_classes_is_that_of_crammer_and_singer():
    X, y = load_digits(return_X_y=True)
    X, y, kernel = X[:300], y[:300], Gaussian(0.001)
    ours = KernelClassifier(kernel=kernel, loss="hinge", l2=2, tol=1e-4).fit(X, y)
    features = embedding(kernel + 0.1, X).coordinates
    peer = LinearSVC(C=0.5, multi_class="crammer_singer", fit_intercept=False, tol=1e-6).fit(features, y)
    assert_same_up_to_calibration(ours.decision_function(X), peer.decision_function(features), 0.01)
    assert len(ours.support_) < 280


def test_skipping_far_rows_leaves_the_support_vector_machine_as_it_is():
    X, y = make_moons(6000, noise=0.15, random_state=0)
    ours, peer = KernelClassifier(kernel=Gaussian(1), loss="hinge", l2=1).fit(X, y), SVC(gamma=1).fit(X, y)
    assert np.mean(ours.predict(X) == peer.predict(X)) > 0.997
    assert len(ours.support_) < 1.3 * len(peer.support_)


@pytest.mark.parametrize("loss", ["hinge", "logistic", "squared"])
def test_probabilities_are_calibrated(loss):
    random = np.random.default_rng(0)
    X = random.normal(size=(6000, 2))
    truth = 1 / (1 + np.exp(3 - 2 * (X**2).sum(axis=1).clip(max=3)))
    y = random.random(6000) < truth
    found = KernelClassifier(loss=loss).fit(X[:1000], y[:1000]).predict_proba(X[1000:])[:, 1]
    assert log_loss(y[1000:], found) < log_loss(y[1000:], truth[1000:]) + 0.05
    assert found.mean() == pytest.approx(truth.mean(), abs=0.03)


def test_an_array_is_scaled_as_a_whole():
    X, y = moons(300)
    for kernel in None, "polynomial", "linear":
        small, large = (KernelClassifier(kernel=kernel).fit(X * by, y).predict_proba(X * by) for by in (1e-30, 1e30))
        np.testing.assert_allclose(small, large, atol=0.03)


@pytest.mark.parametrize("rows", [40, 400])
def test_the_columns_of_a_table_are_scaled_one_by_one(rows):
    X, y = moons(rows + 1000)
    frame = pd.DataFrame({"small": X[:, 0] / 1e4, "large": X[:, 1] * 1e4 + 1e6})
    assert KernelClassifier().fit(frame[:rows], y[:rows]).score(frame[rows:], y[rows:]) > 0.85


def test_columns_that_tell_nothing_fade():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.random((900, 8)), columns=list("abcdefgh"))
    frame = frame.assign(kind=random.choice(["x", "y"], 900), noise=random.choice(list("pqrst"), 900))
    y = np.sin(12 * frame.a) * np.where(frame.kind == "x", 1, -1) + random.normal(0, 0.1, 900)
    assert KernelRegressor().fit(frame[:400], y[:400]).score(frame[400:], y[400:]) > 0.95


def test_rows_far_from_the_origin_keep_their_distances():
    X, y = moons(300)
    X, y = np.round(X * 64), X[:, 0] + y
    near, far = (KernelRegressor().fit(X + shift, y).predict(X + shift) for shift in (0, 1e7))
    np.testing.assert_allclose(near, far, atol=1e-6)


def test_a_narrow_width_is_found():
    X = np.random.default_rng(0).random((2500, 2))
    y = (X * 5).astype(int).sum(axis=1) % 2
    assert KernelClassifier().fit(X[:900], y[:900]).score(X[900:], y[900:]) > 0.9


@pytest.mark.parametrize("kind", [KernelClassifier, KernelRegressor, KernelPerceptron])
def test_a_function_a_precomputed_matrix_and_sparse_rows_all_agree(kind):
    X, y = load_digits(return_X_y=True)
    X, y, new, kernel = X[:150] // 4, y[:150], X[150:200] // 4, Polynomial(2)
    method = "predict" if kind is KernelRegressor else "decision_function"
    expected = getattr(kind(kernel=kernel).fit(X, y), method)(new)
    for asked, training, later in [
        (kernel, sparse.csr_matrix(X), sparse.csr_matrix(new)),
        (lambda a, b: (a @ b.T + 1) ** 2, X, new),
        (Function(pairwise.linear_kernel) ** 2 + 2 * Function(pairwise.linear_kernel) + 1, X, new),
        ("precomputed", kernel(X), kernel(new, X)),
    ]:
        np.testing.assert_allclose(getattr(kind(kernel=asked).fit(training, y), method)(later), expected, atol=1e-6)
    assert cross_val_score(kind(kernel="precomputed"), kernel(X), y, cv=2).shape == (2,)


def test_a_function_that_is_no_kernel_is_refused():
    with pytest.raises(InputError, match="not a kernel"):
        KernelClassifier(kernel=pairwise.euclidean_distances).fit(*moons(100))
    with pytest.raises(InputError, match="overflows"):
        KernelPerceptron(kernel="exp(1e4 * linear)").fit(*moons(100))


def test_sorted_data_too_large_for_one_window(monkeypatch):
    monkeypatch.setattr(kernel_examples, "_WINDOW", 2)
    X, y = make_moons(12_000, noise=0.2, shuffle=False, random_state=0)
    X = np.pad(X, ((0, 0), (0, 150)), constant_values=0.01)
    model = KernelClassifier(kernel=Gaussian(2), loss="logistic", l2=0.1, budget=100).fit(X[::2], y[::2])
    assert model.score(X[1::2], y[1::2]) > 0.96


def test_threads_do_not_change_the_result():
    X, y = moons(2500)
    one, three = (KernelClassifier(kernel=Gaussian(1), l2=1, loss="hinge", threads=n).fit(X, y) for n in (1, 3))
    np.testing.assert_array_equal(one.dual_coef_, three.dual_coef_)
