"""The random-cluster chains from no edge and from every edge."""

import numpy as np

from sparsecftp.chains import SiteChain
from sparsecftp.chains.bond_search import are_joined, bond_arrays
from sparsecftp.chains.site_update import SiteRule, choose, site_at
from sparsecftp.convergence import moves
from sparsecftp.convergence.runs.batch import Batch, Runs
from sparsecftp.jit import inline, kernel
from sparsecftp.models import RandomCluster


class BondRuns(Runs):
    """A search joins the ends of an edge only if the answer would change the edge."""

    def __init__(self, chain: SiteChain, model: RandomCluster) -> None:
        self._law, self._rule, self._n = bond_arrays(model)[:3], chain.rule, len(model.graph)
        self.name = moves.rule_name(chain, moves.PAIR)
        self.sites, self.systematic = len(model.p), chain.scan == "systematic"
        self.first = (np.stack([model.p == 1, model.p > 0]).astype(np.int8),)
        self.undecided = int(np.diff(self.first[0], axis=0).sum())
        self.work = 100 + 3 * self.sites**0.4  # searches grow at a critical point

    def advance(self, batch: Batch, state: tuple[np.ndarray, ...], end: int) -> None:
        _advance(self._law, self._rule, self._n, self.systematic, batch, state[0], end)


@kernel
def _advance(
    law: tuple,
    rule: SiteRule,
    n: int,
    systematic: bool,
    batch: Batch,
    states: np.ndarray,
    end: int,
) -> None:
    graph, log_p, log_q = law
    marks, queues, stamp, scratch = np.full(n, -1), np.empty((2, n), np.int32), 0, np.empty(2)
    for k, origin in enumerate(batch.origins):
        lower, upper, time, left = states[k, 0], states[k, 1], batch.clock[k], batch.left[k]
        while left and time < end:
            e, u = site_at(origin, time, len(lower), systematic)
            left, joined = left - (lower[e] != upper[e]), False
            for is_open in (lower, upper):
                old, is_open[e], stamp = is_open[e], 0, stamp + 2
                if_apart = _next(rule, old, log_p[e, 0] + log_q, log_p[e, 1], u, scratch)
                if_joined = _next(rule, old, log_p[e, 0], log_p[e, 1], u, scratch)
                if if_apart != if_joined and not joined:  # ends joined below are joined above
                    joined = are_joined(graph, is_open, e, marks, stamp, queues)
                is_open[e] = if_joined if joined else if_apart
            left, time = left + (lower[e] != upper[e]), time + 1
        batch.clock[k], batch.left[k] = time, left


@inline
def _next(rule: SiteRule, old: int, shut: float, opened: float, u: float, room: np.ndarray) -> int:
    room[0], room[1] = shut, opened
    return choose(rule, old, room, u)
