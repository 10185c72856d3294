"""What all figures share: style, frames, headings, legends and saving."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from io import BytesIO
from typing import Any

import matplotlib as mpl
import matplotlib.style
import mplhep
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.mathtext import MathTextParser
from matplotlib.ticker import LogLocator, NullFormatter, NullLocator
from matplotlib.transforms import blended_transform_factory

from hepreco.report.distribution import Array, Measured
from hepreco.report.stored import Style
from hepreco.report.summary import Plot

# M. Petroff's sequence for colour-blind readers, arXiv:2107.02270.
COLOURS = ("#3f90da", "#ffa90e", "#bd1f01", "#94a4a2", "#832db6", "#a96b59", "#e76300", "#b9ac70", "#717581", "#92dadd")
LINES = ("-", "--", "-.", ":")
MARKERS = ("o", "s", "^", "D", "v", "P")
_DPI = 110
_MARGINS = {"left": 0.16, "right": 0.95, "bottom": 0.12, "top": 0.93}


def render(style: Style, plot: Plot) -> dict[str, bytes]:
    """Draw a figure, and return the contents of its PDF and PNG files by their names."""
    pdf, png = BytesIO(), BytesIO()
    with styled(style):
        figure = plot.draw()
        _merge_minor_ticks(figure)
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
        figure.savefig(png, format="png", dpi=_DPI, pil_kwargs={"compress_level": 3})
    return {f"{plot.name}.pdf": pdf.getvalue(), f"{plot.name}.png": png.getvalue()}


def _merge_minor_ticks(figure: Figure) -> None:
    """Draw each row of minor ticks as one line. matplotlib's five artists for each tick take half of all the time."""
    axes = [axis for each in figure.axes for axis in (each.xaxis, each.yaxis)]
    for axis, places in [(axis, np.asarray(axis.get_minorticklocs())) for axis in axes]:
        low, high = sorted(axis.get_view_interval())
        if axis.get_scale() == "log" and high < 100 * low:
            continue  # so short a range may have labels on its minor ticks
        places, tick = places[(places >= low) & (places <= high)], axis.minorTicks[0]
        for line, side in ((tick.tick1line, 0), (tick.tick2line, 1)):
            coordinates = places, np.full(len(places), side)
            merged = Line2D(*(coordinates if axis is axis.axes.xaxis else coordinates[::-1]))
            merged.update_from(line)
            axis.axes.add_artist(merged).set_clip_on(False)
        axis.set_minor_locator(NullLocator())


@contextmanager
def styled(style: Style) -> Iterator[None]:
    base = getattr(mplhep.style, "LHCb2" if style.experiment == "LHCb" else style.experiment or "CMS")
    fonts = {f"{part}size": 17 for part in ("font.", "axes.label")} | {f"{axis}tick.labelsize": 15 for axis in "xy"}
    own = {
        "font.family": ["TeX Gyre Heros", "DejaVu Sans"],
        "legend.fontsize": 13.5,
        "figure.autolayout": False,
        "savefig.bbox": None,
        "axes.titley": 1.0,  # or each drawing measures all the ticks to place a title
        "axes.formatter.limits": (-4, 5),
        "xtick.major.pad": 6,
    }
    with mpl.style.context([base, fonts | own]):
        yield


def frame(**margins: float) -> tuple[Figure, Axes]:
    figure = _figure(6.5)
    axes = figure.subplots(gridspec_kw=_MARGINS | margins)
    _place_labels(axes)
    return figure, axes


def frame_with_ratio() -> tuple[Figure, Axes, Axes]:
    figure = _figure(7.5)
    main, ratio = figure.subplots(
        2, sharex=True, height_ratios=(3, 1), gridspec_kw=_MARGINS | {"hspace": 0.07, "bottom": 0.1}
    )
    ratio.axhline(1, color="black", linewidth=0.8, linestyle="--")
    for axes in (main, ratio):
        _place_labels(axes)
    return figure, main, ratio


