"""What a perfect detector would see: jets, prompt leptons and photons, and the neutrinos' sum."""

from dataclasses import dataclass

import awkward as ak
import fastjet
import numpy as np

from hepreco.generate.record import gen_particles, particles_at
from hepreco.physics.arrays import Array
from hepreco.physics.kinematics import cylindrical, nearest
from hepreco.physics.table import Table

JET_RADIUS = 0.4
MAX_ETA = 5.0
CLUSTERED_MIN_PT = 8.0  # well below the stored jets, which a detector can smear upwards
STORED_MIN_PT = 15.0


@dataclass(frozen=True)
class Collisions:
    """Collections under their NanoAOD names, and the missing momentum as px + i py."""

    collections: dict[str, Table]
    met: Array


def particle_level(record: Table) -> Collisions:
    final = record["status"] > 0
    invisible = record["invisible"]
    gen = gen_particles(record)
    jets = _cluster(record, final & ~invisible)
    collections = {
        "GenPart": gen,
        "Jet": jets.with_columns(hadronFlavour=_hadron_flavour(jets, record)),
        "Electron": _prompt(gen, 11),
        "Muon": _prompt(gen, 13),
        "Photon": _prompt(gen, 22),
    }
    return Collisions(collections, record.sum(record["px"] * invisible) + 1j * record.sum(record["py"] * invisible))


def _prompt(gen: Table, pdg: int) -> Table:
    chosen = gen.where((gen["status"] == 1) & (np.abs(gen["pdgId"]) == pdg))
    columns = {name: chosen[name] for name in ("pt", "eta", "phi")}
    # NanoAOD's photons have neither, and coffea warns if they do.
    return Table(
        chosen.offsets, columns | ({} if pdg == 22 else {"mass": chosen["mass"], "charge": -np.sign(chosen["pdgId"])})
    )


def _cluster(record: Table, visible: Array) -> Table:
    momenta = Table(record.offsets, {"px": record["px"], "py": record["py"], "pz": record["pz"], "E": record["e"]})
    inside = record["pz"] ** 2 < np.sinh(MAX_ETA) ** 2 * (record["px"] ** 2 + record["py"] ** 2)
    definition = fastjet.JetDefinition(fastjet.antikt_algorithm, JET_RADIUS)
    sequence = fastjet.ClusterSequence(momenta.where(visible & inside).to_awkward(), definition)
    found = ak.without_parameters(sequence.inclusive_jets(CLUSTERED_MIN_PT))
    jets = Table.from_awkward(found, momenta.columns)
    return Table(jets.offsets, cylindrical(*jets.columns.values()))


def _hadron_flavour(jets: Table, record: Table) -> Array:
    """5 or 4 for the jet that is nearest to a b or c hadron above 5 GeV, within its radius; else 0."""
    code = np.abs(record["id"])
    decayed_hadrons = np.flatnonzero((record["status"] <= -81) & (code > 400))
    heaviest = np.maximum(code[decayed_hadrons] // 100 % 10, code[decayed_hadrons] // 1000 % 10)
    flavour = np.zeros(jets.n_rows, np.int32)
    for quark in (4, 5):
        hadrons = particles_at(record, decayed_hadrons[heaviest == quark])
        jet, distance = nearest(hadrons, jets)
        flavour[jet[(distance < JET_RADIUS) & (hadrons["pt"] > 5)]] = quark
    return flavour
