"""The keys of a scenario's `[script]` table."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, TypeAdapter, model_validator

from jaxsim.config import Settings, as_list, validate
from jaxsim.scripts.assembly import Number, check_parameter
from jaxsim.scripts.program import MOST_ACTORS, MOST_EVENTS, MOST_POINTS


def _check_formula(given: Any) -> Any:
    """Checks it here, since a fault inside a union is reported against each member."""
    if isinstance(given, str | bool):
        return given if isinstance(given, str) else float(given)
    return TypeAdapter(Number).validate_python(given)


Formula = Annotated[float | str, BeforeValidator(_check_formula)]  # a number, or an expression
Shape = Literal["linear", "cubic", "sinusoidal"]


def _count_given(settings: Settings, *keys: str) -> int:
    return sum(getattr(settings, key) is not None for key in keys)


def _allow_only(settings: Settings, form: str, *keys: str) -> None:
    for key, field in type(settings).model_fields.items():
        if key not in keys and getattr(settings, key) != field.default:
            raise ValueError(f"{key!r} does not go with {form!r}")


class PlaceSettings(Settings):
    """A place: on a `road`, `beside` an actor, or at `x` and `y`."""

    road: str | None = None
    at: Formula | None = None  # metres along it; below 0, from its end
    beside: str | None = None
    ahead: Formula | None = None  # metres along that actor's road, between the centres
    lane: Formula | None = None  # from the kerb; or beside an actor, lanes to its left
    offset: Formula | None = None  # metres left of that lane's centre
    x: Formula | None = None
    y: Formula | None = None
    heading: Formula | None = None  # from the lane's, or at a point, from east

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if self.road is not None:
            _allow_only(self, "road", "road", "at", "lane", "offset", "heading")
        elif self.beside is not None:
            _allow_only(self, "beside", "beside", "ahead", "lane", "offset", "heading")
        elif _count_given(self, "x", "y") == 2:
            _allow_only(self, "x", "x", "y", "heading")
        else:
            raise ValueError("a place needs a road, an actor that it is beside, or x and y")
        return self


def _check_place(given: Any) -> Any:
    return given if isinstance(given, str | PlaceSettings) else validate(PlaceSettings, given)


Where = Annotated[PlaceSettings | str, BeforeValidator(_check_place)]  # or the name of a place
PACES = ("seconds", "metres", "rate", "shape")
FORMS = {
    "arrive": ("with_actor", "at", "speed", "steady"),
    "speed": (*PACES, "continuous"),
    "lane": (*PACES, "of", "offset"),
    "offset": (*PACES, "of", "continuous"),
    "keep": ("behind", "ahead_of"),
    "path": ("times",),
    **dict.fromkeys(("route", "place", "remove", "phase"), ()),
}


class ActionSettings(Settings):
    """One action. Its first key, among `FORMS`, says which."""

    actor: str | None = None  # by default, its event's
    speed: Formula | None = None
    lane: Formula | None = None
    offset: Formula | None = None
    of: str | None = None
    seconds: Formula | None = None
    metres: Formula | None = None
    rate: Formula | None = None
    shape: Shape | None = None
    continuous: bool = False
    keep: Formula | None = None
    behind: str | None = None
    ahead_of: str | None = None
    arrive: Where | None = None
    with_actor: str | None = None
    at: Where | None = None
    steady: Formula | None = None
    path: tuple[Where, ...] | None = Field(None, min_length=1, max_length=MOST_POINTS)
    times: tuple[Formula, ...] | None = None
    route: Annotated[tuple[str, ...], BeforeValidator(as_list), Field(min_length=1)] | None = None
    place: Where | None = None
    remove: Literal[True] | None = None
    phase: Formula | None = None

    @property
    def form(self) -> str:
        """Which kind of action it is."""
        return next((key for key in FORMS if getattr(self, key) is not None), "")

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if not self.form:
            raise ValueError(f"an action needs one of: {', '.join(FORMS)}")
        _allow_only(self, self.form, "actor", self.form, *FORMS[self.form])
        paces = _count_given(self, *PACES[:3])
        if paces > 1 or (self.shape and not paces):
            raise ValueError("give one of seconds, metres and rate")
        if self.form == "keep" and _count_given(self, "behind", "ahead_of") != 1:
            raise ValueError("keep needs an actor to stay behind, or one to stay ahead_of")
        if self.form == "arrive" and _count_given(self, "with_actor", "at") != 2:
            raise ValueError("arrive needs with_actor, and the place that it is then at")
        if self.steady is not None and self.speed is None:
            raise ValueError("steady needs the speed at which to arrive")
        if self.times is not None and len(self.times) != len(self.path or ()):
            raise ValueError("times needs one for each place of the path")
        return self


Actions = Annotated[tuple[ActionSettings, ...], BeforeValidator(as_list)]


class ActorSettings(Settings):
    """One actor. "ego" is agent 0, unless it says otherwise or there are no agents."""

    agent: int | None = Field(None, ge=0)
    kind: str | None = None
    length: Formula | None = None
    width: Formula | None = None
    start: Where | None = None  # without one, it is absent until an action places it
    speed: Formula | None = None
    do: Actions = ()  # from the start


class EventSettings(Settings):
    """Actions that begin together, when a trigger holds."""

    name: str | None = None
    actor: str | None = None
    when: Formula | None = None
    until: Formula | None = None
    times: int = Field(1, ge=1, le=1 << 30)
    do: Actions = Field(min_length=1)


class ScriptSettings(Settings):
    """A script, or an OpenSCENARIO `file` that holds one."""

    file: Path | None = None
    ego: str | None = None  # the file's entity that the agent drives
    parameters: dict[str, Annotated[Any, BeforeValidator(check_parameter)]] = Field(
        default_factory=dict, max_length=1000
    )
    require: Annotated[tuple[str, ...], BeforeValidator(as_list)] = ()
    places: dict[str, PlaceSettings] = Field(default_factory=dict)
    actors: dict[str, ActorSettings] = Field(default_factory=dict, max_length=MOST_ACTORS)
    events: tuple[EventSettings, ...] = Field((), max_length=MOST_EVENTS)
    stop: Formula | None = None
    speed_limit: Formula | None = None

    @model_validator(mode="after")
    def _file_or_own(self) -> Self:
        own = [x for x in ("require", "places", "actors", "events", "stop") if getattr(self, x)]
        if self.file is not None and own:
            raise ValueError(f"{own[0]!r} does not go with a file, which is the whole script")
        if self.file is not None and isinstance(self.speed_limit, str):
            raise ValueError("with a file, speed_limit is a number")
        if self.file is None and self.ego is not None:
            raise ValueError("ego chooses among a file's entities; give an actor agent = 0")
        return self
