"""How right the tops' jets, probabilities and uncertainties are."""

from dataclasses import dataclass
from typing import Any

from hepreco.report.distribution import MIN_EFFECTIVE_ENTRIES, Histogram, Measured, proportion, sums_of
from hepreco.systems.tops.resolution import BINNINGS, QUANTITIES, methods_of


def fraction_of_yes(histogram: Histogram, bins: Any = slice(None)) -> Measured | None:
    """Of a histogram whose first axis is no and yes. `bins` picks from the other, counting its underflow bin."""
    (no, yes), (no_variance, yes_variance) = (sums[:, bins].reshape(2, -1).sum(axis=1) for sums in sums_of(histogram))
    whole, variance = no + yes, no_variance + yes_variance
    return (
        proportion(yes, yes_variance, whole, variance)
        if whole > 0 and whole**2 >= MIN_EFFECTIVE_ENTRIES * variance
        else None
    )


def fractions_by_bin(histogram: Histogram) -> list[Measured | None]:
    return [fraction_of_yes(histogram, index + 1) for index in range(histogram.axes[1].size)]


@dataclass(frozen=True)
class Coverage:
    """The fraction of true tops within the predicted 68% interval: of all, and in bins of pT."""

    all: Measured | None
    by_predicted_pt: list[Measured | None]
    by_true_pt: list[Measured | None]


@dataclass(frozen=True)
class Details:
    right_triplet: dict[str, Measured | None]
    """The fraction of reconstructable tops whose three jets are found, in two kinds of event."""
    coverage: dict[str, Coverage]
    """For each quantity; empty for a method that predicts no intervals."""


def top_details(histograms: dict[str, Histogram]) -> dict[str, Details]:
    """For each method that names its tops' jets."""
    details = {}
    for method in methods_of(histograms):
        if f"{method}/triplet" not in histograms:
            continue
        right = histograms[f"{method}/triplet"].project("right", "all_hadronic")
        triplets = {"all events": fraction_of_yes(right), "all-hadronic events": fraction_of_yes(right, 1)}
        coverage = {}
        if f"{method}/p_hadronic" in histograms:
            for quantity in QUANTITIES[:3]:
                predicted, true = (histograms[f"{method}/{quantity}/covered_by_{b}_pt"] for b in BINNINGS)
                coverage[quantity] = Coverage(fraction_of_yes(true), *map(fractions_by_bin, (predicted, true)))
        details[method] = Details(triplets, coverage)
    return details
