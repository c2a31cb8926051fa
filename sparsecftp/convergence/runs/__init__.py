"""Forward runs of a chain's own dynamics, from all its states at once."""

from sparsecftp import limits
from sparsecftp.chains import Chain, SiteChain, UpdateRule
from sparsecftp.convergence.listed import has_at_most
from sparsecftp.convergence.moves import require_coupling
from sparsecftp.convergence.order import binary_law, is_monotone
from sparsecftp.convergence.runs.batch import Outcome, Runs, simulate
from sparsecftp.convergence.runs.bonds import BondRuns
from sparsecftp.convergence.runs.spins import SpinRuns
from sparsecftp.convergence.runs.states import FunctionRuns, IndependentRuns, TableRuns
from sparsecftp.convergence.runs.values import ValueRuns
from sparsecftp.errors import CoalescenceError
from sparsecftp.models import RandomCluster

__all__ = ["Outcome", "Runs", "runs_of", "simulate"]

# Finding the table of a user's rule pays off from about this many runs.
_RUNS_FOR_A_TABLE = 1000


def runs_of(chain: Chain, count: int) -> Runs:
    """The way to make `count` runs. Where T has an exact law, its rule is that of the law."""
    if isinstance(chain, UpdateRule):
        pays = count >= _RUNS_FOR_A_TABLE and has_at_most(chain, limits.MAX_DENSE_STATES // 4)
        return TableRuns(chain) if pays else FunctionRuns(chain)
    if not isinstance(chain, SiteChain) or not chain.model.n_free:
        return IndependentRuns(chain)
    require_coupling(chain)
    model, monotone = chain.model, is_monotone(chain)
    if not monotone and has_at_most(chain, limits.MAX_SET_STATES):
        return TableRuns(chain)
    if (law := binary_law(chain)) is not None:
        return SpinRuns(chain, law)
    if monotone:
        return BondRuns(chain, model) if isinstance(model, RandomCluster) else TableRuns(chain)
    if model.pairwise is not None and not chain.rule.metropolis:
        return ValueRuns(chain, model.pairwise)
    if has_at_most(chain, limits.MAX_DENSE_STATES):
        return TableRuns(chain)
    raise CoalescenceError(
        f"{chain!r} has no bounding chain, and more than {limits.MAX_DENSE_STATES:,} states to "
        "follow one by one; use gibbs on a model with pairwise interactions, or a smaller model"
    )
