"""Chooses between the two forms of an op.

The plain form works on fixed shapes, and never asks how much work there is. Accelerators run it,
because each such question stops them until the host has read the answer. The CPU form gives the
same answers, and skips the work that is not needed.
"""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import jax
from jax import lax

from jaxsim.errors import unknown_name
from jaxsim.ops.types import Tree
from jaxsim.ops.varying import find_result_axes, vary_over

FORMS = ("auto", "cpu", "accelerator")
MOST_PAIRED = 512  # vehicles in a world; up to this many, an accelerator compares every pair

# `jit` keeps a separate trace for each value.
_forms: Any = jax.make_user_context(os.getenv("JAXSIM_FORMS") or "auto")


def use_forms(forms: str) -> AbstractContextManager[None]:
    """Returns a context in which the simulator runs one set of forms, whatever the device.

    Args:
        forms: "cpu", "accelerator", or "auto" for the set that suits the device. Outside any such
            context, the environment variable `JAXSIM_FORMS` decides, and its default is "auto".
    """
    if forms not in FORMS:
        raise unknown_name("set of forms", forms, FORMS)
    return _forms(forms)


def by_platform(*, plain: Callable[[], Tree], cpu: Callable[[], Tree]) -> Tree:
    """Returns the result of the form that suits the device.

    Both are traced, and the choice falls when the program is lowered. So a program gets the right
    one also where it is compiled or exported for a device that is not the default.
    """
    if (forms := _forms.value) not in FORMS:
        raise unknown_name("value of JAXSIM_FORMS", forms, FORMS)
    if forms != "auto":
        return cpu() if forms == "cpu" else plain()
    on_cpu, elsewhere = partial(_run_with, "cpu", cpu), partial(_run_with, "accelerator", plain)
    axes = find_result_axes(on_cpu) | find_result_axes(elsewhere)
    return lax.platform_dependent(
        cpu=lambda: vary_over(axes, on_cpu()), default=lambda: vary_over(axes, elsewhere())
    )


def by_crowding(
    vehicles: int, is_crowd_on_cpu: bool, *, paired: Callable[[], Tree], indexed: Callable[[], Tree]
) -> Tree:
    """Compares every pair of a world's vehicles, or in a crowded world searches an index.

    A search loops until its answer is certain, so an accelerator keeps to pairs for longer.
    """
    if not is_crowd_on_cpu:
        return paired()
    return indexed() if vehicles > MOST_PAIRED else by_platform(plain=paired, cpu=indexed)


def _run_with(forms: str, form: Callable[[], Tree]) -> Tree:
    """Runs a form with the choice fixed, so that the ops inside it trace only one form each."""
    with _forms(forms):
        return form()
