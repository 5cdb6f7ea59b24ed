"""A frozen policy at the wheel of some of a traffic source's vehicles.

Sensors, action spaces and dynamics are written for agents. So each tick makes a view of the world
in which the policy's vehicles are the agents, and runs the step's own stages on that.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int

from jaxsim.ops import Flags, Indices, take, where_each
from jaxsim.policies.policy import Actor
from jaxsim.road import lookup
from jaxsim.signals.red_lights import NOT_CROSSED
from jaxsim.sim import controls, observing
from jaxsim.sim.groups import AgentGroups, Group, Turn
from jaxsim.sim.model import Model
from jaxsim.sim.step import report
from jaxsim.state import Missions, RowLayout, State, Stops
from jaxsim.vehicles import Vehicles
from jaxsim.vehicles.collisions import detect_collisions
from jaxsim.vehicles.following import STILL_SPEED

LONGEST_WAIT = 120.0  # seconds of standing after which a vehicle is taken away; few reds are longer
EDGE = 10.0  # metres from the edge of the map at which one leaves, before it would brake for it


class Seats(struct.PyTreeNode):
    """What the policy's vehicles keep from tick to tick. Every array is `[seats, ...]`."""

    id: Indices  # of the vehicle that all this is about
    first: Flags  # it has yet to make its first decision
    command: Any
    recalled: Float[Array, "seats size"]  # the network's memory
    fields: dict[str, Any]  # those that `State` has for each agent, such as `chassis`


