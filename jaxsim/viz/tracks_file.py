"""Writes the road users of a rollout as a tracks file, which `--tracks` reads back."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Shaped

from jaxsim.errors import InputError
from jaxsim.files import write_table
from jaxsim.vehicles import KINDS
from jaxsim.viz.rollout import Rollout


def write_tracks(rollouts: Sequence[Rollout], path: Path) -> None:
    """Writes one world, in the coordinates of its map's file."""
    states = rollouts[0].states
    if len(rollouts) > 1 or np.ptp(states.map) or (np.diff(states.tick) <= 0).any():
        raise InputError("a tracks file holds one world, with no restart")
    cars, origin = states.vehicles, rollouts[0].env.road.origins[states.map[0]]
    ticks = states.tick + (0 if states.replay is None else states.replay.begin)
    step, _ = shown = np.nonzero(cars.present)
    numbers = {
        "time (s)": ticks[step] * states.dt,
        "x (m)": cars.x[shown] + origin[0],
        "y (m)": cars.y[shown] + origin[1],
        "heading (rad)": cars.heading[shown],
        "length (m)": cars.length[shown],
        "width (m)": cars.width[shown],
    }
    columns = {"id": _name_vehicles(rollouts[0])[shown], "kind": np.array(KINDS)[cars.kind[shown]]}
    columns |= {name: x.astype(float).round(4) for name, x in numbers.items()}
    rows = zip(*(x.tolist() for x in columns.values()), strict=True)
    write_table(path, [dict(zip(columns, row, strict=True)) for row in rows])


def _name_vehicles(rollout: Rollout) -> Shaped[np.ndarray, "steps vehicles"]:
    """Returns each road user's id: that of its recorded track or its actor, if it has one."""
    env, states = rollout.env, rollout.states
    source, script = (env.model.get_part(name) for name in ("replay", "script"))
    if source is None and script is None:
        return states.vehicles.id.astype(str)
    names, map = np.char.add("sim-", states.vehicles.id.astype(str)).astype(object), states.map[0]
    for row, name in script.name_rows(states.layout).items() if script else ():
        names[:, row] = name
    if source is None:
        return names
    first = int(source.tables.recordings.first_track[source.tables.first_recording[map]])
    ids = np.array([*env.track_ids[map], ""], object)
    for owner, track in ((None, states.replay.track), ("replay", states.replay.shown)):
        rows = states.layout.find_rows(owner)
        names[:, rows] = np.where(track >= 0, ids[np.maximum(track - first, -1)], names[:, rows])
    return names
