"""Draws against closed forms and published values, and inputs that trip other samplers."""

from pathlib import Path

import exact
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from exact import LEVEL, kaufman_edge_mean, within_error
from scipy import special, stats

import sparsecftp as sc

CRITICAL = np.log(1 + np.sqrt(2)) / 2
EDGE = nx.path_graph(2)
WEIGHTS = Path(__file__).parents[3] / "shared/files/weights"


def edge_mean(graph):
    tails, heads, _ = graph.edge_arrays()
    return lambda s: np.c_[(s[:, tails] * s[:, heads]).mean(axis=1), s.sum(axis=1)]


@pytest.mark.parametrize(
    ("beta", "value"), [(0.3, 0.3522495), (CRITICAL, 0.7095381), (0.6, 0.9545431)]
)
def test_kaufmans_formula_gives_the_published_values(beta, value):
    assert kaufman_edge_mean(128, beta) == pytest.approx(value, abs=2e-7)


@pytest.mark.parametrize(
    ("side", "beta", "size", "method"),
    [
        (128, 0.3, 2000, "spin"),
        (12, CRITICAL, 40_000, "spin"),
        (12, CRITICAL, 20_000, "cluster"),
        (64, CRITICAL, 500, "auto"),
        (64, 0.6, 1000, "auto"),
    ],
)
def test_tori_agree_with_kaufman(side, beta, size, method):
    torus = sc.lattice(side, side)
    draws = sc.sample(
        sc.Ising(torus, beta=beta), size, rng=0, method=method, observe=edge_mean(torus)
    )
    energy, magnetisation = draws.values.T
    assert within_error(energy, kaufman_edge_mean(side, beta))
    assert (
        stats.binomtest(int((magnetisation > 0).sum()), np.count_nonzero(magnetisation)).pvalue
        > LEVEL
    )


@pytest.mark.parametrize("method", ["auto", "spin", "cluster"])
class TestSmallIsing:
    @pytest.mark.parametrize(("values", "chance"), [((0, 1), 0.475367), ((-1, 1), 0.440399)])
    def test_one_edge(self, method, values, chance):
        draws = sc.sample(sc.Ising(EDGE, beta=1, values=values), 200_000, rng=0, method=method)
        assert within_error((draws.values == 1).all(axis=1), chance)

    def test_an_edge_listed_in_both_directions_is_one_edge(self, method, tmp_path):
        (tmp_path / "edge.txt").write_text("a b 0.5\nb a 0.5\n")
        model = sc.Ising(sc.read_graph(tmp_path / "edge.txt"), beta=1)
        assert within_error(
            sc.sample(model, 50_000, rng=0, method=method).values.prod(axis=1), 0.462117
        )

    def test_two_free_spins_over_seeds(self, method):
        model = sc.Ising(nx.empty_graph(2), beta=1, values=(0, 1))
        states = [
            sc.sample(model, rng=seed, method=method).values[0] @ [2, 1] for seed in range(2000)
        ]
        assert stats.chisquare(np.bincount(states, minlength=4)).pvalue > LEVEL

    def test_ring_of_eight(self, method):
        draws = sc.sample(sc.Ising(sc.lattice(8), beta=0.5), 200_000, rng=0, method=method).values
        assert within_error(draws[:, 0] * draws[:, 1], 0.4656)

    @pytest.mark.parametrize("field", [800, np.inf, 1e20, 1e290])
    def test_a_huge_field_pins_its_spin(self, method, field):
        model = sc.Ising(EDGE, beta=1, field=[field, 0])
        draws = sc.sample(model, 50_000, rng=0, method=method).values
        assert (draws[:, 0] == 1).all()
        assert within_error(draws[:, 1], np.tanh(1))

    def test_all_nodes_fixed(self, method):
        draws = sc.sample(sc.Ising(EDGE, beta=1, fixed={0: 1, 1: -1}), 2, method=method)
        assert draws.values.tolist() == [[1, -1], [1, -1]]

    def test_fields_as_a_series_in_another_order(self, method):
        graph, field = nx.path_graph("abc"), pd.Series({"c": 0.1, "a": 2.0, "b": 0.7})
        by_label, in_order = (
            sc.sample(sc.Ising(graph, beta=1, field=h), 100, rng=0, method=method).values
            for h in (field, [2.0, 0.7, 0.1])
        )
        assert np.array_equal(by_label, in_order)


@pytest.mark.parametrize("method", ["auto", "cluster"])
def test_a_strongly_coupled_clique(method):
    model = sc.Ising((1 - np.eye(10)) / 2, beta=1, field=0.1)
    assert within_error(sc.sample(model, 100_000, rng=0, method=method).values[:, 0] > 0, 0.880673)


