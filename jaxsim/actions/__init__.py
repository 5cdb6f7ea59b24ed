"""What agents do. Pass any `ActionSpace` to `jaxsim.make(action=...)`."""

from jaxsim.actions.base import ActionSpace
from jaxsim.actions.categorical import MultiCategorical
from jaxsim.actions.direct import ContinuousActions, DiscreteActions
from jaxsim.actions.lane import LaneActions
from jaxsim.actions.spec import ActionSpec

__all__ = [
    "ActionSpace",
    "ActionSpec",
    "ContinuousActions",
    "DiscreteActions",
    "LaneActions",
    "MultiCategorical",
]
