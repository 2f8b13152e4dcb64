"""The same command line gives the same slots and predictions as Vowpal Wabbit."""

import random
import re
from pathlib import Path

import numpy as np
import pytest
from vw_tools import assert_close, assert_same_run, average_loss, numbers, ours, vw, weights, write_random_file

FEATURES = [
    "",
    "-b 7",
    "-b 24 --hash all",
    "--hash_seed 5 -q ab",
    "--hash all --hash_seed 4000000000 --noconstant",
    "-q ba -q aa",
    "-q ba ab --cubic bab",
    "-q ::",
    "-q b: -q a:",
    r"-q 'a ' -q \\xc3b --interactions cba7",
    "--cubic a::",
    "--interactions :a:",
    "--ngram 2",
    "--ngram 3 --skips 2 -b 20",
    "--ngram a3 --ngram b2 --skips a1 -q aa -q ab",
    "--ignore a7 -q ab -q bc",
    "--keep b --keep ' ' --ngram 2",
]
UPDATES = [
    "",
    "-l 0.1 --power_t 0.3",
    "--power_t 0 --initial_t 2 -l 0.1",
    "--initial_t 10",
    "--sgd -l 0.02",
    "--sgd -l 0.005 --power_t 0",
    "--adaptive -l 0.1",
    "--normalized -l 0.2",
    "--normalized --invariant --power_t 0.7 -l 1",
    "--invariant -l 0.2 --initial_t 4",
    "--adaptive --normalized -l 0.1",
    "--adaptive --invariant -l 0.3",
    "--l1 1e-3",
    "--l2 1e-2 --l1 1e-4",
    "--ftrl --ftrl_alpha 0.1",
    "--ftrl --ftrl_alpha 0.05 --ftrl_beta 0.2 --l1 0.5 --l2 1",
]
LOSSES = [
    ("amount", ""),
    ("amount", "--min_prediction -0.5 --max_prediction 2"),
    ("amount", "--loss_function quantile --quantile_tau 0.8"),
    ("sign", "--loss_function logistic"),
    ("sign", "--loss_function logistic --link logistic --classweight -1:2.5"),
    ("sign", "--loss_function logistic --link glf1"),
    ("sign", "--loss_function hinge"),
    ("sign", "--loss_function logistic --binary"),
    ("count", "--loss_function poisson --link poisson"),
    (3, "--oaa 3 --classweight 1:2,3:0.5"),
    (5, "--oaa 5 --loss_function logistic --probabilities"),
    (20, "--oaa 20 --loss_function logistic --probabilities"),
]
PASSES = [
    "",
    "",
    "-c -k --passes 3 --holdout_off --decay_learning_rate 0.8",
    "-c -k --passes 3",
    "-c -k --passes 2 --holdout_period 3 --predict_only_model",
    "--holdout_after 200",
]


@pytest.mark.parametrize("flags", [*FEATURES, "--oaa 3 -q ab --ngram 2", "--oaa 5 -b 9"])
def test_the_slots_are_the_same(cli, flags):
    write_random_file("data", 1, 3 if "oaa" in flags else "sign", rows=100)
    line = f"-d data {flags} --loss_function logistic -l 0.1 --predict_only_model"
    vw(f"{line} --readable_model theirs")
    ours(cli, f"{line} --readable_model mine")
    mine, theirs = weights("mine"), weights("theirs")
    assert list(mine) == list(theirs)
    assert_close(np.array(list(mine.values())), np.array(list(theirs.values())))


@pytest.mark.parametrize("flags", [*UPDATES, "--l2 0.5"])  # which shrinks the weights enough to be settled
@pytest.mark.parametrize("task", ["", "--oaa 4"])
def test_each_update(cli, flags, task):
    write_random_file("data", 2, 4 if task else "amount")
    assert_same_run(cli, f"-d data {flags} {task}")


def random_line(seed):
    draw = random.Random(seed)
    labels, loss = LOSSES[seed % len(LOSSES)]
    update = draw.choice(UPDATES)
    if labels == "count":  # without the invariant step, exp(margin) soon runs away
        update = draw.choice(["", "--l1 1e-3", "--adaptive --invariant -l 0.1"])
    return labels, f"-d data {loss} {draw.choice(FEATURES)} {update} {draw.choice(PASSES)}"


