"""`Cells`: stretches of a file, read as text, numbers or labels. Errors name the line."""

import math
import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sparsecftp.errors import InputError
from sparsecftp.graph.files import scan
from sparsecftp.graph.files.decimals import read_decimals

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")
# pandas writes 7.0, R writes 1e+05, and numpy.savetxt writes 7.000000000000000000e+00.
_FLOAT_INTEGER = re.compile(r"(0|-?[1-9][0-9]{0,14})(\.0+)?|[0-9](\.[0-9]+)?e\+(0[0-9]|1[0-4])")
_THOUSANDS = re.compile(rb"[-+]?[1-9][0-9]{0,2},[0-9]{3}")
_MISSING = {"", "na", "n/a", "#n/a", "nan", "-nan", "null", "none"}


def error_at(line: int, problem: str) -> InputError:
    """The error for a `problem` on a line of a file."""
    return InputError(f"line {line}: {problem}")


def to_float(text: str) -> float:
    """The number that `text` spells, with a decimal point or comma, or else NaN."""
    try:
        return math.nan if "_" in text else float(text.replace(",", ".").replace("−", "-"))
    except ValueError:
        return math.nan


def is_number(text: str) -> bool:
    """Whether `text` spells a number."""
    return not math.isnan(to_float(text))


def is_missing(text: str) -> bool:
    """Whether `text` is what programs write in place of a number that they lack."""
    return text.lower() in _MISSING


def not_a_number(what: str, text: str) -> str:
    """The problem with a `text` that should have been a finite number."""
    found = f"NaN or missing ({text!r})" if is_missing(text) else repr(text)
    return f"the {what} is {found}; give a finite number"


def as_labels(names: Sequence[str]) -> Sequence[Hashable]:
    """Integers if all `names` are plain integers, and else the text as written."""
    return list(map(int, names)) if all(map(_PLAIN_INTEGER.fullmatch, names)) else names


