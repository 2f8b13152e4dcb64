import random
import re

import numpy as np
import pytest
import scipy.sparse
from reading_tools import Row, model_bytes, mutations, sparse_rows, unpacked, write
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

import hashlearn
from hashlearn.errors import InputError
from hashlearn.read import chunks
from hashlearn.read.memory import InMemory
from hashlearn.read.table import Needs
from hashlearn.settings import Reading

pytestmark = pytest.mark.usefixtures("cli")


def as_rows(matrix, labels):
    matrix = scipy.sparse.csr_matrix(matrix, dtype=np.float32)
    matrix.eliminate_zeros()
    pairs = (list(zip(row.indices.tolist(), row.data.tolist(), strict=True)) for row in matrix)
    return list(map(Row, labels.tolist(), pairs))


def random_matrix():
    draws = np.random.default_rng(0)
    return draws.normal(size=(200, 30)) * (draws.random((200, 30)) < 0.1), draws.integers(0, 2, 200).astype(float)


@pytest.mark.parametrize(
    ("line", "row"),
    [
        ("+1 3:2.5 0:-1", Row(1, [(3, 2.5), (0, -1)])),
        ("# note: a|b\n\n-1 qid:7 1:1\t 2:0 # 5:5\r\n", Row(-1, [(1, 1)])),
        ("2 1:1#note", Row(2, [(1, 1)])),
        ("1 ", Row(1, [])),
        (" 2:3.5", Row(None, [(2, 3.5)])),
    ],
)
def test_lines_are_read_as_meant(line, row):
    assert sparse_rows(write("a.svm", line)) == [row]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        *((f"{label} 1:1", f"the label '{label}'") for label in ("spam", "1,0", "nan", "inf")),
        *((f"1 {token}", f"'{token}' is not of the form") for token in ("a:1", "-1:1", "1.5:1", ":1", "3", "1:2:3")),
        (f"1 {2**64}:1", "is not of the form"),
        *((f"1 2:{value} 3:1", f"the value in '2:{value}'") for value in ("", "nan", "inf", "1e39", "9,5", "x")),
        ("1 1:1\r2:1", "control character"),
    ],
)
def test_bad_lines_are_refused_or_skipped_whole(line, cause):
    write("a.svm", f"# comment\n1 1:1\n{line}\n0 2:2\n")
    with pytest.raises(InputError, match=r"a\.svm, line 3: .*" + re.escape(cause)):
        sparse_rows("a.svm")
    assert sparse_rows("a.svm", skip_bad_rows=True) == [Row(1, [(1, 1)]), None, Row(0, [(2, 2)])]


@pytest.mark.parametrize("chunk_bytes", [50, 1 << 20])
def test_what_scikit_learn_writes(monkeypatch, chunk_bytes):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", chunk_bytes)
    matrix, labels = random_matrix()
    dump_svmlight_file(matrix, labels, "a.txt", comment="made for a test", query_id=np.arange(200))
    assert sparse_rows("a.txt") == as_rows(matrix, labels)


@pytest.mark.parametrize("form", [np.array, np.asfortranarray, np.float32, scipy.sparse.csr_matrix])
def test_matrices_give_the_same_rows(form):
    matrix, labels = random_matrix()
    pieces = InMemory(form(matrix), Reading(), labels).pieces(Needs(), 1)
    assert unpacked(piece.parse() for piece in pieces) == as_rows(matrix, labels)


def test_a_matrix_with_a_gap_is_refused():
    matrix, labels = random_matrix()
    matrix[41, 3] = np.nan
    with pytest.raises(InputError, match="X, row 42: a value is NaN"):
        hashlearn.Classifier(solver="online", bits=16).fit(matrix, labels)


def test_one_row_equals_the_batch(cli):
    matrix, labels = random_matrix()
    dump_svmlight_file(matrix, labels, "a.svm")
    model_bytes(cli, "a.svm")
    model, batch = hashlearn.load("m.hl"), [float(row["probability"]) for row in cli.predictions("m.hl", "a.svm")]
    assert list(map(model.predict_one, matrix)) == pytest.approx(batch, abs=1e-6)
    assert [model.predict_one(dict(enumerate(row))) for row in matrix] == pytest.approx(batch, abs=1e-6)
    with pytest.raises(InputError, match="not a number"):
        model.predict_one({1: "tea"})


def test_a_damaged_line_never_changes_its_neighbours():
    damaged = list(mutations(b"1 qid:2 3:1.5 44:-2e3 # x", b"#: \t\r019.e-\0\xff", random.Random(0), 3000))
    rows = sparse_rows(write("a.svm", b"".join(each + b"\n77 8:8\n" for each in damaged)), skip_bad_rows=True)
    assert rows.count(Row(77, [(8, 8)])) == len(damaged)


def test_the_published_inputs_of_scikit_learn(real_data):
    folder = real_data / "svmlight-format"
    valid = folder / "svmlight_classification.txt"
    assert sparse_rows(valid) == as_rows(*load_svmlight_file(valid, zero_based=True))
    assert [index for index, _ in sparse_rows(folder / "svmlight_invalid_order.txt")[0].features] == [5, 2, 15]
    for name, line in ("svmlight_invalid.txt", 1), ("svmlight_multilabel.txt", 2):
        with pytest.raises(InputError, match=f"line {line}: the label"):
            sparse_rows(folder / name)
