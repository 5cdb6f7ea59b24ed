"""Hand-over zones: a traffic car in one is driven by an agent, and goes back when it leaves.

The car moves between a traffic row and an agent row of `State.vehicles`, unchanged. Its traffic
row is kept for it, so there is always one to go back to.
"""

from typing import Annotated, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import PRNGKeyArray
from pydantic import BeforeValidator, Field, model_validator

from jaxsim.config import Coordinate, Metres, NonNegative, Settings, as_list
from jaxsim.ops import Flags, Indices, cos_sin, into_frame, rank_flags, take, wrap_angle
from jaxsim.road import moves
from jaxsim.road.tables import Tables
from jaxsim.sim import spawning
from jaxsim.sim.model import Hook, Model, Verdict
from jaxsim.sim.starts import Start
from jaxsim.sim.timestep import Outcome
from jaxsim.state import State
from jaxsim.traffic.sources.rule_based import RuleBasedSource, list_rule_based
from jaxsim.vehicles import Vehicles

LAST_STRETCH = 25.0  # metres
ALIGNED = 0.35  # the radians from its lane within which the rules can take a car back


class Zone(Settings):
    """A circle, or a box, that stays where it is or moves with a vehicle."""

    # When it follows a vehicle: ahead of it and to its left.
    centre: tuple[Coordinate, Coordinate] = (0.0, 0.0)
    radius: Metres | None = None
    size: tuple[Metres, Metres] | None = None
    heading: float = Field(default=0.0, ge=-7, le=7)  # of the box, in radians
    follow: int | None = Field(default=None, ge=0)  # a row of `state.vehicles`

    @model_validator(mode="after")
    def _one_shape(self) -> Self:
        if (self.radius is None) == (self.size is None):
            raise ValueError("a zone needs either a radius or a size")
        return self


class HandoverSettings(Settings):
    """The `[handover]` table of a scenario."""

    agents: int = Field(default=0, ge=0)  # how many of `num_agents`, from the last, wait for a car
    zones: Annotated[tuple[Zone, ...], BeforeValidator(as_list)] = ()
    margin: NonNegative = 3.0  # metres outside every zone at which a car is handed back

    @model_validator(mode="after")
    def _both_or_neither(self) -> Self:
        if bool(self.agents) != bool(self.zones):
            raise ValueError("give both zones and the number of agents that wait for them")
        return self


