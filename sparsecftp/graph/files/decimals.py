"""Decimal numbers, read straight from a file's bytes and rounded as Python rounds them.

digits × 10^exponent is formed to about 100 bits, as a sum of two floats. What this cannot settle,
such as a near tie or a very long number, is left as NaN for Python's own `float`.
"""

from fractions import Fraction
from typing import Any

import numpy as np

from sparsecftp.jit import inline, kernel

PLUS, MINUS, POINT, ZERO, LOWER_E, UPPER_E = b"+-.0eE"
ONE, TEN = np.uint32(1), np.uint64(10)

MAX_EXPONENT = 64
_EXACT = [Fraction(10) ** k for k in range(-MAX_EXPONENT, MAX_EXPONENT + 1)]
POWERS = np.array([(float(x), float(x - Fraction(float(x)))) for x in _EXACT])


@inline
def _halves(x: float) -> tuple[float, float]:
    """Veltkamp's split of `x` in two parts whose products are exact."""
    scaled = x * (2.0**27 + 1)
    high = scaled - (scaled - x)
    return high, x - high


@inline
def _scaled(digits: np.uint64, exponent: Any) -> float:
    if abs(exponent) > MAX_EXPONENT:
        return np.nan
    x = float(digits)
    x_rest = float(np.int64(digits - np.uint64(x)))
    y, y_rest = POWERS[exponent + MAX_EXPONENT, 0], POWERS[exponent + MAX_EXPONENT, 1]
    (a, b), (c, d), product = _halves(x), _halves(y), x * y
    rest = (a * c - product + a * d + b * c + b * d) + (x * y_rest + x_rest * y)
    doubt = product * 2.0**-90
    return product + rest if product + (rest - doubt) == product + (rest + doubt) else np.nan


@inline
def _digits(data: np.ndarray, at: Any, value: Any) -> tuple[Any, Any, Any]:
    """Where the digits from `at` end, `value` with them appended, and whether that fits."""
    fits = True
    while ZERO <= data[at] <= ZERO + 9:
        fits &= value < np.uint64(10**18)
        value, at = TEN * value + np.uint64(data[at] - ZERO), at + ONE
    return at, value, fits


@kernel
def read_decimals(data: np.ndarray, begin: np.ndarray, end: np.ndarray, out: np.ndarray) -> bool:
    """Set `out` to each cell's number, or else NaN. Are all plain integers, unlike 007 or 7.0?"""
    plain = True
    for k in range(len(out)):
        sign = -1.0 if data[begin[k]] == MINUS else 1.0
        left = np.uint64(begin[k]) + np.uint64(sign < 0)
        at, digits, valid = _digits(data, left, np.uint64(0))
        count, exponent = np.int64(at - left), np.int64(0)
        if at == end[k] and 0 < count <= 15:
            out[k] = sign * np.int64(digits)
            plain &= data[left] != ZERO or end[k] - begin[k] == 1
            continue
        if data[at] == POINT:
            point = at + ONE
            at, digits, fits = _digits(data, point, digits)
            exponent, valid = -np.int64(at - point), valid and fits
        valid &= count - exponent > 0
        if data[at] == LOWER_E or data[at] == UPPER_E:
            mark = data[at + ONE]
            start = at + ONE + np.uint64(mark in (PLUS, MINUS))
            at, power, _ = _digits(data, start, np.uint64(0))
            valid &= 0 < at - start < 4
            exponent += -np.int64(power) if mark == MINUS else np.int64(power)
        out[k] = sign * _scaled(digits, exponent) if valid and at == end[k] else np.nan
        plain = False
    return plain
