"""What all figures share: style, frames, headings, legends and saving."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib as mpl
import matplotlib.style
import mplhep
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.mathtext import MathTextParser
from matplotlib.ticker import LogLocator, NullFormatter

from hepreco.physics.arrays import Array
from hepreco.report.distribution import Measured
from hepreco.report.stored import Results, Style

# M. Petroff's sequence for colour-blind readers, arXiv:2107.02270.
COLOURS = ("#3f90da", "#ffa90e", "#bd1f01", "#94a4a2", "#832db6", "#a96b59", "#e76300", "#b9ac70", "#717581", "#92dadd")
LINES = ("-", "--", "-.", ":")
MARKERS = ("o", "s", "^", "D", "v", "P")
_MARGINS = {"left": 0.16, "right": 0.95, "bottom": 0.12, "top": 0.93}


@dataclass(frozen=True)
class Plot:
    name: str
    section: str
    caption: str
    figure: Figure

    def save(self, folder: Path) -> None:
        self.figure.savefig(folder / f"{self.name}.pdf", metadata={"CreationDate": None})
        self.figure.savefig(folder / f"{self.name}.png", dpi=110, pil_kwargs={"compress_level": 3})


@contextmanager
def styled(style: Style) -> Iterator[None]:
    base = getattr(mplhep.style, "LHCb2" if style.experiment == "LHCb" else style.experiment or "CMS")
    fonts = {f"{part}size": 17 for part in ("font.", "axes.label")} | {f"{axis}tick.labelsize": 15 for axis in "xy"}
    own = {
        "font.family": ["TeX Gyre Heros", "DejaVu Sans"],
        "legend.fontsize": 13.5,
        "figure.autolayout": False,
        "savefig.bbox": None,
        "axes.formatter.limits": (-4, 6),
    }
    with mpl.style.context([base, fonts | own]):
        yield


def frame(**margins: float) -> tuple[Figure, Axes]:
    figure = Figure((7.5, 6.5))
    return figure, figure.subplots(gridspec_kw=_MARGINS | margins)


def frame_with_ratio() -> tuple[Figure, Axes, Axes]:
    figure = Figure((7.5, 7.5))
    main, ratio = figure.subplots(
        2, sharex=True, height_ratios=(3, 1), gridspec_kw=_MARGINS | {"hspace": 0.07, "bottom": 0.1}
    )
    ratio.axhline(1, color="black", linewidth=0.8, linestyle="--")
    figure.align_ylabels()
    return figure, main, ratio


def literal(name: str) -> str:
    """A name, which matplotlib must not read as maths."""
    return name.replace("$", r"\$")


def maths(label: str) -> str:
    """A label that may hold maths. If that does not parse, the label is shown as it was typed."""
    try:
        MathTextParser("path").parse(label)
    except ValueError:
        return literal(label)
    return label


def label_of(results: Results, name: str) -> str:
    return maths(results.style.labels[name]) if name in results.style.labels else literal(name)


def heading(axes: Axes, results: Results, *, with_data: bool, with_luminosity: bool) -> None:
    """Above the frame: whose results these are, on the left, and of how much running, on the right."""
    style = results.style
    is_real = with_data and results.data_label == "Data"
    status = " ".join(filter(None, ("" if is_real else "Simulation", literal(style.status))))
    options: dict[str, Any] = {"textcoords": "offset points", "va": "baseline"}
    name = axes.annotate(style.experiment or "", (0, 1), (0, 7), "axes fraction", weight="bold", size=20, **options)
    start = name if style.experiment else "axes fraction"
    axes.annotate(
        status,
        (bool(style.experiment), 1),
        (5 * bool(style.experiment), 7),
        (start, "axes fraction"),
        style="italic",
        size=16,
        **options,
    )
    running = [f"{style.energy:g} TeV"] if style.energy else []
    if results.luminosity and with_luminosity:
        value, unit = (results.luminosity / 1000, "fb") if results.luminosity >= 1000 else (results.luminosity, "pb")
        running.insert(0, f"{value:.3g} {unit}$^{{-1}}$")
    axes.annotate(", ".join(running), (1, 1), (0, 7), "axes fraction", ha="right", size=15, **options)


def annotate(
    axes: Axes, lines: Sequence[str], entries: Sequence[tuple[Any, str]], lowest: float, highest: float
) -> None:
    """Text at the top left and a legend at the top right, with the y range set to keep the data below both."""
    axes.text(0.04, 0.96, "\n".join(lines), transform=axes.transAxes, va="top", size=13.5, linespacing=1.4)
    columns = 1 + len(entries) // 8
    if entries:
        axes.legend(
            *zip(*entries, strict=True),
            loc="upper right",
            ncols=columns,
            handlelength=1.6,
            labelspacing=0.3,
            columnspacing=1,
        )
    row = 19 / 72 * axes.figure.dpi / axes.bbox.height  # a line of the legend, as a share of the frame
    free = max(0.92 - row * max(len(lines), -(-len(entries) // columns)), 0.3)
    if axes.get_yscale() == "log":
        axes.set_ylim(lowest, lowest * (highest / lowest) ** (1 / free))
    else:
        axes.set_ylim(lowest, lowest + (highest - lowest or 1) / free)


def finish_simulation(
    axes: Axes, results: Results, group: str, lines: list[str], entries: Sequence[tuple[Any, str]]
) -> None:
    """Heading, text, legend and y range of a figure that compares with the truth."""
    highest, lowest = axes.dataLim.y1, min(1.15 * axes.dataLim.y0, 0) if np.isfinite(axes.dataLim.y0) else 0
    if not 0 < highest < np.inf:
        highest = 1
        axes.set_yscale("linear")
    if axes.get_yscale() == "log":
        lowest = max(0.8 * axes.dataLim.minposy, 1e-5 * highest)
    annotate(axes, [*process_label(results, group), *lines], entries, lowest, highest)
    heading(axes, results, with_data=False, with_luminosity=False)


def process_label(results: Results, group: str) -> list[str]:
    """Nothing for plain files, of which the heading says all that is known."""
    return [] if group == "simulation" else [label_of(results, group)]


def steps(axes: Axes, edges: Array, values: Array, errors: Array, **style: Any) -> Any:
    band(axes, edges, values - errors, values + errors, facecolor=style["color"], alpha=0.25)
    return mplhep.histplot(values, edges, yerr=False, edges=False, flow="none", linewidth=1.8, ax=axes, **style)[
        0
    ].stairs


def unpacked(points: Sequence[Measured | None]) -> tuple[Array, Array]:
    """Values and errors, with NaN where nothing was measured."""
    values, errors = np.array([(point.value, point.error) if point else (np.nan, np.nan) for point in points]).T
    return values, errors


def binned_points(
    axes: Axes, edges: Array, points: Sequence[Measured | None], style: dict[str, Any], unit: float = 1
) -> Any:
    values, errors = unpacked(points)
    shown, centres, widths = np.isfinite(values), (edges[1:] + edges[:-1]) / 2, np.diff(edges)
    style = style | {"linestyle": "none", "markersize": 6}
    return axes.errorbar(centres[shown], unit * values[shown], unit * errors[shown], widths[shown] / 2, **style)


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


def per_bin(what: str, edges: Array, x_label: str) -> str:
    """Such as "Events / 25 GeV"."""
    widths = np.diff(edges)
    if not np.allclose(widths, widths[0]):
        return f"{what} / bin"
    unit = x_label.rpartition("[")[2].removesuffix("]") if x_label.endswith("]") else ""
    return what if widths[0] == 1 and not unit else f"{what} / {widths[0]:.3g} {unit}".rstrip()
