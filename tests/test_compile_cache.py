"""The cache of kernels, in a package of its own that holds one tiny kernel."""

import os
import shutil
import subprocess
import sys

import pytest

from hashlearn.native.cache import BUILDS_KEPT, PACKAGE

pytestmark = pytest.mark.slow

CALLEE = "from hashlearn.native.jit import inline\n@inline\ndef step(x):\n    return x + {}\n"
CALLER = """
from hashlearn.callee import step
from hashlearn.native.jit import kernel
@kernel
def run(x):
    return step(x)
"""
SCRIPT = "import logging; logging.basicConfig(level='INFO'); from hashlearn.caller import run; print(run({}))"


class Package:
    def __init__(self, root):
        self.folder = root / "hashlearn"
        (self.folder / "native").mkdir(parents=True)
        for name in "__init__.py", "atomic.py", "errors.py", "native/__init__.py", "native/cache.py", "native/jit.py":
            shutil.copy(PACKAGE / name, self.folder / name)
        (self.folder / "caller.py").write_text(CALLER)
        self.add(1)
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
        self.environment |= {"PYTHONPATH": str(root), "HOME": str(root), "XDG_CACHE_HOME": str(root / "cache")}

    def add(self, amount):
        (self.folder / "callee.py").write_text(CALLEE.format(amount))

    def start(self, argument, **environment):
        command = [sys.executable, "-c", SCRIPT.format(argument)]
        pipe = subprocess.PIPE
        return subprocess.Popen(command, env=self.environment | environment, stdout=pipe, stderr=pipe, text=True)

    def run(self, argument=1, **environment):
        return outcome(self.start(argument, **environment))


def outcome(process):
    out, err = process.communicate()
    assert process.returncode == 0, err
    return out.strip(), "compiled" if "Compiling" in err else "loaded"


@pytest.fixture
def package(tmp_path):
    return Package(tmp_path)


def test_a_kernel_is_kept_until_its_callee_or_the_bounds_flag_changes(package):
    assert package.run() == ("2", "compiled")
    assert package.run() == ("2", "loaded")
    assert package.run(NUMBA_BOUNDSCHECK="1") == ("2", "compiled")
    package.add(100)
    assert package.run() == ("101", "compiled")


def test_a_truncated_file_is_replaced(package):
    package.run()
    (stored,) = package.folder.rglob("kernels/*/*")
    stored.write_bytes(stored.read_bytes()[:-50])
    assert [package.run(), package.run()] == [("2", "compiled"), ("2", "loaded")]


def test_a_read_only_install_uses_the_users_cache_or_none(package, tmp_path):
    # A file in the place of a folder stops even the superuser.
    blocked = package.folder / "native" / "__pycache__"
    blocked.touch()
    assert package.run(HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == ("2", "compiled")
    assert not list(tmp_path.rglob("kernels"))
    assert [package.run(), package.run()] == [("2", "compiled"), ("2", "loaded")]


def test_processes_that_compile_at_once_each_keep_their_own_kernel(package):
    running = [package.start(argument) for argument in (1, 0.5) * 4]
    assert [outcome(process)[0] for process in running] == ["2", "1.5"] * 4
    assert [package.run(1), package.run(0.5)] == [("2", "loaded"), ("1.5", "loaded")]
    assert len(list(package.folder.rglob("kernels/*/*"))) == 2


def test_old_builds_are_removed(package):
    package.run()
    (stored,) = package.folder.rglob("kernels/*/*")
    for age in range(BUILDS_KEPT + 2):
        stored.with_name(f"old{age}").touch()
        os.utime(stored.with_name(f"old{age}"), (age, age))
    package.add(2)
    assert [package.run(), package.run()] == [("3", "compiled"), ("3", "loaded")]
    assert len(list(stored.parent.iterdir())) == BUILDS_KEPT


def test_only_what_a_kernel_imports_or_is_given_makes_it_compile_again(package):
    part = (
        "from typing import NamedTuple\nclass Part(NamedTuple):\n    x: int\n    def step(self):\n        return {}\n"
    )
    (package.folder / "callee.py").write_text("from hashlearn.native.jit import method\n@method\ndef step(x): ...\n")
    (package.folder / "part.py").write_text(part.format(5))
    argument = "__import__('hashlearn.part').part.Part(0)"
    assert package.run(argument) == ("5", "compiled")
    (package.folder / "other.py").write_text("unrelated = 1")
    assert package.run(argument) == ("5", "loaded")
    (package.folder / "part.py").write_text(part.format(66))
    assert package.run(argument) == ("66", "compiled")
