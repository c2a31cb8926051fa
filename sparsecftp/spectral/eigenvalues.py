"""More of the spectrum than the SLEM."""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import orth
from scipy.sparse.linalg import ArpackError, LinearOperator, aslinearoperator, eigsh, splu

from sparsecftp import checks, limits
from sparsecftp.chains import Chain, MarkovChain, ProductChain, SweepChain
from sparsecftp.chains.base import linear_operator, require_chain
from sparsecftp.chains.structure import merge_equal_rows
from sparsecftp.errors import ConvergenceError, InputError
from sparsecftp.linalg.balance import detailed_balance, symmetrized
from sparsecftp.linalg.elimination import Band
from sparsecftp.linalg.nonsymmetric import balanced, invariant_basis

_DENSE = 400
_TIE = 1e-11
_RESTARTS = 2000
_LOG_GAIN = 7  # of a polynomial at the largest eigenvalue; more would drown the others


def eigenvalues(chain: Chain, k: int | None = None) -> np.ndarray:
    """The `k` eigenvalues of largest modulus, or all, in that order and with their repeats.

    They are real if the chain is reversible, and right to about 1e-12. Otherwise they are those
    of a matrix within rounding of P, which for a defective eigenvalue can be far off. `slem`
    bounds its error in both cases, and keeps the digits of a tiny gap.

    Examples
    --------
    >>> from sparsecftp import MarkovChain
    >>> eigenvalues(MarkovChain([[0.1, 0.9, 0], [0.45, 0.1, 0.45], [0, 0.9, 0.1]]))
    array([ 1. , -0.8,  0.1])
    """
    n = require_chain(chain).n_states
    k = n if k is None else checks.integer(k, "k", minimum=1)
    if k > n:
        raise InputError(f"k must be at most the number of states, {n:,}, not {k:,}")
    limits.require(k, limits.MAX_LISTED_STATES, "eigenvalues", "give a smaller k")
    if isinstance(chain, ProductChain):
        values = np.ones(1)
        for factor in chain.factors:
            more = eigenvalues(factor, min(k, factor.n_states))
            # The i-th of one list times the j-th of the other has i·j products before it.
            values = _outermost([x * values[: k // j] for j, x in enumerate(more, 1)], k)
        return values
    if chain.is_irreducible:
        return _outermost([_of_closed(chain, k)], k)
    classes, matrix = chain.classes, chain.matrix
    parts = [matrix.diagonal()[np.bincount(classes.labels)[classes.labels] == 1]]
    for members, closed in zip(classes.members, classes.is_closed, strict=True):
        if len(members) > 1:
            block = matrix[members][:, members]
            parts.append(_of_closed(MarkovChain(block), k) if closed else _of_block(block, k))
    return _outermost(parts, k)


def _outermost(parts: list[np.ndarray], k: int) -> np.ndarray:
    values = np.concatenate(parts)
    keys = -values.imag, -values.real.round(12), -abs(values).round(12)
    values = values[np.lexsort(keys)[:k]]
    return values if values.imag.any() else values.real


def _of_closed(chain: Chain, k: int) -> np.ndarray:
    if isinstance(chain, SweepChain) and not _wants_dense(chain.n_states, k):
        return _by_iteration(chain.symmetrized, k, symmetric=False)
    if chain.is_reversible:
        return _of_symmetric(symmetrized(chain.matrix), k)
    merged = MarkovChain(merge_equal_rows(chain.matrix)[0])
    zeros = np.zeros(min(k, chain.n_states - merged.n_states))
    if _can_balance(merged.n_states, k) or not merged.stationary.all():
        return np.concatenate([_of_general(merged.matrix, k), zeros])
    return np.concatenate([_by_iteration(merged.symmetrized, k, symmetric=False), zeros])


def _of_block(block: sparse.csr_array, k: int) -> np.ndarray:
    if detailed_balance(block) is None:
        return _of_general(block, k)
    return _of_symmetric(symmetrized(block), k)


def _wants_dense(n: int, k: int) -> bool:
    if n > _DENSE and 40 * k < n:
        limits.require(n * k, limits.MAX_VECTOR_STATES, "entries of eigenvectors", "lower k")
        return False
    limits.require(n, 2 * limits.MAX_DENSE_STATES, "states", "ask for a few eigenvalues with k=")
    return True


def _can_balance(n: int, k: int) -> bool:
    return n <= limits.MAX_DENSE_STATES or _wants_dense(n, k)


def _of_general(matrix: sparse.csr_array, k: int) -> np.ndarray:
    n = matrix.shape[0]
    if not _can_balance(n, k):
        return _by_iteration(aslinearoperator(matrix), k, symmetric=False)
    array, _ = balanced(matrix)  # else a drift lets rounding move even the outermost far away
    if n > 4 * _DENSE and not _wants_dense(n, k):
        with contextlib.suppress(ConvergenceError):
            return _by_iteration(aslinearoperator(sparse.csr_array(array)), k, symmetric=False)
    return np.linalg.eigvals(array)


def _of_symmetric(matrix: sparse.csr_array, k: int) -> np.ndarray:
    n = matrix.shape[0]
    if _wants_dense(n, k):
        return np.linalg.eigvalsh(matrix.toarray())
    # A factorisation costs about width³, and iteration nnz × (the diameter, n / width).
    operator, width = aslinearoperator(matrix), Band(matrix, symmetric=True).width
    if width**4 > 8 * matrix.nnz * n:
        try:
            return _by_iteration(operator, k, symmetric=True, spread=_chebyshev(matrix, k))
        except ConvergenceError:
            if width**3 > limits.MAX_SOLVER_WORK:
                raise
    return _by_iteration(operator, k, symmetric=True, spread=_inverses(matrix))


def _chebyshev(matrix: sparse.csr_array, k: int) -> Callable | None:
    """A polynomial of the matrix that damps all but the outer eigenvalues, if those are crowded."""
    try:  # Ritz values lie inside the eigenvalues, so at least this many are past the cutoff
        rough = abs(eigsh(matrix, 2 * k + 6, tol=0.02, return_eigenvectors=False, rng=0))
    except ArpackError:
        return None
    cutoff, top = 0.998 * rough.min(), rough.max()
    if not cutoff > top / 2:
        return None
    degree, twice = int(_LOG_GAIN / np.arccosh(top / cutoff)) | 1, matrix * (2 / cutoff)

    def spread(x: np.ndarray) -> np.ndarray:
        before, x = x, twice @ x / 2
        for _ in range(degree - 1):
            before, x = x, twice @ x - before
        return x

    return spread


def _inverses(matrix: sparse.csr_array) -> Callable:
    """On a mesh the outer eigenvalues crowd together, and inverses at ±1 spread them out."""
    n = matrix.shape[0]
    shift = (1 + 1e-3 / n) * sparse.eye_array(n)
    signs = [1] if matrix.diagonal().min() >= 0.5 else [1, -1]
    factor = partial(
        splu, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
    )
    solves = [factor((shift - sign * matrix).tocsc()).solve for sign in signs]
    return lambda x: np.sum([solve(x) for solve in solves], axis=0)


def _by_iteration(
    operator: LinearOperator, k: int, *, symmetric: bool, spread: Callable | None = None
) -> np.ndarray:
    """Search away from what is found until nothing there is larger: one search can miss repeats."""
    n = operator.shape[0]
    basis, values, product = np.empty((n, 0)), np.empty(0), spread or operator.dot
    solve: Any = np.linalg.eigvalsh if symmetric else np.linalg.eigvals

    def away(x: np.ndarray) -> np.ndarray:
        return x - basis @ (basis.T @ x)

    for seed in range(2 * k + 2):
        rest = linear_operator(n, *[lambda x: away(product(away(x)))] * 2)
        new = _search(rest, max(2, k >> seed), symmetric, seed)
        if spread is not None:  # it cannot tell λ from −λ, so add what sets them apart
            new = np.hstack([new, operator @ new])
        basis = np.hstack([basis, orth(away(new), 1e-7)])
        before, values = values, _outermost([solve(basis.T @ (operator @ basis))], k)
        if len(before) == k and np.allclose(abs(before), abs(values), rtol=0, atol=_TIE):
            return values
    raise ConvergenceError("the eigenvalues did not settle; lower k, or use slem", values)


def _search(operator: LinearOperator, count: int, symmetric: bool, seed: int) -> np.ndarray:
    rng, n = np.random.default_rng(seed), operator.shape[0]
    try:
        if not symmetric:
            return invariant_basis(operator, count, _RESTARTS, seed)
        options = {"ncv": max(30, 2 * count + 1), "maxiter": _RESTARTS, "tol": 1e-10, "rng": rng}
        return eigsh(operator, count, v0=rng.standard_normal(n), **options)[1]
    except ArpackError:
        raise ConvergenceError(
            "the outer eigenvalues are too crowded for iteration; use slem, or leave k out"
        ) from None
