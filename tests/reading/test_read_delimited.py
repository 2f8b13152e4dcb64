"""CSV and TSV, against the csv module."""

import contextlib
import csv
import io
import random

import pytest
from reading_tools import QUICK, cells, encoded, model_bytes, mutations, refusal, write

from hashlearn.errors import InputError
from hashlearn.read import chunks
from hashlearn.settings import Reading

pytestmark = pytest.mark.usefixtures("cli")

CLEAN = "city,price,y\nNew York,1.5,yes\nLyon,,no\nOslo,1200.25,no\nLyon,3,yes\n"


def spelled(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


@pytest.mark.parametrize("chunk_bytes", [16, 300, 1 << 20])
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("delimiter", ",;\t|")
def test_awkward_cells_come_back_however_the_file_is_cut(monkeypatch, delimiter, quoting, chunk_bytes):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", chunk_bytes)
    draws = random.Random(0)
    rows = [["".join(draws.choices('abé,;|\t"" \n', k=draws.randint(0, 12))) for _ in "ab"] for _ in range(150)]
    rows = [["a", "b", "y"]] + [[*row, "1"] for row in rows]
    text = spelled(rows, delimiter=delimiter, quoting=quoting)
    assert cells(write("a.csv", text), "y") == [[cell.strip() for cell in row] for row in rows]
    with pytest.raises(InputError, match=f"a.csv, line {text.count(chr(10)) + 1}: the row has 2 cells"):
        cells(write("a.csv", f"{text}1{delimiter}2\n{text}"), "y")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
        CLEAN.replace("1200.25", '"1,200.25"'),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.rstrip(),
        "\ufeff" + CLEAN,
        "\n" + CLEAN.replace("\n", "\n\n  \n,,\n"),
        CLEAN + '"","",""\n',
        "Sales report\nprinted today, at noon\n\n" + CLEAN,
        "Sales report,,\n,,\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",no", ', "no" '),
        CLEAN.replace("\n", ",\n"),
        "".join(f"{at or ''},{line}\n" for at, line in enumerate(CLEAN.splitlines())),
        CLEAN.replace("city,price,y", "City,PRICE,Y"),
        "".join(",".join(line.split(",")[::-1]) + "\n" for line in CLEAN.splitlines()),
        *(CLEAN.replace(",,", f",{gap},") for gap in ("NA", "null", "?", "NaN")),
    ],
)
def test_ordinary_forms_read_like_the_clean_file(text):
    assert encoded(write("a.csv", text), label="y")[1] == encoded(write("clean.csv", CLEAN), label="y")[1]


def test_labels_in_another_letter_case_are_the_same_class(cli):
    clean = model_bytes(cli, write("a.csv", CLEAN), "--label", "y")
    assert model_bytes(cli, write("a.csv", CLEAN.replace("3,yes", "3,YES")), "--label", "y") == clean


BAD_ROWS = [
    ("Rome,2", "the row has 2 cells, but the header has 3"),
    ("Rome", "the row has 1 cell,"),
    ("Rome,2,no,4", "the row has 4 cells"),
    ('"Rome,2,no', "a quote is not closed"),
    ('"Ro"me,2,no', "a quote is not closed"),
    (
        "Rome,cheap,no",
        "'cheap' in column 'price' is not a number; mend it, say --skip-bad-rows, or train with",
    ),
    ("Rome,inf,no", "'inf' in column 'price' is infinite"),
    ("Rome,12e34567,no", "'12e34567' in column 'price' is infinite"),
]


@pytest.mark.parametrize(("line", "cause"), BAD_ROWS)
def test_a_bad_row_is_refused_with_place_and_cause(cli, line, cause):
    write("a.csv", f'{CLEAN}"Two\nlines",4,no\n{line}\n"Bern",5,yes\n')
    assert f"a.csv, line 8: {cause}" in refusal(cli, "a.csv", "--label", "y")


@pytest.mark.parametrize("chunk_bytes", [100, 1 << 20])
def test_skipping_bad_rows_equals_the_file_without_them(cli, monkeypatch, chunk_bytes):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", chunk_bytes)
    good = ["n,city,price,y", *(f'{row % 9},"c{row % 5}",{row / 4},{"yes" if row % 3 else "no"}' for row in range(400))]
    mixed = good.copy()
    for at, (line, _) in enumerate(BAD_ROWS):
        mixed.insert(40 * at + 5, f"5000,{line}")
    write("good.csv", "\n".join(good)), write("mixed.csv", "\n".join(mixed))
    assert model_bytes(cli, "mixed.csv", "--label", "y", "--skip-bad-rows") == model_bytes(
        cli, "good.csv", "--label", "y"
    )
    predicted = cli.predictions("m.hl", "mixed.csv", "--skip-bad-rows")
    assert [at for at, row in enumerate(predicted) if not row["prediction"]] == list(range(4, 320, 40))


def test_mistakes_in_the_header_are_named(cli):
    assert "'X' occurs twice" in refusal(cli, write("a.csv", "X,x,y\n1,2,0\n"), "--label", "y")
    write("a.csv", CLEAN)
    for option in "--weight", "--offset", "--id", "--ignore", "--text", "--categorical":
        assert "did you mean 'price'" in refusal(cli, "a.csv", "--label", "y", option, "prise")
    assert "--no-header" in refusal(cli, "a.csv", "--label", "click")
    assert "CR alone" in refusal(cli, write("cr.csv", CLEAN.replace("\n", "\r")), "--label", "y")
    model_bytes(cli, "a.csv", "--label", "y")
    assert "'price' is missing" in cli.error("predict", "m.hl", write("b.csv", "city,y\nLyon,no\n"))
    assert "'prize'" in cli.error("predict", "m.hl", write("b.csv", "city,prize\nLyon,1\n"))


