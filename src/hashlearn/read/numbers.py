"""Numbers from text, eight digits at a time."""

from fractions import Fraction

import numpy as np

from hashlearn.arrays import U8
from hashlearn.native.intrinsics import choose, choose_float, load_word, multiply_add, trailing_zeros
from hashlearn.native.jit import f64, i64, inline, outline, u64

PLUS, MINUS, POINT, COMMA, ZERO, LOWER_E = b"+-.,0e"
UNGROUPED = -1  # as the thousands separator
LOWER_CASE = 0x20  # or-ed into an ASCII letter
LARGEST_FLOAT32 = float(np.finfo(np.float32).max)

WHOLE_TENS = np.array([10**power for power in range(9)], np.uint64)
_SPACE, _NO_BREAK, _NARROW_NO_BREAK = (int.from_bytes(each.encode(), "little") for each in " \u00a0\u202f")
_REACH = 44
# Each power of ten as the sum of two floats, so that seventeen digits come back as the float that printed them.
_TENS = np.array(
    [(float(ten), float(ten - Fraction(float(ten)))) for ten in (Fraction(10) ** p for p in range(-_REACH, _REACH + 1))]
)


@inline
def is_digit(byte: int) -> bool:
    return u64(i64(byte) - ZERO) < u64(10)


@inline
def non_digits(word: int) -> int:
    """The top bit of each of the eight bytes that is no digit; only the lowest is sure."""
    word ^= u64(0x3030303030303030)
    return (word | (word + u64(0x7676767676767676))) & u64(0x8080808080808080)


@inline
def first_bytes(word: int, count: int) -> int:
    """Moved to the top, with zeros below."""
    half = u64(32 - 4 * count)
    return word << half << half


@inline
def digits_value(word: int, count: int) -> int:
    """Of the first `count` bytes."""
    word = first_bytes(word ^ u64(0x3030303030303030), count)
    word = (word * u64(10) + (word >> u64(8))) & u64(0x00FF00FF00FF00FF)
    word = (word * u64(100) + (word >> u64(16))) & u64(0x0000FFFF0000FFFF)
    return (word * u64(10000) + (word >> u64(32))) & u64(0xFFFFFFFF)


@inline
def leading_digits(text: U8, at: int) -> tuple[int, int]:
    """The value and the count of the digits at `at`, eight at most."""
    word = load_word(text, at)
    count = trailing_zeros(non_digits(word)) >> 3
    return digits_value(word, count), count


@inline
def append_digits(text: U8, at: int, digits: int) -> tuple[int, int, int]:
    """Append the digits at `at` to a whole number: it, how many were left out for want of room, and their end."""
    while digits < u64(10**10):
        more, count = leading_digits(text, at)
        digits = digits * WHOLE_TENS[u64(count)] + more
        at += count
        if count < 8:
            return digits, 0, at
    left_out = 0
    while is_digit(text[at]):
        digit = u64(i64(text[at]) - ZERO)
        if left_out == 0 and digits <= (~u64(0) - digit) // u64(10):
            digits = digits * u64(10) + digit
        else:
            left_out += 1
        at += 1
    return digits, left_out, at


@inline
def times_ten_to(digits: int, power: int) -> float:
    high = f64(digits & ~u64(0x7FF))
    low = f64(digits & u64(0x7FF))
    rounded = high + low
    if abs(power) > _REACH:
        return f64(rounded * 10.0 ** f64(power)) if digits else 0.0
    ten, rest_of_ten = _TENS[u64(power + _REACH), 0], _TENS[u64(power + _REACH), 1]
    return multiply_add(rounded, ten, rounded * rest_of_ten + (low - (rounded - high)) * ten)


@inline
def ten_to_a_few(power: int) -> float:
    """Up to 7, without a table, so that it vectorises."""
    return choose_float(power & 1, 10.0, 1.0) * choose_float(power & 2, 100.0, 1.0) * choose_float(power & 4, 1e4, 1.0)


@inline
def _separator(text: U8, at: int, thousands: int) -> int:
    """How many bytes the thousands separator at `at` takes, or 0. A space may be of the kinds that do not break."""
    word = i64(load_word(text, at))
    if thousands == _SPACE and (word & 0xFFFF == _NO_BREAK or word & 0xFFFFFF == _NARROW_NO_BREAK):
        return 2 if word & 0xFFFF == _NO_BREAK else 3
    return i64(text[at] == thousands)


