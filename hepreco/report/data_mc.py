"""Data over stacked simulation.

Drawn here and not by `mplhep.comp.data_model`, which refuses negative bins and hides data over empty ones.
"""

from collections.abc import Iterator
from itertools import cycle
from typing import Any

import mplhep
import numpy as np
from hist.intervals import poisson_interval
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hepreco.paths import slug
from hepreco.physics.arrays import Array
from hepreco.report import canvas
from hepreco.report.distribution import Histogram, sums_of
from hepreco.report.stack import Stack, stack_of
from hepreco.report.stored import NOMINAL, Results

_STATISTICAL: dict[str, Any] = {"facecolor": "none", "edgecolor": "black", "hatch": "////", "alpha": 0.55}
_TOTAL: dict[str, Any] = {"facecolor": "black", "alpha": 0.2}


def data_mc_plots(results: Results) -> Iterator[canvas.Plot]:
    for region in results.regions:
        for observable in results.observables:
            figure = draw(results, region, observable)
            yield canvas.Plot(f"{slug(region)}_{observable}", f"Region: {region}", observable, figure)


def draw(results: Results, region: str, observable: str) -> Figure:
    stack = stack_of(results, region, observable)
    axis = next(iter(results.datasets.values())).histograms[observable].axes["x"]
    edges, x_label = axis.edges, canvas.maths(axis.label)
    scale, lines = _scale_and_remarks(results, region)
    if stack.processes and stack.data is not None:
        figure, main, ratio = canvas.frame_with_ratio()
        _draw_ratio(ratio, stack, stack.data, scale)
        ratio.set(xlabel=x_label, ylabel=f"{results.data_label} / sim.".replace("Pseudo-data", "Pseudo"))
    else:
        figure, main = canvas.frame()
        main.set_xlabel(x_label)

    entries: list[tuple[Any, str]] = []
    extent: list[Array] = [np.zeros(1)]
    if stack.data is not None:
        counts = stack.data.values()
        entries.append((_points(main, edges, counts, poisson_interval(counts)), results.data_label))
        extent += [counts, poisson_interval(counts)[1]]
    if stack.processes:
        entries += _draw_simulation(main, results, stack, scale, extent)

    values = np.concatenate(extent)
    lowest = 1.15 * values.min()
    # A logarithmic axis would hide negative bins.
    if observable in results.log_scale and values.max() > 0 and lowest >= 0:
        main.set_yscale("log")
        lowest = max(0.5 * values[values > 0].min(), 1e-6 * values.max())
    elif lowest < 0:
        main.axhline(0, color="black", linewidth=0.8)
    weighted = not results.data and not any(dataset.cross_section for dataset in results.datasets.values())
    main.set(xlim=edges[[0, -1]], ylabel=canvas.per_bin("Weighted entries" if weighted else "Entries", edges, x_label))
    canvas.annotate(main, lines, entries, lowest, values.max())
    canvas.heading(main, results, with_data=stack.data is not None, with_luminosity=True)
    return figure


def _scale_and_remarks(results: Results, region: str) -> tuple[float, list[str]]:
    """Without a luminosity, simulation is drawn with the data's number of events."""
    scale, lines = 1.0, [canvas.label_of(results, region) if region != "selected" else "Selected events"]
    counted = stack_of(results, region)
    if results.data and region in results.blinded:
        lines.append("Data blinded")
    elif counted.processes and counted.data is not None and not results.luminosity:
        simulated, observed = counted.total().values()[0], counted.data.values()[0]
        if simulated > 0 and observed > 0:
            scale = observed / simulated
        lines.append("Sim. scaled to data" if simulated > 0 and observed > 0 else "Sim. not normalised")
    if lost := {loss.path for dataset in results.data for loss in dataset.lost}:
        lines.append(f"Data lost from {len(lost)} file{'s' * (len(lost) > 1)}")
    return scale, lines


def _errors(stack: Stack, scale: float) -> tuple[Array, Array, Array, Array]:
    """The total, its statistical error, and its whole error down and up."""
    total = stack.total()
    statistical = np.sqrt(sums_of(total, flow=False)[1])
    down, up = (np.hypot(statistical, systematic) for systematic in stack.systematic_errors())
    return scale * total.values(), scale * statistical, scale * down, scale * up


def _draw_simulation(
    axes: Axes, results: Results, stack: Stack, scale: float, extent: list[Array]
) -> list[tuple[Any, str]]:
    """Positive contents stack up from zero and negative ones down, with a line for their sum."""
    edges = stack.total().axes[0].edges
    above, below = np.zeros((2, len(edges) - 1))
    entries = []
    for (group, variations), colour in reversed(list(zip(stack.processes.items(), cycle(canvas.COLOURS)))):
        values = scale * variations[NOMINAL].values()
        base = np.where(values >= 0, above, below)
        label = "Simulation" if group == "simulation" else canvas.label_of(results, group)
        entries.append((canvas.band(axes, edges, base, base + values, facecolor=colour), label))
        above, below = above + np.maximum(values, 0), below + np.minimum(values, 0)
    entries.reverse()
    total, statistical, down, up = _errors(stack, scale)
    axes.stairs(total, edges, baseline=None, color="black", linewidth=0.8)
    entries.append((canvas.band(axes, edges, total - statistical, total + statistical, **_STATISTICAL), "Stat."))
    if np.any(down + up > 2 * statistical):
        entries.append((canvas.band(axes, edges, total - down, total + up, **_TOTAL), "Stat. and syst."))
    extent += [above, below, total + up]
    return entries


def _draw_ratio(axes: Axes, stack: Stack, data: Histogram, scale: float) -> None:
    edges, counts = data.axes[0].edges, data.values()
    total, statistical, down, up = _errors(stack, scale)
    denominator = np.where(total > 0, total, np.nan)
    for low, high, style in ((statistical, statistical, _STATISTICAL), (down, up, _TOTAL)):
        if style is _STATISTICAL or np.any(down + up > 2 * statistical):
            canvas.band(
                axes, edges, 1 - np.nan_to_num(low / denominator), 1 + np.nan_to_num(high / denominator), **style
            )
    ratio = counts / denominator
    _points(axes, edges, ratio, poisson_interval(counts) / denominator)

    deviations = np.abs(ratio - 1)[np.isfinite(ratio)]
    reach = 0.5 if len(deviations) and np.quantile(deviations, 0.9) < 0.4 else 1.0
    axes.set(ylim=(1 - reach, 1 + reach), yticks=1 + reach * np.array([-0.5, 0, 0.5]))
    # Arrows stand for points off the scale, and for data where no simulation is expected.
    too_high = (ratio > 1 + reach) | ((counts > 0) & (total <= 0))
    for outside, side, marker in ((too_high, 1, "^"), (ratio < 1 - reach, -1, "v")):
        centres = data.axes[0].centers[outside]
        axes.plot(
            centres, np.full(len(centres), 1 + 0.88 * side * reach), marker, color=canvas.COLOURS[2], markersize=7
        )


def _points(axes: Axes, edges: Array, values: Array, interval: Array) -> Any:
    errors = np.abs(interval - values)
    drawn = mplhep.histplot(
        values, edges, yerr=errors, histtype="errorbar", color="black", markersize=9, flow="none", ax=axes
    )
    return drawn[0].errorbar
