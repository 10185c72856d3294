"""Predicted against true tops."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import hist
import mplhep
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from hepreco.paths import slug
from hepreco.physics.table import Array
from hepreco.plotting import canvas
from hepreco.results.resolution import CATEGORIES, TRIPLETS, Distribution, methods_of, performance_by_group, resolution
from hepreco.results.stored import Results

_SYMBOLS = {"pt": r"p_\mathrm{T}", "rapidity": "y", "phi": r"\phi"}
_UNITS = {"pt": " [GeV]", "rapidity": "", "phi": " [rad]"}
# Legend entry, whether of the truth triplets, kinds of top, marker and line.
_CURVES = (
    ("Reconstructable", False, [0], "o", "-"),
    ("Other hadronic", False, [1], "s", "--"),
    ("Leptonic", False, [2], "^", "-."),
    ("Truth triplets", True, [0], "D", ":"),
)


def top_plots(results: Results) -> Iterator[canvas.Plot]:
    for group, histograms in performance_by_group(results).items():
        models = [method for method in methods_of(histograms) if method != TRIPLETS]
        for method in models or [TRIPLETS]:
            if not Distribution.of(histograms[f"{method}/pt/error"], CATEGORIES["all"]).is_measurable:
                continue
            for name, caption, draw in (
                ("distribution", "predicted and true distributions", _distribution),
                ("response", "predicted against true", _response),
                ("residual", "residuals", _residual),
                ("resolution", "resolution against true pT", _resolution),
            ):
                for quantity in _SYMBOLS:
                    figure = draw(_Subject(results, group, method, quantity, histograms))
                    file_name = f"tops_{slug(group)}_{method}_{name}_{quantity}"
                    yield canvas.Plot(file_name, f"Tops: {method} on {group}", f"{quantity}: {caption}", figure)


@dataclass(frozen=True)
class _Subject:
    results: Results
    group: str
    method: str
    quantity: str
    histograms: dict[str, hist.Hist]

    @property
    def symbol(self) -> str:
        return _SYMBOLS[self.quantity]

    @property
    def axis_label(self) -> str:
        return f"${self.symbol}${_UNITS[self.quantity]}"

    @property
    def remarks(self) -> list[str]:
        process = [] if self.group == "simulation" else [canvas.label_of(self.results, self.group)]
        return [*process, "Truth triplets" if self.method == TRIPLETS else f"Model: {self.method}"]

    def histogram(self, name: str, *, triplets: bool = False) -> hist.Hist:
        return self.histograms[f"{TRIPLETS if triplets else self.method}/{self.quantity}/{name}"]

    def curves(self, name: str) -> Iterator[tuple[str, hist.Hist, list[int], str, dict[str, Any]]]:
        for (label, triplets, kinds, marker, line), colour in zip(_CURVES, (*canvas.COLOURS[:3], "black"), strict=True):
            if triplets or self.method != TRIPLETS:
                yield label, self.histogram(name, triplets=triplets), kinds, marker, {"color": colour, "linestyle": line}

    def finish(self, axes: Axes, entries: list[tuple[Any, str]], highest: float, lowest: float = 0) -> None:
        if entries:
            canvas.annotate(axes, self.remarks, entries, lowest, highest)
        canvas.heading(axes, self.results, with_data=False, with_luminosity=False)


def _steps(axes: Axes, edges: Array, values: Array, errors: Array, **style: Any) -> Any:
    canvas.band(axes, edges, values - errors, values + errors, facecolor=style["color"], alpha=0.25)
    return mplhep.histplot(values, edges, yerr=False, edges=False, flow="none", linewidth=1.8, ax=axes, **style)[0].stairs


def _distribution(subject: _Subject) -> Figure:
    figure, main, ratio = canvas.frame_with_ratio()
    response = subject.histogram("response")
    edges = response.axes["true"].edges
    sumw, sumw2 = (np.asarray(response.view(flow=True)[name]).sum(axis=0) / response.sum(flow=True).value ** power for name, power in (("value", 1), ("variance", 2)))  # type: ignore[union-attr]
    true, predicted = (sumw.sum(axis=axis)[1:-1] for axis in (1, 0))
    true_variance, predicted_variance = (sumw2.sum(axis=axis)[1:-1] for axis in (1, 0))
    entries = [
        (_steps(main, edges, true, np.sqrt(true_variance), color="black", linestyle="--"), "True"),
        (_steps(main, edges, predicted, np.sqrt(predicted_variance), color=canvas.COLOURS[0]), "Predicted"),
    ]
    # Both spectra are of the same tops, so those that stay in their bin add nothing to the ratio's error.
    denominator = np.where(true > 0, true, np.nan)
    value = predicted / denominator
    variance = predicted_variance + value**2 * true_variance - 2 * value * np.diag(sumw2)[1:-1]
    error = np.sqrt(np.maximum(variance, 0)) / denominator
    ratio.errorbar(response.axes["true"].centers, value, error, fmt="o", markersize=4.5, color=canvas.COLOURS[0])
    ratio.set(xlabel=f"Top {subject.axis_label}", ylabel="Pred. / true", ylim=(0.3, 1.7), xlim=edges[[0, -1]])
    main.set_ylabel(canvas.per_bin("Fraction of tops", edges, subject.axis_label))
    subject.finish(main, entries, max(np.max(true + np.sqrt(true_variance)), np.max(predicted + np.sqrt(predicted_variance))))
    return figure


def _response(subject: _Subject) -> Figure:
    figure, axes = canvas.frame()
    response = subject.histogram("response")
    edges = response.axes["true"].edges
    sumw = response.values(flow=True).sum(axis=0)
    columns = sumw.sum(axis=1, keepdims=True)
    shares = (100 * sumw / np.where(columns > 0, columns, np.inf))[1:-1, 1:-1]
    mesh = axes.pcolormesh(edges, edges, np.ma.masked_less_equal(shares.T, 0), cmap="Blues", norm=LogNorm(0.3, 100), rasterized=True)
    figure.subplots_adjust(right=0.9)
    figure.colorbar(mesh, ax=axes, pad=0.03, extend="min", format="%g").set_label("Share of each true bin [%]")
    axes.plot(edges[[0, -1]], edges[[0, -1]], color="black", linewidth=0.8, linestyle="--")
    axes.set(xlabel=f"True top {subject.axis_label}", ylabel=f"Predicted top {subject.axis_label}")
    background = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8}
    axes.text(0.16, 0.95, "\n".join(subject.remarks), transform=axes.transAxes, va="top", size=13.5, bbox=background)
    subject.finish(axes, [], 0)
    return figure


def _residual(subject: _Subject) -> Figure:
    figure, axes = canvas.frame()
    everything = Distribution.of(subject.histogram("residual"), CATEGORIES["all"])
    edges = np.linspace(-1, 1, 52 if everything.effective_entries > 3000 else 18)
    entries, highest = [], 0.0
    for label, histogram, kinds, _, style in subject.curves("residual"):
        total = Distribution.of(histogram, kinds)
        if total.is_measurable:
            sumw, sumw2 = (
                np.diff(np.interp(edges, histogram.axes[-1].edges, np.cumsum(np.asarray(column)[kinds].sum(axis=0))[:-1]))
                for column in (histogram.values(flow=True), histogram.variances(flow=True))
            )
            values, errors = sumw / total.total, np.sqrt(np.abs(sumw2)) / total.total
            entries.append((_steps(axes, edges, values, errors, **style), label))
            highest = max(highest, np.max(values + errors))
    predicted, true = (rf"{subject.symbol}^\mathrm{{{name}}}" for name in ("pred", "true"))
    label = f"${predicted} / {true} - 1$" if subject.quantity == "pt" else f"${predicted} - {true}${_UNITS[subject.quantity]}"
    axes.set(xlabel=label, ylabel=canvas.per_bin("Fraction of tops", edges, label), xlim=(-1, 1))
    subject.finish(axes, entries, highest)
    return figure


def _resolution(subject: _Subject) -> Figure:
    figure, axes = canvas.frame()
    pt = subject.histogram("error_by_pt").axes["true_pt"]
    entries, highest = [], 0.0
    for label, histogram, kinds, marker, style in subject.curves("error_by_pt"):
        distributions = {index: Distribution.of(histogram, kinds, index) for index in range(pt.size)}
        measured = {index: resolution(found) for index, found in distributions.items() if found.is_measurable}
        if measured:
            values, errors = 100 * np.array([(m.value, m.error) for m in measured.values()]).T
            bins = list(measured)
            drawn = axes.errorbar(pt.centers[bins], values, errors, pt.widths[bins] / 2, fmt=marker, color=style["color"], markersize=6)
            entries.append((drawn, label))
            highest = max(highest, np.max(values + errors))
    axes.set(
        xlabel=r"True top $p_\mathrm{T}$ [GeV]",
        ylabel=rf"Median $|\Delta {subject.symbol}|\,/\,|{subject.symbol}^\mathrm{{true}}|$ [%]",
        xlim=pt.edges[[0, -1]],
    )
    subject.finish(axes, entries, highest)
    return figure
