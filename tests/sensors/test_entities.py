"""Entity sets, hidden entities, noise and the motion sensor."""

from dataclasses import dataclass, replace

import jax
import numpy as np
import pytest
import shapely

import jaxsim
from jaxsim.sensors import Feature, NeighbourSensor
from jaxsim.vehicles import KINDS
from tests.support import KEY, boxes_of, play, repeat


@pytest.fixture(scope="module")
def crowd():
    sensors = {"neighbours": {"count": 12, "occlusion": True}, "waypoints": {"count": 3}}
    env = jaxsim.make(
        "figure-eight", num_agents=40, vehicle={"length": [3, 7]}, sensors=sensors, entities=True
    )
    state, ts = env.reset(KEY)
    return env, state, jax.device_get(ts)


def test_a_set_keeps_features_names_ids_and_mask_together(crowd):
    env, state, ts = crowd
    assert {kind: x.spec for kind, x in ts.entities.items()} == env.entity_spec
    assert ts.entities["ego"].ids[:, 0].tolist() == state.vehicles.id.tolist() == list(range(40))
    others = ts.all_entities["vehicle"]
    np.testing.assert_array_equal(others.feature("length"), state.vehicles.length[others.ids])
    np.testing.assert_allclose(
        ts.entities["waypoint"].feature("y"), ts.obs["waypoints.y"], atol=2e-5
    )


def test_hidden_vehicles_match_shapely_and_only_the_critic_has_them(crowd):
    _, state, ts = crowd
    cars, others = jax.device_get(state.vehicles), ts.all_entities["vehicle"]
    boxes = boxes_of(cars)
    for ego, (ids, visible) in enumerate(zip(others.ids, others.visible, strict=True)):
        for other, shown in zip(ids, visible, strict=True):
            ends = [(cars.x[other], cars.y[other]), *boxes[other].exterior.coords[:4]]
            lines = shapely.linestrings([[(cars.x[ego], cars.y[ego]), end] for end in ends])
            blocked = shapely.intersects(lines[:, None], np.delete(boxes, [ego, other])[None])
            assert shown == (not blocked.any(axis=1).all())
    assert others.mask.all()
    assert 0.1 < others.visible.mean() < 0.9
    assert (np.diff(others.visible.astype(int)) <= 0).all()  # no gap gives a hidden one away
    seen, hidden = jax.device_get(ts.entities["vehicle"]), ~others.visible
    assert not seen.features[hidden].any()
    assert (seen.ids[hidden] == -1).all()
    np.testing.assert_array_equal(ts.obs["neighbours.valid"], seen.mask)
    np.testing.assert_allclose(ts.obs["neighbours.x"], seen.feature("x"), atol=2e-5)


def test_every_other_vehicle_in_row_order(crowd):
    env, state, _ = crowd
    sensor = NeighbourSensor(count=41, radius=1000, nearest_first=False)
    seen = jax.jit(sensor.observe)(
        env.road, state, np.int32(5), jax.tree.map(lambda x: x[5], state.vehicles)
    )
    assert seen["id"][seen["valid"]].tolist() == [*range(5), *range(6, 40)]


@pytest.fixture(scope="module")
def noisy():
    noise = {"ego": {"speed": 0.5, "length": 10, "in_junction": 0.25}, "neighbours.x": 1}
    noise["route"] = {"goal_x": 1, "lane_end": 1}
    sensors = ["ego", "neighbours", "motion", "route"]
    return jaxsim.make("straight", num_agents=2, action="continuous", sensors=sensors, noise=noise)


START = {"x": [10, 40], "y": 0, "speed": 4}


def test_noise_has_its_size_keeps_to_bounds_and_spares_padding(noisy):
    start = noisy.reset(KEY, START)[0]
    states, ts = play(noisy, start, repeat([0.0, 0.0], 450, 2))
    error = ts.obs["ego.speed"] - 4
    assert abs(error.mean()) < 0.05
    assert error.std() == pytest.approx(0.5, rel=0.1)
    others = (error[:, 1], np.roll(error[:, 0], 1), ts.obs["neighbours.x"][:, 0, 0])
    assert all(abs(np.corrcoef(error[:, 0], other)[0, 1]) < 0.15 for other in others)
    assert ts.obs["ego.in_junction"].mean() == pytest.approx(0.25, abs=0.05)
    assert ts.obs["ego.length"].min() == 0
    assert not ts.obs["neighbours.x"][..., 1:].any()
    assert not ts.obs["route.goal_x"].any()  # there is no goal
    assert (ts.obs["route.lane_end"] + states.vehicles.x).std() == pytest.approx(1, rel=0.1)
    assert (states.vehicles.speed == 4).all()
    assert (ts.obs["ego.width"] == np.float32(1.8)).all()

    last = replace(jax.tree.map(lambda x: x[-1], states), key=start.key)
    np.testing.assert_allclose(noisy.observe(last)["ego.speed"], 4 + error[-1], atol=1e-5)
    quiet = noisy.replace(params=noisy.params.replace(noise={"ego.speed": 0}))
    assert quiet.observe(last)["ego.speed"].tolist() == [4, 4]


