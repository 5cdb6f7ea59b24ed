"""The built-in driver for agents: the traffic's plan, carried out with a steering wheel."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxsim.arrays import Index, Scalar, rows
from jaxsim.road import RoadMap, comfort
from jaxsim.traffic import following, planning, population
from jaxsim.vehicles import Control, Vehicles, lane_following
from jaxsim.world import Drivers, State

LONGEST_HOLD = 0.5  # seconds for which an action that names a rate may be held


class Intent(Control):
    """A control, with the wishes behind it for action spaces that work at that level."""

    speed: Float[Array, "*vehicles"]  # that the traffic, the rules and the limit allow
    lane_change: Int[Array, "*vehicles"]  # 1 left, -1 right, 0 neither
    steady_steering: Float[Array, "*vehicles"]  # aims far enough ahead to bear the lag of a rate


def drive(road: RoadMap, state: State) -> Intent:
    """For every agent."""
    drivers = _guessed(road, state) if state.drivers is None else state.drivers
    plan = rows(planning.plan(road, state, drivers), 0, state.roles.agents)
    agents, style, near = state.agents, plan.drivers.style, plan.around

    def behind(other: following.Other) -> Array:
        return following.safe_speed(style, other.gap - style.min_gap, other.speed, style.headway)

    speed = following.safe_speed(style, plan.room, jnp.float32(0), lane_following.RESPONSE_TIME)
    speed = jnp.minimum(speed, jnp.minimum(behind(near.leader), behind(near.intruder)))
    merging = plan.changes_lane | plan.beside.overlaps
    speed = jnp.where(merging, jnp.minimum(speed, behind(near.side_leader)), speed)
    change = jnp.where(plan.changes_lane, plan.beside.side, 0)
    on_a_lane, held = agents.lane >= 0, state.decision_time
    # Braking ends at rest, also in a vehicle that can reverse.
    push = jnp.where(on_a_lane, plan.acceleration, -style.braking)
    return Intent(
        acceleration=jnp.maximum(push, jnp.minimum(-agents.speed / held, style.braking)),
        steering=jax.vmap(steering, (None, 0, 0, None))(road, agents, change, held),
        speed=jnp.where(on_a_lane, jnp.minimum(speed, agents.speed_limit), 0),
        lane_change=change,
        steady_steering=jax.vmap(steering, (None, 0, 0, None))(road, agents, change, LONGEST_HOLD),
    )


def _guessed(road: RoadMap, state: State) -> Drivers:
    """A world with no traffic keeps no drivers' memory, so that its step need not plan."""
    style = population.autopilot_style(vars(state.vehicles))
    return population.new_drivers(style, road.catalogue.passages_in_view).replace(
        free=planning.LOOK_ON * jnp.abs(state.vehicles.speed),
        waited=state.still.astype(jnp.float32) * state.dt,
    )


def steering(road: RoadMap, vehicle: Vehicles, change: Index, dt: float) -> Scalar:
    """Aiming a little to the side moves the car over at a steady rate, with nothing to remember."""
    ahead = lane_following.look_ahead(vehicle, dt)
    drift = (
        comfort.LANE_CHANGE_SPEED * (ahead + vehicle.wheelbase / 2) / jnp.maximum(vehicle.speed, 3)
    )
    offset = vehicle.offset + jnp.where(
        change == 0, -jnp.clip(vehicle.offset, -drift, drift), change.astype(drift.dtype) * drift
    )
    return lane_following.steer_towards(road, vehicle, vehicle.lane, vehicle.s + ahead, offset)
