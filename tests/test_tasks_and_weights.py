import itertools

import numpy as np
import pytest
from toys import ONLINE, assert_same_learning, column, refusal, shop_rows, train, write

import hashlearn
from hashlearn.features.classes import is_positive
from hashlearn.read.stream import SAMPLE_ROWS


def table_of(labels, repeats=30):
    return write("t.csv", ["y,f", *[f"{label},v{at}" for at, label in enumerate(labels)] * repeats])


def trained_on(cli, labels, *options):
    return cli.json("train", table_of(labels), "--label", "y", "-o", "m.hl", *ONLINE, *options)


@pytest.mark.parametrize(
    "pair",
    ["0 1", "-1 +1", "1 2", "9 10", "false true", "N Y", "ham spam", "<=50K >50K", "not_fraud fraud", "no churned"],
)
@pytest.mark.parametrize("order", [1, -1])
def test_two_labels_are_binary_and_keep_their_spelling(cli, pair, order):
    labels = pair.split()
    report = trained_on(cli, labels[::order])
    assert (report["task"], report["classes"], report["positive"]) == ("binary", labels, labels[1])
    assert [row["prediction"] for row in cli.predictions("m.hl", "t.csv")[:2]] == labels[::order]


def test_of_any_two_labels_exactly_one_is_positive():
    names = ["0", "1", "-1", "2", "y", "t", "yes", "n", "f", "no", "paid", "unpaid", "ham"]
    for one, other in itertools.combinations(names, 2):
        assert is_positive(one, other, None) != is_positive(other, one, None), (one, other)


@pytest.mark.parametrize(
    ("labels", "task", "classes"),
    [
        (["Spam", "ham", "SPAM"], "binary", ["ham", "Spam"]),
        (["1", "0", "1.0", "+1"], "binary", ["0", "1"]),
        (["red", "green", "blue"], "multiclass", ["blue", "green", "red"]),
        (["a", "A", "b", "c"], "multiclass", ["A", "a", "b", "c"]),
        (["0.5", "1.5"], "regression", None),
        (list(range(40)), "regression", None),
    ],
)
def test_the_task_is_told_from_the_labels(cli, labels, task, classes):
    report = trained_on(cli, labels)
    assert (report["task"], report.get("classes")) == (task, classes)


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ([1, 2, 3], (), "--task multiclass or --task regression"),
        ([1, 2, "oops"], (), "line 4: the label 'oops'"),
        (["a", "b", "c"], ("--task", "binary"), "third label"),
        ([-1, 0, 0, 1, 1], ("--task", "binary"), "line 3"),
        ([0, 0, -1, 1, 1], ("--task", "binary"), "line 4"),
        (["ham", "spam"], ("--positive", "spm"), "did you mean 'spam'"),
        (["a", "b", "c"], ("--positive", "a"), "does not apply"),
        (["ham", "spam"], ("--class-weight", "spm=2"), "did you mean 'spam'"),
        (["a", "b"], ("--class-weight", "a=0", "--class-weight", "b=0"), "zero for every class"),
        ([1, -2], ("--loss", "poisson"), "line 3: the label '-2' is negative"),
        ([0.5, 1e20], (), "line 3"),
        ([0, 1], ("--loss", "hinge", "--downsample", 0.5), "--loss logistic"),
        ([0, 1], ("--task", "regression", "--loss", "hinge"), "does not fit"),
    ],
)
def test_labels_that_cannot_be_learned_as_asked_are_refused(cli, labels, options, message):
    assert message in cli.error("train", table_of(labels), "--label", "y", *ONLINE, *options)


def test_a_late_third_label_is_an_error_or_a_skipped_row(cli):
    lines = [*shop_rows(SAMPLE_ROWS + 1), "2 |user u1"]
    assert f"line {len(lines)}: '2' is a third label" in refusal(cli, lines)
    assert cli.json("train", "bad.vw", "--skip-bad-rows", *ONLINE)["skipped_rows"] == 1


def test_a_late_second_class_is_positive_only_if_that_was_foreseen(cli):
    def options(late, *more):
        return "train", write("t.csv", ["y,f", *["ham,a"] * (SAMPLE_ROWS + 1), f"{late},b"]), "--label", "y", *more

    assert cli.json(*options("spam", *ONLINE))["positive"] == "spam"
    assert "name the positive one with --positive" in cli.error(*options("eggs", *ONLINE))
    assert cli.json(*options("eggs", "--positive", "eggs", *ONLINE))["positive"] == "eggs"
    assert "did you mean 'eggs'" in cli.error(*options("eggs", "--positive", "egs", *ONLINE))


