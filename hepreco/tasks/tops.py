"""Top regression: selected objects in, top four-vectors out."""

from enum import IntEnum
from typing import Literal

import awkward as ak
import numpy as np

from hepreco.batching import Network, run_batches
from hepreco.errors import HeprecoError
from hepreco.physics import choices
from hepreco.physics.collections import VECTOR_OPTIONS, finite_events, flat, four_vectors
from hepreco.physics.kinematics import pseudorapidity, rapidity
from hepreco.physics.selection import Objects, Selection
from hepreco.physics.table import Array, Table, offsets_of
from hepreco.physics.truth import DECAYS, label_tops, match_product
from hepreco.tasks.card import Card

FEATURES = ("px", "py", "rapidity", "mass", "kind")
OUTPUTS = ("px", "py", "rapidity", "mass")
MAX_OBJECTS = 256


class Kind(IntEnum):
    JET = 0
    B_JET = 1
    ELECTRON = 2
    MUON = 3
    PHOTON = 4
    MET = 5


class TopCard(Card):
    task: Literal["tops"] = "tops"
    feature_version: int = 1

    @property
    def needs(self) -> str:
        return f"jets with b-tags, and MET; leptons and photons if stored; at most {MAX_OBJECTS} objects an event"

    def apply(self, network: Network, events: ak.Array, selection: Selection) -> ak.Array:
        return self.predict(network, selection(events))

    def predict(self, network: Network, objects: Objects) -> ak.Array:
        inputs = features(objects)
        counts, rows = np.zeros(inputs.n_events, np.int64), np.zeros((inputs.n_events, 0, len(OUTPUTS)))
        for batch, (tops,) in run_batches(network, inputs):
            rows = rows if rows.size else np.empty((inputs.n_events, *tops.shape[1:]))
            counts[batch], rows[batch] = tops.shape[1], tops
        px, py, y, mass = rows[counts > 0].reshape(-1, len(OUTPUTS)).T.copy()
        pt = np.sqrt(px * px + py * py)
        columns = {"pt": pt, "eta": pseudorapidity(pt, y, mass), "phi": np.arctan2(py, px), "mass": mass, "rapidity": y}
        return Table(offsets_of(counts), columns).to_awkward(**VECTOR_OPTIONS)


def features(objects: Objects) -> Table:
    """Rows of `FEATURES` in the column `objects`: jets, electrons, muons, photons, then MET.

    An event with no selected object, or with a value that is not finite, has no rows.
    """
    if objects.met is None:
        raise HeprecoError("a top model needs the missing momentum: Objects(jets=..., met=events.MET)")
    jets = objects.jets
    tagged = flat(jets["btag"]) if "btag" in jets.fields else choices.btagged(jets)
    if tagged.dtype != bool:
        raise HeprecoError("the jets' field btag must be True or False, not a score")
    n_events = len(jets)
    met = {"pt": flat(objects.met.pt), "phi": flat(objects.met.phi)} | dict.fromkeys(
        ("eta", "mass"), np.zeros(n_events)
    )
    table = Table.joined(
        [
            _rows(four_vectors(jets), np.where(tagged, Kind.B_JET, Kind.JET)),
            _rows(four_vectors(objects.electrons), Kind.ELECTRON),
            _rows(four_vectors(objects.muons), Kind.MUON),
            _rows(four_vectors(objects.photons), Kind.PHOTON),
            _rows(Table(np.arange(n_events + 1), met), Kind.MET),
        ]
    )
    if table.counts.max(initial=0) > MAX_OBJECTS + 1:
        raise HeprecoError(f"an event has {table.counts.max() - 1} selected objects; the limit is {MAX_OBJECTS}")
    usable = (table.counts > 1) & finite_events(table, FEATURES)
    stacked = Table(table.offsets, {"objects": np.stack([table[name] for name in FEATURES], axis=1)})
    return stacked if usable.all() else stacked.where(usable[table.event])


def _rows(objects: Table, kind: Array | Kind) -> Table:
    pt, phi, mass = objects["pt"], objects["phi"], objects["mass"]
    with np.errstate(invalid="ignore", over="ignore"):
        values = pt * np.cos(phi), pt * np.sin(phi), rapidity(pt, objects["eta"], mass), mass, np.full(len(pt), kind)
    return Table(objects.offsets, {name: v.astype(np.float32) for name, v in zip(FEATURES, values, strict=True)})


def examples(events: ak.Array, objects: Objects, n_tops: int) -> tuple[Table, Array, Array]:
    """What training needs: the features, each event's true tops as `OUTPUTS`, and which events are fit to use.

    The features gain a column `owners`: for each object, which of the tops it comes from.
    """
    inputs = features(objects)
    jets = four_vectors(objects.jets)
    tops = label_tops(events, jets)
    usable = flat(objects.passed) & (inputs.counts > 0) & (tops.counts == n_tops) & finite_events(tops)
    tops = tops.where(usable[tops.event])

    owners = np.zeros((inputs.n_rows, n_tops), bool)

    def own(position: Array, found: Array) -> None:
        owners[(inputs.offsets[tops.event] + position)[found], tops.position[found]] = True

    for jet in tops["jets"].T:
        own(jet - jets.offsets[tops.event], jet >= 0)
    leptonic = ~tops["hadronic"] & (tops["decay"] != DECAYS.index("unknown"))
    leptons = Table.joined([four_vectors(objects.electrons), four_vectors(objects.muons)])
    lepton = match_product(tops, 1, leptons)
    own(jets.counts[tops.event] + lepton - leptons.offsets[tops.event], leptonic & (lepton >= 0))
    # A hadronic tau, or an electron that failed identification, is seen as a jet.
    jet = match_product(tops, 1, jets)
    own(jet - jets.offsets[tops.event], leptonic & (lepton < 0) & (jet >= 0))
    own(inputs.counts[tops.event] - 1, leptonic)

    targets = np.zeros((len(events), n_tops, len(OUTPUTS)), np.float32)
    values = tops["pt"] * np.cos(tops["phi"]), tops["pt"] * np.sin(tops["phi"]), tops["rapidity"], tops["mass"]
    targets[tops.event, tops.position] = np.stack(values, axis=1)
    return inputs.with_columns(owners=owners), targets, usable
