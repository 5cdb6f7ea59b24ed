"""Array types and helpers shared by the device code. Internal."""

from jaxsim.arrays.checks import as_array, checked_key
from jaxsim.arrays.fusion import materialise
from jaxsim.arrays.hashing import mix, unit_interval
from jaxsim.arrays.named import NamedArrays, flatten
from jaxsim.arrays.plane import cos_sin, into_frame, wrap_angle
from jaxsim.arrays.select import cheapest, smallest, take, take_each, where_each
from jaxsim.arrays.types import Flag, Index, Scalar, Seed

__all__ = [
    "Flag",
    "Index",
    "NamedArrays",
    "Scalar",
    "Seed",
    "as_array",
    "cheapest",
    "checked_key",
    "cos_sin",
    "flatten",
    "into_frame",
    "materialise",
    "mix",
    "smallest",
    "take",
    "take_each",
    "unit_interval",
    "where_each",
    "wrap_angle",
]
