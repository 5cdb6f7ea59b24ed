"""Writes the road users of a rollout as a tracks file, which `--tracks` reads back."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Shaped

from jaxsim.errors import InputError
from jaxsim.files import write_table
from jaxsim.vehicles import KINDS
from jaxsim.viz.origins import name_vehicles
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
    names, ids = name_vehicles(rollout), rollout.states.vehicles.id.astype(str)
    if any(rollout.env.model.get_part(x) is not None for x in ("replay", "script")):
        ids = np.char.add("sim-", ids)
    return np.where(names == "", ids, names)
