"""The perspective camera, against a ray caster and closed forms."""

import tomllib
from functools import cache
from operator import itemgetter

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsim
from benchmarks.validation import front_camera
from benchmarks.validation.camera_truth import Truth
from benchmarks.validation.front_camera import ALL, CAMERAS
from benchmarks.validation.ray_caster import RayCaster
from jaxsim import training, viz
from jaxsim.scenario.reading import load_scenario
from jaxsim.sensors.front_camera import CLASSES
from jaxsim.training.evaluation.drivers import PolicyRunner
from jaxsim.vehicles import KINDS
from jaxsim.viz import cameras
from tests.support import KEY, NETS, SUMO, assert_trees_close
from tests.training.test_export import random_policy

REAL = ["sumo/fokr_bs/fokr_bs.net.xml.gz", "lanelet2/mapping_example.osm"]
MAPS = ["signals", "town", *(SUMO.parent / name for name in REAL if NETS)]
FOCAL, HEIGHT = 48, 1.4  # pixels and metres, by default
LANE, LINE = 5.25, -17  # on `signals`, of the outer lane that comes from the south
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

make_blank = cache(front_camera.make_blank)


@cache
def load_road():
    return front_camera.add_layers(jaxsim.load_map(MAPS))


def place(*cars, phase=0):
    """Each is (x, y, heading, kind, length, width) on `signals`, and the first has the camera."""
    state = front_camera.draw_scene(Truth(load_road(), 0), make_blank(), np.random.default_rng(0))
    own, state.signals.phase[:] = state.vehicles, phase
    own.present[:], own.deck[:] = np.arange(len(own.x)) < len(cars), 0
    for n, (x, y, heading, kind, length, width) in enumerate(cars):
        own.x[n], own.y[n], own.heading[n], own.kind[n] = x, y, heading, KINDS.index(kind)
        own.length[n], own.width[n] = length, width
    return state


def car(x, y, heading=np.pi / 2):
    return x, y, heading, "car", 4.6, 1.8


def see(state, camera=CAMERAS[0]):
    seen = jax.device_get(front_camera.observe(load_road(), state, camera)[0])
    seen = jax.tree.map(itemgetter(0), seen)
    return seen | {name: seen["classes"] == n for n, name in enumerate(CLASSES)}


@pytest.mark.parametrize("map", range(len(MAPS)))
def test_it_agrees_with_a_ray_caster(map):
    truth, shown = Truth(load_road(), map), set()
    state = front_camera.draw_scene(truth, make_blank(), np.random.default_rng(map))
    for camera in CAMERAS:
        for errors, images in front_camera.compare(truth, state, camera):
            assert errors.edge <= 1
            assert errors.differing < 0.02 * 54 * 96
            shown |= {CLASSES[n] for n in np.unique(images["classes"])}
    assert {"sky", "road", "off_road", "line", "signal"} <= shown
    assert len(shown & set(KINDS)) >= 5


def test_the_ray_caster_notices_a_shift_and_a_wrong_depth():
    state, truth = place(car(LANE, -60), car(LANE, -50)), Truth(load_road(), 0)
    seen, mount = see(state), CAMERAS[0].draw_mount(jnp.uint32(0))
    caster = RayCaster(truth, state, 0, CAMERAS[0], mount)
    assert caster.compare(np.roll(seen["classes"], 2, 1), np.roll(seen["depth"], 2, 1)).edge > 1
    assert caster.compare(seen["classes"], np.where(seen["car"], 1.02, 1) * seen["depth"]).edge > 1


def test_a_bus_has_its_size_and_depth_and_hides_what_is_behind_it():
    walker = (LANE, -80, 0, "pedestrian", 0.4, 0.5)
    seen = see(place(car(LANE, -120), (LANE, -102, np.pi / 2, "bus", 12, 2.5), walker))
    rows, columns = np.nonzero(seen["bus"])
    assert (columns.min(), columns.max()) == (43, 52)  # 1.25 m each way, at 12 m
    assert rows.min() == np.ceil(26.5 - FOCAL * (3.2 - HEIGHT) / 12)
    assert rows.max() == np.floor(26.5 + FOCAL * HEIGHT / 12)
    np.testing.assert_allclose(seen["depth"][seen["bus"]], 12, rtol=1e-3)
    assert not seen["pedestrian"].any()
    np.testing.assert_allclose(seen["depth"][-1], FOCAL * HEIGHT / 26.5, rtol=1e-3)
    assert (seen["depth"][seen["sky"]] == 150).all()


