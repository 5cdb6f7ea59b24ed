"""A script: its actors, places, actions and events, as data that is fixed when the step compiles.

An actor is named by its index, and stands for its reference point, which may lie behind the centre
of its box. Roads are the frames of `network.py`.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

from jaxsim.scripts.expressions import Call, Expression, is_arithmetic, walk

MOST_ACTORS, MOST_EVENTS, MOST_POINTS = 64, 1000, 5000
LONGEST_DELAY, LONGEST_DRAWN_DELAY = 600.0, 60.0  # seconds; the second, if a parameter gives it
UNLIMITED = 1e6
SHAPES = ("step", "linear", "cubic", "sinusoidal")


@dataclass(frozen=True, kw_only=True)
class Place:
    """A pose. Its `heading` is from east if `is_absolute`, and else from its lane or its actor."""

    heading: Expression = 0.0
    is_absolute: bool = False


@dataclass(frozen=True)
class AtPoint(Place):
    """A point in local coordinates."""

    x: Expression
    y: Expression


@dataclass(frozen=True)
class Leg:
    """The stretch of a frame that a route takes."""

    frame: Expression
    start: Expression
    direction: Expression  # 1 along the frame, or -1 against it
    length: Expression


@dataclass(frozen=True)
class OnRoad(Place):
    """A place `s` metres along a road or a route, and `offset` to the left of the frame's line.

    With a `lane`, which is a column of the frame, the offset is from that lane's centre.
    """

    legs: tuple[Leg, ...]
    s: Expression
    lane: Expression | None
    offset: Expression


@dataclass(frozen=True)
class Beside(Place):
    """A place along an actor's road, `lanes` lanes to its left, or with None, in line with it.

    Ahead and left are the actor's own, or if `by_frame`, those of its road's reference line.
    It faces that way ahead too, or if `by_lane`, the way that its own lane is driven.
    """

    actor: int
    ahead: Expression
    lanes: Expression | None
    offset: Expression
    by_frame: bool = False
    by_lane: bool = False


@dataclass(frozen=True)
class Near(Place):
    """A place straight ahead of an actor and to its left, or if `by_compass`, east and north."""

    actor: int
    ahead: Expression
    left: Expression
    by_compass: bool = False


@dataclass(frozen=True)
class Polyline:
    """Straight lines between places. If it `is_oriented`, an actor on it faces as they do."""

    places: tuple[Place, ...]
    times: tuple[Expression, ...] | None = None
    is_oriented: bool = False


@dataclass(frozen=True)
class Curve:
    """A clothoid, which starts with a `turn` from the heading at the end of the one before."""

    length: Expression = 0.0
    first_curvature: Expression = 0.0
    last_curvature: Expression = 0.0
    turn: Expression = 0.0


@dataclass(frozen=True)
class Spline:
    """Clothoids, end to end."""

    start: Place
    curves: tuple[Curve, ...]


Trajectory = Polyline | Spline


@dataclass(frozen=True)
class OnTrajectory(Place):
    """A place `s` metres along a trajectory, and `offset` to its left."""

    trajectory: Trajectory
    s: Expression
    offset: Expression


@dataclass(frozen=True)
class Transition:
    """How a value gets to its target.

    `by` says what the `amount` is: a "time", a "distance", or the peak "rate" or "acceleration".
    """

    shape: str = "step"
    by: str = "time"
    amount: Expression = 0.0


@dataclass(frozen=True)
class Action:
    """Something that a script does. It ends any other that `controls` the same of its actor."""

    controls: ClassVar[tuple[str, ...]] = ()
    actor: int


@dataclass(frozen=True)
class Teleport(Action):
    """Puts the actor in a place, and so brings it into the world."""

    controls = ("steering",)
    place: Place


@dataclass(frozen=True)
class Remove(Action):
    """Takes the actor out of the world."""


@dataclass(frozen=True)
class ChangeSpeed(Action):
    """Changes the speed. If it `is_continuous`, it then follows the target, and never ends."""

    controls = ("speed",)
    target: Expression
    transition: Transition = Transition()
    is_continuous: bool = False


@dataclass(frozen=True)
class ChangeLane(Action):
    """Moves to `offset` in the lane that is `lanes` to the left of the one that `other` is in.

    With no `other`, `lanes` is the column of a lane.
    """

    controls = ("steering",)
    other: int | None
    lanes: Expression
    offset: Expression
    transition: Transition
    by_frame: bool = False  # as in `Beside`, for the offset


@dataclass(frozen=True)
class ChangeOffset(Action):
    """Moves to `offset` left of the `other` actor, or else left of the centre of its own lane."""

    controls = ("steering",)
    other: int | None
    offset: Expression
    transition: Transition
    by_frame: bool = False  # as in `Beside`
    is_continuous: bool = False


@dataclass(frozen=True)
class KeepDistance(Action):
    """Gets `metres` ahead of the `other` actor, for a `side` of 1, or behind it, for -1.

    With a side of 0 it stays on its own. Without `limits` of acceleration, braking and speed,
    it jumps there.
    """

    controls = ("speed",)
    other: int
    metres: Expression
    side: int
    between_boxes: bool = True
    on_road: bool = True
    limits: tuple[Expression, Expression, Expression] | None = None
    is_continuous: bool = False


@dataclass(frozen=True)
class Arrive(Action):
    """Reaches a place as the `other` actor reaches its own.

    With a final `speed`, it drives the last `steady` metres at that speed.
    """

    controls = ("speed",)
    place: Place
    other: int
    others_place: Place
    speed: Expression | None = None
    steady: Expression = 0.0


@dataclass(frozen=True)
class Follow(Action):
    """Drives along a trajectory at the actor's own speed, from `skipped` metres into it."""

    controls: ClassVar[tuple[str, ...]] = ("steering",)
    trajectory: Trajectory
    skipped: Expression = 0.0


