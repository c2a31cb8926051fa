"""Whether two chains keep the same law, and which one moves more (Peskun, 1973)."""

import numpy as np
from scipy import sparse
from scipy.special import expit

from sparsecftp.chains import Chain, SiteChain
from sparsecftp.convergence.listed import has_at_most, has_quick_slem
from sparsecftp.convergence.order import binary_law
from sparsecftp.errors import InputError, TooLargeError
from sparsecftp.linalg.balance import without_diagonal
from sparsecftp.models import Model, RandomCluster

_RTOL, _LAW_RTOL = 1e-9, 1e-6
_MOST_COMPARED = 2**16


def matched(first: Chain, second: Chain) -> np.ndarray | None:
    """Where each state of `first` is in `second`, or `None` if the two have one model.

    Raises `InputError` unless their stationary laws are the same.
    """
    models = [chain.model for chain in (first, second) if isinstance(chain, SiteChain)]
    if len(models) == 2 and _is_same_model(*models):
        return None
    if not (has_quick_slem(first) and has_quick_slem(second)):
        if len(models) == 2:
            raise InputError(
                "the chains have different models, so they cannot be taken to have the same "
                "stationary law; build both on one model"
            )
        raise TooLargeError(
            "the stationary laws cannot be listed to check that they are the same; "
            "call estimate_gap and coalescence_times on each chain"
        )
    if first.n_states != second.n_states:
        raise InputError(
            f"the chains have different stationary laws, on {first.n_states:,} and "
            f"{second.n_states:,} states; compare two chains that keep the same law"
        )
    position = {label: k for k, label in enumerate(second.labels)}
    where = np.array([position.get(label, -1) for label in first.labels])
    where = where if where.min() >= 0 else np.arange(len(where))
    mine, theirs = first.stationary, second.stationary[where]
    slack = _LAW_RTOL + 10 * (first.row_error + second.row_error)
    if (excess := np.abs(mine - theirs) - slack * np.maximum(mine, theirs)).max() > 1e-300:
        worst = excess.argmax()
        raise InputError(
            f"the chains have different stationary laws: {first.labels[worst]!r} has "
            f"{mine[worst]:.6g} under the first and {theirs[worst]:.6g} under the second; "
            "compare two chains that keep the same law"
        )
    return where


def by_peskun(first: Chain, second: Chain, where: np.ndarray | None) -> str | None:
    """The chain whose every move is at least as likely, if both are reversible and there is one."""
    if "sweep" in (first.unit, second.unit) and first.unit != second.unit:
        return None
    is_large = where is None and not has_at_most(first, _MOST_COMPARED)
    if is_large and isinstance(first, SiteChain) and isinstance(second, SiteChain):
        return _by_rule(first, second)
    if not (first.is_reversible and second.is_reversible):
        return None
    mine, theirs = without_diagonal(first.matrix), without_diagonal(second.matrix)
    if where is not None:
        theirs = theirs[where][:, where]
    return _verdict(_covers(mine, theirs), _covers(theirs, mine))


def _covers(more: sparse.csr_array, less: sparse.csr_array) -> bool:
    return bool((less * (1 - _RTOL) - more).data.max(initial=0) <= 0)


def _verdict(first_covers: bool, second_covers: bool) -> str | None:
    if first_covers:
        return "tie" if second_covers else "first"
    return "second" if second_covers else None


def _by_rule(first: SiteChain, second: SiteChain) -> str | None:
    """The order of two random scans of one model, from their rules alone."""
    mine, theirs = first.rule, second.rule
    if first.scan != "random":
        return None
    if mine.metropolis == theirs.metropolis:
        return _verdict(mine.laziness <= theirs.laziness, theirs.laziness <= mine.laziness)
    if mine.q != 2:
        return None
    # At the log-odds h, Gibbs moves with σ(|h|) times the chance of Metropolis with no laziness.
    least, most = expit(_sizes_of_log_odds(first))
    moving = 1 - mine.laziness - theirs.laziness
    covers = moving >= most * (1 - _RTOL), moving * (1 - _RTOL) <= least
    return _verdict(*(covers if mine.metropolis else covers[::-1]))


def _sizes_of_log_odds(chain: SiteChain) -> tuple[float, float]:
    """Bounds on |h| over the updates that can go either way."""
    if (law := binary_law(chain)) is None or not (is_free := np.isfinite(law.bias)).any():
        return 0, np.inf
    # Under hard-core's infinite scale, a site can change only if its neighbours add nothing.
    couplings = law.adjacency * (law.scale if np.isfinite(law.scale) else 0.0)
    centre = np.abs(law.bias + couplings.sum(axis=1) / 2)[is_free]
    reach = abs(couplings).sum(axis=1)[is_free] / 2
    return max((centre - reach).min(), 0), (centre + reach).max()


def _is_same_model(first: Model, second: Model) -> bool:
    if first is second:
        return True
    if list(first.nodes) != list(second.nodes) or first.fixed != second.fixed:
        return False
    mine, theirs = _arrays(first), _arrays(second)
    return 0 < len(mine) == len(theirs) and all(map(np.array_equal, mine, theirs))


def _arrays(model: Model) -> tuple:
    if isinstance(model, RandomCluster):
        return model.tails, model.heads, model.p, model.q
    return () if model.pairwise is None else (model.values, *model.pairwise.arrays)
