"""Reading collections out of NanoEvents, or any awkward array of that shape, without touching other branches."""

from collections.abc import Iterable
from functools import reduce
from typing import Any

import awkward as ak
import numpy as np
from coffea.nanoevents.methods import vector

from hepreco.errors import HeprecoError
from hepreco.physics.arrays import Array, flat, unpacked
from hepreco.physics.table import FOUR_VECTOR, Table

VECTOR_OPTIONS: dict[str, Any] = {"with_name": "PtEtaPhiMLorentzVector", "behavior": vector.behavior}
EVENT_ID = ("run", "luminosityBlock", "event")


def require(events: ak.Array, name: str, fields: Iterable[str]) -> ak.Array:
    """The collection `name`, which must have these fields."""
    collection = events[name] if name in events.fields else None
    stored = () if collection is None else collection.fields
    for field in fields:
        if field not in stored:
            raise HeprecoError(missing_branch(f"{name}_{field}"))
    return collection


def missing_branch(name: str) -> str:
    return f"the branch {name} is missing; if it has another name, give that in layout.branches"


def branch(events: ak.Array, name: str) -> ak.Array | None:
    """A branch by its name in the file, such as `HLT_IsoMu24`, or None if it is not there."""
    collection, _, field = name.partition("_")
    if name in events.fields:
        return events[name]
    return events[collection][field] if collection in events.fields and field in events[collection].fields else None


def has_branch(events: ak.Array, name: str) -> bool:
    """Whether `branch` would find it. Only the layout is looked at, so nothing is read."""
    collection, _, field = name.partition("_")
    layout = events.layout
    while not layout.is_record:
        layout = layout.content
    return bool(layout.has_field(name) or (layout.has_field(collection) and field in layout.content(collection).fields))


def four_vectors(collection: ak.Array, *extra: str) -> Table:
    """Masses are never negative, as rounding leaves them in NanoAOD, and 0 where none is stored."""
    has_mass = "mass" in collection.fields or hasattr(collection, "mass")
    table = Table.from_awkward(collection, (*(FOUR_VECTOR if has_mass else FOUR_VECTOR[:3]), *extra))
    return table.with_columns(mass=np.maximum(table["mass"], 0) if has_mass else np.zeros_like(table["pt"]))


def masked(values: Array, valid: Array) -> ak.Array:
    return ak.Array(ak.contents.ByteMaskedArray(ak.index.Index8(valid), ak.contents.NumpyArray(values), True))


def indices(index: Array) -> ak.Array:
    """With None for -1, which would select the last object. Each row of a matrix becomes a list."""
    values = masked(index.ravel(), index.ravel() >= 0)
    return values if index.ndim == 1 else Table(np.arange(len(index) + 1) * index.shape[1], {}).ragged(values)


def no_objects(n_events: int) -> ak.Array:
    columns = {name: np.zeros(0, np.float32) for name in FOUR_VECTOR}
    return Table(np.zeros(n_events + 1, np.int64), columns).to_awkward(**VECTOR_OPTIONS)


def without_none(lists: ak.Array) -> ak.Array:
    """Missing lists become empty, and missing objects, as masks and padding leave them, are dropped."""
    if lists.layout.is_option:
        lists = ak.fill_none(lists, [], axis=0)
    return ak.drop_none(lists, axis=1) if has_none(lists) else lists


def has_none(lists: ak.Array) -> bool:
    """Whether the lists' items are of a type that can be missing."""
    layout = lists.layout  # its type would take far longer, with NanoAOD's many fields
    while layout.is_option or layout.is_indexed:
        layout = layout.content
    return bool(not layout.is_numpy and layout.content.is_option)


def subset(collection: ak.Array, keep: Array, **columns: Array) -> ak.Array:
    """`collection[keep]` for a flat `keep`, with further fields that have one value for each object that is kept.

    Built from layouts, because `ak.with_field` would read every branch of a lazy collection from the file.
    """
    offsets, rows, records = unpacked(collection)
    rows = np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
    kept = Table(offsets, {}).where(keep)
    contents = fields_at(records, rows[keep].astype(np.int64, copy=False))
    contents |= {name: ak.contents.NumpyArray(column) for name, column in columns.items()}
    chosen = ak.contents.RecordArray(
        list(contents.values()), list(contents), kept.n_rows, parameters=records.parameters
    )
    layout = ak.contents.ListOffsetArray(
        ak.index.Index64(kept.offsets), chosen, parameters=collection.layout.parameters
    )
    return ak.Array(layout, behavior=collection.behavior, attrs=collection.attrs)


def fields_at(records: ak.contents.RecordArray, rows: Array) -> dict[str, ak.contents.Content]:
    """Each field at these rows, unread. Fields that were picked together before share their new index too."""
    index, composed = ak.index.Index64(rows), dict[int, ak.index.Index]()

    def picked(content: ak.contents.Content) -> ak.contents.Content:
        if not isinstance(content, ak.contents.IndexedArray):
            return ak.contents.IndexedArray.simplified(index, content)
        if id(content.index) not in composed:
            composed[id(content.index)] = ak.index.Index64(np.asarray(content.index.data, np.int64)[rows])
        return content.copy(index=composed[id(content.index)])

    return dict(zip(records.fields, map(picked, records.contents), strict=True))


def with_jet_fields(events: ak.Array, **columns: Array) -> ak.Array:
    """The events with fields of `Jet` added or replaced, given flat."""
    every = np.ones(len(next(iter(columns.values()))), bool)
    return with_collections(events, Jet=subset(events["Jet"], every, **columns))


def with_collections(events: ak.Array, **collections: ak.Array) -> ak.Array:
    """`ak.with_field`, in a fraction of its time where the events are a plain record."""
    layout = events.layout
    if not layout.is_record:
        return reduce(lambda done, name: ak.with_field(done, collections[name], name), collections, events)
    contents = {name: layout.content(name) for name in layout.fields} | {k: v.layout for k, v in collections.items()}
    replaced = layout.copy(contents=list(contents.values()), fields=list(contents))
    return ak.Array(replaced, behavior=events.behavior, attrs=events.attrs)


def without_collections(events: ak.Array, names: Iterable[str]) -> ak.Array:
    return events[[name for name in events.fields if name not in set(names)]]


def finite_events(table: Table, fields: Iterable[str] = FOUR_VECTOR) -> Array:
    """One flag an event: none of its rows holds a NaN or an infinity."""
    finite = np.ones(table.n_events, bool)
    for field in fields:
        if not np.isfinite(table[field]).all():
            finite[table.event[np.nonzero(~np.isfinite(table[field]))[0]]] = False
    return finite


def event_weights(events: ak.Array) -> Array:
    return flat(events["genWeight"]).astype(float) if "genWeight" in events.fields else np.ones(len(events))


def event_ids(events: ak.Array) -> list[Array]:
    """Those of the run, luminosity block and event numbers that are stored."""
    return [flat(events[name]) for name in EVENT_ID if name in events.fields]
