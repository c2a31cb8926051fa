"""Square matrices written out in full, with or without labels."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from sparsecftp.graph.files.cells import as_labels, is_missing, is_number
from sparsecftp.graph.files.header import MAX_PREAMBLE, key, named_ends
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
    if layout is None or (layout.header and named_ends(layout.header) and not layout.labelled):
        return False
    n = len(layout.body)
    if layout.is_labelled_alike() or n + layout.labelled > 4:
        return True
    values = layout.body.after(layout.labelled).flat().floats().reshape(n, n)
    if n < 2 or np.isnan(values).any() or named_ends(layout.header or []):
        return False
    symmetric, hollow = np.array_equal(values, values.T), not values.diagonal().any()
    if layout.labelled:
        names = layout.row_labels() or []
        return symmetric and (hollow or not any(map(is_number, names)))
    ends = values[:, :2]
    if (ends < 0).any() or (ends != np.floor(ends)).any():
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
        rows = table[[any(map(is_number, table.row(k)[1:])) for k in range(len(table))]]
        if len(rows) > 1:
            rows[1:].require_width(rows.widths[1], rows.widths[1])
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
    fits = []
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
        titles = [table.row(k) for k in range(above - bool(header))]
        if all(_is_title(row, width) for row in titles) and _is_credible(layout, table):
            fits.append(layout)
    return fits[0] if fits else None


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
            return len(header) > 2 and _is_default(header)
        if layout.is_labelled_alike():
            full = table.widths[-len(rows) - 1] > len(header)
            return not (full and is_number(corner))
        return not is_number(corner) and _is_default(header) and not any(map(is_number, rows))
    if rows and all(map(is_number, rows)):
        return bool(header) and _is_default(rows) and (not corner or corner == (header or "")[0])
    return True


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
