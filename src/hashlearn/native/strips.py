"""A weighted sum of strips of floats that stays in registers: the inner loop of a sparse matrix times a dense one."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from hashlearn.native.intrinsics import ARRAY, INT64, Code, instruction, nothing
from hashlearn.native.jit import i64

STRIP_BYTES = 256  # half the vector registers of AVX2 or of Arm


@instruction(nothing, ARRAY, i64, ARRAY, ARRAY, ARRAY)
def sum_strips(code: Code, out: Any, at: Any, strips: Any, which: Any, weights: Any) -> None:
    """`out[at:at + width] = weights @ strips[which]`, in float32 or float64. `which` is uint32."""
    builder, item = code.builder, code.view(out).data.type.pointee
    size = code.context.get_abi_sizeof(item)
    width = STRIP_BYTES // size
    vector = ir.VectorType(item, width)
    total = cgutils.alloca_once_value(builder, vector(None))
    with cgutils.for_range(builder, code.view(which).nitems) as loop:
        number = builder.zext(builder.load(builder.gep(code.view(which).data, [loop.index])), INT64)
        weight = code.spread(builder.load(code.pointer(weights, loop.index, item, span=1)), width)
        strip = builder.load(code.pointer(strips, builder.mul(number, INT64(width)), vector, span=width), align=size)
        builder.store(code.call(f"llvm.fmuladd.v{width}f{8 * size}", vector, weight, strip, builder.load(total)), total)
    builder.store(builder.load(total), code.pointer(out, at, vector, span=width), align=size)