@pytest.mark.parametrize(("trained", "tested"), [("0", "-1"), ("-1", "0")])
def test_a_model_takes_either_spelling_of_the_negative_class(cli, trained, tested):
    model = train(cli, shop_rows(200, labels=(trained, "1")))
    assert cli.json("eval", model, write("t.vw", shop_rows(200, labels=(tested, "1")))) == cli.json(
        "eval", model, "m.vw"
    )
    assert "three classes" in cli.error("eval", model, write("t.vw", [f"{tested} |a b", f"{trained} |a b"]))


def test_naming_the_other_class_positive_mirrors_the_model(cli):
    lines = shop_rows(500)
    usual, mirrored = train(cli, lines), train(cli, lines, "--positive", -1, name="mirrored")
    np.testing.assert_allclose(column(cli, mirrored, lines), 1 - column(cli, usual, lines), atol=1e-6)


def test_a_class_weight_is_a_weight_on_each_of_its_rows(cli):
    lines = shop_rows(500)
    by_row = [line.replace("1", "1 3", 1) if line.startswith("1") else line for line in lines]
    assert_same_learning(train(cli, lines, "--class-weight", "+1=3"), train(cli, by_row, name="by_row"))


def test_balanced_classes_count_alike(cli):
    lines = [line.split("|")[0] + "|f same" for line in shop_rows(20_000, base=-2)]
    assert column(cli, train(cli, lines, "--class-weight", "balanced"), lines[:1]) == pytest.approx(0.5, abs=0.03)


def test_an_offset_is_exposure(cli):
    random = np.random.default_rng(0)
    years, risky = random.uniform(0.1, 10, 5000), random.integers(2, size=5000)
    claims = random.poisson(years * np.where(risky, 2, 0.5))
    table = write("t.csv", ["claims,kind,time", *map("{},k{},{}".format, claims, risky, np.log(years))])
    cli("train", table, "--label", "claims", "--offset", "time", "--loss", "poisson", "-o", "m.hl", *ONLINE)
    rows = cli.predictions("m.hl", write("new.csv", ["kind,time", "k0,0", "k1,0", f"k1,{np.log(10)}"]))
    assert [float(row["prediction"]) for row in rows] == pytest.approx([0.5, 2, 20], rel=0.06)
    assert "time" in cli.error("predict", "m.hl", write("new.csv", ["kind", "k0"]))


def test_an_offset_is_refused_for_many_classes(cli):
    assert "line 2: an offset" in refusal(cli, ["1 |f a", "2 1 0.5 |f b", "3 |f c"], "--task", "multiclass")


@pytest.mark.parametrize(("upstream", "ours"), [(1, 0.25), (0.25, 1), (0.5, 0.5)])
def test_down_sampling_is_corrected_exactly_once(cli, upstream, ours):
    lines, random = shop_rows(60_000, base=-3), np.random.default_rng(1)
    kept = [line for line in lines if line[0] == "1" or random.random() < upstream]
    model = train(cli, kept, "--downsampled", upstream, "--downsample", ours)
    report = cli.json("eval", model, write("all.vw", lines))
    assert hashlearn.load(model).rows == pytest.approx(60_000 * (0.25 + 0.75 * report["observed_rate"]), rel=0.03)
    assert report["predicted_rate"] == pytest.approx(report["observed_rate"], rel=0.06)
    assert column(cli, model, lines).mean() == pytest.approx(report["predicted_rate"])
    assert hashlearn.load(model).predict_one(lines[0]) == pytest.approx(column(cli, model, lines[:1])[0], abs=1e-6)


@pytest.mark.parametrize("option", ["--downsample", "--downsampled"])
def test_down_sampling_starts_from_the_true_base_rate(cli, option):
    negatives = 400 if option == "--downsample" else 40
    model = train(cli, (["1 |f a"] * 4 + ["-1 |f a"] * negatives) * 5, option, 0.1)
    assert hashlearn.load(model).plan.start == pytest.approx(np.log(4 / 400), abs=0.3)


def test_a_quantile_model_leaves_that_share_of_labels_below_it():
    random = np.random.default_rng(0)
    X = random.normal(size=(20_000, 2))
    y = X[:, 0] + random.exponential(size=len(X))
    model = hashlearn.Regressor(solver="online", bits=8, loss="quantile", quantile=0.9).fit(X, y)
    assert np.mean(y < model.predict(X)) == pytest.approx(0.9, abs=0.02)
