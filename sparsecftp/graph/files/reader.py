"""`read_graph`: tell a file's format from its content, and hand it to that format's reader."""

from sparsecftp.graph.core import Graph
from sparsecftp.graph.files import counted, edgelist
from sparsecftp.graph.files.source import PathLike, as_text, reading
from sparsecftp.graph.files.table import read_table


def read_graph(path: PathLike, *, directed: bool = False, format: str | None = None) -> Graph:
    """Read a graph from a file."""
    with reading(path) as content:
        text = as_text(content)
        if counted.KONECT.match(text):
            return counted.read_konect(text).to_graph(directed)
        table = read_table(text)
        if format == "gset" or (format is None and counted.is_gset(table)):
            return counted.read_gset(table).to_graph(directed)
        return edgelist.read_edgelist(table, trust=bool(format)).to_graph(directed)
