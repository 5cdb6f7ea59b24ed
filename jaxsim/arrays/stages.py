"""Names the parts of a step, so that a profile can say what each costs."""

import re
from typing import Any

import jax

STAGES = ("control", "dynamics", "lookup", "traffic", "collisions", "events", "sensors", "reset")


def stage(name: str) -> Any:
    """A decorator, or a context. Of stages within each other, the innermost counts."""
    assert name in STAGES
    return jax.named_scope(f"stage:{name}")


def stage_of(operation: str) -> str | None:
    """From an operation's name in a compiled program."""
    return next(reversed(re.findall(r"stage:(\w+)", operation)), None)
