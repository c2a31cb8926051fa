"""`Table`: the rows of a text file, for every format that has one record to a line."""

import io
import re
import string
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from sparsecftp.errors import InputError
from sparsecftp.graph.files import scan
from sparsecftp.graph.files.cells import Cells, error_at, is_number

# How many lines are looked at to tell the separator and the kinds of the columns.
SAMPLE = 40

_PROTECTED = re.compile(r'"[^"]*"|\{.*\}|(?<!\S)\([^()]*\)(?!\S)|\s#\s.*')
_EXCEL_SEPARATOR = re.compile(rb"sep=.\n")


@dataclass(frozen=True)
class Table:
    """Row k is the widths[k] cells from first[k] on. Comments and empty rows are not rows."""

    cells: Cells
    first: np.ndarray
    widths: np.ndarray

    def __len__(self) -> int:
        return len(self.first)

    def __getitem__(self, rows: Any) -> "Table":
        return replace(self, first=self.first[rows], widths=self.widths[rows])

    def row(self, k: Any) -> list[str]:
        """The text of row `k`, to look at rather than to keep."""
        return self.cells[self.first[k] : self.first[k] + self.widths[k]].texts("replace")

    def error(self, k: Any, problem: str) -> InputError:
        """The error for a `problem` with row `k`."""
        return self.cells.error(self.first[k], problem)

    def columns(self, *columns: int) -> Cells:
        """The cells of these columns, row by row. Every row must reach them."""
        self.require_width(max(columns) + 1, None)
        index = np.empty((len(self), len(columns)), np.int64)
        for k, column in enumerate(columns):
            np.add(self.first, column, out=index[:, k])
        return self.cells[index.ravel()]

    def flat(self) -> Cells:
        """All the cells, row by row."""
        widths = np.maximum(self.widths, 0)
        offsets = np.repeat(self.first - (np.cumsum(widths) - widths), widths)
        return self.cells[offsets + np.arange(len(offsets))]

    def after(self, count: int) -> "Table":
        """The table without its first `count` columns."""
        return replace(self, first=self.first + count, widths=self.widths - count)

    def require_width(self, least: int, most: int | None) -> None:
        """Raise unless each row has from `least` to `most` cells."""
        bad = (self.widths < least) | (self.widths > (most or np.inf))
        if bad.any():
            k = bad.argmax()
            width = self.widths[k]
            cause = (
                f"{least} are expected; a value is missing, or the file is cut short"
                if width < least
                else f"{most} are expected; put quotes round a label that holds the separator"
            )
            raise self.error(k, f"the row has {width} cell{'s' * int(width != 1)} where {cause}")

    def integers(self, k: int) -> list[int] | None:
        """Row `k` as counts, if it holds nothing else."""
        row = self.row(k)
        return list(map(int, row)) if all(re.fullmatch("[0-9]{1,99}", x) for x in row) else None

    def preamble(self) -> str:
        """All that stands above the first row."""
        return self.cells.text[: self.cells.begin[self.first[0]]].decode(errors="replace")


def split(text: bytes, separator: str = " ", comments: str = "%#", *, tags: bool = False) -> Table:
    """`text` as a table. A space as the `separator` stands for any run of spaces and tabs.

    A line that starts with one of `comments` is skipped; with `tags`, #word is a label instead.
    """
    data = np.frombuffer(text, np.uint8)
    opens_comment = np.zeros((256, 256), np.bool_)
    opens_comment[list(comments.encode())] = True
    if tags:
        opens_comment[scan.HASH, [*string.ascii_letters.encode(), *range(128, 256)]] = False
    lines = int(np.count_nonzero(data == scan.NEWLINE))
    most = lines + np.count_nonzero(data == ord(separator)) + np.count_nonzero(data == scan.TAB)
    begin, end = np.empty(most, np.uint32), np.empty(most, np.uint32)
    starts = np.empty(lines + 1, np.int64)
    rows = scan.find_cells(data, ord(separator), opens_comment, begin, end, starts)
    if rows < 0:
        line = text.count(b"\n", 0, ~rows) + 1
        raise error_at(line, "a quote is never closed; close it, or see if the file is cut short")
    if rows == 0:
        raise error_at(lines, "the file is empty but for comments; it may be cut short")
    cells = Cells(text, separator, begin[: starts[rows]], end[: starts[rows]])
    return Table(cells, starts[:rows], np.diff(starts[: rows + 1]))


def read_table(text: bytes) -> Table:
    """`text` as a table, with whichever separator it uses."""
    if hint := _EXCEL_SEPARATOR.match(text):
        text = text[hint.end() - 1 :]
    lines = (line for line in io.BytesIO(text) if line.strip(b' \t\n,;"')[:1] not in b"#%")
    sample = list(islice(lines, SAMPLE))
    separator = _separator([_PROTECTED.sub("x", x.decode(errors="replace")) for x in sample])
    table = split(text, separator, tags=bool(sample) and _has_tags(text, sample[0], separator))
    while len(table) > 1 and all(table.row(k)[0] == "" for k in range(min(len(table), SAMPLE))):
        margin = table.columns(0)
        if (margin.begin < margin.end).any():
            break
        table = table.after(1)
    return table


def _separator(lines: list[str]) -> str:
    """The separator that the later lines, which are past any title, all have."""
    later = lines[len(lines) // 2 :]
    for separator in "\t;,|":
        having = [line for line in later if separator in line.strip()]
        if 2 * len(having) < max(len(later), 1):
            continue
        if separator == "\t":
            spaced = _has_loose_tabs([line for line in lines if "\t" in line])
        else:
            spaced = _has_only_decimal_commas(having, separator)
        if not spaced and not (separator == ";" and _has_steadier_commas(later)):
            return separator
    return " "


def _has_loose_tabs(lines: list[str]) -> bool:
    """Whether tabs are mere white space: mixed with spaces between numbers, or used to align."""
    if any(" " in cell.strip() for line in lines for cell in line.split("\t")):
        return all(is_number(word) for line in lines[len(lines) // 2 :] for word in line.split())
    uneven = len({line.count("\t") for line in lines}) > 1
    return uneven and len({len(line.split()) for line in lines}) == 1


def _has_only_decimal_commas(lines: list[str], separator: str) -> bool:
    """Whether `separator` stands only inside numbers that spaces part, as in `a b 0,5`."""
    rows = [line.split() for line in lines]
    marked = [word for row in rows for word in row if separator in word]
    decimal = all(is_number(word) and word.strip(",") == word for word in marked)
    return decimal and min(map(len, rows)) > 1


def _has_steadier_commas(lines: list[str]) -> bool:
    """Whether every line has the same number of commas, but not of semicolons."""
    commas, semicolons = ({line.count(mark) for line in lines} for mark in ",;")
    return len(commas) == 1 and commas != {0} and len(semicolons) > 1


def _has_tags(text: bytes, first_row: bytes, separator: str) -> bool:
    """Whether labels such as #word stand among the rows, where they would pass for comments."""
    start = text.find(first_row)
    if separator == " " or text.find(b"#", start) < 0:
        return False
    mark = re.escape(separator.encode())
    tag = re.compile(rb"%s#[A-Za-z\x80-\xff]|\n#[A-Za-z\x80-\xff][^\n ]*%s" % (mark, mark))
    return bool(tag.search(text, start))
