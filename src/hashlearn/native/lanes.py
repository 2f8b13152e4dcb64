"""Sixteen float32 values handled as one.

Rows are a few dozen features long, too short for LLVM's loop vectoriser to get going, so the learners say it outright.
"""

import operator
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numba.core import types
from numba.core.datamodel import models, register_default

from hashlearn.native.intrinsics import ARRAY, INT32, INT64, Code, instruction, nothing
from hashlearn.native.jit import f32, i64, inline, u64

WIDTH = 16
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_QUAD, _QUADS = ir.VectorType(ir.FloatType(), 4), ir.VectorType(ir.FloatType(), 4 * WIDTH)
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


def _indices(numbers: Iterable[int]) -> Any:
    numbers = list(numbers)
    return ir.VectorType(INT32, len(numbers))(numbers)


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
        low, high = (_indices(range(start, start + count)) for start in (0, count))
        lanes = code.builder.fadd(*(code.builder.shuffle_vector(lanes, lanes, half) for half in (low, high)))
    return code.builder.extract_element(lanes, INT32(0))


@instruction(Lanes, Lanes, Lanes)
def larger(code: Code, a: Any, b: Any) -> Any:
    return code.builder.select(code.builder.fcmp_ordered(">", a, b), a, b)


@instruction(Lanes, Lanes)
def magnitude(code: Code, lanes: Any) -> Any:
    return code.call(f"llvm.fabs.v{WIDTH}f32", _VECTOR, lanes)


@instruction(f32, Lanes)
def first(code: Code, lanes: Any) -> Any:
    return code.builder.extract_element(lanes, INT32(0))


@instruction(i64, Lanes)
def positive_lanes(code: Code, lanes: Any) -> Any:
    """A mask: bit i says whether lane i is above 0."""
    above = code.builder.fcmp_ordered(">", lanes, _VECTOR(None))
    return code.builder.zext(code.builder.bitcast(above, ir.IntType(WIDTH)), INT64)


@instruction(Lanes, ARRAY, i64)
def load_rest(code: Code, array: Any, at: Any) -> Any:
    """Like `load`, with zeros for the lanes past the end of the array."""
    builder = code.builder
    left = builder.sub(code.view(array).nitems, at)
    inside = builder.icmp_signed("<", _indices(range(WIDTH)), code.spread(builder.trunc(left, INT32), WIDTH))
    address = code.pointer(array, at, _VECTOR, span=1)
    return code.call(f"llvm.masked.load.v{WIDTH}f32.p0", _VECTOR, address, INT32(4), inside, _VECTOR(None))


def _define_copy(operation: str) -> Any:
    @instruction(nothing, ARRAY, i64, ARRAY, i64, u64)
    def copy_combining(code: Code, target: Any, to: Any, source: Any, at: Any, operand: Any) -> None:
        keys = ir.VectorType(INT64, WIDTH)
        loaded = code.builder.load(code.pointer(source, at, keys, span=WIDTH), align=8)
        combined = getattr(code.builder, operation)(loaded, code.spread(operand, WIDTH))
        code.builder.store(combined, code.pointer(target, to, keys, span=WIDTH), align=8)

    return copy_combining


# For sixteen uint64: `target[to:to + 16] = source[at:at + 16] + operand`, and the same with ^.
copy_adding, copy_xoring = map(_define_copy, ("add", "xor"))


@instruction(Lanes, Lanes, Lanes)
def raised(code: Code, lanes: Any, powers: Any) -> Any:
    return code.call(f"llvm.pow.v{WIDTH}f32", _VECTOR, lanes, powers)


# Three Lanes in a row hold sixteen triples, such as the cells of a table.


def _shuffled(code: Code, three: tuple[Any, ...], order: Iterable[int]) -> Any:
    both = _indices(range(2 * WIDTH))
    halves = code.builder.shuffle_vector(*three[:2], both), code.builder.shuffle_vector(three[2], three[2], both)
    return code.builder.shuffle_vector(*halves, _indices(order))


def _define_shuffle(order: Iterable[int]) -> Any:
    indices = list(order)

    @instruction(Lanes, Lanes, Lanes, Lanes)
    def shuffle(code: Code, *three: Any) -> Any:
        return _shuffled(code, three, indices)

    return shuffle


