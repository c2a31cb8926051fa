from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from small_chains import birth_death

import sparsecftp as sc

CRITICAL = np.log1p(2**0.5) / 2
FILES = Path(__file__).parents[3] / "shared" / "files"


def ising(graph, beta, **options):
    return sc.gibbs(sc.Ising(graph, beta=beta, **options))


def lazy(graph):
    return sc.random_walk(graph, laziness=0.5)


def rows_off():
    matrix = ising(sc.lattice(3, 3), 1).matrix.toarray()
    return sc.MarkovChain(matrix + np.diag(np.random.default_rng(0).uniform(-1e-6, 1e-6, 512)))


def three_wells():
    x = np.arange(41)
    rises = np.diff(-40 * np.sin(np.pi * x / 20) ** 2 - 0.03 * x)
    return sc.MarkovChain(birth_death(41, *np.exp(np.minimum([rises, -rises], 0)) / 2))


def looped_square():
    graph = nx.cycle_graph(4)
    graph.add_weighted_edges_from((v, v, 2) for v in range(4))
    return sc.random_walk(graph)


# The chain, its gap, and the relative precision to which that is quoted.
GAPS = {
    "two states": (lambda: sc.MarkovChain([[0.7, 0.3], [0.1, 0.9]]), 0.4, 1e-15),
    "one state": (lambda: sc.MarkovChain([[1]]), 1, 0),
    "absorbing": (lambda: sc.MarkovChain([[0.5, 0.5], [0, 1]]), 0.5, 0),
    "nilpotent": (lambda: sc.MarkovChain([[0.5, 0.5, 0], [0, 0.5, 0.5], [0.5, 0.5, 0]]), 1, 0),
    "3x3": (lambda: ising(sc.lattice(3, 3), CRITICAL), 1 - 0.997409385126011, 1e-12),
    "4x4": (lambda: ising(sc.lattice(4, 4), CRITICAL), 1 - 0.999245567376453, 1e-11),
    "4x5": (lambda: ising(sc.lattice(4, 5), CRITICAL), 1 - 0.99951136742327, 1e-10),
    "3x3 cold": (lambda: ising(sc.lattice(3, 3), 2), 6.44413290319379e-14, 1e-14),
    "3x3 colder": (lambda: ising(sc.lattice(3, 3), 3), 7.25531744828995e-21, 1e-14),
    "K12": (lambda: ising(nx.complete_graph(12), 1.5), 5.15001035645926e-45, 1e-14),
    "ring": (lambda: ising(nx.cycle_graph(15), 0.6), (1 - np.tanh(1.2)) / 15, 1e-14),
    "cold ring": (lambda: ising(nx.cycle_graph(15), 7), 2 / (1 + np.exp(28)) / 15, 1e-14),
    "square": (lambda: ising(nx.cycle_graph(4), 0.5), 1 - 0.940398538988941, 1e-13),
    "antiferromagnet": (lambda: ising(nx.cycle_graph(4), -0.5), 0.059601461011059, 1e-13),
    "antiferro ring": (lambda: ising(nx.cycle_graph(14), -0.5), (1 - np.tanh(1)) / 14, 1e-14),
    "colourings": (
        lambda: sc.gibbs(sc.Coloring(nx.cycle_graph(4), q=4)),
        1 - 0.911500291654753,
        1e-13,
    ),
    "rows off": (rows_off, 5.563848e-7, 1e-7),
    "wells": (three_wells, 5.84505461781061e-19, 1e-13),
    "petersen": (lambda: sc.random_walk(nx.petersen_graph()), 1 / 3, 1e-15),
    "even cycle": (lambda: sc.random_walk(nx.cycle_graph(100)), 0, 0),
    "odd cycle": (lambda: sc.random_walk(nx.cycle_graph(101)), 1 - 0.999516282291988, 1e-11),
    "long odd cycle": (
        lambda: sc.random_walk(sc.lattice(100_001)),
        2 * np.sin(np.pi / 200_002) ** 2,
        1e-15,
    ),
    "two cycles": (lambda: lazy(nx.disjoint_union(*[nx.cycle_graph(50)] * 2)), 0, 0),
    "loops": (looped_square, 0.5, 1e-15),
    "path": (lambda: lazy(nx.path_graph(30)), np.sin(np.pi / 58) ** 2, 1e-15),
    "long path": (
        lambda: lazy(sc.lattice(300_000, periodic=False)),
        np.sin(np.pi / 599_998) ** 2,
        1e-15,
    ),
    "torus": (lambda: lazy(sc.lattice(150, 150)), np.sin(np.pi / 150) ** 2 / 2, 1e-15),
    "nearly square": (lambda: lazy(sc.lattice(150, 151)), np.sin(np.pi / 151) ** 2 / 2, 1e-15),
    "odd torus": (lambda: sc.random_walk(sc.lattice(99, 99)), 2 * np.sin(np.pi / 198) ** 2, 1e-15),
    "underflow": (
        lambda: sc.MarkovChain(birth_death(600, 0.1, 0.4)),
        0.5 - 0.4 * np.cos(np.pi / 600),
        1e-15,
    ),
    "directed": (lambda: lazy(nx.cycle_graph(20, nx.DiGraph)), 1 - 0.987688340595138, 1e-12),
    "long directed": (
        lambda: lazy(nx.cycle_graph(10_000, nx.DiGraph)),
        2 * np.sin(np.pi / 20_000) ** 2,
        1e-15,
    ),
    "4-path": (lambda: sc.metropolis_walk(nx.path_graph(4)), 1 - 0.5**0.5, 1e-15),
    "pendant": (lambda: sc.metropolis_walk(nx.lollipop_graph(3, 1)), 1 / 3, 1e-15),
    "K23": (lambda: sc.metropolis_walk(nx.complete_bipartite_graph(2, 3)), 1 / 3, 1e-15),
    "hub": (lambda: sc.metropolis_walk(nx.wheel_graph(5)), 5 / 12, 1e-15),
}


