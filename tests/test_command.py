"""The command as a process: its files, signals, pipes and display."""

import json
import logging
import os
import re
import signal
import subprocess
import sys
import time
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest
from toys import ONLINE, shop_rows, start, train, write

import hashlearn
from hashlearn.atomic import replacing
from hashlearn.cli.display import showing_progress
from hashlearn.read.stream import SAMPLE_ROWS

PATIENCE = 60  # seconds; enough to compile, and only a failing test waits this long


def names_here():
    return sorted(path.name for path in Path().iterdir())


@pytest.mark.parametrize("output", ["m.vw", "./m.vw", "soft", "hard"])
def test_no_output_overwrites_an_input(cli, output):
    model, data = train(cli, shop_rows(20)), Path("m.vw")
    before = data.read_bytes()
    Path("soft").symlink_to(data)
    Path("hard").hardlink_to(data)
    other = write("other.vw", shop_rows(20))
    for command in ("train", data), ("train", "*.vw"), ("train", other, "--test", data), ("predict", model, data):
        assert "would be overwritten" in cli.error(*command, "-o", output)
    assert "would be overwritten" in cli.error("predict", model, data, "-o", model)
    assert data.read_bytes() == before


@pytest.mark.parametrize("output", ["old.csv", "old.parquet", "old.hl"])
def test_a_failed_run_leaves_the_old_output_and_nothing_else(cli, output):
    model = train(cli, shop_rows(20))
    data = write("bad.vw", [*shop_rows(2 * SAMPLE_ROWS), "1 |user u:1,5"])
    Path(output).write_text("old")
    before = names_here()
    trainings = ("train", *ONLINE), ("train", "--cross", "user:item", "--threads", 4, *ONLINE)
    for command in trainings if output == "old.hl" else [("predict", model)]:
        assert f"line {2 * SAMPLE_ROWS + 1}" in cli.error(*command, data, "-o", output)
    assert (Path(output).read_text(), names_here()) == ("old", before)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("train", "absent.vw"), "absent.vw: no such file"),
        (("train", "m.vw", "-o", "absent/m.hl"), "folder does not exist"),
        (("train", "m.vw", "-o", "m.vw/m.hl"), "m.vw/m.hl: "),
        (("train", "m.vw", "-o", "."), "this is a folder"),
        (("train", "m.vw", "--bits", 31), "--bits"),
        (("train", "m.vw", "--rate", "nan"), "--rate"),
        (("train", "m.vw", "--bitz", 3), "--bits"),
        (("train", "m.vw", "--save-every", 5), "needs -o"),
        (("train", "empty.vw"), "empty"),
        (("predict", "absent.hl", "m.vw"), "absent.hl: No such file"),
        (("predict", "m.hl", "empty.vw"), "empty"),
        (("predict", "m.hl", "m.vw", "--json"), "needs -o"),
    ],
)
def test_a_mistake_gets_a_message(cli, arguments, message):
    train(cli, shop_rows(20))
    write("empty.vw", [])
    assert message in cli.error(*arguments)


def test_replacing_keeps_a_link_and_the_permissions_and_takes_any_name(tmp_path):
    target, link = tmp_path / ("é" * 125), tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    with replacing(link) as file:
        file.write(b"new")
    assert (link.is_symlink(), target.read_bytes(), target.stat().st_mode & 0o777) == (True, b"new", 0o600)


def test_progress_goes_to_standard_error_in_plain_lines(cli):
    status, out, err = cli.run("train", write("t.vw", shop_rows(1500)), "--solver", "online", "--bits", 16, "--json")
    assert (status, json.loads(out)["rows"]) == (0, 1500)
    assert re.search(r"^learning: 1,500 rows, [\d,]+ rows/s, log loss 0\.\d+, 0:00:00 left$", err, re.MULTILINE)
    assert cli.run("train", "t.vw", *ONLINE) == (0, "", "")


@pytest.mark.parametrize("quiet", [False, True])
def test_compiling_gets_one_notice(capsys, quiet):
    with showing_progress(quiet):
        for _ in range(3):
            logging.getLogger("hashlearn.native.cache").info("Compiling")
    assert capsys.readouterr().err == ("" if quiet else "Compiling\n")


def test_the_demo_learns(cli):
    report = cli.json("demo", "--rows", 20_000)
    assert (report["rows"], report["test_rows"], names_here()) == (20_000, 4000, [])
    assert report["auc"] > 0.65


@pytest.fixture
def launch(cli):
    """Starts the command, and sees that it has ended when the test has."""
    started = []

    def launch(*arguments, **options):
        # A job that a shell put in the background inherits Ctrl-C as ignored, and a handler is not inherited.
        handler = signal.signal(signal.SIGINT, signal.default_int_handler)
        started.append(start(*arguments, **options))
        signal.signal(signal.SIGINT, handler)
        return started[-1]

    signal.signal(signal.SIGPIPE, signal.SIG_IGN)  # `predict` may have run in this process
    yield launch
    for process in started:
        with suppress(BrokenPipeError), process:
            process.kill()


