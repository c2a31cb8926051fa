"""Gibbs against lazy Metropolis across β, exactly, on a small torus.

    python scripts/study_gibbs_metropolis.py [--shape 3 3] [--plot FILE]

Metropolis with no laziness has no coupling that coalesces, so only its gap is shown.
"""

import argparse

import numpy as np
from timing import header, row

import sparsecftp as sc

BETAS = np.linspace(0, 0.9, 10)


def plot(results, path):
    from matplotlib import pyplot

    figure, (left, right) = pyplot.subplots(1, 2, figsize=(9, 4), layout="constrained")
    for side, name in (("first", "Gibbs"), ("second", "lazy Metropolis")):
        figures = [getattr(result, side) for result in results]
        left.semilogy(BETAS, [1 / x.gap for x in figures], "o-", label=name)
        right.semilogy(BETAS, [x.mean_coalescence * x.gap for x in figures], "o-", label=name)
    left.set(xlabel="β", ylabel="1 / gap (site updates)")
    right.set(xlabel="β", ylabel="E[T] × gap", yscale="linear")
    left.legend(frameon=False)
    figure.savefig(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--shape", type=int, nargs="+", default=[3, 3])
    parser.add_argument("--plot")
    arguments = parser.parse_args()
    names = "Gibbs", "lazy Metropolis"
    columns = [f"{what}, {name}" for what in ("gap", "E[T]") for name in names]
    header("β", "gap, Metropolis", *columns, "Faster by SLEM, mean, tail, Peskun")
    results, words = [], {"first": "G", "second": "M", "tie": "=", None: "?"}
    for beta in BETAS:
        model = sc.Ising(sc.lattice(*arguments.shape), beta=beta)
        results.append(x := sc.compare(sc.gibbs(model), sc.metropolis(model, laziness=0.5), rng=0))
        gaps = sc.slem(sc.metropolis(model)).gap, x.first.gap, x.second.gap
        figures = *gaps, x.first.mean_coalescence, x.second.mean_coalescence
        verdicts = x.by_slem, x.by_mean_coalescence, x.by_coalescence_tail, x.by_peskun
        row(f"{beta:.1f}", *(f"{y:.5g}" for y in figures), " ".join(words[y] for y in verdicts))
    if arguments.plot:
        plot(results, arguments.plot)
