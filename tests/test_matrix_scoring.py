"""Matrices are scored where they lie, which must agree with the same rows read from a file."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

import hashlearn


@pytest.mark.parametrize("classes", [2, 3])
def test_every_layout_agrees_with_the_file(tmp_path, classes):
    random = np.random.default_rng(0)
    X = random.integers(-3, 4, (80, 23)) * (random.random((80, 23)) < 0.3)
    y = X[:, :classes].argmax(axis=1)
    fitted = hashlearn.Classifier(solver="online", bits=4).fit(X, y)  # so that some columns are hashed
    dump_svmlight_file(X, y, str(path := tmp_path / "rows.svm"))
    expected = fitted.decision_function(path)
    for layout in np.asarray, np.asfortranarray, np.float32, sparse.csr_matrix, sparse.coo_array:
        for rows in slice(None), slice(2, 4):
            assert fitted.decision_function(layout(X[rows])) == pytest.approx(expected[rows], rel=1e-12, abs=1e-12)
    assert fitted.decision_function(sparse.csr_matrix((1, 23))) == pytest.approx(fitted.decision_function(0 * X[:1]))


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e39])
def test_a_bad_value_is_refused_even_where_its_weight_is_zero(layout, value):
    fitted = hashlearn.Regressor(solver="online", bits=4).fit(np.eye(3)[:2], [1.0, 2.0])
    with pytest.raises(hashlearn.InputError, match="row 2"):
        fitted.predict(layout([[1, 0, 0], [0, 1, value]]))
