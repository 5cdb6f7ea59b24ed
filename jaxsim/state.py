"""The state of one world."""

from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxsim.ops import Flag, Flags, Index, Indices, Scalar, Values, slice_rows
from jaxsim.vehicles import KinematicBicycle, Turning, Vehicles
from jaxsim.vehicles.following import Style

Tree = TypeVar("Tree")


@dataclass(frozen=True)
class RowLayout:
    """Says who owns each row of `State.vehicles`.

    The agents come first, then each source's vehicles, and then each source's pedestrians. So a
    sensor can take everyone on wheels, or everyone on foot, as one slice.
    """

    agents: int
    handover: int  # how many of the agents, from the last, wait for a hand-over zone
    sources: tuple[tuple[str, int, int], ...]  # each one's name, vehicles and pedestrians
    long_vehicles: bool  # whether any vehicle may be larger than a car
    walking_agents: bool = False  # whether any agent may be a pedestrian, though among the wheeled
    has_cast: bool = False  # whether agents start only on recorded tracks, each in its own time

    @property
    def starters(self) -> int:
        """The number of agents that start with the world."""
        return self.agents - self.handover

    @property
    def traffic(self) -> int:
        return sum(vehicles for _, vehicles, _ in self.sources)

    @property
    def pedestrians(self) -> int:
        return sum(pedestrians for _, _, pedestrians in self.sources)

    @property
    def wheeled(self) -> int:
        return self.agents + self.traffic

    @property
    def total(self) -> int:
        return self.wheeled + self.pedestrians

    def find_rows(self, owner: str | None) -> Int[np.ndarray, " rows"]:
        """Returns the numbers of a source's rows, or for None, of the agents' rows."""
        return np.array([x for name, rows in self._spans if name == owner for x in rows], np.int32)

    def read_rows(self, owner: str | None, tree: Tree) -> Tree:
        """Returns an owner's rows of each array in a pytree. The rows are on the last axis."""
        own = [rows for name, rows in self._spans if name == owner] or [range(0)]
        if len(own[0]) == self.total:
            return tree
        return jax.tree.map(
            lambda x: jnp.concatenate([x[..., rows.start : rows.stop] for rows in own], -1), tree
        )

    def write_rows(self, owner: str | None, tree: Tree, new: Tree) -> Tree:
        """Returns a pytree with `new` in an owner's rows.

        Every write cuts at the same places, so XLA folds a run of them into one concatenation.
        """

        def write(field: Array, own: Array) -> Array:
            pieces = []
            for name, rows in self._spans:
                if name == owner:
                    piece, own = own[: len(rows)], own[len(rows) :]
                pieces.append(piece if name == owner else field[rows.start : rows.stop])
            return jnp.concatenate(pieces)

        return jax.tree.map(write, tree, new)

    @property
    def _spans(self) -> list[tuple[str | None, range]]:
        names = [None, *(name for _ in range(2) for name, _, _ in self.sources)]
        counts = [self.agents, *(x[1] for x in self.sources), *(x[2] for x in self.sources)]
        ends = zip(names, counts, accumulate(counts), strict=True)
        return [(name, range(end - count, end)) for name, count, end in ends if count]


class Detection(struct.PyTreeNode):
    """What the controllers of actuated signals remember."""

    elapsed: Int[Array, "signals rings"]  # in each ring's interval, in tenths of a millisecond
    since_detected: Float[Array, "signals detectors"]  # seconds
    since_green: Float[Array, "signals detectors"]  # last answered its call


class Signals(struct.PyTreeNode):
    """In the order of the map's `LaneGraph.signals`. `Env.set_phase` changes one."""

    phase: Int[Array, " signals"]
    remaining: Int[Array, " signals"]  # in tenths of a millisecond, so that it cannot drift
    detection: Detection | None = None


class Drivers(struct.PyTreeNode):
    """What rule-based driving remembers. Agents have rows too, since traffic must judge them."""

    style: Style
    movements: tuple[Indices, ...]  # the next few on its way, nearest first
    reservations: tuple[Indices, ...]  # for each: the tick on which it was let in, or `UNRESERVED`
    past_line: Values  # of the first
    behind: Indices  # the movement that it has just left
    behind_past_line: Values
    leaving: Indices  # the lane that it still overlaps in a lane change, or -1
    leaving_s: Values
    free: Values  # metres that it can count on moving before it has to stand
    waited: Values  # seconds that it has stood, other than at a red light
    rest: Values  # seconds before it will change lanes, or cross the road, again
    gave_up: Flags  # on reaching the lane that its route needs


class Stops(struct.PyTreeNode):
    """Lines across a road, for a mission to pass."""

    road: Int[Array, "*n"]  # -1 for none
    fraction: Float[Array, "*n"]  # of the way along it
    x: Float[Array, "*n"]
    y: Float[Array, "*n"]


