"""Workers in separate network namespaces, with a partition in the middle of L-BFGS. Run as root, on Linux.

Everything happens inside new namespaces, so the machine's own network is not touched.
"""

import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from hashlearn.synthetic import click_log

PREFIX, WORKERS = f"hl{os.getpid()}", 3
HASHLEARN = (sys.executable, "-m", "hashlearn")
TRAIN = (*HASHLEARN, "train", "clicks.vw", "--l2", "5", "--tol", "1e-9", "--threads", "1", "--json")


def ip(space: str, command: str) -> None:
    subprocess.run(["ip", "-n", PREFIX + space, *command.split()], check=True)


def build_network(stack: ExitStack) -> None:
    """The coordinator is 10.9.0.100, on the bridge. Worker i is 10.9.0.(i + 1)."""
    for space in "hub", *map(str, range(WORKERS)):
        subprocess.run(["ip", "netns", "add", PREFIX + space], check=True)
        stack.callback(subprocess.run, ["ip", "netns", "delete", PREFIX + space])
        ip(space, "link set lo up")
    for command in "link add hub type bridge", "address add 10.9.0.100/24 dev hub", "link set hub up":
        ip("hub", command)
    for shard in range(WORKERS):
        ip("hub", f"link add port{shard} type veth peer name wire netns {PREFIX}{shard}")
        ip("hub", f"link set port{shard} master hub up")
        ip(str(shard), f"address add 10.9.0.{shard + 1}/24 dev wire")
        ip(str(shard), "link set wire up")


def start(stack: ExitStack, space: str, *command: str) -> "subprocess.Popen[str]":
    pipe = subprocess.PIPE
    process = subprocess.Popen(["ip", "netns", "exec", PREFIX + space, *command], stdout=pipe, stderr=pipe, text=True)
    stack.callback(process.kill)
    return process


def heard(process: "subprocess.Popen[str]", text: str) -> str:
    return next(line.strip() for line in process.stderr if text in line)


def partitioned(title: str, cut: tuple[str, str], mend: tuple[str, str] | None, news: str, optimum: float) -> None:
    print(f"\n{title}")
    with ExitStack() as stack:
        build_network(stack)
        coordinator = start(stack, "hub", *HASHLEARN, "coordinator", "--bind", "10.9.0.100", "--deadline", "20")
        joining = ("--join", coordinator.stdout.readline().strip(), "-o", "m.hl")
        workers = [start(stack, str(n), *TRAIN, *joining, "--shard", f"{n}/{WORKERS}") for n in range(WORKERS)]
        heard(workers[0], "pass 4,")
        ip(*cut)
        began = time.monotonic()
        if news:
            print(f"  {heard(workers[0], news)} ({time.monotonic() - began:.1f} s after the cut)")
        if mend:
            ip(*mend)
        for shard, worker in enumerate(workers):
            out, said = worker.communicate(timeout=200)
            assert worker.returncode == (0 if mend else 1), said
            if mend:
                print(f"  shard {shard}: the objective is {json.loads(out)['objective']:.4f}")
                assert abs(json.loads(out)["objective"] / optimum - 1) < 1e-5
            else:
                print(f"  shard {shard}, after {time.monotonic() - began:.0f} s: {said.splitlines()[-1]}")
                assert Path("m.hl.partial").exists()


if __name__ == "__main__":
    os.environ["HASHLEARN_SECRET"] = secrets.token_hex()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("clicks.vw").write_bytes(b"".join(map(click_log.as_vw_text, click_log.clicks(100_000, 1))))
        alone = json.loads(subprocess.run([*TRAIN, "--quiet"], stdout=subprocess.PIPE, check=True).stdout)["objective"]
        print(f"On one machine, the objective is {alone:.4f}")
        unplug, plug = ("hub", "link set port2 nomaster"), ("hub", "link set port2 master hub")
        partitioned("Shard 2 is cut off, and comes back", unplug, plug, "was lost", alone)
        partitioned("Shard 2 is cut off for good", unplug, None, "was lost", alone)
        one_edge = ("2", "route add blackhole 10.9.0.1/32")
        partitioned("Shards 0 and 2 lose each other, but not the coordinator", one_edge, None, "", alone)
