"""Compilation: the one kernel decorator, and explicit vectors in `jit.vector`."""

from typing import Any

import numpy as np

from sparsecftp.jit.compile import inline, kernel

# Casts for kernels, where the width is numba's business and not the type checker's. An unsigned
# index saves numba's check for a negative one; unsigned plus signed is signed.
i64: Any = np.int64
u64: Any = np.uint64
u32: Any = np.uint32

__all__ = ["i64", "inline", "kernel", "u32", "u64"]
