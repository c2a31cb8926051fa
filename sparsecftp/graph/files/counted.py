"""Edge lists whose header counts the nodes and edges: Gset, KONECT and DIMACS."""

import re
from dataclasses import replace

import numpy as np

from sparsecftp import limits
from sparsecftp.errors import InputError
from sparsecftp.graph.files.edges import Edges, numbered_edges, require_count
from sparsecftp.graph.files.table import SAMPLE, Table, split

KONECT = re.compile(rb"\s*%\s*(sym|asym|bip)\b[ \t]*(\w*).*\n(?:\s*%[ \t]*(\d[\d \t]*)\n)?", re.I)
DIMACS = re.compile(rb"(?:\s*+[c%#].*\n)*+\s*p[ \t]+[a-z]+[ \t]+\d+[ \t]+\d+", re.IGNORECASE)


def is_gset(table: Table) -> bool:
    """Whether the first row counts the nodes and edges. A doubt is an error."""
    counts, rows = table.integers(0) or [], table[1:]
    square = len(counts) == 3 and counts[0] == counts[1]  # n n m, as in Matrix Market
    if not (len(counts) == 2 or square) or not len(rows):
        return False
    n, m = counts[0], counts[-1]
    if len(counts) != rows.widths[0]:
        return rows.widths[0] in (2, 3) and (rows.widths[:-1] == rows.widths[0]).all()
    cut_short = m > max(n + 1, len(rows)) and len(rows) >= 5
    if not (m == len(rows) > 1 or cut_short) or rows.widths.min() < 2:
        return False
    if not all(part.columns(0, 1).floats().max() <= n for part in (rows[:SAMPLE], rows)):
        return False
    if not cut_short and (m > n + 1 or m >= max(n, 10)):
        return True
    raise table.error(
        0,
        f"{' '.join(table.row(0))!r} may be an edge, or the numbers of nodes and edges"
        f"{' of a file that is cut short' * cut_short}; "
        "pass format='edgelist' or format='gset'",
    )


def read_gset(table: Table) -> Edges:
    """`n m`, and then m rows `u v` or `u v w`. Nodes count from 1, unless a node 0 appears."""
    counts, rows = table.integers(0), table[1:]
    if not counts or len(counts) not in (2, 3):
        raise table.error(0, "a Gset file starts with its numbers of nodes and edges; add them")
    n, m = counts[0], counts[-1]
    limits.require_graph(n, m)
    require_count(rows, len(rows), m, "edges")
    rows.require_width(2, 3)
    ends = rows.columns(0, 1).floats()
    first = 0 if m and ends.min() == 0 and ends.max() < n else 1
    edges = numbered_edges(rows, n, weighted=(rows.widths == 3).any(), first=first)
    return replace(edges, mutual=len(counts) == 2)


def read_konect(text: bytes) -> Edges:
    """`% sym|asym|bip weights`, perhaps `% m n1 n2`, and then rows `u v [weight [time]]`."""
    header = KONECT.match(text)
    if not header:
        raise InputError("line 1: a KONECT file starts with % sym, % asym or % bip; add that")
    kind, weighting = header[1].lower(), header[2].lower()
    if weighting == b"dynamic":
        raise InputError(
            "line 1: a dynamic network adds and removes edges; list the edges at one time"
        )
    rows = split(text)
    m, *sides = map(int, (header[3] or b"0").split())
    limits.require_graph(max(sides, default=0), m)
    require_count(rows, min(len(rows), m), m, "edges")
    weighted = weighting != b"unweighted" and (rows.widths > 2).any()
    weights = rows.columns(2).numbers("weight") if weighted else None
    if kind == b"bip":
        return replace(_bipartite(rows, sides), weights=weights)
    if len(set(sides)) == 1:
        edges = numbered_edges(rows, sides[0], weighted=False)
    else:
        nodes, codes = rows.columns(0, 1).labels()
        edges = Edges(nodes, codes.reshape(-1, 2))
    return replace(edges, weights=weights, mutual=kind == b"sym")


def _bipartite(rows: Table, sides: list[int]) -> Edges:
    """Each column numbers its own side from 1, so the right side is moved past the left."""
    if len(sides) != 2:
        sides = [int(rows.columns(j).numbers("node").max()) for j in (0, 1)]
    left, right = sides
    limits.require_graph(left + right)
    ends = [rows.columns(0).positions(left), rows.columns(1).positions(right) + left]
    return Edges(
        range(1, left + right + 1),
        np.column_stack(ends),
        mutual=True,
        node_attributes={"bipartite": [0] * left + [1] * right},
        notes=(f"the graph is bipartite: node k of the second column is node {left} + k",),
    )


def read_dimacs(text: bytes) -> Edges:
    """`p kind n m`, and then edges `e u v [w]`, arcs `a u v [w]` and node weights `n v w`."""
    table = split(text, comments="cC%#")
    kinds = np.frombuffer(text, np.uint8)[table.cells.begin[table.first]] | 0x20  # lower case
    at = int((kinds == ord("p")).argmax())
    counts = table.after(2).integers(at) if kinds[at] == ord("p") else None
    if not counts or len(counts) < 2:
        raise table.error(at, "a DIMACS file needs a line such as 'p edge 5 8'; add it")
    n, m = counts[:2]
    limits.require_graph(n, m)
    table, kinds = table[at + 1 :], kinds[at + 1 :]
    bare = np.isin(kinds, list(b"0123456789"))  # the PACE challenges drop the letter
    if (unknown := ~bare & ~np.isin(kinds, list(b"eanvdx"))).any():
        raise table.error(unknown.argmax(), "a DIMACS line starts with c, e, a or n; correct it")
    listed = bare | np.isin(kinds, list(b"ea"))
    letters = int(not bare.any())
    table[listed].require_width(letters + 2, letters + 3)
    rows = table[listed].after(letters)
    edges = numbered_edges(rows, n, weighted=(rows.widths == 3).any())
    # Some classic instances count each edge twice, though they list it once.
    if not (m == 2 * len(rows) >= 200 and len(np.unique(np.sign(np.diff(edges.ends)))) == 1):
        require_count(rows, min(len(rows), m), m, "edges")
    attributes = _node_weights(table[kinds == ord("n")], n)
    return replace(edges, mutual=kinds[listed] != ord("a"), node_attributes=attributes)


def _node_weights(rows: Table, n: int) -> dict[str, list[float | None]]:
    if not len(rows) or np.isnan(values := rows.columns(2).floats()).any():
        return {}  # a flow problem marks its source and sink with such lines
    column = np.full(n, None)
    column[rows.columns(1).positions(n)] = values
    return {"weight": column.tolist()}
