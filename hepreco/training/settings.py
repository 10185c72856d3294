"""The settings that every training has. Each system's recipe adds its own."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
)

from hepreco.io.event_file import Layout
from hepreco.physics.selection import Selection
from hepreco.settings import ModelName, Settings


def or_preset(presets: dict[str, Any]) -> BeforeValidator:
    """Lets a setting be given as the name of one of `presets`."""

    def look_up(given: Any) -> Any:
        if isinstance(given, str) and given not in presets:
            raise ValueError(f"'{given}' is not a preset ({', '.join(presets)})")
        return presets[given] if isinstance(given, str) else given

    return BeforeValidator(look_up)


class Augmentation(Settings):
    """Standard deviations of the variations that each epoch draws anew."""

    jet_scale: NonNegativeFloat = 0
    """One shift for all the jets of an event."""
    jet_resolution: NonNegativeFloat = 0
    """One for each jet."""

    @property
    def moves_jets(self) -> bool:
        return bool(self.jet_scale or self.jet_resolution)


class Training(Settings):
    not_inherited: ClassVar[tuple[str, ...]] = ()
    """A system's own settings that a fine-tuning does not take over from its model."""
    task: str
    start_from: ModelName | None = None
    augmentation: Augmentation = Augmentation()
    selection: Selection = Selection()
    layout: Layout = Layout()
    epochs: PositiveInt = 10
    batch_size: PositiveInt = 512
    learning_rate: PositiveFloat = 3e-3
    schedule: Literal["plateau", "one-cycle"] = "plateau"
    weight_decay: NonNegativeFloat = 0.02
    validation_fraction: Annotated[float, Field(gt=0, lt=1)] = 0.05
    seed: NonNegativeInt = 0

    @field_validator("selection")
    @classmethod
    def _can_be_stored(cls, selection: Selection) -> Selection:
        for cut in selection.object_cuts:
            if not isinstance(cut, str):
                raise ValueError(f"a model stores its selection, and cannot store {cut}; write that cut as a formula")
        return selection