@pytest.mark.parametrize("seed", range(72))
def test_random_files_and_flags(cli, seed):
    labels, line = random_line(seed)
    # Under --probabilities, VW counts a row without a label as a mistake.
    write_random_file("data", seed, labels, unlabelled=0 if "probabilities" in line else 0.03)
    mine, theirs = assert_same_run(cli, line)
    totals = r"^(?:number of|passes used|weighted example sum).*"
    assert re.findall(totals, mine, re.MULTILINE) == re.findall(totals, theirs, re.MULTILINE)


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("0001.dat", "-l 20 --initial_t 128000 --power_t 1 -c -k --passes 4 --invariant --ngram 3 --skips 1"),
        ("0001.dat", ""),
        ("0001.test.dat", "--ftrl"),
        ("0002.dat", "-q Tf --loss_function quantile"),
        ("3parity", "--cubic fff -c -k --passes 30 --holdout_off"),
        ("big-constant.dat", ""),
        ("frank.dat", ""),
        ("gauss1k_small.dat.gz", "--compressed"),
        ("houses", "-c -k --passes 25 --holdout_off -l 10"),
        ("labeled-unlabeled-mix.dat", "--sgd -l 0.1"),
        ("long_line", "--ngram 2"),
        ("multi_namespace.dat", "-q :: --cubic ABC"),
        ("multiclass", "--oaa 10 -c -k --passes 10 --holdout_off"),
        ("poisson.dat", "--loss_function poisson --link poisson -b 2"),
        ("single_empty_lines.txt", ""),
        ("tagged_data.dat", "--loss_function hinge"),
        ("xxor.dat", "--interactions abc -c -k --passes 5 --holdout_off"),
        ("zero.dat", "-b 20"),
    ],
)
def test_the_files_of_vw(cli, real_data, name, flags):
    Path(name).symlink_to(real_data / "vw-format" / name)
    theirs, mine = vw(f"-d {name} {flags} -p theirs"), ours(cli, f"-d {name} {flags} -p mine")
    lines = [
        [line.partition(" ") for line in Path(each).read_text().splitlines()[:1000]] for each in ("mine", "theirs")
    ]
    assert_close(*(np.array([float(line[0]) for line in each]) for each in lines))
    assert [line[2] for line in lines[0]] == [line[2] for line in lines[1]]
    assert average_loss(mine) == pytest.approx(average_loss(theirs), rel=0.005)


@pytest.mark.slow
@pytest.mark.parametrize("flags", ["", "-q ic -b 20", "-c -k --passes 3"])
def test_a_longer_file(cli, flags):
    from hashlearn.synthetic.click_log import as_vw_text, clicks

    Path("data").write_bytes(b"".join(map(as_vw_text, clicks(30_000, 1))))
    line = f"-d data --loss_function logistic {flags}"
    assert average_loss(ours(cli, line)) == pytest.approx(average_loss(vw(line)), rel=1e-4)


def test_early_termination_keeps_the_best_pass(cli):
    write_random_file("data", 3, "amount")
    line = "-d data -c -k --passes 30 -q :: --early_terminate 2"
    theirs, mine = vw(f"{line} -f theirs.model"), ours(cli, f"{line} -f mine.model")
    assert re.findall(r"passes used = \d\n", mine) == re.findall(r"passes used = \d+\n", theirs)
    vw("-d data -t -i theirs.model -p theirs")
    ours(cli, "-d data -t -i mine.model -p mine")
    assert_close(numbers("mine"), numbers("theirs"))


def test_classes_from_zero(cli):
    Path("data").write_text("1 |a x\n0 |a y\n2 |a z\n" * 20)
    vw("-d data --oaa 3 -p theirs")
    ours(cli, "-d data --oaa 3 -p mine -f model")
    assert numbers("mine")[2:].tolist() == numbers("theirs")[2:].tolist()
    assert average_loss(ours(cli, "-d data -t -i model")) == 0


@pytest.mark.parametrize("flags", ["", "-P 7", "-P 1.5", "--oaa 3", "--binary"])
def test_the_log_has_the_same_table(cli, flags):
    write_random_file("data", 4, 3 if "oaa" in flags else "sign", rows=80)
    logs = ours(cli, f"-d data {flags}"), vw(f"-d data {flags}")
    mine, theirs = ([line.split() for line in log.splitlines() if re.match(r"\d\.\d{6}|n\.a\.", line)] for log in logs)
    assert len(mine) >= 5
    assert [[*line[2:5], line[6]] for line in mine] == [[*line[2:5], line[6]] for line in theirs]
    assert_close(*(np.array([[float(line[0]), float(line[5])] for line in each]) for each in (mine, theirs)))


def objective(path, loss, l2):
    """Of the model that was just trained, from its raw predictions."""
    headers = [line.split("|")[0].split() for line in Path("data").read_text().splitlines() if "|" in line]
    headers = [[float(each) for each in header if "t" not in each] for header in headers]
    y, importance = np.array([(*header, 1)[:2] if header else (0, 0) for header in headers]).T
    p = numbers(f"{path}.raw")[:, 0]
    losses = np.logaddexp(0, -y * p) if loss == "logistic" else (np.clip(p, y.min(), y.max()) - y) ** 2
    return importance @ losses + l2 / 2 * sum(weight**2 for weight in weights(f"{path}.text").values())


@pytest.mark.parametrize(
    "flags", ["--passes 3", "--passes 5", "--passes 8", "--passes 100", "--passes 20 -q ab --mem 5 --noconstant"]
)
@pytest.mark.parametrize(("loss", "l2"), [("logistic", 1), ("logistic", 0.01), ("squared", 1), ("squared", 20)])
def test_bfgs_gets_at_least_as_low(cli, flags, loss, l2):
    write_random_file("data", 5, "sign" if loss == "logistic" else "amount", rows=1000)
    line = f"-d data -c -k --bfgs --holdout_off --predict_only_model --loss_function {loss} --l2 {l2} {flags}"
    for name, run in ("theirs", vw), ("mine", lambda line: ours(cli, line)):
        run(f"{line} -f {name} --readable_model {name}.text")
        run(f"-d data -t --predict_only_model -i {name} -r {name}.raw")
    assert objective("mine", loss, l2) <= objective("theirs", loss, l2) * (1 + 1e-5)