@pytest.mark.parametrize(("cell", "option"), [("-2", "weight"), ("", "weight"), ("nan", "weight"), ("", "offset")])
def test_bad_weights_and_offsets_are_refused(cli, cell, option):
    write("a.csv", f"x,w,y\na,1,0\nb,{cell},1\n")
    assert f"line 3: the {option} '{cell}' is" in refusal(cli, "a.csv", "--label", "y", f"--{option}", "w")


def test_ambiguous_forms_name_the_option_that_settles_them(cli):
    def rows(text, **reading):
        return encoded(write("a.csv", f"x;y\n{text};1\n"), Reading(**reading), label="y")[1]

    assert rows("1,234", decimal="point") == rows("1234")
    assert rows("1,234", decimal="comma") == rows("1.234")
    assert rows("03/04/2025", dates="dmy") == rows("2025-04-03")
    assert rows("03/04/2025", dates="mdy") == rows("2025-03-04")
    for text, option in ("1,234", "--decimal"), ("03/04/2025", "--dates"):
        with pytest.raises(InputError, match=f"line 2: .*{option}"):
            rows(text)


def test_a_delimiting_comma_is_no_decimal_comma():
    expected = encoded(write("a.csv", "x,y\n1234,1\n-5,1\n"))[1]
    assert encoded(write("a.csv", "x,y\n1.234,1\n-5,1\n"), Reading(decimal="comma"))[1] == expected


def test_bare_quotes_between_tabs_swallow_nothing():
    rows = [["ham", '"Hi, she said'], ["spam", '5" nails'], ["ham", '"So" what'], ["ham", 'bye"']]
    assert cells(write("a.tsv", "".join("\t".join(row) + "\n" for row in rows)), no_header=True)[1:] == rows
    paired = 'ham\t"Hi\nspam\tWin\nham\tbye"\n'
    assert cells(write("a.tsv", paired), no_header=True)[1:] == [["ham", '"Hi'], ["spam", "Win"], ["ham", 'bye"']]


def test_one_column_keeps_its_gaps_and_commas():
    assert cells(write("a.csv", 'text\na, b\n\n"c\nd"\n'), "text") == [["text"], ["a, b"], [""], ["c\nd"]]
    assert cells(write("a.csv", 'text\n"So" what\n"a\n'), "text") == [["text"], ['"So" what'], ['"a']]
    assert cells(write("a.csv", "text\n" + "a\n" * 300 + '"c\nd"\n'), "text")[301:] == [["c\nd"]]


def test_a_row_longer_than_a_chunk():
    assert cells(write("a.csv", f'x,y\n"{"word " * 600_000}end",1\n'), "y")[1][1] == "1"


def test_without_a_header_every_line_is_a_row(cli):
    write("a.csv", "1,2,0\n2,1,1\n3,3,0\n1,1,1\n")
    assert cli.json("train", "a.csv", "--no-header", "--label", "3", "-o", "m.hl", *QUICK)["rows"] == 4
    predicted = cli.predictions("m.hl", "a.csv")
    assert len(predicted) == 4
    assert cli.predictions("m.hl", "a.csv", "--no-header") == predicted
    assert cli.predictions("m.hl", write("b.csv", "1,2\n2,1\n3,3\n1,1\n")) == predicted
    assert "there are 4 columns" in cli.error("predict", "m.hl", write("b.csv", "1,2,3,4\n"))
    assert cells(write("c.csv", "1,,\n2,3,4\n"), no_header=True)[1:] == [["1", "", ""], ["2", "3", "4"]]


def test_a_row_is_not_taken_for_the_header_because_it_holds_the_name_of_the_label(cli):
    assert "--no-header" in refusal(cli, write("a.csv", "1,tea,5\n0,gin,6\n1,rum,7\n"), "--label", "1")
    assert "--no-header" in refusal(cli, write("a.csv", "tea,n\ngin,n\nrum,y\njam,n\n"), "--label", "y")
    assert cells(write("a.csv", "0,1,2\n5,6,1\n"), "2") == [["0", "1", "2"], ["5", "6", "1"]]


@pytest.mark.parametrize("delimiter", [",", "\t"])
def test_damaged_files_read_the_same_however_they_are_cut(monkeypatch, delimiter):
    head = ("a,b,y\n" + "p,1,0\n" * 210).replace(",", delimiter).encode()
    body = ('"x ""q"", z",1.5,1\r\n"two\nlines",2,0\nplain,,1\n' * 3).replace(",", delimiter).encode()
    for text in mutations(body, b'""",\t\n\r \0x', random.Random(0), 80):
        write("a.csv", head + text)
        monkeypatch.setattr(chunks, "CHUNK_BYTES", 1 << 16)
        whole = cells("a.csv", "y", skip_bad_rows=True)
        monkeypatch.setattr(chunks, "CHUNK_BYTES", len(head) + 9)
        assert cells("a.csv", "y", skip_bad_rows=True) == whole, text


@pytest.mark.parametrize("suffix", ["csv", "tsv", "txt"])
def test_damage_anywhere_gives_rows_or_a_message(suffix):
    for text in mutations(CLEAN.encode(), b'",;|\t\n\r \0\xff{:1', random.Random(suffix), 150):
        with contextlib.suppress(InputError):
            encoded(write(f"a.{suffix}", text), Reading(skip_bad_rows=len(text) % 2 == 0), label="y")
