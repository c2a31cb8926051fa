"""Draws from the stationary law of a matrix or of a user's rule."""

import exact
import networkx as nx
import numpy as np
import pytest
from exact import LEVEL

import sparsecftp as sc

AWKWARD = np.array([[0.5, 0.5, 0], [0, 0.5, 0.5], [0.5, 0.5, 0]])


def fits(draws, probabilities):
    return (
        exact.chi_square(np.bincount(draws.values, minlength=len(probabilities)), probabilities)
        > LEVEL
    )


def test_a_matrix_whose_inverse_cdf_rule_never_coalesces():
    assert fits(sc.sample(sc.MarkovChain(AWKWARD), 500_000, rng=0), np.array([0.25, 0.5, 0.25]))
    rule = sc.UpdateRule(lambda x, u: int(np.searchsorted(AWKWARD[x].cumsum(), u)), states=range(3))
    with pytest.raises(sc.CoalescenceError, match="MarkovChain"):
        sc.sample(rule, max_work=1e7)


@pytest.mark.parametrize("seed", range(4))
def test_random_matrices(seed):
    matrix = np.random.default_rng(seed).random((6, 6)) ** 4
    matrix /= matrix.sum(axis=1, keepdims=True)
    draws = sc.sample(sc.MarkovChain(matrix), 200_000, rng=seed)
    assert fits(draws, np.linalg.matrix_power(matrix, 4096)[0])


def test_labels_transient_states_and_walks():
    assert set(sc.sample(sc.MarkovChain([[0.5, 0.5], [0, 1]], states="ab"), 50).values) == {"b"}
    graph = nx.lollipop_graph(4, 3)
    degrees = np.array([d for _, d in graph.degree])
    assert fits(sc.sample(sc.random_walk(graph), 50_000, rng=0), degrees / degrees.sum())


@pytest.mark.parametrize(
    ("matrix", "cause"), [(np.eye(2), "reducible"), (np.eye(2)[::-1], "periodic")]
)
def test_a_chain_that_cannot_coalesce(matrix, cause):
    with pytest.raises(sc.CoalescenceError, match=cause):
        sc.sample(sc.MarkovChain(matrix))


def drift(x, u):
    return min(x + 1, 3) if u < 0.4 else max(x - 1, 0)


@pytest.mark.parametrize("given", [{"bottom": 0, "top": 3}, {"states": range(4)}])
def test_an_update_rule(given):
    weights = (2 / 3) ** np.arange(4)
    assert fits(sc.sample(sc.UpdateRule(drift, **given), 10_000, rng=0), weights / weights.sum())


def test_a_rule_on_a_lattice_too_large_to_list():
    n, beta = 64, 0.3

    def heat_bath(s, u):  # in place, as users write it
        v, rest = divmod(u * n, 1)
        v = int(v)
        s[v] = 1 if rest < 1 / (1 + np.exp(-2 * beta * (s[v - 1] + s[(v + 1) % n]))) else -1
        return s

    rule = sc.UpdateRule(heat_bath, bottom=-np.ones(n, int), top=np.ones(n, int))
    s = sc.sample(rule, 100, rng=0).values
    assert exact.within_error((s * np.roll(s, 1, axis=1)).mean(axis=1), np.tanh(beta))
    assert (rule.top == 1).all()


def test_a_breach_of_the_order_between_bottom_and_top_is_caught():
    def swaps_inside(x, u):
        return {1: 2, 2: 1}.get(x, x) if u > 0.8 else drift(x, u)

    with pytest.raises(sc.InputError, match="not monotone"):
        sc.sample(sc.UpdateRule(swaps_inside, bottom=0, top=3))


def test_gibbs_stands_for_its_model():
    model = sc.Ising(sc.lattice(40), beta=0.3)
    assert np.array_equal(sc.sample(sc.gibbs(model), 3, rng=0), sc.sample(model, 3, rng=0))
