"""Files byte for byte as people publish them."""

import pytest
from reading_tools import QUICK

pytestmark = pytest.mark.slow


@pytest.fixture
def published(real_data):
    return real_data / "as-published"


def train(cli, path, *options):
    return cli.json("train", path, "-o", "m.hl", *options, *QUICK)


def test_adult(cli, published):
    options = "--no-header", "--label", "15"
    assert train(cli, published / "adult.test.gz", *options)["rows"] == 16_281
    report = train(cli, published / "adult.data.gz", *options)
    assert (report["rows"], report["classes"]) == (32_561, ["<=50K", ">50K"])
    assert {name for name, role in report["columns"].items() if role == "number"} == {"1", "3", "5", "11", "12", "13"}
    assert "line 2: the model does not know the label '<=50K.'" in cli.error(
        "eval", "m.hl", published / "adult.test.gz"
    )
    assert len(cli.predictions("m.hl", published / "adult.test.gz")) == 16_281


def test_sms_spam(cli, published):
    report = train(cli, published / "SMSSpamCollection", "--no-header", "--label", "1")
    assert (report["rows"], report["positive"], report["columns"]) == (5_574, "spam", {"2": "text"})


def test_bike_sharing(cli, published):
    report = train(cli, published / "hour.csv.gz", "--label", "cnt")
    assert (report["rows"], report["task"], report["columns"].pop("dteday")) == (17_379, "regression", "date")
    assert set(report["columns"].values()) == {"number"}


def test_open_bandit(cli, published):
    report = train(cli, published / "open-bandit-men.csv.gz", "--label", "click")
    roles = [report["columns"][name] for name in ("(unnamed)", "timestamp", "user_feature_0", "propensity_score")]
    assert (report["task"], roles) == ("binary", ["ignored", "date", "category", "number"])
