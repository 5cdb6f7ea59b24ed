"""Describes and runs each group's sensors, and adds noise, entity sets and stacks of frames."""

import inspect
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, Shaped

from jaxsim.actions.entity_heads import ROAD_USERS
from jaxsim.errors import InputError, unknown_name
from jaxsim.ops import (
    EntitySet,
    EntitySpec,
    Flags,
    NamedArrays,
    Scalar,
    Values,
    rolled,
    where_each,
    wrap_angle,
)
from jaxsim.ops.entities import drop_hidden
from jaxsim.sensors import CharacterSensor, Feature, Sensor
from jaxsim.sensors.base import HALF_TURN
from jaxsim.sim.groups import EVERYONE, AgentGroups, Group, Turn
from jaxsim.sim.model import Model
from jaxsim.state import State

# What an entity sensor may give beside its features, and their kinds of dtype.
MARKS = {"valid": "b", "visible": "b", "id": "iu"}

Sensors = tuple[tuple[str, Sensor], ...]  # each with its name


class View(NamedTuple):
    """What the agents of one group see."""

    obs: NamedArrays
    entities: NamedArrays | None  # an `EntitySet` for each type, hidden ones included
    frames: NamedArrays | None  # the stacked part of `obs`


def describe_features(sensors: Sensors) -> dict[str, Feature]:
    """Returns the spec of each "sensor.feature", with a first axis for any stack of frames."""
    features = {}
    for name, sensor in sensors:
        depth = _get_depth(sensor)
        for key, x in sensor.spec().items():
            features[f"{name}.{key}"] = replace(x, shape=(depth, *x.shape)) if depth > 1 else x
    return features


def list_images(sensors: Sensors) -> list[str]:
    """Returns the names of the features that are images, or stacks of them."""
    return [f"{name}.{key}" for name, one in sensors for key, x in one.spec().items() if x.is_image]


def get_entity_type(sensor: Sensor) -> str | None:
    """Returns the type of entity that a sensor gives, or None."""
    return getattr(sensor, "entity", None)


def describe_entities(sensors: Sensors) -> dict[str, EntitySpec]:
    """Returns the spec of each entity type that the sensors give."""
    types: dict[str, EntitySpec] = {}
    for name, sensor in sensors:
        if (kind := get_entity_type(sensor)) is None:
            continue
        if kind in types:
            raise InputError(f"sensor {name!r} gives the entity type {kind!r}, as another does")
        shapes = {tuple(feature.shape) for feature in sensor.spec().values()}
        if len(shapes) != 1:
            raise InputError(f"sensor {name!r} gives entities, so its features need one shape")
        names = tuple(key for key in sensor.spec() if key not in MARKS)
        types[kind] = EntitySpec(names, prod(shapes.pop()))
    return types


def check_noise(amounts: Mapping[str, float], features: Mapping[str, Feature]) -> None:
    """Refuses noise on an unknown feature or on `valid`, and a chance of flipping above 1."""
    for name, amount in amounts.items():
        if name not in features:
            raise unknown_name("noisy feature", name, features)
        if name.endswith(".valid"):
            raise InputError(f"noise: {name} says which places are filled, and takes no noise")
        if np.dtype(features[name].dtype) == bool and amount > 1:
            raise InputError(f"noise: {name} is a flag, and its chance of flipping is at most 1")


def select_features(groups: AgentGroups, only: str | Iterable[str] | None) -> frozenset[str] | None:
    """Returns the features that `only` names, directly or by their sensor. None stands for all."""
    if only is None:
        return None
    is_one = isinstance(only, str) or not isinstance(only, Iterable)
    wanted = {str(only)} if is_one else set(map(str, only))
    features = {key for group in groups for key in describe_features(group.sensors)}
    known = {*features, *(name for group in groups for name, _ in group.sensors)}
    for name in sorted(wanted - known):
        raise unknown_name("sensor or feature", name, known)
    return frozenset(key for key in features if {key, key.partition(".")[0]} & wanted)


