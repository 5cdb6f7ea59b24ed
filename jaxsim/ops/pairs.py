"""The ops that look at pairs of vehicles: which of them touch, and which are nearest."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int

from jaxsim.ops import blocks
from jaxsim.ops.fusion import cut, materialise
from jaxsim.ops.gather import take, take_each
from jaxsim.ops.loops import while_loop
from jaxsim.ops.platforms import MOST_PAIRED, by_crowding, by_platform
from jaxsim.ops.select import LARGEST, find_smallest, make_mask, minimum, slice_rows, to_sort_keys
from jaxsim.ops.types import Flags, Index, Indices, Scalar, Values

Places = tuple[Int[Array, " count"], Bool[Array, " count"]]  # rows, and which of them were found


class Circles(NamedTuple):
    """The bounding circle of each body. Two bodies can touch only where their circles meet."""

    x: Values
    y: Values
    radius: Values
    level: Indices
    row: Indices  # -1 for a body that is not there


def collide(
    circles: Circles,
    bodies: Any,
    first: int,
    touch: Callable[[Any, Any], Flags],
    are_apart: Callable[[Indices, Indices], Flags],
) -> Flags:
    """Says which of the `first` few bodies touch another.

    Args:
        circles: The circle around each body.
        bodies: A pytree of `[bodies]` arrays, which is what `touch` is given.
        first: How many of the bodies to answer for.
        touch: The exact test, for bodies in two pytrees that broadcast against each other.
        are_apart: Says whether bodies on two levels pass over one another.
    """
    count, (own_circles, own) = len(circles.x), slice_rows((circles, bodies), 0, first)

    def meet(one: Circles, others: Circles) -> Flags:
        apart = (one.x - others.x) ** 2 + (one.y - others.y) ** 2
        near = (apart <= (one.radius + others.radius) ** 2) & (one.row != others.row)
        return near & (one.row >= 0) & (others.row >= 0) & ~are_apart(one.level, others.level)

    def every_pair() -> Flags:
        def hits_any(circle: Circles, body: Any) -> Flags:
            return (meet(circle, circles) & touch(body, bodies)).any()

        return jax.vmap(hits_any)(own_circles, own)

    def candidates_in_turn() -> Flags:
        """Tests one candidate of each body at a time: another whose circle meets its own."""
        next_candidate = _make_search(circles, first, meet)

        def test_next(loop: tuple[Indices, Flags]) -> tuple[Indices, Flags]:
            other, hit = loop
            theirs = cut(jax.tree.map(lambda x: take(x, other), bodies))
            hit = materialise(hit | (other < count) & touch(own, theirs))
            return jnp.where(hit, LARGEST, next_candidate(other)), hit

        loop = (next_candidate(jnp.full(first, -1, jnp.int32)), jnp.zeros(first, bool))
        return while_loop(lambda loop: loop[0].min() < count, test_next, loop)[1]

    if count > MOST_PAIRED and blocks.is_crowd(count, first):
        return candidates_in_turn()
    return by_platform(plain=every_pair, cpu=candidates_in_turn)


def find_nearest(
    everyone: Any,
    x: Scalar,
    y: Scalar,
    measure: Callable[[Any, Indices], tuple[Values, Flags]],
    count: int,
    radius: float,
    searches: int,
) -> Places:
    """Returns the rows of the `count` nearest to (x, y), nearest first, and which were found.

    Args:
        everyone: A pytree of `[vehicles]` arrays, with the fields `x`, `y` and `present`.
        x: The x of the place to search from.
        y: The y of that place.
        measure: Given some of everyone and their rows, returns their squared distances and
            which of them may be chosen. It must rule out all that are beyond `radius`.
        count: How many to find.
        radius: The farthest that one can be.
        searches: How many such searches a step makes among them, which share one index.
    """
    total = len(everyone.x)

    def among_all() -> Places:
        return find_smallest(*measure(everyone, jnp.arange(total, dtype=jnp.int32)), count)

    def by_blocks() -> Places:
        grid = blocks.Blocks.build(everyone.x, everyone.y, everyone.present)
        arranged, low_bits = grid.arrange(lax.stop_gradient(everyone)), make_mask(total)

        def keys_in(block: Index) -> Array:
            row = take(grid.rows, block)
            squared, seen = measure(take_each(arranged, block), row)
            return jnp.where(seen, to_sort_keys(squared, row, total), LARGEST)

        def reach(found: Array) -> Array:
            farthest = lax.bitcast_convert_type(found[-1] | low_bits, jnp.float32)
            return jnp.where(found[-1] < LARGEST, farthest, radius**2)

        found = grid.find_keys(x, y, keys_in, count, reach)
        return found & low_bits, found < LARGEST

    return by_crowding(total, blocks.is_crowd(total, searches), paired=among_all, indexed=by_blocks)


def _make_search(
    circles: Circles, first: int, meet: Callable[[Circles, Circles], Flags]
) -> Callable[[Indices], Indices]:
    """Returns a function that finds the next candidate of each of the `first` few bodies.

    That is the lowest row, above a given one, whose circle meets the body's own.
    """
    own = slice_rows(circles, 0, first)

    def met(one: Circles, others: Circles) -> Indices:
        return jnp.where(meet(one, others), others.row, LARGEST)

    def above(found: Indices, last: Index) -> Indices:
        return jnp.where(found > last, found, LARGEST)

    if not blocks.is_crowd(len(circles.x), first):
        all_met = materialise(jax.vmap(met, (0, None))(own, circles))
        return lambda last: minimum(jax.vmap(above)(all_met, last))

    index = blocks.Blocks.build(circles.x, circles.y, circles.row >= 0)
    arranged = index.arrange(circles)._replace(row=index.rows)
    widest = jnp.where((circles.row >= 0) & ~jnp.isnan(circles.radius), circles.radius, 0).max()

    def search(one: Circles, last: Index) -> Index:
        def keys_in(block: Index) -> Indices:
            return above(met(one, take_each(arranged, block)), last)

        reach = jnp.where((one.row >= 0) & (last < LARGEST), (one.radius + widest) ** 2, -1)
        return index.find_keys(one.x, one.y, keys_in, 1, lambda _: reach)[0]

    return partial(jax.vmap(search), own)
