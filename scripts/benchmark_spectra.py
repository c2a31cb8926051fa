"""Time `slem`, from graph to gap, beside the best plain scipy call for each case.

    python scripts/benchmark_spectra.py [CASE ...] [--workers N] [--no-baseline]

Pin the process to one core (`taskset -c 0`) for one-core ratios: scipy's BLAS is threaded. Our
time is the best of three after compiling; the baseline runs once. Peak memory is the process's.
"""

import argparse
import resource
import time
from functools import partial

import networkx as nx
import numpy as np
from scipy import sparse
from scipy.sparse.linalg import eigsh

import sparsecftp as sc

CRITICAL = np.log1p(2**0.5) / 2
RTOL = 1e-6


def ising_by_scipy(graph):
    """Build the symmetrised Gibbs matrix with NumPy, and call `eigsh`."""
    n = len(graph)
    states = np.arange(2**n, dtype=np.int32)
    spins = (2 * (states[:, None] >> np.arange(n, dtype=np.int32) & 1) - 1).astype(np.int8)
    flip = 1 / (1 + np.exp(2 * CRITICAL * spins * (spins @ graph.adjacency.toarray())))
    entries = np.column_stack([np.sqrt(flip * (1 - flip)) / n, 1 - flip.mean(axis=1)])
    columns = states[:, None] ^ np.append(2 ** np.arange(n), 0).astype(np.int32)
    starts = np.arange(2**n + 1, dtype=np.int32) * (n + 1)
    return gap_by_eigsh(sparse.csr_array((entries.ravel(), columns.ravel(), starts)))


def walk_by_scipy(graph, **options):
    adjacency = getattr(graph, "adjacency", graph)
    scale = sparse.diags_array(adjacency.sum(axis=1) ** -0.5)
    lazy = (sparse.eye_array(adjacency.shape[0]) + scale @ adjacency @ scale) / 2
    return gap_by_eigsh(lazy.tocsc() if options else lazy.tocsr(), **options)


def gap_by_eigsh(matrix, **options):
    values = eigsh(matrix, 2, return_eigenvectors=False, rng=0, **(options or {"which": "LA"}))
    return 1 - values.min()


def listed_by_scipy(chain_of, graph):
    """`eigsh` on our matrix, since NumPy has no quick way to list constrained states."""
    return gap_by_eigsh(chain_of(graph).symmetrized)


def ising(graph, **options):
    return sc.gibbs(sc.Ising(graph, beta=CRITICAL, **options))


def gibbs_of(model, **options):
    chain_of = lambda graph: sc.gibbs(model(graph, **options))  # noqa: E731
    return chain_of, partial(listed_by_scipy, chain_of)


def barabasi_albert(n):
    return nx.to_scipy_sparse_array(nx.barabasi_albert_graph(n, 3, seed=0), dtype=float)


def glass(n):
    weights = np.triu(np.random.default_rng(0).normal(size=(n, n)), 1) / n**0.5
    return weights + weights.T


lazy_walk = partial(sc.random_walk, laziness=0.5)
grid = partial(sc.lattice, periodic=False)
shift_invert = partial(walk_by_scipy, sigma=1 + 1e-8)

# The graph, the chain on it, and the baseline.
CASES = {
    "ising-4x5": (partial(sc.lattice, 4, 5), ising, ising_by_scipy),
    "grid-500": (partial(grid, 500, 500), lazy_walk, shift_invert),
    "grid-1000": (partial(grid, 1000, 1000), lazy_walk, shift_invert),
    "ba-100000": (partial(barabasi_albert, 100_000), lazy_walk, walk_by_scipy),
    "ba-200000": (partial(barabasi_albert, 200_000), lazy_walk, walk_by_scipy),
    "glass-20": (partial(glass, 20), *gibbs_of(sc.Ising, beta=1, field=0.1)),
    "potts-3x4": (partial(sc.lattice, 3, 4), *gibbs_of(sc.Potts, q=3, beta=1)),
    "coloring-3x4": (partial(sc.lattice, 3, 4), *gibbs_of(sc.Coloring, q=5)),
    "hardcore-4x8": (partial(grid, 4, 8), *gibbs_of(sc.HardCore)),
}
LARGE_CASES = {
    "ising-5x5": (partial(sc.lattice, 5, 5), ising, None),
    "ising-5x5-field": (partial(sc.lattice, 5, 5), partial(ising, field=0.05), None),
    "ising-4x7": (partial(sc.lattice, 4, 7), ising, None),
    "ising-4x7-field": (partial(sc.lattice, 4, 7), partial(ising, field=0.05), None),
}


def timed(function, repeats=1):
    """The best time and the result. A slow call is not repeated."""
    times = []
    while len(times) < repeats and sum(times) < 8:
        began = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - began)
    return min(times), result


def run(name, workers, compare):
    make_graph, chain_of, baseline = (CASES | LARGE_CASES)[name]
    graph = make_graph()
    ours, result = timed(lambda: sc.slem(chain_of(graph), rtol=RTOL, workers=workers), 4)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    line = f"{name:16} {chain_of(graph).n_states:>12,} states  gap {result.gap:.9e}  {ours:7.3f} s"
    if baseline and compare:
        theirs, gap = timed(partial(baseline, graph))
        line += (
            f"  scipy {theirs:6.2f} s  {theirs / ours:5.1f}×  differs {gap / result.gap - 1:.0e}"
        )
    print(f"{line}  peak {peak:.2f} GB  {result.method}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", help=", ".join(CASES | LARGE_CASES))
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--no-baseline", action="store_true")
    arguments = parser.parse_args()
    sc.slem(ising(sc.lattice(3, 4), field=0.1))
    sc.slem(ising(sc.lattice(3, 4)))
    for case in arguments.cases or CASES:
        run(case, arguments.workers, not arguments.no_baseline)
