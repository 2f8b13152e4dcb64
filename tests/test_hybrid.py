"""The hybrid solver against independent optima, and what it promises about order, scale and going on."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso, LogisticRegression, PoissonRegressor, QuantileRegressor, Ridge
from sklearn.metrics import log_loss, mean_pinball_loss
from sklearn.svm import SVC
from toys import logistic_objective

import hashlearn
from hashlearn import Classifier, Regressor
from hashlearn.cache import batches

TIGHT = {"tol": 1e-10, "bits": 18}


def planted(rows=1500, columns=30, seed=0):
    random = np.random.default_rng(seed)
    X = sparse.random(rows, columns, density=0.3, random_state=seed, format="csr", dtype=np.float32).astype(np.float64)
    return X, X @ np.random.default_rng(1).normal(size=columns), random


@pytest.mark.parametrize("solver", ["hybrid", "lbfgs"])
@pytest.mark.parametrize("l2", [0.0, 3.0])
def test_logistic_optimum_with_weights(solver, l2):
    X, margins, random = planted()
    y, weights = margins + random.logistic(size=len(margins)) > 0, random.uniform(0.1, 3, len(margins))
    ours = Classifier(solver=solver, l2=l2, **TIGHT).fit(X, y, weights)
    peer = LogisticRegression(C=1 / l2 if l2 else np.inf, tol=1e-10, solver="newton-cholesky").fit(X, y, weights)
    optimum = logistic_objective(peer, X, y, weights, l2=l2)
    assert logistic_objective(ours, X, y, weights, l2=l2) == pytest.approx(optimum, rel=1e-7)
    assert ours.report_["objective"] == pytest.approx(optimum, rel=1e-6)
    assert ours.report_["stopped"] == "converged"


def test_softmax_optimum():
    X, _, random = planted()
    y = (X @ random.normal(size=(X.shape[1], 19)) + random.gumbel(size=(X.shape[0], 19))).argmax(axis=1)
    ours, peer = Classifier(l2=2.0, tol=1e-10).fit(X, y), LogisticRegression(C=0.5, tol=1e-9, max_iter=2000).fit(X, y)
    np.testing.assert_allclose(ours.predict_proba(X), peer.predict_proba(X), atol=3e-4)


def test_overlapping_classes_reach_the_optimum_of_the_saved_model():
    """At 6 bits the features' runs of slots overlap, and numbering must keep them so."""
    X, _, random = planted()
    y = (X @ random.normal(size=(X.shape[1], 5)) + random.gumbel(size=(X.shape[0], 5))).argmax(axis=1)
    ours = Classifier(l2=1.0, tol=1e-10, bits=6).fit(X, y)
    saved = log_loss(y, ours.predict_proba(X), normalize=False) + (ours.model_.table[:, 0].astype(float) ** 2).sum() / 2
    assert ours.report_["objective"] == pytest.approx(saved, rel=1e-6)


def test_squared_optimum_is_ridge_and_lasso():
    X, margins, random = planted()
    y = 1000 + margins + random.normal(size=len(margins))
    np.testing.assert_allclose(
        Regressor(l2=5.0, **TIGHT).fit(X, y).coef_, Ridge(5.0).fit(X.toarray(), y).coef_, atol=1e-3
    )
    ours, peer = Regressor(l1=60.0, **TIGHT).fit(X, y), Lasso(60 / len(y), tol=1e-10).fit(X.toarray(), y)
    np.testing.assert_allclose(ours.coef_, peer.coef_, atol=1e-3)
    assert list(ours.coef_ == 0) == list(peer.coef_ == 0)
    assert 0 < (ours.coef_ == 0).sum() < X.shape[1]


def test_poisson_optimum_with_exposure():
    X, margins, random = planted()
    exposure = random.uniform(0.5, 20, len(margins))
    y = random.poisson(exposure * np.exp(margins / 3))
    ours = Regressor(loss="poisson", l2=4.0, **TIGHT).fit(X, y, offset=np.log(exposure))
    peer = PoissonRegressor(alpha=4 / exposure.sum(), solver="newton-cholesky", tol=1e-10).fit(
        X, y / exposure, exposure
    )
    np.testing.assert_allclose(ours.coef_, peer.coef_, atol=1e-3)


