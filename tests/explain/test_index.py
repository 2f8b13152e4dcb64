"""Names, ranks and collisions, against planted effects and brute-force dictionaries."""

import datetime
import math
import re
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from test_docs import mix, murmur
from toys import ONLINE, shop_rows, start, train, write

import hashlearn
from hashlearn import Classifier, InputError, Regressor
from hashlearn.explain import census


def visits(count, seed=0):
    """Two planted effects and a planted cross, among rare IDs that the model can only overfit."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame({name: random.choice([f"{name}{k}" for k in range(6)], count) for name in ("site", "ad", "city")})
    X = X.assign(user=[f"u{each}" for each in random.integers(count // 3, size=count)], size=random.normal(size=count))
    margins = 2.0 * (X.city == "city1") - 2.0 * (X.city == "city2") + 5.0 * ((X.site == "site3") & (X.ad == "ad4")) - 1
    return X, (random.logistic(size=count) < margins) * 1


@pytest.mark.parametrize("solver", ["hybrid", "online"])
def test_planted_effects_lead_with_their_signs(solver):
    X, y = visits(12_000)
    index = Classifier(crosses=["site:ad"], solver=solver, bits=20).fit(X, y).inspect(X)
    leaders = {feature.name: np.sign(feature.weight) for feature in index.top(3)}
    assert leaders == {"city=city1": 1, "city=city2": -1, "ad=ad4 × site=site3": 1}
    assert [column.name for column in index.columns[:2]] == ["city", "ad × site"]
    assert {feature.count for feature in index.find("city=city1")} == {(X.city == "city1").sum()}


@pytest.mark.parametrize("solver", ["hybrid", "online"])
def test_each_class_has_its_own_leaders(solver):
    random = np.random.default_rng(0)
    y = random.choice(["tea", "gin", "rum"], 900)
    texts = [
        " ".join(["the", *random.choice(list("abcdefgh"), 3), *[f"{each}ish"] * (random.random() < 0.6)]) for each in y
    ]
    index = Classifier(solver=solver, bits=16).fit(texts, y).inspect(texts)
    assert [(each.label, each.name, each.contrast > 0) for each in index.top(1)] == [
        (label, f"text:{label}ish", True) for label in ("gin", "rum", "tea")
    ]
    assert index.top(1, label="rum") == index.top(1)[1:2]
    with pytest.raises(InputError, match="did you mean 'rum'"):
        index.top(label="rumm")


def test_effects_and_importances_follow_their_formulas():
    X, y = visits(3000)
    fitted = Classifier(crosses=["site:ad"], l2=1.0, bits=20).fit(X, y)
    index, field = fitted.inspect(X), next(each for each in fitted.model_.plan.encoder.fields if each.name == "size")
    for name, values, slack in (
        ("city=city1", X.city == "city1", 1e-9),
        ("size (scaled)", X["size"] / field.scale, 0.02),
    ):
        (feature,) = index.find(name)
        assert feature.effect == pytest.approx(abs(feature.weight) * abs(values - values.mean()).mean(), rel=slack)
    weights = {feature.name: feature.weight for feature in index.find("*", 10**6)}
    importances = {column.name: column.importance for column in index.columns}
    assert importances["ad × site"] == pytest.approx(("ad=" + X.ad + " × site=" + X.site).map(weights).std(ddof=0))
    assert importances["size"] == pytest.approx(fitted.shape("size", X["size"]).std(), rel=1e-5)


def brute_force(lines, bits, crossed):
    """Each name's slot, sign and count, from the model format alone."""
    found = Counter()
    for line in lines:
        sections = [section.split() for section in line.split("|")[1:]]
        keys = {
            space: [(f"{space}^{each}", mix(murmur(each, murmur(space)))) for each in rest] for space, *rest in sections
        }
        pairs = [(f"{a} × {b}", mix((i + j) % 2**64)) for a, i in keys["item"] for b, j in keys["user"]] * crossed
        found.update((name, key % 2**bits, -1 if key >> 63 else 1) for name, key in sum(keys.values(), pairs))
    return found


def crowd(count, classes=2):
    random = np.random.default_rng(0)
    draws = zip(random.integers(classes, size=count), *random.zipf(1.3, (3, count)) % 900, strict=True)
    return [f"{y + 1} |user u{a} v{b} |item i{c % 9}" for y, a, b, c in draws]


