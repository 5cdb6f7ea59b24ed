"""Array helpers and ops. It is the only code that differs by platform or by jax version."""

# ruff: noqa: F401 (an `__all__` would make these names public)

from jaxsim.ops.checks import as_array, checked_key, checking_shapes, seeded_key, whole_number
from jaxsim.ops.entities import EntitySet, EntitySpec
from jaxsim.ops.fusion import cut, finish, materialise, rolled
from jaxsim.ops.gather import take, take_each
from jaxsim.ops.hashing import mix, unit_interval
from jaxsim.ops.loops import (
    find_enough,
    repeat,
    short_scan,
    take_turns,
    union,
    where_needed,
    while_loop,
)
from jaxsim.ops.named import NamedArrays, flatten
from jaxsim.ops.pairs import Circles, collide, nearest
from jaxsim.ops.plane import cos_sin, into_frame, towards_zero, wrap_angle
from jaxsim.ops.platforms import by_crowding, use_forms
from jaxsim.ops.select import (
    cheapest,
    choose,
    each,
    first_true,
    hand_out,
    in_blocks,
    is_odd,
    join_rows,
    least_and_flags,
    lowest,
    map_elements,
    minimum,
    none_of,
    places,
    slice_rows,
    smallest,
    where_each,
    with_first_rows,
)
from jaxsim.ops.stages import stage
from jaxsim.ops.types import Flag, Flags, Index, Indices, Scalar, Seed, Values
from jaxsim.ops.varying import vary_alike
