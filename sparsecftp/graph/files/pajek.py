"""Pajek: *Vertices, and then any number of sections of edges, arcs, lists or matrices."""

import re
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from sparsecftp import limits
from sparsecftp.errors import InputError
from sparsecftp.graph.files.cells import as_labels, is_missing
from sparsecftp.graph.files.edges import Edges, require_count
from sparsecftp.graph.files.table import Table, split

VERTICES = re.compile(rb"^[ \t]*\*vertices\b", re.MULTILINE | re.IGNORECASE)

# A project file follows its network with these, each under a *Vertices of its own.
_NOT_NETWORK = ("*partition", "*vector", "*permutation", "*cluster", "*hierarchy")


def read_pajek(text: bytes) -> Edges:
    """The network. Nodes take their labels if all have different ones, and else their numbers."""
    sections = list(_sections(split(text, comments="%")))
    sizes = sections[0][1].after(1).integers(0) if sections else None
    if not sizes or sections[0][0] != "*vertices":
        raise InputError("line 1: a Pajek file starts with a line such as '*Vertices 5'; add it")
    n, left = sizes[0], sizes[1] if len(sizes) > 1 else 0
    limits.require_graph(n)
    if 0 < n <= left:
        raise sections[0][1].error(0, f"the first mode has {left} of {n} vertices; correct one")
    if not n:
        raise sections[0][1].error(0, "the network has no nodes; check that it was saved in full")
    vertices = sections[0][1][1:]
    if len(sections) == 1:
        require_count(vertices, len(vertices) or n, n, "vertices")
    ends, weights, mutual = [np.empty((0, 2), np.int32)], [np.empty(0)], [np.empty(0, np.bool_)]
    for name, section in sections[1:]:
        if name in ("*edges", "*arcs"):
            pairs, values = _pairs(section[1:], n)
        elif name in ("*edgeslist", "*arcslist"):
            pairs, values = _lists(section[1:], n)
        elif name == "*matrix":
            pairs, values = _matrix(section[1:], n, left)
        else:
            raise section.error(0, f"{name} does not belong in one network; split the file there")
        ends.append(pairs)
        weights.append(values)
        mutual.append(np.full(len(values), name.startswith("*edges")))
    nodes, attributes = _vertices(vertices, n)
    if left:
        attributes["bipartite"] = [0] * left + [1] * (n - left)
    return Edges(nodes, np.vstack(ends), np.hstack(weights), np.hstack(mutual), attributes)


def _sections(table: Table) -> Iterator[tuple[str, Table]]:
    """The keyword and the rows, its own included, of each section of a network."""
    initials = np.frombuffer(table.cells.text, np.uint8)[table.cells.begin[table.first]]
    starts = np.flatnonzero(initials == ord("*")).tolist()
    in_network = True
    for start, stop in zip(starts, [*starts[1:], len(table)], strict=False):
        name = table.row(start)[0].lower()
        if name == "*network" or name in _NOT_NETWORK:
            in_network = name == "*network"
        elif in_network:
            yield name, table[start:stop]


def _vertices(rows: Table, n: int) -> tuple[Sequence[Hashable], dict[str, Sequence[Any]]]:
    """Rows of `number label x y z`, where all but the number may be left out."""
    rows.columns(0).positions(n)
    attributes: dict[str, Sequence[Any]] = {}
    for j, name in enumerate(["label", "x", "y", "z"], start=1):
        having = rows[rows.widths > j]
        values: Any = having.columns(j).floats() if j > 1 else having.columns(j).texts()
        if not len(having) or (j > 1 and np.isnan(values).any()):
            break
        column = np.full(n, None)
        column[having.columns(0).positions(n)] = values
        attributes[name] = column.tolist()
    labels = attributes.get("label", [None])
    if None in labels or len(set(labels)) < n:
        return range(1, n + 1), attributes
    return as_labels(attributes.pop("label")), attributes


def _pairs(rows: Table, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows of `u v`, and then perhaps a weight, and then perhaps words on how to draw the line."""
    if len(rows) and rows.row(0)[0].endswith(":"):
        rows = rows.after(1)  # the number of a relation
    weights = np.ones(len(rows))
    longer = np.flatnonzero(rows.widths > 2)
    third = rows[longer].columns(2)
    words = np.flatnonzero(np.isnan(third.floats()))
    drawing = [
        bool(re.match(r"[A-Za-z\[]", text)) and not is_missing(text)
        for text in third[words].texts("replace")
    ]
    weighted = np.delete(longer, words[np.array(drawing, np.bool_)])
    weights[weighted] = rows[weighted].columns(2).numbers("weight")
    return rows.columns(0, 1).positions(n).reshape(-1, 2), weights


def _lists(rows: Table, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows of a node and its neighbours."""
    heads = rows.after(1).flat().positions(n)
    tails = np.repeat(rows.columns(0).positions(n), rows.widths - 1)
    return np.column_stack([tails, heads]), np.ones(len(heads))


def _matrix(rows: Table, n: int, left: int) -> tuple[np.ndarray, np.ndarray]:
    """The n × n entries; in a two-mode network, those from its `left` nodes to the others."""
    values = rows.flat().numbers("entry")
    require_count(rows, len(values), (left or n) * (n - left), "entries")
    tails, heads = np.nonzero(values.reshape(-1, n - left))
    return np.column_stack([tails, heads + left]), values[values != 0]
