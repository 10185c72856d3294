"""The resolution of predicted tops, read off weighted histograms."""

from dataclasses import dataclass

import numpy as np

from hepreco.report.distribution import Distribution, Histogram, Measured, sums_of

QUANTITIES = ("pt", "rapidity", "phi", "mass")
TRIPLETS = "truth_triplets"
CHI_SQUARE = "chi_square"
FROM_JETS = (CHI_SQUARE, TRIPLETS)  # methods that are evaluated on reconstructable tops alone
BINNINGS = ("predicted", "true")
TOP_KINDS = ("reconstructable", "other hadronic", "leptonic")
CATEGORIES = {
    "all": [0, 1, 2],
    "reconstructable": [0],
    "not reconstructable": [1, 2],
    "hadronic": [0, 1],
    "leptonic": [2],
}


def distribution_of(histogram: Histogram, kinds: list[int], pt_bin: int | None = None) -> Distribution:
    index = kinds if pt_bin is None else (kinds, pt_bin + 1)
    return Distribution(histogram.axes[-1].edges, *(sums[index].sum(axis=0) for sums in sums_of(histogram)))


def resolution(log10_errors: Distribution) -> Measured:
    """The median of |predicted - true| / |true|."""
    median = 10 ** log10_errors.quantile(0.5)
    return Measured(median, median * float(np.log(10)) * log10_errors.quantile_error(0.5))


def width(residuals: Distribution, quantity: str) -> Measured:
    """Half the central 68% of the residual; for pT and mass, of the ratio to the truth, over its median."""
    centre = 1 + residuals.quantile(0.5) if quantity in ("pt", "mass") else 1
    low, high = residuals.quantile_error(0.16), residuals.quantile_error(0.84)
    error = float(np.sqrt(low**2 + high**2 - 2 * low * high * 0.16 / 0.84))  # the two quantiles are correlated
    return Measured((residuals.quantile(0.84) - residuals.quantile(0.16)) / 2 / centre, error / 2 / centre)


def methods_of(histograms: dict[str, Histogram]) -> list[str]:
    """The models, then the sums of jets."""
    return sorted({key.partition("/")[0] for key in histograms}, key=lambda name: (name in FROM_JETS, name))


@dataclass(frozen=True)
class Row:
    fraction: float | None
    """Of the method's tops; None for sums of jets, which are evaluated on one category only."""
    effective_tops: float
    resolution: dict[str, Measured]
    width: dict[str, Measured]


def resolution_table(histograms: dict[str, Histogram]) -> dict[str, dict[str, Row]]:
    """For each method, the categories that have enough tops."""
    table: dict[str, dict[str, Row]] = {}
    for method in methods_of(histograms):
        every_top = distribution_of(histograms[f"{method}/pt/error"], CATEGORIES["all"]).total
        for category in ["reconstructable"] if method in FROM_JETS else CATEGORIES:
            errors, residuals = (
                {q: distribution_of(histograms[f"{method}/{q}/{name}"], CATEGORIES[category]) for q in QUANTITIES}
                for name in ("error", "residual")
            )
            if errors["pt"].is_measurable:
                table.setdefault(method, {})[category] = Row(
                    fraction=errors["pt"].total / every_top if method not in FROM_JETS and every_top > 0 else None,
                    effective_tops=float(errors["pt"].effective_entries),
                    resolution={q: resolution(errors[q]) for q in QUANTITIES},
                    width={q: width(residuals[q], q) for q in QUANTITIES},
                )
    return table
