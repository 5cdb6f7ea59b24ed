"""What the cameras of a rollout saw, rendered again from its states, and with no noise."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import Any

import jax
import numpy as np
from jaxtyping import Int, UInt8

from jaxsim.ops import Index, take
from jaxsim.road import RoadMap
from jaxsim.scenario.seating import regroup
from jaxsim.sensors import CameraSensor, FrontCameraSensor
from jaxsim.state import State
from jaxsim.viz.rollout import Rollout

PIXELS_AT_ONCE = 1 << 20
MOST_AT_ONCE = 64  # frames; one size, so that rollouts of any length share a compiled program

Camera = CameraSensor | FrontCameraSensor
Picture = UInt8[np.ndarray, "height width 3"]


def list_cameras(rollout: Rollout, row: int) -> dict[str, Camera]:
    """Returns by name the cameras of the vehicle in a row, each set to give one picture."""
    found: dict[str, Camera] = {}
    for name, x in (x for g in rollout.env.model.agent_groups if row in g.rows for x in g.sensors):
        if isinstance(x, FrontCameraSensor):
            found[name] = x.model_copy(update={"colour": True, "depth": False, "classes": False})
        elif isinstance(x, CameraSensor):
            found[name] = x
    return found


def find_front_camera(rollout: Rollout, row: int) -> FrontCameraSensor:
    """Returns a vehicle's `front_camera`, or else its first in perspective, or else the default."""
    own = {k: x for k, x in list_cameras(rollout, row).items() if isinstance(x, FrontCameraSensor)}
    return own.get("front_camera") or next(iter(own.values()), FrontCameraSensor())


def film(
    rollout: Rollout, camera: Camera, row: int, steps: Int[np.ndarray, " frames"]
) -> Iterator[Picture]:
    """Yields what a camera on the vehicle in a row sees at each of the steps."""
    model = rollout.env.model
    if not camera.layers().keys() <= model.road.layers.keys():
        groups = [replace(x, sensors=(("camera", camera),)) for x in model.agent_groups]
        model = regroup(model, groups, model.decision_period)
    at_once = int(np.clip(PIXELS_AT_ONCE // np.prod(camera.size), 1, MOST_AT_ONCE))
    for first in range(0, len(steps), at_once):
        some = steps[first : first + at_once]
        states = jax.tree.map(itemgetter(np.resize(some, at_once)), rollout.states)
        pictures = np.asarray(_observe(model.road, camera, states, np.int32(row)))[: len(some)]
        yield from np.broadcast_to(pictures, (*pictures.shape[:3], 3))


@partial(jax.jit, static_argnames="camera")
def _observe(road: RoadMap, camera: Any, states: State, row: Index) -> jax.Array:
    def one(state: State) -> jax.Array:
        ego = jax.tree.map(lambda field: take(field, row), state.vehicles)
        return camera.observe(road, state, row, ego)["image"]

    return jax.vmap(one)(states)