def _figure(height: float) -> Figure:
    """With the PNG's own canvas, so that text which has been measured to place it is not measured again."""
    return FigureCanvasAgg(Figure((7.5, height), dpi=_DPI)).figure


def _place_labels(axes: Axes) -> None:
    """At a fixed distance from the figure's edges. Left to matplotlib, they cost it a measurement of every tick."""
    inches = axes.figure.dpi_scale_trans
    axes.xaxis.set_label_coords(1, 0.46, blended_transform_factory(axes.transAxes, inches))
    axes.yaxis.set_label_coords(0.44, 1, blended_transform_factory(inches, axes.transAxes))


def literal(name: str) -> str:
    """A name, which matplotlib must not read as maths."""
    return name.replace("$", r"\$")


@cache
def maths(label: str) -> str:
    """A label that may hold maths. If that does not parse, the label is shown as it was typed."""
    try:
        MathTextParser("path").parse(label)
    except ValueError:
        return literal(label)
    return label


def label_of(style: Style, name: str) -> str:
    return maths(style.labels[name]) if name in style.labels else literal(name)


def heading(axes: Axes, style: Style, *, is_real: bool = False, luminosity: float | None = None) -> None:
    """The experiment's label above the frame. It states no experiment, energy or luminosity that was not given."""
    status = " ".join(filter(None, ("" if is_real else "Simulation", literal(style.status))))
    running = f"{style.energy:g} TeV" if style.energy else ""
    if luminosity:
        value, unit = (luminosity / 1000, "fb") if luminosity >= 1000 else (luminosity, "pb")
        digits = np.format_float_positional(value, max(3, len(str(int(value)))), fractional=False, trim="-")
        running = f"{digits} {unit}$^{{-1}}$" + (f" ({running})" if running else "")
    experiment = style.experiment or ""
    room = 720 * axes.get_position().width / (_MARGINS["right"] - _MARGINS["left"])  # characters times points
    size = min(16, room / max(len(experiment + status + running.replace("$^{-1}$", "1")), 1))
    # mplhep draws the whole figure to measure its label, and a hidden figure takes no time to draw.
    axes.figure.set_visible(False)
    mplhep.label.exp_label(exp=experiment, llabel=status, rlabel=running, loc=0, fontsize=size, ax=axes)
    axes.figure.set_visible(True)
    axes.yaxis.get_offset_text().set(x=-0.01, horizontalalignment="right")  # a power of ten makes way for the label


def annotate(
    axes: Axes, lines: Sequence[str], entries: Sequence[tuple[Any, str]], lowest: float, highest: float
) -> None:
    """Text at the top left and a legend at the top right, with the y range set to keep the data below both."""
    text = axes.text(0.04, 0.96, "\n".join(lines), transform=axes.transAxes, va="top", size=13.5, linespacing=1.4)
    to_frame = axes.transAxes.inverted()
    box = text.get_window_extent().transformed(to_frame)
    free = box.y0
    if entries:
        spacing: dict[str, Any] = {"handlelength": 1.6, "labelspacing": 0.3, "columnspacing": 1}
        legend = axes.legend(*zip(*entries, strict=True), loc="upper right", ncols=1 + (len(entries) > 7), **spacing)
        extent = legend.get_window_extent().transformed(to_frame)
        top = box.y0 + 0.02 if lines and extent.x0 < box.x1 else 1  # below the text, if they would touch
        legend.set_bbox_to_anchor((1, top))
        free = min(free, extent.y0 - (1 - top))
    free = max(free - 0.03, 0.3)
    if axes.get_yscale() == "log":
        axes.set_ylim(lowest, lowest * (highest / lowest) ** (1 / free))
    else:
        axes.set_ylim(lowest, lowest + (highest - lowest or 1) / free)


