"""Formats that describe each node and edge in a record of its own: GML, GraphML and GEXF."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sparsecftp.graph.files.cells import as_labels, error_at, not_a_number, to_float
from sparsecftp.graph.files.edges import Edges


class Node(NamedTuple):
    """A node, which edges refer to by `id`."""

    line: int
    id: str | None
    attributes: dict[str, Any]


class Edge(NamedTuple):
    """An edge, or an arc unless it is `mutual`."""

    line: int
    source: str | None
    target: str | None
    mutual: bool
    attributes: dict[str, Any]


def from_records(nodes: list[Node], edges: list[Edge], names: list[str] | None = None) -> Edges:
    """The edges on `nodes`, which take their ids as labels unless there are `names`."""
    position: dict[str | None, int] = {}
    for node in nodes:
        if node.id is None or node.id in position:
            problem = "has no id" if node.id is None else f"repeats the id {node.id!r}"
            raise error_at(node.line, f"a node {problem}; give each node its own")
        position[node.id] = len(position)
    ends = np.array(
        [(position.get(edge.source, -1), position.get(edge.target, -1)) for edge in edges], np.int32
    ).reshape(-1, 2)
    for k, side in np.argwhere(ends < 0)[:1]:
        end = edges[k].target if side else edges[k].source
        raise error_at(edges[k].line, f"an edge ends at {end!r}, which is no node's id; add it")
    numeric = {
        name: np.array([1.0 if x is None else x for x in column], np.float64)
        for name, column in _columns(edges).items()
        if name != "weight" and all(x is None or isinstance(x, int | float) for x in column)
    }
    weights, notes = _weights(edges, list(numeric))
    return Edges(
        as_labels(names or [str(id_) for id_ in position]),
        ends,
        weights,
        np.array([edge.mutual for edge in edges], np.bool_),
        _columns(nodes),
        numeric,
        notes,
    )


def distinct_names(names: Sequence[Any]) -> list[str] | None:
    """`names`, if each node has a text of its own."""
    texts = {name for name in names if isinstance(name, str) and name}
    return list(names) if len(texts) == len(names) else None


def _columns(records: Sequence[Node | Edge]) -> dict[str, Sequence[Any]]:
    names = {name: None for record in records for name in record.attributes}
    return {name: [record.attributes.get(name) for record in records] for name in names}


def _weights(edges: list[Edge], numeric: list[str]) -> tuple[np.ndarray, tuple[str, ...]]:
    """The attribute called weight in any letter case, or else value, as Newman's files have it."""
    present = {name for edge in edges for name in edge.attributes}
    called = sorted((name for name in present if name.lower() == "weight"), reverse=True)
    name = next(iter(called), "value" if "value" in numeric else "weight")
    weights = np.empty(len(edges))
    for k, edge in enumerate(edges):
        value = edge.attributes.get(name, 1.0)
        weights[k] = weight = to_float(value) if isinstance(value, str) else value
        if not math.isfinite(weight):
            raise error_at(edge.line, not_a_number("weight", str(value)))
    if numeric and name not in present:
        names = ", ".join(map(repr, numeric))
        return weights, (
            f"no attribute is called weight, so every weight is 1; weight= can name {names}",
        )
    return weights, ("took the weights from the attribute 'value'",) * (name == "value")
