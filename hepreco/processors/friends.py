"""Friend trees: the models' outputs, entry by entry beside each input file."""

from collections.abc import Iterable
from pathlib import Path

import awkward as ak
import uproot

from hepreco.atomic import replacing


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
