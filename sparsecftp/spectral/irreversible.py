"""Irreducible aperiodic chains that are not reversible.

Solvers see S = R^½ P R^-½ with √π projected out. It has the other eigenvalues of P, and is a
contraction, so it is usually much nearer to normal than P is.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from functools import cached_property, partial

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from sparsecftp import limits
from sparsecftp.chains import Chain, MarkovChain, SweepChain
from sparsecftp.chains.base import linear_operator
from sparsecftp.chains.structure import merge_equal_rows
from sparsecftp.linalg.balance import with_entries
from sparsecftp.linalg.bracket import EPS, Bracket, around, tightest
from sparsecftp.linalg.elimination import Band, Elimination
from sparsecftp.linalg.nonsymmetric import (
    Deflated,
    Operator,
    Outer,
    Score,
    arnoldi_outer,
    balanced,
    dense_outer,
)
from sparsecftp.spectral.modes import completed, is_trusted
from sparsecftp.spectral.spectrum import Spectrum

_DENSE = 150
_LEAST_LOG = -650  # of a probability that can be scaled by

# Eigenvalues of the inverse that are this much smaller than its largest may be only rounding.
_RESOLUTION = 1e-6


class Irreversible(Spectrum):
    """Dense QR or Arnoldi; and for eigenvalues very near 1, the same on an accurate inverse."""

    obstacle = (
        "the chain is not reversible, and its outer eigenvalues are crowded or ill-conditioned"
    )

    def __init__(self, chain: Chain, rtol: float, workers: int) -> None:
        super().__init__(rtol, workers)
        self._chain, self._merged = chain, None
        if not isinstance(chain, SweepChain) or chain.n_states <= _DENSE:
            matrix, self._merged = merge_equal_rows(chain.matrix)
            self._chain = chain if self._merged is None else MarkovChain(matrix)
        self._n = self._chain.n_states
        self._has_matrix = not isinstance(chain, SweepChain) or self._n <= limits.MAX_DENSE_STATES

    def _gap(self) -> Bracket:
        if self._n == 1:
            return Bracket(1, 1, 1, "structure", lambda: np.zeros(1)[self._merged])
        best = Bracket(0.5, 0, 1, "arnoldi")
        for found in self._attempts():
            if (best := tightest(best, found)).meets(self.rtol):
                break
        return best

    def _attempts(self) -> Iterator[Bracket]:
        """The solvers in the order in which they are likely to be quick."""
        small = self._n <= limits.MAX_DENSE_STATES
        if self._n > _DENSE and self._narrow:
            yield self._near_one(None, dense=False)
        lopsided = self._chain.log_stationary.min() < _LEAST_LOG
        if small and lopsided:
            yield self._by_balancing()
        if self._n > _DENSE:
            yield from self._by_deflation(dense=False)
        if small:
            yield from self._by_deflation(dense=True)
        if small and not lopsided:
            yield self._by_balancing()

    def _by_deflation(self, dense: bool) -> Iterator[Bracket]:
        """The gap from S itself; and then, if rounding hides it, from an inverse."""
        if (outer := self._solve(self._deflated, _shortfall, dense)) is None:
            return
        yield (found := self._bracket(outer, "dense" if dense else "arnoldi", 8 * EPS))
        if found.error < 1e-9 and self._has_matrix:
            turn = _common_period(outer, self._n)
            yield self._near_one(outer, dense) if turn == 1 else self._by_power(turn, found)

    def _by_balancing(self) -> Bracket:
        """Under a strong drift, as in a long queue, S is far from normal or √π underflows."""
        array, log_scale = balanced(self._chain.matrix)
        outer = dense_outer(array, _shortfall_of_the_rest)
        mode = partial(self._mode, outer, log_scale)
        return around(outer.score, outer.error + 8 * EPS, "dense", mode)

    @cached_property
    def _band(self) -> Band:
        return Band(self._chain.matrix, symmetric=False)

    @property
    def _narrow(self) -> bool:
        """Whether elimination is cheap, and staying keeps the eigenvalues near 1 the outermost."""
        if isinstance(self._chain, SweepChain) or not self._chain.matrix.diagonal().min() > 0:
            return False
        band, entries = self._band, self._chain.matrix.nnz
        return band.affordable and 16 * band.width <= self._n and band.work <= 2e4 * entries

    @cached_property
    def _root(self) -> np.ndarray:
        """√π. Where π underflows, any positive scale keeps the eigenvalues."""
        return np.exp(np.maximum(self._chain.log_stationary, _LEAST_LOG) / 2)

    @cached_property
    def _deflated(self) -> Operator:
        if isinstance(self._chain, SweepChain):
            return self._scaled(self._chain.operator.dot, self._chain.operator.H.dot)
        matrix, root = self._chain.matrix, self._root
        ratios = np.repeat(root, np.diff(matrix.indptr)) / root[matrix.indices]
        scaled = with_entries(matrix, matrix.data * ratios)
        if matrix.nnz <= self._n**2 / 16:
            return Deflated(scaled, root)
        array = scaled.toarray()  # its powers are cheap to form
        return array - np.outer(root, root @ array)

    def _scaled(self, right: Score, left: Score) -> LinearOperator:
        """R^½ A R^-½ away from √π, for the A with these products."""
        root = self._root[:, None]

        def apply(product: Score, scale: np.ndarray, x: np.ndarray) -> np.ndarray:
            x = x.reshape(self._n, -1)
            y = scale * product((x - root * (root.T @ x)) / scale)
            return y - root * (root.T @ y)

        inverse = 1 / root
        return linear_operator(
            self._n, lambda x: apply(right, root, x), lambda x: apply(left, inverse, x)
        )

    def _solve(self, operator: Operator, score: Score, dense: bool) -> Outer | None:
        if dense:
            return dense_outer(operator @ np.eye(self._n), score)
        allowance = self._n**3 if self._n <= limits.MAX_DENSE_STATES else limits.MAX_SOLVER_WORK
        return arnoldi_outer(operator, score, int(allowance / (40 * self._n)))

    def _bracket(self, outer: Outer, method: str, rounding: float) -> Bracket:
        mode = partial(self._mode, outer, np.log(self._root))
        return around(outer.score, outer.error + rounding, method, mode)

    def _mode(self, outer: Outer, log_scale: np.ndarray) -> np.ndarray:
        """The eigenvector of P, from that of P scaled on both sides by exp(`log_scale`)."""
        x = outer.vector().astype(np.complex128)
        trusted, peak = is_trusted(x, log_scale), abs(x).argmax()
        f = x * np.exp(np.minimum(log_scale[trusted].min() - log_scale, 600))
        if self._has_matrix and 0 < (~trusted).sum() <= limits.MAX_DENSE_STATES:
            matrix = self._chain.matrix
            value = _value_at(peak, matrix, x, log_scale)
            f = completed(matrix, f, np.flatnonzero(~trusted), value)
        return f if self._merged is None else f[self._merged]

    def _near_one(self, direct: Outer | None, dense: bool) -> Bracket:
        """The gap from the eigenvalues 1 / (1 − λ) of the inverse, if no other can be outermost."""
        unknown, matrix = Bracket(0.5, 0, 1, "elimination"), self._chain.matrix
        if not self._band.affordable:
            return unknown
        factors = Elimination(matrix, np.zeros(self._n), self._band, int(self._root.argmax()))
        scale = float(factors.solve(np.ones(self._n)).max())
        if not scale < 1e140:
            return unknown
        inverse = self._scaled(
            lambda x: np.column_stack([factors.solve(column) for column in x.T]) / scale,
            lambda x: np.column_stack([factors.solve_left(column) for column in x.T]) / scale,
        )
        outer = self._solve(inverse, lambda values: _gap_by_inverse(values, scale), dense)
        if outer is None:
            return unknown
        found = self._bracket(outer, "elimination", EPS * (16 + self._n) * abs(outer.score))
        reach = 1 / scale / max(abs(outer.values).min(), _RESOLUTION * abs(outer.values).max())
        if self._beyond(reach, direct, found.upper):
            return found
        return replace(found, lower=0.0)

    def _by_power(self, power: int, rough: Bracket) -> Bracket:
        """For a nearly periodic chain: the outer eigenvalues of a power of P are all near 1."""
        if not power <= self._n <= limits.MAX_DENSE_STATES:
            return rough
        chain = MarkovChain(np.linalg.matrix_power(self._chain.matrix.toarray(), power))
        if not chain.is_irreducible:  # by underflow
            return rough
        gap = Irreversible(chain, self.rtol / 2, self.workers).gap
        if not gap.upper < 0.5:
            return rough
        value, lower, upper = -np.expm1(np.log1p([-gap.value, -gap.lower, -gap.upper]) / power)
        found = Bracket(value, lower, upper, gap.method, rough.vector)
        return found.widened(EPS * power * self._n * value)

    def _beyond(self, reach: float, direct: Outer | None, gap: float) -> bool:
        """Whether all eigenvalues further than `reach` from 1 have moduli below 1 − `gap`."""
        stay = self._chain.matrix.diagonal().min()
        if stay * reach**2 >= 2 * gap * (1 - stay):  # they lie in the disc about `stay` through 1
            return True
        if direct is None:
            return False
        rivals = direct.values[_shortfall(direct.values) <= gap + 100 * direct.error + 1e-12]
        if len(rivals) == len(direct.values):
            return False
        # By Dmitriev and Dynkin, eigenvalues approach 1 only within a wedge of this slope.
        slope, spread = math.sin(math.pi / self._n), abs(1 - rivals).max(initial=0) + 1e-12
        return bool(spread <= reach or (spread <= slope and reach * slope >= 2 * gap))


def _value_at(
    i: np.intp, matrix: sparse.csr_array, x: np.ndarray, log_scale: np.ndarray
) -> complex:
    """The eigenvalue that row i gives. It works in the scaled vector x, where none underflows."""
    row = matrix[[i]]
    scaled = np.exp(np.log(row.data) + log_scale[i] - log_scale[row.indices])
    return scaled @ x[row.indices] / x[i]


def _shortfall(values: np.ndarray) -> np.ndarray:
    return 1 - abs(values)


def _shortfall_of_the_rest(values: np.ndarray) -> np.ndarray:
    """The same for all the eigenvalues of P, of which one copy of 1 does not count."""
    return np.where(np.arange(len(values)) == abs(values - 1).argmin(), np.inf, _shortfall(values))


def _common_period(outer: Outer, n: int) -> int:
    """The least power that brings the eigenvalues at the unit circle near to 1."""
    turns = np.angle(outer.values[_shortfall(outer.values) < 1e-6]) / (2 * np.pi)
    return math.lcm(*(Fraction(turn).limit_denominator(n).denominator for turn in turns))


def _gap_by_inverse(values: np.ndarray, scale: float) -> np.ndarray:
    """1 − |λ| without cancellation, from values = 1 / ((1 − λ) · scale)."""
    resolved = abs(values) > _RESOLUTION * abs(values).max()
    distance = 1 / (scale * np.where(resolved, values, 1))
    gaps = (2 * distance.real - abs(distance) ** 2) / (1 + abs(1 - distance))
    return np.where(resolved, gaps, np.inf)
