"""A perspective camera on the agent's vehicle."""

import zlib
from collections.abc import Callable
from functools import partial
from math import ceil, pi, tan
from typing import Annotated, Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from pydantic import Field, model_validator

from jaxsim.config import AS_RANGE, Settings
from jaxsim.ops import Index, Scalar, Seed, cos_sin, cut, draw_between, join_rows, mix, take
from jaxsim.ops.pixels import paint
from jaxsim.road import RoadMap, pavement, signal_heads
from jaxsim.sensors.base import Feature, Size, Stack
from jaxsim.sensors.front_camera import colours, perspective, solids
from jaxsim.sensors.front_camera.solids import CLASSES
from jaxsim.state import State
from jaxsim.vehicles import Vehicles

MOUNT = ("x", "y", "z", "yaw", "pitch", "fov")
LIGHT_SALT = 0x6C696768
_Offset = Annotated[float, Field(ge=-30, le=30)]
_Height = Annotated[float, Field(ge=0.05, le=100)]
_Angle = Annotated[float, Field(ge=-2 * pi, le=2 * pi)]
_Pitch = Annotated[float, Field(ge=-1.571, le=1.571)]
_Fov = Annotated[float, Field(ge=0.01, le=3)]
_Gain = Annotated[float, Field(ge=0, le=4)]


class FrontCameraSensor(Settings):
    """Sees the road, the road users and the signals through a pinhole, in colour, depth or class.

    A setting with two numbers is a range, from which a value is drawn for each episode.
    """

    size: Size = (54, 96)  # height and width
    x: Annotated[tuple[_Offset, _Offset], *AS_RANGE] = (0.0, 0.0)  # metres ahead of the centre
    y: Annotated[tuple[_Offset, _Offset], *AS_RANGE] = (0.0, 0.0)  # to its left
    z: Annotated[tuple[_Height, _Height], *AS_RANGE] = (1.4, 1.4)  # above the road
    yaw: Annotated[tuple[_Angle, _Angle], *AS_RANGE] = (0.0, 0.0)  # radians to the left
    pitch: Annotated[tuple[_Pitch, _Pitch], *AS_RANGE] = (0.0, 0.0)  # upwards
    fov: Annotated[tuple[_Fov, _Fov], *AS_RANGE] = (pi / 2, pi / 2)  # from side to side

    colour: bool = True
    depth: bool = False
    classes: bool = False
    grayscale: bool = False
    stack: Stack = 1

    brightness: Annotated[tuple[_Gain, _Gain], *AS_RANGE] = (1.0, 1.0)
    sun: Annotated[tuple[_Angle, _Angle], *AS_RANGE] = (1.0, 1.0)  # its bearing on the map
    colour_spread: float = Field(default=0.0, ge=0, le=1)  # of a channel's span, either way

    range: float = Field(default=150.0, ge=1, le=2000)  # metres of depth
    signal_range: float = Field(default=80.0, ge=1, le=500)
    lamp_size: float = Field(default=0.8, ge=0.1, le=2)  # metres; real ones are lost in few pixels
    texel: float = Field(default=0.05, ge=0.005, le=0.15)  # metres, of the paint on the road

    @model_validator(mode="after")
    def _gives_an_image(self) -> Self:
        if not (self.colour or self.depth or self.classes):
            raise ValueError("it gives no image; turn on colour, depth or classes")
        return self

    def spec(self) -> dict[str, Feature]:
        every = {
            "image": Feature((*self.size, 1 if self.grayscale else 3), np.uint8, 0, 255),
            "depth": Feature(self.size, np.float32, 0, self.range, shows="depth"),
            "classes": Feature(self.size, np.uint8, 0, len(CLASSES) - 1, shows="classes"),
        }
        wanted = (self.colour, self.depth, self.classes)
        return {name: x for (name, x), is_on in zip(every.items(), wanted, strict=True) if is_on}

    def layers(self) -> dict[str, Callable[[RoadMap], Any]]:
        """Returns the functions that paint the road and list the signal heads, once for a road."""
        # It is the vehicle's centre that chooses a list.
        reach = self.signal_range + ceil(max(map(abs, self.x)) + max(map(abs, self.y)))
        return {
            f"pavement at {self.texel!r} m": partial(pavement.build_pavement, texel=self.texel),
            f"signal heads within {reach!r} m": partial(signal_heads.list_heads, reach=reach),
        }

    def draw_mount(self, seed: Seed) -> dict[str, Scalar]:
        """Returns the position, angles and field of view on a vehicle with this `turn_seed`."""
        ranges = [getattr(self, name) for name in MOUNT]
        salt = zlib.crc32(repr(ranges).encode()) >> 2  # each of an agent's cameras has its own
        pairs = enumerate(zip(MOUNT, ranges, strict=True), salt)
        return {name: draw_between(ends, mix(seed, number)) for number, (name, ends) in pairs}

    def observe(self, road: RoadMap, state: State, index: Index, ego: Vehicles) -> dict[str, Array]:
        state, ego = jax.lax.stop_gradient((state.replace(key=None), ego))
        surface, heads = (road.layers[name] for name in self.layers())
        view = perspective.mount_camera(ego, self.size, **self.draw_mount(ego.turn_seed))
        boxes = solids.box_road_users(state, index, ego)
        if state.signals is not None:
            near = heads.find_list(ego.x, ego.y, state.map)
            given = (ego.deck, (view.x, view.y), near, self.lamp_size, self.signal_range)
            boxes = join_rows(boxes, solids.box_signals(road.tables, state, *given))
        boxes = cut(boxes)
        nearness, code = perspective.render(
            view, surface, state.map, boxes, self.range, self._count_sky_rows()
        )
        images = {}
        if self.colour:
            light = colours.Light(
                draw_between(self.brightness, mix(ego.turn_seed, LIGHT_SALT)),
                cos_sin(draw_between(self.sun, mix(ego.turn_seed, LIGHT_SALT + 1))),
                self.colour_spread,
                ego.turn_seed,
            )
            palette = colours.make_palette(boxes, view, light, self.grayscale)
            images["image"] = paint(palette, code, [], 1 if self.grayscale else 3)
        if self.depth:
            images["depth"] = jnp.minimum(1 / nearness, self.range)
        if self.classes:
            images["classes"] = take(colours.list_classes(boxes), code).astype(jnp.uint8)
        return images

    def _count_sky_rows(self) -> int:
        """Returns how many rows from the top are above the horizon, however it is mounted."""
        (height, width), tilt = self.size, tan(max(min(self.pitch[0], 1.57), -1.57))
        focal = [width / 2 / tan(fov / 2) for fov in self.fov]
        return int(np.clip((height - 1) / 2 + min(tilt * x for x in focal), 0, height - 1))