class Pilot(struct.PyTreeNode):
    """Drives `learned` of the `count` vehicles of the source that is called `source`.

    A share of the seats decides on each tick, so that the policy's cost is spread over its period.
    """

    actor: Actor
    group: Group = struct.field(pytree_node=False)  # its rows are a multiple of `period`
    period: int = struct.field(pytree_node=False)
    source: str = struct.field(pytree_node=False)
    learned: int = struct.field(pytree_node=False)
    count: int = struct.field(pytree_node=False)

    def find_seated(self, rows: int) -> Flags:
        """Says which of the source's `rows` are the policy's."""
        return jnp.asarray(np.isin(np.arange(rows), self._rows))

    def start(self, model: Model, state: State, goals: Stops) -> Seats:
        """Returns the seats of a new world. The source has one of `goals` for each of its rows."""
        return self._start_seats(*self._make_view(model, state, goals))

    def drive(
        self, model: Model, before: State, seats: Seats, goals: Stops, driven: Flags
    ) -> tuple[tuple[Vehicles, Flags], Seats]:
        """Drives for a tick. A seat that is not `driven` now will start afresh when it is.

        Returns:
            For each of the source's rows, the vehicle and whether it is lost, which mean something
            only in the policy's rows; and then the seats.
        """
        own, view = self._make_view(model, jax.lax.stop_gradient(before), goals)
        fresh = self._start_seats(own, view)
        seats = where_each(fresh.id != seats.id, fresh, seats)
        seats = seats.replace(id=jnp.where(driven[self._seated], seats.id, -1))
        moved, seats = self._drive_seats(own, view.replace(**seats.fields), seats)
        lost = _find_lost(own, view.vehicles, moved)
        seat = np.maximum(np.searchsorted(self._rows, np.arange(len(driven)), side="right") - 1, 0)
        return jax.tree.map(lambda x: x[seat], (moved.agents, lost)), seats

    @property
    def _seated(self) -> Int[np.ndarray, " seats"]:
        """The source's row for each seat. A spare seat repeats one."""
        return np.resize(self._rows, len(self.group.rows))

    @property
    def _rows(self) -> Int[np.ndarray, " learned"]:
        """Its rows that the policy drives. They are spread out, so any density keeps the share."""
        return np.arange(self.learned) * self.count // self.learned

    def _make_view(self, model: Model, state: State, goals: Stops) -> tuple[Model, State]:
        """Returns a model and a state whose agents are the seats. A spare seat holds nobody."""
        layout, count = model.layout, len(self.group.rows)
        seated = layout.find_rows(self.source)[self._rows]
        order = np.r_[np.resize(seated, count), np.setdiff1d(np.arange(layout.total), seated)]
        is_real = ~np.isin(np.arange(len(order)), range(self.learned, count))
        vehicles = jax.tree.map(lambda x: x[order], state.vehicles)
        vehicles = vehicles.replace(
            active=vehicles.active & is_real, present=vehicles.present & is_real
        )
        others = (("others", layout.wheeled - self.learned, layout.pedestrians),)
        layout = RowLayout(count, 0, others, layout.long_vehicles, layout.walking_agents)
        ranges = {k: jnp.tile(x[:1], (count, 1)) for k, x in model.params.reward_ranges.items()}
        own = model.replace(
            layout=layout,
            agent_groups=AgentGroups((self.group,)),
            params=model.params.replace(reward_ranges=ranges, noise={}),
            actions_repeat=True,
            keeps_motion=observing.uses_motion(x for _, x in self.group.sensors),
        )
        zero = jnp.zeros(count, jnp.int32)
        return own, state.replace(
            vehicles=vehicles,
            layout=layout,
            steps=zero,
            crossed=None if state.crossed is None else zero + NOT_CROSSED,
            missions=self._make_missions(vehicles.destination[:count], goals),
            drivers=None,
            expected=None,
            decision_time=model.dt * self.period,
        )

    def _make_missions(self, destination: Indices, goals: Stops) -> Missions:
        goal = jax.tree.map(lambda x: x[self._seated], goals).replace(road=destination)
        zero, no = jnp.zeros_like(destination), jnp.zeros(destination.shape, bool)
        stops, total = jax.tree.map(lambda x: x[:, None], goal), jnp.int32(destination >= 0)
        return Missions(stops, zero, zero + 1, total, no, no, None)

    def _start_seats(self, model: Model, view: State) -> Seats:
        agents, count = view.agents, len(self.group.rows)
        fields = controls.start_controls(model, agents)
        fields |= {"frames": observing.make_blank_frames(self.group), "still": view.steps}
        command, recalled = (
            controls.lapse_commands(model, agents),
            self.actor.initial_memory((count,)),
        )
        return Seats(agents.id, jnp.ones(count, bool), command, recalled, fields)

    def _drive_seats(self, model: Model, view: State, seats: Seats) -> tuple[State, Seats]:
        """Has this tick's share of the seats decide, and moves them all."""
        turn = Turn(view.tick % self.period, self.period)
        view, ts = report(model, view, model.make_empty_outcome(), seats.first, turn)
        dist, recalled = self.actor.predict(ts, turn.take(seats.recalled), slice(None))
        memory, decided = controls.decide(model, view, dist.mode(), turn)
        command = turn.put(seats.command, decided)
        deciding = turn.put(jnp.zeros_like(seats.first), jnp.ones_like(ts.first))
        held = controls.hold_commands(model, view, command, deciding)
        view = controls.drive_agents(model, view.replace(memory=memory), held)
        view = view.replace(still=jnp.where(view.agents.speed < STILL_SPEED, view.still + 1, 0))
        return view, seats.replace(
            first=seats.first & ~deciding,
            command=command,
            recalled=turn.put(seats.recalled, recalled),
            fields={name: getattr(view, name) for name in seats.fields},
        )


def _find_lost(model: Model, before: Vehicles, moved: State) -> Flags:
    """Says whose episode would be over: it has crashed, left the road or the map, or is stuck."""
    tables, own = model.road.tables, moved.agents
    crashed = detect_collisions(before, before, model.layout.agents)
    on_road = jax.vmap(lookup.is_on_road, (None, 0, 0, None))(tables, own.x, own.y, moved.map)
    at_edge = take(tables.lanes.leaves_map, own.lane) & (
        take(tables.lanes.length, own.lane) - own.s < EDGE
    )
    return (
        crashed
        | ~on_road
        | (own.lane < 0)
        | at_edge
        | (moved.still > round(LONGEST_WAIT / model.dt))
    )
