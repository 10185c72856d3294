"""How right the tops' jets, probabilities and errors are."""

from typing import Any

from hepreco.report.distribution import MIN_EFFECTIVE_ENTRIES, Histogram, Measured, plain, proportion, sums_of
from hepreco.systems.tops.resolution import BINNINGS, QUANTITIES, methods_of


def share_of_yes(histogram: Histogram, bins: Any = slice(None)) -> Measured | None:
    """Of a histogram whose first axis is no and yes. `bins` picks from the other, counting its underflow bin."""
    (no, yes), (no_variance, yes_variance) = (sums[:, bins].reshape(2, -1).sum(axis=1) for sums in sums_of(histogram))
    whole, variance = no + yes, no_variance + yes_variance
    return (
        proportion(yes, yes_variance, whole, variance)
        if whole > 0 and whole**2 >= MIN_EFFECTIVE_ENTRIES * variance
        else None
    )


def shares_by_bin(histogram: Histogram) -> list[Measured | None]:
    return [share_of_yes(histogram, index + 1) for index in range(histogram.axes[1].size)]


def top_details(histograms: dict[str, Histogram]) -> dict[str, dict[str, Any]]:
    details: dict[str, dict[str, Any]] = {}
    for method in methods_of(histograms):
        if (triplet := histograms.get(f"{method}/triplet")) is not None:
            right = triplet.project("right", "all_hadronic")
            shares = {"all events": share_of_yes(right), "all-hadronic events": share_of_yes(right, 1)}
            details[method] = {"right_triplet": {name: plain(share) for name, share in shares.items()}}
        if f"{method}/p_hadronic" in histograms:
            covered = {(q, b): histograms[f"{method}/{q}/covered_by_{b}_pt"] for q in QUANTITIES[:3] for b in BINNINGS}
            details[method]["coverage"] = {
                quantity: {"all": plain(share_of_yes(covered[quantity, "true"]))}
                | {f"by_{b}_pt": list(map(plain, shares_by_bin(covered[quantity, b]))) for b in BINNINGS}
                for quantity in QUANTITIES[:3]
            }
    return details
