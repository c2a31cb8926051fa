"""Where to put the nodes of a graph: on its grid if it is one, and else by their distances."""

from numbers import Integral

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, shortest_path

from sparsecftp.graph import Graph

_PIVOTS = 30
_MOST_STRESSED, _STRESS_STEPS = 400, 200


def grid_cells(graph: Graph) -> np.ndarray | None:
    """The row and column of each node, for a two-dimensional lattice of ours or of networkx."""
    if graph.shape is not None and len(graph.shape) == 2:
        return np.stack(np.divmod(np.arange(len(graph)), graph.shape[1]), axis=1)
    if not all(
        isinstance(v, tuple) and len(v) == 2 and all(isinstance(x, Integral) for x in v)
        for v in graph.nodes
    ):
        return None
    cells = np.array(graph.nodes) - np.min(np.array(graph.nodes), axis=0)
    return cells if np.prod(cells.max(axis=0) + 1.0) <= 2 * len(graph) else None


def positions(graph: Graph) -> np.ndarray:
    """A point for each node. Components are laid out apart, and set in rows by size."""
    if (cells := grid_cells(graph)) is not None:
        return cells[:, ::-1] * [1.0, -1.0]
    rows = graph.adjacency
    links = sparse.csr_array((np.ones(rows.nnz), rows.indices, rows.indptr), rows.shape)
    links = links + links.T
    labels = connected_components(links, directed=False)[1]
    parts = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])
    points, width = np.zeros((len(graph), 2)), 1.4 * len(graph) ** 0.5
    x = y = height = 0.0
    for part in sorted(parts, key=len, reverse=True):
        side = len(part) ** 0.5
        if x + side > width:
            x, y, height = 0, y - height, 0
        if len(part) > 1:
            own = _by_distances(links[part][:, part])
            points[part] = side * (own - own.min(axis=0)) / np.ptp(own, axis=0).max()
        points[part] += x, y - side
        x, height = x + 1.15 * side, max(height, 1.15 * side)
    return points


def _by_distances(links: sparse.csr_array) -> np.ndarray:
    """Classical scaling from the distances to a few nodes that are far apart (pivot MDS)."""
    n, hops, nearest = links.shape[0], [], np.full(links.shape[0], np.inf)
    for _ in range(min(_PIVOTS, n)):
        hops.append(shortest_path(links, unweighted=True, indices=nearest.argmax()))
        nearest = np.minimum(nearest, hops[-1])
    squares = np.transpose(hops) ** 2
    squares -= squares.mean(axis=0)
    squares -= squares.mean(axis=1, keepdims=True)
    points = squares @ np.linalg.eigh(squares.T @ squares)[1][:, :-3:-1]
    points /= np.ptp(points)
    points += np.random.default_rng(0).normal(0, 0.1 / n**0.5, points.shape)  # part the twins
    return (
        _relaxed(points, shortest_path(links, unweighted=True)) if n <= _MOST_STRESSED else points
    )


def _relaxed(points: np.ndarray, hops: np.ndarray) -> np.ndarray:
    """Move each node to where the others would have it, with most say for the nearest."""
    say, z = np.divide(1, hops**2, out=np.zeros_like(hops), where=hops > 0), points @ [1, 1j]
    for _ in range(_STRESS_STEPS):
        away = z[:, None] - z
        wanted = z + hops * away / np.maximum(np.abs(away), 1e-12)
        z = (z + 3 * (say * wanted).sum(axis=1) / say.sum(axis=1)) / 4
    return np.stack([z.real, z.imag], axis=1)
