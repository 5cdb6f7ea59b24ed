"""What an inertial unit feels."""

from typing import ClassVar

from jaxtyping import Array

from jaxsim.config import Settings
from jaxsim.ops import Index, take
from jaxsim.road import RoadMap
from jaxsim.sensors.base import Feature
from jaxsim.state import Motion, State
from jaxsim.vehicles import Vehicles


class MotionSensor(Settings):
    """Observes acceleration, jerk and yaw rate over the last tick. Jerk starts an episode at 0."""

    uses_motion: ClassVar[bool] = True

    def spec(self) -> dict[str, Feature]:
        return dict.fromkeys(("acceleration", *Motion.__dataclass_fields__), Feature())

    def observe(self, road: RoadMap, state: State, index: Index, ego: Vehicles) -> dict[str, Array]:
        felt = {name: take(field, index) for name, field in vars(state.motion).items()}
        return {"acceleration": ego.acceleration} | felt
