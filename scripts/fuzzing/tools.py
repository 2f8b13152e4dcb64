"""Mutating bytes, JSON and arrays, and running the command on the result."""

import copy
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from random import Random
from typing import Any

import numpy as np

from hashlearn import ClusterError, InputError
from hashlearn.cli.commands import app

BYTES = [bytes([each]) for each in b"\0\x01\t\n\r \"'#,-.0159:;e|\x7f\x80\xbf\xc3\xe2\xf0\xf4\xff"]
NUMBERS = [0, 1, -1, 2, 3, 7, 31, 64, 255, 10_001, 2**16, 2**31 - 1, 2**31, 2**32, 2**63, -(2**63), 10**30]
FRACTIONS = [0.0, 0.5, -1.5, 1e-320, 1e39, 1e308, float("inf"), float("nan")]
ODDITIES = [None, True, False, "", "x", "\ud800", "*", [], [[]], [None], ["x"], [1, 2], {}, {"x": 1}]


def mutated(data: bytes, random: Random, pieces: Sequence[bytes] = BYTES) -> bytes:
    changed = bytearray(data)
    for _ in range(random.choice((1, 1, 2, 3, 8))):
        at, other = random.randint(0, len(changed)), random.randint(0, len(changed))
        match random.randrange(8):
            case 0:
                changed[at : at + 1] = random.randbytes(1)
            case 1:
                del changed[at : at + random.choice((1, 4, 20, len(changed)))]
            case 2:
                changed[at:at] = changed[other : other + random.randint(1, 70)]
            case 3:  # about the width of a word or a vector
                changed[at:at] = random.choice(pieces) * random.choice((7, 8, 9, 16, 63, 64, 65, 300))
            case 4:
                changed[at : at + 4] = (random.choice(NUMBERS) % 2**32).to_bytes(4, "little")
            case _:
                changed[at : at + random.randint(0, 2)] = random.choice(pieces)
    return bytes(changed)


def _places(value: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[Any, Any, tuple[Any, ...]]]:
    for key in value if isinstance(value, dict) else range(len(value))[:12] if isinstance(value, list) else ():
        yield value, key, (*path, key)
        yield from _places(value[key], (*path, key))


def mutated_json(value: Any, random: Random, words: Sequence[str] = ("x",)) -> tuple[Any, str]:
    """With one part changed, mostly for a value of its own type; and what was done."""
    places = list(_places(value := copy.deepcopy(value)))
    owner, key, path = random.choice(places)
    old, way = owner[key], random.randrange(10)
    if way == 0:
        del owner[key]
        return value, f"{path} removed"
    if way < 3:
        new = random.choice(random.choice((ODDITIES, NUMBERS, FRACTIONS)))
    elif way == 3 or old is None or isinstance(old, dict):
        other, its_key, _ = random.choice(places)
        new = random.choice((copy.deepcopy(other[its_key]), random.choice(words)))
    elif isinstance(old, bool):
        new = not old
    elif isinstance(old, int | float):
        new = random.choice([old + 1, old - 1, old * 2, *(NUMBERS if isinstance(old, int) else FRACTIONS)])
    elif isinstance(old, str):
        new = random.choice((random.choice(words), mutated(old.encode(errors="replace"), random).decode("latin-1")))
    else:
        new = random.choice((old[::-1], old[1:], old + old[:1], old * 40, []))
    owner[key] = new
    return value, f"{path} = {new!r:.200}"


def mutated_array(array: Any, random: Random) -> Any:
    array, way = np.atleast_1d(array).copy(), random.randrange(8)
    if way < 4 and array.size:
        odd = np.array(random.choice(FRACTIONS if array.dtype.kind == "f" else NUMBERS[:14]))
        array.flat[random.choice((0, -1, random.randrange(array.size), slice(None)))] = odd.astype(array.dtype)
        return array
    if way == 4:
        return array.astype(random.choice(("u1", "i4", "u4", "i8", "u8", "f4", "f8")))
    longer = np.concatenate([array, array[:1]])
    return random.choice((array[1:], array[:-1], array[:0], array[::-1], longer, array.ravel(), array.T, array[None]))


@contextmanager
def given(what: object) -> Iterator[None]:
    """A clear refusal is fine. Anything else is passed on, with the input that caused it."""
    try:
        yield
    except (InputError, ClusterError):
        pass
    except Exception as error:
        error.add_note(f"Given: {what!r:.1500}")
        raise


def command(line: str, *more: str) -> None:
    with redirect_stdout(sink := io.TextIOWrapper(io.BytesIO(), "utf-8", "replace")), redirect_stderr(sink):
        app([*line.split(), *more], standalone_mode=False)
