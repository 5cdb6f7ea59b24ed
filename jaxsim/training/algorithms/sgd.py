"""Epochs of minibatch gradient descent, with the same result on any number of devices."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from math import gcd
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, Int, PRNGKeyArray, Shaped

from jaxsim.errors import InputError
from jaxsim.ops import Scalar, finish
from jaxsim.training.algorithms.train_state import TrainState
from jaxsim.training.devices import Devices
from jaxsim.training.sample_batch import SampleBatch

ADAM = optax.scale_by_adam()
MUON_RATE = 4.0  # times Adam's learning rate, at which its steps are about as large

Metrics = dict[str, Scalar]
Shares = dict[str, Float[Array, "*n"]]  # the loss of each sample, and its parts, by name
Losses = Callable[[TrainState, SampleBatch], Shares]


@dataclass(frozen=True)
class Optimiser:
    """Adam, or a user's `own`: one of optax's, or a function from the learning rate to one."""

    own: Any = None

    def init(self, weights: Any) -> Any:
        """Returns the optimiser's first state."""
        with _as_optax_expects():
            return (ADAM if self.own is None else self._make(jnp.float32(1))).init(weights)

    def apply(
        self, weights: Any, state: Any, gradient: Array, unravel: Callable[..., Any], rate: Scalar
    ) -> tuple[Any, Any]:
        """Returns the weights and the state after a step down a gradient that is one vector."""
        with _as_optax_expects():
            if self.own is None:
                change, state = ADAM.update(gradient, state)
                return optax.tree.add_scale(weights, -rate, unravel(change)), state
            change, state = self._make(rate).update(unravel(gradient), state, weights)
            return optax.apply_updates(weights, change), state

    def map_moments(self, function: Callable[[Any], Any], state: Any) -> Any:
        """Turns Adam's moments to or from one vector. Another optimiser may need the layers."""
        if self.own is not None:
            return state
        return state._replace(mu=function(state.mu), nu=function(state.nu))

    def _make(self, rate: Scalar) -> Any:
        made = self.own(rate) if callable(self.own) else self.own
        if not isinstance(made, optax.GradientTransformation):
            raise InputError(
                "optimiser: give one of optax's, or a function from the learning rate to one; "
                f"not {made!r:.60}"
            )
        return made


def make_muon(rate: Scalar) -> Any:
    """Returns Muon (Jordan et al., 2024) for the hidden layers' matrices, and Adam for the rest."""

    def label(path: tuple[Any, ...], weight: Array) -> str:
        is_hidden = "hidden_" in jax.tree_util.keystr(path)
        return "muon" if is_hidden and weight.ndim == 2 else "adam"

    both = {"muon": optax.contrib.muon(MUON_RATE * rate), "adam": optax.adam(rate)}
    return optax.partition(both, partial(jax.tree_util.tree_map_with_path, label))


@contextmanager
def _as_optax_expects() -> Iterator[None]:
    """Allows what optax does whatever the user's settings, such as floats to integer powers."""
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        yield


def count_block_worlds(rows_in_a_world: int, minibatches: int) -> int:
    """Returns the fewest worlds whose rows split evenly between the minibatches."""
    return minibatches // gcd(minibatches, rows_in_a_world)


