"""Kept caches with their description or their rows changed, and the checksum mended."""

import json
import struct
import zlib
from pathlib import Path
from random import Random

from fuzzing import Check
from fuzzing.models import write_data
from fuzzing.tools import command, given, mutated, mutated_json

_TRAILER = struct.Struct("<QI")
_RUNS = (
    "train t.csv --label kind --ignore y,seq --text note --cross site:price --bits 10 --l2 1 --passes 2 --cache kept",
    "train t.vw --task regression --bits 10 --solver online --rate 0.1 --cache kept",
    "vw t.vw -b 8 -q sn --passes 2 -p out --cache_file kept/rows",
)


def cache() -> Check:
    write_data()
    Path("kept").mkdir()
    kept = []
    for run in _RUNS:
        command(run, "--quiet")
        (path,) = set(Path("kept").iterdir()) - {each[1] for each in kept}
        kept.append((run, path, path.read_bytes()))

    def check(random: Random) -> None:
        run, path, whole = random.choice(kept)
        start, _ = _TRAILER.unpack(whole[-_TRAILER.size :])
        rows, text, way, what = whole[:start], whole[start : -_TRAILER.size], random.random(), "bytes"
        if way < 0.5:
            at = random.randrange(len(rows) // 64) * 64  # arrays start at these
            rows = rows[:at] + mutated(rows[at : at + 64], random)[:64].ljust(64, b"\0") + rows[at + 64 :]
        elif way < 0.95:
            description, what = mutated_json(json.loads(text), random, ("<u4", "<f8", "|i1", "<i8", "O", "<U3"))
            text = json.dumps(description).encode()
        else:
            text = mutated(text, random)
        path.write_bytes(rows + text + _TRAILER.pack(start, zlib.crc32(rows + text)))
        with given((run, what)):
            command(run, "--quiet")

    return check
