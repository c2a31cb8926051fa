"""Draws as CSV, with their record and horizons in a JSON file beside it."""

import csv
import io
import zlib
from collections.abc import Hashable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sparsecftp.jit import kernel
from sparsecftp.storage.files import Rows, pieces, replacing
from sparsecftp.storage.origin import Origin, read_record

# A spreadsheet takes text that starts with one of these for a formula, unless an apostrophe leads.
_UNSAFE_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "'")
_PIECE_BYTES = 2**18


def save(
    path: Path, origin: Origin, labels: Sequence[Hashable], values: Rows, horizon: Rows
) -> None:
    """Write both files. The checksum in the record shows whether they belong together."""
    with replacing(_record_path(path)) as notes, replacing(path) as file:
        checksum = 0
        for lines in _lines(labels, values):
            file.write(lines)
            checksum = zlib.crc32(lines, checksum)
        record = origin.to_json(crc32=checksum, dtype=values.dtype.str, shape=values.shape)
        notes.write(f'{record[:-1]}, "horizon": ['.encode())
        for k, piece in enumerate(pieces(horizon, _PIECE_BYTES)):
            notes.write((", " * bool(k) + str(piece.tolist())[1:-1]).encode())
        notes.write(b"]}\n")
        notes.flush()  # so that a full disk shows before either file is replaced


def load(path: Path) -> tuple[Origin, np.ndarray, np.ndarray]:
    """The origin, values and horizons. Without a record that fits, the labels and values alone."""
    data, record = path.read_bytes(), None
    if _record_path(path).exists():
        record = read_record(_record_path(path).read_bytes())
        if record["crc32"] != zlib.crc32(data):
            raise ValueError(
                f"it is not what {_record_path(path).name} describes, so it was changed or cut "
                "short (remove that file to read the table as it stands)"
            )
    lines = io.StringIO(data.decode("utf-8-sig"), newline="")
    labels = [_unescaped(cell) for cell in next(csv.reader(lines), [])]
    if record is None:
        import pandas as pd

        values = pd.read_csv(lines, header=None).to_numpy()
        return Origin(labels), values, np.full(len(values), -1)
    dtype = np.dtype(record["dtype"])
    if dtype.kind in "iufc" and 0 not in record["shape"]:
        values = np.loadtxt(lines, dtype, delimiter=",")
    else:
        values = np.array([[_unescaped(cell) for cell in row] for row in csv.reader(lines)], str)
        values = values == "True" if dtype.kind == "b" else values
    horizon = np.array(record["horizon"], np.int64)
    return Origin.from_record(record), values.astype(dtype).reshape(record["shape"]), horizon


def _record_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.json")


def _escaped(cell: Any) -> Any:
    if isinstance(cell, int | float | np.number):
        return cell
    return f"'{cell}" if str(cell).lstrip(" ").startswith(_UNSAFE_STARTS) else cell


def _unescaped(cell: str) -> str:
    return cell.removeprefix("'")


def _lines(labels: Sequence[Hashable], values: Rows) -> Iterator[bytes]:
    yield _as_csv([labels])
    for piece in pieces(values, _PIECE_BYTES):
        table = piece.reshape(len(piece), -1)
        if table.dtype.kind == "i" and table.dtype.itemsize < 8:
            out = np.empty(13 * table.size, np.uint8)
            yield out[: _write_integers(table.astype(np.int32), out)].tobytes()
        else:
            yield _as_csv(table.tolist())


def _as_csv(rows: Iterable[Iterable[Any]]) -> bytes:
    out = io.StringIO()
    csv.writer(out).writerows(map(_escaped, row) for row in rows)
    return out.getvalue().encode()


@kernel
def _write_integers(table: np.ndarray, out: np.ndarray) -> int:
    """The lines of `table` without a Python call for each cell. Gives their length."""
    end = 0
    for row in table:
        for value in row:
            out[end], end = ord("-"), end + (value < 0)
            rest, digits = abs(np.int64(value)), 1
            while rest >= 10**digits:
                digits += 1
            for place in range(digits - 1, -1, -1):
                out[end + place], rest = ord("0") + rest % 10, rest // 10
            out[end + digits], end = ord(","), end + digits + 1
        out[end - 1], out[end], end = ord("\r"), ord("\n"), end + 1
    return end
