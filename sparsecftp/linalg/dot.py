"""Dot products that vectorise, and that round in the same way on any number of threads."""

import numpy as np

from sparsecftp.jit import inline, kernel
from sparsecftp.jit.vector import plus


@inline
def inner(a: np.ndarray, b: np.ndarray) -> float:
    """a · b, inside a kernel."""
    total = 0.0
    for j in range(len(a)):
        total = plus(total, a[j] * b[j])
    return total


@kernel
def dot(a: np.ndarray, b: np.ndarray) -> float:
    """a · b, summed in parts so that rounding does not pile up."""
    total = 0.0
    for first in range(0, len(a), 2**14):
        total += inner(a[first : first + 2**14], b[first : first + 2**14])
    return total
