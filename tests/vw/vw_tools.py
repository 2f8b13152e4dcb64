"""Running one command line through VW and through us, on seeded random files."""

import os
import random
import re
import shlex
import tempfile
from pathlib import Path

import numpy as np
from vowpalwabbit import Workspace


def vw(line):
    """Runs the real thing. Returns its log."""
    with tempfile.TemporaryFile() as log:
        saved = {stream: os.dup(stream) for stream in (1, 2)}
        for stream in saved:
            os.dup2(log.fileno(), stream)
        try:
            Workspace(arg_list=shlex.split(line)).finish()
        finally:
            for stream, copy in saved.items():
                os.dup2(copy, stream)
                os.close(copy)
        log.seek(0)
        return log.read().decode(errors="replace")


def ours(cli, line):
    status, _, log = cli.run("vw", *shlex.split(line))
    assert status == 0, log
    return log


def average_loss(log):
    return float(re.search(r"^average loss = (\S+)", log, re.MULTILINE)[1])


def numbers(path):
    """The predictions in a file, without classes' names and tags."""
    lines = [line.split() for line in Path(path).read_text().splitlines()]
    return np.array([[float(each.split(":")[-1]) for each in line if not each.startswith("t")] for line in lines])


def tags(path):
    return re.findall(r"(?: (t\S*))?\n", Path(path).read_text())


def weights(path):
    """Of a readable model, by slot."""
    rows = re.findall(
        r"^(?:.*:)?(\d+):(\S+)", re.split(r"^:[01]\n", Path(path).read_text("latin-1"), flags=re.MULTILINE)[1], re.M
    )
    return {int(slot): float(weight) for slot, weight in rows}


def assert_close(mine, theirs, tolerance=1e-3):
    assert mine.shape == theirs.shape
    assert np.max(np.abs(mine - theirs) / np.maximum(np.abs(theirs), 1)) <= tolerance


def assert_same_run(cli, line, tolerance=1e-3):
    """Returns both logs."""
    theirs, mine = vw(f"{line} -p theirs -r theirs.raw"), ours(cli, f"{line} -p mine -r mine.raw")
    assert_close(numbers("mine"), numbers("theirs"), tolerance)
    assert tags("mine") == tags("theirs")
    if Path("theirs.raw").stat().st_size:  # VW leaves it empty under --probabilities
        assert_close(numbers("mine.raw"), numbers("theirs.raw"), tolerance)
    assert abs(average_loss(mine) - average_loss(theirs)) <= 0.005 * average_loss(theirs) + 1e-6
    return mine, theirs


def write_random_file(path, seed, labels, rows=300, unlabelled=0.03):
    """With repeated features and namespaces, strings, numbers as names, scales, tags, importances and bases.

    `labels` is "sign", "amount", "count", or a number of classes.
    """
    draw, lines = random.Random(seed), []
    for row in range(rows):
        sections, score = [], draw.gauss(0, 0.5)
        for namespace in draw.sample(["a", "apple", "b", "c:0.5", "", "7", "é", "b"], draw.randint(1, 4)):
            features = []
            for _ in range(draw.randint(":" in namespace, 5)):
                number, value = draw.randrange(12), round(draw.uniform(-1, 2), 3)
                score += (number % 3 - 1) / 2
                spellings = ["w{}", "w{}", "{}", "x{}:{}", "0123456789{}", "k{}:red", "a_long_name_{}:{}", ":{1}"]
                features.append(draw.choice(spellings).format(number, value))
            sections.append(" ".join([f"|{namespace}", *features]))
        spelled = {"sign": 1 if score > 0 else -1, "amount": round(score + 1, 2), "count": int(abs(score) * 2)}
        header = [spelled[labels] if labels in spelled else int(score * 2) % labels + 1]
        if draw.random() < 0.3:
            header += [draw.choice([0.5, 2, 3]), *[round(draw.gauss(0, 0.3), 2)] * (labels in spelled and row % 2)]
        header = [] if draw.random() < unlabelled else header
        tag = draw.choice(["", "", f"'t{row} ", f"t{row}"])
        lines.append("".join(f"{each} " for each in header) + tag + " ".join(sections) + "\n" * (draw.random() < 0.02))
    Path(path).write_text("\n".join(lines) + "\n")