def make_blank_frames(group: Group) -> NamedArrays | None:
    """Returns stacks of zeros for the group's stacked features, or None if it has none."""
    stacked = describe_features(tuple((name, x) for name, x in group.sensors if _get_depth(x) > 1))
    frames = {key: jnp.zeros((len(group.rows), *x.shape), x.dtype) for key, x in stacked.items()}
    return NamedArrays(frames) if frames else None


def observe(
    model: Model,
    state: State,
    group: Group,
    only: frozenset[str] | None = None,
    turn: Turn = EVERYONE,
    first: Flags | None = None,
) -> View:
    """Returns what the group's agents of this `turn` see, of all features or `only` those.

    With `first`, this is a new decision: stacks move on, and are cleared where it is true.
    """
    obs, entities, frames = NamedArrays(), NamedArrays(), NamedArrays()
    present = turn.take(group.take_rows(state.vehicles.present))
    for name, sensor in group.sensors:
        keys = [key for key in sensor.spec() if only is None or f"{name}.{key}" in only]
        if not keys:
            continue
        read = _read(model, state, group, name, sensor, turn)
        if group.entities and (kind := get_entity_type(sensor)):
            entities[kind] = _make_entity_set(sensor, read, present)
        for key in keys:
            full, value = f"{name}.{key}", read[key]
            if "visible" in read and value.shape == read["visible"].shape:
                value = jnp.where(read["visible"], value, jnp.zeros_like(value))
            value = rolled(where_each(present, value, jnp.zeros_like(value)))
            if _get_depth(sensor) > 1:
                earlier = turn.take(group.get_part(state.frames)[full])
                frames[full] = value = _push_frame(earlier, value, present, first)
            obs[full], obs.ranks[full] = value, value.ndim - 1
    return View(obs, entities if group.entities else None, frames or None)


def observe_entities(model: Model, state: State, group: Group, turn: Turn) -> NamedArrays:
    """Returns the entities that the agents can see. XLA keeps only the parts that are read."""
    sensors = tuple((name, x) for name, x in group.sensors if get_entity_type(x))
    only = frozenset(describe_features(sensors))
    return drop_hidden(observe(model, state, group, only, turn).entities)


def draw_boldness(model: Model, state: State) -> Values | None:
    """Returns the boldness that each agent's `character` sensor shows, or None if none has one."""
    groups = model.agent_groups.groups
    found = [[x for _, x in group.sensors if isinstance(x, CharacterSensor)] for group in groups]
    if not any(found):
        return None
    sensors = [own[0] if own else CharacterSensor() for own in found]
    pairs = zip(sensors, groups, strict=True)
    return jnp.concatenate([x.draw(group.take_rows(state.agents.turn_seed)) for x, group in pairs])


def _get_depth(sensor: Sensor) -> int:
    return getattr(sensor, "stack", 1)


def _read(
    model: Model, state: State, group: Group, name: str, sensor: Sensor, turn: Turn
) -> dict[str, Array]:
    """Returns one sensor's reading for each agent of the turn, in its spec's types, with noise."""
    index, agents = group.rows.start + turn.rows(len(group.rows)), group.take_rows(state.vehicles)
    more = {"model": model} if "model" in inspect.signature(sensor.observe).parameters else {}
    observe = partial(cast(Any, sensor).observe, **more)
    read = jax.vmap(observe, (None, None, 0, 0))(model.road, state, index, turn.take(agents))
    _check_reading(name, sensor, read)
    read = dict(read)
    for key, feature in sensor.spec().items():
        read[key] = read[key].astype(feature.dtype)
        if (full := f"{name}.{key}") in model.params.noise:
            noisy = _add_noise(state, index, full, feature, read[key], model.params.noise[full])
            if "valid" in read and read["valid"].shape == noisy.shape:
                padding = ~read["valid"] & (read[key] == jnp.zeros_like(noisy))
                noisy = jnp.where(padding, read[key], noisy)
            read[key] = noisy
    return read


