"""Short names for arrays with no axes."""

from jaxtyping import Array, Bool, Float, Int, UInt32

Scalar = Float[Array, ""]
Index = Int[Array, ""]
Flag = Bool[Array, ""]
Seed = UInt32[Array, ""]
