"""The gap and the coalescence time of Gibbs sampling against size and β, on Ising tori.

    python scripts/study_tori.py [--sides 4 8 16 32] [--betas 0.2 0.3 0.4 0.44] [--plot FILE]

Times are in sweeps of n site updates. Below β_c = 0.4407 the relaxation time levels off, and T
grows like log n; at β_c both grow like a power of the side.
"""

import argparse

import numpy as np
from timing import header, row

import sparsecftp as sc


def measure(side, beta, work, runs):
    """In sweeps: the relaxation time and its bounds, and the mean of T and its standard error."""
    chain = sc.gibbs(sc.Ising(sc.lattice(side, side), beta=beta))
    gap = sc.estimate_gap(chain, rng=0, max_work=work)
    times = sc.coalescence_times(chain, runs, rng=0)
    relaxation = [1 / x if x else np.inf for x in (gap.value, gap.upper, gap.lower)]
    return np.array([*relaxation, times.mean, times.standard_error]) / side**2


def plot(sides, table, path):
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(1, 2, figsize=(9, 4), layout="constrained", sharey=True)
    for beta, rows in table.items():
        value, low, high, mean, error = np.transpose(rows)
        axes[0].plot(sides, value, "o-", label=f"β = {beta:g}")
        axes[0].fill_between(sides, low, high, alpha=0.15)
        axes[1].errorbar(sides, mean, 2 * error, fmt="o-")
    for ax, title in zip(axes, ("1 / gap, with 95% intervals", "mean of T"), strict=True):
        ax.set(title=title, xlabel="side", xscale="log", yscale="log")
        ax.set_xticks(sides, sides)
        ax.set_xticks([], minor=True)
    axes[0].set_ylabel("sweeps")
    axes[0].legend(frameon=False)
    figure.savefig(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sides", type=int, nargs="+", default=[4, 8, 16, 32])
    parser.add_argument("--betas", type=float, nargs="+", default=[0.2, 0.3, 0.4, 0.44])
    parser.add_argument("--work", type=float, default=1e9, help="max_work for each gap")
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--plot")
    arguments = parser.parse_args()
    header("β", "Side", "1 / gap", "At least", "At most", "Mean of T", "Standard error")
    table = {beta: [] for beta in arguments.betas}
    for beta, rows in table.items():
        for side in arguments.sides:
            rows.append(measure(side, beta, arguments.work, arguments.runs))
            row(beta, side, *(f"{x:.4g}" for x in rows[-1]))
    if arguments.plot:
        plot(arguments.sides, table, arguments.plot)
