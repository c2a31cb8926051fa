"""Where the edges of a table start, and which columns hold their ends and weights."""

import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from sparsecftp.graph.files.cells import is_missing, is_number
from sparsecftp.graph.files.table import SAMPLE, Table

# The most rows that a title and a header may take up.
MAX_PREAMBLE = 12

_SUFFIX = r"(node|vertex)?(id|name|label|index)?"
_SOURCE = rf"(node)?(source|src|from|tail|origin|sender|parent|ego){_SUFFIX}|start(id|node)"
_TARGET = (
    r"(node)?(target|tgt|trg|dst|dest|destination|to|head|sink|receiver|recipient|child|alter)"
    rf"{_SUFFIX}|end(id|node)"
)
_WEIGHTS = ("weight", "weights", "edgeweight", "w", "wt", "coupling", "value", "strength")
_NO_NODE = re.compile(r"|unnamed0|edge|edgeid|weight|time|timestamp|date|year")
_ROW_NUMBER = re.compile(r"x|id|index|row|no")
# Headings that go in pairs, such as gene1 and gene2.
_PAIR = re.compile(r"(.*)(?:0 \1[1]|1 \1[2]|a \1b|i \1j|u \1v|x \1y|start \1end)")
_NOUNS = re.compile(r"(node|vertex|id|var|col|column|name|gene|protein|user|person|item)+")


@dataclass(frozen=True)
class Columns:
    """The names of the columns of an edge list, and which of them hold the two ends."""

    names: list[str]
    source: int = 0
    target: int = 1

    def find(self, *wanted: str) -> int | None:
        """The column, other than the ends, with the first of the `wanted` names."""
        others = {key(self.names[j]): j for j in self.others}
        return next((others[name] for name in wanted if name in others), None)

    @property
    def others(self) -> list[int]:
        """The named columns besides the ends."""
        ends = (self.source, self.target)
        return [j for j, name in enumerate(self.names) if name and j not in ends]

    @property
    def weight(self) -> int | None:
        """The column that is called a weight."""
        return self.find(*_WEIGHTS)


def key(name: str) -> str:
    """A column's name without its case and punctuation."""
    return re.sub(r"[\W_]", "", name.lower())


def named_ends(names: list[str]) -> tuple[int, int] | None:
    """The columns that are called source and target, or the like."""
    keys = list(map(key, names))
    for source, target in [("source", "target"), ("from", "to"), (_SOURCE, _TARGET)]:
        tails, heads = (
            [j for j, k in enumerate(keys) if re.fullmatch(p, k)] for p in (source, target)
        )
        if tails and heads:
            return tails[0], heads[0]
    return None


def split_header(table: Table, *, trust: bool) -> tuple[Columns | None, Table]:
    """The header, if there is one, and the rows of edges below it and below any title.

    With `trust`, a first row that may be an edge is one.
    """
    rows = [table.row(k) for k in range(min(len(table), SAMPLE + MAX_PREAMBLE))]
    for k, row in enumerate(rows[:MAX_PREAMBLE]):
        if named_ends(row) and _is_header(table, rows, k):
            return _columns(row, table[k + 1 :]), table[k + 1 :]
    start = 0
    while start < min(len(rows) - 1, MAX_PREAMBLE) and _is_preamble(table, rows, start, trust):
        start += 1
    body = table[start:]
    comment = table.preamble().strip('"').rstrip().rpartition("\n")[2].lstrip("#% ")
    commented = [name for name in re.split(r"[\s,;]+", comment) if name]
    if start and (columns := _columns(rows[start - 1], body)).names and _fits(columns, body):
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


def _columns(names: list[str], body: Table) -> Columns:
    if len(body) and (body.widths == len(names) + 1).all() and _counts_rows(body):
        names = ["", *names]  # R's write.table has no heading over its row names
    if ends := named_ends(names):
        return Columns(names, *ends)
    first = 0
    while first + 2 < len(names) and _is_aside(names[first:], body.after(first)):
        first += 1
    return Columns(names, first, first + 1)


def _is_aside(names: list[str], body: Table) -> bool:
    """Whether the first of these columns comes before the ends, as a year or a row number does."""
    first, second, third = map(key, names[:3])
    if not _ROW_NUMBER.fullmatch(first) or third in _WEIGHTS:
        return bool(_NO_NODE.fullmatch(first))
    rows = body[body.widths > 2][:SAMPLE]
    tails, heads = (set(rows.columns(j).texts("replace")) for j in (1, 2))
    return bool(_PAIR.fullmatch(f"{second} {third}") or (tails & heads and _counts_rows(rows)))


def _counts_rows(body: Table) -> bool:
    """Whether the first column has a different whole number in each row, as an index has."""
    if not all(text.isdigit() for text in body[:SAMPLE].columns(0).texts("replace")):
        return False
    return len(np.unique(body.columns(0).floats())) == len(body)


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
    if not row[0] and len(row) > 2 and _counts_rows(rest):
        return True
    if _is_numeric(row[:2]):  # pandas calls its columns 0, 1, 2 if they have no names
        unnamed = row == list(map(str, range(width))) and not any(map(is_number, below))
        return unnamed and not _recur(row[:2], rest)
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
    if len(later) == 1:
        return False
    if _is_pair(later[0], below[2:]) and not alike:
        return None
    odd = (len(rest) >= 10 or not alike) and _has_no_lone_edge(rest) if words else numbered
    return None if odd and any(map(_is_word, row[:2])) else False


def _is_word(text: str) -> bool:
    return not is_number(text) and not is_missing(text)


def _is_pair(row: list[str], below: list[str]) -> bool:
    """Whether `row` starts with two headings such as gene1, gene2, unlike the labels `below`."""
    pair = _PAIR.fullmatch(" ".join(map(key, row[:2])))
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
