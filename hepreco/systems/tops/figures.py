"""Predicted against true tops."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from hepreco.paths import slug
from hepreco.report import canvas
from hepreco.report.distribution import Distribution, Histogram, Measured, sums_of
from hepreco.report.stored import Style
from hepreco.report.summary import Gallery, Plot
from hepreco.systems.tops.detail_figures import draw_coverage, draw_probabilities
from hepreco.systems.tops.resolution import (
    BINNINGS,
    CATEGORIES,
    QUANTITIES,
    TRIPLETS,
    distribution_of,
    resolution,
)

_SYMBOLS = {"pt": r"p_\mathrm{T}", "rapidity": "y", "phi": r"\phi", "pair_mass": "m", "pair_pt": r"p_\mathrm{T}"}
_UNITS = {"pt": " [GeV]", "rapidity": "", "phi": " [rad]", "pair_mass": " [GeV]", "pair_pt": " [GeV]"}
_PROBABILITIES = {"p_hadronic": "hadronic", "p_reconstructable": "reconstructable", "p_jets": "right triplet"}
# Legend entry, whether of the truth triplets, kinds of top, marker and line.
_CURVES = (
    ("Reconstructable", False, [0], "o", "-"),
    ("Other hadronic", False, [1], "s", "--"),
    ("Leptonic", False, [2], "^", "-."),
    ("Truth triplets", True, [0], "D", ":"),
)


def top_gallery(style: Style, group: str, method: str, histograms: dict[str, Histogram]) -> Gallery:
    stem, plots = f"tops_{slug(group)}_{method}", []

    def own(*prefixes: str) -> dict[str, Histogram]:
        return {key: histogram for key, histogram in histograms.items() if key.startswith(prefixes)}

    for name, caption, draw, source in (
        ("distribution", "predicted and true distributions", _distribution, "response"),
        ("response", "predicted against true", _response, "response"),
        ("residual", "residuals", _residual, "residual"),
        ("resolution", "resolution against true pT", _resolution, "error_by_pt"),
        ("bias", "bias against true pT", _bias, "residual_by_pt"),
    ):
        for quantity in _SYMBOLS:
            key = f"{method}/{quantity}/{source}"
            if key in histograms and histograms[key].values().sum() > 0:
                subject = _Subject(style, group, method, quantity, own(key, f"{TRIPLETS}/{quantity}/{source}"))
                is_key = (name, quantity) == ("resolution", "pt")
                plots.append(
                    Plot(f"{stem}_{name}_{quantity}", f"{quantity}: {caption}", partial(draw, subject), is_key)
                )
    if f"{method}/p_hadronic" in histograms:
        for binning in BINNINGS:
            covered = {q: histograms[f"{method}/{q}/covered_by_{binning}_pt"] for q in QUANTITIES[:3]}
            coverage = partial(draw_coverage, style, group, method, binning, covered)
            plots.append(Plot(f"{stem}_coverage_{binning}", f"coverage against {binning} pT", coverage))
        calibrations = {
            label: histograms[f"{method}/{key}"]
            for key, label in _PROBABILITIES.items()
            if f"{method}/{key}" in histograms
        }
        probabilities = partial(draw_probabilities, style, group, method, calibrations)
        plots.append(Plot(f"{stem}_probabilities", "calibration of the probabilities", probabilities))
    explanation = (
        "Tops of selected events, with statistical uncertainties. "
        "Truth triplets are the sum of a reconstructable top's own three jets."
    )
    return Gallery(f"Tops: {method} on {group}", explanation, plots)


@dataclass(frozen=True)
class _Subject:
    style: Style
    group: str
    method: str
    quantity: str
    histograms: dict[str, Histogram]

    @property
    def symbol(self) -> str:
        return _SYMBOLS[self.quantity]

    @property
    def axis_label(self) -> str:
        return f"${self.symbol}${_UNITS[self.quantity]}"

    @property
    def noun(self) -> str:
        return "top" if self.quantity in QUANTITIES else "top pair"

    @property
    def remark(self) -> str:
        return "Truth triplets" if self.method == TRIPLETS else f"Model: {self.method}"

    def histogram(self, name: str, *, triplets: bool = False) -> Histogram:
        return self.histograms[f"{TRIPLETS if triplets else self.method}/{self.quantity}/{name}"]

    def curves(self, name: str) -> Iterator[tuple[str, Histogram, list[int], str, dict[str, Any]]]:
        for (label, triplets, kinds, marker, line), colour in zip(_CURVES, (*canvas.COLOURS[:3], "black"), strict=True):
            if triplets or self.method != TRIPLETS:
                yield (
                    label,
                    self.histogram(name, triplets=triplets),
                    kinds,
                    marker,
                    {"color": colour, "linestyle": line},
                )

    def finish(self, axes: Axes, entries: list[tuple[Any, str]]) -> None:
        canvas.finish_simulation(axes, self.style, self.group, [self.remark], entries)


def _distribution(subject: _Subject) -> Figure:
    figure, main, ratio = canvas.frame_with_ratio()
    response = subject.histogram("response")
    edges = response.axes["true"].edges
    sumw, sumw2 = (sums.sum(axis=0) for sums in sums_of(response))
    sumw, sumw2 = sumw / sumw.sum(), sumw2 / sumw.sum() ** 2
    true, predicted = (sumw.sum(axis=axis)[1:-1] for axis in (1, 0))
    true_variance, predicted_variance = (sumw2.sum(axis=axis)[1:-1] for axis in (1, 0))
    entries = [
        (canvas.steps(main, edges, true, np.sqrt(true_variance), color="black", linestyle="--"), "True"),
        (canvas.steps(main, edges, predicted, np.sqrt(predicted_variance), color=canvas.COLOURS[0]), "Predicted"),
    ]
    # Both spectra are of the same tops, so those that stay in their bin add nothing to the ratio's uncertainty.
    denominator = np.where(true > 0, true, np.nan)
    value = predicted / denominator
    variance = predicted_variance + value**2 * true_variance - 2 * value * np.diag(sumw2)[1:-1]
    error = np.sqrt(np.maximum(variance, 0)) / denominator
    ratio.errorbar(response.axes["true"].centers, value, error, fmt="o", markersize=4.5, color=canvas.COLOURS[0])
    ratio.set(
        xlabel=f"{subject.noun.capitalize()} {subject.axis_label}",
        ylabel="Pred. / true",
        ylim=(0, 2),
        yticks=(0.5, 1, 1.5),
        xlim=edges[[0, -1]],
    )
    main.set_ylabel(canvas.per_bin(f"Fraction of {subject.noun}s", edges, subject.axis_label))
    subject.finish(main, entries)
    return figure


def _response(subject: _Subject) -> Figure:
    figure, axes = canvas.frame(right=0.94)
    response = subject.histogram("response")
    edges = response.axes["true"].edges
    sumw = response.values(flow=True).sum(axis=0)
    columns = sumw.sum(axis=1, keepdims=True)
    fractions = (100 * sumw / np.where(columns > 0, columns, np.inf))[1:-1, 1:-1]
    lines = [*canvas.process_label(subject.style, subject.group), subject.remark]
    label, norm = "Fraction of each true bin [%]", LogNorm(0.3, 100)
    canvas.colour_map(axes, edges, edges, np.maximum(fractions, 0), label, lines, cmap="Blues", norm=norm)
    axes.plot(edges[[0, -1]], edges[[0, -1]], color="black", linewidth=0.8, linestyle="--")
    axes.set(
        xlabel=f"True {subject.noun} {subject.axis_label}", ylabel=f"Predicted {subject.noun} {subject.axis_label}"
    )
    canvas.heading(axes, subject.style)
    return figure


def _residual(subject: _Subject) -> Figure:
    figure, axes = canvas.frame()
    step = 0.04 if distribution_of(subject.histogram("residual"), CATEGORIES["all"]).effective_entries > 3000 else 0.1
    edges = np.arange(-1 - step / 2, 1 + step, step)  # with a bin centred on zero
    entries = []
    for label, histogram, kinds, _, style in subject.curves("residual"):
        if (residuals := distribution_of(histogram, kinds)).is_measurable:
            entries.append((canvas.steps(axes, edges, *residuals.fractions(edges), **style), label))
    predicted, true = (rf"{subject.symbol}^\mathrm{{{name}}}" for name in ("pred", "true"))
    label = (
        f"${predicted} / {true} - 1$"
        if subject.quantity == "pt"
        else f"${predicted} - {true}${_UNITS[subject.quantity]}"
    )
    axes.set(
        xlabel=label,
        ylabel=canvas.per_bin("Fraction of tops", edges, label),
        xlim=(-1, 1),
        xticks=np.linspace(-1, 1, 5),
    )
    axes.tick_params(axis="x", pad=9)
    subject.finish(axes, entries)
    return figure


def _against_true_pt(
    subject: _Subject, name: str, measure: Callable[[Distribution], Measured]
) -> tuple[Figure, Axes, list[tuple[Any, str]]]:
    figure, axes = canvas.frame()
    pt = subject.histogram(name).axes["true_pt"]
    entries = []
    for label, histogram, kinds, marker, style in subject.curves(name):
        distributions = [distribution_of(histogram, kinds, index) for index in range(pt.size)]
        points = [measure(found) if found.is_measurable else None for found in distributions]
        if any(points):
            entries.append((canvas.binned_points(axes, pt.edges, points, style | {"marker": marker}, 100), label))
    axes.set(xlabel=r"True top $p_\mathrm{T}$ [GeV]", xlim=pt.edges[[0, -1]])
    return figure, axes, entries


def _resolution(subject: _Subject) -> Figure:
    figure, axes, entries = _against_true_pt(subject, "error_by_pt", resolution)
    axes.set(ylabel=rf"Median $|\Delta {subject.symbol}|\,/\,|{subject.symbol}^\mathrm{{true}}|$ [%]", yscale="log")
    canvas.plain_log_ticks(axes.yaxis)
    subject.finish(axes, entries)
    return figure


def _bias(subject: _Subject) -> Figure:
    figure, axes, entries = _against_true_pt(subject, "residual_by_pt", Distribution.median)
    axes.axhline(0, color="black", linewidth=0.8, linestyle="--")
    axes.set_ylabel(r"Median $p_\mathrm{T}^\mathrm{pred} / p_\mathrm{T}^\mathrm{true} - 1$ [%]")
    subject.finish(axes, entries)
    return figure
