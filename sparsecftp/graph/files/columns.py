"""Which columns of an edge list hold the ends and the weights, by their names."""

import re
from dataclasses import dataclass

import numpy as np

from sparsecftp.graph.files.table import SAMPLE, Table

_SUFFIX = r"(node|vertex)?(id|name|label|index)?"
_SOURCE = (
    rf"(node)?(source|src|from|tail|origin|sender|parent|ego|von|quelle){_SUFFIX}|start(id|node)"
)
_TARGET = (
    r"(node)?(target|tgt|trg|dst|dest|destination|to|head|sink|receiver|recipient|child|alter"
    rf"|nach|ziel){_SUFFIX}|end(id|node)"
)
_WEIGHTS = ("weight", "weights", "edgeweight", "w", "wt", "coupling", "value", "strength")
_NO_NODE = re.compile(r"|unnamed0|edge|edgeid|weight|time|timestamp|date|year")
_ROW_NUMBER = re.compile(r"x|id|index|row|no")
# Headings that go in pairs, such as gene1 and gene2.
PAIR = re.compile(r"(.*)(?:0 \1[1]|1 \1[2]|a \1b|i \1j|u \1v|x \1y|start \1end)")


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


def columns_of(names: list[str], body: Table) -> Columns:
    """The columns of `body`, which has these `names` above it."""
    if len(body) and (body.widths == len(names) + 1).all() and counts_rows(body):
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
    return bool(PAIR.fullmatch(f"{second} {third}") or (tails & heads and counts_rows(rows)))


def counts_rows(body: Table) -> bool:
    """Whether the first column has a different whole number in each row, as an index has."""
    if not all(text.isdigit() for text in body[:SAMPLE].columns(0).texts("replace")):
        return False
    return len(np.unique(body.columns(0).floats())) == len(body)
