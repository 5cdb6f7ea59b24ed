"""Carries out each kind of action. Under `vmap` nothing can be skipped, so each takes a mask."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsim.ops import Flag, Scalar, cos_sin, into_frame, where_each, wrap_angle
from jaxsim.scripts import program, roads, trajectories
from jaxsim.scripts.cast import Cast
from jaxsim.scripts.measures import PLACING_HOPS, Legs, Reader
from jaxsim.scripts.program import UNLIMITED, Transition
from jaxsim.signals import programs

TINY = 1e-4
CLOSE = 0.1  # metres from a distance, within which it is reached
SETTLING = 1.0  # seconds in which an actor that keeps a distance makes up a small error
# How each shape goes from 0 to 1 in a unit of time, and its peak rate and acceleration.
PROFILES = {
    "step": (lambda share: jnp.ones_like(share), 0.0, 0.0),
    "linear": (
        lambda share: share,
        1.0,
        6.0,
    ),  # it has no peak acceleration, and takes a cubic's time
    "cubic": (lambda share: share**2 * (3 - 2 * share), 1.5, 6.0),
    "sinusoidal": (lambda share: (1 - cos_sin(np.pi * share)[0]) / 2, np.pi / 2, np.pi**2 / 2),
}


class Performer:
    """Carries out one action. Its memory is a pytree that keeps its shapes."""

    order = 0  # speeds are set first, then offsets, and trajectories have the last word
    is_instant = True  # it ends as it begins

    def __init__(self, action: Any, cast: Cast) -> None:
        self.action, self.cast, self.read, self.dt = action, cast, Reader(cast), cast.model.dt

    @property
    def actor(self) -> Any:
        """The state of the action's actor, as it now is."""
        return self.cast.actors[self.action.actor]

    def prepare(self) -> Any:
        """Returns the memory at a reset, with whatever can be worked out once for the episode."""
        return None

    def begin(self, memory: Any, where: Flag, is_first: bool) -> Any:
        """Starts the action if `where` holds, and returns its memory. A first one is at a reset."""
        return memory

    def step(self, memory: Any, where: Flag) -> tuple[Any, Flag]:
        """Goes on with the action for a tick, and returns its memory and whether it has ended."""
        raise NotImplementedError

    def _change(self, where: Flag, **fields: Any) -> None:
        self.cast.change(self.action.actor, where, **fields)

    def _ask(self, where: Flag, **wishes: Any) -> None:
        motion = self.cast.motions[self.action.actor]
        for name, value in wishes.items():
            setattr(motion, name, jnp.where(where, value, getattr(motion, name)))


def _find_duration(transition: Transition, amount: Scalar, change: Scalar) -> Scalar:
    """Returns the seconds, or for one by distance the metres, that a transition takes."""
    _, rate, acceleration = PROFILES[transition.shape]
    size = jnp.maximum(jnp.abs(amount), 1e-9)
    change = jnp.where(jnp.abs(change) > TINY, jnp.abs(change), 0)
    if transition.by == "acceleration":
        return jnp.sqrt(acceleration * change / size)
    return rate * change / size if transition.by == "rate" else size * float(rate > 0)


def _find_share(done: Scalar, duration: Scalar) -> Scalar:
    return jnp.where(done + TINY >= duration, 1, done / jnp.maximum(duration, TINY))


class _Teleport(Performer):
    def begin(self, memory: Any, where: Flag, is_first: bool) -> Any:
        self._change(where, spot=self.read.locate(self.action.place), active=jnp.bool_(True))
        self._ask(where, is_teleported=True)


class _Remove(Performer):
    def begin(self, memory: Any, where: Flag, is_first: bool) -> Any:
        self._change(where, active=jnp.bool_(False))


class _TakeRoute(Performer):
    def begin(self, memory: Any, where: Flag, is_first: bool) -> Any:
        self._change(where, route=self.read.number(self.action.route).astype(jnp.int32))


class _SetVariable(Performer):
    def begin(self, memory: Any, where: Flag, is_first: bool) -> Any:
        variables, number = self.cast.variables, self.action.variable
        variables[number] = jnp.where(where, self.read.number(self.action.value), variables[number])


