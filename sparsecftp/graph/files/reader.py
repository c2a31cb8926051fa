"""`read_graph`: tell a file's format from its content, and hand it to that format's reader."""

import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from sparsecftp import checks
from sparsecftp.errors import InputError
from sparsecftp.graph.core import Graph
from sparsecftp.graph.files import (
    arrays,
    counted,
    dense,
    edgelist,
    gml,
    market,
    markup,
    metis,
    pajek,
)
from sparsecftp.graph.files.edges import Edges
from sparsecftp.graph.files.source import PathLike, as_text, reading
from sparsecftp.graph.files.table import Table, read_table, split
from sparsecftp.graph.intake import as_graph

# Formats that announce themselves near the top, in the order that they are looked for.
_ANNOUNCED: dict[str, tuple[Callable[[bytes], Any], Callable[[bytes], Edges]]] = {
    "mtx": (market.BANNER.match, market.read_market),
    "konect": (counted.KONECT.match, counted.read_konect),
    "pajek": (pajek.VERTICES.search, pajek.read_pajek),
    "gml": (gml.OPENING.search, gml.read_gml),
    "dimacs": (counted.DIMACS.match, counted.read_dimacs),
}
_TOP = 2**16
_ALIASES = {"csv": "edgelist", "tsv": "edgelist", "snap": "edgelist", "npy": "npz"}
FORMATS = ("edgelist", "gset", "matrix", "metis", *_ANNOUNCED, "graphml", "gexf", "npz", *_ALIASES)

_XML = re.compile(rb"(\xef\xbb\xbf)?\s*<([?!]|(\w+:)?(graphml|gexf)\b)")
_FOREIGN = {
    "JSON": rb"""\s*(\{\s*["}]|\[\s*[\[{])""",
    "Graphviz": rb"(\s*+(//|/\*|#).*\n)*+\s*(strict )?(di)?graph\b[^\n{]*\s*\{\s",
    "UCINET DL": rb"\s*dl[\s,]+n\s*=",
    "GDF": rb"\s*nodedef>",
    "DIMACS formula": rb"(\s*+c.*\n)*+\s*p\s+w?cnf\s",
    "neighbour list": rb"(#.*\n)*+(\d+:[ \t]+\d|\S+ \d+\r?\n\S+ \{)",
    "Python list": rb"\s*[\[(]\d+, ?\d+[\])],?\r?\n",
    "HTML": rb"\s*<(!doctype html|html)",
    "Git LFS pointer": rb"version \S+git-lfs",
}


def read_graph(path: PathLike, *, directed: bool = False, format: str | None = None) -> Graph:
    """Read a graph from a file, which may be compressed with gzip, bzip2 or xz.

    An edge that is listed twice with one weight is one edge, and `notes` says so. Labels are
    integers if all are plain integers, and else the text as written.

    Parameters
    ----------
    directed
        Keep arcs apart. An edge that the file calls undirected is then an arc each way.
    format
        "edgelist", "gset", "konect", "matrix", "dimacs", "metis", "mtx", "pajek", "gml",
        "graphml", "gexf" or "npz". By default the content tells, and a doubt is an error.

    Raises
    ------
    InputError
        If the file is faulty, cut short or ambiguous. The message names the line.
    TooLargeError
        If the file, or a count in its header, is past the limits.

    Examples
    --------
    >>> read_graph("graphs/karate.edges")
    Graph(34 nodes, 78 edges)
    """
    if format is not None:
        format = checks.choice(str(format).lower(), "format", FORMATS)
        format = _ALIASES.get(format, format)
    with reading(path) as content:
        graph = _read(content, format, directed, set(Path(str(path).lower()).suffixes))
        if not len(graph):
            raise InputError("the graph has no nodes; check that the file was written in full")
        return graph


def read_square(content: bytes) -> tuple[Sequence[Hashable] | None, Any]:
    """The labels, if any, and the entries of a matrix: dense text, Matrix Market, .npy or .npz."""
    if content.startswith(arrays.MAGIC):
        return None, arrays.read_array(content)
    text = as_text(content)
    if market.BANNER.match(text):
        return None, market.read_market(text).to_graph(directed=True).adjacency
    return dense.read_matrix(read_table(text))


def _read(content: bytes, format: str | None, directed: bool, endings: set[str]) -> Graph:
    if format == "npz" or (format is None and content.startswith(arrays.MAGIC)):
        return _from_matrix(None, arrays.read_array(content), directed)
    if format is None:
        _refuse_foreign(content[:_TOP], endings)
    if format in ("graphml", "gexf") or (format is None and _XML.match(content)):
        return markup.read_markup(content).to_graph(directed)
    text = as_text(content)
    for name, (announces, read) in _ANNOUNCED.items():
        if format == name or (format is None and announces(text[:_TOP])):
            return read(text).to_graph(directed)
    table = split(text) if format == "metis" else read_table(text)
    kind = format or _kind_of_table(table, endings)
    if kind == "matrix":
        return _from_matrix(*dense.read_matrix(table), directed)
    if kind == "edgelist":
        return edgelist.read_edgelist(table, trust=format is not None).to_graph(directed)
    return (metis.read_metis if kind == "metis" else counted.read_gset)(table).to_graph(directed)


def _kind_of_table(table: Table, endings: set[str]) -> str:
    if metis.is_metis(table, named=bool(endings & {".graph", ".metis"})):
        return "metis"
    if dense.is_matrix(table):
        return "matrix"
    return "gset" if counted.is_gset(table) else "edgelist"


def _refuse_foreign(top: bytes, endings: set[str]) -> None:
    if top[257:].startswith((b"ustar\0", b"ustar  \0")):
        raise InputError("this is a tar archive; unpack it, and give the graph's file")
    if endings & {".lgl", ".adjlist"}:  # their content can pass for an edge list
        raise InputError("this is a neighbour list file; give an edge list or GraphML instead")
    for name, pattern in _FOREIGN.items():
        if re.match(pattern, top, re.IGNORECASE):
            raise InputError(f"this is a {name} file; give an edge list or GraphML instead")


def _from_matrix(labels: Sequence[Hashable] | None, matrix: Any, directed: bool) -> Graph:
    graph = as_graph(matrix, directed=True)
    graph = replace(graph, nodes=labels or graph.nodes)
    if directed or not graph.directed:
        return replace(graph, directed=directed)
    try:
        return replace(as_graph(matrix), nodes=graph.nodes)  # it may be off by rounding alone
    except InputError:
        entries = graph.adjacency
        u, v = divmod(int(abs(entries - entries.T).argmax()), len(graph))
        raise InputError(
            f"the matrix is asymmetric: {graph.nodes[u]!r} and {graph.nodes[v]!r} have conflicting "
            f"weights, {entries[u, v]:.12g} and {entries[v, u]:.12g}; make them agree, "
            "or read the entries as arcs with directed=True (--directed)"
        ) from None