@pytest.mark.parametrize("method", ["spin", "cluster", "enumerate"])
def test_a_huge_field_swamps_no_other_term(method):
    truth = exact.potts(nx.path_graph(3), 3, 1, fixed={0: 0})
    model = sc.Potts(nx.path_graph(3), q=3, beta=1, field={0: [1e20, 0, 0]})
    assert exact.p_value(truth, 50_000, model, method=method) > LEVEL
    assert model.log_prob([0, 1, 1]) == pytest.approx(truth.model.log_prob([0, 1, 1]))


def test_thirty_densely_coupled_nodes():
    w = np.triu(np.random.default_rng(0).normal(0, 0.3, (30, 30)), 1)
    w += w.T
    s = np.asarray(sc.sample(sc.Ising(w, beta=1, values=(0, 1)), 50_000, rng=0), float)
    residuals = s - special.expit(s @ w)  # of each node given the rest, so of mean 0
    assert all(within_error(column, 0) for column in residuals.T)


@pytest.mark.parametrize("beta", [0.3, 3, 100, 1e4])
def test_enumeration_survives_any_coupling(beta):
    random = np.random.default_rng(0)
    truth = exact.ising(exact.weighted(nx.complete_graph(14), random.choice([-1, 1], 91)), beta)
    assert truth.model.log_partition() == pytest.approx(truth.log_partition, rel=1e-12)
    assert exact.p_value(truth, 100_000, method="enumerate") > LEVEL


def test_thirty_four_spins_match_the_closed_form():
    n, beta = 34, 0.04
    k = np.arange(n + 1)
    log_weights = np.log(special.comb(n, k)) + beta * ((2 * k - n) ** 2 - n) / 2
    model = sc.Ising(nx.complete_graph(n), beta=beta)
    assert model.log_partition() == pytest.approx(special.logsumexp(log_weights), rel=1e-12)


@pytest.mark.skipif(not WEIGHTS.exists(), reason="needs the public files")
def test_the_symptom_network_has_its_mean_score():
    graph = sc.read_graph(WEIGHTS / "EmpiricalWeightParameters_2018.txt")
    field = sc.read_node_values(WEIGHTS / "EmpiricalThresholdParameters.txt", graph)
    model = sc.Ising(graph, beta=1, field=field, values=(0, 1))
    states = np.indices((2,) * 14).reshape(14, -1).T
    assert np.exp(model.log_prob(states)) @ states.sum(axis=1) == pytest.approx(1.3792834906)
    assert within_error(sc.sample(model, 1_000_000, rng=0).values.sum(axis=1), 1.3792834906)


def test_colourings_of_a_path_over_many_seeds():
    model = sc.Coloring(nx.path_graph(3), q=7)
    draws = np.array(
        [sc.sample(model, rng=seed, method="spin").values[0] for seed in range(20_000)]
    )
    counts = np.bincount(draws @ [49, 7, 1], minlength=343)
    assert exact.chi_square(counts, exact.coloring(nx.path_graph(3), 7).probabilities) > LEVEL


@pytest.mark.parametrize(("degree", "q"), [(3, 6), (4, 20), (6, 15), (8, 24)])
def test_large_colourings_are_proper_and_the_same_from_both_kernels(degree, q):
    graph = nx.random_regular_graph(degree, 200, seed=0)
    model = sc.Coloring(graph, q=q, allowed={0: range(1, q)})
    many = sc.sample(model, 128, rng=0)
    assert (model.log_weight(many) == 0).all()
    for k in (0, 9, 127):
        alone = sc.sample(model, rng=0, first=k)
        assert np.array_equal(alone.values[0], many.values[k])
        assert alone.horizon[0] == many.horizon[k]


def test_a_tree_with_a_hub_has_independent_steps_between_colours():
    draws = sc.sample(sc.Coloring(nx.star_graph(100), q=200), 5000, rng=0).values
    steps = (draws[:, 1:] - draws[:, :1]) % 200
    assert steps.min() > 0
    assert stats.chisquare(np.bincount(steps.ravel())[1:]).pvalue > LEVEL


@pytest.mark.parametrize("graph", [nx.barabasi_albert_graph(300, 2, seed=0), nx.complete_graph(40)])
def test_clusters_and_spins_agree_on_graphs_of_many_leaves(graph):
    model = sc.Ising(graph, beta=8 / graph.number_of_edges() ** 0.9, field=0.5)
    energies = [
        sc.sample(model, 8000, rng=k, method=method, observe=model.log_weight).values
        for k, method in enumerate(["spin", "cluster"])
    ]
    assert stats.ttest_ind(*energies).pvalue > LEVEL
