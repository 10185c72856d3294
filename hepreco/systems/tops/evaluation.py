"""A top model in a run: its observables, and histograms of its tops against the true ones."""

from functools import partial

import awkward as ak
import hist
import numpy as np

from hepreco.errors import HeprecoError
from hepreco.physics.arrays import Array
from hepreco.physics.choices import NONE
from hepreco.physics.kinematics import summed, wrap
from hepreco.physics.observable import PT, Observable
from hepreco.physics.selection import Selection
from hepreco.physics.table import Table
from hepreco.physics.truth import pair_tops
from hepreco.report.distribution import Histogram
from hepreco.report.weighted import codes, histogram
from hepreco.systems.evaluation import Chunk, Comparison, Evaluation, Histograms
from hepreco.systems.tops.card import TopCard, as_awkward
from hepreco.systems.tops.chi_square import best_pairs, best_triplets
from hepreco.systems.tops.pair_summary import DRAWS
from hepreco.systems.tops.pairs import pair_histograms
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


class TopEvaluation(Evaluation[TopCard, Table]):
    def check(self, selection: Selection) -> None:
        for key, needed in (("btag", "b-tags"), ("met", "the missing momentum")):
            if getattr(selection, key) == NONE:
                raise HeprecoError(f"needs {needed}, but selection.{key} is none; set 'models: none' to do without")

    def observables(self, *, alone: bool) -> dict[str, Observable]:
        name, top = self.name, "Predicted top" if alone else f"Predicted top ({self.name})"
        return {
            f"{name}_pt": Observable.of(f"{name}.pt", 24, 0, 600, f"{top} {PT} [GeV]"),
            f"{name}_rapidity": Observable.of(f"{name}.rapidity", 24, -3, 3, f"{top} rapidity"),
            f"{name}_phi": Observable.of(f"{name}.phi", 16, -np.pi, np.pi, rf"{top} $\phi$ [rad]"),
            f"{name}_system_pt": Observable.of(f"sum({name}).pt", 25, 0, 500, f"{top} system {PT} [GeV]"),
            f"{name}_system_mass": Observable.of(f"sum({name}).mass", 24, 300, 1500, f"{top} system mass [GeV]"),
        }

    def predict(self, chunk: Chunk, wanted: Array | None) -> Table:
        selection = chunk.selection.for_model(self.card.selection)
        objects = chunk.objects_of(selection)
        draws = DRAWS if self.card.has_posterior and chunk.with_truth and "GenPart" in chunk.events.fields else 0
        return self.card.predict_table(self.network, chunk.events, objects, selection, wanted, draws=draws)

    def as_awkward(self, prediction: Table) -> ak.Array:
        return as_awkward(_without_draws(prediction))

    def compare(self, prediction: Table, comparison: Comparison) -> Histograms:
        if (true := _true_tops(comparison, prediction.counts)) is None:
            return {}
        pairs = pair_histograms(prediction, true, comparison.chunk.objects, comparison.weight)
        return _histograms(_without_draws(prediction), true, comparison) | pairs

    def compare_in_scan(self, prediction: Table, comparison: Comparison) -> Histograms:
        if (true := _true_tops(comparison, prediction.counts)) is None:
            return {}
        own_rows, rows = pair_tops(prediction, true)
        weight, histograms = comparison.weight[true.event[rows]], {}
        for quantity in QUANTITIES[:3]:
            residual, log_error = errors(quantity, prediction[quantity][own_rows], true[quantity][rows])
            histograms[quantity] = histogram(weight, (LOG_ERROR, log_error))
            if quantity == "pt":
                histograms["residual"] = histogram(weight, (RESIDUAL, residual))
        return histograms

    @classmethod
    def baselines(cls, comparison: Comparison) -> Histograms:
        if (true := _true_tops(comparison)) is None:
            return {}
        objects = comparison.chunk.objects
        jets, rows = objects.table("jets"), np.flatnonzero(true["reconstructable"])
        # The sum of each reconstructable top's own three jets: the best that picking jets can do.
        methods = {TRIPLETS: _resolutions(summed(jets, true["jets"][rows]), true, rows, comparison.weight)}
        if comparison.options["chi_square"]:
            if comparison.chunk.selection.btag == NONE:
                raise HeprecoError("chi_square needs b-tags, but selection.btag is none")
            n_leptons = objects.table("electrons").counts + objects.table("muons").counts
            found = best_triplets(jets, objects.btagged, np.where(n_leptons == 0, 2, 1))
            found = found.with_columns(**summed(jets, found["jets"]), jets=jets["index"][found["jets"]])
            methods[CHI_SQUARE] = _histograms(found, true.where((true.counts == 2)[true.event]), comparison)
            methods[CHI_SQUARE] |= pair_histograms(best_pairs(objects), true, objects, comparison.weight)
        return {f"{method}/{key}": h for method, histograms in methods.items() for key, h in histograms.items()}


