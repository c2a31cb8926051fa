"""Irreducible reversible chains, through L = I − R^½ P R^-½.

The gap is the lesser of 1 − λ₂, the least non-zero eigenvalue of L, and 1 + λ_min, the distance
of its greatest from 2.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from sparsecftp.chains.base import TINY
from sparsecftp.chains.structure import phases
from sparsecftp.errors import ConvergenceError
from sparsecftp.graph.intake import canonical
from sparsecftp.linalg.balance import Balance, without_diagonal
from sparsecftp.linalg.bracket import EPS, Bracket, least, tightest
from sparsecftp.linalg.lanczos import Lanczos, Symmetric, random_start
from sparsecftp.linalg.laplacian import Laplacian
from sparsecftp.linalg.lobpcg import by_multigrid
from sparsecftp.linalg.lowest import both_ends, by_deflation, by_elimination, by_lanczos, most_steps
from sparsecftp.spectral.modes import eigenfunction
from sparsecftp.spectral.spectrum import Spectrum

_DENSE = 200
_FIRST_STEPS = 600
_SMALL = 1e-3  # above this fraction of the norm, an eigenvalue gains little from multigrid
_WIDEST_SPAN = 600  # of log π, for multigrid


class Reversible(Spectrum):
    """The two ends of the spectrum, of which the lower is looked at only as far as it matters.

    Attributes
    ----------
    floor
        A lower bound on λ_min that costs nothing.
    """

    floor = -1.0

    @cached_property
    def second(self) -> Bracket:
        """1 − λ₂."""
        return self._second()

    @abstractmethod
    def _second(self) -> Bracket: ...

    @abstractmethod
    def _last(self, rival: float) -> Bracket:
        """1 + λ_min, to `rtol`, or only until it is seen to be above `rival`."""

    def _gap(self) -> Bracket:
        if 1 + self.floor >= min(self.second.upper, 1) or not self.second.meets(1):
            return self.second
        return least(self.second, self._last(self.second.upper))

    @property
    def lambda_2(self) -> float:
        return 1 - self._certain(self.second, "lambda_2")

    @property
    def lambda_min(self) -> float:
        return self._certain(self._last(math.inf), "lambda_min") - 1

    @property
    def known(self) -> dict[str, float | None]:
        return {"lambda_2": 1 - self.second.value} if "second" in vars(self) else {}

    def _certain(self, found: Bracket, name: str) -> float:
        if not found.error <= 2 * self.rtol:
            raise ConvergenceError(f"{name} is known only to ±{found.error:.2g}; raise rtol")
        return float(found.value)

    def _last_by_lanczos(self, matrix: Symmetric, rival: float, steps: int) -> Bracket:
        run = Lanczos(matrix, random_start(), self.workers)
        for _ in run.checkpoints(steps):
            found = run.highest().taken_from(2).widened(EPS)
            found = replace(found, lower=max(found.lower, min(1 + self.floor - EPS, found.value)))
            if self._settles(found, rival) or found.error < 2 * (found.upper - found.value):
                break
        return found

    def _settles(self, last: Bracket, rival: float) -> bool:
        if rival == math.inf:  # λ_min is wanted for itself, so to an absolute error
            return last.error <= self.rtol
        return last.lower >= rival or last.meets(self.rtol)


class Listed(Reversible):
    """A chain whose matrix is at hand."""

    def __init__(
        self,
        matrix: sparse.csr_array,
        balance: Balance,
        period: int,
        rtol: float,
        workers: int,
        *,
        expander: bool = False,
    ) -> None:
        super().__init__(rtol, workers)
        self._matrix, self._balance, self._period = matrix, balance, period
        self._expander, self._stays = expander, matrix.diagonal()
        self.floor = 2 * float(self._stays.min()) - 1  # by Gershgorin

    @cached_property
    def _laplacian(self) -> Laplacian:
        return Laplacian(self._matrix, self._balance.log_weights)

    @cached_property
    def _ends(self) -> tuple[Bracket, Bracket] | None:
        return direct_ends(self._laplacian)

    def _gap(self) -> Bracket:
        if self._period == 2:
            return Bracket(0, 0, 0, "structure", lambda: 1.0 - 2 * phases(self._matrix, 2))
        return super()._gap()

    def _second(self) -> Bracket:
        laplacian = self._laplacian
        found = None if self._ends is None else self._ends[0]
        if found is None or not found.meets(self.rtol / 100):
            found = lowest(laplacian, self.rtol, self.workers, expander=self._expander, seed=found)
        return as_rate(found, laplacian, self._balance)

    def _last(self, rival: float) -> Bracket:
        if self._period == 2:
            return self.gap
        laplacian, alone = self._laplacian, rival == math.inf
        if self._ends is not None:
            found = self._ends[1].taken_from(2).widened(EPS)
        elif alone and (found_by_sides := self._last_of_two_sides()) is not None:
            return found_by_sides
        else:
            found = self._last_by_lanczos(laplacian, rival, most_steps(laplacian) if alone else 100)
        if not self._settles(found, rival) and not alone:
            return self._gap_of_cover()
        return as_rate(found, laplacian, self._balance, last=True)

    def _last_of_two_sides(self) -> Bracket | None:
        """If all moves cross between two sides, a change of sign on one makes I + P a Laplacian."""
        moves = without_diagonal(self._matrix)
        side = phases(moves, 2)
        if (np.repeat(side, np.diff(moves.indptr)) == side[moves.indices]).any():
            return None
        exits, rest = 2 * (self._stays - self._stays.min()), 2 * self._stays.min()
        if not exits.max() > 4 * EPS:
            return Bracket(rest, rest, rest + 4 * EPS, "structure")
        found = lowest(Laplacian(moves, self._balance.log_weights, exits), self.rtol, self.workers)
        return found.taken_from(0).taken_from(rest)

    def _gap_of_cover(self) -> Bracket:
        """With a parity that flips at every step, the chain has the eigenvalues λ and −λ."""
        rates = canonical(
            sparse.block_array([[None, self._matrix], [self._matrix, None]], format="csr")
        )
        cover = Laplacian(rates, np.tile(self._balance.log_weights, 2))
        found = lowest(cover, self.rtol, self.workers, expander=self._expander)
        found = as_rate(found, cover, self._balance)

        def vector() -> np.ndarray:
            even, odd = found.vector().reshape(2, -1)
            return max(
                even + odd, even - odd, key=lambda f: np.linalg.norm(f * cover.root[: len(f)])
            )

        return replace(found, vector=vector)


def direct_ends(laplacian: Laplacian) -> tuple[Bracket, Bracket] | None:
    """Both ends of the spectrum, if the matrix is small or its graph is a path."""
    if laplacian.n <= _DENSE:
        return both_ends(laplacian, tridiagonal=False)
    if laplacian.rates.nnz < 3 * laplacian.n and laplacian.band.width <= 2:
        return both_ends(laplacian, tridiagonal=True)
    return None


def lowest(
    laplacian: Laplacian,
    rtol: float,
    workers: int,
    *,
    expander: bool = False,
    seed: Bracket | None = None,
) -> Bracket:
    """The least eigenvalue, from the first solver that certifies it. `seed` is one found before."""
    best = seed
    for found in _attempts(laplacian, rtol, workers, expander, seed):
        best = found if best is None or found.meets(rtol) else tightest(best, found)
        if best.meets(rtol):
            break
    assert best is not None
    return best


def _attempts(
    laplacian: Laplacian, rtol: float, workers: int, expander: bool, seed: Bracket | None
) -> Iterator[Bracket]:
    """The solvers in the order in which they are likely to be quick."""
    if seed is not None and seed.meets(rtol) and seed.method == "bisection":
        yield seed
    cost = laplacian.cost
    if seed is not None or (not expander and laplacian.band.work <= 150 * cost):
        yield by_elimination(laplacian, rtol)
    graded = np.ptp(laplacian.log_weights) > _WIDEST_SPAN
    mesh = not expander and laplacian.band.width**2 < 4 * laplacian.rates.nnz
    if mesh and not graded:
        yield by_multigrid(laplacian, rtol)
    run = Lanczos(laplacian, random_start(), workers)
    yield (found := by_lanczos(run, laplacian, rtol, _FIRST_STEPS))
    hidden = found.upper - found.value > rtol * found.value  # by rounding, so more steps are futile
    if not hidden and found.value > _SMALL * laplacian.norm:
        yield by_lanczos(run, laplacian, rtol, 10 * _FIRST_STEPS)
    cheap = laplacian.band.affordable and laplacian.band.work <= 5000 * cost
    if not (hidden or mesh or graded or cheap):
        yield by_multigrid(laplacian, rtol)
    if hidden and not (cheap or mesh):
        yield by_deflation(laplacian, rtol, workers, 2 * _FIRST_STEPS)
    # Elimination seldom fails, so iteration gets only a part of the time that it would take.
    band, steps = laplacian.core.band, most_steps(laplacian)
    if band.affordable:
        steps = min(steps, int(band.work / (32 * cost)))
    if not hidden and steps > _FIRST_STEPS:
        yield by_lanczos(run, laplacian, rtol, steps)
    if not band.affordable:
        yield by_deflation(laplacian, rtol, workers, steps)
        return
    yield by_elimination(laplacian, rtol)
    yield by_deflation(laplacian, rtol, workers, 10 * _FIRST_STEPS)


def as_rate(
    found: Bracket, laplacian: Laplacian, balance: Balance, *, last: bool = False
) -> Bracket:
    """An eigenvalue of L as one of the chain: with the doubt in P itself, and a vector of P."""
    log_weights = laplacian.log_weights
    relative = balance.mismatch + EPS * (8 + 2 * float(abs(log_weights).max()))
    underflow = laplacian.n * TINY * math.exp(min(float(np.ptp(log_weights)), 708) / 2)
    rate = 2 - found.value if last else found.value
    skew = 0 if found.method == "elimination" else balance.mismatch**2 * laplacian.norm
    doubted = found.widened(relative * abs(found.value) + underflow + skew)
    return replace(doubted, vector=lambda: _as_function(laplacian, found.vector(), rate))


def _as_function(laplacian: Laplacian, x: np.ndarray, rate: float) -> np.ndarray:
    moves, diagonal = without_diagonal(laplacian.rates), laplacian.diagonal
    if laplacian.null is not None and len(x):
        x = x - laplacian.null * (laplacian.null @ x)
    drift = lambda f: diagonal * f - moves @ f  # noqa: E731
    return eigenfunction(x, laplacian.log_weights / 2, diagonal, rate, drift, 4 * laplacian.cost)