def finish_simulation(
    axes: Axes, style: Style, group: str, lines: list[str], entries: Sequence[tuple[Any, str]]
) -> None:
    """Heading, text, legend and y range of a figure that compares with the truth."""
    highest, lowest = axes.dataLim.y1, min(1.15 * axes.dataLim.y0, 0) if np.isfinite(axes.dataLim.y0) else 0
    if not 0 < highest < np.inf:
        highest = 1
        axes.set_yscale("linear")
    if axes.get_yscale() == "log":
        lowest = max(0.8 * axes.dataLim.minposy, 1e-5 * highest)
    annotate(axes, [*process_label(style, group), *lines], entries, lowest, highest)
    heading(axes, style)


def process_label(style: Style, group: str) -> list[str]:
    """Nothing for plain files, of which the heading says all that is known."""
    return [] if group == "simulation" else [label_of(style, group)]


def steps(axes: Axes, edges: Array, values: Array, errors: Array, **style: Any) -> Any:
    band(axes, edges, values - errors, values + errors, facecolor=style["color"], alpha=0.25)
    return axes.stairs(values, edges, baseline=None, linewidth=1.8, **style)


def curve(axes: Axes, x: Array, values: Array, errors: Array, **style: Any) -> Any:
    axes.fill_between(x, values - errors, values + errors, color=style["color"], alpha=0.25, linewidth=0)
    return axes.plot(x, values, linewidth=1.8, **style)[0]


def unpacked(points: Sequence[Measured | None]) -> tuple[Array, Array]:
    """Values and uncertainties, with NaN where nothing was measured."""
    values, errors = np.array([(point.value, point.error) if point else (np.nan, np.nan) for point in points]).T
    return values, errors


def binned_points(
    axes: Axes, edges: Array, points: Sequence[Measured | None], style: dict[str, Any], unit: float = 1
) -> Any:
    values, errors = unpacked(points)
    shown, centres, widths = np.isfinite(values), (edges[1:] + edges[:-1]) / 2, np.diff(edges)
    style = style | {"linestyle": "none", "markersize": 6}
    return axes.errorbar(centres[shown], unit * values[shown], unit * errors[shown], widths[shown] / 2, **style)


def colour_map(axes: Axes, x: Array, y: Array, values: Array, label: str, lines: Sequence[str], **style: Any) -> None:
    """`x` and `y` are the bins' edges. Empty bins stay white."""
    mesh = axes.pcolormesh(x, y, np.ma.masked_equal(values.T, 0), rasterized=True, **style)
    axes.figure.colorbar(mesh, ax=axes, pad=0.03, format="%g").set_label(label)
    backing = {"color": "white", "alpha": 0.7}
    axes.text(0.05, 0.95, "\n".join(lines), transform=axes.transAxes, va="top", size=13.5, bbox=backing)


def logarithmic_x(axes: Axes) -> None:
    if 0 < axes.dataLim.x0 < axes.dataLim.x1:
        axes.set(xscale="log", xlim=axes.dataLim.intervalx)
        plain_log_ticks(axes.xaxis)


def plain_log_ticks(axis: Axis) -> None:
    axis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter=NullFormatter())


def band(axes: Axes, edges: Array, low: Array, high: Array, **style: Any) -> Any:
    return axes.fill_between(
        edges, np.append(low, low[-1]), np.append(high, high[-1]), step="post", linewidth=0, **style
    )


def are_equal(edges: Array) -> bool:
    """Whether all bins have the same width."""
    return np.allclose(np.diff(edges), edges[1] - edges[0], rtol=1e-6, atol=0)


def per_bin(what: str, edges: Array, x_label: str) -> str:
    """Such as "Events / 25 GeV". Unequal bins must be drawn divided by their widths, and get "Events / GeV"."""
    width = edges[1] - edges[0]
    unit = x_label.rpartition("[")[2].removesuffix("]") if x_label.endswith("]") else ""
    if not are_equal(edges):
        return f"{what} / {unit or 'bin width'}"
    digits = np.format_float_positional(width, 4 if width >= 100 else 3, fractional=False, trim="-")
    return what if width == 1 and not unit else f"{what} / {digits} {unit}".rstrip()
