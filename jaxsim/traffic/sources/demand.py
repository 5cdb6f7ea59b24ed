"""Traffic that departs by the timetable of a demand file."""

from typing import ClassVar, TypeVar

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Int, PRNGKeyArray

from jaxsim.ops import (
    Flags,
    Index,
    Indices,
    Scalar,
    Values,
    find_cheapest,
    find_smallest,
    materialise,
    mix,
    stage,
    take,
    take_each,
)
from jaxsim.road import moves, paths
from jaxsim.road.tables import ENDLESS
from jaxsim.road.tracking import LanePosition
from jaxsim.sim import spawning
from jaxsim.sim.model import Model
from jaxsim.sim.starts import Start
from jaxsim.state import State
from jaxsim.traffic.demand.timetable import PACES, Timetable
from jaxsim.traffic.rules import entering
from jaxsim.traffic.rules.planning import Plan
from jaxsim.traffic.sources.rule_based import RuleBasedSource, draw_tick_seed
from jaxsim.traffic.sources.spawn_tables import SpawnTables
from jaxsim.vehicles import Vehicles
from jaxsim.vehicles.following import MARGIN, Style

QUEUES = 4  # that are tried on each tick
AT_THE_STOP = 1.0  # metres
Placed = TypeVar("Placed", bound=LanePosition)


class Demand(struct.PyTreeNode):
    """How far the departures have got. It is `state.demand`."""

    departed: Index
    waiting: Index  # those that are due, but have no free row or no room on the road
    capped: Index  # the ticks on which one was due while every row was taken
    wait_time: Scalar  # the seconds by which those that departed were late, in all
    arrived: Index
    travel_time: Scalar  # the seconds that those that arrived took, in all
    removed: Index  # those that left the world, but not at the end of their route
    next: Int[Array, " queues"]  # the departure at the head of each queue
    departure: Int[Array, " rows"]  # the departure that is in each row
    since: Int[Array, " rows"]  # the tick on which it left
    stopped: Int[Array, " rows"]  # the ticks for which it has stood at its stop


