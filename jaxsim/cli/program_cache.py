"""Keeps compiled programs on disk, so that a command starts sooner the second time."""

import os

import jax

from jaxsim.road.cache import cache_folder

MOST_BYTES = 2**30  # beyond it, those that were used longest ago are dropped
QUICKEST_KEPT = 0.1  # seconds of compiling


def keep_programs() -> None:
    """JAX's own settings come first, and a folder that cannot be written is done without."""
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    folder = cache_folder() / "programs"
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)  # what is in it gets run
    except OSError:
        return
    if os.access(folder, os.W_OK):
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_compilation_cache_max_size", MOST_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", QUICKEST_KEPT)
