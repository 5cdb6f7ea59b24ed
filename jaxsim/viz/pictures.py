"""Writes a picture of a map, or a clip of an episode."""

import os
from operator import itemgetter
from pathlib import Path
from typing import Any

import jax
import numpy as np
from PIL import Image

from jaxsim.errors import InputError
from jaxsim.maps import LaneGraph
from jaxsim.maps.polyline import box_corners
from jaxsim.road import RoadMap
from jaxsim.vehicles import KINDS
from jaxsim.viz.canvas import Canvas
from jaxsim.viz.scenery import GROUND, Scenery
from jaxsim.world import State

INK, AGENT, FINISHED, GLASS = (30, 30, 30), (255, 140, 40), (230, 50, 50), (35, 40, 50)
GOAL, VIA = (60, 220, 120), (250, 250, 160)
KIND_COLOURS = {
    "car": (90, 180, 250),
    "truck": (175, 150, 245),
    "bus": (70, 205, 195),
    "motorcycle": (250, 160, 215),
    "bicycle": (200, 240, 110),
    "pedestrian": (215, 40, 160),
}
PICTURE_SIDE = 1400  # pixels
CLIP_SIZE, CLIP_SCALE = (560, 420), 6.0


def save_map_picture(road: RoadMap, path: str | os.PathLike[str], map: int = 0) -> None:
    """The whole map from above, north up. The file's ending picks the format."""
    graph = road.graphs[map]
    extent = np.ptp(graph.bounds, axis=0) + 30
    scale = (PICTURE_SIDE - 60) / extent.max()
    width, height = (extent * scale + 60).astype(int).tolist()
    canvas = Canvas(graph.bounds.mean(axis=0), (max(width, 400), max(height, 200)), scale, GROUND)
    Scenery(graph).draw(canvas)
    bar = 10 ** np.floor(np.log10(extent.max() / 5))
    canvas.label(f"{bar:g} m", INK, bar)
    _save(canvas.finished(), path)


def save_state_picture(
    road: RoadMap,
    state: State,
    path: str | os.PathLike[str],
    *,
    centre: tuple[float, float] | None = None,
    size: tuple[int, int] = CLIP_SIZE,
    scale: float = CLIP_SCALE,
) -> None:
    """One world, around its first agent unless told where. `scale` is in pixels for each metre."""
    state = jax.device_get(state.replace(key=None))
    graph = road.graphs[int(state.map)]
    _save(_frame(graph, Scenery(graph), state, centre, size, scale), path)


def check_clip_path(path: str | os.PathLike[str]) -> None:
    if Path(path).suffix.lower() != ".gif":
        raise InputError(f"{path}: a clip is written as a .gif")


def save_clip(road: RoadMap, states: State, path: str | os.PathLike[str]) -> None:
    """A GIF in real time, from one world's states, stacked on a leading axis.

    It follows the first agent that is on the road, or with none, stays on the middle of the map.
    Agents are orange, and one that has just finished is red.
    """
    check_clip_path(path)
    states = jax.device_get(states.replace(key=None))
    graph = road.graphs[int(states.map[0])]
    scenery, frames = Scenery(graph), []
    for step in range(len(states.tick)):
        state = jax.tree.map(itemgetter(step), states)
        frame = _frame(graph, scenery, state, None, CLIP_SIZE, CLIP_SCALE)
        frames.append(frame.quantize(64, Image.Quantize.FASTOCTREE))
    duration = max(20, 1000 * states.decision_time)
    _save(frames[0], path, save_all=True, append_images=frames[1:], duration=duration, loop=0)


def _frame(
    graph: LaneGraph, scenery: Scenery, state: Any, centre: Any, size: tuple[int, int], scale: float
) -> Image.Image:
    """`state` holds NumPy arrays."""
    vehicles, label = state.vehicles, f"{state.tick * state.dt:.1f} s"
    places = np.c_[vehicles.x, vehicles.y]
    agents = np.flatnonzero(vehicles.present[: state.roles.agents])
    if len(agents):
        label += f"   {vehicles.speed[agents[0]] * 3.6:.0f} km/h"
    if centre is None:
        centre = places[agents[0]] if len(agents) else graph.bounds.mean(axis=0)
    canvas = Canvas(np.array(centre), size, scale, GROUND)
    scenery.draw(canvas)
    if graph.signals:
        phases = zip(graph.signals, state.signals.phase, strict=False)
        scenery.draw_signals(canvas, [signal.phases[phase].state for signal, phase in phases])
    if len(agents) and state.missions is not None:
        _draw_stops(canvas, jax.tree.map(itemgetter(agents[0]), state.missions))

    # A pedestrian is drawn larger than life, or it would be a speck.
    length, width = np.maximum(vehicles.length, 0.8), np.maximum(vehicles.width, 0.8)
    boxes = box_corners(vehicles.x, vehicles.y, vehicles.heading, length, width)
    in_view = (np.abs(places - centre) < np.array(size) / scale / 2 + length[:, None]).all(axis=1)
    for index in np.flatnonzero((vehicles.present | vehicles.active) & in_view):
        colour = KIND_COLOURS[KINDS[vehicles.kind[index]]]
        if index < state.roles.agents:
            colour = AGENT if vehicles.active[index] else FINISHED
        canvas.polygon(box := boxes[index], colour)
        if length[index] > 1:
            part = min(0.32, 1.5 / length[index])
            canvas.line((1 - part) * box[[0, 3]] + part * box[[1, 2]], GLASS, 0.5)
    canvas.label(label, INK)
    return canvas.finished()


def _draw_stops(canvas: Canvas, mission: Any) -> None:
    ring = 2 * np.exp(1j * np.linspace(0, 2 * np.pi, 21))
    for number in range(max(mission.passed, mission.total - mission.count), mission.total):
        stop = number % mission.count
        points = np.c_[mission.stops.x[stop] + ring.real, mission.stops.y[stop] + ring.imag]
        canvas.line(points, GOAL if number == mission.total - 1 else VIA, 0.5)


def _save(image: Image.Image, path: str | os.PathLike[str], **options: Any) -> None:
    try:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        image.save(path, **options)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{path}: cannot be written ({getattr(error, 'strerror', None) or error})"
        ) from None
