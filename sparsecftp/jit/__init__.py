"""Compilation: the one kernel decorator, and explicit vectors in `jit.vector`."""

from sparsecftp.jit.compile import inline, kernel

__all__ = ["inline", "kernel"]
