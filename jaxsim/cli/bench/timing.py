"""Times the whole step, with every output kept alive."""

import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import PartitionSpec
from jaxtyping import Array, Int, Num

from jaxsim.cli.output import Result, name_maps
from jaxsim.envs import TimeStep, VecEnv
from jaxsim.ops import make_key
from jaxsim.ops.memory import count_bytes, find_memory_limit
from jaxsim.state import State
from jaxsim.training.devices import AXIS, SPLIT, WHOLE, Devices

STEPS = 50
REPEATS, PATIENCE = 9, 5.0  # runs, unless they take over so many seconds in all
COPIES_HELD = 6  # of a batch's state and time step: the start, a run's, and its working space

Carry = tuple[State, TimeStep]
Counts = Int[Array, " steps"]


def run_steps(
    batch: VecEnv, start: Carry, actions: Num[Array, "steps envs agents parts"]
) -> tuple[Carry, tuple[Counts, Counts]]:
    """Steps through `actions`, and counts the agents that act and the vehicles that move.

    Each time step is carried, so XLA can drop no part of it.
    """

    def step(now: Carry, action: Array) -> tuple[Carry, tuple[Array, Array]]:
        agents, vehicles = (x.active.sum(dtype=jnp.int32) for x in (now[1], now[0].vehicles))
        return jax.lax.optimization_barrier(batch.step(now[0], action)), (agents, vehicles)

    return jax.lax.scan(step, start, actions)


class Run:
    """Compiles `STEPS` random steps from a reset, on devices that share the worlds evenly."""

    def __init__(self, batch: VecEnv, seed: int = 0, devices: int | None = None) -> None:
        most = Devices.select(devices).count
        shared = Devices.select(max(n for n in range(1, most + 1) if batch.num_envs % n == 0))
        reset_key, action_key = jax.random.split(make_key(seed))
        actions = jax.vmap(batch.sample_action)(jax.random.split(action_key, STEPS))
        own = batch.replace(num_envs=batch.num_envs // shared.count)
        given = (own, batch.reset(reset_key), actions)
        specs = (WHOLE, SPLIT, PartitionSpec(None, AXIS))
        self.batch, self.devices = batch, shared.count
        self._own, self.start, self._actions = jax.block_until_ready(
            jax.device_put(given, tuple(map(shared.sharding, specs)))
        )
        began = time.perf_counter()
        program = jax.jit(shared.shard_map(run_steps, specs, SPLIT), donate_argnums=1)
        self.compiled = program.lower(self._own, self.start, self._actions).compile()
        self.compile_seconds = time.perf_counter() - began
        self.agent_steps, self.vehicle_steps = (sum(x.tolist()) for x in self.prepared()()[1])

    def prepared(self) -> Callable[[], Any]:
        """Returns a function that does one run, on its own copy of the start, which it uses up."""
        start = jax.block_until_ready(_copy_tree(self.start))
        return lambda: jax.block_until_ready(self.compiled(self._own, start, self._actions))


def time_runs(prepared: Callable[[], Callable[[], Any]]) -> tuple[float, float]:
    """Returns the median seconds of a run on the clock, and on the CPU over all threads."""
    wall, cpu = list[float](), list[float]()
    while len(wall) < REPEATS and sum(wall) < PATIENCE:
        run = prepared()
        began, spent = time.perf_counter(), time.process_time()
        run()
        wall.append(time.perf_counter() - began)
        cpu.append(time.process_time() - spent)
    return statistics.median(wall), statistics.median(cpu)


def measure(run: Run) -> Result:
    """Times a run, and returns its rates and sizes.

    `times_the_floor` compares a step with only copying the state and time step that it gives.
    """
    env, (wall, cpu) = run.batch.env, time_runs(run.prepared)
    on_cpu = jax.default_backend() == "cpu"
    counts = {"agent_steps": run.agent_steps}
    if env.num_traffic:
        counts["vehicle_steps"] = run.vehicle_steps
    result: Result = {
        "map": name_maps(env.maps),
        "envs": run.batch.num_envs,
        "agents": env.num_agents,
        "devices": run.devices,
    }
    for name, count in counts.items():
        result[name] = count
        result[f"{name}_per_second"] = count / wall
        result[f"{name}_per_cpu_second"] = count / cpu if on_cpu else None
    written, memory = count_bytes(run.start), run.compiled.memory_analysis()
    working = 0 if memory is None else memory.temp_size_in_bytes * run.devices
    bandwidth = _measure_bandwidth(written)
    return result | {
        "compile_seconds": run.compile_seconds,
        "bytes_per_world": written // run.batch.num_envs,
        "working_bytes_per_world": working // run.batch.num_envs,
        "copy_gigabytes_a_second": bandwidth / 1e9,
        "times_the_floor": (cpu if on_cpu else wall * run.devices) / (STEPS * written / bandwidth),
    }


def can_fit(batch: VecEnv) -> bool:
    """Says whether a run of this batch is likely to fit in memory."""
    key, env = jax.random.key(0), batch.env
    start, action = (jax.eval_shape(x, key) for x in (env.reset, env.sample_action))
    needed = batch.num_envs * (COPIES_HELD * count_bytes(start) + 4 * STEPS * count_bytes(action))
    return needed < 0.7 * find_memory_limit()


def _measure_bandwidth(size: int) -> float:
    """Returns the bytes a second that one core or device copies, at this size and so cache."""
    if jax.default_backend() == "cpu":
        source, target = np.ones((2, size), np.uint8)
        copies = max(1, min(1000, 2**27 // size))
        return size * copies / time_runs(lambda: partial(_copy, source, target, copies))[0]
    block = jnp.zeros(size // 4, jnp.int32)
    return size * STEPS / time_runs(lambda: lambda: _rewrite(block).block_until_ready())[0]


def _copy(source: np.ndarray, target: np.ndarray, times: int) -> None:
    for _ in range(times):
        np.copyto(target, source)


@jax.jit
def _rewrite(block: Array) -> Array:
    return jax.lax.fori_loop(0, STEPS, lambda _, x: jax.lax.optimization_barrier(x + 1), block)


@jax.jit
def _copy_tree(tree: Any) -> Any:
    return jax.tree.map(jnp.copy, tree)
