"""A trained driver, and its file."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol

import flax.errors
import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxsim import config
from jaxsim.errors import InputError
from jaxsim.files import FileName, as_path
from jaxsim.ops import flatten
from jaxsim.own_parts import OwnPart, is_reference
from jaxsim.policies import array_file, fitting, inputs, run_layout
from jaxsim.policies.array_file import check_learnt, flatten_named, unflatten_named
from jaxsim.policies.inputs import Inputs, Scaling, merge_batch
from jaxsim.policies.networks import ActorNetwork
from jaxsim.policies.spec import NetworkSettings, PolicySpec
from jaxsim.sim.groups import ByGroup
from jaxsim.sim.model import Model
from jaxsim.sim.timestep import TimeStep

VERSION = 1

Memories = tuple[Float[Array, "*batch members size"], ...]  # for each group


class HasModel(Protocol):
    """Stands for an `Env`, which this package may not import."""

    @property
    def model(self) -> Model: ...


class Actor(struct.PyTreeNode):
    """One group's network, with the scaling of its inputs."""

    weights: Any
    scaling: Scaling
    policy_spec: PolicySpec = struct.field(pytree_node=False)

    @staticmethod
    def untrained(spec: PolicySpec, key: PRNGKeyArray) -> "Actor":
        """Returns an actor with random weights."""
        weights = init_network(ActorNetwork(spec), key, *make_blank_row(spec), None)
        return Actor(weights, inputs.init_scaling(spec), spec)

    def distribution(
        self,
        scaled: Inputs,
        memory: Array,
        first: Bool[Array, "*batch"],
        mask: Array | None,
        dtype: DTypeLike = jnp.float32,
    ) -> tuple[Any, Array]:
        """Returns the distribution over actions for inputs already scaled, and the next memory."""
        network = ActorNetwork(self.policy_spec, dtype)
        return apply_network(network, self.weights, scaled, memory, first, mask)

    def predict(self, ts: TimeStep, memory: Array, rows: slice) -> tuple[Any, Array]:
        """Returns the distribution for its group, whose agents are `rows`, and the next memory."""
        scaled = inputs.scale_inputs(self.scaling, inputs.select(ts, self.policy_spec))
        mask = flatten_mask(ts, self.policy_spec)
        return self.distribution(scaled, memory, ts.first[..., rows], mask)

    def initial_memory(self, batch: tuple[int, ...]) -> Float[Array, "*batch size"]:
        """Returns the blank memory of agents in this shape."""
        return jnp.zeros((*batch, self.policy_spec.network.recurrent), jnp.float32)

    def for_group(self, name: str | None) -> "Actor":
        """Returns the same network as the driver of another group."""
        return self.replace(policy_spec=self.policy_spec.model_copy(update={"group": name}))

    def take_weights(self, other: "Actor") -> "Actor":
        """Returns this actor with the weights and scaling of one that is otherwise the same."""
        for key, value in self.policy_spec:
            if key != "group" and value != getattr(other.policy_spec, key):
                raise InputError(f"only weights can be swapped, and the policies differ in {key}")
        return other.replace(policy_spec=self.policy_spec)