@inline
def _exponent(text: U8, at: int) -> tuple[int, int]:
    """The one at `at`, and its end; or 0 and `at`."""
    if text[u64(at)] | LOWER_CASE != LOWER_E:
        return 0, at
    is_negative = text[u64(at + 1)] == MINUS
    first = at + 1 + (is_negative | (text[u64(at + 1)] == PLUS))
    digits, _, end = append_digits(text, first, u64(0))
    size = i64(min(digits, u64(1 << 40)))
    return choose(is_negative, -size, size), end if end > first else at


@outline
def parse_number(text: U8, start: int, limit: int, point: int, thousands: int) -> tuple[float, int]:
    """The longest decimal number at `start`, and its end. With no number there, the end is `start`.

    No digit may stand at `limit`. A comma there is the delimiter, not part of the number.
    """
    negative = text[start] == MINUS
    first = start + (negative or text[start] == PLUS)
    digits, power, at = append_digits(text, first, u64(0))
    seen = at - first
    if thousands != UNGROUPED and 0 < seen <= 3 and text[first] != ZERO:
        while at < limit:
            group = at + _separator(text, at, thousands)
            if group == at or leading_digits(text, group)[1] != 3:
                break
            digits, left_out, at = append_digits(text, group, digits)
            power += left_out
    if text[at] == point and at < limit:
        digits, left_out, end = append_digits(text, at + 1, digits)
        power -= end - (at + 1) - left_out
        seen += end - (at + 1)
        at = end
    if seen == 0:
        return 0.0, start
    exponent, at = _exponent(text, at)
    value = times_ten_to(digits, power + exponent)
    return (-value if negative else value), at


@inline
def plain_decimal(text: U8, start: int, end: int) -> float:
    """What `parse_number` makes of a token like -12.345 or 1.5e-3, with no branch on signs; or NaN for rarer ones."""
    is_negative = i64(text[u64(start)] == MINUS)
    first = start + is_negative
    whole, too_many, point = append_digits(text, first, u64(0))
    if point == first or too_many:
        return np.nan
    if point >= end or text[u64(point)] != POINT:
        is_plain = (point == end) & (text[u64(first)] != ZERO) & (whole < u64(1 << 53))
        return f64(choose(is_negative, -i64(whole), i64(whole))) if is_plain else np.nan
    digits, left_out, stop = append_digits(text, point + 1, whole)
    exponent, after = _exponent(text, stop)
    value = times_ten_to(digits, exponent + left_out - (stop - point - 1))
    return choose_float(is_negative, -value, value) if after == end else np.nan


@inline
def whole_token_number(text: U8, start: int, end: int) -> float:
    """The number that `text[start:end]` spells, or NaN. Short whole numbers, the usual case, take no call."""
    digits, count = leading_digits(text, start)
    if count == end - start and count > 0:
        return f64(i64(digits))
    return _longer_number(text, start, end)


@outline
def _longer_number(text: U8, start: int, end: int) -> float:
    value = plain_decimal(text, start, end)
    if not np.isnan(value):
        return value
    value, stop = parse_number(text, start, end, i64(POINT), i64(UNGROUPED))
    return value if stop == end and stop > start else np.nan


@inline
def fold(word: int, length: int) -> int:
    """A token of at most eight bytes with its letters in lower case, to compare with `packed` words. Otherwise 0."""
    half = u64(4) * min(u64(length), u64(8))
    return choose(u64(length) <= u64(8), i64((word | u64(0x2020202020202020)) & ~(~u64(0) << half << half)), 0)


@inline
def folded_word(text: U8, start: int, end: int) -> int:
    return fold(load_word(text, start), end - start)


def packed(word: str) -> int:
    return int.from_bytes(bytes(byte | LOWER_CASE for byte in word.encode()), "little")


_INF, _INFINITY = packed("inf"), packed("infinity")


@inline
def spells_infinity(text: U8, start: int, end: int) -> bool:
    word = folded_word(text, start + (text[start] == MINUS or text[start] == PLUS), end)
    return (word == _INF) | (word == _INFINITY)
