"""The command line itself, and the faults of VW that it does not have."""

import gzip
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from vw_tools import average_loss, numbers, ours, vw, weights, write_random_file

from hashlearn.vw_flags import FLAGS, parse_flags


def refusal(cli, line):
    return cli.error("vw", *shlex.split(line))


def test_every_spelling_means_the_same():
    spellings = [
        "-d x -b 20 -l 0.1 -q ab -q cd --min_prediction -1e-1 --classweight -1:2 -t",
        "x -b20 -l0.1 -qab -qcd --min_prediction=-.1 --classweight=-1:2 --testonly",
        "--data=x --bit_precision 20 --learning_rate=.1 --quadratic ab cd --min_prediction -0.1 -t --classweight -1:2",
        r"-t -b 20 -l .1 -q a\\x62 --quadratic=cd --classweight -1:2 --min_prediction -0.1 x -b 20",
    ]
    parsed = [parse_flags(shlex.split(line)) for line in spellings]
    assert parsed == [parsed[0]] * len(spellings)
    assert parsed[0]["quadratic"] == ["ab", "cd"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--nn 3", "'--nn' is not a flag"),
        ("-a", "'-a' is not a flag"),
        ("--loss logistic", "'--loss' is not a flag"),
        ("--loss_function expectile", "--loss_function must be one of"),
        ("-b 31", "at most 30"),
        ("-l nan", "--learning_rate must be"),
        ("-l 1 -l 2", "given twice"),
        ("-q abc", "two first letters"),
        ("--sgd=1", "takes no value"),
        ("--passes", "needs a value"),
        ("--classweight 1", "CLASS:WEIGHT"),
        ("--probabilities", "--probabilities needs --oaa"),
        ("--quantile_tau 0.1", "needs --loss_function quantile"),
        ("--oaa 3 --binary", "does not work with"),
        ("--oaa 9 -b 3", "raise -b"),
        ("--bfgs", "at least 2"),
        ("--min_prediction 0", "must be below"),
        ("--ngram 30 --skips 30", "the limit"),
        ("-p data", "one of the inputs"),
        ("-p out -r out", "the same file"),
    ],
)
def test_bad_flags_are_refused_before_any_work(cli, flags, message):
    Path("data").write_text("1 |a x\n")
    assert message in refusal(cli, f"-d data -f model {flags}")
    assert os.listdir() == ["data"]  # noqa: PTH208


@pytest.mark.parametrize(
    ("line", "flags", "message"),
    [
        ("1 |u shop price:9,5 hour:9", "", "'price:9,5'"),
        ("1 |u price: hour:9", "", "'price:'"),
        ("yes |u shop", "", "the label 'yes'"),
        ("1 -2 |u promo", "", "the importance '-2'"),
        ("2 |u shop", "--loss_function logistic", "the label '2'"),
        ("0.5 |u shop", "--loss_function hinge", "the label '0.5'"),
        ("-3 |u shop", "--loss_function poisson", "negative"),
        ("4 |u shop", "--oaa 3", "not a class"),
        ("1.5 |u shop", "--oaa 3", "not a class"),
        ("1 1 0.5 |u shop", "--oaa 3", "no base"),
    ],
)
def test_a_bad_row_ends_the_run_and_leaves_no_files(cli, line, flags, message):
    Path("data").write_text(f"1 |u fine\n\n{line}\n")
    error = refusal(cli, f"-d data {flags} -f model -p out -c --passes 2")
    assert "data, line 3" in error
    assert message in error
    assert os.listdir() == ["data"]  # noqa: PTH208


@pytest.mark.parametrize("flags", ["--loss_function logistic", "--loss_function hinge", "--binary"])
def test_zero_is_the_negative_label(cli, flags):
    for negative in "0", "-1":
        Path("data").write_text(f"1 |u buyer\n{negative} |u browser\n" * 50)
        ours(cli, f"-d data {flags} -f model{negative}")
    assert Path("model0").read_bytes() == Path("model-1").read_bytes()
    Path("data").write_text("1 |u a\n0 |u b\n-1 |u c\n")
    assert "line 3" in refusal(cli, f"-d data {flags}")


def test_binary_goes_by_the_margin_whatever_the_link(cli):
    Path("data").write_text("1 |u buyer\n-1 |u browser\n" * 50)
    assert average_loss(ours(cli, "-d data --loss_function logistic --link logistic --binary")) < 0.05


def test_a_huge_value_does_no_harm(cli):
    Path("data").write_text("1 |u bytes:3e20 good tiny:1e-30\n" + "1 |u good\n-1 |u bad\n" * 20)
    ours(cli, "-d data --loss_function logistic --link logistic -p out -f model")
    assert numbers("out")[-2, 0] > 0.5 > numbers("out")[-1, 0]


