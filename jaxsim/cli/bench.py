"""`bench`: times the whole step, with every output kept alive."""

import statistics
import time
from argparse import Namespace
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, Num

from jaxsim.cli.flags import overrides
from jaxsim.cli.output import Result, maps_named
from jaxsim.envs import TimeStep, VecEnv, make
from jaxsim.world import State

WORLDS = {
    "bench/lane-follow": 1024,
    "bench/self-play": 128,
    "bench/wide": 128,
    "bench/traffic": 128,
    "bench/camera": 16,
}
OTHER_WORLDS = 128
STEPS, REPEATS = 50, 9

Carry = tuple[State, TimeStep]
Counts = Int[Array, " steps"]


def bench(options: Namespace) -> Result:
    """Measure agent-steps a second."""
    names = [options.workload] if options.workload else list(WORLDS)
    results = {}
    for name in (f"bench/{name}" if f"bench/{name}" in WORLDS else name for name in names):
        env = make(name, **overrides(options) | ({"respawn": False} if options.tracks else {}))
        worlds = options.envs or WORLDS.get(name, OTHER_WORLDS)
        results[name] = measure(VecEnv(env, worlds, respawn=env.replay is None), options.seed)
    machine = {"device": jax.devices()[0].device_kind, "jax": jax.__version__}
    return machine | (results.popitem()[1] if options.workload else results)


def rollout(
    batch: VecEnv, start: Carry, actions: Num[Array, "steps envs agents parts"]
) -> tuple[Carry, tuple[Counts, Counts]]:
    """Also counts the agents that act, and the vehicles that move.

    Each time step is carried, so XLA can drop no part of it.
    """

    def step(now: Carry, action: Array) -> tuple[Carry, tuple[Array, Array]]:
        agents, vehicles = (x.active.sum(dtype=jnp.int32) for x in (now[1], now[0].vehicles))
        return jax.lax.optimization_barrier(batch.step(now[0], action)), (agents, vehicles)

    return jax.lax.scan(step, start, actions)


def measure(batch: VecEnv, seed: int = 0) -> dict[str, Any]:
    """The median of several runs of `STEPS` steps from a reset, with random actions."""
    reset_key, action_key = jax.random.split(jax.random.key(seed))
    actions = jax.vmap(batch.sample_action)(jax.random.split(action_key, STEPS))
    arguments = jax.block_until_ready((batch, batch.reset(reset_key), actions))
    began = time.perf_counter()
    compiled = jax.jit(rollout).lower(*arguments).compile()
    compile_seconds = time.perf_counter() - began

    agent_steps, vehicle_steps = (sum(x.tolist()) for x in compiled(*arguments)[1])
    wall, cpu = [], []
    for _ in range(REPEATS):
        began, spent = time.perf_counter(), time.process_time()
        jax.block_until_ready(compiled(*arguments))
        wall.append(time.perf_counter() - began)
        cpu.append(time.process_time() - spent)
    on_cpu = jax.default_backend() == "cpu"
    counts = {"agent_steps": agent_steps}
    if batch.env.num_traffic:
        counts["vehicle_steps"] = vehicle_steps
    result: dict[str, Any] = {
        "map": maps_named(batch.env.maps),
        "envs": batch.num_envs,
        "agents": batch.env.num_agents,
    }
    for name, count in counts.items():
        result[name] = count
        result[f"{name}_per_second"] = count / statistics.median(wall)
        result[f"{name}_per_cpu_second"] = count / statistics.median(cpu) if on_cpu else None
    return result | {"compile_seconds": compile_seconds}