@pytest.mark.parametrize("classes", [2, 3])
def test_at_8_bits_every_colliding_name_is_listed(cli, classes):
    lines, outputs = crowd(1500, classes), 1 if classes == 2 else classes
    Classifier(bits=8, crosses=["user:item"], solver="online").fit(write("d.vw", lines)).save("m.hl")
    expected = defaultdict(set)
    for (name, slot, sign), count in brute_force(lines, 8, crossed=True).items():
        for output in range(outputs):
            expected[slot + output].add((name, sign, count))
    index = hashlearn.load("m.hl").inspect("d.vw")
    for slot, names in expected.items():
        assert {(each.name, each.sign, each.count) for each in index.slot(slot)} == names
    for feature in cli.json("inspect", "m.hl", "d.vw", "--top", 50)["features"]:
        assert {feature["name"], *feature["shares"]} == {name for name, _, _ in expected[feature["slot"]]}
    listed = cli.json("inspect", "m.hl", "d.vw", "--slot", 7)["features"]
    assert {each["name"] for each in listed} == {name for name, _, _ in expected[7]}


def test_the_share_of_occurrences_that_collide_is_counted(cli):
    lines = crowd(800)
    found = brute_force(lines, 11, crossed=False)
    sharing = Counter(slot for _, slot, _ in found)
    cli("train", write("d.vw", lines), "-o", "m.hl", "--bits", 11, "--solver", "online")
    load = hashlearn.load("m.hl").inspect("d.vw").load
    assert (load.distinct_features, load.load) == (len(found), len(sharing) / 2**11)
    assert load.colliding_share == sum(n for (_, slot, _), n in found.items() if sharing[slot] > 1) / found.total()


@pytest.fixture
def a_piece_for_each_file(monkeypatch):
    """The limits act between pieces, so where they are scaled down the pieces must be too."""
    monkeypatch.setattr("hashlearn.read.small_files._SMALL_BYTES", 0)


@pytest.mark.usefixtures("a_piece_for_each_file")
def test_too_many_names_are_sampled_and_answers_stay_exact(cli, monkeypatch):
    lines = crowd(6000) + [f"{1 + k % 2} |user u{k % 700} {'late' * (k % 2)} |item i1" for k in range(3000)]
    paths = [write(f"{first:04}.vw", lines[first : first + 100]) for first in range(0, len(lines), 100)]
    model = Classifier(bits=12, crosses=["user:item"], solver="online").fit(paths).model_
    whole = model.inspect(paths)
    model.export("whole.csv", paths)
    monkeypatch.setattr(census, "MOST_NAMES", 2000)
    bounded = model.inspect(paths)
    assert (whole.complete, bounded.complete, len(bounded) <= 2000 < len(whole) / 2) == (True, False, True)
    assert "user^late" in [feature.name for feature in bounded.top(3)]
    assert bounded.top(3) == whole.top(3)
    assert bounded.slot(5) == whole.slot(5)
    assert bounded.load.distinct_features == pytest.approx(len(whole), rel=0.03)
    assert [column.importance for column in bounded.columns] == [column.importance for column in whole.columns]
    rare = min({each.name for each in whole.find("*", 10**6)} - set(map(bounded.entries.names.at, range(len(bounded)))))
    assert bounded.find(rare) == whole.find(rare) != []
    model.export("bounded.csv", paths)
    assert sorted(Path("bounded.csv").read_text().splitlines()) == sorted(Path("whole.csv").read_text().splitlines())


@pytest.mark.usefixtures("a_piece_for_each_file")
def test_long_names_are_bounded_too(cli, monkeypatch):
    paths = [write(f"{k}.vw", [f"{row % 2} |a {k}-{row}-{'x' * 2000}" for row in range(20)]) for k in range(30)]
    model = Classifier(bits=16, solver="online").fit(paths).model_
    monkeypatch.setattr(census, "MOST_NAME_BYTES", 50_000)
    index = model.inspect(paths)
    assert (index.complete, len(index.entries.text) < 75_000, len(index.top(1)[0].name)) == (False, True, 1000)


def names_in(explanation):
    return {part.name for part in explanation.contributions} - {"(intercept)"}


def test_the_names_of_a_tables_features():
    row = {"Site": "a.example", "gap": None, "tags": ["p", "q"], "note": "Tea,  GIN é", "n": None}
    row["when"] = datetime.datetime(2024, 3, 5, 9)
    other = row | {"gap": "x", "n": 1}
    fitted = Classifier(text="note", ngrams=2, solver="online", bits=16).fit([row, other], [0, 1])
    dates = [".year=2024", ".month=3", ".day=5", "=2024-03", "=2024-03-05", ".weekday=Tue", ".hour=9", "=Tue 09h"]
    assert names_in(fitted.explain(row)) == {
        *("Site=a.example", "gap=(missing)", "n=(missing)", "tags=p", "tags=q"),
        *(f"note:{each}" for each in ("tea", ",", "gin", "é", "tea,", ", gin", "gin é")),
        *(f"when{each}" for each in dates),
    }
    fitted = Classifier(char_ngrams=3, solver="online", bits=16).fit(["añb!", ""], [0, 1])
    assert names_in(fitted.explain("añb!")) == {
        f"text:{each}" for each in ("añb", "!", "[ añ]", "[añb]", "[ñb ]", "[ ! ]")
    }
    assert names_in(fitted.explain("")) == {"text=(missing)"}


