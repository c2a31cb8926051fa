"""The symmetric form of a reversible matrix of rates, held as a sparse matrix."""

import math
from functools import cached_property

import numpy as np
from scipy import sparse

from sparsecftp.jit import kernel
from sparsecftp.linalg.balance import symmetrized
from sparsecftp.linalg.bracket import EPS
from sparsecftp.linalg.dot import dot
from sparsecftp.linalg.elimination import Band
from sparsecftp.linalg.lanczos import Symmetric

_WINDOW = 2048
_LONG_ROW = 64


class Laplacian(Symmetric):
    """L = diag(exits + Σ_j Q_ij) − (√(Q_ij Q_ji)), for connected rates Q in detailed balance.

    The diagonal of `rates` is ignored. `root` is √π, and without exits it is the null vector.
    """

    def __init__(
        self, rates: sparse.csr_array, log_weights: np.ndarray, exits: np.ndarray | None = None
    ) -> None:
        self.rates, self.log_weights, self.n = rates, log_weights, len(log_weights)
        self.exits = np.zeros(self.n) if exits is None else exits
        self.links, self.diagonal = symmetrized(rates), self.exits.copy()
        self._rows = unsigned(self.links)
        _split_diagonal(self._rows, rates.data, self.diagonal)
        self._packed = _pack(self._rows, rates.nnz < 16 * self.n)
        self.root = np.exp((log_weights - log_weights.max()) / 2)
        self.root /= math.sqrt(dot(self.root, self.root))
        self.null = None if self.exits.any() else self.root
        self.cost = rates.nnz + 4 * self.n
        self.norm = 2 * float(self.diagonal.max())
        self.noise = EPS * self.norm * (6 + math.sqrt(np.diff(rates.indptr).max()))
        self.chunk = _WINDOW * max(1, int(2**19 * self.n / self.cost / _WINDOW))

    @cached_property
    def band(self) -> Band:
        """An order for elimination."""
        return Band(self.rates, symmetric=True)

    def dense(self) -> np.ndarray:
        """L as an array."""
        return np.diag(self.diagonal) - self.links.toarray()

    def multiply(self, x: np.ndarray, out: np.ndarray, keep: float, first: int, last: int) -> None:
        _multiply(self._packed, self.diagonal, x, out, keep, first, last)

    def energy(self, x: np.ndarray, y: np.ndarray) -> float:
        return _energy(self._rows, self.rates.data, x, y) + dot(self.exits * x, y)


def unsigned(matrix: sparse.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The CSR arrays with unsigned indices, which spare a kernel the test for negative ones."""
    starts, columns = (a.astype(np.int32, copy=False) for a in (matrix.indptr, matrix.indices))
    return starts.view(np.uint32), columns.view(np.uint32), matrix.data


@kernel
def _split_diagonal(rows: tuple[np.ndarray, ...], rates: np.ndarray, sums: np.ndarray) -> None:
    """Zero the diagonal of the links, and add the other rates of each row to `sums`."""
    starts, columns, links = rows
    for i in range(len(sums)):
        total, lost = sums[i], 0.0  # compensated, or a hub's many equal rates would drift
        for k in range(starts[i], starts[i + 1]):
            if columns[k] == i:
                links[k] = 0
            else:
                term = rates[k] - lost
                total, lost = total + term, (total + term - total) - term
        sums[i] = total


@kernel
def _pack(rows: tuple[np.ndarray, ...], short: bool) -> tuple[np.ndarray, ...]:
    """The order in which to multiply the rows, and their arrays in that order.

    The end of a `short` row is a costly surprise to the processor, unless the row before it was
    as long. So short rows are sorted by length, within windows that keep them near their place.
    """
    starts, columns, links = rows
    n = len(starts) - 1
    order = np.arange(n).astype(np.uint32)
    if not short:
        return order, starts, columns, links
    lengths = np.empty(n, np.int8)
    for i in range(n):
        lengths[i] = min(starts[i + 1] - starts[i], _LONG_ROW)
    for first in range(0, n, _WINDOW):
        places, window = np.zeros(_LONG_ROW + 2, np.int64), range(first, min(first + _WINDOW, n))
        for i in window:
            places[lengths[i] + 1] += 1
        for length in range(_LONG_ROW + 1):
            places[length + 1] += places[length]
        for i in window:
            order[first + places[lengths[i]]] = i
            places[lengths[i]] += 1
    stops, kept, values = np.zeros_like(starts), np.empty_like(columns), np.empty_like(links)
    count = 0
    for place, state in enumerate(order):
        for k in range(starts[state], starts[state + 1]):
            kept[count], values[count] = columns[k], links[k]
            count += columns[k] != state
        stops[place + 1] = count
    return order, stops, kept, values


@kernel
def _multiply(
    rows: tuple[np.ndarray, ...],
    diagonal: np.ndarray,
    x: np.ndarray,
    out: np.ndarray,
    keep: float,
    first: int,
    last: int,
) -> None:
    order, starts, columns, links = rows
    for place in range(np.uint32(first), np.uint32(last)):
        i, pull = order[place], 0.0
        for k in range(starts[place], starts[place + np.uint32(1)]):
            pull += links[k] * x[columns[k]]
        out[i] = diagonal[i] * x[i] - pull - keep * out[i]


@kernel
def _energy(rows: tuple[np.ndarray, ...], rates: np.ndarray, x: np.ndarray, y: np.ndarray) -> float:
    """Σ_{i<j} (√Q_ij x_i − √Q_ji x_j)(√Q_ij y_i − √Q_ji y_j), which needs no π."""
    starts, columns, links = rows
    total = 0.0
    for i in range(len(x)):
        for k in range(starts[i], starts[i + 1]):
            j = columns[k]
            if j >= i:
                break
            ratio = links[k] / rates[k]
            total += rates[k] * (x[i] - ratio * x[j]) * (y[i] - ratio * y[j])
    return total
