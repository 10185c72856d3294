"""The tops' numbers, tables and figures."""

from collections.abc import Iterator
from functools import cached_property
from typing import ClassVar

from hepreco.report.distribution import Distribution, percent
from hepreco.report.summary import Gallery, Metrics, ScanTable, Summary
from hepreco.report.text_table import Cell, TextTable
from hepreco.systems.tops.details import Details, top_details
from hepreco.systems.tops.pair_summary import PairRow, pair_rows, pair_tables
from hepreco.systems.tops.resolution import FROM_JETS, TRIPLETS, Row, resolution, resolution_table

# The mass has no column: the models give every top its known mass, so that their "resolution" says nothing.
HEADINGS = {"pt": "pT", "rapidity": "rapidity", "phi": "phi"}


class TopSummary(Summary):
    task = "tops"
    count_labels: ClassVar = {"reconstructable": "reconstructable tops"}
    scan_table = ScanTable(
        "robustness_tops",
        "Tops under variations, in %; the bias is the median of predicted / true - 1",
        "Bias and resolution [%]",
    )

    @cached_property
    def resolutions(self) -> dict[str, dict[str, dict[str, Row]]]:
        """By process, method and category of top."""
        return {group: resolution_table(histograms) for group, histograms in self.evaluations.items()}

    @cached_property
    def details(self) -> dict[str, dict[str, Details]]:
        """By process and method."""
        return {group: top_details(histograms) for group, histograms in self.evaluations.items()}

    @cached_property
    def pairs(self) -> dict[str, dict[str, dict[str, PairRow]]]:
        """By process, method and decay channel."""
        return {group: rows for group, histograms in self.evaluations.items() if (rows := pair_rows(histograms))}

    def numbers(self) -> dict[str, object]:
        details = {
            group: {method: {key: part for key, part in vars(found).items() if part} for method, found in each.items()}
            for group, each in self.details.items()
        }
        return {"resolution": self.resolutions, "top_details": details, "top_pairs": self.pairs}

    def tables(self) -> Iterator[TextTable]:
        resolutions: list[list[Cell]] = []
        widths: list[list[Cell]] = []
        for group, methods in self.resolutions.items():
            for method, categories in methods.items():
                for category, row in categories.items():
                    start: list[Cell] = [group, method, category, row.fraction and 100 * row.fraction]
                    resolutions.append([*start, *(percent(row.resolution[quantity]) for quantity in HEADINGS)])
                    widths.append([*start, *(row.width[quantity] for quantity in HEADINGS)])
        header = ["process", "method", "tops", "fraction (%)", *HEADINGS.values()]
        title = "Resolution: median of |predicted - true| / |true|, in %"
        yield TextTable("resolution", title, header, resolutions, in_terminal=True)
        yield TextTable("width", "Width: (q84 - q16) / 2 of the residual; relative for pT", header, widths)

        details = [(group, method, found) for group, each in self.details.items() for method, found in each.items()]
        yield TextTable(
            "triplets",
            "Reconstructable tops whose three jets are found, in %",
            ["process", "method", "all events", "all-hadronic events"],
            [[group, method, *map(percent, found.right_triplet.values())] for group, method, found in details],
        )
        yield TextTable(
            "coverage",
            "True tops within the predicted 68% intervals, in %",
            ["process", "method", *HEADINGS.values()],
            [[g, method, *(percent(c.all) for c in d.coverage.values())] for g, method, d in details if d.coverage],
        )
        yield from pair_tables(self.pairs)

    def galleries(self) -> Iterator[Gallery]:
        from hepreco.systems.tops.figures import top_gallery
        from hepreco.systems.tops.pair_figures import pair_gallery

        for group, methods in self.resolutions.items():
            for method in methods:
                # The truth's own jets get figures of their own only in a run without any model.
                if method not in FROM_JETS or (method == TRIPLETS and not self.results.provenance["models"]):
                    yield top_gallery(self.results.style, group, method, self.evaluations[group])
                if method not in FROM_JETS and method in self.pairs.get(group, {}):
                    yield pair_gallery(self.results.style, group, method, self.evaluations[group])

    def scan_metrics(self, group: str, model: str, point: str) -> Metrics:
        histograms, prefix = self.scans.get(group, {}), f"{model}/{point}/"
        if f"{prefix}residual" not in histograms:
            return {}
        residuals = Distribution.of(histograms[f"{prefix}residual"])
        if not residuals.is_measurable:
            return {}
        return {"pT bias": residuals.median()} | {
            f"{heading} resolution": resolution(Distribution.of(histograms[prefix + quantity]))
            for quantity, heading in HEADINGS.items()
        }


SUMMARY = TopSummary