class Policy(struct.PyTreeNode):
    """A network for each group of agents. It is a pytree, so it passes into `jit`."""

    actors: tuple[Actor, ...]

    @staticmethod
    def untrained(env: HasModel, key: PRNGKeyArray, **network: Any) -> "Policy":
        """Returns a policy for `env` with random weights. Keywords are a recipe's `[network]`."""
        specs = fitting.make_specs(env.model, NetworkSettings(**network))
        return Policy(tuple(map(Actor.untrained, specs, jax.random.split(key, len(specs)))))

    def act(self, ts: TimeStep, key: PRNGKeyArray | None = None) -> ByGroup:
        """Returns the most likely action for every agent, or with a key, a sampled one."""
        if any(actor.policy_spec.network.recurrent for actor in self.actors):
            raise InputError("a recurrent policy needs its memory: use initial_memory and step")
        return self.step(ts, self.initial_memory(ts), key)[0]

    def initial_memory(self, ts: TimeStep) -> Memories:
        """Returns the blank memory to pass to the first `step`."""
        return tuple(
            x.initial_memory(inputs.get_batch_shape(ts, x.policy_spec)) for x in self.actors
        )

    def step(
        self, ts: TimeStep, memory: Memories, key: PRNGKeyArray | None = None
    ) -> tuple[ByGroup, Memories]:
        """Returns the action, as `act` does, and the next memory, so it suits recurrent policies.

        An agent's memory clears itself when its episode starts.
        """
        keys = [None] * len(memory) if key is None else jax.random.split(key, len(memory))
        actions, memories = [], []
        for (actor, own), before, key in zip(slice_groups(self, ts), memory, keys, strict=True):
            dist, after = actor.predict(ts, before, own)
            actions.append(dist.mode() if key is None else dist.sample(key))
            memories.append(after)
        return pack(self, actions), tuple(memories)

    @property
    def groups(self) -> list[str | None]:
        """The name of each actor's group. A policy for a scenario with none has `[None]`."""
        return [actor.policy_spec.group for actor in self.actors]

    def get_actor(self, group: str | None) -> Actor:
        """Returns the network for a group: the one of that name, or else the only one."""
        by_name = {actor.policy_spec.group: actor for actor in self.actors}
        if group not in by_name and len(by_name) > 1:
            whom = "one set of agents" if group is None else f"the group {group!r}"
            raise InputError(f"the policy has the groups {list(by_name)}, so none for {whom}")
        return by_name.get(group, self.actors[0]).for_group(group)

    def save(self, path: FileName) -> None:
        """Writes plain arrays and JSON. A reader sees the whole file or the one before it."""
        arrays = flatten_named(self.actors)
        try:
            check_learnt(arrays, [trace_actor(x.policy_spec) for x in self.actors])
        except InputError as error:
            raise InputError(f"{path}: the policy is not saved, since {error}") from None
        about = {"blueprints": [actor.policy_spec.model_dump() for actor in self.actors]}
        array_file.save(path, "policy", VERSION, about, arrays)


def slice_groups(policy: Policy, ts: TimeStep) -> Iterator[tuple[Actor, slice]]:
    """Yields each actor, and the slice of the `[agents]` axis that it drives."""
    start = 0
    for actor in policy.actors:
        yield (
            actor,
            slice(start, start := start + inputs.get_batch_shape(ts, actor.policy_spec)[-1]),
        )


def pack(policy: Policy, parts: Sequence[Any]) -> ByGroup:
    """Returns one value for each actor as `{group: value}`, or with no groups, the value itself."""
    names = [actor.policy_spec.group for actor in policy.actors]
    return parts[0] if names == [None] else dict(zip(names, parts, strict=True))


def check_fits(policy: Policy, env: HasModel) -> None:
    """Refuses a policy whose groups, observations or actions do not suit the env."""
    fitting.check_fit([actor.policy_spec for actor in policy.actors], env.model)


@lru_cache(maxsize=64)
def trace_actor(spec: PolicySpec) -> Actor:
    """Returns an `Actor` of shapes and dtypes alone, without making any weights."""
    return jax.eval_shape(lambda: Actor.untrained(spec, jax.random.key(0)))


def list_shipped() -> dict[str, Path]:
    """Returns the file of each shipped policy, which lies beside the recipe that made it."""
    files = {
        name: path.with_suffix(".npz") for name, path in config.find_shipped("training").items()
    }
    return {name: path for name, path in files.items() if path.is_file()}


def find_policy_file(source: FileName) -> Path:
    """Returns a policy's file. A run folder or file comes before a shipped policy of that name."""
    path = as_path(source)
    inside = path / run_layout.POLICY
    if run_layout.is_run(path) or inside.is_file():
        return inside
    if path.is_file():
        return path
    return list_shipped().get(str(source), inside if path.is_dir() else path)


