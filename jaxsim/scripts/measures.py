"""Works out a script's expressions and places, as one world now stands."""

from collections.abc import Callable
from math import ceil
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int

from jaxsim.ops import Flag, Index, Scalar, cos_sin, into_frame, take, where_each, wrap_angle
from jaxsim.scripts import expressions, merging, program, roads, trajectories
from jaxsim.scripts.cast import BEGAN, COMPLETE, ENDED, RUNNING, STANDBY, STOPPED, Cast, stack
from jaxsim.scripts.expressions import Call, Expression
from jaxsim.scripts.program import UNLIMITED, Place
from jaxsim.scripts.roads import Frames, Spot
from jaxsim.scripts.trajectories import Pieces
from jaxsim.vehicles import collisions
from jaxsim.vehicles.collisions import Boxes

HORIZON = 100.0  # seconds; the time to collision of two that are not on course for one
PLACING_HOPS = 16  # ends of roads that may lie between an actor and a place beside it
COARSE = 64  # points of a road from which the search for the nearest begins
STATES: dict[str, Callable[[Index, Index], Flag]] = {
    "standby": lambda status, marks: status == STANDBY,
    "running": lambda status, marks: status == RUNNING,
    "complete": lambda status, marks: status == COMPLETE,
    "began": lambda status, marks: marks & BEGAN > 0,
    "ended": lambda status, marks: marks & ENDED > 0,
    "stopped": lambda status, marks: marks & STOPPED > 0,
}

Pose = tuple[Scalar, ...]  # x, y and heading
Interval = tuple[Scalar, Scalar]


class Legs(struct.PyTreeNode):
    """The legs of a road or a route, in one world."""

    frame: Int[Array, " legs"]
    start: Float[Array, " legs"]
    direction: Float[Array, " legs"]
    length: Float[Array, " legs"]

    def find(self, along: Scalar) -> tuple[Index, Scalar]:
        """Returns the frame and the `s` that are so many metres along."""
        ends = jnp.cumsum(self.length)
        leg = (ends[:-1] <= along).sum(dtype=jnp.int32)
        own = jax.tree.map(lambda x: take(x, leg), self)
        return own.frame, own.start + own.direction * (along - take(ends, leg) + own.length)

    def project(self, frames: Frames, x: Scalar, y: Scalar) -> tuple[Scalar, Scalar]:
        """Returns the metres along that are nearest to a point, and the heading there."""

        def measure(leg: Legs) -> tuple[Scalar, ...]:
            s = leg.start + leg.direction * leg.length * np.linspace(0, 1, COARSE, dtype="f4")
            xs, ys, _ = jax.vmap(lambda one: roads.trace(frames, leg.frame, one, 0.0))(s)
            guess = take(s, ((xs - x) ** 2 + (ys - y) ** 2).argmin().astype(jnp.int32))
            found, t, heading = roads.project(frames, leg.frame, guess, x, y, 4)
            along = (found - leg.start) * leg.direction
            astray = (along - jnp.clip(along, 0, leg.length)) ** 2 * 100 + t**2
            return astray, along, heading + (1 - leg.direction) * np.pi / 2

        astray, along, heading = jax.vmap(measure)(self)
        leg = astray.argmin().astype(jnp.int32)
        return take(jnp.cumsum(self.length) - self.length + along, leg), take(heading, leg)


