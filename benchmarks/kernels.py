"""MNIST: the untuned kernel estimators against scikit-learn's support vector machine, which runs once."""

import numpy as np
from sklearn.svm import SVC

import hashlearn
from benchmarks.data import PUBLIC, SCALE, has_public_data
from benchmarks.measure import REPEATS, call, compare, header, race


def measured(estimator, repeats):
    """The costs of fitting and of predicting, and the test error."""
    errors = []
    fit, predict = race(
        call(lambda: estimator.fit(X, y)),
        call(lambda: errors.append(np.mean(estimator.predict(X_test) != y_test))),
        repeats=repeats,
    )
    return fit, predict, errors[-1]


if has_public_data():
    mnist = np.load(next((PUBLIC / "mnist").glob("*.npz")))
    X, X_test = (mnist[part].reshape(-1, 28 * 28) / 256 for part in ("x_train", "x_test"))
    X, y, y_test = X[: int(len(X) * SCALE)], mnist["y_train"][: int(len(X) * SCALE)], mnist["y_test"]

    header("Kernels on MNIST", "work", "peer", "peer's cost", "ours", "ratio", "test error: peer, ours")
    *their_costs, their_error = measured(SVC(C=10), 1)
    for kind in hashlearn.KernelClassifier, hashlearn.KernelPerceptron:
        kind().fit(X[:6000], y[:6000]).predict(X_test[:10])  # compiles what the whole needs
        *costs, error = measured(kind(), REPEATS)
        for work, theirs, mine in zip(("fit", "predict"), their_costs, costs, strict=True):
            compare(f"`{kind.__name__}().{work}`", "`SVC(C=10)`", theirs, mine, their_error, error)
