"""Histograms of predicted against true tops."""

from functools import partial

import hist
import numpy as np

from hepreco.physics.arrays import Array
from hepreco.physics.kinematics import summed, wrap
from hepreco.physics.selection import Objects
from hepreco.physics.table import Table
from hepreco.physics.truth import pair_tops
from hepreco.report.distribution import Histogram
from hepreco.report.weighted import codes, histogram
from hepreco.systems.tops.chi_square import best_triplets
from hepreco.systems.tops.resolution import BINNINGS, CHI_SQUARE, QUANTITIES, TOP_KINDS, TRIPLETS

_RANGES = {
    "pt": (30, 0, 600),
    "rapidity": (30, -3, 3),
    "phi": (24, -np.pi, np.pi),
    "mass": (30, 100, 250),
    "pair_mass": (30, 300, 1500),
    "pair_pt": (25, 0, 500),
}
_PT_EDGES = (0, 50, 100, 150, 200, 250, 300, 400, 600)
LOG_ERROR = hist.axis.Regular(600, -4, 2, name="log10_error")
# Quantiles are read off this, so bins are about 2% of their distance from zero.
RESIDUAL = hist.axis.Variable(0.01 * np.sinh(np.linspace(-7, 7, 701)), name="residual")
_NO_YES = ("no", "yes")


def measure(
    predictions: dict[str, Table], objects: Objects, true: Table, weights: Array, *, chi_square: bool
) -> dict[str, Histogram]:
    jets = objects.table("jets")
    true = true.with_columns(kind=np.where(true["reconstructable"], 0, np.where(true["hadronic"], 1, 2)))
    # The sum of each reconstructable top's own three jets: the best that picking jets can do.
    rows = np.flatnonzero(true["reconstructable"])
    histograms = _resolutions(TRIPLETS, summed(jets, true["jets"][rows]), true, rows, weights)
    if chi_square:
        n_leptons = objects.table("electrons").counts + objects.table("muons").counts
        found = best_triplets(jets, objects.btagged, np.where(n_leptons == 0, 2, 1))
        found = found.with_columns(**summed(jets, found["jets"]), jets=jets["index"][found["jets"]])
        predictions = predictions | {CHI_SQUARE: found}
    for name, tops in predictions.items():
        own_rows, rows = pair_tops(tops, true)
        paired = {field: column[own_rows] for field, column in tops.columns.items()}
        histograms |= _resolutions(name, paired, true, rows, weights) | _pairs(name, tops, true, weights)
        if "jets" in paired:
            histograms[f"{name}/triplet"] = _triplets(tops, true, jets["index"], weights)
        if "pt_error" in paired:
            histograms |= _calibration(name, paired, true, rows, weights)
    return histograms


def errors(quantity: str, estimate: Array, truth: Array) -> tuple[Array, Array]:
    """The residual, which is relative for pT and mass, and the logarithm of the talk's relative error."""
    difference = wrap(estimate - truth) if quantity == "phi" else estimate - truth
    relative = difference / np.maximum(np.abs(truth), 1e-9)
    return relative if quantity in ("pt", "mass") else difference, np.log10(np.maximum(np.abs(relative), 1e-9))


def _resolutions(
    name: str, predicted: dict[str, Array], true: Table, rows: Array, weights: Array
) -> dict[str, Histogram]:
    filled = partial(histogram, weights[true.event[rows]], (codes("kind", TOP_KINDS), true["kind"][rows]))
    true_pt = hist.axis.Variable(_PT_EDGES, name="true_pt"), true["pt"][rows]
    histograms: dict[str, Histogram] = {}
    for quantity in QUANTITIES:
        estimate, truth = predicted[quantity], true[quantity][rows].astype(float)
        residual, log_error = errors(quantity, estimate, truth)
        histograms |= {
            f"{name}/{quantity}/error": filled((LOG_ERROR, log_error)),
            f"{name}/{quantity}/residual": filled((RESIDUAL, residual)),
        }
        if quantity != "mass":
            coarse = hist.axis.Regular(80, -3, 1, name="log10_error"), log_error
            histograms[f"{name}/{quantity}/error_by_pt"] = filled(true_pt, coarse)
            histograms[f"{name}/{quantity}/response"] = filled(*_response(quantity, estimate, truth))
        if quantity == "pt":
            histograms[f"{name}/pt/residual_by_pt"] = filled(
                true_pt, (hist.axis.Regular(150, -1, 2, name="residual"), residual)
            )
    return histograms


def _response(quantity: str, estimate: Array, truth: Array) -> list[tuple[hist.axis.Regular, Array]]:
    return [(hist.axis.Regular(*_RANGES[quantity], name=n), v) for n, v in (("true", truth), ("predicted", estimate))]


def _pairs(name: str, tops: Table, true: Table, weights: Array) -> dict[str, Histogram]:
    """A pair is of the kind of its worse top."""
    events = np.flatnonzero((tops.counts == 2) & (true.counts == 2))
    own_rows, rows = (side.offsets[events, None] + np.arange(2) for side in (tops, true))
    estimate, truth = summed(tops, own_rows), summed(true, rows)
    kind = codes("kind", TOP_KINDS), np.maximum(*true["kind"][rows.T])
    return {
        f"{name}/pair_{q}/response": histogram(weights[events], kind, *_response(f"pair_{q}", estimate[q], truth[q]))
        for q in ("mass", "pt")
    }


def _triplets(tops: Table, true: Table, index: Array, weights: Array) -> Histogram:
    """Whether one of the predicted tops has the three jets of a reconstructable one, in any order."""
    all_hadronic = true.sum(true["hadronic"]) == true.counts
    wanted = true.where(true["reconstructable"])
    candidates = tops.of_events(wanted.event)
    same = np.sort(candidates["jets"]) == np.sort(index[wanted["jets"]])[candidates.event]
    right = candidates.sum(same.all(axis=1)) > 0
    columns = {"all_hadronic": all_hadronic[wanted.event], "right": right}
    return histogram(weights[wanted.event], *((codes(k, _NO_YES), v.astype(int)) for k, v in columns.items()))


def _calibration(
    name: str, predicted: dict[str, Array], true: Table, rows: Array, weights: Array
) -> dict[str, Histogram]:
    filled = partial(histogram, weights[true.event[rows]])
    histograms = {
        f"{name}/p_{label}": filled(
            (codes(label, _NO_YES), true[label][rows].astype(int)),
            (hist.axis.Regular(10, 0, 1 + 1e-9, name="probability"), predicted[f"p_{label}"]),
        )
        for label in ("hadronic", "reconstructable")
    }
    for quantity in QUANTITIES[:3]:
        miss = predicted[quantity] - true[quantity][rows]
        covered = np.abs(wrap(miss) if quantity == "phi" else miss) <= predicted[f"{quantity}_error"]
        for binning, pt in zip(BINNINGS, (predicted["pt"], true["pt"][rows]), strict=True):
            histograms[f"{name}/{quantity}/covered_by_{binning}_pt"] = filled(
                (codes("covered", _NO_YES), covered.astype(int)), (hist.axis.Variable(_PT_EDGES, name="pt"), pt)
            )
    return histograms