class DemandTraffic(RuleBasedSource):
    """Up to `count` vehicles at a time, which keep to their routes and make their stops."""

    timetable: Timetable
    tables: SpawnTables
    count: int = struct.field(pytree_node=False)
    keeps_clear: ClassVar[bool] = True
    as_sumo: ClassVar[bool] = True

    def has_long_vehicles(self) -> bool:
        return self.timetable.long_vehicles

    def count_rows(self) -> tuple[int, int]:
        return self.count, 0

    def reset(self, model: Model, state: State, key: PRNGKeyArray, start: Start) -> State:
        none, zero, rows = jnp.int32(0), jnp.float32(0), jnp.zeros(self.count, jnp.int32)
        counts = (none, none, none, zero, none, zero, none)
        return self.remember(state, Demand(*counts, self.timetable.first, rows, rows, rows))

    @stage("traffic")
    def step(self, model: Model, before: State, state: State) -> State:
        vehicles, drivers, gone = self.drive(model, before, state)
        plan, lent = self.read_plan(state), self.find_lent(before)
        vehicles, stopped, arrivals = self._follow_routes(model, before, vehicles, plan.to_stop)
        # At the end of a lane that it must leave, a driver waits for a gap.
        gone = arrivals | gone & (plan.path[0].move & moves.BINDING == 0)
        seen, vacant = self.view_for_entering(before, state), ~self.read(before).active & ~lent
        new, style, queue = self._find_newcomer(model, seen, state.plan)
        own = (self.remove(before, vehicles, gone), drivers)
        state, entered = self.admit(state, own, vacant, new, style)
        demand = self._count(before, arrivals, vacant, entered, queue)
        on_the_road = (self.read(state).active | lent).sum(dtype=jnp.int32)
        removed = demand.departed - demand.arrived - on_the_road
        return self.remember(
            state, demand.replace(removed=removed, stopped=jnp.where(entered, 0, stopped))
        )

    def reroute(self, model: Model, before: State, vehicles: Vehicles, rows: Indices) -> Indices:
        return self._find_legs(model, vehicles, take(self.recall(before).departure, rows))

    def find_stops(self, state: State) -> Values | None:
        if self.timetable.halts is None:
            return None
        own = take(self.timetable.halts.short_of_end, self.read(state).destination)
        return state.layout.write_rows(self.name, jnp.full_like(state.vehicles.x, -1), own)

    def _find_legs(self, model: Model, vehicles: Vehicles, departure: Indices) -> Indices:
        """Sends each vehicle on to its next leg, or after a missed turn, to its last road."""
        tables, destination, halts = model.road.tables, vehicles.destination, self.timetable.halts
        lane = take_each(tables.lanes, vehicles.lane)
        leg = take_each(tables.destinations, destination)
        lost = (
            moves.make_guide(tables, destination, vehicles.turn_seed)(vehicles.lane) >= moves.LOST
        )
        onward = ~lane.in_junction & (lane.exit_road == leg.road) & (leg.then >= 0)
        if halts is not None:
            onward &= take(halts.short_of_end, destination) < 0
        detour = take(self.timetable.departures.detour, departure)
        return jnp.where(onward, leg.then, jnp.where(lost, detour, destination))

    def _follow_routes(
        self, model: Model, before: State, traffic: Vehicles, to_stop: Values
    ) -> tuple[Vehicles, Indices, Flags]:
        """Moves the traffic on along its routes and past its stops.

        Returns:
            The vehicles, the ticks for which each has stood at its stop, and which have arrived.
        """
        tables, demand = model.road.tables, self.recall(before)
        departure, stopped = take_each(self.timetable.departures, demand.departure), demand.stopped
        goal = self._find_legs(model, traffic, demand.departure)
        if self.timetable.halts is not None:
            halt = take_each(self.timetable.halts, traffic.destination)
            stands = (to_stop < AT_THE_STOP + halt.reach) & (traffic.speed < 0.1) & traffic.active
            stopped = jnp.where((stands | (stopped > 0)) & (halt.short_of_end >= 0), stopped + 1, 0)
            served = (stopped > halt.ticks) & (before.tick + 1 - departure.tick >= halt.until)
            onward = take(tables.destinations.then, traffic.destination)
            goal, stopped = jnp.where(served, onward, goal), jnp.where(served, 0, stopped)
        lane, leg = take_each(tables.lanes, traffic.lane), take_each(tables.destinations, goal)
        on_last_road = (leg.then < 0) & ~lane.in_junction & (lane.exit_road == leg.road)
        there = traffic.s + traffic.length / 2 >= departure.arrival * lane.length
        traffic = self._apply_class_limits(model, departure.type, traffic)
        return traffic.replace(destination=goal), stopped, traffic.active & on_last_road & there

    def _find_newcomer(
        self, model: Model, state: State, plan: Plan
    ) -> tuple[Vehicles, Style, Index]:
        """Returns one vehicle, which is active if it is due and has room; its driver; its queue."""
        tables, timetable, heads = model.road.tables, self.timetable, self.recall(state).next
        due = take(timetable.departures.tick, heads) <= state.tick + 1
        due &= timetable.map == state.map
        turn = mix(seed := draw_tick_seed(state), jnp.arange(len(heads), dtype=jnp.int32)) >> 8
        turn = turn.astype(jnp.int32).astype(jnp.float32)
        queues, exists = find_smallest(turn, due, min(QUEUES, len(heads)))
        abreast = tables.lanes.abreast.shape[1]
        queue, exists = jnp.repeat(queues, abreast), jnp.repeat(exists, abreast)
        number = jnp.tile(jnp.arange(abreast, dtype=jnp.int32), len(queues))
        row = materialise(take(heads, queue))
        departure = take_each(timetable.departures, row)
        exists &= departure.lanes >> number & 1 == 1

        body, style = jax.tree.map(
            lambda x: take(x, departure.type), (timetable.bodies, timetable.styles)
        )
        style = style.replace(speed_factor=departure.speed_factor)
        lane = materialise(take(tables.lanes.abreast, (departure.road, number)))
        length, half = take(tables.lanes.length, lane), body["length"] / 2
        to_line = length + take(self.tables.to_line, lane) - half - MARGIN
        s = jnp.minimum(
            jnp.maximum(departure.position * length - half, half),
            jnp.minimum(to_line, length - half),
        )
        position = spawning.locate_on_lanes(model.road, lane, jnp.maximum(s, 0))
        position = self._apply_class_limits(model, departure.type, position)
        x, y = paths.find_point(
            take_each(tables.segments, paths.find_segment(tables, lane, position.s)), position.s
        )
        vehicles = spawning.make_standing(position, x, y, body, mix(seed, row))

        curve = (
            take(tables.bins.curve_speed, paths.find_bin(tables, lane, position.s))
            * style.cornering
        )
        most = jnp.minimum(
            jnp.minimum(curve, body["max_speed"]),
            jnp.sqrt(2 * style.braking * jnp.maximum(to_line - s, 0)),
        )
        wanted = position.speed_limit * style.speed_factor
        stream = entering.find_mean_speed(state.vehicles, lane, jnp.full_like(wanted, ENDLESS))
        speed = jnp.where(departure.speed == PACES["avg"], jnp.minimum(stream, wanted), wanted)
        speed = jnp.minimum(jnp.where(departure.speed >= 0, departure.speed, speed), most)
        vehicles = vehicles.replace(
            speed=speed,
            kind=take(timetable.kind, departure.type),
            destination=departure.destination,
        )
        clearance = take(self.tables.clearance, state.map)
        fit = entering.find_room(model.road, state, plan, vehicles, style, clearance)
        # Only "max", or an empty lane, lets a vehicle enter more slowly than it is meant to.
        is_last = (departure.speed == PACES["last"]) & (stream < ENDLESS)
        speed = jnp.where(is_last, jnp.minimum(speed, fit.leader.speed), speed)
        adapts = (departure.speed == PACES["max"]) | (departure.speed < 0) & (stream == ENDLESS)
        active = exists & fit.fits & (adapts | (fit.speed >= speed))
        choice, _ = find_cheapest(jnp.where(active, 1 / (1 + fit.leader.gap), ENDLESS))
        chosen = (
            vehicles.replace(speed=jnp.minimum(speed, fit.speed), active=active, present=active),
            style,
            queue,
        )
        return jax.tree.map(lambda field: take(field, choice), chosen)

    def _apply_class_limits(self, model: Model, type: Indices, placed: Placed) -> Placed:
        """Returns vehicles or their positions, with the speed limits of their own class."""
        if (limits := self.timetable.class_limits) is None:
            return placed
        own = take(limits, (take(self.timetable.vehicle_class, type), placed.lane))
        own = own if model.speed_signs is None else jnp.minimum(own, placed.speed_limit)
        return placed.replace(speed_limit=jnp.where(own >= 0, own, placed.speed_limit))

    def _count(
        self, before: State, arrivals: Flags, vacant: Flags, entered: Flags, queue: Index
    ) -> Demand:
        """Counts a tick's arrivals, and its departure: the head of `queue`, if any `entered`."""
        demand, now, timetable = self.recall(before), before.tick + 1, self.timetable
        row, left = take(demand.next, queue), entered.any()
        late = jnp.where(left, jnp.maximum(now - take(timetable.departures.tick, row) - 1, 0), 0)
        travelled = jnp.where(arrivals, now - demand.since, 0).sum(dtype=jnp.int32)
        departed = demand.departed + left.astype(jnp.int32)
        due = jax.vmap(lambda ticks: jnp.searchsorted(ticks, now, side="right"))(timetable.ticks)
        due = take(due, before.map).astype(jnp.int32)
        is_queue = jnp.arange(len(demand.next), dtype=jnp.int32) == queue
        return demand.replace(
            departed=departed,
            waiting=due - departed,
            capped=demand.capped + ((due > departed) & ~vacant.any()).astype(jnp.int32),
            wait_time=demand.wait_time + late.astype(jnp.float32) * before.dt,
            arrived=demand.arrived + arrivals.sum(dtype=jnp.int32),
            travel_time=demand.travel_time + travelled.astype(jnp.float32) * before.dt,
            next=demand.next + (left & is_queue).astype(jnp.int32),
            departure=jnp.where(entered, row, demand.departure),
            since=jnp.where(entered, now, demand.since),
        )
