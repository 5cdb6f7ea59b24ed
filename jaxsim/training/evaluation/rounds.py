"""Plans which worlds an evaluation plays, in rounds of as many as run at once."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from jaxsim.envs import Env
from jaxsim.ops import check_int

AGENTS_AT_ONCE = 4096
EPISODES = 1000  # by default
MOST_EPISODES = 10**8  # the scores of each are kept

ByWorld = Int[np.ndarray, " worlds"]


class Round(NamedTuple):
    """The worlds that run together."""

    pool: int
    numbers: ByWorld  # each seeds a world, whatever the size of the rounds and the pools
    maps: ByWorld | None  # None where each world draws its own
    scenes: ByWorld | None  # the place of each in its data set, or -1 if it only fills the round


@dataclass(frozen=True)
class Rounds:
    """The rounds of an evaluation. On driving logs, they visit every scene equally often."""

    env: Env
    at_once: int
    each_pool: int  # rounds
    visits: int  # of each scene, or without scenes, the number of worlds

    @staticmethod
    def plan(
        env: Env, episodes: int | None, scored: int, num_envs: int | None, copies: int = 1
    ) -> "Rounds":
        """Returns rounds with room for `episodes`, where each world has `scored` agents.

        Args:
            episodes: By default, scenes with a cast are visited once.
            copies: How many worlds with consecutive numbers stand for each one.
        """
        if episodes is None:
            episodes = 1 if env.num_scenes and env.model.layout.has_cast else EPISODES
        check_int("episodes", episodes, 1, MOST_EPISODES)
        check_int("num_envs", 1 if num_envs is None else num_envs)
        visits = copies * (math.ceil(episodes / scored / (env.num_scenes or 1)) if scored else 1)
        worlds = visits * (len(env.maps) if env.num_scenes else 1)
        count = math.ceil(worlds / (num_envs or max(1, AGENTS_AT_ONCE // max(env.num_agents, 1))))
        return Rounds(env, math.ceil(worlds / count), count, visits)

    def __len__(self) -> int:
        return self.each_pool * self.env.num_pools

    def __iter__(self) -> Iterator[Round]:
        return (self[number] for number in range(len(self)))

    def __getitem__(self, number: int) -> Round:
        later, within = divmod(number, self.each_pool)
        worlds = within * self.at_once + np.arange(self.at_once, dtype=np.int32)
        if (own := self.env.model.scenes) is None:
            return Round(0, worlds, None, None)
        pool = (own.number + later) % own.count  # the one that the env holds comes first
        place, visit = np.divmod(worlds, self.visits)
        is_real = place < own.count_own(pool)
        place = np.where(is_real, place, 0)
        scenes = own.members[pool, place].astype(np.int32)
        return Round(pool, scenes * self.visits + visit, place, np.where(is_real, scenes, -1))
