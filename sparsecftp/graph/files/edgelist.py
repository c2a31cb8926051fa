"""Lists with an edge to a row: SNAP, KONECT, Gset, networkx's own, and CSV or TSV."""

import re
from dataclasses import replace

import numpy as np

from sparsecftp import limits
from sparsecftp.errors import InputError
from sparsecftp.graph.files.cells import Cells, is_missing, is_number, not_a_number, to_float
from sparsecftp.graph.files.columns import Columns, key, named_ends
from sparsecftp.graph.files.edges import Edges, require_count
from sparsecftp.graph.files.header import split_header
from sparsecftp.graph.files.table import SAMPLE, Table

_SNAP_SIZE = re.compile(r"#\s*Nodes:\s*(\d{1,99})\s+Edges:\s*(\d{1,99})", re.IGNORECASE)
_NOT_A_WEIGHT = re.compile(
    r".*(time|date|stamp|year).*|ts|t|(edge)?id|key|label|type|layer|index|x|row|no|unnamed0"
)
_DICT_ITEM = re.compile(r"""['"]([^'"]*)['"]: *(?:np\.\w+\()?['"]?([^,'")}]*)""")
# A number as a spreadsheet shows it: with a percent or currency sign, or in groups of three digits.
_SHOWN_NUMBER = re.compile(r"-?[$€£]?\d+([.,'\s]\d{3})*([.,]\d+)?\s?[%$€£]?")
# Unix times from 1985 to 2039, in seconds and in milliseconds.
_EPOCHS = ((4.7e8, 2.2e9), (4.7e11, 2.2e12))


def read_edgelist(table: Table, *, trust: bool = True) -> Edges:
    """The edges of `table`. Without `trust`, one that may be something else is an error."""
    columns, body = split_header(table, trust=trust)
    if not len(body):
        raise table.error(-1, "no edge follows the header; the file may be cut short")
    if not trust and (size := _SNAP_SIZE.search(table.preamble())):
        limits.require_graph(int(size[1]), int(size[2]))
        require_count(body, min(len(body), int(size[2])), int(size[2]), "edges")
    if columns and not trust:
        _require_nodes(columns, body)
    edges = _with_header(columns, body) if columns else _without_header(body, trust)
    if (skipped := len(table) - len(body) - bool(columns)) > 0:
        return replace(edges, notes=(f"skipped {skipped} row(s) of title", *edges.notes))
    return edges


def _ends(body: Table, source: int, target: int) -> Edges:
    nodes, codes = body.columns(source, target).labels()
    return Edges(nodes, codes.reshape(-1, 2))


def _require_nodes(columns: Columns, body: Table) -> None:
    """Refuse a header under which the two ends do not both seem to be nodes."""
    if [key(columns.names[j]) for j in (columns.source, columns.target)] == ["id", "label"]:
        raise body.error(0, "Id and Label head a table of nodes; give the table of edges")
    sure = named_ends(columns.names) == (0, 1)
    for j in () if sure else (columns.source, columns.target):
        values = np.array(list(map(to_float, _sample(body, j))))
        if key(columns.names[j]) == "weight" or (np.isfinite(values).all() and _fractions(values)):
            raise body.error(
                0,
                f"the column {columns.names[j]!r} seems to hold weights and not nodes; start with "
                "the columns source and target, or pass format='edgelist' or format='matrix'",
            )


def _fractions(values: np.ndarray) -> bool:
    return bool((values != np.floor(values)).any())


def _with_header(columns: Columns, body: Table) -> Edges:
    body.require_width(2, len(columns.names))
    edges = _ends(body, columns.source, columns.target)
    _refuse_repeated_header(columns, body, edges)
    numeric = [j for j in columns.others if _holds_numbers(body, j)]
    weight, notes = columns.weight, []
    if weight is None:
        likely = [j for j in numeric if not _NOT_A_WEIGHT.fullmatch(key(columns.names[j]))]
        if len(likely) == 1:
            weight = likely[0]
            notes = [f"took the weights from the column {columns.names[weight]!r}"]
        elif likely:
            names = ", ".join(repr(columns.names[j]) for j in likely)
            notes = [f"no column is called weight, so every weight is 1; weight= can name {names}"]
    weights = None if weight is None else body.columns(weight).numbers("weight")
    complete = [j for j in numeric if j < body.widths.min() and key(columns.names[j]) != "weight"]
    attributes = {columns.names[j]: body.columns(j).floats() for j in complete}
    if (kind := columns.find("type")) is not None and kind < body.widths.min():
        kinds, codes = body.columns(kind).distinct()
        edges = replace(edges, mutual=np.array([key(k) == "undirected" for k in kinds])[codes])
    return replace(edges, weights=weights, edge_attributes=attributes, notes=tuple(notes))


