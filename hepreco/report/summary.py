"""What a system contributes to a results folder: numbers, tables and figures."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

from hepreco.report.distribution import Histogram, Measured
from hepreco.report.stored import Results
from hepreco.report.text_table import TextTable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Metrics = Mapping[str, Measured | None]


@dataclass(frozen=True)
class Plot:
    """A figure that has not been drawn yet."""

    name: str
    """Its files' name, without the suffix."""
    caption: str
    draw: "Callable[[], Figure]"
    """It may be sent to another process, so it should hold its own histograms and not all the results."""
    is_key: bool = False
    """Whether the report also shows it at the top."""
    concern: str = ""
    """What in it needs the reader's attention, as a short sentence."""


@dataclass(frozen=True)
class Gallery:
    """Figures that the report shows under one heading."""

    title: str
    explanation: str
    plots: list[Plot]


@dataclass(frozen=True)
class ScanTable:
    """How a system's metrics in a robustness scan are presented."""

    name: str
    title: str
    y_label: str
    in_terminal: bool = False


class Summary:
    """One system's part of the report. A subclass names its `task` and overrides only what it has to show."""

    task: ClassVar[str]
    count_labels: ClassVar[Mapping[str, str]] = {}
    """The system's counts that the terminal shows, each with the words that follow the number."""
    scan_table: ClassVar[ScanTable] = ScanTable("robustness", "Performance under variations, in %", "Metric [%]")

    def __init__(self, results: Results) -> None:
        self.results = results
        self.models: dict[str, dict[str, Any]] = {
            name: card for name, card in results.provenance["models"].items() if card["task"] == self.task
        }
        """The cards of this system's models."""
        self.evaluations = results.evaluations(self.task)
        """For each process, the histograms that this system's evaluation filled."""

    @cached_property
    def scans(self) -> dict[str, dict[str, Histogram]]:
        """For each process, the histograms of the robustness scan, as model/point/histogram."""
        return self.results.scans()

    def numbers(self) -> Mapping[str, Any]:
        """This system's keys of summary.json. The values may hold dataclasses."""
        return {}

    def tables(self) -> Iterable[TextTable]:
        """Tables without rows are left out of the report."""
        return ()

    def galleries(self) -> Iterable[Gallery]:
        """Import the drawing code inside this method, so that a run without figures does not load matplotlib."""
        return ()

    def scan_metrics(self, group: str, model: str, point: str) -> Metrics:
        """A model's performance on one process at one point of a robustness scan, as fractions; nothing if unknown."""
        return {}
