"""Small files are read in runs, which must change neither the rows nor the messages."""

import gzip

import numpy as np
import pytest

import hashlearn


def write(folder, suffix, texts):
    folder.mkdir()
    for number, text in enumerate(texts):
        (folder / f"{number:03}.{suffix}").write_bytes(text)
    return folder


def fitted(*data):
    return hashlearn.Regressor(solver="online", bits=12).fit(*data)


def test_unlike_tables_in_a_run(tmp_path):
    texts = [b"y,x,c\n1,2.5,a\n", b"y,x,c\n2,3,b", b"y,x,c\n", b"c,y,x\nb,3,4\n", b"c;y;x\na;4;1,5\n"]
    texts += [
        b"c;y;x\nb;5;2.125\n",
        b'y,x,c\n6,1,"a,b"\n',
        gzip.compress(b"y,x,c\n7,1,a\n"),
        b"",
        b"y,x,c\r\n8,2,a\r\n",
    ]
    folder = write(tmp_path / "parts", "csv", texts)
    whole = b'y,x,c\n1,2.5,a\n2,3,b\n3,4,b\n4,1.5,a\n5,2.125,b\n6,1,"a,b"\n7,1,a\n8,2,a\n'
    whole = write(tmp_path / "whole", "csv", [whole])
    assert np.array_equal(fitted(folder, "y").predict(folder), fitted(whole, "y").predict(whole))


def test_unlike_lines_in_a_run(tmp_path):
    texts = [b"1 |a x\n", b"2 |a y", b"3 |a z\n", b"\xef\xbb\xbf4 |a x\n", gzip.compress(b"5 |a y\n"), b"6 |a z\n"]
    folder = write(tmp_path / "parts", "vw", texts)
    whole = write(tmp_path / "whole", "vw", [b"1 |a x\n2 |a y\n3 |a z\n4 |a x\n5 |a y\n6 |a z\n"])
    assert np.array_equal(fitted(folder).predict(folder), fitted(whole).predict(whole))


@pytest.mark.parametrize(
    ("suffix", "good", "bad", "label"),
    [("vw", b"1 |a x\n2 |a y\n", b"1 |a x:\n", None), ("csv", b"y,x\n1,2\n", b"1,2,3\n", "y")],
)
def test_a_bad_row_is_named_by_its_own_file_and_line(tmp_path, suffix, good, bad, label):
    with pytest.raises(hashlearn.InputError, match=rf"003\.{suffix}, line 3"):
        fitted(write(tmp_path / "parts", suffix, [good] * 3 + [good + bad, good]), label)
