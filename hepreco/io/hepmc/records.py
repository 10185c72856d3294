"""Batches of whole events: their particles, and their text with other weights."""

import io
import lzma
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import IO

import numpy as np

from hepreco.errors import HeprecoError, UnreadableFileError, one_line
from hepreco.io.hepmc import parsing, streams
from hepreco.physics.arrays import Array
from hepreco.physics.table import Table

BATCH_BYTES = 2**24
MAX_EVENT_BYTES = 2**28
_TAIL_BYTES = 2**20  # leaves room for what a generator prints at its end
_MARK = re.compile(rb"HepMC::(\w+)-(START|END)_EVENT_LISTING")
_LAYOUTS = {b"Asciiv3": 3, b"IO_GenEvent": 2}
_NAMES = re.compile(rb"^W (.*)", re.MULTILINE)
_NOT_HEPMC = "not HepMC3 or HepMC2 text: no line such as HepMC::Asciiv3-START_EVENT_LISTING comes before its events"


@dataclass(frozen=True)
class Listing:
    """What lies between a line with START_EVENT_LISTING and one with END_EVENT_LISTING. Joined files have several."""

    version: int
    n_weights: int = 1
    """How many its header names."""


@dataclass(frozen=True)
class Records:
    """Consecutive events."""

    text: bytes
    spans: Array
    """Where each starts and stops in the text."""
    preambles: dict[int, bytes]
    """The text before an event that is not part of any: the last listing's footer, and the next one's header."""
    listings: list[Listing]
    ends_listing: Array
    """Whether each is the last of its listing."""
    events: dict[str, Array]
    particles: Table
    """With `id`, `status`, and `px`, `py`, `pz`, `e` and `m` in GeV."""
    vertices: Array
    links: Array
    trailer: bytes
    """What follows the last event of the whole input."""

    def __len__(self) -> int:
        return len(self.spans)

    @property
    def numbers(self) -> Array:
        return self.events["number"].astype(np.int64)

    def content(self, event: int) -> memoryview:
        return memoryview(self.text)[slice(*self.spans[event])]

    def weights(self, event: int) -> list[float]:
        """An event without any has the weight 1."""
        start, stop = self._weights_span(event)
        try:
            weights = list(map(float, self.text[start:stop].split()[1:]))  # after the W, or HepMC2's count
        except ValueError:
            weights = [np.nan]
        if not np.isfinite(weights[:1]).all():
            raise UnreadableFileError(f"event {self.numbers[event]} has a weight that is not a finite number")
        return weights or [1.0] * self.listings[event].n_weights

    def scaled(self, event: int, factor: float) -> bytes:
        """The event's text, with each of its weights times the factor."""
        (first, last), (start, stop) = self.spans[event], self._weights_span(event)
        if factor == 1 and len(self.text[start:stop].split()) > 1:
            return self.text[first:last]
        weights = [b"%.16e" % (weight * factor) for weight in self.weights(event)]
        lead = b"W" if self.listings[event].version == 3 else b" %d" % len(weights)
        end = b"\n" if start == stop else b"\r" * self.text.endswith(b"\r", start, stop)
        return b"".join([self.text[first:start], b" ".join([lead, *weights]), end, self.text[stop:last]])

    def _weights_span(self, event: int) -> tuple[int, int]:
        return int(self.events["weights_start"][event]), int(self.events["weights_stop"][event])

    @cached_property
    def mothers(self) -> Array:
        """For each particle, the row of the first that enters the vertex which it comes from, or -1."""
        particles, incoming = self.particles, self.links[:, 2]
        link = self._at_production_vertex(self.links)
        place = np.where(particles["made_at"] > 0, particles["made_at"] - 1, np.append(incoming, -1)[link])
        is_there = (place >= 0) & (place < particles.counts[particles.event])
        return np.where(is_there, particles.offsets[particles.event] + place, -1).astype(np.int64)

    @cached_property
    def positions(self) -> Array:
        """Where and when each particle was made, in mm. A vertex without a position has that of the one before."""
        stated = np.vstack([self.vertices[:, 2:], np.zeros(4)])[self._at_production_vertex(self.vertices)]
        is_version_2 = np.array([listing.version == 2 for listing in self.listings])[self.particles.event]
        return np.vstack([stated, np.zeros(4)])[self.nearest_among(stated.any(axis=1) | is_version_2)]

    def nearest_among(self, chosen: Array) -> Array:
        """The row of each particle if it is chosen, or else of its nearest ancestor that is, or -1."""
        rows = np.append(np.where(chosen, np.arange(len(chosen)), self.mothers), -1)
        for _ in range(int(self.particles.counts.max(initial=0)).bit_length()):
            rows = rows[rows]
        return np.where(np.append(chosen, False)[rows], rows, -1)[:-1]  # a loop of mothers leads nowhere

    def _at_production_vertex(self, table: Array) -> Array:
        """For each particle, the first row of the vertices or links that is about its own, or -1."""
        keys, first = np.unique(table[:, 0] * 2.0**32 + table[:, 1], return_index=True)
        wanted = self.particles.event * 2.0**32 + self.particles["made_at"]
        place = np.searchsorted(keys, wanted)
        return np.where(np.append(keys, np.nan)[place] == wanted, np.append(first, -1)[place], -1)