@dataclass(frozen=True)
class Cells:
    """Cell k is text[begin[k]:end[k]], in a table with this `separator`."""

    text: bytes
    separator: str
    begin: np.ndarray
    end: np.ndarray

    def __len__(self) -> int:
        return len(self.begin)

    def __getitem__(self, index: Any) -> "Cells":
        begin, end = np.ascontiguousarray(self.begin[index]), np.ascontiguousarray(self.end[index])
        return replace(self, begin=begin, end=end)

    def line(self, k: Any) -> int:
        """The line that cell `k` stands on, from 1."""
        return self.text.count(b"\n", 0, self.begin[k]) + 1

    def error(self, k: Any, problem: str) -> InputError:
        """The error for a `problem` with cell `k`."""
        return error_at(self.line(k), problem)

    def texts(self, errors: str = "strict") -> list[str]:
        """The cells as written, less their quotes."""
        joined = b"\n".join(self._bytes()).replace(b'""', b'"')
        try:
            return joined.decode(errors=errors).split("\n") if len(self) else []
        except UnicodeDecodeError as error:
            k = joined.count(b"\n", 0, error.start)
            raise self.error(k, "the text is not UTF-8; save the file as UTF-8") from None

    def floats(self) -> np.ndarray:
        """The cells as numbers, with NaN for any that is not one."""
        values, _ = self._decimals()
        if len(slow := np.flatnonzero(np.isnan(values))):
            values[slow] = self[slow]._long_floats(self)
        return values

    def numbers(self, what: str, *, finite: bool = True) -> np.ndarray:
        """The cells as numbers. One that is not a number is an error that calls it `what`."""
        values = self.floats()
        if (bad := ~np.isfinite(values) if finite else np.isnan(values)).any():
            k = bad.argmax()
            raise self.error(k, not_a_number(what, self[[k]].texts("replace")[0]))
        if self.separator == ";":
            self._refuse_grouping_points(values)
        return values

    def positions(self, n: int, first: int = 1) -> np.ndarray:
        """The cells as positions of `n` nodes that the file numbers from `first`."""
        values = self.numbers("node") - first
        if (bad := (values < 0) | (values >= n) | (values != np.floor(values))).any():
            k = bad.argmax()
            raise self.error(
                k,
                f"node {self[[k]].texts()[0]} is out of range, since the header numbers the nodes "
                f"from {first} to {first + n - 1}; correct the node or the header",
            )
        return values.astype(np.int32)

    def holds(self, label: str) -> bool:
        """Whether any cell is `label`."""
        data, wanted = np.frombuffer(self.text, np.uint8), label.encode()
        ends = self.end[self.end - self.begin == len(wanted)]
        for back, byte in enumerate(reversed(wanted), start=1):
            ends = ends[data[ends - back] == byte]
        return len(ends) > 0

    def distinct(self) -> tuple[list[str], np.ndarray]:
        """The different texts in the order that they first appear, and which one each cell has."""
        data = np.frombuffer(self.text, np.uint8)
        hashes, firsts = np.empty(len(self), np.uint64), np.empty(len(self), np.uint32)
        scan.hash_cells(data, self.begin, self.end, hashes)
        bits = 12
        while not scan.first_with_hash(hashes, bits, np.zeros((2**bits, 2), np.uint64), firsts):
            bits += 2
        if not scan.all_equal(data, self.begin, self.end, firsts):  # two texts share a hash
            _, index, inverse = np.unique(self.texts(), return_index=True, return_inverse=True)
            firsts[:] = index[inverse]
        kept, codes = _ranks(firsts)
        return self[kept].texts(), codes

    def labels(self) -> tuple[Sequence[Hashable], np.ndarray]:
        """The nodes that the cells name, and each cell's position among them.

        Integers come sorted, and text in the order that it first appears.
        """
        if (empty := self.begin == self.end).any():
            raise self.error(empty.argmax(), "a node has no label; fill the cell or drop the row")
        values, plain = self._decimals()
        if plain:
            ids, codes = _ranks(values.astype(np.int64))
            return ids.tolist(), codes
        names, codes = self.distinct()
        nodes = as_labels(names)
        if all(map(_FLOAT_INTEGER.fullmatch, names)) and all(float(x) % 1 == 0 for x in names):
            nodes = [int(float(name)) for name in names]
        if nodes is names:
            return names, codes
        ids, ranks = np.unique(np.array(nodes, object), return_inverse=True)
        return ids.tolist(), ranks[codes]

    def _refuse_grouping_points(self, values: np.ndarray) -> None:
        """Where semicolons part the cells, a thousand may be shown as 1.000."""
        long = np.flatnonzero(self.end - self.begin > 4)
        pointed = long[np.frombuffer(self.text, np.uint8)[self.end[long] - 4] == ord(".")]
        sizes, others = abs(values[pointed]), np.delete(values, pointed)
        if (
            len(pointed)
            and 1 <= sizes.min() <= sizes.max() < 1000
            and (others == others.round()).all()
        ):
            raise self.error(
                pointed[0],
                f"the point in {self[pointed[:1]].texts()[0]} may mark decimals or thousands; "
                "write every number with a decimal comma and no thousands separator",
            )

    def _bytes(self) -> list[bytes]:
        text = self.text
        return [text[a:b] for a, b in zip(self.begin.tolist(), self.end.tolist(), strict=True)]

    def _decimals(self) -> tuple[np.ndarray, bool]:
        values = np.empty(len(self))
        data = np.frombuffer(self.text, np.uint8)
        return values, read_decimals(data, self.begin, self.end, values)

    def _long_floats(self, column: "Cells") -> list[float]:
        """These cells of `column`, which the compiled reader left, as Python reads them."""
        texts = self.texts("replace")
        values = list(map(to_float, texts))
        commas = [k for k, text in enumerate(texts) if "," in text and not math.isnan(values[k])]
        if not commas:
            return values
        grouped = self.separator != ";" and all(map(_THOUSANDS.fullmatch, self[commas]._bytes()))
        if grouped or b"." in b"".join(column._bytes()):
            raise self.error(
                commas[0],
                f"the comma in {texts[commas[0]]} may mark decimals or thousands; "
                "write every number with a decimal point and no thousands separator",
            )
        return values


def _ranks(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The different integers in order, and where each of `values` stands among them."""
    if values.min(initial=0) < 0 or values.max(initial=0) > 8 * len(values):
        return np.unique(values, return_inverse=True)
    present = np.zeros(values.max(initial=0) + 1, np.bool_)
    present[values] = True
    return np.flatnonzero(present), (np.cumsum(present, dtype=np.int32) - 1)[values]
