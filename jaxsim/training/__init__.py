"""Batches, networks, PPO and cloning, run folders, and evaluation."""

from jaxsim.training.evaluation import evaluate
from jaxsim.training.policy import Policy, load_policy
from jaxsim.training.programs import make_train
from jaxsim.training.recipe import Recipe, load_recipe
from jaxsim.training.runs import train
from jaxsim.training.sample_batch import SampleBatch

__all__ = [
    "Policy",
    "Recipe",
    "SampleBatch",
    "evaluate",
    "load_policy",
    "load_recipe",
    "make_train",
    "train",
]
