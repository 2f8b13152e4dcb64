"""Single instructions that Numba lacks. All are generic LLVM, so they compile for any little-endian CPU."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.imputils import lower_builtin
from numba.core.typing.templates import AbstractTemplate, infer_global

from hashlearn.native.jit import f64, i64, u64

Result = TypeVar("Result")

ARRAY: Any = object()
BYTE, INT32, INT64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
PADDING = 64  # bytes that must follow any text, because the instructions here read past the part that matters


class Code(NamedTuple):
    """What an instruction needs to emit itself."""

    context: Any
    builder: Any
    array_types: dict[int, Any]  # by the identity of the value

    def view(self, array: Any) -> Any:
        return self.context.make_array(self.array_types[id(array)])(self.context, self.builder, array)

    def pointer(self, array: Any, index: Any, kind: Any, span: int = 0) -> Any:
        """A pointer to `kind` at `array[index]`. With bounds checks on, `span` items must lie there."""
        view = self.view(array)
        if span and self.context.enable_boundscheck:
            for each in (index, self.builder.add(index, INT64(span - 1))):
                cgutils.do_boundscheck(self.context, self.builder, each, view.nitems)
        return self.builder.bitcast(self.builder.gep(view.data, [index]), kind.as_pointer())

    def call(self, name: str, result: Any, *values: Any) -> Any:
        kind = ir.FunctionType(result, [value.type for value in values])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, kind, name), values)

    def spread(self, value: Any, count: int) -> Any:
        first = self.builder.insert_element(ir.VectorType(value.type, count)(None), value, INT32(0))
        return self.builder.shuffle_vector(first, first, ir.VectorType(INT32, count)(None))


def _numba_type(kind: Any) -> Any:
    return types.none if kind is nothing else getattr(kind, "numba_type", None) or numba.from_dtype(kind)


def nothing(_: Any) -> None:
    """The result type of an instruction that has none."""


def instruction(
    result: Callable[..., Result], *parameters: Any, implements: Any = None
) -> Callable[[Callable[..., Any]], Callable[..., Result]]:
    """Let kernels call `emit(code, *values)` without the `code`, or reach it through the operator it `implements`."""

    def register(emit: Callable[..., Any]) -> Callable[..., Result]:
        def resolve(template: Any, given: tuple[Any, ...], _keywords: Any) -> Any:
            if len(given) != len(parameters):
                return None
            taken = [
                actual if wanted is ARRAY else _numba_type(wanted)
                for wanted, actual in zip(parameters, given, strict=True)
            ]
            if all(template.context.can_convert(*pair) for pair in zip(given, taken, strict=True)):
                return _numba_type(result)(*taken)
            return None

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            emitted = emit(Code(context, builder, dict(zip(map(id, values), signature.args, strict=True))), *values)
            return context.get_dummy_value() if result is nothing else emitted

        name = implements or emit
        infer_global(name, types.Function(type(emit.__name__, (AbstractTemplate,), {"key": name, "generic": resolve})))
        lower_builtin(name, *(types.Buffer if each is ARRAY else _numba_type(each) for each in parameters))(lower)
        return emit

    return register


@instruction(nothing, ARRAY, i64)
def prefetch(code: Code, array: Any, flat_index: Any) -> None:
    """Start fetching an item into the cache. Never faults, whatever the index."""
    address = code.pointer(array, flat_index, BYTE)
    code.call("llvm.prefetch.p0", ir.VoidType(), address, INT32(0), INT32(3), INT32(1))


@instruction(u64, ARRAY, i64)
def load_word(code: Code, text: Any, at: Any) -> Any:
    """Eight bytes, the first one lowest."""
    return code.builder.load(code.pointer(text, at, INT64, span=8), align=1)


@instruction(nothing, ARRAY, i64, u64)
def store_word(code: Code, text: Any, at: Any, word: Any) -> None:
    code.builder.store(word, code.pointer(text, at, INT64, span=8), align=1)


def _compare_bytes(code: Code, comparison: str, text: Any, at: Any, byte: Any) -> Any:
    loaded = code.builder.load(code.pointer(text, at, ir.VectorType(BYTE, 64), span=64), align=1)
    against = code.spread(code.builder.trunc(byte, BYTE), 64)
    return code.builder.bitcast(code.builder.icmp_unsigned(comparison, loaded, against), INT64)


@instruction(u64, ARRAY, i64, i64)
def bytes_equal(code: Code, text: Any, at: Any, byte: Any) -> Any:
    """A mask of 64 bytes: bit i says whether `text[at + i] == byte`."""
    return _compare_bytes(code, "==", text, at, byte)


@instruction(u64, ARRAY, i64, i64)
def bytes_up_to(code: Code, text: Any, at: Any, byte: Any) -> Any:
    """A mask of 64 bytes: bit i says whether `text[at + i] <= byte`."""
    return _compare_bytes(code, "<=", text, at, byte)


@instruction(i64, u64)
def trailing_zeros(code: Code, word: Any) -> Any:
    return code.builder.cttz(word, cgutils.false_bit)


@instruction(i64, u64)
def count_ones(code: Code, word: Any) -> Any:
    return code.builder.ctpop(word)


@instruction(f64, f64, f64, f64)
def multiply_add(code: Code, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, rounded once."""
    return code.builder.fma(a, b, c)


@instruction(f64, f64)
def exp(code: Code, power: Any) -> Any:
    """Unlike `math.exp`, known to be pure: a loss and its slope then share one call."""
    return code.call("llvm.exp.f64", power.type, power)


@instruction(i64, f64)
def float_bits(code: Code, number: Any) -> Any:
    return code.builder.bitcast(number, INT64)


def _choose(code: Code, condition: Any, if_so: Any, if_not: Any) -> Any:
    chosen = code.builder.select(code.builder.icmp_signed("!=", condition, INT64(0)), if_so, if_not)
    chosen.set_metadata("unpredictable", code.builder.module.add_metadata([]))
    return chosen


@instruction(i64, i64, i64, i64)
def choose(code: Code, condition: Any, if_so: Any, if_not: Any) -> Any:
    """`if_so if condition else if_not`, for conditions that are a coin toss: LLVM may not turn it into a branch."""
    return _choose(code, condition, if_so, if_not)


@instruction(f64, i64, f64, f64)
def choose_float(code: Code, condition: Any, if_so: Any, if_not: Any) -> Any:
    as_bits = (code.builder.bitcast(each, INT64) for each in (if_so, if_not))
    return code.builder.bitcast(_choose(code, condition, *as_bits), if_so.type)
