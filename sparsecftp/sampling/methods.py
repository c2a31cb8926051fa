"""The methods as candidates for a model. Each is set up only when it is the most promising."""

from collections.abc import Callable
from typing import Any, Protocol

from sparsecftp.errors import CoalescenceError, TooLargeError
from sparsecftp.models import Model, RandomCluster
from sparsecftp.models.enumeration import setup_work
from sparsecftp.models.pairwise import Pairwise
from sparsecftp.sampling.cluster import WORK_PER_EDGE, Clusters, ClusterSpins
from sparsecftp.sampling.cluster.bonds import Bonds
from sparsecftp.sampling.coloring import coloring_coupling, is_coloring
from sparsecftp.sampling.coupling import Costs, Coupling, Unsuitable
from sparsecftp.sampling.driver import Sampler
from sparsecftp.sampling.parts import by_enumeration
from sparsecftp.sampling.pilot import Pilot
from sparsecftp.sampling.race import ValueRace
from sparsecftp.sampling.two_bound import TwoBounds

# The set-up of a table is charged as if spread over this many draws.
_TYPICAL_SIZE = 100_000

Law = Model | Pairwise


class Candidate(Protocol):
    """A method on trial. `failure` says why it has dropped out, if it has."""

    method: str
    accepted: bool
    failure: Exception | None

    def cost(self) -> float:
        """The work of a draw once accepted, and until then a hopeful guess at it."""

    def pursue(self) -> None:
        """Find out a little more."""

    def sampler(self) -> Sampler: ...


class ByCoupling:
    """A coupling, which a pilot tries. `least_cost` is known before it is built."""

    def __init__(
        self,
        method: str,
        build: Callable[[], Any],
        least_cost: float,
        max_work: float | None,
        step: Costs | None = None,
    ) -> None:
        self.method, self._build, self._max_work, self._step = method, build, max_work, step
        self.accepted, self._cost = False, least_cost
        self.failure: Exception | None = None
        self.pilot: Pilot | None = None

    def cost(self) -> float:
        return self._cost

    def steps_needed(self) -> float:
        """The horizon, or so far a hopeful guess at it."""
        return 0 if self.pilot is None else self.pilot.steps_needed()

    def pursue(self) -> None:
        if self.pilot is None:
            try:
                coupling = self._build()
            except Unsuitable as reason:
                self.failure = reason
                return
            self.pilot = Pilot(self.method, coupling, self._step or coupling.costs, self._max_work)
        elif not self.pilot.is_over:
            self.pilot.extend()
        self.accepted, self._cost = self.pilot.accepted, self.pilot.cost()
        if self.pilot.is_over and not self.accepted:
            self.failure = CoalescenceError(self.pilot.failure())

    def sampler(self) -> Sampler:
        assert self.pilot is not None
        return self.pilot.sampler()


class ByEnumeration:
    """Enumeration, whose cost follows from the sizes of the components."""

    method = "enumerate"

    def __init__(self, law: Law, impossible: str) -> None:
        self._law, self._impossible = law, impossible
        self.accepted, self._cost = False, 20.0 + 4 * size_of(law)
        self.failure: Exception | None = None

    def cost(self) -> float:
        return self._cost

    def pursue(self) -> None:
        try:
            work = setup_work(self._law)
        except TooLargeError as error:
            self.failure = error
        else:  # a large table also makes each draw dearer
            self.accepted, self._cost = True, self._cost + work / _TYPICAL_SIZE + work**0.5 / 40

    def sampler(self) -> Sampler:
        return by_enumeration(self._law, self._impossible)


def candidate(method: str, law: Law, impossible: str, max_work: float | None) -> Candidate:
    """The candidate that is called `method`."""
    if method == "enumerate":
        return ByEnumeration(law, impossible)
    if method == "spin":
        return ByCoupling(method, lambda: spin_coupling(law), 0, max_work)
    edges = law.adjacency.nnz / 2 if isinstance(law, Pairwise) else size_of(law)
    return ByCoupling(method, lambda: _cluster_coupling(law), 2 * WORK_PER_EDGE * edges, max_work)


def size_of(law: Law) -> int:
    """The number of free sites."""
    return law.n if isinstance(law, Pairwise) else law.n_free


def spin_coupling(law: Law) -> Coupling:
    """The single-site bounding chain that suits `law` best."""
    if not isinstance(law, Pairwise):
        raise Unsuitable(f"a {type(law).__name__} has no single-site bounding chain")
    if law.binary is not None:
        return TwoBounds(law.binary)
    return coloring_coupling(law) if is_coloring(law) else ValueRace(law)


def _cluster_coupling(law: Law) -> Clusters:
    if isinstance(law, RandomCluster):
        return Clusters(Bonds(len(law.graph), law.tails, law.heads, law.p, law.q))
    if not isinstance(law, Pairwise):
        raise Unsuitable(f"a {type(law).__name__} has no clusters")
    return ClusterSpins(law)
