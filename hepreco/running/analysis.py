"""What an analysis can say, in YAML or in Python."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, Field, PositiveFloat, ValidationInfo, field_validator, model_validator

from hepreco.errors import did_you_mean
from hepreco.io.event_file import Layout
from hepreco.model import Device
from hepreco.physics.cms import Year
from hepreco.physics.formulas import Definitions, FormulaOrFunction, FreeName, Function, free_name
from hepreco.physics.jet_corrections import JetCorrections
from hepreco.physics.observable import Observable
from hepreco.physics.selection import Selection
from hepreco.physics.variations import JetVariation
from hepreco.report.stored import Style
from hepreco.running import filesets
from hepreco.running.datasets import Dataset, EraName
from hepreco.running.models import ModelEntry, alias
from hepreco.running.weighting import Weight
from hepreco.settings import Identifier, Location, OneOrMore, Settings

MAX_SCAN_POINTS = 100
SCANNED = {"jet_scale": "scale", "jet_resolution": "resolution"}  # to the fields of a JetVariation


class Region(Settings):
    cut: FormulaOrFunction = "True"
    blind: bool | None = None
    """By default, only if it shares events with a region that is."""


class Correction(Settings):
    """One correction of a correctionlib file, which formulas can then call."""

    file: Location
    name: str


class Skim(Settings):
    """The events of some regions, written to files of their own."""

    regions: OneOrMore[str] = ()
    """By default all."""
    branches: OneOrMore[str] = ()
    """Stored ones, with * for any text, beside those that the analysis itself reads."""
    columns: dict[Identifier, FormulaOrFunction] = Field({})
    """Values to compute, nominally and under each jet variation."""


class Era(Settings):
    """The settings that may differ between periods of data taking. An analysis has them too, for all its eras."""

    luminosity: PositiveFloat | None = None
    """In 1/pb."""
    selection: Selection = Selection()
    golden_json: Location | None = None
    triggers: OneOrMore[Identifier] = ()
    met_filters: OneOrMore[Identifier] = ()
    definitions: Definitions = Field({})
    corrections: dict[FreeName, Correction] = Field({})
    weights: dict[Identifier, Weight] = Field({})
    jet_corrections: JetCorrections | None = None
    jet_variations: dict[Identifier, JetVariation] = Field({})

    @field_validator("jet_variations")
    @classmethod
    def _scales_can_go_down(cls, variations: dict[str, JetVariation]) -> dict[str, JetVariation]:
        for name, variation in variations.items():
            if variation.scale >= 1:
                raise ValueError(f"the scale of '{name}' is a shift, such as 0.02 for 2%, and must be below 1")
        return variations

    @property
    def files(self) -> list[str]:
        """Those that these settings name."""
        jets = self.jet_corrections
        named = [*self.corrections.values(), *filter(None, (jets, jets and jets.veto_map))]
        return [*filter(None, [self.golden_json]), *(each.file for each in named)]

    @property
    def systematics(self) -> list[str]:
        """The names of the sources, each of which becomes NAME_up and NAME_down."""
        varied = [name for name, weight in self.weights.items() if weight.is_varied]
        return [*varied, *self.jet_variations, *(self.jet_corrections.systematics if self.jet_corrections else ())]


class Analysis(Era):
    """A whole analysis: its datasets, cuts, weights, systematics and histograms.

    The keys are those of the YAML file, and docs/settings.md explains each. From Python, a function of `e` can
    stand wherever a formula can.

    Args:
        datasets: Names to datasets, each with its `files` and, for simulation, its `cross_section`.
        fileset: A coffea fileset, or the path of its JSON file, to which `datasets` adds.
        luminosity: In 1/pb.
        selection: The cuts on objects and events.
        regions: Names to further cuts.
        observables: Names to what is histogrammed in each region, beside the standard ones.
        models: Shipped names or ONNX files, or "none". Another's tagger is a dict that maps its variables.

    Examples:
        >>> analysis = hepreco.Analysis(
        ...     datasets={"tt": {"files": sample}},
        ...     regions={"two_b": lambda e: ak.num(e.bjets) >= 2, "no_b": "count(bjets) == 0"},
        ...     observables={"ht": {"value": "sum(jets.pt)", "bins": 20, "range": [0, 1000]}},
        ...     models="none",
        ... )
        >>> hepreco.run(analysis, "out", plots=False).regions
        ['two_b', 'no_b']
    """

    datasets: dict[str, Dataset] = Field(min_length=1)
    fileset: str | dict[str, Any] | None = Field(None, exclude=True)
    layout: Layout = Layout()
    eras: dict[EraName, Era] = Field({})
    uncorrelated: OneOrMore[Identifier] = ()
    """The systematics that each era has on its own, as NAME_ERA."""
    models: OneOrMore[ModelEntry] = ("cpt",)
    stored_taggers: OneOrMore[Annotated[Identifier, AfterValidator(lambda name: name.removeprefix("Jet_"))]] = ()
    """Discriminants in the files, such as btagDeepFlavB, to draw beside the taggers among the models."""
    regions: dict[str, Region] = Field({"selected": Region()}, min_length=1)
    unblind: OneOrMore[Literal["cutflow", "friend_trees", "skim"]] = ()
    """Outputs that may show the data of blinded regions."""
    observables: dict[Identifier, Observable | None] = Field({})
    """Added to the standard ones; null removes one of those."""
    unvaried: OneOrMore[Identifier] = ()
    """Collections or branches that formulas may read although the jet variations leave them alone."""
    scan: dict[Identifier, Annotated[OneOrMore[float], Field(max_length=MAX_SCAN_POINTS)]] = Field({})
    """The sizes of each variation at which the models are evaluated."""
    signals: OneOrMore[str] = ()
    """The groups that classifiers, and a datacard's fit, are to pick out of the rest of the simulation."""
    datacard: dict[str, Identifier] = Field({})
    """The channels of a Combine datacard: regions, each with its observable."""
    skim: Skim | None = None
    evaluate: bool = True
    """Whether simulation is compared with its truth, which takes most of the time spent on reading NanoAOD."""
    chi_square: bool = False
    device: Device = "cpu"
    friend_trees: bool = False
    skip_bad_files: bool = False
    style: Style = Style()

    @model_validator(mode="before")
    @classmethod
    def _datasets_from_the_fileset(cls, given: Any, info: ValidationInfo) -> Any:
        if not isinstance(given, Mapping) or not isinstance(given.get("fileset"), str | Path | Mapping):
            return given
        fileset = given["fileset"] if isinstance(given["fileset"], Mapping) else str(given["fileset"])
        datasets = filesets.datasets_of(fileset, given.get("datasets") or {}, info.context)
        return {**given, "fileset": fileset, "datasets": datasets}

    @field_validator("models")
    @classmethod
    def _models_differ(cls, models: tuple[ModelEntry, ...]) -> tuple[ModelEntry, ...]:
        named = [model for model in models if model != "none"]
        if len({free_name(alias(model)) for model in named}) < len(named):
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
        return {
            name: region if isinstance(region, dict | Region) else {} if region is None else {"cut": region}
            for name, region in regions.items()
        }

    @field_validator("skim", mode="before")
    @classmethod
    def _plain_skim(cls, skim: Any) -> Any:
        return {"true": {}, "false": None}.get(str(skim).lower(), skim)

    @model_validator(mode="after")
    def _names_refer_to_something(self) -> Self:
        groups = {self.group_of(name) for name in self.datasets}
        nominal = {name for name, dataset in self.datasets.items() if not dataset.alternative and not dataset.data}
        periods: list[Era] = [self, *self.eras.values()]
        alternatives = {dataset.alternative.systematic for dataset in self.datasets.values() if dataset.alternative}
        references: list[tuple[str, Iterable[str], Iterable[str]]] = [
            ("signals", self.signals, groups),
            ("style.labels", self.style.labels, groups | set(self.regions)),
            ("datacard", self.datacard, self.regions),
            ("skim.regions", self.skim.regions if self.skim else (), self.regions),
            ("uncorrelated", self.uncorrelated, alternatives.union(*(period.systematics for period in periods))),
        ]
        for period in periods:
            references += [
                (f"weights.{n}.datasets", w.datasets, {*self.datasets, *groups}) for n, w in period.weights.items()
            ]
        for name, dataset in self.datasets.items():
            if dataset.alternative:
                references.append((f"datasets.{name}.alternative.to", (dataset.alternative.to,), nominal))
            if dataset.era:
                references.append((f"datasets.{name}.era", (dataset.era,), self.eras))
        for place, names, known in references:
            for name in set(names).difference(known):
                raise ValueError(f"{place}: nothing is called '{name}'{did_you_mean(name, known)}")
        return self

    @model_validator(mode="after")
    def _eras_are_whole(self) -> Self:
        used = {name: self.era_of(name) for name in self.datasets}
        for name, era in used.items():
            if self.eras and (era is None or self.datasets[name].era not in (None, era)):
                raise ValueError(f"dataset '{name}' needs one era, which for an alternative is its nominal sample's")
        for era in self.eras.keys() - set(used.values()):
            raise ValueError(f"no dataset has 'era: {era}'")
        if self.eras and (self.luminosity or not all(era.luminosity for era in self.eras.values())):
            raise ValueError("give each era its luminosity, and none for the whole analysis")
        return self

    @model_validator(mode="after")
    def _nothing_is_said_twice(self) -> Self:
        replaced = [(d.alternative.to, d.alternative.variation) for d in self.datasets.values() if d.alternative]
        for nominal, variation in {pair for pair in replaced if replaced.count(pair) > 1}:
            raise ValueError(f"two datasets are the variation {variation} of '{nominal}'; make them one dataset")
        for name, dataset in self.datasets.items():
            own = self.of_dataset(name)
            sources = own.systematics + ([dataset.alternative.systematic] if dataset.alternative else [])
            for source in {source for source in sources if sources.count(source) > 1}:
                raise ValueError(f"'{source}' names two systematics; give each weight, variation and sample its own")
            names = [*map(alias, self.models), *own.definitions, *own.corrections, *own.selection.others]
            for twice in {each for each in names if names.count(each) > 1}:
                raise ValueError(f"'{twice}' is the name of two things that formulas can use")
            if own.triggers and dataset.triggers:
                raise ValueError("give triggers for the whole analysis or for each primary dataset, not both")
            layout = dataset.layout or self.layout
            if dataset.tree and layout.tree not in (None, dataset.tree):
                raise ValueError(f"dataset '{name}' has the tree '{dataset.tree}', but its layout '{layout.tree}'")
        if self.datacard and not (self.signals and self.total_luminosity):
            raise ValueError("a datacard needs signals and a luminosity")
        return self

    @property
    def total_luminosity(self) -> float | None:
        return self.luminosity or sum(era.luminosity or 0 for era in self.eras.values()) or None

    @property
    def has_regions(self) -> bool:
        """Whether the analyst has written any, in which case the default event cuts do not apply."""
        return "regions" in self.model_fields_set

    @property
    def blinded(self) -> list[str]:
        return [name for name, region in self.regions.items() if region.blind]

    def nominal_of(self, dataset: str) -> str:
        alternative = self.datasets[dataset].alternative
        return alternative.to if alternative and alternative.to in self.datasets else dataset

    def group_of(self, dataset: str) -> str:
        nominal = self.nominal_of(dataset)
        return self.datasets[nominal].group or nominal

    def era_of(self, dataset: str) -> str | None:
        return self.datasets[self.nominal_of(dataset)].era

    def cross_section_of(self, dataset: str) -> float | None:
        return self.datasets[dataset].cross_section or self.datasets[self.nominal_of(dataset)].cross_section

    def layout_of(self, dataset: str) -> Layout:
        settings = self.datasets[dataset]
        layout = settings.layout or self.layout
        return layout.model_copy(update={"tree": settings.tree}) if settings.tree else layout

    def systematic_of(self, dataset: str, source: str) -> str:
        """What a source of uncertainty is called in that dataset's histograms."""
        era = self.era_of(dataset)
        return f"{source}_{era}" if era and source in self.uncorrelated else source

    def of_dataset(self, dataset: str) -> "Analysis":
        """The analysis as it holds for one dataset, with the settings of its era and its year."""
        name = self.era_of(dataset)
        era = self.eras[name] if name in self.eras else Era()
        changes = {key: getattr(era, key) for key in era.model_fields_set}
        changes |= {key: getattr(self, key) | value for key, value in changes.items() if isinstance(value, dict)}
        selection = self.selection.changed_by(era.selection).with_definitions(self.definitions | era.definitions)
        named_year = name if name in get_args(Year) and name not in ("2022", "2023") else None  # those have halves
        if year := self.datasets[dataset].year or selection.year or named_year:
            selection = selection.model_copy(update={"year": year})
        return self.model_copy(update=changes | {"selection": selection})

    def cuts(self) -> Iterator[str | Function]:
        yield from (region.cut for region in self.regions.values())

    def formulas(self) -> Iterator[str | Function]:
        """All that are computed from the selected objects, and the functions in their place."""
        yield from self.cuts()
        for observable in filter(None, self.observables.values()):
            yield from (axis.value for axis in (observable, observable.y, observable.truth) if axis)
            if observable.truth:
                yield observable.truth.cut
        for weight in self.weights.values():
            yield from weight.formulas()
        if self.skim:
            yield from self.skim.columns.values()

    @property
    def has_functions(self) -> bool:
        given = [*self.formulas(), *self.definitions.values(), *self.selection.object_cuts]
        return any(isinstance(each, Function) for each in given)
