"""The summary's numbers, laid out as tables."""

import math
from typing import Any

from hepreco.report.distribution import Measured
from hepreco.report.text_table import Cell, TextTable
from hepreco.systems.tops.resolution import QUANTITIES

_HEADINGS = {"pt": "pT", "rapidity": "rapidity", "phi": "phi", "mass": "mass"}
_SCAN_TITLES = {
    "pT bias": ("robustness_tops", "Tops under variations, in %; the bias is the median of predicted / true - 1"),
    "b efficiency": ("robustness_taggers", "Tagging under variations, in %, at the nominal sample's cut for 70%"),
    "signal, fixed cut": ("classification", "Efficiency in %, with the cut for 1% of the background"),
}


def tables_of(summary: dict[str, Any], data_label: str) -> dict[str, TextTable]:
    tables = {
        "resolution": _resolution(
            summary, "resolution", "Resolution: median of |predicted - true| / |true|, in %", 100
        ),
        "width": _resolution(summary, "width", "Width: (q84 - q16) / 2 of the residual; relative for pT and mass", 1),
        **_top_details(summary),
        **_tagging(summary),
        **_robustness(summary),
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


def _cells(row: dict[str, Any], unit: float) -> list[Cell]:
    return ["" if m is None else Measured(unit * m["value"], unit * m["error"]) for m in row.values()]


def _top_details(summary: dict[str, Any]) -> dict[str, TextTable]:
    methods = [(g, name, found) for g, each in summary["top_details"].items() for name, found in each.items()]
    return {
        "triplets": TextTable(
            "Reconstructable tops whose three jets are found, in %",
            ["process", "method", "all events", "all-hadronic events"],
            [[g, name, *_cells(found["right_triplet"], 100)] for g, name, found in methods],
        ),
        "coverage": TextTable(
            "True tops within the predicted 68% intervals, in %",
            ["process", "method", *list(_HEADINGS.values())[:3]],
            [
                [g, name, *_cells({q: shares["all"] for q, shares in found["coverage"].items()}, 100)]
                for g, name, found in methods
                if "coverage" in found
            ],
        ),
    }


def _robustness(summary: dict[str, Any]) -> dict[str, TextTable]:
    tables: dict[str, TextTable] = {}
    for group, models in summary["robustness"].items():
        for model, rows in models.items():
            metrics = list(rows[0]["metrics"])
            name, title = _SCAN_TITLES[metrics[0]]
            table = tables.setdefault(name, TextTable(title, ["process", "model", "variation", "size", *metrics], []))
            table.rows.extend(
                [group, model, r["variation"], f"{r['size']:g}", *_cells(r["metrics"], 100)] for r in rows
            )
    return tables


def _tagging(summary: dict[str, Any]) -> dict[str, TextTable]:
    taggers = [(group, name, found) for group, taggers in summary["tagging"].items() for name, found in taggers.items()]
    return {
        "rejection": TextTable(
            "Rejection at fixed b efficiency (blank where too few jets pass to tell)",
            ["process", "jets", "b efficiency (%)", "tagger", "c", "light"],
            sorted(
                (
                    [group, jets, int(percent), name, *_cells(row, 1)]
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
                [g, name, point, *_cells(row, 100)]
                for g, name, found in taggers
                for point, row in found["working_points"].items()
            ],
        ),
        "vertices": TextTable(
            "Heavy-flavour vertices in b jets, in %",
            ["process", "tagger", "vertices", "efficiency", "purity"],
            [
                [g, name, mode, *_cells(row, 100)]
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
