"""Traffic whose vehicles, drivers and routes are drawn, and whose density is kept up."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, PRNGKeyArray

from jaxsim.ops import (
    Flags,
    Index,
    Indices,
    Seed,
    cut,
    find_first,
    hand_out,
    materialise,
    mix,
    slice_rows,
    stage,
    take,
    take_each,
)
from jaxsim.road import moves
from jaxsim.sim import missions, spawning
from jaxsim.sim.model import Model
from jaxsim.sim.reset import get_seed
from jaxsim.sim.spawning import ALL
from jaxsim.sim.starts import Start
from jaxsim.state import Drivers, RowLayout, State
from jaxsim.traffic.rules import entering
from jaxsim.traffic.rules.approach import UNRESERVED
from jaxsim.traffic.rules.planning import Plan
from jaxsim.traffic.rules.right_of_way import make_drivers
from jaxsim.traffic.sources.rule_based import RuleBasedSource, draw_tick_seed, find_unruly
from jaxsim.traffic.sources.spawn_tables import SpawnTables
from jaxsim.vehicles import Vehicles, population
from jaxsim.vehicles.following import Style

OFFERS = 4  # spawn points that are tried on each tick
TRIES_FOR_ANOTHER = 8  # points that a reset allows for each road user that may be in the way
START_SPEED = 0.9  # of the speed that the driver wants
SHORTFALL = 0.1  # with more of the traffic waiting than this, the entrances are not enough
RETHINK = 5.0  # seconds between the new destinations of a driver who is stuck
GOAL_SALT = 32


class DrawnTraffic(RuleBasedSource):
    """The `num_traffic` vehicles of a map that has no demand."""

    tables: SpawnTables
    wanted: Float[Array, " maps"] | None  # the vehicles on each map, unless all have `count`
    count: int = struct.field(pytree_node=False)
    keeps_clear: ClassVar[bool] = True

    def count_rows(self) -> tuple[int, int]:
        return self.count, 0

    def reset(self, model: Model, state: State, key: PRNGKeyArray, start: Start) -> State:
        point, found = self._find_first_points(model, state, get_seed(key), start.x is not None)
        vehicles, style = _draw_vehicles(model, point, self.read(state).turn_seed)
        vehicles = vehicles.replace(active=found, present=found)
        speed = spawning.find_safe_speeds(vehicles, self.write(state, vehicles).vehicles)
        drivers = make_drivers(style, model.road.traits.movements_in_view)
        return self.write_driven(state, vehicles.replace(speed=speed), drivers)

    @stage("traffic")
    def step(self, model: Model, before: State, state: State) -> State:
        vehicles, drivers, gone = self.drive(model, before, state)
        return self.renew(model, before, state, (vehicles, drivers), gone)

    def renew(
        self, model: Model, before: State, state: State, own: tuple[Vehicles, Drivers], gone: Flags
    ) -> State:
        """Writes its `own` rows, which have moved: rerouted, without the `gone`, and topped up."""
        vehicles, drivers = own
        due = _is_reroute_due(drivers, before.tick, model.dt)
        vehicles = vehicles.replace(destination=_reroute(model, vehicles, before.tick, due))
        if (nearby := self.tables.nearby) is not None:
            agents = slice_rows(before.agents, 0, model.layout.starters)
            dx, dy = vehicles.x[None] - agents.x[:, None], vehicles.y[None] - agents.y[:, None]
            gone |= (dx**2 + dy**2 > nearby.radius**2).all(axis=0)
        vacant = (
            ~self.read(before).active & ~self.find_lent(before) & self._find_wanted(model, state)
        )
        new, style = self._find_newcomer(
            model, self.view_for_entering(before, state), state.plan, vacant
        )
        own = (self.remove(before, vehicles, gone), drivers)
        return self.admit(state, own, vacant, new, style)[0]

    def reroute(self, model: Model, before: State, vehicles: Vehicles, rows: Indices) -> Indices:
        return _reroute(model, vehicles, before.tick, False)

    def _find_wanted(self, model: Model, state: State) -> Flags:
        """Returns the rows that the density keeps in use."""
        count = self.count if self.wanted is None else take(self.wanted, state.map)
        return jnp.arange(self.count, dtype=jnp.float32) + 0.5 < model.params.density * count

    def _find_first_points(
        self, model: Model, state: State, seed: Seed, is_chosen: bool
    ) -> tuple[Indices, Flags]:
        """Returns a spawn point for each row, and which have one.

        Args:
            is_chosen: Some agents may stand elsewhere than on spawn points.
        """
        layout, points, agents = model.layout, model.spawn_points, state.agents
        others = layout.traffic - self.count
        count = min(points.fewest[ALL], count_tries(layout, self.count, is_chosen))
        candidates = spawning.draw_distinct_points(points, state.map, ALL, seed, count)
        if self.tables.nearby is not None:
            number = jnp.arange(2 * count, dtype=jnp.int32)
            candidates = self._find_near(state, number % layout.starters, number // layout.starters)
            repeats = (candidates[:, None] == candidates[None]) & (number[:, None] > number[None])
            candidates = jnp.where(repeats.any(axis=1), -1, candidates)
        free = candidates >= 0
        if is_chosen and layout.agents:
            standing = agents.replace(speed=jnp.zeros_like(agents.x))
            free &= spawning.has_room(points, candidates, standing)
        elif layout.starters:
            point = take_each(points, candidates)
            dx, dy = point.x[:, None] - agents.x[None], point.y[:, None] - agents.y[None]
            free &= ~((jnp.abs(dx) + jnp.abs(dy) < 0.1) & agents.active[None]).any(axis=1)
        if others or find_unruly(model, state) is not None:
            free &= spawning.has_room(points, candidates, state.vehicles)
        return hand_out(candidates, materialise(free), self._find_wanted(model, state))

    def _find_newcomer(
        self, model: Model, state: State, plan: Plan, vacant: Flags
    ) -> tuple[Vehicles, Style]:
        """Returns one vehicle, which is active if it found room. An entrance is tried first."""
        points, entrances, map = model.spawn_points, self.tables.entrances, state.map
        seeds = spawning.draw_seeds(draw_tick_seed(state), 0, OFFERS)
        bits = (mix(seeds, GOAL_SALT + 1) >> 1).astype(jnp.int32)
        if self.tables.nearby is not None:
            point = self._find_near(state, (bits >> 16) % model.layout.starters, bits & 0xFFFF)
        else:
            point = take(points.first[:, ALL], map) + bits % take(points.count[:, ALL], map)
            entrance = take(entrances, (map, bits % entrances.shape[1]))
            short = vacant.sum(dtype=jnp.int32) > 1 + int(SHORTFALL * self.count)
            anywhere = short & (jnp.arange(OFFERS, dtype=jnp.int32) >= OFFERS // 2)
            point = jnp.where((entrance < 0) | anywhere, point, entrance)
        vehicles, style = _draw_vehicles(model, materialise(point), seeds)
        clearance = take(self.tables.clearance, map)
        fit = entering.find_room(model.road, state, plan, vehicles, style, clearance)
        # Crawling in behind the last car would start a jam at every entrance.
        brisk = fit.speed >= jnp.minimum(0.8 * vehicles.speed, fit.leader.speed)
        active = fit.fits & brisk & (point >= 0)
        offered = (vehicles.replace(speed=fit.speed, active=active, present=active), style)
        choice = find_first(active)
        return jax.tree.map(lambda field: take(field, choice), offered)

    def _find_near(self, state: State, agent: Indices, number: Indices) -> Indices:
        """Returns the spawn points of these numbers in the lists round these agents."""
        assert self.tables.nearby is not None
        x, y = take(state.agents.x, agent), take(state.agents.y, agent)
        return self.tables.nearby.around(state.map, x, y, number)


def _reroute(model: Model, vehicles: Vehicles, tick: Index, due: Flags | bool) -> Indices:
    """Draws another destination for each driver that has reached its own, cannot, or is `due`."""
    tables = model.road.tables
    lane = take_each(tables.lanes, vehicles.lane)
    move = moves.make_guide(tables, vehicles.destination, vehicles.turn_seed)(vehicles.lane)
    done = (lane.exit_road == vehicles.destination) | (move >= moves.LOST) | due
    drawn = _draw_destinations(model, vehicles, tick)
    return cut(jnp.where(~lane.in_junction & done, drawn, vehicles.destination))


def _is_reroute_due(drivers: Drivers, tick: Index, dt: float) -> Flags:
    """Now and then, picks those that have long been kept out of a junction, to end a gridlock."""
    if not drivers.reservations:
        return drivers.gave_up
    impatient = drivers.waited > 1.5 * drivers.style.patience
    kept_out = (drivers.reservations[0] == UNRESERVED) & impatient
    return kept_out & (tick % max(1, round(RETHINK / dt)) == 0)


def _draw_vehicles(model: Model, point: Indices, seeds: Seed) -> tuple[Vehicles, Style]:
    place = take_each(model.spawn_points, point)
    kind = materialise(population.draw_kinds(model.params.mix, seeds))
    body = population.look_up_bodies(kind)
    style = population.draw_styles(model.params.driver, body, seeds)
    position = spawning.locate_on_lanes(model.road, place.lane, place.s)
    vehicles = spawning.make_standing(position, place.x, place.y, body, seeds)
    speed = jnp.minimum(vehicles.speed_limit * style.speed_factor, vehicles.max_speed) * START_SPEED
    return vehicles.replace(
        kind=kind,
        speed=jnp.minimum(speed, place.safe_speed),
        destination=_draw_destinations(model, vehicles, jnp.int32(0)),
    ), style


def _draw_destinations(model: Model, vehicles: Vehicles, tick: Index) -> Indices:
    assert model.goals is not None
    bits = mix(vehicles.turn_seed, GOAL_SALT + tick)
    return missions.draw_goal(model.goals, vehicles.lane, bits).road


def count_tries(layout: RowLayout, drawn: int, is_chosen: bool) -> int:
    """Returns how many spawn points a reset tries, to find room for `drawn` vehicles.

    Args:
        is_chosen: Some agents may stand elsewhere than on spawn points.
    """
    for_agents = (TRIES_FOR_ANOTHER if is_chosen else 1) * layout.starters
    return drawn + TRIES_FOR_ANOTHER * (layout.traffic - drawn) + for_agents
