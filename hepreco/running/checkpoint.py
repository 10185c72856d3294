"""The work done so far, kept so that an interrupted run can go on, and only under the same conditions."""

import hashlib
import importlib.metadata
import json
import shutil
import time
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path
from typing import Any

import fsspec
from coffea.processor.accumulator import iadd

from hepreco.atomic import replacing
from hepreco.model import Model
from hepreco.report import bins
from hepreco.report.distribution import Histogram
from hepreco.running.plan import Plan

_LONGEST_WAIT = 30  # seconds


class Checkpoint:
    """Chunks are summed in order, so a count of them and each dataset's sums are the whole state.

    Each dataset has a file of its own, so that one which is finished is not written again.
    """

    def __init__(self, output: Path, fingerprint: str, datasets: Iterable[str]) -> None:
        """Go on from what is stored, if that has the same fingerprint. `datasets` are in the order of their chunks."""
        self.folder = output / ".checkpoint"
        self._files = {name: self.folder / f"{fingerprint}_{place}.sums" for place, name in enumerate(datasets)}
        self.done, self.sums = 0, dict[str, Any]()
        self._unsaved: dict[str, int] = {}
        self._due = 0.0
        for name, path in takewhile(lambda item: item[1].exists(), self._files.items()):
            reader = bins.Reader(path)
            self.done, self.sums[name] = bins.loads(reader.note, reader.histogram)
        if not self.done:
            self.remove()

    def add(self, dataset: str, sums: dict[str, Any]) -> None:
        """Those of the next chunk. Saving is kept to 2% of the run's time, unless that would leave too much to lose."""
        self.sums[dataset] = iadd(self.sums[dataset], sums) if dataset in self.sums else sums
        self.done = self._unsaved[dataset] = self.done + 1
        if (start := time.monotonic()) >= self._due:
            for name, done in self._unsaved.items():  # in order, so that a kill in between leaves an earlier state
                set_aside: list[Histogram] = []
                text = bins.dumps([done, self.sums[name]], set_aside)
                with replacing(self._files[name]) as scratch:
                    bins.write(scratch, set_aside, text)
            self._unsaved = {}
            self._due = start + min(50 * (time.monotonic() - start), _LONGEST_WAIT)

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


def fingerprint(plan: Plan, models: dict[str, Model], chunk_size: int) -> str:
    """Of everything that the sums depend on."""
    periods = [plan.analysis, *plan.analysis.eras.values()]
    conditions = [
        importlib.metadata.version("hepreco"),
        plan.analysis.model_dump(mode="json"),
        plan.analysis.has_regions,
        [selection.model_dump(exclude_unset=True) for selection in plan.selections.values()],
        [(name, file.path, file.identity, file.modified) for name, file in plan.each_file()],
        {name: model.digest for name, model in models.items()},
        chunk_size,
    ]
    digest = hashlib.sha256(json.dumps(conditions).encode())
    for path in (path for period in periods for path in period.files):
        with fsspec.open(path) as file:
            digest.update(file.read())
    return digest.hexdigest()
