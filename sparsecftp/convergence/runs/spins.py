"""The two bounds of a law with two values, under Gibbs or lazy Metropolis.

With a uniform U, the site becomes 1 if U < P(1 | its value, its neighbours). That is to say: if
its log-odds pass a threshold that depends on U and on its value alone. Sites and thresholds are
made a block at a time in vectors, so an update takes no exponential, and knows its successors.
"""

from typing import Any, NamedTuple

import numpy as np

from sparsecftp.chains import SiteChain
from sparsecftp.convergence import moves
from sparsecftp.convergence.order import is_monotone
from sparsecftp.convergence.runs.batch import Batch, Runs
from sparsecftp.convergence.runs.prefetch import prefetch
from sparsecftp.jit import inline, kernel
from sparsecftp.jit.elementary import log
from sparsecftp.jit.vector import LANES, convert, select, store
from sparsecftp.models.pairwise import Binary
from sparsecftp.rng import spread, word

# A site's byte holds its lower bound in bit 0, and its upper bound in bit 1.
_ZERO, _UNDECIDED, _ONE = 0, 2, 3
_BLOCK, _AHEAD = 16 * LANES, 16
_FAR = 1e300  # a threshold that no log-odds reach
_FORBIDDING = 1e3  # log-odds that no threshold reaches
_CACHED_BYTES = 2**20


class _Law(NamedTuple):
    starts: np.ndarray
    neighbours: np.ndarray
    couplings: np.ndarray  # just one if all are equal
    bias: np.ndarray  # likewise
    moving: float  # 1 − laziness for Metropolis, and 0 for the heat bath
    systematic: bool
    is_large: bool


class SpinRuns(Runs):
    """With no frustrated cycle, the bounds are the copies from the bottom and the top."""

    def __init__(self, chain: SiteChain, law: Binary) -> None:
        rows, is_free = law.adjacency, np.isfinite(law.bias)
        if np.isinf(law.scale):
            couplings = np.full(rows.nnz, -_FORBIDDING - law.bias[is_free].max(initial=0))
        else:
            couplings = law.scale * rows.data
        self.name = moves.rule_name(chain, moves.PAIR if is_monotone(chain) else moves.BOUNDING)
        self.sites, self.systematic = len(law.bias), chain.scan == "systematic"
        self.first = (np.where(is_free, _UNDECIDED, _ONE * (law.bias > 0)).astype(np.uint8),)
        self.undecided = int(is_free.sum())
        graph = rows.indptr.view(np.uint32), rows.indices.view(np.uint32)
        arrays = *graph, _shortened(couplings), _shortened(law.bias.clip(-_FAR / 2, _FAR / 2))
        is_large = sum(array.nbytes for array in arrays) > _CACHED_BYTES
        moving = (1 - chain.rule.laziness) * chain.rule.metropolis
        self._law = _Law(*arrays, float(moving), self.systematic, is_large)
        self.work = (3 + 0.7 * rows.nnz / self.sites) * (1 + is_large)

    def advance(self, batch: Batch, state: tuple[np.ndarray, ...], end: int) -> None:
        _advance(self._law, batch, state[0], end)


def _shortened(values: np.ndarray) -> np.ndarray:
    if not len(values):
        return np.zeros(1)
    return values[:1].copy() if (values == values[0]).all() else values


@kernel
def _advance(law: _Law, batch: Batch, states: np.ndarray, end: int) -> None:
    sites, thresholds = np.zeros(_BLOCK + 2 * _AHEAD, np.uint32), np.empty((2, _BLOCK))
    for k in range(len(states)):
        known, time, left = states[k], batch.clock[k], batch.left[k]
        while left and time < end:
            count = min(end - time, _BLOCK, LANES + time // LANES * LANES)  # short runs waste few
            _plan(law, batch.origins[k], time, count, sites, thresholds)
            done, left = _update(law, known, sites, thresholds, count, left)
            time += done
        batch.clock[k], batch.left[k] = time, left


@inline
def _plan(
    law: _Law, origin: np.uint64, time: int, count: int, sites: np.ndarray, thresholds: np.ndarray
) -> None:
    """Fill in the sites, and in rows 0 and 1 the thresholds for a site whose value is 0 and 1."""
    n = np.uint64(len(law.starts) - 1)
    origins = spread(origin, 1)
    for i in range(0, count, LANES):
        # A word, read as a fraction and multiplied by n, has the site before the point and U after.
        bits = word(origins, time + i)
        store(
            sites, i, convert(((bits >> 32) * n + ((bits & 0xFFFFFFFF) * n >> 32)) >> 32, np.uint32)
        )
        u = (convert(bits * n >> 12, np.float64) + 0.5) * 2.0**-52
        if law.moving:
            store(thresholds, i, _metropolis_threshold(u * (1 / law.moving)))
            store(thresholds, _BLOCK + i, 0 - _metropolis_threshold((1 - u) * (1 / law.moving)))
        else:
            store(thresholds, i, log(u / (1 - u)))
    if law.systematic:
        last = len(law.starts) - 2
        site = time % (last + 1)
        for i in range(count):
            sites[i], site = site, site + 1 if site < last else 0


@inline
def _metropolis_threshold(u: Any) -> Any:
    """The log-odds above which u < min(1, odds)."""
    return select(u < 1, log(u), _FAR)


@inline
def _update(
    law: _Law, known: np.ndarray, sites: np.ndarray, thresholds: np.ndarray, count: int, left: int
) -> tuple[int, int]:
    """Update `count` sites, or stop once all are decided. Give how many, and what is left."""
    for i in range(np.uint64(count)):
        if law.is_large:
            prefetch(law.starts, sites[i + np.uint64(2 * _AHEAD)])
            prefetch(law.neighbours, law.starts[sites[i + np.uint64(_AHEAD)]])
        v = sites[i]
        least, most = _log_odds(law, known, v)
        old, hardest, easiest = known[v], thresholds[0, i], thresholds[0, i]
        if law.moving:
            at_lower, at_upper = thresholds[old & 1, i], thresholds[old >> 1, i]
            hardest, easiest = max(at_lower, at_upper), min(at_lower, at_upper)
        known[v] = new = (least > hardest) + 2 * (most > easiest)
        left += (new == _UNDECIDED) - (old == _UNDECIDED)
        if not left:
            return int(np.int64(i)) + 1, 0
    return count, left


@inline
def _log_odds(law: _Law, known: np.ndarray, v: int) -> tuple[float, float]:
    """The least and the most that the log-odds of site v can be."""
    bias = law.bias[v if len(law.bias) > 1 else np.uint32(0)]
    first, last = np.uint64(law.starts[v]), np.uint64(law.starts[v + np.uint32(1)])
    if len(law.couplings) == 1:
        lower = upper = 0
        while first < last:
            x, first = known[law.neighbours[first]], first + np.uint64(1)
            lower, upper = lower + (x & 1), upper + (x >> 1)
        at_lower, at_upper = law.couplings[0] * lower, law.couplings[0] * upper
        return bias + min(at_lower, at_upper), bias + max(at_lower, at_upper)
    least = most = bias
    for k in range(first, last):
        x = known[law.neighbours[k]]
        at_lower, at_upper = law.couplings[k] * (x & 1), law.couplings[k] * (x >> 1)
        least, most = least + min(at_lower, at_upper), most + max(at_lower, at_upper)
    return least, most
