"""A whole sample: seeded blocks of events, made in parallel and streamed into one ROOT file."""

import importlib.metadata
import json
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import awkward as ak
import numpy as np
import uproot
from pydantic import PositiveFloat, model_validator

from hepreco.atomic import replacing
from hepreco.errors import HeprecoError, did_you_mean
from hepreco.generate import lhe, pythia
from hepreco.generate.detector import Detector, simulate, without_detector
from hepreco.generate.particle_level import Collisions, particle_level
from hepreco.generate.tracker import Tracker, simulate_tracks
from hepreco.parallel import Processes
from hepreco.physics.table import Array, Table
from hepreco.progress import progress_bar
from hepreco.settings import Settings

BLOCK_SIZE = 2000  # each block has its own seed, so the number of workers changes nothing
BLOCKS_IN_A_BASKET = 10


class Generation(Settings):
    energy: PositiveFloat = 13000
    """Centre-of-mass energy in GeV. An LHE file brings its own."""
    pythia: tuple[str, ...] = ()
    """Further Pythia commands, applied last."""
    detector: Detector | None = Detector()
    tracks: bool = False
    tracker: Tracker = Tracker()

    @model_validator(mode="after")
    def _tracks_need_a_detector(self) -> Self:
        if self.tracks and self.detector is None:
            raise ValueError("tracks need the detector")
        return self


@dataclass(frozen=True)
class _Order:
    process: str
    settings: Generation
    seed: int
    block: int
    start: int
    n_events: int
    lhe_document: bytes | None = None


@dataclass(frozen=True)
class _Block:
    branches: dict[str, ak.Array]
    cross_section: float


def generate(
    process: str,
    n_events: int | None,
    output: Path,
    *,
    seed: int = 1,
    workers: int = 1,
    settings: Generation | None = None,
) -> int:
    """Write a named process, or the showered events of an LHE file, and return how many events that were."""
    settings = settings or Generation()
    orders = _orders(process, n_events, seed, settings)
    count, sumw, sumw2, cross_section_sum = 0, 0.0, 0.0, 0.0
    with (
        replacing(output) as scratch,
        scratch.open("w+b") as handle,
        uproot.recreate(handle, compression=uproot.ZSTD(3)) as file,
        Processes(workers) as processes,
        progress_bar("Generating", n_events) as advance,
    ):
        basket: list[_Block] = []
        for block in processes.map(_make_block, orders):
            weight = np.asarray(block.branches["genWeight"], float)
            count, sumw, sumw2 = count + len(weight), sumw + weight.sum(), sumw2 + weight @ weight
            cross_section_sum += block.cross_section * len(weight)
            advance(len(weight))
            if len(basket) == BLOCKS_IN_A_BASKET:
                _write(file, basket)
                basket = []
            basket.append(block)
        _write(file, basket)
        runs = {"run": np.uint32(1), "genEventCount": count, "genEventSumw": sumw, "genEventSumw2": sumw2}
        file.mktree("Runs", {name: np.array([value]) for name, value in runs.items()})
        file["hepreco"] = json.dumps(
            {
                "process": Path(process).name,
                "events": count,
                "seed": seed,
                "cross_section": cross_section_sum / count,
                "settings": settings.model_dump(),
                "versions": {name: importlib.metadata.version(name) for name in ("hepreco", "pythia8mc", "fastjet")},
            }
        )
    return count


def _orders(process: str, n_events: int | None, seed: int, settings: Generation) -> Iterator[_Order]:
    if process in pythia.PROCESSES:
        if n_events is None:
            raise HeprecoError(f"say how many {process} events to make, with -n")
        for block, start in enumerate(range(0, n_events, BLOCK_SIZE)):
            yield _Order(process, settings, seed, block, start, min(BLOCK_SIZE, n_events - start))
    elif Path(process).is_file():
        for block, (count, document) in enumerate(lhe.split(Path(process), n_events, BLOCK_SIZE)):
            yield _Order(process, settings, seed, block, block * BLOCK_SIZE, count, document)
    else:
        known = f"{', '.join(pythia.PROCESSES)}){did_you_mean(process, pythia.PROCESSES)}"
        raise HeprecoError(f"{process}: neither an LHE file nor a process ({known}")


def _make_block(order: _Order) -> _Block:
    rng = np.random.default_rng([order.seed, order.block])
    showered = _shower(order, int(rng.integers(1, pythia.MAX_SEED)))
    truth = particle_level(showered.record)
    detector = order.settings.detector
    seen, pileup = (without_detector(truth, rng), np.zeros(0)) if detector is None else simulate(truth, detector, rng)
    collections = {
        name: table if name == "GenPart" else table.sorted_by_pt() for name, table in seen.collections.items()
    }
    if order.settings.tracks:
        collections |= simulate_tracks(showered.record, collections["Jet"], pileup, order.settings.tracker, rng)
    seen = Collisions(collections, seen.met)
    return _Block(_branches(order, seen, truth, showered.weight), showered.cross_section)


def _shower(order: _Order, seed: int) -> pythia.Showered:
    extra = (f"Beams:eCM = {order.settings.energy}", *order.settings.pythia)
    if order.lhe_document is None:
        return pythia.shower(
            (*pythia.PROCESSES[order.process], *extra),
            order.n_events,
            seed,
            from_file=False,
            vertices=order.settings.tracks,
        )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "block.lhe")
        path.write_bytes(order.lhe_document)
        commands = ("Beams:frameType = 4", f"Beams:LHEF = {path}", *extra)
        try:
            return pythia.shower(commands, order.n_events, seed, from_file=True, vertices=order.settings.tracks)
        except HeprecoError as error:
            raise HeprecoError(f"{order.process}: {error}") from None


def _branches(order: _Order, seen: Collisions, truth: Collisions, weight: Array) -> dict[str, ak.Array]:
    n = len(weight)
    flat = {
        "run": np.ones(n, np.uint32),
        "luminosityBlock": np.full(n, order.seed, np.uint32),
        "event": np.arange(n, dtype=np.uint64) + np.uint64(order.start + 1),
        "genWeight": weight.astype(np.float32),
    }
    for name, met in (("MET", seen.met), ("GenMET", truth.met)):
        flat |= {f"{name}_pt": np.abs(met).astype(np.float32), f"{name}_phi": np.angle(met).astype(np.float32)}
    return {name: ak.Array(column) for name, column in flat.items()} | {
        name: _narrowed(table).to_awkward() for name, table in seen.collections.items()
    }


def _narrowed(table: Table) -> Table:
    columns = table.columns.items()
    return Table(
        table.offsets, {name: c.astype(np.float32 if c.dtype.kind == "f" else np.int32) for name, c in columns}
    )


def _write(file: uproot.WritableDirectory, blocks: list[_Block]) -> None:
    branches = {name: ak.concatenate([block.branches[name] for block in blocks]) for name in blocks[0].branches}
    if "Events" not in file:
        file.mktree("Events", {name: array.type.content for name, array in branches.items()})
    file["Events"].extend(branches)
