"""From the values of formulas to awkward arrays with coffea's behaviours, without reading a field before its use."""

from contextlib import suppress
from functools import partial
from typing import Any

import awkward as ak
import numpy as np
from coffea.nanoevents.methods import nanoaod, vector

from hepreco.errors import HeprecoError
from hepreco.physics.arrays import Array
from hepreco.physics.collections import fields_at
from hepreco.physics.formulas.objects import Lists, Source, Things, Vectors
from hepreco.physics.formulas.values import Column, Kind, Value
from hepreco.physics.table import FOUR_VECTOR

_OWN_FIELDS = (*FOUR_VECTOR, "index", "btag")  # which the selection gives its objects
_OTHER_COORDINATES = {"x", "y", "z", "t", "rho", "tau", "theta", "px", "py", "pz", "energy"}  # a vector has one set
_PLAIN = ("PtEtaPhiMLorentzVector", "PtEtaPhiMCandidate")
_NANOAOD = ("Jet", "FatJet", "Electron", "Muon", "Tau", "Photon")
_FOUR_VECTORS = ("LorentzVector", "Candidate", "GenParticle", *_PLAIN, *_NANOAOD)


def _transverse(function: np.ufunc, a: ak.Array, b: ak.Array) -> ak.Array:
    return ak.zip({"x": function(a.x, b.x), "y": function(a.y, b.y)}, with_name="TwoVector", behavior=a.behavior)


def _behaviours() -> dict[Any, Any]:
    """coffea's, and the sums that it leaves out: of vectors with and without a charge, and of one with MET."""
    sums: dict[Any, Any] = {}
    for function, method in ((np.add, vector.LorentzVector.add), (np.subtract, vector.LorentzVector.subtract)):
        for name in _FOUR_VECTORS:
            sums |= {(function, name, other): method for other in _FOUR_VECTORS}
            sums[function, name, "MissingET"] = sums[function, "MissingET", name] = partial(_transverse, function)
    return sums | dict(nanoaod.behavior)


_BEHAVIOURS = _behaviours()


def as_awkward(value: Value, events: ak.Array) -> ak.Array:
    """With None where it is missing."""
    layout = _items(value)
    for rows in list(value.rows.owners())[:-1]:
        layout = ak.contents.ListOffsetArray(ak.index.Index64(rows.table.offsets), layout)
    return ak.Array(layout, behavior={**_BEHAVIOURS, **(events.behavior or {})}, attrs=events.attrs)


def _items(value: Value) -> ak.contents.Content:
    index = np.arange(len(value.state))
    if isinstance(value, Column):
        layout = ak.to_layout(value.data.tolist() if value.kind is Kind.TEXT else np.ascontiguousarray(value.data))
    elif isinstance(value, Lists):
        layout, index = value.lists.layout, value.index
    else:
        assert isinstance(value, Things)
        layout, index = _records(value.source), index if value.index is None else value.index
    if value.about or value.state.any():
        return ak.contents.IndexedOptionArray.simplified(ak.index.Index64(np.where(value.known, index, -1)), layout)
    return layout if isinstance(value, Column) else ak.contents.IndexedArray.simplified(ak.index.Index64(index), layout)


def _records(source: Source) -> ak.contents.RecordArray:
    if isinstance(source.origin, ak.contents.RecordArray):
        contents, name = {f: source.origin.content(f) for f in source.fields}, source.origin.parameter("__record__")
    elif isinstance(source, Vectors):
        contents, name = {f: _items(source[f]) for f in FOUR_VECTOR if f in source.fields}, None
    elif len(source.origin) == 1:
        part, hidden = _items(source.origin[0]), set(source.origin[0].source.fields) - set(source.fields)
        fields = {f: part[f] for f in part.fields} if part.is_option else fields_at(part.content, part.index.data)
        contents, name = {f: fields[f] for f in fields if f not in hidden}, part.content.parameter("__record__")
        for field in set(_OWN_FIELDS) & set(source.fields):
            with suppress(HeprecoError):  # jets without b-tags
                contents[field] = _items(source[field])
    else:
        parts = [_records(part.source) for part in source.origin]
        shared = [field for field in source.fields if all(field in part.fields for part in parts)]
        contents, name = {field: _when_used(source, field, parts) for field in sorted(shared)}, None
    if not contents:
        raise HeprecoError(f"{source.name} has no fields")
    name = _behaviour(name, list(contents))
    if name in _PLAIN and source.branches in _NANOAOD:
        # As in NanoEvents, where these are candidates, and a jet or photon has a charge of 0.
        uncharged = ak.contents.NumpyArray(np.zeros(contents["pt"].length, np.float32))
        is_neutral = source.branches in ("Jet", "FatJet", "Photon")
        contents = {"charge": uncharged} | contents if is_neutral else contents
        name = source.branches if "charge" in contents else name
    return ak.contents.RecordArray(list(contents.values()), list(contents), parameters={"__record__": name})


def _behaviour(name: str | None, fields: list[str]) -> str | None:
    """The one that the records have, or the kind of vector that their fields make."""
    if name not in (None, "PtEtaPhiMLorentzVector"):
        return name
    if _OTHER_COORDINATES & set(fields):
        return None
    if set(FOUR_VECTOR) <= set(fields):
        return "PtEtaPhiMCandidate" if "charge" in fields else "PtEtaPhiMLorentzVector"
    return "MissingET" if {"pt", "phi"} <= set(fields) and "eta" not in fields else None


def _when_used(source: Source, field: str, parts: list[ak.contents.RecordArray]) -> ak.contents.Content:
    """A field of joined collections, as a virtual array."""

    def read() -> Array:
        column = source[field]
        assert isinstance(column, Column)
        return column.data.astype(dtype)

    dtype = np.result_type(*(_innermost(part.content(field)).dtype for part in parts))
    length = sum(len(part.rows) for part in source.origin)
    form = ak.forms.NumpyForm(dtype.name, form_key="field")
    virtual = ak.from_buffers(form, length, {"field-data": read}, highlevel=False)
    # Behind an index, which is all that a selection of objects then touches.
    return ak.contents.IndexedArray(ak.index.Index64(np.arange(length)), virtual)


def _innermost(layout: Any) -> Any:
    return layout if layout.is_numpy else _innermost(layout.content)
