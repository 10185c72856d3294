"""Everything in a results folder that is made from results.json."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from hepreco.progress import progress_bar
from hepreco.report import datacard
from hepreco.report.names import distinct
from hepreco.report.robustness import Robustness
from hepreco.report.stored import BINS_FILE, Results
from hepreco.report.summary import Gallery, Summary
from hepreco.report.templates import write_templates
from hepreco.report.yields import Yields, is_blinded

_MAX_KEY_FIGURES = 8
Map = Callable[[Callable[[Any], Any], Sequence[Any]], Iterator[Any]]


class Report:
    """The numbers, tables and figures of a run. Each number is worked out once; figures are drawn on request."""

    def __init__(self, results: Results, summaries: Iterable[type[Summary]]) -> None:
        self.results = results
        systems = [summary(results) for summary in summaries]
        self._yields = Yields(results)
        self._parts = [self._yields, *systems, Robustness(results, systems)]
        tables = [table for part in self._parts for table in part.tables() if table.rows]
        self.tables = dict(zip(distinct((table.name for table in tables), ignore_case=True), tables, strict=True))
        self.notes: list[str] = []
        """What writing the report found worth saying, beyond the results' own notes."""

    @property
    def headline(self) -> str:
        """Such as "4500 events read, 3645 selected"."""
        counts = self._yields.counts
        labels = {"jets": "jets"} | {key: label for part in self._parts for key, label in part.count_labels.items()}
        phrases = [f"{counts['events']} events read", f"{counts['selected']} selected"]
        phrases += [f"{counts[key]} {label}" for key, label in labels.items() if counts[key]]
        without = " (without the blinded data)" if any(map(is_blinded, self.results.data)) else ""
        return ", ".join(phrases) + without

    def numbers(self) -> dict[str, Any]:
        """The contents of summary.json, with dataclasses where that has objects."""
        numbers: dict[str, Any] = {}
        for part in self._parts:
            numbers = dict(**numbers, **part.numbers())  # unlike `|`, this refuses a key that two parts claim
        return numbers | {"notes": [*self.results.notes, *self.notes]}

    def galleries(self) -> list[Gallery]:
        """Every figure has a name of its own."""
        galleries = [gallery for part in self._parts for gallery in part.galleries() if gallery.plots]
        names = iter(distinct((plot.name[:200] for g in galleries for plot in g.plots), ignore_case=True))
        return [replace(g, plots=[replace(plot, name=next(names)) for plot in g.plots]) for g in galleries]


def write_report(
    results: Results, folder: Path, summaries: Iterable[type[Summary]], *, plots: bool = True, mapper: Map = map
) -> Report:
    """Write the summary, tables, fit templates, figures and report.html.

    `mapper` works like `map`, and may draw the figures in other processes. Only this one writes.
    """
    report = Report(results, summaries)
    report.notes += write_templates(results, folder / "templates.root") + datacard.write_datacard(results, folder)
    (folder / "summary.json").write_text(json.dumps(report.numbers(), indent=1, allow_nan=False, default=asdict))
    for name, table in report.tables.items():
        table.write_csv(folder / f"{name}.csv")
        table.write_latex(folder / f"{name}.tex")
    galleries = _write_figures(report, folder, mapper) if plots else []

    template = files(__package__).joinpath("report.html.jinja").read_text(encoding="utf-8")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    figures = [(gallery, plot) for gallery in galleries for plot in gallery.plots]
    page = environment.from_string(
        template
    ).render(
        report=report,
        results=results,
        era=None if results.eras else next(iter(results.datasets.values())).era,  # of one era's own report
        galleries=galleries,
        key_figures=[(gallery, plot) for gallery, plot in figures if plot.is_key][:_MAX_KEY_FIGURES],
        concerns=[(gallery, plot) for gallery, plot in figures if plot.concern],
        has_bins_file=(folder / BINS_FILE).exists(),
        datacard=[name for name in (datacard.CARD, datacard.SHAPES) if (folder / name).exists()],
    )
    (folder / "report.html").write_text(page, encoding="utf-8")
    return report


def _write_figures(report: Report, folder: Path, mapper: Map) -> list[Gallery]:
    from hepreco.report.canvas import render

    galleries = report.galleries()
    plots = [plot for gallery in galleries for plot in gallery.plots]
    with progress_bar("Figures", len(plots)) as advance:
        for rendered in mapper(partial(render, report.results.style), plots):
            for name, content in rendered.items():
                (folder / name).write_bytes(content)
            advance(1)
    return galleries
