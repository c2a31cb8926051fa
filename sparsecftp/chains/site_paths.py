"""Paths of single-site chains. Models differ only in how they find a site's conditional law."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from sparsecftp.chains.base import STEPS_IN_A_CALL
from sparsecftp.chains.bond_search import are_joined, bond_arrays
from sparsecftp.chains.site_update import SiteRule, choose, site_at, update
from sparsecftp.jit import inline, kernel
from sparsecftp.models import Model, RandomCluster
from sparsecftp.rng import stream

_BATCH = 64


class _Run(NamedTuple):
    rule: SiteRule
    systematic: bool
    key: np.uint64
    every: int
    codes: np.ndarray
    path: np.ndarray


def fill_path(
    model: Model, rule: SiteRule, systematic: bool, key: np.uint64, every: int, path: np.ndarray
) -> None:
    """Fill the rows of `path` after its first with codes, `every` site updates apart."""
    if not model.n_free:
        return
    advance: Callable[[_Run, int, int], None]
    if model.pairwise is not None:
        advance, cost = partial(_run_pairwise, model.pairwise.arrays), rule.q
    elif isinstance(model, RandomCluster):
        advance, cost = partial(_run_clusters, *bond_arrays(model)), 64
    else:
        advance, cost = partial(_run_custom, model), 1
    run = _Run(rule, systematic, key, every, path[0].copy(), path)
    steps, stride = (len(path) - 1) * every, STEPS_IN_A_CALL // cost
    for first in range(0, steps, stride):
        advance(run, first, min(first + stride, steps))


@inline
def _keep(run: _Run, time: int) -> None:
    if time % run.every == 0:
        row = run.path[time // run.every]
        for v in range(len(row)):
            row[v] = run.codes[v]


@kernel
def _run_pairwise(law: tuple[np.ndarray, ...], run: _Run, first: int, last: int) -> None:
    origin, scratch = stream(run.key, 0, 0), np.empty(run.rule.q)
    starts, neighbours, weights, _, _, row = law
    sites, numbers = np.empty(_BATCH, np.int64), np.empty(_BATCH)
    for batch in range(first, last, _BATCH):
        # On a big graph each update waits for memory. Reading ahead lets those waits overlap.
        for k in range(_BATCH):
            sites[k], numbers[k] = site_at(origin, batch + k, len(run.codes), run.systematic)
        for v in sites:
            if starts[v] < len(weights):
                scratch[0] += neighbours[starts[v]] + weights[starts[v]] + row[v] + run.codes[v]
        for k in range(min(_BATCH, last - batch)):
            update(law, run.rule, run.codes, sites[k], numbers[k], scratch)
            _keep(run, batch + k + 1)


def _run_custom(model: Model, run: _Run, first: int, last: int) -> None:
    for time in range(first, last):
        candidates = np.tile(run.codes, (run.rule.q, 1))
        candidates[:, _site(run, time)] = np.arange(run.rule.q)
        _step(run, time, model.log_weight_of_codes(candidates).copy())


@kernel
def _site(run: _Run, time: int) -> int:
    return site_at(stream(run.key, 0, 0), time, len(run.codes), run.systematic)[0]


@kernel
def _step(run: _Run, time: int, log_weights: np.ndarray) -> None:
    v, u = site_at(stream(run.key, 0, 0), time, len(run.codes), run.systematic)
    run.codes[v] = choose(run.rule, run.codes[v], log_weights, u)
    _keep(run, time + 1)


@kernel
def _run_clusters(
    graph: tuple[np.ndarray, ...],
    log_p: np.ndarray,
    log_q: float,
    marks: np.ndarray,
    queues: np.ndarray,
    run: _Run,
    first: int,
    last: int,
) -> None:
    origin, scratch = stream(run.key, 0, 0), np.empty(2)
    for time in range(first, last):
        edge, u = site_at(origin, time, len(run.codes), run.systematic)
        current, run.codes[edge] = run.codes[edge], 0
        joined = are_joined(graph, run.codes, edge, marks, 2 * time, queues)
        scratch[0], scratch[1] = log_p[edge, 0] + (0 if joined else log_q), log_p[edge, 1]
        run.codes[edge] = choose(run.rule, current, scratch, u)
        _keep(run, time + 1)