def test_acceleration_and_jerk_match_differences_of_the_path(noisy):
    time = 0.1 * np.arange(450)
    wave = np.stack([0.1 * np.sin(time), 0.01 * np.cos(2 * time)], axis=-1).astype(np.float32)
    states, ts = play(noisy, noisy.reset(KEY, START)[0], np.stack([wave, wave], axis=1))
    car = jax.tree.map(lambda x: np.float64(x[:60, 0]), states.vehicles)
    felt = {key[7:]: x[:60, 0] for key, x in ts.obs.items() if key.startswith("motion.")}
    np.testing.assert_allclose(felt["jerk"][2:], np.diff(car.speed, 2) / 0.01, atol=2e-3)
    mean_rate = (felt["yaw_rate"][1:] + felt["yaw_rate"][:-1]) / 2
    np.testing.assert_allclose(mean_rate, np.diff(car.heading) / 0.1, atol=1e-4)
    np.testing.assert_allclose(
        felt["lateral_acceleration"], car.speed * felt["yaw_rate"], atol=1e-4
    )
    np.testing.assert_allclose(
        felt["lateral_jerk"][1:], np.diff(car.speed * felt["yaw_rate"]) / 0.1, atol=1e-3
    )
    assert np.ptp(felt["jerk"]) > 0.5
    assert np.ptp(felt["lateral_jerk"]) > 0.1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"noise": {"ego.sped": 1}}, r"did you mean 'ego\.speed'"),
        ({"noise": {"ego.speed": -1}}, r"noise\.ego\.speed: "),
        ({"noise": {"neighbours.valid": 0.1}}, "takes no noise"),
        ({"noise": {"ego.in_junction": 2}}, "at most 1"),
        ({"groups": {"a": {"count": 1, "sensors": {"ego": False}}}}, "lists all its sensors"),
        ({"sensors": {"more": NeighbourSensor()}, "entities": True}, "type 'vehicle', as another"),
        ({"sensors": {"more": NeighbourSensor}}, "not the class"),
        ({"decision_period": 0}, "decision_period: "),
        ({"dynamics": "dynamc"}, "did you mean 'dynamic'"),
        ({"vehicle": {"mass": 0}}, r"vehicle\.mass: it must be from 10"),
    ],
)
def test_bad_settings_are_named(options, cause):
    with pytest.raises(jaxsim.InputError, match=cause):
        jaxsim.make("straight", **options)


@dataclass(frozen=True)
class Marked:
    entity: str
    marks: tuple = ()

    def spec(self):
        return {"x": Feature((2,))}

    def observe(self, road, state, index, ego):
        return {"x": state.vehicles.x} | {name: np.array(x) for name, x in self.marks}


@pytest.mark.parametrize(
    ("sensor", "cause"),
    [
        (Marked("pedestrian"), "needs their 'id'"),
        (Marked("cone", (("valid", (1.0, 0.0)),)), "for 'valid'; it needs a bool"),
        (Marked("cone", (("id", (1, 2, 3)),)), r"\[3\] for 'id'"),
    ],
)
def test_a_sensors_ids_and_masks_are_checked(sensor, cause):
    env = jaxsim.make("straight", num_agents=2, sensors={"mine": sensor}, entities=True)
    with pytest.raises(jaxsim.InputError, match=f"sensor 'mine' .*{cause}"):
        env.reset(KEY)


def test_all_seven_types_by_default_and_pedestrians_apart_from_vehicles():
    env = jaxsim.make("signals", action="follow", num_traffic=2)
    types = {"ego", "vehicle", "pedestrian", "waypoint", "road_segment", "signal", "goal"}
    assert set(env.entity_spec) == types
    state, ts = env.reset(KEY, {"x": -30, "y": -1.75})
    kinds = {
        name: {KINDS[state.vehicles.kind[id]] for id in one.ids[one.mask]}
        for name, one in ts.entities.items()
        if name in ("vehicle", "pedestrian")
    }
    assert kinds["pedestrian"] == {"pedestrian"}
    assert "pedestrian" not in kinds["vehicle"]
    assert all(ts.entities[name].mask.any() for name in types - {"vehicle"})
