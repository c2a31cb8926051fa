"""The outermost eigenvalues of a real matrix that is not symmetric.

If the matrix is far from normal, rounding moves its eigenvalues far more than a residual shows.
So each solver measures that sensitivity, and reports it as the error.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse
from scipy.linalg import orth
from scipy.sparse.linalg import ArpackError, LinearOperator, eigs

from sparsecftp.jit import kernel
from sparsecftp.linalg.balance import without_diagonal
from sparsecftp.linalg.bracket import EPS
from sparsecftp.linalg.dot import dot
from sparsecftp.linalg.rows import multiply_rows, packed
from sparsecftp.threads import Team

_WANTED = 6
_POWER = 23

Operator: TypeAlias = LinearOperator | np.ndarray
Score = Callable[[np.ndarray], np.ndarray]


class Outer(NamedTuple):
    """Some eigenvalues, among them the largest in modulus; and the least score of one of them."""

    values: np.ndarray
    score: float
    error: float
    vector: Callable[[], np.ndarray]


class Deflated(LinearOperator):
    """(scale · A)^power, away from a `unit` vector that is an eigenvector of both A and Aᵀ."""

    def __init__(
        self, matrix: sparse.csr_array, unit: np.ndarray, scale: float = 1.0, power: int = 1
    ) -> None:
        super().__init__(np.float64, matrix.shape)
        self.matrix, self.unit, self._scale, self._power = matrix, unit, scale, power
        self._arrays = packed(-without_diagonal(matrix)), matrix.diagonal(), unit

    def _matvec(self, x: np.ndarray) -> np.ndarray:
        return _deflated_power(*self._arrays, self._scale, self._power, x.flatten())

    def _transpose(self) -> "Deflated":
        return Deflated(self.matrix.T.tocsr(), self.unit, self._scale, self._power)


def dense_outer(matrix: np.ndarray, score: Score) -> Outer:
    """All eigenvalues. The error is how far the score moves under more than LAPACK's rounding."""
    n, values = len(matrix), np.linalg.eigvals(matrix)
    best, rng = score(values).min(), np.random.default_rng(0)
    size = 8 * EPS * max(np.linalg.norm(matrix) / n**0.5, abs(values).max())
    trials, margin = (8, 2) if n <= 64 else (2, 16)
    shaken = (matrix + size * rng.standard_normal((n, n)) for _ in range(trials))
    moved = max(abs(score(np.linalg.eigvals(other)).min() - best) for other in shaken)

    def vector() -> np.ndarray:
        values, vectors = np.linalg.eig(matrix)
        return vectors[:, score(values).argmin()]

    return Outer(values, best, margin * moved + 2 * EPS * n**0.5 * abs(best), vector)


def arnoldi_outer(operator: Operator, score: Score, products: int) -> Outer | None:
    """A few eigenvalues, on which independent runs from the left and the right must agree."""
    for power, restarts in ((1, 12), (_POWER, products // (30 * _POWER))):
        try:
            (values, right), (others, left) = _from_both_sides(operator, power, restarts)
        except ArpackError:
            continue
        k = int(score(values).argmin())
        value, x, best = values[k], right[:, k], score(values)[k]
        residual = np.linalg.norm(operator @ x.real + 1j * (operator @ x.imag) - value * x)
        shift = (residual + 16 * EPS * abs(values).max()) / max(abs(x @ left).max(), 1e-300)
        moved = abs(score(value + 2 * shift * np.array([1, -1, 1j, -1j])) - best).max()
        return Outer(values, best, moved + abs(score(others).min() - best), x.copy)
    return None


def balanced(matrix: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """The array of A_ij · exp(u_i − u_j) that has the least sum, and u, for a non-negative A.

    Each row then sums to what its column does (Osborne, 1960). That undoes a drift, which makes
    eigenvalues exponentially sensitive. Newton's method finds u; any u keeps the eigenvalues.
    """
    n, entries = matrix.shape[0], matrix.tocoo()
    tails, heads = entries.coords

    def scaled(u: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return entries.data * np.exp(u[tails] - u[heads])

    u, array = np.zeros(n), np.zeros((n, n))
    for _ in range(50):
        array[tails, heads] = scaled(u)
        out, into = array.sum(axis=1), array.sum(axis=0)
        step = np.linalg.solve(np.diag(out + into + 1e-12) - array - array.T, into - out)
        while scaled(u + step).sum() > out.sum() and abs(step).max() > 0.01:
            step /= 2
        if abs(step).max() <= 0.01:
            break
        u += step
    array[tails, heads] = scaled(u)
    return array, u


def invariant_basis(operator: Operator, count: int, restarts: int | None, seed: int) -> np.ndarray:
    """A real orthonormal basis for `count` outermost eigenvalues. Repeats may be missed."""
    n, rng = operator.shape[0], np.random.default_rng(seed)
    room = min(n, max(36, 3 * count))
    start = rng.standard_normal(n)
    _, vectors = eigs(operator, count, v0=start, ncv=room, maxiter=restarts, tol=1e-14, rng=rng)
    return orth(np.hstack([vectors.real, vectors.imag]), 1e-7)


def _from_both_sides(operator: Operator, power: int, restarts: int) -> list:
    sides = operator, operator.T
    team = Team(None if isinstance(operator, Deflated) and operator.shape[0] > 4096 else 1)
    return team.map(lambda side, _: _eigenpairs(sides[side], power, restarts, seed=side), 2, 1)


def _eigenpairs(
    operator: Operator, power: int, restarts: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """A power spreads out the moduli where many eigenvalues crowd the rim of a disc."""
    x, log_growth = np.random.default_rng(seed).standard_normal(operator.shape[0]), 0.0
    for _ in range(power):  # ARPACK's test of convergence is relative only near the scale of 1
        x = operator @ (x / np.linalg.norm(x)) + 1e-100
        log_growth += np.log(np.linalg.norm(x)) / power
    raised = _raised(operator, float(np.exp(-log_growth)), power)
    basis = invariant_basis(raised, _WANTED, max(restarts, 12), seed)
    values, weights = np.linalg.eig(basis.T @ (operator @ basis))
    return values, basis @ weights


def _raised(operator: Operator, scale: float, power: int) -> Operator:
    if isinstance(operator, Deflated):
        return Deflated(operator.matrix, operator.unit, scale, power)
    if isinstance(operator, np.ndarray):
        return np.linalg.matrix_power(scale * operator, power)
    return (scale * operator) ** power


@kernel
def _deflated_power(
    links: tuple[np.ndarray, ...],
    diagonal: np.ndarray,
    unit: np.ndarray,
    scale: float,
    power: int,
    x: np.ndarray,
) -> np.ndarray:
    image = np.zeros_like(x)
    for _ in range(power):
        multiply_rows(links, diagonal, x, image, 0.0, 0, len(x))
        along = dot(unit, image)
        for i in range(len(x)):
            x[i] = scale * (image[i] - along * unit[i])
    return x
