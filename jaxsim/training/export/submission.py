"""Writes a submission to Waymo's Sim Agents challenge."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from jaxsim import config
from jaxsim.config import Settings
from jaxsim.envs import Env
from jaxsim.errors import InputError
from jaxsim.files import FileName, as_path, replacing
from jaxsim.logs.editing import forecast
from jaxsim.logs.facts import OWN_ROWS
from jaxsim.logs.tracks import Recording
from jaxsim.logs.waymo.messages import load_messages
from jaxsim.reading.polyline import wrap
from jaxsim.road.survey import Survey
from jaxsim.scenario import goals, pooling
from jaxsim.scenario.building import build_model
from jaxsim.scenario.reading import load_scenario
from jaxsim.scenario.schema import Scenario
from jaxsim.sim.starts import Start
from jaxsim.state import State
from jaxsim.training.evaluation.drivers import Driver
from jaxsim.training.evaluation.rounds import Round
from jaxsim.training.evaluation.shadowing import Notes, Shadower

ROLLOUTS, STEPS, FRAME = 32, 80, 0.1  # as the challenge asks
SIM_AGENTS = 1  # its kind of submission
SUFFIX = ".binproto"


class About(Settings):
    """Who submits what. The keys are the fields of Waymo's message."""

    account_name: str | None = None
    unique_method_name: str | None = None
    authors: tuple[str, ...] = ()
    affiliation: str | None = None
    description: str | None = None
    method_link: str | None = None
    uses_lidar_data: bool = False
    uses_camera_data: bool = False
    uses_public_model_pretraining: bool = False
    public_model_names: tuple[str, ...] = ()
    num_model_parameters: str | None = None
    acknowledge_complies_with_closed_loop_requirement: bool | None = None


def export_submission(
    driver: Driver,
    logs: Any,
    out: FileName,
    *,
    about: Mapping[str, Any] | None = None,
    seed: int = 0,
    scenario: Any = "logs",
    **overrides: Any,
) -> list[Path]:
    """Writes 32 rollouts of 8 s for every object that is seen as each scene's history ends.

    Nothing after that moment is used. The driver drives each vehicle that is in a lane, to a goal
    that is drawn for each rollout. The other objects hold their velocity, and signals their state.

    Args:
        logs: Waymo scenes, as a file, a folder or a prepared data set.
        out: The file to write. Several pools of scenes go to shards, as in `OUT-00000-of-00002`.
        about: The submission's other fields, such as `account_name` and `unique_method_name`.
        scenario: The one to drive in, with its `overrides`. A policy brings its own sensors.

    Returns:
        The files.
    """
    fields = config.validate(About, about or {}).model_dump(exclude_none=True)
    message, target = load_messages()["Submission"], as_path(out)
    env = Env(build_model(_make_scenario(scenario, logs, overrides), STEPS * FRAME))
    shadower, files = Shadower(env, driver, ROLLOUTS, 1, seed, stops_at_goals=False), []
    played = shadower.play(partial(_draw_goals, seed))
    for number, rounds in groupby(played, lambda x: x[0].pool):
        shard = f"-{number:05d}-of-{env.num_pools:05d}" * (env.num_pools > 1)
        submission = message(submission_type=SIM_AGENTS, **fields)
        for own, notes in rounds:
            _add_round(submission, shadower.runner.env, own, notes)
        files.append(target.with_name(target.name + shard))
        with replacing(files[-1]) as draft:
            draft.write_bytes(submission.SerializeToString())
    return files


def _make_scenario(source: Any, logs: Any, overrides: Mapping[str, Any]) -> Scenario:
    fixed = {"dt": FRAME, "replay": {"take_over": "all", "reactive": False}}
    settings = config.merge(overrides, fixed | {"map": logs})
    scenario = load_scenario(source, settings)
    if not scenario.has_scenes:
        raise InputError(f"{logs}: a submission needs Waymo's scenes as the map")
    if obstacle := pooling.find_obstacle(scenario) or (scenario.begin is not None and "begin"):
        raise InputError(f"a submission has the scenes as they are, so leave out {obstacle}")
    if "num_agents" in overrides or scenario.groups:
        return scenario
    (data := scenario.open_data_set()).check_usable()
    agents = int(np.clip(data.find_most("tracks"), 1, OWN_ROWS))
    return load_scenario(source, settings | {"num_agents": agents})


