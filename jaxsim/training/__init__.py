"""Batches, networks, PPO and cloning, run folders, evaluation and export."""

from jaxsim.training.evaluation import evaluate
from jaxsim.training.onnx_export import export_onnx
from jaxsim.training.policy import Policy, load_policy
from jaxsim.training.policy_envs import load_env
from jaxsim.training.programs import make_train
from jaxsim.training.recipe import Recipe, load_recipe
from jaxsim.training.runs import train
from jaxsim.training.sample_batch import SampleBatch
from jaxsim.training.watching import record, record_failures

__all__ = [
    "Policy",
    "Recipe",
    "SampleBatch",
    "evaluate",
    "export_onnx",
    "load_env",
    "load_policy",
    "load_recipe",
    "make_train",
    "record",
    "record_failures",
    "train",
]
