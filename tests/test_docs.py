"""The manual's examples run, and a scorer written from the model format alone agrees with the library."""

import datetime
import itertools
import json
import math
import re
import shlex
import zlib
from collections import Counter
from pathlib import Path

import mmh3
import numpy as np
import pandas as pd
import pytest
from safetensors import safe_open

import hashlearn

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "(?:python|sh)")], ids=lambda page: page.name)
def test_the_examples_run(cli, page):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"site": random.choice(["a.example", "b.example"], 500), "ad": random.choice(["x", "y"], 500)})
    frame = frame.assign(hour=random.integers(24, size=500), click=random.integers(2, size=500))
    for name in "clicks.csv", "test.csv":
        frame.to_csv(name, index=False)
    frame.drop(columns="click").assign(impression=range(500)).to_csv("new.csv", index=False)
    Path("clicks.vw").write_text("".join(f"{row.click} |site {row.site} |ad {row.ad}\n" for row in frame.itertuples()))
    for line in "".join(blocks(page, "sh")).splitlines():
        if line.startswith("hashlearn "):
            cli(*shlex.split(line, comments=True)[1:])
    exec("\n".join(blocks(page, "python")), {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def murmur(text, seed=0):
    return mmh3.hash(text, seed, signed=False)


def of_integer(number, seed):
    return murmur(int(number).to_bytes(8, "little", signed=True), seed)


def mix(key):
    key = (key + 0x9E3779B97F4A7C15) % 2**64
    key = (key ^ key >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    key = (key ^ key >> 27) * 0x94D049BB133111EB % 2**64
    return key ^ key >> 31


def test_the_pinned_vectors(cli):
    text = (ROOT / "docs" / "model-format.md").read_text()
    vectors = re.findall(r"^\| (?:`(\S+)`)? ?\| `(\S+)` \| (\d+) \| (\d+) \| ([-+]1) \|$", text, re.MULTILINE)
    assert len(vectors) == 4
    for namespace, name, hashed, slot, sign in vectors:
        assert murmur(name, murmur(namespace)) == int(hashed)
        Path("one.vw").write_text(f"1 |{namespace} {name}\n")
        row = hashlearn.Hasher(bits=24).fit_transform("one.vw")
        assert (list(row.indices), list(row.data)) == ([int(slot)], [int(sign)])


def number_features(x, field, seed):
    """Each with whether it takes part in crosses."""
    z, d = (x - field["centre"]) / field["scale"], (x - field["origin"]) / field["width"]
    if abs(z) > field["limit"]:
        z = math.copysign(field["limit"] + math.log(abs(z) / field["limit"]), z)
    half, power = math.frexp(1 + abs(d))
    bins = [(power - 1) * 2**m + math.floor((2 * half - 1) * 2**m) for m in (0, 2)]
    coarse, fine = bins if d >= 0 else [-1 - each for each in bins]
    exactly = field["crossed_exactly"] and x == int(x)
    features = [(seed + 1, z, False), (seed + 4096 + coarse, 1, not exactly), (seed + 32768 + fine, 1, False)]
    return features + [(of_integer(x, seed), field["exact_weight"], exactly)] * (x == int(x))


def text_features(text, seed, idf):
    words = [murmur(word, seed) for word in re.findall(r"\w+|\S", text.lower())]
    counts = Counter(words + [of_integer(last, first) for first, last in itertools.pairwise(words)])
    values = {h: (1 + math.log(count)) * idf.get(h % 2**24, max(idf.values())) for h, count in counts.items()}
    length = math.hypot(*(value for h, value in values.items() if h % 2**24 in idf))
    return [(h, value / length, True) for h, value in values.items()]


def base_features(cell, field, idf):
    seed = murmur(field["name"].strip().casefold())
    if field["role"] == "category":
        return [(murmur(cell or "", seed), 1, True)]
    if field["role"] == "list":
        return [(murmur(item, seed), 1, True) for item in cell]
    if cell is None:
        return [(seed, 1, True)]
    if field["role"] == "date":
        days, weekday = (cell - datetime.datetime(1970, 1, 1)).days, cell.weekday()
        parts = (cell.year, cell.month, cell.day, 12 * cell.year + cell.month, days, weekday, cell.hour)
        return [
            (of_integer(8 * part + p, seed), 1, p == 6) for p, part in enumerate((*parts, 24 * weekday + cell.hour))
        ]
    return number_features(cell, field, seed) if field["role"] == "number" else text_features(cell, seed, idf)


def independent_margins(path, rows):
    assert zlib.crc32(path.read_bytes()[:-4]).to_bytes(4, "little") == path.read_bytes()[-4:]
    with safe_open(path, "numpy") as file:
        description, tensor = json.loads(file.metadata()["hashlearn"]), file.get_tensor
        weights = dict(zip(tensor("slots").tolist(), tensor("cells")[:, 0].tolist(), strict=True))
        idf = dict(zip(tensor("idf_keys").tolist(), tensor("idf_steps").tolist(), strict=True))
        intercepts = tensor("intercepts")[:, 0]
    plan = description["plan"]
    for row in rows:
        base = {field["name"]: base_features(row[field["name"]], field, idf) for field in plan["encoder"]["fields"]}
        keyed = [(mix(h % 2**32), value) for features in base.values() for h, value, _ in features]
        for cross in plan["crosses"]:
            for members in itertools.product(*([each for each in base[name] if each[2]] for name in cross)):
                key = mix(sum(mix(h % 2**32) for h, _, _ in members) % 2**64)
                keyed.append((key, math.prod(value for _, value, _ in members)))
        signed = [(key % 2 ** plan["bits"], -value if key >> 63 else value) for key, value in keyed]
        yield [b + sum(value * weights.get(slot + k, 0) for slot, value in signed) for k, b in enumerate(intercepts)]


@pytest.mark.parametrize("classes", [2, 3])
def test_a_scorer_written_from_the_format_agrees(tmp_path, classes):
    random = np.random.default_rng(0)

    def row(wild=1):
        return {
            "Site": str(random.choice(["a", "b", ""])) or None,
            "size": float(wild * random.lognormal()) if random.random() < 0.9 else None,
            "year": int(random.integers(1990, 2020)),
            "when": datetime.datetime(2024, 1, 1) + datetime.timedelta(hours=int(random.integers(9999))),
            "tags": random.choice(list("pqr"), random.integers(3)).tolist(),
            "note": " ".join(random.choice(["Tea,", "gin", "JAM!", "rum", f"new{wild}"], 9)),
        }

    rows, later = [row() for _ in range(400)], [row(wild) for wild in (1, 1e6, -3) * 10]
    crosses = ["Site:note", "size:year:when", "Site:tags"]
    model = hashlearn.Classifier(crosses=crosses, ngrams=2, l2=1.0).fit(rows, random.integers(classes, size=400))
    model.save(tmp_path / "m.hl")
    margins = np.array(list(independent_margins(tmp_path / "m.hl", later)))
    np.testing.assert_allclose(model.decision_function(later).reshape(margins.shape), margins, atol=1e-5)
