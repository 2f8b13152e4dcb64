"""What the online solver promises about whole runs."""

from pathlib import Path

import numpy as np
import pytest
from toys import ONLINE, UPDATES, assert_same_learning, column, refusal, shop_rows, train, write

import hashlearn
from hashlearn.read.chunks import CHUNK_BYTES
from hashlearn.read.stream import SAMPLE_ROWS
from hashlearn.synthetic.click_log import as_vw_text, clicks


@pytest.fixture(scope="module")
def click_log(tmp_path_factory):
    path = tmp_path_factory.mktemp("clicks") / "clicks.vw"
    path.write_bytes(b"".join(map(as_vw_text, clicks(30_000, seed=1))))
    assert path.stat().st_size > 4 * CHUNK_BYTES
    return path


@pytest.mark.parametrize("options", [(), ("--cross", "i:i"), ("--downsample", 0.5), ("--update", "ftrl")], ids=str)
def test_the_model_is_the_same_for_any_number_of_threads(cli, click_log, options):
    for threads in 1, 2, 8:
        cli("train", click_log, "-o", f"{threads}.hl", "--threads", threads, *ONLINE, *options)
    assert Path("1.hl").read_bytes() == Path("2.hl").read_bytes() == Path("8.hl").read_bytes()


def test_racing_threads_learn_about_as_well(cli, click_log):
    serial, racing = (cli.json("train", click_log, "--threads", 4, *ONLINE, *more) for more in ((), ("--hogwild",)))
    assert racing["rows"] == serial["rows"] == 30_000
    assert racing["log_loss"] == pytest.approx(serial["log_loss"], rel=0.01)


def test_racing_threads_learn_many_classes(cli):
    lines = [f"{'abc'[at % 3]}x |f v{at % 3} " + "pad " * 30 for at in range(60_000)]
    table = write("t.csv", ["y,f,pad", *(line.replace(" |f ", ",").replace(" ", ",", 1) for line in lines)])
    report = cli.json("train", table, "--label", "y", "--test", table, "--hogwild", "--threads", 4, *ONLINE)
    assert (report["rows"], report["accuracy"]) == (60_000, 1)


def linear_problem():
    random = np.random.default_rng(0)
    X = random.normal(size=(2000, 6))
    return X, X @ random.normal(size=6) + random.normal(size=2000) + 3


def test_the_scale_of_a_feature_does_not_matter():
    (X, y), scales = linear_problem(), np.array([1e-12, 1e-3, 1, 7, 1e6, 1e18])
    plain, scaled = (hashlearn.Classifier(solver="online", bits=8).fit(each, y > 3) for each in (X, X * scales))
    np.testing.assert_allclose(scaled.decision_function(X * scales), plain.decision_function(X), atol=1e-4)


@pytest.mark.parametrize("loss", ["squared", "quantile"])
@pytest.mark.parametrize("scale", [1e-9, 1e-3, 1e4, 1e13])
def test_the_scale_of_the_label_does_not_matter(loss, scale):
    X, y = linear_problem()
    plain, scaled = (hashlearn.Regressor(solver="online", bits=8, loss=loss).fit(X, each) for each in (y, y * scale))
    assert plain.score(X, y) > 0.3
    np.testing.assert_allclose(scaled.predict(X) / scale, plain.predict(X), atol=1e-3)


def test_a_class_first_seen_late_is_learned_like_any_other(cli):
    early = [f"{at % 3} |f v{at % 3}" for at in range(SAMPLE_ROWS + 10)]
    model = train(cli, early + [f"{at % 4} |f v{at % 4}" for at in range(4000)], "--task", "multiclass")
    rows = cli.predictions(model, write("asked.vw", [f"|f v{k}" for k in range(4)]))
    assert [row["prediction"] for row in rows] == ["0", "1", "2", "3"]
    assert float(rows[3]["p_3"]) > 0.9


def test_a_late_class_with_no_weight_is_unknown_to_the_test(cli):
    lines = [f"{at % 3} |f v" for at in range(SAMPLE_ROWS + 10)] + ["7 0 |f v"]
    assert "does not know the label '7'" in cli.error(
        "train", write("t.vw", lines), "--task", "multiclass", "--test", write("test.vw", ["7 |f v"]), *ONLINE
    )


def test_a_rate_that_diverges_is_an_error(cli):
    lines = [f"{at % 7} |f x:1000" for at in range(500)]
    assert "diverged" in refusal(cli, lines, "--task", "regression", "--update", "sgd", "--rate", 10)


def test_a_rare_class_is_calibrated_by_every_rule(cli):
    for update in UPDATES:
        model = train(cli, shop_rows(40_000, base=-5), "--update", update)
        report = cli.json("eval", model, "m.vw")
        assert report["predicted_rate"] == pytest.approx(report["observed_rate"], rel=0.3), update


