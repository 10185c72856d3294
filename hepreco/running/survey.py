"""A quick look into one file: what it offers and what it lacks."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np

from hepreco.errors import HeprecoError, UnreadableFileError, naming
from hepreco.io.event_file import EventFile, Layout
from hepreco.physics import choices
from hepreco.physics.arrays import flat
from hepreco.report.stored import Loss
from hepreco.running.open_files import Opener

HEAD = 2000  # events that are looked at for placeholders and top quarks
_SMALL = 10_000  # events


@dataclass(frozen=True)
class Survey:
    path: str
    n_events: int
    identity: str
    """The same for two names or copies of one file."""
    modified: int | None
    branches: frozenset[str]
    """Those that were asked about, and are there."""
    placeholders: frozenset[str]
    simulated: bool
    has_tops: bool
    has_tracks: bool
    runs: dict[str, float]
    run_numbers: frozenset[int]
    origin: dict[str, Any] | None
    events: ak.Array | None = field(repr=False, compare=False)
    """All of a small file, which would take longer to open again than to process."""

    @property
    def is_filtered(self) -> bool:
        return bool(self.origin and self.origin.get("filter"))

    @property
    def is_skim(self) -> bool:
        return not self.is_filtered and self.runs.get("genEventCount", 0) > self.n_events


def survey(opener: Opener, path: str, layout: Layout, wanted: set[str], skip: bool) -> Survey | Loss:
    try:
        with naming(path):
            return _survey(opener(path, layout), wanted)
    except UnreadableFileError as error:
        if not skip:
            raise
        return Loss(path=path, cause=str(error).removeprefix(f"{path}: "))


def _survey(file: EventFile, wanted: set[str]) -> Survey:
    discriminants = {name for name in wanted & file.branches if name.startswith("Jet_btag")}
    simulated = bool({"genWeight", "GenPart_pdgId"} & file.branches)
    events = None
    if len(file) <= _SMALL:
        with suppress(HeprecoError):  # a fault is for the run to meet, which may not need that branch or chunk
            events = file.events(wanted)
    head = file.events(discriminants | {"GenPart_pdgId"}, stop=HEAD) if events is None else events[:HEAD]
    runs = file.events({"run"} if not simulated else ())
    local = Path(file.path) if "://" not in file.path else None
    size = local.stat().st_size if local else None
    return Survey(
        path=file.path,
        n_events=len(file),
        identity=f"{file.uuid or (local.resolve() if local else file.path)}:{file.layout.tree}:{len(file)}:{size}",
        modified=local.stat().st_mtime_ns if local else None,
        branches=frozenset(wanted & file.branches),
        placeholders=frozenset(
            name for name in discriminants if not choices.is_usable(name[4:], head["Jet"][name[4:]])
        ),
        simulated=simulated,
        has_tops="GenPart_pdgId" in file.branches and bool(np.any(np.abs(flat(head["GenPart"]["pdgId"])) == 6)),
        has_tracks="PFCands_d0" in file.branches,
        runs=file.runs(),
        run_numbers=frozenset(np.unique(flat(runs["run"])).tolist() if runs.fields else ()),
        origin=file.origin(),
        events=events,
    )
