"""Each model's performance at each point of a scan, read off weighted histograms."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hepreco.report.distribution import Distribution, Histogram, Measured, plain, sums_of
from hepreco.report.stored import NOMINAL, Results
from hepreco.systems.flavour.rejection import Scores
from hepreco.systems.tops.resolution import resolution

BACKGROUND_EFFICIENCY = 0.01
B_EFFICIENCY = 0.7
Metrics = dict[str, Measured | None]


def point_name(variation: str, size: float) -> str:
    return f"{variation}={size!r}"


def robustness(results: Results) -> dict[str, dict[str, list[dict[str, Any]]]]:
    """For each process and model, the nominal point and then the scan's, each with its metrics as fractions."""
    scan = results.provenance["analysis"].get("scan", {})
    points = {NOMINAL: (NOMINAL, 0.0)} | {point_name(v, s): (v, s) for v, sizes in scan.items() for s in sizes}
    groups = results.scans()
    table: dict[str, dict[str, list[dict[str, Any]]]] = {}
    for group in groups:
        for model, card in results.provenance["models"].items():
            rows = [
                {"variation": variation, "size": size, "metrics": {k: plain(m) for k, m in metrics.items()}}
                for point, (variation, size) in points.items()
                if (metrics := _metrics(results, groups, group, model, card["task"], point))
            ]
            if rows:
                table.setdefault(group, {})[model] = rows
    return table


def classifier_scores(results: Results) -> Iterator[tuple[str, str, Distribution, Distribution]]:
    """Each signal process and classifier, with the log odds of that signal and of all the background."""
    groups = results.scans()
    for group in groups:
        for model in results.provenance["models"]:
            if found := _signal_and_background(results, groups, group, f"{model}/{NOMINAL}/score"):
                yield group, model, *found


def _metrics(
    results: Results, groups: dict[str, dict[str, Histogram]], group: str, model: str, task: str, point: str
) -> Metrics:
    histograms, here, nominal = groups[group], f"{model}/{point}/", f"{model}/{NOMINAL}/"
    if task == "tops" and f"{here}pt" in histograms and (residuals := _of(histograms[f"{here}residual"])).is_measurable:
        names = {"pt": "pT", "rapidity": "rapidity", "phi": "phi"}
        resolutions = {f"{text} resolution": resolution(_of(histograms[here + q])) for q, text in names.items()}
        return {"pT bias": residuals.median(), **resolutions}
    if (
        task == "flavour"
        and f"{here}db" in histograms
        and (start := Scores.of(histograms[f"{nominal}db"])).is_measurable
    ):
        scores, cut = Scores.of(histograms[f"{here}db"]), start.threshold(B_EFFICIENCY)
        return {f"{flavour} efficiency": scores.efficiency(flavour, cut) for flavour in ("b", "c", "light")}
    at_point, at_start = (_signal_and_background(results, groups, group, f"{key}score") for key in (here, nominal))
    return _classifier_metrics(*at_point, at_start[1]) if at_point and at_start else {}


def _classifier_metrics(signal: Distribution, background: Distribution, nominal: Distribution) -> Metrics:
    return {
        "signal, fixed cut": _efficiency(signal, nominal),
        "background, fixed cut": background.share_above(nominal.quantile(1 - BACKGROUND_EFFICIENCY)),
        "signal, cut set again": _efficiency(signal, background),
    }


def _efficiency(signal: Distribution, background: Distribution) -> Measured:
    """The error includes that of the cut."""
    cut, slack = background.quantile(1 - BACKGROUND_EFFICIENCY), background.quantile_error(1 - BACKGROUND_EFFICIENCY)
    passing, moved = signal.share_above(cut), [signal.share_above(cut + step).value for step in (-slack, slack)]
    return Measured(passing.value, float(np.hypot(passing.error, (moved[0] - moved[1]) / 2)))


def _signal_and_background(
    results: Results, groups: dict[str, dict[str, Histogram]], group: str, key: str
) -> tuple[Distribution, Distribution] | None:
    signals = results.provenance["analysis"].get("signals", ())
    others = [histograms[key] for name, histograms in groups.items() if name not in signals and key in histograms]
    if group not in signals or not others:
        return None
    signal, background = _of(groups[group][key]), _of(sum(others[1:], others[0]))
    return (signal, background) if signal.is_measurable and background.is_measurable else None


def _of(histogram: Histogram) -> Distribution:
    return Distribution(histogram.axes[0].edges, *sums_of(histogram))