def deal_minibatches(
    rows: Int[np.ndarray, "envs rows"], keys: PRNGKeyArray, epochs: int, minibatches: int
) -> Int[Array, "steps size"]:
    """Shuffles within blocks of worlds, and deals each block out to all the minibatches.

    A shuffle of everything would have to move samples between devices.
    """
    block = count_block_worlds(rows.shape[1], minibatches)
    blocks = rows.reshape(len(rows) // block, -1)
    shuffled = jax.vmap(jax.vmap(jax.random.permutation), (0, None))(
        split_each(keys[::block], epochs), blocks
    )
    dealt = shuffled.reshape(epochs, len(blocks), minibatches, -1).swapaxes(1, 2)
    return dealt.reshape(epochs * minibatches, -1)


def update_epochs(
    train_state: TrainState,
    gather: Callable[[Array], SampleBatch],
    order: Shaped[Array, "steps ..."],
    losses: Sequence[Losses],
    optimiser: Optimiser,
    learning_rate: Scalar,
    max_gradient_norm: Scalar,
    devices: Devices,
) -> tuple[TrainState, Metrics]:
    """Takes a step for each row of `order`, and returns the state and the mean losses.

    `losses` has one function for each network, in the order of `train_state.weights`.

    The gradient is one vector, and each place in a minibatch keeps its own share of the means.
    Otherwise every layer and every metric would cost an accelerator kernels on each step.
    """
    _, unravel = ravel_pytree(train_state.weights)

    def count_valid(rows: Array) -> Scalar:
        return gather(rows)["loss_mask"].sum(dtype=jnp.float32)

    @jax.jit  # traced once, for its shapes and for the loop
    def differentiate(weights: tuple, rows: Array, sample_weight: Scalar) -> tuple[Array, Shares]:
        def masked_loss(weights: tuple, of: Losses, batch: SampleBatch) -> tuple[Scalar, Shares]:
            each = of(train_state.with_weights(weights), batch)
            shares = {
                name: jnp.where(batch["loss_mask"], x, 0) * sample_weight
                for name, x in each.items()
            }
            return shares["loss"].sum(), shares

        gradients, shares, batch = list[Any](), dict[str, Array](), gather(rows)
        for network, of in enumerate(losses):
            # One network after the other, so that only one's activations are held at a time.
            gradients, batch = finish((gradients, batch)) if gradients else (gradients, batch)
            found, own = jax.grad(masked_loss, has_aux=True)(weights, of, batch)
            gradients.append(found[network])
            shares |= {name: x + shares.get(name, 0) for name, x in own.items()}
        return devices.total(_ravel(gradients)), shares

    def descend(now: tuple[Any, ...], step: tuple[Array, Scalar]) -> tuple[Any, None]:
        weights, moments, sums, norms = now
        gradient, shares = differentiate(weights, *step)
        norm = jnp.linalg.norm(gradient)
        gradient /= jnp.maximum(norm / max_gradient_norm, 1)
        weights, moments = optimiser.apply(weights, moments, gradient, unravel, learning_rate)
        return (weights, moments, jax.tree.map(jnp.add, sums, shares), norms + norm), None

    sample_weights = 1 / jnp.maximum(devices.total(jax.vmap(count_valid)(order)), 1)
    _, shapes = differentiate.eval_shape(train_state.weights, order[0], sample_weights[0])
    zeros = jax.tree.map(jnp.zeros_like, shapes)
    moments = optimiser.map_moments(_ravel, train_state.optimiser)
    first = (train_state.weights, moments, zeros, jnp.float32(0))
    (weights, moments, sums, norms), _ = jax.lax.scan(descend, first, (order, sample_weights))
    totals = devices.total(sum_each(sums)) | {"gradient_norm": norms}
    moments = optimiser.map_moments(unravel, moments)
    train_state = train_state.with_weights(weights).replace(optimiser=moments)
    return train_state, {name: x / len(order) for name, x in totals.items()}


def _ravel(tree: Any) -> Float[Array, " weights"]:
    return ravel_pytree(tree)[0]


def split_each(keys: PRNGKeyArray, count: int) -> PRNGKeyArray:
    """Splits each world's key, into `[count, envs]` keys."""
    return jax.vmap(lambda key: jax.random.split(key, count), out_axes=1)(keys)


def sum_each(arrays: dict[str, Array]) -> Metrics:
    """Sums each of several arrays of one shape, and all the floats in one reduction."""
    floats = {name: x.ravel() for name, x in arrays.items() if x.dtype == jnp.float32}
    sums = dict(zip(floats, jnp.stack(list(floats.values())).sum(axis=1), strict=True))
    return {name: x.sum(dtype=x.dtype) for name, x in arrays.items()} | sums
