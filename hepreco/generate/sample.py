"""A whole sample: seeded blocks of events, made in parallel and streamed into one ROOT file."""

import importlib.metadata
import json
from collections.abc import Iterator
from pathlib import Path

import awkward as ak
import numpy as np
import uproot

from hepreco.atomic import replacing
from hepreco.errors import HeprecoError, did_you_mean
from hepreco.generate import lhe, pythia, upsilon
from hepreco.generate.block import Generation, Order, make_block
from hepreco.model import Model
from hepreco.parallel import Processes
from hepreco.progress import progress_bar
from hepreco.systems.mc_filter.card import FilterCard

BLOCK_SIZE = 2000  # each block has its own seed, so the number of workers changes nothing
CHEAP_BLOCK_SIZE = 20_000  # where most events cost less than their share of starting Pythia would
BASKET_SIZE = 20_000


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
    settings = settings or Generation()
    _check_filter(process, event_filter)
    size = CHEAP_BLOCK_SIZE if event_filter or process == upsilon.PROCESS else BLOCK_SIZE
    blocks = enumerate(_portions(process, n_events, size))
    orders = (Order(process, settings, seed, event_filter, block, block * size, *portion) for block, portion in blocks)
    count, sumw, sumw2, cross_section_sum = 0, 0.0, 0.0, 0.0
    with (
        replacing(output) as scratch,
        scratch.open("w+b") as handle,
        uproot.recreate(handle, compression=uproot.ZSTD(3)) as file,
        Processes(workers) as processes,
        progress_bar("Generating", n_events) as advance,
    ):
        basket: list[dict[str, ak.Array]] = []
        for block in processes.map(make_block, orders):
            weight = block.generated
            count, sumw, sumw2 = count + len(weight), sumw + weight.sum(), sumw2 + weight @ weight
            cross_section_sum += block.cross_section * len(weight)
            advance(len(weight))
            basket += [block.branches] if block.branches else []
            if sum(len(branches["event"]) for branches in basket) >= BASKET_SIZE:
                _write(file, basket)
        _write(file, basket)
        if "Events" not in file:
            raise HeprecoError(f"the filter kept none of {count} events; ask for more")
        runs = {"run": np.uint32(1), "genEventCount": count, "genEventSumw": sumw, "genEventSumw2": sumw2}
        file.mktree("Runs", {name: np.array([value]) for name, value in runs.items()})
        origin = {
            "process": Path(process).name,
            "events": count,
            "seed": seed,
            "cross_section": cross_section_sum / count or None,
            "filter": event_filter and event_filter.digest,
            "settings": settings.model_dump(),
            "versions": {name: importlib.metadata.version(name) for name in ("hepreco", "pythia8mc", "fastjet")},
        }
        file["hepreco"] = json.dumps(origin)
        return int(file["Events"].num_entries)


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


def _portions(process: str, n_events: int | None, size: int) -> Iterator[tuple[int, bytes | None]]:
    """Each block's number of events, and its part of an LHE file."""
    names = [*pythia.PROCESSES, upsilon.PROCESS]
    if process in names:
        if n_events is None:
            raise HeprecoError(f"say how many {process} events to make, with -n")
        yield from ((min(size, n_events - start), None) for start in range(0, n_events, size))
    elif Path(process).is_file():
        yield from lhe.split(Path(process), n_events, size)
    else:
        raise HeprecoError(
            f"{process}: neither an LHE file nor a process ({', '.join(names)}){did_you_mean(process, names)}"
        )


def _write(file: uproot.WritableDirectory, basket: list[dict[str, ak.Array]]) -> None:
    """Also empties the basket."""
    if basket:
        branches = {name: ak.concatenate([block[name] for block in basket]) for name in basket[0]}
        if "Events" not in file:
            file.mktree("Events", {name: array.type.content for name, array in branches.items()})
        file["Events"].extend(branches)
        basket.clear()
