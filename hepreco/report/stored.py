"""results.json: everything that the tables and figures are made from."""

import uuid
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pydantic

from hepreco.atomic import replacing
from hepreco.errors import HeprecoError, one_line
from hepreco.report import bins
from hepreco.report.distribution import Histogram
from hepreco.settings import Settings, check_format_version, validate

FORMAT_VERSION = 2
FILE_NAME, BINS_FILE = "results.json", "histograms.parquet"
NOMINAL = "nominal"

Kind = Literal["simulation", "data", "pseudo-data"]
_MOST_BINS_AS_TEXT, _MOST_FILLED_AS_TEXT = 5_000_000, 250_000  # either takes about a second


def _unless_unread(given: Any, validated: Callable[[Any], Any]) -> Any:
    is_unread = isinstance(given, dict) and any(isinstance(value, partial) for value in given.values())
    return bins.OnDemand(given) if is_unread else validated(given)


_Histograms = Annotated[dict[str, Histogram], pydantic.WrapValidator(_unless_unread), pydantic.PlainSerializer(dict)]
_ReadAtOnce = pydantic.BeforeValidator(lambda given: given() if isinstance(given, partial) else given)


class Style(Settings):
    experiment: Literal["ATLAS", "CMS", "LHCb", "ALICE"] | None = None
    status: str = ""
    """Follows the experiment's name: Preliminary, Work in progress..."""
    energy: pydantic.PositiveFloat | None = None
    """In TeV."""
    labels: dict[str, str] = pydantic.Field({})
    """For groups and regions. Unlike names, labels may hold $maths$."""


class Alternative(Settings):
    """Marks a dataset as a systematic variation of another, and not as a process of its own."""

    to: str
    systematic: str
    direction: Literal["up", "down"] = "up"

    @property
    def variation(self) -> str:
        return f"{self.systematic}_{self.direction}"


class Loss(Settings):
    """Entries that could not be read; all of a file if there is no range."""

    path: str
    cause: str
    start: int | None = None
    stop: int | None = None


class Step(Settings):
    events: int
    sumw: float
    sumw2: float


class DatasetResult(Settings):
    """What a run found in one dataset.

    Weighted sums and histograms are already multiplied by `scale`; `counts` and `sum_of_weights` are not. If the
    analysis has a blinded region, data has no counts and no cutflows, from which its yield could be worked out.
    """

    model_config = pydantic.ConfigDict(arbitrary_types_allowed=True)

    kind: Kind
    group: str
    era: str | None = None
    alternative: Alternative | None
    cross_section: float | None
    sum_of_weights: float
    scale: float
    counts: dict[str, int]
    cutflow: dict[str, Step]
    region_cutflows: dict[str, dict[str, Step]] = pydantic.Field({})
    """For each region, what is left of the selected events after each of its own cuts."""
    lost: list[Loss]
    yields: Annotated[Histogram, _ReadAtOnce]
    histograms: _Histograms
    """Each observable, with the axes region, variation and x."""
    matrices: _Histograms = pydantic.Field({})
    """Each observable with a second axis; and NAME/response, NAME/misses and NAME/fakes for one with a true value."""
    evaluations: dict[str, _Histograms]
    """For each system, by its task: the histograms that compare its models with the truth, as model/histogram."""
    scan: _Histograms
    """The models' performance under variations, as model/point/histogram."""
    examples: dict[str, dict[str, Any]]
    """For each model that has one, a single event or jet to draw."""

    def all_histograms(self) -> Iterator[Histogram]:
        for each in ({"": self.yields}, self.histograms, self.matrices, self.scan, *self.evaluations.values()):
            yield from each.values()


