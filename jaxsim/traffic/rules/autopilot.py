"""The built-in driver for agents: the traffic's plan, carried out with a steering wheel."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxsim.ops import Flag, Flags, Index, Scalar, Values, slice_rows, take, take_each
from jaxsim.road import RoadMap, comfort, moves, paths
from jaxsim.road.tables import ENDLESS, Tables
from jaxsim.state import Drivers, State
from jaxsim.traffic.rules import planning
from jaxsim.traffic.rules.right_of_way import make_drivers
from jaxsim.vehicles import Vehicles, following, lane_following, population
from jaxsim.vehicles.sight import Path
from jaxsim.vehicles.state import LONGEST_HOLD, Intent, make_next_lane

PAST_THE_LINE = 0.4  # metres into the last lane
SPARE = 4.0  # metres between the bumper and the end of the lane, when the last change is made
SLOWEST = 2.5  # m/s
HURRIED = 1.4  # m/s sideways; a driver that would need more slows down
ROOMY = 45.0  # metres of lane on which a change is easy
STEEPEST = 0.5  # metres sideways for each metre ahead, in a lane change that cannot wait
NEAR_ENOUGH = 1.5  # metres from a waiting place, within which a slow car stops, and stays
MOST_SIDEWAYS = 2.5  # m/s


def drive(road: RoadMap, state: State, unruly: Flags | None, boldness: Values | None) -> Intent:
    """Returns what the autopilot wants of every agent.

    Args:
        unruly: The road users who keep to no rules.
        boldness: Each agent's character, if any has one.
    """
    drivers = _guess_drivers(road, state) if state.drivers is None else state.drivers
    style = drivers.style
    if boldness is not None:
        boldness = jnp.pad(boldness, (0, state.layout.total - state.layout.agents))
        style = population.give_character(style, vars(state.vehicles), boldness)
    style = population.heed_friction(style, state.vehicles.friction)
    options = planning.Options(state.layout.agents, unruly)
    plan = planning.make_plan(road, state, drivers.replace(style=style), options)
    plan = slice_rows(plan, 0, state.layout.agents)
    agents, style, near = state.agents, plan.drivers.style, plan.around

    def behind(other: following.Other) -> Array:
        return following.find_safe_speed(
            style, other.gap - style.min_gap, other.speed, style.headway
        )

    speed = following.find_safe_speed(
        style, plan.room, jnp.float32(0), lane_following.RESPONSE_TIME
    )
    speed = jnp.minimum(speed, jnp.minimum(behind(near.leader), behind(near.intruder)))
    # Coarse speeds would have it brake and speed up in turn, which looks like moving off.
    speed = jnp.where(plan.at_sign, jnp.minimum(speed, agents.speed), speed)
    pressed = jax.vmap(is_change_urgent)(agents, plan.path)
    changes = plan.changes_lane | pressed & plan.beside.for_route & plan.could_change
    merging = changes | plan.beside.overlaps
    speed = jnp.where(merging, jnp.minimum(speed, behind(near.side_leader)), speed)
    on_a_lane, held = agents.lane >= 0, state.decision_time
    is_adjoining = jax.vmap(lane_following.is_adjacent, (None, 0, 0, 0))(
        road.tables, agents, plan.beside.lane, lane_following.find_look_ahead(agents, held)
    )
    change = jnp.where(changes & is_adjoining, plan.beside.side, 0)
    slope = jax.vmap(find_change_slope, (None, 0, 0))(road.tables, agents, pressed)
    in_time = jnp.maximum(HURRIED / jnp.maximum(slope, 1 / ENDLESS), SLOWEST)
    speed = jnp.minimum(speed, in_time)
    slowing = jnp.maximum(lane_following.track_speed(agents, in_time, held), -1.5 * style.braking)
    # Braking ends at rest, also in a vehicle that can reverse.
    push = jnp.where(on_a_lane, jnp.minimum(plan.acceleration, slowing), -style.braking)
    # Edging up to a line takes bursts of power, and a pupil that copies those edges over it.
    has_arrived = (plan.to_wait < NEAR_ENOUGH) & (agents.speed < 1)
    push = jnp.where(has_arrived, jnp.minimum(push, -style.braking), push)
    steer = jax.vmap(find_steering, (None, 0, 0, None, 0))
    return Intent(
        acceleration=jnp.maximum(push, jnp.minimum(-agents.speed / held, style.braking)),
        steering=steer(road, agents, change, held, slope),
        speed=jnp.where(on_a_lane, jnp.minimum(speed, agents.speed_limit), 0),
        lane_change=change,
        steady_steering=steer(road, agents, change, LONGEST_HOLD, slope),
    )


def _guess_drivers(road: RoadMap, state: State) -> Drivers:
    """Guesses the drivers' memory, which a world with no traffic drops to save planning."""
    style = population.make_autopilot_style(vars(state.vehicles))
    others = state.layout.total - state.layout.agents
    return make_drivers(style, road.traits.movements_in_view).replace(
        free=planning.LOOK_ON * jnp.abs(state.vehicles.speed),
        waited=jnp.pad(state.still, (0, others)).astype(jnp.float32) * state.dt,
    )


