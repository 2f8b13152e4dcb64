import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from cluster_tools import MPIEXEC, SECRET, assert_same_weights

import hashlearn

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("stage", "victim"), [("reading", 1), ("learning", 0), ("L-BFGS", 1), ("saving", 0)])
def test_a_killed_worker_is_replaced_in_any_phase(cluster, job, stage, victim):
    arguments, objective = job
    cluster.coordinate()
    survivor = cluster.work(f"{1 - victim}/2", *arguments, "-o", "a.hl")
    assert cluster.work(f"{victim}/2", *arguments, "-o", "b.hl", fault=("SIGKILL", stage)).status == -signal.SIGKILL
    survivor.wait_for(f"Shard {victim} was lost")
    retried = cluster.work(f"{victim}/2", *arguments, "-o", "b.hl")
    assert survivor.report["objective"] == objective
    assert (retried.report["rows"], cluster.coordinator.status) == (3000, 0)
    assert ("Continuing from pass" in retried.said) == (stage in ("L-BFGS", "saving"))
    assert_same_weights(["a.hl", "b.hl"])


def test_with_no_replacement_all_fail_and_leave_a_checkpoint_for_any_number_of_workers(cli, cluster, job):
    arguments, objective = job
    cluster.coordinate("-o", "kept.hl")
    survivors = [cluster.work(f"{shard}/3", *arguments, "-o", "m.hl") for shard in (0, 1)]
    cluster.work("2/3", *arguments, "--deadline", 4, fault=("SIGKILL", "L-BFGS"))
    for each in *survivors, cluster.coordinator:
        assert "shard 2 is missing after the deadline of 4 s: " in each.error and ".partial" in each.error
    assert not Path("m.hl").exists() and hashlearn.load("kept.hl.partial").rows == 3000
    status, out, said = cli.run("train", *arguments, "--workers", 2, "--checkpoint", "m.hl.partial", "--json")
    assert status == 0 and "Continuing from pass" in said, said
    assert hashlearn.load("m.hl.partial").notes["checkpoint"]["passes"] > 5
    assert float(out.split('"objective": ')[1].split(",")[0]) == objective


def test_a_spare_takes_over_from_a_frozen_worker(cluster, job):
    arguments, objective = job
    cluster.coordinate()
    survivor = cluster.work("0/2", *arguments)
    frozen = cluster.work("1/2", *arguments, fault=("SIGSTOP", "L-BFGS")).wait_until_frozen()
    spare = cluster.work("1/2", *arguments)
    assert survivor.report["objective"] == objective == spare.report["objective"]
    assert "Shard 1 was lost: nothing was heard from it" in survivor.said
    assert frozen.process.poll() is None


def test_a_late_copy_waits_as_a_spare_and_succeeds_only_with_the_job(cluster, job):
    arguments, objective = job
    cluster.coordinate()
    first = cluster.work("0/2", *arguments, "-o", "m.hl", fault=("SIGSTOP", "L-BFGS"))
    cluster.work("1/2", *arguments)
    first.wait_until_frozen()
    spare = cluster.work("1/2", *arguments).wait_for("waits as a spare")
    assert spare.process.poll() is None
    first.process.send_signal(signal.SIGCONT)
    assert spare.status == 0 and Path("m.hl").exists()
    assert first.report["objective"] == objective


def test_nobody_waits_for_a_copy_that_stalls_on_its_input(cluster, job):
    (data, *arguments), _ = job
    header, *lines = Path(data).read_text().splitlines(keepends=True)
    for shard in 0, 1:
        Path(f"{shard}.csv").write_text(header + "".join(lines[shard::2]))
    cluster.coordinate()
    stalled = cluster.work("1/2", "-", "--format", "csv", *arguments, stdin=subprocess.PIPE)
    cluster.coordinator.wait_for("Shard 1 has connected")
    with Path("0.csv").open() as zero, Path("1.csv").open() as one:
        workers = [
            cluster.work(f"{n}/2", "-", "--format", "csv", *arguments, stdin=f) for n, f in enumerate((zero, one))
        ]
    assert [each.report["rows"] for each in workers] == [3000, 3000]
    assert stalled.status == 0


