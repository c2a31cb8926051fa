"""Time the functions on mixing and coalescence, and measure the coverage of `estimate_gap`.

    python scripts/benchmark_convergence.py [exact] [runs] [threads] [gaps] [coverage] [--seeds N]

Times are on the clock, after compiling, with all cores except in `runs`, which takes one.
"""

import argparse
import resource
import time
from functools import partial

import networkx as nx
import numba
import numpy as np
from scipy import sparse
from timing import header, row, seconds, show, with_real_weights

import sparsecftp as sc


def timed(job):
    began = time.perf_counter()
    result = job()
    return time.perf_counter() - began, result


def ising(graph, beta, **options):
    return sc.gibbs(sc.Ising(graph, beta=beta, **options))


def cubic(n):
    return nx.to_scipy_sparse_array(nx.random_regular_graph(3, n, seed=0), dtype=float)


def ring_gap(n, beta):
    return (1 - np.tanh(2 * beta)) / n


def exact(_):
    small, torus = ising(sc.lattice(4), 0.5), ising(sc.lattice(3, 4), 0.3)
    calls = {
        "coalescence_law": lambda chain: sc.coalescence_law(chain).mean,
        "mixing_time": lambda chain: sc.mixing_time(chain).upper,
        "distance, 100 steps": lambda chain: sc.distance(chain, 100).d[-1],
        "dobrushin, 100 steps": lambda chain: sc.dobrushin(chain, 100),
    }
    header("Call", "4 spins", "12 spins (3×4 torus, β = 0.3)", "Result", "Peak memory so far")
    for name, call in calls.items():
        tiny = seconds(partial(call, small), clock=time.perf_counter)
        duration, result = timed(partial(call, torus))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        row(name, show(tiny), show(duration), f"{result:.8g}", f"{peak:.2f} GB")


@numba.njit
def textbook_run(starts, neighbours, couplings, steps):
    """The bottom and the top chain, as they are usually written."""
    n = len(starts) - 1
    lower, upper = -np.ones(n, np.int8), np.ones(n, np.int8)
    for _ in range(steps):
        v, u = np.random.randint(n), np.random.random()  # noqa: NPY002
        below = above = 0.0
        for k in range(starts[v], starts[v + 1]):
            below += couplings[k] * lower[neighbours[k]]
            above += couplings[k] * upper[neighbours[k]]
        lower[v] = 1 if u < 1 / (1 + np.exp(-2 * below)) else -1
        upper[v] = 1 if u < 1 / (1 + np.exp(-2 * above)) else -1
    return (lower != upper).sum()


