"""The picture of P(T > t) that `mixing` and `compare` share."""

from typing import Any

from sparsecftp.chains import Chain, SiteChain
from sparsecftp.convergence import (
    CoalescenceLaw,
    CoalescenceTimes,
    coalescence_law,
    coalescence_times,
)
from sparsecftp.errors import CoalescenceError, ConvergenceError, TooLargeError

_SITES_IN_ALL_RUNS = 10**6


def paint_survival(
    plot: Any, axes: Any, chain: Chain, gap: Any, effort: dict[str, Any], label: str | None = None
) -> bool:
    """Draw the curve, exact or simulated, and say whether the chain has one."""
    try:
        plot.survival(_times(chain, effort), gap=gap, ax=axes, label=label)
    except (CoalescenceError, TooLargeError):
        return False
    return True


def _times(chain: Chain, effort: dict[str, Any]) -> CoalescenceLaw | CoalescenceTimes:
    try:
        return coalescence_law(chain, workers=effort["workers"])
    except (TooLargeError, ConvergenceError):
        sites = chain.model.n_free if isinstance(chain, SiteChain) else chain.n_states
        runs = min(max(_SITES_IN_ALL_RUNS // sites, 8), 2000)
        return coalescence_times(chain, runs, rng=effort["rng"], workers=effort["workers"])