class Results(Settings):
    """The histograms and sums of one run. `hepreco.run` returns them, and stores them as results.json.

    Attributes:
        datasets: For each dataset, its `yields`, `histograms`, `cutflow` and normalisation.
        luminosity: In 1/pb, summed over the eras.
        blinded: The regions whose data is withheld.
        applied: The cuts and choices behind the numbers, as sentences.
        notes: What the files lacked, and what was left out.
        provenance: The settings, files, models and package versions.

    Examples:
        >>> analysis = hepreco.Analysis(datasets={"tt": {"files": sample}}, models="none")
        >>> results = hepreco.run(analysis, "out", plots=False)
        >>> results.datasets["tt"].histograms["met"].axes.name
        ('region', 'variation', 'x')
        >>> hepreco.Results.load("out").regions
        ['selected']
    """

    format_version: int = FORMAT_VERSION
    datasets: dict[str, DatasetResult]
    luminosity: float | None
    eras: dict[str, float | None] = pydantic.Field({})
    blinded: list[str]
    log_scale: list[str]
    style: Style
    applied: list[str]
    notes: list[str]
    provenance: dict[str, Any]

    @pydantic.model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, stored: Any) -> Any:
        """Format 1 had a field of its own for each system's histograms."""
        if not isinstance(stored, dict) or stored.get("format_version") != 1:
            return stored
        fields = {"tops": "top_performance", "flavour": "tagger_performance", "filter": "filter_performance"}
        try:
            for dataset in stored["datasets"].values():
                dataset["evaluations"] = {task: dataset.pop(field) for task, field in fields.items()}
                dataset["examples"] = dataset.pop("example_jets")
                dataset.setdefault("scan", {})
        except (AttributeError, KeyError, TypeError) as error:
            raise ValueError(f"damaged ({error!r})") from None
        return stored | {"format_version": 2, "applied": []}

    @classmethod
    def load(cls, folder: str | Path) -> "Results":
        """Read the results that a run left in `folder`, whichever release wrote them.

        Of a large run, each histogram is read when it is first used.
        """
        path = Path(folder) / FILE_NAME
        reader = cache(partial(bins.Reader, path.with_name(BINS_FILE)))
        try:
            content = bins.loads(path.read_bytes(), lambda record: partial(reader().histogram, record))
        except OSError as error:
            raise HeprecoError(f"{path}: {error.strerror}") from None
        except (KeyError, TypeError, ValueError, RecursionError) as error:
            raise HeprecoError(f"{path}: damaged or cut off ({one_line(error)})") from None
        check_format_version(content, FORMAT_VERSION, path)
        if reader.cache_info().currsize and content.pop("bins_id", None) != reader().note:
            raise HeprecoError(f"{path}: the {BINS_FILE} beside it is from another run")
        return validate(cls, content, path)

    def save(self, folder: str | Path) -> None:
        """Write results.json into `folder`, from which `hepreco.plot` makes the tables and figures.

        The bins of a large run go into histograms.parquet beside it.
        """
        with replacing(Path(folder) / FILE_NAME) as scratch:
            if self._fits_in_text():
                scratch.write_text(bins.dumps(self))
                return
            set_aside, bins_id = list[Histogram](), uuid.uuid4().hex
            scratch.write_text(bins.dumps(dict(self) | {"bins_id": bins_id}, set_aside))
            with replacing(Path(folder) / BINS_FILE) as other_scratch:
                bins.write(other_scratch, set_aside, bins_id)

    def _fits_in_text(self) -> bool:
        values = [h.values(flow=True) for dataset in self.datasets.values() for h in dataset.all_histograms()]
        is_few = sum(each.size for each in values) <= _MOST_BINS_AS_TEXT
        return is_few and sum(map(np.count_nonzero, values)) <= _MOST_FILLED_AS_TEXT

    def of_era(self, era: str) -> "Results":
        """The part that belongs to one of the `eras`, with that era's luminosity."""
        datasets = {name: dataset for name, dataset in self.datasets.items() if dataset.era == era}
        return self.model_copy(update={"datasets": datasets, "luminosity": self.eras[era], "eras": {}})

    @property
    def regions(self) -> list[str]:
        return list(next(iter(self.datasets.values())).yields.axes["region"])

    @property
    def observables(self) -> list[str]:
        return list(next(iter(self.datasets.values())).histograms)

    @property
    def data(self) -> list[DatasetResult]:
        return [dataset for dataset in self.datasets.values() if dataset.kind != "simulation"]

    @property
    def groups(self) -> dict[str, list[str]]:
        """The names of each process's simulated datasets, without the alternative ones."""
        groups: dict[str, list[str]] = {}
        for name, dataset in self.datasets.items():
            if dataset.kind == "simulation" and not dataset.alternative:
                groups.setdefault(dataset.group, []).append(name)
        return groups

    def evaluations(self, task: str) -> dict[str, dict[str, Histogram]]:
        """One system's comparisons with the truth, for each process that has any, summed over its datasets."""
        return self._by_group(lambda dataset: dataset.evaluations.get(task, {}))

    def scans(self) -> dict[str, dict[str, Histogram]]:
        """The histograms of the robustness scans, for each process that has any, summed over its datasets."""
        return self._by_group(lambda dataset: dataset.scan)

    def _by_group(self, part: Callable[[DatasetResult], dict[str, Histogram]]) -> dict[str, dict[str, Histogram]]:
        summed: dict[str, dict[str, Histogram]] = {}
        for group, names in self.groups.items():
            for name in names:
                for key, histogram in part(self.datasets[name]).items():
                    histograms = summed.setdefault(group, {})
                    histograms[key] = histograms[key] + histogram if key in histograms else histogram
        return summed

    @property
    def data_label(self) -> str:
        return "Pseudo-data" if any(dataset.kind == "pseudo-data" for dataset in self.data) else "Data"
