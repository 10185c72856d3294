"""Top regression: selected objects in, top four-vectors out."""

from typing import Literal

import awkward as ak
import numpy as np

from hepreco.batching import Network, run_batches
from hepreco.errors import HeprecoError
from hepreco.physics.arrays import Array, flat, offsets_of
from hepreco.physics.collections import finite_events
from hepreco.physics.kinematics import pseudorapidity, rapidity
from hepreco.physics.selection import Objects, Selection
from hepreco.physics.table import Table
from hepreco.physics.top_records import as_awkward as as_awkward
from hepreco.systems.card import Card
from hepreco.systems.tops.products import SLOTS, Kind, choose_products

FEATURES = ("px", "py", "rapidity", "mass", "kind")
OUTPUTS = ("px", "py", "rapidity", "mass")
DETAILS = ("p_hadronic", "p_reconstructable", "pt_error", "rapidity_error", "phi_error")
PRODUCTS = ("jets", "electron", "muon")
COVERAGE = 0.68  # of a prediction plus and minus its error
TOP_MASS = 172.5
MAX_OBJECTS = 256


class TopCard(Card):
    task: Literal["tops"] = "tops"
    feature_version: int = 1
    outputs: tuple[str, ...] = ("tops", "details", "roles")

    @property
    def needs(self) -> str:
        return f"jets with b-tags, and MET; leptons and photons if stored; at most {MAX_OBJECTS} objects an event"

    def apply(self, network: Network, events: ak.Array, selection: Selection) -> ak.Array:
        return self.predict(network, selection(events))

    def predict(self, network: Network, objects: Objects) -> ak.Array:
        return as_awkward(predict(network, features(objects)))

    def predict_table(
        self, network: Network, events: ak.Array, objects: Objects, selection: Selection, wanted: Array | None = None
    ) -> Table:
        return predict(network, features(objects, wanted))

    def number_of_tops(self, network: Network) -> int:
        return int(network({"objects": np.array([[[1, 0, 0, 0, Kind.JET]]], np.float32)})["tops"].shape[1])


def predict(network: Network, inputs: Table) -> Table:
    """Four-vectors. Unless the network is one of the baselines, also `DETAILS`, and the indices `PRODUCTS`, or -1."""
    # An event of one jet shows what the network gives, also where there is no other to run.
    probe = network({"objects": np.array([[[1, 0, 0, 0, Kind.JET]]], np.float32)})
    usable, n_tops = inputs.counts > 0, probe["tops"].shape[1]
    heads = "details" in probe
    place, n_events = np.cumsum(usable) - 1, int(usable.sum())
    vectors, details = (np.empty((n_events, n_tops, len(names)), np.float32) for names in (OUTPUTS, DETAILS))
    products = np.empty((n_events, n_tops, len(SLOTS)), np.int64)
    for batch, outputs in run_batches(network, inputs):
        vectors[place[batch]] = outputs["tops"]
        if heads:
            details[place[batch]] = outputs["details"]
            products[place[batch]] = choose_products(outputs["roles"], inputs.offsets[batch], inputs["objects"])

    px, py, y, mass = vectors.reshape(-1, len(OUTPUTS)).T.astype(float, order="C")
    pt = np.sqrt(px * px + py * py)
    columns = {"pt": pt, "eta": pseudorapidity(pt, y, mass), "phi": np.arctan2(py, px), "mass": mass, "rapidity": y}
    if heads:
        columns |= dict(zip(DETAILS, details.reshape(-1, len(DETAILS)).T.copy(), strict=True))
        rows = products.reshape(-1, len(SLOTS))
        index, lepton = np.where(rows >= 0, inputs["index"][rows], -1), inputs["objects"][rows[:, 3], 4]
        columns["jets"] = index[:, :3]
        columns |= {kind.name.lower(): np.where(lepton == kind, index[:, 3], -1) for kind in (Kind.ELECTRON, Kind.MUON)}
    return Table(offsets_of(n_tops * usable), columns)


def features(objects: Objects, wanted: Array | None = None) -> Table:
    """Rows of `FEATURES` in the column `objects`: jets, electrons, muons, photons, then MET. Also their `index`.

    An event with no selected object, or with a value that is not finite, has no rows; nor has one that is not `wanted`.
    """
    if objects.met is None:
        raise HeprecoError("a top model needs the missing momentum: Objects(jets=..., met=events.MET)")
    tables = [objects.table(name) for name in ("jets", "electrons", "muons", "photons")]
    n_events, zeros = tables[0].n_events, np.zeros(tables[0].n_events, np.float32)
    met = {"pt": flat(objects.met.pt), "phi": flat(objects.met.phi), "eta": zeros, "mass": zeros}
    tables.append(Table(np.arange(n_events + 1), met | {"index": np.zeros(n_events, np.int64)}))
    counts = np.sum([table.counts for table in tables], axis=0)
    if counts.max(initial=0) > MAX_OBJECTS + 1:
        raise HeprecoError(f"an event has {counts.max() - 1} selected objects; the limit is {MAX_OBJECTS}")
    kinds: list[Array | Kind] = [np.where(objects.btagged, Kind.B_JET, Kind.JET), *list(Kind)[Kind.ELECTRON :]]
    table = Table.joined([_rows(table, kind) for table, kind in zip(tables, kinds, strict=True)])
    usable = (counts > 1) & finite_events(table, ["objects"]) & (True if wanted is None else wanted)
    return table if usable.all() else table.where(usable[table.event])


def _rows(objects: Table, kind: Array | Kind) -> Table:
    pt, phi, mass = objects["pt"], objects["phi"], objects["mass"]
    rows = np.empty((len(pt), len(FEATURES)), np.float32)
    with np.errstate(invalid="ignore", over="ignore"):
        for column, values in enumerate(
            (pt * np.cos(phi), pt * np.sin(phi), rapidity(pt, objects["eta"], mass), mass, kind)
        ):
            rows[:, column] = values
    return Table(objects.offsets, {"objects": rows, "index": objects["index"].astype(np.int32)})


CARD = TopCard
