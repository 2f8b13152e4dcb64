"""What new users do, by mistake or by habit from other tools."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from toys import shop_rows, write

import hashlearn
from hashlearn import Classifier, InputError, Regressor

ROWS = 600


@pytest.fixture
def frame(cli):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"plan": random.choice(["basic", "plus"], ROWS), "spend": random.lognormal(4, 1, ROWS).round(2)})
    X["left"] = random.random(ROWS) < np.where(X["plan"] == "basic", 0.9, 0.1)
    X.to_csv("t.csv", index=False)
    return X


@pytest.mark.parametrize("spelling", [bool, int, str, lambda left: str(int(left))])
def test_a_label_that_is_given_by_name_keeps_its_type(frame, spelling):
    frame["left"] = frame["left"].map(spelling)
    fitted = Classifier().fit(frame, "left")
    accuracy = (fitted.predict(frame) == frame["left"]).mean()
    assert accuracy > 0.85
    assert fitted.score(frame, "left") == pytest.approx(accuracy)


def test_the_score_of_a_file_is_that_of_its_frame(frame):
    fitted = Regressor(loss="poisson").fit("t.csv", "spend")
    assert fitted.score("t.csv", "spend") == pytest.approx(fitted.score(frame, frame["spend"]))


@pytest.mark.parametrize(
    ("estimator", "labels"),
    [
        (Classifier(), lambda X: X["left"]),
        (Classifier(), lambda X: X["left"] * 5 - 2),
        (Classifier(), lambda X: np.where(X["left"], "b", np.where(X["spend"] > 50, "c", "a"))),
        (Regressor(loss="poisson"), lambda X: X["left"] * 3),
        (hashlearn.KernelClassifier(), lambda X: X["left"]),
    ],
)
def test_a_loaded_model_predicts_as_its_estimator_does(frame, estimator, labels):
    X = frame[["plan", "spend"]]
    estimator.fit(X, labels(frame)).save("m.hl")
    model = hashlearn.load("m.hl")
    for method in "predict", "predict_proba", "decision_function":
        if hasattr(estimator, method):
            np.testing.assert_array_equal(getattr(model, method)("t.csv"), getattr(estimator, method)(X))


@pytest.mark.parametrize("estimator", [Classifier(), hashlearn.KernelPerceptron()])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_row_of_another_width_is_refused(estimator, form):
    X = np.random.default_rng(0).normal(size=(100, 4))
    model = estimator.fit(form(X), X[:, 0] > 0).model_
    assert model.predict_one(list(X[0])) == pytest.approx(model.predict_one(dict(enumerate(X[0]))))
    for call in lambda: model.predict_one(list(X[0, 1:])), lambda: model.predict(X[:, 1:]):
        with pytest.raises(InputError, match="has 3 values in a row, but the model learned from 4"):
            call()


def test_none_is_a_class_unless_it_is_pythons(frame):
    frame["left"] = np.where(frame["left"], "None", np.where(frame["spend"] > 50, "Mild", "Severe"))
    frame.to_csv("t.csv", index=False)
    for X in "t.csv", frame, frame.to_dict("records"):
        assert Classifier().fit(X, "left").classes_.tolist() == ["Mild", "None", "Severe"]
    records = [row | {"left": None} if row["left"] == "None" else row for row in frame.to_dict("records")]
    assert Classifier().fit(records, "left").classes_.tolist() == ["Mild", "Severe"]


@pytest.mark.parametrize(
    ("estimator", "labels"), [(Classifier(), "True False"), (Classifier(), "0 1"), (Regressor(), ".5 2")]
)
def test_none_among_booleans_or_numbers_is_no_label(cli, estimator, labels):
    write("t.csv", ["y,x", *[f"{label},a" for label in [*labels.split(), "None"]] * 20])
    with pytest.warns(UserWarning, match="line 4: 'None' counts as no label"):
        assert estimator.fit("t.csv", "y").report_["rows"] == 40


@pytest.mark.parametrize("labels", ["class_a class_b class_c", "normal attack_dos attack_u2r"])
def test_a_rare_class_that_is_no_slip(cli, labels):
    *common, rare = labels.split()
    write("t.csv", ["y,x", *(f"{label},a" for label in [*common * 200, rare])])
    assert cli.json("train", "t.csv", "--label", "y")["task"] == "multiclass"


@pytest.mark.parametrize("form", ["{:.2f}rc", "{:.0f} Oak"])
def test_numbers_with_other_words_are_categories(cli, frame, form):
    frame.assign(spend=(10 * frame["spend"]).map(form.format)).to_csv("t.csv", index=False)
    assert cli.json("train", "t.csv", "--label", "left")["columns"]["spend"] == "category"


def test_a_label_that_counts_as_missing_is_pointed_out(cli):
    write("t.csv", ["region,x", *["EU,a", "NA,b", "APAC,c"] * 20])
    told = "t.csv, line 3: 'NA' counts as no label"
    assert told in cli.run("train", "t.csv", "--label", "region", "--quiet")[2]
    with pytest.warns(UserWarning, match=f"{told}; 20 rows"):
        Classifier().fit("t.csv", "region")


def test_labels_that_count_as_one_are_pointed_out(frame):
    with pytest.warns(UserWarning, match="'1.1', '1.10' count as one class"):
        Classifier().fit(frame[["plan"]], np.resize(["1.1", "1.10", "2"], ROWS))


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (lambda X: X["spend"].map("${}".format), "write amounts as bare numbers"),
        (lambda X: (X.index % 40).map("${}".format), "write amounts as bare numbers"),
        (lambda X: X.index.map("note {}".format), "600 different labels in 600 rows"),
        (lambda X: np.where(X.index == 5, "yse", np.where(X["left"], "yes", "no")), "line 7: the label 'yse' is rare"),
    ],
)
def test_words_that_are_hardly_classes(cli, frame, labels, message):
    frame.assign(left=labels(frame)).to_csv("t.csv", index=False)
    assert message in cli.error("train", "t.csv", "--label", "left")
    assert cli.json("train", "t.csv", "--label", "left", "--task", "multiclass", "--solver", "online", "--bits", 12)


@pytest.mark.parametrize("form", ["{} kg", "{:,.2f} EUR", "EUR {:.2f}", "{}km"])
def test_amounts_with_units_are_not_taken_for_categories(cli, frame, form):
    frame.assign(spend=frame["spend"].map(form.format)).to_csv("t.csv", index=False)
    assert "'spend' holds amounts with a sign or a unit" in cli.error("train", "t.csv", "--label", "left")


@pytest.mark.parametrize("word", [".", "n.a.", "Unknown", "--"])
def test_words_for_a_missing_number(frame, word):
    gaps = frame.assign(spend=frame["spend"].where(frame.index % 7 > 0))
    gaps.to_csv("t.csv", index=False, na_rep=word)
    assert Classifier().fit("t.csv", "left").report_ == Classifier().fit(gaps, "left").report_


def test_rows_that_are_sorted_by_label_get_a_warning_online(cli):
    lines = shop_rows(1000)
    assert "sorted by label" in cli.json("train", write("s.vw", sorted(lines)), "--solver", "online")["warning"]
    assert "warning" not in cli.json("train", write("t.vw", lines), "--solver", "online")


def test_a_series_of_text_keeps_its_name():
    notes = pd.Series(["please cancel this now", "thanks for the help"] * 20, name="note")
    fitted = Classifier().fit(notes, [1, 0] * 20)
    assert fitted.predict_one({"note": "cancel"}) > 0.5
    assert fitted.predict(["cancel", "thanks"]).tolist() == [1, 0]


def test_forms_of_x_that_need_another_call(frame):
    fitted = Classifier().fit(frame, "left")
    with pytest.raises(InputError, match="use predict_one"):
        fitted.predict(frame.iloc[0].to_dict())
    with pytest.raises(InputError, match="lazy frame"):
        Classifier().fit(pl.scan_csv("t.csv"), "left")
    assert fitted.explain(frame[3:4]).margin == fitted.explain(frame, row=3).margin


def test_models_and_data_do_not_replace_each_other(cli, frame):
    assert "not saved" in cli("train", "t.csv", "--label", "left")
    for name in "m.hl", "other.hl", "model.vw", "model.vw":
        cli("train", "t.csv", "--label", "left", "-o", name)
    frame.to_csv("other.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert "this is data" in cli.error("train", "t.csv", "--label", "left", "-o", "other.csv")
    assert "this is data" in cli.error("report", "m.hl", "t.csv", "-o", "other.csv")
    for command in "report", "predict":
        assert "this is a model" in cli.error(command, "m.hl", "t.csv", "-o", "other.hl")
    assert "where data is expected" in cli.error("eval", "t.csv", "m.hl")
    assert "where data is expected" in cli.error("train", "m.hl", "t.csv", "--label", "left")
    assert ".csv or .parquet" in cli.error("predict", "m.hl", "t.csv", "-o", "p.xlsx")
    assert before == {path: path.read_bytes() for path in Path().iterdir()}


def test_a_bad_test_file_does_not_cost_the_model(cli, frame):
    frame.drop(columns="plan").to_csv("test.csv", index=False)
    message = cli.error("train", "t.csv", "--label", "left", "--test", "test.csv", "-o", "m.hl")
    assert "'plan' is missing (the model has been written to m.hl)" in message
    assert hashlearn.load("m.hl").rows == ROWS