def feed(process, lines):
    process.stdin.write("".join(line + "\n" for line in lines).encode())
    process.stdin.flush()


def wait_for(process, condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.slow
@pytest.mark.parametrize("options", [("--threads", 1), ("--threads", 3, "--cross", "user:item")], ids=str)
def test_an_open_pipe_is_saved_as_it_goes_and_ctrl_c_keeps_the_rest(launch, options):
    process = launch("train", "-", "-o", "m.hl", "--save-every", 10_000, *ONLINE, *options)
    for count, saved in (70_000, 70_000), (10_000, 80_000):
        feed(process, shop_rows(count))
        wait_for(process, lambda saved=saved: Path("m.hl").exists() and hashlearn.load("m.hl").rows == saved)
    process.send_signal(signal.SIGINT)
    assert process.wait(PATIENCE) == 130, process.stderr.read()
    assert b"m.hl.partial" in process.stderr.read()
    assert (names_here(), hashlearn.load("m.hl.partial").rows) == (["m.hl", "m.hl.partial"], 80_000)


@pytest.mark.slow
@pytest.mark.parametrize("options", [(), ("--cross", "user:item"), ("--hogwild",)], ids=str)
@pytest.mark.parametrize("stalled", [True, False])
def test_ctrl_c_leaves_a_usable_model_beside_the_old_one(cli, launch, options, stalled):
    data = write("t.vw", shop_rows(2 * SAMPLE_ROWS))
    Path("m.hl").write_text("old")
    sources = ["-"] if stalled else [data] * 3000
    process = launch("train", *sources, "-o", "m.hl", "--solver", "online", "--bits", 16, "--threads", 3, *options)
    if stalled:
        feed(process, Path(data).read_text().splitlines())
    assert any(line.startswith(b"learning") for line in process.stderr)
    process.send_signal(signal.SIGINT)
    assert process.wait(PATIENCE) == 130, process.stderr.read()
    assert (Path("m.hl").read_text(), names_here()) == ("old", ["m.hl", "m.hl.partial", "t.vw"])
    assert cli.json("eval", "m.hl.partial", data)["auc"] > 0.7


@pytest.mark.slow
def test_ctrl_c_leaves_no_half_written_predictions(cli, launch):
    process = launch("predict", train(cli, shop_rows(20)), "-", "-o", "out.csv")
    feed(process, shop_rows(2000))
    assert any(line.startswith(b"predicting") for line in process.stderr)
    process.send_signal(signal.SIGINT)
    assert (process.wait(PATIENCE), names_here()) == (130, ["m.hl", "m.vw"])


@pytest.mark.slow
def test_ctrl_c_is_not_lost_in_a_finaliser():
    script = f"""
import signal, time, weakref
from hashlearn.cli import main
def work(*_, **__):
    weakref.finalize(set(), signal.raise_signal, signal.SIGINT)
    time.sleep({PATIENCE})
signal.signal(signal.SIGINT, signal.default_int_handler)
main.app = work
main.main()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert (done.returncode, done.stderr) == (130, b"")


@pytest.mark.slow
@pytest.mark.parametrize("command", ["predict", "eval"])
def test_a_closed_pipe_ends_the_command_quietly(cli, launch, command):
    process = launch(command, train(cli, shop_rows(20)), "m.vw", "--quiet")
    process.stdout.close()
    assert process.stderr.read() == b""
    assert process.wait(PATIENCE) != 0


@pytest.mark.slow
@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_result_that_cannot_be_written_is_an_error(cli, launch):
    with Path("/dev/full").open("wb") as full:
        process = launch("eval", train(cli, shop_rows(20)), "m.vw", "--json", stdout=full)
    assert process.wait(PATIENCE) == 2
    assert b"No space left" in process.stderr.read()


@pytest.mark.slow
def test_a_terminal_gets_a_bar_and_keeps_its_cursor_even_under_head(cli, launch):
    screen, terminal = os.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120", "PYTHONUTF8": "1"}
    process = launch("predict", train(cli, shop_rows(20)), "m.vw", stderr=terminal, env=environment)
    process.stdout.close()
    os.close(terminal)
    shown = b""
    with suppress(OSError):  # how Linux says that the terminal has closed
        while more := os.read(screen, 4096):
            shown += more
    os.close(screen)
    assert re.search(r"predicting .*━.* 20 rows, [\d,]+ rows/s, 0:00:00 left", shown.decode())
    assert shown.rfind(b"\x1b[?25h") >= shown.rfind(b"\x1b[?25l")


@pytest.mark.slow
def test_the_demo_runs_from_a_wheel_outside_the_checkout(tmp_path):
    checkout = Path(__file__).parents[1]
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, checkout], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site := tmp_path / "site")
    script = (
        "import hashlearn, importlib.metadata, sys; assert hashlearn.__file__.startswith(sys.argv.pop(1));"
        "importlib.metadata.distribution('hashlearn').entry_points['hashlearn'].load()()"
    )
    command = [sys.executable, "-c", script, site, "demo", "--rows", "20000", "--json"]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)}, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count(b"Compiling for this machine") == 1
    assert json.loads(done.stdout)["auc"] > 0.65
