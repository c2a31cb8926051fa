"""How many threads to use. Kernels release the GIL, so plain threads reach every core."""

import os

from sparsecftp import checks


def worker_count(workers: int | None) -> int:
    """`workers`, or by default the number of cores that this process may use."""
    if workers is not None and workers != -1:
        return checks.integer(workers, "workers", minimum=1)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
