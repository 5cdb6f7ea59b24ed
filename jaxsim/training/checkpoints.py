"""Saves a learner through orbax, which writes plain arrays and renames a checkpoint when whole."""

import warnings
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxsim import config
from jaxsim.errors import InputError
from jaxsim.training.learner import Learner

VERSION = 1
KEPT = 2
# The worlds are apart, since what they hold may change with a release and the rest may not.
PARTS = ("pupils", "worlds")


class Checkpoints:
    """One folder for each, named by its count of updates."""

    def __init__(self, folder: Path) -> None:
        import orbax.checkpoint as ocp

        self._folder, self._args = folder.absolute(), ocp.args
        options = ocp.CheckpointManagerOptions(
            max_to_keep=KEPT, enable_async_checkpointing=False, cleanup_tmp_directories=True
        )
        self._manager = ocp.CheckpointManager(self._folder, options=options)

    def save(self, learner: Learner) -> None:
        arrays = {part: _arrays(getattr(learner, part)) for part in PARTS}
        about = {"version": VERSION, "shapes": {part: _shapes(x) for part, x in arrays.items()}}
        items = {part: self._args.StandardSave(x) for part, x in arrays.items()}
        everything = self._args.Composite(about=self._args.JsonSave(about), **items)
        try:
            self._manager.save(int(learner.updates), args=everything, force=True)
        except (OSError, ValueError) as error:
            raise InputError(f"{self._folder}: cannot be written ({error})") from None

    def restored(self, fresh: Learner) -> Learner:
        """The latest one, laid out over the devices as `fresh` is."""
        updates = self._manager.latest_step()
        try:
            return self._restored(fresh, updates)
        except InputError as error:
            raise InputError(f"{self._folder / str(updates)}: {error}") from None
        except (OSError, ValueError, LookupError) as error:
            raise InputError(
                f"{self._folder / str(updates)} is damaged ({str(error)[:200]}); "
                "delete it to go on from the checkpoint before it"
            ) from None

    def _restored(self, fresh: Learner, updates: int) -> Learner:
        def read(**items: Any) -> Any:
            return self._manager.restore(updates, args=self._args.Composite(**items))

        about = read(about=self._args.JsonRestore())["about"]
        config.check_version(about, VERSION)
        wanted = {part: _arrays(getattr(fresh, part)) for part in PARTS}
        if about["shapes"]["pupils"] != _shapes(wanted["pupils"]):
            raise InputError("its networks do not fit the recipe")
        if about["shapes"]["worlds"] != _shapes(wanted["worlds"]):
            warnings.warn("the checkpoint's worlds do not fit, so they start afresh", stacklevel=1)
            del wanted["worlds"]
        stored = read(**{part: self._args.StandardRestore(x) for part, x in wanted.items()})
        parts = {part: _filled(getattr(fresh, part), stored[part]) for part in wanted}
        return fresh.replace(updates=fresh.updates + np.int32(updates), **parts)


def has_checkpoint(folder: Path) -> bool:
    return folder.is_dir() and any(entry.name.isdecimal() for entry in folder.iterdir())


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".").replace("/", "%2F")


def _is_key(array: Any) -> bool:
    return jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key)


def _arrays(tree: Any) -> dict[str, Any]:
    """Flat, and without the empty arrays, which orbax refuses."""
    named = {_name(path): x for path, x in jax.tree.leaves_with_path(tree) if x.size}
    return {name: jax.random.key_data(x) if _is_key(x) else x for name, x in named.items()}


def _shapes(arrays: dict[str, Any]) -> dict[str, str]:
    return {name: f"{x.dtype}{list(x.shape)}" for name, x in arrays.items()}


def _filled(tree: Any, stored: dict[str, Any]) -> Any:
    def array(path: Any, like: Any) -> Any:
        if not like.size:
            return like
        found = stored[_name(path)]
        return jax.random.wrap_key_data(found) if _is_key(like) else found

    return jax.tree.map_with_path(array, tree)