def _make_entity_set(sensor: Sensor, read: Mapping[str, Array], present: Flags) -> EntitySet:
    (spec,) = describe_entities((("", sensor),)).values()
    shape = (len(present), spec.count)
    marks = {key: read[key].reshape(shape) for key in MARKS if key in read}
    mask = marks.get("valid", jnp.ones(shape, bool)) & present[:, None]
    ids = marks.get("id", jnp.arange(spec.count, dtype=jnp.int32)[None]).astype(jnp.int32)
    columns = [jnp.where(mask, read[x].reshape(shape).astype(jnp.float32), 0) for x in spec.names]
    return EntitySet(
        features=jnp.stack(columns, axis=-1),
        ids=jnp.where(mask, ids, -1),
        mask=mask,
        visible=mask & marks.get("visible", True),
        names=spec.names,
    )


def _push_frame(frames: Array, newest: Array, present: Flags, first: Flags | None) -> Array:
    earlier = frames[:, :-1] if first is None else frames[:, 1:]
    kept = present if first is None else present & ~first
    return jnp.concatenate([where_each(kept, earlier, jnp.zeros_like(earlier)), newest[:, None]], 1)


def _check_reading(name: str, sensor: Sensor, read: Any) -> None:
    if not isinstance(read, Mapping):
        raise InputError(f"sensor {name!r} must give a dict of arrays, with the keys of its spec")
    shapes = {key: tuple(feature.shape) for key, feature in sensor.spec().items()}
    for key, shape in shapes.items():
        if key not in read or read[key].shape[1:] != shape:
            got = f"shape {read[key].shape[1:]}" if key in read else "nothing"
            raise InputError(f"sensor {name!r} gave {got} for {key!r}; its spec says {shape}")
    if (kind := get_entity_type(sensor)) is None:
        return
    if kind in ROAD_USERS and "id" not in read:
        raise InputError(f"sensor {name!r} gives the type {kind!r}, so it needs their 'id'")
    for key, types in MARKS.items():
        if key in read and (
            read[key].shape[1:] not in shapes.values() or read[key].dtype.kind not in types
        ):
            raise InputError(
                f"sensor {name!r} gave {read[key].dtype}{list(read[key].shape[1:])} for {key!r}; "
                f"it needs {'a bool' if types == 'b' else 'a whole number'} for each place"
            )


def _add_noise(
    state: State,
    agents: Int[Array, " agents"],
    name: str,
    feature: Feature,
    values: Shaped[Array, "agents *shape"],
    amount: Scalar,
) -> Shaped[Array, "agents *shape"]:
    """Adds noise. `amount` is a standard deviation, or for a flag, the chance that it flips."""
    key = jax.random.fold_in(jax.random.fold_in(state.key, state.tick), zlib.crc32(name.encode()))
    keys = jax.vmap(jax.random.fold_in, (None, 0))(key, agents)
    draw = jax.random.uniform if values.dtype == bool else jax.random.normal
    drawn = jax.vmap(lambda key: draw(key, feature.shape, jnp.float32))(keys)
    if values.dtype == bool:
        return values ^ (drawn < amount)
    noisy, low, high = values.astype(jnp.float32) + amount * drawn, feature.low, feature.high
    if (low, high) == (-HALF_TURN, HALF_TURN):
        return wrap_angle(noisy).astype(values.dtype)
    if jnp.issubdtype(values.dtype, jnp.integer):
        noisy = jnp.round(noisy)  # the conversion saturates at the ends of the type
    return jnp.clip(noisy, np.float32(low), np.float32(high)).astype(values.dtype)


def uses_motion(sensors: Iterable[Any]) -> bool:
    """Says whether any of these sensors reads `state.motion`."""
    return any(getattr(sensor, "uses_motion", False) for sensor in sensors)
