"""A value at each node, drawn on the graph or on its grid."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sparsecftp import checks
from sparsecftp.errors import InputError
from sparsecftp.graph import Graph, as_graph, node_values
from sparsecftp.models import Model, RandomCluster
from sparsecftp.models.spins import SpinModel
from sparsecftp.plot.axes import axes, plain
from sparsecftp.plot.layout import grid_cells, positions
from sparsecftp.storage import Samples

_MOST_LABELLED, _MOST_IN_LEGEND = 40, 10
_MOST_VECTOR_ITEMS = 20_000
_TWO_COLOURS = "#9ecae1", "#b2182b"


def draw(model: Any, values: Any, *, ax: Any = None, pos: Mapping | None = None) -> Any:
    """A draw on its graph, or as an image if the graph is a two-dimensional grid.

    Parameters
    ----------
    model
        A model, or a graph. For a `RandomCluster`, the open edges are shown.
    values
        One configuration, or `Samples`, of which the first is shown.
    pos
        A point for each node, as networkx's layouts give it.

    Examples
    --------
    >>> from sparsecftp import Ising, lattice, sample
    >>> model = Ising(lattice(64, 64), beta=0.3)
    >>> draw(model, sample(model, rng=0)).get_title()
    'Ising(4,096 sites, beta=0.3, field=0)'
    """
    has_graph = isinstance(model, SpinModel | RandomCluster)
    if isinstance(model, Model) and not has_graph:
        raise InputError("this model has no graph; give a graph with the same nodes instead")
    graph = model.graph if has_graph else as_graph(model, None, directed=True)
    values, ax = values[0] if isinstance(values, Samples) else values, axes(ax)
    if isinstance(model, Model):
        ax.set_title(plain(model))
    if isinstance(model, RandomCluster):
        if (is_open := checks.reals(values, "values") > 0).shape != model.p.shape:
            raise InputError(f"values must have length {len(model.p)}, one for each edge")
        ends = model.tails[is_open], model.heads[is_open]
        _edges(ax, graph, _points(graph, pos), *ends, color=_TWO_COLOURS[1], scale=2)
        return ax
    values = np.broadcast_to(node_values(graph, values, "values"), len(graph))
    levels = model.values if isinstance(model, Model) else np.unique(values)
    _by_level(ax, graph, values, levels, pos)
    return ax


def _by_level(ax: Any, graph: Graph, values: Any, levels: Any, pos: Mapping | None) -> None:
    from matplotlib import colormaps, colors, patches

    if len(levels) > _MOST_IN_LEGEND:
        ax.figure.colorbar(paint(ax, graph, values, pos, cmap="turbo"), ax=ax, label="value")
        return
    shades = _TWO_COLOURS if len(levels) <= 2 else colormaps["tab10"](range(len(levels)))
    style = {"cmap": colors.ListedColormap(shades), "vmin": -0.5, "vmax": len(shades) - 0.5}
    paint(ax, graph, np.searchsorted(levels, values), pos, **style)
    keys = [patches.Patch(color=c, label=f"{x:g}") for c, x in zip(shades, levels, strict=False)]
    ax.legend(handles=keys, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)


def paint(ax: Any, graph: Graph, values: np.ndarray, pos: Mapping | None, **style: Any) -> Any:
    """Colour each node by its value, and give the artist that holds the colours."""
    if pos is None and (cells := grid_cells(graph)) is not None:
        image = np.full(cells.max(axis=0) + 1, np.nan)
        image[tuple(cells.T)] = values
        ax.set_axis_off()
        return ax.imshow(image, interpolation_stage="rgba", **style)
    points, n = _points(graph, pos), len(graph)
    _edges(ax, graph, points, *graph.edge_arrays()[:2], color="0.75", scale=1)
    if n <= _MOST_LABELLED:
        for node, point in zip(graph.nodes, points, strict=True):
            place = {"xytext": (0, 7), "textcoords": "offset points", "ha": "center"}
            ax.annotate(plain(node), point, fontsize=8, **place)
    size, rim = np.clip(15_000 / n, 0.3, 110), 0.4 * (n <= 500)
    style |= {"linewidths": rim, "edgecolors": "0.3", "rasterized": n > _MOST_VECTOR_ITEMS}
    return ax.scatter(*points.T, s=size, c=values, zorder=2, **style)


def _points(graph: Graph, pos: Mapping | None) -> np.ndarray:
    return positions(graph) if pos is None else node_values(graph, pos, "pos", width=2)


def _edges(
    ax: Any, graph: Graph, points: np.ndarray, tails: Any, heads: Any, color: str, scale: float
) -> None:
    lines = np.stack([points[tails], points[heads], np.full((len(tails), 2), np.nan)], axis=1)
    if grid_cells(graph) is not None and np.array_equal(points, positions(graph)):
        lines = lines[np.abs(lines[:, 0] - lines[:, 1]).max(axis=1) <= 1]  # none that wrap round
    width = scale * np.clip(30 / (1 + len(tails)) ** 0.5, 0.1, 1)
    ax.plot(*lines.reshape(-1, 2).T, color=color, linewidth=width, zorder=1)
    ax.set_aspect("equal")
    ax.set_axis_off()
