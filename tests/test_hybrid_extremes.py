"""The default solver where a few rows are far from the rest."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from hashlearn import Classifier, InputError, Regressor


def line(rows=5000):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, 2))
    return X, 2 * X[:, 0] + 0.3 * random.normal(size=rows), random


@pytest.mark.parametrize("l2", [None, 1.0])
@pytest.mark.parametrize(("count", "size"), [(1, 1e3), (1, 1e5), (3, 1e7), (1, 1e12)])
def test_a_few_huge_cells_do_not_erase_their_feature(l2, count, size):
    X, margins, random = line()
    y = margins + random.logistic(size=len(X)) > 0
    wild = X.copy()
    wild[:count, 0] = np.where(y[:count], size, -size)
    best = log_loss(y, LogisticRegression().fit(X, y).predict_proba(X))
    assert log_loss(y, Classifier(l2=l2).fit(wild, y).predict_proba(X)) == pytest.approx(best, rel=2e-3)


@pytest.mark.parametrize("row", range(5))
def test_a_huge_cell_in_a_useless_column_does_not_raise_the_penalty(row):
    X, y, _ = line(600)
    wild = X.copy()
    wild[row, 1] = 999_999
    assert np.std(Regressor().fit(wild, y).predict(X) - y) < 0.31


@pytest.mark.parametrize("outlier", [1e6, 1e9])
@pytest.mark.parametrize("as_frame", [False, True])
def test_one_huge_label_does_not_move_a_quantile(outlier, as_frame):
    X, y, _ = line()
    X = pd.DataFrame(X, columns=["a", "b"]) if as_frame else X
    y[0] = outlier
    above = Regressor(loss="quantile", quantile=0.9).fit(X, y).predict(X) - y
    assert np.mean(above > 0) == pytest.approx(0.9, abs=0.01)
    assert np.median(above) == pytest.approx(0.3 * 1.2816, abs=0.04)


@pytest.mark.parametrize("quantile", [0.05, 0.5, 0.95])
def test_quantiles_of_heavy_tailed_labels_cover_their_share(quantile):
    X, _, random = line()
    frame, y = pd.DataFrame(X, columns=["a", "b"]), np.exp(X[:, 0] + 3 * random.normal(size=len(X)))
    covered = np.mean(y < Regressor(loss="quantile", quantile=quantile).fit(frame, y).predict(frame))
    assert covered == pytest.approx(quantile, abs=0.012)


@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::sklearn.exceptions.ConvergenceWarning")
def test_counts_that_are_all_zero_predict_next_to_nothing():
    X, y, _ = line(600)
    assert Regressor(loss="poisson").fit(pd.DataFrame(X, columns=["a", "b"]), 0 * y).predict(X).max() < 1e-3


def test_separable_rows_do_not_give_certainty():
    model = Classifier().fit([{"u": "buyer"}, {"u": "browser"}] * 50, [1, 0] * 50)
    assert 1e-6 < model.predict_one({"u": "browser"}) < 0.02


def test_validation_takes_the_offset_into_account():
    X, y, _ = line(500)
    offset = np.full(len(y), 40.0)
    assert Regressor(validate=(X, y + 40, offset)).fit(X, y + 40, offset=offset).report_["validation_rmse"] < 0.32
    with pytest.raises(InputError, match="offset"):
        Regressor(validate=(X, y + 40)).fit(X, y + 40, offset=offset)


def test_rare_features_with_heavy_tails_are_not_trusted_at_sizes_that_they_have_not_shown():
    random = np.random.default_rng(0)
    rows, ids = 8000, random.integers(1, 40_000, (8000, 20))
    signal = random.normal(size=rows)
    y = signal > random.logistic(size=rows)
    values = np.column_stack([signal, random.lognormal(0, 2.5, ids.shape)])
    X = sparse.csr_array((values.ravel(), np.pad(ids, ((0, 0), (1, 0))).ravel(), np.arange(rows + 1) * 21))
    fitted = Classifier().fit(X[:6000], y[:6000])
    assert log_loss(y[6000:], fitted.predict_proba(X[6000:])) < 1.02 * np.log(2)
