"""One generator record out of PHYSLITE's separate lists of tops, b quarks, and bosons with their decays."""

import numpy as np

from hepreco.io.columns import Entries
from hepreco.io.momenta import eta_of
from hepreco.io.physlite.xaod import Container, first_linked_row
from hepreco.physics.arrays import Array
from hepreco.physics.table import Table

TOPS, BOTTOMS, DECAYS = PARTS = ("TruthTop", "TruthBottom", "TruthBosonsWithDecayParticles")
FIELDS = ("pt", "eta", "phi", "mass", "pdgId", "status", "genPartIdxMother")
_VERTICES, _BOSONS = "TruthBosonsWithDecayVertices", "TruthBoson"


def record(entries: Entries) -> Table:
    """In each event the tops, then the b quarks, then the bosons and their decay products. In GeV."""
    tables = {name: Container(entries, name).table("pdgId", "status", "px", "py", "pz", "m") for name in PARTS}
    start = np.zeros(len(entries), np.int64)
    places = {}  # of each row in the event's record, and -1 for row -1
    for name, table in tables.items():
        places[name] = np.append(start[table.event] + table.position, -1)
        start = start + table.counts

    def parent(container: str, children: Table, among: str) -> Array:
        if children.n_rows == 0:
            return np.zeros(0, np.int64)
        links = Container(entries, container).links("parentLinks")
        return np.asarray(places[among][first_linked_row(links, children, among, tables[among])])

    mothers = {
        TOPS: parent(TOPS, tables[TOPS], TOPS),
        BOTTOMS: np.maximum(parent(BOTTOMS, tables[BOTTOMS], TOPS), parent(BOTTOMS, tables[BOTTOMS], BOTTOMS)),
        DECAYS: np.zeros(0, np.int64),
    }
    if tables[DECAYS].n_rows:
        # The decay chains start at the bosons. Only a boson's twin in TruthBoson knows the top that it came from.
        bosons = Container(entries, _BOSONS).table("pdgId", "px", "py", "pz")
        top = np.append(parent(_BOSONS, bosons, TOPS), -1)[_twins(tables[DECAYS], bosons)]
        mothers[DECAYS] = np.maximum(places[DECAYS][_decayed_from(entries, tables[DECAYS])], top)
    return Table.joined([_in_nanoaod_terms(table, mothers[name]) for name, table in tables.items()])


def _decayed_from(entries: Entries, particles: Table) -> Array:
    """The row of the particle that enters each one's production vertex, or -1."""
    stored = Container(entries, _VERTICES)
    vertices = stored.table("x")
    incoming = first_linked_row(stored.links("incomingParticleLinks"), vertices, DECAYS, particles)
    vertex = first_linked_row(Container(entries, DECAYS).links("prodVtxLink"), particles, _VERTICES, vertices)
    return np.asarray(np.append(incoming, -1)[vertex])


def _twins(particles: Table, others: Table) -> Array:
    """The first row of `others` that is the same particle, or -1. Releases differ in how they number particles."""
    candidates = others.with_columns(row=np.arange(others.n_rows)).of_events(particles.event)
    same = [candidates[name] == particles[name][candidates.event] for name in ("pdgId", "px", "py", "pz")]
    found = candidates.where(np.all(same, axis=0))
    return np.where(found.counts > 0, np.append(found["row"], -1)[found.offsets[:-1]], -1)


def _in_nanoaod_terms(table: Table, mothers: Array) -> Table:
    px, py, pz, mass = (table[name].astype(np.float32) / 1000 for name in ("px", "py", "pz", "m"))
    columns = {"pt": np.hypot(px, py), "eta": eta_of(px, py, pz), "phi": np.arctan2(py, px), "mass": mass}
    numbers = {"pdgId": table["pdgId"], "status": table["status"], "genPartIdxMother": mothers}
    return Table(table.offsets, columns | {name: values.astype(np.int32) for name, values in numbers.items()})
