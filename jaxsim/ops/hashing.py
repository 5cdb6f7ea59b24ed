"""Many random numbers from one seed, far cheaper than a PRNG key for each."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Integer, UInt32


@jax.jit  # traced once, however often it is used
def mix(seed: UInt32[Array, "*#n"], salt: Integer[Array, "*#n"] | int) -> UInt32[Array, "*n"]:
    """Returns well-mixed bits from a seed and a number, by MurmurHash3's finaliser."""
    bits = seed + jnp.asarray(salt).astype(jnp.uint32) * jnp.uint32(0x9E3779B9)
    bits = (bits ^ (bits >> 16)) * jnp.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * jnp.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)


def draw_between(
    bounds: Float[Array, "2"] | tuple[float, float], bits: UInt32[Array, "*n"]
) -> Float[Array, "*n"]:
    """Turns random bits into numbers that are spread evenly between two bounds."""
    if isinstance(bounds, tuple) and bounds[0] == bounds[1]:  # a constant, for XLA to fold
        return jnp.full(bits.shape, bounds[0], jnp.float32)
    return bounds[0] + (bounds[1] - bounds[0]) * to_uniform(bits)


def to_uniform(bits: UInt32[Array, "*n"]) -> Float[Array, "*n"]:
    """Turns random bits into a float that is uniform in [0, 1)."""
    return (bits >> 8).astype(jnp.int32).astype(jnp.float32) * 2.0**-24
