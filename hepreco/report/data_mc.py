"""Data over stacked simulation.

Drawn here and not by `mplhep.comp.data_model`, which refuses negative bins and hides data over empty ones.
"""

from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import scipy
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hepreco.report import canvas
from hepreco.report.distribution import Array
from hepreco.report.stack import Stack, stack_of
from hepreco.report.stored import Results, Style
from hepreco.report.yields import process_name

_FAR = 4  # standard deviations, which chance gives in one of 16,000 bins
_STATISTICAL: dict[str, Any] = {"facecolor": "none", "edgecolor": "black", "hatch": "////", "alpha": 0.55}
_WHOLE: dict[str, Any] = {"facecolor": "black", "alpha": 0.2}
_MARK: dict[str, Any] = {"color": canvas.COLOURS[2], "markersize": 7, "linestyle": "none"}


def draw(results: Results, region: str, observable: str) -> Figure:
    stack, counted = stack_of(results, region, observable), stack_of(results, region)
    return Comparison.of(results, region, observable, stack, counted).draw()


def poisson_interval(counts: Array, deviations: float = 1) -> Array:
    """Garwood's, as rows of lower and upper ends. hist's takes over half a second to import."""
    low = np.where(counts > 0, scipy.special.gammaincinv(counts, scipy.special.ndtr(-deviations)), 0)
    return np.stack([low, scipy.special.gammaincinv(counts + 1, scipy.special.ndtr(deviations))])


def region_label(style: Style, region: str) -> str:
    return "Selected events" if region == "selected" and region not in style.labels else canvas.label_of(style, region)


def simulated_quantity(results: Results) -> str:
    """What the simulation's bins hold, unless they are scaled to the data."""
    if results.luminosity:
        return "Entries"
    return "Entries in 1 pb$^{-1}$" if any(d.cross_section for d in results.datasets.values()) else "Weighted entries"


def _layers(results: Results, stack: Stack, counted: Stack) -> list[tuple[str, Array]]:
    """Each process with its label. Beyond as many as there are colours, the smallest backgrounds are drawn as one."""
    if stack.processes == ["simulation"] and "simulation" not in results.style.labels:
        return [("Simulation", stack.sumw[0, 0].copy())]
    is_shown = np.ones(len(stack.processes), bool)
    if len(stack.processes) > len(canvas.COLOURS):
        is_signal = np.isin(stack.processes, results.provenance["analysis"].get("signals", ()))
        by_importance = np.lexsort((-np.abs(counted.sumw[:, 0, 0]), ~is_signal))
        is_shown[by_importance[len(canvas.COLOURS) - 1 :]] = False
    layers = [
        (canvas.label_of(results.style, group if group in results.style.labels else process_name(group)), sumw.copy())
        for group, sumw in compress(zip(stack.processes, stack.sumw[:, 0], strict=True), is_shown)
    ]
    if not is_shown.all():
        layers.append((f"{(~is_shown).sum()} others", stack.sumw[~is_shown, 0].sum(axis=0)))
    return layers


class _Band(NamedTuple):
    label: str
    down: Array
    up: Array
    style: dict[str, Any]


