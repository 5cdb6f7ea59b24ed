"""The grids are checked against geometry here too, since they share the compiled program."""

from operator import itemgetter

import jax
import numpy as np
import pytest
import shapely
from scipy.ndimage import label

import jaxsim
from benchmarks.validation.camera import SENSORS, SENSORS_ONLY, scene_errors, worst
from benchmarks.validation.camera_truth import Truth, camera_errors
from jaxsim.config import validate
from jaxsim.maps import read_map
from jaxsim.road import markings
from jaxsim.road.levels import DECK_BITS
from jaxsim.sensors.camera import COLOURS, CameraSensor
from tests.support import KEY, NETS, SUMO, needs_maps

REAL = ["fokr_bs/fokr_bs.net.xml.gz", "bologna_acosta/acosta_buslanes.net.xml"]
MAPS = ["signals", "town", *(SUMO / name for name in REAL if NETS)]
AGENTS = 6
# On `signals`, the two lanes that come from the west; their stop line is at x = -17.
INNER, OUTER = -1.75, -5.25


@pytest.fixture(scope="module")
def env():
    crowd = {"num_agents": AGENTS, "num_traffic": 40, "num_pedestrians": 12}
    return jaxsim.make("town", map=MAPS, sensors=SENSORS | SENSORS_ONLY, **crowd)


@pytest.fixture(scope="module")
def blank(env):
    """A state with nobody in it. Compiling a reset would cost more than all these tests."""
    shapes = jax.eval_shape(env.reset, KEY)[0].replace(key=None)
    return jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes)


@pytest.fixture
def alone(env, blank):
    """Agent 0 on `signals`, heading east in the inner lane, 10 m from the stop line."""
    state = jax.tree.map(np.copy, blank)
    cars, (lane, s) = state.vehicles, lane_at(env, -27, INNER)
    cars.x[0], cars.y[0], cars.lane[0], cars.s[0], cars.present[0] = -27, INNER, lane, s, True
    cars.length[:], cars.width[:], state.missions.count[:] = 4, 2, 1
    cars.destination[0] = lane_at(env, 40, OUTER)[0]
    return state


def lane_at(env, x, y):
    lines = [shapely.LineString(lane.centreline) for lane in env.road.graphs[0].lanes]
    lane = shapely.distance(lines, shapely.Point(x, y)).argmin()
    return lane, lines[lane].project(shapely.Point(x, y))


def seen(env, state):
    """Agent 0's image as a mask for each colour, with its grids."""
    obs = jax.tree.map(itemgetter(0), jax.device_get(env.observe(state)))
    masks = {name: (obs["camera.image"] == x).all(axis=-1) for name, x in COLOURS.items()}
    return masks | {name: obs[f"{name}.grid"] for name in ("occupancy", "drivable")}


def extent(mask):
    """The first and last row, and the first and last column."""
    rows, columns = np.nonzero(mask)
    return rows.min(), rows.max(), columns.min(), columns.max()


@pytest.mark.parametrize("map", [0, 1, *(pytest.param(n, marks=needs_maps) for n in (2, 3))])
def test_everything_is_within_a_pixel_of_its_geometry(env, blank, map):
    truth = Truth(env.road, map)
    state = truth.scene(blank, np.random.default_rng(map))
    errors = worst(scene_errors(truth, state, jax.device_get(env.observe(state))))
    assert {name: error for name, error in errors.items() if max(error) > 1} == {}
    assert errors.keys() >= {"road", "line", "divider", "route", "red", "vehicle", "pedestrian"}


def test_the_comparison_notices_a_shift_and_a_missing_pedestrian(env, blank):
    truth, camera = Truth(env.road, 0), SENSORS["camera"]
    state = truth.scene(blank, np.random.default_rng(0))
    image = np.array(env.observe(state)["camera.image"][0])
    shifted = camera_errors(truth, camera, state, 0, np.roll(image, 2, axis=1))
    assert shifted["road"].stray > 1
    assert shifted["ego"].stray > 1
    image[(image == COLOURS["pedestrian"]).all(axis=-1)] = COLOURS["road"]
    assert camera_errors(truth, camera, state, 0, image)["pedestrian"].gap > 1


def test_ahead_is_up_and_left_is_left(env, alone):
    cars = alone.vehicles
    cars.x[7], cars.y[7], cars.heading[7], cars.present[7] = -27 + 15, INNER + 10, np.pi / 2, True
    masks = seen(env, alone)
    assert extent(masks["ego"]) == (38, 45, 40, 43)
    assert extent(masks["vehicle"]) == (10, 13, 18, 25)
    assert masks["vehicle"].sum() == 32
    np.testing.assert_array_equal(masks["occupancy"], masks["vehicle"])
    assert extent(masks["drivable"][60:]) == pytest.approx((0, 23, 24, 52), abs=1)


