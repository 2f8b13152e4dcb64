"""A few seeded cases of each fuzzer. `scripts/fuzz.py` runs them for as long as is asked."""

import importlib
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[2] / "scripts"))
fuzzing = importlib.import_module("fuzzing")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # absurd weights overflow
@pytest.mark.parametrize("target", fuzzing.TARGETS)
def test_no_case_ends_in_anything_but_a_result_or_a_clear_refusal(cli, target):
    check = fuzzing.prepare(target)
    for case in range(300 if target in ("vw", "vw-hashing", "libsvm", "words") else 25):
        fuzzing.run_case(check, 0, case)
