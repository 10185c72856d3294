"""Tops as users get them: from flat columns to awkward records, alike for predictions and truth."""

import awkward as ak
import numpy as np

from hepreco.physics.arrays import Array
from hepreco.physics.collections import VECTOR_OPTIONS, indices, masked
from hepreco.physics.table import FOUR_VECTOR, Table

INDICES = ("jets", "electron", "muon")
VECTORS = ("w", "neutrino", "analyser")
OPTIONAL = ("p_down", "jets_mass", "lepton_b_mass")


def vector_columns(name: str, vector: dict[str, Array], present: Array) -> dict[str, Array]:
    """One of `VECTORS` as the columns NAME_pt, NAME_eta, NAME_phi and NAME_mass, with NaN for a top that has none."""
    return {f"{name}_{field}": np.where(present, vector[field], np.nan).astype(np.float32) for field in FOUR_VECTOR}


def as_awkward(tops: Table) -> ak.Array:
    """Nests the columns of `VECTORS` and of the draws. What a top lacks becomes None, from an index of -1 or a NaN."""
    columns = dict(tops.columns)
    columns |= {name: indices(tops[name]) for name in INDICES if name in columns}
    columns |= {name: masked(tops[name], ~np.isnan(tops[name])) for name in OPTIONAL if name in columns}
    for name in VECTORS:
        if vector := _take_out(columns, name):
            columns[name] = _optional_vectors(vector)
    if draws := _take_out(columns, "draws"):
        offsets = np.arange(tops.n_rows + 1) * draws["pt"].shape[1]
        each = Table(offsets, {field: values.ravel() for field, values in draws.items()})
        analyser = _optional_vectors(_take_out(columns, "draws_analyser"))
        each = each.with_columns(charge=columns["charge"][each.event], analyser=analyser)
        columns["draws"] = each.to_awkward(**VECTOR_OPTIONS)
    return Table(tops.offsets, columns).to_awkward(**VECTOR_OPTIONS)


def _optional_vectors(vector: dict[str, Array]) -> ak.Array:
    """One flat list, with None where the pT is NaN."""
    flat = {field: values.ravel() for field, values in vector.items()}
    records = Table(np.array([0, len(flat["pt"])]), flat).to_awkward(**VECTOR_OPTIONS).layout.content
    return ak.Array(ak.contents.ByteMaskedArray(ak.index.Index8(~np.isnan(flat["pt"])), records, valid_when=True))


def _take_out(columns: dict[str, Array], name: str) -> dict[str, Array]:
    fields = [field for field in (*FOUR_VECTOR, "rapidity") if f"{name}_{field}" in columns]
    return {field: columns.pop(f"{name}_{field}") for field in fields}
