"""Keeping a worker's last file open: opening real NanoAOD, with its thousands of branches, takes most of a second."""

import threading
import uuid
from dataclasses import dataclass, field

from hepreco.io.event_file import EventFile, Layout

_last = threading.local()


@dataclass(frozen=True)
class Opener:
    """One for each run, so that a worker which outlives a run never serves the next from a stale file."""

    run: uuid.UUID = field(default_factory=uuid.uuid4)

    def __call__(self, path: str, layout: Layout) -> EventFile:
        if getattr(_last, "key", None) != (self.run, path, layout):
            close_last()
            _last.file = EventFile(path, layout)
            _last.key = self.run, path, layout
        file: EventFile = _last.file
        return file


def close_last() -> None:
    if getattr(_last, "key", None):
        _last.key = None
        _last.file.close()
