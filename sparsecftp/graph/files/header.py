"""Where the edges of a table start, below any title and header."""

import re
from collections.abc import Collection

import numpy as np

from sparsecftp.graph.files.cells import is_missing, is_number
from sparsecftp.graph.files.columns import PAIR, Columns, columns_of, counts_rows, key, named_ends
from sparsecftp.graph.files.table import SAMPLE, Table

# The most rows that a title and a header may take up.
MAX_PREAMBLE = 12

_NOUNS = re.compile(r"(node|vertex|id|var|col|column|name|gene|protein|user|person|item)+")


def split_header(table: Table, *, trust: bool) -> tuple[Columns | None, Table]:
    """The header, if there is one, and the rows of edges below it and below any title.

    With `trust`, a first row that may be an edge is one.
    """
    rows = [table.row(k) for k in range(min(len(table), SAMPLE + MAX_PREAMBLE))]
    for k, row in enumerate(rows[:MAX_PREAMBLE]):
        if named_ends(row) and _is_header(table, rows, k):
            return columns_of(row, table[k + 1 :]), table[k + 1 :]
    start = 0
    while start < min(len(rows) - 1, MAX_PREAMBLE) and _is_preamble(table, rows, start, trust):
        start += 1
    body = table[start:]
    comment = table.preamble().strip('"').rstrip().rpartition("\n")[2].lstrip("#% ")
    commented = [name for name in re.split(r"[\s,;]+", comment) if name]
    if start and (columns := columns_of(rows[start - 1], body)).names and _fits(columns, body):
        return columns, body
    if named_ends(commented) == (0, 1) and len(commented) == body.widths[0]:
        return Columns(commented), body
    return None, body


def _fits(columns: Columns, body: Table) -> bool:
    """Whether `columns` names the cells of `body`, as a title only seems to."""
    if body.cells.separator != " ":
        return len(columns.names) >= max(2, body.widths[0]) and sum(map(bool, columns.names)) > 1
    telling = columns.weight is not None or columns.source > 0
    return telling and len(columns.names) == body.widths[0]


def _is_header(table: Table, rows: list[list[str]], k: int) -> bool:
    """Whether row `k`, which has words like source and target, is neither a title nor an edge."""
    if any(map(is_number, rows[k])) or any(_is_numeric(row) for row in rows[:k]):
        return False
    later = rows[k + 1 :]
    if later and table.cells.separator == " " and len(later[0]) - len(rows[k]) not in (0, 1):
        return False
    ends = [rows[k][j] for j in named_ends(rows[k]) or ()]
    if list(map(key, ends)) in (["source", "target"], ["from", "to"]):
        return k == 0 or not _recur(rows[k - 1][:2], table[k:])
    return k == 0 and not _recur(ends, table[1:])


def _is_numeric(row: Collection[str]) -> bool:
    return all(map(is_number, row))


def _recur(labels: list[str], rows: Table) -> bool:
    """Whether either of `labels` is also an end of an edge among `rows`."""
    parts = (part[part.widths > 1].columns(0, 1) for part in (rows[:SAMPLE], rows))
    return any(ends.holds(label) for ends in parts for label in labels if label)


def _is_preamble(table: Table, rows: list[list[str]], k: int, trust: bool) -> bool:
    """Whether row `k` is a title or a header. One that may as well be an edge is an error."""
    verdict = _judge(rows[k], rows[k + 1 :], table[k + 1 :])
    if verdict is None and k + 2 < len(rows) and _judge(rows[k + 1], rows[k + 2 :], table[k + 2 :]):
        return True  # it stands above a header
    if verdict is None and not trust:
        raise table.error(
            k,
            f"{' '.join(rows[k])!r} may be a title, a header or an edge; put # before it, call "
            "the columns source and target, or pass format='edgelist' if it is an edge",
        )
    return bool(verdict)


def _judge(row: list[str], later: list[list[str]], rest: Table) -> bool | None:
    """True if `row` is no edge, False if it is one, and None in doubt. `later` starts `rest`."""
    typical = later[len(later) // 2 :]
    width = max(map(len, typical), key=list(map(len, typical)).count)
    numeric = [all(_is_numeric(other[j : j + 1]) for other in typical) for j in range(width)]
    below = [cell for other in later for cell in other[:2]]
    if not row[0] and len(row) > 2 and counts_rows(rest):
        return True
    if _is_numeric(row[:2]):
        return row == list(map(str, range(width))) and _judge_unnamed(row, later, rest)
    # In a title such as "Network 7", the number is no sign of an edge.
    numbered = all(numeric[:2]) or len(row) != width
    if _recur([x for x in row[:2] if not (numbered and is_number(x))], rest):
        return False
    if len(row) < 2 or not row[1]:
        return True
    words = all(map(_is_word, row[:2]))
    if words and (any(numeric[:2]) or _is_pair(row, below)):
        return True
    alike = {_style(label) for label in row[:2]} <= set(map(_style, below))
    if len(row) != width:
        return None if alike and all(map(is_number, row[2:])) else True
    weights = [cell for cell, number in zip(row[2:], numeric[2:], strict=True) if number]
    if weights:
        return any(cell[:1].isalpha() and _is_word(cell) for cell in weights)
    if len(later) == 1 or row[-1].startswith("{"):
        return False
    if _is_pair(later[0], below[2:]) and not alike:
        return None
    if not words:
        return None if numbered and any(map(_is_word, row[:2])) else False
    spelt_out = all(len(label) > 1 and label.isalpha() for label in row[:2])
    stands_out = not alike or ((spelt_out or len(rest) >= 10) and _has_no_lone_edge(rest))
    return None if stands_out else False


def _judge_unnamed(row: list[str], later: list[list[str]], rest: Table) -> bool | None:
    """`_judge` for the row 0, 1, 2, …, which pandas writes over columns that have no names."""
    if not any(is_number(cell) for other in later for cell in other[:2]):
        return not _recur(row[:2], rest)
    if rest.cells.separator == " " or len(later) < 2:
        return False
    real_weights = len(row) > 2 and all("." in "".join(other[2:3]) for other in later)
    return (
        None if real_weights or (not _recur(row[:2], rest) and _has_no_lone_edge(rest)) else False
    )


def _is_word(text: str) -> bool:
    return not is_number(text) and not is_missing(text)


def _is_pair(row: list[str], below: list[str]) -> bool:
    """Whether `row` starts with two headings such as gene1, gene2, unlike the labels `below`."""
    pair = PAIR.fullmatch(" ".join(map(key, row[:2])))
    if not pair:
        return row[:1] == row[1:2] and bool(_NOUNS.fullmatch(key(row[0])))
    if not pair[1]:
        return key(row[0]) in ("u", "i", "start") and _style(row[0]) not in map(_style, below)
    alike = any(key(label).startswith(pair[1]) for label in below)
    return not alike and (len(pair[1]) > 1 or pair[1] in "vx")


def _has_no_lone_edge(rows: Table) -> bool:
    """Whether each edge meets another, so that a first row which meets none stands out."""
    ends = rows[rows.widths > 1].columns(0, 1).distinct()[1]
    return not (np.bincount(ends)[ends] == 1).reshape(-1, 2).all(axis=1).any()


def _style(label: str) -> tuple[bool, ...]:
    return label.islower(), label.isupper(), len(label) == 1, any(map(str.isdigit, label))
