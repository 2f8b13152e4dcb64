"""What a kernel is, and the closure rules: sums, products, positive multiples, whole powers, exp and normalising."""

import dataclasses
import math
import numbers
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NoReturn, Self

import numpy as np
from scipy import sparse

from hashlearn.arrays import F64
from hashlearn.errors import InputError
from hashlearn.kernels.maps import FeatureMap, Map, approximate_map, exact_map, outer_rows
from hashlearn.kernels.points import Matrix, Points, are_strings, as_points, count, spans

Against = Callable[[Points], Matrix]
MAX_POWER = 64


@dataclass(frozen=True, repr=False)
class Kernel:
    """An inner product of features φ(x) that need never be written out. Its `repr` is a formula that `parse` reads."""

    name: ClassVar[str]
    __array_ufunc__ = None  # so that a NumPy number times a kernel comes to `__rmul__`

    def against(self, Y: Points, dtype: Any = np.float64) -> Against:
        """`X -> K(X, Y)` for checked points. Any thread may call it, and may overwrite the result."""
        raise NotImplementedError

    def diagonal(self, X: Points) -> F64:
        """K(x, x) for each of the checked points."""
        return np.concatenate([self.against(X[span])(X[span]).diagonal() for span in spans(count(X), 64)])

    def explicit(self, X: Points) -> Map | None:
        """φ for points like X, if it is finite."""
        return None

    def __call__(self, X: Any, Y: Any = None) -> F64:
        """The Gram matrix: a row for each point of X, and a column for each of Y, which is X if left out."""
        X, Y, fitted = self.checked(X, Y)
        return np.ascontiguousarray(fitted.against(Y)(X))

    def feature_map(self, X: Any, size: int = 1000, method: str | None = None, seed: int = 0) -> FeatureMap:
        """φ for points like X: exact if it is finite, or else `size` features by "nystroem" or "fourier"."""
        X, _, fitted = self.checked(X)
        if method is None and (explicit := fitted.explicit(X)):
            return exact_map(fitted, explicit, X)
        return approximate_map(fitted, X, size, method or "nystroem", seed)

    def checked(self, X: Any, Y: Any = None) -> tuple[Points, Points, Self]:
        """X and Y as points, and this kernel with whatever it left to the data taken from Y."""
        X = as_points(X)
        Y = X if Y is None else as_points(Y)
        if X.shape[1:] != Y.shape[1:]:
            raise InputError(f"the points do not match: their shapes are {X.shape} and {Y.shape}")
        if self.takes_strings not in (None, are_strings(X)):
            raise InputError(f"the kernel {self} compares {'strings' if self.takes_strings else 'rows of numbers'}")
        return X, Y, self.fitted(Y)

    def fitted(self, X: Points, sharpness: float = 1.0) -> Self:
        """With each width that was left open chosen from X, and then made `sharpness` times narrower."""
        return dataclasses.replace(self, **{name: part.fitted(X, sharpness) for name, part in self._parts.items()})

    def for_matrices(self, columns: int, dense: bool) -> Self:
        """Tell any function of the user's how their matrices looked."""
        parts = {name: part.for_matrices(columns, dense) for name, part in self._parts.items()}
        return dataclasses.replace(self, **parts)

    def could_become(self, other: "Kernel") -> bool:
        """Whether `other` is this kernel, but for any widths that this one leaves open."""
        return type(self) is type(other) and all(
            mine.could_become(theirs) if isinstance(mine, Kernel) else mine in (None, theirs)
            for mine, theirs in zip(self._values.values(), other._values.values(), strict=True)
        )

    def walk(self) -> Iterator["Kernel"]:
        """This kernel and all that it is made of."""
        yield self
        for part in self._parts.values():
            yield from part.walk()

    @property
    def takes_strings(self) -> bool | None:
        """None if either strings or numbers will do."""
        return next((part.takes_strings for part in self._parts.values() if part.takes_strings is not None), None)

    @property
    def _values(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @property
    def _parts(self) -> dict[str, Any]:
        return {name: value for name, value in self._values.items() if isinstance(value, Kernel)}

    def __repr__(self) -> str:
        given = (
            (name, value)
            for name, value in self._values.items()
            if (value, getattr(type(self), name, 0)) != (None, None)
        )
        arguments = ", ".join(str(value) if name in self._parts else f"{name}={value}" for name, value in given)
        return f"{self.name}({arguments})" if arguments else self.name

    def __add__(self, other: "Kernel | float") -> "Kernel":
        return Sum(self, other if isinstance(other, Kernel) else Constant(other))

    def __mul__(self, other: "Kernel | float") -> "Kernel":
        if not isinstance(other, Kernel):
            require("a kernel's multiplier", other, above=True)
        return Product(self, other if isinstance(other, Kernel) else Constant(other))

    __radd__, __rmul__ = __add__, __mul__

    def __truediv__(self, other: float) -> "Kernel":
        require("a kernel's divisor", other, above=True)
        return self * (1 / other)

    def __pow__(self, power: int) -> "Kernel":
        return Power(self, power)

    def __sub__(self, other: Any = None) -> NoReturn:
        raise InputError("a difference, a negative or a reciprocal of kernels need not be a kernel")

    __rsub__ = __neg__ = __rtruediv__ = __sub__

    def exp(self) -> "Kernel":
        return Exp(self)

    def normalized(self) -> "Kernel":
        return Normalized(self)


def require(what: str, value: Any, *, above: bool = False) -> None:
    if not (isinstance(value, numbers.Real) and 0 <= float(value) < math.inf) or (above and value == 0):
        bound = "above 0" if above else "of at least 0"
        raise InputError(f"{what} must be a finite number {bound}, not {value}; the result need not be a kernel")


def require_whole(what: str, value: Any, most: int, least: int = 1) -> None:
    if not (isinstance(value, numbers.Integral) and least <= int(value) <= most):
        raise InputError(f"{what} must be a whole number from {least} to {most:,}, not {value}")


@dataclass(frozen=True, repr=False)
class Constant(Kernel):
    value: float = 1.0
    name = "constant"

    def __post_init__(self) -> None:
        require("a constant that is added to a kernel", self.value)

    def against(self, Y: Points, dtype: Any = np.float64) -> Against:
        return lambda X: np.full((count(X), count(Y)), self.value, dtype)

    def explicit(self, X: Points) -> Map:
        return lambda points: sparse.csr_array(np.full((count(points), 1), math.sqrt(self.value)))


@dataclass(frozen=True, repr=False)
class _Pair(Kernel):
    left: Kernel
    right: Kernel
    combine: ClassVar[np.ufunc]

    def __post_init__(self) -> None:
        if {self.left.takes_strings, self.right.takes_strings} == {True, False}:
            raise InputError(f"of {self.left} and {self.right}, one compares strings and the other numbers")

    def against(self, Y: Points, dtype: Any = np.float64) -> Against:
        left, right = self.left.against(Y, dtype), self.right.against(Y, dtype)
        number = float(self.right.value) if isinstance(self.right, Constant) else None  # needs no matrix of its own
        return lambda X: self.combine(values := left(X), right(X) if number is None else number, out=values)

    def diagonal(self, X: Points) -> F64:
        return np.asarray(self.combine(self.left.diagonal(X), self.right.diagonal(X)))

    def explicit(self, X: Points) -> Map | None:
        left, right = self.left.explicit(X), self.right.explicit(X)
        return (lambda points: self.join(left(points), right(points))) if left and right else None

    def join(self, left: Points, right: Points) -> Points:
        raise NotImplementedError


class Sum(_Pair):
    combine = np.add

    def join(self, left: Points, right: Points) -> Points:
        return sparse.hstack([left, right], format="csr")

    def __repr__(self) -> str:
        return f"({self.left} + {self.right})"


class Product(_Pair):
    combine = np.multiply

    def join(self, left: Points, right: Points) -> Points:
        return outer_rows(left, right)

    def __repr__(self) -> str:
        return f"({self.left} * {self.right})"


@dataclass(frozen=True, repr=False)
class _Elementwise(Kernel):
    inner: Kernel

    def apply(self, values: Matrix) -> Matrix:
        raise NotImplementedError

    def against(self, Y: Points, dtype: Any = np.float64) -> Against:
        inner = self.inner.against(Y, dtype)
        return lambda X: self.apply(inner(X))

    def diagonal(self, X: Points) -> F64:
        return np.asarray(self.apply(self.inner.diagonal(X)))


@dataclass(frozen=True, repr=False)
class Power(_Elementwise):
    power: int

    def __post_init__(self) -> None:
        require_whole("a kernel's power", self.power, MAX_POWER)

    def apply(self, values: Matrix) -> Matrix:
        powers = values.copy()
        for _ in range(self.power - 1):  # far quicker than `**`, and exact on integers
            powers *= values
        return powers

    def explicit(self, X: Points) -> Map | None:
        inner = self.inner.explicit(X)
        return (lambda points: outer_rows(*[inner(points)] * self.power)) if inner else None

    def __repr__(self) -> str:
        return f"({self.inner} ** {self.power})"


class Exp(_Elementwise):
    name = "exp"

    def apply(self, values: Matrix) -> Matrix:
        return np.exp(values, out=values)


@dataclass(frozen=True, repr=False)
class Normalized(Kernel):
    """K(x, y) / √(K(x, x)·K(y, y)): the cosine of the features. It is 0 for a point that has none."""

    inner: Kernel
    name = "normalized"

    def against(self, Y: Points, dtype: Any = np.float64) -> Against:
        inner, by_column = self.inner.against(Y, dtype), self._shrinking(Y).astype(dtype)

        def values(X: Points) -> Matrix:
            out = inner(X)
            out *= self._shrinking(X).astype(dtype)[:, None]
            return np.multiply(out, by_column, out=out)

        return values

    def diagonal(self, X: Points) -> F64:
        return np.sign(self.inner.diagonal(X))

    def explicit(self, X: Points) -> Map | None:
        if (inner := self.inner.explicit(X)) is None:
            return None
        return lambda points: outer_rows(sparse.csr_array(self._shrinking(points)[:, None]), inner(points))

    def _shrinking(self, X: Points) -> F64:
        lengths = np.sqrt(self.inner.diagonal(X))
        return np.asarray(1 / np.where(lengths > 0, lengths, np.inf))
