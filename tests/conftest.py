import csv
import io
import json
import os
from pathlib import Path

import pytest
from hypothesis import settings

from hashlearn.cli.main import run

os.environ["SCIPY_ARRAY_API"] = "1"  # or scikit-learn leaves out one of its estimator checks
settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")

REAL_DATA = Path(os.environ.get("HASHLEARN_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets. They are not ours to ship, so tests that need them say when they are absent."""
    if not REAL_DATA.is_dir():
        pytest.skip("the public data sets are absent; set HASHLEARN_DATA to their folder")
    return REAL_DATA


class Command:
    """Runs `hashlearn` in this process, in a folder of its own."""

    def __init__(self, capture):
        self._capture = capture

    def run(self, *arguments):
        status = run([str(each) for each in arguments])
        out, err = self._capture.readouterr()
        return status, out, err

    def __call__(self, *arguments):
        status, out, err = self.run(*arguments)
        assert status == 0, err
        return out

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json"))

    def predictions(self, *arguments):
        return list(csv.DictReader(io.StringIO(self("predict", *arguments), newline="")))

    def error(self, *arguments):
        """The message of a run that must be refused."""
        status, _, err = self.run(*arguments, "--quiet")
        assert status == 2, err
        return err


@pytest.fixture
def cli(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    return Command(capfd)
