"""Random-scan chains of models: without a matrix where that is possible, else with one."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from sparsecftp import limits
from sparsecftp.chains import SiteChain
from sparsecftp.linalg.balance import Balance
from sparsecftp.linalg.bracket import Bracket, tightest
from sparsecftp.linalg.lanczos import Lanczos, Start, random_start
from sparsecftp.linalg.lowest import by_deflation, by_lanczos, most_steps
from sparsecftp.models import Model
from sparsecftp.models.listing import UNLISTED, all_log_weights
from sparsecftp.spectral.fibres import WIDEST_SPAN, Fibres
from sparsecftp.spectral.flips import FEWEST_SPINS, LARGEST_TOTAL_ODDS, Flips
from sparsecftp.spectral.modes import eigenfunction
from sparsecftp.spectral.reversible import Listed, Reversible

_ELIMINATED = 2**14  # the most states that elimination can take, when all sites are free to move
_ONE_CORE = 2**20  # up to here, passing vectors between caches costs more than threads gain


def site_spectrum(chain: SiteChain, rtol: float, workers: int) -> Reversible:
    """The solver for an irreducible chain that updates a random site."""
    model, n = chain.model, chain.n_states
    limits.require(n, limits.MAX_VECTOR_STATES, "states", UNLISTED)
    if n < 2**FEWEST_SPINS or n != chain.rule.q**model.n_free:
        return _listed(chain, rtol, workers)
    if (odds := _log_odds(model)) is not None:
        return _Spins(chain, *odds, rtol, workers if n > _ONE_CORE else 1)
    if np.ptp(log_weights := all_log_weights(model)) > WIDEST_SPAN:
        return _listed(chain, rtol, workers)
    matrix = partial(Fibres, log_weights, model.n_free, chain.rule, workers)
    return _MatrixFree(chain, matrix, rtol, workers)


def _listed(chain: SiteChain, rtol: float, workers: int) -> Listed:
    matrix, balance = chain.matrix, Balance(chain.log_weights)
    spectrum = Listed(matrix, balance, chain.period, rtol, workers, expander=True)
    spectrum.floor = max(spectrum.floor, _floor(chain))
    return spectrum


def _floor(chain: SiteChain) -> float:
    """A bound on λ_min. A heat bath is a mean of projections, and has no negative eigenvalue."""
    return 2 * chain.rule.laziness - 1 if chain.rule.metropolis else 0.0


class _MatrixFree(Reversible):
    """A chain on all q^n configurations."""

    def __init__(
        self, chain: SiteChain, build: Callable[[], Flips | Fibres], rtol: float, workers: int
    ) -> None:
        super().__init__(rtol, workers)
        self._chain, self._build, self.floor = chain, build, _floor(chain)

    @cached_property
    def _whole(self) -> Flips | Fibres:
        return self._build()

    def _problem(self) -> tuple[Flips | Fibres, Start]:
        """A matrix and a start that hold the eigenvector of λ₂."""
        return self._whole, random_start()

    def _gap(self) -> Bracket:
        if self._chain.period == 2:
            return Bracket(0, 0, 0, "structure", self._parity)
        return super()._gap()

    def _parity(self) -> np.ndarray:
        return 1.0 - 2 * (np.bitwise_count(np.arange(self._chain.n_states, dtype=np.uint32)) % 2)

    def _second(self) -> Bracket:
        matrix, start = self._problem()
        small = self._chain.n_states <= limits.MAX_DENSE_STATES
        steps = 1000 if small else most_steps(matrix)
        found = by_lanczos(Lanczos(matrix, start, self.workers), matrix, self.rtol, steps)
        if not found.meets(self.rtol) and not small:
            found = tightest(found, by_deflation(matrix, self.rtol, self.workers, steps))
        return self._or_listed(found, matrix, found.meets(self.rtol), lambda listed: listed.second)

    def _last(self, rival: float) -> Bracket:
        if not self._chain.rule.metropolis:  # every update kills Π_v g(s_v) / π(s) if Σ g = 0
            return Bracket(1, 1, 1, "structure")
        found = self._last_by_lanczos(self._whole, rival, most_steps(self._whole))
        settled = self._settles(found, rival)
        return self._or_listed(found, self._whole, settled, lambda listed: listed._last(rival))

    def _or_listed(
        self,
        found: Bracket,
        matrix: Flips | Fibres,
        settled: bool,
        ask: Callable[[Listed], Bracket],
    ) -> Bracket:
        if not settled and self._chain.n_states <= _ELIMINATED:
            return ask(_listed(self._chain, self.rtol, self.workers))
        doubted = found.widened(matrix.blur * abs(found.value))
        return replace(doubted, vector=lambda: _as_function(matrix, found.vector()))

    @property
    def known(self) -> dict[str, float | None]:
        return super().known | ({} if self._chain.rule.metropolis else {"lambda_min": 0.0})


class _Spins(_MatrixFree):
    """Two-valued spins. If they are monotone, the magnetisation is a start that cannot miss."""

    def __init__(
        self, chain: SiteChain, coupling: np.ndarray, field: np.ndarray, rtol: float, workers: int
    ) -> None:
        self._flips = partial(Flips, coupling, field, chain.rule, workers)
        self._top, self._symmetric = _top_state(coupling), not field.any()
        super().__init__(chain, partial(self._flips, odd=False), rtol, workers)

    def _problem(self) -> tuple[Flips | Fibres, Start]:
        if self._top is None:
            return super()._problem()
        # An increasing eigenfunction has an odd part, which is one too if there is no field.
        flips = self._flips(odd=True) if self._symmetric else self._whole
        assert isinstance(flips, Flips)
        by_order, by_chance = flips.magnetisation(self._top), random_start()
        better = (
            by_order.overlap * math.sqrt(flips.n) > by_chance.overlap * self._chain.model.n_free
        )
        return flips, by_order if better else by_chance


def _as_function(matrix: Flips | Fibres, x: np.ndarray) -> np.ndarray:
    if not len(x):
        return x
    root, rate = matrix.root, float(x @ matrix.times(x))
    drift = lambda f: matrix.times(f * root) / root  # noqa: E731
    f = eigenfunction(x, np.log(root), matrix.diagonal, rate, drift, matrix.cost)
    return matrix.unfolded(f) if isinstance(matrix, Flips) else f


def _log_odds(model: Model) -> tuple[np.ndarray, np.ndarray] | None:
    """The couplings and fields that `Flips` takes, if it can take the model."""
    if model.pairwise is None or (binary := model.pairwise.binary) is None:
        return None
    # The first site is the highest bit, since states are in lexicographic order.
    weights = binary.adjacency.toarray()[::-1, ::-1]
    coupling = np.multiply(weights, binary.scale, out=np.zeros_like(weights), where=weights != 0)
    field = binary.bias[::-1] + coupling.sum(axis=1) / 2
    if abs(field).sum() + abs(coupling).sum() / 2 > LARGEST_TOTAL_ODDS:
        return None
    field[abs(field) <= 2.0**-51 * abs(coupling).sum(axis=1)] = 0  # only rounding
    return coupling, field


def _top_state(coupling: np.ndarray) -> int | None:
    """A state that satisfies every coupling, if there is one. The chain is then monotone."""
    signs = np.zeros(len(coupling))
    while not signs.all():
        pulls = np.where(signs == 0, (coupling * signs).T, 0)  # on each spin that is still unset
        source, spin = np.unravel_index(abs(pulls).argmax(), pulls.shape)
        if pulls[source, spin]:
            signs[spin] = np.sign(pulls[source, spin])
        else:
            signs[abs(signs).argmin()] = 1
    if (coupling * np.outer(signs, signs) < 0).any():
        return None
    return sum(1 << bit for bit in np.flatnonzero(signs > 0).tolist())
