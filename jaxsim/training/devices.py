"""Shares worlds out between devices and hosts. With one device, all of this does nothing."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Bool, Float, Int

from jaxsim.errors import InputError

Tree = TypeVar("Tree")
AXIS = "worlds"
SPLIT, WHOLE = PartitionSpec(AXIS), PartitionSpec()


@dataclass(frozen=True)
class Devices:
    """The devices of a run. An array is either `SPLIT` between them by world or `WHOLE` on each."""

    mesh: Mesh | None = None

    @staticmethod
    def select(count: int | None) -> "Devices":
        """Returns the first `count` devices, or with None, all those of every host."""
        found = jax.devices()
        if count is not None and count > len(found):
            raise InputError(f"{count} devices are asked for, and there are {len(found)}")
        if count not in (None, len(found)) and jax.process_count() > 1:
            raise InputError("a run over several hosts uses all their devices; leave devices out")
        chosen = found[:count]
        return Devices(Mesh(np.array(chosen), (AXIS,)) if len(chosen) > 1 else None)

    @property
    def count(self) -> int:
        return 1 if self.mesh is None else self.mesh.size

    def shard_map(self, function: Callable[..., Any], given: Any, made: Any) -> Callable[..., Any]:
        """Wraps `function` to run on each device. `given` and `made` say what is `SPLIT`."""
        if self.mesh is None:
            return function
        # `check_vma` would also sum the gradients of shared weights, on top of `total`.
        return jax.shard_map(
            function, mesh=self.mesh, in_specs=given, out_specs=made, check_vma=False
        )

    def sharding(self, spec: PartitionSpec) -> jax.sharding.Sharding:
        """Returns the sharding of an array that is `SPLIT` or `WHOLE`."""
        if self.mesh is None:
            return jax.sharding.make_single_device_sharding(jax.local_devices()[0])
        return NamedSharding(self.mesh, spec)

    def place(self, tree: Tree, spec: PartitionSpec) -> Tree:
        """Puts `tree` on the devices. Every host gives all of it, and keeps its own share."""
        if self.mesh is None:
            return jax.device_put(tree)
        sharding = self.sharding(spec)
        return jax.tree.map(
            lambda x: jax.make_array_from_callback(x.shape, sharding, x.__getitem__, x.dtype),
            jax.tree.map(np.asarray, tree),
        )

    # The remaining methods work only inside a function that runs on each device.

    def number_worlds(self, count: int) -> Int[Array, " count"]:
        """Returns the indices of this device's `count` worlds among those of all devices."""
        device = 0 if self.mesh is None else jax.lax.axis_index(AXIS)
        return device * count + jnp.arange(count, dtype=jnp.int32)

    def total(self, tree: Tree) -> Tree:
        """Sums each array over the devices."""
        return tree if self.mesh is None else jax.lax.psum(tree, AXIS)

    def mean(self, values: Float[Array, "*n"], valid: Bool[Array, "*n"]) -> Float[Array, ""]:
        """Returns the mean of the valid values on all devices, or 0 if there are none."""
        total, count = self.total((jnp.where(valid, values, 0).sum(), valid.sum(dtype=jnp.float32)))
        return total / jnp.maximum(count, 1)


def share_flags(*flags: bool) -> list[bool]:
    """Says whether each flag is set on any host, so that all hosts save and stop together."""
    if jax.process_count() == 1:
        return list(flags)
    return multihost_utils.process_allgather(np.array(flags)).any(axis=0).tolist()


def min_over_hosts(size: int | None) -> int | None:
    """Returns the least of the hosts' bytes, to a megabyte, so that all choose the same sizes."""
    if size is None or jax.process_count() == 1:
        return size
    return int(multihost_utils.process_allgather(np.int32(size >> 20)).min()) << 20


def run_on_first_host(action: Callable[[], object]) -> None:
    """Runs `action` on host 0. The others wait for it, and stop too if it raises `InputError`."""
    try:
        if jax.process_index() == 0:
            action()
    except InputError:
        share_flags(True)
        raise
    if share_flags(False)[0]:
        raise InputError("host 0 cannot use the run folder; its own message says why")


def gather_to_hosts(arrays: dict[str, Array]) -> dict[str, np.ndarray]:
    """Returns the whole of each array, as NumPy, on every host."""

    def whole(x: Array) -> np.ndarray:
        is_here = x.is_fully_addressable or x.is_fully_replicated
        return np.asarray(x) if is_here else multihost_utils.process_allgather(x, tiled=True)

    return {name: whole(x) if x.size else np.zeros(x.shape, x.dtype) for name, x in arrays.items()}
