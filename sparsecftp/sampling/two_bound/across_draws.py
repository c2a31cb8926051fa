"""Sweeps with one draw in each lane. A row of the state holds the bounds of 64 draws.

A *block* is a state with its 8 groups of 8 consecutive draws.
"""

from typing import Any, NamedTuple

import numpy as np

from sparsecftp.jit import inline, kernel
from sparsecftp.jit.vector import LANES, convert, full, load, lowest_bit, select, store, view
from sparsecftp.rng import word
from sparsecftp.sampling.two_bound import update
from sparsecftp.sampling.two_bound.scan import NARROW_DEGREE, TABLE_SIZE, Scan
from sparsecftp.sampling.two_bound.update import GROUP, UNDECIDED, Lane

GROUPS = LANES // GROUP
_ONE = np.uint64(1)


class _Sweep(NamedTuple):
    known: np.ndarray
    key: np.uint64
    groups: np.ndarray
    time: int
    origins: np.ndarray


@kernel
def advance(
    scan: Scan, known: np.ndarray, key: np.uint64, groups: np.ndarray, begin: int, end: int
) -> None:
    """Sweep each block at the times −begin … −(end + 1)."""
    origins = np.empty(GROUPS, np.uint64)
    for block in range(len(known)):
        for time in range(begin, end, -1):
            for g in range(GROUPS):
                origins[g] = update.byte_stream(key, GROUP * groups[block, g], time)
            _sweep(scan, _Sweep(known[block], key, groups[block], time, origins))


@inline
def _sweep(scan: Scan, sweep: _Sweep) -> None:
    for c in range(len(scan.chunks) - 1):
        first, last = np.int64(scan.chunks[c]), np.int64(scan.chunks[c + 1])
        degree = np.int64(scan.starts[first + 1] - scan.starts[first])
        if degree > scan.table_degree:
            for p in range(first, last):
                _update_by_odds(scan, sweep, p)
        elif not scan.even:
            _update_by_table(scan, sweep, first, last, degree, False)
        # A constant degree lets the compiler unroll the tally.
        elif degree == 3:
            _update_by_table(scan, sweep, first, last, 3, True)
        elif degree == 4:
            _update_by_table(scan, sweep, first, last, 4, True)
        else:
            _update_by_table(scan, sweep, first, last, degree, True)


@inline
def _update_by_table(
    scan: Scan, sweep: _Sweep, first: int, last: int, degree: int, even: bool
) -> None:
    """Update a chunk from the high bytes, and then from both bytes the sites that had a tie.

    One site in four has one, so a branch there and then would be mispredicted all the time.
    """
    origins, start, tied = load(sweep.origins, 0, GROUPS), scan.starts[first], np.uint64(0)
    for i in range(last - first):
        p, tallies = first + i, _tally(scan, sweep, start + degree * i, degree, even)
        high = view(word(origins, 2 * p), np.uint8)
        lower, upper = update.thresholds(scan, p, 0, tallies)
        _put(scan, sweep, p, high < lower, high < upper)
        tied |= np.uint64((high == lower) | (high == upper) != 0) << np.uint64(i)
    while tied:
        i, tied = np.int64(lowest_bit(tied)), tied & (tied - _ONE)
        p, tallies = first + i, _tally(scan, sweep, start + degree * i, degree, even)
        u = view(word(origins, 2 * p), np.uint8), view(word(origins, 2 * p + 1), np.uint8)
        highs, lows = update.thresholds(scan, p, 0, tallies), update.thresholds(scan, p, 1, tallies)
        below_lower, lower_ties = _compare_pairs(u, highs[0], lows[0])
        below_upper, upper_ties = _compare_pairs(u, highs[1], lows[1])
        _put(scan, sweep, p, below_lower, below_upper)
        _settle(scan, sweep, p, lower_ties | upper_ties)


@inline
def _tally(scan: Scan, sweep: _Sweep, start: int, degree: int, even: bool) -> Any:
    tallies = full(np.uint8(0))
    for j in range(degree):
        tallies = (tallies if even else tallies + tallies) + _votes(scan, sweep, start + j)
    return tallies


@inline
def _compare_pairs(u: tuple[Any, Any], high: Any, low: Any) -> tuple[Any, Any]:
    level = u[0] == high
    return (u[0] < high) | (level & (u[1] < low)), level & (u[1] == low)