class _HoldPhase(Performer):
    def begin(self, memory: Any, where: Flag, is_first: bool) -> Any:
        world, phase = self.cast.world, self.read.number(self.action.phase).astype(jnp.int32)
        assert world.signals is not None
        phases = jnp.full_like(world.signals.phase, jnp.where(where, phase, -1))
        for_ever = jnp.full(phases.shape, jnp.inf, jnp.float32)
        signals = programs.set_phases(self.cast.model.road.tables, world, phases, for_ever)
        self.cast.world = world.replace(signals=signals)


class _ChangeSpeed(Performer):
    """Its memory is the first speed, the target, the duration, the time so far and the speed."""

    def __init__(self, action: program.ChangeSpeed, cast: Cast) -> None:
        super().__init__(action, cast)
        self.is_instant = action.transition.shape == "step" and not action.is_continuous

    def prepare(self) -> Any:
        return None if self.is_instant else jnp.zeros(5, jnp.float32)

    def begin(self, memory: Any, where: Flag, is_first: bool) -> Any:
        transition, target = self.action.transition, self._find_target()
        if transition.shape == "step":
            self._change(where, speed=target)
        if self.is_instant:
            return None
        first = self.actor.speed
        duration = _find_duration(transition, self.read.number(transition.amount), target - first)
        if transition.by == "distance":
            duration *= 2 / jnp.maximum(jnp.abs(first) + jnp.abs(target), TINY)
        return jnp.stack([first, target, duration, jnp.zeros_like(first), first])

    def step(self, memory: Any, where: Flag) -> tuple[Any, Flag]:
        (first, target, duration, time, speed), shape = memory, self.action.transition.shape
        target = self._find_target() if self.action.is_continuous else target
        share = _find_share(time + self.dt, duration)
        wanted = first + (target - first) * PROFILES[shape][0](share)
        gain, loss = (x * self.dt for x in self.actor.limits[:2])
        speed = wanted if shape == "step" else jnp.clip(wanted, speed - loss, speed + gain)
        self._change(where, speed=speed)
        ends = (share == 1) & (jnp.abs(speed - target) < TINY) & (not self.action.is_continuous)
        return jnp.stack([first, target, duration, time + self.dt, speed]), ends

    def _find_target(self) -> Scalar:
        top = self.actor.limits[2]
        return jnp.clip(self.read.number(self.action.target), -top, top)


class _ChangeOffset(Performer):
    """Its memory is the first offset, the target, the duration, and how much of that is past."""

    order, is_instant, needs_speed = 1, False, False

    def prepare(self) -> Any:
        return jnp.zeros(4, jnp.float32)

    def begin(self, memory: Any, where: Flag, is_first: bool) -> Any:
        target, transition = self._aim(where), self.action.transition
        first = self.actor.spot.offset
        duration = _find_duration(transition, self.read.number(transition.amount), target - first)
        return jnp.stack([first, target, duration, jnp.zeros_like(first)])

    def step(self, memory: Any, where: Flag) -> tuple[Any, Flag]:
        (first, target, duration, past), spot = memory, self.actor.spot
        transition, stride = self.action.transition, jnp.abs(self.actor.speed) * self.dt
        is_continuous = getattr(self.action, "is_continuous", False)
        target = self._aim(where) if is_continuous else target

        def find_offset(past: Scalar) -> Scalar:
            return first + (target - first) * PROFILES[transition.shape][0](
                _find_share(past, duration)
            )

        gained = stride if transition.by == "distance" else jnp.float32(self.dt)
        is_step = transition.shape == "step"
        if self.needs_speed and not is_step:  # a car goes no further sideways than it drives
            sideways = jnp.abs(find_offset(past + gained) - find_offset(past))
            gained *= jnp.minimum(stride / jnp.maximum(sideways, 1e-9), 1)
        offset, ends = find_offset(past + gained), _find_share(past + gained, duration) == 1
        sideways = (offset - find_offset(past)) * float(not is_step)
        sine = jnp.clip(sideways / jnp.maximum(stride, TINY), -1, 1) * jnp.sign(self.actor.speed)
        yaw = jnp.where(ends, 0, jnp.arcsin(0.999 * sine))
        self._change(where, spot=spot.replace(offset=offset, yaw=jnp.zeros_like(yaw)))
        self._ask(where, sideways=sideways * float(self.needs_speed), yaw=yaw, is_steered=True)
        return jnp.stack([first, target, duration, past + gained]), ends & (not is_continuous)

    def _aim(self, where: Flag) -> Scalar:
        """Returns the offset to move to."""
        spot, offset = self.actor.spot, self.read.number(self.action.offset)
        if self.action.other is None:
            return offset * spot.facing if self.action.by_frame else offset
        t, agrees = self._find_other()
        return (
            spot.facing * (t - roads.find_side(self.cast.frames, spot))
            + spot.offset
            + agrees * offset
        )

    def _find_other(self) -> tuple[Scalar, Scalar]:
        """Returns how far left of our frame the other is, and 1 if it faces as we do, or -1."""
        spot, other = self.actor.spot, self.cast.actors[self.action.other].spot
        ahead, _ = into_frame(other.x - spot.x, other.y - spot.y, *cos_sin(spot.heading - spot.yaw))
        given = (spot.frame, spot.s + spot.facing * ahead, other.x, other.y)
        _, t, heading = roads.project(self.cast.frames, *given)
        return t, jnp.where(cos_sin(other.heading - heading)[0] < -1e-3, -spot.facing, spot.facing)


