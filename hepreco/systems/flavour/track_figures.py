"""What a tagger says about tracks: their origins and vertices."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from hepreco.report import canvas
from hepreco.report.distribution import Histogram
from hepreco.report.stored import Style
from hepreco.report.summary import Plot
from hepreco.systems.flavour.rejection import VERTEXING, vertexing

_ORIGINS = ("Pile-up", "Fake", "Primary", "From B", "From B via C", "From C", r"From $\tau$", "Other sec.")
_ORIGIN_MARKERS = ("x", "*", "o", "s", "D", "^", "v", "P")


def track_plots(
    style: Style, group: str, tagger: str, histograms: dict[str, Histogram], example: dict[str, Any] | None
) -> Iterator[Plot]:
    if f"{tagger}/origin" not in histograms:
        return
    origins = partial(_confusion, style, histograms[f"{tagger}/origin"])
    yield Plot(f"{tagger}_origins", f"{tagger}: predicted against true origin", origins)
    tallies = {mode: histograms[f"{tagger}/{mode}_vertices"] for mode in VERTEXING}
    vertices = partial(_vertices, style, group, tagger, tallies)
    yield Plot(f"{tagger}_vertices", f"{tagger}: heavy-flavour vertices in b jets", vertices)
    if example:
        caption = f"{tagger}: the first b jet with 9 to 14 tracks, 5 from the decay"
        yield Plot(f"{tagger}_one_jet", caption, partial(_one_jet, tagger, example))


def _confusion(style: Style, origins: Histogram) -> Figure:
    figure, axes = canvas.frame(left=0.24, bottom=0.23)
    totals = origins.values().sum(axis=1, keepdims=True)
    fractions = 100 * origins.values() / np.where(totals > 0, totals, np.inf)
    axes.imshow(fractions, cmap="Blues", vmin=0, vmax=100, aspect="auto")
    for (row, column), fraction in np.ndenumerate(fractions):
        axes.text(
            column,
            row,
            f"{fraction:.0f}",
            ha="center",
            va="center",
            size=13,
            color="white" if fraction > 55 else "black",
        )
    axes.set_xticks(range(len(_ORIGINS)), _ORIGINS, rotation=40, ha="right", size=13)
    axes.set_yticks(range(len(_ORIGINS)), _ORIGINS, size=13)
    axes.tick_params(which="both", length=0)
    axes.set(xlabel="Predicted origin [% of each row]", ylabel="True origin")
    canvas.heading(axes, style)
    return figure


def _vertices(style: Style, group: str, tagger: str, tallies: dict[str, Histogram]) -> Figure:
    figure, axes = canvas.frame()
    entries = []
    markers = iter(canvas.MARKERS)
    for (mode, histogram), colour in zip(tallies.items(), canvas.COLOURS, strict=False):
        by_pt = [vertexing(histogram, [index + 1]) for index in range(histogram.axes["pt"].size)]
        for name, face in (("efficiency", colour), ("purity", "white")):
            look = {"color": colour, "marker": next(markers), "markerfacecolor": face}
            drawn = canvas.binned_points(axes, histogram.axes["pt"].edges, [found[name] for found in by_pt], look)
            entries.append((drawn, f"{mode.capitalize()} {name}"))
    axes.set(xlabel=r"b-jet $p_\mathrm{T}$ [GeV]", ylabel="Vertex efficiency or purity", yticks=np.linspace(0, 1, 6))
    canvas.logarithmic_x(axes)
    canvas.finish_simulation(axes, style, group, [tagger], entries)
    return figure


def _one_jet(tagger: str, jet: dict[str, Any]) -> Figure:
    figure = Figure((9, 6))
    panels = figure.subplots(
        1, 2, sharey=True, gridspec_kw={"left": 0.08, "right": 0.98, "top": 0.88, "bottom": 0.22, "wspace": 0.08}
    )
    order = np.lexsort((jet["true"]["vertex"], jet["true"]["origin"]))
    for axes, side in zip(panels, ("true", "predicted"), strict=True):
        origin, vertex = (np.array(jet[side][label])[order] for label in ("origin", "vertex"))
        together = ((vertex[:, None] == vertex) & (vertex >= 0)) | np.eye(len(order), dtype=bool)
        axes.imshow(together, cmap="Greys", vmin=0, vmax=4)
        for code, (name, marker, colour) in enumerate(zip(_ORIGINS, _ORIGIN_MARKERS, canvas.COLOURS, strict=False)):
            where = np.flatnonzero(origin == code)
            axes.plot(where, where, marker, color=colour, markersize=11, markeredgewidth=2, label=name)
        axes.set(title=side.capitalize(), xticks=[], yticks=[])
        axes.set_xlabel("Tracks (grey: the same vertex)", size=14, loc="center")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="lower center", ncols=4)
    figure.suptitle(
        rf"Simulated b jet, $p_\mathrm{{T}}$ = {jet['pt']:.0f} GeV; {tagger} gives $p_b$ = {jet['pb']:.3f}", size=16
    )
    return figure