_firsts, _seconds, _thirds = (_define_shuffle(range(column, 3 * WIDTH, 3)) for column in range(3))
_head, _middle, _tail = (
    _define_shuffle(at % 3 * WIDTH + at // 3 for at in range(start, start + WIDTH))
    for start in range(0, 3 * WIDTH, WIDTH)
)


@inline
def load_triples(array: Any, at: int, count: int) -> tuple[Lanes, Lanes, Lanes]:
    """The firsts, seconds and thirds of `count` triples at the flat index `at`. Other lanes hold later ones, or 0."""
    a, b, c = load(array, at), spread(f32(0)), spread(f32(0))
    if 3 * count > WIDTH:
        b = load(array, at + WIDTH)
    if 3 * count > 2 * WIDTH:
        c = load(array, at + 2 * WIDTH)
    return _firsts(a, b, c), _seconds(a, b, c), _thirds(a, b, c)


@inline
def store_triples(array: Any, at: int, count: int, firsts: Lanes, seconds: Lanes, thirds: Lanes) -> None:
    """The lanes past `count` must be as they were loaded."""
    store(array, at, _head(firsts, seconds, thirds))
    if 3 * count > WIDTH:
        store(array, at + WIDTH, _middle(firsts, seconds, thirds))
    if 3 * count > 2 * WIDTH:
        store(array, at + 2 * WIDTH, _tail(firsts, seconds, thirds))


# A quad is four float32 values that lie side by side, such as a weight and its accumulators.


@instruction(nothing, ARRAY, i64, ARRAY, i64)
def copy_quad(code: Code, target: Any, to: Any, source: Any, at: Any) -> None:
    quad = code.builder.load(code.pointer(source, at, _QUAD, span=4), align=4)
    code.builder.store(quad, code.pointer(target, to, _QUAD, span=4), align=4)


def _merge_quad(code: Code, target: Any, to: Any, source: Any, at: Any) -> Any:
    builder, address = code.builder, code.pointer(target, to, _QUAD, span=4)
    old, new = builder.load(address, align=4), builder.load(code.pointer(source, at, _QUAD, span=4), align=4)
    largest = builder.select(builder.fcmp_ordered(">", new, old), new, old)
    builder.store(builder.shuffle_vector(builder.fadd(old, new), largest, _indices((0, 1, 6, 3))), address, align=4)
    return old


@instruction(nothing, ARRAY, i64, ARRAY, i64)
def merge_quad(code: Code, target: Any, to: Any, source: Any, at: Any) -> None:
    """Add the first two values of the source's quad to the target's; of the third, keep the larger."""
    _merge_quad(code, target, to, source, at)


@instruction(nothing, ARRAY, i64, ARRAY, i64)
def exchange_quad(code: Code, target: Any, to: Any, source: Any, at: Any) -> None:
    """The same, and leave in the source what the target held."""
    code.builder.store(_merge_quad(code, target, to, source, at), code.pointer(source, at, _QUAD, span=4), align=4)


def _define_column(column: int) -> Any:
    @instruction(Lanes, ARRAY, i64)
    def load_column(code: Code, quads: Any, at: Any) -> Any:
        block = code.builder.load(code.pointer(quads, code.builder.mul(at, INT64(4)), _QUADS, span=4 * WIDTH), align=4)
        return code.builder.shuffle_vector(block, block, _indices(range(column, 4 * WIDTH, 4)))

    return load_column


# Each takes one value from the sixteen quads that start at quad number `at`.
load_firsts, load_seconds, load_thirds = map(_define_column, range(3))


@instruction(nothing, ARRAY, i64, Lanes, Lanes, Lanes)
def store_quads(code: Code, quads: Any, at: Any, firsts: Any, seconds: Any, thirds: Any) -> None:
    """Sixteen quads from quad number `at` on. The fourth value of each is 0."""
    builder, both = code.builder, _indices(range(2 * WIDTH))
    halves = builder.shuffle_vector(firsts, seconds, both), builder.shuffle_vector(thirds, _VECTOR(None), both)
    block = builder.shuffle_vector(*halves, _indices(part * WIDTH + lane for lane in range(WIDTH) for part in range(4)))
    builder.store(block, code.pointer(quads, builder.mul(at, INT64(4)), _QUADS, span=4 * WIDTH), align=4)
