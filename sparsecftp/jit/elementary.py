"""exp and log of float64 vectors, right to rounding. LLVM would call them lane by lane."""

import math
from typing import Any

import numpy as np

from sparsecftp.jit import inline
from sparsecftp.jit.vector import convert, maximum, minimum, view

_SQRT_HALF_BITS = np.float64(math.sqrt(0.5)).view(np.int64)
_LOG_2 = math.log(2)


@inline
def exp(x: Any) -> Any:
    """e^x = 2^k·e^r with |r| < 0.35, for |x| ≤ 50; beyond that, its value at ±50."""
    x = minimum(maximum(x, -50), 50)
    k = convert(x * (1 / _LOG_2) + 128.5, np.int32) - 128
    r = x - convert(k, np.float64) * _LOG_2
    series = 1 + r * (1 / 13)
    for n in range(12, 0, -1):
        series = 1 + series * (r * (1 / n))
    return view(view(series, np.int64) + (convert(k, np.int64) << 52), np.float64)


@inline
def log(x: Any) -> Any:
    """log x for x > 0: x = 2^k·m with m near 1, and log m = 2 artanh((m − 1) / (m + 1))."""
    k = (view(x, np.int64) - _SQRT_HALF_BITS) >> 52
    m = view(view(x, np.int64) - (k << 52), np.float64)
    s = (m - 1) / (m + 1)
    series = s * s * (1 / 21)
    for n in range(19, 1, -2):
        series = s * s * (series + 1 / n)
    return 2 * s * (series + 1) + convert(k, np.float64) * _LOG_2
