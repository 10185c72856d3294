"""The missing momentum, rebuilt from the identified objects and the track soft term as ATLAS's METMaker does.

The file's association map has one entry for each jet, in the jets' order, and a last one for all that lies outside
jets. Each lists the leptons and photons in it, and their shares of its clusters and tracks. A share's key has one bit
for each listed object that it belongs to. Transverse vectors are complex numbers here, in MeV.
"""

import awkward as ak
import numpy as np

from hepreco.errors import HeprecoError
from hepreco.io.columns import Entries
from hepreco.io.momenta import only_item
from hepreco.io.physlite import objects
from hepreco.io.physlite.xaod import Container, linked_rows
from hepreco.physics.arrays import Array, flat
from hepreco.physics.table import Table

ASSOCIATIONS = "METAssoc_AnalysisMET"
CORE = "MET_Core_AnalysisMET"

_MIN_LEPTON_PT, _MIN_PHOTON_PT = 10e3, 20e3
_MIN_JET_PT, _MIN_FORWARD_JET_PT = 20e3, 30e3  # METMaker's working point Tight
_FORWARD_ETA, _MAX_JET_ETA = 2.5, 4.5


def term(container: str, name: str, entries: Entries) -> Array:
    """One of the missing momenta that a container stores by name."""
    stored = Container(entries, container)
    is_wanted = stored.ragged("name") == name
    x, y = (flat(only_item(name, stored.ragged(part)[is_wanted])).astype(float) for part in ("mpx", "mpy"))
    return np.asarray(x + 1j * y)


def true_met(entries: Entries) -> Array:
    """Of the particles that do not interact."""
    return term("MET_Truth", "NonInt", entries)


def rebuilt_met(entries: Entries) -> Array:
    electrons, muons, photons = (entries.once(kind) for kind in (objects.electrons, objects.muons, objects.photons))
    is_photon = (photons["cutBased"] >= objects.LOOSE) & photons["electronVeto"]
    particles = {
        "AnalysisElectrons": (
            electrons,
            (electrons["cutBased"] >= objects.LOOSE) & (electrons["pt"] >= _MIN_LEPTON_PT),
        ),
        "AnalysisPhotons": (photons, is_photon & (photons["pt"] >= _MIN_PHOTON_PT)),
        "AnalysisMuons": (muons, muons["mediumId"] & (muons["pt"] >= _MIN_LEPTON_PT)),
    }
    visible = sum(_event_sums(table, _transverse(table) * used) for table, used in particles.values())

    stored = Container(entries, ASSOCIATIONS)
    associations, links = stored.table("isMisc", "jettrkpx", "jettrkpy"), stored.links("objectLinks")
    bits = {}
    for name, (table, used) in particles.items():
        is_used = np.append(used, False)[linked_rows(links, associations, name, table)]
        bits[name] = np.zeros(associations.n_rows, np.uint64)
        np.bitwise_or.at(bits[name], links.event, is_used.astype(np.uint64) << links.position.astype(np.uint64))
    showers = bits["AnalysisElectrons"] | bits["AnalysisPhotons"]  # a muon's energy loss stays in its jet
    clusters = stored.lists("calkey", "calpx", "calpy", "cale")
    clusters = clusters.where(clusters["calkey"] & showers[clusters.event] != 0)
    tracks = stored.lists("trkkey", "trkpx", "trkpy")
    is_taken = tracks["trkkey"] & (showers | bits["AnalysisMuons"])[tracks.event] != 0
    momenta = tracks["trkpx"] + 1j * tracks["trkpy"]

    in_jet = associations["isMisc"] == 0
    jet_tracks = associations["jettrkpx"] + 1j * associations["jettrkpy"]
    soft = np.where(jet_tracks != 0, jet_tracks - _event_sums(tracks, momenta * is_taken), 0)
    parts = np.where(in_jet, soft, _event_sums(tracks, momenta * ~is_taken))
    is_hard, hard = _hard_jets(entries, associations.count(in_jet), clusters.of_events(np.flatnonzero(in_jet)))
    parts[np.flatnonzero(in_jet)[is_hard]] = hard[is_hard]
    return np.asarray(term(CORE, "PVSoftTrkCore", entries) - visible - _event_sums(associations, parts))


def _hard_jets(entries: Entries, counts: Array, taken: Table) -> tuple[Array, Array]:
    """Which of the associated jets count at their calibrated scale, and their momenta less the clusters `taken`."""
    scale = "JetConstitScaleMomentum_"
    raw = Container(entries, "AnalysisJets").table(*(scale + part for part in ("pt", "eta", "phi", "m")))
    jets = entries.once(objects.jets).with_columns(**raw.columns)
    has_map = counts > 0  # an event without a primary vertex has none
    if np.any(counts[has_map] != jets.counts[has_map]):
        raise HeprecoError("the MET association map does not fit AnalysisJets, so MET cannot be rebuilt")
    jets = jets.where(has_map[jets.event])
    energy = np.hypot(jets[scale + "pt"] * np.cosh(jets[scale + "eta"]), jets[scale + "m"])
    overlap = taken.sum(taken["cale"])
    left = _transverse(jets, scale) - _event_sums(taken, taken["calpx"] + 1j * taken["calpy"])
    eta = np.abs(jets["eta"])
    is_hard = (jets["pt"] > np.where(eta < _FORWARD_ETA, _MIN_JET_PT, _MIN_FORWARD_JET_PT)) & (eta <= _MAX_JET_ETA)
    is_hard &= jets["jvt"] & ((overlap <= 0) | ((overlap < energy) & (np.abs(left) > _MIN_JET_PT)))
    return is_hard, (1 - overlap / energy) * _transverse(jets)


def _transverse(table: Table, prefix: str = "") -> Array:
    return np.asarray(table[prefix + "pt"] * np.exp(1j * table[prefix + "phi"].astype(float)))


def _event_sums(table: Table, vectors: Array) -> Array:
    return np.asarray(table.sum(vectors.real) + 1j * table.sum(vectors.imag))


def polar(vectors: Array, field: str) -> ak.Array:
    """`pt` in GeV, or `phi`."""
    return ak.Array((np.abs(vectors) / 1000 if field == "pt" else np.angle(vectors)).astype(np.float32))
