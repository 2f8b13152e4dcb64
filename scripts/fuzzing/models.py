"""Model files with one part changed and the checksum mended, put to every use."""

import json
import zlib
from pathlib import Path
from random import Random

import numpy as np
from safetensors.numpy import load

import hashlearn
from fuzzing import Check
from fuzzing.tools import BYTES, command, given, mutated, mutated_array, mutated_json
from hashlearn.settings import LOSSES, TASKS, UPDATES

_WORDS = (*LOSSES, *TASKS, *UPDATES, "category", "number", "date", "text", "list", "dna", "letters", "vw", "indexed")
_WORDS += ("table", "kernel", "hybrid", "dmy", "all", "site", "precomputed", "linear", "spectrum(3)", "poly(64)")
_SCORE = ("predict m.hl {} --margin", "eval m.hl {}", "explain m.hl {}")
_LOOK = ("inspect m.hl", "inspect m.hl {}", "export m.hl -o out.hl", "export m.hl {} -o out.csv", "report m.hl {}")
_RESUME = "train {} --resume m.hl -o out.hl"
_ONLINE = "--bits 10 --solver online"


def write_data() -> None:
    random, table, text = Random(0), ["y,kind,amount,site,price,day,note,seq"], []
    for row in range(60):
        note, sequence = " ".join(random.choices(("red", "tea", "gin", "Käse"), k=4)), random.choices("ACGT", k=20)
        features = f"s{row % 7},{random.random():.3f},2025-01-{1 + row % 28:02},{note},{''.join(sequence)}"
        table.append(f"{row % 2},{'abc'[row % 3]},{row / 7:.2f},{features}")
        text.append(f"{1 + row % 2} |site s{row % 7} price:{random.random():.3f} |note {note}")
    Path("t.csv").write_text("\n".join(table))
    Path("t.vw").write_text("\n".join(text))
    Path("t.svm").write_text("\n".join(f"{row % 2} {row % 5}:1 {9 + row % 7}:0.5" for row in range(60)))


def _trained(*recipes: str) -> list[tuple[str, bytes]]:
    """Each model with its recipe, which starts with the data."""
    write_data()
    models = []
    for recipe in recipes:
        command(f"vw {recipe} -f m.hl" if " -b " in recipe else f"train {recipe} -o m.hl --threads 1", "--quiet")
        hashlearn.load("m.hl")  # or every case would be refused, and prove nothing
        models.append((recipe, Path("m.hl").read_bytes()))
    return models


def _changed(whole: bytes, random: Random, focus: str) -> tuple[bytes, str]:
    """Written here, because the product's own writer would refuse most of these."""
    length, way = int.from_bytes(whole[:8], "little"), random.random()
    if way < 0.05:
        body, what = mutated(whole[:-4], random), "bytes"
        return body + zlib.crc32(body).to_bytes(4, "little"), what
    description, arrays = json.loads(json.loads(whole[8 : 8 + length])["__metadata__"]["hashlearn"]), load(whole)
    del arrays["checksum"]
    if way < 0.4:
        what = random.choice(sorted(name for name in arrays if name.startswith(focus) or focus != "names"))
        arrays[what] = np.ascontiguousarray(mutated_array(arrays[what], random))
        what += f" = {arrays[what]!r:.200}"
    elif focus and way < 0.8:
        description[focus], what = mutated_json(description[focus], random, _WORDS)
    else:
        description, what = mutated_json(description, random, _WORDS)
    entries, data = {"__metadata__": {"hashlearn": json.dumps(description)}}, b""
    for name, array in (*sorted(arrays.items()), ("checksum", np.zeros(1, np.uint32))):
        kind, start, data = f"{array.dtype.kind.upper()}{8 * array.itemsize}", len(data), data + array.tobytes()
        entries[name] = {"dtype": kind, "shape": array.shape, "data_offsets": (start, len(data))}
    header = json.dumps(entries, separators=(",", ":")).encode()
    body = len(header).to_bytes(8, "little") + header + data[:-4]
    return body + zlib.crc32(body).to_bytes(4, "little"), what


