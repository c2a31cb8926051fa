"""Square matrices written out in full, with or without labels."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from sparsecftp.graph.files.cells import as_labels, is_missing, is_number, to_float
from sparsecftp.graph.files.columns import key, named_ends
from sparsecftp.graph.files.header import MAX_PREAMBLE
from sparsecftp.graph.files.table import Table


@dataclass(frozen=True)
class _Layout:
    """The last rows of a table as a matrix: `labelled` if each starts with its label."""

    body: Table
    labelled: bool
    header: list[str] | None

    def row_labels(self) -> list[str] | None:
        return self.body.columns(0).texts() if self.labelled else None

    def is_labelled_alike(self) -> bool:
        return self.header is not None and sorted(self.header) == sorted(self.row_labels() or [])


def is_matrix(table: Table) -> bool:
    """Whether `table` is a matrix and not a list of edges. If it may be both, that is an error."""
    layout = _layout(table)
    if layout and layout.is_labelled_alike():
        return True
    top = [table.row(k) for k in range(min(len(table), MAX_PREAMBLE))]
    if any(len(row) <= table.widths[-1] and named_ends(row) for row in top):
        return False
    if layout is None:
        return len(table) < table.widths.max() + MAX_PREAMBLE and _starts_a_matrix(top)
    return len(layout.body) + layout.labelled > 4 or _is_small_matrix(layout)


def _starts_a_matrix(top: list[list[str]]) -> bool:
    """Whether these first rows are those of a matrix, although the table is not square."""
    for header, first, second in zip(top, top[1:], [*top[2:], []], strict=False):
        labels = [first[0], *second[:1]]
        if header[1 : 1 + len(labels)] == labels and all(map(is_number, filter(None, first[1:]))):
            if not header[0] and len(header) > 2 and not first[0].isdigit():
                return True
            if len(header) > 4 and not is_number(header[0]):
                return True
        if len(first) == len(second) > 3 and all(map(is_number, first + second)):
            a, b, c, d = map(to_float, first[:2] + second[:2])
            return a == d == 0 and b == c
    return False


def _is_small_matrix(layout: _Layout) -> bool:
    """Whether a square with no more columns than an edge list has is a matrix."""
    n = len(layout.body)
    values = layout.body.after(layout.labelled).flat().floats().reshape(n, n)
    if n < 2 or np.isnan(values[:, :2]).any():
        return False
    symmetric = np.array_equal(values, values.T, equal_nan=True)
    hollow = not values.diagonal().any()
    if layout.labelled:
        if n == 2 or any(map(is_number, layout.row_labels() or [])):
            return symmetric and hollow
        return symmetric or hollow
    ends = values[:, :2]
    if (ends != np.floor(ends)).any() or (symmetric and (ends < 0).any()):
        return True
    if hollow and n > 2:
        return True
    if layout.header and not any(map(is_number, layout.header)):
        return symmetric and (hollow or n > 2) and "weight" not in map(key, layout.header)
    # Read as edges, a matrix has loops or repeats, and a clean list of edges has neither.
    clean = len({frozenset(pair) for pair in ends if pair[0] != pair[1]}) == n
    binary = n > 2 and np.isin(values, (0, 1)).all()
    if clean or layout.header or not (symmetric or binary or n == 4):
        return False
    if n == 2 and hollow and values[0, 1] == 1:
        return True  # one edge, whichever way it is read
    if n == 4 and (symmetric or binary):
        return True
    raise layout.body.error(
        0,
        f"these rows may be a {n}×{n} matrix or {n} edges; "
        "pass format='matrix' or format='edgelist'",
    )


def read_matrix(table: Table) -> tuple[Sequence[Hashable], np.ndarray]:
    """The labels and the entries, with the columns in the order of the rows."""
    layout = _layout(table)
    if layout is None:
        top = table[: MAX_PREAMBLE + 1]
        first = next((k for k in range(len(top)) if _has_entries(top.row(k))), 0)
        width = table.widths[first:].max()
        table[first:].require_width(width, width)
        raise table.error(
            -1,
            f"a matrix must be square, but the file ends after {len(table)} row(s), the last of "
            f"{table.widths[-1]} cell(s); it may be cut short",
        )
    body, n = layout.body, len(layout.body)
    values = body.after(layout.labelled).flat().numbers("entry").reshape(n, n)
    rows_named, header = layout.row_labels(), layout.header
    if header and rows_named and not layout.is_labelled_alike():
        if _is_default(rows_named):
            rows_named = header
        elif _is_default(header) or list(map(_r_key, header)) == list(map(_r_key, rows_named)):
            header = rows_named
        else:
            stray = next((name for name in header if name not in rows_named), header[0])
            raise body.error(0, f"the column {stray!r} matches no row; give both the same labels")
    names = rows_named or header
    if names is None:
        return range(n), values
    if len(set(names)) < n or "" in names:
        raise body.error(0, "a label of the matrix is empty or repeated; give each its own")
    column = {name: j for j, name in enumerate(header or names)}
    return as_labels(names), values[:, [column[name] for name in names]]


def _layout(table: Table) -> _Layout | None:
    """The way that the rows make a square, under a header and a title if there are any."""
    width = int(table.widths[-1])
    for labelled in (True, False):
        n = width - labelled
        above = len(table) - n
        if n < 1 or not 0 <= above <= MAX_PREAMBLE or (table.widths[above:] != width).any():
            continue
        body = table[above:]
        if _is_text(body.after(labelled).row(0)) or _is_text(body.after(labelled).row(-1)):
            continue
        header = _header(table[:above], n, labelled) if above else None
        layout = _Layout(body, labelled, header)
        # An empty corner belongs to a header, over rows that have labels.
        if body.row(0)[0] == "" or (above and not labelled and table.row(above - 1)[0] == ""):
            continue
        titles = [table.row(k) for k in range(above - bool(header))]
        if all(_is_title(row, width) for row in titles) and _is_credible(layout, table):
            return layout
    return None


def _header(above: Table, n: int, labelled: bool) -> list[str] | None:
    """The last of the rows `above` the matrix, less any corner cell, if it has `n` names."""
    width = above.widths[-1]
    if width not in (n, n + labelled):
        return None
    names = above[-1:].flat().texts()[-n:]
    return None if "" in names else names


def _is_credible(layout: _Layout, table: Table) -> bool:
    """Whether labels that are numbers are labels, and not a row or a column of entries."""
    rows, header = layout.row_labels(), layout.header
    corner = table.row(-len(layout.body) - 1)[0] if header else ""
    if header and all(map(is_number, header)):
        if not rows:
            return _is_default(header)
        if layout.is_labelled_alike():
            full = table.widths[-len(rows) - 1] > len(header)
            return not (full and is_number(corner))
        return not is_number(corner) and _is_default(header) and not any(map(is_number, rows))
    if rows and all(map(is_number, rows)):
        return header is not None and _is_default(rows) and corner in ("", header[0])
    return bool(rows) or all(map(is_number, layout.body.columns(0).texts("replace")[:2]))


def _has_entries(row: list[str]) -> bool:
    return is_number(row[-1]) and row[0] != ""


def _is_text(row: list[str]) -> bool:
    return not any(is_number(cell) or is_missing(cell) for cell in row)


def _is_title(row: list[str], width: int) -> bool:
    return not all(map(is_number, row[1:] if len(row) == width else row))


def _is_default(names: list[str]) -> bool:
    """Whether these are the names that pandas or R gives when there are none."""
    counts = [str(k) for k in range(len(names) + 1)]
    return names in (counts[:-1], counts[1:], [f"V{k}" for k in counts[1:]])


def _r_key(name: str) -> str:
    """R rewrites headings: 50/50 becomes X50.50."""
    return key(name.removeprefix("X"))
