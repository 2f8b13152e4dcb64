"""Checking what a file has given us. Kernels check no bounds, so a right checksum is not enough."""

import dataclasses
from collections.abc import Mapping
from types import UnionType
from typing import Any, get_args, get_origin

# What code that trusts its JSON raises when that is odd.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)


def require(*conditions: object) -> None:
    if not all(conditions):
        raise ValueError


def conforms(value: Any, kind: Any) -> bool:
    """Whether a value that came from JSON is what its annotation says."""
    if kind is float or kind is int:
        return (type(value) is float and kind is float) or (type(value) is int and abs(value) < 2**62)
    if kind is str or kind is bool:
        return type(value) is kind
    origin, parts = get_origin(kind), get_args(kind)
    if origin is UnionType:
        return any(conforms(value, part) for part in parts)
    if origin is tuple and parts[-1] is not ...:  # which JSON has made a list
        return isinstance(value, list) and len(value) == len(parts) and all(map(conforms, value, parts))
    if origin in (tuple, list):
        return isinstance(value, origin) and all(conforms(each, parts[0]) for each in value)
    if origin in (Mapping, dict):
        return isinstance(value, dict) and all(conforms(each, parts[1]) for each in value.values())
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    return isinstance(value, origin or kind) and all(conforms(getattr(value, each.name), each.type) for each in fields)
