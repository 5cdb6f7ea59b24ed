"""`bench`: the speed of the step, alone or over a sweep, and what its stages cost."""

import os
import platform
from argparse import Namespace
from contextlib import suppress
from importlib.metadata import version
from typing import Any

import jax

from jaxsim.cli.bench.profiling import stage_costs
from jaxsim.cli.bench.timing import Run, fits, measure
from jaxsim.cli.flags import overrides
from jaxsim.cli.output import Result
from jaxsim.envs import Env, VecEnv, make
from jaxsim.errors import InputError

WORLDS = {
    "bench/lane-follow": 1024,
    "bench/self-play": 128,
    "bench/wide": 128,
    "bench/traffic": 128,
    "bench/camera": 16,
}
OTHER_WORLDS = 128
SWEPT_WORLDS = (1, 16, 256, 4096, 65536)
SWEPT_VEHICLES = (32, 128, 512, 1024)
SWEPT_COLUMNS = ("_per_second", "_per_cpu_second", "compile_seconds", "bytes_per_world")


def bench(options: Namespace) -> Result:
    """Measure agent-steps a second."""
    if options.trace and not options.workload:
        raise InputError("--trace needs a workload")
    names = [options.workload] if options.workload else list(WORLDS)
    results = {}
    for name in (f"bench/{name}" if f"bench/{name}" in WORLDS else name for name in names):
        settings = overrides(options) | ({"respawn": False} if options.tracks else {})
        env, worlds = make(name, **settings), options.envs or WORLDS.get(name, OTHER_WORLDS)
        if not fits(batch := _batch(env, worlds)):
            raise InputError(f"{name}: {worlds:,} worlds would not fit in memory; try fewer --envs")
        run = Run(batch, options.seed, options.devices)
        results[name] = result = measure(run)
        if options.profile or options.trace:
            result["stages"] = stage_costs(run, options.trace)
        if "worlds" in options.sweep:
            result["by_worlds"] = {str(n): _row(env, n, options) for n in SWEPT_WORLDS}
        if "vehicles" in options.sweep:
            result["by_vehicles"] = _by_vehicles(name, settings, env, worlds, options)
    return machine() | (results.popitem()[1] if options.workload else results)


def machine() -> Result:
    versions = {"jax": jax.__version__, "jaxsim": version("jaxsim-drive")}
    about = {"device": jax.devices()[0].device_kind, "cores": cores()}
    return about | versions | {"python": platform.python_version()}


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def use_every_core() -> None:
    """One CPU device for each. XLA's own threads gain little on kernels as small as a step's."""
    is_chosen = "device_count" in os.getenv("XLA_FLAGS", "") or os.getenv("JAX_NUM_CPU_DEVICES")
    with suppress(RuntimeError):  # JAX has started already
        if not is_chosen:
            jax.config.update("jax_num_cpu_devices", cores())


def _batch(env: Env, worlds: int) -> VecEnv:
    return VecEnv(env, worlds, respawn=env.replay is None)


def _row(env: Env, worlds: int, options: Namespace) -> Result | str:
    if not fits(batch := _batch(env, worlds)):
        return "it would not fit in memory"
    found = measure(Run(batch, options.seed, options.devices))
    return {"envs": worlds} | {key: x for key, x in found.items() if key.endswith(SWEPT_COLUMNS)}


def _by_vehicles(
    name: str, settings: dict[str, Any], env: Env, worlds: int, options: Namespace
) -> Result:
    """More traffic if there is any, or else more agents, in fewer worlds: as many in all."""
    rows: Result = {}
    for count in SWEPT_VEHICLES:
        more = {"num_traffic": count - env.num_agents} if env.num_traffic else {"num_agents": count}
        try:
            crowded = make(name, **settings | more)
        except InputError as error:
            rows[str(count)] = str(error)
            continue
        rows[str(count)] = _row(crowded, max(1, worlds * env.roles.wheeled // count), options)
    return rows
