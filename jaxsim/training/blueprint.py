"""What a network sees and chooses. It is worked out from an env, and stored with a policy."""

import warnings
from typing import Any, Self

from pydantic import NonNegativeInt, PositiveInt

from jaxsim.actions import ActionSpec
from jaxsim.actions.entity_translation import Translation
from jaxsim.config import Settings
from jaxsim.envs import observing
from jaxsim.envs.groups import Group
from jaxsim.errors import InputError, unknown_name
from jaxsim.sensors import Feature


class NetworkSettings(Settings):
    hidden: tuple[PositiveInt, ...] = (128, 128)  # for the actor, and again for the critic
    recurrent: NonNegativeInt = 0  # the size of a GRU after those layers; 0 for none
    channels: tuple[PositiveInt, ...] = (16, 32, 32)  # of the convolutions over each image
    sets: tuple[str, ...] = ()  # sensors whose items are attended to as entities, in any order
    ignore: tuple[str, ...] = ()  # features that it is not shown, as "sensor.feature"
    entity_width: PositiveInt = 32
    attention_heads: PositiveInt = 4


class Observed(Settings):
    name: str
    shape: tuple[PositiveInt, ...]
    stacked: bool = False


class EntityType(Settings):
    name: str
    features: tuple[str, ...]
    single: bool  # otherwise the network takes any number of them
    from_obs: bool = False  # it is one of `sets`, and not in `ts.entities`


class Head(Settings):
    """One branch, or one for each entity of the types `actors`. With `among`, it picks entities."""

    choices: PositiveInt
    actors: tuple[str, ...] = ()
    among: tuple[str, ...] = ()


class Blueprint(Settings):
    group: str | None
    network: NetworkSettings
    vector: tuple[Observed, ...]
    images: tuple[Observed, ...]
    entities: tuple[EntityType, ...]
    sensors: tuple[tuple[str, str], ...]  # each setting that is not at its default, as text
    parts: tuple[str, ...]
    branches: tuple[PositiveInt, ...]
    limits: tuple[tuple[float, float], ...]
    heads: tuple[Head, ...]
    squashed: bool  # as brax has it: one flat vector in, and a float out for every part

    @classmethod
    def of(cls, group: Group, network: NetworkSettings, squashed: bool = False) -> Self:
        if not group.sensors:
            whose = "the scenario" if group.name is None else f"the group {group.name!r}"
            raise InputError(f"{whose} has no sensors, so a policy has nothing to learn from")
        types = observing.entity_spec(group.sensors) if group.entities and not squashed else {}
        vector: list[Observed] = []
        images: list[Observed] = []
        entities = [
            EntityType(name=name, features=x.names, single=x.count == 1)
            for name, x in types.items()
        ]
        for name in sorted(set(network.sets) - dict(group.sensors).keys()):
            raise unknown_name("sensor in network.sets", name, dict(group.sensors))
        unmatched = set(network.ignore)
        for name, sensor in group.sensors:
            if observing.entity_type(sensor) in types:
                continue
            whole = observing.spec(((name, sensor),))
            shown = {key: x for key, x in whole.items() if key not in network.ignore or squashed}
            unmatched -= whole.keys()
            if name in network.sets and not squashed:
                entities.append(_set_of(name, shown))
                continue
            for (key, feature), frame in zip(whole.items(), sensor.spec().values(), strict=True):
                kind = images if frame.is_image and not squashed else vector
                stacked = len(feature.shape) > len(frame.shape)
                if key in shown:
                    kind.append(Observed(name=key, shape=feature.shape, stacked=stacked))
        for key in sorted(unmatched):
            raise unknown_name("feature in network.ignore", key, observing.spec(group.sensors))
        spec = group.actions.spec
        return cls(
            group=group.name,
            network=network,
            vector=tuple(vector),
            images=tuple(images),
            entities=tuple(entities),
            sensors=tuple(x for name, sensor in group.sensors for x in _settings(name, sensor)),
            parts=spec.names,
            branches=spec.branches,
            limits=spec.limits,
            heads=tuple(_heads(group)),
            squashed=squashed,
        )

    @property
    def action_spec(self) -> ActionSpec:
        return ActionSpec(self.parts, self.branches, self.limits)

    def check_fits(self, group: Group) -> None:
        theirs = self.of(group, self.network, self.squashed)
        if (theirs.action_spec, theirs.heads) != (self.action_spec, self.heads):
            raise InputError(
                f"the policy gives {self.action_spec}; the env takes {theirs.action_spec}"
            )
        if theirs._observed != self._observed:
            differing = sorted({x.name for x in set(theirs._observed) ^ set(self._observed)})
            cause = ", ".join(differing[:4]) or "the order of the sensors"
            raise InputError(
                f"the policy was trained on other observations; they differ in {cause}"
            )
        if changed := sorted({key for key, _ in set(theirs.sensors) ^ set(self.sensors)}):
            warnings.warn(f"the policy was trained with another {', '.join(changed)}", stacklevel=4)

    @property
    def _observed(self) -> tuple[Observed | EntityType, ...]:
        return (*self.vector, *self.images, *self.entities)


def _set_of(name: str, features: dict[str, Feature]) -> EntityType:
    shapes = {x.shape for x in features.values()}
    if f"{name}.valid" not in features or len(shapes) > 1 or len(shapes.pop()) != 1:
        raise InputError(
            f"the sensor {name!r} gives no list of items with `valid`, so it is no set"
        )
    names = tuple(key for key in features if key != f"{name}.valid")
    return EntityType(name=name, features=names, single=False, from_obs=True)


def _settings(name: str, sensor: Any) -> list[tuple[str, str]]:
    given = sensor.model_dump(exclude_defaults=True) if isinstance(sensor, Settings) else {}
    return [(f"{name}.{key}", str(value)) for key, value in given.items()]


def _heads(group: Group) -> list[Head]:
    if not isinstance(group.actions, Translation):
        return [Head(choices=count) for count in group.actions.spec.branches]
    return [
        Head(
            choices=len(layout.labels),
            actors=tuple(dict.fromkeys(kind for kind, _ in layout.actors)),
            among=tuple(dict.fromkeys(kind for kind, _ in layout.among)),
        )
        for layout in group.actions.layouts
    ]