def _without_draws(tops: Table) -> Table:
    """The draws serve only the comparison of the pairs with the truth."""
    return tops.only(*(name for name in tops.columns if not name.startswith("draws_")))


def _true_tops(comparison: Comparison, n_predicted: Array | None = None) -> Table | None:
    """Those of the evaluated events. Where a model gives another number of tops, only its best would be paired."""
    if (true := comparison.true_tops) is None:
        return None
    evaluated = comparison.evaluated if n_predicted is None else comparison.evaluated & (true.counts == n_predicted)
    true = true.where(evaluated[true.event])
    return true.with_columns(kind=np.where(true["reconstructable"], 0, np.where(true["hadronic"], 1, 2)))


def _histograms(tops: Table, true: Table, comparison: Comparison) -> Histograms:
    own_rows, rows = pair_tops(tops, true)
    paired, weights = {field: column[own_rows] for field, column in tops.columns.items()}, comparison.weight
    histograms = _resolutions(paired, true, rows, weights) | _pairs(tops, true, weights)
    if "jets" in paired:
        histograms["triplet"] = _triplets(tops, true, comparison.chunk.objects.table("jets")["index"], weights)
    if "pt_error" in paired:
        histograms |= _calibration(paired, true, rows, weights)
    return histograms


def errors(quantity: str, estimate: Array, truth: Array) -> tuple[Array, Array]:
    """The residual, which is relative for pT and mass, and the logarithm of Qiu et al.'s relative error."""
    difference = wrap(estimate - truth) if quantity == "phi" else estimate - truth
    relative = difference / np.maximum(np.abs(truth), 1e-9)
    return relative if quantity in ("pt", "mass") else difference, np.log10(np.maximum(np.abs(relative), 1e-9))


def _resolutions(predicted: dict[str, Array], true: Table, rows: Array, weights: Array) -> Histograms:
    filled = partial(histogram, weights[true.event[rows]], (codes("kind", TOP_KINDS), true["kind"][rows]))
    true_pt = hist.axis.Variable(_PT_EDGES, name="true_pt"), true["pt"][rows]
    histograms: Histograms = {}
    for quantity in QUANTITIES:
        estimate, truth = predicted[quantity], true[quantity][rows].astype(float)
        residual, log_error = errors(quantity, estimate, truth)
        histograms |= {
            f"{quantity}/error": filled((LOG_ERROR, log_error)),
            f"{quantity}/residual": filled((RESIDUAL, residual)),
        }
        if quantity != "mass":
            coarse = hist.axis.Regular(80, -3, 1, name="log10_error"), log_error
            histograms[f"{quantity}/error_by_pt"] = filled(true_pt, coarse)
            histograms[f"{quantity}/response"] = filled(*_response(quantity, estimate, truth))
        if quantity == "pt":
            histograms["pt/residual_by_pt"] = filled(
                true_pt, (hist.axis.Regular(150, -1, 2, name="residual"), residual)
            )
    return histograms


def _response(quantity: str, estimate: Array, truth: Array) -> list[tuple[hist.axis.Regular, Array]]:
    return [(hist.axis.Regular(*_RANGES[quantity], name=n), v) for n, v in (("true", truth), ("predicted", estimate))]


def _pairs(tops: Table, true: Table, weights: Array) -> Histograms:
    """A pair is of the kind of its worse top."""
    events = np.flatnonzero((tops.counts == 2) & (true.counts == 2))
    own_rows, rows = (side.offsets[events, None] + np.arange(2) for side in (tops, true))
    estimate, truth = summed(tops, own_rows), summed(true, rows)
    kind = codes("kind", TOP_KINDS), np.maximum(*true["kind"][rows.T])
    return {
        f"pair_{q}/response": histogram(weights[events], kind, *_response(f"pair_{q}", estimate[q], truth[q]))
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


def _calibration(predicted: dict[str, Array], true: Table, rows: Array, weights: Array) -> Histograms:
    filled = partial(histogram, weights[true.event[rows]])
    histograms = {
        f"p_{label}": filled(
            (codes(label, _NO_YES), true[label][rows].astype(int)),
            (hist.axis.Regular(10, 0, 1 + 1e-9, name="probability"), predicted[f"p_{label}"]),
        )
        for label in ("hadronic", "reconstructable")
    }
    for quantity in QUANTITIES[:3]:
        miss = predicted[quantity] - true[quantity][rows]
        covered = np.abs(wrap(miss) if quantity == "phi" else miss) <= predicted[f"{quantity}_error"]
        for binning, pt in zip(BINNINGS, (predicted["pt"], true["pt"][rows]), strict=True):
            histograms[f"{quantity}/covered_by_{binning}_pt"] = filled(
                (codes("covered", _NO_YES), covered.astype(int)), (hist.axis.Variable(_PT_EDGES, name="pt"), pt)
            )
    return histograms


EVALUATION = TopEvaluation
