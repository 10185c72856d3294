"""Les Houches files, cut into small ones that workers shower side by side."""

import re
from collections.abc import Iterator
from pathlib import Path

import fsspec

from hepreco.errors import HeprecoError, one_line

_OPENS_EVENT = re.compile(rb"\s*<event[\s>]")


def split(path: Path, n_events: int | None, block_size: int) -> Iterator[tuple[int, bytes]]:
    """The first `n_events`, or all, as whole LHE documents of at most `block_size` events, each with its count."""
    total = 0
    pieces = _pieces(path)
    header, parts = next(pieces), []
    for total, event in enumerate(pieces, start=1):
        parts.append(event)
        if len(parts) == block_size or total == n_events:
            yield len(parts), b"".join([header, *parts, b"</LesHouchesEvents>\n"])
            parts = []
        if total == n_events:
            return
    if n_events is not None or total == 0:
        raise HeprecoError(f"{path}: holds only {total} events")
    if parts:
        yield len(parts), b"".join([header, *parts, b"</LesHouchesEvents>\n"])


def _pieces(path: Path) -> Iterator[bytes]:
    """Everything up to the end of the init block, then each event."""
    try:
        with fsspec.open(str(path), compression="infer") as lines:
            piece: list[bytes] = []
            in_header = True
            for line in lines:
                if in_header and not piece and line.strip() and not line.lstrip(b"\xef\xbb\xbf \t").startswith(b"<"):
                    break
                if not in_header and _OPENS_EVENT.match(line):
                    piece = []
                piece.append(line.rstrip(b"\r\n") + b"\n")
                if line.strip().startswith(b"</init>" if in_header else b"</event>"):
                    yield b"".join(piece)
                    piece, in_header = [], False
    except (OSError, EOFError) as error:
        raise HeprecoError(f"{path}: cannot be read ({one_line(error)})") from None
    if in_header:
        raise HeprecoError(f"{path}: not a Les Houches event file (it has no <init> block)")
    if not any(b"</LesHouchesEvents>" in line for line in piece):
        raise HeprecoError(f"{path}: cut off before </LesHouchesEvents>")
