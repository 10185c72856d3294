"""The benchmarks' files. A large one is a generated sample over and over."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import uproot

import hepreco
from hepreco.generate.block import Generation
from hepreco.generate.sample import generate

# Process, events and settings. Four tops need the LHE file that `make top-studies` leaves.
SAMPLES = {
    "tt": ("tt", 10_000, {}),
    "ttH": ("ttH", 10_000, {"detector": None}),
    "tttt": ("tttt_test.lhe", 4000, {}),
    "tracks": ("tt", 4000, {"tracks": True}),
    "ttDM": ("ttDM", 4000, {}),
    "dilepton": ("tt-dilepton", 4000, {}),
    "upsilon": ("upsilon4s", 4000, {}),
}
BASKET = 20_000


@dataclass(frozen=True)
class Inputs:
    folder: Path
    baseline: Path | None
    nanoaod: Path | None

    @property
    def top_samples(self):
        return ["tt", "ttH", *["tttt"] * (self.folder / SAMPLES["tttt"][0]).exists()]

    @property
    def output(self):
        return self.folder / "speed/out"

    def file(self, name, n_events):
        path, source = self.folder / f"speed/{name}_{n_events}.root", self.folder / f"speed/{name}.root"
        if not source.exists():
            process, n, settings = SAMPLES[name]
            process = str(self.folder / process) if process.endswith(".lhe") else process
            generate(process, n, source, seed=401 + list(SAMPLES).index(name), settings=Generation(**settings))
        if not path.exists():
            _repeat(hepreco.read(source), n_events, path)
        return path

    def nanoaod_copies(self, count):
        """Each with a UUID of its own, or a run would know them for one file."""
        with uproot.open(self.nanoaod) as file:
            uuid = file.file.uuid.bytes
        paths = [self.folder / f"speed/nanoaod_{number}.root" for number in range(count)]
        for number, path in enumerate(paths):
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(self.nanoaod.read_bytes().replace(uuid, number.to_bytes(16)))
        return paths


def _repeat(events, n_events, path):
    records = [name for name in events.fields if events[name].ndim == 1 and events[name].fields]
    branches = {name: events[name] for name in events.fields if name not in records}
    branches |= {f"{name}_{field}": events[name][field] for name in records for field in events[name].fields}
    # No basket holds an event twice, which would make it quicker to read.
    step = min(len(events), BASKET)
    with uproot.recreate(path, compression=uproot.ZSTD(3)) as file:
        file.mktree("Events", {name: column.type.content for name, column in branches.items()})
        for start in range(0, n_events, step):
            size = min(step, n_events - start)
            basket = {name: column[:size] for name, column in branches.items()}
            file["Events"].extend(basket | {"event": np.arange(start, start + size, dtype=np.uint64)})
