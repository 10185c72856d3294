"""Outputs with an entry for each event. Each chunk's part waits in the checkpoint, to be joined into a ROOT file."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import awkward as ak
import uproot

from hepreco.atomic import replacing
from hepreco.paths import slug


class Parts:
    """Those of one output, such as the friend trees, by the number of their chunk."""

    def __init__(self, checkpoint: Path, output: str) -> None:
        self._folder, self._output = checkpoint, output
        self.written: dict[str, str] = {}
        """For each file that was written, the input file that it belongs to."""

    def save(self, chunk: int, part: ak.Array) -> None:
        with replacing(self._path(chunk)) as scratch:
            ak.to_parquet(part, scratch)

    def saved(self, chunks: Iterable[int]) -> list[int]:
        return [chunk for chunk in chunks if self._path(chunk).exists()]

    @contextmanager
    def file_for(self, staging: Path, dataset: str, source: str) -> Iterator[uproot.WritableDirectory]:
        """OUTPUT/DATASET/FILE.root, with a hash where two input files have one name."""
        name = f"{self._output}/{slug(dataset)}/{slug(Path(source).stem)}.root"
        if name.casefold() in map(str.casefold, self.written):
            name = f"{name.removesuffix('.root')}_{slug(f'{dataset}/{source}/{len(self.written)}')[-6:]}.root"
        self.written[name] = source
        (staging / name).parent.mkdir(parents=True, exist_ok=True)
        with (staging / name).open("w+b") as handle, uproot.recreate(handle) as file:
            yield file

    def join(
        self,
        file: uproot.WritableDirectory,
        tree: str,
        chunks: Sequence[int],
        finish: Callable[[dict[str, ak.Array]], dict[str, ak.Array]] = dict,
    ) -> None:
        for chunk in chunks:
            part = ak.from_parquet(self._path(chunk))
            branches = finish({name: part[name] for name in part.fields})
            if tree not in file:
                file.mktree(tree, {name: values.type.content for name, values in branches.items()})
            if len(part):
                file[tree].extend(branches)

    def _path(self, chunk: int) -> Path:
        return self._folder / f"{self._output}_{chunk}.parquet"


def as_part(branches: dict[str, ak.Array]) -> ak.Array:
    """One plain array, which holds nothing of the chunk that it was taken from."""
    return ak.Array(ak.without_parameters(ak.to_packed(ak.zip(branches, depth_limit=1))).layout)
