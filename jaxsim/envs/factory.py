"""Builds an `Env` from a scenario."""

from typing import Any

import jax

from jaxsim.envs import params
from jaxsim.envs.env import Env
from jaxsim.envs.params import EnvParams
from jaxsim.envs.rewards import DEFAULT_WEIGHTS, REWARD_TERMS
from jaxsim.envs.scenario import Scenario, load_scenario, map_name
from jaxsim.envs.slots import find_slots
from jaxsim.road import RoadMap, load_map


def make(source: Any, /, **overrides: Any) -> Env:
    """An env from a built-in name, a scenario `.toml` or a map. Keywords override the scenario.

    A map is a file, a `LaneGraph`, a `RoadMap`, or a list of files and graphs.
    """
    return build(load_scenario(source, overrides))


def build(scenario: Scenario) -> Env:
    if isinstance(road := scenario.map, RoadMap):
        names = tuple(f"map {index}" for index in range(len(road.graphs)))
    else:
        names = tuple(map(map_name, road if isinstance(road, list | tuple) else [road]))
        road = load_map(road, vehicle_class=scenario.vehicle_class)

    weights: dict[str, Any] = DEFAULT_WEIGHTS | dict.fromkeys(scenario.reward_terms, 1.0)
    start_speed: Any = scenario.start.speed
    defaults = EnvParams(weights, scenario.vehicle.model_dump(), start_speed)
    length, width = scenario.vehicle.length[1], scenario.vehicle.width[1]
    seconds = scenario.max_steps * scenario.dt
    with jax.ensure_compile_time_eval():
        slots = find_slots(road, names, scenario.num_agents, length, width, seconds)
    return Env(
        road=road,
        params=params.conformed(defaults.replace(reward=scenario.reward), defaults),
        slots=slots,
        maps=names,
        num_agents=scenario.num_agents,
        dt=scenario.dt,
        max_steps=scenario.max_steps,
        respawn=scenario.respawn,
        not_moving_time=scenario.not_moving_time,
        action_space=scenario.action_space,
        sensors=tuple(scenario.sensors.items()),
        reward_terms=tuple((REWARD_TERMS | scenario.reward_terms).items()),
        endings=tuple(name for name, ends in scenario.ends if ends),
    )
