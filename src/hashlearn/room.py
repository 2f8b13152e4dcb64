"""Refusing what cannot fit before it is allocated. The system would grant it, and kill the process later."""

from hashlearn.arrays import physical_memory
from hashlearn.errors import InputError


def check_memory(needed: int, what: str, advice: str) -> None:
    """`needed` is a lower bound, in bytes."""
    if needed > (memory := physical_memory()):
        raise InputError(f"{what} needs {needed / 1e9:,.1f} GB, and this process may use {memory / 1e9:,.1f}; {advice}")
