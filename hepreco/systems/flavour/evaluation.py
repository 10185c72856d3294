"""A flavour tagger in a run: its scores for each jet, and histograms of those against the truth."""

from collections.abc import Mapping
from typing import Any

import awkward as ak
import hist
import numpy as np

from hepreco.errors import HeprecoError
from hepreco.physics.arrays import Array
from hepreco.physics.collections import has_branch, require
from hepreco.physics.observable import Observable
from hepreco.physics.selection import Selection
from hepreco.physics.table import Table
from hepreco.report.weighted import codes, histogram
from hepreco.systems.evaluation import Chunk, Comparison, Evaluation, Histograms
from hepreco.systems.flavour.card import FLAVOURS, TAU, FlavourCard, Tagged, TaggerCard, discriminant, flavour_index
from hepreco.systems.flavour.rejection import FC_SCAN, VERTEXING
from hepreco.systems.flavour.tracks import HEAVY_FLAVOUR, ORIGINS
from hepreco.systems.flavour.vertices import TALLIES, tally_vertices

UNTAGGED = -99.0  # the D_b of a jet outside the tagger's selection
MEDIUM_EFFICIENCY = 77  # the working point of a tagger that gives a run its b-tags, close to DeepJet's medium one
_PT = hist.axis.Variable([20, 40, 60, 85, 120, 175, 250, 500, 1000, 1500, 3000], name="pt")
_ETA = hist.axis.Regular(8, 0, 4, name="abs_eta")
_DISCRIMINANT = hist.axis.Regular(600, -14, 16, name="discriminant")
_JET_FIELDS = ("pt", "eta", "hadronFlavour")
_STORED_FC = 0.2  # for a tagger whose three probabilities the file stores


class FlavourEvaluation(Evaluation[TaggerCard, Tagged]):
    """Taggers are evaluated on all events, as the selection's own b-tags would bias the jets."""

    before_selection = True

    def check(self, selection: Selection) -> None:
        needs_a_cut = selection.btag_field == self.name and selection.btag_threshold is None
        if needs_a_cut and MEDIUM_EFFICIENCY not in self.card.working_points:
            raise HeprecoError(
                f"to give the b-tags it needs working_points: {{{MEDIUM_EFFICIENCY}: CUT}}, or selection.btag_threshold"
            )

    def observables(self, *, alone: bool) -> dict[str, Observable]:
        return {
            f"{self.name}_d{q}": Observable.of(f"{self.name}.d{q}", 40, -8, 12, f"$D_{q}$ ({self.name})", log=True)
            for q in "bc"
        }

    def predict(self, chunk: Chunk, wanted: Array | None) -> Tagged:
        # A jet's score does not depend on the other jets, so the analysis's pT and eta cuts can decide which get one.
        selection = self.card.selection.changed_by(chunk.selection)
        return self.card.tagged(self.network, chunk.events, selection, truth=chunk.with_truth)

    def as_awkward(self, prediction: Tagged) -> ak.Array:
        return FlavourCard.aligned(prediction.jets, prediction.scores, None)

    def jet_fields(self, prediction: Tagged) -> dict[str, Array]:
        db = np.full(prediction.jets.every.n_rows, UNTAGGED)
        db[prediction.jets.chosen] = prediction.scores["db"]
        return {f"{self.name}_db": db}

    def btag(self) -> tuple[str, float]:
        return f"{self.name}_db", self.card.working_points.get(MEDIUM_EFFICIENCY, np.inf)

    def compare(self, prediction: Tagged, comparison: Comparison) -> Histograms:
        if (jets := _labelled(prediction, comparison)) is None:
            return {}
        histograms = _b_tagging(jets, prediction.scores["db"]) | _other_discriminants(prediction.scores, jets)
        if prediction.tracks is not None:
            histograms |= _tracks(
                prediction.jets.tracks, prediction.tracks, jets["pt"], jets["weight"], jets["flavour"] == 0
            )
        return histograms

    def compare_in_scan(self, prediction: Tagged, comparison: Comparison) -> Histograms:
        if (jets := _labelled(prediction, comparison)) is None:
            return {}
        flavour = codes("flavour", FLAVOURS), jets["flavour"]
        return {"db": histogram(jets["weight"], flavour, (_DISCRIMINANT, prediction.scores["db"]))}

    def example(self, prediction: Tagged, comparison: Comparison) -> dict[str, Any] | None:
        """The first b jet with enough tracks to show. Only truth decides, so it is no better than any other."""
        if prediction.tracks is None or (jets := _labelled(prediction, comparison)) is None:
            return None
        true = prediction.jets.tracks
        heavy = true.sum(np.isin(true["origin"], HEAVY_FLAVOUR))
        fit = np.flatnonzero((jets["flavour"] == 0) & (heavy >= 5) & (true.counts >= 9) & (true.counts <= 14))
        if not len(fit):
            return None
        return {"pt": float(jets["pt"][fit[0]]), "pb": float(prediction.scores["pb"][fit[0]])} | {
            side: {label: tracks[label][true.event == fit[0]].tolist() for label in ("origin", "vertex")}
            for side, tracks in (("true", true), ("predicted", prediction.tracks))
        }

    @classmethod
    def baselines(cls, comparison: Comparison) -> Histograms:
        """The taggers that the files store: three probabilities, or one score from 0 to 1, taken as log odds."""
        histograms: Histograms = {}
        for name in comparison.options["stored_taggers"]:
            has_three = has_branch(comparison.chunk.events, f"Jet_{name}_pb")
            fields = _probabilities_of(name) if has_three else (name,)
            require(comparison.chunk.events, "Jet", (*_JET_FIELDS, *fields))
            jets = _with_labels(Table.from_awkward(comparison.chunk.objects.jets, (*_JET_FIELDS, *fields)), comparison)
            stored = [np.clip(np.nan_to_num(jets[field].astype(float)), 0, 1) for field in fields]
            if has_three:
                pb, pc, pu = stored
                pu = np.where(pb + pc + pu > 0, pu, 1)  # a jet with only placeholders is not tagged
                db, dc = discriminant(pb, pc, pu, _STORED_FC), discriminant(pc, pb, pu, _STORED_FC)
                own = _b_tagging(jets, db) | _other_discriminants({"pb": pb, "pc": pc, "pu": pu, "dc": dc}, jets)
            else:
                score = np.clip(stored[0], 1e-6, 1 - 1e-6)
                own = _b_tagging(jets, np.log(score / (1 - score)))
            histograms |= {f"{name}/{key}": h for key, h in own.items()}
        return histograms

    @classmethod
    def baseline_branches(cls, options: Mapping[str, Any]) -> set[str]:
        names = options["stored_taggers"]
        return {f"Jet_{field}" for name in names for field in (name, *_probabilities_of(name), *_JET_FIELDS)}