def test_a_box_is_shaded_by_its_faces():
    seen = see(place(car(LANE, -120), (LANE - 2, -112, 1.0, "obstacle", 2, 2)))
    assert len(np.unique(seen["image"][seen["obstacle"]], axis=0)) == 3


def test_a_signal_shows_its_state_only_to_those_who_face_it():
    phases, lamps = load_road().graphs[0].signals[0].phases, ("red", "amber", "green")
    graph, found = load_road().graphs[0], set()
    (way, *_) = (
        x
        for x in graph.connections
        if tuple(graph.lanes[x.source].centreline[-1].round(2)) == (LANE, LINE)
    )
    for number, phase in enumerate(phases):
        seen = see(place(car(LANE, LINE - 3), phase=number))
        lit = {"r": "red", "y": "amber", "g": "green", "G": "green"}[phase.state[way.link]]
        assert [x for x in lamps if seen[x].any()] == [lit]
        found.add(lit)
        behind = see(place(car(LANE, 5, -np.pi / 2), phase=number))
        assert behind["signal"][:, 40:56].any()
        assert not any(behind[x].any() for x in lamps)
    assert found == set(lamps)


def test_both_forms_give_the_same_images():
    state = front_camera.draw_scene(Truth(load_road(), 0), make_blank(), np.random.default_rng(5))
    with jaxsim.use_forms("accelerator"):
        plain = front_camera.observe(load_road(), state, CAMERAS[1])[0]
    usual = front_camera.observe(load_road(), state, CAMERAS[1])[0]
    assert (plain["image"] != usual["image"]).any(axis=-1).mean() < 1e-4
    assert (plain["classes"] >= CLASSES.index("car")).mean() > 0.01


def test_a_vehicle_that_is_nowhere_gets_a_picture_within_its_spec():
    for x in (np.nan, np.inf, -1e30):
        seen = see(place(car(x, 0), car(LANE, -50), car(np.nan, np.nan)))
        assert (seen["sky"] | seen["off_road"]).all()
        assert ((seen["depth"] > 0) & (seen["depth"] <= 150)).all()


DRAWN = {"z": [1.2, 2], "brightness": [0.5, 1], "colour_spread": 0.2, "size": 16, "stack": 2}
SENSORS = {
    "front_camera": DRAWN | ALL,
    "rear_camera": {"yaw": np.pi, "size": 16, "grayscale": True},
}
SENSORS |= dict.fromkeys(("ego", "waypoints", "neighbours"), False)


@cache
def make_env():
    return jaxsim.make("straight", sensors=SENSORS, num_agents=2, decision_period=2, max_steps=3)


def test_each_episode_draws_its_own_look_and_keeps_it_and_frames_stack():
    batch, seen = jaxsim.VecEnv(make_env(), 8), []
    state, ts = batch.reset(KEY, jaxsim.Start(x=[100, 90], y=0, heading=0, speed=5))
    for _ in range(5):
        seen.append(jax.device_get(ts.obs))
        state, ts = batch.step(state, np.int32(np.broadcast_to([3, 3], (8, 2, 2))))
    sky = np.stack([x["front_camera.image"][:, 0, -1, 0, 0] for x in seen])
    height = np.stack([x["front_camera.depth"][:, 0, -1, -1, 0] for x in seen]) * 7.5 / 8
    assert len(np.unique(sky[0], axis=0)) == len(np.unique(height[0])) == 8
    assert ((height >= 1.2) & (height <= 2.001)).all()
    assert (sky[:4] == sky[0]).all()
    assert (height[:4] == height[0]).all()
    assert (sky[4] != sky[0]).any(axis=1).all()
    for name in ("front_camera.image", "front_camera.classes"):
        assert not seen[0][name][:, :, 0].any()
        np.testing.assert_array_equal(seen[2][name][:, :, 0], seen[1][name][:, :, 1])
    sees_a_car = (seen[0]["front_camera.classes"][0, :, -1] == CLASSES.index("car")).any(
        axis=(1, 2)
    )
    assert sees_a_car.tolist() == [False, True]
    rear = seen[0]["rear_camera.image"][0, :, 8, 8, 0]
    assert rear[0] != rear[1] == 76  # the road's gray


