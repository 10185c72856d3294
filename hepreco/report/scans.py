"""Classifiers' curves, and every model's performance against the size of a variation."""

from collections.abc import Iterator
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from hepreco.paths import slug
from hepreco.report import canvas
from hepreco.report.distribution import Distribution, Measured
from hepreco.report.robustness import classifier_scores
from hepreco.report.stored import NOMINAL, Results

_AXES = {"jet_scale": ("Shift of the jet scale [%]", 100), "jet_resolution": ("Further jet resolution [%]", 100)}


def scan_plots(results: Results, robustness: dict[str, dict[str, list[dict[str, Any]]]]) -> Iterator[canvas.Plot]:
    curves: dict[str, dict[str, tuple[Distribution, Distribution]]] = {}
    for group, model, signal, background in classifier_scores(results):
        curves.setdefault(group, {})[model] = signal, background
    for group, models in curves.items():
        figure = _efficiencies(results, group, models)
        yield canvas.Plot(
            f"classification_{slug(group)}", f"Classification of {group}", "signal against background", figure
        )
    for group, scans in robustness.items():
        for model, rows in scans.items():
            for variation in dict.fromkeys(row["variation"] for row in rows[1:]):
                figure = _scan(results, group, model, variation, rows)
                name = f"robustness_{slug(group)}_{model}_{variation}"
                yield canvas.Plot(name, f"Robustness on {group}", f"{model} against {variation}", figure)


def _efficiencies(results: Results, group: str, models: dict[str, tuple[Distribution, Distribution]]) -> Figure:
    figure, axes = canvas.frame()
    entries = []
    for (model, (signal, background)), colour, line in zip(models.items(), cycle(canvas.COLOURS), cycle(canvas.LINES)):
        passing = np.geomspace(min(10 / background.effective_entries, 0.5), 1, 60)
        values, errors = canvas.unpacked([signal.share_above(background.quantile(1 - share)) for share in passing])
        axes.fill_between(
            100 * passing, 100 * (values - errors), 100 * (values + errors), color=colour, alpha=0.25, linewidth=0
        )
        entries.append((axes.plot(100 * passing, 100 * values, color=colour, linestyle=line)[0], model))
    axes.set(xlabel="Background efficiency [%]", ylabel="Signal efficiency [%]")
    canvas.logarithmic_x(axes)
    canvas.finish_simulation(axes, results, group, [], entries)
    return figure


def _scan(results: Results, group: str, model: str, variation: str, rows: list[dict[str, Any]]) -> Figure:
    figure, axes = canvas.frame()
    rows = sorted((row for row in rows if row["variation"] in (variation, NOMINAL)), key=lambda row: row["size"])
    label, unit = _AXES.get(variation, (f"{variation} [standard deviations]", 1))
    entries = []
    for metric, colour, marker in zip(rows[0]["metrics"], canvas.COLOURS, canvas.MARKERS, strict=False):
        values, errors = canvas.unpacked([(m := row["metrics"][metric]) and Measured(**m) for row in rows])
        sizes = [unit * row["size"] for row in rows]
        entries.append((axes.errorbar(sizes, 100 * values, 100 * errors, color=colour, marker=marker), metric))
    axes.set(xlabel=label, ylabel="Bias and resolution [%]" if "pT bias" in rows[0]["metrics"] else "Efficiency [%]")
    axes.margins(x=0.06)
    canvas.finish_simulation(axes, results, group, [f"Model: {model}"], entries)
    return figure
