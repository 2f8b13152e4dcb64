"""Spellings of labels and weights that must not change the model, in any format."""

import numpy as np
import pandas as pd
import pytest
from reading_tools import model_bytes, write

import hashlearn

FORMATS = {
    "vw": ("", "{label} |u w{word}\n", ()),
    "svm": ("", "{label} {word}:1\n", ()),
    "csv": ("y,u\n", "{label},w{word}\n", ("--label", "y")),
    "jsonl": ("", '{{"y": {label}, "u": "w{word}"}}\n', ("--label", "y")),
}


def learned(cli, suffix, labels):
    header, line, options = FORMATS[suffix]
    lines = (line.format(label=label, word=at % 2) for at, label in enumerate(labels * 50))
    model_bytes(cli, write(f"a.{suffix}", header + "".join(lines)), *options)
    return [float(row["probability"]) for row in cli.predictions("m.hl", f"a.{suffix}")]


@pytest.mark.parametrize("suffix", FORMATS)
def test_zero_and_minus_one_are_the_same_label(cli, suffix):
    probabilities = learned(cli, suffix, ["1", "0"])
    assert probabilities == learned(cli, suffix, ["1", "-1"]) == learned(cli, suffix, ["1.0", "0.0"])
    assert probabilities[1] < 0.1 < 0.9 < probabilities[0]


def test_a_weight_of_one_is_no_weight_whatever_its_type():
    def table(ones):
        frame = pd.DataFrame({"drink": ["tea", "gin"]} | ({"w": ones} if ones else {}))
        return hashlearn.Classifier(solver="online", bits=16, weight=ones and "w").fit(frame, [1, 0]).model_.table

    for ones in [1, 1], [1.0, 1.0], ["1", "1"]:
        np.testing.assert_array_equal(table(ones), table(None))
