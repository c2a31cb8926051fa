"""Whether the ends of an edge are joined without it, which a single bond's update asks."""

import numpy as np
from scipy import sparse

from sparsecftp.jit import inline
from sparsecftp.models import RandomCluster


def bond_arrays(model: RandomCluster) -> tuple:
    """The graph, the log-probabilities by edge, log q, and the marks and queues of a search."""
    n, edges = len(model.graph), np.arange(len(model.p))
    ends = np.concatenate([model.tails, model.heads])
    incidence = sparse.csr_array((np.ones(len(ends)), (ends, np.tile(edges, 2))), (n, len(edges)))
    graph = incidence.indptr, incidence.indices, model.tails, model.heads
    return graph, model.log_p, np.log(model.q), np.full(n, -1), np.empty((2, n), np.int32)


@inline
def are_joined(
    graph: tuple[np.ndarray, ...],
    is_open: np.ndarray,
    edge: int,
    marks: np.ndarray,
    stamp: int,
    queues: np.ndarray,
) -> bool:
    """Whether open edges join the ends of `edge`. Searching from both ends by turns stops early."""
    starts, incident, tails, heads = graph
    if tails[edge] == heads[edge]:
        return True
    queues[0, 0], queues[1, 0] = tails[edge], heads[edge]
    marks[tails[edge]], marks[heads[edge]] = stamp, stamp + 1
    side, done, size, other_done, other_size = 0, 0, 1, 0, 1
    while done < size:
        v = queues[side, done]
        for e in incident[starts[v] : starts[v + 1]]:
            u = tails[e] + heads[e] - v
            if is_open[e] and marks[u] != stamp + side:
                if marks[u] >= stamp:
                    return True
                marks[u], queues[side, size] = stamp + side, u
                size += 1
        side, done, size, other_done, other_size = 1 - side, other_done, other_size, done + 1, size
    return False
