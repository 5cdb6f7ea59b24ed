"""Array types and helpers shared by the device code. Internal."""

from jaxsim.arrays.checks import as_array, checked_key, seeded_key, whole_number
from jaxsim.arrays.entities import EntitySet, EntitySpec
from jaxsim.arrays.fusion import cut, materialise, rolled
from jaxsim.arrays.gather import take, take_each
from jaxsim.arrays.hashing import mix, unit_interval
from jaxsim.arrays.named import NamedArrays, flatten
from jaxsim.arrays.plane import cos_sin, into_frame, towards_zero, wrap_angle
from jaxsim.arrays.select import (
    cheapest,
    each,
    first_true,
    joined,
    lowest,
    minimum,
    none_of,
    places,
    rows,
    smallest,
    where_each,
)
from jaxsim.arrays.sparse import where_needed
from jaxsim.arrays.stages import stage
from jaxsim.arrays.types import Flag, Flags, Index, Indices, Scalar, Seed, Values

__all__ = [
    "EntitySet",
    "EntitySpec",
    "Flag",
    "Flags",
    "Index",
    "Indices",
    "NamedArrays",
    "Scalar",
    "Seed",
    "Values",
    "as_array",
    "cheapest",
    "checked_key",
    "cos_sin",
    "cut",
    "each",
    "first_true",
    "flatten",
    "into_frame",
    "joined",
    "lowest",
    "materialise",
    "minimum",
    "mix",
    "none_of",
    "places",
    "rolled",
    "rows",
    "seeded_key",
    "smallest",
    "stage",
    "take",
    "take_each",
    "towards_zero",
    "unit_interval",
    "where_each",
    "where_needed",
    "whole_number",
    "wrap_angle",
]
