"""`estimate_gap`: the spectral gap of a chain whose states cannot be listed."""

import math
from dataclasses import dataclass, replace

import numpy as np

from sparsecftp import checks, limits
from sparsecftp.chains import ProductChain, SiteChain
from sparsecftp.chains.base import Chain, require_chain
from sparsecftp.convergence.gap.decay import Trial, gap_by_decay, gap_by_tail
from sparsecftp.convergence.gap.influence import gap_by_influence
from sparsecftp.convergence.gap.rayleigh import Ratio, gap_by_path, gap_by_rayleigh
from sparsecftp.convergence.listed import best_slem, has_at_most, has_quick_slem
from sparsecftp.convergence.order import is_monotone
from sparsecftp.convergence.results import Result, proper_fraction
from sparsecftp.convergence.runs import runs_of
from sparsecftp.errors import CoalescenceError
from sparsecftp.rng import Seed, key_of, seed_of
from sparsecftp.threads import worker_count

_PURPOSE = 51
_MOST_RUNS = 2**14
# Runs that are wanted only for their decay need about this many sites between them.
_SITES_FOR_DECAY, _FEWEST_FOR_DECAY = 8e6, 32


@dataclass(frozen=True, repr=False)
class GapEstimate(Result):
    """What `estimate_gap` gives. `float()` of it is `value`.

    Attributes
    ----------
    value
        The estimate of the gap, 1 − SLEM. It lies between the bounds, and only they are assured.
    lower, upper
        Both hold together with at least the chance `confidence`, at every sample size. Where
        nothing can be shown, `lower` is 0.
    method, lower_method, upper_method
        Where `value`, `lower` and `upper` came from.
    runs, draws
        The numbers of forward runs and of exact draws behind them.
    unit
        What one step of the chain is.
    seed
        `rng=seed` repeats the result.
    """

    value: float
    lower: float
    upper: float
    confidence: float
    method: str
    lower_method: str
    upper_method: str
    runs: int
    draws: int
    unit: str
    seed: int

    @property
    def relaxation_time(self) -> float:
        """1 / `value`, in `unit`s."""
        return 1 / self.value if self.value else math.inf

    def __float__(self) -> float:
        return self.value

    def __repr__(self) -> str:
        return (
            f"GapEstimate(value={self.value:.4g}, lower={self.lower:.4g}, upper={self.upper:.4g}, "
            f"confidence={self.confidence:g}, unit={self.unit!r}, method={self.method!r})"
        )


def estimate_gap(
    chain: Chain,
    *,
    confidence: float = 0.95,
    rng: Seed = None,
    method: str = "auto",
    max_work: float | None = None,
    workers: int | None = None,
) -> GapEstimate:
    """An estimate of the gap 1 − SLEM, and an interval that holds at every sample size.

    The lower bound comes from Dobrushin's condition or from ρ^t ≤ P(T > t). Neither can overlook a
    slow mode. The upper bound, for a random scan, is Dirichlet(f) / Var(f) on exact draws.

    Parameters
    ----------
    chain
        Any chain.
    confidence
        The least chance that the interval holds the gap.
    rng
        A seed or a `Generator`. The result does not depend on `workers`.
    method
        With "auto", a chain that is quick to list goes to `slem`. "simulate" never lists it.
    max_work
        About how many nanoseconds of one core to spend; by default 1e10. A huge model may take
        more, for the fewest runs and draws that are of use. More work narrows the interval slowly.
    workers
        The number of threads; all cores by default.

    Examples
    --------
    >>> from sparsecftp import Ising, gibbs, lattice
    >>> gap = estimate_gap(gibbs(Ising(lattice(100), beta=0.3)), rng=0)
    >>> bool(gap.lower <= (1 - np.tanh(0.6)) / 100 <= gap.upper < 1.1 * gap.lower)
    True
    """
    confidence, seed = proper_fraction(confidence, "confidence"), seed_of(rng)
    checks.choice(method, "method", ("auto", "simulate"))
    work = limits.DEFAULT_GAP_WORK if max_work is None else checks.real(max_work, "max_work", 0)
    workers = worker_count(workers)
    if has_at_most(require_chain(chain), 1) or (method == "auto" and has_quick_slem(chain)):
        found = best_slem(chain, workers)
        bounds = max(found.gap - found.error, 0.0), min(found.gap + found.error, 1.0)
        return GapEstimate(found.gap, *bounds, 1.0, "slem", "slem", "slem", 0, 0, chain.unit, seed)
    if not isinstance(chain, ProductChain):
        return _simulated(chain, confidence, seed, work, workers)
    factors = list(dict.fromkeys(chain.factors))
    each = 1 - (1 - confidence) / len(factors)
    parts = [
        estimate_gap(f, confidence=each, rng=seed, method=method, max_work=work, workers=workers)
        for f in factors
    ]
    lowest, tightest = min(parts, key=lambda x: x.lower), min(parts, key=lambda x: x.upper)
    return replace(
        min(parts, key=float),
        lower=lowest.lower,
        lower_method=lowest.lower_method,
        upper=tightest.upper,
        upper_method=tightest.upper_method,
        confidence=confidence,
        unit=chain.unit,
    )


