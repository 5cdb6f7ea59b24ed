"""Compiles a step or a training update for a GPU that need not be present, and counts its work.

XLA builds the real program from a description of the card. That shows its kernels, loops and
memory, but not its time.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import jax
from jax.experimental import topologies

from jaxsim.cli.bench.hlo import OTHER, Cost, Program
from jaxsim.cli.bench.timing import STEPS, run_steps
from jaxsim.cli.output import Grid, Result
from jaxsim.envs import Env, VecEnv
from jaxsim.errors import InputError
from jaxsim.ops.memory import count_peak_bytes
from jaxsim.ops.stages import STAGES, TRAINING_STAGES
from jaxsim.training.algorithms.loop import Loop
from jaxsim.training.priors import load_priors
from jaxsim.training.recipe import Recipe

COUNTS = ("kernels", "copies", "host_decisions", "bytes_read", "bytes_written")
PLUGINS = ("jax_cuda13_plugin", "jax_cuda12_plugin")


@dataclass(frozen=True)
class Card:
    """Holds what XLA needs to know of an NVIDIA GPU. Sizes are in bytes."""

    name: str
    capability: str
    cores: int
    gigahertz: float
    memory: int
    bandwidth: int  # a second
    l2_cache: int
    shared_memory: int  # of a core

    @property
    def usable_memory(self) -> int:
        """Returns the bytes of its memory that JAX takes by default."""
        return self.memory * 3 // 4

    def describe(self) -> str:
        """Gives XLA's `GpuTargetConfigProto` as text."""
        device = {
            "cuda_compute_capability": f"{{ {self.capability} }}",
            "core_count": self.cores,
            "clock_rate_ghz": self.gigahertz,
            "device_memory_size": self.memory,
            "memory_bandwidth": self.bandwidth,
            "l2_cache_size": self.l2_cache,
            "shared_memory_per_core": self.shared_memory,
            "shared_memory_per_block_optin": self.shared_memory - 1024,
            "shared_memory_per_block": 48 << 10,
            "fpus_per_core": 128,
            "threads_per_warp": 32,
            "threads_per_block_limit": 1024,
            "threads_per_core_limit": 2048,
            **{f"registers_per_{x}_limit": 1 << 16 for x in ("core", "block")},
            **{f"thread_dim_limit_{x}": n for x, n in zip("xyz", (1024, 1024, 64), strict=True)},
            **{f"block_dim_limit_{x}": (1 << (31 if x == "x" else 16)) - 1 for x in "xyz"},
            **{f"{x}_version": '"13.0.0"' for x in ("driver", "runtime")},
        }
        fields = " ".join(f"{key}: {value}" for key, value in device.items())
        return (
            f'gpu_device_info {{ {fields} }} platform_name: "CUDA" '
            f'dnn_version_info {{ major: 9 minor: 10 }} device_description_str: "{self.name}"'
        )

    def compile(self, function: Any, *arguments: Any) -> jax.stages.Compiled:
        """Compiles a jitted function for this card. Only the arguments' shapes matter."""
        jax.devices()  # registers the plugin
        topology = topologies.get_topology_desc(
            platform="cuda", target_config=self.describe(), topology="1x1x1"
        )
        place = jax.sharding.make_single_device_sharding(topology.devices[0])
        shapes = jax.tree.map(
            lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=place),
            jax.eval_shape(lambda *given: given, *arguments),
        )
        return function.lower(*shapes).compile()


CARDS = {
    "h100": Card(
        name="NVIDIA H100 80GB HBM3",
        capability="major: 9 feature_extension: ACCELERATED_FEATURES",
        cores=132,
        gigahertz=1.98,
        memory=84_942_979_072,
        bandwidth=3_352_320_000_000,
        l2_cache=50 << 20,
        shared_memory=228 << 10,
    )
}


def check_plugin() -> None:
    """Raises `InputError` unless this JAX can compile for a GPU that is not present."""
    if jax.__version_info__ < (0, 11, 2) or not any(map(find_spec, PLUGINS)):
        raise InputError(
            "--target needs Python 3.12 or newer, and JAX's CUDA plugin, but no GPU: "
            "pip install '.[target]' in jaxsim's folder"
        )


def compile_steps(card: Card, batch: VecEnv) -> jax.stages.Compiled:
    """Compiles the same run of steps that `bench` times."""
    key = jax.random.key(0)
    start = jax.eval_shape(jax.vmap(batch.env.reset), jax.random.split(key, batch.num_envs))
    actions = jax.eval_shape(jax.vmap(batch.sample_action), jax.random.split(key, STEPS))
    return card.compile(jax.jit(run_steps, donate_argnums=1), batch, start, actions)


def compile_update(card: Card, recipe: Recipe, env: Env) -> jax.stages.Compiled:
    """Compiles one update of a recipe, on one device: a rollout, and the epochs over it."""
    loop = Loop.create_unchecked(recipe.model_copy(update={"devices": 1}), env)
    train_state = jax.eval_shape(loop.start, env, jax.random.key(0), load_priors(recipe, env))
    update = jax.jit(loop.update, donate_argnums=1)
    return card.compile(update, env, train_state, recipe.hyperparameters(1, {}))


def count_step(compiled: jax.stages.Compiled) -> Result:
    """Counts one turn of the loop that `compile_steps` made."""
    program = Program(compiled.as_text() or "")
    (loop,) = (x for x in program.computations[program.entry].values() if x.turns == STEPS)
    return _summarise(compiled, program.count_costs(loop.body))


def count_update(compiled: jax.stages.Compiled) -> Result:
    """Counts the whole of the program that `compile_update` made."""
    program = Program(compiled.as_text() or "")
    return _summarise(compiled, program.count_costs(program.entry))


def _summarise(compiled: jax.stages.Compiled, costs: Iterable[Cost]) -> Result:
    by_stage = defaultdict[str, list[Cost]](list)
    for cost in costs:
        by_stage[cost.stage].append(cost)
    stages = {
        name: {key: sum(getattr(x, key) for x in own) for key in COUNTS}
        | {"scratch_bytes": max(x.scratch_bytes for x in own)}
        for name in (*STAGES, *TRAINING_STAGES, OTHER)
        if (own := by_stage[name])
    }
    memory: Any = compiled.memory_analysis()
    return {key: sum(x[key] for x in stages.values()) for key in COUNTS} | {
        "scratch_bytes": memory.temp_size_in_bytes,
        "peak_bytes": count_peak_bytes(compiled),
        "stages": Grid(stages),
    }
