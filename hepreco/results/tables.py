"""The summary's numbers, laid out as tables for the terminal, the report, CSV and LaTeX."""

import csv
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hepreco.results.distribution import Measured
from hepreco.results.resolution import QUANTITIES

Cell = str | int | float | Measured
_HEADINGS = {"pt": "pT", "rapidity": "rapidity", "phi": "phi", "mass": "mass"}
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # they would be read as options of a line break
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "\\": r"\textbackslash{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
}


@dataclass(frozen=True)
class TextTable:
    title: str
    header: list[str]
    rows: list[list[Cell]]

    def text_rows(self) -> list[list[str]]:
        return [[_text(cell) for cell in row] for row in self.rows]

    def is_numeric(self, column: int) -> bool:
        return not all(isinstance(row[column], str) for row in self.rows)

    def to_text(self) -> str:
        rows = [self.header, *self.text_rows()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        formats = [f"{'>' if self.is_numeric(column) else '<'}{width}" for column, width in enumerate(widths)]
        return "\n".join([self.title, *("  ".join(map(format, row, formats)) for row in rows)])

    def write_csv(self, path: Path) -> None:
        """Full precision, with each uncertainty in a column of its own."""
        has_error = [any(isinstance(row[i], Measured) for row in self.rows) for i in range(len(self.header))]
        header: list[Cell] = [
            c for name, e in zip(self.header, has_error, strict=True) for c in (name, f"{name} error")[: 1 + e]
        ]
        rows = [[c for cell, e in zip(row, has_error, strict=True) for c in _pair(cell)[: 1 + e]] for row in self.rows]
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([_inert(cell) for cell in row] for row in (header, *rows))

    def write_latex(self, path: Path) -> None:
        header, *rows = (
            " & ".join(text.translate(str.maketrans(_LATEX)) for text in row) + r" \\"
            for row in (self.header, *self.text_rows())
        )
        columns = "".join("r" if self.is_numeric(i) else "l" for i in range(len(self.header)))
        lines = [
            f"% {self.title}",
            rf"\begin{{tabular}}{{{columns}}}",
            r"\hline",
            header,
            r"\hline",
            *rows,
            r"\hline",
            r"\end{tabular}",
        ]
        path.write_text("\n".join(lines) + "\n", encoding="utf-8")


def tables_of(summary: dict[str, Any], data_label: str) -> dict[str, TextTable]:
    tables = {
        "resolution": _resolution(
            summary, "resolution", "Resolution: median of |predicted - true| / |true|, in %", 100
        ),
        "width": _resolution(summary, "width", "Width: (q84 - q16) / 2 of the residual; relative for pT and mass", 1),
        **_tagging(summary),
        **_filtering(summary),
        "yields": _yields(summary, data_label),
        "cutflow": _cutflow(summary),
    }
    return {name: table for name, table in tables.items() if table.rows}


def _resolution(summary: dict[str, Any], metric: str, title: str, unit: float) -> TextTable:
    rows: list[list[Cell]] = [
        [
            group,
            method,
            category,
            "" if row["fraction"] is None else 100 * row["fraction"],
            *(Measured(unit * row[metric][q]["value"], unit * row[metric][q]["error"]) for q in QUANTITIES),
        ]
        for group, methods in summary["resolution"].items()
        for method, categories in methods.items()
        for category, row in categories.items()
    ]
    return TextTable(title, ["process", "method", "tops", "share (%)", *_HEADINGS.values()], rows)


def _tagging(summary: dict[str, Any]) -> dict[str, TextTable]:
    def cells(row: dict[str, Any], unit: float) -> list[Cell]:
        return ["" if m is None else Measured(unit * m["value"], unit * m["error"]) for m in row.values()]

    taggers = [(group, name, found) for group, taggers in summary["tagging"].items() for name, found in taggers.items()]
    return {
        "rejection": TextTable(
            "Rejection at fixed b efficiency (blank where too few jets pass to tell)",
            ["process", "jets", "b efficiency (%)", "tagger", "c", "light"],
            sorted(
                (
                    [group, jets, int(percent), name, *cells(row, 1)]
                    for group, name, found in taggers
                    for jets, rows in found["rejection"].items()
                    for percent, row in rows.items()
                ),
                key=lambda row: row[:3],
            ),
        ),
        "working_points": TextTable(
            "Efficiency at the models' own working points, in %",
            ["process", "tagger", "working point", "b", "c", "light"],
            [
                [g, name, point, *cells(row, 100)]
                for g, name, found in taggers
                for point, row in found["working_points"].items()
            ],
        ),
        "vertices": TextTable(
            "Heavy-flavour vertices in b jets, in %",
            ["process", "tagger", "vertices", "efficiency", "purity"],
            [
                [g, name, mode, *cells(row, 100)]
                for g, name, found in taggers
                for mode, row in found["vertices"].items()
            ],
        ),
    }


def _filtering(summary: dict[str, Any]) -> dict[str, TextTable]:
    filters = [(group, name, found) for group, each in summary["filtering"].items() for name, found in each.items()]
    return {
        "speedup": TextTable(
            "Filtering: the gain at equal effective sample size (a cut alone is biased)",
            [
                "process",
                "filter",
                "retention (%)",
                "AUC (%)",
                "method",
                "simulated (%)",
                "effective events",
                "yield (%)",
                "speedup",
            ],
            [
                [
                    g,
                    name,
                    100 * f["retention"],
                    100 * f["auc"],
                    method,
                    100 * row["simulated"],
                    row["effective_events"],
                    100 * row["yield_ratio"],
                    row["speedup"],
                ]
                for g, name, f in filters
                for method, row in f["methods"].items()
            ],
        ),
        "bias": TextTable(
            "Filtering: Kolmogorov-Smirnov tests against the full sample, with resampled p-values",
            ["process", "filter", "variable", "seen by the trees", "method", "distance", "p-value"],
            [
                [g, name, variable, "yes" if tests["seen"] else "no", method, *tests[method].values()]
                for g, name, found in filters
                for variable, tests in found["variables"].items()
                for method in found["methods"]
            ],
        ),
    }


def _yields(summary: dict[str, Any], data_label: str) -> TextTable:
    regions = list(summary["yields"].values())
    rows: list[list[Cell]] = [[g, *(Measured(**r["processes"][g]) for r in regions)] for g in regions[0]["processes"]]
    if rows:
        totals = [region["simulation"] for region in regions]
        if len(rows) > 1:
            rows.append(["All simulation", *(Measured(total["value"], total["error"]) for total in totals)])
        if any(total["systematic_up"] or total["systematic_down"] for total in totals):
            rows += [
                [f"Systematic, {side}", *(total[f"systematic_{side}"] for total in totals)] for side in ("up", "down")
            ]
    if any(dataset["kind"] != "simulation" for dataset in summary["datasets"].values()):
        rows.append([data_label, *("blinded" if region["data"] is None else region["data"] for region in regions)])
    return TextTable("Yields, with statistical errors", ["process", *summary["yields"]], rows)


def _cutflow(summary: dict[str, Any]) -> TextTable:
    rows: list[list[Cell]] = [
        [name, cut, step["events"], Measured(step["sumw"], math.sqrt(step["sumw2"]))]
        for name, dataset in summary["datasets"].items()
        for cut, step in dataset["cutflow"].items()
    ]
    return TextTable("Cutflow", ["dataset", "cut", "events", "weighted"], rows)


def _text(cell: Cell) -> str:
    if isinstance(cell, Measured):
        decimals = max(0, 1 - math.floor(math.log10(cell.error))) if cell.error > 0 else 0
        return f"{cell.value:.{decimals}f} ± {cell.error:.{decimals}f}"
    if isinstance(cell, float):
        return f"{cell:.1f}" if abs(cell) >= 1 else f"{cell:.2g}"
    return str(cell)


def _pair(cell: Cell) -> tuple[Cell, Cell]:
    return (cell.value, cell.error) if isinstance(cell, Measured) else (cell, "")


def _inert(cell: Cell) -> Cell:
    """Spreadsheets would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+\-@]", cell) else cell
