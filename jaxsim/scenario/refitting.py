"""Fits a scenario that was written for one map onto another, and keeps what the user sets."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from jaxsim import config
from jaxsim.errors import DoesNotFit
from jaxsim.scenario.defaults import MISSION_STEPS, drop_replaced_traffic
from jaxsim.scenario.reading import load_scenario
from jaxsim.scenario.schema import Scenario

Built = TypeVar("Built")
FULLEST = 0.5  # of the places on a map; with more cars, none could move


def build_refitted(
    build: Callable[[Scenario], Built],
    source: Any,
    inherited: Mapping[str, Any],
    given: Mapping[str, Any],
) -> Built:
    """Builds a scenario with the `inherited` overrides, and over those the ones `given`.

    If a map is given, the settings that are not given give way to it, with a warning.
    """
    settings = config.merge(drop_replaced_traffic(inherited, given), given)
    changed: dict[str, tuple[Any, str]] = {}
    scenario = load_scenario(source, settings)
    while True:
        try:
            built = build(scenario)
            break
        except DoesNotFit as error:
            changes = _propose_changes(scenario, error, given) if "map" in given else {}
            if all(getattr(scenario, key) == x for key, x in changes.items()):
                raise
            changed |= {key: (x, str(error)) for key, x in changes.items()}
            scenario = load_scenario(source, settings := settings | changes)
            if error.key == "mission":
                given = {**given, "mission": changes["mission"]}
    for key, (value, cause) in changed.items():
        shown = "a drawn one" if key == "mission" else value
        warnings.warn(f"{key} becomes {shown} on this map ({cause})", stacklevel=3)
    return built


def _propose_changes(
    scenario: Scenario, error: DoesNotFit, given: Mapping[str, Any]
) -> dict[str, Any]:
    """Returns the settings that would make the scenario fit, apart from those that are `given`."""
    changes: dict[str, Any] = {}
    if error.key == "num_pedestrians":
        changes = {"num_pedestrians": 0}
    elif error.key == "mission" and "mission" not in given:
        steps = MISSION_STEPS // scenario.decision_period
        changes = {"mission": [{"goal": "random"}]}
        changes |= {"max_steps": steps} if steps > scenario.max_steps else {}
    elif error.key == "vehicles":
        counts = {} if scenario.groups else {"num_agents": scenario.num_agents}
        if not scenario.demand and scenario.num_traffic != "auto":
            counts["num_traffic"] = scenario.num_traffic
        free = {key: count for key, count in counts.items() if count and key not in given}
        fixed = error.needed - sum(free.values())
        share = max(FULLEST * error.room - fixed, 0) / max(sum(free.values()), 1)
        changes = {key: max(int(share * x), int(key == "num_agents")) for key, x in free.items()}
    return {key: x for key, x in changes.items() if key not in given}
