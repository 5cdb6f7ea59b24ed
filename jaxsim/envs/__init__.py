"""Scenarios, and the environments that run them."""

from jaxsim.envs.checking import check_env
from jaxsim.envs.env import Env
from jaxsim.envs.events import Events
from jaxsim.envs.factory import make
from jaxsim.envs.host import HostEnv, Observation
from jaxsim.envs.params import EnvParams
from jaxsim.envs.staggered import Staggered, StaggeredState, StaggeredStep
from jaxsim.envs.starts import Start
from jaxsim.envs.timestep import TimeStep
from jaxsim.envs.vec_env import VecEnv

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
