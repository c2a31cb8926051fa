"""The decorators that every compiled function uses."""

import contextlib
import hashlib
import inspect
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy"}


def kernel(function: Function) -> Function:
    """Compile `function` on first use, free of the GIL, and cache it on disk where possible."""
    compiled = numba.njit(function, **_OPTIONS)
    with contextlib.suppress(RuntimeError):  # no folder is writable, so compile in each process
        compiled.enable_caching()
        # numba watches only the kernel's own file, and would run stale code from the others.
        compiled._cache._cache_file._source_stamp = _digest(function.__module__)
    return compiled


def inline(function: Function) -> Function:
    """Compile `function` into each kernel that calls it. Python cannot call it.

    Unless it returns an array, it counts no references and so cannot allocate: an atomic
    count for each array of a tuple can cost thirty times as much as a site update.
    """
    counted = "ndarray" in str(function.__annotations__.get("return"))
    hidden = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(function, forceinline=True, _nrt=counted, **hidden, **_OPTIONS)


@cache
def _digest(module: str) -> str:
    """A hash of the source of `module` and of all that it imports from its own package."""
    package = module.partition(".")[0]
    reached, waiting = {module}, [module]
    while waiting:
        for value in list(vars(sys.modules[waiting.pop()]).values()):
            home = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", "")
            if isinstance(home, str) and home.startswith(f"{package}.") and home not in reached:
                reached.add(home)
                if not hasattr(sys.modules[home], "__path__"):  # a package gains names over time
                    waiting.append(home)
    return hashlib.sha256(b"".join(map(_source, sorted(reached)))).hexdigest()


@cache
def _source(module: str) -> bytes:
    return Path(inspect.getfile(sys.modules[module])).read_bytes()
