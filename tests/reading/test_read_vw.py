import gzip
import random
import re

import pytest
import vowpalwabbit
from reading_tools import QUICK, Row, model_bytes, murmur, mutations, parsed, refusal, single, sparse_rows, write

import hashlearn
from hashlearn.errors import InputError
from hashlearn.read import chunks
from hashlearn.read.table import Needs

pytestmark = pytest.mark.usefixtures("cli")


def feature(namespace, name, value=1.0, string=None):
    code = murmur(name, murmur(namespace))
    return (code if string is None else murmur(string, code)), single(value)


def nameless(namespace, number, value):
    return feature(namespace, number.to_bytes(8, "little"), value)


def reference(line):
    """The grammar, for well-formed lines."""
    header, *sections = line.rstrip("\r\n").split("|")
    fields, tag = header.split(), ""
    if fields and (fields[-1].startswith("'") or not header.endswith(" ")):
        tag = fields.pop().removeprefix("'")
    features = []
    for section in sections:
        head, *tokens = re.split("[ \t]", section)
        namespace, _, scale = head.partition(":")
        for number, token in enumerate(filter(None, tokens)):
            name, _, value = token.partition(":")
            if value[:1].isalpha():
                features.append(feature(namespace, name, string=value))
            else:
                amount = float(value or 1) * float(scale or 1)
                features.append(feature(namespace, name, amount) if name else nameless(namespace, number, amount))
    label, weight, offset = [*map(float, fields), *(None, 1.0, 0.0)[len(fields) :]]
    return Row(label, [each for each in features if each[1]], weight, offset, tag)


def random_lines(count):
    draws = random.Random(0)

    def section():
        values = "", "", f":{draws.uniform(-9, 9):.4g}", ":0", ":word", f":{draws.randint(1, 10**12)}"
        names = ("".join(draws.choices("abé_-.'#7\u00a0", k=draws.randint(1, 20))) for _ in range(draws.randint(0, 9)))
        tokens = (draws.choice([" ", " ", "\t", "  "]) + name + draws.choice(values) for name in names)
        return "|" + draws.choice(["", "a", "ad", "user:0.5"]) + "".join(tokens) + draws.choice(["", " "])

    headers = "", "1 ", "-1 2 ", "0.5 1 -3 ", "1 'id ", "-1 0 id", "'id "
    return [draws.choice(headers) + "".join(section() for _ in range(draws.randint(1, 4))) for _ in range(count)]


X, Y, Z = feature("a", "x"), feature("a", "y"), feature("b", "z")


@pytest.mark.parametrize(
    ("line", "row"),
    [
        ("1 2 0.5 'tg |a x", Row(1, [X], 2, 0.5, "tg")),
        ("1 2 0.5 tg|a x", Row(1, [X], 2, 0.5, "tg")),
        ("1|a x", Row(1, [X])),
        ("1 2|a x", Row(1, [X], tag="2")),
        ("'1|a x", Row(None, [X], tag="1")),
        ("1\t|a x", Row(1, [X])),
        ("1 0 |a x", Row(1, [X], 0)),
        ("|a x", Row(None, [X])),
        ("1 |", Row(1, [])),
        ("'save_NAME |", Row(None, [], tag="save_NAME")),
        ("\ufeff1 |a x\r", Row(1, [X])),
        ("\n  \n1 |a x\n\t\r\n", Row(1, [X])),
        ("1 |a x x |b z|a y", Row(1, [X, X, Z, Y])),
        ("1 || x", Row(1, [feature("", "x")])),
        ("1 |x:2 y:3", Row(1, [feature("x", "y", 6)])),
        ("1 |a:0 x c:d", Row(1, [feature("a", "c", string="d")])),
        ("1 |a x:0 y x:1e-50 x:1e-255", Row(1, [Y])),
        ("1 |a x:+3 x:.5 x:5. x:1e+2 x:1E2 x:0x10", Row(1, [feature("a", "x", v) for v in (3, 0.5, 5, 100, 100, 16)])),
        ("1 |a city:nancy y", Row(1, [feature("a", "city", string="nancy"), Y])),
        ("1 |a t:info y", Row(1, [feature("a", "t", string="info"), Y])),
        ("1 |a x:e5 y", Row(1, [feature("a", "x", string="e5"), Y])),
        ("1 |a x:foo|b z", Row(1, [feature("a", "x", string="foo"), Z])),
        ("1 |a u:http://a.example:80/ y", Row(1, [feature("a", "u", string="http://a.example:80/"), Y])),
        ("1 |a :2 :0 :3", Row(1, [nameless("a", 0, 2), nameless("a", 2, 3)])),
        (b"1 |a \xff\xfe", Row(1, [feature("a", b"\xff\xfe")])),
    ],
)
def test_lines_are_read_as_meant(line, row):
    assert sparse_rows(write("a.vw", line)) == [row]


REFUSED = [
    ("1 tg |a x", "the importance 'tg'"),
    ("1 2 tg |a x", "the base 'tg'"),
    ("1 2 3 4 |a x", "'4' is one field too many"),
    *((f"{label} |a x", f"the label '{label}'") for label in ("abc", "yes", "nan", "inf", "1abc", "1,2", "1e39")),
    *((f"1 {weight} |a x", f"the importance '{weight}'") for weight in ("-2", "nan")),
    ("id7\t1 |a x", "the label 'id7'"),
    ("7\t1 |a x", "a tab stands before"),
    ("1 x:2 y:3", "no '|'"),
    ("# comment", "no '|'"),
    *((f"1 |{head} x |b y", f"namespace '{head}'") for head in ("a:nan", "a:", "a:foo", ":2", "a:1:2")),
    *(
        (f"1 |a w x:{value} y |b z", f"the value in 'x:{value}'")
        for value in ("3abc", "1:2", "9,5", "nan", "inf", "-inf", "-", ".", "1e39", "1e256", "1e200")
    ),
    *((f"1 |a {rest}", "'x:' has no value") for rest in ("x: y", "x: 2", "y x:")),
    ("1 |a:1e30 x:1e30", "too large"),
    ("1 |a x\ry z", "control character"),
    ("1 |a x\0y", "control character"),
]


