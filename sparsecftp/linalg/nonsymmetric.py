"""The outermost eigenvalues of a real matrix that is not symmetric.

If the matrix is far from normal, rounding moves its eigenvalues far more than a residual shows.
So each solver measures that sensitivity, and reports it as the error.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.linalg import orth
from scipy.sparse.linalg import ArpackError, LinearOperator, eigs

from sparsecftp.linalg.bracket import EPS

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
            values, right = _eigenpairs(operator, power, restarts, seed=0)
            others, left = _eigenpairs(operator.T, power, restarts, seed=1)
        except ArpackError:
            continue
        k = int(score(values).argmin())
        value, x, best = values[k], right[:, k], score(values)[k]
        residual = np.linalg.norm(operator @ x.real + 1j * (operator @ x.imag) - value * x)
        shift = (residual + 16 * EPS * abs(values).max()) / max(abs(x @ left).max(), 1e-300)
        moved = abs(score(value + 2 * shift * np.array([1, -1, 1j, -1j])) - best).max()
        return Outer(values, best, moved + abs(score(others).min() - best), x.copy)
    return None


def invariant_basis(operator: Operator, count: int, restarts: int | None, seed: int) -> np.ndarray:
    """A real orthonormal basis for `count` outermost eigenvalues. Repeats may be missed."""
    n, rng = operator.shape[0], np.random.default_rng(seed)
    room = min(n, max(36, 3 * count))
    start = rng.standard_normal(n)
    _, vectors = eigs(operator, count, v0=start, ncv=room, maxiter=restarts, tol=1e-14, rng=rng)
    return orth(np.hstack([vectors.real, vectors.imag]), 1e-7)


def _eigenpairs(
    operator: Operator, power: int, restarts: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """A power spreads out the moduli where many eigenvalues crowd the rim of a disc."""
    x, log_growth = np.random.default_rng(seed).standard_normal(operator.shape[0]), 0.0
    for _ in range(power):  # ARPACK's test of convergence is relative only near the scale of 1
        x = operator @ (x / np.linalg.norm(x)) + 1e-100
        log_growth += np.log(np.linalg.norm(x)) / power
    scaled = np.exp(-log_growth) * operator
    dense = isinstance(scaled, np.ndarray)
    raised = np.linalg.matrix_power(scaled, power) if dense else scaled**power
    basis = invariant_basis(raised, _WANTED, max(restarts, 12), seed)
    values, weights = np.linalg.eig(basis.T @ (operator @ basis))
    return values, basis @ weights
