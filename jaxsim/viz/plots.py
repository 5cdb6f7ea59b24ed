"""Matplotlib plots of a map, its lane grid and a state. Each returns its axes, in local metres."""

from itertools import groupby
from typing import Any

import jax
import numpy as np
import shapely
from jaxtyping import Float

from jaxsim.errors import InputError
from jaxsim.road import RoadMap, lookup
from jaxsim.road.tables import CELL, Tables
from jaxsim.state import State
from jaxsim.viz.arguments import Arguments, get_graph
from jaxsim.viz.canvas import Colour, Points
from jaxsim.viz.scene import Scene
from jaxsim.viz.scenery import GROUND, Scenery

Axes = Any  # matplotlib's, which is slow to import
Point = tuple[float, float]
Bounds = tuple[float, float, float, float]
MARGIN = 15.0  # metres around a whole map
MOST_CELLS = 2000  # across a plot; a wider one shows every nth cell


def plot_map(
    road: RoadMap,
    ax: Axes = None,
    *,
    map: int = 0,
    centre: Point | None = None,
    radius: float | None = None,
    names: bool = False,
) -> Axes:
    """Plots the whole map, or `radius` metres around `centre`. `names` labels the roads."""
    graph = get_graph(road, map)
    plot = _Plot(ax, _find_bounds(graph.bounds, centre, radius))
    Scenery.of(graph).draw(plot)
    for name, lanes in graph.roads.items() if names else ():
        lane = graph.lanes[lanes[0]]
        x, y = shapely.LineString(lane.centreline).interpolate(0.3, normalized=True).coords[0]
        if lane.junction is None and shapely.intersects_xy(shapely.box(*plot.bounds), x, y):
            card = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1}
            plot.ax.text(x, y, name, size=7, ha="center", va="center", bbox=card, parse_math=False)
    return plot.finish()


def plot_state(
    road: RoadMap,
    state: State,
    ax: Axes = None,
    *,
    follow: int | None = None,
    centre: Point | None = None,
    radius: float | None = 50.0,
) -> Axes:
    """Plots a world around `centre`, `follow` or its first agent. A None `radius` shows all."""
    scene = Scene(road, state, follow)
    middle = scene.centre if centre is None else centre
    plot = _Plot(ax, _find_bounds(scene.graph.bounds, middle, radius))
    scene.draw(plot)
    plot.ax.set_title(scene.caption)
    return plot.finish()


def plot_grid(
    road: RoadMap,
    ax: Axes = None,
    *,
    map: int = 0,
    centre: Point | None = None,
    radius: float | None = None,
) -> Axes:
    """Plots how many segments `locate` compares in each cell. Cells with none are blank."""
    from matplotlib.ticker import MaxNLocator

    graph = get_graph(road, map)
    plot = _Plot(ax, _find_bounds(graph.bounds, centre, radius))
    low, high = np.floor(np.array(plot.bounds).reshape(2, 2) / CELL)
    stride = int(np.ceil((high - low + 1).max() / MOST_CELLS))
    x, y = ((np.arange(a, b + 1, stride) + 0.5) * CELL for a, b in zip(low, high, strict=True))
    rows = np.asarray(_find_lists(road.tables, *np.array(np.meshgrid(x, y), np.float32), int(map)))
    lists = jax.device_get(road.tables.nearest)
    in_row = np.append((lists.segment >= 0).sum(axis=1), 0)  # -1 reads that last one
    counts = np.append(in_row[:-1] + in_row[lists.more].sum(axis=1), 0)[rows]
    half = stride * CELL / 2
    extent = (x[0] - half, x[-1] + half, y[0] - half, y[-1] + half)
    style = {"origin": "lower", "extent": extent, "interpolation": "nearest", "vmin": 1}
    image = plot.ax.imshow(np.ma.masked_equal(counts, 0), **style)
    ticks = MaxNLocator(integer=True)
    plot.ax.figure.colorbar(image, ax=plot.ax, label="segments in the cell", ticks=ticks)
    for lane in graph.lanes:
        plot.line(lane.centreline, (255, 255, 255), 0.1)
    return plot.finish()


@jax.jit
def _find_lists(tables: Tables, x: jax.Array, y: jax.Array, map: jax.Array) -> jax.Array:
    cell_at = jax.vmap(lookup.find_cell, (None, 0, 0, None))
    return tables.cells.nearest[cell_at(tables, x.ravel(), y.ravel(), map)].reshape(x.shape)


def _find_bounds(extent: Float[np.ndarray, "2 2"], centre: Any, radius: float | None) -> Bounds:
    given = Arguments(centre=centre, radius=radius)
    if (radius := given.radius) is None:
        return (*(extent[0] - MARGIN), *(extent[1] + MARGIN))
    x, y = given.centre or extent.mean(axis=0)
    return x - radius, y - radius, x + radius, y + radius


class _Plot:
    """Implements `Surface` on matplotlib axes. It gathers shapes, as an artist each is slow."""

    def __init__(self, ax: Axes, bounds: Bounds) -> None:
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots(figsize=(7, 6), layout="constrained")[1]
        elif not hasattr(ax, "add_collection"):
            raise InputError(f"ax must be matplotlib axes, not a {type(ax).__name__}")
        self.ax, self.bounds = ax, bounds
        box = ax.get_window_extent()
        self.scale = min(box.width / (bounds[2] - bounds[0]), box.height / (bounds[3] - bounds[1]))
        self._shapes: list[tuple[Points, Colour, float | None]] = []

    def polygon(self, points: Points, fill: Colour) -> None:
        self._shapes.append((points, fill, None))

    def line(self, points: Points, colour: Colour, metres: float) -> None:
        self._shapes.append((points, colour, metres))

    def finish(self) -> Axes:
        """Adds the gathered shapes to the axes, and returns the axes."""
        from matplotlib.collections import LineCollection, PolyCollection

        points_in_a_metre = self.scale * 72 / self.ax.figure.dpi
        for is_area, run in groupby(self._shapes, lambda shape: shape[2] is None):
            points, colours, metres = zip(*run, strict=True)
            shades: Any = np.array(colours) / 255
            if is_area:
                shapes: Any = PolyCollection(points, facecolors=shades, linewidths=0)
            else:
                widths = np.maximum(np.array(metres) * points_in_a_metre, 0.3)
                shapes = LineCollection(points, colors=shades, linewidths=widths)
            shapes.set_zorder(0.5)  # under whatever the user adds
            self.ax.add_collection(shapes)
        self.ax.set(xlim=self.bounds[::2], ylim=self.bounds[1::2], aspect="equal")
        self.ax.set(facecolor=np.array(GROUND) / 255, xlabel="x (m)", ylabel="y (m)")
        return self.ax