class _ChangeLane(_ChangeOffset):
    """It takes the new lane as its own at once, and then closes its offset from that lane."""

    needs_speed = True

    def _aim(self, where: Flag) -> Scalar:
        frames, spot, lane = self.cast.frames, self.actor.spot, self.read.number(self.action.lanes)
        centres, side = (
            roads.find_centres(frames, spot.frame, spot.s),
            roads.find_side(frames, spot),
        )
        if self.action.other is not None:
            is_own = self.action.other == self.action.actor
            t, agrees = (side, 1.0) if is_own else self._find_other()
            lane = roads.count_lanes(frames, spot.frame, spot.s, t) + lane * agrees * spot.facing
        wanted = roads.find_lane_centre(frames, spot.frame, spot.s, lane)
        column, centre = roads.find_lane(centres, wanted)
        self._change(where, spot=spot.replace(lane=column, offset=spot.facing * (side - centre)))
        offset = self.read.number(self.action.offset)
        return spot.facing * (wanted - centre) + offset * (
            spot.facing if self.action.by_frame else 1
        )


class _KeepDistance(Performer):
    """Its memory is the side that it keeps to."""

    is_instant = False

    def prepare(self) -> Any:
        return jnp.float32(0)

    def begin(self, memory: Any, where: Flag, is_first: bool) -> Any:
        ours, theirs = self._find_extents()
        side = jnp.float32(self.action.side or jnp.where(sum(ours) < sum(theirs), -1, 1))
        if is_first and self.action.limits is None:
            given = (self.actor.spot, self.actor.route, self._find_error(side), PLACING_HOPS)
            spot = roads.advance(self.cast.frames, *given)
            self._change(where, spot=spot, speed=self._find_others_speed())
        return side

    def step(self, memory: Any, where: Flag) -> tuple[Any, Flag]:
        error, theirs = self._find_error(memory), self._find_others_speed()
        if self.action.limits is None:
            self._change(where, speed=theirs)
            self._ask(where, jump=error, is_teleported=jnp.abs(error) > self.actor.length)
        else:
            gain, loss, top = self.read.numbers(*self.action.limits)
            # It closes no faster than it can undo with half of its braking or acceleration.
            fastest = jnp.sqrt(
                jnp.minimum(jnp.where(error > 0, loss, gain), UNLIMITED) * jnp.abs(error)
            )
            wanted, speed = theirs + jnp.clip(error / SETTLING, -fastest, fastest), self.actor.speed
            wanted = jnp.clip(wanted, jnp.minimum(theirs, 0), top)
            self._change(
                where, speed=jnp.clip(wanted, speed - loss * self.dt, speed + gain * self.dt)
            )
        is_agent = self.cast.script.actors[self.action.actor].agent is not None
        return memory, ((jnp.abs(error) < CLOSE) | is_agent) & (not self.action.is_continuous)

    def _find_extents(self) -> Any:
        action = self.action
        return self.read.find_extents(
            action.actor, action.other, False, action.on_road, action.between_boxes
        )

    def _find_error(self, side: Scalar) -> Scalar:
        """Returns the metres that the actor should be further ahead."""
        (ours, theirs), wanted = self._find_extents(), jnp.abs(self.read.number(self.action.metres))
        return jnp.where(side > 0, wanted - ours[0] + theirs[1], theirs[0] - ours[1] - wanted)

    def _find_others_speed(self) -> Scalar:
        other = self.cast.actors[self.action.other]
        is_opposed = cos_sin(other.spot.heading - self.actor.spot.heading)[0] < -0.5
        return jnp.where(is_opposed, -other.speed, other.speed)