@pytest.mark.parametrize("noise", [1.0, 0.001])
def test_smoothed_quantile_comes_close_to_the_linear_programme(noise):
    X, margins, random = planted(800, 10)
    y = margins + noise * random.normal(size=len(margins))
    ours = Regressor(loss="quantile", quantile=0.9, l2=0.0, **TIGHT).fit(X, y)
    peer = QuantileRegressor(quantile=0.9, alpha=0).fit(X, y)
    losses = [mean_pinball_loss(y, model.predict(X), alpha=0.9) for model in (ours, peer)]
    assert losses[0] == pytest.approx(losses[1], rel=2e-3)
    assert ours.report_["quantile_loss"] == pytest.approx(losses[0], rel=1e-3)


def test_smoothed_hinge_comes_close_to_the_support_vector_machine():
    X, margins, random = planted(800, 10)
    y = np.where(margins + random.logistic(size=len(margins)) / 2 > 0, 1, -1)

    def objective(model):
        return np.maximum(1 - y * model.decision_function(X.toarray()), 0).sum() + (model.coef_**2).sum() / 2

    ours, peer = Classifier(loss="hinge", l2=1.0, **TIGHT).fit(X, y), SVC(kernel="linear", tol=1e-6).fit(X.toarray(), y)
    assert objective(ours) == pytest.approx(objective(peer), rel=2e-3)
    assert ours.report_["objective"] == pytest.approx(objective(ours), rel=1e-5)


def test_unscaled_and_uncentred_features_converge_without_a_penalty():
    random = np.random.default_rng(0)
    standard = random.normal(size=(3000, 6))
    y = standard @ np.ones(6) + random.logistic(size=3000) > 0
    X = standard * [1e-12, 1e-3, 1, 10, 1e6, 1e18] + [0, 0, 0, 2000, 5e6, 0]
    ours = Classifier(l2=0.0, bits=8).fit(X, y)
    peer = LogisticRegression(C=np.inf).fit(standard, y)
    assert ours.report_["passes"] < 25
    assert log_loss(y, ours.predict_proba(X)) == pytest.approx(log_loss(y, peer.predict_proba(standard)), rel=1e-4)


def test_crosses_made_on_each_pass_reach_the_optimum_of_the_written_out_matrix(monkeypatch):
    monkeypatch.setattr("hashlearn.jobs.caching.memory_for", lambda data: 0)
    monkeypatch.setattr(batches, "BATCH_WORK", 1000)
    random = np.random.default_rng(0)
    frame = pd.DataFrame({name: random.choice(list("pqrs"), 2000) for name in "abcdef"})
    y = (frame["a"] == frame["b"]) ^ (random.random(2000) < 0.1)
    ours = Classifier(crosses=["all"], l2=1.0, **TIGHT).fit(frame, y)
    X = hashlearn.Hasher(crosses=["all"], bits=18).fit_transform(frame)
    X = X[:, np.unique(X.indices)].astype(float)
    peer = LogisticRegression(tol=1e-10, solver="newton-cholesky").fit(X, y)
    assert ours.report_["objective"] == pytest.approx(logistic_objective(peer, X, y, l2=1.0), rel=1e-6)


def test_a_huge_l1_leaves_no_weight(cli, tmp_path):
    (tmp_path / "d.vw").write_text("1 |u tea\n-1 |u gin\n1 |u tea jam\n-1 |u tea rum\n1 |u gin\n")
    cli("train", "d.vw", "--l1", 1000, "-o", "m.hl", "--tol", 1e-9)
    assert not hashlearn.load("m.hl").table.any()
    assert [float(row["probability"]) for row in cli.predictions("m.hl", "d.vw")] == pytest.approx([0.6] * 5, abs=1e-4)


