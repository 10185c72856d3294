"""The benchmarks' files. A large one is a generated sample over and over."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

import awkward as ak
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
NANOAOD = {
    "hadronic": "cms/nano_tt_v15.root",
    "semileptonic": "cms/nano_tt_v12.root",
    "without tops": "cms/nanoAOD_2015_CMS_Open_Data_ttbar.root",
}


@dataclass(frozen=True)
class Inputs:
    folder: Path
    public: Path
    """The folder of public files that data/README.md describes."""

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

    def in_one_block(self, n_events, suffix):
        """ttbar, as a tree or a table that was written in one go."""
        path = self.folder / f"speed/tt_block_{n_events}{suffix}"
        if not path.exists():
            branches = _branches(hepreco.read(self.file("tt", n_events)))
            if suffix == ".parquet":
                ak.to_parquet(ak.zip(branches, depth_limit=1), path, row_group_size=n_events)
            else:
                _write(path, [branches])
        return path

    def small_files(self, count, n_events):
        """Each with its own draw from the ttbar sample."""
        paths = [self.folder / f"speed/tt_{n_events}_{number}.root" for number in range(count)]
        for number, path in enumerate(paths):
            if not path.exists():
                events = hepreco.read(self.file("tt", SAMPLES["tt"][1]))
                _repeat(events[np.random.default_rng(number).permutation(len(events))[:n_events]], n_events, path)
        return paths

    def nanoaod_copies(self, count):
        """Each with a UUID of its own, or a run would know them for one file."""
        source = self.public / NANOAOD["hadronic"]
        with uproot.open(source) as file:
            uuid = file.file.uuid.bytes
        paths = [self.folder / f"speed/nanoaod_{number}.root" for number in range(count)]
        for number, path in enumerate(paths):
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(source.read_bytes().replace(uuid, number.to_bytes(16)))
        return paths

    def lzma(self, name, n_events):
        """Copies of one of the `NANOAOD` files, compressed as official ones are, in a multiple of 5000 events."""
        path = self.folder / f"speed/lzma_{name.replace(' ', '_')}_{n_events}.root"
        if not path.exists() and n_events > 5000:
            subprocess.run(["hadd", "-v", "0", "-fk", path, *[self.lzma(name, 5000)] * (n_events // 5000)], check=True)
        elif not path.exists():
            source = self._for_the_challenge() if name == "challenge" else self.public / NANOAOD[name]
            subprocess.run(["hadd", "-v", "0", "-f209", path, *[source] * 25], check=True)
        return path

    def _for_the_challenge(self):
        """The semileptonic file, with today's taggers under the names of those that the Grand Challenge uses."""
        path = self.folder / "speed/challenge.root"
        with uproot.open(self.public / NANOAOD["semileptonic"]) as file:
            stored = file["Events"].arrays(how=dict)
        stored |= {"Jet_btagCSVV2": stored["Jet_btagDeepFlavB"], "Jet_qgl": stored["Jet_btagDeepFlavQG"]}
        branches = {name: column for name, column in stored.items() if name[0] != "n"}
        for name in (name[1:] for name in stored if name[0] == "n" and name[1:] not in stored):
            fields = [branch for branch in branches if branch.startswith(f"{name}_")]
            branches[name] = ak.zip({branch.partition("_")[2]: branches.pop(branch) for branch in fields})
        _write(path, [branches])
        return path


def _branches(events):
    records = [name for name in events.fields if events[name].ndim == 1 and events[name].fields]
    branches = {name: events[name] for name in events.fields if name not in records}
    return branches | {f"{name}_{field}": events[name][field] for name in records for field in events[name].fields}


def _repeat(events, n_events, path):
    """No basket holds an event twice, which would make it quicker to read."""
    branches, step = _branches(events), min(len(events), BASKET)
    numbers = np.split(np.arange(n_events, dtype=np.uint64), range(step, n_events, step))
    _write(path, [{k: v[: len(event)] for k, v in branches.items()} | {"event": ak.Array(event)} for event in numbers])


def _write(path, baskets):
    with uproot.recreate(path, compression=uproot.ZSTD(3)) as file:
        file.mktree("Events", {name: column.type.content for name, column in baskets[0].items()})
        for basket in baskets:
            file["Events"].extend(basket)
