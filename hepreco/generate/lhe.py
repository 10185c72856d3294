"""Les Houches files: checked and summed in a first pass, then cut into small ones that workers shower side by side."""

import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import fsspec
import numpy as np

from hepreco.errors import HeprecoError, one_line
from hepreco.generate.lhe_weights import Reweighting
from hepreco.physics.arrays import Array

_OPENS_EVENT = re.compile(rb"\s*<event[\s>]")
_OPENS_INIT = re.compile(rb"^\s*<init(?:\s[^>]*)?>", re.MULTILINE)
_RUN_CARD_LINE = re.compile(r"^[ \t]*([^\s#!=<]+)[ \t]*=[ \t]*(\w+)", re.MULTILINE)
# An event's opening tag, NUP and IDPRUP; then XWGTUP; then the rest.
_EVENT = re.compile(rb"(\s*<event[^>]*>\s*(\d+)\s+(-?\d+)\s+)(\S+)(.*)", re.DOTALL)
_STRATEGY = re.compile(rb"((?:\s+\S+){8}\s+)\S+")  # IDWTUP is the ninth number of <init>
_INSPECTED_EVENTS = 2000


@dataclass(frozen=True)
class Portion:
    """Some events of a file."""

    document: bytes
    """A whole LHE document. Each event's weight is its number, from 1, by which it is known after the shower."""
    weight: Array
    branches: dict[str, Array]
    """The file's other weights, one row an event."""


class LheFile:
    """The first `n_events` of a file, or all of them. A damaged file is refused here, before any is showered."""

    def __init__(self, path: Path, n_events: int | None) -> None:
        self._path = path
        pieces = _pieces(path)
        self._head = next(pieces)
        self.header = self._head.decode(errors="replace")
        self.run_card = {name.lower(): value for value, name in _RUN_CARD_LINE.findall(self.header)}
        """MadGraph's settings, which are written as 'value = name'."""
        self.undecayed: set[int] = set()
        """The kinds of outgoing particle in the first events."""
        self._read_init()
        self._read_events(itertools.islice(pieces, n_events))
        self.n_events = len(self._weights)
        if self.n_events < (n_events or 1):
            raise HeprecoError(f"holds only {self.n_events} events")
        self._check_mixture()
        sizes = np.abs(self._weights)
        is_unweighted = abs(self._strategy) == 3 and 0 < sizes.min() == sizes.max()
        self.weights = np.sign(self._weights) if is_unweighted else self._weights
        """As they are written to `genWeight`."""

    @property
    def cross_section(self) -> float | None:
        """In pb, before any matching. None if the file does not say."""
        stated, weights = sum(self._stated.values()), self._weights
        if stated == 1:  # Sherpa's placeholder
            return None
        weights_are_pb = abs(self._strategy) in (1, 4) and self.run_card.get("event_norm") not in ("sum", "unity")
        # The stated one is the more precise, but POWHEG's leaves out what a suppression factor took away.
        tolerance = 5 * weights.std() / math.sqrt(len(weights)) + 0.01 * abs(stated)
        if weights_are_pb and (stated <= 0 or abs(weights.mean() - stated) > tolerance):
            stated = float(weights.mean())
        return stated if stated > 0 else None

    def portions(self, size: int) -> Iterator[Portion]:
        init = _init_of(self._head)
        # Strategy 4 has Pythia take each event as it comes, and hand its weight through.
        head = self._head.removesuffix(init) + _STRATEGY.sub(rb"\g<1>4", init, count=1)
        events = itertools.islice(_pieces(self._path), 1, None)
        for start in range(0, self.n_events, size):
            weights = self._weights[start : start + size]
            texts = list(itertools.islice(events, len(weights)))
            numbered = [_EVENT.sub(rb"\g<1>%d\g<5>" % n, text, count=1) for n, text in enumerate(texts, start=1)]
            document = b"".join([head, *numbered, b"</LesHouchesEvents>\n"])
            yield Portion(document, self.weights[start : start + size], self.reweighting.branches(texts, weights))

    def _read_init(self) -> None:
        try:
            numbers = _init_of(self._head).split()
            self.energy = 2 * math.sqrt(float(numbers[2]) * float(numbers[3]))
            self._strategy, n_processes = int(numbers[8]), abs(int(numbers[9]))
            lines = [numbers[10 + 4 * i : 14 + 4 * i] for i in range(n_processes)]
            self._stated = {int(line[3]): float(line[0]) for line in lines}
            self._pdf = int(numbers[6])
        except (IndexError, ValueError):
            raise HeprecoError("its <init> block is damaged") from None
        if abs(self._strategy) not in (1, 2, 3, 4):
            raise HeprecoError(f"its weighting strategy, IDWTUP, is {self._strategy}; the standard has +-1 to +-4")

    def _read_events(self, events: Iterator[bytes]) -> None:
        weights, processes = [], []
        for number, text in enumerate(events, start=1):
            try:
                if not (event := _EVENT.match(text)) or not math.isfinite(weight := float(event[4])):
                    raise ValueError("its first line cannot be read")
                if number == 1:
                    self.reweighting = Reweighting(self.header, text, self._pdf)
                self.reweighting.ratios(text, weight)
                if number <= _INSPECTED_EVENTS:
                    particles = (line.split() for line in event[5].split(b"\n")[1 : 1 + int(event[2])])
                    self.undecayed |= {abs(int(code)) for code, status, *_ in particles if status == b"1"}
            except ValueError as error:
                raise HeprecoError(f"event {number} is damaged: {one_line(error)}") from None
            weights.append(weight)
            processes.append(int(event[3]))
        self._weights, self._processes = np.array(weights), np.array(processes)

    def _check_mixture(self) -> None:
        """Strategies 1 and 2 leave it to the reader to mix the processes, so a file need not have done it."""
        if abs(self._strategy) > 2 or len(self._stated) == 1:
            return
        weights, total = self._weights, sum(self._stated.values())
        for process, cross_section in self._stated.items():
            expected = cross_section / total if total > 0 else math.nan
            excess = weights @ ((self._processes == process) - expected)
            if not excess**2 <= 25 * (weights @ weights) * expected * (1 - expected):
                raise HeprecoError(
                    f"has IDWTUP {self._strategy}, and the weights of process {process} do not add up to its part of "
                    "the cross-section; write one file for each process, or unweight the events"
                )


