"""Angles and frames. No matrix product is used, because GPUs and TPUs lower its precision."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxsim.ops.fusion import materialise

Values = Float[Array, "*#n"]


def wrap_angle(angle: Values) -> Values:
    """Returns the same angle in [-π, π]."""
    return jnp.clip(angle - 2 * jnp.pi * jnp.floor(angle / (2 * jnp.pi) + 0.5), -jnp.pi, jnp.pi)


@jax.jit  # traced once, however often it is used
def cos_sin(angle: Values) -> tuple[Values, Values]:
    """Returns the cosine and sine, to 4e-7 up to 2π. Unlike `jnp.sin`, it vectorises on a CPU."""
    half_turns = jnp.floor(angle / jnp.pi + 0.5)
    x = angle - half_turns * jnp.pi
    cos, sin = jnp.ones_like(x), jnp.ones_like(x)
    for n in range(12, 0, -2):  # Taylor's series in Horner's form
        cos = 1 - cos * (x * x) * (1 / (n * (n - 1)))
        sin = 1 - sin * (x * x) * (1 / (n * (n + 1)))
    sign = 1 - 2 * (half_turns - 2 * jnp.floor(half_turns / 2))
    return materialise((sign * cos, sign * sin * x))


def into_frame(dx: Values, dy: Values, cos: Values, sin: Values) -> tuple[Values, Values]:
    """Returns the parts (ahead, left) of a vector, for someone who faces (cos, sin)."""
    return dx * cos + dy * sin, dy * cos - dx * sin


def shrink(value: Values, amount: Values) -> Values:
    """Moves `value` towards zero by `amount`, and no further than zero."""
    return value - jnp.clip(value, -amount, amount)
