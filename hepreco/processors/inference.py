"""A run's models on one chunk: first the taggers, whose b-tags the selection may use, then the top models."""

from dataclasses import dataclass

import awkward as ak
import numpy as np

from hepreco.errors import HeprecoError
from hepreco.model import Model
from hepreco.physics.collections import with_jet_fields
from hepreco.physics.scope import COLLECTIONS
from hepreco.physics.selection import Objects, Selection
from hepreco.physics.table import Array, Table
from hepreco.physics.tracks import TRUTH
from hepreco.processors.analysis import Analysis, alias
from hepreco.results.resolution import TRIPLETS
from hepreco.tasks.flavour import FlavourCard, Jets

UNTAGGED = -99.0  # the D_b of a jet outside the tagger's selection


@dataclass(frozen=True)
class Tagged:
    jets: Jets
    scores: dict[str, Array]
    tracks: Table | None


@dataclass(frozen=True)
class Reconstruction:
    events: ak.Array
    """With each tagger's D_b as the field NAME_db of the jets."""
    objects: Objects
    tops: dict[str, ak.Array]
    tagged: dict[str, Tagged]
    filtered: dict[str, ak.Array]

    def outputs(self) -> dict[str, ak.Array]:
        return (
            self.tops
            | self.filtered
            | {name: FlavourCard.aligned(t.jets, t.scores, None) for name, t in self.tagged.items()}
        )


def load_models(analysis: Analysis) -> dict[str, Model]:
    models = {alias(name): Model.load(name) for name in analysis.models}
    taken = (*COLLECTIONS, "met", "jet", "lepton", TRIPLETS)
    for name, model in models.items():
        if model.card and name in taken:
            raise HeprecoError(f"{model.name}: formulas already use the name '{name}'; rename the file")
    return models


def reconstruct(
    events: ak.Array, selection: Selection, models: dict[str, Model], *, judge_tracks: bool
) -> Reconstruction:
    """With `judge_tracks`, origins and vertices are predicted too, if there is truth to compare them with."""
    tagged = {}
    for name, model in models.items():
        if isinstance(card := model.card, FlavourCard):
            own = overridden(card.selection, selection)
            jets = Jets.of(events, own, card.track_cuts, card.track_variables, truth=judge_tracks)
            has_truth = set(TRUTH) <= jets.tracks.columns.keys() & set(card.track_labels)
            tagged[name] = Tagged(jets, *card.tag(model.network, jets, tracks=has_truth and card.track_outputs))
            db = np.full(jets.every.n_rows, UNTAGGED)
            db[jets.chosen] = tagged[name].scores["db"]
            events = with_jet_fields(events, **{f"{name}_db": db})
    objects = selection(events)
    filtered = {name: model(events) for name, model in models.items() if model.card.task == "filter"}
    tops = {}
    for name in (name for name in models if models[name].card.task == "tops"):
        own = overridden(models[name].selection, selection)
        tops[name] = models[name].predict(objects if own.model_dump() == selection.model_dump() else own(events))
    return Reconstruction(events, objects, tops, tagged, filtered)


def overridden(trained: Selection, analysis: Selection) -> Selection:
    """A model keeps the selection that it was trained with, except where the analysis sets a key."""
    merged = trained.model_dump()
    for key, value in analysis.model_dump(exclude_unset=True).items():
        merged[key] = merged[key] | value if isinstance(value, dict) else value
    return Selection.model_validate(merged)