def test_nobody_in_view_is_dropped_however_many_or_small(env, alone):
    cars, others = alone.vehicles, np.arange(alone.layout.total - 1)
    cars.x[1:], cars.y[1:] = -44.9 + 4.93 * (others % 8), INNER - 17.4 + 4.91 * (others // 8)
    cars.heading[1:], cars.length[1:], cars.width[1:], cars.present[:] = others, 0.1, 0.1, True
    masks = seen(env, alone)
    assert label(masks["occupancy"])[1] == len(others)
    assert label(masks["pedestrian"])[1] == alone.layout.pedestrians


def test_the_absent_and_those_on_another_deck_are_left_out(env, alone):
    cars, site = alone.vehicles, 1 << DECK_BITS
    cars.x[1:6], cars.y[1:6], cars.present[1:5] = -37, INNER + 3 * np.arange(5), True
    cars.deck[:6] = [site, site, site + 1, 2 * site + 1, 0, site]
    assert seen(env, alone)["vehicle"][62, 42 - 6 * np.arange(5)].tolist() == [1, 0, 1, 1, 0]


def test_each_lamp_follows_its_own_link_through_every_phase(env, alone):
    graph, names = env.road.graphs[0], {"r": "red", "y": "amber", "G": "green"}
    ways = [way for way in graph.connections if way.source == alone.vehicles.lane[0]]
    left = max(ways, key=lambda way: graph.lanes[way.target].centreline[-1, 1])
    (straight,) = (way for way in ways if way is not left)
    met = set()
    for number, phase in enumerate(graph.signals[0].phases):
        alone.signals.phase[0] = number
        masks = seen(env, alone)
        for way, column in ((left, 40), (straight, 43)):
            met.add(letter := phase.state[way.link])
            assert masks[(names | {"g": "yielding_green"})[letter]][21, column]
    assert met == set("ryGg")


@needs_maps
def test_no_lamp_hides_another_where_signalled_lanes_are_very_short():
    lamps = markings.make_lamps(read_map(SUMO / "minicity/minicity.net.xml"))
    bars = np.array([lamp.shape for lamp in lamps])
    one, other = shapely.STRtree(bars).query(bars)
    hidden = shapely.area(bars[one] & bars[other]) / shapely.area(bars[one])
    assert len(lamps) > 400
    assert hidden[one != other].max() < 0.5


def test_the_route_takes_the_lane_that_its_turn_needs(env, alone):
    assert extent(seen(env, alone)["route"]) == (0, 37, 41, 42)
    alone.vehicles.destination[0] = lane_at(env, OUTER, -40)[0]  # a right turn
    route = seen(env, alone)["route"]
    assert extent(route[25:]) == pytest.approx((0, 17, 48, 49), abs=1)
    assert route[:10, 55:].any()
    assert not route[:, :48].any()


def test_the_route_ends_at_the_next_stop_unless_the_agent_has_passed_it(env, alone):
    cars, missions = alone.vehicles, alone.missions
    length = env.road.graphs[0].lanes[cars.lane[0]].length
    missions.total[0], missions.stops.road[0] = 1, env.road.tables.lanes.exit_road[cars.lane[0]]
    for ahead, top in ((6, 30), (-6, 0)):
        missions.stops.fraction[0] = (cars.s[0] + ahead) / length
        assert abs(extent(seen(env, alone)["route"])[0] - top) <= 1


@pytest.mark.parametrize("x", [-3000, 1e5, 1e30])
def test_off_the_map_there_is_only_the_agent(env, alone, x):
    alone.vehicles.x[0], alone.vehicles.lane[0] = x, -1
    masks = seen(env, alone)
    assert (masks["off_road"] | masks["ego"]).all()
    assert masks["ego"].sum() == 32
    assert not masks["drivable"].any()


def test_grayscale_at_another_size_and_scale(env, blank):
    camera, truth = CameraSensor(size=(50, 97), scale=0.3, grayscale=True), Truth(env.road, 0)
    road = env.road.replace(layers={k: build(env.road) for k, build in camera.layers().items()})
    state = truth.scene(blank, np.random.default_rng(0))
    ego = jax.tree.map(itemgetter(0), state.vehicles)
    image = np.asarray(jax.jit(camera.observe)(road, state, 0, ego)["image"])
    assert image.shape == camera.spec()["image"].shape == (50, 97, 1)
    assert image.dtype == np.uint8
    errors = camera_errors(truth, camera, state, 0, image)
    assert len(errors) >= 8
    assert np.max(list(errors.values())) <= 1
    assert np.diff(np.sort(np.ravel(list(camera.colours().values())))).min() >= 16


def test_a_gradient_passes_the_sensors_by(env, alone):
    def brightness(x):
        moved = alone.replace(vehicles=alone.vehicles.replace(x=x, s=x, heading=x, length=x))
        return x.sum() + jaxsim.flatten(env.observe(moved)).sum()

    assert jax.eval_shape(jax.grad(brightness), alone.vehicles.x).shape == alone.vehicles.x.shape


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"size": 0}, "size: input should be greater than or equal to 1, not 0"),
        ({"size": 8.5}, "size: input should be a valid integer"),
        ({"size": [84, 84, 3]}, "size: give one number, or the height and the width"),
        ({"scale": -1}, "scale: input should be greater"),
        ({"scale": float("nan")}, "scale: input should be a finite number"),
        ({"stack": 0}, "stack: input should be greater than 0"),
        ({"greyscale": True}, "did you mean 'grayscale'"),
    ],
)
def test_bad_settings_are_named(settings, cause):
    with pytest.raises(jaxsim.InputError, match=cause):
        validate(CameraSensor, settings)
