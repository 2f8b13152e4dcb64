import numpy as np
import pytest
from sklearn import metrics
from toys import ONLINE, column, shop_rows, train, write

from hashlearn.model.ranking import ScoreSketch, ranking_metrics


def sketched(scores, positive, weights, workers, pieces):
    merged = ScoreSketch(), ScoreSketch()
    for share in np.array_split(np.arange(len(scores)), workers):
        for total, wanted in zip(merged, (True, False), strict=True):
            own = ScoreSketch()
            for rows in np.array_split(share[positive[share] == wanted], pieces):
                own.add(scores[rows], weights[rows])
            total.merge(own)
    return ranking_metrics(*merged)


SHAPES = {
    "spread": lambda scores: scores,
    "tied": lambda scores: scores.round(),
    "half tied": lambda scores: np.maximum(scores, 0),
    "narrow": lambda scores: -7 + 1e-9 * scores,
    "sorted": lambda scores: scores,
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("count", "base"), [(2000, 0), *(pytest.param(1_400_000, base, marks=pytest.mark.slow) for base in (0, -7))]
)
def test_ranking_metrics_agree_with_scikit_learn(shape, count, base):
    random = np.random.default_rng(0)
    scores = np.sort(random.normal(size=count)) if shape == "sorted" else random.normal(size=count)
    positive, weights = random.logistic(size=count) < base + 2 * scores, random.lognormal(size=count)
    scores = SHAPES[shape](scores)
    auc = metrics.roc_auc_score(positive, scores, sample_weight=weights)
    precision = metrics.average_precision_score(positive, scores, sample_weight=weights)
    for workers in 1, 2:
        found = sketched(scores, positive, weights, workers, pieces=20)
        assert found["auc"] == pytest.approx(auc, abs=1e-4 if count > 2000 else 1e-12)
        assert found["average_precision"] == pytest.approx(precision, abs=1e-3 if count > 2000 else 1e-12)


def test_a_sketch_stays_small_and_keeps_all_the_weight():
    random, sketch = np.random.default_rng(0), ScoreSketch()
    for _ in range(30):
        sketch.add(random.normal(size=100_000), np.ones(100_000))
    scores, weights = sketch.distinct()
    assert len(scores) < 600_000
    assert weights.sum() == 3_000_000


def weighted(lines):
    weights = np.random.default_rng(0).integers(4, size=len(lines))
    labels = np.array([float(line.split()[0]) for line in lines])
    return [line.replace(" ", f" {h} ", 1) for line, h in zip(lines, weights, strict=True)], labels, weights


def test_eval_of_two_classes(cli):
    model, (lines, y, weights) = train(cli, shop_rows(2000)), weighted(shop_rows(3000, seed=1))
    p = column(cli, model, lines)
    expected = {
        "log_loss": metrics.log_loss(y, p, sample_weight=weights),
        "auc": metrics.roc_auc_score(y, p, sample_weight=weights),
        "average_precision": metrics.average_precision_score(y, p, sample_weight=weights),
        "accuracy": metrics.accuracy_score(y > 0, p > 0.5, sample_weight=weights),
        "rmse": metrics.root_mean_squared_error(y > 0, p, sample_weight=weights),
        "predicted_rate": np.average(p, weights=weights),
        "observed_rate": np.average(y > 0, weights=weights),
        "rows": np.count_nonzero(weights),
        "unlabelled_rows": 1,
    }
    assert cli.json("eval", model, write("t.vw", [*lines, "|user u1"])) == pytest.approx(expected, abs=1e-7)


def counts(rows):
    random = np.random.default_rng(0)
    return [f"{min(random.poisson(1 + at % 3), 3)} |f v{at % 3}" for at in range(rows)]


def test_eval_of_many_classes(cli):
    model, (lines, y, weights) = train(cli, counts(500), "--task", "multiclass"), weighted(counts(900))
    p = np.column_stack([column(cli, model, lines, f"p_{k}") for k in range(4)])
    report = cli.json("eval", model, write("t.vw", lines))
    assert report["log_loss"] == pytest.approx(metrics.log_loss(y, p, sample_weight=weights))
    assert report["accuracy"] == pytest.approx(metrics.accuracy_score(y, p.argmax(axis=1), sample_weight=weights))


@pytest.mark.parametrize(
    ("loss", "name", "measure", "factor"),
    [
        ("squared", "rmse", metrics.root_mean_squared_error, 1),
        ("quantile", "quantile_loss", metrics.mean_pinball_loss, 1),
        ("poisson", "poisson_loss", metrics.mean_poisson_deviance, 0.5),
    ],
)
def test_eval_of_amounts(cli, loss, name, measure, factor):
    model, (lines, y, weights) = train(cli, counts(500), "--loss", loss), weighted(counts(900))
    expected = factor * measure(y, column(cli, model, lines, "prediction"), sample_weight=weights)
    assert cli.json("eval", model, write("t.vw", lines))[name] == pytest.approx(expected)


def test_one_class_has_no_auc_and_no_label_is_an_error(cli):
    model = train(cli, shop_rows(100))
    assert "auc" not in cli.json("eval", model, write("t.vw", ["1 |user u1"]))
    assert "no row has a usable label" in cli.error("eval", model, write("t.vw", ["|user u1"]))
    assert "line 1: the model does not know the label '5'" in cli.error("eval", model, write("t.vw", ["5 |user u1"]))


def test_the_test_option_reports_what_eval_does(cli):
    model, test = train(cli, shop_rows(300)), write("t.vw", shop_rows(100, seed=1))
    report, evaluated = cli.json("train", "m.vw", "--test", test, *ONLINE), cli.json("eval", model, test)
    assert (report["rows"], report["test_rows"]) == (300, evaluated.pop("rows"))
    assert {name: report[name] for name in evaluated} == evaluated
