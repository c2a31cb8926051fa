"""What is found out about one chain, for its gap, its mixing time and its comparison to share."""

from functools import cached_property
from typing import NamedTuple

from sparsecftp import checks, limits
from sparsecftp.chains import ProductChain, SiteChain
from sparsecftp.chains.base import Chain, require_chain
from sparsecftp.convergence.evidence.influence import gap_by_influence
from sparsecftp.convergence.evidence.rayleigh import Ratio, gap_by_rayleigh
from sparsecftp.convergence.evidence.trial import MOST_RUNS, Trial
from sparsecftp.convergence.listed import best_slem, has_at_most, has_quick_slem
from sparsecftp.convergence.runs import runs_of
from sparsecftp.errors import CoalescenceError
from sparsecftp.rng import Seed, seed_of
from sparsecftp.spectral import Slem
from sparsecftp.threads import worker_count

_SHARE_FOR_DRAWS = 0.3  # of the work; forward runs have the rest


class Effort(NamedTuple):
    """The options of a function that may simulate."""

    confidence: float
    seed: int
    work: float
    workers: int

    @classmethod
    def checked(
        cls, confidence: float, rng: Seed, max_work: float | None, workers: int | None
    ) -> "Effort":
        """From what the user gave."""
        work = limits.DEFAULT_GAP_WORK if max_work is None else checks.real(max_work, "max_work", 0)
        confidence = checks.proper_fraction(confidence, "confidence")
        return cls(confidence, seed_of(rng), work, worker_count(workers))

    @property
    def risk(self) -> float:
        """The chance that an interval is wrong."""
        return 1 - self.confidence

    def for_each_of(self, count: int) -> "Effort":
        """The effort for one of `count` intervals that must all hold."""
        return self._replace(confidence=1 - self.risk / count)


class Evidence:
    """Each part is made when it is first needed, and does not depend on which others were."""

    def __init__(self, chain: Chain, effort: Effort, *, may_list: bool = True) -> None:
        self.chain, self.effort, self._may_list = require_chain(chain), effort, may_list

    @cached_property
    def is_listed(self) -> bool:
        """Whether the gap is to be solved for, and not simulated."""
        return has_at_most(self.chain, 1) or (self._may_list and has_quick_slem(self.chain))

    @cached_property
    def slem(self) -> Slem:
        """The solved gap."""
        return best_slem(self.chain, self.effort.workers)

    @cached_property
    def factors(self) -> list["Evidence"]:
        """That of each distinct factor of a product. Any other chain has none."""
        chains = dict.fromkeys(self.chain.factors if isinstance(self.chain, ProductChain) else ())
        return [
            Evidence(chain, self.effort.for_each_of(len(chains)), may_list=self._may_list)
            for chain in chains
        ]

    @property
    def random_scan(self) -> SiteChain | None:
        """The chain, if it updates one random site of a model."""
        chain = self.chain
        return chain if isinstance(chain, SiteChain) and chain.scan == "random" else None

    @cached_property
    def floor(self) -> float:
        """A lower bound on the gap that takes no risk."""
        return gap_by_influence(self.chain)

    @cached_property
    def ratio(self) -> Ratio:
        """An upper bound on the gap. It takes half the risk of a random scan, and else none."""
        if self.random_scan is None:
            return Ratio(None, 1.0, 0)
        _, seed, work, workers = self.effort
        risk = self.effort.risk / 2
        return gap_by_rayleigh(self.random_scan, seed, risk, _SHARE_FOR_DRAWS * work, workers)

    @property
    def risk_for_runs(self) -> float:
        """The risk that `ratio` leaves."""
        return self.effort.risk / (1 if self.random_scan is None else 2)

    @cached_property
    def trial(self) -> Trial | None:
        """The forward runs, if the chain has a coupling."""
        try:
            runs = runs_of(self.chain, MOST_RUNS if self._may_list else 1)
        except CoalescenceError:
            return None
        _, seed, work, workers = self.effort
        return Trial(runs, seed, (1 - _SHARE_FOR_DRAWS) * work, workers)
