"""All that a run needs to go on, in one array file that is named by its count of updates."""

import hashlib
import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt

from jaxsim import config
from jaxsim.config import Settings
from jaxsim.envs import Env
from jaxsim.errors import InputError
from jaxsim.files import writing
from jaxsim.policies import array_file, run_layout
from jaxsim.policies.array_file import check_learnt, flatten_named, unflatten_named
from jaxsim.policies.spec import PolicySpec
from jaxsim.training.algorithms.loop import Learner
from jaxsim.training.algorithms.rollouts import Worlds
from jaxsim.training.devices import SPLIT, WHOLE, Devices, gather_to_hosts

VERSION = 1
KEPT = 2  # checkpoints in a folder
NAME = re.compile(r"[1-9][0-9]*\.npz")


class About(Settings):
    """The description in a checkpoint. Its keys, like those of `Arrays`, are part of the format."""

    updates: int = Field(ge=1, lt=1 << 31)
    agent_steps: NonNegativeInt
    seconds: NonNegativeFloat
    blueprints: tuple[PolicySpec, ...] = Field(min_length=1)
    simulator: str  # from `hash_simulator`


class Arrays(NamedTuple):
    """The arrays in a checkpoint, by name."""

    pupils: dict[str, np.ndarray]  # the `TrainState` of each group
    # The simulator's own state. Any release may change it, so its layout is not promised.
    worlds: dict[str, np.ndarray]

    @staticmethod
    def gather(learner: Learner) -> "Arrays":
        """Copies a learner's arrays from the devices. Every host must call it."""
        parts = (learner.train_states, _unwrap_keys(learner.worlds))
        return Arrays(*(gather_to_hosts(flatten_named(part)) for part in parts))


@dataclass(frozen=True)
class Checkpoint:
    """A run as it stood after some update."""

    about: About
    arrays: Arrays

    def save(self, folder: Path) -> None:
        """Writes the file, then deletes all but the newest `KEPT` up to it.

        One with a later number goes too, since the run would have resumed from it if it were whole.
        """
        path, about = folder / f"{self.about.updates}.npz", self.about.model_dump()
        array_file.save(path, "checkpoint", VERSION, about, self.arrays._asdict())
        found = list_stored(folder)
        with writing(folder):
            for other in set(found) - set(found[found.index(path) :][:KEPT]):
                other.unlink()

    def restore(self, fresh: Learner, simulator: str, devices: Devices) -> Learner:
        """Returns the stored learner, laid out as `fresh`, whose worlds serve if ours cannot."""
        check_learnt(self.arrays.pupils, fresh.train_states)
        learnt = unflatten_named(fresh.train_states, self.arrays.pupils)
        updates, train_states = devices.place((jnp.int32(self.about.updates), learnt), WHOLE)
        like = _unwrap_keys(fresh.worlds)
        fits = _get_layout(self.arrays.worlds) == _get_layout(flatten_named(like))
        if not fits or self.about.simulator != simulator:
            warnings.warn(
                "the checkpoint's worlds are of another release or map, or of other parts, so "
                "their episodes start afresh, "
                "as does any replay buffer; all that was learnt is kept",
                stacklevel=1,
            )
            return Learner(updates, train_states, fresh.worlds)
        stored = devices.place(unflatten_named(like, self.arrays.worlds), SPLIT)
        worlds = jax.tree.map(
            lambda x, kind: jax.random.wrap_key_data(x) if _is_key(kind) else x,
            *(stored, fresh.worlds),
        )
        return Learner(updates, train_states, worlds)


def list_stored(folder: Path) -> list[Path]:
    """Returns the checkpoints in a folder, the newest first."""
    found = [path for path in folder.glob("*.npz") if NAME.fullmatch(path.name)]
    return sorted(found, key=lambda path: -int(path.stem))


def load_latest(folder: Path) -> tuple[Path, Checkpoint]:
    """Loads the newest checkpoint that is whole, and warns of any damaged ones after it."""
    faults = []
    for path in list_stored(folder):
        try:
            with array_file.loading(path, "checkpoint", VERSION) as (about, arrays):
                described = config.validate(About, {key: about[key] for key in About.model_fields})
                parts = ({k: np.asarray(x) for k, x in arrays[p].items()} for p in Arrays._fields)
                checkpoint = Checkpoint(described, Arrays(*parts))
        except array_file.DamagedFile as error:
            faults.append(error)
            continue
        for fault in faults:
            warnings.warn(f"{fault}; going on from {path.name}", stacklevel=1)
        return path, checkpoint
    raise InputError(f"{faults[0]}, and there is no whole one before it")


def hash_simulator(env: Env) -> str:
    """Returns a hash of the release and the env's tables, which give lane numbers their meaning."""
    digest = hashlib.sha256(run_layout.get_release().encode())
    if env.num_pools > 1:  # which pool a world is in depends on these
        digest.update(f"{env.model.scenes.key} {jax.process_count()}".encode())
    for table in jax.tree.leaves(env):
        digest.update(np.asarray(table).tobytes())
    return digest.hexdigest()[:16]


def _is_key(array: Any) -> bool:
    return jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key)


def _unwrap_keys(worlds: Worlds) -> Worlds:
    return jax.tree.map(lambda x: jax.random.key_data(x) if _is_key(x) else x, worlds)


def _get_layout(arrays: dict[str, Any]) -> dict[str, Any]:
    return {name: (x.shape, x.dtype) for name, x in arrays.items()}
