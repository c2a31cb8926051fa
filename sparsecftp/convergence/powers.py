"""Dense powers of a transition matrix, and the total variation between their rows."""

from collections.abc import Iterator
from functools import partial
from typing import TypeAlias

import numpy as np
from scipy import sparse

from sparsecftp import limits
from sparsecftp.chains import Chain, SweepChain
from sparsecftp.jit import inline, kernel
from sparsecftp.jit.vector import LANES, load, maximum, store
from sparsecftp.threads import Team

Operand: TypeAlias = np.ndarray | sparse.csr_array

# A sparse product does about this many times less arithmetic in a second than a dense one.
_SPARSE_PENALTY = 20
_ROWS_IN_A_TILE = 16
_TIE = 1e-14
# Products of smaller entries are subnormal, which is slow. They carry no probability that matters.
_NEGLIGIBLE = 1e-153


def require_dense(chain: Chain, advice: str) -> None:
    """Refuse a chain whose powers are too large to hold."""
    limits.require(chain.n_states, limits.MAX_DENSE_STATES, "states", advice)


def factors(chain: Chain) -> list[Operand]:
    """Matrices whose product is P, in the form in which they multiply fastest."""
    parts = chain.site_matrices if isinstance(chain, SweepChain) else [chain.matrix]
    if _SPARSE_PENALTY * sum(part.nnz for part in parts) < chain.n_states**2:
        return list(parts)
    return [chain.matrix.toarray()]


def step(parts: list[Operand], rows: np.ndarray) -> np.ndarray:
    """P times `rows`."""
    for part in reversed(parts):
        rows = part @ rows
    return rows


def squarings(chain: Chain) -> Iterator[np.ndarray]:
    """P, P², P⁴, …, for ever."""
    parts, n = factors(chain), chain.n_states
    power, exponent = step(parts, np.eye(n)), 1
    while True:
        yield power
        if _SPARSE_PENALTY * exponent * sum(part.size for part in parts) < n**2:
            for _ in range(exponent):
                power = step(parts, power)
        else:
            power = power @ power
        power /= power.sum(axis=1, keepdims=True)  # else rounding doubles each time
        power[power < _NEGLIGIBLE] = 0
        exponent *= 2


@kernel
def distances_from(rows: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """The total variation between each row and `centre`."""
    out, lanes = np.empty(len(rows)), np.empty(LANES)
    for i in range(len(rows)):
        out[i] = _variation(rows[i], centre, lanes)
    return out


def diameter(rows: np.ndarray, team: Team) -> float:
    """The largest total variation between two rows, which are laws, less any one vector.

    Two rows are at most as far apart as the sum of their distances from a centre, so once a far
    pair is known, only rows far from the centre need a look.
    """
    far = distances_from(rows, rows[distances_from(rows, rows[0]).argmax()])
    pole = rows[far.argmax()]
    from_pole = distances_from(rows, pole)
    best = np.array([from_pole.max()])
    if best[0] < 1 - _TIE:
        radii = np.stack([far, from_pole, distances_from(rows, rows.mean(axis=0))], axis=1)
        ranked = np.argsort(-radii[:, 2])
        task = partial(_widen, rows, ranked, radii[ranked], best)
        best[0] = max(team.map(task, len(rows), _ROWS_IN_A_TILE))
    return min(float(best[0]), 1.0)


@kernel
def _widen(
    rows: np.ndarray, ranked: np.ndarray, radii: np.ndarray, best: np.ndarray, first: int, last: int
) -> float:
    """The widest pair of a tile of rows and a later row, if it is wider than `best`, a hint."""
    widest, lanes = best[0], np.empty(LANES)
    for j in range(first + 1, len(rows)):
        for i in range(first, min(last, j)):
            bound = 1.0
            for centre in range(radii.shape[1]):
                bound = min(bound, radii[i, centre] + radii[j, centre])
            if bound > widest * (1 + _TIE):
                widest = max(widest, _variation(rows[ranked[i]], rows[ranked[j]], lanes))
    best[0] = max(best[0], widest)
    return widest


@inline
def _variation(x: np.ndarray, y: np.ndarray, lanes: np.ndarray) -> float:
    total, whole = 0.0, len(x) // LANES * LANES
    if whole:
        sums = load(x, 0, LANES) * 0.0
        for k in range(0, whole, LANES):
            change = load(x, k, LANES) - load(y, k, LANES)
            sums = sums + maximum(change, 0 - change)
        store(lanes, 0, sums)
        for k in range(8):
            part = 0.0
            for lane in range(8 * k, 8 * k + 8):
                part += lanes[lane]
            total += part
    for k in range(whole, len(x)):
        total += abs(x[k] - y[k])
    return total / 2
