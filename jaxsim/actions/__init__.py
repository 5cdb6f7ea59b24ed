"""What agents do. Pass any `ActionSpace` to `jaxsim.make(action=...)`."""

from jaxsim.actions.base import ActionSpace
from jaxsim.actions.categorical import MultiCategorical
from jaxsim.actions.direct import ContinuousActions, DiscreteActions
from jaxsim.actions.entity_heads import Allowed, Categorical, Chosen, Global, Select
from jaxsim.actions.entity_labels import EntityId
from jaxsim.actions.entity_translation import EntityActions
from jaxsim.actions.follow import FollowActions
from jaxsim.actions.lane import LaneActions, LaneController, LaneSpeedActions
from jaxsim.actions.pedals import PedalActions
from jaxsim.actions.pose import PoseActions
from jaxsim.actions.rates import JerkActions, SteeringRateActions
from jaxsim.actions.smooth import SmoothActions
from jaxsim.actions.spec import ActionSpec
from jaxsim.actions.trajectory import TrajectoryActions

__all__ = [
    "ActionSpace",
    "ActionSpec",
    "Allowed",
    "Categorical",
    "Chosen",
    "ContinuousActions",
    "DiscreteActions",
    "EntityActions",
    "EntityId",
    "FollowActions",
    "Global",
    "JerkActions",
    "LaneActions",
    "LaneController",
    "LaneSpeedActions",
    "MultiCategorical",
    "PedalActions",
    "PoseActions",
    "Select",
    "SmoothActions",
    "SteeringRateActions",
    "TrajectoryActions",
]
