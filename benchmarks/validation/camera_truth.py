"""What the camera and the grids should show, as shapely geometry, and how far they are from it."""

from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import numpy as np
import shapely
from scipy.spatial import KDTree
from shapely.ops import substring

from jaxsim import RoadMap
from jaxsim.reading.polyline import box_corners
from jaxsim.road import markings, moves, painting
from jaxsim.road.compiler.centrelines import Centrelines
from jaxsim.road.compiler.surface import build_drivable_area
from jaxsim.road.levels import DECK_BITS
from jaxsim.sensors.top_down import TopDown
from jaxsim.state import State

Layer = dict[str, Any]  # shapes by what they are; each layer hides those before it
LAMPS = {"red": "rsu", "amber": "yYo", "green": "G", "yielding_green": "g", "unlit": "O"}


class Error(NamedTuple):
    """In pixels, the worst over an image."""

    stray: float  # from the centre of a pixel to the thing that it shows
    gap: float  # from a point of a thing in plain view to a pixel that shows it


class Truth:
    """One map of a road. Markings and vehicles have their real sizes, however thin."""

    def __init__(self, road: RoadMap, map: int) -> None:
        self.road, self.map, self.graph = road, map, road.graphs[map]
        self.first_lane = int(road.tables.maps.first_lane[map])
        self.lines = Centrelines(self.graph)
        self.paved = build_drivable_area(self.graph, self.lines)
        dashes, dividers = (
            [line.buffer(0.075, cap_style="flat") for line in lines]
            for lines in markings.make_lane_lines(self.graph)
        )
        self.paint: list[Layer] = [
            {"crossing": [markings.make_crossing(x) for x in self.graph.crossings]},
            {"divider": dividers},
            {"line": dashes + markings.make_stop_lines(self.graph, painting.GIVE_WAY_DASHES)},
        ]
        self.lamps = markings.make_lamps(self.graph)
        bars = np.array([lamp.shape for lamp in self.lamps], object)
        self.uncovered = bars.copy()  # where lamps overlap, the later is on top
        for one, other in shapely.STRtree(bars).query(bars, "intersects").T:
            if other > one:
                self.uncovered[one] -= bars[other]

    def scene(self, state: State, random: np.random.Generator) -> State:
        """A crowd on the map, of any size and heading. Half the agents are close to a lamp."""
        cars, lines, agents = state.vehicles, self.lines, state.layout.agents
        count, length = state.layout.total, lines.lane_length
        lane = random.choice(np.flatnonzero(length > 1), count)
        s = random.uniform(0, length[lane])
        if lit := [way.source for way in self.graph.connections if way.signal >= 0]:
            lane[: agents // 2] = random.choice(lit, agents // 2)
            s[: agents // 2] = np.maximum(length[lane] - random.uniform(4, 15), 0)[: agents // 2]
        place = lines.point_at(lane, s) + random.uniform(-1, 1, (count, 2))
        around = place[random.integers(agents, size=count - agents)]
        place[agents:] = around + random.uniform(-25, 25, around.shape)
        heading = lines.heading[lines.segment_at(lane, s)] + random.normal(0, 0.4, count)
        heading[agents:] = random.uniform(-np.pi, np.pi, count - agents)
        walks = np.arange(count) >= state.layout.wheeled
        roads = np.flatnonzero(~lines.in_junction) + self.first_lane
        changes = {
            "x": place[:, 0],
            "y": place[:, 1],
            "heading": np.angle(np.exp(1j * heading)),
            "lane": lane + self.first_lane,
            "s": s,
            "length": np.where(walks, 0.4, random.uniform(1.7, 12, count)),
            "width": np.where(walks, 0.5, random.uniform(0.65, 2.5, count)),
            "deck": random.choice([0, 1 << DECK_BITS, 1 << DECK_BITS | 1, 2 << DECK_BITS], count),
            "present": (np.arange(count) < agents) | (random.random(count) < 0.9),
            "destination": random.choice(roads, count),
        }
        changes = {
            name: value.astype(getattr(cars, name).dtype)
            for name, value in changes.items()
            if getattr(cars, name) is not None
        }
        state = state.replace(vehicles=cars.replace(**changes), map=np.int32(self.map))
        if state.signals is not None:
            phase = np.zeros(state.signals.phase.shape, np.int32)
            for number, signal in enumerate(self.graph.signals):
                phase[number] = random.integers(len(signal.phases))
            state = state.replace(signals=state.signals.replace(phase=phase))
        if state.missions is not None:  # the routes lead to their destination, with no stop there
            state = state.replace(missions=state.missions.replace(total=np.zeros(agents, np.int32)))
        return state

    def camera(self, state: State, agent: int, reach: float) -> list[Layer]:
        others, walkers, own = road_users(state, agent)
        lit: Layer = {name: [] for name in LAMPS}
        for lamp, shape in zip(self.lamps, self.uncovered, strict=True):
            assert state.signals is not None
            phase = self.graph.signals[lamp.signal].phases[state.signals.phase[lamp.signal]]
            (name,) = (name for name in LAMPS if phase.state[lamp.link] in LAMPS[name])
            lit[name].append(shape)
        route = {"route": [self.route(state, agent, reach).buffer(0.5)]}
        users: list[Layer] = [{"vehicle": others}, {"pedestrian": walkers}, {"ego": [own]}]
        return [{"road": [self.paved]}, *self.paint, route, lit, *users]

    def route(self, state: State, agent: int, reach: float) -> shapely.Geometry:
        """Walks the lane graph, by the moves of the route tables."""
        ego = jax.tree.map(itemgetter(agent), state.vehicles)
        move_on = partial(_move, self.road.tables, ego.destination, ego.turn_seed)
        successors = np.asarray(self.road.tables.lanes.successors) - self.first_lane
        index, s, points = int(ego.lane) - self.first_lane, float(ego.s), []
        while index >= 0 and reach > 0:
            lane, line = self.graph.lanes[index], self.lines.shapes[index]
            move = int(move_on(np.int32(index + self.first_lane)))
            if move & moves.BINDING and move & (moves.LEFT | moves.RIGHT):
                index = lane.left if move & moves.LEFT else lane.right
                s = self.lines.shapes[index].project(line.interpolate(s)) if s else 0.0
                continue
            points += shapely.get_coordinates(substring(line, s, s + reach)).tolist()
            reach, s, branch = reach - (lane.length - s), 0.0, move & moves.NO_BRANCH
            index = successors[index + self.first_lane, branch] if branch < moves.END else -1
        return shapely.LineString([points[0], *points])


@jax.jit
def _move(tables: Any, destination: Any, seed: Any, lane: Any) -> Any:
    return moves.make_guide(tables, destination, seed)(lane)


def road_users(state: State, agent: int) -> tuple[np.ndarray, np.ndarray, shapely.Polygon]:
    """The boxes of the other vehicles and the pedestrians that an agent can see, and its own."""
    cars: Any = state.vehicles
    poses = (np.array(x, float) for x in (cars.x, cars.y, cars.heading, cars.length, cars.width))
    boxes, index = shapely.polygons(box_corners(*poses)), np.arange(len(cars.x))
    site, level = np.divmod(np.asarray(cars.deck), 1 << DECK_BITS)
    seen = np.asarray(cars.present) & (index != agent)
    seen &= (site != site[agent]) | (level == level[agent])
    walks = index >= state.layout.wheeled
    return boxes[seen & ~walks], boxes[seen & walks], boxes[agent]


def errors(
    sensor: TopDown, state: State, agent: int, layers: list[Layer], shown: dict[str, np.ndarray]
) -> dict[str, Error]:
    """`shown` has a mask of the image for each name, and "off_road" for what no layer covers."""
    cars, (height, width) = state.vehicles, sensor.size
    centre, heading = complex(cars.x[agent], cars.y[agent]), float(cars.heading[agent])

    def in_pixels(points: np.ndarray) -> np.ndarray:
        ahead = (points @ [1, 1j] - centre) * np.exp(-1j * heading) / sensor.scale
        return np.c_[(height - 1) / 2 - ahead.real, (width - 1) / 2 - ahead.imag]

    nearby = shapely.Point(centre.real, centre.imag).buffer((height + width) * sensor.scale)
    frame = shapely.box(-2, -2, height + 1, width + 1)
    inner = frame.buffer(-3)
    found, above = {}, shapely.Polygon()
    for layer in [*reversed(layers), {"off_road": [nearby]}]:
        # What lies on top may itself be a little too small or too large.
        covered, hidden, doubtful = [], above.buffer(-0.5), above.buffer(1.5)
        for name, shapes in layer.items():
            shapes = np.array(shapes, object)
            shapes = shapely.intersection(shapes[shapely.intersects(nearby, shapes)], nearby)
            shape = shapely.union_all(shapely.transform(shapes, in_pixels)) & frame
            pixels = np.argwhere(shown[name])
            in_plain_view = (shape & inner) - doubtful
            if name in ("road", "off_road"):  # a sliver of these is not widened, as the rest are
                in_plain_view = in_plain_view.buffer(-0.5)
            if len(pixels) or not in_plain_view.is_empty:
                found[name] = Error(_stray(pixels, shape - hidden), _gap(pixels, in_plain_view))
            covered.append(shape)
        above = shapely.union_all([above, *covered])
    return found


def camera_errors(
    truth: Truth, camera: Any, state: State, agent: int, image: np.ndarray
) -> dict[str, Error]:
    shown = {name: (image == x).all(axis=-1) for name, x in camera.colours().items()}
    if not (sum(shown.values(), np.zeros(camera.size, int)) == 1).all():
        raise ValueError("a pixel has a colour that stands for nothing, or for two things")
    reach = 3 * np.ceil(sum(camera.size) / 6) * camera.scale
    return errors(camera, state, agent, truth.camera(state, agent, reach), shown)


def grid_errors(sensor: TopDown, state: State, agent: int, layer: Layer, grid: np.ndarray) -> Error:
    shown = dict.fromkeys(layer, grid) | {"off_road": ~grid}
    return Error(*np.max(list(errors(sensor, state, agent, [layer], shown).values()), axis=0))


def _stray(pixels: np.ndarray, shape: shapely.Geometry) -> float:
    shapely.prepare(shape)
    outside = shapely.points(pixels[~shapely.intersects_xy(shape, *pixels.T)])
    return float(np.nan_to_num(shapely.distance(outside, shape), nan=np.inf).max(initial=0))


def _gap(pixels: np.ndarray, shape: shapely.Geometry) -> float:
    """Pixels count as squares. The inside of a shape is left to `stray`, of what is beneath it."""
    probes = shapely.get_coordinates(shapely.segmentize(shape, 0.5))
    if not len(probes) or not len(pixels):
        return np.inf if len(probes) else 0.0
    nearest = pixels[KDTree(pixels).query(probes, p=np.inf)[1]]
    return float(np.maximum(abs(probes - nearest) - 0.5, 0).max())
