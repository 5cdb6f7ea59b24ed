"""The arguments that Gymnasium's and PettingZoo's envs share."""

import difflib
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from jaxsim.errors import InputError, unknown_name

RENDER_MODES = ["rgb_array"]


def draw_key(random: np.random.Generator) -> PRNGKeyArray:
    """Returns a JAX key, drawn from an env's NumPy generator."""
    return jax.random.key(random.integers(1 << 32, dtype=np.uint32))


def check_render_mode(mode: str | None) -> str | None:
    """Returns `mode`, or raises `InputError` if it is not None or a known render mode."""
    if mode is not None and mode not in RENDER_MODES:
        raise unknown_name("render mode", mode, RENDER_MODES)
    return mode


def read_options(options: Any, *known: str) -> list[Any]:
    """Returns the value of each `known` key in the options of a reset, or None.

    Other keys may be meant for a wrapper, so only one that looks misspelt is refused.
    """
    options = {} if options is None else options
    if not isinstance(options, Mapping):
        raise InputError(f"options must be a dict, not a {type(options).__name__}")
    for key in options:
        if key not in known and difflib.get_close_matches(str(key), known, cutoff=0.8):
            raise unknown_name("option", key, known)
    return [options.get(key) for key in known]
