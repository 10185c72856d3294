"""Applying a function of events to those of coffea's dask mode, which hold no numbers until they are computed."""

from collections.abc import Callable
from functools import partial
from typing import Any

import awkward as ak

from hepreco.physics.collections import branch, has_branch


def is_dask(events: Any) -> bool:
    return hasattr(events, "map_partitions")


def mapped(function: Callable[[ak.Array], ak.Array], events: Any, branches: set[str]) -> Any:
    """The function's result as a dask array. `branches` are all that it may read."""
    return events.map_partitions(partial(_on_partition, function, branches), label="hepreco")


def _on_partition(function: Callable[[ak.Array], ak.Array], branches: set[str], events: ak.Array) -> ak.Array:
    if ak.backend(events) != "typetracer":
        return function(events)
    # Dask first passes a stand-in, to learn which branches to read and what type the result has.
    for name in branches:
        if has_branch(events, name):
            ak.typetracer.touch_data(branch(events, name))
    empty = function(ak.Array(events.layout.form.length_zero_array(), behavior=events.behavior))
    return ak.Array(empty.layout.to_typetracer(forget_length=True), behavior=empty.behavior)
