"""Histograms of how each model does at one point of a robustness scan."""

import hist
import numpy as np
from scipy.special import logit

from hepreco.physics.arrays import Array, flat
from hepreco.physics.table import Table
from hepreco.physics.truth import pair_tops
from hepreco.report.distribution import Histogram
from hepreco.report.weighted import codes, histogram
from hepreco.running.inference import Reconstruction
from hepreco.systems.flavour.card import FLAVOURS, flavour_index
from hepreco.systems.flavour.evaluation import DISCRIMINANT
from hepreco.systems.tops import evaluation as top_performance
from hepreco.systems.tops.resolution import QUANTITIES

_LOG_ODDS = hist.axis.Regular(2400, -12, 12, name="log_odds")


def classifiers_at(point: str, found: Reconstruction, passed: Array, weights: Array) -> dict[str, Histogram]:
    histograms = {}
    for name, score in found.scores.items():
        scored = passed & np.isfinite(score)
        histograms[f"{name}/{point}/score"] = histogram(weights[scored], (_LOG_ODDS, logit(score[scored])))
    return histograms


def models_at(
    point: str, found: Reconstruction, true: Table | None, passed: Array, weights: Array
) -> dict[str, Histogram]:
    """As model/point/histogram. Taggers are judged on all events, as they are outside a scan."""
    histograms = classifiers_at(point, found, passed, weights)
    if true is not None:
        true = true.where(passed[true.event])
        for name, tops in found.tops.items():
            own_rows, rows = pair_tops(tops, true)
            weight = weights[true.event[rows]]
            for quantity in QUANTITIES[:3]:
                residual, log_error = top_performance.errors(quantity, tops[quantity][own_rows], true[quantity][rows])
                histograms[f"{name}/{point}/{quantity}"] = histogram(weight, (top_performance.LOG_ERROR, log_error))
                if quantity == "pt":
                    histograms[f"{name}/{point}/residual"] = histogram(weight, (top_performance.RESIDUAL, residual))
    for name, tagged in found.tagged.items() if "hadronFlavour" in found.objects.jets.fields else ():
        jets = tagged.jets
        flavour = codes("flavour", FLAVOURS), flavour_index(flat(found.events["Jet"]["hadronFlavour"])[jets.chosen])
        weight = weights[jets.every.event[jets.chosen]]
        histograms[f"{name}/{point}/db"] = histogram(weight, flavour, (DISCRIMINANT, tagged.scores["db"]))
    return histograms
