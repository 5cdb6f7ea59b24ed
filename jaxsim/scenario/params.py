"""Checks new params, and gives them the shapes and types of the ones that they replace."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsim.config import validate
from jaxsim.errors import InputError, unknown_name
from jaxsim.ops import as_array
from jaxsim.road import conflicts
from jaxsim.scenario.settings import (
    DriverSettings,
    Mix,
    StartSettings,
    TrafficSettings,
    VehicleSettings,
)
from jaxsim.sim.model import Model
from jaxsim.sim.params import TABLES, EnvParams, Range, get_known_values
from jaxsim.vehicles import population

LARGEST = 1e12  # so that no product or sum overflows a float32


def conform_params(params: Any, current: EnvParams) -> EnvParams:
    """Returns `params` as checked float32 arrays, so that they trace like the `current` ones.

    Names that a dict leaves out keep their current values, and one number is a range of no width.
    """
    if not isinstance(params, EnvParams):
        raise InputError("params must be an EnvParams; start from env.params.replace(...)")
    params = _separate_weights(params, current)
    tables = {
        name: _conform_table(name, kind, shape, getattr(params, name), getattr(current, name))
        for name, (kind, shape) in TABLES.items()
    }
    given = _merge_known("group", params.groups, current.groups)
    tables["groups"] = {
        name: _conform_table(f"groups.{name}", f"{name} parameter", (2,), given[name], own)
        for name, own in current.groups.items()
    }
    ranges = _merge_known("reward range", params.reward_ranges, current.reward_ranges)
    tables["reward_ranges"] = {
        name: _conform_range(name, x, np.shape(current.reward_ranges[name])[-2])
        for name, x in ranges.items()
    }
    params = EnvParams(
        **tables,
        start_speed=_conform_array("start_speed", params.start_speed, (2,)),
        map_weights=_conform_array(
            "map_weights", params.map_weights, np.shape(current.map_weights)[-1:]
        ),
        density=_conform_array("density", params.density, ()),
    )
    for ranges in (params.vehicle, *params.groups.values()):
        validate(VehicleSettings, find_extremes(ranges))
    for name, amount in get_known_values(params.noise).items():
        if (amount < 0).any():
            raise InputError(f"params: noise.{name} cannot be negative")
    for weights in get_known_values({"map_weights": params.map_weights}).values():
        if (weights < 0).any() or not (weights.sum(axis=-1) > 0).all():
            raise InputError("params: map_weights cannot be negative, and one must be above 0")
    validate(DriverSettings, find_extremes(params.driver))
    validate(StartSettings, find_extremes({"speed": params.start_speed}))
    density, shares = get_known_values({"density": params.density}), get_known_values(params.mix)
    for extreme in (np.min, np.max):
        validate(TrafficSettings, {name: float(extreme(x)) for name, x in density.items()})
    if len(shares) == len(params.mix):
        for world in set(
            zip(*(x.ravel().tolist() for x in np.broadcast_arrays(*shares.values())), strict=True)
        ):
            validate(Mix, dict(zip(shares, world, strict=True)))
    return params


def check_weights(model: Model, params: Any) -> None:
    """Refuses a new vector of weights that could be for the agents as well as for the worlds."""
    given = params.reward if isinstance(params, EnvParams) else None
    for name, weight in given.items() if isinstance(given, dict) else ():
        shape, agents = as_array(f"params: reward.{name}", weight).shape, model.layout.agents
        is_range = name in model.params.reward_ranges and isinstance(weight, list | tuple)
        if not is_range and shape == (2,) and isinstance(weight, list | tuple):
            raise InputError(
                f"params: reward.{name} is fixed, and only jaxsim.make can give it a range; "
                "for a weight in each of two worlds, give an array"
            )
        is_new = shape != np.shape(model.params.reward.get(name, 0))
        if agents > 1 and shape == (agents,) and is_new and not (is_range and agents == 2):
            raise InputError(
                f"params: reward.{name} has {agents} weights, and there are {agents} agents; "
                "give [envs, 1] for one in each world, or [1, agents] for one for each agent"
            )


def _separate_weights(params: EnvParams, current: EnvParams) -> EnvParams:
    """Moves each weight that is given for a ranged term to `reward_ranges`, which fixes it."""
    if not isinstance(params.reward, dict) or not isinstance(params.reward_ranges, dict):
        return params
    fixed, ranges = {}, dict(params.reward_ranges)
    for name, given in params.reward.items():
        with jax.ensure_compile_time_eval():
            weight = as_array(f"params: reward.{name}", given, jnp.float32)
            if name not in current.reward_ranges:
                if weight.ndim == 2 and weight.shape[1] > 1:
                    raise InputError(
                        f"params: for a weight for each agent, make reward.{name} a range "
                        "in jaxsim.make"
                    )
                fixed[name] = weight[:, 0] if weight.ndim == 2 else weight
            elif isinstance(given, list | tuple) and weight.shape == (2,):
                ranges[name] = weight
            else:
                weight = weight[:, None] if weight.ndim == 1 else weight
                weight = weight[0] if weight.ndim == 2 and len(weight) == 1 else weight
                ranges[name] = jnp.stack([weight, weight], axis=-1)
    return params.replace(reward=fixed, reward_ranges=ranges)


def _conform_range(name: str, given: Any, agents: int) -> Array:
    """Returns a term's range as `[agents, 2]`, or as `[envs, agents, 2]`."""
    with jax.ensure_compile_time_eval():
        bounds = as_array(f"params: reward.{name}", given, jnp.float32)
        if bounds.shape[-2:] in ((2,), (1, 2)):
            bounds = jnp.broadcast_to(bounds, (*bounds.shape[:-2], agents, 2))
    return _conform_array(f"reward.{name}", bounds, (agents, 2))