def _simulated(
    chain: Chain, confidence: float, seed: int, work: float, workers: int
) -> GapEstimate:
    risk, ratio = 1 - confidence, Ratio(None, 1.0, 0)
    if is_random_scan := isinstance(chain, SiteChain) and chain.scan == "random":
        assert isinstance(chain, SiteChain)
        risk /= 2
        ratio = gap_by_rayleigh(chain, seed, risk, 0.3 * work, workers)
    floor, monotone = gap_by_influence(chain), is_monotone(chain)
    needs_decay = monotone or not is_random_scan
    by_tail, by_decay, runs = _by_coupling(
        chain, seed, risk, 0.7 * work, workers, floor, needs_decay
    )

    if by_decay is not None and needs_decay:
        doubt = ", so far" if not (by_tail or floor) else "" if monotone else ", if tight"
        value, method = by_decay, f"decay of the coupling{doubt}"
    elif ratio.value is not None:
        value, method = ratio.value, "slowest function found"
    elif is_random_scan:
        assert isinstance(chain, SiteChain)
        value, method = gap_by_path(chain, seed, 0.2 * work), "slowest function along one run"
    else:
        value, method = 0.0, "lower bound"
    lower, lower_method = max((0.0, "none"), (floor, "influence"), (by_tail, "coupling"))
    upper = max(ratio.bound, lower)  # they cross only if one is wrong, by the stated chance
    upper_method = "exact draws" if ratio.draws else "one site" if is_random_scan else "none"
    return GapEstimate(
        min(max(value, lower), upper),
        lower,
        upper,
        confidence,
        method,
        lower_method,
        upper_method,
        runs,
        ratio.draws,
        chain.unit,
        seed,
    )


def _by_coupling(
    chain: Chain, seed: int, risk: float, work: float, workers: int, floor: float, needs_decay: bool
) -> tuple[float, float | None, int]:
    """The lower bound and the estimate that runs give, and their number."""
    try:
        runs = runs_of(chain, 1)
    except CoalescenceError:
        return 0.0, None, 0
    trial = Trial(runs, key_of(seed, _PURPOSE, 0), work, workers)
    if not trial.has_coalesced:
        return 0.0, gap_by_decay(trial.looks, trial.outcome.left), len(trial.outcome.times)
    count = min(trial.affordable, _MOST_RUNS)
    if gap_by_tail(np.full(count, trial.typical), risk) < floor:  # the bound is beaten already
        if not needs_decay:
            return 0.0, None, 0
        count = min(count, max(int(_SITES_FOR_DECAY / runs.sites), _FEWEST_FOR_DECAY))
    looks, outcome = trial.run(key_of(seed, _PURPOSE, 1), count)
    return gap_by_tail(outcome.times, risk), gap_by_decay(looks, outcome.left), count
