"""Disjoint sets, for kernels. `parent[v] == v` marks a root."""

import numpy as np

from sparsecftp.jit import inline


@inline
def find(parent: np.ndarray, v: int) -> int:
    """The root of v, found with path halving."""
    while parent[v] != v:
        parent[v] = parent[parent[v]]
        v = parent[v]
    return v


@inline
def union(parent: np.ndarray, u: int, v: int) -> bool:
    """Merge the sets of u and v under their least member, and say whether they were apart."""
    u, v = find(parent, u), find(parent, v)
    parent[max(u, v)] = min(u, v)
    return u != v
