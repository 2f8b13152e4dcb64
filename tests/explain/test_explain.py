"""Contributions, exports and the hash kernel's theory."""

import csv
import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from test_docs import independent_margins, mix, murmur
from toys import shop_rows, train, write

import hashlearn
from hashlearn import Classifier, Hasher, HashKernel, InputError, Perceptron, Regressor


def mixed_table(count, seed=0):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "site": random.choice(["a", "b", None], count),
            "size": np.where(random.random(count) < 0.9, random.normal(size=count), np.nan),
            "year": random.integers(1990, 2020, count),
            "when": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(9999, size=count), "h"),
            "tags": [random.choice(list("pqr"), size).tolist() for size in random.integers(4, size=count)],
            "note": [" ".join(random.choice(["Tea,", "gin", "JAM!", "été", "rum"], 9)) for _ in range(count)],
            "seq": ["".join(random.choice(list("ACGTN"), 24, p=[0.24] * 4 + [0.04])) for _ in range(count)],
            "base": random.normal(size=count),
            "y": random.integers(3, size=count),
        }
    )


def assert_adds_up(explanation, margin):
    assert sum(part.contribution for part in explanation.contributions) == pytest.approx(margin, abs=1e-9)
    assert explanation.margin == pytest.approx(margin, abs=1e-9)
    assert sum(part.contribution for part in explanation.largest(2)) == pytest.approx(margin, abs=1e-9)


