"""Matrix Market, also as the Network Repository writes it: one % and no line of sizes."""

import re
from dataclasses import replace

import numpy as np

from sparsecftp import limits
from sparsecftp.errors import InputError
from sparsecftp.graph.files.edges import Edges, numbered_edges, require_count
from sparsecftp.graph.files.table import Table, split

BANNER = re.compile(rb"\s*%+ ?MatrixMarket[ \t]+matrix[ \t]+(.*)", re.IGNORECASE)


def read_market(text: bytes) -> Edges:
    """The entries of the matrix, on the nodes 1 … n."""
    banner = BANNER.match(text)
    words = banner[1].decode(errors="replace").lower().split() if banner else []
    if not {"coordinate", "array"} & set(words) or {"complex", "hermitian"} & set(words):
        raise InputError(
            "line 1: the banner must declare a real matrix, as in "
            "'%%MatrixMarket matrix coordinate real general'"
        )
    table, skew = split(text), "skew-symmetric" in words
    if "array" in words:
        edges = _array(table, triangle=skew or "symmetric" in words, diagonal=not skew)
    else:
        edges = _coordinates(table, pattern="pattern" in words)
    if skew and edges.weights is not None:
        ends = np.vstack([edges.ends, edges.ends[:, ::-1]])
        return replace(edges, ends=ends, weights=np.append(edges.weights, -edges.weights))
    return replace(edges, mutual="symmetric" in words)


def _coordinates(table: Table, pattern: bool) -> Edges:
    if pattern and table.widths[0] == 2:
        rows, n = table, int(table.columns(0, 1).numbers("node").max())
        limits.require_graph(n)
    else:
        rows, (n, _, stored) = table[1:], _sizes(table, 3)
        limits.require_graph(n, stored)
        require_count(rows, len(rows), stored, "entries")
    rows.require_width(2, 3)
    return numbered_edges(rows, n, weighted=not pattern)


def _array(table: Table, triangle: bool, diagonal: bool) -> Edges:
    n = _sizes(table, 2)[0]
    stored = n * (n + (1 if diagonal else -1)) // 2 if triangle else n * n
    limits.require_graph(n, stored)
    values = table[1:].flat().numbers("entry")
    require_count(table, len(values), stored, "entries")
    # The entries run down each column in turn.
    columns, rows = np.triu_indices(n, 1 - diagonal if triangle else -n)
    keep = values != 0
    return Edges(range(1, n + 1), np.column_stack([rows[keep], columns[keep]]), values[keep])


def _sizes(table: Table, count: int) -> list[int]:
    sizes = table.integers(0)
    if not sizes or len(sizes) != count:
        raise table.error(0, f"the matrix must start with its {count} sizes; add that line")
    if sizes[0] != sizes[1]:
        raise table.error(0, f"the matrix is {sizes[0]}×{sizes[1]}; give a square one")
    return sizes
