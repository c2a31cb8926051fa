"""`read_node_values`: a number, or a row of numbers, for each node of a graph."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from sparsecftp.errors import InputError
from sparsecftp.graph.files.cells import is_missing, is_number
from sparsecftp.graph.files.header import MAX_PREAMBLE
from sparsecftp.graph.files.source import PathLike, as_text, reading
from sparsecftp.graph.files.table import SAMPLE, Table, read_table, split
from sparsecftp.graph.intake import as_graph


def read_node_values(path: PathLike, graph: Any) -> np.ndarray:
    """Read a value for each node of `graph`, such as its field, from a table.

    A row is a node's label and then its values, in any order of rows and with or without a
    header. One bare column is taken to be in node order.

    Returns
    -------
    numpy.ndarray
        The values in node order: of shape (n,), or (n, q) if there are q columns of values.

    Raises
    ------
    InputError
        If a node is missing, unknown or repeated, or a value is not a number.

    Examples
    --------
    >>> from sparsecftp import read_graph
    >>> graph = read_graph("graphs/symptoms.csv")
    >>> read_node_values("graphs/symptoms_thresholds.csv", graph)[:3]
    array([-1.4, -1.1, -1.9])
    """
    nodes = as_graph(graph, None, directed=True).nodes
    position = {str(node): k for k, node in enumerate(nodes)}
    with reading(path) as content:
        text = as_text(content)
        header, body = _split_header(read_table(text), position)
        if _has_decimal_commas(body, position):
            header, body = _split_header(split(text, ";"), position)
        width = int(np.bincount(body.widths).argmax())
        body.require_width(width, width)
        if width == 1:
            return _in_node_order(body, len(nodes))
        labels, columns = _columns(header, body, position)
        values = body.columns(*columns).numbers("value", finite=False).reshape(len(body), -1)
        values = values[_rows_by_node(body.after(labels), nodes, position)]
        headings, spins = header[-len(columns) :], [str(k) for k in range(len(columns))]
        if sorted(headings) == sorted(spins):
            values = values[:, [headings.index(spin) for spin in spins]]
        return values[:, 0] if len(columns) == 1 else values


def _split_header(table: Table, position: dict[str, int]) -> tuple[list[str], Table]:
    """The last row above the values, or else nothing, and the rows of values."""
    for k in range(min(len(table), MAX_PREAMBLE)):
        if not _is_heading(table.row(k), table.row(-1), len(table) - k > len(position), position):
            return table.row(k - 1) if k else [], table[k:]
    raise table.error(-1, "no row has a number for a node; give rows such as 'label,0.5'")


def _is_heading(row: list[str], last: list[str], spare: bool, position: dict[str, int]) -> bool:
    """Whether `row` is a title or a header. It is `spare` if enough rows follow for the nodes."""
    labels = [row[0], *(cell for cell in row if not is_number(cell))]
    if len(last) > 1 and any(label in position for label in labels):
        return spare and not any(map(is_number, row))
    numbers = [j for j, cell in enumerate(last) if is_number(cell) and (j or len(last) == 1)] or [0]
    if len(row) < len(last) or not all(is_number(row[j]) for j in numbers):
        return spare or not any(map(is_missing, row))
    return spare and len(last) > 1 and sorted(row[1:]) == sorted(map(str, range(len(last) - 1)))


def _has_decimal_commas(body: Table, position: dict[str, int]) -> bool:
    """Whether rows such as -1,25 are one number each, since they cannot be a label and a value."""
    if body.cells.separator != "," or body.widths.max() > 2 or len(body) != len(position):
        return False
    rows = [body.row(k) for k in range(min(len(body), 100))]
    digits = all(row[0].lstrip("-").isdigit() and row[-1].lstrip("-").isdigit() for row in rows)
    labels = body.columns(0).texts()
    unlike_labels = len(set(labels)) < len(labels) or any(x.startswith("-") for x in labels)
    return digits and unlike_labels and len(set(labels) & position.keys()) <= len(body) // 2


def _in_node_order(body: Table, n: int) -> np.ndarray:
    if len(body) != n:
        raise body.error(-1, f"there are {len(body):,} values for {n:,} nodes; give one for each")
    return body.columns(0).numbers("value", finite=False)


def _columns(header: list[str], body: Table, position: dict[str, int]) -> tuple[int, list[int]]:
    """The column of labels, and those of values: not remarks, nor R's or pandas' row numbers."""
    width = int(body.widths[0])
    valued = [j for j in range(width) if any(map(is_number, body[:SAMPLE].columns(j).texts()))]
    indexed = width > 2 and bool(header) and (header[0] == "" or len(header) < width)
    candidates = (1, 0) if indexed else range(width) if header or len(valued) < width else ()
    labels = next((j for j in candidates if set(body.columns(j).texts()) == position.keys()), 0)
    others = [j for j in range(int(indexed), width) if j != labels]
    return labels, [j for j in others if j in valued] or others


def _rows_by_node(body: Table, nodes: Sequence[Hashable], position: dict[str, int]) -> np.ndarray:
    labels, codes = body.columns(0).labels()
    found = np.array([position.get(str(label), -1) for label in labels])[codes]
    if (found < 0).any():
        k = found.argmin()
        raise body.error(
            k,
            f"{body.row(k)[0]!r} is not a node of the graph, "
            f"whose labels look like {', '.join(map(repr, nodes[:3]))}",
        )
    rows = np.full(len(nodes), -1)
    rows[found] = np.arange(len(found))
    if (repeated := rows[found] != np.arange(len(found))).any():
        k = rows[found[repeated.argmax()]]
        raise body.error(k, f"the node {nodes[found[k]]!r} is listed twice; keep one row")
    if (rows < 0).any():
        raise InputError(f"the node {nodes[int(rows.argmin())]!r} has no value; give it a row")
    return rows
