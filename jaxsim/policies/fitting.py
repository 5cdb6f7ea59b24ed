"""Works out the policy specs for an env, and checks stored ones against an env."""

import json
import warnings
from collections.abc import Sequence
from typing import Any

from jaxsim.errors import InputError, unknown_name
from jaxsim.policies.spec import EntityType, Head, NetworkSettings, Observed, PolicySpec
from jaxsim.sensors import Feature
from jaxsim.sim import observing
from jaxsim.sim.groups import Group, get_settings
from jaxsim.sim.model import Model

CHARACTER = "sensors.character.boldness"  # a policy knows any part of the range that it learnt


def make_specs(
    model: Model, network: NetworkSettings, squashed: bool = False
) -> tuple[PolicySpec, ...]:
    """Returns the spec of a policy with this `network` for each of the model's groups."""
    return tuple(make_spec(model, group, network, squashed) for group in model.agent_groups)


def make_spec(
    model: Model, group: Group, network: NetworkSettings, squashed: bool = False
) -> PolicySpec:
    """Returns the spec of one group's network, and refuses settings that name what it lacks."""
    _check_names(group, network)
    return _make_spec(model, group, network, squashed)


def check_group(spec: PolicySpec, model: Model, group: Group) -> None:
    """Refuses a spec that cannot drive a group, and warns of changed settings."""
    if changed := find_changes(spec, model, group):
        warnings.warn(f"the policy was trained with {'; '.join(changed)}", stacklevel=5)


def find_changes(spec: PolicySpec, model: Model, group: Group) -> list[str]:
    """Refuses a spec that cannot drive a group, and describes each setting that has changed."""
    theirs = _make_spec(model, group, spec.network, spec.squashed)
    if (theirs.action_spec, theirs.heads) != (spec.action_spec, spec.heads):
        raise InputError(f"the policy gives {spec.action_spec}; the env takes {theirs.action_spec}")
    if lacking := name_missing(theirs, spec):
        raise InputError(f"the policy was trained on other observations; they differ in {lacking}")
    now, then = dict(theirs.trained_with), read_settings(spec)
    if CHARACTER in now.keys() & then.keys():
        (low, high), (least, most) = json.loads(now[CHARACTER]), json.loads(then[CHARACTER])
        if least <= low and high <= most:
            del then[CHARACTER]
    return [f"{k} = {x}, not {now[k]}" for k, x in then.items() if now.get(k, x) != x]


def read_settings(spec: PolicySpec) -> dict[str, str]:
    """Returns the JSON of each setting that a policy was trained with."""
    # A stored policy that does not name this setting learnt steering bins that span the lock.
    return {"action.speed_sensitive": "false"} | dict(spec.trained_with)


def check_fit(specs: Sequence[PolicySpec], model: Model) -> None:
    """Refuses specs that cannot drive the model's agents, and warns of changed settings.

    The model may give more features than they take, as it will when a sensor gains one.
    """
    own = [x.group for x in specs if x.group is not None]
    named = [x.name for x in model.agent_groups if x.name is not None]
    if own != named or len(specs) != len(model.agent_groups.groups):
        raise InputError(f"the policy has the groups {own}; the env has {named}")
    for ours, group in zip(specs, model.agent_groups, strict=True):
        check_group(ours, model, group)


def name_missing(giver: PolicySpec, taker: PolicySpec) -> str:
    """Names the first few of `taker`'s inputs that `giver` lacks, or has in another shape."""
    names = sorted({name for name, _ in _list_inputs(taker) - _list_inputs(giver)})
    return ", ".join(names[:4])


def _list_inputs(spec: PolicySpec) -> set[tuple[str, Any]]:
    """Returns the inputs to compare. A set picks features by name; other types take one array."""
    whole: tuple[Observed | EntityType, ...]
    whole = (*spec.vector, *spec.images, *spec.entities)
    sets = [x for x in spec.entities if x.from_obs]
    return {(x.name, x) for x in whole if x not in sets} | {
        (x.name, feature) for x in sets for feature in x.features
    }


