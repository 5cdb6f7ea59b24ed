"""Demand as a reader gives it, on the host."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["car", "truck", "bus", "motorcycle", "bicycle"]


@dataclass(frozen=True, kw_only=True)
class VehicleType:
    id: str
    vehicle_class: str  # decides which lanes it may use; see `Lane.closed_to`
    kind: Kind
    length: float
    width: float
    min_gap: float
    acceleration: float
    braking: float  # in normal driving
    max_braking: float
    max_speed: float
    headway: float  # seconds
    imperfection: float  # SUMO's sigma, from 0 to 1
    impatience: float  # from 0 to 1
    time_gap: float  # seconds that it leaves before a vehicle with priority


@dataclass(frozen=True, kw_only=True, slots=True)
class Departure:
    """One vehicle. Positions are of its front bumper, as fractions of the road's length."""

    id: str
    time: float  # seconds, on the files' clock
    type: VehicleType
    speed_factor: float  # of the limit
    route: tuple[str, ...]  # connected roads, as in `Lane.road`; one may come more than once
    lanes: tuple[int, ...]  # graph indices of the first road's lanes; it takes the emptiest
    position: float | None  # None is with its rear at the start of the road
    speed: float | None  # None is as fast as is safe
    arrival: float  # on the last road
