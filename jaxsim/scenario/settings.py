"""The tables of a scenario file."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    FiniteFloat,
    StrictBool,
    TypeAdapter,
    field_serializer,
    field_validator,
    model_validator,
)

from jaxsim.config import (
    AS_RANGE,
    Coordinate,
    Metres,
    NonNegative,
    Settings,
    as_list,
    as_pair,
    check_order,
    validate,
)
from jaxsim.own_parts import name_part
from jaxsim.traffic.demand.sizing import MOST_TRAFFIC
from jaxsim.traffic.replay.casting import CASTS


def _require_within(low: float, high: float) -> AfterValidator:
    def check(pair: tuple[float, float]) -> tuple[float, float]:
        if min(pair) < low or max(pair) > high:
            raise ValueError(f"it must be from {low:g} to {high:g}, not {list(pair)}")
        return check_order(pair)

    return AfterValidator(check)


def _drop_negative(value: Any) -> Any:
    """Returns None for a negative value, since SUMO writes -1 for an option that is not set."""
    return None if str(value).startswith("-") else value


def _check_weight(given: Any) -> Any:
    """Checks a reward's weight here, since a fault in a union is reported against each member."""
    kind: Any = Annotated[tuple[FiniteFloat, FiniteFloat], AfterValidator(check_order)]
    is_range = isinstance(given, list | tuple)
    if is_range and len(given) != 2:
        raise ValueError(f"a weight is a number or [lowest, highest], not {len(given)} numbers")
    return TypeAdapter(kind if is_range else FiniteFloat).validate_python(given)


Weight = Annotated[float | tuple[float, float], BeforeValidator(_check_weight)]
_Positive = Annotated[float, Field(ge=0.01, le=1000)]  # the step divides by these
_Fraction = Annotated[float, Field(ge=0, le=1)]
_Lock = Annotated[float, Field(ge=0.01, le=1.4)]
Span = Annotated[tuple[float, float], BeforeValidator(as_pair)]
PositiveRange = Annotated[tuple[_Positive, _Positive], *AS_RANGE]
NonNegativeRange = Annotated[tuple[NonNegative, NonNegative], *AS_RANGE]
FractionRange = Annotated[tuple[_Fraction, _Fraction], *AS_RANGE]
LockRange = Annotated[tuple[_Lock, _Lock], *AS_RANGE]
MetresRange = Annotated[tuple[Metres, Metres], *AS_RANGE]


class Mix(Settings):
    """The relative share of each kind in the traffic."""

    car: NonNegative = 1.0
    truck: NonNegative = 0.0
    bus: NonNegative = 0.0
    motorcycle: NonNegative = 0.0
    bicycle: NonNegative = 0.0

    @model_validator(mode="after")
    def _not_empty(self) -> Self:
        if not any(self.model_dump().values()):
            raise ValueError("at least one kind needs a share above 0")
        return self


class AgentMix(Mix):
    """The relative share of each kind among the agents."""

    pedestrian: NonNegative = 0.0


class VehicleSettings(Settings):
    """The agents' vehicles. Each setting is one number, or a range that each episode draws from.

    They describe a car. The other kinds in `mix` bring their own sizes and limits.
    """

    mix: AgentMix = AgentMix()
    length: PositiveRange = (4.6, 4.6)
    width: PositiveRange = (1.8, 1.8)
    wheelbase: PositiveRange = (2.7, 2.7)
    max_speed: PositiveRange = (50.0, 50.0)
    max_reverse_speed: NonNegativeRange = (0.0, 0.0)
    max_acceleration: PositiveRange = (3.0, 3.0)
    max_braking: PositiveRange = (8.0, 8.0)
    max_steering: LockRange = (0.6, 0.6)
    max_steering_rate: PositiveRange = (1.0, 1.0)
    friction: Annotated[Span, _require_within(0.01, 2)] = (1.0, 1.0)
    # Only the dynamic model reads the rest.
    mass: Annotated[Span, _require_within(10, 1e5)] = (1500.0, 1500.0)
    power: Annotated[Span, _require_within(10, 1e8)] = (120e3, 120e3)
    cornering_stiffness: Annotated[Span, _require_within(100, 1e8)] = (250e3, 250e3)
    front_load: Annotated[Span, _require_within(0.1, 0.9)] = (0.55, 0.55)
    mass_height: Annotated[Span, _require_within(0, 5)] = (0.55, 0.55)
    dynamic_index: Annotated[Span, _require_within(0.4, 10)] = (1.0, 1.0)
    understeer: Annotated[Span, _require_within(-0.9, 10)] = (0.15, 0.15)


class StartSettings(Settings):
    """How the agents move when an episode starts."""

    speed: NonNegativeRange = (0.3, 0.8)  # of the limit; lowered where the way ahead demands it


class Endings(Settings):
    """Which events end an agent's episode."""

    collision: bool = True
    off_road: bool = True
    on_shoulder: bool = False
    wrong_way: bool = False
    not_moving: bool = False
    red_light: bool = False
    reached_goal: bool = True  # unless goals renew
    off_route: bool = False
    left_map: bool = True  # it truncates; without this, the edge of the map is off the road


class DriverSettings(Settings):
    """The ranges that each traffic driver is drawn from."""

    speed_factor: PositiveRange = (0.85, 1.1)
    headway: PositiveRange = (0.9, 1.8)
    min_gap: PositiveRange = (1.6, 3.0)
    acceleration: PositiveRange = (1.5, 2.8)
    braking: PositiveRange = (2.0, 3.2)
    cornering: PositiveRange = (0.95, 1.2)
    wavering: FractionRange = (0.0, 0.05)
    politeness: NonNegativeRange = (0.0, 0.8)
    imposed_braking: PositiveRange = (1.0, 3.5)
    time_gap: NonNegativeRange = (0.3, 1.8)
    patience: PositiveRange = (20.0, 60.0)


