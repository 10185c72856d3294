"""What an analysis can say about one dataset."""

from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, field_validator, model_validator

from hepreco.io.event_file import Layout
from hepreco.physics.cms import Year
from hepreco.report.stored import Alternative
from hepreco.settings import Identifier, Location, OneOrMore, Settings

Ranges = tuple[tuple[NonNegativeInt, NonNegativeInt], ...]
EraName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_]+$", coerce_numbers_to_str=True)]


class Dataset(Settings):
    files: OneOrMore[Location] = Field(min_length=1)
    """Files, folders, globs and URLs."""
    data: bool | None = None
    """By default, files with neither generator weights nor generated particles are collision data."""
    cross_section: PositiveFloat | None = None
    """In pb."""
    sum_of_weights: Literal["events", "runs"] | PositiveFloat | None = None
    """What the cross-section stands for: the events that are read, the Runs tree, or a sample with this sum."""
    generator_weights: Literal["stored", "sign"] | None = None
    """Needed where a few of them are huge, or where files differ in their size."""
    repeated_events: Literal["refuse", "count"] = "refuse"
    group: str | None = None
    era: EraName | None = None
    year: Year | None = None
    """In place of the selection's."""
    triggers: OneOrMore[Identifier] = ()
    """The paths that this primary dataset was recorded with."""
    alternative: Alternative | None = None
    layout: Layout | None = None
    """In place of the analysis's."""
    tree: str | None = None
    """The layout's tree, for a dataset that differs in nothing else."""
    entries: dict[Location, Ranges] = Field({})
    """For some of the files, the only ranges of entries to read, each from its start up to its stop."""

    @field_validator("entries")
    @classmethod
    def _ranges_are_apart(cls, entries: dict[str, Ranges]) -> dict[str, Ranges]:
        for path, ranges in entries.items():
            if any(a > b for a, b in pairwise(end for pair in sorted(ranges) for end in pair)):
                raise ValueError(f"the ranges of {path} overlap or run backwards, so events would be counted twice")
        return {path: tuple(sorted(ranges)) for path, ranges in entries.items()}

    @model_validator(mode="after")
    def _data_is_not_normalised(self) -> Self:
        if self.data and (self.cross_section or self.sum_of_weights or self.alternative):
            raise ValueError("collision data takes no cross_section, sum_of_weights or alternative")
        if self.generator_weights == "sign" and self.sum_of_weights == "runs":
            raise ValueError("the Runs tree sums the stored weights; with their signs, give sum_of_weights as a number")
        return self
