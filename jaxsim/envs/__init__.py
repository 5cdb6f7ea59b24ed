"""Scenarios, and the environments that run them."""

from jaxsim.envs.checking import check_env
from jaxsim.envs.env import Env, make
from jaxsim.envs.host import HostEnv, Observation
from jaxsim.envs.staggered import Staggered, StaggeredState, StaggeredStep
from jaxsim.envs.vec_env import VecEnv
from jaxsim.sim.events import Events
from jaxsim.sim.params import EnvParams
from jaxsim.sim.starts import Start
from jaxsim.sim.timestep import TimeStep

__all__ = [
    "Env",
    "EnvParams",
    "Events",
    "HostEnv",
    "Observation",
    "Staggered",
    "StaggeredState",
    "StaggeredStep",
    "Start",
    "TimeStep",
    "VecEnv",
    "check_env",
    "make",
]
