"""Records episodes to replay: the first world of an evaluation, or those that failed."""

import math
from itertools import groupby
from typing import Any

import jax
import numpy as np

from jaxsim.envs import Env
from jaxsim.errors import InputError
from jaxsim.sim.episodes import CAUSES
from jaxsim.training.evaluation.drivers import Driver
from jaxsim.training.evaluation.evaluator import Evaluator, Frames
from jaxsim.viz.rollout import Earlier, Rollout

SECONDS, MOST_FAILURES = 60.0, 10
MOST_SHOWN = 250_000  # steps times road users, of one failure; each takes about 200 bytes


def record(
    env: Env,
    driver: Driver,
    *,
    seed: int = 0,
    seconds: float | None = None,
    as_trained: bool = True,
) -> Rollout:
    """Records the first world of `evaluate`, until its agents are done or `seconds` have passed.

    By default that is 60 seconds, or the whole of a script.
    """
    return record_first_world(
        Evaluator(env, driver, 1, seed, 1, watched=1, as_trained=as_trained), seconds
    )


def record_failures(
    env: Env,
    driver: Driver,
    *,
    episodes: int | None = None,
    seed: int = 0,
    most: int = MOST_FAILURES,
    seconds: float | None = None,
    group: str | None = None,
    as_trained: bool = True,
) -> list[Rollout]:
    """Records the episodes of the first `most` agents to fail `evaluate`, or their last `seconds`.

    By default each is whole, unless its world is too crowded to keep for so long.
    """
    if most < 1:
        raise InputError(f"most must be at least 1, not {most}")
    evaluator = Evaluator(env, driver, episodes, seed, None, most, group, as_trained)
    return replay_failures(evaluator, most, seconds)


def record_first_world(evaluator: Evaluator, seconds: float | None) -> Rollout:
    """Does the work of `record`, with an evaluator that watches at least one world."""
    last, kept = _count_steps(evaluator.env, SECONDS if seconds is None else seconds), []
    if seconds is None and evaluator.env.model.get_part("script") is not None:
        last = evaluator.env.max_steps
    if not evaluator.env.model.layout.has_cast:  # whose agents start in their own time
        last = min(last, evaluator.env.max_steps)
    for frames in evaluator.frames([0]):
        kept.append(frames)
        if frames[0].done[-1, 0] or frames[0].tick[-1, 0] >= last * evaluator.env.decision_period:
            break
    frames = _join(kept)
    steps = min(last, int((~frames[0].done[:, 0]).sum())) + 1
    return _make_rollout(evaluator.find_env(0), frames, 0, slice(steps))


def replay_failures(evaluator: Evaluator, most: int, seconds: float | None) -> list[Rollout]:
    """Does the work of `record_failures`, with an evaluator that watches `most` worlds."""
    env, results = evaluator.env, jax.device_get(evaluator.results)
    longest, scored = _count_steps(env, SECONDS if seconds is None else seconds), evaluator.scored
    if seconds is None:
        longest = max(longest, MOST_SHOWN // env.model.layout.total)
    failed, found = np.flatnonzero(results.failed_at)[:most].tolist(), []
    for _, of_round in groupby(failed, lambda row: row // len(scored) // evaluator.at_once):
        rows = list(of_round)
        worlds = sorted({row // len(scored) for row in rows})
        ends = np.asarray(results.failed_at)[rows]
        begins = ends - np.minimum(results.failed_for[rows], longest)
        steps, frames, past = _replay_spans(evaluator, worlds, begins, ends)
        for row, begin, end in zip(rows, begins, ends, strict=True):
            world, agent = row // len(scored), scored[row % len(scored)]
            during = (steps >= begin) & (steps <= end)
            env = evaluator.find_env(world)
            rollout = _make_rollout(env, frames, place := worlds.index(world), during, agent)
            since = max(begin - rollout.states.steps[0].max(initial=0), 0)
            rollout.earlier = jax.tree.map(lambda x, at=np.s_[since:begin, place]: x[at], past)
            rollout.lasted = int(results.failed_for[row])
            rollout.causes = _name_causes(rollout, agent, int(results.failed_by[row]))
            whose = (
                f"scene {env.maps[rollout.states.map[0]]}" if env.num_scenes else f"world {world}"
            )
            whose += f", agent {agent}" * (env.num_agents > 1)
            rollout.title = f"{whose}: {', '.join(rollout.causes).replace('_', ' ')}"
            found.append(rollout)
    return found


def _count_steps(env: Env, seconds: float) -> int:
    if not 0 < seconds < math.inf:
        raise InputError(f"seconds must be above 0, not {seconds}")
    return max(1, round(seconds / (env.dt * env.decision_period)))


def _replay_spans(
    evaluator: Evaluator, worlds: list[int], begins: np.ndarray, ends: np.ndarray
) -> tuple[np.ndarray, Frames, Earlier]:
    """Returns the step numbers and frames of the chunks that hold any step of those spans.

    The last result has the outcomes of every step, for what came before a span.
    """
    kept, past, chunks, last = [], [], evaluator.frames(worlds), -1
    while last < ends.max():
        frames = next(chunks)
        past.append(Earlier(frames[0].tick, frames[1]))
        steps = last + 1 + np.arange(len(frames[0].tick))
        if ((begins <= (last := steps[-1])) & (ends >= steps[0])).any():
            kept.append((steps, frames))
    return *_join(kept), _join(past)


def _join(chunks: list[Any]) -> Any:
    return jax.tree.map(lambda *parts: np.concatenate(parts), *chunks)


def _make_rollout(
    env: Env, frames: Frames, place: int, steps: Any, agent: int | None = None
) -> Rollout:
    *own, blame = jax.tree.map(lambda x: x[:, place][steps], frames)
    rollout = Rollout(env, *own, follow=agent)
    rollout.blame = blame
    return rollout


def _name_causes(rollout: Rollout, agent: int, bits: int) -> tuple[str, ...]:
    """Names every cause of a failure. One that ended early is named by the event that ended it."""
    names = [name for bit, name in enumerate(CAUSES) if bits >> bit & 1]
    if "ended_early" in names:
        names.remove("ended_early")
        events = rollout.steps.events
        endings = [x for x in rollout.env.model.endings if getattr(events, x)[-1, agent]]
        names += endings or ["ended_early"]  # a hook ended it
    return tuple(x for x in dict.fromkeys(names) if x != "reached_goal")
