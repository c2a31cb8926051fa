"""`mixing_time`: the least t with d(t) ≤ ε, exactly or between bounds."""

import math
from collections import deque
from dataclasses import dataclass
from itertools import islice

import numpy as np

from sparsecftp import checks, limits
from sparsecftp.chains import ProductChain, SiteChain
from sparsecftp.chains.base import Chain, require_chain
from sparsecftp.convergence import powers
from sparsecftp.convergence.confidence import tail_at_most
from sparsecftp.convergence.deviations import Deviations, steps_worth_taking
from sparsecftp.convergence.gap.decay import Trial
from sparsecftp.convergence.gap.rayleigh import gap_by_rayleigh
from sparsecftp.convergence.listed import best_slem, has_at_most, has_quick_slem
from sparsecftp.convergence.results import Result, proper_fraction
from sparsecftp.convergence.runs import Outcome, runs_of
from sparsecftp.errors import CoalescenceError, ConvergenceError, InputError
from sparsecftp.rng import Seed, key_of, seed_of
from sparsecftp.threads import Team, worker_count

_PURPOSE = 52
_SMALLEST_EPS, _TIE = 1e-12, 1e-12
_FEWEST_STEPS, _MOST_SQUARINGS = 100, 480
_BITS = 44  # of a mixing time; rounding decides those after
_KEPT_BYTES = 2**30
_FEWEST_RUNS, _MOST_RUNS = 96, 2**12


@dataclass(frozen=True, repr=False)
class MixingTime(Result):
    """What `mixing_time` gives.

    Attributes
    ----------
    lower, upper
        Bounds on the mixing time, equal if it is exact. They are whole numbers, or inf: for a
        chain that never mixes, or for `upper` where nothing can be shown.
    method
        "exact", "spectral" or "coupling".
    confidence
        The least chance that both bounds hold; 1 unless they were simulated.
    unit
        What the times count.
    """

    lower: float
    upper: float
    eps: float
    method: str
    confidence: float
    unit: str

    def __repr__(self) -> str:
        lower, upper = (f"{x:,}" if x < 1e15 else f"{x:.6g}" for x in (self.lower, self.upper))
        chance = f", confidence={self.confidence:g}" if self.confidence < 1 else ""
        return (
            f"MixingTime({lower if lower == upper else f'{lower} to {upper}'}, eps={self.eps:g}, "
            f"unit={self.unit!r}, method={self.method!r}{chance})"
        )


def mixing_time(
    chain: Chain,
    eps: float = 0.25,
    *,
    confidence: float = 0.95,
    rng: Seed = None,
    method: str = "auto",
    max_work: float | None = None,
    workers: int | None = None,
) -> MixingTime:
    """The number of steps after which `chain` is within `eps` of π, from whatever state.

    Parameters
    ----------
    eps
        The distance, in total variation.
    method
        "exact" squares P, and takes up to 4,096 states. "spectral" gives the bounds of the gap.
        "coupling" needs no list of states: d(t) ≤ P(T > t), and t is bounded from below by the gap
        and, for monotone spins, by how long the bottom and the top can be told apart.
        "auto" takes the first of these that is quick.
    confidence, rng, max_work, workers
        As in `estimate_gap`. Only "coupling" is random, and it holds at every sample size.

    Examples
    --------
    >>> from sparsecftp import Ising, gibbs, lattice
    >>> mixing_time(gibbs(Ising(lattice(4), beta=0.5)))
    MixingTime(14, eps=0.25, unit='site update', method='exact')
    """
    eps, confidence = proper_fraction(eps, "eps"), proper_fraction(confidence, "confidence")
    checks.choice(method, "method", ("auto", "exact", "spectral", "coupling"))
    work = limits.DEFAULT_GAP_WORK if max_work is None else checks.real(max_work, "max_work", 0)
    seed, workers = seed_of(rng), worker_count(workers)
    is_small = has_at_most(require_chain(chain), limits.MAX_DENSE_STATES)
    if method == "exact" or has_at_most(chain, 1) or (method == "auto" and is_small):
        time = _exact(chain, eps, workers)
        return MixingTime(time, time, eps, "exact", 1.0, chain.unit)
    lower, upper = 0.0, math.inf
    if method == "spectral" or (method == "auto" and has_quick_slem(chain)):
        lower, upper = _spectral(chain, eps, workers)
        if method == "spectral" or chain.is_reversible or not isinstance(chain, SiteChain):
            return MixingTime(lower, upper, eps, "spectral", 1.0, chain.unit)
    by_runs, upper = _simulated(chain, eps, 1 - confidence, seed, work, workers)
    return MixingTime(
        min(max(lower, by_runs), upper), upper, eps, "coupling", confidence, chain.unit
    )


def _exact(chain: Chain, eps: float, workers: int) -> float:
    powers.require_dense(chain, 'method="auto" gives bounds')
    if eps < _SMALLEST_EPS:
        raise InputError(f"eps must be at least {_SMALLEST_EPS:g}; distance follows d(t) further")
    law, most = chain.stationary, eps * (1 + _TIE)
    if 1 - law.min() <= most:
        return 0
    never_mixes = chain.period > 1 or len(chain.classes.closed) > 1
    if never_mixes and eps < 0.5:
        return math.inf
    steps = steps_worth_taking(chain)
    if steps > _FEWEST_STEPS and _at_least(best_slem(chain, workers).gap, eps) < steps / 2:
        unmixed = int(np.count_nonzero(Deviations(chain, Team(workers)).advance(steps, most)))
        if unmixed < steps:
            return unmixed + 1
    return _by_squaring(chain, most, never_mixes)


