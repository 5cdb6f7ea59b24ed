"""Rule-based drivers."""

from jaxsim.traffic.autopilot import Intent

__all__ = ["Intent"]
