"""Finds the nearest of many items at each pixel, as a depth buffer does."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxsim.ops.fusion import cut
from jaxsim.ops.loops import while_loop
from jaxsim.ops.platforms import by_platform

STRIP = 6  # rows that a CPU draws of an item at a time

Keys = Int[Array, "rows columns"]  # the greater is the nearer
Rows = Float[Array, "row_fields rows"]
Columns = Float[Array, " columns"]
Shade = Callable[[Float[Array, " fields"], Rows, Columns], Keys]


def draw_nearest(
    shade: Shade,
    keys: Keys,
    items: Float[Array, "items fields"],
    spans: Int[Array, "items 2"],
    rows: Rows,
    columns: Columns,
) -> Keys:
    """Returns each pixel's greatest key, of those given and those of `shade(item, rows, columns)`.

    Args:
        shade: It must close over no traced array.
        spans: The first row that each item can cover, and the one after its last. A CPU draws only
            those. An item whose span is empty is not drawn at all.
    """
    count, height = len(items), len(keys)
    shown, strip = spans[:, 1] > spans[:, 0], min(STRIP, height)

    def draw_all() -> Keys:
        each = jax.vmap(shade, (0, None, None))(items, rows, columns)
        return jnp.maximum(keys, jnp.where(shown[:, None, None], each, 0).max(axis=0))

    # One image at a time, or each would take as long as the most crowded of the batch.
    @jax.custom_batching.sequential_vmap
    def draw_strips(
        keys: Keys, items: Array, spans: Array, following: Array, rows: Rows, columns: Columns
    ) -> Keys:
        def draw_strip(loop: tuple[Array, Array, Keys]) -> tuple[Array, Array, Keys]:
            item, done, keys = loop
            top = jnp.minimum(_read(spans, item)[0] + done, height - strip)
            new = shade(_read(items, item), _slice(rows, top, strip, 1), columns)
            keys = lax.dynamic_update_slice_in_dim(
                keys, jnp.maximum(_slice(keys, top, strip, 0), new), top, 0
            )
            is_whole = top + strip >= _read(spans, item)[1]
            after = jnp.where(is_whole, _read(following, item + 1), item)
            return after, jnp.where(is_whole, 0, done + strip), keys

        start = (following[0], jnp.int32(0), keys)
        return while_loop(lambda loop: loop[0] < count, draw_strip, start)[2]

    def draw_those_shown() -> Keys:
        own = jnp.append(jnp.where(shown, jnp.arange(count, dtype=jnp.int32), count), count)
        following = lax.cummin(own, reverse=True)
        return draw_strips(*cut((keys, items, spans, following, rows, columns)))

    return by_platform(plain=draw_all, cpu=draw_those_shown)


def _read(table: Array, row: Array) -> Array:
    return lax.dynamic_index_in_dim(table, row, keepdims=False, allow_negative_indices=False)


def _slice(array: Array, start: Array, size: int, axis: int) -> Array:
    return lax.dynamic_slice_in_dim(array, start, size, axis, allow_negative_indices=False)
