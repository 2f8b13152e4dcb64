"""The cache, checkpoints and Ctrl-C under the hybrid solver; and its use of the communicator."""

import errno
import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
from test_hybrid import write_clicks

import hashlearn
from hashlearn.cache import batches, shelf
from hashlearn.cache.blocks import BlockShelf
from hashlearn.learn.objective import Objective


@pytest.fixture
def clicks(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_WORK", 5000)
    monkeypatch.setattr("hashlearn.read.chunks.CHUNK_BYTES", 20_000)
    write_clicks(tmp_path / "d.vw", 8000)
    return tmp_path / "d.vw"


@pytest.fixture
def on_disk(tmp_path, monkeypatch):
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(shelf, "scratch_folder", lambda: tmp_path / "scratch")
    return lambda: monkeypatch.setattr("hashlearn.jobs.caching.MEMORY", 20_000)


def test_a_shelf_gives_up_an_entry_without_harm_to_its_neighbours(tmp_path):
    random, kept = np.random.default_rng(0), BlockShelf(0, tmp_path)
    blocks = [
        [np.arange(n + 1), random.integers(1 << 30, size=n, dtype=np.uint32), random.choice(values, n).astype("f4")]
        for n, values in [(5001, [1, -1, -1, 2.5]), (90_001, [0.5, -7]), (3, [1]), (5001, [1, -1])]
    ]
    for block in blocks:
        kept.add(block)
    before = os.fstat(kept.file.fileno()).st_blocks
    kept.discard(1)
    kept.discard(2)
    assert os.fstat(kept.file.fileno()).st_blocks < before / 4
    for number in 0, 3, 0:
        for got, given in zip(kept[number], blocks[number], strict=True):
            np.testing.assert_array_equal(got, given)
    kept.close()


def test_a_shelf_gives_back_what_it_was_given(tmp_path):
    random = np.random.default_rng(0)
    entries = [
        [
            random.integers(9, size=n).astype(np.uint32),
            random.choice([1, 1, 0.5, -3], n).astype(np.float32),
            np.zeros(n),
        ]
        for n in (0, 1, 63, 64, 65, 1000, 70_000)
    ]
    kept = shelf.Shelf(memory=2000, usual=(None, 1.0, 0.0), folder=tmp_path)
    assert [kept.add(entry) for entry in entries] == list(range(len(entries)))
    for number, entry in enumerate(entries):
        for back, array in zip(kept[number], entry, strict=True):
            np.testing.assert_array_equal(back, array, strict=True)
    assert 0 < kept.stored < 0.45 * sum(array.nbytes for entry in entries for array in entry)
    assert not list(tmp_path.iterdir())
    kept.close()


@pytest.mark.parametrize("options", [(), ("--solver", "online", "--passes", 2)])
def test_disk_and_memory_give_the_same_model(cli, clicks, on_disk, tmp_path, options):
    cli("train", clicks, "-o", "a.hl", *options)
    on_disk()
    cli("train", clicks, "-o", "b.hl", *options)
    assert (tmp_path / "a.hl").read_bytes() == (tmp_path / "b.hl").read_bytes()
    assert not list((tmp_path / "scratch").iterdir())


def test_too_little_disk_is_told_early(cli, clicks, on_disk, monkeypatch):
    on_disk()
    free = shutil.disk_usage(".")._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: free)
    assert "too little disk: the cache needs about" in cli.error("train", clicks)


def test_a_disk_that_fills_is_a_clear_error(cli, clicks, on_disk, monkeypatch):
    class Full:
        def write(self, data):
            raise OSError(errno.ENOSPC, "No space left on device")

        def close(self):
            pass

    on_disk()
    monkeypatch.setattr(shelf.tempfile, "TemporaryFile", lambda dir: Full())
    assert "too little disk" in cli.error("train", clicks)


