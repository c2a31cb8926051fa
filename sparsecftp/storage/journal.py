"""The journal of an unfinished run, NAME.partial, which survives a kill or a power cut.

It has a header of fixed size, and then a record (horizon, values) for each draw. The header is a
line of JSON. Its `count` is raised only after that many records are on the disk, so whatever lies
beyond them is ignored.
"""

import contextlib
import json
import os
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sparsecftp.errors import InputError
from sparsecftp.storage.files import sync

_FORMAT, _VERSION = "sparsecftp journal", 1
_HEADER_BYTES = 4096
_COMMIT_SECONDS = 0.5


def journal_path(path: Path) -> Path:
    """Where the run that writes `path` keeps its journal."""
    return path.with_name(f"{path.name}.partial")


def read_header(path: Path) -> dict[str, Any] | None:
    """The header of a journal; `None` if it was stopped before it had one."""
    with path.open("rb") as file:
        line = file.read(_HEADER_BYTES)
    if not line.strip(b"\0"):
        return None
    with contextlib.suppress(ValueError, TypeError, KeyError):
        header = json.loads(line)
        if header["format"] == _FORMAT and header["version"] <= _VERSION:
            return header
    raise InputError(f"{str(path)!r} is not a journal that this release reads; move it away")


class Journal:
    """The journal at `path`, which is new or of the same `run`. One process at a time has it."""

    def __init__(self, path: Path, run: dict[str, Any]) -> None:
        self.path, self._run, self.count = path, run, 0
        self._record: np.dtype | None = None
        self._committed_at = -np.inf
        self._file = open(os.open(path, os.O_RDWR | os.O_CREAT, 0o666), "r+b")  # noqa: SIM115
        try:
            self._lock()
            header = read_header(path)
            if header is not None and header["count"]:
                if others := [name for name in run if run[name] != header["run"][name]]:
                    raise self.refusal(" and ".join(others))
                self._record = _record_type(header["dtype"], header["shape"])
                whole = (path.stat().st_size - _HEADER_BYTES) // self._record.itemsize
                self.count = min(header["count"], whole)
        except BaseException:
            self._file.close()
            raise

    def refusal(self, difference: str) -> InputError:
        """The error for a run that is not the journal's."""
        return InputError(
            f"{str(self.path)!r} holds an unfinished run with another {difference}; "
            "repeat that run to finish it, write to another file, or delete it"
        )

    def holds(self, first: int, rows: np.ndarray) -> bool:
        """Whether the values from record `first` on are `rows`."""
        stored = self.column("values")[first : first + len(rows)]
        same_kind = stored.shape == rows.shape and np.can_cast(rows.dtype, stored.dtype)
        return same_kind and stored.tobytes() == rows.astype(stored.dtype).tobytes()

    def keep(self, count: int) -> None:
        """Forget all but the first `count` records."""
        self.count = count
        self.commit()

    def append(self, rows: np.ndarray, horizons: np.ndarray) -> None:
        """Add records, and commit them now and then."""
        if not self.count or self._record is None:
            self._record = _record_type(rows.dtype.str, rows.shape[1:])
        records = np.empty(len(rows), self._record)
        records["horizon"], records["values"] = horizons, rows
        self._file.seek(_HEADER_BYTES + self.count * records.itemsize)
        self._file.write(records.view(np.uint8).data)
        self._file.flush()
        self.count += len(rows)
        if time.monotonic() > self._committed_at + _COMMIT_SECONDS:
            self.commit()

    def commit(self) -> None:
        """Make the records so far count."""
        if self._record is None:
            return
        sync(self._file)
        values = self._record["values"]
        header = {"format": _FORMAT, "version": _VERSION, "count": self.count, "run": self._run}
        line = json.dumps({**header, "dtype": values.base.str, "shape": values.shape})
        self._file.seek(0)
        self._file.write(f"{line:<{_HEADER_BYTES - 1}}\n".encode())
        self._file.flush()
        self._committed_at = time.monotonic()

    def column(self, name: str) -> "_Column":
        """The horizons or the values, to be read a slice at a time."""
        assert self._record is not None
        field = self._record[name]
        return _Column(self, name, (self.count, *field.shape), field.base)

    def read(self, first: int, last: int) -> np.ndarray:
        """The records first … last − 1."""
        assert self._record is not None
        self._file.seek(_HEADER_BYTES + first * self._record.itemsize)
        return np.frombuffer(self._file.read((last - first) * self._record.itemsize), self._record)

    def mapped(self) -> np.ndarray:
        """All the records, mapped from the disk."""
        if not self.count or self._record is None:
            return self.read(0, 0)
        return np.memmap(self.path, self._record, "r", _HEADER_BYTES, (self.count,))

    def close(self) -> None:
        """Commit, as far as the disk allows. A journal with no draws is removed."""
        if self._file.closed:
            return
        with contextlib.suppress(OSError):
            self.commit()
        with contextlib.suppress(OSError):
            self._file.close()
        if not self.count:
            self.path.unlink(missing_ok=True)

    def _lock(self) -> None:
        if sys.platform == "win32":
            return
        import fcntl

        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"another run is writing {str(self.path)!r}; wait for it, or write to another file"
            ) from None
        except OSError:  # some cluster file systems have no locks
            pass


@dataclass(frozen=True)
class _Column:
    journal: Journal
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype

    def __getitem__(self, rows: slice) -> np.ndarray:
        first, last, _ = rows.indices(self.shape[0])
        step = max(1, 2**22 // self.journal.read(0, 0).itemsize)  # records may be far wider
        parts = [
            self.journal.read(at, min(at + step, last))[self.name].copy()
            for at in range(first, last, step)
        ]
        return np.concatenate(parts)


def _record_type(dtype: str, shape: Any) -> np.dtype:
    return np.dtype([("horizon", "<i8"), ("values", dtype, tuple(shape))])