class Handover(Hook):
    """Its own state is the row from which each zone agent has borrowed its car, or -1."""

    settings: HandoverSettings = struct.field(pytree_node=False)

    def reset(self, model: Model, state: State, key: PRNGKeyArray, start: Start) -> State:
        return self.remember(state, jnp.full(model.layout.handover, -1, jnp.int32))

    def step(self, model: Model, before: State, state: State) -> State:
        """Keeps each borrowed car on the route that its source gave it."""
        layout, agents = model.layout, state.agents
        borrowed = jnp.maximum(jnp.pad(self.recall(before), (layout.starters, 0)), layout.agents)
        destination, is_zone_agent = agents.destination, np.arange(layout.agents) >= layout.starters
        for source in _list_lenders(model):
            row = borrowed - layout.find_rows(source.name)[0]
            own = source.reroute(model, before, agents, row)
            destination = jnp.where(is_zone_agent & (row >= 0), own, destination)
        return state.replace_agents(destination=destination)

    def judge(
        self, model: Model, before: State, state: State, verdict: Verdict
    ) -> tuple[State, Verdict]:
        """Truncates the zone agents that are out of every zone, and are driving along a lane."""
        agents, layout = state.agents, model.layout
        leaves = ~_is_inside(self.settings, state, self.settings.margin)[: layout.agents]
        leaves |= _is_finishing(model.road.tables, agents)
        leaves &= (
            (agents.lane >= 0) & (agents.speed >= 0) & (jnp.abs(agents.offset) < agents.lane_width)
        )
        leaves &= jnp.abs(wrap_angle(agents.heading - agents.lane_heading)) < ALIGNED
        leaves &= np.arange(layout.agents) >= layout.starters
        return state, verdict.replace(truncated=verdict.truncated | leaves)

    def end_step(self, model: Model, state: State, outcome: Outcome, due: Flags) -> State:
        """Gives back the cars of the truncated agents, and takes those that have entered a zone."""
        layout, borrowed = model.layout, self.recall(state)
        own, row = slice(layout.starters, layout.agents), jnp.arange(layout.total, dtype=jnp.int32)
        released, ended = (
            (outcome.truncated & due)[own],
            ((outcome.terminated | outcome.truncated) & due)[own],
        )
        taken_from = self._match(model, state, ~state.vehicles.present[own] & due[own] & ~ended)
        begins = taken_from >= 0

        def find_naming(targets: Indices) -> Indices:
            """Returns for each row the zone agent that names it, or -1."""
            return jnp.where(targets[:, None] == row[None], row[own, None], -1).max(axis=0)

        back_from, is_taken = (
            find_naming(jnp.where(released, borrowed, -1)),
            find_naming(taken_from) >= 0,
        )
        source = row.at[own].set(jnp.where(begins, taken_from, row[own]))
        source = jnp.where(back_from >= 0, back_from, source)
        vehicles, drivers = jax.tree.map(lambda x: take(x, source), (state.vehicles, state.drivers))
        # The agent's last observation still shows the car, so for a step its own row does not.
        vehicles = vehicles.replace(
            active=(vehicles.active | (back_from >= 0)) & ~is_taken,
            present=vehicles.present & ~is_taken & (back_from < 0),
        )
        # An agent straddles lanes by its pose, not by a lane change that the rules began.
        drivers = drivers.replace(leaving=jnp.where(row < layout.agents, -1, drivers.leaving))
        state = state.replace(vehicles=vehicles, drivers=drivers)
        drawn = spawning.draw_parameters(model.params, model.agent_groups, state.agents.turn_seed)
        first = jnp.pad(begins, (layout.starters, 0))
        state = state.replace_agents(
            friction=jnp.where(first, drawn["friction"], state.agents.friction)
        )
        return self.remember(state, jnp.where(begins, taken_from, jnp.where(ended, -1, borrowed)))

    def _match(self, model: Model, state: State, idle: Flags) -> Indices:
        """Returns the row of the car that each idle zone agent takes, or -1."""
        entering = jnp.zeros(model.layout.total, bool)
        for source in _list_lenders(model):
            entering = model.layout.write_rows(source.name, entering, source.can_lend(state))
        entering &= _is_inside(self.settings, state, 0.0)
        entering &= ~_is_finishing(model.road.tables, state.vehicles)
        matches = (
            (rank_flags(idle)[:, None] == rank_flags(entering)[None])
            & idle[:, None]
            & entering[None]
        )
        return jnp.where(matches, jnp.arange(len(entering), dtype=jnp.int32)[None], -1).max(axis=1)


def _list_lenders(model: Model) -> list[RuleBasedSource]:
    return [source for source in list_rule_based(model) if source.count_rows()[0]]


def _is_inside(settings: HandoverSettings, state: State, margin: float) -> Flags:
    """Says which vehicles are in a zone grown by `margin`. A zone skips the one that it follows."""
    vehicles, row = state.vehicles, jnp.arange(state.layout.total, dtype=jnp.int32)
    found = jnp.zeros_like(vehicles.active)
    for zone in settings.zones:
        x, y, applies = vehicles.x, vehicles.y, jnp.ones_like(found)
        if (host := zone.follow) is not None:
            x, y = into_frame(x - x[host], y - y[host], *cos_sin(vehicles.heading[host]))
            applies = vehicles.active[host] & (row != host)
        x, y = x - zone.centre[0], y - zone.centre[1]
        if zone.size is not None:
            ahead, left = into_frame(x, y, *cos_sin(jnp.float32(zone.heading)))
            within = jnp.maximum(
                jnp.abs(ahead) - zone.size[0] / 2, jnp.abs(left) - zone.size[1] / 2
            )
        else:
            within = jnp.sqrt(x**2 + y**2) - (zone.radius or 0)
        found |= applies & (within < margin)
    return found


def _is_finishing(tables: Tables, vehicles: Vehicles) -> Flags:
    """Says who is near the edge of the map or the end of a route, where only traffic can leave."""
    move = moves.make_guide(tables, vehicles.destination, vehicles.turn_seed)(vehicles.lane)
    last = (moves.take_branch(tables.lanes.successors, vehicles.lane, move) < 0) & (
        move & moves.BINDING == 0
    )
    return last & (take(tables.lanes.length, vehicles.lane) - vehicles.s < LAST_STRETCH)