def _draw_goals(seed: int, env: Env, state: State, own: Round) -> Start:
    """Returns a goal for each agent that lies beyond where it could get in the time."""
    if env.model.missions is None:
        return Start()
    agents, survey = jax.device_get(state.agents), Survey(env.road)
    x, y = np.full((2, *agents.x.shape), np.nan, np.float32)
    reach = np.maximum(agents.speed, agents.speed_limit) * STEPS * FRAME
    for world, number in enumerate(own.numbers.tolist()):
        rows = np.flatnonzero(agents.active[world])
        given = (
            agents.lane[world, rows],
            reach[world, rows],
            np.random.default_rng([seed, number]),
        )
        stops, is_ahead = goals.draw_goals_ahead(survey, *given)
        x[world, rows[is_ahead]], y[world, rows[is_ahead]] = stops.x[is_ahead], stops.y[is_ahead]
    return Start(goal_x=x, goal_y=y)


def _add_round(submission: Any, env: Env, own: Round, notes: Notes) -> None:
    maps, real = np.asarray(own.maps), np.flatnonzero(np.asarray(own.scenes) >= 0).tolist()
    pool, replay = env.model.scenes, env.model.get_part("replay").tables
    first_track = np.asarray(replay.recordings.first_track)
    for place, worlds in groupby(real, lambda x: int(maps[x])):
        scene = pool.scenes[place]
        recording = forecast(pool.data.store.read(scene.recording), STEPS * FRAME)
        if not (submission.rollouts and submission.rollouts[-1].id == scene.id):
            submission.rollouts.add(id=scene.id)
        steady = dict(_hold_velocities(recording))
        for world in worlds:
            poses = dict(steady)
            for agent in np.flatnonzero(notes.track[0, world] >= 0).tolist():
                id = env.track_ids[place][notes.track[0, world, agent] - first_track[place]]
                poses[id] = _follow_agent(notes, world, agent, env.road.origins[place], steady[id])
            joint = submission.rollouts[-1].joint_scenes.add()
            for id, pose in poses.items():
                columns = dict(zip(("x", "y", "z", "heading"), pose.tolist(), strict=True))
                joint.trajectories.add(id=int(id), **columns)


def _hold_velocities(recording: Recording) -> Iterator[tuple[str, Float[np.ndarray, "4 steps"]]]:
    time = recording.first_time + FRAME * np.arange(1, STEPS + 1)
    for track in recording.tracks:
        if not (track.id.isascii() and track.id.isdecimal() and int(track.id) < 1 << 31):
            raise InputError(
                f"a submission needs Waymo's scenes, and {track.id!r} is no id of theirs"
            )
        columns = (
            track.x,
            track.y,
            np.zeros(2) if track.z is None else track.z,
            wrap(track.heading),
        )
        yield track.id, np.array([np.interp(time, track.time, x) for x in columns])


def _follow_agent(
    notes: Notes, world: int, agent: int, origin: np.ndarray, steady: np.ndarray
) -> Float[np.ndarray, "4 steps"]:
    """Returns an agent's path. Once it has left the map, it goes straight on as fast as it was."""
    x, y, heading = (np.asarray(v[:STEPS, world, agent], float) for v in notes.driven[:3])
    last = int(notes.acted[:STEPS, world, agent].sum()) - 1
    place = np.c_[x, y] + origin
    step = place[last] - place[last - 1] if last else steady[:2, 1] - steady[:2, 0]
    place[last:] = place[last] + np.arange(STEPS - last)[:, None] * step
    heading[last:] = heading[last]
    return np.array([*place.T, steady[2], heading])
