"""The report, as a browser sees it; and hostile names, wherever they are shown."""

import os
import shutil
import subprocess
import sys
from collections import Counter
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from sklearn import metrics
from toys import shop_rows, train, write

import hashlearn
from hashlearn.explain.report import gathering, plots

HOSTILE = ["<script>alert(1)</script>", r"$\frac{a$", "[bold red]x[/]", "a\x1b[31mred", "\u202eabc", "שלום"]
SHOWN = [*HOSTILE[:3], r"a\x1b[31mred", r"\u202eabc", "שלום"]
_OFF_THE_NETWORK = "quic", "background-networking", "component-update", "sync"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.links = Counter(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1
        self.links += [value for name, value in attributes if name.endswith(("src", "href"))]

    def handle_data(self, data):
        self.texts.append((self.lasttag, data))

    def within(self, tag):
        return [text for last, text in self.texts if last == tag]


def hostile_table(task):
    random = np.random.default_rng(0)
    which, size = random.integers(len(HOSTILE), size=600), random.normal(size=600)
    noisy = which + size + random.normal(size=600)
    y = {
        "binary": np.where(noisy > 2.5, HOSTILE[0], "-"),
        "multiclass": np.array(HOSTILE)[which * (np.arange(600) % 9 > 0)],
        "regression": noisy,
    }
    return pd.DataFrame({"kind": np.array(HOSTILE)[which], "$<b>size$": size, "y": y[task]})


def in_chromium(path):
    """The page as it stands once loaded, and a picture of it."""
    browser = shutil.which("chromium")
    assert browser, "this test needs Chromium: apt-get install chromium"
    flags = ["--headless", "--disable-gpu", "--no-first-run", *(f"--disable-{each}" for each in _OFF_THE_NETWORK)]
    flags += ["--no-sandbox"] * (os.geteuid() == 0) + [f"--user-data-dir={Path('profile').resolve()}"]
    flags += ["--window-size=1240,900", "--screenshot=shot.png", "--dump-dom"]
    ran = subprocess.run([browser, *flags, Path(path).resolve().as_uri()], capture_output=True, check=True, timeout=120)
    return Page(ran.stdout.decode()), imread("shot.png")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "cards"),
    [
        ("binary", {"ROC", "Precision and recall", "Top features"}),
        ("multiclass", {"Confusion matrix", "Each class"}),
        ("regression", {"Residuals", "Top features"}),
    ],
)
def test_chromium_shows_the_report_and_names_stay_text(cli, task, cards):
    hostile_table(task).to_csv("d.csv", index=False)
    cli("train", "d.csv", "--label", "y", "-o", "m.hl", "--l2", 1, "--bits", 16)
    assert cli.json("report", "m.hl", "d.csv") == cli.json("eval", "m.hl", "d.csv") | {"report": "report.html"}
    page, picture = in_chromium("report.html")
    assert cards | {"Learning curve", "Calibration"} <= set(page.within("h3"))
    assert {"Numeric columns", "Collisions", "Settings"} <= set(page.within("h2"))
    assert (page.tags["script"], page.tags["svg"]) == (0, 5 + (task == "multiclass"))
    assert all(link.startswith("#") for link in page.links)
    assert {"$<b>size$", *(f"kind={name}" for name in SHOWN[:2] + SHOWN[3:])} <= set(page.within("bdi"))
    assert task != "multiclass" or set(SHOWN) <= set(page.within("text"))
    assert not {"\x1b", "\u202e"} & set(Path("report.html").read_text())
    blue = abs(picture[300:550, :, :3] - np.array([0x25, 0x63, 0xC9]) / 255).max(axis=2) < 0.05
    assert blue.sum() > 200  # the plots were drawn


