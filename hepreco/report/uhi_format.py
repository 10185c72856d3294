"""Histograms as JSON-ready records in the UHI format (https://uhi.readthedocs.io), which other libraries read too.

hist does this itself from version 2.9, but analysts who have coffea 2025.7 have an earlier one.
"""

from typing import Any

import hist
import numpy as np

from hepreco.report.distribution import Histogram

_STORAGES = {"weighted": hist.storage.Weight, "double": hist.storage.Double, "int": hist.storage.Int64}
_CATEGORIES = {"category_str": hist.axis.StrCategory, "category_int": hist.axis.IntCategory}
_WRITER = "boost-histogram"  # whose extensions to the format mark integer and growing axes


def to_uhi(histogram: Histogram) -> dict[str, Any]:
    """The record of a histogram of counts or of weights."""
    kind = {storage: name for name, storage in _STORAGES.items()}[histogram.storage_type]
    storage = {"type": kind, "values": histogram.values(flow=True).tolist()}
    if kind == "weighted":
        storage["variances"] = np.asarray(histogram.variances(flow=True)).tolist()
    return axes_to_uhi(histogram) | {"storage": storage}


def axes_to_uhi(histogram: Histogram) -> dict[str, Any]:
    """Its record without the storage."""
    return {"uhi_schema": 1, "axes": [_axis_record(axis) for axis in histogram.axes]}


def from_uhi(record: dict[str, Any]) -> Histogram:
    """The histogram that `to_uhi`, or hist itself, wrote."""
    storage = record["storage"]
    histogram: Histogram = hist.Hist(*map(_axis, record["axes"]), storage=_STORAGES[storage["type"]]())
    view: Any = histogram.view(flow=True)
    if storage["type"] == "weighted":
        view["value"], view["variance"] = (np.reshape(storage[key], view.shape) for key in ("values", "variances"))
    else:
        view[...] = np.reshape(storage["values"], view.shape)
    return histogram


def _axis_record(axis: Any) -> dict[str, Any]:
    traits = axis.traits
    extensions: dict[str, Any] = {"growth": True} if traits.growth else {}
    ends = {"underflow": traits.underflow, "overflow": traits.overflow, "circular": traits.circular}
    record: dict[str, Any]
    if isinstance(axis, hist.axis.Boolean):
        record = {"type": "boolean"}
    elif isinstance(axis, hist.axis.StrCategory | hist.axis.IntCategory):
        kind = "category_str" if isinstance(axis, hist.axis.StrCategory) else "category_int"
        record = {"type": kind, "categories": list(axis), "flow": traits.overflow}
    elif isinstance(axis, hist.axis.Integer):
        record = {
            "type": "regular",
            "lower": int(axis.edges[0]),
            "upper": int(axis.edges[-1]),
            "bins": axis.size,
        } | ends
        extensions |= {"orig_type": "Integer"}
    elif isinstance(axis, hist.axis.Regular) and axis.transform is None:
        record = {
            "type": "regular",
            "lower": float(axis.edges[0]),
            "upper": float(axis.edges[-1]),
            "bins": axis.size,
        } | ends
    else:
        record = {"type": "variable", "edges": axis.edges.tolist()} | ends
    metadata = {"name": axis.name, "label": axis.__dict__.get("label", "")}  # the property would give the name for ""
    return record | {"metadata": metadata, "writer_info": {_WRITER: extensions}}


def _axis(record: dict[str, Any]) -> Any:
    kind, metadata = record["type"], record.get("metadata", {})
    names = {key: metadata.get(key, "") for key in ("name", "label")}
    if kind == "boolean":
        return hist.axis.Boolean(**names)
    extensions = record.get("writer_info", {}).get(_WRITER, {})
    options = names | {"growth": extensions.get("growth", False)}
    if kind in _CATEGORIES:
        return _CATEGORIES[kind](record["categories"], overflow=record["flow"], **options)
    options |= {key: record[key] for key in ("underflow", "overflow", "circular")}
    if kind == "variable":
        return hist.axis.Variable(record["edges"], **options)
    if extensions.get("orig_type") == "Integer":
        return hist.axis.Integer(record["lower"], record["upper"], **options)
    return hist.axis.Regular(record["bins"], record["lower"], record["upper"], **options)
