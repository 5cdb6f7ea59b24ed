"""Gives a model the scenes of driving logs: a pool of them at a time, or else all at once."""

from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim.datasets import pools
from jaxsim.datasets.entries import Entries, Replay
from jaxsim.datasets.selection import DataSet
from jaxsim.road import RoadMap
from jaxsim.scenario.parts import SENSORS
from jaxsim.scenario.schema import Scenario
from jaxsim.signals.control import SignalTables
from jaxsim.sim.model import Model
from jaxsim.traffic.pilot import Pilot
from jaxsim.traffic.replay.building import ReplayOptions
from jaxsim.traffic.replay.casting import CASTS, PRESENT


def find_obstacle(scenario: Scenario) -> str | None:
    """Returns the setting that needs all of a scenario's scenes at once, or None if none does."""
    plain = scenario.mission[0].model_copy(update={"start": (), "via": (), "random_via": 0})
    needs = {
        "replay.take_over": scenario.replay.take_over not in CASTS,
        "tracks": not scenario.replays_its_scenes,
        "mission": any(
            x != plain or x.endless or x.goal not in ("none", "random") for x in scenario.mission
        ),
        **{x: getattr(scenario, x) for x in ("num_traffic", "num_pedestrians", "map_weights")},
        **{x: getattr(scenario, x) for x in ("demand", "additional", "retime_signals", "script")},
        "handover": scenario.handover.agents,
    }
    return next((key for key, is_set in needs.items() if is_set), None)


def choose_replay_options(scenario: Scenario, is_mixed: bool) -> ReplayOptions:
    """Returns the settings that shape a scenario's replay tables."""
    take_over, starters = scenario.replay.take_over, len(scenario.missions)
    keeps_rows = is_mixed or scenario.reactive > 0
    return ReplayOptions(scenario.dt, scenario.num_agents, starters, take_over, keeps_rows)


def list_entries(scenario: Scenario, forecast: float = 0.0) -> Entries:
    """Returns what a scenario needs of each scene.

    Args:
        forecast: If it is above 0, that many seconds of forecast stand in for each scene's future.
    """
    tables = [
        scenario.sensors if x.sensors is None else x.sensors for x in scenario.groups.values()
    ]
    sensors = [sensor for table in tables or [scenario.sensors] for sensor in table.values()]
    options = choose_replay_options(scenario, bool(scenario.sources))
    options = options._replace(take_over=PRESENT) if forecast else options
    return Entries(Replay(options, scenario.begin, forecast), _list_layers(sensors, True))


def load_first_pool(scenario: Scenario, data: DataSet, entries: Entries) -> pools.Loaded:
    """Splits a scenario's scenes into pools, and loads the first."""
    return pools.load_tables(pools.plan_pools(data, entries, scenario.scenes.pool), 0)


def hold_all(data: DataSet) -> pools.Pool:
    """Returns the one pool of a model that was built from all the scenes, as from any maps."""
    return pools.Pool(data, np.arange(len(data.scenes))[None])


def make_signals(loaded: pools.Loaded) -> SignalTables | None:
    """Returns a pool's signal tables. Each recording sets the signals to its own time."""
    if not loaded.road.traits.has_signals:
        return None
    positions = loaded.replay.recordings.cycle_positions
    assert loaded.pool.entries is not None
    is_held = loaded.pool.entries.replay.forecast > 0  # their programs are the recorded future
    return SignalTables(
        positions, jnp.zeros(len(positions), bool), loaded.stop_lines, None, is_held
    )


def load_pool(model: Model, number: int) -> Model:
    """Returns the model with another pool of its data set."""
    return _swap(model, pools.load_tables(model.scenes, number))


def add_layers(model: Model) -> Model:
    """Returns the model with the tables that its sensors read, and those of a traffic policy."""
    sensors = _list_sensors(model)
    new = {k: x for k, x in _list_layers(sensors, True).items() if k not in model.road.layers}
    if new and model.scenes is not None and model.scenes.entries is not None:
        pool = pools.add_layers(model.scenes, new)
        return _swap(model, pools.load_tables(pool, pool.number))
    layers = dict(model.road.layers)
    for name, build in (_list_layers(sensors, True) | _list_layers(sensors, False)).items():
        if name not in layers:
            layers[name] = jax.device_put(build(model.road))
    return model.replace(road=model.road.replace(layers=layers))


def mark_playable(model: Model) -> Model:
    """Returns the model with its `playable` maps marked, if its agents are a cast."""
    if not (model.layout.has_cast and model.layout.starters):
        return model
    replay = model.get_part("replay").tables
    has_agent = np.asarray(replay.recordings.given)[:, 0] >= 0
    playable = np.logical_or.reduceat(has_agent, np.asarray(replay.first_recording))
    return model.replace(playable=jax.device_put(playable))


def close_edges(road: RoadMap) -> RoadMap:
    """Returns the road with no lane that leaves the map, so that drivers stop at its edge."""
    lanes = road.tables.lanes.replace(leaves_map=jnp.zeros_like(road.tables.lanes.leaves_map))
    return road.replace(tables=road.tables.replace(lanes=lanes))


def _swap(model: Model, loaded: pools.Loaded) -> Model:
    road = loaded.road if "left_map" in model.endings else close_edges(loaded.road)
    model = model.replace(road=road, signals=make_signals(loaded), scenes=loaded.pool)
    model = model.replace_part(model.get_part("replay").replace(tables=loaded.replay))
    return add_layers(mark_playable(model))


def _list_sensors(model: Model) -> list[Any]:
    pilots = [getattr(source, "pilot", None) for source in model.traffic]
    groups = [*model.agent_groups, *(x.group for x in pilots if isinstance(x, Pilot))]
    return [sensor for group in groups for _, sensor in group.sensors]


def _list_layers(sensors: Iterable[Any], built_in: bool) -> dict[str, Any]:
    """Returns the layers of the built-in sensors, which can be stored by scene, or of the rest."""
    own = [x for x in sensors if (type(x) in SENSORS.values()) == built_in]
    return {name: build for x in own for name, build in getattr(x, "layers", dict)().items()}
