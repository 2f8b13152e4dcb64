"""Real coordinators and workers on the loopback interface."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import hashlearn

SECRET = "the same for all of one job"
EXACT = ("--l2", 2, "--tol", 1e-9, "--bits", 18, "--threads", 1)
# The usual launcher listens on every interface; this one, with shared memory, on none.
MPIEXEC = ("env", "UCX_TLS=self,sm", Path(sys.executable).with_name("mpiexec.gforker"))


def click_table(path, count=3000, seed=0):
    """Sorted by label, so that some shards hold a single class."""
    random = np.random.default_rng(seed)
    users, sites, hours = random.integers(300, size=count), random.integers(12, size=count), random.normal(size=count)
    clicks = random.logistic(size=count) < np.sin(users) + np.cos(sites) + hours
    rows = sorted(zip(np.where(clicks, "yes", "no"), users, sites, hours, strict=True), key=lambda row: row[0])
    Path(path).write_text("click,user,site,hour\n" + "".join(f"{y},u{u},s{s},{h:.3f}\n" for y, u, s, h in rows))
    return path


def assert_same_weights(paths):
    first, *others = (hashlearn.load(path).learned for path in paths)
    for other in others:
        for ours, theirs in zip(first, other, strict=True):
            np.testing.assert_array_equal(ours, theirs)


class Process:
    def __init__(self, log, command, secret=SECRET, **options):
        self._log, environment = log, os.environ | {"HASHLEARN_SECRET": secret}
        with log.open("wb") as file:
            self.process = subprocess.Popen(
                list(map(str, command)), stdout=subprocess.PIPE, stderr=file, env=environment, text=True, **options
            )

    @property
    def said(self):
        return self._log.read_text()

    def wait_for(self, text):
        patience = time.monotonic() + 200
        while text not in self.said:
            assert time.monotonic() < patience and (self.process.poll() is None or text in self.said), self.said
            time.sleep(0.02)
        return self

    def wait_until_frozen(self):
        self.wait_for("signalled")
        assert os.waitid(os.P_PID, self.process.pid, os.WSTOPPED).si_code == os.CLD_STOPPED
        return self

    @property
    def status(self):
        return self.process.wait(200)

    @property
    def report(self):
        assert self.status == 0, self.said
        return json.loads(self.process.stdout.read())

    @property
    def error(self):
        assert self.status in (1, 2) and "Traceback" not in self.said, self.said
        return self.said.splitlines()[-1]


class Cluster:
    def __init__(self, folder):
        self._folder, self._started = folder, []

    def start(self, *command, **options):
        self._started.append(Process(self._folder / f"{len(self._started)}.log", command, **options))
        return self._started[-1]

    def coordinate(self, *arguments):
        self.coordinator = self.start(sys.executable, "-m", "hashlearn", "coordinator", *arguments)
        self.address = self.coordinator.process.stdout.readline().strip()
        return self.coordinator

    def work(self, shard, *arguments, fault=None, **options):
        program = (Path(__file__).with_name("faulty_worker.py"), *fault) if fault else ("-m", "hashlearn")
        joining = ("--join", self.address, "--shard", shard, "--json")
        return self.start(sys.executable, *program, "train", *arguments, *joining, **options)

    def close(self):
        for each in self._started:
            each.process.kill()
            each.process.wait()
