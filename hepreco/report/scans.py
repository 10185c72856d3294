"""The figure of a model's performance against the size of a variation."""

from matplotlib.figure import Figure

from hepreco.report import canvas
from hepreco.report.robustness import Point
from hepreco.report.stored import NOMINAL, Style

_AXES = {"jet_scale": ("Shift of the jet scale [%]", 100), "jet_resolution": ("Further jet resolution [%]", 100)}


def draw_scan(style: Style, group: str, model: str, variation: str, points: list[Point], y_label: str) -> Figure:
    figure, axes = canvas.frame()
    points = sorted((point for point in points if point.variation in (variation, NOMINAL)), key=lambda p: p.size)
    x_label, unit = _AXES.get(variation, (f"{variation} [standard deviations]", 1))
    sizes = [unit * point.size for point in points]
    entries = []
    for metric, colour, marker in zip(points[0].metrics, canvas.COLOURS, canvas.MARKERS, strict=False):
        values, errors = canvas.unpacked([point.metrics[metric] for point in points])
        entries.append((axes.errorbar(sizes, 100 * values, 100 * errors, color=colour, marker=marker), metric))
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.margins(x=0.06)
    canvas.finish_simulation(axes, style, group, [f"Model: {model}"], entries)
    return figure