@pytest.mark.parametrize("rtol", [1e-3, 1e-8])
@pytest.mark.parametrize("name", GAPS)
def test_the_gap_is_right_to_its_stated_error(name, rtol):
    make, gap, precision = GAPS[name]
    result = sc.slem(make(), rtol=rtol)
    assert abs(result.gap - gap) <= result.error + precision * gap
    assert result.error <= rtol * gap
    assert float(result) == result.value == 1 - result.gap


@pytest.mark.parametrize(
    ("chain", "second", "least"),
    [
        (lambda: sc.MarkovChain([[0.1, 0.9, 0], [0.45, 0.1, 0.45], [0, 0.9, 0.1]]), 0.1, -0.8),
        (GAPS["petersen"][0], 1 / 3, -2 / 3),
        (GAPS["even cycle"][0], np.cos(np.pi / 50), -1),
        (GAPS["two cycles"][0], 1, 0),
        (GAPS["torus"][0], 1 - GAPS["torus"][1], 0),
        (GAPS["odd torus"][0], (1 + np.cos(2 * np.pi / 99)) / 2, -np.cos(np.pi / 99)),
        (GAPS["4x4"][0], 0.999245567376453, 0),
        (GAPS["directed"][0], None, None),
    ],
)
def test_both_ends_of_the_spectrum(chain, second, least):
    result = sc.slem(chain())
    assert (result.lambda_2, result.lambda_min) == pytest.approx((second, least), abs=1e-8)


@pytest.mark.slow
def test_the_five_by_five_torus():
    result = sc.slem(ising(sc.lattice(5, 5), CRITICAL), rtol=1e-8)
    assert result.lambda_2 == pytest.approx(0.99970895362445, abs=result.error + 1e-14)


@pytest.mark.skipif(not FILES.exists(), reason="needs the shared files")
def test_walks_on_real_graphs():
    rows = [line.split("\t") for line in (FILES / "expected.tsv").read_text().splitlines()[1:]]
    expected = {row[0]: float(row[3]) for row in rows if row[3]}
    assert len(expected) >= 6
    for name, second in expected.items():
        graph = sc.read_graph(FILES / name).without_loops().largest_component()
        result = sc.slem(sc.random_walk(graph, weight=None), rtol=1e-8)
        assert result.lambda_2 == pytest.approx(second, abs=1e-10)


@pytest.mark.skipif(not FILES.exists(), reason="needs the shared files")
@pytest.mark.parametrize(
    ("name", "value", "close"), [("soccer", 0.7754950909, 1e-9), ("chutes_ladders", 0.95993, 2e-4)]
)
def test_real_transition_matrices(name, value, close):
    chain = sc.read_chain(FILES / "transition" / f"{name}.csv")
    assert sc.slem(chain).value == pytest.approx(value, abs=close)
