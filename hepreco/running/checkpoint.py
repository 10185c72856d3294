"""The work done so far, kept so that an interrupted run can go on, and only under the same conditions."""

import hashlib
import importlib.metadata
import json
import shutil
import time
from pathlib import Path
from typing import Any

import fsspec

from hepreco.atomic import replacing
from hepreco.model import Model
from hepreco.report import stored
from hepreco.running.plan import Plan


class Checkpoint:
    """Chunks are summed in order, so a count of them and their sum are the whole state."""

    def __init__(self, output: Path, fingerprint: str) -> None:
        self.folder = output / ".checkpoint"
        self._file = self.folder / f"{fingerprint}.json"
        self._due = 0.0

    def load(self) -> tuple[int, dict[str, Any]]:
        if not self._file.exists():
            self.remove()
            return 0, {}
        state = stored.loads(self._file.read_bytes())
        return state["done"], state["sums"]

    def save(self, done: int, sums: dict[str, Any], *, force: bool = False) -> None:
        """As often as keeps saving within about 2% of the run's time."""
        start = time.monotonic()
        if force or start >= self._due:
            with replacing(self._file) as scratch:
                scratch.write_text(stored.dumps({"done": done, "sums": sums}))
            self._due = start + 50 * (time.monotonic() - start)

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
