"""A run's models on one chunk: first the taggers, whose b-tags the selection may use, then the others."""

from dataclasses import dataclass

import awkward as ak
import numpy as np

from hepreco.errors import HeprecoError
from hepreco.model import Model
from hepreco.physics.arrays import Array
from hepreco.physics.collections import with_jet_fields
from hepreco.physics.scope import COLLECTIONS
from hepreco.physics.selection import Objects, Selection
from hepreco.physics.table import Table
from hepreco.running.analysis import Analysis, alias
from hepreco.systems.classifier import card as classifier
from hepreco.systems.flavour.card import FlavourCard, Jets
from hepreco.systems.flavour.tracks import TRUTH
from hepreco.systems.tops import card as tops
from hepreco.systems.tops.resolution import CHI_SQUARE, TRIPLETS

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
    tops: dict[str, Table]
    tagged: dict[str, Tagged]
    scores: dict[str, Array]
    """Of the classifiers, with NaN where an event has none."""
    filtered: dict[str, ak.Array]

    def outputs(self) -> dict[str, ak.Array]:
        """As the models themselves return them."""
        return (
            {name: tops.as_awkward(found) for name, found in self.tops.items()}
            | {name: FlavourCard.aligned(t.jets, t.scores, None) for name, t in self.tagged.items()}
            | {name: classifier.as_awkward(score) for name, score in self.scores.items()}
            | self.filtered
        )


def load_models(analysis: Analysis) -> dict[str, Model]:
    models = {alias(name): Model.load(name, device=analysis.device) for name in analysis.models}
    taken = (*COLLECTIONS, "met", "jet", "lepton", TRIPLETS, CHI_SQUARE)
    for name, model in models.items():
        if model.card and name in taken:
            raise HeprecoError(f"{model.name}: formulas already use the name '{name}'; rename the file")
    return models


def reconstruct(
    events: ak.Array, selection: Selection, models: dict[str, Model], *, judge_tracks: bool, every_event: bool = False
) -> Reconstruction:
    """With `judge_tracks`, origins and vertices are predicted too, if there is truth to compare them with.

    Only with `every_event` do those that fail the selection get tops.
    """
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

    # Models share what they can: a study may run dozens that differ only in their weights.
    objects = selection(events)

    def selected(own: Selection) -> Objects:
        return objects if own.model_dump() == selection.model_dump() else own(events)

    def classifier_features(own: Selection, variables: tuple[str, ...]) -> Table:
        return classifier.features(events, selected(own), variables)

    found = Reconstruction(events, objects, {}, tagged, {}, {})
    for name, model in models.items():
        card, own = model.card, overridden(model.selection, selection)
        if isinstance(card, tops.TopCard):
            inputs = tops.features(selected(own), None if every_event else np.asarray(objects.passed))
            found.tops[name] = tops.predict(model.network, inputs)
        elif isinstance(card, classifier.ClassifierCard):
            found.scores[name] = card.score(model.network, classifier_features(own, card.variables))
        elif card.task == "filter":
            found.filtered[name] = model(events)
    return found


def overridden(trained: Selection, analysis: Selection) -> Selection:
    """A model keeps the selection that it was trained with, except where the analysis sets a key."""
    return trained.changed_by(analysis)
