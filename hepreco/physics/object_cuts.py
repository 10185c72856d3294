"""The cuts on each kind of object: acceptance, and identification where the file stores it."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat

from hepreco.physics import cms
from hepreco.physics.arrays import Array
from hepreco.physics.cms import IsStored, Year
from hepreco.physics.formulas import FormulaOrFunction
from hepreco.physics.table import Table
from hepreco.settings import Settings


class Cuts(Settings):
    ID_FIELDS: ClassVar[tuple[str, ...]] = ()
    """All that the identification may read."""
    min_pt: NonNegativeFloat = 10
    max_eta: PositiveFloat = 2.5
    identify: bool = True
    cut: FormulaOrFunction | None = None
    """A further condition on each stored object."""

    def id_fields(self, is_stored: IsStored, year: Year | None) -> tuple[str, ...]:
        """The fields that the identification should have in such a file."""
        return self.ID_FIELDS

    def in_acceptance(self, objects: Table) -> Array:
        inside: Array = (objects["pt"] >= self.min_pt) & (np.abs(objects["eta"]) <= self.max_eta)
        return inside

    def identified(self, objects: Table, year: Year | None) -> Array:
        passes = np.ones(objects.n_rows, bool)
        if self.identify:
            for condition in self._identification(objects.columns, year):
                passes &= condition
        return passes

    def _identification(self, stored: Mapping[str, Array], year: Year | None) -> list[Array]:
        return []


class JetCuts(Cuts):
    ID_FIELDS = cms.JET_ID_FIELDS
    min_pt: NonNegativeFloat = 25
    id_bits: NonNegativeInt = 2

    def id_fields(self, is_stored: IsStored, year: Year | None) -> tuple[str, ...]:
        return cms.jet_id_fields(is_stored, year)

    def _identification(self, stored: Mapping[str, Array], year: Year | None) -> list[Array]:
        bits = cms.jet_id(stored, year)
        return [] if bits is None else [bits & self.id_bits == self.id_bits]


class ElectronCuts(Cuts):
    ID_FIELDS = ("cutBased",)
    min_id: NonNegativeInt = 2

    def _identification(self, stored: Mapping[str, Array], year: Year | None) -> list[Array]:
        return [stored["cutBased"] >= self.min_id] if "cutBased" in stored else []


class MuonCuts(Cuts):
    ID_FIELDS = ("isPFcand", "isGlobal", "isTracker", "pfRelIso04_all")
    max_isolation: PositiveFloat = 0.25

    def _identification(self, stored: Mapping[str, Array], year: Year | None) -> list[Array]:
        cuts = [stored["isPFcand"] != 0] if "isPFcand" in stored else []
        if "isGlobal" in stored and "isTracker" in stored:
            cuts.append((stored["isGlobal"] != 0) | (stored["isTracker"] != 0))
        if "pfRelIso04_all" in stored:
            cuts.append(stored["pfRelIso04_all"] < self.max_isolation)
        return cuts


class PhotonCuts(Cuts):
    ID_FIELDS = ("electronVeto", "cutBased", "cutBasedBitmap")
    min_pt: NonNegativeFloat = 20
    min_id: NonNegativeInt = 2

    def id_fields(self, is_stored: IsStored, year: Year | None) -> tuple[str, ...]:
        is_bitmap = is_stored("Photon_cutBasedBitmap") and not is_stored("Photon_cutBased")
        return "electronVeto", "cutBasedBitmap" if is_bitmap else "cutBased"

    def _identification(self, stored: Mapping[str, Array], year: Year | None) -> list[Array]:
        cuts = [stored["electronVeto"] != 0] if "electronVeto" in stored else []
        if "cutBased" in stored:
            cuts.append(stored["cutBased"] >= self.min_id)
        elif "cutBasedBitmap" in stored and self.min_id:
            cuts.append(stored["cutBasedBitmap"].astype(int) & (1 << self.min_id - 1) != 0)
        return cuts


class OtherCuts(Cuts):
    """For any further collection, such as FatJet or Tau, whose identification the analyst writes as its `cut`."""

    source: str
    """The collection's name in the file."""
    overlap_dr: NonNegativeFloat = 0
    """An object this near to a selected lepton or photon is removed."""
