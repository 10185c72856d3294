"""How well top pairs are reconstructed in each decay channel, read off weighted histograms."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hepreco.report.distribution import Array, Histogram, Measured, percent, sums_of
from hepreco.report.text_table import Cell, TextTable
from hepreco.systems.tops.details import fraction_of_yes
from hepreco.systems.tops.resolution import CHI_SQUARE, distribution_of, methods_of, width

CHANNELS = ("all-hadronic", "lepton+jets", "dilepton", "other")  # the first three by their numbers of leptons
DRAWS = 8  # for each event; with more, the evaluation would cost as much as the network
D_SOURCES = ("true", "predicted", "draws")


class PairObservable(NamedTuple):
    heading: str
    axis_label: str
    bins: tuple[int, float, float]
    scale: float
    """A typical size, which sets the bins of the residuals."""


OBSERVABLES = {
    "mass": PairObservable("mass (GeV)", r"$m_{t\bar{t}}$ [GeV]", (24, 300, 1500), 250),
    "pt": PairObservable("pT (GeV)", r"$p_\mathrm{T}^{t\bar{t}}$ [GeV]", (20, 0, 400), 100),
    "rapidity": PairObservable("rapidity", r"$y_{t\bar{t}}$", (20, -2.5, 2.5), 1),
    "delta_abs_y": PairObservable("delta_abs_y", r"$\Delta |y|$", (20, -2.5, 2.5), 1),
    "c_hel": PairObservable("c_hel", r"$c_\mathrm{hel}$", (10, -1, 1), 1),
    "c_han": PairObservable("c_han", r"$c_\mathrm{han}$", (10, -1, 1), 1),
}


@dataclass(frozen=True)
class PairRow:
    """One method in one channel. What has too few events, or what the method does not give, is None or left out."""

    width: dict[str, Measured]
    """(q84 - q16) / 2 of the residual."""
    bias: dict[str, Measured]
    """The median residual."""
    wholly_right: Measured | None
    """The fraction of fully matched events in which both tops have the right jets."""
    coverage: dict[str, Measured | None]
    """The fraction of true values within the central 68% of the draws."""
    d: dict[str, Measured]
    """-3 times the mean of c_hel, for two leptons, from each of `D_SOURCES`."""


def pair_rows(histograms: dict[str, Histogram]) -> dict[str, dict[str, PairRow]]:
    """By method and channel."""
    rows: dict[str, dict[str, PairRow]] = {}
    for method in methods_of(histograms):
        own = of_method(histograms, method)
        # The chi-square solves only some of the other events, so it could not be compared there.
        for index, channel in enumerate(CHANNELS[:-1] if method == CHI_SQUARE else CHANNELS):
            if own and (row := _row(own, index)).width:
                rows.setdefault(method, {})[channel] = row
    return rows


def of_method(histograms: dict[str, Histogram], method: str) -> dict[str, Histogram]:
    prefix = f"{method}/pairs/"
    return {key.removeprefix(prefix): found for key, found in histograms.items() if key.startswith(prefix)}


def spectra(own: dict[str, Histogram], name: str, channel: int) -> dict[str, tuple[Array, Array]]:
    """One method's sums of weights and of their squares in one channel, with the flow bins, for each of its sources."""
    sumw, sumw2 = (sums[channel] for sums in sums_of(own[f"{name}/response"]))
    found = {source: (sumw.sum(axis), sumw2.sum(axis)) for source, axis in (("true", 1), ("predicted", 0))}
    if f"{name}/draws" in own and CHANNELS[channel] != "other":
        sumw, sumw2 = sums_of(own[f"{name}/draws"])
        found["draws"] = sumw[channel], sumw2[channel]
    return found


def _row(own: dict[str, Histogram], channel: int) -> PairRow:
    every = {name: distribution_of(own[f"{name}/residual"], [channel]) for name in OBSERVABLES}
    residuals = {name: found for name, found in every.items() if found.is_measurable}

    def fraction(key: str) -> Measured | None:
        return fraction_of_yes(own[key].project(1, 0), channel) if key in own else None

    sources = D_SOURCES if CHANNELS[channel] == "dilepton" and "c_hel" in residuals else ()
    return PairRow(
        width={name: width(found, "pair") for name, found in residuals.items()},
        bias={name: found.median() for name, found in residuals.items()},
        wholly_right=fraction("right"),
        coverage={name: fraction(f"{name}/covered") for name in residuals if f"{name}/covered" in own},
        d={source: _d(own[f"d/{source}"]) for source in sources if f"d/{source}" in own},
    )


def _d(c_hel: Histogram) -> Measured:
    (sumw, sumw2), centres = sums_of(c_hel, flow=False), c_hel.axes[0].centers
    mean = sumw @ centres / sumw.sum()
    return Measured(float(-3 * mean), float(3 * np.sqrt(sumw2 @ (centres - mean) ** 2) / sumw.sum()))


def pair_tables(pairs: dict[str, dict[str, dict[str, PairRow]]]) -> Iterator[TextTable]:
    """From the rows of each process. The methods of one channel stand together."""
    rows = [
        ([group, channel, method], channels[channel])
        for group, methods in pairs.items()
        for channel in CHANNELS
        for method, channels in methods.items()
        if channel in channels
    ]
    start, headings = ["process", "channel", "method"], [observable.heading for observable in OBSERVABLES.values()]

    def table(name: str, title: str, header: list[str], cells: Callable[[PairRow], list[Cell]]) -> TextTable:
        return TextTable(
            name, title, [*start, *header], [[*labels, *cells(row)] for labels, row in rows if any(cells(row))]
        )

    yield table(
        "pair_width",
        "Top pairs: (q84 - q16) / 2 of the residual",
        headings,
        lambda row: [*map(row.width.get, OBSERVABLES)],
    )
    yield table(
        "pair_bias",
        "Top pairs: the median of predicted - true",
        headings,
        lambda row: [*map(row.bias.get, OBSERVABLES)],
    )
    yield table(
        "pair_jets",
        "Fully matched events in which both tops have the right jets, in %",
        ["wholly right"],
        lambda row: [percent(row.wholly_right)],
    )
    yield table(
        "pair_coverage",
        "True top pairs within the central 68% of the draws, in %",
        headings,
        lambda row: [percent(row.coverage.get(name)) for name in OBSERVABLES],
    )
    yield table(
        "pair_spin",
        "D = -3 <c_hel> in selected dilepton events, not unfolded",
        list(D_SOURCES),
        lambda row: [*map(row.d.get, D_SOURCES)],
    )
