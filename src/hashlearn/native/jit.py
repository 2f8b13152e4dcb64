"""The three decorators that turn Python into machine code, and the casts that keep its types exact.

Compiled code never allocates: callers pass every buffer in. In return it needs no reference counting.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import overload, register_jitable

from hashlearn.native.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_INLINED = {**_OPTIONS, "forceinline": True}

# Numba widens freely (uint32 * uint32 is uint64; float32 * 0.5 is float64), so kernels cast each step.
# An unsigned index also spares the check for counting from the end.
u32 = cast(Callable[[Any], int], np.uint32)
u64 = cast(Callable[[Any], int], np.uint64)
i64 = cast(Callable[[Any], int], np.int64)
f32 = cast(Callable[[Any], float], np.float32)
f64 = cast(Callable[[Any], float], np.float64)


def kernel(function: Function) -> Function:
    """An entry point from Python: compiled on first use, cached on disk, run without the GIL."""
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    dispatcher._cache = KernelCache(function.__module__, function.__name__)
    return cast(Function, dispatcher)


def specialised(entry: Function, *examples: Any) -> Function:
    """A kernel for arguments of exactly these types, which it then does not check. That saves microseconds."""
    dispatcher = cast(Any, entry)
    return cast(Function, dispatcher.compile(tuple(map(numba.typeof, examples))))


def inline(function: Function) -> Function:
    """A helper that becomes part of each kernel that calls it."""
    return cast(Function, register_jitable(**_INLINED)(function))


def outline(function: Function) -> Function:
    """A helper for rare cases, which stays a call so that the hot loop stays small."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


def method(default: Function) -> Function:
    """`f(part, ...)` compiles to the method `f` of the NamedTuple `part`, or to this body if it has none.

    That lets one loop serve every loss and update rule at the speed of a hand-fused one, and still be cached.
    """

    @functools.wraps(default)
    def choose(part: Any, *_: Any) -> Any:
        return getattr(part.instance_class, default.__name__, default)

    overload(default, jit_options=_INLINED, strict=False)(choose)
    return default
