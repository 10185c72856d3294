"""ATLAS's identification and b-tags, as the NanoAOD fields that the selection reads."""

from typing import NamedTuple

import awkward as ak
import numpy as np

from hepreco.io.columns import Entries
from hepreco.io.physlite.xaod import Container, first_linked_row
from hepreco.physics.arrays import Array
from hepreco.physics.kinematics import nearest
from hepreco.physics.table import Table

BTAGGING = "BTagging_AntiKt4EMPFlow"
LOOSE = 2  # of `cutBased`: the level that the selection asks for by default


class Tagger(NamedTuple):
    charm_fraction: float
    tau_fraction: float
    threshold: float
    """Of the working point that tags 77% of b jets."""


TAGGERS = {"GN2v01": Tagger(0.2, 0.01, 0.844), "DL1dv01": Tagger(0.018, 0, 2.456)}  # the better first

_ELECTRON_LEVELS = ("LHVeryLoose", "LHLooseBL", "LHMedium", "LHTight")
_BAD_ELECTRON_CLUSTER, _BAD_PHOTON_CLUSTER = 1446, 34214  # bits of the object quality, OQ
_MUON_QUALITIES = {"tightId": 0, "mediumId": 1, "looseId": 2}
_MUON_QUALITY_BITS, _MUON_TRACK_BIT = 3, 8


def jets(entries: Entries) -> Table:
    """`jetId` is 2 for a jet that passes the pile-up tagger and, where it is stored, the jet cleaning."""
    stored = Container(entries, "AnalysisJets")
    table = stored.table("pt", "eta", "phi")
    from_primary_vertex = _flag(stored, "NNJvtPass", table)
    is_clean = _flag(stored, "DFCommonJets_jetClean_LooseBad", table)
    return table.with_columns(jvt=from_primary_vertex, jetId=2 * (from_primary_vertex & is_clean).astype(np.int32))


def electrons(entries: Entries) -> Table:
    """`cutBased` counts the likelihood's levels for electrons that pass the isolation Loose_VarRad."""
    stored = Container(entries, "AnalysisElectrons")
    track_cone = "ptvarcone30_Nonprompt_All_MaxWeightTTVALooseCone_pt1000"
    flags = [f"DFCommonElectrons{level}" for level in _ELECTRON_LEVELS]
    table = stored.table("pt", "eta", "phi", "OQ", "topoetcone20", track_cone, *flags)
    level = np.max([number * (table[flag] != 0) for number, flag in enumerate(flags, start=1)], axis=0)
    is_isolated = (table[track_cone] < 0.15 * table["pt"]) & (table["topoetcone20"] < 0.2 * table["pt"])
    is_sound = table["OQ"].astype(np.int64) & _BAD_ELECTRON_CLUSTER == 0
    return table.with_columns(cutBased=(level * (is_isolated & is_sound)).astype(np.int32))


def muons(entries: Entries) -> Table:
    """`isPFcand` is the quality Medium, and `pfRelIso04_all` ATLAS's particle-flow isolation."""
    track_cone = "ptvarcone30_Nonprompt_All_MaxWeightTTVA_pt500"
    table = Container(entries, "AnalysisMuons").table("pt", "eta", "phi", "quality", track_cone, "neflowisol20")
    bits = table["quality"].astype(np.int64)
    passes = {
        name: (bits & _MUON_QUALITY_BITS <= worst) & (bits & _MUON_TRACK_BIT != 0)
        for name, worst in _MUON_QUALITIES.items()
    }
    isolation = (table[track_cone] + 0.4 * table["neflowisol20"]) / table["pt"]
    return table.with_columns(**passes, isPFcand=passes["mediumId"], pfRelIso04_all=isolation)


def photons(entries: Entries) -> Table:
    """`cutBased` is 1 for Loose and 3 for Tight, with the cleaning and the isolation FixedCutLoose."""
    loose, tight, cleaning = (f"DFCommonPhotons{flag}" for flag in ("IsEMLoose", "IsEMTight", "Cleaning"))
    stored = Container(entries, "AnalysisPhotons")
    table = stored.table("pt", "eta", "phi", "OQ", "topoetcone20", "ptcone20", loose, tight, cleaning)
    is_isolated = (table["topoetcone20"] < 0.065 * table["pt"]) & (table["ptcone20"] < 0.05 * table["pt"])
    is_sound = (table["OQ"].astype(np.int64) & _BAD_PHOTON_CLUSTER == 0) & (table[cleaning] != 0)
    level = np.select([table[tight] != 0, table[loose] != 0], [3, 1]) * (is_isolated & is_sound)
    candidates = entries.once(electrons)
    distance = nearest(table, candidates.where(candidates["cutBased"] >= LOOSE))[1]
    return table.with_columns(cutBased=level.astype(np.int32), electronVeto=distance >= 0.4)


def _flag(container: Container, variable: str, table: Table) -> Array:
    return container[variable] != 0 if variable in container.stored else np.ones(table.n_rows, bool)


def _btagging_rows(entries: Entries) -> Array:
    tags = Container(entries, BTAGGING)
    targets = tags.table(next(name for name in tags.stored if name.endswith("_pb")))
    links = Container(entries, "AnalysisJets").links("btaggingLink")
    return first_linked_row(links, entries.once(jets), BTAGGING, targets)


def tagger_output(variable: str, entries: Entries) -> ak.Array:
    """For each jet, through its link, as the b-tags are in another order; NaN without a link."""
    values = np.append(Container(entries, BTAGGING)[variable], np.float32(np.nan))
    return entries.once(jets).ragged(values[entries.once(_btagging_rows)])


def discriminant(tagger: Tagger, pb: ak.Array, pc: ak.Array, pu: ak.Array, ptau: ak.Array = 0) -> ak.Array:
    charm, tau = tagger.charm_fraction, tagger.tau_fraction
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log(pb / (charm * pc + tau * ptau + (1 - charm - tau) * pu))