def test_a_worker_that_lives_but_does_nothing_is_named_at_the_deadline(cluster, job):
    arguments, _ = job
    cluster.coordinate()
    waiting = cluster.work("0/2", *arguments)
    idle = cluster.work("1/2", "-", *arguments[1:], "--deadline", 4, stdin=subprocess.PIPE)
    assert "shard 1" in waiting.error and "did no work" in waiting.error
    assert "did no work" in idle.error


def test_workers_outlive_a_dead_coordinator_until_their_deadline(cluster, job):
    arguments, objective = job

    def interrupted_job(*more):
        coordinator = cluster.coordinate()
        paused = cluster.work("0/2", *arguments, *more, "-o", "m.hl", fault=("SIGSTOP", "L-BFGS"))
        other = cluster.work("1/2", *arguments, *more)
        paused.wait_until_frozen()
        coordinator.process.kill()
        paused.process.send_signal(signal.SIGCONT)
        return paused.wait_for("The coordinator was lost"), other

    workers = interrupted_job()
    cluster.coordinate("--bind", cluster.address)
    assert [each.report["objective"] for each in workers] == [objective, objective]
    for each in interrupted_job("--deadline", 4):
        assert "the coordinator 127.0.0.1" in each.error and "was lost" in each.error
    assert hashlearn.load("m.hl.partial").rows == 3000


def test_strangers_and_misfits_are_refused_and_disturb_nothing(cluster, job):
    arguments, objective = job
    cluster.coordinate()
    host, port = cluster.address.split(":")
    first = cluster.work("0/2", *arguments)
    cluster.coordinator.wait_for("Shard 0 has connected")
    with socket.create_connection((host, port)) as silent, socket.create_connection((host, port)) as noisy:
        noisy.sendall(b"GET / HTTP/1.1\r\n" * 100)
        assert SECRET.encode() not in silent.recv(1000)
        assert "secrets differ" in cluster.work("1/2", *arguments, secret="another").error
        assert "set HASHLEARN_SECRET" in cluster.work("1/2", *arguments, secret="").error
        assert "its --bits is 19, but the job's is 18" in cluster.work("1/2", *arguments, "--bits", 19).error
        assert "its number of shards is 3" in cluster.work("1/3", *arguments).error
        assert cluster.work("1/2", *arguments).report["objective"] == objective == first.report["objective"]


@pytest.mark.parametrize("way", ["--join", "--workers", "--mpi"])
def test_a_bad_row_on_one_shard_ends_all_and_names_its_line(cli, cluster, job, way):
    arguments, _ = job
    with Path("clicks.csv").open("a") as file:
        file.write("yes,u1,s1,0.5\n" * 70_000 + "yes,u1,s1,0.5,surplus\n")
    if way == "--join":
        cluster.coordinate()
        errors = [each.error for each in [cluster.work(f"{shard}/2", *arguments) for shard in (0, 1)]]
    elif way == "--workers":
        errors = [cli.error("train", *arguments, "--workers", 2)]
    else:
        ranks = cluster.start(*MPIEXEC, "-n", 2, sys.executable, "-m", "hashlearn", "train", *arguments, "--mpi")
        assert ranks.status != 0
        errors = [ranks.said]
    assert all("clicks.csv, line 73002: the row has 5 cells" in each for each in errors), errors


def test_a_local_worker_is_started_again_and_none_outlives_its_parent(cluster, job):
    arguments, objective = job

    def paused_with_its_child():
        program = Path(__file__).with_name("faulty_worker.py"), "SIGSTOP", "L-BFGS"
        parent = cluster.start(sys.executable, *program, "train", *arguments, "--workers", 2, "--json")
        pid = parent.wait_until_frozen().process.pid
        return parent, int(Path(f"/proc/{pid}/task/{pid}/children").read_text())

    parent, child = paused_with_its_child()
    os.kill(child, signal.SIGKILL)
    parent.process.send_signal(signal.SIGCONT)
    assert parent.report["objective"] == objective

    parent, child = paused_with_its_child()
    parent.process.kill()
    patience, status = time.monotonic() + 20, Path(f"/proc/{child}/status")
    while status.exists() and "zombie" not in status.read_text():
        assert time.monotonic() < patience
        time.sleep(0.05)
