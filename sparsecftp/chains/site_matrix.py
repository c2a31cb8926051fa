"""The matrix of a single-site chain on listed states.

The states that differ only at site v form a *fibre* of v, and an update of v moves within one.
"""

import numpy as np
from scipy import sparse

from sparsecftp import limits
from sparsecftp.chains.base import TINY
from sparsecftp.chains.site_update import SiteRule, move_law
from sparsecftp.jit import kernel
from sparsecftp.models.listing import UNLISTED
from sparsecftp.rng import word

_ENTRIES_IN_A_CALL = 2**22


def fibres(codes: np.ndarray, q: int) -> tuple[np.ndarray, int]:
    """links[v, i], the state after i in the cycle through its fibre of v, and the number of moves.

    In lexicographic order, the fibres of the last site are runs. A stable sort by that site makes
    runs of the fibres of the site before it, and so on.
    """
    count, n = codes.shape
    limits.require(count * n, limits.MAX_MATRIX_ENTRIES, "pairs of state and site", UNLISTED)
    links, moves = np.empty((n, count), np.int32), 0
    order, prints = np.arange(count, dtype=np.int32), _fingerprints(codes)
    spare_order, spare_prints = np.empty_like(order), np.empty_like(prints)
    for v in reversed(range(n)):
        values = np.ascontiguousarray(codes[:, v])[order]
        moves += _link(v, values, order, prints, links[v])
        _sort(values, q, order, prints, spare_order, spare_prints)
        order, prints, spare_order, spare_prints = spare_order, spare_prints, order, prints
    limits.require(moves + count, limits.MAX_MATRIX_ENTRIES, "matrix entries", UNLISTED)
    return links, moves


def site_matrix(
    links: np.ndarray, most_moves: int, log_weights: np.ndarray, rule: SiteRule
) -> sparse.csr_array:
    """The mean of the updates of the sites whose rows of `links` are given."""
    count = len(log_weights)
    room = most_moves + count
    arrays = np.empty(room), np.empty(room, np.int32), np.zeros(count + 1, np.int32)
    stride = max(1, _ENTRIES_IN_A_CALL * count // room)
    for first in range(0, count, stride):
        _fill_rows(links, log_weights, rule, first, min(first + stride, count), *arrays)
    return sparse.csr_array(arrays, shape=(count, count))


@kernel
def _fingerprints(codes: np.ndarray) -> np.ndarray:
    """Σ_v code_v · (a random word for v). Only neighbours in a sorted list are ever compared."""
    words = np.array([word(np.uint64(0), v) for v in range(codes.shape[1])])
    prints = np.zeros(len(codes), np.uint64)
    for i in range(len(codes)):
        for v in range(len(words)):
            prints[i] += np.uint64(codes[i, v]) * words[v]
    return prints


@kernel
def _link(
    v: int, values: np.ndarray, order: np.ndarray, prints: np.ndarray, out: np.ndarray
) -> int:
    site_word = word(np.uint64(0), v)
    first, moves, previous = 0, 0, np.uint64(0)
    for k in range(len(order)):
        rest = prints[k] - np.uint64(values[k]) * site_word
        if k and rest == previous:
            out[order[k - 1]] = order[k]
        else:
            first = k
        out[order[k]], previous = order[first], rest
        moves += 2 * (k - first)
    return moves


@kernel
def _sort(
    values: np.ndarray,
    q: int,
    order: np.ndarray,
    prints: np.ndarray,
    new_order: np.ndarray,
    new_prints: np.ndarray,
) -> None:
    places = np.zeros(q + 1, np.int64)
    for value in values:
        places[value + 1] += 1
    for value in range(q):
        places[value + 1] += places[value]
    for k, value in enumerate(values):
        new_order[places[value]], new_prints[places[value]] = order[k], prints[k]
        places[value] += 1


@kernel
def _fill_rows(
    links: np.ndarray,
    log_weights: np.ndarray,
    rule: SiteRule,
    first: int,
    last: int,
    entries: np.ndarray,
    columns: np.ndarray,
    starts: np.ndarray,
) -> None:
    n, fibre, law = len(links), np.empty(rule.q, np.int32), np.empty(rule.q)
    # Moves to later states are met in reverse order, so they wait on a stack.
    later, later_entries = np.empty(n * rule.q + 1, np.int32), np.empty(n * rule.q + 1)
    for i in range(first, last):
        end, waiting, stay = starts[i], 0, 0.0 if n else 1.0
        for v in range(n):
            size, j = 1, links[v, i]
            fibre[0], law[0] = i, log_weights[i]
            while j != i:
                fibre[size], law[size] = j, log_weights[j]
                size, j = size + 1, links[v, j]
            move_law(rule, 0, law, size)
            stay += law[0] / n
            if rule.laziness == 1:
                continue
            for a in range(1, size):
                if fibre[a] < i:
                    columns[end], entries[end] = fibre[a], max(law[a] / n, TINY)
                    end += 1
                if fibre[size - a] > i:
                    later[waiting] = fibre[size - a]
                    later_entries[waiting] = max(law[size - a] / n, TINY)
                    waiting += 1
        if stay > 0 or not rule.metropolis:
            later[waiting], later_entries[waiting] = i, max(stay, TINY)
            waiting += 1
        for k in range(waiting):
            columns[end + k], entries[end + k] = (
                later[waiting - 1 - k],
                later_entries[waiting - 1 - k],
            )
        starts[i + 1] = end + waiting
