"""What the bounding chains on sets of values share: each site is decided, or has a set."""

from typing import Any, NamedTuple

import numpy as np

from sparsecftp import limits
from sparsecftp.sampling.coupling import Costs

UNDECIDED = -1


class Sets(NamedTuple):
    """A row for each draw. A site's row of `sets` counts only while its value is `UNDECIDED`."""

    key: np.uint64
    draws: np.ndarray
    values: np.ndarray
    sets: np.ndarray


class SetCoupling:
    """All of such a coupling but `advance`. Site v starts with the set everything[row[v]]."""

    def __init__(self, everything: np.ndarray, row: np.ndarray, q: int, work: float) -> None:
        size = len(row) * (2 + everything[0].nbytes)
        limits.require(size, limits.MAX_STATE_BYTES, "bytes for the sets", "use a smaller q")
        self._everything, self._row, self._code_type = everything, row, np.min_scalar_type(-q)
        self.costs = Costs.scalar(work, size)

    def start(self, key: np.uint64, draws: np.ndarray) -> Sets:
        values = np.full((len(draws), len(self._row)), UNDECIDED, np.int16)
        return Sets(key, draws, values, np.tile(self._everything[self._row], (len(draws), 1, 1)))

    def undecided(self, state: Sets) -> Any:
        return np.count_nonzero(state.values == UNDECIDED, axis=1)

    def read(self, state: Sets) -> np.ndarray:
        return state.values.astype(self._code_type)
