"""Models that VW wrote: scoring them, measuring them, looking inside, and going on with their training."""

import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from vw_tools import assert_close, average_loss, numbers, ours, vw, weights, write_random_file

import hashlearn

KINDS = [
    ("amount", ""),
    ("amount", r"--l1 1e-3 --l2 1e-2 -q a\\x20 -q :b"),
    ("amount", "--sgd -l 0.02 --ngram a2 --skips 1 --hash all --hash_seed 3"),
    ("amount", "--adaptive -l 0.1 --initial_t 3 -b 10 --noconstant --ignore c"),
    ("amount", "--normalized -l 0.1 --power_t 0.4 --keep ab --cubic aab"),
    ("amount", "--predict_only_model --l2 1e-2 --min_prediction 0 --max_prediction 2"),
    ("amount", "-c -k --passes 2"),
    ("sign", "--loss_function logistic --link logistic --ftrl --ftrl_alpha 0.1 --l1 0.1"),
    ("sign", "--loss_function hinge --binary"),
    ("count", "--loss_function poisson --link poisson"),
    (3, "--oaa 3"),
    (6, "--oaa 6 --loss_function logistic --probabilities -q ab"),
]


@pytest.mark.parametrize(("labels", "flags"), KINDS)
@pytest.mark.parametrize("trainer", ["theirs", "mine"])
def test_a_model_predicts_and_goes_on_as_in_vw(cli, labels, flags, trainer):
    for seed, name in enumerate(["first", "second"]):
        write_random_file(name, seed, labels, unlabelled=0)
    flags += " --loss_function squared" * ("loss" not in flags)
    vw(f"-d first {flags} -f theirs")
    ours(cli, f"-d first {flags} -f mine")
    for use, tolerance in ("-t", 1e-5 if trainer == "theirs" else 1e-3), ("", 1e-3):
        if "oaa" in flags and (trainer, use) == ("mine", ""):
            continue  # VW's file loses the later classes' sums of lengths, and ours does not
        theirs = vw(f"-d second {flags} {use} -i theirs -p theirs.p")
        mine = ours(cli, f"-d second {flags} {use} -i {trainer} -p mine.p")
        assert_close(numbers("mine.p"), numbers("theirs.p"), tolerance)
        assert average_loss(mine) == pytest.approx(average_loss(theirs), rel=1e-3)


@pytest.mark.parametrize(
    ("labels", "flags"), [*KINDS, ("sign", "--bfgs -c --passes 9 --l2 1 --predict_only_model --loss_function logistic")]
)
def test_predict_and_load_score_as_vw_does(cli, labels, flags):
    write_random_file("data", 1, labels)
    vw(f"-d data {flags} -f model")
    shares = "probabilities" in flags
    vw(f"-d data -t -i model --predict_only_model -p theirs {'--probabilities' * shares}")
    theirs, rows = numbers("theirs"), cli.predictions("model", "data")
    columns = (
        [f"p_{k + 1}" for k in range(labels)] if shares else ["probability" if "link log" in flags else "prediction"]
    )
    assert_close(np.array([[float(row[name]) for name in columns] for row in rows]), theirs, 1e-5)
    if shares or not re.search("oaa|binary", flags):
        model = pickle.loads(pickle.dumps(hashlearn.load("model")))
        answers = [model.predict_one(line) for line in Path("data").read_text().splitlines() if line]
        assert_close(np.array([list(each.values()) if shares else [each] for each in answers]), theirs, 1e-5)


@pytest.mark.parametrize("flags", ["", "--ftrl --ftrl_alpha 0.1 --l1 0.1", "--sgd -l 0.1 --l2 0.01", "--oaa 3"])
def test_our_own_models_go_on_as_if_never_stopped_with_no_flag_repeated(cli, flags):
    write_random_file("all", 2, 3 if "oaa" in flags else "sign")
    lines = Path("all").read_text().splitlines(keepends=True)
    Path("first").write_text("".join(lines[:100]))
    Path("second").write_text("".join(lines[100:]))
    ours(cli, f"-d all --loss_function logistic -q ab {flags} -f whole")
    ours(cli, f"-d first --loss_function logistic -q ab {flags} -f model")
    ours(cli, "-d second -i model -f model --save_resume")
    assert Path("model").read_bytes() == Path("whole").read_bytes()


def test_the_loss_is_asked_for(cli):
    write_random_file("data", 3, "sign")
    vw("-d data --loss_function logistic -f model")
    for line in "vw -d data -i model", "vw -d data -t -i model":
        assert "--loss_function" in cli.error(*line.split())
    assert "average loss = n.a." in ours(cli, "-d data -t -i model -p out")
    assert "--loss" in cli.error("eval", "model", "data")
    theirs = average_loss(vw("-d data -t -i model --loss_function logistic"))
    assert cli.json("eval", "model", "data", "--loss", "logistic")["log_loss"] == pytest.approx(theirs, abs=1e-5)
    assert 0 < hashlearn.load("model", loss="logistic").predict_one("|a w1") < 1
    ours(cli, "-d data -t -i model --loss_function logistic -f converted")
    assert cli.json("eval", "converted", "data")["log_loss"] == pytest.approx(theirs, abs=1e-5)
    assert "this one has logistic" in cli.error("eval", "converted", "data", "--loss", "hinge")


