"""The update rule of a listed chain, as tables from a state and a uniform number to a state.

T belongs to the rule and not to P, so the exact law and the simulated runs both start here.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from sparsecftp.chains import SiteChain, SweepChain, UpdateRule
from sparsecftp.errors import CoalescenceError
from sparsecftp.jit import kernel

# How the copies of a chain are followed.
PAIR, SURVIVORS, BOUNDING = "bottom and top", "all states", "bounding chain"
INDEPENDENT = f"independent moves: {SURVIVORS}"


class Moves(NamedTuple):
    """Row r·n_states + x holds the pieces of [0, 1) for state x in table r, one for each site.

    Piece k leads to targets[k], and ends at upto[k] = 1 − beyond[k]. Both are kept, so that a
    narrow piece at either end keeps its digits.
    """

    starts: np.ndarray
    targets: np.ndarray
    upto: np.ndarray
    beyond: np.ndarray
    n_states: int
    n_tables: int


def rule_name(chain: SiteChain | UpdateRule, followed: str) -> str:
    """The name of the rule by which `chain` is coupled, and of what is `followed`."""
    if isinstance(chain, UpdateRule):
        return f"{getattr(chain.update, '__name__', 'update')}, one shared number: {followed}"
    update = "Metropolis" if chain.rule.metropolis else "heat bath"
    return f"{update}, shared site and number: {followed}"


def require_coupling(chain: SiteChain) -> None:
    """Raise `CoalescenceError` for a Metropolis chain whose copies need never meet."""
    if chain.rule.metropolis and chain.rule.laziness in (0, 1):
        raise CoalescenceError(
            "Metropolis that always proposes a change, or never does, has no coupling that is "
            "known to coalesce; use metropolis(model, laziness=0.5) or gibbs(model)"
        )


def site_matrices(chain: SiteChain) -> list[sparse.csr_array]:
    """The matrix of the update of each site. Along a row, the site's value increases."""
    rule = chain.rule
    if not isinstance(chain, SweepChain):
        chain = SweepChain(chain.model, metropolis=rule.metropolis, laziness=rule.laziness)
    return chain.site_matrices


def moves_of(chain: SiteChain | UpdateRule) -> Moves:
    """The tables of `chain`. A site takes its value by the inverse CDF."""
    if isinstance(chain, UpdateRule):
        rows = chain.pieces.rows
        starts = np.cumsum([0, *(len(targets) for _, targets in rows)], dtype=np.int32)
        upto = np.concatenate([np.append(lows[1:], 1.0) for lows, _ in rows])
        targets = np.concatenate([targets for _, targets in rows])
        return Moves(starts, targets, upto, 1 - upto, len(rows), 1)
    matrices = site_matrices(chain)
    stacked = sparse.vstack(matrices, format="csr")
    starts, targets = stacked.indptr.astype(np.int32), stacked.indices.astype(np.int32)
    upto, beyond = np.empty((2, stacked.nnz))
    _accumulate(starts, stacked.data, upto, beyond)
    return Moves(starts, targets, upto, beyond, stacked.shape[1], len(matrices))


@kernel
def _accumulate(
    starts: np.ndarray, widths: np.ndarray, upto: np.ndarray, beyond: np.ndarray
) -> None:
    for row in range(len(starts) - 1):
        first, last, before, after = starts[row], starts[row + 1] - 1, 0.0, 0.0
        for k in range(last - first + 1):
            before += widths[first + k]
            upto[first + k], beyond[last - k] = before, after
            after += widths[last - k]
        upto[last] = 1
