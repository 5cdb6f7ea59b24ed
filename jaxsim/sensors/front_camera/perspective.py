"""Casts a ray through each pixel, at the ground and at upright boxes.

The camera does not roll, so a ray's parts ahead and upwards depend only on its row, and its part to
the left only on its column. Over a plane, 1 / depth is then linear in those, and needs no division.
A key is the bits of that "nearness", with a code for the surface in place of the lowest.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, UInt32

from jaxsim.ops import Index, Scalar, Values, cos_sin, cut, into_frame
from jaxsim.ops.depth_buffer import Columns, Keys, Rows, draw_nearest
from jaxsim.road import pavement
from jaxsim.road.tables import ENDLESS, SURFACES
from jaxsim.sensors.front_camera.solids import Boxes
from jaxsim.vehicles import Vehicles

SKY, FIRST_FACE = 0, 1 + len(SURFACES)  # codes; the surfaces lie between them
FACES = 3  # of a box that a camera can see: an end, a side, and its top or bottom
NEAREST = 1e-4  # metres


class View(NamedTuple):
    """A camera on the map. Its rays are 1 long along its axis."""

    x: Scalar
    y: Scalar
    z: Scalar
    cos: Scalar  # of its bearing
    sin: Scalar
    pitch: tuple[Scalar, Scalar]  # its cosine and sine
    spacing: Scalar  # between the rays of neighbouring pixels
    ahead: Float[Array, " rows"]
    up: Float[Array, " rows"]
    left: Float[Array, " columns"]


def mount_camera(
    ego: Vehicles,
    size: tuple[int, int],
    x: Scalar,
    y: Scalar,
    z: Scalar,
    yaw: Scalar,
    pitch: Scalar,
    fov: Scalar,
) -> View:
    """Returns the view of a camera that is so placed on a vehicle."""
    (cos, sin), tilt, spacing = cos_sin(ego.heading), cos_sin(pitch), jnp.tan(fov / 2) * 2 / size[1]
    above, left = (((n - 1) / 2 - np.arange(n, dtype=np.float32)) * spacing for n in size)
    place = (ego.x + x * cos - y * sin, ego.y + x * sin + y * cos, z)
    rays = (tilt[0] - above * tilt[1], tilt[1] + above * tilt[0], left)
    bearing = cos_sin(yaw)
    return cut(View(*place, *into_frame(cos, sin, bearing[0], -bearing[1]), tilt, spacing, *rays))


def render(
    view: View, surface: pavement.Pavement, map: Index, boxes: Boxes, reach: float, sky_rows: int
) -> tuple[Float[Array, "rows columns"], UInt32[Array, "rows columns"]]:
    """Returns the nearness and the code of what each pixel sees, up to a depth of `reach`.

    Face f of box b has the code `FIRST_FACE + FACES × b + f`.

    Args:
        sky_rows: So many rows from the top are known to see no ground.
    """
    low = (1 << (FIRST_FACE + FACES * len(boxes.x) - 1).bit_length()) - 1
    sky = int(np.float32(1 / reach).view(np.int32)) & ~low | SKY
    ahead, nearness = view.ahead[sky_rows:], -view.up[sky_rows:] / view.z
    depth = 1 / jnp.maximum(nearness, 1 / reach)
    middle = (view.x + depth * ahead * view.cos, view.y + depth * ahead * view.sin)
    step = (-depth * view.sin, depth * view.cos)
    codes = cut(pavement.sample_codes(surface, map, middle, step, view.left)).astype(jnp.int32)
    keys = (_to_bits(nearness) & ~low)[:, None] | codes + 1
    keys = jnp.where((nearness > 1 / reach)[:, None], keys, sky)
    keys = jnp.pad(keys, [(sky_rows, 0), (0, 0)], constant_values=sky)

    items, spans = _describe_boxes(view, boxes), _find_rows(view, boxes, reach)
    rows = jnp.stack([view.ahead, view.up])
    keys = draw_nearest(partial(_cast_at_box, low), keys, items, spans, rows, view.left)
    nearness = lax.bitcast_convert_type(keys & ~low | (low + 1) // 2, jnp.float32)
    return jnp.where(keys == sky, 0, nearness), (keys & low).astype(jnp.uint32)


def _describe_boxes(view: View, boxes: Boxes) -> Float[Array, "boxes 12"]:
    """Returns what `_cast_at_box` needs of each box: its first code, and its three slabs."""
    along, across = into_frame(boxes.x - view.x, boxes.y - view.y, boxes.cos, boxes.sin)
    cos, sin = into_frame(boxes.cos, boxes.sin, view.cos, view.sin)
    above, half_height = (boxes.top + boxes.bottom) / 2 - view.z, (boxes.top - boxes.bottom) / 2

    def describe_slab(centre: Values, half: Values, *axis: Values) -> list[Values]:
        """Turns the axis towards the slab, and gives 1 / distance to each of its planes."""
        near, far = jnp.abs(centre) - half, jnp.abs(centre) + half
        near = jnp.where(near > 0, jnp.maximum(near, NEAREST), jnp.minimum(near, -NEAREST))
        return [*(jnp.where(centre < 0, -x, x) for x in axis), 1 / near, 1 / far]

    code = FIRST_FACE + FACES * jnp.arange(len(along), dtype=jnp.float32)
    ends = describe_slab(along, boxes.half_length, cos, sin)
    sides = describe_slab(across, boxes.half_width, -sin, cos)
    lids = describe_slab(above, half_height, jnp.ones_like(above))
    return jnp.stack([code, *ends, *sides, *lids], axis=1)


def _cast_at_box(low: int, box: Float[Array, " fields"], rows: Rows, left: Columns) -> Keys:
    """Returns the key of the face at which each ray enters a box, or 0 or less if it misses.

    It is the slab test: a ray must enter the last of the three slabs before it leaves the first.
    """
    code, ahead, up = box[0].astype(jnp.int32), rows[0][:, None], rows[1][:, None]
    rates = [box[n] * ahead + box[n + 1] * left[None] for n in (1, 5)] + [box[9] * up]
    enters, leaves = [], []
    for face, (rate, n) in enumerate(zip(rates, (3, 7, 10), strict=True)):
        # From between its planes, a ray has entered already, and may leave by either.
        near, far, is_inside = box[n], box[n + 1], box[n] < 0
        at_near = _to_bits(rate * near)
        enters.append(jnp.where(is_inside, _to_bits(ENDLESS), at_near) & ~low | code + face)
        leaves.append(jnp.maximum(_to_bits(rate * far), jnp.where(is_inside, at_near, 0)))
    key = reduce(jnp.minimum, enters)
    return jnp.where(key | low >= reduce(jnp.maximum, leaves), key, 0)


def _find_rows(view: View, boxes: Boxes, reach: float) -> Int[Array, "boxes 2"]:
    """Returns the rows from and to which each box may show. One around the camera does not."""
    height, (tilt_cos, tilt_sin) = len(view.ahead), view.pitch
    dx, dy, bottom, top = boxes.x - view.x, boxes.y - view.y, boxes.bottom, boxes.top
    ahead, left = into_frame(dx, dy, view.cos, view.sin)
    cos, sin = map(jnp.abs, into_frame(boxes.cos, boxes.sin, view.cos, view.sin))
    deep = boxes.half_length * cos + boxes.half_width * sin
    wide = boxes.half_length * sin + boxes.half_width * cos
    corners = [(ahead + x, z - view.z) for x in (-deep, deep) for z in (bottom, top)]
    depths, heights = zip(*(into_frame(*x, tilt_cos, tilt_sin) for x in corners), strict=True)
    slopes = [z / jnp.maximum(x, NEAREST) for x, z in zip(depths, heights, strict=True)]
    nearest, furthest = (reduce(pick, depths) for pick in (jnp.minimum, jnp.maximum))
    shown = boxes.shown & (furthest > 0) & (nearest < reach)
    shown &= jnp.abs(left) - wide <= furthest * view.left[0]
    along, across = map(jnp.abs, into_frame(dx, dy, boxes.cos, boxes.sin))
    is_around = (along <= boxes.half_length) & (across <= boxes.half_width)
    shown &= ~is_around | (view.z > top) | (view.z < bottom)

    def to_row(pick: Callable[[Array, Array], Array], whole: int) -> Values:
        row = (height - 1) / 2 - reduce(pick, slopes) / view.spacing
        return jnp.where(nearest > NEAREST, row, whole)

    first, last = jnp.ceil(to_row(jnp.maximum, 0)), jnp.floor(to_row(jnp.minimum, height))
    span = jnp.clip(jnp.stack([first, last + 1], axis=1), 0, height)
    return jnp.where(shown[:, None], span, 0).astype(jnp.int32)


def _to_bits(values: Array | float) -> Int[Array, "..."]:
    """Returns a float's bits. Positive floats sort as those do, and negative ones are negative."""
    return lax.bitcast_convert_type(jnp.asarray(values, jnp.float32), jnp.int32)
