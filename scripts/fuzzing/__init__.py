"""The fuzzers. Each prepares its files in the current folder, and returns a check that takes a seeded Random."""

import importlib
from collections.abc import Callable
from random import Random

Check = Callable[[Random], None]

TARGETS = {
    **dict.fromkeys(("vw", "vw-hashing", "libsvm", "csv", "jsonl", "words", "dna"), "texts"),
    **dict.fromkeys(("model", "kernel-model", "names", "vw-model"), "models"),
    "cache": "caches",
    "tree": "messages",
}


def prepare(target: str) -> Check:
    return getattr(importlib.import_module(f"fuzzing.{TARGETS[target]}"), target.replace("-", "_"))()


def run_case(check: Check, seed: int, case: int) -> None:
    check(Random(f"{seed}/{case}"))
