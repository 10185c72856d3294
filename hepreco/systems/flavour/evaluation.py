"""Histograms of the taggers' outputs against the truth."""

from collections.abc import Sequence
from typing import Any

import hist
import numpy as np

from hepreco.physics.arrays import Array
from hepreco.physics.collections import require
from hepreco.physics.table import Table
from hepreco.report.distribution import Histogram
from hepreco.report.weighted import codes, histogram
from hepreco.running.inference import Reconstruction, Tagged
from hepreco.systems.flavour.card import FLAVOURS, discriminant, flavour_index
from hepreco.systems.flavour.rejection import FC_SCAN, VERTEXING
from hepreco.systems.flavour.tracks import HEAVY_FLAVOUR, ORIGINS
from hepreco.systems.flavour.vertices import TALLIES, tally_vertices

_PT = hist.axis.Variable([20, 40, 60, 85, 120, 175, 250, 500, 1000, 1500, 3000], name="pt")
_ETA = hist.axis.Regular(8, 0, 4, name="abs_eta")
DISCRIMINANT = hist.axis.Regular(600, -14, 16, name="discriminant")


def measure(found: Reconstruction, stored: Sequence[str], weights: Array) -> dict[str, Any]:
    """`stored` are fields of the jets: discriminants from 0 to 1, which are histogrammed as log odds."""
    histograms: dict[str, Histogram] = {}
    examples = {}
    if stored:
        fields = ("pt", "eta", "hadronFlavour", *stored)
        require(found.events, "Jet", fields)
        jets = Table.from_awkward(found.objects.jets, fields)
        for name in stored:
            score = np.clip(np.nan_to_num(jets[name].astype(float)), 1e-6, 1 - 1e-6)
            histograms |= _b_tagging(name, jets, np.log(score / (1 - score)), weights[jets.event])
    for name, tagged in found.tagged.items() if "hadronFlavour" in found.objects.jets.fields else ():
        jets = Table.from_awkward(found.events["Jet"], ("pt", "eta", "hadronFlavour")).where(tagged.jets.chosen)
        weight, flavour = weights[jets.event], flavour_index(jets["hadronFlavour"])
        histograms |= _b_tagging(name, jets, tagged.scores["db"], weight) | _other_discriminants(
            name, tagged.scores, flavour, weight
        )
        if tagged.tracks is not None:
            histograms |= _tracks(name, tagged.jets.tracks, tagged.tracks, jets["pt"], weight, flavour == 0)
            examples[name] = _example(tagged, tagged.tracks, jets["pt"], flavour == 0)
    return {"tagger_performance": histograms, "example_jets": examples}


def _b_tagging(name: str, jets: Table, score: Array, weight: Array) -> dict[str, Histogram]:
    flavour = codes("flavour", FLAVOURS), flavour_index(jets["hadronFlavour"])
    return {
        f"{name}/db_by_pt": histogram(weight, flavour, (_PT, jets["pt"]), (DISCRIMINANT, score)),
        f"{name}/db_by_eta": histogram(weight, flavour, (_ETA, np.abs(jets["eta"])), (DISCRIMINANT, score)),
    }


def _other_discriminants(name: str, scores: dict[str, Array], flavour: Array, weight: Array) -> dict[str, Histogram]:
    n = len(FC_SCAN)
    scanned = np.concatenate([discriminant(scores["pb"], scores["pc"], scores["pu"], fc) for fc in FC_SCAN])
    fc = codes("fc", [str(fc) for fc in FC_SCAN]), np.repeat(np.arange(n), len(flavour))
    return {
        f"{name}/dc": histogram(weight, (codes("flavour", FLAVOURS), flavour), (DISCRIMINANT, scores["dc"])),
        f"{name}/db_by_fc": histogram(
            np.tile(weight, n), (codes("flavour", FLAVOURS), np.tile(flavour, n)), fc, (DISCRIMINANT, scanned)
        ),
    }


def _tracks(name: str, true: Table, predicted: Table, pt: Array, weight: Array, is_b: Array) -> dict[str, Histogram]:
    origins = (
        (codes("true", ORIGINS), true["origin"].astype(int)),
        (codes("predicted", ORIGINS), predicted["origin"].astype(int)),
    )
    histograms = {f"{name}/origin": histogram(weight[true.event], *origins)}
    for mode in VERTEXING:
        tallies = tally_vertices(true, predicted, inclusive=mode == "inclusive").astype(int) * is_b[:, None]
        jet, tally = (np.repeat(index.ravel(), tallies.ravel()) for index in np.indices(tallies.shape))
        histograms[f"{name}/{mode}_vertices"] = histogram(weight[jet], (codes("tally", TALLIES), tally), (_PT, pt[jet]))
    return histograms


def _example(tagged: Tagged, predicted: Table, pt: Array, is_b: Array) -> list[dict[str, Any]]:
    """The first b jet with enough tracks to show. Only truth decides, so it is no better than any other."""
    true = tagged.jets.tracks
    fit = is_b & (true.sum(np.isin(true["origin"], HEAVY_FLAVOUR)) >= 5) & (true.counts >= 9) & (true.counts <= 14)
    return [
        {
            "pt": float(pt[jet]),
            "pb": float(tagged.scores["pb"][jet]),
            **{
                side: {label: tracks[label][true.event == jet].tolist() for label in ("origin", "vertex")}
                for side, tracks in (("true", true), ("predicted", predicted))
            },
        }
        for jet in np.flatnonzero(fit)[:1]
    ]
