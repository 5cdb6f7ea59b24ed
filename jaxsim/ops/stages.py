"""Names the parts of a step, so that a profile can say what each costs."""

import re
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

import jax

STAGES = ("control", "dynamics", "lookup", "traffic", "collisions", "events", "sensors", "reset")
TRAINING_STAGES = ("acting", "learning")  # the networks in a rollout, and the work after it
Function = TypeVar("Function", bound=Callable[..., Any])


class Stage(Protocol):
    """The type of what `stage` returns, which is both a decorator and a context."""

    def __call__(self, function: Function, /) -> Function: ...

    def __enter__(self) -> None: ...

    def __exit__(self, *fault: Any) -> Any: ...


def stage(name: str) -> Stage:
    """Labels a function or a `with` block as a stage. Of nested ones, the innermost wins."""
    assert name in STAGES + TRAINING_STAGES
    return jax.named_scope(f"stage:{name}")


def parse_stage(operation: str) -> str | None:
    """Returns the stage of an operation, if it has one, from its name in a compiled program."""
    return next(reversed(re.findall(r"stage:(\w+)", operation)), None)