def test_the_names_of_written_features(cli):
    model = hashlearn.load(train(cli, shop_rows(30), "--cross", "user:user:item"))
    found = names_in(model.explain("|user a b:2 |item colour:red | :0 :3 é"))
    crosses = {f"item^colour:red × user^{one} × user^{other}" for one, other in ("aa", "ab", "bb")}
    assert found == {"user^a", "user^b", "item^colour:red", "[1]", "é", *crosses}
    model = Classifier(solver="online", bits=8).fit(write("d.svm", ["1 3:1 99999999999:2", "0 700:1"])).model_
    assert {feature.name for feature in model.inspect("d.svm").top()} == {"3", "99999999999", "700"}


@pytest.mark.parametrize(("centre", "spread"), [(0, 1), (1990, 20), (-47.6, 0.01), (1e9, 1e5), (0, 1e-5)])
def test_a_bin_is_named_by_the_values_that_fall_into_it(centre, spread):
    values = centre + spread * np.random.default_rng(0).standard_t(3, 400)
    X = pd.DataFrame({"x": values.round() if spread > 1 else values})
    bins = Regressor(solver="online", bits=20).fit(X, values).inspect(X).find("x∈*", 1000)
    assert sum(feature.count for feature in bins) == 2 * len(X)
    for feature in bins:
        opening, low, high, closing = re.fullmatch(r"x∈(.)(.*),(.*)(.)", feature.name).groups()
        sides = {"[)": "left", "(]": "right", "()": "neither"}[opening + closing]
        assert X.x.between(float(low), float(high), sides).sum() == feature.count, feature.name


def test_every_format_gives_the_same_index(cli):
    X, y = visits(400)
    X = X.assign(y=y, size=X["size"].round(1).where(X.city != "city0"))
    X.to_csv("d.csv", index=False)
    X.astype({"site": "category"}).to_parquet("d.parquet")
    X.to_json("d.jsonl", orient="records", lines=True)
    model = Classifier(crosses=["all"], solver="online", bits=18).fit(X, "y").model_
    found = [model.inspect(each).top(10**6) for each in (X, X.to_dict("records"), "d.csv", "d.parquet", "d.jsonl")]
    assert all(each == found[0] for each in found)


def test_bad_rows_are_refused_or_left_out(cli):
    model = train(cli, shop_rows(50))
    data = write("bad.vw", ["1 |user a", "1 |user b c:1e99", "|user a"])
    assert "bad.vw, line 2" in cli.error("inspect", model, data)
    found = cli.json("inspect", model, data, "--skip-bad-rows")
    assert (found["rows"], found["skipped_rows"]) == (2, 1)
    assert [(each["name"], each["count"]) for each in found["features"]] == [("user^a", 2)]
    assert "line 2: this row is bad" in cli.error("explain", model, data, "--row", 2, "--skip-bad-rows")


def test_names_are_saved_only_when_asked_and_survive_resuming(cli):
    first, second = shop_rows(300), [line.replace("u1", "new") for line in shop_rows(200, seed=1)]
    assert b"user" not in Path(train(cli, first, name="plain")).read_bytes()
    assert "--save-names" in cli.error("inspect", "plain.hl", "--name", "user^u1")
    named = train(cli, first, "--save-names")
    assert cli.json("inspect", named) == cli.json("inspect", "plain.hl", "m.vw")
    assert cli.predictions(named, "m.vw") == cli.predictions("plain.hl", "m.vw")
    cli("train", write("more.vw", second), "--resume", named, "-o", "both.hl", "--save-names")
    assert cli.json("inspect", "both.hl")["features"] == cli.json("inspect", "both.hl", "m.vw", "more.vw")["features"]
    cli("train", "more.vw", "--resume", named, "-o", "dropped.hl")
    assert b"user" not in Path("dropped.hl").read_bytes()
    assert "--save-every" in cli.error("train", "m.vw", "-o", "x.hl", "--save-names", "--save-every", 9)
    assert "--kernel" in cli.error("train", "m.vw", "-o", "x.hl", "--save-names", "--kernel", "linear")


def test_saved_names_count_earlier_rows_that_had_no_features(cli):
    bare = train(cli, ["1 |", "-1 |"], "--save-names")
    cli("train", write("more.vw", ["1 |a x", "-1 |a y"]), "--resume", bare, "-o", "both.hl", "--save-names")
    assert hashlearn.load("both.hl").inspect().rows == 4