def _check_names(group: Group, network: NetworkSettings) -> None:
    if not group.sensors:
        whose = "the scenario" if group.name is None else f"the group {group.name!r}"
        raise InputError(f"{whose} has no sensors, so a policy has nothing to learn from")
    sensors = dict(group.sensors)
    for name in sorted(set(network.sets) - sensors.keys()):
        raise unknown_name("sensor in network.sets", name, sensors)
    features = observing.describe_features(_select_plain(group))
    for key in sorted(set(network.ignore) - features.keys()):
        raise unknown_name("feature in network.ignore", key, features)


def _select_plain(group: Group) -> observing.Sensors:
    """Returns the sensors that the network does not take from `ts.entities`."""
    sensors = group.sensors
    return tuple(x for x in sensors if not (group.entities and observing.get_entity_type(x[1])))


def _make_spec(model: Model, group: Group, network: NetworkSettings, squashed: bool) -> PolicySpec:
    actions = group.actions.spec
    return PolicySpec(
        group=group.name,
        network=network,
        **(_flatten_inputs(group) if squashed else _sort_inputs(group, network)),
        parts=actions.names,
        branches=actions.branches,
        limits=actions.limits,
        heads=tuple(_make_heads(group)),
        squashed=squashed,
        trained_with=tuple(_list_settings(model, group)),
    )


def _flatten_inputs(group: Group) -> dict[str, Any]:
    vector = [x for name, sensor in group.sensors for x, _ in _list_features(name, sensor)]
    return {"vector": vector, "images": (), "entities": ()}


def _sort_inputs(group: Group, network: NetworkSettings) -> dict[str, Any]:
    types = observing.describe_entities(group.sensors) if group.entities else {}
    entities = [EntityType(name=k, features=x.names, single=x.count == 1) for k, x in types.items()]
    vector, images = [], []
    for name, sensor in _select_plain(group):
        shown = [x for x in _list_features(name, sensor) if x[0].name not in network.ignore]
        if name in network.sets:
            entities.append(_make_set(name, [x for x, _ in shown]))
        else:
            vector += [x for x, frame in shown if not frame.is_image]
            images += [x for x, frame in shown if frame.is_image]
    return {"vector": vector, "images": images, "entities": entities}


def _list_features(name: str, sensor: Any) -> list[tuple[Observed, Feature]]:
    """Returns each of a sensor's features as it is observed, with the spec of one frame of it."""
    whole, found = observing.describe_features(((name, sensor),)), []
    for (key, x), frame in zip(whole.items(), sensor.spec().values(), strict=True):
        own: dict[str, Any] = {"shows": x.shows, "high": x.high} if x.shows else {}
        stacked = len(x.shape) > len(frame.shape)
        found.append((Observed(name=key, shape=x.shape, stacked=stacked, **own), frame))
    return found


def _make_set(name: str, features: list[Observed]) -> EntityType:
    shapes = {x.shape for x in features}
    names = tuple(x.name for x in features if x.name != f"{name}.valid")
    if len(names) == len(features) or len(shapes) > 1 or len(shapes.pop()) != 1:
        raise InputError(
            f"the sensor {name!r} gives no list of items with `valid`, so it is no set"
        )
    return EntityType(name=name, features=names, single=False, from_obs=True)


def _make_heads(group: Group) -> list[Head]:
    if not group.actions.layouts:
        return [Head(choices=count) for count in group.actions.spec.branches]
    return [
        Head(
            choices=len(layout.labels),
            actors=tuple(dict.fromkeys(kind for kind, _ in layout.actors)),
            among=tuple(dict.fromkeys(kind for kind, _ in layout.among)),
        )
        for layout in group.actions.layouts
    ]


def _list_settings(model: Model, group: Group) -> list[tuple[str, str]]:
    """Returns the settings for `trained_with`. Defaults are included, since they may change."""
    found = {"dt": model.dt, "decision_period": model.decision_period}
    parts = {f"sensors.{name}": x for name, x in group.sensors} | {"action": group.actions.space}
    for name, part in parts.items():
        found |= {f"{name}.{key}": x for key, x in get_settings(part).items()}
    return [(key, json.dumps(x, default=str)) for key, x in found.items()]
