"""Measures harsh and dangerous driving on every tick of an evaluation."""

from typing import Self

import jax.numpy as jnp
from flax import struct

from jaxsim.ops import Flags, Values, where_each
from jaxsim.road.tables import Tables
from jaxsim.sim.blame import Blame, assign_blame
from jaxsim.sim.timestep import Outcome
from jaxsim.state import State
from jaxsim.vehicles.collisions import measure_closing
from jaxsim.vehicles.limits import GRAVITY

HARD_BRAKING = 0.45 * GRAVITY  # of the smoothed acceleration
REVERSAL = 0.01  # radians back from the furthest turn; about 9° of a steering wheel
HORIZON = 10.0  # seconds; the time to collision of a car that is on course for none
SMOOTHING = 0.5  # seconds; it takes out the noise of a recording, and keeps what a passenger feels
MEANS = ("peak_lateral_acceleration", "hard_brakings", "steering_reversals", "least_ttc")


class Hazards(struct.PyTreeNode):
    """The harshest moments of each agent's episode so far. Every array is `[agents]`."""

    peak_lateral_acceleration: Values
    hard_brakings: Values
    steering_reversals: Values
    least_ttc: Values
    at_fault: Flags
    blame: Blame  # of its last collision, as that began
    touching: Flags
    furthest: Values  # the steering angle at which the present turn of the wheel has peaked
    turning: Values  # 1 if that turn is to the left, -1 to the right, and 0 before the first
    felt: tuple[Values, Values]  # the smoothed acceleration, along and sideways
    peak_felt: Values
    felt_change: Values  # the sum of the sizes of its changes

    @staticmethod
    def create(state: State) -> "Hazards":
        """Returns the measurements of episodes that begin in this state."""
        agents, zero = state.agents, jnp.zeros_like(state.agents.x)
        no = jnp.zeros_like(agents.active)
        contacts = (no, Blame(jnp.zeros_like(agents.id), no, no), no)
        steering = (agents.steering, zero)
        return Hazards(
            zero, zero, zero, zero + HORIZON, *contacts, *steering, (zero, zero), zero, zero
        )

    def update(self, tables: Tables, before: State, state: State, outcome: Outcome) -> Self:
        """Returns the measurements with one more tick in them."""
        old, new, hit = before.agents, state.agents, outcome.events.collision
        along, sideways = state.accelerations
        back = new.steering - self.furthest
        turns = (jnp.abs(back) > REVERSAL) & (back * self.turning <= 0)
        share = state.dt / (SMOOTHING + state.dt)
        felt = [a + share * (b - a) for a, b in zip(self.felt, (along, sideways), strict=True)]
        slows, slowed = (-jnp.sign(old.speed) * x[0] > HARD_BRAKING for x in (felt, self.felt))
        closing = measure_closing(before.vehicles, state.vehicles, len(hit), HORIZON)
        blame = assign_blame(tables, before.vehicles, closing)
        found = self.replace(
            peak_lateral_acceleration=jnp.maximum(self.peak_lateral_acceleration, abs(sideways)),
            hard_brakings=self.hard_brakings + (slows & ~slowed).astype(jnp.float32),
            steering_reversals=self.steering_reversals + jnp.where(turns, abs(self.turning), 0),
            least_ttc=jnp.where(hit, 0, jnp.minimum(self.least_ttc, closing.seconds)),
            at_fault=self.at_fault | hit & blame.at_fault,
            blame=where_each(hit & ~self.touching, blame, self.blame),
            touching=hit,
            furthest=jnp.where(turns | (back * self.turning > 0), new.steering, self.furthest),
            turning=jnp.where(turns, jnp.sign(back), self.turning),
            felt=tuple(felt),
            peak_felt=jnp.maximum(self.peak_felt, jnp.hypot(*felt)),
            felt_change=self.felt_change
            + jnp.hypot(felt[0] - self.felt[0], felt[1] - self.felt[1]),
        )
        return where_each(old.active, found, self)

    def totals(self, ended: Flags) -> dict[str, Values]:
        """Returns the scores of the episodes that have just ended."""
        scores = {name: getattr(self, name) for name in MEANS}
        scores["at_fault_collision_rate"] = self.at_fault.astype(jnp.float32)
        return {name: jnp.where(ended, x, 0) for name, x in scores.items()}
