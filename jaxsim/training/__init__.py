"""PPO, policies and evaluation."""

from jaxsim.training.evaluation import evaluate
from jaxsim.training.policy import Policy, load_policy
from jaxsim.training.recipe import Recipe, load_recipe
from jaxsim.training.runs import train

__all__ = ["Policy", "Recipe", "evaluate", "load_policy", "load_recipe", "train"]