class _Arrive(Performer):
    """Its memory has, for each of the two, a line to measure along, the goal on it and its side.

    It plans afresh on every tick, since the other may be an agent that does as it likes.
    """

    is_instant = False

    @property
    def _goals(self) -> list[tuple[int, program.Place]]:
        return [
            (self.action.actor, self.action.place),
            (self.action.other, self.action.others_place),
        ]

    def prepare(self) -> Any:
        return [(*self._lay_line(*goal), jnp.float32(1)) for goal in self._goals]

    def begin(self, memory: Any, where: Flag, is_first: bool) -> Any:
        found = []
        for (actor, place), (line, goal, _) in zip(self._goals, memory, strict=True):
            is_on_a_line = isinstance(place, program.OnRoad | program.OnTrajectory)
            if not (is_on_a_line and program.is_fixed(place)):
                line, goal = self._lay_line(actor, place)
            left, _ = self._measure(actor, line, goal, jnp.float32(1))
            found.append((line, goal, jnp.where(left < 0, jnp.float32(-1), 1)))
        return found

    def step(self, memory: Any, where: Flag) -> tuple[Any, Flag]:
        (metres, _), (theirs, rate) = (
            self._measure(actor, *own) for (actor, _), own in zip(self._goals, memory, strict=True)
        )
        seconds = jnp.minimum(theirs / jnp.maximum(rate, TINY), 1e4)
        speed, ends = jnp.abs(self.actor.speed), (metres <= 0) | (seconds < self.dt)
        if self.action.speed is None:
            gain = 2 * (metres - speed * seconds) / jnp.maximum(seconds, self.dt) ** 2
            stopping = -(speed**2) / (2 * jnp.maximum(metres, TINY))
            gain = jnp.where(speed + gain * seconds < 0, stopping, gain)
            new = jnp.where(ends, speed, jnp.maximum(speed + gain * self.dt, 0))
        else:
            last, steady = self.read.numbers(self.action.speed, self.action.steady)
            metres, seconds = metres - steady, seconds - steady / jnp.maximum(last, TINY)
            new = _plan_speed(speed, last, jnp.maximum(metres, TINY), seconds, self.dt)
            new = jnp.where(ends | (metres <= 0) | (seconds <= self.dt), last, new)
        new = jnp.minimum(new, self.actor.limits[2])
        self._ask(where, pace=(speed + new) / 2, has_pace=True)
        self._change(where, speed=new)
        return memory, ends

    def _lay_line(self, actor: int, place: program.Place) -> tuple[Any, Scalar]:
        if isinstance(place, program.OnRoad):
            return self.read.list_legs(place), self.read.number(place.s)
        if isinstance(place, program.OnTrajectory):
            return self.read.lay_out(place.trajectory), self.read.number(place.s)
        spot, (x, y, _) = self.cast.actors[actor].spot, self.read.find_pose(place)
        line = trajectories.join_points(jnp.stack([spot.x, x]), jnp.stack([spot.y, y]), None, None)
        return line, line.total

    def _measure(self, actor: int, line: Any, goal: Scalar, side: Scalar) -> tuple[Scalar, Scalar]:
        """Returns the metres that an actor has yet to go, and its speed towards the goal."""
        own = self.cast.actors[actor]
        frames = (self.cast.frames,) if isinstance(line, Legs) else ()
        s, heading = line.project(*frames, own.spot.x, own.spot.y)
        return side * (goal - s), side * own.speed * cos_sin(own.spot.heading - heading)[0]


