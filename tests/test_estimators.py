import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from toys import ONLINE, assert_same_learning

from hashlearn import Classifier, Hasher, InputError, Regressor

QUICK = {"solver": "online", "bits": 16}


def expected_failures(estimator):
    if isinstance(estimator, Hasher):
        return {}
    reason = (
        "the online pass takes one long step where repeats take several"
        if estimator.solver == "online"
        else "the penalty is chosen on held-out rows, and repeats of a row fall on both sides where its weight cannot"
    )
    return dict.fromkeys((f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")), reason)


@pytest.mark.slow
@parametrize_with_checks(
    [Classifier(), Regressor(), Hasher(), Classifier(**QUICK), Regressor(**QUICK)],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"site": random.choice(list("pq"), 600), "ad": random.choice(list("pq"), 600)})
    return frame.assign(price=random.normal(size=600).round(3), y=np.where(frame.site == frame.ad, "click", "pass"))


def matrix_problem(classes):
    random = np.random.default_rng(0)
    X = random.normal(size=(400, 5))
    return X, (X @ random.normal(size=(5, classes))).argmax(axis=1)


def test_a_pickled_estimator_predicts_and_goes_on_alike(frame):
    model = Classifier(crosses=[("site", "ad")], **QUICK).fit(frame, "y")
    model.predict_one({"site": "p", "ad": "q", "price": 1})
    copied = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(copied.predict_proba(frame), model.predict_proba(frame))
    more = (each.partial_fit(frame, "y").predict_proba(frame) for each in (model, copied))
    np.testing.assert_array_equal(*more)
    assert clone(model).get_params() == model.get_params()
    assert not hasattr(clone(model), "model_")


def test_a_grid_search_over_a_pipeline_finds_the_cross(frame):
    grid = {"classifier__crosses": [(), ["site:ad"]]}
    search = GridSearchCV(make_pipeline(Classifier(**QUICK)), grid, cv=3, scoring="neg_log_loss", error_score="raise")
    search.fit(frame.drop(columns="y"), frame.y)
    assert search.best_params_ == {"classifier__crosses": ["site:ad"]}


def test_the_hasher_feeds_another_library(frame):
    X, pipeline = frame.drop(columns="y"), make_pipeline(Hasher(bits=10, crosses=["site:ad"]), LogisticRegression())
    assert pipeline.fit(X, frame.y).score(X, frame.y) == 1


def test_fitting_the_hasher_again_forgets_the_old_columns(frame):
    assert not hasattr(Hasher().fit(frame).fit(["some text"]), "feature_names_in_")


@pytest.mark.parametrize("classes", [2, 3])
def test_partial_fits_equal_one_fit_at_a_given_rate(classes):
    X, y = matrix_problem(classes)
    whole, parts = Classifier(rate=0.5, **QUICK).fit(X, y), Classifier(rate=0.5, **QUICK)
    for rows in np.split(np.arange(len(y)), [1, 2, 100]):
        parts.partial_fit(X[rows], y[rows], classes=np.arange(classes))
    np.testing.assert_array_equal(parts.predict_proba(X), whole.predict_proba(X))


@pytest.mark.parametrize("fault", ["value", "new class, then a value", "divergence"])
def test_a_failed_partial_fit_changes_nothing(tmp_path, fault):
    X, y = matrix_problem(3)
    model = Regressor(update="sgd", **QUICK) if fault == "divergence" else Classifier(**QUICK)
    model.fit(X, y).save(tmp_path / "before.hl")
    names = list(model.model_.names)
    X, y = np.tile(X, (200, 1)), np.tile(y, 200)
    if fault == "divergence":
        X *= 1e6
    else:
        X[-1, 0], y[0] = np.nan, 0 if fault == "value" else 7
    with pytest.raises(InputError):
        model.partial_fit(X, y)
    model.save(tmp_path / "after.hl")
    assert_same_learning(tmp_path / "after.hl", tmp_path / "before.hl")
    assert model.model_.names == names


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.coo_array])
@pytest.mark.parametrize(("classes", "options"), [(2, {}), (2, {"positive": 0}), (2, {"bits": 2}), (4, {})])
def test_coefficients_reproduce_the_decision_function(form, classes, options):
    X, y = matrix_problem(classes)
    model = Classifier(**QUICK | options).fit(form(X), y)
    assert model.coef_.shape == (1 if classes == 2 else classes, 5)
    np.testing.assert_allclose((X @ model.coef_.T + model.intercept_).squeeze(), model.decision_function(X), atol=1e-5)


