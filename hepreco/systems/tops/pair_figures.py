"""Predicted against true top pairs, in each decay channel."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from hepreco.paths import slug
from hepreco.report import canvas
from hepreco.report.distribution import Array, Histogram
from hepreco.report.stored import Style
from hepreco.report.summary import Gallery, Plot
from hepreco.systems.tops.pair_summary import CHANNELS, OBSERVABLES, of_method, spectra
from hepreco.systems.tops.resolution import CHI_SQUARE, distribution_of

FEWEST_EVENTS = 50  # effective ones, for a curve
# The spectra that are drawn, in the channels where they are usually measured.
_SPECTRA = {
    "mass": CHANNELS[:3],
    "delta_abs_y": ("lepton+jets",),
    "c_hel": ("lepton+jets", "dilepton"),
    "c_han": ("dilepton",),
}
_SOURCES: dict[str, tuple[str, dict[str, Any]]] = {
    "true": ("True", {"color": "black", "linestyle": "--"}),
    "predicted": ("Predictions", {"color": canvas.COLOURS[0]}),
    "draws": ("Draws", {"color": canvas.COLOURS[2]}),
    CHI_SQUARE: (r"$\chi^2$", {"color": canvas.COLOURS[1], "linestyle": ":"}),
}


def pair_gallery(style: Style, group: str, method: str, histograms: dict[str, Histogram]) -> Gallery:
    own, chi_square = of_method(histograms, method), of_method(histograms, CHI_SQUARE)
    stem, plots = f"pairs_{slug(group)}_{method}", []
    for name, observable in OBSERVABLES.items():
        key = f"{name}/residual"
        channels, baseline = _filled_channels(own.get(key)), _filled_channels(chi_square.get(key))
        for channel in (channel for channel in _SPECTRA.get(name, ()) if channel in channels):
            sources = spectra(own, name, CHANNELS.index(channel))
            if channel in baseline:
                sources[CHI_SQUARE] = spectra(chi_square, name, CHANNELS.index(channel))["predicted"]
            draw = partial(_spectrum, style, group, [f"Model: {method}", channel.capitalize()], name, sources)
            plots.append(Plot(f"{stem}_{name}_{channel.replace('+', '_')}", f"{observable.heading}: {channel}", draw))
        if channels:
            draw = partial(_residuals, style, group, method, name, own[key], chi_square.get(key))
            plots.append(Plot(f"{stem}_{name}_residual", f"{observable.heading}: residuals", draw))
    explanation = (
        "Selected events whose leptons are all found, and that have 6, 4 or 2 jets or more, with statistical "
        "uncertainties. Predictions are the best guess for each event, and crowd towards the bulk of a spectrum."
    )
    return Gallery(f"Top pairs: {method} on {group}", explanation, plots)


def _filled_channels(residuals: Histogram | None) -> list[str]:
    if residuals is None:
        return []
    counts = (distribution_of(residuals, [index]).effective_entries for index in range(len(CHANNELS) - 1))
    return [channel for channel, count in zip(CHANNELS, counts, strict=False) if count >= FEWEST_EVENTS]


def _spectrum(style: Style, group: str, lines: list[str], name: str, sources: dict[str, tuple[Array, Array]]) -> Figure:
    figure, main, ratio = canvas.frame_with_ratio()
    (count, low, high), x_label = OBSERVABLES[name].bins, OBSERVABLES[name].axis_label
    edges = np.linspace(low, high, count + 1)
    shapes = {
        source: np.array([sumw, np.sqrt(sumw2)])[:, 1:-1] / sumw.sum() for source, (sumw, sumw2) in sources.items()
    }
    true = np.where(shapes["true"][0] > 0, shapes["true"][0], np.nan)
    entries = []
    for source, (values, uncertainties) in shapes.items():
        label, line = _SOURCES[source]
        entries.append((canvas.steps(main, edges, values, uncertainties, **line), label))
        if source == "true":
            canvas.band(ratio, edges, 1 - uncertainties / true, 1 + uncertainties / true, facecolor="black", alpha=0.15)
        else:
            ratio.stairs(values / true, edges, baseline=None, linewidth=1.8, **line)
    ratio.set(xlabel=x_label, ylabel="Over true", ylim=(0.3, 1.7), yticks=(0.5, 1, 1.5), xlim=(low, high))
    main.set(ylabel=canvas.per_bin("Fraction of events", edges, x_label), yscale="log" if name == "mass" else "linear")
    canvas.finish_simulation(main, style, group, lines, entries)
    return figure


def _residuals(
    style: Style, group: str, method: str, name: str, own: Histogram, chi_square: Histogram | None
) -> Figure:
    figure, axes = canvas.frame()
    observable = OBSERVABLES[name]
    edges = 0.08 * observable.scale * np.arange(-12.5, 13)  # with a bin centred on zero
    entries = []
    for histogram, suffix, line in ((own, "", "-"), (chi_square, r", $\chi^2$", ":")):
        if histogram is None:
            continue
        for channel in _filled_channels(histogram):
            index = CHANNELS.index(channel)
            fractions = distribution_of(histogram, [index]).fractions(edges)
            artist = canvas.steps(axes, edges, *fractions, color=canvas.COLOURS[index], linestyle=line)
            entries.append((artist, channel.capitalize() + suffix))
    x_label = f"Predicted $-$ true {observable.axis_label}"
    axes.set(xlabel=x_label, ylabel=canvas.per_bin("Fraction of events", edges, x_label), xlim=edges[[0, -1]])
    canvas.finish_simulation(axes, style, group, [f"Model: {method}"], entries)
    return figure
