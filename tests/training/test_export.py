import json

import jax
import numpy as np
import onnxruntime
import pytest

import jaxsim
from jaxsim import training
from jaxsim.actions import ActionSpec, DiscreteActions
from jaxsim.ops import NamedArrays
from jaxsim.policies import inputs
from jaxsim.policies.fitting import make_specs
from jaxsim.policies.policy import Actor, flatten_mask
from jaxsim.policies.spec import NetworkSettings
from jaxsim.sim import observing
from jaxsim.sim.timestep import Outcome
from tests.support import KEY

ROWS = 200
BOTH = ["deterministic_discrete_actions", "deterministic_continuous_actions"]


class Mixed(DiscreteActions):
    @property
    def spec(self):
        return ActionSpec(("gear", "side", "push"), (4, 3), ((-2.0, 6.0),))


def random_policy(env, squashed=False, **network):
    """With weights and scaling far from those that it starts with."""
    random = np.random.default_rng(0)
    (policy_spec,) = make_specs(env.model, NetworkSettings(hidden=(16,), **network), squashed)

    def drawn(x):
        return np.float32(random.normal(size=x.shape) / np.sqrt(x.shape[0] if x.ndim > 1 else 9))

    actor = jax.tree.map(drawn, jax.eval_shape(lambda: Actor.untrained(policy_spec, KEY)))
    return training.Policy((actor.replace(scaling=jax.tree.map(np.abs, actor.scaling)),))


def random_step(env):
    """Observations and masks that are noise, which leaves no feature unused."""
    random, group = np.random.default_rng(1), env.model.agent_groups.groups[0]

    def drawn(x):
        if x.shows == "depth":
            return np.float32(random.uniform(0, x.high, (ROWS, *x.shape)))
        if x.dtype == np.float32:
            return np.float32(random.normal(size=(ROWS, *x.shape)) * 2)
        return random.integers(0, x.high + 1, (ROWS, *x.shape)).astype(x.dtype)

    obs = NamedArrays({key: drawn(x) for key, x in env.observation_spec.items()})
    obs.ranks = {key: x.ndim - 1 for key, x in obs.items()}
    entities = {
        kind: observing._make_entity_set(
            sensor, {key: obs[f"{name}.{key}"] for key in sensor.spec()}, np.ones(ROWS, bool)
        )
        for name, sensor in group.sensors
        if group.entities and (kind := observing.get_entity_type(sensor))
    }
    branches = zip(env.action_spec.names, env.action_spec.branches, strict=False)
    masks = NamedArrays({name: random.random((ROWS, count)) < 0.7 for name, count in branches})
    masks.ranks, no = dict.fromkeys(masks, 1), np.zeros(ROWS, bool)
    return jaxsim.TimeStep(
        *[None] * len(Outcome.__dataclass_fields__), obs, entities, masks, no, ~no
    )


def exported(policy, env, folder):
    (path,) = training.export_onnx(policy, env, folder / "policy.onnx")
    return onnxruntime.InferenceSession(path)


def feeds(session, ts):
    found = {}
    for name, features in json.loads(
        session.get_modelmeta().custom_metadata_map["observations"]
    ).items():
        if (key := next(iter(features))).startswith(("camera", "occupancy", "front")):
            image = ts.obs[key]
            image = np.moveaxis(image, -1, -3) / 255 if key.endswith(".image") else image
            found[name] = np.float32(image).reshape(ROWS, -1, *image.shape[-2:])
        else:
            found[name] = np.asarray(jaxsim.flatten({key: ts.obs[key] for key in features}))
    return found | (
        {"action_masks": np.float32(jaxsim.flatten(ts.action_mask))} if ts.action_mask else {}
    )


def actions_of(session, given, names=BOTH):
    names = [name for name in names if name in {x.name for x in session.get_outputs()}]
    return np.concatenate(session.run(names, given), axis=1)


CAMERAS = {"camera": {"size": (18, 23), "stack": 2}, "occupancy": {"size": (16, 16)}}
FRONT = {"front_camera": {"size": (17, 22), "stack": 2, "depth": True, "classes": True}}


