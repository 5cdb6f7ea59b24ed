"""A multi-agent driving simulator for reinforcement learning, on JAX."""

from jaxsim.actions import MultiCategorical
from jaxsim.envs import (
    Env,
    EnvParams,
    Events,
    HostEnv,
    Staggered,
    Start,
    TimeStep,
    VecEnv,
    check_env,
    make,
)
from jaxsim.envs.preparing import prepare_scenes
from jaxsim.errors import InputError
from jaxsim.maps import LaneGraph, RoadBuilder
from jaxsim.ops import EntitySet, flatten, use_forms
from jaxsim.ops.gpu_check import warn_if_gpu_unused
from jaxsim.road import RoadMap, load_map
from jaxsim.sim.model import Hook, Model, TrafficSource
from jaxsim.state import State

__all__ = [
    "EntitySet",
    "Env",
    "EnvParams",
    "Events",
    "Hook",
    "HostEnv",
    "InputError",
    "LaneGraph",
    "Model",
    "MultiCategorical",
    "RoadBuilder",
    "RoadMap",
    "Staggered",
    "Start",
    "State",
    "TimeStep",
    "TrafficSource",
    "VecEnv",
    "check_env",
    "flatten",
    "load_map",
    "make",
    "prepare_scenes",
    "use_forms",
    "warn_if_gpu_unused",
]
