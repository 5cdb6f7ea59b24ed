"""What a network sees and chooses. It is stored with a policy, so these fields are a format."""

from typing import Annotated

import flax.linen as nn
from pydantic import Field, PositiveInt, field_validator

from jaxsim.actions import ActionSpec
from jaxsim.config import Settings
from jaxsim.errors import InputError
from jaxsim.own_parts import Own, OwnPart, drop_module, make_missing_error
from jaxsim.sensors.base import Picture

# These limits, far above real use, keep a small file from asking for hours of tracing.
MOST_UNITS, MOST_LAYERS, MOST_PARTS = 1 << 16, 64, 256
Units = Annotated[int, Field(ge=1, le=MOST_UNITS)]
Layers = Annotated[tuple[Units, ...], Field(max_length=MOST_LAYERS)]


class NetworkSettings(Settings):
    """The `[network]` table of a recipe: the sizes of the layers, and what they are shown."""

    hidden: Layers = (128, 128)  # for the actor, and again for the critic
    recurrent: int = Field(default=0, ge=0, le=MOST_UNITS)  # the size of a GRU after those layers
    channels: Layers = (16, 32, 32)  # of the convolutions over each image
    sets: tuple[str, ...] = ()  # sensors whose items are attended to as entities, in any order
    ignore: tuple[str, ...] = ()  # features that it is not shown, as "sensor.feature"
    entity_width: Units = 32
    attention_heads: Units = 4
    encoder: Own = None  # a flax module, in the place of the `hidden` layers

    @field_validator("encoder")
    @classmethod
    def _check_module(cls, part: OwnPart | None) -> OwnPart | None:
        if part is not None and not isinstance(part.value, nn.Module | None):
            raise ValueError(f"give an instance of a flax.linen.Module, not {part.value!r:.60}")
        return part


class Observed(Settings):
    """One feature of the observation, named "sensor.feature"."""

    name: str
    shape: tuple[PositiveInt, ...]
    stacked: bool = False  # its first axis is a stack of frames
    shows: Picture | None = None  # as in `Feature`
    high: float = Field(default=1.0, gt=0)  # the greatest depth, or the last class

    @property
    def scaled_shape(self) -> tuple[int, ...]:
        """An image's shape as a network takes it, where each class is a channel."""
        return (*self.shape, int(self.high) + 1) if self.shows == "classes" else self.shape


class EntityType(Settings):
    """A kind of entity that the network embeds, such as the neighbouring vehicles."""

    name: str
    features: tuple[str, ...]
    single: bool  # there is only one; otherwise the network takes any number of them
    from_obs: bool = False  # it is in `NetworkSettings.sets`, and not in `ts.entities`


class Head(Settings):
    """An action branch, or one for each entity of the `actors` types. `among` picks entities."""

    choices: Units
    actors: tuple[str, ...] = ()
    among: tuple[str, ...] = ()


class PolicySpec(Settings):
    """The inputs, layers and actions of one group's network."""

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

    def with_encoder(self, module: OwnPart | None) -> "PolicySpec":
        """Returns a stored spec with the module that it names, and refuses one that lacks it."""
        if (stored := self.network.encoder) is None:
            return self
        if module is None:
            raise make_missing_error("network", stored.name)
        if drop_module(module.name) != drop_module(stored.name):
            raise InputError(f"its network is {stored.name}, not {module.name}")
        network = self.network.model_copy(update={"encoder": module})
        return self.model_copy(update={"network": network})