def test_a_replay_films_the_very_images_on_any_of_several_maps():
    sensors = {"front_camera": ALL}
    bare, env = (jaxsim.make(["loop", "signals"], sensors=x) for x in ([], sensors))
    state, ts = env.reset(KEY, jaxsim.Start(x=LANE, y=-30, heading=np.pi / 2, map=1))
    rollout, camera, seen = viz.Rollout(bare, [state]), CAMERAS[0], jax.device_get(ts.obs)
    image, depth, classes = (
        next(cameras.film(rollout, camera, name, 0, np.zeros(1, int))) for name in camera.spec()
    )
    np.testing.assert_array_equal(image, seen["front_camera.image"][0])
    is_head = seen["front_camera.classes"][0] == CLASSES.index("signal")
    assert is_head.any()
    np.testing.assert_array_equal((classes == 25).all(axis=2), is_head)
    assert depth[0, 0, 0] == 0 < depth[30, 0, 0] < depth[-1, 0, 0]


@pytest.mark.long
def test_staggered_agents_see_what_the_env_shows():
    staggered = jaxsim.Staggered(jaxsim.VecEnv(make_env(), 1))
    state, ts = staggered.reset(KEY)
    state, ts = staggered.step(state, staggered.sample_action(KEY))
    whole = make_env().observe(jax.tree.map(itemgetter(0), state.worlds))
    assert ts.agent.tolist() == [[1]]
    assert_trees_close(jax.tree.map(lambda x: x[0, 0], ts.obs), jax.tree.map(itemgetter(1), whole))


def test_a_stored_scenario_and_a_policy_bring_their_cameras_back():
    stored = tomllib.loads(load_scenario("straight", {"sensors": SENSORS}).as_toml())["sensors"]
    again = jaxsim.make("straight", sensors=stored).model.agent_groups.groups[0].sensors
    own = make_env().model.agent_groups.groups[0].sensors
    assert set(own) <= set(again)
    policy = random_policy(make_env())
    runner = PolicyRunner.create(jaxsim.make("loop"), policy, True)
    assert runner.env.model.agent_groups.groups[0].sensors == own


def test_gradients_pass_it_by():
    def brightness(x):
        state = place(car(LANE, -60), car(LANE, -50))
        state = state.replace(vehicles=state.vehicles.replace(x=state.vehicles.x + x))
        return front_camera.observe(load_road(), state, CAMERAS[0])[0]["depth"].sum() + 2 * x

    assert jax.grad(brightness)(jnp.float32(0)) == 2


@pytest.mark.parametrize(
    ("sensors", "cause"),
    [
        ({"front_camera": {"fov": 90}}, "front_camera: fov.*less than or equal to 3"),
        ({"front_camera": {"z": [2, 1]}}, r"z: a range is \[lowest, highest\]"),
        ({"front_camera": {"colour": False}}, "gives no image"),
        ({"front_camera": {"size": [54, 10**5]}}, "size.*4096"),
        ({"fron_camera": {}}, "fron_camera: a camera other than front_camera must state its yaw"),
    ],
)
def test_a_bad_setting_is_named(sensors, cause):
    with pytest.raises(jaxsim.InputError, match=cause):
        jaxsim.make("loop", sensors=sensors)


@pytest.mark.long
def test_its_recipe_trains(lax_promotion):
    recipe = training.load_recipe("front-camera", steps=4000, num_envs=4, ppo={"minibatches": 4})
    rows = []
    policy = training.train(recipe, progress=rows.append)
    spec = policy.actors[0].policy_spec
    assert [x.name for x in (*spec.vector, *spec.images)] == ["ego.speed", "front_camera.image"]
    assert rows[-1]["loss"] < rows[0]["loss"]
