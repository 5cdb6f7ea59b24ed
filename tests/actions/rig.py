"""Runs an action space and a dynamics model with no env round them, which compiles quickly."""

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.validation.manoeuvres import DT, car
from jaxsim.ops import where_each
from jaxsim.traffic import Intent
from jaxsim.traffic.rules import autopilot
from jaxsim.vehicles import KinematicBicycle
from tests import support

TICKS = 120
TIME = np.arange(1, TICKS + 1) * DT
_VARIED = {"x": 0.0, "y": 0.0, "heading": 0.0, "steering": 0.0, "max_reverse_speed": 0.0}
KINEMATIC = KinematicBicycle()


def run(space, actions, speed, *, model=KINEMATIC, period=1, first=0, lapse=False, **start):
    """The vehicle after each tick. It decides on tick `first`, and then every `period` ticks.

    `actions` is one action, or one for each tick. The road is "straight".
    """
    actions = np.broadcast_to(np.asarray(actions, space.spec.dtype), (TICKS, *space.spec.shape))
    return _results(space, model, actions, speed, period, first, lapse, start)


def on_intent(space, target_speed, speed, *, period, model=KINEMATIC, **start):
    """As `run`, by `from_control`, for a driver who wants the middle lane and `target_speed`."""
    return _results(space, model, jnp.full(TICKS, target_speed), speed, period, 0, False, start)


def _results(space, model, inputs, speed, period, first, lapse, start):
    tick = np.arange(TICKS) - first
    decides, lapses = (tick >= 0) & (tick % period == 0), (tick < 0) | lapse
    start = {name: float(x) for name, x in (_VARIED | start | {"speed": speed}).items()}
    return jax.device_get(
        _scan(space, model, support.road_of("straight"), inputs, decides, lapses, start)
    )


@jax.jit(static_argnames=("space", "model"))
def _scan(space, model, road, inputs, decides, lapses, start):
    def tick(now, given):
        (vehicle, chassis, memory, held), (action, decides, lapses) = now, given
        vehicle = vehicle.replace(s=vehicle.x, offset=vehicle.y)
        if not action.ndim:
            action = space.from_control(road, vehicle, memory, _intent(road, vehicle, action))
        held = jnp.where(decides, space.spec.clean(action), held)
        memory = where_each(decides, space.begin(road, vehicle, memory, held), memory)
        between = jnp.where(lapses, space.lapsed(vehicle), space.repeated(held))
        control, memory = space.to_control(
            road, vehicle, memory, jnp.where(decides, held, between), DT
        )
        vehicle, chassis = model.advance(vehicle, chassis, control, DT)
        return (vehicle, chassis, memory, held), vehicle

    vehicle, table = car(**start)
    kerb, middle = (jnp.int32(road.lane_ids.index(name)) for name in ("road_0", "road_1"))
    vehicle = vehicle.replace(
        lane=jnp.where(vehicle.y < -2, kerb, middle),
        s=vehicle.x,
        speed_limit=jnp.float32(30),
        destination=None,
        turn_seed=jnp.uint32(0),
    )
    chassis, memory = model.initial_chassis(vehicle, table), space.initial_memory(vehicle)
    begun = (vehicle, chassis, memory, jnp.asarray(space.spec.neutral))
    return jax.lax.scan(tick, begun, (inputs, decides, lapses))[1]


def _intent(road, vehicle, target_speed):
    push = jnp.clip(target_speed - vehicle.speed, -3, 2)
    steering = autopilot.find_steering(road, vehicle, jnp.int32(0), 0.5)
    return Intent(push, steering, target_speed, jnp.int32(0), steering)
