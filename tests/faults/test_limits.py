"""Past a limit, refusal is quick and clear."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from hashlearn import room


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        (r"yes a | tr -d '\n'", "--format vw", "line 1: the row is longer than the limit of 256 MB"),
        (r"yes a, | tr -d '\n'", "--format csv --label a", "first row is longer than the limit of 16 MB"),
        ("(echo -n '1 |a '; seq -s ' ' 5000; echo '0 |a y')", "--cross a:a:a", "the limit is 10,000,000"),
        ("(echo y,a; seq -f 'c%.0f,x' 1e9)", "--format csv --label y", "the limit of 10,000 classes"),
        ("(seq -s , -f 'c%.0f' 100001; seq -s , 100001)", "--format csv --label c1", "the limit is 100,000"),
        ("yes '1 |a x'", "--bits 30 --solver online", "the table needs 12.9 GB, and this process may use 3.1"),
    ],
)
def test_under_a_cap_on_memory_and_time(source, options, cause):
    line = f"ulimit -v 3000000 -t 100; {source} | '{sys.executable}' -m hashlearn train - --threads 2 {options}"
    done = subprocess.run(["bash", "-c", line], capture_output=True, text=True)
    assert done.returncode == 2 and cause in done.stderr, done.stderr


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--task", "multiclass", "--bits", 20), "L-BFGS on .* weights needs .* lower --bits"),
        (("--task", "regression", "--kernel", "gaussian(1)", "--l2", 1), "matrix of 600 centres needs .* --budget"),
    ],
)
def test_what_cannot_fit_is_refused_before_it_is_allocated(cli, monkeypatch, options, cause):
    monkeypatch.setattr(room, "physical_memory", lambda: 1_000_000)
    Path("a.vw").write_text("".join(f"{row % 100} |a x{row}\n" for row in range(600)))
    assert re.search(cause, cli.error("train", "a.vw", *options))


@pytest.mark.parametrize(
    ("line", "limited", "free"),
    [("0::/a/b", "a/memory.max", "a/b/memory.max"), ("4:memory:/a", "memory/memory.limit_in_bytes", "memory.max")],
)
def test_the_limit_of_a_control_group_counts(tmp_path, line, limited, free):
    for name, content in ("groups", f"1:cpu:/\n{line}"), (limited, "4096"), (free, "max"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content + "\n")
    assert room._group_limits(tmp_path / "groups", tmp_path) == [4096]
