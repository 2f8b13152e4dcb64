"""Sixteen float32 values handled as one.

Rows are a few dozen features long, too short for LLVM's loop vectoriser to get going, so the learners say it outright.
"""

import operator
from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numba.core import types
from numba.core.datamodel import models, register_default

from hashlearn.native.intrinsics import ARRAY, INT32, Code, instruction, nothing
from hashlearn.native.jit import f32, i64

WIDTH = 16
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_LanesType = type("LanesType", (types.Type,), {"__module__": __name__, "__qualname__": "_LanesType"})
register_default(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


class Lanes:
    """Exists only inside kernels, where + − × ÷ work lane by lane."""

    numba_type = _LanesType("Lanes")

    if TYPE_CHECKING:

        def __add__(self, other: "Lanes") -> "Lanes": ...
        def __sub__(self, other: "Lanes") -> "Lanes": ...
        def __mul__(self, other: "Lanes") -> "Lanes": ...
        def __truediv__(self, other: "Lanes") -> "Lanes": ...


def _define(operation: Any, name: str) -> None:
    @instruction(Lanes, Lanes, Lanes, implements=operation)
    def lane_by_lane(code: Code, a: Any, b: Any) -> Any:
        return getattr(code.builder, name)(a, b)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


@instruction(Lanes, f32)
def spread(code: Code, value: Any) -> Any:
    return code.spread(value, WIDTH)


@instruction(Lanes, ARRAY, i64)
def load(code: Code, array: Any, at: Any) -> Any:
    return code.builder.load(code.pointer(array, at, _VECTOR, span=WIDTH), align=4)


@instruction(nothing, ARRAY, i64, Lanes)
def store(code: Code, array: Any, at: Any, lanes: Any) -> None:
    code.builder.store(lanes, code.pointer(array, at, _VECTOR, span=WIDTH), align=4)


@instruction(Lanes, Lanes)
def root(code: Code, lanes: Any) -> Any:
    return code.call(f"llvm.sqrt.v{WIDTH}f32", _VECTOR, lanes)


@instruction(Lanes, Lanes, Lanes)
def smaller(code: Code, a: Any, b: Any) -> Any:
    return code.builder.select(code.builder.fcmp_ordered("<", a, b), a, b)


@instruction(f32, Lanes)
def total(code: Code, lanes: Any) -> Any:
    """The sum of the lanes, by halves: the same order on every CPU."""
    count = WIDTH
    while count > 1:
        count //= 2
        low, high = (ir.VectorType(INT32, count)(list(range(first, first + count))) for first in (0, count))
        lanes = code.builder.fadd(*(code.builder.shuffle_vector(lanes, lanes, half) for half in (low, high)))
    return code.builder.extract_element(lanes, INT32(0))