def _probabilities_of(tagger: str) -> tuple[str, ...]:
    return tuple(f"{tagger}_{name}" for name in ("pb", "pc", "pu"))


def _labelled(tagged: Tagged, comparison: Comparison) -> Table | None:
    """The jets that were tagged, unless the file lacks their true flavours."""
    events = comparison.chunk.events
    if not has_branch(events, "Jet_hadronFlavour"):
        return None
    return _with_labels(Table.from_awkward(events["Jet"], _JET_FIELDS).where(tagged.jets.chosen), comparison)


def _with_labels(jets: Table, comparison: Comparison) -> Table:
    weight = np.where(np.abs(jets["hadronFlavour"]) == TAU, 0, comparison.weight[jets.event])
    return jets.with_columns(flavour=flavour_index(jets["hadronFlavour"]), weight=weight)


def _b_tagging(jets: Table, score: Array) -> Histograms:
    flavour = codes("flavour", FLAVOURS), jets["flavour"]
    return {
        "db_by_pt": histogram(jets["weight"], flavour, (_PT, jets["pt"]), (_DISCRIMINANT, score)),
        "db_by_eta": histogram(jets["weight"], flavour, (_ETA, np.abs(jets["eta"])), (_DISCRIMINANT, score)),
    }


def _other_discriminants(scores: dict[str, Array], jets: Table) -> Histograms:
    n, flavour, weight = len(FC_SCAN), jets["flavour"], jets["weight"]
    scanned = np.concatenate([discriminant(scores["pb"], scores["pc"], scores["pu"], fc) for fc in FC_SCAN])
    fc = codes("fc", [str(fc) for fc in FC_SCAN]), np.repeat(np.arange(n), len(flavour))
    return {
        "dc": histogram(weight, (codes("flavour", FLAVOURS), flavour), (_DISCRIMINANT, scores["dc"])),
        "db_by_fc": histogram(
            np.tile(weight, n), (codes("flavour", FLAVOURS), np.tile(flavour, n)), fc, (_DISCRIMINANT, scanned)
        ),
    }


def _tracks(true: Table, predicted: Table, pt: Array, weight: Array, is_b: Array) -> Histograms:
    origins = (
        (codes("true", ORIGINS), true["origin"].astype(int)),
        (codes("predicted", ORIGINS), predicted["origin"].astype(int)),
    )
    histograms = {"origin": histogram(weight[true.event], *origins)}
    for mode in VERTEXING:
        tallies = tally_vertices(true, predicted, inclusive=mode == "inclusive").astype(int) * is_b[:, None]
        jet, tally = (np.repeat(index.ravel(), tallies.ravel()) for index in np.indices(tallies.shape))
        histograms[f"{mode}_vertices"] = histogram(weight[jet], (codes("tally", TALLIES), tally), (_PT, pt[jet]))
    return histograms


EVALUATION = FlavourEvaluation
