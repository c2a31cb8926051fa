"""The least eigenvalue of a sparse Laplacian by multigrid and LOBPCG (Knyazev, 2001).

A preconditioner can be blind to a slow mode, such as one behind a weak link inside an aggregate,
and LOBPCG would then settle on the wrong eigenvalue with a small residual. So the block starts as
the true solution of L X = noise, in which every mode has the weight 1 / λ.
"""

import math

import numpy as np

from sparsecftp.jit import inline, kernel
from sparsecftp.jit.vector import load, store
from sparsecftp.linalg.bracket import Bracket
from sparsecftp.linalg.lanczos import random_start
from sparsecftp.linalg.laplacian import Laplacian, unsigned
from sparsecftp.linalg.lowest import rayleigh_ritz, unknown
from sparsecftp.linalg.multigrid import WIDTH, Multigrid, Rows, gather
from sparsecftp.linalg.simd import aligned_zeros, dot

_METHOD = "multigrid lobpcg"
_MOST_ITERATIONS = 400
_BASIS = 3 * WIDTH  # the block, the step that led to it, and its preconditioned residual
_KEPT = 2 * WIDTH
_ROWS = 128
_RESOLVED = 0.1  # a Ritz value bounds the rest once its relative residual is this small
_CLUSTER_MARGIN = 30


def by_multigrid(laplacian: Laplacian, rtol: float) -> Bracket:
    """The least eigenvalue; a wide bracket if the method stalls."""
    try:
        with np.errstate(all="ignore"):
            return _solve(laplacian, rtol)
    except np.linalg.LinAlgError:
        return unknown(laplacian, _METHOD)


def _solve(laplacian: Laplacian, rtol: float) -> Bracket:
    grid, matrix = Multigrid(laplacian), (unsigned(laplacian.links), laplacian.diagonal)
    null = np.zeros(laplacian.n) if laplacian.null is None else laplacian.null
    residual, correction = (aligned_zeros(laplacian.n, WIDTH) for _ in range(2))
    basis = aligned_zeros(laplacian.n, _BASIS)
    _smoothed_noise(grid, matrix, null, basis, residual, correction)
    best = unknown(laplacian, _METHOD)
    for _ in range(_MOST_ITERATIONS):
        gram, form, along = _project(*matrix, null, basis, correction)
        values, weights = _ritz_pairs(gram - np.outer(along, along), form)
        steps = np.vstack([np.zeros((WIDTH, WIDTH)), weights[WIDTH:]])
        _combine(basis, np.hstack([weights, steps]), null, along)
        norms = np.sqrt(_residual(*matrix, basis, values, residual))
        if (cluster := _cluster(values, norms, rtol, laplacian.noise)) is not None:
            size, rest = cluster
            vectors = [basis[:, k] / math.sqrt(dot(basis[:, k], basis[:, k])) for k in range(size)]
            best = rayleigh_ritz(laplacian, vectors, rest, _METHOD)
            if best.meets(rtol) or norms[:size].max() < laplacian.noise:
                break
        grid.cycle(residual, correction)
    return best


def _cluster(
    values: np.ndarray, norms: np.ndarray, rtol: float, noise: float
) -> tuple[int, float] | None:
    """How many Ritz vectors to keep, and a bound on the rest, once that would meet `rtol`."""
    allowed = rtol * values[0]
    for size in range(1, WIDTH):
        rest, squares = values[size] - norms[size], np.square(norms[:size]).sum()
        enough = squares <= max(0.8 * allowed * (rest - values[0]), size * noise**2 / 4)
        if norms[size] <= _RESOLVED * (values[size] - values[size - 1]) and enough:
            return size, rest
    # The block may lie inside a cluster, where the error is of first order in the residual.
    if _CLUSTER_MARGIN * norms.max() <= allowed:
        return 1, values[0] + (norms[0] + noise) ** 2 / (_CLUSTER_MARGIN * norms.max())
    return None


def _smoothed_noise(
    grid: Multigrid,
    matrix: tuple[Rows, np.ndarray],
    null: np.ndarray,
    basis: np.ndarray,
    residual: np.ndarray,
    correction: np.ndarray,
) -> None:
    """Solve L X = noise in `basis` by conjugate gradients, until no mode of the noise is left."""
    random_start().fill(residual.reshape(-1), 0, residual.size)
    _remove(null, residual)
    previous = np.full(WIDTH, np.inf)
    for _ in range(_MOST_ITERATIONS):
        grid.cycle(residual, correction)
        product = _column_dots(residual, correction)
        squares = _gradient_step(*matrix, basis, residual, correction, product, product / previous)
        previous = product
        if (
            not squares.max() > 0.1**2 / 12
        ):  # an entry of the noise, and so a mode, has variance 1/12
            correction[:] = basis[:, WIDTH:-WIDTH] = 0
            return
    raise np.linalg.LinAlgError("conjugate gradients stalled")


