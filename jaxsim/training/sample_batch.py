"""Columns of experience, named as in RLlib."""

from collections.abc import KeysView, Mapping, Sequence
from itertools import pairwise
from numbers import Integral
from typing import Any, Literal, NamedTuple, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, PRNGKeyArray

from jaxsim.errors import InputError, unknown_name
from jaxsim.files import FileName
from jaxsim.ops import where_each
from jaxsim.policies import array_file

VERSION = 1
ENDINGS = ("terminateds", "truncateds")
IDS = ("eps_id", "env_id", "agent_index")

Kind = Literal["agent step", "env step", "sequence"]


class _Rows(NamedTuple):
    """What one row of a batch stands for."""

    kind: Kind
    agent_steps: int  # in each row
    agents: int  # in each world


@jax.tree_util.register_pytree_with_keys_class
class SampleBatch:
    """Named columns of experience, each an array or a nested dict of them, with rows on axis 0.

    A row is one agent's step. With `agents`, it is one world's, and the second axis is the agents.
    The arrays are held as they are given; only their shapes are read.
    """

    def __init__(self, columns: Mapping[str, Any], *, agents: int | None = None) -> None:
        if agents is not None:
            _check_count("agents", agents)
        self._columns = dict(columns)
        self._rows = _Rows("env step", agents, agents) if agents else _Rows("agent step", 1, 1)
        _check_even(self._columns, () if agents is None else (agents,))

    @staticmethod
    def from_rollout(columns: Mapping[str, Any]) -> "SampleBatch":
        """Makes a batch from `[time, envs, agents, ...]`, as a `scan` over `VecEnv.step` gives.

        Each world's steps come together, and the column `env_id` is added.
        """
        shapes = {x.shape[:3] for x in jax.tree.leaves(SampleBatch(columns))}
        if len(shapes) != 1 or len(shape := next(iter(shapes))) != 3:
            raise InputError(f"a rollout's columns start [time, envs, agents], not {shapes}")
        time, envs, agents = shape
        ids = np.broadcast_to(np.arange(envs, dtype=np.int32)[:, None], shape)
        rows = jax.tree.map(
            lambda x: x.swapaxes(0, 1).reshape(envs * time, *x.shape[2:]),
            {"env_id": ids, **columns},
        )
        return SampleBatch(rows, agents=agents)

    def __len__(self) -> int:
        return _find_first_array(self._columns).shape[0]

    def agent_steps(self) -> int:
        """Counts the agents' steps from the shape alone, including those that `loss_mask` drops."""
        return len(self) * self._rows.agent_steps

    def env_steps(self) -> int:
        """Counts the worlds' steps, in each of which all of a world's agents step once."""
        return self.agent_steps() // self._rows.agents

    def keys(self) -> KeysView[str]:
        """Returns the names of the columns."""
        return self._columns.keys()

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def __getitem__(self, which: Any) -> Any:
        """Returns a column by its name, or the rows that a slice or one-dimensional array picks."""
        if isinstance(which, str):
            if which not in self._columns:
                raise unknown_name("column", which, self._columns)
            return self._columns[which]
        if not isinstance(which, slice):
            which = which if isinstance(which, jax.Array) else np.asarray(which)
            if which.ndim != 1:
                raise InputError("pick rows with a slice or a one-dimensional array")
        traced = isinstance(which, jax.core.Tracer)
        return jax.tree.map(lambda x: (jnp.asarray(x) if traced else x)[which], self)

    def with_columns(self, **columns: Any) -> "SampleBatch":
        """Returns a batch with these columns added or replaced."""
        merged = self._columns | columns
        _check_even(merged, (self._rows.agents,) if self._rows.kind == "env step" else ())
        return self._wrap(merged, self._rows)

    @staticmethod
    def concat(batches: Sequence["SampleBatch"]) -> "SampleBatch":
        """Joins the rows of batches that have the same columns."""
        if not batches:
            raise InputError("there are no batches to join")
        first, *others = ({k: _describe_rows(x) for k, x in b._columns.items()} for b in batches)
        for batch, types in zip(batches[1:], others, strict=True):
            if batch._rows != batches[0]._rows:
                raise InputError("the batches differ in their agents, or in what a row is")
            for name in sorted(first.keys() | types.keys()):
                if first.get(name) != types.get(name):
                    raise InputError(f"the batches differ in the column {name!r}")
        on_host = all(isinstance(x, np.ndarray) for x in jax.tree.leaves(batches))
        join: Any = np.concatenate if on_host else jnp.concatenate
        return jax.tree.map(lambda *parts: join(parts), *batches)

    def shuffle(self, key: PRNGKeyArray) -> "SampleBatch":
        """Returns the batch with its rows in a random order."""
        return self[jax.random.permutation(key, len(self))]

    def minibatches(self, count: int) -> "SampleBatch":
        """Splits the rows into `count` equal parts on a new first axis, to `jax.lax.scan` over."""
        _check_count("count", count)
        if len(self) % count:
            raise InputError(f"{len(self)} rows do not split evenly into {count} minibatches")
        return jax.tree.map(lambda x: x.reshape(count, len(self) // count, *x.shape[1:]), self)

    def by_agent(self) -> "SampleBatch":
        """Returns a row for each agent's step, one agent after another, and adds `agent_index`."""
        if self._rows.kind != "env step":
            return self
        rows, agents = len(self), self._rows.agents
        index = np.broadcast_to(np.arange(agents, dtype=np.int32), (rows, agents))
        columns = jax.tree.map(
            lambda x: x.swapaxes(0, 1).reshape(rows * agents, *x.shape[2:]),
            {"agent_index": index, **self._columns},
        )
        return self._wrap(columns, _Rows("agent step", 1, agents))

    def split_by_episode(self) -> list["SampleBatch"]:
        """Returns a batch for each episode, on the host, without steps that `loss_mask` drops."""
        steps = jax.device_get(self.by_agent())
        kept, starts = map(np.asarray, steps._find_episodes())
        edges = pairwise([*np.flatnonzero(starts), len(steps)])
        alone = self._wrap(steps._columns, _Rows("agent step", 1, 1))
        return [alone[start:end] for start, end in edges if kept[start]]

    def sequences(self, length: int, count: int | None = None) -> "SampleBatch":
        """Cuts each episode into `[count, length, ...]`, padded with zeros, for a recurrent net.

        `seq_lens` and `loss_mask` say what is real. `count` defaults to the most that could be
        needed. Too few is an error; under `jit`, it shows as a low sum of `seq_lens`.
        """
        steps = self.by_agent()
        count = len(steps) if count is None else count
        _check_count("length", length)
        _check_count("count", count)
        kept, starts = steps._find_episodes()
        row = jnp.arange(len(steps), dtype=jnp.int32)
        place = (row - jax.lax.cummax(jnp.where(starts, row, 0))) % length
        begun = jnp.cumsum(kept & (place == 0), dtype=jnp.int32)
        if not isinstance(begun, jax.core.Tracer) and begun[-1] > count:
            raise InputError(f"the episodes need {begun[-1]} sequences, not {count}")
        source = jnp.full((count, length), -1, jnp.int32)
        source = source.at[jnp.where(kept, begun - 1, count), place].set(row, mode="drop")
        real = source >= 0
        picked = jax.tree.map(lambda x: jnp.asarray(x)[source], steps._columns)
        columns = where_each(real, picked, jax.tree.map(jnp.zeros_like, picked))
        columns |= {"loss_mask": real, "seq_lens": real.sum(axis=1, dtype=jnp.int32)}
        return self._wrap(columns, _Rows("sequence", length, self._rows.agents))

    def save(self, path: FileName) -> None:
        """Writes the batch to a `.npz` file."""
        kind, agent_steps, agents = self._rows
        rows = {"kind": kind, "agent_steps": int(agent_steps), "agents": int(agents)}
        array_file.save(path, "batch", VERSION, {"rows": rows}, self._columns)

    @staticmethod
    def load(path: FileName) -> "SampleBatch":
        """Reads a saved batch, as NumPy arrays. Nothing in the file is executed."""
        with array_file.loading(path, "batch", VERSION) as (about, columns):
            rows = _Rows(**about["rows"])
            if rows.kind not in get_args(Kind):
                raise unknown_name("kind of row", rows.kind, get_args(Kind))
            _check_count("agent_steps", rows.agent_steps)
            _check_count("agents", rows.agents)
            return SampleBatch._wrap(columns, rows).with_columns()

    def __repr__(self) -> str:
        return f"SampleBatch({len(self)} {self._rows.kind}s: {', '.join(self._columns)})"

    def tree_flatten_with_keys(self) -> tuple[list[tuple[Any, Any]], Any]:
        """Takes the batch apart for JAX, with its columns in the order of their names."""
        names = tuple(sorted(self._columns))
        return [(jax.tree_util.DictKey(x), self._columns[x]) for x in names], (names, self._rows)

    @classmethod
    def tree_unflatten(cls, layout: Any, columns: Any) -> "SampleBatch":
        """Rebuilds a batch for JAX, with no checks, since its leaves need not be arrays."""
        return cls._wrap(dict(zip(layout[0], columns, strict=True)), layout[1])

    @staticmethod
    def _wrap(columns: dict[str, Any], rows: _Rows) -> "SampleBatch":
        batch = object.__new__(SampleBatch)
        batch._columns, batch._rows = columns, rows
        return batch

    def _find_episodes(self) -> tuple[Bool[Array, " rows"], Bool[Array, " rows"]]:
        """Says which rows count, and which begin an episode or a run of rows that do not count."""
        if self._rows.kind == "sequence":
            raise InputError("this batch is already cut into sequences")
        if not any(name in self for name in (*ENDINGS, "eps_id")):
            raise InputError("to find episodes, a batch needs terminateds, truncateds or eps_id")
        kept = jnp.asarray(self._columns.get("loss_mask", np.ones(len(self))), bool)
        cuts = kept[1:] != kept[:-1]
        for name in self.keys() & ENDINGS:
            cuts |= jnp.asarray(self[name][:-1], bool)
        for name in self.keys() & IDS:
            cuts |= self[name][1:] != self[name][:-1]
        return kept, jnp.pad(cuts, (1, 0), constant_values=True)[: len(self)]


def _find_first_array(column: Any) -> Any:
    if not isinstance(column, Mapping):
        return next(iter(jax.tree.leaves(column)), None)
    return next((x for x in map(_find_first_array, column.values()) if x is not None), None)


def _describe_rows(column: Any) -> tuple[Any, list[Any]]:
    arrays, structure = jax.tree.flatten(column)
    return structure, [(x.shape[1:], x.dtype) for x in arrays]


def _check_count(name: str, value: Any) -> None:
    if not isinstance(value, Integral) or value < 1:
        raise InputError(f"{name} must be a whole number above 0, not {value!r}")


def _check_even(columns: dict[str, Any], agents: tuple[int, ...]) -> None:
    arrays = jax.tree.leaves_with_path(columns, is_leaf=lambda x: isinstance(x, list))
    if not arrays:
        raise InputError("a batch needs at least one column")
    names = [jax.tree_util.keystr(path, simple=True, separator="/") for path, _ in arrays]
    for name, (_, array) in zip(names, arrays, strict=True):
        if not (shape := getattr(array, "shape", ())):
            what = "single value" if hasattr(array, "shape") else type(array).__name__
            raise InputError(f"the column {name!r} is a {what}, not an array of rows")
        if shape[0] != (rows := arrays[0][1].shape[0]):
            raise InputError(f"the column {name!r} has {shape[0]} rows; {names[0]!r} has {rows}")
        if shape[1 : 1 + len(agents)] != agents:
            raise InputError(f"the column {name!r} has shape {shape}, for {agents[0]} agents")