@pytest.mark.parametrize(
    ("settings", "network"),
    [
        ({}, {"ignore": ["ego.speed"]}),
        ({"sensors": CAMERAS, "action": "continuous"}, {"channels": (4, 5, 6)}),
        ({"sensors": FRONT, "action": "continuous"}, {"channels": (4, 5)}),
        ({"action": Mixed()}, {"sets": ["neighbours"], "recurrent": 8}),
        ({"entities": True, "action": "continuous"}, {}),
        ({"action": Mixed()}, {"squashed": True}),
    ],
    ids=["mlp", "cnn", "depth-and-classes", "sets-and-memory", "entities", "brax"],
)
def test_onnxruntime_gives_the_same_actions(settings, network, tmp_path):
    env = jaxsim.make("straight", **settings)
    policy, ts = random_policy(env, **network), random_step(env)
    memory = np.float32(np.random.default_rng(2).normal(size=(ROWS, network.get("recurrent", 0))))
    ours, (after,) = jax.jit(training.Policy.step)(policy, ts, (memory,))
    session = exported(policy, env, tmp_path)
    given = feeds(session, ts) | ({"recurrent_in": memory[:, None]} if memory.size else {})
    np.testing.assert_allclose(actions_of(session, given), ours, atol=2e-4)
    assert len(np.unique(ours, axis=0)) > 5
    if memory.size:
        np.testing.assert_allclose(session.run(["recurrent_out"], given)[0][:, 0], after, atol=1e-4)


def test_samples_follow_the_policys_distribution(tmp_path):
    env = jaxsim.make("straight", action=Mixed())
    policy, ts = random_policy(env), random_step(env)
    (actor,), session, count = policy.actors, exported(policy, env, tmp_path), 40_000

    @jax.jit
    def distribution(actor, ts):
        scaled = inputs.scale_inputs(actor.scaling, inputs.select(ts, actor.policy_spec))
        memory, mask = np.zeros((ROWS, 0), np.float32), flatten_mask(ts, actor.policy_spec)
        return actor.distribution(scaled, memory, ts.first, mask)[0]

    row = np.flatnonzero(ts.action_mask["gear"].sum(axis=1) == 3)[0]
    dist = jax.tree.map(lambda x: np.asarray(x)[row], distribution(actor, ts))
    given = {name: x[[row] * count] for name, x in feeds(session, ts).items()}
    gear, _, push = actions_of(session, given, ["discrete_actions", "continuous_actions"]).T
    shares, wanted = (
        np.bincount(gear.astype(int), minlength=4) / count,
        np.exp(dist.choices.logits[:4]),
    )
    np.testing.assert_allclose(shares, wanted / wanted.sum(), atol=0.015)
    assert not shares[wanted == 0].any()
    spread = float(np.exp(dist.floats.log_std[0]))
    assert (push.mean(), push.std()) == pytest.approx(
        (dist.floats.mean[0], spread), abs=spread / 30
    )

    names = ["version_number", "memory_size", "discrete_action_output_shape"]
    constants = session.run([*names, "continuous_action_output_shape"], given)
    assert [x.tolist() for x in constants] == [[3], [0], [[4, 3]], [1]]


def test_a_shipped_policy_takes_the_flat_observation(tmp_path):
    env, policy = training.load_env("merge"), training.load_policy("merge")
    ts = random_step(env)
    given = {"obs_0": jaxsim.flatten(ts.obs), "action_masks": jaxsim.flatten(ts.action_mask)}
    theirs = actions_of(exported(policy, env, tmp_path), jax.tree.map(np.float32, given))
    np.testing.assert_array_equal(theirs, jax.jit(training.Policy.act)(policy, ts))


def test_each_group_gets_a_model(tmp_path):
    env = jaxsim.make("straight", groups={"cars": {"count": 1}, "../vans": {"count": 1}})
    policy = training.Policy.untrained(env, KEY, hidden=[4])
    files = training.export_onnx(policy, env, tmp_path / "m.onnx")
    assert files == [tmp_path / "m.cars.onnx", tmp_path / "m.___vans.onnx"]
    assert sorted(tmp_path.iterdir()) == sorted(files)