class SumoSettings(Settings):
    """The options of a `.sumocfg` that are simulated."""

    scale: NonNegative = 1.0
    seed: int = Field(default=0, ge=0)
    depart_lane: Annotated[str, BeforeValidator(str)] = "best_prob"
    depart_speed: Annotated[str, BeforeValidator(str)] = "avg"
    speed_deviation: Annotated[NonNegative | None, BeforeValidator(_drop_negative)] = None
    ignore_route_errors: bool = False
    signals_off: bool = False


class TrafficSettings(Settings):
    """How much drawn traffic there is, of which kinds, and where it may appear."""

    drawn: int = Field(default=0, ge=0, le=MOST_TRAFFIC)  # vehicles drawn beside a demand's own
    density: _Fraction = 1.0  # the part of `num_traffic` that is kept on the road
    clearance: NonNegative = 60.0  # metres from every agent within which no car appears
    # If set, traffic is kept within this many metres of the agents.
    radius: float | None = Field(default=None, ge=20, le=100_000)
    mix: Mix = Mix()
    policy: Any = None  # a shipped name, a run folder, a file or a `Policy`, to drive drawn traffic
    share: float = Field(
        default=1.0, gt=0, le=1
    )  # of the drawn traffic that `policy` drives; the rules drive the rest
    character: Literal["cautious", "normal", "assertive", "mixed"] | None = None  # of that policy

    @field_serializer("policy")
    def _name_policy(self, policy: Any) -> str | None:
        return None if policy is None else name_part(policy)

    @model_validator(mode="after")
    def _room_to_appear(self) -> Self:
        if self.radius is not None and self.radius < 1.5 * self.clearance:
            raise ValueError(
                f"radius must be at least 1.5 times the clearance of {self.clearance:g} m"
            )
        return self


class Place(Settings):
    """A road or lane by its id, where a negative `at` counts from its end; or a local point."""

    road: str | None = None
    at: Annotated[tuple[Coordinate, Coordinate], BeforeValidator(as_pair)] | None = None  # metres
    x: Coordinate | None = None
    y: Coordinate | None = None

    @model_validator(mode="before")
    @classmethod
    def _named(cls, given: Any) -> Any:
        return {"road": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        by_road = self.road is not None and self.x is None and self.y is None
        by_point = self.road is None and self.at is None and None not in (self.x, self.y)
        if not (by_road or by_point):
            raise ValueError("a place is a road's id, {road, at} or {x, y}")
        return self

    def __str__(self) -> str:
        return f"({self.x:g}, {self.y:g})" if self.road is None else repr(self.road)


Places = Annotated[tuple[Place, ...], BeforeValidator(as_list)]


def is_goal_word(goal: Any) -> bool:
    """Says whether a mission's goal is one of the keywords, and so is not a place."""
    return isinstance(goal, str) and goal in ("none", "random", "start")


class MissionSettings(Settings):
    """Where an agent starts, and where it is to drive."""

    start: Places = ()  # one is drawn; with none, anywhere
    via: Places = Field(default=(), max_length=256)  # in order
    random_via: int = Field(default=0, ge=0, le=16)  # further via points, which are drawn
    goal: Literal["none", "random", "start"] | Places = "none"
    laps: int = Field(default=1, ge=1, le=1_000_000)
    endless: bool = False
    length: MetresRange = (200.0, 400.0)  # of a drawn route, after the lane that it starts on

    @property
    def draws(self) -> bool:
        """Whether the mission draws goals at random."""
        return self.goal == "random" or self.endless

    @model_validator(mode="before")
    @classmethod
    def _goal_places(cls, given: Any) -> Any:
        """Checks them here, since a fault inside a union is reported against its first member."""
        goal = given.get("goal") if isinstance(given, dict) else None
        if goal is None or is_goal_word(goal):
            return given
        return given | {"goal": tuple(validate(Place, one) for one in as_list(goal))}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.goal == "none" and (self.via or self.random_via or self.endless or self.laps > 1):
            raise ValueError('via points, laps and endless driving need a goal other than "none"')
        if self.laps > 1 and (self.endless or self.random_via or self.goal == "random"):
            raise ValueError("laps need a given goal and given via points, and cannot be endless")
        if self.random_via and self.goal != "random":
            raise ValueError("a drawn via point needs a drawn goal, which is sure to be reachable")
        if self.goal == ():
            raise ValueError("the list of goals is empty")
        return self


class ReplaySettings(Settings):
    """Which recorded tracks the agents take over, and whether the others react to them."""

    # "auto" is the planning problems, or where there are none, "any".
    take_over: Literal["auto", "any", "none", "all", "sdc", "predicted"] | tuple[str, ...] = "auto"
    reactive: StrictBool | Metres = False  # a distance: only once an agent is that near

    @field_validator("take_over", mode="before")
    @classmethod
    def _ids(cls, given: Any) -> Any:
        if isinstance(given, str) and given in ("auto", "any", "none", *CASTS):
            return given
        ids = tuple(map(str, as_list(given.tolist() if hasattr(given, "tolist") else given)))
        if len(set(ids)) < len(ids):
            raise ValueError("a track can be taken over by only one agent")
        return ids
