"""results.json: everything that the tables and figures are made from."""

import json
from pathlib import Path
from typing import Any, Literal

import hist
import pydantic
import uhi.io.json

from hepreco.errors import HeprecoError, one_line
from hepreco.results.distribution import Histogram
from hepreco.settings import Settings, check_format_version, validate

FORMAT_VERSION = 1
FILE_NAME = "results.json"
NOMINAL = "nominal"

Kind = Literal["simulation", "data", "pseudo-data"]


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
    """Weighted sums and histograms include `scale`; `counts` and `sum_of_weights` do not."""

    model_config = pydantic.ConfigDict(arbitrary_types_allowed=True)

    kind: Kind
    group: str
    alternative: Alternative | None
    cross_section: float | None
    sum_of_weights: float
    scale: float
    counts: dict[str, int]
    cutflow: dict[str, Step]
    lost: list[Loss]
    yields: Histogram
    histograms: dict[str, Histogram]
    """Each observable, with the axes region, variation and x."""
    top_performance: dict[str, Histogram]
    """Predictions against truth, as method/quantity/histogram."""
    tagger_performance: dict[str, Histogram]
    """As tagger/histogram."""
    filter_performance: dict[str, Histogram]
    """As filter/histogram."""
    scan: dict[str, Histogram] = pydantic.Field({})
    """As model/point/histogram."""
    example_jets: dict[str, dict[str, Any]]


class Results(Settings):
    format_version: int = FORMAT_VERSION
    datasets: dict[str, DatasetResult]
    luminosity: float | None
    blinded: list[str]
    log_scale: list[str]
    style: Style
    notes: list[str]
    provenance: dict[str, Any]

    @classmethod
    def load(cls, folder: str | Path) -> "Results":
        path = Path(folder) / FILE_NAME
        try:
            content = loads(path.read_bytes())
        except OSError as error:
            raise HeprecoError(f"{path}: {error.strerror}") from None
        except (KeyError, TypeError, ValueError, RecursionError) as error:
            raise HeprecoError(f"{path}: damaged or cut off ({one_line(error)})") from None
        check_format_version(content, FORMAT_VERSION, path)
        return validate(cls, content, path)

    def save(self, folder: Path) -> None:
        (folder / FILE_NAME).write_text(dumps(self))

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

    def by_group(
        self, kind: Literal["top_performance", "tagger_performance", "filter_performance", "scan"]
    ) -> dict[str, dict[str, Histogram]]:
        """The comparisons with truth of each process that has any, summed over its datasets."""
        summed: dict[str, dict[str, Histogram]] = {}
        for group, names in self.groups.items():
            for name in names:
                for key, histogram in getattr(self.datasets[name], kind).items():
                    histograms = summed.setdefault(group, {})
                    histograms[key] = histograms[key] + histogram if key in histograms else histogram
        return summed

    @property
    def data_label(self) -> str:
        return "Pseudo-data" if any(dataset.kind == "pseudo-data" for dataset in self.data) else "Data"


def dumps(content: Any) -> str:
    """JSON, with histograms in the UHI format."""
    return json.dumps(
        content, default=lambda value: dict(value) if isinstance(value, Settings) else uhi.io.json.default(value)
    )


def loads(text: bytes) -> Any:
    def revived(record: dict[str, Any]) -> Any:
        if not isinstance(record.get("uhi_schema"), int):
            return record
        # Only inside a histogram: the hook would also convert a user's dataset or key that is called "values".
        for part in (record["storage"], *record["axes"]):
            uhi.io.json.object_hook(part)
        return hist.Hist(record)

    return json.loads(text, object_hook=revived)
