"""Vectors that balance a matrix of rates: in detail (π_i Q_ij = π_j Q_ji), or in total."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from sparsecftp import limits
from sparsecftp.errors import ConvergenceError
from sparsecftp.jit import kernel
from sparsecftp.linalg.elimination import Band, Elimination

# Flows that agree this well differ only by the rounding of their entries.
_BALANCED = 1e-10
_CHEAP_ELIMINATION = 1e9
_AGREEMENT = 1e-12


class Balance(NamedTuple):
    """log π up to a constant on each connected part, and the worst relative mismatch of a flow."""

    log_weights: np.ndarray
    mismatch: float = 0.0


def normalised(log_weights: np.ndarray) -> np.ndarray:
    """The logarithms of probabilities in proportion to exp(`log_weights`)."""
    shifted = log_weights - log_weights.max()
    return shifted - np.log(np.exp(shifted).sum())


def with_entries(matrix: sparse.csr_array, entries: np.ndarray) -> sparse.csr_array:
    """A matrix with the pattern of `matrix`."""
    return sparse.csr_array((entries, matrix.indices, matrix.indptr), shape=matrix.shape)


def symmetrized(rates: sparse.csr_array) -> sparse.csr_array:
    """The matrix of √(Q_ij Q_ji). In detailed balance it is R^½ Q R^-½, and it needs no π."""
    back = _mirrored(rates)
    assert back is not None
    _geometric_mean(back, rates.data)
    return with_entries(rates, back)


def _mirrored(rates: sparse.csr_array) -> np.ndarray | None:
    """Entry (j, i) for each stored entry (i, j), or `None` if one of them is not stored."""
    out = np.empty(rates.nnz)
    return out if _mirror(rates.indptr, rates.indices, rates.data, out) else None


def detailed_balance(rates: sparse.csr_array) -> Balance | None:
    """The positive vector in detailed balance with `rates`, if there is one."""
    if (back := _mirrored(rates)) is None:
        return None
    log_weights = np.empty(rates.shape[0])
    mismatch = _spread(rates.indptr, rates.indices, np.log(rates.data) - np.log(back), log_weights)
    return Balance(log_weights, mismatch) if mismatch <= _BALANCED else None


def total_balance(rates: sparse.csr_array) -> np.ndarray:
    """The probability vector whose inflow equals its outflow, for irreducible `rates`.

    The diagonal of `rates` is ignored. Every entry has a small relative error.
    """
    band = Band(rates, symmetric=False)
    if band.work > _CHEAP_ELIMINATION:
        allowance = band.work / 8 if band.affordable else limits.MAX_SOLVER_WORK
        if (law := _by_iteration(rates, int(allowance / rates.nnz))) is not None:
            return law
    if band.affordable and (law := _by_elimination(rates, band)) is not None:
        return law
    raise ConvergenceError(
        "the stationary law could not be certified: the chain mixes too slowly for iteration, and "
        "is too large or too lopsided for elimination; merge states, or use a smaller chain"
    )


def _by_elimination(rates: sparse.csr_array, band: Band) -> np.ndarray | None:
    """π_j / π_ground is the time at j between visits to the ground. A rare ground overflows."""
    ground, no_exits = 0, np.zeros(rates.shape[0])
    for _ in range(64):
        factors = Elimination(rates, no_exits, band, ground)
        visits = factors.solve_left(rates[[ground]].toarray()[0])
        visits[ground] = 1
        if visits.max() < 1e100:
            return visits / visits.sum()
        ground = int(np.where(np.isnan(visits), 1e100, visits).argmax())
    return None


def _by_iteration(rates: sparse.csr_array, sweeps: int) -> np.ndarray | None:
    """Iterate from two starts until they agree in every entry; one alone can stall unseen."""
    moves = rates - sparse.diags_array(rates.diagonal())
    outflow = moves.sum(axis=1)[:, None]
    inflow = moves.T.tocsr()
    laws = np.ones((len(outflow), 2))
    laws[:, 1] = np.random.default_rng(0).exponential(size=len(outflow)) ** 4
    for _ in range(sweeps // 8):
        for _ in range(8):
            laws = 0.25 * laws + 0.75 * (inflow @ laws) / outflow  # damped, in case of a period
        laws /= laws.sum(axis=0)
        if np.allclose(laws[:, 0], laws[:, 1], rtol=_AGREEMENT, atol=1e-300):
            return laws[:, 0].copy()
    return None


@kernel
def _mirror(starts: np.ndarray, columns: np.ndarray, values: np.ndarray, out: np.ndarray) -> bool:
    # Rows are sorted, so the mirrors of the entries of each row are met in order.
    cursor = starts[:-1].copy()
    for i in range(len(cursor)):
        for k in range(starts[i], starts[i + 1]):
            j = columns[k]
            if cursor[j] == starts[j + 1] or columns[cursor[j]] != i:
                return False
            out[k] = values[cursor[j]]
            cursor[j] += 1
    return True


@kernel
def _geometric_mean(a: np.ndarray, b: np.ndarray) -> None:
    for k in range(len(a)):
        a[k] = np.sqrt(a[k]) * np.sqrt(b[k])  # the product itself could underflow


@kernel
def _spread(starts: np.ndarray, columns: np.ndarray, rises: np.ndarray, out: np.ndarray) -> float:
    """Sum `rises` along a breadth-first forest, and return the worst misfit of any entry."""
    queue, reached = np.empty(len(out), np.int32), np.zeros(len(out), np.bool_)
    lost = np.zeros(len(out))  # what rounding dropped from `out`, which long paths would pile up
    head = tail = 0
    worst = 0.0
    for root in range(len(out)):
        if not reached[root]:
            reached[root], out[root], queue[tail] = True, 0.0, root
            tail += 1
        while head < tail:
            i = queue[head]
            head += 1
            for k in range(starts[i], starts[i + 1]):
                j, rise = columns[k], rises[k] + lost[i]
                if reached[j]:
                    worst = max(worst, abs(out[j] - out[i] + lost[j] - rise))
                else:
                    reached[j], out[j], queue[tail] = True, out[i] + rise, j
                    lost[j] = rise - (out[j] - out[i])
                    tail += 1
    return worst
