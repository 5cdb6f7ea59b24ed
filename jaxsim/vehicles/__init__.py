"""Vehicle state, dynamics, controllers and collisions."""

from jaxsim.vehicles.state import Control, Vehicles

__all__ = ["Control", "Vehicles"]
