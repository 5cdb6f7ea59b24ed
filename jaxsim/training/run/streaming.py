"""Decides which pool of scenes each update trains on, and loads the next while that one runs."""

import math
import warnings
from concurrent.futures import Future, ThreadPoolExecutor

import jax
import numpy as np

from jaxsim.envs import Env
from jaxsim.training.recipe import Recipe


class PoolStream:
    """The pools of a run. The pool of an update depends only on its number, so a run can resume.

    Each epoch deals all the pools out to the hosts, in a new order.
    """

    def __init__(self, recipe: Recipe, env: Env) -> None:
        self._env, self._seed = env, recipe.seed
        # A swap restarts the worlds, so with a shorter stay no recording's end would be seen.
        longest = env.model.scenes.data.find_most("seconds") if env.num_scenes else 0
        steps = max(recipe.pool_steps, longest / (env.dt * env.decision_period))
        self._period = math.ceil(steps / recipe.ppo.rollout_steps)  # updates
        self._next: tuple[int, Future[Env]] | None = None

    def warn_if_short(self, updates: int) -> None:
        """Warns if a run of so many updates ends before it has seen every scene."""
        pools, env = math.ceil(updates / self._period) * jax.process_count(), self._env
        if pools < env.num_pools:
            warnings.warn(
                f"this run sees about {pools * len(env.maps):,} of the {env.num_scenes:,} scenes; "
                f"for all of them, it needs {env.num_pools / pools:.1f} times the steps",
                stacklevel=1,
            )

    def swaps_before(self, update: int) -> bool:
        """Says whether the update with this number, from 0, is the first on a new pool."""
        return self._env.num_pools > 1 and update > 0 and update % self._period == 0

    def count_until_swap(self, update: int) -> float:
        """Returns how many updates, from this one on, have its pool."""
        return self._period - update % self._period if self._env.num_pools > 1 else np.inf

    def find_pool(self, update: int) -> int:
        """Returns the number of this host's pool for an update."""
        turn = update // self._period * jax.process_count() + jax.process_index()
        epoch, place = divmod(turn, count := self._env.num_pools)
        return int(np.random.default_rng([self._seed, epoch]).permutation(count)[place])

    def load(self, update: int, last: int) -> Env:
        """Returns the env of an update, and starts to load the next one that is due by `last`."""
        if self._env.num_pools == 1:
            return self._env
        pool, (ready, loading) = self.find_pool(update), self._next or (None, None)
        env = loading.result() if loading and ready == pool else self._env.load_pool(pool)
        self._next = None
        if (later := update + int(self.count_until_swap(update))) <= last:
            worker, pool = ThreadPoolExecutor(1), self.find_pool(later)
            self._next = (pool, worker.submit(self._env.load_pool, pool))
            worker.shutdown(wait=False)
        return env
