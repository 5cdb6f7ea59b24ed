"""Runs the sensors and the action masks for every agent."""

from collections.abc import Iterable, Mapping
from typing import Any

import jax
import jax.numpy as jnp

from jaxsim.actions import ActionSpace
from jaxsim.arrays import NamedArrays, where_each
from jaxsim.errors import InputError, unknown_name
from jaxsim.road import RoadMap
from jaxsim.sensors import Feature, Sensor
from jaxsim.world import State

Sensors = tuple[tuple[str, Sensor], ...]


def spec(sensors: Sensors) -> dict[str, Feature]:
    return {f"{name}.{key}": x for name, sensor in sensors for key, x in sensor.spec().items()}


def selected(sensors: Sensors, only: str | Iterable[str] | None) -> tuple[str, ...]:
    """The features that `only` names, directly or by their sensor."""
    features = tuple(spec(sensors))
    if only is None:
        return features
    wanted = {only} if isinstance(only, str) else set(only)
    known = {*features, *(name for name, _ in sensors)}
    for name in sorted(wanted - known):
        raise unknown_name("sensor or feature", name, known)
    return tuple(key for key in features if key in wanted or key.partition(".")[0] in wanted)


def observe(
    road: RoadMap, state: State, sensors: Sensors, features: tuple[str, ...]
) -> NamedArrays:
    agents = state.agents
    index = jnp.arange(len(agents.x), dtype=jnp.int32)
    obs = NamedArrays()
    for name, sensor in sensors:
        wanted = {key: x for key, x in sensor.spec().items() if f"{name}.{key}" in features}
        if not wanted:
            continue
        seen = jax.vmap(sensor.observe, (None, None, 0, 0))(road, state, index, agents)
        _check(name, wanted, seen)
        for key, feature in wanted.items():
            value = seen[key].astype(feature.dtype)
            obs[f"{name}.{key}"] = where_each(agents.present, value, jnp.zeros_like(value))
            obs.ranks[f"{name}.{key}"] = len(feature.shape)
    return obs


def action_mask(road: RoadMap, state: State, space: ActionSpace) -> NamedArrays:
    masks = jax.vmap(space.mask, (None, 0, 0))(road, state.agents, state.memory)
    names = space.spec.names[: len(masks)]
    return NamedArrays(zip(names, masks, strict=True), dict.fromkeys(names, 1))


def _check(name: str, features: Mapping[str, Feature], seen: Mapping[str, Any]) -> None:
    for key, feature in features.items():
        if key not in seen or seen[key].shape[1:] != tuple(feature.shape):
            got = f"shape {seen[key].shape[1:]}" if key in seen else "nothing"
            raise InputError(
                f"sensor {name!r} gave {got} for {key!r}; its spec says {feature.shape}"
            )
