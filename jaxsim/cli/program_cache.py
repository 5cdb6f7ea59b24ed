"""Keeps compiled programs on disk, so that a command starts sooner the second time."""

import os
import re
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax

from jaxsim.road.cache import find_cache_folder

MOST_BYTES = 2**30  # beyond it, those that were used longest ago are dropped
QUICKEST_KEPT = 0.1  # seconds of compiling
FAULT = re.compile(r"Error (reading|writing) persistent compilation cache entry for '([\w.-]*)")


def keep_programs() -> None:
    """Turns on JAX's compilation cache, unless it is set already or cannot be written."""
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    folder = find_cache_folder() / "programs"
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)  # what is in it gets run
    except OSError:
        return
    if os.access(folder, os.W_OK):
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_compilation_cache_max_size", MOST_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", QUICKEST_KEPT)
        _drop_unfinished(folder)
        _mend_faults(folder)


def _drop_unfinished(folder: Path) -> None:
    """Deletes entries that JAX wrote without their time, since one fails every later write."""
    for entry in folder.glob("*-cache"):
        with suppress(OSError):
            if not entry.with_name(f"{entry.name.removesuffix('cache')}atime").exists():
                entry.unlink()


def _mend_faults(folder: Path) -> None:
    """Deletes a damaged entry when JAX warns of it, since JAX would never write over it."""
    usual = warnings.showwarning

    def show(message: Warning | str, *where: Any, **more: Any) -> None:
        if not (fault := FAULT.match(str(message))):
            usual(message, *where, **more)
        elif fault[1] == "reading":
            for part in folder.glob(f"{fault[2]}-*"):  # it names the function, but not the entry
                with suppress(OSError):
                    part.unlink()

    warnings.showwarning = show