def _own(models: list[tuple[str, bytes]], uses: tuple[str, ...], focus: str = "") -> Check:
    def check(random: Random) -> None:
        (recipe, whole), use = random.choice(models), random.choice(uses)
        content, what = _changed(whole, random, focus)
        Path("m.hl").write_bytes(content)
        with given((recipe, use, what)):
            threads = "" if use.startswith("vw") else " --threads 1"
            command(use.format(recipe.split()[0]) + threads, "--quiet")

    return check


def model() -> Check:
    models = _trained(
        "t.csv --label y --ignore kind,amount,seq --text note --ngrams 2 --cross site:price --bits 10",
        f"t.csv --label kind --ignore y,seq --weight amount --class-weight a=2 {_ONLINE}",
        f"t.csv --label y --ignore kind,note --dna seq {_ONLINE}",
        f"t.vw --task regression --cross site:note {_ONLINE}",
        f"t.svm --update perceptron {_ONLINE}",
    )
    going_on = "train {} --cross site:note --bits 10 --l2 1 --passes 4 --checkpoint m.hl"
    Path("m.hl").unlink()
    command(going_on.format("t.vw"), "--passes", "2", "--quiet")
    checkpoint = _own([("t.vw", Path("m.hl").read_bytes())], (going_on,))
    finished = _own(models, (*_SCORE, *_SCORE, *_LOOK, _RESUME, _RESUME))
    return lambda random: (checkpoint if random.random() < 0.1 else finished)(random)


def kernel_model() -> Check:
    models = _trained(
        "t.csv --label kind --ignore y,seq --kernel gaussian --budget 20",
        "t.csv --label amount --ignore y,seq,kind --kernel gaussian --budget 20",
        "t.csv --label y --ignore kind,amount,site,price,day,note --kernel spectrum(3) --budget 20",
        "t.svm --kernel poly(2) --update voted-perceptron --budget 20",
    )
    return _own(models, (*_SCORE, "predict m.hl {} --std", "inspect m.hl", _RESUME), "kernel")


def names() -> Check:
    models = _trained(
        f"t.csv --label kind --ignore y,seq --text note --save-names {_ONLINE}",
        f"t.vw --cross site:note --save-names {_ONLINE}",
    )
    looks = ("inspect m.hl", "inspect m.hl --json", "inspect m.hl --name *s*", "inspect m.hl --slot 5")
    return _own(models, (*looks, "export m.hl -o out.csv", f"{_RESUME} --save-names"), "names")


def vw_model() -> Check:
    """VW's own binary files, and those that `hashlearn vw` writes."""
    import vowpalwabbit

    recipes = ("t.vw -b 6 -q sn --ngram n2 --l1 1e-4", "t.vw -b 8 --oaa 3", "t.vw -b 6 --ftrl")
    uses = ("predict m.hl {}", "inspect m.hl {}", "vw -i m.hl -d {} -t -p out --invert_hash names")
    uses += ("vw -i m.hl -d {} --loss_function squared -f out.hl", "export m.hl -o out.hl")
    ours, theirs = _own(_trained(*recipes), uses), []
    for recipe in (*recipes, "t.vw -b 6 --predict_only_model --link logistic"):
        workspace = vowpalwabbit.Workspace(recipe.removeprefix("t.vw") + " --quiet -f m.vw")
        for line in Path("t.vw").read_text().splitlines()[:9]:
            workspace.learn(line)
        workspace.finish()
        theirs.append(Path("m.vw").read_bytes())
    pieces = [*BYTES, b" --oaa 9", b" --cubic :::", b" --passes 2", b" --keep s", b" --bfgs", b" --data x"]

    def check(random: Random) -> None:
        if random.random() < 0.4:
            return ours(random)
        whole, use, cut = random.choice(theirs), random.choice(uses), random.choice((40, 120, 250, 9999))
        Path("m.hl").write_bytes(
            content := mutated(whole[:cut], random, pieces)[:cut].ljust(min(cut, 250)) + whole[cut:]
        )
        with given((use, content)):
            return command(use.format("t.vw"), "--quiet")

    return check
