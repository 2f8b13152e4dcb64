"""Dates and times as people write them, to seconds since 1970 in UTC; and back to the parts of the calendar."""

import math

import numpy as np

from hashlearn.arrays import U8
from hashlearn.native.jit import f64, i64, inline, outline
from hashlearn.read.chunks import SPACE
from hashlearn.read.numbers import COMMA, LOWER_CASE, MINUS, PLUS, POINT, folded_word, is_digit, leading_digits, packed

ANY_ORDER, DAY_FIRST, MONTH_FIRST = range(3)
ORDERS = {None: ANY_ORDER, "dmy": DAY_FIRST, "mdy": MONTH_FIRST}
EITHER_ORDER = -1  # what `parse_date` reports for 03/04/2025 when no order is given
DAY = 86_400

_SLASH, _COLON, _LOWER_A, _LOWER_T = b"/:at"
_MONTHS = np.array([packed(name) for name in "jan feb mar apr may jun jul aug sep oct nov dec".split()])  # noqa: SIM905
_AM, _PM, _Z, _UTC, _GMT = map(packed, ("am", "pm", "z", "utc", "gmt"))
_NAMED = -1  # the digit count of a month that is spelled out


@inline
def days_since_1970(year: int, month: int, day: int) -> int:
    year -= month <= 2  # years that begin in March have their leap day last
    return 365 * year + year // 4 - year // 100 + year // 400 + (153 * ((month + 9) % 12) + 2) // 5 + day - 719_469


@inline
def calendar_date(days: int) -> tuple[int, int, int]:
    year = i64(math.floor(1970 + days / 365.2425)) + 1
    while days < days_since_1970(year, 1, 1):
        year -= 1
    month = (days - days_since_1970(year, 1, 1)) // 31 + 1
    month += month < 12 and days >= days_since_1970(year, month + 1, 1)
    return year, month, days - days_since_1970(year, month, 1) + 1


@inline
def _after_letters(text: U8, at: int, end: int) -> int:
    while at < end and 0 <= i64(text[at] | LOWER_CASE) - _LOWER_A < 26:
        at += 1
    return at


@outline
def _field(text: U8, at: int, end: int) -> tuple[int, int, int]:
    """A number or the name of a month, after any punctuation: its value, its count of digits, and its end."""
    first = at
    while at < min(end, first + 2) and text[at] in (SPACE, COMMA, MINUS, POINT, _SLASH):
        at += 1
    number, digits = leading_digits(text, at)
    if digits:
        return i64(number), min(digits, end - at), min(at + digits, end)
    stop = _after_letters(text, at, end)
    for month in range(12):
        if 3 <= stop - at <= 9 and folded_word(text, at, at + 3) == _MONTHS[month]:
            return month + 1, _NAMED, stop
    return 0, 0, at


@outline
def _time_of_day(text: U8, at: int, end: int) -> float:
    """Seconds from midnight in UTC for `H:MM[:SS[.fff]] [AM|PM] [Z|±HH:MM]`, or NaN."""
    hour, digits, at = _field(text, at, end)
    if not 0 < digits <= 2 or at >= end or text[at] != _COLON:
        return math.nan
    minute, digits, at = _field(text, at + 1, end)
    second = 0
    if digits == 2 and at < end and text[at] == _COLON:
        second, digits, at = _field(text, at + 1, end)
        if at < end and text[at] in (POINT, COMMA):
            at += 1
            while at < end and is_digit(text[at]):
                at += 1
    if digits != 2 or hour > 24 or minute > 59 or second > 60:
        return math.nan
    at += at < end and text[at] == SPACE
    word = folded_word(text, at, _after_letters(text, at, end))
    if word in (_AM, _PM):
        hour = hour % 12 + 12 * (word == _PM)
    if word in (_AM, _PM, _Z, _UTC, _GMT):
        at = _after_letters(text, at, end)
    if at < end and text[at] in (PLUS, MINUS):
        sign = 1 if text[at] == PLUS else -1
        shift, digits, at = _field(text, at + 1, end)
        hours, minutes = divmod(shift, 100) if digits == 4 else (shift, 0)
        if at < end and text[at] == _COLON:
            minutes, digits, at = _field(text, at + 1, end)
        minute -= sign * (60 * hours + minutes)
    return f64(3600 * hour + 60 * minute + second) if at == end else math.nan


@outline
def parse_date(text: U8, start: int, end: int, order: int) -> tuple[float, int]:
    """Seconds since 1970 or NaN, and what the spelling shows about the order of day and month."""
    first, first_digits, at = _field(text, start, end)
    if first_digits == 0 or at >= end:
        return math.nan, ANY_ORDER
    mark = text[at]
    if mark == _COLON:
        return _time_of_day(text, start, end) % DAY, ANY_ORDER
    second, second_digits, at = _field(text, at, end)
    same_marks = at < end and text[at] == mark
    third, third_digits, at = _field(text, at, end)
    named = _NAMED in (first_digits, second_digits)
    if 0 in (second_digits, third_digits) or not (named or (same_marks and mark in (MINUS, POINT, _SLASH))):
        return math.nan, ANY_ORDER

    shown = ANY_ORDER
    if first_digits == 4 and 0 < third_digits <= 2:
        year, month, day = first, second, third
    elif third_digits == 4 or (third_digits == 2 and (named or mark == _SLASH)):
        year = third if third_digits == 4 else 1969 + (third - 69) % 100
        if named:
            order = MONTH_FIRST if first_digits == _NAMED else DAY_FIRST
        elif mark == POINT:  # the countries that write dots put the day first
            order = order or DAY_FIRST
        elif first != second:
            shown = DAY_FIRST if first > 12 else MONTH_FIRST if second > 12 else order or EITHER_ORDER
            order = order or shown
        month, day = (first, second) if order == MONTH_FIRST else (second, first)
    else:
        return math.nan, ANY_ORDER
    days = days_since_1970(year, month, day)
    if not (1 <= month <= 12 and day >= 1 and days < days_since_1970(year + month // 12, month % 12 + 1, 1)):
        return math.nan, ANY_ORDER
    if at == end:
        return f64(days * DAY), shown
    return days * DAY + _time_of_day(text, at + (text[at] | LOWER_CASE == _LOWER_T), end), shown
