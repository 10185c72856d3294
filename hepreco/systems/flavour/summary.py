"""The flavour taggers' numbers, tables and figures."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from hepreco.report.distribution import Histogram, percent
from hepreco.report.stored import NOMINAL
from hepreco.report.summary import Gallery, Metrics, ScanTable, Summary
from hepreco.report.text_table import Cell, TextTable
from hepreco.systems.flavour.card import FLAVOURS
from hepreco.systems.flavour.rejection import B_EFFICIENCY, PT_RANGES, VERTEXING, Scores, taggers_of, vertexing


@dataclass(frozen=True)
class Tagging:
    """One tagger on one process."""

    rejection: dict[str, dict[int, Metrics]]
    """By range of pT, b efficiency in percent, and flavour."""
    working_points: dict[str, Metrics]
    """The efficiency for each flavour, at the cuts that the model's file names."""
    vertices: dict[str, Metrics]
    """The efficiency and purity, for each way of counting vertices."""


class FlavourSummary(Summary):
    task = "flavour"
    scan_table = ScanTable(
        "robustness_taggers", "Tagging under variations, in %, at the nominal sample's cut for 70%", "Efficiency [%]"
    )

    @cached_property
    def tagging(self) -> dict[str, dict[str, Tagging]]:
        """By process and tagger."""
        return {
            group: {tagger: self._tagging(histograms, tagger) for tagger in taggers_of(histograms)}
            for group, histograms in self.evaluations.items()
        }

    def _tagging(self, histograms: dict[str, Histogram], tagger: str) -> Tagging:
        by_pt = histograms[f"{tagger}/db_by_pt"]
        rejection: dict[str, dict[int, Metrics]] = {}
        for name, (_, _, efficiencies) in PT_RANGES.items():
            if (scores := Scores.in_pt_range(by_pt, name)).is_measurable:
                rejection[name] = {
                    efficiency: {f: scores.rejection(f, scores.threshold(efficiency / 100)) for f in FLAVOURS[1:]}
                    for efficiency in efficiencies
                }
        cuts, scores = self.models.get(tagger, {}).get("working_points", {}), Scores.of(by_pt)
        vertices = {mode: f"{tagger}/{mode}_vertices" for mode in VERTEXING}
        return Tagging(
            rejection,
            {str(point): {f: scores.efficiency(f, cut) for f in FLAVOURS} for point, cut in cuts.items()},
            {mode: vertexing(histograms[key]) for mode, key in vertices.items() if key in histograms},
        )

    def numbers(self) -> dict[str, object]:
        return {"tagging": self.tagging}

    def tables(self) -> Iterator[TextTable]:
        rejections: list[list[Cell]] = []
        points: list[list[Cell]] = []
        vertices: list[list[Cell]] = []
        for group, taggers in self.tagging.items():
            for name, found in taggers.items():
                for jets, rows in found.rejection.items():
                    rejections += [[group, jets, efficiency, name, *row.values()] for efficiency, row in rows.items()]
                points += [[group, name, k, *map(percent, row.values())] for k, row in found.working_points.items()]
                vertices += [[group, name, mode, *map(percent, row.values())] for mode, row in found.vertices.items()]
        yield TextTable(
            "rejection",
            "Rejection at fixed b efficiency (blank where too few jets pass to tell)",
            ["process", "jets", "b efficiency (%)", "tagger", "c", "light"],
            sorted(rejections, key=lambda row: row[:3]),
            in_terminal=True,
        )
        header = ["process", "tagger", "working point", "b", "c", "light"]
        yield TextTable("working_points", "Efficiency at the models' own working points, in %", header, points)
        header = ["process", "tagger", "vertices", "efficiency", "purity"]
        yield TextTable("vertices", "Heavy-flavour vertices in b jets, in %", header, vertices)

    def galleries(self) -> Iterator[Gallery]:
        from hepreco.systems.flavour.figures import tagger_gallery

        for group, histograms in self.evaluations.items():
            # The first dataset's example of each tagger wins.
            datasets = [self.results.datasets[name] for name in reversed(self.results.groups[group])]
            examples = {tagger: jet for dataset in datasets for tagger, jet in dataset.examples.items()}
            yield tagger_gallery(self.results.style, group, histograms, examples)

    def scan_metrics(self, group: str, model: str, point: str) -> Metrics:
        histograms = self.scans.get(group, {})
        if f"{model}/{point}/db" not in histograms:
            return {}
        scores, nominal = (Scores.of(histograms[f"{model}/{name}/db"]) for name in (point, NOMINAL))
        if not nominal.is_measurable:
            return {}
        return {f"{f} efficiency": scores.efficiency(f, nominal.threshold(B_EFFICIENCY)) for f in FLAVOURS}


SUMMARY = FlavourSummary
