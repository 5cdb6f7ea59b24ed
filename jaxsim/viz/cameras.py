"""What the cameras of a rollout saw, rendered again from its states, and with no noise."""

from collections.abc import Iterator
from functools import partial
from operator import itemgetter
from typing import Any

import jax
import numpy as np
from jaxtyping import Int, UInt8

from jaxsim.ops import Index, slice_rows, take
from jaxsim.road import RoadMap
from jaxsim.road.metadata import MapMetadata
from jaxsim.sensors import CameraSensor, FrontCameraSensor
from jaxsim.sensors.front_camera import CLASSES
from jaxsim.sensors.front_camera.colours import COLOURS
from jaxsim.state import State
from jaxsim.viz.rollout import Rollout
from jaxsim.viz.scene import KIND_COLOURS

PIXELS_AT_ONCE = 1 << 20
MOST_AT_ONCE = 64  # frames; one size, so that rollouts of any length share a compiled program
CLASS_COLOURS = np.array([(COLOURS | KIND_COLOURS)[name] for name in CLASSES], np.uint8)

Camera = CameraSensor | FrontCameraSensor
Picture = UInt8[np.ndarray, "height width 3"]


def list_cameras(rollout: Rollout, row: int) -> dict[str, Camera]:
    """Returns by name the cameras of the vehicle in a row."""
    sensors = [
        x for group in rollout.env.model.agent_groups if row in group.rows for x in group.sensors
    ]
    return {name: x for name, x in sensors if isinstance(x, Camera)}


def find_front_camera(rollout: Rollout, row: int) -> FrontCameraSensor:
    """Returns a vehicle's `front_camera`, or else its first in perspective, or else the default."""
    own = {k: x for k, x in list_cameras(rollout, row).items() if isinstance(x, FrontCameraSensor)}
    return own.get("front_camera") or next(iter(own.values()), FrontCameraSensor())


def film(
    rollout: Rollout, camera: Camera, feature: str, row: int, steps: Int[np.ndarray, " frames"]
) -> Iterator[Picture]:
    """Yields one of the images of a camera on the vehicle in a row, at each of the steps."""
    at_once = int(np.clip(PIXELS_AT_ONCE // np.prod(camera.size), 1, MOST_AT_ONCE))
    for own in np.split(steps, np.flatnonzero(np.diff(rollout.states.map[steps])) + 1):
        road = _add_layers(rollout.env.road, camera, int(rollout.states.map[own[0]]))
        for some in np.split(own, range(at_once, len(own), at_once)):
            states = jax.tree.map(itemgetter(np.resize(some, at_once)), rollout.states)
            images = np.asarray(_observe(road, camera, feature, states, np.int32(row)))[: len(some)]
            if feature == "depth":  # near is bright
                images = (255 * (1 - np.sqrt(images / camera.spec()[feature].high)))[..., None]
            elif feature == "classes":
                images = CLASS_COLOURS[images]
            yield from np.broadcast_to(images.astype(np.uint8), (*images.shape[:3], 3))


def _add_layers(road: RoadMap, camera: Camera, map: int) -> RoadMap:
    """Returns the road with the camera's layers. Any that it lacks are built for one map alone.

    Their tables of maps then have one row, which a read of any row gives.
    """
    tables = road.tables.replace(maps=slice_rows(road.tables.maps, map, map + 1))
    alone = RoadMap(tables, MapMetadata([road.graphs[map]], [road.origins[map]], "", road.traits))
    missing = {k: build(alone) for k, build in camera.layers().items() if k not in road.layers}
    return road.replace(layers=road.layers | jax.device_put(missing))


@partial(jax.jit, static_argnames=("camera", "feature"))
def _observe(road: RoadMap, camera: Any, feature: str, states: State, row: Index) -> jax.Array:
    def one(state: State) -> jax.Array:
        ego = jax.tree.map(lambda field: take(field, row), state.vehicles)
        return camera.observe(road, state, row, ego)[feature]

    return jax.vmap(one)(states)
