"""Check each statement of the paper on SLEMs and coalescence times, and print counterexamples.

    python scripts/study_paper.py [--chains N] [--seed S]

The paper is F. Leisen and A. Mira (2006), "Coalescence time and second largest eigenvalue modulus
in the monotone reversible case", working paper 2006/11, Università dell'Insubria.

The chains are random, monotone and reversible, and come in pairs with one stationary law.
"""

import argparse
import itertools

import networkx as nx
import numpy as np
from timing import header, row

import sparsecftp as sc

STEPS = 40
TIMES = np.arange(STEPS + 1)


def at_most(less, more):
    return bool(np.all(less <= more * (1 + 1e-8) + 1e-15))


def jump_rule(chain, chance):
    """With that chance jump to a draw from π, and else stay. It is monotone and reversible."""
    states, cuts = chain.labels, chance * np.cumsum(chain.stationary)

    def jump(x, u):
        return states[np.searchsorted(cuts, u, side="right")] if u < cuts[-1] else x

    return sc.UpdateRule(jump, states=states, bottom=states[0], top=states[-1], breaks=cuts)


def random_pair(rng):
    """Gibbs on a small ferromagnet, and another rule for the same law."""
    n = rng.integers(2, 5)
    weights = np.triu(rng.random((n, n)) * (rng.random((n, n)) < 0.6), 1)
    model = sc.Ising(weights + weights.T, beta=rng.uniform(0, 0.8), field=rng.normal(0, 0.5, n))
    gibbs = sc.gibbs(model)
    if rng.random() < 0.5:
        return gibbs, sc.metropolis(model, laziness=rng.uniform(0.5, 0.8))
    return gibbs, jump_rule(gibbs, sc.slem(gibbs).gap * rng.uniform(0.5, 1.3))


def statements_on_one(chain, rng):
    found, law = sc.distance(chain, STEPS), sc.coalescence_law(chain)
    tail, decay, pi = law.survival(TIMES), found.slem**TIMES, chain.stationary
    matrix, independent = chain.matrix.toarray(), sc.product(chain, chain)
    flows = np.kron(pi, pi)[:, None] * independent.matrix.toarray()
    spectrum, w = sc.eigenvalues(chain), rng.normal(size=len(pi))
    event = rng.random(len(pi)) < 0.5
    errors = np.array([np.linalg.matrix_power(matrix, t) @ event - pi @ event for t in TIMES])
    factor = np.sqrt(1 / pi - 1)
    ends = (factor[0] + factor[-1]) / 2
    return {
        "d(t) ≤ d̄(t) ≤ P(T > t)": at_most(found.d, found.d_bar) and at_most(found.d_bar, tail),
        "P(T > t) ≤ l·d̄(t)": at_most(tail, found.length * found.d_bar),
        "The pair (bottom, top) moves by P ⊗ P": np.isclose(1 - tail[9], equal_at(independent, 9)),
        "Theorem 3.1: P ⊗ P is reversible for π ⊗ π": np.allclose(flows, flows.T),
        # At T the two are surely equal. Under π ⊗ π they are equal with the chance Σπ².
        "Theorem 3.2: at T the pair has the law π ⊗ π": np.isclose(pi @ pi, 1),
        "Theorem 3.3: P ⊗ P has the eigenvalues λ_i·λ_j": np.allclose(
            np.sort(np.linalg.eigvals(independent.matrix.toarray()).real),
            np.sort(np.kron(spectrum, spectrum)),
        ),
        "Lemma 3.1: the spectral upper bound": at_most(
            abs(errors) - 1e-13, np.outer(decay, factor) * min(np.sqrt(pi @ event), 0.5)
        ),
        "Theorem 3.4: τ(P) contracts the range": at_most(
            np.ptp(matrix @ w), sc.dobrushin(chain) * np.ptp(w)
        ),
        "Lemma 3.2: d(t) ≥ ρ^t for t ≥ 1": at_most(decay[1:], found.d[1:]),
        "Corrected: d̄(t) ≥ ρ^t and d(t) ≥ ρ^t / 2": at_most(decay, found.d_bar)
        and at_most(decay / 2, found.d),
        "Corrected: ρ^t ≤ P(T > t) ≤ l·C·ρ^t": at_most(decay, tail)
        and at_most(tail, found.length * ends * decay),
        "Corrected: E[T] ≥ 1 / (1 − ρ)": at_most(1 / (1 - found.slem), law.mean),
    }


def equal_at(product, t):
    """The chance that independent copies from the bottom and the top are equal at t."""
    n = product.factors[0].n_states
    return product.evolve(np.eye(1, n * n, n - 1)[0], t)[:: n + 1].sum()


def statements_on_two(pair):
    fast, slow = sorted(pair, key=lambda chain: sc.slem(chain).value)
    first, second, pi = sc.coalescence_law(fast), sc.coalescence_law(slow), fast.stationary
    rates = sc.slem(fast).value, sc.slem(slow).value
    factor = sc.distance(fast, 0).length * (np.sqrt(1 / pi[0] - 1) + np.sqrt(1 / pi[-1] - 1)) / 2
    late = np.ceil(max(np.log(factor), 0) / np.log(rates[1] / rates[0])) + 1 + TIMES
    return {
        "Theorems 4.1 and 5.1: ρ₁ < ρ₂ gives T₁ < T₂, even in the mean": first.mean < second.mean,
        "Corrected: ρ₁ < ρ₂ orders P(T > t) past log(l·C) / log(ρ₂ / ρ₁)": at_most(
            first.survival(late), second.survival(late)
        ),
    }


def counterexamples():
    free = sc.gibbs(sc.Ising(nx.empty_graph(2), beta=1))
    found, law = sc.distance(free, 4), sc.coalescence_law(free)
    print("\nLemma 3.2 and the pair chain, for Gibbs on two free spins:")
    header("t", "d(t)", "ρ^t", "P(equal), one number", "P(equal), P ⊗ P")
    both = sc.product(free, free)
    for t in range(1, 5):
        apart = equal_at(both, t)
        row(t, *(f"{x:g}" for x in (found.d[t], found.slem**t, 1 - law.survival(t), apart)))
    print("\nTheorems 4.1 and 5.1, for the same chain against 'jump with probability 0.4':\n")
    print(sc.compare(free, jump_rule(free, 0.4)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--chains", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng = np.random.default_rng(arguments.seed)
    pairs = [random_pair(rng) for _ in range(max(arguments.chains // 2, 1))]
    header("Statement", "Holds for")
    for trials in (
        [statements_on_one(chain, rng) for chain in itertools.chain(*pairs)],
        [statements_on_two(pair) for pair in pairs],
    ):
        for statement in trials[0]:
            row(statement, f"{sum(trial[statement] for trial in trials)} of {len(trials)}")
    counterexamples()
