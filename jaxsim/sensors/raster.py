"""Draws boxes on a grid of pixels.

A box covers one span of columns in each row, and a row is a few words with one bit for each pixel.
So a box costs a few operations for each row, and none for each pixel.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, UInt32

from jaxsim.ops import materialise, union
from jaxsim.ops.pixels import ROUNDED_ZERO, ROUNDER

WORD = 32
VECTOR = 8  # rows are padded to whole SIMD vectors
LEAST_SLOPE = 1e-4  # keeps a box that lies along the grid from dividing by zero

Bits = UInt32[Array, "words rows"]
Size = tuple[int, int]


class Boxes(NamedTuple):
    """Holds boxes, measured in pixels. Whole rows and columns are the centres of pixels."""

    row: Float[Array, " boxes"]
    column: Float[Array, " boxes"]
    down: Float[Array, " boxes"]  # the unit vector along its length
    right: Float[Array, " boxes"]
    length: Float[Array, " boxes"]
    width: Float[Array, " boxes"]


def make_strokes(
    row: Float[Array, " points"], column: Float[Array, " points"], width: float
) -> Boxes:
    """Returns a line through the points as boxes, each a little long to close the joints."""
    down, right = row[1:] - row[:-1], column[1:] - column[:-1]
    length = jnp.sqrt(down**2 + right**2)
    middle = row[:-1] + down / 2, column[:-1] + right / 2
    along = jnp.where(length > 0, down / length, 1), jnp.where(length > 0, right / length, 0)
    return Boxes(*middle, *along, length + width / 2, jnp.full_like(length, width))


def draw(boxes: Boxes, shown: Bool[Array, " boxes"], size: Size, at_once: int = 4) -> Bits:
    """Returns the pixels whose centre is in a shown box. A CPU draws `at_once` at a time."""
    shape = (-(-size[1] // WORD), -(-size[0] // VECTOR) * VECTOR)
    shown = materialise(shown & _is_in_view(boxes, size))
    return union(partial(_fill_box, shape=shape), _find_strips(boxes), shown, at_once)


def unpack(bits: Bits, size: Size) -> Bool[Array, "height width"]:
    """Returns the bits as a grid with one bool for each pixel."""
    flags = bits.T[: size[0], :, None] >> jnp.arange(WORD, dtype=jnp.uint32)[None, None] & 1 == 1
    return flags.reshape(size[0], -1)[:, : size[1]]


def _is_in_view(boxes: Boxes, size: Size) -> Bool[Array, " boxes"]:
    down, right = jnp.abs(boxes.down), jnp.abs(boxes.right)
    tall = down * boxes.length + right * boxes.width
    wide = right * boxes.length + down * boxes.width
    meets_a_row = jnp.abs(2 * boxes.row + 1 - size[0]) < size[0] + tall
    return meets_a_row & (jnp.abs(2 * boxes.column + 1 - size[1]) < size[1] + wide)


def _find_strips(boxes: Boxes) -> Float[Array, "boxes 7"]:
    """Returns each box's row, and the slope, start and stop in that row of its two strips.

    A box is where two strips overlap: one between its ends, and one between its sides.
    """
    down, right = (
        jnp.where(jnp.abs(x) < LEAST_SLOPE, LEAST_SLOPE, x) for x in (boxes.down, boxes.right)
    )
    middle = boxes.column + 0.5  # so that rounding finds the first centre beyond an edge
    ends, sides = boxes.length / 2 / jnp.abs(right), boxes.width / 2 / jnp.abs(down)
    strips = [-down / right, middle - ends, middle + ends]
    strips += [right / down, middle - sides, middle + sides]
    return jnp.stack([boxes.row, *strips], axis=1)


def _fill_box(edges: Float[Array, "7"], shape: tuple[int, ...]) -> Bits:
    down = jnp.arange(shape[1], dtype=jnp.float32)[None] - edges[0]
    first = ROUNDED_ZERO + WORD * jnp.arange(shape[0], dtype=jnp.int32)[:, None]

    def column(slope: int, at: int) -> Int[Array, "1 rows"]:
        return jax.lax.bitcast_convert_type(edges[slope] * down + edges[at] + ROUNDER, jnp.int32)

    def from_column(column: Int[Array, "1 rows"]) -> Bits:
        return jnp.uint32(0xFFFFFFFF) << (jnp.maximum(column, first) - first).astype(jnp.uint32)

    start, stop = jnp.maximum(column(1, 2), column(4, 5)), jnp.minimum(column(1, 3), column(4, 6))
    return from_column(start) & ~from_column(stop)