def test_coefficients_and_the_offset_reproduce_a_regression():
    X, _ = matrix_problem(2)
    offset = np.sin(np.arange(len(X)))
    model = Regressor(**QUICK).fit(X, X @ np.arange(5) + 2 + offset, offset=offset)
    np.testing.assert_allclose(model.coef_, np.arange(5), atol=0.1)
    np.testing.assert_allclose(X @ model.coef_ + model.intercept_ + offset, model.predict(X, offset=offset), atol=1e-5)


def test_a_path_a_frame_and_the_command_give_one_model(cli, frame, tmp_path):
    frame.to_csv("t.csv", index=False)
    cli("train", "t.csv", "--label", "y", "-o", "command.hl", *ONLINE)
    for X, y in ("t.csv", "y"), ([tmp_path / "t.csv"], "y"), ("*.csv", "y"), (frame.drop(columns="y"), frame.y):
        model = Classifier(**QUICK).fit(X, y)
        model.save("python.hl")
        assert_same_learning("python.hl", "command.hl")
        np.testing.assert_array_equal(model.predict("t.csv"), model.predict(frame))


@pytest.mark.parametrize("positive", [None, "click", "pass"])
def test_columns_follow_the_sorted_classes_whichever_is_positive(frame, positive):
    model = Classifier(crosses=["site:ad"], positive=positive, **QUICK).fit(frame, "y")
    probabilities = model.predict_proba(frame)
    assert model.classes_.tolist() == ["click", "pass"]
    assert model.predict(frame).tolist() == model.classes_[probabilities.argmax(axis=1)].tolist() == frame.y.tolist()
    assert ((model.decision_function(frame) > 0) == (frame.y == "pass")).all()
    assert model.predict_one(frame.iloc[0].to_dict()) == pytest.approx(probabilities[0, int(positive != "click")])


@pytest.mark.parametrize(
    "labels",
    [[False, True], [-1, 1], [2.0, 5.0], ["10", "9"], ["b", "C", "aa"], [30, 4, 100], [2**60, 2**60 + 1]],
    ids=str,
)
def test_labels_come_back_as_they_were_given(labels):
    y, X = np.array(labels * 40), np.tile(np.eye(len(labels)), (40, 1))
    model = Classifier(**QUICK).fit(X, y)
    np.testing.assert_array_equal(model.classes_, np.unique(y), strict=True)
    np.testing.assert_array_equal(model.predict(X), y, strict=True)


@pytest.mark.parametrize(
    ("estimator", "y"),
    [
        (Classifier, ["a", None, "b"]),
        (Classifier, ["a", np.nan, "b"]),
        (Classifier, [0, np.nan, 1]),
        (Classifier, pd.array([0, None, 1])),
        (Regressor, [0, np.inf, 1]),
    ],
)
def test_a_missing_label_is_an_error(estimator, y):
    with pytest.raises(ValueError, match=r"row 2|infinity"):
        estimator(**QUICK).fit(np.eye(3), y)


@pytest.mark.parametrize(("y", "message"), [(["Spam", "spam"], "only one class"), ([0, "a"], "mixes words")])
def test_labels_that_would_be_misread_are_refused(y, message):
    with pytest.raises(InputError, match=message):
        Classifier(**QUICK).fit(np.eye(2), y)


@pytest.mark.parametrize("form", [list, lambda rows: np.array(rows, object)], ids=["lists", "objects"])
@pytest.mark.parametrize("named", [False, True])
def test_a_grid_of_words_and_numbers_goes_by_position(form, named):
    rows = [["p", 1.5], [None, 2.5]] * 40
    model = Classifier(**QUICK).fit(pd.DataFrame(rows, columns=["a", "b"]) if named else form(rows), [0, 1] * 40)
    assert [model.predict(form([row]))[0] for row in rows[:2]] == [0, 1]
    with pytest.raises(InputError, match="row 1: there are 1 columns, where 2"):
        model.predict(form([["p"]]))
