"""METIS: `n m [fmt [ncon]]`, and then line v lists the neighbours of node v."""

from dataclasses import replace

import numpy as np

from sparsecftp import limits
from sparsecftp.errors import InputError
from sparsecftp.graph.files.edges import Edges, require_count
from sparsecftp.graph.files.table import Table

_FORMATS = (0, 1, 10, 11, 100, 101, 110, 111)


def is_metis(table: Table, named: bool) -> bool:
    """Whether `table` is in this format. If its file is `named` so, it may have faults."""
    header = _header(table)
    if not header or table.cells.separator not in " \t":
        return False
    n, m, _, leading, step = header
    rows = table[1:]
    if len(rows) <= n and rows.widths.sum() == n * leading + 2 * m * step > 0:
        try:
            return read_metis(table) is not None
        except InputError:
            pass
    ragged = len(np.unique(rows.widths)) > (1 if named else 2)
    return (ragged or (named and not len(rows))) and len(rows) <= n


def read_metis(table: Table) -> Edges:
    """The graph, with its edge weights and node weights. An empty line is an isolated node."""
    header = _header(table)
    if not header:
        raise table.error(0, "a METIS file starts with 'n m' and perhaps a format such as 011")
    n, m, has_size, leading, step = header
    limits.require_graph(n, m)
    rows = table[1:]
    owners, lines = _owners(table)
    if len(rows) and owners[-1] >= n:
        k = (owners >= n).argmax()
        raise rows.error(k, f"the header states {n:,} nodes, but more follow; correct it")
    if (odd := (rows.widths < leading) | ((rows.widths - leading) % step != 0)).any():
        raise rows.error(odd.argmax(), "a weight is missing, or the file is cut short")
    cells = rows.after(leading).flat()
    tails, heads = np.repeat(owners, (rows.widths - leading) // step), cells[::step].positions(n)
    if len(heads) < 2 * m:  # editors trim the empty lines of isolated nodes off the end
        require_count(rows, min(lines, n), n, "nodes")
    forward, backward = tails * n + heads, heads.astype(np.int64) * n + tails
    if not np.array_equal(np.sort(forward), np.sort(backward)):
        k = np.isin(forward, backward).argmin()
        raise cells.error(
            k * step,
            f"node {tails[k] + 1} lists {heads[k] + 1}, which does not list it; "
            "METIS needs each edge from both ends, and an empty line for an isolated node",
        )
    require_count(rows, int(np.sum(tails <= heads)), m, "edges")
    edges = Edges(range(1, n + 1), np.column_stack([tails, heads]), mutual=True)
    if leading:
        require_count(rows, len(rows), n, "nodes")
        names = ["size"] * has_size + [f"weight{j or ''}" for j in range(leading - has_size)]
        values = {x: rows.columns(j).numbers("node weight").tolist() for j, x in enumerate(names)}
        edges = replace(edges, node_attributes=values)
    return _once(edges, cells[1::2].numbers("weight") if step == 2 else np.ones(len(heads)))


def _header(table: Table) -> tuple[int, int, bool, int, int] | None:
    """n, m, whether nodes have sizes, the cells before the neighbours, and those of each."""
    counts = table.integers(0)
    if not counts or not 2 <= len(counts) <= 4:
        return None
    n, m, code, constraints = *counts, *[0, 1][len(counts) - 2 :]
    if code not in _FORMATS:
        return None
    return n, m, code >= 100, code // 100 + code // 10 % 10 * max(constraints, 1), 1 + code % 10


def _owners(table: Table) -> tuple[np.ndarray, int]:
    """The node of each row after the header, and the number of lines there that are no comment."""
    data = np.frombuffer(table.cells.text, np.uint8)
    starts = np.append(0, np.flatnonzero(data[:-1] == ord("\n")) + 1)
    starts = starts[data[starts] != ord("%")]
    lines = np.searchsorted(starts, table.cells.begin[table.first], side="right")
    return lines[1:] - lines[0] - 1, len(starts) - int(lines[0])


def _once(edges: Edges, weights: np.ndarray) -> Edges:
    """`edges` without the second listing that the format demands, unless the weights disagree."""
    tails, heads = edges.ends.T
    keep = tails <= heads
    if np.ptp(weights if len(weights) else 0) and not np.array_equal(
        weights[np.lexsort((heads, tails))], weights[np.lexsort((tails, heads))]
    ):
        return replace(edges, weights=weights, mutual=False)
    return replace(edges, ends=edges.ends[keep], weights=weights[keep])
