"""Flavour tagging: a jet's tracks in; its flavour, and each track's origin and vertex, out."""

from dataclasses import dataclass
from typing import Annotated, Literal

import awkward as ak
import numpy as np
from pydantic import AfterValidator, Field

from hepreco.batching import Network, rows_of, run_batches
from hepreco.errors import HeprecoError, did_you_mean
from hepreco.physics.arrays import Array, offsets_of
from hepreco.physics.selection import Selection
from hepreco.physics.table import Table
from hepreco.systems.card import Card
from hepreco.systems.flavour.tracks import TRUTH, VARIABLES, TrackCuts, TrackLabel, track_branches, tracks_of
from hepreco.systems.flavour.vertices import connected_components, likeliest_origins

FLAVOURS = ("b", "c", "light")
JET_FEATURES = ("is_track", "jet_pt", "jet_eta")
WORKING_POINTS = (60, 70, 77, 85)
TAU = 15  # ATLAS's label for a tau jet, which is none of the flavours
_TINY = 1e-30  # keeps a discriminant finite, and is below any probability that matters to it
_FLAVOUR_CODES = (0, 1, 2, 3, 4, 5, TAU, 21)


def _known(variable: str) -> str:
    if variable not in VARIABLES:
        raise ValueError(f"'{variable}' is not a track variable{did_you_mean(variable, VARIABLES)}")
    return variable


TrackVariables = Annotated[tuple[Annotated[str, AfterValidator(_known)], ...], Field(min_length=1)]
Fraction = Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True)
class Jets:
    """The jets to tag."""

    every: Table
    """All of `events.Jet`."""
    chosen: Array
    """For each of those, whether the selection keeps it."""
    tracks: Table
    """The tracks of each chosen jet."""

    @classmethod
    def of(
        cls, events: ak.Array, selection: Selection, cuts: TrackCuts, variables: TrackVariables, *, truth: bool = False
    ) -> "Jets":
        accepted = selection.accept(events)
        every, chosen = accepted.tables["Jet"], accepted.keep["Jet"]
        return cls(every, chosen, tracks_of(events, every, chosen, cuts, variables, truth=truth))

    @property
    def track_rows(self) -> Array:
        """The row of each track in `features`."""
        return np.arange(self.tracks.n_rows) + self.tracks.event + 1

    def features(self, variables: TrackVariables) -> Table:
        """The network's input: rows of `JET_FEATURES` and the track variables.

        Each jet's first row stands for the jet itself, so that a jet without tracks has an input too.
        """
        rows = Table(offsets_of(self.tracks.counts + 1), {})
        values, at = np.zeros((rows.n_rows, len(JET_FEATURES) + len(variables)), np.float32), self.track_rows
        values[at, 0] = 1
        values[:, 1], values[:, 2] = (self.every[name][self.chosen][rows.event] for name in ("pt", "eta"))
        values[at, len(JET_FEATURES) :] = np.stack([self.tracks[name] for name in variables], axis=1)
        return rows.with_columns(objects=values)


def flavour_index(hadron_flavour: Array) -> Array:
    """Each jet's place in `FLAVOURS`, from its PDG code. The caller leaves out those labelled `TAU`."""
    if len(unknown := hadron_flavour[~np.isin(np.abs(hadron_flavour), _FLAVOUR_CODES)]):
        raise HeprecoError(
            f"Jet_hadronFlavour holds {unknown[0]:g}, which would count as light; it must be 5 for b, 4 for c, 15 for "
            "tau, and 0, 1, 2, 3 or 21 for the rest (the layout's branches can name another branch)"
        )
    return np.select([np.abs(hadron_flavour) == 5, np.abs(hadron_flavour) == 4], [0, 1], 2)


def discriminant(signal: Array, other: Array, light: Array, other_fraction: float) -> Array:
    """D_b from (pb, pc, pu, fc), or D_c from (pc, pb, pu, fb)."""
    ratio: Array = np.log((signal + _TINY) / (other_fraction * other + (1 - other_fraction) * light + _TINY))
    return ratio


@dataclass(frozen=True)
class Tagged:
    jets: Jets
    scores: dict[str, Array]
    tracks: Table | None
    """Their predicted origins and vertices, if there is truth to compare those with."""


