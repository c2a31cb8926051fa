"""`Edges`: what every reader finds in a file, and the checks of a header's counts."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sparsecftp.errors import InputError
from sparsecftp.graph.core import Graph
from sparsecftp.graph.files.cells import error_at
from sparsecftp.graph.files.table import Table
from sparsecftp.graph.intake import from_edges


@dataclass(frozen=True)
class Edges:
    """Edges as a file lists them.

    `ends` has a row of two positions in `nodes` for each. `mutual` is true, for all or for each,
    where the file says that an edge has no direction.
    """

    nodes: Sequence[Hashable]
    ends: np.ndarray
    weights: np.ndarray | None = None
    mutual: bool | np.ndarray = False
    node_attributes: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    edge_attributes: Mapping[str, np.ndarray] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def to_graph(self, directed: bool) -> Graph:
        """The graph. With `directed`, a mutual edge is an arc each way."""
        weights = np.ones(len(self.ends)) if self.weights is None else self.weights
        graph = self._weighted(weights, directed)
        return replace(
            graph,
            node_attributes=self.node_attributes,
            edge_attributes=dict(self._attributes(directed)),
            notes=self.notes + graph.notes,
        )

    def _weighted(self, weights: np.ndarray, directed: bool) -> Graph:
        ends = self.ends
        if directed and np.any(self.mutual):
            back = self.mutual & (ends[:, 0] != ends[:, 1])
            ends, weights = np.vstack([ends, ends[back, ::-1]]), np.append(weights, weights[back])
        tails, heads = np.ascontiguousarray(ends.T, np.int32)
        weights = np.ascontiguousarray(weights)
        return from_edges(self.nodes, tails, heads, weights, directed=directed)

    def _attributes(self, directed: bool) -> Iterator[tuple[str, Any]]:
        for name, values in self.edge_attributes.items():
            with suppress(InputError):  # it has gaps, or the repeats of an edge disagree on it
                yield name, self._weighted(values, directed).adjacency


def numbered_edges(rows: Table, n: int, *, weighted: bool, first: int = 1) -> Edges:
    """The rows `u v` or `u v w`, on `n` nodes that are numbered from `first`."""
    ends = rows.columns(0, 1).positions(n, first).reshape(-1, 2)
    weights = rows.columns(2).numbers("weight") if weighted else None
    return Edges(range(first, first + n), ends, weights)


def require_count(rows: Table, found: int, stated: int, what: str) -> None:
    """Raise unless the file of `rows` has as many of `what` as its header says."""
    if found != stated:
        advice = "it is cut short, or the header is wrong" if found < stated else "correct one"
        raise error_at(
            rows.cells.line(-1),
            f"the header states {stated:,} {what}, but the file ends after {found:,}; {advice}",
        )