class Missions(struct.PyTreeNode):
    """Where each agent is to go, and how far it has got."""

    stops: Stops  # [agents, stops]: the via points, then the goal
    passed: Int[Array, " agents"]  # how many stops it has passed, over all laps
    count: Int[Array, " agents"]  # the stops in one lap
    total: Int[Array, " agents"]  # the value of `passed` at the goal; 0 with no mission
    at_stop: Bool[Array, " agents"]  # it is on the next stop's line, which does not count twice
    strayed: Bool[Array, " agents"]  # it has left the route to that stop, so it earns no progress
    # Where goals renew: the seconds that are ample for the way to that stop. Endless at first.
    time_allowed: Float[Array, " agents"] | None
    # The metres that it must still drive before a stop counts, since a track may loop past its end.
    to_go: Float[Array, " agents"] | None = None

    @property
    def goal(self) -> Stops:
        """Each agent's goal, as arrays of `[agents]`."""
        last = ((self.total - 1) % self.count)[..., None]
        return jax.tree.map(lambda x: jnp.take_along_axis(x, last, -1)[..., 0], self.stops)


class Motion(Turning):
    """Of each agent, over the last tick."""

    jerk: Float[Array, " agents"]
    lateral_jerk: Float[Array, " agents"]


class State(struct.PyTreeNode):
    """Everything that changes in one world. Under `VecEnv`, each array gains an `[envs]` axis.

    A field that the scenario has no use for is None, and costs nothing.
    """

    key: PRNGKeyArray
    tick: Index  # ticks since the world started; an integer, so that the clock cannot drift
    map: Index  # which of the env's maps the world is on
    vehicles: Vehicles  # every road user, in the rows that `layout` gives
    steps: Int[Array, " agents"]  # the decisions in each agent's own episode
    still: Int[Array, " agents"]  # the ticks in a row for which it has not moved
    # With groups, the next three are `{group: ...}`.
    memory: Any  # what the action space remembers, such as a lane change in progress
    chassis: Any  # what the dynamics model keeps, such as mass and yaw rate
    frames: Any  # the stacked frames of the sensors that have them
    motion: Motion | None  # the agents' yaw rates and jerks, if a sensor or the dynamics need them
    signals: Signals | None
    crossed: Int[Array, " agents"] | None  # the stop line that is yet to be judged: a row, or -1
    missions: Missions | None
    parts: dict[str, Any]  # the state of each traffic source and hook that has one, by its name
    layout: RowLayout = struct.field(pytree_node=False)
    dt: float = struct.field(pytree_node=False)  # the seconds in a tick
    decision_time: float = struct.field(pytree_node=False)  # and from one decision to the next
    drivers: Drivers | None = None  # if any source drives by the rules
    # What the rules decided on this tick, for the sources that follow them. Between ticks, None.
    plan: Any = None
    # A source may run out, as a recording does. The whole world then restarts, also with `respawn`.
    last_tick: Index | None = None
    speed_limit: Scalar | None = None  # where it is above 0, it replaces all those of the map
    teleported: Bool[Array, " vehicles"] | None = (
        None  # on this tick, so they hit nobody on the way
    )
    expected: Bool[Array, " agents"] | None = None  # in a cast, those that have a track to come

    @property
    def time(self) -> Scalar:
        """The seconds since the world started."""
        return self.tick.astype(jnp.float32) * self.dt

    @property
    def done(self) -> Flag:
        """True when every agent has finished. Those that wait for a hand-over zone never do."""
        driving = self.vehicles.active[..., : self.layout.starters].any(axis=-1)
        if self.expected is not None:
            driving |= self.expected.any(axis=-1)
        return ~driving & (self.layout.starters > 0)

    @property
    def agents(self) -> Vehicles:
        """The vehicles that the agents drive."""
        return self.layout.read_rows(None, self.vehicles)

    @property
    def accelerations(self) -> tuple[Values, Values]:
        """Each agent's acceleration ahead and to the left over the last tick, in m/s²."""
        turning = self.motion or KinematicBicycle().turning(self.agents, None)
        return self.agents.acceleration, turning.lateral_acceleration

    @property
    def demand(self) -> Any:
        """How far the departures of the demand files have got, or None if there are none."""
        return self.parts.get("demand")

    @property
    def replay(self) -> Any:
        """How the world stands against its recording, or None if it has none."""
        return self.parts.get("replay")

    def unless_expected(self, agents: Flags) -> Flags:
        """Returns those of the `agents` that have no track to come."""
        return agents if self.expected is None else agents & ~self.expected

    def split_on_foot(self, tree: Tree, seen: Flags) -> tuple[tuple[Tree, Flags], ...]:
        """Returns the rows of `tree` that may be on wheels, and then those that may be on foot.

        Each part comes with which of its rows are `seen`, and are of that sort.
        """
        wheeled = self.layout.wheeled
        if not self.layout.walking_agents:
            return slice_rows((tree, seen), 0, wheeled), slice_rows((tree, seen), wheeled)
        walks = self.vehicles.walks
        return slice_rows((tree, seen & ~walks), 0, wheeled), (tree, seen & walks)

    def replace_agents(self, **fields: Array) -> Self:
        """Returns the state with new values, each `[agents]`, in these fields of the agents."""
        old = {name: getattr(self.vehicles, name) for name in fields}
        new = self.layout.write_rows(None, old, fields)
        return self.replace(vehicles=self.vehicles.replace(**new))