class Reader:
    """Reads numbers, conditions and places from a cast.

    Args:
        owner: Names the memory of a trigger's edges and delays.
        armed: Whether that trigger is being tested. Until it is, it has no past.
    """

    def __init__(self, cast: Cast, owner: str = "", armed: Flag | bool = True) -> None:
        self.cast, self.frames, self._owner, self._armed = cast, cast.frames, owner, armed
        self._slots, self._given = 0, cast.values

    def number(self, expression: Expression) -> Scalar:
        """Returns the value of an expression."""
        return expressions.evaluate(expression, self._look_up)

    def numbers(self, *given: Expression) -> list[Scalar]:
        """Returns the values of several."""
        return list(map(self.number, given))

    def holds(self, condition: Expression) -> Flag:
        """Says whether a condition holds."""
        return self.number(condition) != 0

    def locate(self, place: Place) -> Spot:
        """Returns the spot of a place, on its road or the one that fits it best."""
        if isinstance(place, program.OnRoad):
            return self._locate_on_road(place)
        if isinstance(place, program.Beside):
            return self._locate_beside(place)
        return self.cast.put_on_road(*self.find_pose(place))

    def find_pose(self, place: Place) -> Pose:
        """Returns the x, y and heading of a place."""
        match place:
            case program.AtPoint():
                x, y, base = self.numbers(place.x, place.y, 0.0)
                if not place.is_absolute:
                    spot = self.cast.put_on_road(x, y, base)
                    way = self._find_direction(spot.frame, spot.lane) * spot.facing
                    base = jnp.where(spot.frame < 0, 0, (1 - way) * np.pi / 2 - spot.yaw)
            case program.Near():
                own = self.cast.actors[place.actor].spot
                cos, sin = cos_sin(own.heading * float(not place.by_compass))
                (ahead, left), base = self.numbers(place.ahead, place.left), own.heading
                x, y = own.x + ahead * cos - left * sin, own.y + ahead * sin + left * cos
            case program.OnTrajectory():
                x, y, base = self.lay_out(place.trajectory).trace(self.number(place.s))
                (cos, sin), left = cos_sin(base), self.number(place.offset)
                x, y = x - left * sin, y + left * cos
            case _:
                spot = self.locate(place)
                return spot.x, spot.y, spot.heading
        return x, y, self._turn(place, base)

    def lay_out(self, trajectory: program.Trajectory) -> Pieces:
        """Returns the pieces of a trajectory."""
        if isinstance(trajectory, program.Spline):
            rows = self._map(trajectory.curves, lambda x: self.numbers(*vars(x).values()))
            return trajectories.join_curves(self.find_pose(trajectory.start), *rows)
        x, y, heading = self._map(trajectory.places, self.find_pose)
        times = self._map(trajectory.times, self.number) if trajectory.times else None
        return trajectories.join_points(x, y, heading if trajectory.is_oriented else None, times)

    def list_legs(self, place: program.OnRoad) -> Legs:
        """Returns the legs of the road or the route that a place is on."""
        frame, *rest = self._map(place.legs, lambda leg: self.numbers(*vars(leg).values()))
        return Legs(frame.astype(jnp.int32), *rest)

    def find_extents(
        self, own: int, other: int | Place, across: bool, on_road: bool, boxes: bool
    ) -> tuple[Interval, Interval]:
        """Returns what an actor and another, or a place, cover of a line through the first.

        The line runs ahead or `across` to the left, as the actor faces or else along its road.
        """
        spot, ends = self.cast.actors[own].spot, []
        for is_own, whose in ((True, own), (False, other)):
            box = self._find_box(whose, boxes)
            ahead, left = into_frame(box.x - spot.x, box.y - spot.y, *cos_sin(spot.heading))
            heading = spot.heading
            if on_road:
                guess = spot.s + spot.facing * ahead * cos_sin(spot.yaw)[0]
                s, t, along = roads.project(
                    self.frames, spot.frame, guess, box.x, box.y, 4 - 2 * is_own
                )
                there = (spot.facing * (s - spot.s), spot.facing * t, along)
                ahead, left, heading = where_each(spot.frame >= 0, there, (ahead, left, heading))
            cos, sin = map(jnp.abs, into_frame(box.cos, box.sin, *cos_sin(heading)))
            middle, cos, sin = (left, sin, cos) if across else (ahead, cos, sin)
            reach = box.half_length * cos + box.half_width * sin
            ends.append((middle - reach, middle + reach))
        return ends[0], ends[1]

    def _look_up(self, call: Call) -> Any:
        match call.name, call.arguments:
            case "parameter", (name,):
                return self._given[name]
            case "variable", (number,):
                return self.cast.variables[number]
            case "time", ():
                return self.cast.world.time
            case "status", (event, state):
                status, marks = self.cast.seen
                return STATES[state](status[event], marks[event])
            case "runs", (event,):
                return self.cast.runs[event]
            case "heading", (actor,):
                return self.cast.actors[actor].spot.heading
            case "rising" | "falling" | "changed", (condition,):
                return self._find_edge(call.name, self.holds(condition))
            case "delay", (condition, seconds):
                return self._delay(self.holds(condition), seconds)
            case "distance", arguments:
                return self._measure_distance(*arguments)
            case "closing", arguments:
                return self._measure_closing(*arguments)
            case "ttc", (own, other):
                a, b = self.cast.actors[own], self.cast.actors[other]
                return collisions.measure_time_to_collision(a.box, a.speed, b.box, b.speed, HORIZON)
        return getattr(self.cast.actors[call.arguments[0]], call.name)

    def _measure_distance(self, own: int, other: int | Place, how: str) -> Scalar:
        """Returns a distance, which `how` describes in words. One along a line has a sign."""
        words = how.split()
        if "straight" in words:
            return collisions.measure_gap(
                *(self._find_box(x, "boxes" in words) for x in (own, other))
            )
        ours, theirs = self.find_extents(
            own, other, *(x in words for x in ("left", "road", "boxes"))
        )
        return jnp.maximum(theirs[0] - ours[1], 0) - jnp.maximum(ours[0] - theirs[1], 0)

    def _measure_closing(self, own: int, other: int | Place, how: str) -> Scalar:
        """Returns the speed of an actor less the other's: "ahead", "left" or "straight" at it."""
        a, b = (self._find_box(x, False) for x in (own, other))
        ours = self.cast.actors[own].speed
        theirs = self.cast.actors[other].speed if isinstance(other, int) else 0.0
        dx, dy = ours * a.cos - theirs * b.cos, ours * a.sin - theirs * b.sin
        if how == "straight":
            apart = jnp.sqrt((b.x - a.x) ** 2 + (b.y - a.y) ** 2 + 1e-9)
            return (dx * (b.x - a.x) + dy * (b.y - a.y)) / apart
        return into_frame(dx, dy, a.cos, a.sin)[how == "left"]

    def _find_box(self, whose: int | Place, is_whole: bool) -> Boxes:
        """Returns an actor's box, or one of no size at its reference point or at a place."""
        if not isinstance(whose, int):
            x, y, heading = self.find_pose(whose)
        elif is_whole:
            return self.cast.actors[whose].box
        else:
            x, y, heading = (
                getattr(self.cast.actors[whose].spot, x) for x in ("x", "y", "heading")
            )
        cos, sin = cos_sin(heading)
        return Boxes(x, y, cos, sin, jnp.zeros_like(x), jnp.zeros_like(x))

    def _swap_memory(self, blank: Array, update: Callable[[Array], Array]) -> Array:
        """Returns what the next edge or delay remembered, and stores its `update`."""
        name, self._slots = f"{self._owner} {self._slots}", self._slots + 1
        old = self.cast.memory.get(name, blank)
        self.cast.memory[name] = jnp.where(self._armed, update(old), blank)
        return old

    def _find_edge(self, edge: str, now: Flag) -> Flag:
        last = self._swap_memory(jnp.int32(-1), lambda _: now.astype(jnp.int32))
        rises, falls = now & (last == 0), ~now & (last == 1)
        return {"rising": rises, "falling": falls, "changed": rises | falls}[edge]

    def _delay(self, now: Flag, seconds: Expression) -> Flag:
        longest = program.LONGEST_DRAWN_DELAY if isinstance(seconds, Call) else seconds
        blank = jnp.zeros(max(ceil(longest / self.cast.model.dt), 1), bool)
        past = self._swap_memory(blank, lambda old: jnp.concatenate([now[None], old[:-1]]))
        ticks = jnp.clip(self.number(seconds), 0, UNLIMITED) / self.cast.model.dt
        ago = jnp.ceil(ticks - 1e-3).astype(jnp.int32)
        return jnp.where(ago > 0, take(past, ago - 1), now)

    def _map(self, trees: tuple[Any, ...], function: Callable[[Any], Any]) -> Any:
        """Returns the stacked results for some trees. If they are alike, it traces only one."""
        name, given = f"index {len(self._given)}", self._given
        try:
            one = merging.merge(list(trees), expressions.refer_to(name))
        except merging.Unlike:
            if len(trees) == 2:
                return stack(list(map(function, trees)))
            halves = (trees[: len(trees) // 2], trees[len(trees) // 2 :])
            parts = (self._map(half, function) for half in halves)
            return jax.tree.map(lambda *x: jnp.concatenate(x), *parts)

        def read(index: Scalar) -> Any:
            self._given = given | {name: index}
            return function(one)

        found = jax.vmap(read)(jnp.arange(len(trees), dtype=jnp.float32))
        self._given = given
        return found

    def _turn(self, place: Place, base: Scalar) -> Scalar:
        return wrap_angle(self.number(place.heading) + (0.0 if place.is_absolute else base))

    def _find_direction(self, frame: Index, lane: Index) -> Scalar:
        return jnp.where(take(self.frames.directions, (frame, lane)) < 0, jnp.float32(-1), 1)

    def _locate_on_road(self, place: program.OnRoad) -> Spot:
        frame, s = self.list_legs(place).find(self.number(place.s))
        t, base = self.number(place.offset), roads.trace(self.frames, frame, s, 0.0)[2]
        if place.lane is None:
            return roads.make_spot(self.frames, frame, s, t, self._turn(place, base))
        lane = self.number(place.lane)
        centre = roads.find_lane_centre(self.frames, frame, s, lane)
        base += (1 - self._find_direction(frame, lane.astype(jnp.int32))) * np.pi / 2
        return self._put_in_lane(frame, s, centre, t, self._turn(place, base))

    def _locate_beside(self, place: program.Beside) -> Spot:
        other = self.cast.actors[place.actor]
        own, (ahead, offset) = other.spot, self.numbers(place.ahead, place.offset)
        if place.by_frame:  # its metres are then those of the frame's line, and not of the lane
            bend = [roads.trace(self.frames, own.frame, own.s + x, 0.0)[2] for x in (0.0, ahead)]
            ahead = own.facing * (ahead - roads.find_side(self.frames, own) * (bend[1] - bend[0]))
        there = roads.advance(self.frames, own, other.route, ahead, PLACING_HOPS)
        left = there.facing * own.facing if place.by_frame else there.facing
        base, way = there.heading - there.yaw, left if place.by_frame else there.facing
        if place.lanes is None:
            centre = roads.find_side(self.frames, there) - there.facing * there.offset
            offset += left * there.facing * there.offset
        else:
            lane = there.lane.astype(jnp.float32) + left * self.number(place.lanes)
            centre = roads.find_lane_centre(self.frames, there.frame, there.s, lane)
            if place.by_lane:
                column = roads.find_lane(
                    roads.find_centres(self.frames, there.frame, there.s), centre
                )[0]
                way = self._find_direction(there.frame, column)
        base += (1 - way * there.facing) * np.pi / 2
        found = self._put_in_lane(
            there.frame, there.s, centre, left * offset, self._turn(place, base)
        )
        near = program.Near(place.actor, place.ahead, place.offset, heading=place.heading)
        return where_each(own.frame >= 0, found, Spot.off_road(*self.find_pose(near)))

    def _put_in_lane(
        self, frame: Index, s: Scalar, centre: Scalar, offset: Scalar, heading: Scalar
    ) -> Spot:
        """Returns a spot that belongs to the lane at `centre`, however far its offset takes it."""
        spot = roads.make_spot(self.frames, frame, s, centre, heading)
        x, y, _ = roads.trace(self.frames, frame, s, centre + offset)
        return spot.replace(x=x, y=y, offset=spot.offset + spot.facing * offset)
