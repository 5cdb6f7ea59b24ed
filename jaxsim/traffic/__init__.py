"""Everyone who is not an agent, and the rules by which they drive."""

from jaxsim.traffic.sources.rule_based import RuleBasedSource
from jaxsim.vehicles.state import Intent

__all__ = ["Intent", "RuleBasedSource"]
