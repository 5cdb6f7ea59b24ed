"""How pieces of road are stored. Reading them is most of their cost, so numbers share words."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int

LANE, JUNCTION_LANE, ROAD_EDGE = 1, 2, 3  # the kinds; 0 is left for padding
STEPS = (1 << 15) - 1  # in half a word, either side of zero
DIRECTION, WIDTH, SPEED = 1 / STEPS, 0.002, 0.01  # the size of a step

Words = Int[Array, " pieces"]


class PackedPieces(struct.PyTreeNode):
    """Straight pieces of lanes and road edges, with most numbers stored two to a word."""

    x: Float[Array, " pieces"]  # of its middle
    y: Float[Array, " pieces"]
    direction: Words  # cosine and sine
    size: Words  # length, in steps of 1 / `STEPS` of the longest, and width
    rules: Words  # speed limit and kind
    id: Words


def pack(high: np.ndarray, low: np.ndarray, high_step: float, low_step: float) -> Any:
    """Packs two numbers into each word, each rounded to a whole number of its steps."""
    high, low = (
        np.rint(steps).clip(-STEPS, STEPS).astype(np.int32)
        for steps in (high / high_step, low / low_step)
    )
    return high << 16 | low & 0xFFFF


def unpack_high(words: Words, step: float) -> Float[Array, " pieces"]:
    """Returns the number that `pack` put in the high half of each word."""
    return (words >> 16).astype(jnp.float32) * step


def unpack_low(words: Words, step: float) -> Float[Array, " pieces"]:
    """Returns the number that `pack` put in the low half of each word."""
    return unpack_high(words << 16, step)
