"""Refusing what cannot fit before it is allocated. The system would grant it, and kill the process later."""

import functools
import os
import resource
from contextlib import suppress
from pathlib import Path

from hashlearn.errors import InputError


def check_memory(needed: int, what: str, advice: str) -> None:
    """`needed` is a lower bound, in bytes."""
    if needed > (memory := physical_memory()):
        raise InputError(f"{what} needs {needed / 1e9:,.1f} GB, and this process may use {memory / 1e9:,.1f}; {advice}")


def physical_memory() -> int:
    """As much of it as this process may use, under `ulimit` and in a container."""
    limits = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min(each for each in (machine, *limits, *_group_limits()) if each > 0)


@functools.cache
def _group_limits(groups: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")) -> list[int]:
    """Of this process's control groups and of those above them, in either version."""
    limits = []
    for line in groups.read_text().splitlines() if groups.exists() else ():
        _, controller, group = line.split(":", 2)
        name = {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controller)
        for folder in (Path(f".{group}"), *Path(f".{group}").parents) if name else ():
            with suppress(OSError, ValueError):  # it is not mounted, or says "max"
                limits.append(int((root / controller / folder / str(name)).read_text()))
    return limits
