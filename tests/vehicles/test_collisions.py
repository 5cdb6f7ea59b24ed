import jax
import jax.numpy as jnp
import numpy as np
import pytest
import shapely

import jaxsim
from jaxsim.ops import blocks
from jaxsim.vehicles import Vehicles
from jaxsim.vehicles.collisions import detect_collisions
from tests.support import KEY, boxes


def hits(start, end, length, width):
    """Poses are `[worlds, vehicles, 3]`."""

    def vehicles(pose):
        given = dict(zip(("x", "y", "heading"), np.moveaxis(pose, -1, 0), strict=True))
        given |= {"length": length, "width": width}
        fields = {
            name: jnp.broadcast_to(np.float32(x), pose.shape[:2]) for name, x in given.items()
        }
        fields |= {"active": jnp.ones(pose.shape[:2], bool), "deck": jnp.zeros(pose.shape[:2], int)}
        return Vehicles(**dict.fromkeys(Vehicles.__dataclass_fields__) | fields)

    return np.asarray(
        jax.jit(jax.vmap(detect_collisions))(vehicles(np.array(start)), vehicles(np.array(end)))
    )


def ever_overlap(start, end, length, width, moments):
    found = np.zeros(start.shape[:2], bool)
    for t in np.linspace(0, 1, moments):
        shapes = boxes(*np.moveaxis(start + t * (end - start), -1, 0), length, width)
        found |= shapely.intersects(shapes[:, :, None], shapes[:, None]).sum(axis=2) > 1
    return found


@pytest.mark.parametrize(("shape", "reach"), [((50, 70), 35), ((3, blocks.CROWD + 50), 90)])
def test_a_crowd_at_rest_matches_shapely(shape, reach):
    random = np.random.default_rng(0)
    pose = random.uniform(-1, 1, (*shape, 3)) * [reach, reach, np.pi]
    pose[0, :, :2] *= 0.05  # a pile-up
    length, width = random.uniform(1, 12, shape), random.uniform(0.5, 2.5, shape)
    expected = ever_overlap(pose, pose, length, width, 1)
    assert 0.2 < expected.mean() < 0.8
    np.testing.assert_array_equal(hits(pose, pose, length, width), expected)


@pytest.mark.parametrize(("turn", "margin"), [(0, 0.02), (0.05, 0.1)])
def test_fast_pairs_match_a_finely_sampled_sweep(turn, margin):
    random = np.random.default_rng(1)
    start = random.uniform(-1, 1, (1500, 2, 3)) * [5, 5, np.pi]
    travel, heading = random.uniform(0, 5, (1500, 2)), start[..., 2]
    end = start + np.stack(
        [
            travel * np.cos(heading),
            travel * np.sin(heading),
            random.uniform(-turn, turn, (1500, 2)),
        ],
        -1,
    )
    found = hits(start, end, 4.6, 1.8)
    surely, maybe = (
        ever_overlap(start, end, 4.6 + m, 1.8 + m, 80) for m in (-margin, margin + 0.05)
    )
    assert (surely & ~ever_overlap(start, end, 4.6, 1.8, 2)).sum() > 20  # only seen mid-step
    assert found[surely].all()
    assert not found[~maybe].any()
    assert (found[:, 0] == found[:, 1]).all()


def test_one_centimetre_of_corner_decides():
    poses = [[(0, 0, 0), (4.6 - overlap, 1.8 - overlap, 0)] for overlap in (0.01, -0.01)]
    assert hits(poses, poses, 4.6, 1.8).tolist() == [[True, True], [False, False]]


def test_cars_that_would_pass_through_each_other_both_end():
    env = jaxsim.make("straight", num_agents=3, action="continuous")
    start = jaxsim.Start(x=[100, 104.7, 102], y=[0, 0, 3.5], heading=[0, np.pi, 0], speed=50)
    state, ts = env.step(env.reset(KEY, start)[0], np.zeros((3, 2)))
    assert state.vehicles.x[0] - state.vehicles.x[1] > 4.6
    assert ts.events.collision.tolist() == ts.terminated.tolist() == [True, True, False]
