"""Batches, networks, learners, run folders, evaluation, safety tests and export."""

from jaxsim.policies.policy import Policy, load_policy
from jaxsim.training.algorithms.base import Algorithm, Experience
from jaxsim.training.algorithms.loop import make_train
from jaxsim.training.algorithms.train_state import TrainState
from jaxsim.training.evaluation.realism import measure_realism
from jaxsim.training.evaluation.scoring import evaluate, evaluate_scenes
from jaxsim.training.evaluation.watching import record, record_failures
from jaxsim.training.export import export_onnx
from jaxsim.training.export.submission import export_submission
from jaxsim.training.recipe import Recipe, load_env, load_recipe
from jaxsim.training.replay_buffer import ReplayBuffer
from jaxsim.training.run.trainer import train
from jaxsim.training.safety.falsifying import falsify
from jaxsim.training.safety.report import Report
from jaxsim.training.safety.sweeping import sweep, sweep_suite
from jaxsim.training.sample_batch import SampleBatch

__all__ = [
    "Algorithm",
    "Experience",
    "Policy",
    "Recipe",
    "ReplayBuffer",
    "Report",
    "SampleBatch",
    "TrainState",
    "evaluate",
    "evaluate_scenes",
    "export_onnx",
    "export_submission",
    "falsify",
    "load_env",
    "load_policy",
    "load_recipe",
    "make_train",
    "measure_realism",
    "record",
    "record_failures",
    "sweep",
    "sweep_suite",
    "train",
]
