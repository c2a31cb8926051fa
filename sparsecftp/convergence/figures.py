"""What `compare` finds out about each of its chains: exactly if it can, else by simulation."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from sparsecftp import limits
from sparsecftp.chains import SiteChain
from sparsecftp.chains.base import Chain
from sparsecftp.convergence.gap import estimate_gap
from sparsecftp.convergence.gap.decay import Trial
from sparsecftp.convergence.law import CoalescenceLaw, coalescence_law
from sparsecftp.convergence.listed import best_slem, has_quick_slem
from sparsecftp.convergence.order import is_monotone
from sparsecftp.convergence.results import Result
from sparsecftp.convergence.runs import runs_of
from sparsecftp.errors import CoalescenceError, ConvergenceError, TooLargeError
from sparsecftp.rng import key_of

_PURPOSE = 53
TIE = 1e-8
_MOST_RUNS = 2**15


class Interval(NamedTuple):
    """A figure with its bounds."""

    value: float
    lower: float
    upper: float

    @property
    def is_exact(self) -> bool:
        """Whether the bounds are close enough to call a tie."""
        return self.upper - self.lower <= TIE * self.value


@dataclass(frozen=True, repr=False)
class Figures(Result):
    """One chain's side of a `Comparison`, in the comparison's `unit`.

    Attributes
    ----------
    chain
        Its `repr`.
    slem, gap, gap_lower, gap_upper
        The SLEM and 1 − SLEM, with bounds on that.
    mean_coalescence, mean_lower, mean_upper
        E[T] with bounds, which if simulated hold only for many runs; `None` if T is unknown.
    tail_gap
        1 − the rate at which P(T > t) decays, if known. It is `gap` for a monotone chain.
    rule
        The update rule that T belongs to; `None` if there is none that coalesces.
    """

    chain: str
    slem: float
    gap: float
    gap_lower: float
    gap_upper: float
    mean_coalescence: float | None
    mean_lower: float | None
    mean_upper: float | None
    tail_gap: float | None
    rule: str | None
    unit: str

    def __repr__(self) -> str:
        gap = _shown(self.gap, self.gap_lower, self.gap_upper)
        mean = _shown(self.mean_coalescence, self.mean_lower, self.mean_upper)
        return f"{self.chain}: gap {gap}, mean T {mean}"


class Side:
    """The figures of one chain, for one site update if its step is a sweep."""

    def __init__(self, chain: Chain, risk: float, seed: int, work: float, workers: int) -> None:
        self.chain, self.is_simulated = chain, not has_quick_slem(chain)
        self.ticks = max(chain.updates_per_step, 1) if isinstance(chain, SiteChain) else 1
        if self.is_simulated:
            options = {"confidence": 1 - risk, "max_work": work}
            found = estimate_gap(chain, rng=seed, workers=workers, **options)  # type: ignore[arg-type]
            self.gap = self._per_tick(found.value, found.lower, found.upper)
        else:
            self.gap = self._gap_of(chain, workers)
        self.law: CoalescenceLaw | None = None
        self.mean: Interval | None = None
        self.tail: Interval | None = None
        self.rule: str | None = None
        try:
            try:
                self._solve(workers)
            except (TooLargeError, ConvergenceError):
                self._simulate(risk, seed, work / 3, workers)
        except (CoalescenceError, TooLargeError):
            return
        if is_monotone(chain):
            self.tail = self.gap
        elif self.law is not None and self.law.pair_chain.n_states <= limits.MAX_DENSE_STATES:
            self.tail = self._gap_of(self.law.pair_chain, workers)

    def _gap_of(self, chain: Chain, workers: int) -> Interval:
        found = best_slem(chain, workers, rtol=TIE / 4)
        return self._per_tick(found.gap, found.gap - found.error, found.gap + found.error)

    def _per_tick(self, *gaps: float) -> Interval:
        return Interval(
            *(-math.expm1(math.log1p(-max(x, 0)) / self.ticks) if x < 1 else 1.0 for x in gaps)
        )

    def _solve(self, workers: int) -> None:
        self.law = coalescence_law(self.chain, workers=workers)
        self.rule, self.mean = self.law.rule, Interval(*[self.law.mean * self.ticks] * 3)

    def _simulate(self, risk: float, seed: int, work: float, workers: int) -> None:
        runs = runs_of(self.chain, _MOST_RUNS)
        trial = Trial(runs, key_of(seed, _PURPOSE, 0), work, workers)
        self.rule, self.is_simulated = runs.name, True
        looks, outcome = trial.looks, trial.outcome
        if trial.has_coalesced:
            looks, outcome = trial.run(key_of(seed, _PURPOSE, 1), min(trial.affordable, _MOST_RUNS))
        times = np.minimum(outcome.times, looks[-1]) * self.ticks
        count, mean = len(times), float(times.mean())
        margin = float(stdtrit(count - 1, 1 - risk / 2) * times.std(ddof=1)) / math.sqrt(count)
        if not trial.has_coalesced:  # P(T ≥ cap) is at least risk^(1 / count)
            margin = mean * (1 - risk ** (1 / count))
        value = mean if np.isfinite(outcome.times).all() else math.inf
        self.mean = Interval(value, max(mean - margin, 0.0), value + margin)

    def figures(self, unit: str) -> Figures:
        """The plain numbers."""
        mean: Any = self.mean or (None, None, None)
        tail = self.tail.value if self.tail else None
        return Figures(
            repr(self.chain),
            1 - self.gap.value,
            *self.gap,
            mean[0],
            mean[1],
            mean[2],
            tail,
            self.rule,
            unit,
        )


def _shown(value: float | None, lower: float | None, upper: float | None) -> str:
    if value is None or lower is None or upper is None:
        return "unknown"
    if value == math.inf:
        return f"over {lower:.4g}"
    return (
        f"{value:.7g}"
        if upper - lower <= 1e-6 * value
        else f"{value:.4g} ({lower:.4g} to {upper:.4g})"
    )