def read_records(name: str, batch_bytes: int = BATCH_BYTES) -> Iterator[Records]:
    """The events of a file or pipe. The last batch comes only once the input is known to be whole."""
    splitter, rest = _Splitter(), b""
    try:
        with streams.reading(name) as file:
            _refuse_if_cut_off(file)
            while more := _read(file, max(batch_bytes, len(rest))):
                text = rest + more
                # The line after an event says whether it is its listing's last, so the batch ends before an event.
                cut = text.rfind(b"\nE ") + 1
                if not splitter.has_begun and not _MARK.search(text) and len(text) >= BATCH_BYTES:
                    raise UnreadableFileError(_NOT_HEPMC)
                if len(rest := text[cut:]) > MAX_EVENT_BYTES:
                    raise UnreadableFileError(f"an event is longer than the limit of {MAX_EVENT_BYTES >> 20} MB")
                if len(records := splitter.split(text, cut, is_last=False)):
                    yield records
    except FileNotFoundError:
        raise UnreadableFileError("no such file") from None
    except OSError as error:
        raise UnreadableFileError(error.strerror or one_line(error)) from None
    text = rest if rest.endswith(b"\n") else rest + b"\n"
    yield splitter.split(text, len(text), is_last=True)


def _refuse_if_cut_off(file: IO[bytes]) -> None:
    """A plain file's end can be looked at first, before anything has been simulated."""
    if isinstance(file, io.BufferedReader) and file.seekable() and _MARK.search(file.peek()):
        start = file.tell()
        file.seek(max(file.seek(0, io.SEEK_END) - _TAIL_BYTES, start))
        if b"-END_EVENT_LISTING" not in file.read():
            raise UnreadableFileError("is cut off: its last line is no END_EVENT_LISTING")
        file.seek(start)


def _read(file: IO[bytes], size: int) -> bytes:
    try:
        return file.read(size)
    except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
        raise UnreadableFileError(f"is cut off or damaged ({one_line(error)})") from None


class _Splitter:
    """Divides text into events and what lies between them, and follows the listings from one batch to the next."""

    def __init__(self) -> None:
        self.has_begun = False
        self._listing: Listing | None = None
        self._between = b""
        self._n_events = 0

    def split(self, text: bytes, end: int, *, is_last: bool) -> Records:
        characters = np.frombuffer(text, np.uint8)[:end]
        starts, n_particles, n_vertices = parsing.line_starts(characters)
        edges = [start for start in starts.tolist() if text.startswith((b"E ", b"HepMC::"), start)]
        spans: list[tuple[int, int]] = []
        preambles, listings, ends_listing = {}, [], []
        self._between += text[: (edges or [end])[0]]
        for start, stop in zip(edges, [*edges[1:], end], strict=False):
            if not text.startswith(b"E ", start):
                self._follow(text[start:stop], self._n_events + len(spans))
                continue
            if self._listing is None:
                raise UnreadableFileError(_NOT_HEPMC)
            if self._between:
                preambles[len(spans)], self._between = self._between, b""
            spans.append((start, stop))
            listings.append(self._listing)
            ends_listing.append(text.startswith(b"HepMC::", stop))
        if is_last:
            self._check_end(self._n_events + len(spans))

        where = np.array(spans, np.int64).reshape(-1, 2)
        is_version_2 = np.array([listing.version == 2 for listing in listings], bool)
        rows, particles, vertices, links = parsing.parse(characters, where, is_version_2, n_particles, n_vertices)
        events = dict(zip(parsing.EVENT, rows.T, strict=True))
        self._check_events(text, events)
        self._n_events += len(spans)
        columns = dict(zip(parsing.PARTICLE, particles.T, strict=True))
        table = Table(np.searchsorted(columns.pop("event"), np.arange(len(spans) + 1)), columns)
        trailer = self._between if is_last else b""
        return Records(
            text, where, preambles, listings, np.array(ends_listing, bool), events, table, vertices, links, trailer
        )

    def _follow(self, lines: bytes, n_before: int) -> None:
        self._between += lines
        mark = _MARK.match(lines)
        if self._listing is not None and (mark is None or mark[2] == b"START"):
            raise UnreadableFileError(f"is cut off after {n_before} events, where a listing breaks off before its end")
        if mark is None:
            return
        if mark[1] not in _LAYOUTS:
            raise HeprecoError(f"has the layout {mark[1].decode()}; write it as HepMC3's Asciiv3, or as IO_GenEvent")
        names = _NAMES.search(lines)
        listing = Listing(_LAYOUTS[mark[1]], names[1].count(rb"\|") + 1 if names else 1)
        self.has_begun, self._listing = True, listing if mark[2] == b"START" else None

    def _check_end(self, n_events: int) -> None:
        if not self.has_begun:
            raise UnreadableFileError(_NOT_HEPMC if self._between.strip() else "is empty")
        if self._listing is not None or b"HepMC::" in self._between.rpartition(b"END_EVENT_LISTING")[2]:
            raise UnreadableFileError(f"is cut off after {n_events} events: its last line is no END_EVENT_LISTING")

    def _check_events(self, text: bytes, events: dict[str, Array]) -> None:
        for event in np.flatnonzero(events["fault"]):
            which = f"its event {self._n_events + event + 1} (numbered {events['number'][event]:.0f})"
            if (fault := int(events["fault"][event])) == parsing.INCOMPLETE:
                raise UnreadableFileError(f"is cut off or damaged: {which} does not hold what its first line says")
            line = text[fault - 1 : fault + 60].splitlines()[0].decode(errors="replace")
            raise UnreadableFileError(f"is cut off or damaged: in {which}, this line cannot be read: {line!r}")