def test_an_estimator_keeps_names_too(tmp_path):
    X, y = visits(300)
    fitted = Classifier(save_names=True, bits=16).partial_fit(X[:200], y[:200]).partial_fit(X[200:], y[200:])
    fitted.save(tmp_path / "m.hl")
    model = hashlearn.load(tmp_path / "m.hl")
    assert model.inspect().top() == fitted.inspect().top() == fitted.inspect(X).top()
    assert model.inspect().top(1)[0].name in model._repr_html_()
    assert "hashlearn model" in fitted._repr_mimebundle_()["text/html"]
    model.kept_names[1]["names_edges"] = model.kept_names[1]["names_edges"] * 1000
    with pytest.raises(InputError, match="malformed"):
        model.inspect()


@pytest.mark.slow
def test_data_may_come_through_a_pipe(cli):
    model = train(cli, shop_rows(200))
    for command, *options in ("inspect", "--json"), ("export", "-o", "piped.csv"):
        out, err = (child := start(command, model, "-", *options)).communicate(Path("m.vw").read_bytes())
        assert child.returncode == 0, err
        assert command != "inspect" or out.decode() == cli("inspect", model, "m.vw", "--json")
    cli("export", model, "m.vw", "-o", "filed.csv")
    assert Path("piped.csv").read_bytes() == Path("filed.csv").read_bytes()


@pytest.mark.parametrize("load", [0.002, 0.1, 0.5, 0.9])
@pytest.mark.parametrize(("solver", "classes"), [("online", 2), ("lbfgs", 2), ("online", 5)])
def test_the_estimate_of_distinct_features_is_within_5_percent(cli, load, solver, classes):
    count = round(-math.log(1 - load) * 2**16 / (1 if classes == 2 else classes))
    lines = [f"{k % classes} |a " + " ".join(f"w{each}" for each in range(k, count, 25)) for k in range(25)]
    options = ("--passes", 1, "--l2", 1) * (solver == "lbfgs") + ("--task", "multiclass") * (classes > 2)
    summary = cli.json("train", write("d.vw", lines), "-o", "m.hl", "--bits", 16, "--solver", solver, *options)
    table = cli.json("inspect", "m.hl")["table"]
    assert table["distinct_features"] == pytest.approx(count, rel=0.05)
    assert ("crowded" in summary) == table["crowded"] == (load >= 0.5)
    assert load < 0.5 or f"--bits {table['advised_bits']} is advised" in summary["crowded"]


def test_the_estimate_holds_where_classes_leave_slots_unused(cli):
    lines = [f"{k % 30} |a key{k % 30}:50 w{k} v{k}" for k in range(4000)]
    table = hashlearn.load(
        train(cli, lines, "--update", "perceptron", "--task", "multiclass", "--bits", 20)
    ).table_load()
    cli("export", "m.hl", "m.vw", "-o", "weights.parquet")
    used = pd.read_parquet("weights.parquet").query("weight != 0").name.unique()
    assert table.load < 0.2 * 30 * table.distinct_features / 2**20
    assert table.distinct_features == pytest.approx(len(used), rel=0.25)


@pytest.mark.parametrize("half", [300, 500])
def test_indices_that_fit_the_table_are_not_called_crowded(cli, half):
    lines = [f"{k % 2} {k}:1 {k + half}:1" for k in range(half)]
    assert "crowded" not in cli.json("train", write("d.svm", lines), "-o", "m.hl", *ONLINE, "--bits", 10)
    table = hashlearn.load("m.hl").table_load()
    assert (table.distinct_features, table.colliding_share, table.advised_bits) == (2 * half, 0, 10)
    assert "crowded" in cli.json("train", "d.svm", *ONLINE, "--bits", 8)


@pytest.mark.slow
def test_the_advised_bits_lose_little_against_four_more(cli):
    from hashlearn.synthetic.click_log import as_vw_text, clicks

    for name, seed in ("train.vw", 1), ("test.vw", 2):
        Path(name).write_bytes(b"".join(map(as_vw_text, clicks(4000, seed))))

    def loss(bits):
        return cli.json("train", "train.vw", "--test", "test.vw", "-o", "m.hl", "--l2", 30, "--bits", bits)["log_loss"]

    crowded, advised = loss(13), hashlearn.load("m.hl").table_load().advised_bits
    assert loss(advised) < 1.002 * loss(advised + 4) < crowded


def test_the_features_of_a_vw_model_of_many_classes_are_estimated_from_its_table(cli):
    lines = [f"{row % 5 + 1} | f{row % 6000}\n" for row in range(30_000)]
    Path("t.vw").write_text("".join(lines))
    cli("vw", "t.vw", "--oaa", 5, "-b", 16, "-f", "m.hl", "--quiet")
    load = hashlearn.load("m.hl").table_load()
    assert load.distinct_features == pytest.approx(6000, rel=0.05)
    assert load.colliding_share == pytest.approx(1 - np.exp(-6000 * 8 / 2**16), abs=0.03)
