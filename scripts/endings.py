"""End each command in each of its stages: by `kill -9`, Ctrl-C, a full disk or a closed pipe.

Every output must then be as it was, or whole; and no other file and no process may be left. Each run is a fork of this
process, which has trained with threads before. With a number as the argument, only that many stages of each command.
"""

import itertools
import os
import resource
import select
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from random import Random

from fuzzing.models import write_data
from fuzzing.tools import command

import hashlearn
from hashlearn.cli import display, main
from hashlearn.jobs import caching

TRAIN = "train t.csv --label y --ignore kind,seq --text note --bits 12 --threads 2 -o"
COMMANDS = (
    f"{TRAIN} new.hl --test t.csv --validate t.csv --checkpoint check.hl --cache kept",
    f"{TRAIN} new.hl --solver lbfgs --l2 1 --save-names",
    f"{TRAIN} new.hl --solver online --save-every 20",
    f"{TRAIN} new.hl --solver online --passes 2",
    f"{TRAIN} new.hl --workers 2 --l2 1 --checkpoint check.hl",
    f"{TRAIN} new.hl --workers 2 --solver online",
    "train t.csv --label y --ignore kind,seq --kernel gaussian -o new.hl",
    "predict m.hl t.csv -o new.csv",
    "predict m.hl t.csv -o new.parquet",
    "predict m.hl t.csv",
    "eval m.hl t.csv",
    "inspect m.hl t.csv",
    "report m.hl - --format csv -o new.html",
    "export m.hl t.csv -o new.csv",
    "export m.hl -o new.hl",
    "vw t.vw -b 8 --passes 2 --cache_file kept/rows -f new.hl -p new.txt -r stdout --readable_model new.csv",
)
EARLIER = b"what an earlier run has left"


def at_each_stage(act: Callable[[], None]) -> None:
    """As a stage begins and first advances, and as the writing of a file begins and ends."""

    def before(owner: object, name: str, when: Callable[..., bool] = lambda *_: True) -> None:
        original = getattr(owner, name)
        setattr(owner, name, lambda *some, **more: (when(*some) and act(), original(*some, **more))[1])

    before(display._Lines, "stage")
    before(display._Lines, "advance", lambda progress, *_: not progress._rows)
    before(os, "fchmod")
    before(os, "link")


def run(line: str, prepare: Callable[[], None]) -> tuple[int, str]:
    """Its status and its messages. Those end only once every process that it started has ended."""
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        for descriptor, source in enumerate((os.open("t.csv", os.O_RDONLY), os.open(os.devnull, os.O_WRONLY), writing)):
            os.dup2(source, descriptor)
        prepare()
        sys.argv[1:] = line.split()
        main.main()
    os.close(writing)
    said, patience = b"", time.monotonic() + 200
    while select.select([reading], [], [], max(patience - time.monotonic(), 0))[0]:
        if not (more := os.read(reading, 1 << 16)):
            break
        said += more
    else:
        said += b"Traceback: it hangs, or has left a process"
        os.kill(child, signal.SIGKILL)
    os.close(reading)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), said.decode()


def files() -> dict[str, bytes]:
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def restore(before: dict[str, bytes]) -> None:
    for name in files().keys() - before.keys():
        Path(name).unlink()
    for name in (name for name in before if name.startswith("new.")):
        Path(name).write_bytes(EARLIER)


def signalling(number: int, stage: int) -> Callable[[], None]:
    def act() -> None:
        if next(stages) == stage:
            signal.raise_signal(number)
            time.sleep(1)  # on another thread than the main one, stay in this stage while that reacts

    stages = itertools.count()
    return lambda: at_each_stage(act)


def filling(size: int) -> Callable[[], None]:
    def prepare() -> None:
        caching.MEMORY = 0  # the cache goes to disk too
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    return prepare


def closing(descriptor: int) -> Callable[[], None]:
    def prepare() -> None:
        reading, writing = os.pipe()
        os.close(reading)
        os.dup2(writing, descriptor)

    return prepare


def is_whole(name: str, content: bytes, finished: dict[str, bytes]) -> bool:
    if name.endswith((".hl", ".partial")):  # these may be from an earlier pass
        with suppress(hashlearn.InputError):
            return hashlearn.load(name) is not None
    return content == finished.get(name)


def try_command(line: str, most: int) -> int:
    restore(before := files())
    run(line, lambda: None)  # compiles
    restore(before)
    status, said = run(line, lambda: at_each_stage(lambda: os.write(2, b"\0")))
    assert status == 0, said
    finished, stages, random = files(), range(said.count("\0")), Random(line)
    endings = {
        f"{number.name} in stage {stage}": (signalling(number, stage), [status])
        for number, status in ((signal.SIGKILL, -9), (signal.SIGINT, 130))
        for stage in random.sample(stages, min(most, len(stages)))
    }
    endings |= {f"a disk of {size} bytes": (filling(size), [0, 2]) for size in (300, 0, 5000, 12_000)[:most]}
    endings |= {f"descriptor {each} closed": (closing(each), [0, 141]) for each in (1, 2)[:most]}
    faults = 0
    for name, (prepare, statuses) in endings.items():
        restore(before)
        status, said = run(line, prepare)
        spoilt = [path for path, content in files().items() if content != before.get(path)]
        spoilt = [path for path in spoilt if not is_whole(path, Path(path).read_bytes(), finished)]
        if status not in statuses or "Traceback" in said or spoilt or before.keys() - files().keys():
            print(f"FAULT: {line}, with {name}: the status {status}, stray or spoilt {spoilt}\n{said}", flush=True)
            faults += 1
    restore(before)
    print(f"{len(endings):3} endings: {line}", flush=True)
    return faults


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for each in "kept", "scratch":
            Path(each).mkdir()
        os.environ["TMPDIR"] = tempfile.tempdir = str(Path("scratch").resolve())
        write_data()
        command(f"{TRAIN} m.hl")
        for suffix in "hl", "csv", "parquet", "html", "txt":
            Path(f"new.{suffix}").write_bytes(EARLIER)
        sys.exit(any([try_command(line, int(sys.argv[1]) if sys.argv[1:] else 99) for line in COMMANDS]))  # noqa: C419
