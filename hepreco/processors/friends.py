"""Friend trees: the models' outputs, entry by entry beside each input file."""

from collections.abc import Iterable
from pathlib import Path

import awkward as ak
import numpy as np
import uproot

from hepreco.atomic import replacing
from hepreco.physics.collections import EVENT_ID
from hepreco.physics.table import Array


def entries(events: ak.Array, outputs: dict[str, ak.Array], passed: Array) -> ak.Array:
    """Plain numbers, with NaN for the scores of a jet that has none."""
    branches = {name: events[name] for name in EVENT_ID if name in events.fields} | {"selected": passed}
    for name, output in outputs.items():
        branches[name] = ak.zip(
            {f: ak.values_astype(ak.fill_none(output[f], np.nan), np.float32) for f in output.fields}
        )
    return ak.Array(ak.to_packed(ak.zip(branches, depth_limit=1)).layout)


def save_part(friend: ak.Array, folder: Path, chunk: int) -> None:
    with replacing(folder / f"{chunk}.parquet") as scratch:
        ak.to_parquet(friend, scratch)


def join_parts(folder: Path, chunks: Iterable[int], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w+b") as handle, uproot.recreate(handle) as file:
        for chunk in chunks:
            part = ak.from_parquet(folder / f"{chunk}.parquet")
            if "Friends" not in file:
                file.mktree("Friends", {name: part[name].type.content for name in part.fields})
            if len(part):
                file["Friends"].extend({name: part[name] for name in part.fields})
