"""Independent categorical choices, from one flat array of logits."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from itertools import accumulate, pairwise
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxsim.actions.spec import check_branches
from jaxsim.errors import InputError
from jaxsim.ops import as_array, call_in_blocks, check_key, cut, materialise

Logits = Float[Array, "*batch choices"]
Block = Float[Array, "choices *batch"]  # some of one branch's logits, or all of them
WIDEST_UNROLLED = 256  # choices; the time to compile a draw by columns grows with their number


@jax.tree_util.register_pytree_node_class
class MultiCategorical:
    """Draws one choice from each branch. The branches lie side by side on `logits`' last axis.

    `mask` is True where a choice is allowed: one flat array, or `ts.action_mask`. A logit of -inf
    is the same as a masked choice. A branch with nothing allowed gives choice 0, and adds nothing
    to `log_prob`, `entropy` or their gradients.
    """

    def __init__(
        self,
        logits: Logits,
        branches: Sequence[int],
        mask: Bool[Array, "*#batch choices"] | Mapping[str, Array] | None = None,
    ) -> None:
        self.branches, logits = check_branches(branches), as_array("the logits", logits)
        if jnp.iscomplexobj(logits):
            raise InputError(f"the logits must be real numbers, not {logits.dtype}")
        if not self.branches or logits.shape[-1:] != (sum(self.branches),):
            raise InputError(f"logits of shape {logits.shape} do not fit branches {self.branches}")
        logits = logits.astype(jnp.float64 if logits.dtype == jnp.float64 else jnp.float32)
        if mask is not None:
            allowed = as_array("the mask", _join_mask(mask, self.branches), bool, logits.shape)
            logits = jnp.where(allowed, logits, -jnp.inf)
        self.logits = logits

    def sample(self, key: PRNGKeyArray) -> Int[Array, "*batch branches"]:
        """Draws a choice on each branch, by comparing a uniform number with cumulative sums."""
        shape = (len(self.branches), *self.logits.shape[:-1])
        uniforms = cut(jax.random.uniform(check_key(key), shape, self.logits.dtype))
        choices, spans = [], pairwise(accumulate(self.branches, initial=0))
        for uniform, (start, end) in zip(uniforms, spans, strict=True):
            if end - start > WIDEST_UNROLLED:
                choices.append(_draw_at_once(self.logits[..., start:end], uniform))
            else:
                columns = [self.logits[..., column] for column in range(start, end)]
                choices.append(_draw_by_columns(columns, uniform))
        return jnp.stack(choices, axis=-1)

    def mode(self) -> Int[Array, "*batch branches"]:
        """Returns the most likely choice on each branch."""
        best = [logits.argmax(axis=0) for logits in self._split_branches()]
        return jnp.stack(best, axis=-1).astype(jnp.int32)

    def log_prob(self, action: Int[Array, "*batch branches"]) -> Float[Array, "*batch"]:
        """Returns the log-probability over all branches; -inf if masked or out of range."""
        action, batch = as_array("an action", action, jnp.int32), self.logits.shape[:-1]
        sizes = zip(action.shape[-2::-1], batch[::-1], strict=False)
        broadcasts = all(ours == theirs or 1 in (ours, theirs) for ours, theirs in sizes)
        if action.shape[-1:] != (len(self.branches),) or not broadcasts:
            wanted = (*batch, len(self.branches))
            raise InputError(f"an action of shape {action.shape} does not fit {wanted}")
        parts = [
            _log_prob(x, action[..., branch]) for branch, x in enumerate(self._split_branches())
        ]
        return sum(parts[1:], parts[0])

    def entropy(self) -> Float[Array, "*batch"]:
        """Returns the entropy, summed over the branches."""
        parts = [_entropy(logits) for logits in self._split_branches()]
        return sum(parts[1:], parts[0])

    def _split_branches(self) -> Iterator[Float[Array, "choices *batch"]]:
        """Returns each branch with its choices first, so that work vectorises over the batch."""
        logits = materialise(jnp.moveaxis(self.logits, -1, 0))
        return (logits[start:end] for start, end in pairwise(accumulate(self.branches, initial=0)))

    def tree_flatten(self) -> tuple[tuple[Array], tuple[int, ...]]:
        """Returns the logits as the pytree's one leaf, and the branches as its static part."""
        return (self.logits,), self.branches

    @classmethod
    def tree_unflatten(cls, branches: tuple[int, ...], leaves: Any) -> "MultiCategorical":
        """Rebuilds the distribution with no checks, since JAX's leaves need not be arrays."""
        dist = object.__new__(cls)
        dist.branches, (dist.logits,) = branches, leaves
        return dist