@pytest.mark.parametrize(("line", "cause"), REFUSED)
def test_bad_lines_are_refused_with_place_and_cause(line, cause):
    with pytest.raises(InputError, match=r"a\.vw, line 3: .*" + re.escape(cause)):
        sparse_rows(write("a.vw", f"1 |a x\n\n{line}\n-1 |a y\n"))


def test_skipping_bad_lines_equals_the_file_without_them(cli):
    good = [f"{row % 2} |a x{row % 7} |b n:{row}\n" for row in range(2 * len(REFUSED))]
    mixed = [line + REFUSED[at // 2][0] + "\n" if at % 2 else line for at, line in enumerate(good)]
    write("good.vw", "".join(good)), write("mixed.vw", "".join(mixed))
    options = "--skip-bad-rows", "--cross", "a:b"
    assert model_bytes(cli, "mixed.vw", *options) == model_bytes(cli, "good.vw", *options)
    assert cli.json("train", "mixed.vw", "-o", "m.hl", *options, *QUICK)["skipped_rows"] == len(REFUSED)


@pytest.mark.parametrize("chunk_bytes", [7, 200, 1 << 20])
def test_random_lines_match_the_reference_however_they_are_cut(monkeypatch, chunk_bytes):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", chunk_bytes)
    lines = random_lines(300)
    assert sparse_rows(write("a.vw", "\n".join(lines))) == list(map(reference, lines))
    with pytest.raises(InputError, match="line 301: the label"):
        sparse_rows(write("a.vw", "\r\n".join([*lines, "x |a b", *lines])))


def test_features_know_their_namespace_by_its_full_name():
    write("a.vw", "1 |ad x y:0 |app z | w\n1 |app x:1,5\n1 |ad |app x\n")
    (rows,) = parsed("a.vw", Needs(groups=True), skip_bad_rows=True)
    assert [rows.group_names[group] for group in rows.groups] == ["ad", "app", "default", "app"]


def test_a_damaged_line_never_changes_its_neighbours():
    line = b"1 2 'tag |a:2 x:1.5 y:word |b z"
    damaged = list(mutations(line, b"|: \t\r'0x.e-\0\xff", random.Random(0), 3000))
    rows = sparse_rows(write("a.vw", b"".join(each + b"\n7 'good |a x\n" for each in damaged)), skip_bad_rows=True)
    assert rows.count(Row(7, [X], tag="good")) == len(damaged)
    assert len(rows) == len(damaged) + sum(bool(each.strip()) for each in damaged)


def test_word_labels_are_refused(cli):
    assert "line 1: the label 'det'" in refusal(cli, write("a.vw", "det | the\nnoun | cat\n"))


def test_one_row_equals_the_batch(cli):
    lines = [f"{row % 2} |u id{row % 5} age:{row} |ad k:v{row % 3} | z:2" for row in range(60)]
    model_bytes(cli, write("a.vw", "\n".join(lines)), "--cross", "u:ad")
    model, batch = hashlearn.load("m.hl"), [float(row["probability"]) for row in cli.predictions("m.hl", "a.vw")]
    dicts = [{"u": {f"id{row % 5}": 1, "age": row}, "ad": {"k": f"v{row % 3}"}, "z": 2} for row in range(60)]
    assert list(map(model.predict_one, lines)) == pytest.approx(batch, abs=1e-6)
    assert list(map(model.predict_one, dicts)) == pytest.approx(batch, abs=1e-6)
    for bad in {"u": ["a b"]}, {"u": {"age": None}}, "|u a\n|u b", 5:
        with pytest.raises(InputError):
            model.predict_one(bad)


def test_labels_tags_and_values_match_vowpal_wabbit():
    workspace = vowpalwabbit.Workspace(quiet=True, noconstant=True)
    lines = [line for line in random_lines(150) if ":word" not in line and line[0] in "10-"]
    for line, row in zip(lines, sparse_rows(write("a.vw", "\n".join(lines))), strict=True):
        example = workspace.example(line)
        header = example.get_simplelabel_label(), example.get_simplelabel_weight(), example.get_simplelabel_initial()
        assert (*header, example.get_tag()) == (row.label, row.weight, row.offset, row.tag)
        theirs = sorted(value for _, value in example.iter_features())
        assert sorted(value for _, value in row.features) == pytest.approx(theirs, rel=1e-5)


@pytest.mark.slow
def test_the_published_inputs_of_vowpal_wabbit(real_data):
    refused = {"chain_hash_text_test.dat": "line 4: 'happiness:' has no value", "test_named": "the label 'det'"}
    for path in sorted((real_data / "vw-format").iterdir()):
        if path.name in refused:
            with pytest.raises(InputError, match=refused[path.name]):
                sparse_rows(path)
        elif path.name != "LICENSE":
            text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
            assert sparse_rows(path) == [reference(line) for line in text.decode().split("\n") if line.strip()], path
