"""Whether a top model's uncertainties and probabilities mean what they say."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hepreco.report import canvas
from hepreco.report.distribution import Histogram
from hepreco.report.stored import Style
from hepreco.systems.tops.details import fractions_by_bin

_LABELS = {"pt": r"$p_\mathrm{T}$", "rapidity": "$y$", "phi": r"$\phi$"}


def draw_coverage(style: Style, group: str, method: str, binning: str, covered: dict[str, Histogram]) -> Figure:
    figure, axes = canvas.frame()
    entries = _fractions(axes, {_LABELS[quantity]: histogram for quantity, histogram in covered.items()})
    axes.axhline(68, color="black", linewidth=0.8, linestyle="--")
    axes.set(xlabel=rf"{binning.capitalize()} top $p_\mathrm{{T}}$ [GeV]", ylabel="Tops within the 68% interval [%]")
    canvas.finish_simulation(axes, style, group, [f"Model: {method}"], entries)
    return figure


def draw_probabilities(style: Style, group: str, method: str, calibrations: dict[str, Histogram]) -> Figure:
    figure, axes = canvas.frame()
    entries = _fractions(axes, {name.capitalize(): histogram for name, histogram in calibrations.items()})
    axes.plot([0, 1], [0, 100], color="black", linewidth=0.8, linestyle="--")
    axes.set(xlabel="Predicted probability", ylabel="Observed fraction [%]")
    canvas.finish_simulation(axes, style, group, [f"Model: {method}"], entries)
    return figure


def _fractions(axes: Axes, histograms: dict[str, Histogram]) -> list[tuple[Any, str]]:
    entries = []
    for (label, histogram), colour, marker in zip(histograms.items(), canvas.COLOURS, canvas.MARKERS, strict=False):
        edges, style = histogram.axes[1].edges, {"color": colour, "marker": marker}
        entries.append((canvas.binned_points(axes, edges, fractions_by_bin(histogram), style, 100), label))
        axes.set_xlim(edges[[0, -1]])
    return entries
