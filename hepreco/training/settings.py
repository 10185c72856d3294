"""What a training can be told."""

from typing import Annotated, Any

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from hepreco.nn.cpt import PRESETS, Size
from hepreco.physics.selection import Selection
from hepreco.reading import Layout
from hepreco.settings import Settings


class Training(Settings):
    network: Size = Size()
    """Sizes, or the name of a preset."""
    tops: Annotated[int, Field(ge=1, le=4)] = 2
    """Events with another number of true tops are left out."""
    selection: Selection = Selection()
    layout: Layout = Layout()
    epochs: PositiveInt = 10
    batch_size: PositiveInt = 512
    learning_rate: PositiveFloat = 3e-3
    weight_decay: NonNegativeFloat = 0.02
    validation_fraction: Annotated[float, Field(gt=0, lt=1)] = 0.05
    seed: NonNegativeInt = 0

    @field_validator("network", mode="before")
    @classmethod
    def _preset(cls, network: Any) -> Any:
        if isinstance(network, str) and network not in PRESETS:
            raise ValueError(f"'{network}' is not a preset ({', '.join(PRESETS)})")
        return PRESETS[network] if isinstance(network, str) else network