def locate_policy(folder: Path, source: Any) -> Any:
    """Returns the absolute path of a policy named from `folder`. Any other source is unchanged."""
    if not isinstance(source, str):
        return source
    path = as_path(source, folder)
    is_name = source in config.find_shipped("training") or is_reference(source)
    is_policy = path.is_file() or (path / run_layout.POLICY).is_file() or run_layout.is_run(path)
    return source if is_name and not is_policy else str(path.resolve())


def as_policy(source: Any, network: Any = None) -> Policy:
    """Returns a `Policy` as it is, and loads any other source."""
    return source if isinstance(source, Policy) else load_policy(source, network=network)


def load_policy(source: FileName, *, network: Any = None) -> Policy:
    """Loads a policy from a run folder, a file or a shipped name. Nothing in it is executed.

    Args:
        network: For a policy with your own encoder: that flax module, or its `module:name`.
    """
    module = None if network is None else NetworkSettings(encoder=OwnPart.load(network)).encoder
    with array_file.loading(find_policy_file(source), "policy", VERSION) as (about, arrays):
        actors: list[Actor] = []
        for number, described in enumerate(about["blueprints"]):
            # Each is checked before the next is traced, so only a large file can take long.
            actors.append(trace_actor(config.validate(PolicySpec, described).with_encoder(module)))
            own = {name: x for name, x in arrays.items() if name.startswith(f"{number}/")}
            check_learnt(own, {number: actors[-1]})
        if not actors:
            raise InputError("it holds no network")
        policy = Policy(unflatten_named(tuple(actors), arrays))
    return jax.device_put(policy)


def read_specs(path: Path) -> list[PolicySpec]:
    """Returns the specs of a stored policy, for which it needs no encoder."""
    with array_file.loading(path, "policy", VERSION) as (about, _):
        return [config.validate(PolicySpec, x) for x in about["blueprints"]]


def init_network(network: Any, key: PRNGKeyArray, *row: Any) -> Any:
    """Returns a network's random weights, and refuses one that keeps any other state."""
    try:
        with jax.numpy_rank_promotion("allow"):
            weights = network.init(key, *row)
            if network.policy_spec.network.encoder is not None and len(weights) == 1:
                jax.eval_shape(network.apply, weights, *row)  # only here is there no key
    except flax.errors.InvalidRngError:
        raise InputError("a network gets no random key, so leave out its dropout") from None
    for name in sorted(weights.keys() - {"params"}):
        raise InputError(f"a network may keep only params, not {name}; try LayerNorm for BatchNorm")
    return weights


def make_blank_row(spec: PolicySpec) -> tuple[Inputs, Array, Array]:
    """Returns the inputs, memory and `first` flag with which to initialise a network."""
    memory = jnp.zeros((1, spec.network.recurrent), jnp.float32)
    return inputs.make_blank(spec), memory, jnp.ones(1, bool)


def apply_network(
    network: Any, weights: Any, scaled: Inputs, memory: Array, first: Array, *more: Any
) -> tuple[Any, Array]:
    """Runs a network on any batch shape. An axis of `first` that `memory` lacks is time."""
    scaled, flat_first, more = merge_batch((scaled, first, more), first.shape)
    with jax.numpy_rank_promotion("allow"):  # flax relies on it
        result, after = network.apply(
            weights, scaled, merge_batch(memory, memory.shape[:-1]), flat_first, *more
        )
    shaped = jax.tree.map(lambda x: x.reshape(*first.shape, *x.shape[1:]), result)
    return shaped, after.reshape(memory.shape)


def flatten_mask(ts: TimeStep, spec: PolicySpec) -> Bool[Array, "*batch choices"] | None:
    """Returns the group's action masks joined into one array, or None if it has none."""
    masks = inputs.get_group(ts.action_mask, spec)
    return flatten(masks) if masks else None
