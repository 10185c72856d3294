"""The classifiers' signal efficiency against their background efficiency."""

from itertools import cycle

import numpy as np
from matplotlib.figure import Figure

from hepreco.report import canvas
from hepreco.report.distribution import Distribution
from hepreco.report.stored import Style


def draw_efficiencies(style: Style, group: str, models: dict[str, tuple[Distribution, Distribution]]) -> Figure:
    """`models` has each one's scores of the signal and of the background."""
    figure, axes = canvas.frame()
    entries = []
    for (model, (signal, background)), colour, line in zip(models.items(), cycle(canvas.COLOURS), cycle(canvas.LINES)):
        passing = np.geomspace(min(10 / background.effective_entries, 0.5), 1, 60)
        values, errors = canvas.unpacked([signal.fraction_above(background.quantile(1 - p)) for p in passing])
        curve = canvas.curve(axes, 100 * passing, 100 * values, 100 * errors, color=colour, linestyle=line)
        entries.append((curve, model))
    axes.set(xlabel="Background efficiency [%]", ylabel="Signal efficiency [%]")
    canvas.logarithmic_x(axes)
    canvas.finish_simulation(axes, style, group, [], entries)
    return figure
