"""A quick look into one file: what it offers, what it lacks, and which events it holds."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import awkward as ak
import numpy as np

from hepreco.errors import HeprecoError, UnreadableFileError, naming
from hepreco.io.event_file import EventFile, Layout
from hepreco.physics import choices, cms, truth
from hepreco.physics.arrays import Array, flat
from hepreco.report.stored import Loss
from hepreco.running import contents
from hepreco.running.contents import Contents
from hepreco.running.datasets import Ranges
from hepreco.running.open_files import Opener

HEAD = 2000  # events that are looked at for placeholders and top quarks
_SMALL = 10_000  # events


class Request(NamedTuple):
    dataset: str
    path: str
    layout: Layout
    ranges: Ranges | None
    wanted: frozenset[str]
    """The branches that the run may read."""


@dataclass(frozen=True)
class Survey:
    path: str
    n_events: int
    ranges: Ranges
    """The entries to read."""
    identity: str
    """The same for two names or copies of one file."""
    modified: int | None
    branches: frozenset[str]
    """Those that were asked about, and are there."""
    placeholders: frozenset[str]
    simulated: bool
    has_tops: bool
    has_tracks: bool
    years: tuple[cms.Year, ...]
    """Those that it may belong to, if it is CMS's."""
    runs: dict[str, float]
    contents: Contents
    origin: dict[str, Any] | None
    format: str
    identified: bool
    filters: tuple[str, ...]
    """The flags that its format wants every event to pass."""
    btag_definition: str | None
    unmatched: dict[str, str]
    remarks: list[str]
    events: ak.Array | None = field(repr=False, compare=False)
    """All of a small file, which would take longer to open again than to process; without tops, not `GenPart`."""

    @property
    def n_read(self) -> int:
        return sum(stop - start for start, stop in self.ranges)

    @property
    def is_filtered(self) -> bool:
        return bool(self.origin and self.origin.get("filter"))

    @property
    def keeps_its_sums(self) -> bool:
        """Whether hepreco dropped some of its events, and wrote the sums of all into its Runs tree."""
        return bool(self.origin and (self.origin.get("filter") or self.origin.get("skim")))

    @property
    def is_skim(self) -> bool:
        if self.origin and "skim" in self.origin:
            return True
        return not self.is_filtered and self.runs.get("genEventCount", 0) > self.n_events


def survey(opener: Opener, skip: bool, hold: bool, request: Request) -> Survey | Loss:
    """With `skip`, an unreadable file is a loss and no error. With `hold`, a small file's events are kept."""
    try:
        with naming(request.path):
            return _survey(opener(request.path, request.layout), request, hold)
    except UnreadableFileError as error:
        if not skip:
            raise
        return Loss(path=request.path, cause=str(error).removeprefix(f"{request.path}: "))


def _survey(file: EventFile, request: Request, hold: bool) -> Survey:
    wanted, stored = request.wanted | set(file.filters), file.branches
    ranges = ((0, len(file)),) if request.ranges is None else request.ranges
    if ranges and ranges[-1][1] > len(file):
        raise HeprecoError(f"has {len(file)} entries, but the dataset asks for those up to {ranges[-1][1]}")
    discriminants = {name for name in wanted & stored if name.startswith("Jet_btag")}
    identifying, events = contents.branches(stored), None
    head = file.events(discriminants | {"GenPart_pdgId"}, stop=HEAD)
    has_tops = "GenPart_pdgId" in stored and bool(np.any(np.abs(flat(head["GenPart"]["pdgId"])) == 6))
    if hold and len(file) <= _SMALL:
        with suppress(HeprecoError):  # a fault is for the run to meet, which may not need that branch or chunk
            events = file.events((wanted if has_tops else wanted - truth.BRANCHES) | identifying)
    held = contents.of(file.events(identifying) if events is None else events, identifying, _entries(ranges))
    origin = file.origin()
    local = Path(file.path) if "://" not in file.path else None
    size = local.stat().st_size if local else None
    return Survey(
        path=file.path,
        n_events=len(file),
        ranges=ranges,
        identity=f"{file.uuid or (local.resolve() if local else file.path)}:{file.layout.tree}:{len(file)}:{size}",
        modified=local.stat().st_mtime_ns if local else None,
        branches=frozenset(wanted & stored),
        placeholders=frozenset(b for b in discriminants if not choices.is_usable(b[4:], head["Jet"][b[4:]])),
        simulated=file.simulated,
        has_tops=has_tops,
        has_tracks="PFCands_d0" in stored,
        years=cms.possible_years(stored.__contains__, held.runs),
        runs=(origin or {}).get("skim", {}).get("sums", {}) | file.runs(),
        contents=held,
        origin=origin,
        format=file.format,
        identified=file.identified,
        filters=tuple(file.filters),
        btag_definition=file.btag_definition,
        unmatched=file.unmatched,
        remarks=file.remarks,
        events=events,
    )


def _entries(ranges: Ranges) -> Array:
    return np.concatenate([np.zeros(0, np.int64), *(np.arange(start, stop) for start, stop in ranges)])
