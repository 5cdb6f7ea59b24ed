"""Sorting, for the spatial indexes of a world with many vehicles."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Num

from jaxsim.ops.gather import take
from jaxsim.ops.platforms import by_platform
from jaxsim.ops.types import Indices


def argsort(
    keys: Num[Array, " n"], within: Indices | None = None, *, bits: int = 32, roughly: bool = False
) -> Indices:
    """Returns the positions that sort `keys`. Ties keep the order of `within`, or else their own.

    Keys are floats, or whole numbers below `2**bits`. `roughly` ignores their last bits.
    """
    place, place_bits = jnp.arange(len(keys), dtype=jnp.int32), (len(keys) - 1).bit_length()
    if jnp.issubdtype(keys.dtype, jnp.floating):
        whole = lax.bitcast_convert_type(lax.stop_gradient(keys), jnp.int32)
        keys = whole ^ (whole >> 31 | jnp.int32(-(2**31)))  # unsigned, it sorts as the float does
    start, digit_bits = place if within is None else within, 31 - place_bits
    ignored = max(bits - digit_bits, 0) if roughly else 0

    def in_one_pass() -> Indices:
        unsigned = lax.bitcast_convert_type(take(keys, start), jnp.uint32) >> ignored
        return lax.sort((unsigned, start), num_keys=1)[1]

    def by_digits() -> Indices:
        """Radix-sorts, since XLA's CPU sorts single integers far faster than pairs."""
        order = start
        for shift in range(ignored, bits, digit_bits):
            digit = lax.shift_right_logical(take(keys, order), jnp.int32(shift))
            packed = lax.sort(
                (digit & (1 << digit_bits) - 1) << place_bits | place, is_stable=False
            )
            order = take(order, packed & (1 << place_bits) - 1)
        return order

    return by_platform(plain=in_one_pass, cpu=by_digits)


def find_spans(in_order: Indices, kinds: int) -> tuple[Indices, Indices]:
    """Returns where each number below `kinds` starts and ends in a sorted array; 0, 0 if absent."""
    place, nowhere = jnp.arange(len(in_order), dtype=jnp.int32), jnp.zeros(kinds, jnp.int32)
    starts = jnp.diff(in_order, prepend=jnp.int32(-1)) != 0
    first = nowhere.at[jnp.where(starts, in_order, kinds)].set(place, mode="drop")
    return first, nowhere.at[in_order].max(place + 1, mode="drop")
