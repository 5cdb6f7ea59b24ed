"""Turns what users pass into arrays, or says why it cannot."""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from jaxsim.errors import InputError


def as_array(
    name: str, value: Any, dtype: Any = None, shape: tuple[int, ...] | None = None
) -> Array:
    """Returns `value` as `dtype`, broadcast to `shape`. It refuses floats for an integer dtype."""
    try:
        array = jnp.asarray(value)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{name} must be numbers, not {value!r:.60}") from None
    if jnp.issubdtype(array.dtype, jnp.complexfloating):
        raise InputError(f"{name} must be real numbers, not {array.dtype}")
    if dtype is not None:
        if jnp.issubdtype(dtype, jnp.integer) and not jnp.issubdtype(array.dtype, jnp.integer):
            raise InputError(f"{name} must be whole numbers, not {array.dtype}")
        array = array.astype(dtype)
    if shape is None:
        return array
    try:
        return jnp.broadcast_to(array, shape)
    except ValueError:
        wanted = f"fit the shape {shape}" if shape else "be one number (jax.vmap handles more)"
        raise InputError(f"{name} has shape {array.shape}, but must {wanted}") from None


def check_key(key: Any) -> PRNGKeyArray:
    """Returns `key` if it is one PRNG key, typed or raw, and otherwise raises an `InputError`."""
    dtype, shape = getattr(key, "dtype", None), getattr(key, "shape", None)
    is_typed = dtype is not None and jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key)
    if not (shape == () if is_typed else dtype == jnp.uint32 and shape in ((2,), (4,))):
        raise InputError("the key must be one PRNG key, such as jax.random.key(0)")
    return key


def make_key(seed: Any) -> PRNGKeyArray:
    """Returns the key for a seed below 2³². JAX would wrap a larger one, and repeat another run."""
    return jax.random.key(check_int("seed", seed, 0, 2**32 - 1))


def check_int(name: str, value: Any, least: int = 1, most: int = 2**31 - 1) -> int:
    """Returns `value` as an int, or raises an `InputError` unless it is a whole number in range."""
    is_whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not is_whole or not least <= int(value) <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}")
    return int(value)


@contextmanager
def checking_shapes(what: str) -> Iterator[Any]:
    """Yields `chex` for its assertions, and turns one that fails into an error about `what`."""
    import chex  # it is slow to import, and only needed once something is traced

    try:
        yield chex
    except AssertionError as error:
        raise InputError(f"{what}: {str(error).partition('failed: ')[2]:.400}") from None
