"""Huber's (1998) bounding chain for colourings, with a matching in place of his count.

An update goes through the site's colours in a random order, and the true chain takes the first
that no neighbour has. A colour is therefore possible only if all earlier ones can be blocked at
once: by a decided neighbour, or each by an undecided neighbour of its own. A step is one sweep.
"""

from typing import NamedTuple

import numpy as np

from sparsecftp.jit import inline, kernel
from sparsecftp.jit.vector import LANES, lowest_bit
from sparsecftp.models.pairwise import Pairwise
from sparsecftp.rng import below, stream, word
from sparsecftp.sampling.value_sets import UNDECIDED, SetCoupling, Sets

_ONE = np.uint64(1)


class Lists(NamedTuple):
    """Site v may take the colours palette[row[v], :n_colours[row[v]]]."""

    starts: np.ndarray
    neighbours: np.ndarray
    row: np.ndarray
    palette: np.ndarray
    n_colours: np.ndarray


class Scratch(NamedTuple):
    """Working space for `update_site`."""

    passed: np.ndarray  # by colour + 1: the stamp of the last update that ruled it out or added it
    open_neighbours: np.ndarray
    # The matching, by open neighbour: the blockers of the colour that it blocks, and search trails.
    duty: np.ndarray
    trail: np.ndarray
    queue: np.ndarray


def is_coloring(law: Pairwise) -> bool:
    """Whether `law` is uniform on the proper colourings from some lists."""
    uniform = (law.activity == law.activity.max(axis=1, keepdims=True)) | np.isinf(law.activity)
    return law.agreement == -np.inf and bool(uniform.all())


class ColorSets(SetCoupling):
    """The coupling. A set is a row of bits."""

    def __init__(self, law: Pairwise) -> None:
        allowed, rows = law.activity > -np.inf, law.adjacency
        palette = np.argsort(~allowed, axis=1, kind="stable").astype(np.uint16)
        graph = rows.indptr.view(np.uint32), rows.indices.view(np.uint32), law.row.view(np.uint32)
        self.lists = Lists(*graph, palette, allowed.sum(axis=1))
        padded = np.pad(allowed, ((0, 0), (0, -law.q % LANES)))
        bits = np.packbits(padded, axis=1, bitorder="little").view(np.uint64)
        super().__init__(bits, law.row, law.q, 20 + 10 * law.n + 6 * rows.nnz)

    def advance(self, state: Sets, begin: int, end: int) -> None:
        _advance(self.lists, state, begin, end)


@kernel
def make_scratch(lists: Lists) -> Scratch:
    """Working space, in which the stamps 1, 2, … are unused."""
    degree = 0
    for v in range(len(lists.row)):
        degree = max(degree, np.int64(lists.starts[v + 1] - lists.starts[v]))
    passed, neighbours = np.zeros(lists.palette.shape[1] + 1, np.int64), np.empty(degree + 1, "u4")
    return Scratch(
        passed, neighbours, np.empty(LANES, "u8"), np.empty(LANES, "i8"), np.empty(LANES, "i8")
    )


@kernel
def _advance(lists: Lists, state: Sets, begin: int, end: int) -> None:
    scratch, stamp = make_scratch(lists), 0
    for k in range(len(state.draws)):
        values, sets = state.values[k], state.sets[k]
        for time in range(begin, end, -1):
            origin = stream(state.key, state.draws[k], time)
            for v in range(len(values)):
                stamp += 1
                update_site(lists, values, sets, v, word(origin, v), stamp, scratch)


@inline
def update_site(
    lists: Lists,
    values: np.ndarray,
    sets: np.ndarray,
    v: int,
    origin: np.uint64,
    stamp: int,
    scratch: Scratch,
) -> None:
    """Update site v from the stream at `origin`. Each call needs a new `stamp`."""
    n_open, row = 0, lists.row[v]
    for k in range(lists.starts[v], lists.starts[v + 1]):
        u = lists.neighbours[k]
        scratch.passed[np.uint64(values[u] + 1)] = stamp
        scratch.open_neighbours[np.uint64(n_open)] = u
        n_open += values[u] == UNDECIDED

    n_added, busy, colour, tries = 0, np.uint64(0), UNDECIDED, 0
    while True:
        # Repeats are skipped, so independent proposals are a random order.
        proposal = lists.palette[row, np.uint64(below(origin, tries, lists.n_colours[row]))]
        tries += 1
        if scratch.passed[proposal + 1] == stamp:
            if tries % 16 == 0 and _all_passed(lists, row, scratch.passed, stamp):
                break
            continue
        colour, scratch.passed[proposal + 1], n_added = np.int64(proposal), stamp, n_added + 1
        if n_open == 0:
            break
        index, bit = proposal >> 6, _ONE << np.uint64(proposal & 63)
        for i in range(sets.shape[1] if n_added == 1 else 0):
            sets[v, i] = 0
        sets[v, index] |= bit
        blockers = np.uint64(0)
        for j in range(n_open):
            has = sets[scratch.open_neighbours[j], index] & bit != 0
            blockers |= np.uint64(has) << np.uint64(j & 63)
        if n_added > n_open or not blockers:
            break
        if n_open <= LANES:  # with more, counting has to do
            busy, before = _match(blockers, busy, scratch), busy
            if busy == before:
                break
    values[v] = colour if n_added == 1 else UNDECIDED
    for i in range(sets.shape[1] if n_added == 0 else 0):  # no colouring exists; never settle
        sets[v, i] = ~np.uint64(0)


@inline
def _all_passed(lists: Lists, row: int, passed: np.ndarray, stamp: int) -> bool:
    i = 0
    while i < lists.n_colours[row] and passed[lists.palette[row, i] + 1] == stamp:
        i += 1
    return i == lists.n_colours[row]


@inline
def _match(blockers: np.uint64, busy: np.uint64, scratch: Scratch) -> np.uint64:
    """Have one of `blockers` block one more colour, by an augmenting path. Give who is then busy."""
    duty, trail, queue = scratch.duty, scratch.trail, scratch.queue
    candidates, reached, via, done, size = blockers, blockers, -1, 0, 0
    while not candidates & ~busy:
        while candidates:
            j, candidates = np.int64(lowest_bit(candidates)), candidates & (candidates - _ONE)
            trail[j], queue[size], size = via, j, size + 1
        if done == size:
            return busy
        via, done = queue[done], done + 1
        candidates = duty[via] & ~reached
        reached |= candidates
    j = idle = np.int64(lowest_bit(candidates & ~busy))
    while via >= 0:  # each on the path takes over the duty of the one before
        duty[j], j, via = duty[via], via, trail[via]
    duty[j] = blockers
    return busy | _ONE << np.uint64(idle)
