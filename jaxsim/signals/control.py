"""All the signals of a model: how they start, and how they move on by a tick."""

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Int

from jaxsim.ops import Index
from jaxsim.road.tables import Tables
from jaxsim.signals import actuation, programs
from jaxsim.signals.red_lights import StopLines
from jaxsim.state import Signals, State
from jaxsim.vehicles import Vehicles


class SignalTables(struct.PyTreeNode):
    """What a model holds beside the map's own tables, if any of its maps has a signal."""

    cycle_positions: Int[Array, "maps signals"]  # how far into its cycle each is at a reset
    starts_anywhere: Bool[Array, " maps"]  # the map has no clock to keep to, so a world draws one
    stop_lines: StopLines
    controllers: actuation.Controllers | None  # of the signals that respond to traffic
    is_held: bool = struct.field(pytree_node=False, default=False)  # each stays as it starts

    def start(self, tables: Tables, map: Index, position: Int[Array, " signals"]) -> Signals:
        """Returns a map's signals, each so far into its cycle."""
        started = programs.start_signals(tables, map, position)
        if self.is_held:
            return started.replace(remaining=jnp.full_like(position, programs.HOLD))
        return started if self.controllers is None else actuation.begin(self.controllers, started)

    def advance(self, tables: Tables, before: State, vehicles: Vehicles) -> Signals:
        """Returns the signals a tick after `before`, when the road users are at `vehicles`."""
        assert before.signals is not None
        map, now, clock = before.map, before.signals, (before.tick, before.dt)
        fixed = programs.advance_signals(tables, map, now, *clock)
        if self.controllers is None:
            return fixed
        return actuation.respond(self.controllers, map, now, fixed, vehicles, *clock)