def _init_of(head: bytes) -> bytes:
    """What follows the opening tag."""
    return _OPENS_INIT.split(head)[-1]


def _pieces(path: Path) -> Iterator[bytes]:
    """Everything up to the end of the init block, then each event."""
    try:
        with fsspec.open(str(path), compression="infer") as lines:
            piece: list[bytes] = []
            in_header = True
            for line in lines:
                if in_header and not piece and line.strip() and not line.lstrip(b"\xef\xbb\xbf \t").startswith(b"<"):
                    break
                if not in_header and b"<" in line:
                    _check_place(line, piece)
                    if _OPENS_EVENT.match(line):
                        piece = []
                piece.append(line.rstrip(b"\r\n") + b"\n")
                if line.strip().startswith(b"</init>" if in_header else b"</event>"):
                    yield b"".join(piece)
                    piece, in_header = [], False
    except (OSError, EOFError) as error:
        raise HeprecoError(f"cannot be read ({one_line(error)})") from None
    if in_header:
        raise HeprecoError("not a Les Houches event file (it has no <init> block)")
    if not any(b"</LesHouchesEvents>" in line for line in piece):
        raise HeprecoError("cut off before </LesHouchesEvents>")


def _check_place(line: bytes, before: list[bytes]) -> None:
    """Refuse a tag after the header that would have events dropped or misread."""
    if b"<eventgroup" in line:
        raise HeprecoError("holds the events and counter-events of a fixed-order calculation, which cannot be showered")
    if _OPENS_INIT.match(line):
        raise HeprecoError("is several files in one, each with its own <init>; shower them one by one")
    if before and _OPENS_EVENT.match(line) and _OPENS_EVENT.match(before[0]):
        raise HeprecoError("has an event that is cut off before </event>")
