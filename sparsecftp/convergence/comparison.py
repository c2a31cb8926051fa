"""`compare`: which of two chains for one law is the faster, by four measures."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from sparsecftp import checks, limits
from sparsecftp.chains import SiteChain
from sparsecftp.chains.base import Chain, require_chain
from sparsecftp.convergence.gap import estimate_gap
from sparsecftp.convergence.gap.decay import Trial
from sparsecftp.convergence.law import CoalescenceLaw, coalescence_law
from sparsecftp.convergence.listed import best_slem, has_quick_slem
from sparsecftp.convergence.order import is_monotone
from sparsecftp.convergence.peskun import by_peskun, matched
from sparsecftp.convergence.results import Result, proper_fraction
from sparsecftp.convergence.runs import runs_of
from sparsecftp.errors import CoalescenceError, ConvergenceError, TooLargeError
from sparsecftp.rng import Seed, key_of, seed_of
from sparsecftp.threads import worker_count

_PURPOSE = 53
_TIE = 1e-8
_MOST_RUNS = 2**15


class _Figure(NamedTuple):
    value: float
    lower: float
    upper: float

    @property
    def is_exact(self) -> bool:
        return self.upper - self.lower <= _TIE * self.value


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


@dataclass(frozen=True, repr=False)
class Comparison(Result):
    """What `compare` gives. A verdict is "first", "second", "tie", or `None` if it can't be told.

    Attributes
    ----------
    by_slem
        The chain with the smaller SLEM.
    by_mean_coalescence
        The chain with the smaller E[T].
    by_coalescence_tail
        The chain with the smaller P(T > t) at all large t.
    by_peskun
        The chain whose every move is at least as likely, so whose averages vary less.
    first, second
        The `Figures` behind the verdicts.
    confidence
        That of each simulated verdict; 1 if none is simulated.
    summary
        The verdicts in words.
    unit
        What the figures count. Sweeps are converted to site updates.
    """

    by_slem: str | None
    by_mean_coalescence: str | None
    by_coalescence_tail: str | None
    by_peskun: str | None
    first: Figures
    second: Figures
    confidence: float
    summary: str
    unit: str

    def __repr__(self) -> str:
        chance = f", confidence={self.confidence:g}" if self.confidence < 1 else ""
        return (
            f"Comparison(unit={self.unit!r}{chance})\n"
            f"first   {self.first}\nsecond  {self.second}\n{self.summary}"
        )


class _Side:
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
        self.mean: _Figure | None = None
        self.tail: _Figure | None = None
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

    def _gap_of(self, chain: Chain, workers: int) -> _Figure:
        found = best_slem(chain, workers, rtol=_TIE / 4)
        return self._per_tick(found.gap, found.gap - found.error, found.gap + found.error)

    def _per_tick(self, *gaps: float) -> _Figure:
        return _Figure(
            *(-math.expm1(math.log1p(-max(x, 0)) / self.ticks) if x < 1 else 1.0 for x in gaps)
        )

    def _solve(self, workers: int) -> None:
        self.law = coalescence_law(self.chain, workers=workers)
        self.rule, self.mean = self.law.rule, _Figure(*[self.law.mean * self.ticks] * 3)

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
        self.mean = _Figure(value, max(mean - margin, 0.0), value + margin)

    def figures(self, unit: str) -> Figures:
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


def compare(
    first: Chain,
    second: Chain,
    *,
    confidence: float = 0.95,
    rng: Seed = None,
    max_work: float | None = None,
    workers: int | None = None,
) -> Comparison:
    """Order two chains for one law by SLEM, by mean T, by the tail of T, and by Peskun.

    The smaller SLEM gives the lighter tail of T if both chains are monotone, but need not give
    the smaller mean. Figures are exact where the states can be listed, and else simulated.

    Parameters
    ----------
    first, second
        States are matched by label if both chains have the same labels, and else by position.
    confidence, rng, max_work, workers
        As in `estimate_gap`, for figures that are simulated.

    Raises
    ------
    InputError
        If the stationary laws differ.

    Examples
    --------
    >>> from sparsecftp import Ising, gibbs, lattice, metropolis
    >>> model = Ising(lattice(4), beta=0.5)
    >>> compare(gibbs(model), metropolis(model, laziness=0.5)).by_mean_coalescence
    'first'
    """
    where = matched(require_chain(first), require_chain(second))
    confidence, seed = proper_fraction(confidence, "confidence"), seed_of(rng)
    work = limits.DEFAULT_GAP_WORK if max_work is None else checks.real(max_work, "max_work", 0)
    workers = worker_count(workers)
    a, b = (_Side(chain, (1 - confidence) / 2, seed, work, workers) for chain in (first, second))
    peskun, slem = by_peskun(first, second, where), _larger(a.gap, b.gap)
    if slem is None and all(map(_has_no_negative_eigenvalue, (first, second))):
        slem = peskun  # it orders all the eigenvalues
    mean = _larger(b.mean, a.mean)
    tail = slem if a.tail is a.gap and b.tail is b.gap else _larger(a.tail, b.tail)
    if tail == "tie":
        tail = _by_late_survival(a, b)
    units = {"site update" if chain.unit == "sweep" else chain.unit for chain in (first, second)}
    unit = units.pop() if len(units) == 1 else "step"
    summary = _summary(slem, mean, tail, peskun)
    for name, side in (("first", a), ("second", b)):
        summary += "" if side.rule else f" The {name} has no coupling that coalesces."
    confidence = confidence if a.is_simulated or b.is_simulated else 1.0
    sides = a.figures(unit), b.figures(unit)
    return Comparison(slem, mean, tail, peskun, *sides, confidence, summary, unit)


def _larger(first: _Figure | None, second: _Figure | None) -> str | None:
    if first is None or second is None:
        return None
    if first.lower > second.upper * (1 + _TIE):
        return "first"
    if second.lower > first.upper * (1 + _TIE):
        return "second"
    return "tie" if first.is_exact and second.is_exact else None


def _has_no_negative_eigenvalue(chain: Chain) -> bool:
    if not isinstance(chain, SiteChain) or chain.scan != "random":
        return False
    return not chain.rule.metropolis or chain.rule.laziness >= 0.5


def _by_late_survival(a: _Side, b: _Side) -> str | None:
    """Where two tails decay at one rate, the factors in front of them decide."""
    if a.law is None or b.law is None or a.tail is None or a.ticks != b.ticks:
        return None
    gap, verdicts = a.tail.value * a.ticks, set()
    late = math.ceil(max(a.law.mean, b.law.mean) + 20 / gap)
    times = np.array([late, late + 1, 2 * late], float)
    if gap == 1:  # both are bounded, so what counts is which ends first
        return _larger(*(_Figure(*[side.quantile(1)] * 3) for side in (b.law, a.law)))
    try:
        for mine, theirs in zip(a.law.survival(times), b.law.survival(times), strict=True):
            verdicts.add(_larger(_Figure(*[theirs] * 3), _Figure(*[mine] * 3)))
    except ConvergenceError:
        return None
    return verdicts.pop() if len(verdicts) == 1 else None


def _summary(*verdicts: str | None) -> str:
    measures = "SLEM", "mean coalescence time", "the tail of T", "Peskun's order"

    def by(verdict: str | None) -> str:
        names = [name for name, x in zip(measures, verdicts, strict=True) if x == verdict]
        return " and ".join([", ".join(names[:-1]), names[-1]] if len(names) > 1 else names)

    if by("first") and by("second"):
        text = [
            f"The orderings disagree: the first is faster by {by('first')}, "
            f"but the second by {by('second')}."
        ]
    else:
        text = [f"The {x} is faster by {by(x)}." for x in ("first", "second") if by(x)]
    text += [f"They tie by {by('tie')}."] * bool(by("tie"))
    return " ".join(text + [f"There is no verdict by {by(None)}."] * bool(by(None)))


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
