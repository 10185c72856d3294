"""Friend trees: the models' outputs, entry by entry beside each input file."""

from collections.abc import Iterable
from pathlib import Path

import awkward as ak
import numpy as np
import uproot

from hepreco.atomic import replacing
from hepreco.physics.arrays import Array
from hepreco.physics.collections import EVENT_ID

_JET_INDICES = ("jet_b", "jet_q1", "jet_q2")
_INDICES = (*_JET_INDICES, "electron", "muon")


def entries(events: ak.Array, outputs: dict[str, ak.Array], passed: Array) -> ak.Array:
    """Plain numbers, with NaN for a score that is missing, and -1 for an index, as in NanoAOD."""
    branches = {name: events[name] for name in EVENT_ID if name in events.fields} | {"selected": passed}
    branches |= {name: plain_fields(output) for name, output in outputs.items()}
    return ak.Array(ak.to_packed(ak.zip(branches, depth_limit=1)).layout)


def plain_fields(output: ak.Array) -> ak.Array:
    """A model's output with only numbers for fields, as a TTree can hold it."""
    fields = {}
    for field in output.fields:
        if field == "jets":
            fields |= {name: output[field][:, :, slot] for slot, name in enumerate(_JET_INDICES)}
        else:
            fields |= {f"{field}_{part}": output[field][part] for part in output[field].fields} or {
                field: output[field]
            }
    return ak.zip({field: _plain(values, field in _INDICES) for field, values in fields.items()})


def _plain(values: ak.Array, is_index: bool) -> ak.Array:
    return ak.values_astype(ak.fill_none(values, -1 if is_index else np.nan), np.int32 if is_index else np.float32)


def save_part(friend: ak.Array, folder: Path, chunk: int) -> None:
    with replacing(folder / f"{chunk}.parquet") as scratch:
        ak.to_parquet(friend, scratch)


def has_parts(folder: Path, chunks: Iterable[int]) -> bool:
    return all((folder / f"{chunk}.parquet").exists() for chunk in chunks)


def join_parts(folder: Path, chunks: Iterable[int], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w+b") as handle, uproot.recreate(handle) as file:
        for chunk in chunks:
            part = ak.from_parquet(folder / f"{chunk}.parquet")
            if "Friends" not in file:
                file.mktree("Friends", {name: part[name].type.content for name in part.fields})
            if len(part):
                file["Friends"].extend({name: part[name] for name in part.fields})
