"""Fits a script into a scenario: the defaults that its file brings, and its traffic source."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from jaxsim import config
from jaxsim.errors import InputError, prefixing, unknown_name
from jaxsim.road import RoadMap
from jaxsim.scripts import from_table, parameters, program, roads
from jaxsim.scripts.assembly import Assembled
from jaxsim.scripts.expressions import Expression, evaluate
from jaxsim.scripts.openscenario.reader import Reader
from jaxsim.scripts.parameters import Ranges
from jaxsim.scripts.settings import ScriptSettings
from jaxsim.scripts.source import ScriptedTraffic

LONGEST, LONGEST_TO_DEADLINE = 300.0, 7200.0  # seconds for a file, and for one that stops at a time
REVERSE_SPEED = 10.0  # m/s, for an ego that starts in reverse


def check_changed_parameters(script: Any, changes: Any) -> None:
    """Refuses a new parameter for a script that is otherwise unchanged, and so cannot read it."""
    if not (isinstance(script, Mapping) and isinstance(changes, Mapping)) or "file" in script:
        return
    known, given = script.get("parameters", {}), changes.get("parameters")
    if (
        changes.keys() == {"parameters"}
        and isinstance(given, Mapping)
        and isinstance(known, Mapping)
    ):
        for name in sorted(given.keys() - known.keys()):
            raise unknown_name("script parameter", name, known)


def find_file_defaults(given: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the keys that an OpenSCENARIO file implies: its map, its ego's car and its time."""
    if not isinstance(table := given.get("script"), Mapping) or "file" not in table:
        return {}
    with prefixing("script"):
        settings = config.validate(ScriptSettings, table)
    assert settings.file is not None
    reader = Reader(settings.file, settings.parameters, settings.ego)
    (script, ranges, network), road = reader.assemble((0.0, 0.0), has_agent=True)
    parameters.check_ranges(script, ranges)
    number, ego = next((n, x) for n, x in enumerate(script.actors) if x.agent is not None)

    def find_most(value: Expression | None) -> float:
        return float(_sample(script, ranges, value or 0.0).max())

    length, (gain, loss, top) = find_most(ego.length), map(find_most, ego.limits)
    vehicle = {"length": length, "width": find_most(ego.width), "wheelbase": 0.6 * length}
    limits = {"max_acceleration": gain, "max_braking": loss, "max_speed": top}
    vehicle |= {name: x for name, x in limits.items() if 0.01 <= x <= 1000}
    speeds = (
        x.target
        for x in script.first_actions
        if isinstance(x, program.ChangeSpeed) and x.actor == number
    )
    if any(program.is_fixed(x) and _sample(script, ranges, x).min() < 0 for x in speeds):
        vehicle["max_reverse_speed"] = REVERSE_SPEED
    has_forks = any(len(set(ways)) > 1 for frame in network.frames for ways in frame.exits.values())
    mission = (
        {"goal": "random", "length": [1, 1e5]} if script.goal and has_forks else {"goal": "none"}
    )
    defaults = {"map": str(road), "vehicle": vehicle, "retime_signals": False}
    defaults |= {} if "mission" in given else {"mission": mission}
    step = [given.get("dt", 0.1), given.get("decision_period", 1)]
    if all(isinstance(x, int | float) and x > 0 for x in step):  # or the schema says what is wrong
        seconds = LONGEST_TO_DEADLINE if reader.has_deadline else LONGEST
        defaults["max_steps"] = max(round(seconds / step[0] / step[1]), 1)
    return defaults


def _sample(script: program.Script, ranges: Ranges, value: Expression) -> np.ndarray:
    """Returns an expression of the parameters, for some draws of those."""
    cases = parameters.draw_cases(script, ranges, 256, np.random.default_rng(0))
    values = parameters.derive(script, cases, np)
    with np.errstate(all="ignore"):
        return np.nan_to_num(evaluate(value, parameters.read_from(values), np))


def build_source(
    settings: ScriptSettings, road: RoadMap, starters: int, has_signals: bool
) -> tuple[ScriptedTraffic, Ranges]:
    """Returns the source that plays a script on these maps, and the ranges of its parameters."""
    if settings.file is None:
        script, ranges, network = from_table.assemble(settings, list(road.graphs), starters)
    else:
        script, ranges, network = _assemble_file(settings, road, starters)
    with prefixing(str(settings.file or "script")):
        parameters.check_ranges(script, ranges)
    actions = (*script.first_actions, *(event.action for event in script.events))
    if not has_signals and any(isinstance(x, program.HoldPhase) for x in actions):
        raise InputError("script: an action sets a phase, and the map has no signals")
    frames, spares = roads.tabulate(network, road), parameters.find_spares(script, ranges)
    return ScriptedTraffic(frames, spares, script, name="script"), ranges


def _assemble_file(settings: ScriptSettings, road: RoadMap, starters: int) -> Assembled:
    assert settings.file is not None
    if len(road.graphs) > 1:
        raise InputError("an OpenSCENARIO file needs a single map, which is its own road")
    reader, (x, y) = Reader(settings.file, settings.parameters, settings.ego), road.origin.tolist()
    (script, ranges, network), _ = reader.assemble((x, y), has_agent=starters > 0)
    # The scenario's `vehicle` has the ego's size already, unless that varies.
    actors = tuple(
        replace(x, length=None, width=None)
        if x.agent is not None and isinstance(x.length, float) and isinstance(x.width, float)
        else x
        for x in script.actors
    )
    limit = script.speed_limit if settings.speed_limit is None else float(settings.speed_limit)
    return Assembled(replace(script, actors=actors, speed_limit=limit), ranges, network)
