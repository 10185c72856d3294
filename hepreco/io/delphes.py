"""The ROOT files that Delphes's own TreeWriter makes."""

from collections.abc import Collection
from functools import partial

import awkward as ak
import numpy as np

from hepreco.errors import HeprecoError
from hepreco.io.columns import Column, Entries, Store
from hepreco.io.momenta import LEPTON_MASSES, only_item
from hepreco.io.nanoaod import Format
from hepreco.physics.arrays import Array, as_kernel_input, flat, kernel, unpacked
from hepreco.physics.table import Table

_FIELDS = {"PT": "pt", "Eta": "eta", "Phi": "phi", "Mass": "mass", "Charge": "charge", "Flavor": "partonFlavour"}
_LEFT_OUT = ("fUniqueID", "fBits", "E", "Px", "Py", "Pz")  # ROOT's bookkeeping, and what the four-vector gives
_METS = {"MissingET": "MET", "PuppiMissingET": "PuppiMET", "GenMissingET": "GenMET"}
_ONE_AN_EVENT = ("Event", "EventLHEF", "ScalarHT")
_TRUTH = {"pt": "PT", "eta": "Eta", "phi": "Phi", "mass": "Mass", "pdgId": "PID", "status": "Status"}
_HEAD = 20  # events in which the mothers are checked


class Delphes(Format):
    name = "Delphes"
    trees = ("Delphes",)
    identified = True  # by the card's efficiencies and isolation
    is_whole = True
    btag_definition = "bit 0 of Delphes's BTag"

    @classmethod
    def recognises(cls, store: Store) -> bool:
        return any(f"{name}.PT" in store.names for name in _collections(store))

    def columns(self) -> dict[str, Column]:
        columns: dict[str, Column] = {}
        for collection in _collections(self.store):
            columns |= self._collection(collection)
        for ours, theirs in {"event": "Event_Number", "genWeight": "Event_Weight"}.items():
            if theirs in columns:
                columns[ours] = columns[theirs]
        columns.setdefault("genWeight", Column(lambda entries: ak.Array(np.ones(len(entries), np.float32))))
        self.remarks.append(f"Delphes: a jet is b-tagged by {self.btag_definition}.")
        self.remarks.append(
            "Delphes: a file counts as holding all its generated events, unless sum_of_weights is given."
        )
        if "Particle.M1" in self.store.names:
            columns |= self._truth()
        return {name: column._replace(converted=True) for name, column in columns.items()}

    def check(self, names: Collection[str]) -> None:
        """Cards for the HL-LHC store several versions of a collection, and none under its plain name."""
        for wanted in ("Jet", "Electron", "Muon", "Photon"):
            versions = [name[:-3] for name in names if name.startswith(wanted) and name.endswith("_pt")]
            if versions and wanted not in versions:
                raise HeprecoError(
                    f"has no collection {wanted}, but {' and '.join(versions)}; "
                    f"choose one, as in layout.branches: {{{wanted}_*: {versions[0]}_*}}"
                )

    def _collection(self, collection: str) -> dict[str, Column]:
        prefix = f"{collection}."
        stored = {
            name.removeprefix(prefix).partition("[")[0]: Column.stored(name)
            for name in self.store.names
            if name.startswith(prefix)
        }
        if collection in _METS:
            wanted = {"pt": stored.get("MET"), "phi": stored.get("Phi")}
            return {f"{_METS[collection]}_{field}": column for field, column in wanted.items() if column}
        fields = {_FIELDS.get(field, field): column for field, column in stored.items() if field not in _LEFT_OUT}
        if "pt" not in fields and "E" in stored:  # a tower
            fields["E"] = stored["E"]
        if collection in _ONE_AN_EVENT:
            fields = {field: column.then(partial(only_item, prefix + field)) for field, column in fields.items()}
        if "BTag" in fields:  # one bit for each working point of the card
            fields["btag"] = fields["BTag"].then(lambda bits: bits & 1 == 1)
        if "pt" in fields:
            mass = next((mass for name, mass in LEPTON_MASSES.items() if collection.startswith(name)), 0)
            fields.setdefault("mass", fields["pt"].then(partial(ak.full_like, fill_value=mass)))
        return {f"{collection}_{field}": column for field, column in fields.items()}

    def _truth(self) -> dict[str, Column]:
        mothers = self.store.read("Particle.M1", 0, min(_HEAD, self.store.n_events))
        if ak.any(mothers >= ak.num(mothers)):
            self.remarks.append(
                "Delphes: the card filters Particle, which leaves its mothers' indices wrong, so no truth is read."
            )
            return {}
        fields = {ours: theirs for ours, theirs in _TRUTH.items() if f"Particle.{theirs}" in self.store.names}
        columns = {f"GenPart_{ours}": Column(partial(_of_kept, theirs)) for ours, theirs in fields.items()}
        return columns | {"GenPart_genPartIdxMother": Column(_mothers)}


def _collections(store: Store) -> list[str]:
    """Delphes writes a count beside each."""
    return [name.removesuffix("_size") for name in store.names if name.endswith("_size")]


def _kept_particles(entries: Entries) -> Table:
    """Of a record's thousands of particles, the heavy ones and their children: their `row`, and their `mother`."""
    offsets, _, _ = unpacked(entries["Particle.PID"])
    pdg, mothers = (as_kernel_input(flat(entries[f"Particle.{field}"]), np.int32) for field in ("PID", "M1"))
    kept_offsets, rows, kept_mothers = _prune(offsets, pdg, mothers)
    return Table(kept_offsets, {"row": rows, "mother": kept_mothers})


def _of_kept(field: str, entries: Entries) -> ak.Array:
    kept = entries.once(_kept_particles)
    return kept.ragged(flat(entries[f"Particle.{field}"])[kept["row"]])


def _mothers(entries: Entries) -> ak.Array:
    kept = entries.once(_kept_particles)
    return kept.ragged(kept["mother"])


@kernel
def _is_heavy(code: int) -> bool:
    """A top, a Z, W or Higgs boson, or a particle beyond the Standard Model."""
    code = abs(code)
    return 6 <= code <= 8 or 23 <= code <= 80 or 1_000_000 <= code < 9_000_000 or 9_900_000 <= code < 9_900_100


@kernel
def _prune(offsets: Array, all_pdg: Array, all_mothers: Array) -> tuple[Array, Array, Array]:
    kept_offsets = np.zeros_like(offsets)
    rows, kept_mothers = np.empty(len(all_pdg), np.int64), np.empty(len(all_pdg), np.int32)
    for event in range(len(offsets) - 1):
        start, first = offsets[event], kept_offsets[event]
        pdg, mothers = all_pdg[start : offsets[event + 1]], all_mothers[start : offsets[event + 1]]
        place, n = np.full(len(pdg), -1, np.int32), 0
        for row, mother in enumerate(mothers):
            if _is_heavy(pdg[row]) or (0 <= mother < len(pdg) and _is_heavy(pdg[mother])):
                place[row], rows[first + n] = n, start + row
                n += 1
        for kept in range(first, first + n):
            mother = all_mothers[rows[kept]]
            kept_mothers[kept] = place[mother] if 0 <= mother < len(pdg) else -1
        kept_offsets[event + 1] = first + n
    return kept_offsets, rows[: kept_offsets[-1]].copy(), kept_mothers[: kept_offsets[-1]].copy()
