"""How well the flavour taggers tell jets apart."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hepreco.paths import slug
from hepreco.report import canvas
from hepreco.report.distribution import Histogram, Measured
from hepreco.report.stored import Style
from hepreco.report.summary import Gallery, Plot
from hepreco.systems.flavour.card import FLAVOURS
from hepreco.systems.flavour.rejection import B_EFFICIENCY, FC_SCAN, PT_RANGES, Scores, taggers_of
from hepreco.systems.flavour.track_figures import track_plots

_AXES = {"pt": r"Jet $p_\mathrm{T}$ [GeV]", "eta": r"Jet $|\eta|$"}


def tagger_gallery(style: Style, group: str, histograms: dict[str, Histogram], examples: dict[str, Any]) -> Gallery:
    plots = _plots(_Subject(style, group, histograms), examples)
    return Gallery(
        f"Flavour tagging on {group}",
        "Selected jets of all events, with statistical uncertainties.",
        [replace(plot, name=f"taggers_{slug(group)}_{plot.name}") for plot in plots],
    )


@dataclass(frozen=True)
class _Subject:
    style: Style
    group: str
    histograms: dict[str, Histogram]

    def having(self, name: str) -> dict[str, Histogram]:
        """The histogram `name` of each tagger that has it."""
        keys = {tagger: f"{tagger}/{name}" for tagger in taggers_of(self.histograms)}
        return {tagger: self.histograms[key] for tagger, key in keys.items() if key in self.histograms}

    def look(self, tagger: str) -> dict[str, Any]:
        styles = zip(taggers_of(self.histograms), cycle(canvas.COLOURS), cycle(canvas.LINES), cycle(canvas.MARKERS))
        return next({"color": c, "linestyle": line, "marker": m} for name, c, line, m in styles if name == tagger)

    def finish(self, axes: Axes, remark: str, entries: list[tuple[Any, str]]) -> None:
        canvas.finish_simulation(axes, self.style, self.group, [remark], entries)


def _plots(subject: _Subject, examples: dict[str, Any]) -> Iterator[Plot]:
    by_pt = subject.having("db_by_pt")
    if not all(Scores.of(histogram).is_measurable for histogram in by_pt.values()):
        return
    for suffix, pt_range in zip(("", "_high_pt"), PT_RANGES, strict=True):
        scores = {tagger: Scores.in_pt_range(histogram, pt_range) for tagger, histogram in by_pt.items()}
        if all(found.is_measurable for found in scores.values()):
            for flavour in FLAVOURS[1:]:
                name, draw = f"roc_{flavour}{suffix}", partial(_roc, subject, scores, flavour, pt_range)
                yield Plot(name, f"{flavour}-jet rejection, {pt_range}", draw, is_key=name == "roc_light")
    for variable in _AXES:
        for flavour in FLAVOURS:
            draw = partial(_profile, subject, flavour, variable)
            yield Plot(f"{flavour}_by_{variable}", f"{flavour} jets against {variable}", draw)
    if subject.having("db_by_fc"):
        yield Plot("fc_scan", "the trade between c and light rejection", partial(_fc_scan, subject))
    for tagger, db in by_pt.items():
        dc = subject.histograms.get(f"{tagger}/dc")  # a single stored score has none
        label = "ln [score / (1 - score)]" if dc is None else "$D_b$"
        yield Plot(f"{tagger}_db", f"{tagger}: b discriminant", partial(_discriminant, subject, tagger, db, label))
        if dc is not None:
            draw = partial(_discriminant, subject, tagger, dc, "$D_c$")
            yield Plot(f"{tagger}_dc", f"{tagger}: c discriminant", draw)
        yield from track_plots(subject.style, subject.group, tagger, subject.histograms, examples.get(tagger))


def _discriminant(subject: _Subject, tagger: str, histogram: Histogram, label: str) -> Figure:
    figure, axes = canvas.frame()
    scores, edges = Scores.of(histogram), np.linspace(-10, 14, 49)
    entries = [
        (
            canvas.steps(axes, edges, *getattr(scores, flavour).fractions(edges), color=colour, linestyle=line),
            f"{flavour} jets",
        )
        for flavour, colour, line in zip(FLAVOURS, canvas.COLOURS, canvas.LINES, strict=False)
        if getattr(scores, flavour).is_measurable
    ]
    axes.set(yscale="log", xlabel=label, ylabel=canvas.per_bin("Fraction of jets", edges, label), xlim=edges[[0, -1]])
    subject.finish(axes, tagger, entries)
    return figure


def _roc(subject: _Subject, scores: dict[str, Scores], flavour: str, pt_range: str) -> Figure:
    figure, main, ratio = canvas.frame_with_ratio() if len(scores) > 1 else (*canvas.frame(), None)
    efficiencies = np.linspace(PT_RANGES[pt_range][2][0] / 100 - 0.1, 0.99, 50)
    curves = {
        t: canvas.unpacked([s.rejection(flavour, s.threshold(e)) for e in efficiencies]) for t, s in scores.items()
    }
    reference = list(curves)[-1]
    entries = []
    for tagger, (values, errors) in curves.items():
        style = subject.look(tagger) | {"marker": None}
        entries.append((canvas.curve(main, efficiencies, values, errors, **style), tagger))
        if ratio:
            canvas.curve(ratio, efficiencies, values / curves[reference][0], errors / curves[reference][0], **style)
    main.set(
        yscale="log",
        ylabel=f"{flavour.capitalize() if flavour != 'c' else 'c'}-jet rejection",
        xlim=(efficiencies[0], 1),
    )
    (ratio or main).set_xlabel("b-jet efficiency")
    if ratio:
        ratio.set_ylabel(f"Ratio to\n{reference}", size=13.5, loc="center")
        ratio.set_ylim(bottom=0)
    subject.finish(main, pt_range.replace("pT", r"$p_\mathrm{T}$"), entries)
    return figure


def _profile(subject: _Subject, flavour: str, variable: str) -> Figure:
    """With one cut for the whole sample."""
    figure, axes = canvas.frame()
    measure: Callable[[Scores, str, float], Measured | None] = Scores.efficiency if flavour == "b" else Scores.rejection
    entries = []
    for tagger, histogram in subject.having(f"db_by_{variable}").items():
        axis, cut = histogram.axes[1], Scores.of(histogram).threshold(B_EFFICIENCY)
        points = [measure(Scores.of(histogram, [index + 1]), flavour, cut) for index in range(axis.size)]
        entries.append((canvas.binned_points(axes, axis.edges, points, subject.look(tagger)), tagger))
    axes.set(
        xlabel=_AXES[variable],
        ylabel="b-jet efficiency" if flavour == "b" else f"{flavour}-jet rejection".replace("light", "Light"),
    )
    if flavour != "b":
        axes.set_yscale("log")
    if variable == "pt":
        canvas.logarithmic_x(axes)
    subject.finish(axes, f"{B_EFFICIENCY:.0%} b efficiency overall", entries)
    return figure


def _fc_scan(subject: _Subject) -> Figure:
    figure, axes = canvas.frame()
    entries: list[tuple[Any, str]] = []
    for tagger, histogram in subject.having("db_by_fc").items():
        scans = [Scores.of(histogram, [index]) for index in range(len(FC_SCAN))]
        (c, c_error), (light, light_error) = (
            canvas.unpacked([scan.rejection(flavour, scan.threshold(B_EFFICIENCY)) for scan in scans])
            for flavour in FLAVOURS[1:]
        )
        if not entries:  # labels on every other point of the first curve are enough
            for fc, x, y in list(zip(FC_SCAN, c, light, strict=True))[1::2]:
                axes.annotate(f"{fc:g}", (x, y), (5, 7), textcoords="offset points", size=11)
        entries.append((axes.errorbar(c, light, light_error, c_error, markersize=5, **subject.look(tagger)), tagger))
    axes.set(xlabel="c-jet rejection", ylabel="Light-jet rejection")
    axes.margins(x=0.12)
    subject.finish(axes, f"{B_EFFICIENCY:.0%} b efficiency; points are $f_c$", entries)
    return figure
