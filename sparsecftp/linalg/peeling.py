"""Elimination of the sparse fringe of a graph, so that only its core needs a band.

Each round takes out states of low degree, no two of them linked. As in `elimination`, what flowed
into such a state goes where that state would send it, and nothing is ever subtracted.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from sparsecftp import limits
from sparsecftp.jit import kernel
from sparsecftp.linalg.balance import without_diagonal
from sparsecftp.linalg.elimination import Band, Elimination

_CHEAP_WORK = 2000  # for each entry; peeling would cost more than such a band
_LEAST_SHARE = 1 / 100  # of the states, for a round to be worth its cost
_MOST_ENTRIES = 2**23

Solve = Callable[[np.ndarray], np.ndarray]


class _Round(NamedTuple):
    """`links` holds √(Q_ij Q_ji), from the states that are kept to those that are taken."""

    kept: np.ndarray
    taken: np.ndarray
    pivots: np.ndarray
    links: sparse.csr_array


class Core:
    """What is left of reversible `rates` and `exits` after peeling. The `ground` always is.

    Attributes
    ----------
    band
        The order in which the core would be eliminated, with its cost.
    """

    def __init__(
        self, rates: sparse.csr_array, exits: np.ndarray, ground: int | None, band: Band
    ) -> None:
        self._rates, self._exits, self._ground, self.band = rates, exits, ground, band
        self._rounds: list[_Round] = []
        if band.work <= _CHEAP_WORK * rates.nnz and band.affordable:
            return
        self._rates, room = without_diagonal(rates), max(_MOST_ENTRIES, 3 * rates.nnz)
        while (taken := self._fringe(min(room, limits.MAX_BAND_ENTRIES // 2))) is not None:
            self._take(taken)
        self.band = Band(self._rates, symmetric=False)  # underflow can cut a link one way

    def factor(self) -> Solve:
        """The function b → L⁻¹ b, for the symmetric form L without the ground's row and column."""
        factors = Elimination(self._rates, self._exits, self.band, self._ground)
        factors.symmetrize()
        solve: Solve = factors.solve
        for peeled in reversed(self._rounds):
            solve = partial(_solve_around, peeled, solve)
        return solve

    def _fringe(self, room: int) -> np.ndarray | None:
        """A mask of the states to take next, unless they are too few or would fill the `room`."""
        rates, degrees = self._rates, np.diff(self._rates.indptr)
        low = np.flatnonzero(degrees <= np.quantile(degrees, 0.4))
        low = low[low != self._ground]
        taken = _unlinked(rates.indptr, rates.indices, low[degrees[low].argsort(kind="stable")])
        fill = np.square(degrees[taken], dtype=np.float64).sum()
        worthwhile = _LEAST_SHARE * len(taken) < taken.sum() < len(taken)
        return taken if worthwhile and rates.nnz + fill <= room else None

    def _take(self, mask: np.ndarray) -> None:
        kept, taken = np.flatnonzero(~mask), np.flatnonzero(mask)
        staying, leaving = self._rates[kept], self._rates[taken][:, kept]
        entering, pivots = staying[:, taken], self._exits[taken] + leaving.sum(axis=1)
        self._rounds.append(_Round(kept, taken, pivots, entering.sqrt() * leaving.T.sqrt()))
        leaving.data /= np.repeat(pivots, np.diff(leaving.indptr))
        self._rates = without_diagonal(staying[:, kept] + entering @ leaving)
        self._exits = self._exits[kept] + entering @ (self._exits[taken] / pivots)
        if self._ground is not None:
            self._ground = int(np.searchsorted(kept, self._ground))


def _solve_around(peeled: _Round, solve_kept: Solve, b: np.ndarray) -> np.ndarray:
    kept, taken, pivots, links = peeled
    x = np.empty_like(b)
    x[kept] = inner = solve_kept(b[kept] + links @ (b[taken] / pivots))
    x[taken] = (b[taken] + inner @ links) / pivots
    return x


@kernel
def _unlinked(starts: np.ndarray, columns: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """A mask of the candidates that have no link to or from an earlier one in the mask."""
    chosen, barred = np.zeros(len(starts) - 1, np.bool_), np.zeros(len(starts) - 1, np.bool_)
    for i in candidates:
        for k in range(starts[i], starts[i + 1]):
            barred[i] |= chosen[columns[k]]
        if not barred[i]:
            chosen[i] = True
            for k in range(starts[i], starts[i + 1]):
                barred[columns[k]] = True
    return chosen
