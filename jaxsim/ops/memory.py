"""Refuses what cannot fit in memory, before the system ends the process for it."""

import math
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import jax

from jaxsim.errors import InputError

CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
OUT_OF_MEMORY = re.compile("RESOURCE_EXHAUSTED|out.of.memory", re.I)
MAPPINGS, MOST_MAPPINGS = Path("/proc/self/maps"), Path("/proc/sys/vm/max_map_count")
SPARE_MAPPINGS = 20_000  # enough for the programs of one env


def count_bytes(tree: Any) -> int:
    """Returns the size of a pytree of arrays, or of the shapes that `jax.eval_shape` gives."""
    return sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(tree))


def check_fits(what: str, needed_bytes: int, advice: str) -> None:
    """Raises an `InputError` if `needed_bytes` is more than the memory that there is.

    Pass a lower bound, so that nothing that would run is refused.
    """
    if needed_bytes > (most := find_memory_limit()):
        raise InputError(
            f"{what} needs at least {needed_bytes / 1e9:,.1f} GB of memory, "
            f"and there are {most / 1e9:,.1f} GB; {advice}"
        )


def make_room_for_programs() -> None:
    """Has JAX forget its compiled programs if Linux could not load many more.

    Each CPU kernel takes about three memory mappings, and a process may have 65,530 by default. So
    after some twenty envs with traffic, the next would end the process with a segmentation fault.
    """
    with suppress(OSError):  # other systems have no such limit
        if MAPPINGS.read_bytes().count(b"\n") + SPARE_MAPPINGS > int(MOST_MAPPINGS.read_text()):
            jax.clear_caches()


def count_peak_bytes(program: jax.stages.Compiled) -> int:
    """Returns the memory that a program needs on each device, with its arguments and results."""
    sizes: Any = program.memory_analysis()
    held = sizes.argument_size_in_bytes + sizes.output_size_in_bytes - sizes.alias_size_in_bytes
    return held + sizes.temp_size_in_bytes


@contextmanager
def explain_out_of_memory(advice: str) -> Iterator[None]:
    """Turns XLA's page-long report of a failed allocation into one line."""
    try:
        yield
    except (MemoryError, ValueError, jax.errors.JaxRuntimeError) as error:
        is_full = isinstance(error, MemoryError) or OUT_OF_MEMORY.search(str(error))
        if isinstance(error, InputError) or not is_full:
            raise
        raise InputError(f"out of memory; {advice}") from None


def find_device_memory() -> int | None:
    """Returns the bytes that JAX may use on one GPU or TPU, or None on a CPU."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")


@cache
def find_memory_limit() -> float:
    """Returns the bytes on all the devices together, since a batch may be spread over them."""
    if (each := find_device_memory()) is not None:
        return each * jax.device_count()
    return _find_host_limit() * jax.process_count()


def _find_host_limit() -> float:
    if sys.platform == "win32":  # it refuses an allocation that is too large, which raises
        return math.inf
    import resource

    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits += [resource.getrlimit(x)[0] for x in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    for name in CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # there is no such file, or it says "max"
            limits.append(int(Path(name).read_text()))
    return min(limit for limit in limits if limit > 0)
