"""Array types and helpers shared by the device code. Internal."""

from jaxsim._arrays.checks import as_array, checked_key, seeded_key, whole_number
from jaxsim._arrays.entities import EntitySet, EntitySpec
from jaxsim._arrays.fusion import cut, materialise, rolled
from jaxsim._arrays.gather import take, take_each
from jaxsim._arrays.hashing import mix, unit_interval
from jaxsim._arrays.named import NamedArrays, flatten
from jaxsim._arrays.plane import cos_sin, into_frame, towards_zero, wrap_angle
from jaxsim._arrays.select import (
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
from jaxsim._arrays.sparse import where_needed
from jaxsim._arrays.stages import stage
from jaxsim._arrays.types import Flag, Flags, Index, Indices, Scalar, Seed, Values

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