def _plan_speed(first: Scalar, last: Scalar, metres: Scalar, seconds: Scalar, dt: float) -> Array:
    """Returns the speed after `dt`, on the gentlest way to cover a distance in a time.

    That speeds up and then slows down at one rate, or does the reverse, with a wait if it must.
    """
    seconds = jnp.maximum(seconds, dt)
    excess = metres - (first + last) * seconds / 2
    rate = (2 * jnp.abs(excess) + jnp.hypot(2 * excess, (last - first) * seconds)) / seconds**2
    hurried = jnp.minimum(first + rate * dt, last + rate * (seconds - dt))
    waits = first + last < rate * seconds
    rate = jnp.where(waits, (first**2 + last**2) / (2 * metres), rate)
    lingering = jnp.maximum(jnp.maximum(first - rate * dt, last - rate * (seconds - dt)), 0)
    return jnp.where(excess > 0, hurried, lingering)


class _Follow(Performer):
    """Its memory is the trajectory's pieces, the metres along them, and the trajectory's clock."""

    order, is_instant = 2, False

    def prepare(self) -> Any:
        return self.read.lay_out(self.action.trajectory), jnp.float32(0), jnp.float32(0)

    def begin(self, memory: Any, where: Flag, is_first: bool) -> Any:
        trajectory, s = self.action.trajectory, self.read.number(self.action.skipped)
        pieces = memory[0] if program.is_fixed(trajectory) else self.read.lay_out(trajectory)
        clock = self.cast.world.time * float(getattr(self.action, "is_absolute", False))
        if pieces.times is not None:
            s, speed = pieces.look_up_time(clock)
            self._change(where, speed=self._give_sign(pieces, s, speed))
        old, spot = self.actor.spot, self._place(pieces, s)
        others = tuple(
            x for x in self.cast.script.first_actions if not isinstance(x, program.Arrive)
        )
        if is_first and self.action.actor in program.list_read_actors(others):  # else it can wait
            spot = self.cast.put_on_road(spot.x, spot.y, spot.heading)
        self._ask(
            where, is_teleported=jnp.hypot(spot.x - old.x, spot.y - old.y) > self.actor.length
        )
        self._change(where, spot=spot, active=self.actor.active | is_first)
        return pieces, s, clock

    def step(self, memory: Any, where: Flag) -> tuple[Any, Flag]:
        (pieces, s, clock), motion = memory, self.cast.motions[self.action.actor]
        s += jnp.abs(self.cast.find_pace(self.action.actor)) * self.dt
        ends = s >= pieces.total
        if pieces.times is not None:
            clock += self.dt
            timely, speed = pieces.look_up_time(clock)
            speed, on_time = self._give_sign(pieces, timely, speed), jnp.logical_not(motion.brakes)
            s, ends = where_each(on_time, (timely, clock + TINY >= pieces.times[1][-1]), (s, ends))
            self._ask(where & on_time, pace=speed, has_pace=True)
            self._change(where & on_time, speed=speed)
        self._change(where, spot=self._place(pieces, s))
        self._ask(where, on_trajectory=True)
        return (pieces, s, clock), ends

    def _give_sign(self, pieces: trajectories.Pieces, s: Scalar, speed: Scalar) -> Scalar:
        """Returns a speed along the trajectory as the actor's own, which is below 0 in reverse."""
        if pieces.yaw is None:
            return speed
        return jnp.where(cos_sin(pieces.find_yaw(s))[0] < -1e-3, -speed, speed)

    def _place(self, pieces: trajectories.Pieces, s: Scalar) -> roads.Spot:
        x, y, heading = pieces.trace(s)
        yaw = (
            jnp.where(self.actor.speed < 0, np.pi, 0) if pieces.yaw is None else pieces.find_yaw(s)
        )
        return self.actor.spot.replace(x=x, y=y, heading=wrap_angle(heading + yaw))


PERFORMERS: dict[type, type[Performer]] = {
    program.Teleport: _Teleport,
    program.Remove: _Remove,
    program.TakeRoute: _TakeRoute,
    program.SetVariable: _SetVariable,
    program.HoldPhase: _HoldPhase,
    program.ChangeSpeed: _ChangeSpeed,
    program.ChangeOffset: _ChangeOffset,
    program.ChangeLane: _ChangeLane,
    program.KeepDistance: _KeepDistance,
    program.Arrive: _Arrive,
    program.Follow: _Follow,
    program.FollowInTime: _Follow,
}
