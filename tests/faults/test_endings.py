"""No way of ending loses a file or leaves one, and no output replaces an input."""

import subprocess
import sys
from pathlib import Path

import pytest
import vowpalwabbit

from hashlearn import atomic

TEXT = "1 |a x\n-1 |a y\n"


@pytest.mark.slow
def test_each_command_ends_cleanly_in_one_of_its_stages():
    script = Path(__file__).parents[2] / "scripts" / "endings.py"
    done = subprocess.run([sys.executable, script, "1"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("nameless", [True, False])
def test_a_draft_takes_the_place_of_the_old_file_only_when_it_is_whole(tmp_path, monkeypatch, nameless):
    if not nameless:
        monkeypatch.setattr(atomic, "_nameless_in", lambda folder: None)
    (path := tmp_path / "out").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), atomic.replacing(path) as file:
        file.write(b"half")
        assert len(list(tmp_path.iterdir())) == (1 if nameless else 2)
        raise KeyboardInterrupt
    assert path.read_bytes() == b"old"
    with atomic.replacing(path) as file:
        file.write(b"new")
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"new"]


def test_an_output_that_is_a_descriptor_keeps_what_its_file_held(tmp_path):
    with (tmp_path / "log").open("ab") as log:
        log.write(b"earlier, ")
        with atomic.replacing(atomic.path_to(log)) as file:
            file.write(b"later")
    assert (tmp_path / "log").read_bytes() == b"earlier, later"


@pytest.mark.parametrize(
    "line",
    [
        *(f"vw -d {{}} {flag} {{}}" for flag in ("-f", "-p", "-r", "--readable_model", "--invert_hash")),
        "vw -d {} --cache_file stdout.vw",
        "train {} --checkpoint {}",
        "train other.vw --test {} -o {}",
        "train other.vw --validate {} -o {}",
        "train {} --workers 2 -o {}",
        "predict m.hl {} -o {}",
        "report m.hl {} -o {}",
        "export m.hl {} -o {}",
    ],
)
def test_no_output_replaces_the_data(cli, line):
    name = "stdout.hl.vw"  # VW's word for the screen, and the name that a cache for stdout.vw gets
    for each in name, "other.vw":
        Path(each).write_text(TEXT)
    cli("train", name, "-o", "m.hl", "--solver", "online", "--bits", 8)
    assert "would be overwritten" in cli.error(*line.replace("{}", name).split())
    assert Path(name).read_text() == TEXT


def test_a_model_of_vw_is_not_replaced_by_one_that_vw_cannot_read(cli):
    vowpalwabbit.Workspace("--quiet -f m.vw").finish()
    Path("a.vw").write_text(TEXT)
    assert "would be overwritten" in cli.error("vw", "a.vw", "-i", "m.vw", "-f", "m.vw", "--loss_function", "squared")
