"""What the sources that drive by the rules share: one plan for everyone, and carrying it out."""

from functools import reduce
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from jaxsim.ops import Flags, Indices, Seed, Values, find_first, mix, stage, take_each, where_each
from jaxsim.road import moves
from jaxsim.sim import spawning
from jaxsim.sim.model import Model, TrafficSource
from jaxsim.sim.starts import Start
from jaxsim.state import Drivers, State
from jaxsim.traffic.rules import motion, planning
from jaxsim.traffic.rules.planning import Plan
from jaxsim.traffic.rules.right_of_way import make_drivers
from jaxsim.vehicles import Vehicles, population
from jaxsim.vehicles.following import Style


class Rules(TrafficSource):
    """Plans for all the road users at once, and leaves that in `state.plan` for the other sources.

    It owns no rows. Agents and recorded vehicles get drivers too, since the others must judge them.
    """

    keeps_clear: ClassVar[bool] = True

    def count_rows(self) -> tuple[int, int]:
        return 0, 0

    def follows_rules(self, state: State) -> bool:
        return True

    def reset(self, model: Model, state: State, key: PRNGKeyArray, start: Start) -> State:
        return state.replace(drivers=make_default_drivers(model, state.vehicles))

    def respawn(self, model: Model, state: State, key: PRNGKeyArray, started: Flags) -> State:
        return seat_agents(model, state, started)

    @stage("traffic")
    def step(self, model: Model, before: State, state: State) -> State:
        assert before.drivers is not None
        layout, unruly = model.layout, find_unruly(model, before)
        sources = [x for x in list_rule_based(model) if x.count_rows()[0]]
        as_sumo: Any = any(x.as_sumo for x in sources)
        if as_sumo and len(sources) > 1:
            rows = np.concatenate([layout.find_rows(x.name) for x in sources if x.as_sumo])
            as_sumo = jnp.asarray(np.isin(np.arange(layout.total), rows))
        stops = [found for x in sources if (found := x.find_stops(before)) is not None]
        options = planning.Options(
            watchful=0 if unruly is None else layout.wheeled,
            unruly=unruly,
            cautious=all(x.cautious for x in sources),
            as_sumo=as_sumo,
            short_of_end=reduce(jnp.maximum, stops) if stops else None,
        )
        plan = planning.make_plan(model.road, before, before.drivers, options)
        return state.replace(plan=plan, drivers=plan.drivers)


