"""The heat-bath update of both bounds of a site: it becomes 1 if U < P(1 | neighbours).

A byte holds both bounds, the lower in its low nibble, so one sum tallies the votes for both.

U = (high + (low + fine) / 256) / 256, where `high` and `low` are bytes and `fine` is uniform on
[0, 1). Vectors compare a prefix of U and report the *ties*, the lanes that it does not decide.
Those read more of U, one at a time, so the result is that of float64 arithmetic.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from sparsecftp.jit import inline
from sparsecftp.jit.vector import convert, full, load, lookup, maximum, minimum, select, view
from sparsecftp.rng import stream, uniform, word
from sparsecftp.sampling.two_bound.scan import TABLE_SIZE, Scan

UNDECIDED = 0x10
# One 64-bit word holds a byte for this many consecutive draws.
GROUP = 8
_FINE_STREAMS = 2**62
_EXP_ERROR = np.float32(1.0002)


class Lane(NamedTuple):
    """One draw at one time, whose bounds on row r are known[r·stride + offset]."""

    known: np.ndarray
    stride: int
    offset: int
    key: np.uint64
    draw: int
    time: int


@inline
def byte_stream(key: np.uint64, draw: int, time: int) -> np.uint64:
    """The stream whose words 2p and 2p + 1 hold the high and low byte of `draw` at position p."""
    return stream(key, draw // GROUP, time)


@inline
def bounds(lower: Any, upper: Any) -> Any:
    """The bytes of the bounds, from the masks of the lanes in which each bound is 1."""
    low_nibble = select(lower, full(np.uint8(1)), 0)
    return select(upper, low_nibble + 0x10, low_nibble)


@inline
def thresholds(scan: Scan, p: int, byte: int, tallies: Any) -> tuple[Any, Any]:
    """The high (0) or low (1) byte of P at position p, for the lower and the upper bound."""
    table = load(scan.tables, TABLE_SIZE * (2 * np.int64(scan.rule_of[np.uint64(p)]) + byte), 16)
    return lookup(table, tallies & 15), lookup(table, tallies >> 4)


@inline
def compare_odds(high: Any, low: Any, log_odds: Any, slack: Any) -> tuple[Any, Any]:
    """The masks (U < P, tie), for float32 log-odds whose odds are right within a factor `slack`."""
    u = convert(convert(high, np.int32) << 8 | convert(low, np.int32), np.float32)
    against, slack = _exp(0 - log_odds), slack * _EXP_ERROR
    below = against * (slack * (u + 1)) < 65535 - u
    return below, ~(below | (against * u > slack * (65536 - u)))


@inline
def _exp(x: Any) -> Any:
    """e^x to a relative error of 1e-4, for |x| ≤ 40; beyond that, its value at ±40."""
    fixed = convert(minimum(maximum(x, -40), 40) * (2**23 / math.log(2)), np.int32)
    part = convert(fixed & (2**23 - 1), np.float32) * 2.0**-23
    mantissa = ((0.07802452 * part + 0.22606716) * part + 0.69583354) * part + 0.99992522
    return view(view(mantissa, np.int32) + (fixed & -(2**23)), np.float32)


@inline
def settle(scan: Scan, lane: Lane, p: int) -> None:
    """Update position p from all of U, in float64."""
    starts, _, weights, scale, bias = scan.law
    v, n = scan.order[p], len(scan.order)
    lower = upper = bias[v]
    for j in range(starts[v + 1] - starts[v]):
        row = np.int64(scan.entries[scan.starts[p] + j])
        x = lane.known[(row - n if row >= n else row) * lane.stride + lane.offset]
        least, most = edge_range(scale * weights[starts[v] + j], x)
        lower, upper = lower + least, upper + most
    coarse = _byte(lane, 2 * p) << 8 | _byte(lane, 2 * p + 1)
    fine = uniform(stream(lane.key, _FINE_STREAMS + lane.draw, lane.time), p)
    low, up = fine < 65536 * logistic(lower) - coarse, fine < 65536 * logistic(upper) - coarse
    lane.known[p * lane.stride + lane.offset] = low + 0x10 * up
    if scan.signed:
        lane.known[(n + p) * lane.stride + lane.offset] = 0x11 - up - 0x10 * low


@inline
def edge_range(coupling: float, x: int) -> tuple[float, float]:
    """The least and the most that a neighbour with the bounds x adds to the log-odds."""
    at_lower, at_upper = coupling if x & 1 else 0.0, coupling if x >> 4 else 0.0
    return min(at_lower, at_upper), max(at_lower, at_upper)


@inline
def logistic(log_odds: float) -> float:
    """The probability that has these log-odds."""
    return 1 / (1 + math.exp(-log_odds))


@inline
def _byte(lane: Lane, index: int) -> int:
    origin = byte_stream(lane.key, lane.draw, lane.time)
    return np.int64(word(origin, index) >> np.uint64(8 * (lane.draw % GROUP))) & 255
