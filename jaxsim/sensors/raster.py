"""Draws boxes on a grid of pixels.

A box covers one span of columns in each row, and a row is a few words with one bit for each pixel.
So a box costs a few operations for each row, and none for each pixel.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, UInt32

from jaxsim.arrays import Index, cut, take

WORD = 32
AT_ONCE = 4  # boxes in one turn of the loop
LEAST_SLOPE = 1e-4  # keeps a box that lies along the grid from dividing by zero

Bits = UInt32[Array, "words height"]
Size = tuple[int, int]


class Boxes(NamedTuple):
    """In pixels. Whole rows and columns are the centres of pixels."""

    row: Float[Array, " boxes"]
    column: Float[Array, " boxes"]
    down: Float[Array, " boxes"]  # the unit vector along its length
    right: Float[Array, " boxes"]
    length: Float[Array, " boxes"]
    width: Float[Array, " boxes"]


def strokes(row: Float[Array, " points"], column: Float[Array, " points"], width: float) -> Boxes:
    """A line through the points. Each piece is a little longer, which closes the joints."""
    down, right = row[1:] - row[:-1], column[1:] - column[:-1]
    length = jnp.sqrt(down**2 + right**2)
    middle = row[:-1] + down / 2, column[:-1] + right / 2
    along = jnp.where(length > 0, down / length, 1), jnp.where(length > 0, right / length, 0)
    return Boxes(*middle, *along, length + width / 2, jnp.full_like(length, width))


def drawn(boxes: Boxes, shown: Bool[Array, " boxes"], size: Size) -> Bits:
    """The pixels whose centre is in a shown box. The loop runs until all in view are drawn."""
    shown &= _in_view(boxes, size)
    edges = cut(jnp.stack(_edges(boxes), axis=1))
    count, at_once = len(shown), min(AT_ONCE, len(shown))
    index = jnp.arange(count, dtype=jnp.int32)
    order = cut(jnp.where(shown, index, count))

    def turn(loop: tuple[Index, Bits]) -> tuple[Index, Bits]:
        box, bits = loop
        for _ in range(at_once):
            bits |= _spans(cut(take(edges, box)), box < count, size)
            box = jnp.where(order > box, order, count).min()
        return box, bits

    blank = jnp.zeros((-(-size[1] // WORD), size[0]), jnp.uint32)
    return jax.lax.while_loop(lambda loop: loop[0] < count, turn, (order.min(), blank))[1]


def unpacked(bits: Bits, size: Size) -> Bool[Array, "height width"]:
    flags = bits.T[:, :, None] >> jnp.arange(WORD, dtype=jnp.uint32)[None, None] & 1 == 1
    return flags.reshape(size[0], -1)[:, : size[1]]


def _in_view(boxes: Boxes, size: Size) -> Bool[Array, " boxes"]:
    down, right = jnp.abs(boxes.down), jnp.abs(boxes.right)
    tall, wide = (
        down * boxes.length + right * boxes.width,
        right * boxes.length + down * boxes.width,
    )
    return (jnp.abs(2 * boxes.row + 1 - size[0]) < size[0] + tall) & (
        jnp.abs(2 * boxes.column + 1 - size[1]) < size[1] + wide
    )


def _edges(boxes: Boxes) -> list[Float[Array, " boxes"]]:
    """A box is where two strips overlap. Each has a slope, and half its extent along a row."""
    down, right = (
        jnp.where(jnp.abs(x) < LEAST_SLOPE, LEAST_SLOPE, x) for x in (boxes.down, boxes.right)
    )
    ends = [-down / right, boxes.length / 2 / jnp.abs(right)]
    sides = [right / down, boxes.width / 2 / jnp.abs(down)]
    return [boxes.row, boxes.column, *ends, *sides]


def _spans(edges: Float[Array, "6"], shown: Array, size: Size) -> Bits:
    row, column, slope, half, other_slope, other_half = edges
    down = jnp.arange(size[0], dtype=jnp.float32) - row
    start = column + jnp.maximum(down * slope - half, down * other_slope - other_half)
    stop = column + jnp.minimum(down * slope + half, down * other_slope + other_half)
    first = jnp.arange(0, size[1], WORD, dtype=jnp.float32)[:, None]

    def from_column(column: Float[Array, " height"]) -> Bits:
        shift = jnp.clip(jnp.ceil(column[None] - first), 0, WORD).astype(jnp.int32)
        return jnp.uint32(0xFFFFFFFF) << shift.astype(jnp.uint32)

    return jnp.where(shown, from_column(start) & ~from_column(stop), 0)