def test_divergence_is_an_error(cli):
    Path("data").write_text("1 |a x\n9 |a x\n" * 5)
    assert "lower -l" in refusal(cli, "-d data --sgd -l 1e30 --loss_function poisson -f model -c")
    assert os.listdir() == ["data"]  # noqa: PTH208


def test_many_classes_on_many_short_rows(cli):
    Path("data").write_text("".join(f"{row % 700 + 1} | w{row % 700}\n" for row in range(3500)))
    line = "-d data --oaa 700 -b 22 --loss_function logistic"
    assert average_loss(ours(cli, line)) == pytest.approx(average_loss(vw(line)), rel=0.005)


def test_a_save_tag_is_only_a_tag(cli):
    Path("data").write_text("1 |a x\n'save_stolen |\n")
    assert cli("vw", "-d", "data", "-p", "/dev/stdout").splitlines()[1].endswith(" save_stolen")
    assert os.listdir() == ["data"]  # noqa: PTH208


def test_a_number_that_touches_the_bar_is_a_tag_only_when_testing(cli):
    Path("data").write_text("7|a x\n")
    assert average_loss(ours(cli, "-d data -f model")) == 49
    vw("-d data -t -p theirs")
    assert cli("vw", "-d", "data", "-t", "-p", "stdout") == Path("theirs").read_text() == "0 7\n"


@pytest.mark.parametrize(("text", "cause"), [("", "no rows"), ("\n\n", "no rows"), ("|a x\n", "no row has a label")])
@pytest.mark.parametrize("flags", ["", "--bfgs --passes 3"])
def test_nothing_to_learn_from(cli, text, cause, flags):
    Path("data").write_text(text)
    assert cause in refusal(cli, f"-d data -f model {flags}")
    assert not Path("model").exists()


def test_bfgs_obeys_l1_and_starts_from_any_model(cli):
    Path("data").write_text("1 |u tea\n-1 |u gin\n1 |u tea jam\n-1 |u tea rum\n1 |u gin\n")
    line = "-d data --loss_function logistic --bfgs --passes 20 --holdout_off --readable_model text"
    ours(cli, f"{line} --l1 1000")
    assert not any(weights("text").values())
    ours(cli, f"{line} --l2 1 --termination 1e-9")
    optimum = weights("text")
    vw("-d data --loss_function logistic -f start")
    ours(cli, f"{line} --l2 1 --termination 1e-9 -i start --mem 0")
    assert weights("text") == pytest.approx(optimum, abs=1e-3)


def test_bfgs_stops_by_the_holdout_and_reports_it(cli):
    write_random_file("data", 1, "sign")
    log = ours(cli, "-d data --loss_function logistic --bfgs --passes 200 -q :: --termination 0 -p out")
    assert " h\n" in log.split("average loss")[1]
    assert int(log.split("passes used = ")[1].split()[0]) < 20
    assert len(numbers("out")) == 300


def test_the_cache_is_reused_until_the_data_changes(cli):
    write_random_file("data", 1, "amount")
    line = "-d data -c --passes 2 -q ab -p"
    ours(cli, f"{line} first")
    made = Path("data.hl.cache").stat().st_ino
    ours(cli, f"{line} second")
    assert Path("data.hl.cache").stat().st_ino == made
    assert Path("second").read_text() == Path("first").read_text()
    vw(f"{line} theirs")  # its cache and ours leave each other alone
    write_random_file("data", 2, "amount")
    for flags in "", "--hash all":
        ours(cli, f"{line} cached {flags}")
        ours(cli, f"-d data --passes 2 -q ab -p fresh {flags}")
        assert Path("cached").read_text() == Path("fresh").read_text() != Path("first").read_text()


@pytest.mark.slow
def test_standard_input_and_a_cache_in_place_of_the_data(cli):
    def run(data, *flags):
        command = [sys.executable, "-m", "hashlearn", "vw", "--quiet", "--cache_file", "c", "-p", "/dev/stdout", *flags]
        return subprocess.run(command, input=data, capture_output=True, check=False)

    assert b"no data was given" in run(b"").stderr
    for seed in 1, 2:
        write_random_file("data", seed, "amount")
        expected = cli("vw", "data", "--passes", 2, "-p", "stdout").encode()
        assert run(gzip.compress(Path("data").read_bytes()), "--passes", "2").stdout == expected
    assert run(b"", "--passes", "2").stdout == expected
    assert run(b"", "-q", "ab").stdout == cli("vw", "data", "-q", "ab", "-p", "stdout").encode()


def test_help_and_the_manual_list_every_flag(cli):
    page, shown = (Path(__file__).parents[2] / "docs" / "moving-from-vw.md").read_text(), cli("vw", "--help")
    for name, flag in FLAGS.items():
        assert f"--{name}" in shown
        assert f"`-{flag.short or '-' + name}" in page
