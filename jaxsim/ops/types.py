"""Short names for a pytree, an array with no axes, and one with a value for each vehicle."""

from typing import TypeVar

from jaxtyping import Array, Bool, Float, Int, UInt32

Tree = TypeVar("Tree")

Scalar = Float[Array, ""]
Index = Int[Array, ""]
Flag = Bool[Array, ""]
Seed = UInt32[Array, ""]

Values = Float[Array, "*vehicles"]
Indices = Int[Array, "*vehicles"]
Flags = Bool[Array, "*vehicles"]