def _draw_by_columns(
    columns: list[Float[Array, "*batch"]], uniform: Float[Array, "*batch"]
) -> Int[Array, "*batch"]:
    """Draws the last possible choice that starts below the threshold, in one vectorised pass.

    However the sums round, and even if they are NaN, it cannot be a masked one.
    """
    most = jnp.finfo(uniform.dtype).max
    highest = reduce(jnp.maximum, [jnp.where(jnp.isnan(x), -most, x) for x in columns])
    highest = cut(jnp.clip(highest, -most, most))
    weights = [jnp.exp(jnp.minimum(x, most) - highest) for x in columns]
    sums = list(accumulate(weights))
    threshold = uniform * sums[-1]
    choice = jnp.zeros(uniform.shape, jnp.int32)
    for index in range(1, len(weights)):
        reached = ~(sums[index - 1] > threshold) & (weights[index] != 0)
        choice = jnp.where(reached, index, choice)
    return cut(choice)


def _draw_at_once(logits: Logits, uniform: Float[Array, "*batch"]) -> Int[Array, "*batch"]:
    """Draws by the same rule as `_draw_by_columns`, for a branch too wide to unroll."""
    weights = jnp.exp(_subtract_max([jnp.moveaxis(logits, -1, 0)])[0])
    sums = jnp.cumsum(weights, axis=0)
    reached = ~(sums[:-1] > (uniform * sums[-1])[None]) & (weights[1:] != 0)
    return jnp.where(reached, jax.lax.broadcasted_iota(jnp.int32, reached.shape, 0) + 1, 0).max(0)


def _join_mask(mask: Any, branches: tuple[int, ...]) -> Any:
    if not isinstance(mask, Mapping):
        return mask
    parts = [as_array("the mask", part, bool) for part in mask.values()]
    if [part.shape[-1:] for part in parts] != [(count,) for count in branches]:
        raise InputError(f"a mask with the parts {list(mask)} does not fit branches {branches}")
    return jnp.concatenate(parts, axis=-1)


@jax.jit
def _log_prob(logits: Block, choice: Int[Array, "*batch"]) -> Float[Array, "*batch"]:
    def of_choice(logits: list[Block], numbers: list[Array]) -> Array:
        log_ps, allowed = _log_softmax(logits)
        chosen = [number == choice[None] for number in numbers]
        possible = _any(map(jnp.logical_and, chosen, allowed)) | ~_any(allowed)
        found = _sum(jnp.where(*pair, 0) for pair in zip(chosen, log_ps, strict=True))
        return jnp.where(possible, found, -jnp.inf)

    # The choices stay first, whichever of the two has more axes.
    rank = max(logits.ndim - 1, choice.ndim)
    logits = jnp.expand_dims(logits, range(1, 2 + rank - logits.ndim))
    choice = jnp.expand_dims(choice, range(rank - choice.ndim))
    numbers = jnp.arange(len(logits), dtype=jnp.int32).reshape(-1, *[1] * rank)
    return call_in_blocks(of_choice, logits, numbers)


@jax.jit
def _entropy(logits: Block) -> Float[Array, "*batch"]:
    return call_in_blocks(
        lambda blocks: -_sum(jnp.exp(x) * x for x in _log_softmax(blocks)[0]), logits
    )


def _subtract_max(logits: list[Block]) -> list[Block]:
    most = jnp.finfo(logits[0].dtype).max
    numbers = [jnp.where(jnp.isnan(x), -most, jax.lax.stop_gradient(x)) for x in logits]
    highest = jnp.clip(reduce(jnp.maximum, [x.max(axis=0) for x in numbers]), -most, most)
    return [jnp.minimum(x, most) - highest[None] for x in logits]


def _log_softmax(logits: list[Block]) -> tuple[list[Block], list[Array]]:
    """Returns log-probabilities, with 0 for -inf so that gradients stay finite, and the mask."""
    shifted = _subtract_max(logits)
    allowed = [x != -jnp.inf for x in shifted]
    pairs = [(ok, jnp.where(ok, x, 0)) for ok, x in zip(allowed, shifted, strict=True)]
    total = _sum(jnp.where(ok, jnp.exp(x), 0) for ok, x in pairs)
    log_total = jnp.log(jnp.where(total == 0, 1, total))[None]
    return [jnp.where(ok, x - log_total, 0) for ok, x in pairs], allowed


def _sum(blocks: Iterable[Block]) -> Float[Array, "*batch"]:
    return reduce(jnp.add, [x.sum(axis=0) for x in blocks])


def _any(blocks: Iterable[Bool[Array, "choices *batch"]]) -> Bool[Array, "*batch"]:
    return reduce(jnp.logical_or, [x.any(axis=0) for x in blocks])
