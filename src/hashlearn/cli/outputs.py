"""Checking, before any work is done, that an output can be written and is no input."""

import os
from collections.abc import Iterable
from pathlib import Path

from hashlearn.atomic import is_stream
from hashlearn.errors import InputError


def check_output(output: Path, inputs: Iterable[Path | None]) -> None:
    """None stands for standard input."""
    if output.is_dir():
        raise InputError(f"{output}: this is a folder; name a file to write")
    if not (is_stream(output) or os.access(output.resolve().parent, os.W_OK)):
        raise InputError(f"{output}: its folder does not exist, or cannot be written to")
    for path in inputs if output.is_file() else ():
        if os.path.samestat(output.stat(), os.fstat(0) if path is None else path.stat()):
            raise InputError(f"{output}: this is one of the inputs, and would be overwritten")
