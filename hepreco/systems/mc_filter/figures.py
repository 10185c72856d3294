"""What a generator-level filter gains, and what it does to each variable."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from hepreco.paths import slug
from hepreco.physics.arrays import Array
from hepreco.report import canvas
from hepreco.report.distribution import sums_of
from hepreco.report.stored import Style
from hepreco.report.summary import Gallery, Plot
from hepreco.systems.mc_filter.filtering import METHODS, Filtering

_NAMES = {"cut": "Cut, scaled", "sampled": "Sampled", "reweighted": "Cut, reweighted"}
_STYLES: dict[str, dict[str, Any]] = {
    method: {"color": colour, "linestyle": line}
    for method, colour, line in zip(("sampled", "reweighted", "cut"), canvas.COLOURS, canvas.LINES, strict=False)
}


def filter_gallery(style: Style, group: str, name: str, found: Filtering) -> Gallery:
    stem, scan = f"filter_{slug(group)}_{name}", partial(_scan, style, group, found)
    plots = [
        Plot(f"{stem}_speedup", "speedup against the threshold", partial(scan, speedup=True), is_key=True),
        Plot(f"{stem}_sample_size", "effective sample size against the threshold", partial(scan, speedup=False)),
        Plot(f"{stem}_weights", "the weights of events that pass the skim", partial(_weights, style, group, found)),
    ]
    for variable in found.card["variables"]:
        draw = partial(_variable, style, group, found, variable)
        plots.append(Plot(f"{stem}_variable_{slug(variable)}", variable, draw))
    explanation = (
        "What the filter would have done to this sample. The uncertainties are those that filtering adds, "
        "and the outer bins include what falls outside."
    )
    return Gallery(f"Filter: {name} on {group}", explanation, plots)


def _scan(style: Style, group: str, found: Filtering, *, speedup: bool) -> Figure:
    figure, axes = canvas.frame()
    threshold, simulated, passing = found.cut_scan()
    curve = found.costs.speedup(simulated, passing) if speedup else passing
    entries: list[tuple[Any, str]] = [
        (axes.plot(threshold, curve, linewidth=2, **_STYLES["cut"])[0], "Cut alone (biased)")
    ]
    for method in ("sampled", "reweighted"):
        if method in found.methods:
            gain = found.gain(method)
            value = gain.speedup if speedup else gain.effective_events / found.effective_events()
            if method == "sampled":
                drawn = axes.plot([1e-3, 1], [value, value], linewidth=2, **_STYLES[method])
            else:
                drawn = axes.plot(
                    found.card["reweighting"]["threshold"], value, "s", markersize=9, color=_STYLES[method]["color"]
                )
            entries.append((drawn[0], _NAMES[method]))
    y_label = "Speedup" if speedup else "Effective size / full sample's"
    axes.set(xscale="log", xlim=(1e-3, 1), xlabel="Threshold on the score", ylabel=y_label)
    canvas.finish_simulation(axes, style, group, [f"Retention {found.retention:.1%}", f"AUC {found.auc:.3f}"], entries)
    return figure


def _weights(style: Style, group: str, found: Filtering) -> Figure:
    figure, axes = canvas.frame()
    edges = 10 ** found.histograms["weights"].axes[1].edges
    entries = []
    for method in (method for method in found.methods if method != "cut"):
        sumw, sumw2 = (sums[METHODS.index(method)] for sums in sums_of(found.histograms["weights"], flow=False))
        entries.append(
            (
                canvas.steps(axes, edges, sumw / sumw.sum(), np.sqrt(sumw2) / sumw.sum(), **_STYLES[method]),
                _NAMES[method],
            )
        )
    axes.set(yscale="log", xlabel="Event weight", ylabel="Fraction of kept events / bin")
    canvas.logarithmic_x(axes)
    canvas.finish_simulation(axes, style, group, ["Passing the skim"], entries)
    return figure


def _variable(style: Style, group: str, found: Filtering, variable: str) -> Figure:
    def coarse(fine: Array) -> Array:
        return np.add.reduceat(fine, [0, *range(1 + (len(fine) - 2) // 20, len(fine) - 1, (len(fine) - 2) // 20)])

    figure, main, ratio = canvas.frame_with_ratio()
    low, high = found.card["variables"][variable]["range"]
    edges = np.linspace(low, high, 21)
    true, variance = (coarse(sums[0]) for sums in sums_of(found.histograms[f"variable/{variable}"]))
    entries = [(canvas.band(main, edges, 0 * true, true, facecolor="0.85"), "True")]
    # Only bins with enough events for a ratio. Its uncertainty is what filtering adds, as the events are the same.
    denominator = np.where(true > 3 * np.sqrt(variance), true, np.nan)
    for index, method in enumerate(found.methods):
        values, noise = map(coarse, found.spectra(variable, method))
        entries.append((canvas.steps(main, edges, values, np.sqrt(noise), **_STYLES[method]), _NAMES[method]))
        x = edges[:-1] + np.diff(edges) * (index + 1) / (len(found.methods) + 1)
        look = {"color": _STYLES[method]["color"], "fmt": canvas.MARKERS[index], "markersize": 4}
        ratio.errorbar(x, values / denominator, np.sqrt(noise) / denominator, **look)
    ratio.set(xlabel=canvas.literal(variable), ylabel="Ratio to true", ylim=(0, 2), yticks=(0.5, 1, 1.5))
    ratio.set_xlim(edges[0], edges[np.flatnonzero(true)[-1] + 1])
    main.set_ylabel(canvas.per_bin("Events", edges, ""))
    lines = ["Passing the skim"]
    if "reweighted" in found.methods:
        is_seen = found.card["variables"][variable]["reweighted"]
        lines.append("Used for reweighting" if is_seen else "Not used for reweighting")
    canvas.finish_simulation(main, style, group, lines, entries)
    return figure
