"""The vector instructions that linear algebra needs, beyond those of `jit.vector`."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from sparsecftp.jit import inline, kernel


def aligned_zeros(*shape: int) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = int(np.prod(shape))
    spare = np.zeros(size + 8)
    first = -spare.ctypes.data % 64 // 8
    return spare[first : first + size].reshape(shape)


@intrinsic
def plus(_: Any, total: Any, term: Any) -> Any:
    """total + term, in a sum whose order the compiler may change so as to vectorise it."""
    return total(total, term), lambda _, builder, __, args: builder.fadd(
        *args, flags=["reassoc", "nsz"]
    )


@intrinsic
def divide(_: Any, a: Any, b: Any) -> Any:
    """a / b in each lane."""
    return a(a, b), lambda _, builder, __, args: builder.fdiv(*args)


@intrinsic(prefer_literal=True)
def swap_lanes(_: Any, vector: Any, mask: Any) -> Any:
    """The vector whose lane k is lane k ^ mask of `vector`, for a constant mask."""
    if not isinstance(mask, types.IntegerLiteral):
        return None
    picks = [lane ^ mask.literal_value for lane in range(vector.lanes)]
    order = ir.VectorType(ir.IntType(32), vector.lanes)(picks)
    return vector(vector, mask), lambda _, builder, __, args: builder.shuffle_vector(
        args[0], args[0], order
    )


@inline
def inner(a: np.ndarray, b: np.ndarray) -> float:
    """a · b, inside a kernel."""
    total = 0.0
    for j in range(len(a)):
        total = plus(total, a[j] * b[j])
    return total


@kernel
def dot(a: np.ndarray, b: np.ndarray) -> float:
    """a · b. Unlike that of BLAS, it does not depend on a number of threads."""
    total = 0.0
    for first in range(0, len(a), 2**14):
        total += inner(a[first : first + 2**14], b[first : first + 2**14])
    return total
