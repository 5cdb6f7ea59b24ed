"""What a rollout's road users were meant to do: their recorded tracks, and their script."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Shaped

from jaxsim.traffic.replay.tables import ReplayTables, is_seen, look_up_vehicles
from jaxsim.viz.guidance import call_in_batches
from jaxsim.viz.rollout import Rollout


class Recorded(NamedTuple):
    """Where the recording has each road user that an agent or the rules drive in its place."""

    x: Float[np.ndarray, "steps vehicles"]
    y: Float[np.ndarray, "steps vehicles"]
    heading: Float[np.ndarray, "steps vehicles"]
    known: Bool[np.ndarray, "steps vehicles"]


def name_vehicles(rollout: Rollout) -> Shaped[np.ndarray, "steps vehicles"]:
    """Returns the id of each road user's recorded track, or the name of its actor, or else ""."""
    env, states = rollout.env, rollout.states
    names = np.full(states.vehicles.id.shape, "", object)
    if script := env.model.get_part("script"):
        for row, name in script.name_rows(states.layout).items():
            names[:, row] = name
    if source := env.model.get_part("replay"):
        tracks, tables = _find_tracks(rollout), source.tables
        for map in np.unique(states.map).tolist():
            own = (states.map == map)[:, None] & (tracks >= 0)
            first = int(tables.recordings.first_track[tables.first_recording[map]])
            names[own] = np.array(env.track_ids[map], object)[tracks[own] - first]
    return names


def find_recorded(rollout: Rollout) -> Recorded | None:
    """Returns the recorded poses of those who do not simply follow them, or None if all do."""
    states, source = rollout.states, rollout.env.model.get_part("replay")
    if source is None:
        return None
    tracks = _find_tracks(rollout)
    wanted = (tracks >= 0) & states.vehicles.present
    wanted[:, states.layout.find_rows("replay")] &= states.replay.driven
    if not wanted.any():
        return None
    ticks = np.broadcast_to((states.replay.begin + states.tick)[:, None], wanted.shape)
    values = call_in_batches(_look_up, source.tables, tracks[wanted], ticks[wanted])
    found = Recorded(*(np.zeros(wanted.shape, x.dtype) for x in values))
    for whole, x in zip(found, values, strict=True):
        whole[wanted] = x
    return found


def list_triggers(rollout: Rollout) -> list[dict[str, Any]]:
    """Returns the step, the name and any actor's row of each trigger of a script that fired.

    The step is -1 for one from before the rollout.
    """
    states, source = rollout.states, rollout.env.model.get_part("script")
    if source is None:
        return []
    events, own = source.script.events, source.recall(states)
    rows = {name: row for row, name in source.name_rows(states.layout).items()}
    actors: dict[int | None, Any] = {}
    for number, event in reversed(list(enumerate(events))):  # a parent comes before its children
        actor = actors.setdefault(number, getattr(event.action, "actor", None))
        if actor is not None:
            actors[event.parent] = actor
    counts = np.c_[own.runs[:, : len(events)], own.is_over]
    late = int(states.tick[0] > 0)  # then those that its first state shows had fired before it
    names = [x.name if x.when is not None else "" for x in events] + ["stop"]
    return [
        {
            "step": step or -late,
            "name": names[number],
            "row": None if actor is None else rows.get(source.script.actors[actor].name),
        }
        for step, number in np.argwhere(np.diff(counts, axis=0, prepend=0) > 0).tolist()
        if names[number]
        for actor in [actors.get(number)]
    ]


def _find_tracks(rollout: Rollout) -> np.ndarray:
    """Returns the track in each row at each step, or -1."""
    states = rollout.states
    tracks = np.full(states.vehicles.id.shape, -1, np.int32)
    for owner, own in ((None, states.replay.track), ("replay", states.replay.shown)):
        tracks[:, states.layout.find_rows(owner)] = own
    return tracks


@jax.jit
def _look_up(tables: ReplayTables, track: jax.Array, tick: jax.Array) -> tuple[jax.Array, ...]:
    own = look_up_vehicles(tables, track, tick)
    return own.x, own.y, own.heading, own.present & is_seen(tables, track, tick)
