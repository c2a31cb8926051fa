"""Graphs that are built rather than read."""

import math

import numpy as np
from scipy import sparse

from sparsecftp import checks, limits
from sparsecftp.errors import InputError
from sparsecftp.graph.core import Graph
from sparsecftp.graph.intake import canonical


def lattice(*shape: int, periodic: bool = True) -> Graph:
    """A square lattice in any dimension, built without networkx.

    Nodes are 0, 1, … in row-major order, so `draw.reshape(shape)` is the picture. A side of
    1 or 2 gains nothing by wrapping round, as in `networkx.grid_graph`.

    Examples
    --------
    >>> lattice(4, 5)
    Graph(20 nodes, 40 edges)
    """
    if not shape:
        raise InputError("lattice needs at least one side, as in lattice(32, 32)")
    shape = tuple(checks.integer(side, "a side of the lattice", minimum=1) for side in shape)
    n = math.prod(shape)
    limits.require_graph(n, n * sum(side > 1 for side in shape))
    position = np.arange(n, dtype=np.int32).reshape(shape)
    neighbours = np.empty((*shape, len(shape), 2), np.int32)
    for axis, side in enumerate(shape):
        for direction, (step, border) in enumerate([(1, 0), (-1, -1)]):
            shifted = np.roll(position, step, axis)
            if not periodic or side <= 2:
                np.moveaxis(shifted, axis, 0)[border] = -1
            neighbours[..., axis, direction] = shifted
    present = neighbours.reshape(n, -1) >= 0
    starts = np.zeros(n + 1, np.int32)
    np.cumsum(present.sum(axis=1), out=starts[1:])
    heads = neighbours.reshape(n, -1)[present]
    adjacency = sparse.csr_array((np.ones(len(heads)), heads, starts), shape=(n, n))
    return Graph(range(n), canonical(adjacency), shape=shape)
