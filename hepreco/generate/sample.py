"""A whole sample: seeded blocks of events, made in parallel and streamed into one ROOT file."""

import importlib.metadata
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import uproot

from hepreco.atomic import replacing
from hepreco.errors import HeprecoError, naming
from hepreco.generate import upsilon
from hepreco.generate.block import Block, Generation, Order, make_block
from hepreco.generate.lhe_weights import PDFS, SCALES
from hepreco.generate.plan import Plan, plan
from hepreco.model import Model
from hepreco.parallel import Processes
from hepreco.physics.arrays import Array
from hepreco.progress import progress_bar
from hepreco.systems.mc_filter.card import FilterCard

BLOCK_SIZE = 2000  # each block has its own seed, so the number of workers changes nothing
CHEAP_BLOCK_SIZE = 20_000  # where most events cost less than their share of starting Pythia would
BASKET_SIZE = 20_000
_SUMS_IN_RUNS = {SCALES: "LHEScaleSumw", PDFS: "LHEPdfSumw"}


@dataclass
class _Totals:
    """Sums over all generated events, also those that a filter dropped, but not those that jet matching did."""

    count: int = 0
    sumw: float = 0
    sumw2: float = 0
    cross_section: float = 0
    varied: dict[str, Array] = field(default_factory=dict)

    def add(self, block: Block) -> None:
        weight = block.generated
        self.count += len(weight)
        self.sumw += weight.sum()
        self.sumw2 += weight @ weight
        self.cross_section += block.cross_section * len(weight)
        for branch in _SUMS_IN_RUNS.keys() & block.lhe_weights:
            self.varied[branch] = self.varied.get(branch, 0) + weight @ block.lhe_weights[branch]

    def runs(self) -> dict[str, ak.Array]:
        """NanoAOD's Runs tree, where the sums of the varied weights are fractions of the nominal sum."""
        sums = {
            "run": np.uint32(1),
            "genEventCount": self.count,
            "genEventSumw": self.sumw,
            "genEventSumw2": self.sumw2,
        }
        return {name: ak.Array(np.array([value])) for name, value in sums.items()} | {
            _SUMS_IN_RUNS[branch]: ak.Array([(total / (self.sumw or 1)).tolist()])
            for branch, total in sorted(self.varied.items())
        }


def generate(
    process: str,
    n_events: int | None,
    output: Path,
    *,
    seed: int = 1,
    workers: int = 1,
    settings: Generation | None = None,
    event_filter: Model | None = None,
) -> int:
    """Write a named process, or the showered events of an LHE file, and return how many events were written.

    With a filter, `n_events` are generated, and only those that it keeps are simulated and written.
    """
    _check_filter(process, event_filter)
    _check_output(output)
    with naming(process):
        planned = plan(process, n_events, settings or Generation(), filtered=event_filter is not None)
    totals = _Totals()
    with (
        naming(process),
        replacing(output) as scratch,
        scratch.open("w+b") as handle,
        uproot.recreate(handle, compression=uproot.ZSTD(3)) as file,
        Processes(workers) as processes,
        progress_bar("Generating", planned.n_events) as advance,
    ):
        basket: list[dict[str, ak.Array]] = []
        size = CHEAP_BLOCK_SIZE if event_filter or process == upsilon.PROCESS else BLOCK_SIZE
        blocks = processes.map(make_block, _orders(planned, size, seed, event_filter))
        for done, block in zip(range(0, planned.n_events, size), blocks, strict=True):
            totals.add(block)
            advance(min(size, planned.n_events - done))
            basket += [block.branches] if block.branches else []
            if sum(len(branches["event"]) for branches in basket) >= BASKET_SIZE:
                _write(file, "Events", basket)
        _write(file, "Events", basket)
        if "Events" not in file:
            cause = "the filter" if event_filter else "jet matching"
            raise HeprecoError(f"{cause} kept none of {planned.n_events} events; ask for more")
        _write(file, "Runs", [totals.runs()])
        file["hepreco"] = json.dumps(_origin(planned, totals, seed, event_filter))
        return int(file["Events"].num_entries)


def _orders(planned: Plan, size: int, seed: int, event_filter: Model | None) -> Iterator[Order]:
    portions = planned.lhe and planned.lhe.portions(size)
    for block, start in enumerate(range(0, planned.n_events, size)):
        count = min(size, planned.n_events - start)
        yield Order(planned.setup, seed, event_filter, block, start, count, next(portions) if portions else None)


def _origin(planned: Plan, totals: _Totals, seed: int, event_filter: Model | None) -> dict[str, Any]:
    """How the file was made."""
    setup, lhe = planned.setup, planned.lhe
    cross_section = lhe.cross_section if lhe else totals.cross_section / totals.count
    if lhe and cross_section and setup.matches_jets:
        cross_section *= totals.sumw / lhe.weights.sum()
    return {
        "process": Path(setup.process).name,
        "events": totals.count,
        "seed": seed,
        "cross_section": cross_section if cross_section and planned.knows_cross_section else None,
        "filter": event_filter and event_filter.digest,
        "settings": setup.settings.model_dump(),
        "pythia_commands": [*setup.production, *setup.shower],
        "lhe_weights": lhe.reweighting.sources if lhe else {},
        "versions": {name: importlib.metadata.version(name) for name in ("hepreco", "pythia8mc", "fastjet")},
    }


def _check_output(output: Path) -> None:
    """Only a sample that can be generated again is replaced: a slip must not cost an input, or real data."""
    if not output.is_file() or not output.stat().st_size:
        return
    with output.open("rb") as handle:
        if handle.read(4) != b"root" and output.suffix == ".root":
            return  # it holds nothing that could be read
        try:
            with uproot.open(handle) as file:
                is_generated = "hepreco" in file and "Events" in file
        except (OSError, ValueError):
            is_generated = False
    if not is_generated:
        raise HeprecoError(f"{output}: exists, and is not a generated sample; remove it, or choose another output")


def _check_filter(process: str, model: Model | None) -> None:
    if model is None:
        return
    if not isinstance(model.card, FilterCard):
        raise HeprecoError(f"{model.name}: not a filter")
    seen = "GenPart" if process == upsilon.PROCESS else "HardPart"
    if model.card.collection != seen:
        raise HeprecoError(
            f"{model.name}: was trained on {model.card.collection}, but {process} is filtered on {seen}; "
            f"train it with 'collection: {seen}'"
        )


def _write(file: uproot.WritableDirectory, tree: str, basket: list[dict[str, ak.Array]]) -> None:
    """Also empties the basket."""
    if basket:
        branches = {name: ak.concatenate([block[name] for block in basket]) for name in basket[0]}
        if tree not in file:
            file.mktree(tree, {name: array.type.content for name, array in branches.items()})
        file[tree].extend(branches)
        basket.clear()