def find_steering(
    road: RoadMap, vehicle: Vehicles, change: Index, dt: float, least_slope: Scalar | float = 0.0
) -> Scalar:
    """Returns the steering angle that keeps the lane, or moves over to the side `change`.

    Aiming a little to the side moves the car over at a steady rate, with nothing to remember.
    """
    tables, ahead = road.tables, lane_following.find_look_ahead(vehicle, dt)
    pace = jnp.maximum(vehicle.speed, 3)
    steepest = jnp.minimum(STEEPEST, MOST_SIDEWAYS / pace)
    slope = jnp.clip(least_slope, comfort.LANE_CHANGE_SPEED / pace, steepest)
    drift = slope * (ahead + vehicle.wheelbase / 2)
    # Right of way counts on everyone keeping aside where traffic does.
    s, hops = vehicle.s + ahead, road.count_hops(lane_following.LOOK_AHEAD[1])
    lane, s, length = paths.travel(tables, vehicle.lane, s, make_next_lane(tables, vehicle), hops)
    aside = take(tables.bins.aside, paths.find_bin(tables, lane, jnp.minimum(s, length)))
    within_lane = jnp.maximum(vehicle.lane_width - vehicle.width, 0) / 2
    astray = vehicle.offset - jnp.clip(aside, -within_lane, within_lane)
    offset = vehicle.offset + jnp.where(
        change == 0, -jnp.clip(astray, -drift, drift), change.astype(drift.dtype) * drift
    )
    return lane_following.steer_towards(road, vehicle, vehicle.lane, vehicle.s + ahead, offset)


def is_change_urgent(vehicle: Vehicles, path: Path) -> Flag:
    """Says whether the route advises a lane change here, with no easy place for it further on.

    A change is only `BINDING` if the very next road depends on it.
    """
    side = moves.to_side(path[0].move)
    pressed = (side != 0) & (path[0].move < moves.LOST) & (path[0].end > vehicle.length / 2)
    in_time = jnp.bool_(True)
    for stretch in path[1:]:
        roomy = (stretch.lane >= 0) & (stretch.end - stretch.start > ROOMY)
        pressed &= ~(in_time & roomy & (moves.to_side(stretch.move) == side))
        in_time &= stretch.move & moves.BINDING == 0
    return pressed


def find_change_slope(tables: Tables, vehicle: Vehicles, pressed: Flag) -> Scalar:
    """Returns the metres sideways for each metre ahead that the route's lane changes need."""
    own = take_each(tables.lanes, vehicle.lane)
    move_on = moves.make_guide(tables, vehicle.destination, vehicle.turn_seed)
    abreast = take(tables.lanes.abreast, vehicle.lane)
    move = move_on(abreast)
    must = (abreast >= 0) & ((move & moves.BINDING > 0) | pressed)
    must_go = jnp.where(must, moves.to_side(move), 0)
    side = take(must_go, own.number)
    onward = take(tables.lanes.number, jnp.where(side > 0, own.left, own.right)) - own.number
    apart = (jnp.arange(len(abreast), dtype=jnp.int32) - own.number) * onward
    changes = jnp.where((apart > 0) & (must_go != side), apart, len(abreast)).min()
    across = (changes.astype(jnp.float32) - 0.5) * vehicle.lane_width + PAST_THE_LINE
    across -= side.astype(jnp.float32) * vehicle.offset
    along = own.length - vehicle.s - vehicle.length / 2 - SPARE
    # On a lane that is too short to turn in on, trying would only throw the car off its path.
    possible = (side != 0) & (vehicle.lane >= 0) & (own.length > vehicle.length)
    return jnp.where(possible, jnp.maximum(across, 0) / jnp.maximum(along, 1), 0)
