"""What an analysis YAML can say."""

import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import hist
from pydantic import AfterValidator, Field, PositiveFloat, field_validator, model_validator

from hepreco.errors import did_you_mean
from hepreco.io.event_file import Layout
from hepreco.model import Device
from hepreco.physics.expression import Formula
from hepreco.physics.selection import Selection
from hepreco.physics.variations import JetVariation
from hepreco.report.stored import Alternative, Style
from hepreco.settings import Identifier, Location, ModelName, OneOrMore, Settings

MAX_BINS = 10_000
MAX_SCAN_POINTS = 100
SCANNED = {"jet_scale": "scale", "jet_resolution": "resolution"}  # to the fields of a JetVariation


class Dataset(Settings):
    files: OneOrMore[Location] = Field(min_length=1)
    """Files, folders, globs and URLs."""
    data: bool | None = None
    """By default, files with neither generator weights nor generated particles are collision data."""
    cross_section: PositiveFloat | None = None
    """In pb."""
    sum_of_weights: Literal["events", "runs"] | PositiveFloat | None = None
    """What the cross-section stands for: the events read, the Runs tree, or this number. A skim has to say."""
    group: str | None = None
    triggers: OneOrMore[Identifier] = ()
    """The paths that this primary dataset was recorded with."""
    alternative: Alternative | None = None
    layout: Layout | None = None

    @model_validator(mode="after")
    def _data_is_not_normalised(self) -> Self:
        if self.data and (self.cross_section or self.sum_of_weights or self.alternative):
            raise ValueError("collision data takes no cross_section, sum_of_weights or alternative")
        return self


class Region(Settings):
    cut: Formula = "True"
    blind: bool = False


class Observable(Settings):
    value: Formula
    bins: Annotated[int, Field(gt=0, le=MAX_BINS)] | Annotated[tuple[float, ...], Field(max_length=MAX_BINS + 1)]
    """A number of equal bins across `range`, or their edges."""
    range: tuple[float, float] | None = None
    label: str | None = None
    log: bool = False

    @model_validator(mode="after")
    def _bins_ascend(self) -> Self:
        if isinstance(self.bins, int) == (self.range is None):
            raise ValueError("give a number of bins with a range, or a list of edges without one")
        edges: Any = self.range or self.bins
        if len(edges) < 2 or any(low >= high for low, high in pairwise(edges)):
            raise ValueError("bin edges must ascend")
        return self

    def axis(self) -> hist.axis.Regular | hist.axis.Variable:
        options: dict[str, Any] = {"name": "x", "label": self.label or self.value}
        if isinstance(self.bins, int) and self.range:
            return hist.axis.Regular(self.bins, *self.range, **options)
        return hist.axis.Variable(self.bins, **options)  # type: ignore[arg-type]


class Correction(Settings):
    """One correction of a correctionlib file, which formulas can then call."""

    file: Location
    name: str


class Weight(Settings):
    """A factor on simulated events. A formula with one value an object gives their product."""

    nominal: Formula = "1"
    up: Formula | None = None
    down: Formula | None = None
    datasets: OneOrMore[str] = ()
    """Datasets or groups; by default all simulation."""


