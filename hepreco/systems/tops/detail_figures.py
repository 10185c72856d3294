"""Whether a top model's errors and probabilities mean what they say."""

from collections.abc import Iterator
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hepreco.report import canvas
from hepreco.report.distribution import Histogram
from hepreco.report.stored import Results
from hepreco.systems.tops.card import COVERAGE
from hepreco.systems.tops.details import shares_by_bin
from hepreco.systems.tops.resolution import BINNINGS

_LABELS = {"pt": r"$p_\mathrm{T}$", "rapidity": "$y$", "phi": r"$\phi$"}


def detail_figures(
    results: Results, group: str, method: str, histograms: dict[str, Histogram]
) -> Iterator[tuple[str, str, Figure]]:
    """Each with its name and caption."""
    if f"{method}/p_hadronic" not in histograms:
        return
    for binning in BINNINGS:
        figure, axes = canvas.frame()
        entries = _shares(
            axes, {text: histograms[f"{method}/{q}/covered_by_{binning}_pt"] for q, text in _LABELS.items()}
        )
        axes.axhline(100 * COVERAGE, color="black", linewidth=0.8, linestyle="--")
        axes.set(
            xlabel=rf"{binning.capitalize()} top $p_\mathrm{{T}}$ [GeV]", ylabel="Tops within the 68% interval [%]"
        )
        canvas.finish_simulation(axes, results, group, [f"Model: {method}"], entries)
        yield f"coverage_{binning}", f"coverage of the errors against {binning} pT", figure

    figure, axes = canvas.frame()
    entries = _shares(
        axes, {name.capitalize(): histograms[f"{method}/p_{name}"] for name in ("hadronic", "reconstructable")}
    )
    axes.plot([0, 1], [0, 100], color="black", linewidth=0.8, linestyle="--")
    axes.set(xlabel="Predicted probability", ylabel="Tops that are so [%]")
    canvas.finish_simulation(axes, results, group, [f"Model: {method}"], entries)
    yield "probabilities", "calibration of the probabilities", figure


def _shares(axes: Axes, histograms: dict[str, Histogram]) -> list[tuple[Any, str]]:
    entries = []
    for (label, histogram), colour, marker in zip(histograms.items(), canvas.COLOURS, canvas.MARKERS, strict=False):
        edges, style = histogram.axes[1].edges, {"color": colour, "marker": marker}
        entries.append((canvas.binned_points(axes, edges, shares_by_bin(histogram), style, 100), label))
        axes.set_xlim(edges[[0, -1]])
    return entries
