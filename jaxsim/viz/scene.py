"""Draws one state: the map, its signals, the stops of a mission, and every road user."""

from operator import itemgetter
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from jaxsim.errors import InputError
from jaxsim.maps import LaneGraph
from jaxsim.reading.polyline import box_corners
from jaxsim.road import RoadMap
from jaxsim.state import State
from jaxsim.vehicles import KINDS
from jaxsim.viz.arguments import check_follow, get_graph
from jaxsim.viz.canvas import Surface
from jaxsim.viz.scenery import Scenery

INK, AGENT, FINISHED, GLASS = (30, 30, 30), (255, 140, 40), (230, 50, 50), (35, 40, 50)
GOAL, VIA = (60, 220, 120), (250, 250, 160)
KIND_COLOURS = {
    "car": (90, 180, 250),
    "truck": (175, 150, 245),
    "bus": (70, 205, 195),
    "motorcycle": (250, 160, 215),
    "bicycle": (200, 240, 110),
    "pedestrian": (215, 40, 160),
    "obstacle": (235, 235, 235),
}
SMALLEST = 0.8  # metres; a pedestrian is drawn larger than life, or it would be a speck


class Scene:
    """Shows a state around vehicle `follow`, or if that is absent, the first agent present."""

    def __init__(self, road: RoadMap, state: State, follow: int | None) -> None:
        if not isinstance(state, State):
            raise InputError(f"this takes a State, not a {type(state).__name__}")
        if np.ndim(state.tick):
            raise InputError("this is a batch; take one world: jax.tree.map(lambda x: x[0], state)")
        follow = check_follow(follow, state)
        self._state: Any = jax.device_get(state.replace(key=None))
        self.graph = get_graph(road, int(state.map))
        if not _has_same_signals(self._state, self.graph):
            raise InputError("this state comes from another map")
        present = self._state.vehicles.present
        others = np.flatnonzero(present[: state.layout.agents]).tolist()
        self._followed = follow if follow is not None and present[follow] else [*others, None][0]

    @property
    def centre(self) -> Float[np.ndarray, "2"]:
        """Returns the position of the followed vehicle, or with none, the middle of the map."""
        if (index := self._followed) is None:
            return self.graph.bounds.mean(axis=0)
        return np.array([self._state.vehicles.x[index], self._state.vehicles.y[index]])

    @property
    def caption(self) -> str:
        """Returns the time, and the speed of the followed vehicle."""
        state, index = self._state, self._followed
        speed = "" if index is None else f"   {state.vehicles.speed[index]:z.1f} m/s"
        return f"{state.tick * state.dt:.1f} s{speed}"

    def draw(self, surface: Surface) -> None:
        """Draws the map, its signals, the followed agent's stops, and the road users."""
        state, scenery = self._state, Scenery.of(self.graph)
        scenery.draw(surface)
        if self.graph.signals:
            phases = zip(self.graph.signals, state.signals.phase, strict=False)
            scenery.draw_signals(surface, [signal.phases[n].state for signal, n in phases])
        is_agent = self._followed is not None and self._followed < state.layout.agents
        if is_agent and state.missions is not None:
            _draw_stops(surface, jax.tree.map(itemgetter(self._followed), state.missions))
        self._draw_vehicles(surface)

    def _draw_vehicles(self, surface: Surface) -> None:
        cars, (left, bottom, right, top) = self._state.vehicles, surface.bounds
        length, width = np.maximum(cars.length, SMALLEST), np.maximum(cars.width, SMALLEST)
        boxes = box_corners(cars.x, cars.y, cars.heading, length, width)
        outside = np.maximum.reduce([left - cars.x, cars.x - right, bottom - cars.y, cars.y - top])
        for index in np.flatnonzero((cars.present | cars.active) & (outside < length)):
            colour = KIND_COLOURS[KINDS[cars.kind[index]]]
            if index < self._state.layout.agents:
                colour = AGENT if cars.active[index] else FINISHED
            surface.polygon(box := boxes[index], colour)
            if length[index] > 1:
                part = min(0.32, 1.5 / length[index])
                surface.line((1 - part) * box[[0, 3]] + part * box[[1, 2]], GLASS, 0.5)


def _has_same_signals(state: State, graph: LaneGraph) -> bool:
    phases = () if state.signals is None else state.signals.phase
    known = all(n < len(signal.phases) for signal, n in zip(graph.signals, phases, strict=False))
    return known and len(phases) >= len(graph.signals)


def _draw_stops(surface: Surface, mission: Any) -> None:
    ring = 2 * np.exp(1j * np.linspace(0, 2 * np.pi, 21))
    for number in range(max(mission.passed, mission.total - mission.count), mission.total):
        stop = number % mission.count
        points = np.c_[mission.stops.x[stop] + ring.real, mission.stops.y[stop] + ring.imag]
        surface.line(points, GOAL if number == mission.total - 1 else VIA, 0.5)
