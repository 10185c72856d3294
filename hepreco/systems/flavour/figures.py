"""How well the flavour taggers tell jets apart."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hepreco.paths import slug
from hepreco.physics.arrays import Array
from hepreco.report import canvas
from hepreco.report.distribution import Histogram, Measured
from hepreco.report.stored import Results
from hepreco.systems.flavour import track_figures as tracks
from hepreco.systems.flavour.card import FLAVOURS
from hepreco.systems.flavour.rejection import FC_SCAN, PT_RANGES, Scores, taggers_of

_AXES = {"pt": r"Jet $p_\mathrm{T}$ [GeV]", "eta": r"Jet $|\eta|$"}
_FIXED_EFFICIENCY = 0.7


def tagger_plots(results: Results) -> Iterator[canvas.Plot]:
    for group, histograms in results.evaluations("flavour").items():
        subject = _Subject(results, group, histograms)
        for name, caption, figure in _figures(subject):
            yield canvas.Plot(f"taggers_{slug(group)}_{name}", f"Flavour tagging on {group}", caption, figure)


@dataclass(frozen=True)
class _Subject:
    results: Results
    group: str
    histograms: dict[str, Histogram]

    def having(self, name: str) -> dict[str, Histogram]:
        """The histogram `name` of each tagger that has it."""
        keys = {tagger: f"{tagger}/{name}" for tagger in taggers_of(self.histograms)}
        return {tagger: self.histograms[key] for tagger, key in keys.items() if key in self.histograms}

    def style(self, tagger: str) -> dict[str, Any]:
        styles = zip(taggers_of(self.histograms), cycle(canvas.COLOURS), cycle(canvas.LINES), cycle(canvas.MARKERS))
        return next({"color": c, "linestyle": line, "marker": m} for name, c, line, m in styles if name == tagger)

    def finish(self, axes: Axes, remark: str, entries: list[tuple[Any, str]]) -> None:
        canvas.finish_simulation(axes, self.results, self.group, [remark], entries)


def _figures(subject: _Subject) -> Iterator[tuple[str, str, Figure]]:
    by_pt = subject.having("db_by_pt")
    if not all(Scores.of(histogram).is_measurable for histogram in by_pt.values()):
        return
    for suffix, pt_range in zip(("", "_high_pt"), PT_RANGES, strict=True):
        scores = {tagger: Scores.in_pt_range(histogram, pt_range) for tagger, histogram in by_pt.items()}
        for flavour in FLAVOURS[1:] if all(found.is_measurable for found in scores.values()) else ():
            yield (
                f"roc_{flavour}{suffix}",
                f"{flavour}-jet rejection, {pt_range}",
                _roc(subject, scores, flavour, pt_range),
            )
    for variable in _AXES:
        for flavour in FLAVOURS:
            yield f"{flavour}_by_{variable}", f"{flavour} jets against {variable}", _profile(subject, flavour, variable)
    if subject.having("db_by_fc"):
        yield "fc_scan", "the trade between c and light rejection", _fc_scan(subject)
    for tagger, histogram in by_pt.items():
        is_ours = tagger in subject.having("dc")
        label = "$D_b$" if is_ours else "ln [score / (1 - score)]"
        yield f"{tagger}_db", f"{tagger}: b discriminant", _discriminant(subject, tagger, histogram, label)
        if is_ours:
            yield (
                f"{tagger}_dc",
                f"{tagger}: c discriminant",
                _discriminant(subject, tagger, subject.having("dc")[tagger], "$D_c$"),
            )
        yield from tracks.figures(subject.results, subject.group, tagger, subject.histograms)


def _discriminant(subject: _Subject, tagger: str, histogram: Histogram, label: str) -> Figure:
    figure, axes = canvas.frame()
    scores, edges = Scores.of(histogram), np.linspace(-10, 14, 49)
    entries = [
        (
            canvas.steps(axes, edges, *getattr(scores, flavour).shares(edges), color=colour, linestyle=line),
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
        style = subject.style(tagger) | {"marker": None}
        entries.append((_curve(main, efficiencies, values, errors, style), tagger))
        if ratio:
            _curve(ratio, efficiencies, values / curves[reference][0], errors / curves[reference][0], style)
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


def _curve(axes: Axes, x: Array, values: Array, errors: Array, style: dict[str, Any]) -> Any:
    axes.fill_between(x, values - errors, values + errors, color=style["color"], alpha=0.25, linewidth=0)
    return axes.plot(x, values, linewidth=1.8, **style)[0]


def _profile(subject: _Subject, flavour: str, variable: str) -> Figure:
    """With one cut for the whole sample."""
    figure, axes = canvas.frame()
    measure: Callable[[Scores, str, float], Measured | None] = Scores.efficiency if flavour == "b" else Scores.rejection
    entries = []
    for tagger, histogram in subject.having(f"db_by_{variable}").items():
        axis, cut = histogram.axes[1], Scores.of(histogram).threshold(_FIXED_EFFICIENCY)
        points = [measure(Scores.of(histogram, [index + 1]), flavour, cut) for index in range(axis.size)]
        entries.append((canvas.binned_points(axes, axis.edges, points, subject.style(tagger)), tagger))
    axes.set(
        xlabel=_AXES[variable],
        ylabel="b-jet efficiency" if flavour == "b" else f"{flavour}-jet rejection".replace("light", "Light"),
    )
    if flavour != "b":
        axes.set_yscale("log")
    if variable == "pt":
        canvas.logarithmic_x(axes)
    subject.finish(axes, f"{_FIXED_EFFICIENCY:.0%} b efficiency overall", entries)
    return figure


def _fc_scan(subject: _Subject) -> Figure:
    figure, axes = canvas.frame()
    entries: list[tuple[Any, str]] = []
    for tagger, histogram in subject.having("db_by_fc").items():
        scans = [Scores.of(histogram, [index]) for index in range(len(FC_SCAN))]
        (c, c_error), (light, light_error) = (
            canvas.unpacked([scan.rejection(flavour, scan.threshold(_FIXED_EFFICIENCY)) for scan in scans])
            for flavour in FLAVOURS[1:]
        )
        for fc, x, y in list(zip(FC_SCAN, c, light, strict=True))[1::2] if not entries else ():
            axes.annotate(f"{fc:g}", (x, y), (5, 7), textcoords="offset points", size=11)
        entries.append((axes.errorbar(c, light, light_error, c_error, markersize=5, **subject.style(tagger)), tagger))
    axes.set(xlabel="c-jet rejection", ylabel="Light-jet rejection")
    axes.margins(x=0.12)
    subject.finish(axes, f"{_FIXED_EFFICIENCY:.0%} b efficiency; points are $f_c$", entries)
    return figure