def test_stopping_at_the_pass_limit_is_said(cli, tmp_path):
    X, margins, _ = planted()
    with pytest.warns(ConvergenceWarning, match="its limit of 3 passes"):
        assert Regressor(passes=3, l2=1.0).fit(X, margins).report_["passes"] == 3
    write_clicks(tmp_path / "d.vw", 2000)
    assert "before it converged" in cli.run("train", "d.vw", "--passes", 2, "--quiet")[2]


def write_clicks(path, rows, seed=0, classes=2, sort=False):
    random = np.random.default_rng(seed)
    effects = np.random.default_rng(99).normal(size=(5, 40, classes))
    ids = random.integers(40, size=(rows, 5))
    labels = (effects[np.arange(5), ids].sum(axis=1) + random.gumbel(size=(rows, classes))).argmax(axis=1)
    order = np.argsort(labels, kind="stable") if sort else range(rows)
    path.write_text(
        "".join(f"{labels[at]} |c {' '.join(f'{k}_{each}' for k, each in enumerate(ids[at]))}\n" for at in order)
    )


@pytest.mark.parametrize(("classes", "rows"), [(2, 150_000), (20, 20_000)])
@pytest.mark.parametrize("penalty", [(), ("--l2", 1)])
def test_sorted_labels_score_like_shuffled_ones(cli, tmp_path, classes, rows, penalty):
    write_clicks(tmp_path / "test.vw", 5000, seed=1, classes=classes)
    losses = []
    for sort in False, True:
        write_clicks(tmp_path / "d.vw", rows, classes=classes, sort=sort)
        task = ("--task", "multiclass") * (classes > 2)
        losses.append(cli.json("train", "d.vw", "--test", "test.vw", *task, *penalty)["log_loss"])
    assert losses[1] == pytest.approx(losses[0], rel=0.002)