@inline
def _update_by_odds(scan: Scan, sweep: _Sweep, p: int) -> None:
    first, last = np.uint64(scan.starts[p]), np.uint64(scan.starts[p + 1])
    if scan.even:
        least, most = _count(scan, sweep, first, last)
    elif last - first <= NARROW_DEGREE:
        least, most = _weigh(scan, sweep, first, last, full(np.int16(0)))
    else:
        least, most = _weigh(scan, sweep, first, last, full(np.int32(0)))
    origins, rule = load(sweep.origins, 0, GROUPS), scan.rules[scan.rule_of[p]]
    high, low = view(word(origins, 2 * p), np.uint8), view(word(origins, 2 * p + 1), np.uint8)
    log_odds = rule.lowest + rule.unit * convert(least, np.float32)
    lower, ties = update.compare_odds(high, low, log_odds, rule.slack)
    upper = lower
    if least != most:  # else one comparison serves both, as the slack covers the rounding
        log_odds = rule.lowest + rule.unit * convert(most, np.float32)
        upper, upper_ties = update.compare_odds(high, low, log_odds, rule.slack)
        ties |= upper_ties
    _put(scan, sweep, p, lower, upper)
    _settle(scan, sweep, p, ties)


@inline
def _count(scan: Scan, sweep: _Sweep, first: int, last: int) -> tuple[Any, Any]:
    """The fewest and the most votes, tallied in nibbles for as long as those hold them."""
    least = most = full(np.int32(0))
    while first < last:
        tallies, stop = full(np.uint8(0)), min(last, first + np.uint64(TABLE_SIZE - 1))
        for k in range(first, stop):
            tallies = tallies + _votes(scan, sweep, k)
        wide, first = convert(tallies, np.int32), stop
        least, most = least + (wide & 15), most + (wide >> 4)
    return least, most


@inline
def _weigh(scan: Scan, sweep: _Sweep, first: int, last: int, zero: Any) -> tuple[Any, Any]:
    """The least and the most strength of the votes, added up in the type of `zero`."""
    least = most = zero
    for k in range(first, last):
        votes, strength = _votes(scan, sweep, k), scan.strengths[k]
        least = select(votes > UNDECIDED, least + strength, least)
        most = select(votes != 0, most + strength, most)
    return convert(least, np.int32), convert(most, np.int32)


@inline
def _votes(scan: Scan, sweep: _Sweep, k: int) -> Any:
    return load(sweep.known, LANES * np.int64(scan.entries[np.uint64(k)]), LANES)


@inline
def _put(scan: Scan, sweep: _Sweep, p: int, lower: Any, upper: Any) -> None:
    store(sweep.known, LANES * p, update.bounds(lower, upper))
    if scan.signed:
        store(sweep.known, LANES * (len(scan.order) + p), update.bounds(~upper, ~lower))


@inline
def _settle(scan: Scan, sweep: _Sweep, p: int, ties: Any) -> None:
    while ties:
        i, ties = np.int64(lowest_bit(ties)), ties & (ties - _ONE)
        draw = GROUP * sweep.groups[i // GROUP] + i % GROUP
        update.settle(scan, Lane(sweep.known, LANES, i, sweep.key, draw, sweep.time), p)


@kernel
def count_undecided(n: int, known: np.ndarray, out: np.ndarray) -> None:
    """Set out[block·64 + lane] to the number of undecided sites."""
    for block in range(len(known)):
        total, rows = full(np.int32(0)), known[block]
        for first in range(0, n, 255):
            count = full(np.uint8(0))
            for p in range(first, min(first + 255, n)):
                count = select(load(rows, LANES * p, LANES) == UNDECIDED, count + 1, count)
            total = total + convert(count, np.int32)
        store(out, LANES * block, total)


@kernel
def read(position: np.ndarray, known: np.ndarray, row_of: np.ndarray, out: np.ndarray) -> None:
    """Write the lower bound of lane l into out[row_of[l]], by site, unless that is −1.

    `out` needs 64 spare bytes after its end.
    """
    n, masks = len(position), np.zeros(LANES, np.uint64)
    for block in range(len(known)):
        rows = known[block]
        # Backwards, so that what a short last store spills into the next row is overwritten.
        for first in range((n - 1) // LANES * LANES, -1, -LANES):
            for i in range(min(LANES, n - first)):
                masks[i] = load(rows, LANES * np.int64(position[first + i]), LANES) > UNDECIDED
            for g in range(GROUPS):
                bits = convert(load(masks, 0, LANES) >> (GROUP * g), np.uint8)
                for j in range(GROUP):
                    row = row_of[LANES * block + GROUP * g + j]
                    if row >= 0:
                        store(out, n * row + first, (bits >> j) & 1)