def _refuse_repeated_header(columns: Columns, body: Table, edges: Edges) -> None:
    names = [columns.names[columns.source], columns.names[columns.target]]
    if named_ends(names) and all(name in edges.nodes for name in names):
        again = (edges.ends == [edges.nodes.index(name) for name in names]).all(axis=1)
        if again.any():
            raise body.error(again.argmax(), "the header stands here again; drop this row")


def _sample(body: Table, column: int) -> list[str]:
    spread = body[:: max(1, len(body) // SAMPLE)]
    return spread[spread.widths > column].columns(column).texts("replace")


def _holds_numbers(body: Table, column: int) -> bool:
    return any(is_number(x) or _SHOWN_NUMBER.fullmatch(x) for x in _sample(body, column))


def _without_header(body: Table, trust: bool) -> Edges:
    width = int(np.bincount(body.widths).argmax())
    if width < 2 or (width > 2 and not trust and np.ptp(body.widths) > 1):
        k = (body.widths != max(width, 2)).argmax()
        raise body.error(
            k,
            f"the row has {body.widths[k]} cell(s), unlike an edge here; give each edge a row of "
            "two nodes and perhaps a weight, or name another format with format=",
        )
    body.require_width(width, width)
    edges = _ends(body, 0, 1)
    if not trust:
        _require_plausible(body, width)
    if width == 2:
        return edges
    third, sample = body.columns(2), _sample(body, 2)
    if all(text.startswith("{") for text in sample):
        return _with_dicts(edges, third)
    if not any(
        is_number(text) or is_missing(text) or re.match(r"[-+$]?\d", text) for text in sample
    ):
        return replace(edges, notes=("ignored the text after the two nodes of each edge",))
    weights = third.numbers("weight")
    if not trust and any(a < weights.min() and weights.max() < b for a, b in _EPOCHS):
        note = "took the third column for times; format='edgelist' makes it the weights"
        return replace(edges, edge_attributes={"time": weights}, notes=(note,))
    notes = ("ignored the columns after the weight",) if width > 3 else ()
    return replace(edges, weights=weights, notes=notes)


def _require_plausible(body: Table, width: int) -> None:
    """Refuse a table without a header whose first two columns are unlikely to be the ends."""
    samples = [_sample(body, j) for j in range(min(width, 5))]
    ends = np.array([to_float(text) for text in samples[0] + samples[1]])
    numeric = all(is_number(text) for sample in samples[1:] for text in sample)
    text_third = width > 2 and not _holds_numbers(body, 2)
    if numeric and (width > 4 or (np.isfinite(ends).all() and _fractions(ends))):
        doubt = f"a matrix that is cut short or not square ({len(body)} rows of {width})"
    elif numeric and width == 4 and len(body) < 4 and set(ends) <= {0, 1}:
        doubt = f"a matrix that is cut short ({len(body)} rows of {width})"
    elif width > 2 and _may_be_indexed(body):
        doubt = "a table with row numbers in its first column"
    elif text_third and set(samples[2]) & {*samples[0], *samples[1]}:
        doubt = "a table with nodes in its third column"
    elif text_third and width > 3 and _holds_numbers(body, 3):
        doubt = "a table with weights in its fourth column"
    else:
        return
    raise body.error(
        -1,
        f"this looks like {doubt}; if it lists edges, "
        "add a header with source and target, or pass format='edgelist'",
    )


def _may_be_indexed(body: Table) -> bool:
    """Whether the rows count up from 0 or 1, and the next two columns may be the ends."""
    if len(body) < 2 or body.row(0)[0] not in ("0", "1"):
        return False
    if not all((np.diff(rows.columns(0).floats()) == 1).all() for rows in (body[:SAMPLE], body)):
        return False
    index, tails, heads = (body.columns(j).floats() for j in range(3))
    if np.isnan(tails).any():
        return bool(np.isnan(heads).any())
    is_path = np.array_equal(tails[:-1], index[1:]) and tails[-1] in (index[0], index[-1] + 1)
    return not (is_path or _fractions(heads) or heads.min() < 0 or (heads == 1).all())


def _with_dicts(edges: Edges, cells: Cells) -> Edges:
    """`edges` with the numbers in networkx's {'weight': 2} column, which is never evaluated."""
    texts, codes = cells.distinct()
    attributes: dict[str, np.ndarray] = {}
    for k, text in enumerate(texts):
        if not text.endswith("}"):
            raise _dict_error(cells, codes, k, "the { is never closed; the file may be cut short")
        for name, value in _DICT_ITEM.findall(text):
            number = to_float(value)
            if name == "weight" and not abs(number) < np.inf:
                raise _dict_error(cells, codes, k, not_a_number("weight", value))
            if name not in attributes:
                attributes[name] = np.ones(len(texts))
            attributes[name][k] = number
    attributes = {name: values[codes] for name, values in attributes.items()}
    return replace(edges, weights=attributes.pop("weight", None), edge_attributes=attributes)


def _dict_error(cells: Cells, codes: np.ndarray, k: int, problem: str) -> InputError:
    return cells.error((codes == k).argmax(), problem)