@pytest.mark.parametrize(
    ("estimator", "classes"),
    [
        (Classifier(l2=1.0, passes=5, offset="base"), 2),
        (Classifier(solver="online", dna="seq", char_ngrams=4), 3),
        (Classifier(solver="online", dna="seq", loss="hinge", bits=21), 2),
        (Perceptron(passes=2), 3),
        (Regressor(solver="online", loss="poisson", offset="base"), 3),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:L-BFGS")
def test_contributions_add_up_for_every_kind_of_feature(estimator, classes, tmp_path):
    X, new = (mixed_table(count, seed).assign(y=lambda X: X.y % classes) for count, seed in ((120, 0), (6, 1)))
    crosses = ["site:note", "size:year:when", "tags:tags"]
    estimator.set_params(crosses=crosses, ngrams=2, bits=estimator.bits or 12).fit(X, "y")
    margins = np.log(estimator.predict(new)) if isinstance(estimator, Regressor) else estimator.decision_function(new)
    new.to_parquet(tmp_path / "new.parquet")
    for row, margin in enumerate(margins):
        assert_adds_up(explanation := estimator.explain(new, row), np.max(margin))
        assert len({part.name for part in explanation.contributions}) == len(explanation.contributions)
        assert estimator.explain(new.iloc[row]).contributions == explanation.contributions
        assert estimator.model_.explain(tmp_path / "new.parquet", row).contributions == explanation.contributions
        for label, each in enumerate(margin if np.ndim(margin) else ()):
            assert_adds_up(estimator.explain(new, row, label=label), each)


@pytest.mark.parametrize("suffix", ["vw", "svm", "csv", "tsv", "jsonl"])
@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_the_command_agrees_with_predict_for_every_format(cli, suffix, task):
    def spelled(y, a, b):
        return {
            "vw": f"{y} 1 {0.5 * (task != 'multiclass')} |n a:{a} w{b} w{b} |m :{b}",
            "svm": f"{y} 1:{a} {b + 300}:2",
            "csv": f"{y},{a},w{b}",
            "tsv": f"{y}\t{a}\tw{b}",
            "jsonl": f'{{"y": {y}, "a": {a}, "b": {{"c": ["w{b}"]}}}}',
        }[suffix]

    lines = [spelled(k % (2 if task == "binary" else 3), k % 7 - 3, k % 5) for k in range(60)]
    data = write(f"d.{suffix}", {"csv": ["y,a,b"], "tsv": ["y\ta\tb"]}.get(suffix, []) + lines)
    label = ("--label", "y") * (suffix not in ("vw", "svm"))
    cli("train", data, "-o", "m.hl", "--solver", "online", "--bits", 8, "--task", task, "--cross", "*:*", *label)
    predicted, found = cli.predictions("m.hl", data, "--margin")[41], cli.json("explain", "m.hl", data, "--row", 42)
    margin = float(predicted.get("margin") or predicted[f"margin_{found['class']}"])
    assert [sum(part["contribution"] for part in found["contributions"]), found["margin"]] == pytest.approx(
        [margin] * 2
    )
    assert "(intercept)" in cli("explain", "m.hl", data, "--row", 42)
    assert "it has 60" in cli.error("explain", "m.hl", data, "--row", 61)


def test_matrices_are_explained_by_column_number():
    X = np.random.default_rng(0).normal(size=(80, 4)) * [1, 0, 1, 1]
    fitted = Regressor(solver="online", bits=8).fit(X, X[:, 2])
    expected = {str(column): fitted.coef_[column] * X[3, column] for column in (0, 2, 3)}
    halves = sparse.coo_array((np.tile(X[3] / 2, 2), ([0] * 8, [*range(4)] * 2)))  # each cell is stored twice
    for given in (X, 3), (sparse.csc_array(X), 3), (X[3],), (X[[3]],), (sparse.csr_array(X)[[3]],), (halves,):
        found = {part.name: part.contribution for part in fitted.model_.explain(*given).contributions}
        assert found == pytest.approx(expected | {"(intercept)": fitted.intercept_}, rel=1e-6)
    for many in X, sparse.csr_array(X):
        with pytest.raises(InputError, match="give its number"):
            fitted.explain(many)


def test_a_kernel_model_is_explained_by_its_support_rows(cli):
    X = np.random.default_rng(0).normal(size=(60, 2))
    fitted = hashlearn.KernelRegressor(kernel=hashlearn.kernels.Gaussian(gamma=0.5)).fit(X, X[:, 0] * X[:, 1])
    assert_adds_up(explanation := fitted.explain(X, 5), fitted.predict(X)[5])
    for part in explanation.contributions:
        assert part.row is None or part.value == pytest.approx(
            np.exp(-0.5 * ((X[part.row] - X[5]) ** 2).sum()), abs=1e-5
        )
    cli("train", write("d.vw", shop_rows(80)), "-o", "k.hl", "--kernel", "linear", "--update", "perceptron")
    assert "training row" in cli("explain", "k.hl", "d.vw")
    assert cli.json("inspect", "k.hl")["support_rows"] > 0
    for refused in ("inspect", "k.hl", "d.vw"), ("export", "k.hl", "-o", "w.csv"), ("export", "k.hl", "-o", "w.hl"):
        assert "--kernel" in cli.error(*refused)


@pytest.mark.parametrize(
    "flags", [("-q", "ui", "--ngram", "2", "--loss_function", "logistic"), ("--oaa", 3, "--l2", 1e-3)]
)
def test_models_with_the_hashing_of_vw(cli, flags):
    lines = [
        f"{k % 3 + 1 if '--oaa' in flags else k % 2 * 2 - 1} |user u{k % 7} v{k % 4} |item i{k % 5}" for k in range(99)
    ]
    cli("vw", "-d", write("d.vw", lines), "-f", "m.vw", "-b", 14, "--quiet", *flags)
    predicted, found = cli.predictions("m.vw", "d.vw", "--margin")[8], cli.json("explain", "m.vw", "d.vw", "--row", 9)
    margin = float(predicted.get("margin") or predicted[f"margin_{found['class']}"])
    assert sum(part["contribution"] for part in found["contributions"]) == pytest.approx(margin)
    assert hashlearn.load("m.vw").explain(lines[8]).margin == pytest.approx(margin)
    found = cli.json("inspect", "m.vw", "d.vw", "--name", "user^u3", "--top", 1)
    assert {(each["name"], each["count"], each["sign"]) for each in found["features"]} == {("user^u3", 14, 1)}
    estimated, counted = (found[name]["distinct_features"] for name in ("table", "table_under_these_rows"))
    assert estimated == pytest.approx(counted, rel=0.05)
    for output in "small.hl", "weights.csv":
        cli("export", "m.vw", "-o", output)
    assert cli.predictions("small.hl", "d.vw") == cli.predictions("m.vw", "d.vw")


@pytest.mark.parametrize("classes", [2, 3])
def test_an_exported_model_is_small_and_an_independent_scorer_agrees(cli, classes):
    X, new = (mixed_table(count, seed).drop(columns=["seq", "base"]) for count, seed in ((300, 0), (9, 1)))
    fitted = Classifier(crosses=["site:note"], ngrams=2, l2=1.0, save_names=True).fit(X.assign(y=X.y % classes), "y")
    fitted.save("m.hl")
    cli("export", "m.hl", "-o", "small.hl")
    small = Path("small.hl")
    assert small.stat().st_size < Path("m.hl").stat().st_size / 3
    assert b"gin" not in small.read_bytes().replace(b"origin", b"")
    rows = new.astype(object).where(new.notna(), None).to_dict("records")
    margins = np.array(list(independent_margins(small, rows)))
    np.testing.assert_allclose(fitted.decision_function(new).reshape(margins.shape), margins, atol=1e-5)
    assert hashlearn.load(small).predict_one(rows[0]) == fitted.predict_one(rows[0])
    X.to_parquet("d.parquet")
    assert "scoring only" in cli.error("train", "d.parquet", "--resume", small, "-o", "more.hl")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("labels", [2, 3])
def test_a_table_of_weights_scores_like_the_model(cli, suffix, labels):
    lines = [f"{k % labels} |user u{k % 17} é{k % 4}:0.5" for k in range(200)]
    task = "binary" if labels == 2 else "multiclass"
    model, read = train(cli, lines, "--bits", 6, "--task", task), getattr(pd, f"read_{suffix}")
    cli("export", model, "-o", f"slots.{suffix}")
    cli("export", model, "m.vw", "-o", f"names.{suffix}")
    slots, names = read(f"slots.{suffix}"), read(f"names.{suffix}")
    predicted = cli.predictions(model, "m.vw", "--margin")[5]
    for output in range(1 if labels == 2 else labels):
        margin = float(predicted.get("margin") or predicted[f"margin_{output}"])
        named = (names[names["class"].astype(int) == output] if labels > 2 else names).set_index("name").weight
        assert named["(intercept)"] + named["user^u5"] + 0.5 * named["user^é1"] == pytest.approx(margin)
        weights, keys = slots.set_index("slot").weight, [mix(murmur(each, murmur("user"))) for each in ("u5", "é1")]
        added = (x * (-1) ** (key >> 63) * weights[key % 64 + output] for key, x in zip(keys, (1, 0.5), strict=True))
        assert slots.weight[output] + sum(added) == pytest.approx(margin)


def test_exports_keep_text_as_text_and_spare_the_inputs(cli):
    Path("m.vw").write_bytes(b'1 | =HYPERLINK("x") a,"b\n-1 | bad\xff\n')
    cli("train", "m.vw", "-o", "m.hl", "--solver", "online", "--bits", 12)
    assert cli.json("export", "m.hl", "m.vw", "-o", "w.csv")["guarded_cells"] == 1
    with Path("w.csv").open() as file:
        assert [row["name"] for row in csv.DictReader(file)][1:] == ['\'=HYPERLINK("x")', 'a,"b', "bad\ufffd"]
    cli("export", "m.hl", "m.vw", "-o", "w.parquet")
    assert list(pd.read_parquet("w.parquet").name[1:]) == ['=HYPERLINK("x")', 'a,"b', "bad\ufffd"]
    for command, output in itertools.product(("export", "report"), ("m.hl", "m.vw")):
        assert "overwritten" in cli.error(command, "m.hl", "m.vw", "-o", output)
    assert ".csv or .parquet" in cli.error("export", "m.hl", "-o", "w.xlsx")


def test_the_variance_is_that_over_every_possible_hash():
    x, y = np.random.default_rng(0).normal(size=(2, 3))
    products = [
        np.bincount(slots, signs * x, 4) @ np.bincount(slots, signs * y, 4)
        for slots in itertools.product(range(4), repeat=3)
        for signs in np.array(list(itertools.product((-1, 1), repeat=3)))
    ]
    assert (np.mean(products), np.var(products)) == pytest.approx((x @ y, HashKernel(2).variance(x, y)))


def test_bounds_say_when_their_conditions_do_not_hold():
    flat, kernel = np.ones(100_000), HashKernel(12, epsilon=0.5, delta=0.05)
    assert (kernel.length_bound(flat).probability, kernel.length_bound(flat).error) == (0.1, 50_000)
    assert kernel.inner_product_bound(flat, 2 * flat).probability == pytest.approx(0.3)
    spiky, few = kernel.length_bound([3, 4]), HashKernel(9, 0.5, 0.05).length_bound(flat)
    assert (spiky.probability, few.probability) == (None, None)
    assert spiky.unmet == ("an entry of x is 0.8 of its length, and none may pass 0.00477",)
    assert few.unmet == ("it needs 863 slots, and there are 512",)
    assert spiky.chebyshev == pytest.approx(4 * 9 * 16 / 2**12 / 12.5**2)
    with pytest.raises(InputError, match="entries"):
        kernel.variance([1], [1, 2])


def test_the_distortion_measured_is_what_the_theory_predicts():
    random = np.random.default_rng(0)
    texts = [" ".join(f"w{each}" for each in random.integers(50_000, size=40)) for _ in range(600)]
    hasher = Hasher(bits=8).fit(texts)
    found, hashed = hasher.distortion(texts), hasher.transform(texts)
    for errors in found.squared_lengths, found.inner_products:
        assert errors.measured_rms == pytest.approx(errors.predicted_rms, rel=0.12)
        assert errors.bound.unmet
        assert errors.share_beyond <= errors.bound.chebyshev
    assert found.squared_lengths.largest == pytest.approx(abs(hashed.power(2).sum(axis=1) - 1).max(), rel=1e-5)
    assert "biased" in Hasher(bits=8, signed=False).fit(texts).distortion(texts).notes[0]
    assert Classifier(solver="online", bits=8).fit(texts, np.arange(600) % 2).distortion(texts, rows=50).rows == 50
