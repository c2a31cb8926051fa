"""Files that are whole or absent, and arrays that pass through memory a piece at a time."""

import glob
import math
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Protocol

import numpy as np
from numpy.lib import format as npy

_PIECE_BYTES = 2**22


class Rows(Protocol):
    """An array, or something on disk that can be sliced like one."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...

    def __getitem__(self, rows: slice, /) -> np.ndarray: ...


def pieces(rows: Rows, size: int = _PIECE_BYTES) -> Iterator[np.ndarray]:
    """`rows` in slices of about `size` bytes."""
    step = max(1, size // max(1, rows.dtype.itemsize * math.prod(rows.shape[1:])))
    for first in range(0, rows.shape[0], step):
        yield rows[first : first + step]


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A new file that takes the place of `path` only if all goes well."""
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        with draft.open("xb") as file:
            yield file
            sync(file)
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def remove_drafts(path: Path) -> None:
    """Remove what `replacing` has left of `path`, or of a record beside it, when it was killed."""
    path = path.resolve()
    for name in (path.name, f"{path.name}.json"):
        for draft in path.parent.glob(f".{glob.escape(name)}.{'[0-9a-f]' * 8}.tmp"):
            draft.unlink()


def sync(file: IO[bytes]) -> None:
    """Wait until all that was written is on the disk."""
    file.flush()
    os.fsync(file.fileno())


def write_array(file: IO[bytes], rows: Rows) -> None:
    """Write `rows` as `np.save` would."""
    header = {"descr": npy.dtype_to_descr(rows.dtype), "fortran_order": False, "shape": rows.shape}
    npy.write_array_header_1_0(file, header)
    for piece in pieces(rows):
        file.write(piece.tobytes())


def read_array(file: IO[bytes], mmap: bool) -> np.ndarray:
    """The array that `np.save` wrote at this point of `file`, which moves on past it."""
    start = file.tell()
    if npy.read_magic(file) == (1, 0):
        shape, fortran_order, dtype = npy.read_array_header_1_0(file)
        size, offset = dtype.itemsize * math.prod(shape), file.tell()
        if offset + size > os.fstat(file.fileno()).st_size:
            raise ValueError("it is cut short")
        if mmap and size and not (fortran_order or dtype.hasobject):
            array = np.memmap(file, dtype, "r", offset, shape)
            file.seek(offset + size)
            return array
    file.seek(start)
    return npy.read_array(file, allow_pickle=False)
