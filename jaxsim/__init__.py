"""A multi-agent driving simulator for reinforcement learning, on JAX."""

from jaxsim.actions import MultiCategorical
from jaxsim.arrays import flatten
from jaxsim.envs import Env, EnvParams, Events, Start, TimeStep, VecEnv, make
from jaxsim.errors import InputError
from jaxsim.maps import LaneGraph, RoadBuilder
from jaxsim.road import RoadMap, load_map
from jaxsim.world import State

__all__ = [
    "Env",
    "EnvParams",
    "Events",
    "InputError",
    "LaneGraph",
    "MultiCategorical",
    "RoadBuilder",
    "RoadMap",
    "Start",
    "State",
    "TimeStep",
    "VecEnv",
    "flatten",
    "load_map",
    "make",
]