class Analysis(Settings):
    datasets: dict[str, Dataset] = Field(min_length=1)
    fileset: Location | None = None
    """A JSON list of datasets, which `datasets` adds to."""
    layout: Layout = Layout()
    luminosity: PositiveFloat | None = None
    """In 1/pb."""
    selection: Selection = Selection()
    models: OneOrMore[ModelName] = ("cpt",)
    stored_taggers: OneOrMore[Annotated[Identifier, AfterValidator(lambda name: name.removeprefix("Jet_"))]] = ()
    """Discriminants in the files, such as btagDeepFlavB, to draw beside the taggers among the models."""
    regions: dict[str, Region] = Field({"selected": Region()}, min_length=1)
    observables: dict[Identifier, Observable | None] = Field({})
    """Added to the standard ones; null removes one of those."""
    golden_json: Location | None = None
    triggers: OneOrMore[Identifier] = ()
    met_filters: OneOrMore[Identifier] = ()
    corrections: dict[Identifier, Correction] = Field({})
    weights: dict[Identifier, Weight] = Field({})
    jet_variations: dict[Identifier, JetVariation] = Field({})
    scan: dict[Identifier, Annotated[OneOrMore[float], Field(max_length=MAX_SCAN_POINTS)]] = Field({})
    """The sizes of each variation at which the models are judged."""
    signals: OneOrMore[str] = ()
    """Groups that classifiers should pick out of the rest of the simulation."""
    chi_square: bool = False
    device: Device = "cpu"
    friend_trees: bool = False
    skip_bad_files: bool = False
    style: Style = Style()

    @field_validator("models")
    @classmethod
    def _models_differ(cls, models: tuple[str, ...]) -> tuple[str, ...]:
        named = [model for model in models if model != "none"]
        if len({alias(model) for model in named}) < len(named):
            raise ValueError("two models have the same name")
        return tuple(named)

    @field_validator("scan")
    @classmethod
    def _sizes_are_possible(cls, scan: dict[str, tuple[float, ...]]) -> dict[str, tuple[float, ...]]:
        if min(scan.get("jet_scale") or [0]) <= -1 or min(scan.get("jet_resolution") or [0]) < 0:
            raise ValueError("a jet_scale must be above -1, and a jet_resolution cannot be negative")
        return {name: tuple(sorted(set(sizes) - {0})) for name, sizes in scan.items()}

    @field_validator("regions", mode="before")
    @classmethod
    def _bare_cuts(cls, regions: Any) -> Any:
        if not isinstance(regions, dict):
            return regions
        return {name: {"cut": region} if isinstance(region, str) else region or {} for name, region in regions.items()}

    @model_validator(mode="after")
    def _names_refer_to_something(self) -> Self:
        groups = {self.group_of(name) for name in self.datasets}
        references = [
            (f"weights.{name}.datasets", weight.datasets, {*self.datasets, *groups})
            for name, weight in self.weights.items()
        ]
        references.append(("signals", self.signals, groups))
        references.append(("style.labels", tuple(self.style.labels), groups | set(self.regions)))
        for name, dataset in self.datasets.items():
            nominal = {
                other for other, settings in self.datasets.items() if not settings.alternative and not settings.data
            }
            references.append(
                (f"datasets.{name}.alternative.to", (dataset.alternative.to,) if dataset.alternative else (), nominal)
            )
        for place, names, known in references:
            for name in set(names) - known:
                raise ValueError(f"{place}: nothing is called '{name}'{did_you_mean(name, known)}")
        for name in self.weights.keys() & self.jet_variations.keys():
            raise ValueError(f"'{name}' names both a weight and a jet variation")
        if self.triggers and any(dataset.triggers for dataset in self.datasets.values()):
            raise ValueError("give triggers for the whole analysis or for each primary dataset, not both")
        return self

    @property
    def all_triggers(self) -> set[str]:
        return set(self.triggers).union(*(dataset.triggers for dataset in self.datasets.values()))

    def nominal_of(self, dataset: str) -> str:
        alternative = self.datasets[dataset].alternative
        return alternative.to if alternative and alternative.to in self.datasets else dataset

    def group_of(self, dataset: str) -> str:
        nominal = self.nominal_of(dataset)
        return self.datasets[nominal].group or nominal

    def cross_section_of(self, dataset: str) -> float | None:
        return self.datasets[dataset].cross_section or self.datasets[self.nominal_of(dataset)].cross_section

    def layout_of(self, dataset: str) -> Layout:
        return self.datasets[dataset].layout or self.layout

    def formulas(self) -> Iterator[str]:
        yield from (region.cut for region in self.regions.values())
        yield from (observable.value for observable in self.observables.values() if observable)
        for weight in self.weights.values():
            yield from filter(None, (weight.nominal, weight.up, weight.down))


def alias(model: str) -> str:
    """What formulas, histograms and friend trees call a model."""
    name = re.sub(r"\W", "_", Path(model).name.removesuffix(".onnx"), flags=re.ASCII)
    return name if name[:1].isalpha() else f"model_{name}"
