"""The stop lines on the path: the next one, the nearest at red, and the nearest about to be.

The place at which to wait for oncoming traffic on a shared lane counts as a line at red.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsim.maps.rules import RED
from jaxsim.ops import Scalar, find_cheapest, materialise, take, take_each
from jaxsim.road.tables import ENDLESS, Tables
from jaxsim.sensors.base import Feature, describe_flags
from jaxsim.sensors.lane_view.scales import (
    MOST_BRAKING,
    MOST_CLOSENESS,
    to_braking,
    to_closeness,
    to_nearness,
)
from jaxsim.signals import programs
from jaxsim.state import State
from jaxsim.vehicles import Vehicles, sight
from jaxsim.vehicles.following import AT_THE_LINE, MARGIN, has_stopped

NOTICE = 6.0  # seconds before a red from which its countdown is seen
MOST_SPARE = 15.0  # metres

SPEC = {
    "line_nearness": Feature((3,), low=0, high=1),
    "line_braking": Feature((3,), low=0, high=MOST_BRAKING),
    "wait_closeness": Feature((3,), low=0, high=MOST_CLOSENESS),
    "wait_braking": Feature((3,), low=0, high=MOST_BRAKING),
    "gives_way": describe_flags(),
    "stop_sign": describe_flags(),
    "exit_lack": Feature(low=0, high=MOST_SPARE),
    "red_countdown": Feature(low=0, high=NOTICE),
    "red_spare": Feature(low=-MOST_SPARE, high=MOST_SPARE),
}


def observe(
    tables: Tables, state: State, ego: Vehicles, path: sight.Path, free: Scalar, barred: Scalar
) -> dict[str, Array]:
    """Returns the features of `SPEC`.

    Args:
        free: The metres of the path that the vehicle ahead leaves.
        barred: The metres in which to stop for oncoming traffic.
    """
    movement = jnp.stack([stretch.movement for stretch in path])
    metres = jnp.stack([stretch.line for stretch in path]) - ego.length / 2
    movement, metres = materialise((movement, metres))
    light, ahead = programs.read_light(tables, state, movement), (movement >= 0) & (metres >= 0)
    closing = ~light.shows(RED) & (light.until_red < NOTICE)
    wanted = jnp.stack([ahead, ahead & light.shows(RED), ahead & closing])
    # Where junctions overlap, a later line of the path can be the nearer one.
    place, least = materialise(jax.vmap(find_cheapest)(jnp.where(wanted, metres[None], ENDLESS)))
    found = least < ENDLESS / 2
    distance = jnp.where(found, take(metres, place), ENDLESS)

    way = take_each(tables.movements, materialise(take(movement, place[0])))
    first = programs.Light(*(take(field, place[0]) for field in light))
    setback = take(
        tables.movements.setback, (take(movement, place), int(state.layout.long_vehicles))
    )
    to_wait = distance - setback
    barred = jnp.where(np.array([False, True, False]), barred + MARGIN, ENDLESS)
    distance, to_wait = jnp.minimum(distance, barred), jnp.minimum(to_wait, barred)
    signed = (way.sign > 0) & ~first.shows("GgyY" + RED) | first.shows("s")
    signed &= ~has_stopped(ego, AT_THE_LINE + MARGIN - to_wait[0])
    lack = distance[0] + way.length + ego.length + MOST_SPARE / 3 - free
    until_red = take(light.until_red, place[2])
    spare = jnp.clip(ego.speed * until_red - distance[2], -MOST_SPARE, MOST_SPARE)
    return {
        "line_nearness": to_nearness(distance),
        "line_braking": to_braking(ego.speed, distance),
        "wait_closeness": to_closeness(to_wait),
        "wait_braking": to_braking(ego.speed, to_wait - MARGIN),
        "gives_way": found[0] & way.gives_way & ~first.shows("G"),
        "stop_sign": found[0] & signed,
        "exit_lack": jnp.where(found[0] & way.keep_clear, jnp.clip(lack, 0, MOST_SPARE), 0),
        "red_countdown": jnp.where(found[2], jnp.clip(NOTICE - until_red, 0, NOTICE), 0),
        "red_spare": jnp.where(found[2], spare, MOST_SPARE),
    }
