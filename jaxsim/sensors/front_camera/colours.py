"""The colour and the class of each code that `perspective.render` gives."""

from functools import reduce
from operator import add, mul
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, UInt32

from jaxsim.ops import Indices, Scalar, Seed, Values, cut, into_frame, mix, take, to_uniform
from jaxsim.ops.pixels import LUMA
from jaxsim.sensors.front_camera.perspective import FACES, FIRST_FACE, View
from jaxsim.sensors.front_camera.solids import CLASSES, LAMPS, PAINTS, Boxes

COLOURS = {
    "sky": (150, 195, 240),
    "off_road": (110, 135, 85),
    "road": (75, 75, 80),
    "crossing": (235, 235, 235),
    "divider": (240, 200, 70),
    "line": (235, 235, 235),
    "bus": (70, 205, 195),
    "bicycle": (200, 240, 110),
    "pedestrian": (215, 40, 160),
    "obstacle": (250, 130, 30),
    "signal": (25, 25, 25),
    "green": (0, 255, 90),
    "amber": (255, 190, 0),
    "red": (255, 0, 0),
}
# The other kinds have any of these, by their id.
BODY_COLOURS = (
    *((245, 245, 245), (180, 185, 195), (35, 35, 45), (40, 80, 190)),
    *((170, 35, 35), (215, 190, 140), (90, 170, 235), (130, 80, 170)),
)
AMBIENT, DIRECT = 0.68, 0.32  # shares of the light; the second is by the cosine to the sun
SALT = 0x636F6C6F
_TABLE = np.array([[COLOURS.get(x, paint) for paint in BODY_COLOURS] for x in CLASSES], np.float32)


class Light(NamedTuple):
    """The light of one episode."""

    brightness: Scalar
    sun: tuple[Scalar, Scalar]  # the cosine and sine of its bearing
    spread: float  # the share of its span by which each channel of each colour may be shifted
    seed: Seed


def list_classes(boxes: Boxes) -> Int[Array, " codes"]:
    """Returns the index into `CLASSES` of each code."""
    return _by_code(np.arange(FIRST_FACE, dtype=np.int32), [boxes.kind] * FACES)


def make_palette(boxes: Boxes, view: View, light: Light, grayscale: bool) -> UInt32[Array, " n"]:
    """Returns the colour of each code, with a channel in each byte. A lamp gives its own light."""
    along, across = into_frame(view.x - boxes.x, view.y - boxes.y, boxes.cos, boxes.sin)
    sun = into_frame(*light.sun, boxes.cos, boxes.sin)
    facing = [jnp.sign(along) * sun[0], jnp.sign(across) * sun[1], jnp.sign(view.z - boxes.top)]
    shade = _by_code(np.ones(FIRST_FACE, np.float32), [AMBIENT + DIRECT * x for x in facing])
    kind = list_classes(boxes)
    own = kind * PAINTS + _by_code(np.zeros(FIRST_FACE, np.int32), [boxes.paint] * FACES)
    own, shade = cut((own, shade))
    is_lamp, channels = own >= CLASSES.index(LAMPS[0]) * PAINTS, []
    for number in range(3):
        plain = lit = take(jnp.ravel(_TABLE[..., number]), own)
        if light.spread:
            shift = 2 * to_uniform(mix(light.seed, SALT + 3 * own + number)) - 1
            lit = plain + 255 * light.spread * shift
        channels.append(jnp.where(is_lamp, plain, jnp.clip(lit * shade * light.brightness, 0, 255)))
    if grayscale:
        channels = [reduce(add, map(mul, LUMA, channels))]
    return cut(reduce(add, [(x + 0.5).astype(jnp.uint32) << 8 * n for n, x in enumerate(channels)]))


def _by_code(flat: np.ndarray, faces: list[Values | Indices]) -> Array:
    return jnp.concatenate([flat, jnp.stack(faces, axis=1).ravel()])
