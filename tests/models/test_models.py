"""Weights, normalising constants, and what models refuse."""

import itertools

import exact
import networkx as nx
import numpy as np
import pandas as pd
import pytest

import sparsecftp as sc

HOUSE, PATH = exact.weighted(nx.house_graph(), [0.5, 2, 1]), nx.path_graph(3)
LOOP = nx.Graph([(0, 1), (1, 1), (1, 2)])


@pytest.mark.parametrize(
    "truth",
    [
        exact.ising(HOUSE, 0.7, [1, 0, -2, 0, 1], fixed={1: -1, 3: 1}),
        exact.ising(HOUSE, -0.7, 0.3, values=(0, 1), fixed={2: 1}),
        exact.ising(HOUSE, 0.1, 0.3, values=(-2, 300)),
        exact.potts(HOUSE, 3, 0.7, [0, 1, -1], fixed={0: 2}),
        exact.coloring(HOUSE, 3, {0: [0, 2]}, fixed={4: 1}),
        exact.hard_core(LOOP, [2, 3, 0.5]),
        exact.spin_system(LOOP, [[2, 0], [0, 3]], [1, 4]),
        exact.random_cluster(HOUSE, [0, 1, 0.2, 0.4, 0.6, 0.8], 1.5),
    ],
    ids=lambda truth: repr(truth.model),
)
def test_log_prob_is_the_definition(truth):
    states = list(itertools.product(truth.values, repeat=len(truth.model.nodes)))
    assert np.exp(truth.model.log_prob(states)) == pytest.approx(truth.probabilities)
    assert truth.model.log_partition() == pytest.approx(truth.log_partition)


@pytest.mark.parametrize(
    ("graph", "q", "count"),
    [
        (nx.petersen_graph(), 3, 120),
        (nx.cycle_graph(20), 3, 2**20 + 2),
        (nx.complete_graph(4), 3, 0),
    ],
)
def test_the_number_of_colourings(graph, q, count):
    assert np.exp(sc.Coloring(graph, q=q).log_partition()) == pytest.approx(count, rel=1e-12)


def test_components_are_enumerated_apart():
    model = sc.Ising(nx.disjoint_union_all([nx.path_graph(20)] * 3 + [PATH] * 50), beta=1)
    assert model.log_partition() == pytest.approx(53 * np.log(2) + 157 * np.log(2 * np.cosh(1)))


def test_log_weight_is_batched_and_aligned_by_label():
    model = sc.Ising(nx.path_graph("abc"), beta=1, field=[1, 0, 0])
    assert model.log_weight(np.ones((2, 5, 3))).shape == (2, 5)
    state = {"c": -1, "b": 1, "a": 1}
    for given in [1, 1, -1], state, pd.Series(state), pd.DataFrame([state]):
        assert model.log_weight(given) == 1


def test_a_self_loop_changes_nothing_with_plus_and_minus_one_or_potts():
    for make in (lambda g: sc.Ising(g, beta=1), lambda g: sc.Potts(g, q=3, beta=1)):
        assert make(LOOP).log_partition() == make(PATH).log_partition()


def test_colourings_and_hard_core_ignore_weights():
    zero = nx.Graph([(0, 1, {"weight": 0})])
    assert (
        sc.Coloring(zero, q=2).log_weight([1, 1]) == sc.HardCore(zero).log_weight([1, 1]) == -np.inf
    )


def test_edge_probabilities_in_every_form():
    graph = nx.Graph([(2, 1, {"p": 0.1}), (0, 1, {"p": 0.2})])
    for p in [0.1, 0.2], "p", {(1, 2): 0.1, (0, 1): 0.2}:
        model = sc.RandomCluster(graph, p=p, q=2)
        assert (model.edges, model.p.tolist()) == (list(graph.edges), [0.1, 0.2])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: sc.Ising(PATH, beta=np.nan), "NaN"),
        (lambda: sc.Ising(PATH, beta=1e200), "float64"),
        (lambda: sc.Ising(PATH, beta=1, values=(1, 1)), "two different"),
        (lambda: sc.Ising(LOOP, beta=1, values=(0, 1)), "field=.*without_loops"),
        (lambda: sc.Ising(PATH, beta=1, fixed={7: 1}), "unknown node"),
        (lambda: sc.Ising(PATH, beta=1, fixed={0: 0}), "value 0"),
        (lambda: sc.Ising(PATH, beta=1).log_weight([0, 1, 1]), "value 0"),
        (lambda: sc.Ising(PATH, beta=1).log_weight([1, 1]), "length 3"),
        (lambda: sc.Potts(PATH, q=2.5, beta=1), "whole number"),
        (lambda: sc.Potts(PATH, q=4, beta=1, field=[1, 2, 3]), "shape"),
        (lambda: sc.Coloring(LOOP, q=5), "no proper colouring exists"),
        (lambda: sc.Coloring(PATH, q=5, fixed={0: 1, 1: 1}), "no proper colouring exists"),
        (lambda: sc.Coloring(PATH, q=5, allowed={0: []}), "no value"),
        (lambda: sc.Coloring(PATH, q=5, allowed={0: [5]}), "from 0 to 4"),
        (lambda: sc.HardCore(PATH, fugacity=-1), "negative"),
        (lambda: sc.SpinSystem(PATH, interaction=[[1, 2], [3, 4]]), "symmetric"),
        (lambda: sc.SpinSystem(LOOP, interaction=1 - np.eye(3)), "no value"),
        (lambda: sc.Ising(PATH, beta=10, field=1e308), "overflows"),
        (lambda: sc.Ising(PATH, beta=1, fixed={0: [1, 1]}), "one value"),
        (lambda: sc.Ising(PATH, beta=1).log_weight([[1, 1, 1], [1]]), "one length"),
        (lambda: sc.CustomModel(3, values=2, log_weight=np.sum), "values must list"),
        (lambda: sc.RandomCluster(PATH, p=0.5, q=0.5), "q must"),
        (lambda: sc.RandomCluster(PATH, p=2, q=2), "p must"),
        (lambda: sc.CustomModel(2, values=(0, 1), log_weight=np.sum).log_partition(), "each row"),
    ],
)
def test_bad_models(make, cause):
    with pytest.raises(sc.InputError, match=cause):
        make()


def test_a_model_cannot_be_changed():
    with pytest.raises(AttributeError, match="new model"):
        sc.Ising(PATH, beta=0).beta = 5


def test_limits():
    with pytest.raises(sc.TooLargeError):
        sc.Potts(PATH, q=10**9, beta=1)
    with pytest.raises(sc.TooLargeError):
        sc.CustomModel(10**5, values=range(9), log_weight=np.sum).log_partition()