def find_extremes(ranges: dict[str, Range]) -> dict[str, tuple[float, float]]:
    """Returns the lowest and highest value over all worlds, of each range that is not traced."""
    known = get_known_values(ranges)
    # By way of text, since as a float32, a limit such as 0.01 lies just beyond itself.
    return {k: (float(str(x[..., 0].min())), float(str(x[..., 1].max()))) for k, x in known.items()}


def _merge_known(kind: str, given: Any, known: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise InputError(f"params: give each {kind} by name, in a dict")
    for name in sorted(given.keys() - known.keys()):
        if not known:
            raise InputError(f"params: there is no {kind} {name!r}; pass it to jaxsim.make first")
        raise unknown_name(kind, name, known)
    return known | given


def _conform_table(
    name: str, kind: str, shape: tuple[int, ...], given: Any, known: Any
) -> dict[str, Any]:
    return {
        k: _conform_array(f"{name}.{k}", x, shape)
        for k, x in _merge_known(kind, given, known).items()
    }


def _conform_array(name: str, value: Any, shape: tuple[int, ...]) -> Array:
    with jax.ensure_compile_time_eval():
        array = as_array(f"params: {name}", value, jnp.float32)
        array = jnp.broadcast_to(array, shape) if array.ndim == 0 else array
    if shape not in (array.shape, array.shape[1:]):
        raise InputError(f"params: {name} has shape {array.shape}, not {shape} or (envs, *{shape})")
    if not isinstance(array, jax.core.Tracer):
        if not (np.abs(np.asarray(array)) <= LARGEST).all():
            raise InputError(f"params: {name} must be finite, and at most {LARGEST:g} in size")
        if shape and name != "map_weights" and (np.diff(np.asarray(array)) < 0).any():
            raise InputError(f"params: {name}: a range is [lowest, highest]")
    return array


def check_sizes(model: Model, params: EnvParams) -> None:
    """Refuses vehicles that are too large for what the model was laid out for."""
    if model.spawn_points is None:  # in a pool of scenes, each vehicle has its track's size
        return
    size = model.spawn_points.size
    for ranges in (params.vehicle, *params.groups.values()):
        extremes = find_extremes(ranges)
        for name, most in zip(("length", "width"), size, strict=True):
            if extremes.get(name, (0, 0))[1] > most + 1e-5:
                raise InputError(
                    f"params: the start places hold a vehicle {name} of up to {most:g} m; "
                    f"for more, pass vehicle={{{name!r}: ...}} to jaxsim.make"
                )
    for kind, share in get_known_values(params.mix).items() if model.get_part("drawn") else ():
        length, width = population.BODIES[kind][:2]
        is_long = conflicts.is_long(length, width) and not model.layout.long_vehicles
        if share.any() and (length > size[0] or is_long):
            raise InputError(
                f"params: this env was laid out for vehicles smaller than a {kind}; "
                "give it a share in traffic.mix when you call jaxsim.make"
            )
