"""`predict_one` has kernels of its own, which must agree with the scoring of batches."""

import numpy as np
import pandas as pd
import pytest

import hashlearn
from hashlearn.model.one_line import ROOM

TEXTS = ["Win CASH now, now!", "(lunch) at noon?", "", None, "Привет, мир 你好", "a\0b", " cash ", "noon " * ROOM]


@pytest.mark.parametrize("options", [{}, {"solver": "online", "ngrams": 2, "char_ngrams": 4}])
def test_text_beside_other_columns(options):
    random = np.random.default_rng(0)
    columns = {name: [TEXTS[at] for at in random.integers(7, size=200)] for name in ("title", "body")}
    X = pd.DataFrame(columns | {"age": random.integers(50, size=200), "base": random.normal(size=200)})
    y = X["title"].str.len().fillna(0) + X["body"].str.len().fillna(0)
    fitted = hashlearn.Regressor(text=["title", "body"], offset="base", **options).fit(X, y)
    rows = [{"title": title, "body": body, "age": 3, "base": 0.5} for title in TEXTS for body in TEXTS]
    assert [fitted.predict_one(row) for row in rows] == pytest.approx(fitted.predict(rows), rel=1e-6)


def test_lines_of_vw_text(tmp_path):
    lines = ["1 2 0.5 'tag|a x y:2 |b:3 z", "2 |a x:-1", "3 | é url:a:b", "4 |", "5 |a " + "x " * ROOM, "6 |b z"]
    (path := tmp_path / "rows.vw").write_text("\n".join(lines))
    fitted = hashlearn.Regressor(solver="online", bits=12).fit(path)
    assert [fitted.predict_one(line) for line in lines] == pytest.approx(fitted.predict(path), rel=1e-6)
    for bad in "", "1 |a x\n1 |a y", "1 |a x:1e99", {"a": {"x": None}}:
        with pytest.raises(hashlearn.InputError):
            fitted.predict_one(bad)


def test_rows_of_a_matrix():
    X = np.random.default_rng(0).normal(size=(60, 5)).round() / 3
    fitted = hashlearn.Classifier(solver="online", bits=12).fit(X, X[:, :3].argmax(axis=1))
    for row, expected in zip(X, fitted.predict_proba(X), strict=True):
        for spelling in row, list(row), dict(enumerate(row)), {str(at): str(value) for at, value in enumerate(row)}:
            assert list(fitted.predict_one(spelling).values()) == pytest.approx(expected, rel=1e-6)
    for bad in {-1: 1.0}, {0.5: 1.0}, [np.nan], [1e39], X:
        with pytest.raises(hashlearn.InputError):
            fitted.predict_one(bad)