def _ritz_pairs(gram: np.ndarray, form: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lowest pairs of a basis that may be nearly dependent."""
    lengths = np.sqrt(gram.diagonal())
    scale = np.where(lengths > 0, 1 / lengths, 0)
    sizes, axes = np.linalg.eigh(gram * np.outer(scale, scale))
    kept = sizes > 1e-11
    if kept.sum() < WIDTH:
        raise np.linalg.LinAlgError("one mode swamps the block")
    frame = scale[:, None] * axes[:, kept] / np.sqrt(sizes[kept])
    values, weights = np.linalg.eigh(frame.T @ (form + form.T) @ frame / 2)
    return values[:WIDTH], frame @ weights[:, :WIDTH]


@kernel
def _remove(unit: np.ndarray, x: np.ndarray) -> None:
    along = load(x, 0, WIDTH) * 0.0
    for i in range(len(x)):
        along = along + unit[i] * load(x, i * WIDTH, WIDTH)
    for i in range(len(x)):
        store(x, i * WIDTH, load(x, i * WIDTH, WIDTH) - unit[i] * along)


@kernel
def _column_dots(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    total, out = load(a, 0, WIDTH) * 0.0, np.empty(WIDTH)
    for at in range(0, a.size, WIDTH):
        total = total + load(a, at, WIDTH) * load(b, at, WIDTH)
    store(out, 0, total)
    return out


@kernel
def _gradient_step(
    links: Rows,
    diagonal: np.ndarray,
    basis: np.ndarray,
    residual: np.ndarray,
    correction: np.ndarray,
    product: np.ndarray,
    memory: np.ndarray,
) -> np.ndarray:
    """Turn the direction, which is the second block of `basis`, and move the first along it."""
    n, direction, image = len(basis), basis.reshape(-1)[WIDTH:], correction
    for i in range(n):
        turned = load(memory, 0, WIDTH) * load(direction, i * _BASIS, WIDTH)
        store(direction, i * _BASIS, turned + load(correction, i * WIDTH, WIDTH))
    zero, sums = load(product, 0, WIDTH) * 0.0, np.empty(WIDTH)
    total = zero
    for i in range(n):
        here = load(direction, i * _BASIS, WIDTH)
        row = diagonal[i] * here - gather(links, i, direction, _BASIS, zero)
        store(image, i * WIDTH, row)
        total = total + here * row
    store(sums, 0, total)
    for k in range(WIDTH):
        sums[k] = product[k] / sums[k]
    length, total = load(sums, 0, WIDTH), zero
    for i in range(n):
        step = length * load(direction, i * _BASIS, WIDTH)
        store(basis, i * _BASIS, load(basis, i * _BASIS, WIDTH) + step)
        left = load(residual, i * WIDTH, WIDTH) - length * load(image, i * WIDTH, WIDTH)
        store(residual, i * WIDTH, left)
        total = total + left * left
    store(sums, 0, total)
    return sums


@kernel
def _project(
    links: Rows, diagonal: np.ndarray, null: np.ndarray, basis: np.ndarray, correction: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Take `correction` into the basis S, and give SᵀS, SᵀLS and Sᵀ null."""
    starts, columns, values = links
    for i in range(len(basis)):
        store(basis, i * _BASIS + 2 * WIDTH, load(correction, i * WIDTH, WIDTH))
    gram, form, along = np.zeros((_BASIS, _BASIS)), np.zeros((_BASIS, _BASIS)), np.zeros(_BASIS)
    image, total = np.empty((_ROWS, _BASIS)), load(along, 0, _BASIS)
    for first in range(0, len(basis), _ROWS):
        rows = basis[first : first + _ROWS]
        for r in range(len(rows)):
            at, here = np.uint32(first + r), load(rows, r * _BASIS, _BASIS)
            row, total = diagonal[at] * here, total + null[at] * here
            for k in range(starts[at], starts[at + np.uint32(1)]):
                row = row - values[k] * load(basis, columns[k] * _BASIS, _BASIS)
            store(image, r * _BASIS, row)
        _add_products(rows, rows, gram)
        _add_products(rows, image, form)
    store(along, 0, total)
    return gram, form, along


@inline
def _add_products(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    """out += aᵀ b, four rows at a time so that the sums stay in registers."""
    for j in range(0, _BASIS, 4):
        s0 = s1 = s2 = s3 = load(out, 0, _BASIS) * 0.0
        for r in range(len(a)):
            row, k = load(b, r * _BASIS, _BASIS), np.uint32(j)
            s0, s1 = s0 + a[r, k] * row, s1 + a[r, k + np.uint32(1)] * row
            s2, s3 = s2 + a[r, k + np.uint32(2)] * row, s3 + a[r, k + np.uint32(3)] * row
        for offset, total in enumerate((s0, s1, s2, s3)):
            at = (j + offset) * _BASIS
            store(out, at, load(out, at, _BASIS) + total)


@kernel
def _combine(basis: np.ndarray, weights: np.ndarray, null: np.ndarray, along: np.ndarray) -> None:
    """Set the first two blocks to (S − null · alongᵀ) · weights."""
    drift = load(weights, 0, _KEPT) * 0.0
    for k in range(_BASIS):
        drift = drift - along[k] * load(weights, k * _KEPT, _KEPT)
    for i in range(len(basis)):
        row = null[i] * drift
        for k in range(_BASIS):
            row = row + basis[i, k] * load(weights, k * _KEPT, _KEPT)
        store(basis, i * _BASIS, row)


@kernel
def _residual(
    links: Rows, diagonal: np.ndarray, basis: np.ndarray, values: np.ndarray, out: np.ndarray
) -> np.ndarray:
    """Set out = L X − X · diag(values) for the first block X, and give its squared lengths."""
    shifts, squares = load(values, 0, WIDTH), np.zeros(WIDTH)
    total = zero = load(squares, 0, WIDTH)
    for i in range(len(basis)):
        here = load(basis, i * _BASIS, WIDTH)
        row = diagonal[i] * here - gather(links, i, basis, _BASIS, zero) - shifts * here
        store(out, i * WIDTH, row)
        total = total + row * row
    store(squares, 0, total)
    return squares
