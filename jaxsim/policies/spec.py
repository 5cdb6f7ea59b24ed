"""What a network sees and chooses. It is stored with a policy, so these fields are a format."""

from typing import Annotated

from pydantic import Field, PositiveInt

from jaxsim.actions import ActionSpec
from jaxsim.config import Settings

# Far above real use. With them, a small file cannot ask for a network that takes hours to trace.
MOST_UNITS, MOST_LAYERS, MOST_PARTS = 1 << 16, 64, 256
Units = Annotated[int, Field(ge=1, le=MOST_UNITS)]
Layers = Annotated[tuple[Units, ...], Field(max_length=MOST_LAYERS)]


class NetworkSettings(Settings):
    hidden: Layers = (128, 128)  # for the actor, and again for the critic
    recurrent: int = Field(default=0, ge=0, le=MOST_UNITS)  # the size of a GRU after those layers
    channels: Layers = (16, 32, 32)  # of the convolutions over each image
    sets: tuple[str, ...] = ()  # sensors whose items are attended to as entities, in any order
    ignore: tuple[str, ...] = ()  # features that it is not shown, as "sensor.feature"
    entity_width: Units = 32
    attention_heads: Units = 4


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

    choices: Units
    actors: tuple[str, ...] = ()
    among: tuple[str, ...] = ()


class PolicySpec(Settings):
    group: str | None
    network: NetworkSettings
    vector: tuple[Observed, ...]
    images: tuple[Observed, ...] = Field(max_length=MOST_LAYERS)
    entities: tuple[EntityType, ...] = Field(max_length=MOST_PARTS)
    parts: tuple[str, ...]
    branches: tuple[Units, ...]
    limits: tuple[tuple[float, float], ...]
    heads: tuple[Head, ...] = Field(max_length=MOST_PARTS)
    squashed: bool  # as brax has it: one flat vector in, and a float out for every part
    # The env's settings that give the inputs and actions their meaning, each with its JSON.
    trained_with: tuple[tuple[str, str], ...]

    @property
    def action_spec(self) -> ActionSpec:
        return ActionSpec(self.parts, self.branches, self.limits)