@pytest.mark.parametrize("flags", ["", "--loss_function hinge", "--loss_function logistic --probabilities"])
def test_eval_of_many_classes(cli, flags):
    write_random_file("data", 3, 4, unlabelled=0)
    vw(f"-d data --oaa 4 {flags} -f model")
    log, measured = vw(f"-d data -t -i model {flags}"), cli.json("eval", "model", "data")
    assert measured["accuracy"] == pytest.approx(1 - average_loss(log), abs=1e-5)
    log_losses = [float(each) for each in re.findall(r"log loss = (\S+)", log)]
    assert [value for name, value in measured.items() if "loss" in name] == pytest.approx(log_losses, abs=1e-5)


@pytest.mark.parametrize(
    ("flags", "named"),
    [("--nn 2", "--nn"), ("--ect 3", "--ect"), ("--lrq ab2", "--lrq"), ("--affix 2", "--affix"), ("--coin", "--coin")],
)
def test_other_kinds_are_refused_by_name(cli, flags, named):
    Path("data").write_text("1 |a x |b y\n")
    vw(f"-d data {flags} -f model")
    assert named in cli.error("predict", "model", "data")


def test_a_damaged_model_is_refused_or_loads_whole_records(cli):
    Path("data").write_text("1 |a x\n")
    vw("-d data -f model -q aa")
    whole = Path("model").read_bytes()
    for length in range(len(whole)):
        if (len(whole) - length) % 16 or length < len(whole) - 48:
            Path("cut").write_bytes(whole[:length])
            with pytest.raises(hashlearn.InputError):
                hashlearn.load("cut")
    Path("beyond").write_bytes(whole[:-16] + b"\xff" * 4 + whole[-12:])
    assert "damaged" in cli.error("predict", "beyond", "data")
    Path("old").write_bytes(whole.replace(b"9.11.9", b"8.11.0"))
    assert "VW 8.11.0" in cli.error("predict", "old", "data")


@pytest.mark.parametrize(
    "flag", ["-b 20", "-q ba", "--noconstant", "--hash all", "--oaa 3", "--ngram 2", "--sgd", "--ftrl"]
)
def test_a_flag_that_conflicts_with_the_model_is_refused(cli, flag):
    Path("data").write_text("1 |a x |b y\n")
    ours(cli, "-d data -q ab -f model")
    assert "conflicts with the model" in cli.error("vw", "-d", "data", "-i", "model", *flag.split())


def test_each_command_refuses_to_train_the_other_ones_models(cli):
    Path("data.vw").write_text("1 |a x\n-1 |a y\n")
    cli("train", "data.vw", "-o", "native", "--solver", "online")
    ours(cli, "-d data.vw -f model")
    assert "own hashing" in cli.error("vw", "-d", "data.vw", "-i", "native")
    assert "hashlearn vw -i" in cli.error("train", "data.vw", "--resume", "model")


@pytest.mark.parametrize("flags", ["", "--adaptive", "--ftrl", "--predict_only_model --ngram a2"])
def test_the_readable_model_has_the_same_layout(cli, flags):
    write_random_file("data", 5, "amount", rows=30)
    vw(f"-d data {flags} -l 0.1 --readable_model theirs")
    ours(cli, f"-d data {flags} -l 0.1 --readable_model mine")
    mine, theirs = (Path(name).read_text().splitlines() for name in ("mine", "theirs"))
    assert mine[:8] == theirs[:8]
    shapes = [[re.sub(r"-?\d[-\d.e+]*", "0", line) for line in lines[9:]] for lines in (mine, theirs)]
    assert shapes[0] == shapes[1]
    cells = [np.array([re.split("[: ]", line) for line in lines[-50:]], float) for lines in (mine, theirs)]
    assert_close(*cells)


@pytest.mark.parametrize("flags", ["", "-q a: --cubic abb", "--oaa 3 -q ab", "--ngram 3 --skips 1 -q ab --ignore c"])
def test_invert_hash_gives_the_same_names(cli, flags):
    strings = "" if "ngram" in flags else "colour:red url:http://a "  # VW misnames the grams of these
    Path("data").write_text(f"1 |apple {strings}x:2 y 7 |b z w | plain\n3 |c q |b w z v |a y\n")
    line = f"-d data {flags} --loss_function {'logistic' if 'oaa' in flags else 'squared'} --predict_only_model"
    vw(f"{line} --invert_hash theirs")
    ours(cli, f"{line} --invert_hash mine")
    names = [[row.rsplit(":", 1)[0] for row in Path(name).read_text().splitlines()[11:]] for name in ("mine", "theirs")]
    assert names[0] == names[1]
    assert weights("mine") == pytest.approx(weights("theirs"), rel=1e-3)


@pytest.mark.parametrize(("labels", "flags"), [("amount", "-q a: --ngram b2 --l1 1e-4"), (3, "--oaa 3 -q ab")])
def test_looking_inside(cli, labels, flags):
    write_random_file("data", 6, labels, rows=60)
    vw(f"-d data {flags} -f model")
    model, names = hashlearn.load("model"), set()
    for row in range(60):
        explained = model.explain("data", row=row)
        assert sum(part.contribution for part in explained.contributions) == pytest.approx(explained.margin, abs=1e-6)
        names |= {part.name for part in explained.contributions}
    assert {"Constant", "(clipping)", "apple^w1", "w1"} <= names
    assert any(re.fullmatch(r"a\^w\d × b\^w\d", name) for name in names)
    assert "Constant" in cli("inspect", "model", "data", "--top", 500)
    cli("export", "model", "-o", "small.hl")
    assert cli.predictions("small.hl", "data") == cli.predictions("model", "data")
