"""Rounds up the sizes of a model's tables, so that like scenarios give the very same program.

A gather clamps its index, so repeating a table's last row changes no result.
"""

from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from jaxsim.sim.model import Model
from jaxsim.sim.reset import count_offers
from jaxsim.traffic.rules.lane_index import MOST_UNINDEXED
from jaxsim.traffic.sources.drawn import count_tries

FEWEST_POINTS = 1024
# The rows of each table for each unit of a map's size class, in about the proportions of a town.
ROWS = {
    **{"lanes": 1, "destinations": 1, "movements": 2, "programs": 1, "phases": 1, "lights": 8},
    **{"segments": 32, "bins": 256, "tiles": 16, "cells": 768, "blocks": 32, "moves": 64},
    **{"nearest": 64, "covering": 48, "surface": 32, "conflicts": 64},
}
POINTS, STOP_LINES = 16, 2  # likewise
SMALLEST_CLASS, LARGEST_CLASS = 64, 4096  # a unit takes about 45 kB


def pad_spawn_points(model: Model) -> Model:
    """Returns the model with no trace, in its shapes, of how many spawn points there are.

    That number depends on the time limit, since an agent needs road enough for its episode.
    """
    if (points := model.spawn_points) is None:
        return model
    drawn = model.get_part("drawn")
    tries = count_tries(model.layout, drawn.count if drawn else 0, is_chosen=True)
    most = [count_offers(model)] * len(points.pools) + [tries]
    model = model.replace(spawn_points=points.replace(fewest=tuple(map(min, points.fewest, most))))
    return _pad_points(model, _round_up(max(len(points.x), FEWEST_POINTS)))


def pad_to_size_class(model: Model) -> Model:
    """Returns the model with its map's tables as long as those of every map of its size class.

    Only device code should read the result. A model stays as it is if it has further tables that
    would differ from map to map, or if a step takes time for each lane.
    """
    tables, names = model.road.tables, {source.name for source in model.traffic}
    if model.scenes is not None or model.road.layers or model.speed_signs is not None:
        return model
    if names - {"rules", "drawn", "pedestrians"} or model.layout.total > MOST_UNINDEXED:
        return model
    needed = (len(jax.tree.leaves(getattr(tables, name))[0]) / rows for name, rows in ROWS.items())
    if (size := _round_up(max(SMALLEST_CLASS, *needed))) > LARGEST_CLASS:
        return model
    padded = {name: _pad(getattr(tables, name), size * rows) for name, rows in ROWS.items()}
    model = _pad_points(model, size * POINTS).replace(
        road=model.road.replace(tables=tables.replace(**padded)), goals=_pad(model.goals, size)
    )
    if (plans := model.missions) is not None:
        by_lane = _pad({"windows": plans.windows, "ample": plans.ample}, size)
        model = model.replace(missions=plans.replace(**by_lane))
    if (signals := model.signals) is not None:
        lines = _pad(signals.stop_lines, size * STOP_LINES)
        model = model.replace(signals=signals.replace(stop_lines=lines))
    if (drawn := model.get_part("drawn")) is not None:
        own = drawn.tables.replace(to_line=_pad(drawn.tables.to_line, size))
        model = model.replace_part(drawn.replace(tables=own))
    return model


def _pad_points(model: Model, rows: int) -> Model:
    points = model.spawn_points
    columns = {name: getattr(points, name) for name in ("x", "y", "lane", "s", "safe_speed")}
    return model.replace(spawn_points=points.replace(**_pad(columns, rows)))


def _pad(table: Any, rows: int) -> Any:
    def repeat_last(column: Array) -> Array:
        if not 0 < len(column) < rows:
            return column
        return jax.device_put(np.asarray(column).take(np.arange(rows), axis=0, mode="clip"))

    return jax.tree.map(repeat_last, table)


def _round_up(number: float) -> int:
    return 1 << int(np.ceil(np.log2(number)))
