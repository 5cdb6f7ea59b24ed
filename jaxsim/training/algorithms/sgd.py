"""Epochs of minibatch gradient descent, with the same result on any number of devices."""

from collections.abc import Callable, Sequence
from math import gcd
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxsim.ops import Scalar, finish
from jaxsim.training.algorithms.rollouts import Metrics, split_each, sum_each
from jaxsim.training.algorithms.train_state import ADAM, TrainState
from jaxsim.training.devices import Devices
from jaxsim.training.sample_batch import SampleBatch

Shares = dict[str, Float[Array, "*n"]]  # the loss of each sample, and its parts, by name
Losses = Callable[[TrainState, SampleBatch], Shares]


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
    gather: Callable[[Int[Array, " size"]], SampleBatch],
    order: Int[Array, "steps size"],
    losses: Sequence[Losses],
    learning_rate: Scalar,
    max_gradient_norm: Scalar,
    devices: Devices,
) -> tuple[TrainState, Metrics]:
    """Takes a step of Adam for each row of `order`, and returns the state and the mean losses.

    `losses` has one function for each network, in the order of `train_state.weights`.

    Adam works on one vector, and each place in a minibatch keeps its own share of the means.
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
        weights, optimiser, sums, norms = now
        gradient, shares = differentiate(weights, *step)
        norm = jnp.linalg.norm(gradient)
        gradient /= jnp.maximum(norm / max_gradient_norm, 1)
        with jax.numpy_dtype_promotion("standard"):  # optax raises floats to integer powers
            change, optimiser = ADAM.update(gradient, optimiser)
        weights = optax.tree.add_scale(weights, -learning_rate, unravel(change))
        return (weights, optimiser, jax.tree.map(jnp.add, sums, shares), norms + norm), None

    sample_weights = 1 / jnp.maximum(devices.total(jax.vmap(count_valid)(order)), 1)
    _, shapes = differentiate.eval_shape(train_state.weights, order[0], sample_weights[0])
    zeros = jax.tree.map(jnp.zeros_like, shapes)
    optimiser = _map_moments(_ravel, train_state.optimiser)
    first = (train_state.weights, optimiser, zeros, jnp.float32(0))
    (weights, optimiser, sums, norms), _ = jax.lax.scan(descend, first, (order, sample_weights))
    totals = devices.total(sum_each(sums)) | {"gradient_norm": norms}
    optimiser = _map_moments(unravel, optimiser)
    train_state = train_state.with_weights(weights).replace(optimiser=optimiser)
    return train_state, {name: x / len(order) for name, x in totals.items()}


def _ravel(tree: Any) -> Float[Array, " weights"]:
    return ravel_pytree(tree)[0]


def _map_moments(function: Callable[[Any], Any], adam: optax.ScaleByAdamState) -> Any:
    return adam._replace(mu=function(adam.mu), nu=function(adam.nu))