def test_the_same_threads_give_the_same_bits_and_others_the_same_objective(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_WORK", 5000)
    write_clicks(tmp_path / "d.vw", 20_000)
    for name in "a.hl", "b.hl":
        cli("train", "d.vw", "--threads", 3, "-o", name)
    assert (tmp_path / "a.hl").read_bytes() == (tmp_path / "b.hl").read_bytes()
    objectives = [
        cli.json("train", "d.vw", "--l2", 1, "--tol", 1e-9, "--threads", each)["objective"] for each in (1, 2, 8)
    ]
    assert objectives == pytest.approx([objectives[0]] * 3, rel=1e-7)


def test_every_road_gives_the_same_model(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_WORK", 7000)
    monkeypatch.setattr("hashlearn.read.chunks.CHUNK_BYTES", 9000)
    random = np.random.default_rng(0)
    words = random.choice(["tea", "gin", "jam", "rum", "ice", "egg"], (5000, 6))
    frame = pd.DataFrame({"n": random.normal(size=5000), "c": words[:, 0], "t": [" ".join(each) for each in words]})
    frame["y"] = np.where(frame["n"] + (words == "tea").sum(axis=1) + random.logistic(size=5000) > 1, "yes", "no")
    frame.to_csv("d.csv", index=False)
    frame.to_parquet("d.parquet")
    for name in "csv", "parquet":
        cli("train", f"d.{name}", "--label", "y", "-o", f"{name}.hl")
    fitted = Classifier().fit(frame.to_dict("records"), "y")
    fitted.save("dicts.hl")
    assert len({(tmp_path / f"{name}.hl").read_bytes() for name in ("csv", "parquet", "dicts")}) == 1
    served = hashlearn.load("csv.hl")
    assert served.plan.idf is not None
    one_by_one = [served.predict_one(row) for row in frame[:50].to_dict("records")]
    np.testing.assert_allclose(one_by_one, fitted.predict_proba(frame[:50])[:, 1], atol=1e-9)


def test_idf_matches_its_formula_and_unseen_words_dilute_nothing():
    texts = ["common rare", "common other", "common other", "common third"] * 5
    model = Classifier(l2=1.0).fit(texts, [1, 0, 0, 0] * 5)
    idf = 1 + np.log(21 / (1 + np.array([20, 5])))
    alone = model.decision_function(["common", "rare"]) - model.intercept_
    together = model.decision_function(["common rare", "common rare never seen"]) - model.intercept_
    assert together == pytest.approx([alone @ idf / np.linalg.norm(idf)] * 2, rel=0.02)


def test_a_late_third_word_makes_the_task_multiclass(cli, tmp_path):
    lines = ["x,y", *["a,cat", "b,dog"] * 40_000, *["c,eel"] * 300]
    (tmp_path / "d.csv").write_text("\n".join(lines))
    report = cli.json("train", "d.csv", "--label", "y", "--test", "d.csv")
    assert (report["classes"], report["accuracy"]) == (["cat", "dog", "eel"], 1)
    assert "d.csv, line 80002" in cli.error("train", "d.csv", "--label", "y", "--task", "binary")
    assert cli.json("train", "d.csv", "--label", "y", "--task", "binary", "--skip-bad-rows")["skipped_rows"] == 300


def test_the_chosen_penalty_follows_the_noise():
    X, margins, random = planted(600, 100)
    noise = random.normal(size=600)
    chosen = [Regressor().fit(X, margins + size * noise).model_.plan.l2 for size in (0.1, 1, 10)]
    assert chosen[0] * 10 < chosen[1] < chosen[2] / 10


def test_few_distinct_rows_are_not_taken_for_noise():
    random = np.random.default_rng(0)
    rates = random.uniform(0.05, 0.95, 40)
    level = random.integers(40, size=20_000)
    model = Classifier().fit([{"c": f"k{each}"} for each in level], random.random(20_000) < rates[level])
    np.testing.assert_allclose([model.predict_one({"c": f"k{each}"}) for each in range(40)], rates, atol=0.07)


@pytest.mark.parametrize("loss", ["squared", "quantile"])
def test_the_scale_of_the_label_does_not_matter(loss):
    X, margins, random = planted()
    y = margins + random.normal(size=len(margins))
    predictions = [Regressor(loss=loss).fit(X, size * y).predict(X) / size for size in (1e-6, 1, 1e6)]
    np.testing.assert_allclose(predictions, [predictions[1]] * 3, atol=0.02)


def test_down_sampling_is_corrected_once():
    X, margins, random = planted(40_000)
    y = margins + random.logistic(size=len(margins)) > 3
    kept = y | (random.random(len(y)) < 0.2)
    for model in Classifier(downsample=0.2).fit(X, y), Classifier(downsampled=0.2).fit(X[kept], y[kept]):
        assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), rel=0.04)
        assert model.report_["rows"] == pytest.approx(kept.sum(), rel=0.04)


def test_validation_keeps_the_best_model_and_stops(cli, tmp_path):
    write_clicks(tmp_path / "d.vw", 400)
    write_clicks(tmp_path / "v.vw", 2000, seed=1)
    for options in ("--solver", "lbfgs", "--l2", 0, "--tol", 0), ("--solver", "online", "--rate", 4):
        report = cli.json("train", "d.vw", "--validate", "v.vw", "--test", "v.vw", "--passes", 200, *options)
        assert report["stopped"] == "validation loss no longer falls"
        assert report["best_pass"] < report["passes"] < 50
        assert report["log_loss"] == pytest.approx(min(loss for _, loss in report["validation_curve"]), rel=1e-5)
    X, margins, _ = planted()
    model = Regressor(validate=(X[1000:], margins[1000:])).fit(X[:1000], margins[:1000])
    error = np.sqrt(np.mean((model.predict(X[1000:]) - margins[1000:]) ** 2))
    assert model.report_["validation_rmse"] == pytest.approx(error, rel=1e-2)


def test_online_passes_equal_the_file_repeated(cli, tmp_path):
    write_clicks(tmp_path / "d.vw", 3000)
    online = ("--solver", "online", "--rate", 0.5, "--bits", 16, "--cross", "c:c")
    cli("train", "d.vw", "--passes", 3, *online, "-o", "a.hl")
    cli("train", "d.vw", "d.vw", "d.vw", *online, "-o", "b.hl")
    assert (tmp_path / "a.hl").read_bytes() == (tmp_path / "b.hl").read_bytes()


