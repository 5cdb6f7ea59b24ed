"""A trained driver, and its file."""

import json
import os
import zipfile
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct, traverse_util
from jaxtyping import Array, Bool, Float, Num, PRNGKeyArray

from jaxsim import config
from jaxsim.actions import ActionSpec, MultiCategorical
from jaxsim.arrays import flatten
from jaxsim.envs import Env, TimeStep
from jaxsim.errors import InputError
from jaxsim.training.moments import Moments
from jaxsim.training.networks import Actor, Gaussian

VERSION = 1
FILE_NAME = "policy.npz"
INPUT_LIMIT = 16.0  # standard deviations

Layout = tuple[tuple[str, tuple[int, ...]], ...]  # the name and shape of each observed feature


class Policy(struct.PyTreeNode):
    """An actor network with the scaling of its inputs. It is a pytree, so it passes into `jit`."""

    weights: Any
    scaling: Moments
    hidden: tuple[int, ...] = struct.field(pytree_node=False)
    action_spec: ActionSpec = struct.field(pytree_node=False)
    layout: Layout = struct.field(pytree_node=False)

    @staticmethod
    def untrained(env: Env, hidden: tuple[int, ...], key: PRNGKeyArray) -> "Policy":
        check_trainable(env)
        layout = _layout(env)
        size = sum(int(np.prod(shape)) for _, shape in layout)
        weights = Actor(hidden, env.action_spec).init(key, jnp.zeros(size, jnp.float32), None)
        return Policy(weights, Moments.initial((size,)), hidden, env.action_spec, layout)

    def act(self, ts: TimeStep, key: PRNGKeyArray | None = None) -> Num[Array, "*batch parts"]:
        """The most likely action for every agent, or with a key, a sampled one."""
        dist = self.distribution(self.inputs(flatten(ts.obs)), flat_mask(ts))
        return dist.mode() if key is None else dist.sample(key)

    def inputs(self, obs: Float[Array, "*batch features"]) -> Float[Array, "*batch features"]:
        """Standardised, with the tails drawn in: a sharp corner puts many features far out."""
        z = jnp.clip(self.scaling.standardised(obs), -INPUT_LIMIT, INPUT_LIMIT)
        return z * jax.lax.rsqrt(1 + jnp.abs(z))

    def distribution(
        self, inputs: Float[Array, "*batch features"], mask: Bool[Array, "*batch choices"] | None
    ) -> MultiCategorical | Gaussian:
        dist: Any = Actor(self.hidden, self.action_spec).apply(self.weights, inputs, mask)
        return dist

    def check_fits(self, env: Env) -> None:
        check_trainable(env)
        if env.action_spec != self.action_spec:
            raise InputError(
                f"the policy gives {self.action_spec}; the env takes {env.action_spec}"
            )
        if (theirs := _layout(env)) != self.layout:
            differing = sorted({name for name, _ in set(theirs) ^ set(self.layout)})
            cause = ", ".join(differing[:4]) or "the order of the sensors"
            raise InputError(
                f"the policy was trained on other observations; they differ in {cause}"
            )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes plain arrays and JSON. A reader sees the whole file or the one before it."""
        about = {
            "version": VERSION,
            "hidden": self.hidden,
            "action_names": self.action_spec.names,
            "branches": self.action_spec.branches,
            "layout": self.layout,
        }
        tree = {"weights": self.weights, "scaling": vars(self.scaling)}
        arrays = traverse_util.flatten_dict(jax.device_get(tree), sep="/")
        draft = Path(f"{path}.part")
        with draft.open("wb") as file:
            np.savez(file, about=json.dumps(about), **arrays)
        draft.replace(path)


def load_policy(path: str | os.PathLike[str]) -> Policy:
    """From a run folder or a policy file. Nothing in the file is executed."""
    path = Path(path) / FILE_NAME if Path(path).is_dir() else Path(path)
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
            about = json.loads(str(stored["about"]))
            config.check_version(about, VERSION)
            arrays = {name: jnp.asarray(stored[name]) for name in stored.files if name != "about"}
        tree = traverse_util.unflatten_dict(arrays, sep="/")
        return Policy(
            weights=tree["weights"],
            scaling=Moments(**tree["scaling"]),
            hidden=tuple(about["hidden"]),
            action_spec=ActionSpec(tuple(about["action_names"]), tuple(about["branches"])),
            layout=tuple((name, tuple(shape)) for name, shape in about["layout"]),
        )
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror})") from None
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile):
        raise InputError(f"{path}: damaged, or not a jaxsim policy") from None


def flat_mask(ts: TimeStep) -> Bool[Array, "*batch choices"] | None:
    return flatten(ts.action_mask) if ts.action_mask else None


def check_trainable(env: Env) -> None:
    if env.groups:
        raise InputError("one policy drives every agent, so the scenario cannot have groups")
    if env.action_spec.branches and env.action_spec.floats:
        raise InputError("a policy gives choices or floats, so it cannot drive a hybrid space")
    if env.action_spec.limits:
        raise InputError("a policy gives floats from -1 to 1, and this space has other limits")


def _layout(env: Env) -> Layout:
    return tuple((name, tuple(feature.shape)) for name, feature in env.observation_spec.items())