def test_names_stay_text_in_the_terminal_and_the_notebook(cli):
    hostile_table("multiclass").to_csv("d.csv", index=False)
    cli("train", "d.csv", "--label", "y", "-o", "m.hl", "--solver", "online", "--bits", 6, "--save-names")
    explained = "".join(cli("explain", "m.hl", "d.csv", "--row", row) for row in range(1, 30))
    for shown in cli("inspect", "m.hl", "--top", 99), explained:
        assert all(f"kind={name}" in shown for name in SHOWN)
        assert not {"\x1b", "\u202e"} & set(shown)
    assert set(Page(hashlearn.load("m.hl")._repr_html_()).tags) == {"table", "caption", "b", "tr", "th", "td", "bdi"}


def test_a_missing_extra_is_named(cli, monkeypatch):
    model = train(cli, shop_rows(20))
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "pip install 'hashlearn[plot]'" in cli.error("report", model, "m.vw")


def test_the_plots_are_drawn_from_the_right_numbers(monkeypatch):
    X, drawn, weights = hostile_table("regression"), {}, 1.0 + np.arange(600) % 3
    y = np.where(X.pop("y") > 2, "yes", "no")
    for name in "roc", "confusion", "learning_curve":
        monkeypatch.setattr(plots, name, lambda *numbers, name=name: drawn.update({name: numbers}) or "")
    fitted = hashlearn.Classifier(solver="online", bits=16).fit(X, y)
    report = fitted.report(X, y, sample_weight=weights)
    found, mistaken = (np.append(0, each / each[-1]) for each in plots._found_so_far(*drawn["roc"]))
    auc = metrics.roc_auc_score(y, fitted.decision_function(X), sample_weight=weights)
    assert [np.trapezoid(found, mistaken), report.metrics["auc"]] == pytest.approx([auc, auc], abs=1e-3)
    curve = drawn["learning_curve"][0]["mean so far"]
    assert curve[-1] == pytest.approx([600, fitted.report_["log_loss"]])
    assert dict(curve)[64] == pytest.approx(_progressive_loss(fitted, X[:64], y[:64]))

    by_column = hashlearn.Classifier(solver="online", bits=16).fit(X.assign(y=y), "y")
    assert by_column.report(X, y, sample_weight=weights).metrics == report.metrics

    monkeypatch.setattr(gathering, "_SAMPLE_CELLS", 600)
    y = np.digitize(X["$<b>size$"] + np.arange(600) % 2, [0, 1])
    assert "a sample of" in fitted.fit(X, y).model_.report(X, y).html
    np.testing.assert_array_equal(drawn["confusion"][0], metrics.confusion_matrix(y, fitted.predict(X)))


def _progressive_loss(fitted, X, y):
    """Of a fresh model with the same Plan."""
    plan, fresh = fitted.model_.plan, hashlearn.Classifier()
    fresh.model_ = hashlearn.Model(plan, list(fitted.model_.names), plan.fresh_state(2))
    return fresh.partial_fit(X, y).report_["log_loss"]


@pytest.mark.parametrize(
    ("command", "lines"),
    [
        (("train", "--update", "perceptron", "--task", "multiclass"), [f"{k % 3} |a w{k % 4}" for k in range(40)]),
        (("train", "--kernel", "linear", "--update", "perceptron"), shop_rows(40)),
        (("train", "--solver", "online", "--bits", 12), ["1 |a x"]),
        (("train", "--solver", "online", "--bits", 12, "--task", "regression"), ["3 |", "3 |a x"]),
        (("vw", "--loss_function", "logistic"), shop_rows(40)),
    ],
    ids=["perceptron", "kernel", "one row", "constant", "vw"],
)
@pytest.mark.filterwarnings("error")
def test_other_models_and_odd_data_get_a_report(cli, command, lines):
    is_vw = command[0] == "vw"
    cli(*command, *["-d"] * is_vw, write("d.vw", lines), "-f" if is_vw else "-o", "m.hl")
    cli("report", "m.hl", "d.vw")
    page = Page(Path("report.html").read_text())
    assert "Calibration" in page.within("h3")
    assert ("Collisions" in page.within("h2")) == ("--kernel" not in command)
    assert "nan" not in " ".join(page.within("b") + page.within("span")).lower().split()