class TaggerCard(Card):
    """What a run needs of any tagger, whoever trained it."""

    task: Literal["flavour"] = "flavour"
    feature_version: int = 1
    fc: Fraction
    fb: Fraction
    working_points: dict[int, float]
    """The cut on D_b for each b efficiency, in percent. A training finds them on jets below 250 GeV."""

    def tagged(self, network: Network, events: ak.Array, selection: Selection, *, truth: bool) -> Tagged:
        """The selected jets and their scores. With `truth`, also all else that can be compared with it."""
        raise NotImplementedError

    def scores(self, probabilities: Array) -> dict[str, Array]:
        """From jets x `FLAVOURS`."""
        pb, pc, pu = probabilities.T.astype(float)
        db, dc = discriminant(pb, pc, pu, self.fc), discriminant(pc, pb, pu, self.fb)
        return {"pb": pb, "pc": pc, "pu": pu, "db": db, "dc": dc}


class FlavourCard(TaggerCard):
    """What a tagger's file stores beside its network."""

    outputs: tuple[str, ...] = ("flavour", "origin", "pairs")
    track_cuts: TrackCuts
    track_variables: TrackVariables
    track_outputs: bool
    track_labels: tuple[TrackLabel, ...] = TRUTH
    """Those of the track outputs that the training had labels for."""

    @property
    def needs(self) -> str:
        return f"jets, and their tracks in PFCands and JetPFCands with {', '.join(self.track_variables)}"

    def branches(self) -> set[str]:
        return track_branches(self.track_variables) | {"Jet_hadronFlavour"}

    def apply(self, network: Network, events: ak.Array, selection: Selection, *, tracks: bool = False) -> ak.Array:
        """`pb`, `pc`, `pu`, `db` and `dc` for each of `events.Jet`, or None for a jet that is not selected.

        With `tracks`, each jet also lists its tracks, with their `index` in PFCands, `origin` and `vertex`.
        """
        jets = Jets.of(events, selection, self.track_cuts, self.track_variables)
        return self.aligned(jets, *self.tag(network, jets, tracks=tracks))

    def tagged(self, network: Network, events: ak.Array, selection: Selection, *, truth: bool) -> Tagged:
        jets = Jets.of(events, selection, self.track_cuts, self.track_variables, truth=truth)
        has_truth = set(TRUTH) <= jets.tracks.columns.keys() & set(self.track_labels)
        return Tagged(jets, *self.tag(network, jets, tracks=has_truth and self.track_outputs))

    def tag(self, network: Network, jets: Jets, *, tracks: bool) -> tuple[dict[str, Array], Table | None]:
        """The scores of the chosen jets and, if asked, what is predicted for their tracks."""
        if tracks and not self.track_outputs:
            raise HeprecoError("this model was trained without the origins and vertices of tracks")
        inputs = jets.features(self.track_variables)

        def with_switch(batch: dict[str, Array]) -> dict[str, Array]:
            # The heads for tracks run on the jets listed in `detailed`, so with none they cost nothing.
            detailed = np.arange(len(batch["objects"]) if tracks else 0)
            return network(batch | {"detailed": detailed} if self.track_outputs else batch)

        probabilities = np.empty((inputs.n_events, len(FLAVOURS)), np.float32)
        origin, vertex = np.empty((2, inputs.n_rows if tracks else 0), np.int16)
        for batch, outputs in run_batches(with_switch, inputs):
            probabilities[batch] = outputs["flavour"]
            if tracks:
                rows = rows_of(inputs, batch)[:, 1:]
                origin[rows] = likeliest_origins(outputs["origin"][:, 1:])
                vertex[rows] = connected_components(outputs["pairs"][:, 1:, 1:] >= 0.5)
        scores = self.scores(probabilities)
        if not tracks:
            return scores, None
        predicted = {"origin": origin, "vertex": vertex}
        columns = {"index": jets.tracks["index"]} | {
            name: predicted[name][jets.track_rows] for name in self.track_labels
        }
        return scores, Table(jets.tracks.offsets, columns)

    @staticmethod
    def aligned(jets: Jets, scores: dict[str, Array], tracks: Table | None) -> ak.Array:
        """What `tag` gave, as records in the places of `events.Jet`."""
        records = ak.zip(scores | ({} if tracks is None else {"tracks": tracks.to_awkward()}), depth_limit=1)
        index = ak.index.Index64(np.where(jets.chosen, np.cumsum(jets.chosen) - 1, -1))
        return jets.every.ragged(ak.Array(ak.contents.IndexedOptionArray(index, records.layout)))


CARD = FlavourCard
