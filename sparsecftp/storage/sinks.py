"""Where blocks of draws go as they are made: into an array, or into a journal on disk."""

import contextlib
import hashlib
import os
from collections.abc import Callable, Iterator

import numpy as np

from sparsecftp import limits
from sparsecftp.errors import InputError
from sparsecftp.storage import formats
from sparsecftp.storage.files import remove_drafts
from sparsecftp.storage.journal import Journal, journal_path, read_header
from sparsecftp.storage.origin import Origin
from sparsecftp.storage.samples import Samples, load_samples


class InMemory:
    """Collects `size` draws."""

    def __init__(self, origin: Origin, size: int) -> None:
        self._origin, self._size, self.done = origin, size, 0
        self._values, self._horizon = np.empty(0), np.empty(size, np.int64)

    @staticmethod
    def require_room(size: int, row_bytes: int) -> None:
        """Refuse a result that is too large to hold."""
        advice = "stream the draws to a file with out=, or keep less of each with observe="
        limits.require(size * (8 + row_bytes), limits.MAX_RESULT_BYTES, "bytes of draws", advice)

    def add(self, rows: np.ndarray, horizons: np.ndarray) -> None:
        """Take the next block."""
        if not self.done:
            self.require_room(self._size, rows[:1].nbytes)
            self._values = np.empty((self._size, *rows.shape[1:]), rows.dtype)
        _require_shape(rows, self._values.shape[1:])
        if rows.dtype != self._values.dtype:  # such as longer text
            self._values = self._values.astype(np.result_type(self._values, rows), copy=False)
        span = slice(self.done, self.done + len(rows))
        self._values[span], self._horizon[span], self.done = rows, horizons, span.stop

    def finish(self) -> Samples:
        """All the draws."""
        return Samples(**self._origin.origin_fields, values=self._values, horizon=self._horizon)

    def close(self) -> None:
        """Nothing is left to do."""


class OnDisk:
    """Streams `size` draws to a journal, which becomes the file at `path` once it is complete.

    It carries on from a journal of the same run, at a multiple of `batch`. No hash can tell that
    of the user's code, so it has `redo` make the first and last of those draws again.
    """

    def __init__(
        self,
        path: str | os.PathLike,
        origin: Origin,
        size: int,
        law: str,
        batch: int,
        redo: Callable[[range], list[tuple[np.ndarray, np.ndarray]]],
    ) -> None:
        self._path, self._origin, self._size = formats.checked_path(path), origin, size
        described = Origin(origin.nodes, origin.model, origin.parameters).to_json()
        model = hashlib.sha256((law + described).encode()).hexdigest()
        run = {"seed": origin.seed, "model": model, "method": origin.method, "first": origin.first}
        self._journal = journal = Journal(journal_path(self._path), run)
        try:
            if journal.count > size:
                raise journal.refusal(f"size: it has {journal.count:,} draws already")
            first, stored = origin.first, origin.first + journal.count
            resume = max(first, stored // batch * batch)
            ends = (
                range(first, (first // batch + 1) * batch),
                range(max(first, resume - batch), resume),
            )
            for some in ends if resume > first else ():
                if not journal.holds(some.start - first, redo(some)[0][0]):
                    raise journal.refusal("model or observe function")
            journal.keep(resume - first)
        except BaseException:
            journal.close()
            raise

    @property
    def done(self) -> int:
        """The number of draws in the journal."""
        return self._journal.count

    def add(self, rows: np.ndarray, horizons: np.ndarray) -> None:
        """Take the next block."""
        formats.require_storable(rows.dtype)
        if self.done:
            stored = self._journal.column("values")
            _require_shape(rows, stored.shape[1:])
            if not np.can_cast(rows.dtype, stored.dtype):
                raise InputError(
                    f"the rows changed their type from {stored.dtype} to {rows.dtype}; "
                    "have observe give one type"
                )
        with self._naming_the_file():
            self._journal.append(rows, horizons)

    def finish(self) -> Samples:
        """Write the file, and give its draws, which stay on disk."""
        journal = self._journal
        with self._naming_the_file():
            journal.commit()
            remove_drafts(self._path)  # of a run that was killed here; the journal's lock is ours
            formats.save(self._path, self._origin, *map(journal.column, ("values", "horizon")))
        if self._path.suffix.lower() == ".csv":  # text cannot be mapped, but the journal can
            records = journal.mapped()
            known = self._origin.origin_fields
            result = Samples(**known, values=records["values"], horizon=records["horizon"])
        else:
            result = load_samples(self._path, mmap=True)
        journal.close()
        with contextlib.suppress(PermissionError):  # Windows keeps a file that is mapped
            journal.path.unlink(missing_ok=True)
        return result

    def close(self) -> None:
        """Keep what has been drawn, for the next run to carry on from."""
        self._journal.close()

    @contextlib.contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            advice = "the draws so far are kept, so make room and start the run again"
            raise OSError(error.errno, f"{error.strerror}; {advice}", str(self._path)) from None


def pending_seed(path: str | os.PathLike) -> int | None:
    """The seed of the unfinished run that was writing to `path`, if there is one."""
    journal = journal_path(formats.checked_path(path))
    header = read_header(journal) if journal.exists() else None
    return None if header is None else header["run"]["seed"]


def _require_shape(rows: np.ndarray, shape: tuple[int, ...]) -> None:
    if rows.shape[1:] != shape:
        raise InputError(
            f"the rows changed their shape from {shape} to {rows.shape[1:]}; "
            "have observe give every draw a row of the same shape"
        )
