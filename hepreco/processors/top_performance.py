"""Histograms of predicted against true tops."""

from functools import partial

import awkward as ak
import hist
import numpy as np

from hepreco.physics.kinematics import cartesian, cylindrical, rapidity, wrap
from hepreco.physics.table import FOUR_VECTOR, Array, Table
from hepreco.physics.truth import pair_tops
from hepreco.processors.weighted import codes, histogram
from hepreco.results.distribution import Histogram
from hepreco.results.resolution import QUANTITIES, TOP_KINDS, TRIPLETS

_RANGES = {"pt": (30, 0, 600), "rapidity": (30, -3, 3), "phi": (24, -np.pi, np.pi), "mass": (30, 100, 250)}
_PT_EDGES = (0, 50, 100, 150, 200, 250, 300, 400, 600)
# Quantiles are read off these, so bins are about 2% of their distance from zero.
_RESIDUAL_EDGES = 0.01 * np.sinh(np.linspace(-7, 7, 701))


def measure(predictions: dict[str, ak.Array], jets: Table, true: Table, weights: Array) -> dict[str, Histogram]:
    histograms = _triplet_histograms(jets, true, weights)
    for name, tops in predictions.items():
        predicted = Table.from_awkward(tops, QUANTITIES)
        predicted_rows, true_rows = pair_tops(predicted, true)
        histograms |= _histograms(name, {q: predicted[q][predicted_rows] for q in QUANTITIES}, true, true_rows, weights)
    return histograms


def _triplet_histograms(jets: Table, true: Table, weights: Array) -> dict[str, Histogram]:
    """The sum of each reconstructable top's own three jets: the best that picking jets can do."""
    rows = np.flatnonzero(true["reconstructable"])
    triplets = cartesian(*(jets[field][true["jets"][rows]].astype(float) for field in FOUR_VECTOR))
    summed = cylindrical(*(component.sum(axis=1) for component in triplets))
    summed["rapidity"] = rapidity(summed["pt"], summed["eta"], summed["mass"])
    return _histograms(TRIPLETS, summed, true, rows, weights)


def _histograms(
    name: str, predicted: dict[str, Array], true: Table, rows: Array, weights: Array
) -> dict[str, Histogram]:
    kind = np.where(true["reconstructable"], 0, np.where(true["hadronic"], 1, 2))[rows]
    filled = partial(histogram, weights[true.event[rows]], (codes("kind", TOP_KINDS), kind))
    histograms: dict[str, Histogram] = {}
    for quantity in QUANTITIES:
        estimate, truth = predicted[quantity], true[quantity][rows].astype(float)
        difference = wrap(estimate - truth) if quantity == "phi" else estimate - truth
        relative = difference / np.maximum(np.abs(truth), 1e-9)
        log_error = np.log10(np.maximum(np.abs(relative), 1e-9))
        residual = relative if quantity in ("pt", "mass") else difference
        histograms |= {
            f"{name}/{quantity}/error": filled((hist.axis.Regular(600, -4, 2, name="log10_error"), log_error)),
            f"{name}/{quantity}/error_by_pt": filled(
                (hist.axis.Variable(_PT_EDGES, name="true_pt"), true["pt"][rows]),
                (hist.axis.Regular(80, -3, 1, name="log10_error"), log_error),
            ),
            f"{name}/{quantity}/residual": filled((hist.axis.Variable(_RESIDUAL_EDGES, name="residual"), residual)),
            f"{name}/{quantity}/response": filled(
                (hist.axis.Regular(*_RANGES[quantity], name="true"), truth),
                (hist.axis.Regular(*_RANGES[quantity], name="predicted"), estimate),
            ),
        }
    return histograms
