"""The analysis's own part of the report: yields, cutflows, and data over simulation."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from hepreco.paths import slug
from hepreco.report.distribution import Measured
from hepreco.report.stack import Stack, matrix_keys, stacks_of
from hepreco.report.stored import DatasetResult, Results, Step
from hepreco.report.summary import Gallery, Plot, Summary
from hepreco.report.text_table import Cell, TextTable

BLINDED = "blinded"
_TOTAL, _UP, _DOWN = "All simulation", "Systematic, up", "Systematic, down"
_HISTOGRAMS = {"yields", "histograms", "matrices", "evaluations", "scan", "examples"}
_EXPLANATION = "Red arrows in the ratio mark points off the scale, and data where no simulation is expected."


@dataclass(frozen=True)
class Total(Measured):
    systematic_down: float
    systematic_up: float


@dataclass(frozen=True)
class RegionYield:
    processes: dict[str, Measured]
    simulation: Total | None
    data: int | None

    @classmethod
    def of(cls, counted: Stack) -> "RegionYield":
        values, variances = counted.sumw[:, 0, 0], counted.sumw2[:, 0, 0]
        processes = [Measured(float(v), math.sqrt(variance)) for v, variance in zip(values, variances, strict=True)]
        down, up = (float(side[0]) for side in counted.systematic_errors())
        return cls(
            dict(zip(counted.processes, processes, strict=True)),
            Total(float(values.sum()), math.sqrt(variances.sum()), down, up) if processes else None,
            None if counted.data is None else round(counted.data.values()[0]),
        )


def is_blinded(dataset: DatasetResult) -> bool:
    """Whether its counts are withheld, because a blinded yield could be worked out from them."""
    return dataset.kind != "simulation" and not dataset.counts


def process_name(group: str) -> str:
    """A process's name, marked if a reader could take it for the data or for a total."""
    is_reserved = group.casefold() in map(str.casefold, ("Data", "Pseudo-data", _TOTAL, _UP, _DOWN))
    return f"{group} (simulated process)" if is_reserved else group


def _described(dataset: DatasetResult) -> dict[str, Any]:
    """Its fields without the histograms, and without the optional ones that are empty."""
    empty = {field for field in ("era", "region_cutflows") if not getattr(dataset, field)}
    return dataset.model_dump(exclude=_HISTOGRAMS | empty)


def _cells(step: Step) -> list[Cell]:
    return [step.events, Measured(step.sumw, math.sqrt(step.sumw2))]


class Yields(Summary):
    task = "yields"

    def __init__(self, results: Results) -> None:
        super().__init__(results)
        self._counted = dict(stacks_of(results))
        self.regions = {region: RegionYield.of(counted) for region, counted in self._counted.items()}
        self.counts: Counter[str] = Counter()
        for dataset in results.datasets.values():
            self.counts.update(dataset.counts)

    def numbers(self) -> dict[str, object]:
        return {
            **self.counts,
            "yields": self.regions,
            "datasets": {name: _described(d) for name, d in self.results.datasets.items()},
            "selection": self.results.provenance["analysis"]["selection"],
            "applied": self.results.applied,
        }

    def tables(self) -> list[TextTable]:
        return [self._yields(), self._cutflow(), self._region_cutflows()]

    def _yields(self) -> TextTable:
        results, regions = self.results, self.regions.values()
        rows: list[list[Cell]] = [[process_name(g), *(r.processes[g] for r in regions)] for g in results.groups]
        totals = [region.simulation for region in regions if region.simulation]
        if len(rows) > 1:
            rows.append([_TOTAL, *totals])
        if any(total.systematic_up or total.systematic_down for total in totals):
            rows += [[_UP, *(t.systematic_up for t in totals)], [_DOWN, *(t.systematic_down for t in totals)]]
        if results.data:
            rows.append([results.data_label, *(BLINDED if r.data is None else r.data for r in regions)])
        title = "Yields, with statistical uncertainties"
        if results.groups and not results.luminosity:
            has_cross_sections = any(dataset.cross_section for dataset in results.datasets.values())
            title += "; simulation is " + ("for 1/pb" if has_cross_sections else "not normalised to a luminosity")
        return TextTable("yields", title, ["process", *self.regions], rows, in_terminal=True)

    def _cutflow(self) -> TextTable:
        rows: list[list[Cell]] = []
        for name, dataset in self.results.datasets.items():
            if is_blinded(dataset):
                rows.append([name, "every cut", BLINDED, BLINDED])
            rows += [[name, cut, *_cells(step)] for cut, step in dataset.cutflow.items()]
        return TextTable("cutflow", "Cutflow", ["dataset", "cut", "events", "weighted"], rows)

    def _region_cutflows(self) -> TextTable:
        rows: list[list[Cell]] = [
            [region, name, cut, *_cells(step)]
            for region in self.regions
            for name, dataset in self.results.datasets.items()
            for cut, step in dataset.region_cutflows.get(region, {}).items()
        ]
        title = "Cutflow through each region's own cuts, after the selection"
        return TextTable("region_cutflow", title, ["region", "dataset", "cut", "events", "weighted"], rows)

    def galleries(self) -> Iterator[Gallery]:
        from hepreco.report.data_mc import Comparison
        from hepreco.report.matrices import matrix_plots

        plots: dict[str, list[Plot]] = {region: [] for region in self.regions}
        # Each region's key figure is that of the fit, or else of the analysis's first own observable.
        analysis, observables = self.results.provenance["analysis"], self.results.observables
        default = next((name for name in [*analysis["observables"], *observables] if name in observables), None)
        for observable in observables:
            for region, stack in stacks_of(self.results, observable):
                shown = Comparison.of(self.results, region, observable, stack, self._counted[region])
                is_key = observable == analysis.get("datacard", {}).get(region, default)
                plots[region].append(
                    Plot(f"{slug(region)}_{observable}", observable, shown.draw, is_key, shown.concern)
                )
        for key in matrix_keys(self.results):
            for region, stack in stacks_of(self.results, key):
                plots[region] += matrix_plots(self.results, region, key, stack)
        for region, own in plots.items():
            yield Gallery(f"Region: {region}", _EXPLANATION, own)
