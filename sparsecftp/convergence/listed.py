"""Whether the states of a chain are few enough to list, and its gap if they are."""

import math

import numpy as np

from sparsecftp.chains import Chain, ProductChain, SiteChain, SweepChain, UpdateRule
from sparsecftp.errors import ConvergenceError, TooLargeError
from sparsecftp.models.listing import allowed_values
from sparsecftp.spectral import Slem, slem

# `slem` takes about a second on this many states of a random scan, or of a systematic one.
_QUICK_STATES, _QUICK_SWEEP_STATES = 2**20, 2**14
# Constraints are taken to forbid at most all but one configuration in 2 to this power.
_FORBIDDEN_BITS = 20
_MOST_RULE_BITS = 12


def has_at_most(chain: Chain, count: float) -> bool:
    """Whether `chain` is known to have at most `count` states, without a long search for them."""
    if isinstance(chain, ProductChain):
        return all(has_at_most(f, count) for f in chain.factors) and chain.n_states <= count
    if isinstance(chain, SiteChain) and _least_bits(chain) > math.log2(count) + 1:
        return False
    if isinstance(chain, UpdateRule) and _spans_too_many(chain):
        return False
    try:
        return chain.n_states <= count
    except TooLargeError:
        return False


def has_quick_slem(chain: Chain) -> bool:
    """Whether `slem` is the sensible way to the gap."""
    if isinstance(chain, ProductChain):
        return all(map(has_quick_slem, chain.factors))
    if isinstance(chain, SiteChain):
        sweeps = isinstance(chain, SweepChain)
        return has_at_most(chain, _QUICK_SWEEP_STATES if sweeps else _QUICK_STATES)
    return not isinstance(chain, UpdateRule) or has_at_most(chain, _QUICK_SWEEP_STATES)


def best_slem(chain: Chain, workers: int | None = None, rtol: float = 1e-6) -> Slem:
    """`slem`, or what it reached if that is less than `rtol`. Its `error` holds either way."""
    try:
        return slem(chain, rtol=rtol, workers=workers)
    except ConvergenceError as error:
        if not isinstance(error.estimate, Slem):
            raise
        return error.estimate


def _least_bits(chain: SiteChain) -> float:
    """log₂ of the number of states, or under constraints a hopeful guess at it."""
    if (unconstrained := allowed_values(chain.model)) is None:
        return chain.model.n_free * math.log2(chain.rule.q) - _FORBIDDEN_BITS
    allowed, row = unconstrained
    return float(np.log2(np.maximum(allowed.sum(axis=1), 1))[row].sum())


def _spans_too_many(rule: UpdateRule) -> bool:
    """Whether bottom and top are so far apart that finding the states would take long."""
    if not rule.is_monotone or "pieces" in vars(rule):
        return False
    try:
        spans = np.abs(np.asarray(rule.top, float) - np.asarray(rule.bottom, float))
    except (TypeError, ValueError):
        return False
    return bool(np.count_nonzero(spans) > _MOST_RULE_BITS or spans.max() > 2**_MOST_RULE_BITS)