@dataclass(frozen=True)
class FollowInTime(Follow):
    """Drives along a polyline to its times, from the world's start or else from the action's."""

    controls = ("steering", "speed")
    is_absolute: bool = False


@dataclass(frozen=True)
class TakeRoute(Action):
    """Turns at junctions as one of the network's routes does."""

    route: Expression


@dataclass(frozen=True)
class SetVariable(Action):
    """Gives a variable a new value. It has no actor."""

    variable: int
    value: Expression


@dataclass(frozen=True)
class HoldPhase(Action):
    """Puts every signal in a phase, and keeps it there. It has no actor."""

    phase: Expression


@dataclass(frozen=True)
class Event:
    """A node of the storyboard: one action, or the events that name it as their `parent`.

    It starts `when` a condition holds and its parent runs, and ends with all that it holds.
    """

    name: str = ""
    parent: int | None = None
    action: Action | None = None
    when: Expression | None = None
    until: Expression | None = None
    is_cancelled: bool = True  # by `until`, for good; otherwise that ends only its present run
    times: int = 1
    stops: tuple[int, ...] = ()  # the events that its start puts an end to
    waits_for: tuple[int, ...] = ()  # it cannot start while one of these runs


@dataclass(frozen=True)
class Actor:
    """A road user or an obstacle. One that is an `agent` has that agent's vehicle."""

    name: str
    kind: Expression  # an index into `KINDS`
    length: Expression | None  # an agent with None keeps its own size
    width: Expression | None
    centre: tuple[Expression, Expression] = (0.0, 0.0)  # ahead of its reference point, and left
    limits: tuple[Expression, Expression, Expression] = (UNLIMITED,) * 3  # as in `KeepDistance`
    agent: int | None = None


@dataclass(frozen=True)
class Parameter:
    """A number that each world draws. With `options`, it is the index of one of those.

    An option gives a value to each of `names`, which is how tables show it.
    """

    name: str
    names: tuple[str, ...] = ()
    options: tuple[tuple[float | str, ...], ...] = ()
    weights: tuple[float, ...] = ()


@dataclass(frozen=True)
class Script:
    """All that a script says, but for the ranges of its parameters, which are in `EnvParams`."""

    actors: tuple[Actor, ...]
    first_actions: tuple[Action, ...]  # they begin at the reset, in this order
    events: tuple[Event, ...]  # a parent comes before its children
    parameters: tuple[Parameter, ...] = ()
    derived: tuple[tuple[str, Expression], ...] = ()  # further parameters, each from those before
    shown: tuple[str, ...] = ()  # those of them that a table gives
    requirements: tuple[tuple[str, Expression], ...] = ()  # each with what is wrong if it fails
    variables: tuple[Expression, ...] = ()  # their first values
    stop: Expression | None = None
    speed_limit: Expression | None = None  # it replaces the map's, where it is above 0
    goal: Place | None = None  # of the first agent
    keeps_to_road: bool = False  # an actor that faces across the road still moves along it
    samples: int | None = field(default=None, compare=False)  # for a sweep, if its file says

    @property
    def agents(self) -> dict[int, int]:
        """The agent of each actor that is one."""
        return {n: x.agent for n, x in enumerate(self.actors) if x.agent is not None}

    @property
    def placed(self) -> set[int]:
        """The actors that the first actions put somewhere."""
        return {x.actor for x in self.first_actions if isinstance(x, Teleport | Follow)}

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        """JAX hashes a script on every call, and the tree can be large."""
        return hash((self.actors, self.first_actions, self.events, self.derived))


def list_read_actors(tree: object) -> set[int]:
    """Returns the actors on whose state a place, a trajectory or an action's settings depend."""
    found: set[object] = set()
    for node in walk(tree):
        if isinstance(node, Beside | Near):
            found.add(node.actor)
        elif isinstance(node, Action):
            found.add(getattr(node, "other", None))
        elif isinstance(node, Call) and node.name not in ("variable", "status", "runs"):
            found.update(x for x in node.arguments if type(x) is int)
    return {x for x in found if isinstance(x, int)}


def is_fixed(tree: object) -> bool:
    """Says whether something depends on the parameters alone, and so stays the same all episode."""
    calls = (x for x in walk(tree) if isinstance(x, Call))
    return all(map(is_arithmetic, calls)) and not list_read_actors(tree)
