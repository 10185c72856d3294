"""Figures of two-dimensional histograms and of response matrices."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib.colors import CenteredNorm, Normalize
from matplotlib.figure import Figure

from hepreco.paths import slug
from hepreco.report import canvas
from hepreco.report.data_mc import region_label, simulated_quantity
from hepreco.report.distribution import Array
from hepreco.report.stack import Stack
from hepreco.report.stored import Results, Style
from hepreco.report.summary import Plot


@dataclass(frozen=True)
class Matrix:
    """All that one figure shows."""

    style: Style
    axes: tuple[Any, ...]
    values: Array
    quantity: str
    remarks: list[str]
    luminosity: float | None = None
    is_real: bool = False

    def draw(self) -> Figure:
        figure, axes = canvas.frame(right=0.92)
        has_negative_bins = (self.values < 0).any()
        colours, norm = (
            ("RdBu", CenteredNorm()) if has_negative_bins else ("Blues", Normalize(0, self.values.max() or 1))
        )
        x, y = self.axes
        canvas.colour_map(axes, x.edges, y.edges, self.values, self.quantity, self.remarks, cmap=colours, norm=norm)
        axes.set(xlabel=canvas.maths(x.label), ylabel=canvas.maths(y.label))
        canvas.heading(axes, self.style, is_real=self.is_real, luminosity=self.luminosity)
        return figure


def matrix_plots(results: Results, region: str, key: str, stack: Stack) -> Iterator[Plot]:
    """`key` is that of `DatasetResult.matrices`. Misses and fakes have one axis, and no figure."""
    observable, _, part = key.partition("/")
    name, remarks = f"{slug(region)}_{observable}", [region_label(results.style, region)]
    if stack.has_underflow or stack.has_overflow:
        remarks.append("Outer bins have the overflow")
    if part == "response":
        yield Plot(f"{name}_response", f"{observable}: response", _response(results, stack, remarks).draw)
    if part:
        return
    is_even = all(canvas.are_equal(axis.edges) for axis in stack.axes)
    areas, per = (1, "bin") if is_even else (np.outer(*(axis.widths for axis in stack.axes)), "bin area")
    quantity = f"{simulated_quantity(results)} / {per}"
    simulated = Matrix(results.style, stack.axes, stack.total().values() / areas, quantity, remarks, results.luminosity)
    if stack.processes:
        yield Plot(name, f"{observable}: simulation", simulated.draw)
    if stack.data is not None:
        label = results.data_label
        observed = replace(simulated, values=stack.data.values() / areas, quantity=f"{label} entries / {per}")
        yield Plot(f"{name}_data", f"{observable}: {label.lower()}", replace(observed, is_real=label == "Data").draw)


def _response(results: Results, stack: Stack, remarks: list[str]) -> Matrix:
    """Of the signals if the analysis names any, with the truth along x. Each column adds up to 100%."""
    signals = [group for group in stack.processes if group in results.provenance["analysis"].get("signals", ())]
    sumw = stack.sumw[np.isin(stack.processes, signals or stack.processes), 0].sum(axis=0).T
    totals = sumw.sum(axis=1, keepdims=True)
    fractions = 100 * sumw / np.where(totals > 0, totals, np.inf)
    remarks = [*remarks, *(canvas.label_of(results.style, group) for group in signals)]
    return Matrix(results.style, stack.axes[::-1], fractions, "Fraction of each column [%]", remarks)