def test_a_kept_cache_is_reused_only_for_the_same_data_and_encoding(cli, clicks, tmp_path):
    def run(*options):
        report = cli.json("train", clicks, "--cache", "kept", "-o", "m.hl", *options)
        cli("train", clicks, "-o", "fresh.hl", *options)
        assert (tmp_path / "m.hl").read_bytes() == (tmp_path / "fresh.hl").read_bytes()
        return report.get("cache") == "reused"

    assert [run(), run(), run("--l2", 3, "--bits", 20)] == [False, True, True]
    assert [run("--cross", "c:c"), run("--cross", "c:c"), run()] == [False, True, False]

    before = clicks.stat()  # an edit that keeps both the size and the time
    clicks.write_text(clicks.read_text().replace("0_1 ", "0_2 "))
    os.utime(clicks, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert [run(), run()] == [False, True]

    (kept,) = (tmp_path / "kept").iterdir()
    for damage in (lambda data: data[:500] + bytes([data[500] ^ 1]) + data[501:]), (lambda data: data[:-7]):
        kept.write_bytes(damage(kept.read_bytes()))
        assert [run(), run()] == [False, True]


def test_a_failed_read_leaves_no_kept_cache(cli, clicks, tmp_path):
    clicks.write_text(clicks.read_text() * 10 + "1 |c x:1,5\n")
    assert "line 80001" in cli.error("train", clicks, "--cache", "kept")
    assert not list((tmp_path / "kept").iterdir())


def test_a_checkpoint_continues_the_same_job_and_no_other(cli, clicks):
    job = ("train", clicks, "--solver", "lbfgs", "--l2", 1, "--tol", 1e-9)
    whole = cli.json(*job)
    first = cli.json(*job, "--checkpoint", "c.hl", "--passes", 4)
    assert cli.json("eval", "c.hl", clicks)["log_loss"] == pytest.approx(first["log_loss"], rel=1e-6)
    still = cli.json(*job, "--checkpoint", "c.hl", "--passes", 5)
    assert (still["passes"], still["objective"]) == (5, pytest.approx(first["objective"], rel=1e-6))
    assert cli.json(*job, "--checkpoint", "c.hl")["objective"] == pytest.approx(whole["objective"], rel=1e-7)

    assert "settings changed" in cli.error(*job, "--checkpoint", "c.hl", "--bits", 20)
    cli(*job, "-o", "m.hl")
    assert "not a checkpoint" in cli.error(*job, "--checkpoint", "m.hl")
    clicks.write_text(clicks.read_text().replace("0_1 ", "0_2 ", 1))
    assert "data changed" in cli.error(*job, "--checkpoint", "c.hl")


def test_ctrl_c_during_lbfgs_keeps_the_last_iterate(cli, clicks, tmp_path, monkeypatch):
    expected = cli.json("train", clicks, "--l2", 1, "--passes", 3)["log_loss"]
    evaluate, calls = Objective.__call__, iter(range(3))

    def interrupted(*arguments):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return evaluate(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Objective, "__call__", interrupted)
        assert cli.run("train", clicks, "--l2", 1, "-o", "m.hl", "--checkpoint", "c.hl")[0] == 130
    assert not (tmp_path / "m.hl").exists()
    for name in "m.hl.partial", "c.hl":
        assert cli.json("eval", name, clicks)["log_loss"] == pytest.approx(expected, rel=1e-6)


@pytest.mark.slow
def test_ctrl_c_while_reading_still_leaves_a_model(cli, tmp_path):
    write_clicks(tmp_path / "d.vw", 100_000)
    command = [sys.executable, "-m", "hashlearn", "train", "-", "-o", "m.hl"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        child.stdin.write((tmp_path / "d.vw").read_bytes())
        child.stdin.flush()
        next(line for line in child.stderr if line.startswith(b"reading:"))
        child.send_signal(signal.SIGINT)
        assert child.wait(120) == 130
    assert cli.json("eval", "m.hl.partial", "d.vw")["auc"] > 0.8
    assert hashlearn.load("m.hl.partial").rows > 0


def test_many_threads_prepare_exactly_what_one_does(cli, clicks, on_disk, monkeypatch):
    monkeypatch.setattr("hashlearn.cache.batches.BATCH_WORK", 500)
    on_disk()
    for threads in 1, 8:  # the one pass of L-BFGS only measures, so the model is the online pass's
        cli("train", clicks, "--l2", 1, "--passes", 1, "--threads", threads, "-o", f"{threads}.hl")
    for one, other in zip(hashlearn.load("1.hl").learned[:2], hashlearn.load("8.hl").learned[:2], strict=True):
        np.testing.assert_array_equal(one, other)
