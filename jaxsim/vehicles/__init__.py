"""Vehicle state, dynamics, controllers and collisions."""

from jaxsim.vehicles.state import KINDS, Control, Vehicles

__all__ = ["KINDS", "Control", "Vehicles"]
