"""How much signal a classifier keeps at a cut that leaves 1% of the background."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from hepreco.paths import slug
from hepreco.report.distribution import Distribution, Measured
from hepreco.report.stored import NOMINAL
from hepreco.report.summary import Gallery, Metrics, Plot, ScanTable, Summary

BACKGROUND_EFFICIENCY = 0.01


class ClassifierSummary(Summary):
    task = "classifier"
    scan_table = ScanTable(
        "classification", "Efficiency in %, with the cut for 1% of the background", "Efficiency [%]", in_terminal=True
    )

    def galleries(self) -> Iterator[Gallery]:
        from hepreco.systems.classifier.figures import draw_efficiencies

        for group in self.scans:
            if curves := {model: found for model in self.models if (found := self._scores(group, model, NOMINAL))}:
                draw = partial(draw_efficiencies, self.results.style, group, curves)
                plot = Plot(f"classification_{slug(group)}", "signal against background", draw, is_key=True)
                yield Gallery(f"Classification of {group}", "Selected events, with statistical uncertainties.", [plot])

    def scan_metrics(self, group: str, model: str, point: str) -> Metrics:
        here, nominal = self._scores(group, model, point), self._scores(group, model, NOMINAL)
        if not here or not nominal:
            return {}
        (signal, background), (_, nominal_background) = here, nominal
        passing = background.fraction_above(nominal_background.quantile(1 - BACKGROUND_EFFICIENCY))
        selected = background.total / nominal_background.total  # events also cross the selection's thresholds
        return {
            "signal, fixed cut": _efficiency(signal, nominal_background),
            "background, fixed cut": passing,
            "signal, cut set again": _efficiency(signal, background),
            "background yield, fixed cut": Measured(passing.value * selected, passing.error * selected),
        }

    def _scores(self, group: str, model: str, point: str) -> tuple[Distribution, Distribution] | None:
        """The log odds of one signal process and of all the background, if both have enough events."""
        key, signals = f"{model}/{point}/score", self.results.provenance["analysis"].get("signals", ())
        scores = {name: histograms[key] for name, histograms in self.scans.items() if key in histograms}
        others = [histogram for name, histogram in scores.items() if name not in signals]
        if group not in signals or group not in scores or not others:
            return None
        signal, background = Distribution.of(scores[group]), Distribution.of(sum(others[1:], others[0]))
        return (signal, background) if signal.is_measurable and background.is_measurable else None


def _efficiency(signal: Distribution, background: Distribution) -> Measured:
    """The signal's efficiency at the background's cut. Its uncertainty includes that of the cut."""
    cut, slack = background.quantile(1 - BACKGROUND_EFFICIENCY), background.quantile_error(1 - BACKGROUND_EFFICIENCY)
    passing, moved = signal.fraction_above(cut), [signal.fraction_above(cut + step).value for step in (-slack, slack)]
    return Measured(passing.value, float(np.hypot(passing.error, (moved[0] - moved[1]) / 2)))


SUMMARY = ClassifierSummary
