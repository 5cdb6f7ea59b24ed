"""Turns codes and masks into the pixels of a camera image."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, UInt8, UInt32

from jaxsim.ops.fusion import cut
from jaxsim.ops.gather import take
from jaxsim.ops.platforms import by_platform

RAISED = np.uint32(1 << 24)  # a flag in a colour's spare byte; the other bytes are its channels
LUMA = (0.299, 0.587, 0.114)  # ITU-R BT.601
# Adding this rounds a float to a whole number, held in its low bits. On a CPU, converting to an
# integer costs more than all the rest of drawing.
ROUNDER = np.float32(3 << 22)
ROUNDED_ZERO = int(ROUNDER.view(np.int32))

Layer = tuple[Bool[Array, "height width"], np.uint32]  # the pixels that it covers, and their colour
Image = UInt8[Array, "height width channels"]


def round_down(values: Float[Array, "*n"]) -> Int[Array, "*n"]:
    """Returns the whole number below each float within ±2²². Of a whole one, it may be either."""
    return (
        lax.bitcast_convert_type(jnp.minimum(values - 0.5, 2**22) + ROUNDER, jnp.int32)
        - ROUNDED_ZERO
    )


def paint(
    palette: UInt32[Array, " codes"],
    codes: UInt32[Array, "height width"],
    layers: Sequence[Layer],
    channels: int,
) -> Image:
    """Gives each pixel the colour of its code, and paints the layers over that in order.

    Only a colour that is `RAISED` covers another that is.
    """

    def cover(
        image: Array, where: Array, colour: np.uint32, value: np.ndarray | np.uint32
    ) -> Array:
        return jnp.where(where if colour & RAISED else where & (image < RAISED), value, image)

    def by_channels() -> Image:
        """Writes the image in one kernel, which stores nothing else."""
        channel = np.arange(channels, dtype=np.uint32)[None, None]
        table = palette[:, None] >> 8 * channel[0] & 255 | palette[:, None] & RAISED
        image = take(table, (codes[..., None], channel))
        for where, colour in layers:
            value = colour >> 8 * channel & 255 | colour & RAISED
            image = cover(image, where[..., None], colour, value)
        return image.astype(jnp.uint8)

    def by_words() -> Image:
        """Keeps each colour in one word until the end, since writes by channel are strided."""
        image = cut(take(palette, codes))
        for where, colour in layers:
            image = cover(image, where, colour, colour)
        return lax.bitcast_convert_type(cut(image), jnp.uint8)[:, :, :channels]

    return by_platform(plain=by_channels, cpu=by_words)