def runs(_):
    torus, large = sc.lattice(100, 100), sc.lattice(1000, 1000)
    chains = {
        "Ising, ring of 3,000": ising(sc.lattice(3000), 0.6),
        "Ising, 100² torus": ising(torus, 0.3),
        "Ising, 100² torus, real weights": ising(with_real_weights(torus.adjacency), 0.3),
        "Ising, Barabási–Albert 10,000": ising(nx.barabasi_albert_graph(10_000, 2, seed=0), 0.1),
        "Ising, 3-regular 100,000": ising(cubic(100_000), 0.3),
        "Ising, 1000² torus": ising(large, 0.2),
        "Ising, 1000² torus, real weights": ising(with_real_weights(large.adjacency), 0.15),
        "Potts q = 3, 100² torus": sc.gibbs(sc.Potts(torus, q=3, beta=0.5)),
        "colourings q = 9, 3-regular 10,000": sc.gibbs(sc.Coloring(cubic(10_000), q=9)),
        "random cluster, critical 64²": sc.gibbs(
            sc.RandomCluster(sc.lattice(64, 64), p=2 - 2**0.5, q=2)
        ),
    }
    header("Random scan", "A run", "An update", "Textbook numba loop", "Ratio")
    for name, chain in chains.items():
        size, model = max(1, 200_000 // chain.model.n_free), chain.model
        sc.coalescence_times(chain, 1, max_steps=1)
        duration, times = timed(partial(sc.coalescence_times, chain, size, rng=0, workers=1))
        ours, baseline = duration / times.values.sum(), ("", "")
        if isinstance(model, sc.Ising):
            rows = model.graph.adjacency
            loop = partial(
                textbook_run, rows.indptr, rows.indices, model.beta * rows.data, 3 * 10**6
            )
            theirs = seconds(loop, 2) / 3e6
            baseline = f"{1e9 * theirs:.1f} ns", f"{theirs / ours:.1f}×"
        row(name, show(duration / size), f"{1e9 * ours:.1f} ns", *baseline)


def threads(_):
    torus, small = ising(sc.lattice(100, 100), 0.3), sc.lattice(3, 4)
    jobs = {
        "coalescence_times, 100² torus": partial(sc.coalescence_times, torus, 600, rng=0),
        "estimate_gap, 100² torus": partial(sc.estimate_gap, torus, rng=0, max_work=3e9),
        "coalescence_law, 12 spins": lambda workers: sc.coalescence_law(
            ising(small, 0.3), workers=workers
        ),
    }
    header("Job", "One thread", "Two", "Ratio")
    for name, job in jobs.items():
        one, two = (seconds(partial(job, workers=k), 2, time.perf_counter) for k in (1, 2))
        row(name, show(one), show(two), f"{one / two:.2f}×")


def gaps(_):
    cases = {
        f"ring of {n:,}, β = {beta}": (ising(sc.lattice(n), beta), ring_gap(n, beta))
        for n, beta in [(3000, 0.3), (3000, 0.6), (20_000, 0.3), (100_000, 0.3), (100_000, 0.6)]
    } | {
        "3-regular 100,000, β = 0.3": (ising(cubic(100_000), 0.3), None),
        "3-regular 100,000, β = 0.4": (ising(cubic(100_000), 0.4), None),
        "100² torus, β = 0.35": (ising(sc.lattice(100, 100), 0.35), None),
    }
    sc.estimate_gap(ising(sc.lattice(50), 0.3), max_work=1e7)
    header("Chain", "Time", "n × gap", "Error", "upper / lower", "Lower bound")
    for name, (chain, truth) in cases.items():
        duration, gap = timed(partial(sc.estimate_gap, chain, rng=0))
        error = "" if truth is None else f"{gap.value / truth - 1:+.1%}"
        width, n = f"{gap.upper / gap.lower:.2f}", chain.model.n_free
        row(name, show(duration), f"{n * gap.value:.4f}", error, width, gap.lower_method)


def coverage(seeds):
    """Chains too large to list are made of small parts. The slowest part gives the gap."""
    glass = nx.grid_2d_graph(4, 4, periodic=True)
    signs = np.random.default_rng(0).choice([-1, 1], glass.size()).tolist()
    nx.set_edge_attributes(glass, dict(zip(glass.edges, signs, strict=True)), "weight")
    clique = 1 - np.eye(8)
    hidden = ising(sparse.block_diag([sc.lattice(500).adjacency, clique]), 0.3)
    cases = {
        "ring of 3,000, β = 0.6": (ising(sc.lattice(3000), 0.6), ring_gap(3000, 0.6)),
        "K₈ beside a ring of 500, β = 0.3": (hidden, sc.slem(ising(clique, 0.3)).gap * 8 / 508),
    }
    for name, chain in {
        "cold 4×4 torus, β = 0.6": ising(sc.lattice(4, 4), 0.6),
        "frozen 4×4 torus, β = 1.5": ising(sc.lattice(4, 4), 1.5),
        "±1 glass on the 4×4 torus, β = 0.4": ising(glass, 0.4),
        "antiferromagnet on Petersen, β = −0.5": ising(nx.petersen_graph(), -0.5),
        "Potts q = 3, 3×3 torus, β = 0.6": sc.gibbs(sc.Potts(sc.lattice(3, 3), q=3, beta=0.6)),
        "hard-core on Petersen": sc.gibbs(sc.HardCore(nx.petersen_graph())),
    }.items():
        cases[name] = chain, sc.slem(chain, rtol=1e-3).gap
    header("Chain", "Covered at 95%", "lower / gap", "upper / gap", "value / gap, 5% to 95%")
    for name, (chain, truth) in cases.items():
        estimate = partial(sc.estimate_gap, chain, method="simulate", max_work=1e8)
        found = [estimate(rng=seed) for seed in range(seeds)]
        lower, value, upper = np.array([(x.lower, x.value, x.upper) for x in found]).T / truth
        covered = np.count_nonzero((lower <= 1) & (upper >= 1))
        spread = " to ".join(f"{x:.3g}" for x in np.quantile(value, [0.05, 0.95]))
        medians = (f"{np.median(x):.3g}" for x in (lower, upper))
        row(name, f"{covered} of {seeds}", *medians, spread)


PARTS = {part.__name__: part for part in (exact, runs, threads, gaps, coverage)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=", ".join(PARTS))
    parser.add_argument("--seeds", type=int, default=200)
    arguments = parser.parse_args()
    for name in arguments.parts or PARTS:
        PARTS[name](arguments.seeds)