@dataclass(frozen=True)
class Comparison:
    """All that one figure shows, as entries in each bin."""

    style: Style
    edges: Array
    x_label: str
    quantity: str
    is_logarithmic: bool
    remarks: list[str]
    luminosity: float | None
    processes: list[tuple[str, Array]]
    """From the top of the stack down, each with its label."""
    bands: list[_Band]
    data: Array | None
    data_label: str

    @classmethod
    def of(cls, results: Results, region: str, observable: str, stack: Stack, counted: Stack) -> "Comparison":
        """`counted` is the region's yield. Without a luminosity, simulation gets the data's number of events."""
        remarks = [region_label(results.style, region)]
        quantity, whole = "Entries", "Stat. and syst."
        if results.data and region in results.blinded:
            remarks.append("Data blinded")
        if stack.processes and not results.luminosity:
            simulated = counted.sumw.sum(axis=(0, 2))
            if counted.data is None:
                quantity = simulated_quantity(results)
            elif (observed := counted.data.values()[0]) > 0 and simulated[0] > 0:
                # Each variation is scaled on its own: the scaling takes away what it does to the rate.
                stack = stack.scaled(observed / np.where(simulated > 0, simulated, simulated[0]))
                remarks.append("Sim. scaled to data")
                whole = "Stat. and shape"
            else:
                remarks.append("Sim. not normalised")
        lost = {loss.path for dataset in results.data for loss in dataset.lost}
        if lost and stack.data is not None:
            remarks.append(f"Data lost from {len(lost)} file{'s' * (len(lost) > 1)}")
        if stack.has_underflow:
            remarks.append("First bin has underflow")
        if stack.has_overflow:
            remarks.append("Last bin has overflow")

        statistical = np.sqrt(stack.sumw2[:, 0].sum(axis=0))
        down, up = (np.hypot(statistical, systematic) for systematic in stack.systematic_errors())
        bands = [_Band("Stat.", statistical, statistical, _STATISTICAL)]
        if not np.allclose([down, up], statistical, rtol=1e-9, atol=0):
            bands.append(_Band(whole, down, up, _WHOLE))
        return cls(
            style=results.style,
            edges=stack.axes[0].edges,
            x_label=stack.axes[0].label,
            quantity=quantity,
            is_logarithmic=observable in results.log_scale,
            remarks=remarks,
            luminosity=results.luminosity,
            processes=_layers(results, stack, counted),
            bands=bands,
            data=None if stack.data is None else stack.data.values(),
            data_label=results.data_label,
        )

    @property
    def _total(self) -> Array:
        return np.asarray(sum(sumw for _, sumw in self.processes))

    @property
    def _centres(self) -> Array:
        return np.asarray((self.edges[1:] + self.edges[:-1]) / 2)

    @property
    def concern(self) -> str:
        """What a reader should look at: negative bins, or data far from the simulation."""
        if not self.processes:
            return ""
        if (self._total < 0).any():
            return "Simulation is negative in a bin."
        if self.data is None:
            return ""
        low, high = poisson_interval(self.data, _FAR)
        excess, band = self.data > self._total, self.bands[-1]
        tolerance = np.hypot(self.data - np.where(excess, low, high), _FAR * np.where(excess, band.up, band.down))
        # An empty simulated bin has no uncertainty of its own, so one or two events there prove nothing.
        is_far = (np.abs(self.data - self._total) > tolerance) & ((self._total > 0) | (self.data > 2))
        return f"Data and simulation differ by over {_FAR} standard deviations in a bin." if is_far.any() else ""

    def draw(self) -> Figure:
        x_label = canvas.maths(self.x_label)
        if self.processes and self.data is not None:
            figure, main, ratio = canvas.frame_with_ratio()
            self._draw_ratio(ratio, self.data)
            ratio.set(xlabel=x_label, ylabel=f"{self.data_label} / sim.".replace("Pseudo-data", "Pseudo"))
        else:
            figure, main = canvas.frame()
            main.set_xlabel(x_label)

        # Bins of different widths are divided by them, or the binning would shape the spectrum.
        widths = np.ones(len(self.edges) - 1) if canvas.are_equal(self.edges) else np.diff(self.edges)
        entries: list[tuple[Any, str]] = []
        heights = [np.zeros(1)]
        if self.data is not None:
            interval = poisson_interval(self.data) / widths
            entries.append((self._points(main, self.data / widths, interval), self.data_label))
            heights += [self.data / widths, interval[1]]
        if self.processes:
            entries += self._draw_simulation(main, widths, heights)

        drawn = np.concatenate(heights)
        lowest, highest = 1.15 * drawn.min(), drawn.max()
        if self.is_logarithmic:
            lowest, highest = (0.5 * drawn[drawn > 0].min(), highest) if highest > 0 else (0.1, 10)
            main.set(ylim=(lowest, highest), yscale="log")
            entries += self._mark_negative_bins(main)
        elif lowest < 0:
            main.axhline(0, color="black", linewidth=0.8)
        main.set(xlim=self.edges[[0, -1]], ylabel=canvas.per_bin(self.quantity, self.edges, x_label))
        canvas.annotate(main, self.remarks, entries, lowest, highest)
        is_real = self.data is not None and self.data_label == "Data"
        canvas.heading(main, self.style, is_real=is_real, luminosity=self.luminosity)
        return figure

    def _draw_simulation(self, axes: Axes, widths: Array, heights: list[Array]) -> list[tuple[Any, str]]:
        """Positive contents stack up from zero and negative ones down, with a line for their sum."""
        above, below = np.zeros((2, len(widths)))
        entries = []
        for (label, sumw), colour in reversed(list(zip(self.processes, canvas.COLOURS, strict=False))):
            values = sumw / widths
            base = np.where(values >= 0, above, below)
            entries.append((canvas.band(axes, self.edges, base, base + values, facecolor=colour), label))
            above, below = above + np.maximum(values, 0), below + np.minimum(values, 0)
        entries.reverse()
        total = self._total / widths
        axes.stairs(total, self.edges, baseline=None, color="black", linewidth=0.8)
        for label, down, up, style in self.bands:
            entries.append((canvas.band(axes, self.edges, total - down / widths, total + up / widths, **style), label))
        heights += [above, below, total, total + self.bands[-1].up / widths]
        return entries

    def _mark_negative_bins(self, axes: Axes) -> list[tuple[Any, str]]:
        """A logarithmic axis cannot show them."""
        negative = np.any([sumw < 0 for _, sumw in self.processes], axis=0)
        entries = []
        for bins, face, label in (
            (self._total < 0, _MARK["color"], "Negative total"),
            (negative & (self._total >= 0), "white", "Negative process"),
        ):
            if bins.any():
                x, at_the_foot = self._centres[bins], axes.get_xaxis_transform()
                marks = axes.plot(x, np.full(len(x), 0.04), "v", markerfacecolor=face, transform=at_the_foot)
                marks[0].set(**_MARK)
                entries.append((marks[0], label))
        return entries

    def _draw_ratio(self, axes: Axes, counts: Array) -> None:
        denominator = np.where(self._total > 0, self._total, np.nan)
        for _, down, up, style in self.bands:
            low, high = 1 - np.nan_to_num(down / denominator), 1 + np.nan_to_num(up / denominator)
            canvas.band(axes, self.edges, low, high, **style)
        ratio = counts / denominator
        self._points(axes, ratio, poisson_interval(counts) / denominator)

        deviations = np.abs(ratio - 1)[np.isfinite(ratio)]
        reach = 0.5 if len(deviations) and np.quantile(deviations, 0.9) < 0.4 else 1.0
        axes.set(ylim=(1 - reach, 1 + reach), yticks=1 + reach * np.array([-0.5, 0, 0.5]))
        # Arrows stand for points off the scale, and for data where no simulation is expected.
        too_high = (ratio > 1 + reach) | ((counts > 0) & (self._total <= 0))
        for outside, side, marker in ((too_high, 1, "^"), (ratio < 1 - reach, -1, "v")):
            axes.plot(self._centres[outside], np.full(outside.sum(), 1 + 0.88 * side * reach), marker=marker, **_MARK)

    def _points(self, axes: Axes, values: Array, interval: Array) -> Any:
        half_widths = None if canvas.are_equal(self.edges) else np.diff(self.edges) / 2
        style: dict[str, Any] = {"fmt": ".", "color": "black", "markersize": 9, "elinewidth": 1}
        return axes.errorbar(self._centres, values, np.abs(interval - values), half_widths, **style)