@pytest.mark.parametrize(
    "options",
    [
        ("--solver", "online", "--tol", 0.1),
        ("--solver", "online", "--checkpoint", "c"),
        ("--solver", "lbfgs", "--hogwild"),
        ("--solver", "lbfgs", "--rate", 1),
        ("--solver", "hybrid", "--save-every", 5),
        ("--save-every", 5, "--passes", 2),
    ],
)
def test_options_that_do_not_fit_are_refused_by_name(cli, tmp_path, options):
    write_clicks(tmp_path / "d.vw", 20)
    assert options[2] in cli.error("train", "d.vw", "-o", "m.hl", *options)


@pytest.mark.parametrize("options", [{}, {"l2": 1.0}, {"l1": 1.0}, {"update": "adagrad"}, {"hogwild": True, "l2": 5.0}])
def test_further_rows_neither_shake_the_model_nor_go_unlearned(options):
    X, margins, random = planted(12_000)
    y = margins + random.logistic(size=len(margins)) > 0
    model = Classifier(bits=12, **options).fit(X[:5000], y[:5000])
    before = log_loss(y[6000:], model.predict_proba(X[6000:]))
    assert log_loss(y[6000:], model.partial_fit(X[5000:5050], y[5000:5050]).predict_proba(X[6000:])) < 1.002 * before
    for _ in range(3):
        model.partial_fit(X[:6000], ~y[:6000])
    assert log_loss(~y[6000:], model.predict_proba(X[6000:])) < np.log(2)


@pytest.mark.parametrize("l2", [None, 0.0])
def test_a_constant_column_gets_no_weight(l2):
    """Later rows may lack it, so it must not stand in for the intercept."""
    X, margins, random = planted()
    y = margins + random.logistic(size=len(margins)) > 0
    model = Classifier(l2=l2).fit(sparse.hstack([np.full((len(y), 1), 0.7), X]), y)
    assert model.coef_[0, 0] == 0


def test_a_linear_truth_in_a_table_is_not_blurred_by_bins():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.lognormal(size=(4000, 3)), columns=list("abc"))
    y = frame @ np.array([1, 20, 300]) + random.normal(size=4000)
    model = Regressor().fit(frame[:3000], y[:3000])
    assert np.sqrt(np.mean((model.predict(frame[3000:]) - y[3000:]) ** 2)) < 1.05
    assert model.model_.plan.l2_by_family["bins"] > 100 * model.model_.plan.l2_by_family["values"]


def test_words_crosses_and_noisy_categories_each_get_their_own_penalty():
    random = np.random.default_rng(0)
    words = random.integers(300, size=(6000, 12))
    y = random.normal(size=300)[words].sum(axis=1) + random.logistic(size=6000) > 0
    frame = pd.DataFrame({"text": [" ".join(f"w{each}" for each in row) for row in words]})
    noisy = frame.assign(user=[f"u{each}" for each in random.integers(1500, size=6000)])
    models = (Classifier(), frame), (Classifier(crosses=["user:text"]), noisy)
    alone, beside = (log_loss(y[4000:], each.fit(X[:4000], y[:4000]).predict_proba(X[4000:])) for each, X in models)
    assert beside < 1.01 * alone


def test_whole_numbers_that_seldom_repeat_are_still_learned_as_ids():
    random = np.random.default_rng(0)
    ids = random.integers(30_000, size=150_000)
    frame = pd.DataFrame({"user": ids, "noise": random.choice(list("pqrs"), len(ids))})
    y = random.normal(size=30_000)[ids] + random.normal(size=len(ids)) / 2
    found = [
        Regressor(categorical=named).fit(frame[:-9000], y[:-9000]).score(frame[-9000:], y[-9000:])
        for named in ((), "user")
    ]
    assert found[0] == pytest.approx(found[1], abs=0.01)