class RuleBasedSource(TrafficSource):
    """A source whose vehicles the built-in rules drive. A subclass need only `spawn` them.

    They wander until they leave the map, in the autopilot's style, and hand-over zones take them.
    """

    as_sumo: ClassVar[bool] = False  # its drivers follow and give way as SUMO's do
    cautious: ClassVar[bool] = False  # they also brake for whoever stands on their path

    def follows_rules(self, state: State) -> Flags | bool:
        return True

    def needs_plan(self) -> bool:
        """Says whether the rules may drive any of its vehicles at all."""
        return True

    def spawn(self, model: Model, state: State, *place: Any, **more: Any) -> State:
        """Spawns as `TrafficSource.spawn` does, and gives each new vehicle a driver."""
        new = self.read(super().spawn(model, state, *place, **more))
        old: Any = (self.read(state), state.layout.read_rows(self.name, state.drivers))
        driven = (new, make_default_drivers(model, new))
        return self.write_driven(state, *where_each(new.id != old[0].id, driven, old))

    @stage("traffic")
    def step(self, model: Model, before: State, state: State) -> State:
        vehicles, drivers, gone = self.drive(model, before, state)
        rows = jnp.arange(len(gone), dtype=jnp.int32)
        vehicles = vehicles.replace(destination=self.reroute(model, before, vehicles, rows))
        return self.write_driven(state, self.remove(before, vehicles, gone), drivers)

    def reroute(self, model: Model, before: State, vehicles: Vehicles, rows: Indices) -> Indices:
        """Returns the destinations of vehicles that belong to these of its rows.

        By default, a vehicle wanders on from the road of its destination.
        """
        lane = take_each(model.road.tables.lanes, vehicles.lane)
        arrived = ~lane.in_junction & (lane.exit_road == vehicles.destination)
        return jnp.where(arrived, moves.NOWHERE, vehicles.destination)

    def find_stops(self, state: State) -> Values | None:
        """Returns `Options.short_of_end` for every row of the world, if its vehicles make stops."""
        return None

    def can_lend(self, state: State) -> Flags:
        """Says which of its road users a hand-over zone may take."""
        return self.read(state).active

    def find_lent(self, state: State) -> Flags:
        """Says which of its rows are being kept for a car that an agent has borrowed."""
        rows = state.layout.find_rows(self.name)
        if (borrowed := state.parts.get("handover")) is None:
            return jnp.zeros(len(rows), bool)
        return (rows[None] == borrowed[:, None]).any(axis=0)

    def read_plan(self, state: State) -> Plan:
        """Returns its own rows of this tick's plan."""
        return state.layout.read_rows(self.name, state.plan)

    def drive(self, model: Model, before: State, state: State) -> tuple[Vehicles, Drivers, Flags]:
        """Returns its vehicles and drivers a tick later, and which have driven off the map."""
        # SUMO's drivers take corners so fast that they would cut them if they aimed further on.
        aim_time = 0.0 if self.as_sumo else motion.AIM_TIME
        old = jax.lax.stop_gradient(self.read(before))  # the rules have no reverse mode
        return motion.drive(model.road.tables, old, self.read_plan(state), model.dt, aim_time)

    def remove(self, before: State, vehicles: Vehicles, gone: Flags) -> Vehicles:
        """Returns its moved `vehicles` without those that are `gone`, or that never were there."""
        old = jax.lax.stop_gradient(self.read(before))
        stays = old.active & ~gone
        return where_each(old.active, vehicles, old).replace(active=stays, present=stays)

    def admit(
        self,
        state: State,
        own: tuple[Vehicles, Drivers],
        vacant: Flags,
        new: Vehicles,
        style: Style,
    ) -> tuple[State, Flags]:
        """Writes its `own` rows, with the `new` vehicle, if active, in the first vacant one.

        Returns:
            The state, and a flag on the row that was taken.
        """
        entered = new.active & (jnp.arange(len(vacant), dtype=jnp.int32) == find_first(vacant))
        new = new.replace(id=spawning.renew_ids(own[0].id, state.layout))
        driven = (new, make_drivers(style, len(own[1].movements)))
        return self.write_driven(state, *where_each(entered, driven, own)), entered

    def view_for_entering(self, before: State, state: State) -> State:
        """Returns the state that was planned for, with those that other sources just let in."""
        if state.layout.traffic > self.count_rows()[0]:
            is_new = state.vehicles.active & ~before.vehicles.active
            before = before.replace(vehicles=where_each(is_new, state.vehicles, before.vehicles))
        return jax.lax.stop_gradient(before)

    def write_driven(self, state: State, vehicles: Vehicles, drivers: Drivers) -> State:
        """Returns the state with these vehicles and their drivers in its rows."""
        everyone = state.layout.write_rows(self.name, state.drivers, drivers)
        return self.write(state, vehicles).replace(drivers=everyone)


def list_rule_based(model: Model) -> list[RuleBasedSource]:
    """Returns the sources that drive by the rules, in the order of their rows."""
    sources = (model.get_part(name) for name, _, _ in model.layout.sources)
    return [x for x in sources if isinstance(x, RuleBasedSource) and x.needs_plan()]


def find_unruly(model: Model, state: State) -> Flags | None:
    """Returns which road users, other than agents, keep to no rules; or None if none ever does."""
    unruly, nobody = None, jnp.zeros(model.layout.total, bool)
    for source in model.traffic:
        if (follows := source.follows_rules(state)) is not True:
            own = jnp.broadcast_to(jnp.logical_not(follows), sum(source.count_rows()))
            unruly = model.layout.write_rows(source.name, nobody if unruly is None else unruly, own)
    return unruly


def make_default_drivers(model: Model, vehicles: Vehicles) -> Drivers:
    """Returns a new driver in the autopilot's style for each vehicle."""
    style = population.make_autopilot_style(vars(vehicles))
    return make_drivers(style, model.road.traits.movements_in_view)


def seat_agents(model: Model, state: State, started: Flags) -> State:
    """Returns the state with a new driver for each agent that has `started` an episode."""
    old = state.layout.read_rows(None, state.drivers)
    new = where_each(started, make_default_drivers(model, state.agents), old)
    return state.replace(drivers=state.layout.write_rows(None, state.drivers, new))


def draw_tick_seed(state: State) -> Seed:
    """Returns a seed for `mix` that is new on every tick."""
    return mix(jax.random.key_data(state.key)[-1], state.tick)