class TestResuming:
    @pytest.mark.parametrize("update", UPDATES)
    def test_equals_an_unbroken_run_at_a_given_rate(self, cli, update):
        lines, options = ["1 |u tea", "-1 |u gin", "1 |u tea jam", "-1 |u rum"], ("--update", update, "--rate", 0.3)
        resumed = train(cli, lines[2:], "--resume", train(cli, lines[:2], *options), name="resumed")
        assert_same_learning(resumed, train(cli, lines, *options, name="whole"))

    @pytest.mark.parametrize(
        "options",
        [(), ("--cross", "user:item", "--l1", 0.5), ("--class-weight", "balanced"), ("--downsample", 0.5)],
        ids=["plain", "crossed", "balanced", "downsampled"],
    )
    def test_equals_an_unbroken_run_once_the_sample_is_covered(self, cli, options):
        lines, cut = shop_rows(SAMPLE_ROWS + 3000), SAMPLE_ROWS + 1000
        resumed = train(cli, lines[cut:], "--resume", train(cli, lines[:cut], *options), *options, name="resumed")
        assert_same_learning(resumed, train(cli, lines, *options, name="whole"))

    def test_equals_an_unbroken_run_of_many_classes_and_takes_new_ones(self, cli):
        lines, options = [f"{k} |f v{k}" for k in (1, 2, 3, 1, 3, 2)], ("--task", "multiclass", "--rate", 0.5)
        resumed = train(cli, lines[4:], "--resume", train(cli, lines[:4], *options), name="resumed")
        assert_same_learning(resumed, train(cli, lines, *options, name="whole"))
        grown = train(cli, [*lines, "0 |f v0"] * 30, "--resume", resumed)
        assert column(cli, grown, ["|f v0", "|f v3"], "prediction").tolist() == [0, 3]

    def test_may_replace_the_model_that_it_began_from(self, cli):
        assert hashlearn.load(train(cli, shop_rows(7), "--resume", train(cli, shop_rows(100)))).rows == 107

    @pytest.mark.parametrize(
        ("option", "value"),
        [
            ("--bits", 12),
            ("--loss", "hinge"),
            ("--task", "regression"),
            ("--update", "sgd"),
            ("--rate", 0.123),
            ("--l1", 1),
            ("--l2", 1),
            ("--seed", 5),
            ("--cross", "user:item"),
            ("--positive", -1),
            ("--class-weight", "1=3"),
            ("--class-weight", "balanced"),
            ("--downsample", 0.5),
            ("--downsampled", 0.5),
            ("--label", "y"),
        ],
    )
    def test_refuses_a_conflicting_setting(self, cli, option, value):
        message = refusal(cli, shop_rows(9), "--resume", train(cli, shop_rows(100)), option, value)
        assert f"{option} " in message
        assert "conflicts" in message

    def test_refuses_another_role_for_a_column(self, cli):
        table = write("t.csv", ["y,price", *(f"{at % 2},{at}.5" for at in range(60))])
        cli("train", table, "--label", "y", "-o", "m.hl", *ONLINE)
        cli("train", table, "--label", "Y", "--numeric", "price", "--resume", "m.hl", *ONLINE)
        assert "price as a number" in cli.error("train", table, "--resume", "m.hl", "--categorical", "price")
        assert "no such column" in cli.error("train", table, "--resume", "m.hl", "--categorical", "prize")
        assert "conflicts" in cli.error("train", table, "--resume", "m.hl", "--id", "price")


def test_saving_on_the_way_changes_nothing(cli):
    lines = shop_rows(1000)
    assert_same_learning(train(cli, lines, "--save-every", 300, name="saving"), train(cli, lines))


class TestFaultsReportedOfOtherLearners:
    def test_zero_means_the_same_as_minus_one(self, cli):
        zero, minus = (train(cli, ["1 |u buyer", f"{no} |u browser"] * 50, name=f"m{no}") for no in (0, -1))
        assert_same_learning(zero, minus)
        assert column(cli, zero, ["|u browser"]) < 0.1

    @pytest.mark.parametrize("feature", ["price:9,5", "price:"])
    def test_a_malformed_value_is_an_error(self, cli, feature):
        message = refusal(cli, [f"1 |u shop {feature} hour:9"])
        assert "line 1" in message
        assert "price" in message

    def test_a_word_is_no_label_for_squared_loss(self, cli):
        message = refusal(cli, ["yes |u shop"], "--loss", "squared")
        assert "line 1" in message
        assert "yes" in message

    def test_blank_lines_are_not_rows(self, cli):
        lines = ["1 |u red", "", "-1 |u blue", ""]
        model = train(cli, lines)
        assert hashlearn.load(model).rows == len(column(cli, model, lines)) == 2

    @pytest.mark.parametrize("update", UPDATES)
    def test_a_huge_value_does_no_harm(self, cli, update):
        model = train(cli, ["1 |u bytes:3e20 good", *["1 |u good", "-1 |u bad"] * 20], "--update", update)
        good, bad = column(cli, model, ["|u good", "|u bad"])
        assert np.isfinite(hashlearn.load(model).learned.cells).all()
        assert good > 0.5 > bad

    @pytest.mark.parametrize("weight", ["-2", "nan", "inf"])
    def test_a_bad_weight_is_an_error(self, cli, weight):
        assert "line 2" in refusal(cli, ["-1 |u other", f"1 {weight} |u promo"])

    def test_the_type_of_a_weight_does_not_matter(self, tmp_path):
        for at, weights in enumerate([[1, 1], [1.0, 1.0], None]):
            model = hashlearn.Classifier(solver="online", bits=16)
            model.fit([{"drink": "tea"}, {"drink": "gin"}], [1, 0], sample_weight=weights).save(tmp_path / str(at))
        assert len({path.read_bytes() for path in tmp_path.iterdir()}) == 1

    def test_a_strong_l1_penalty_leaves_no_weight(self, cli):
        lines = ["1 |u tea", "-1 |u gin", "1 |u tea jam", "-1 |u tea rum", "1 |u gin"]
        assert not hashlearn.load(train(cli, lines, "--l1", 1000)).table[:, 0].any()
        assert "--update ftrl" in refusal(cli, lines, "--l1", 1000, "--update", "adagrad")

    @pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
    def test_unlabelled_rows_change_nothing(self, cli, task):
        lines = ["1 |u tea", "2 |u gin"] * 3
        more = train(cli, lines + ["|u tea"] * 5, "--task", task, name="more")
        assert_same_learning(more, train(cli, lines, "--task", task))