def _by_squaring(chain: Chain, most: float, never_mixes: bool) -> float:
    """Square P until it has mixed, then settle the bits of t from the highest down."""
    law = chain.stationary
    kept: deque = deque(maxlen=max(_KEPT_BYTES // (8 * len(law) ** 2), 2))
    for bit, power in enumerate(powers.squarings(chain)):
        if not (is_far := powers.distances_from(power, law) > most).any():
            break
        if never_mixes and bit > 64:
            return math.inf
        if bit > _MOST_SQUARINGS:
            raise ConvergenceError(
                f'the chain has not mixed in 2^{bit} steps; use method="spectral"'
            )
        kept.append(power)
        far = is_far
    if not kept:
        return 1
    rows, time = kept.pop()[far], 1 << bit - 1  # a row that has mixed stays so, and is dropped
    for lower_bit in reversed(range(max(bit - _BITS, 0), bit - 1)):
        if not kept:
            kept.extend(islice(powers.squarings(chain), lower_bit + 1))
        moved = rows @ kept.pop()
        if (far := powers.distances_from(moved, law) > most).any():
            rows, time = moved[far], time + (1 << lower_bit)
    return time + 1


def _at_least(gap: float, eps: float) -> float:
    """d(t) ≥ ρ^t / 2, for every chain."""
    if eps >= 0.5 or gap >= 1:
        return int(eps < 0.5)
    return _whole(math.log(2 * eps) / math.log1p(-gap) * (1 - _TIE) if gap else math.inf)


def _whole(time: float) -> float:
    return math.ceil(time) if time < math.inf else time


def _spectral(chain: Chain, eps: float, workers: int) -> tuple[float, float]:
    found = best_slem(chain, workers)
    lower, gap = _at_least(found.gap + found.error, eps), found.gap - found.error
    if gap <= 0 or not chain.is_reversible:
        return lower, math.inf
    factors = chain.factors if isinstance(chain, ProductChain) else [chain]
    log_least = sum(factor.log_stationary.min() for factor in factors)
    # d(t) ≤ ½·ρ^t / √π_min
    time = (math.log(2 * eps) + log_least / 2) / math.log1p(-min(gap, 1 - 1e-16))
    return lower, max(_whole(time), lower, 1)


def _simulated(
    chain: Chain, eps: float, risk: float, seed: int, work: float, workers: int
) -> tuple[float, float]:
    if isinstance(chain, ProductChain):  # its distance is from the largest to the sum of theirs
        count, share = len(chain.factors), risk / len(chain.factors) / 2
        lower = max(_simulated(f, eps, share, seed, work, workers)[0] for f in chain.factors)
        parts = (_simulated(f, eps / count, share, seed, work, workers) for f in chain.factors)
        return lower, max(upper for _, upper in parts)
    gap = 1.0
    if isinstance(chain, SiteChain) and chain.scan == "random" and not has_at_most(chain, 1):
        gap = gap_by_rayleigh(chain, seed, risk / 3, 0.1 * work, workers).bound
    try:
        runs = runs_of(chain, 1)
    except CoalescenceError:
        return _at_least(gap, eps), math.inf
    trial = Trial(runs, key_of(seed, _PURPOSE, 0), 0.3 * work, workers)
    if not trial.has_coalesced:
        return _at_least(gap, eps), math.inf
    count = min(max(trial.affordable, _FEWEST_RUNS), _MOST_RUNS)
    looks, outcome = trial.run(key_of(seed, _PURPOSE, 1), count, height=True)
    lower = max(_at_least(gap, eps), _still_apart(looks, outcome, eps, risk / 3))
    return lower, _coalesced_by(outcome.times, eps, risk / 3)


def _coalesced_by(times: np.ndarray, eps: float, risk: float) -> float:
    """A t with P(T > t) ≤ eps. Runs cannot show a rare tail, but P(T > k·t) ≤ P(T > t)^k."""
    tails = tail_at_most(np.arange(1, len(times) + 1), len(times), risk)
    repeats = max(math.ceil(math.log(eps) / math.log(tails[0])), 1)
    rank = max(int((tails <= eps ** (1 / repeats)).sum()), 1)
    return _whole(repeats * float(np.sort(times)[-rank]))


def _still_apart(looks: np.ndarray, outcome: Outcome, eps: float, risk: float) -> int:
    """One past the last look at which height tells the copy from the top from that from the bottom.

    If a threshold parts them with a margin above 2·eps, one of the two has not mixed. The slack is
    that of Dvoretzky, Kiefer and Wolfowitz, for both copies and every look.
    """
    count = len(outcome.times)
    slack = 2 * math.sqrt(math.log(2 * len(looks) / risk) / (2 * count))
    for look in reversed(range(outcome.height.shape[1])):
        is_open = outcome.left[:, look] > 0  # a run that has stopped counts against the margin
        low = np.sort(outcome.height[is_open, look])
        high = np.sort((outcome.height[:, look] + outcome.left[:, look])[is_open])
        parted = (
            np.searchsorted(low, low, "right") + len(high) - np.searchsorted(high, low, "right")
        )
        if parted.max(initial=0) / count - 1 - slack > 2 * eps:
            return int(looks[look]) + 1
    return 0
