"""A kernel from its formula, such as `gaussian(0.1) + 2 * polynomial(degree=3)`. Nothing in it is ever run."""

import ast
import operator
from collections.abc import Callable
from typing import Any

from hashlearn.errors import InputError, quoted, suggestion
from hashlearn.kernels.base import Constant, Exp, Kernel, Normalized
from hashlearn.kernels.custom import Function, Precomputed
from hashlearn.kernels.strings import Spectrum, WeightedDegree
from hashlearn.kernels.vectors import Gaussian, Hashed, Linear, Polynomial

_MAX_LENGTH = 2000
_KINDS = Gaussian, Linear, Polynomial, Hashed, Spectrum, WeightedDegree, Constant, Exp, Normalized
_BY_NAME: dict[str, type[Kernel]] = {kind.name: kind for kind in _KINDS}
_BY_NAME |= {"rbf": Gaussian, "poly": Polynomial, "hash": Hashed, "normalised": Normalized}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.USub: operator.neg,
}


def as_kernel(given: Any) -> Kernel:
    """From a Kernel, a formula or a function."""
    return given if isinstance(given, Kernel) else Function(given) if callable(given) else parse(str(given))


def parse(formula: str) -> Kernel:
    text = formula.strip().lower().replace("weighted-degree", "weighted_degree").replace("^", "**")
    if text == Precomputed.name:
        return Precomputed()
    try:
        if len(text) > _MAX_LENGTH:
            raise InputError(f"the limit is {_MAX_LENGTH:,} characters")
        return _kernel(_value(ast.parse(text, mode="eval").body))
    except InputError as error:
        cause = str(error)
    except (SyntaxError, TypeError, ValueError, ArithmeticError, RecursionError):
        cause = "write a name, or a formula such as gaussian(gamma=0.1) + 2 * polynomial(degree=3, c=1)"
    raise InputError(f"--kernel {quoted(formula)}: {cause}")


def _kernel(value: Any) -> Kernel:
    if not isinstance(value, Kernel):
        raise TypeError
    return value


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value=int() | float() as number):
            return number
        case ast.Name(id="none"):
            return None
        case ast.Name(id=name):
            return _named(name)()
        case ast.Call(func=ast.Name(id=name), args=[inner], keywords=[]) if _named(name) in (Exp, Normalized):
            return _named(name)(_kernel(_value(inner)))
        case ast.Call(func=ast.Name(id=name)) if _named(name) not in (Exp, Normalized):
            return _named(name)(
                *map(_value, node.args), **{str(each.arg): _value(each.value) for each in node.keywords}
            )
        case ast.BinOp(op=ast.Pow()):
            return _kernel(_value(node.left)) ** _value(node.right)
        case ast.BinOp() if type(node.op) in _OPERATORS:
            return _OPERATORS[type(node.op)](_value(node.left), _value(node.right))
        case ast.UnaryOp() if type(node.op) in _OPERATORS:
            return _OPERATORS[type(node.op)](_value(node.operand))
    raise TypeError


def _named(name: str) -> Callable[..., Kernel]:
    if name not in _BY_NAME:
        raise InputError(f"there is no kernel {quoted(name)}; {suggestion(name, _BY_NAME)}")
    return _BY_NAME[name]
