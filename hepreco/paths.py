"""Finding input files, and naming output files."""

import glob
import hashlib
import os
import re
from collections.abc import Iterable
from pathlib import Path

from hepreco.errors import HeprecoError

Files = str | Path | Iterable[str | Path]
_EVENT_FILE = re.compile(r"[^.].*\.(root(\.\d+)?|parquet|parq|pq|h5|hdf5)", re.IGNORECASE | re.DOTALL)
_WRITTEN_BY_A_RUN = ("templates.root", "datacard.root", "histograms.parquet", "friends", "skim", "eras")


def expand(entries: Iterable[str]) -> list[str]:
    """Folders and globs as the files in them. A plain name stays, there or not, for the reader to check."""
    files: list[str] = []
    for entry in entries:
        if "://" in entry or Path(entry).is_file():
            files.append(entry)
        elif Path(entry).is_dir():
            files += _files_in(Path(entry))
        elif glob.has_magic(entry):
            matches = sorted(glob.glob(entry, recursive=True))  # noqa: PTH207
            if not matches:
                raise HeprecoError(f"{entry}: no file matches")
            files += expand(matches)
        else:
            files.append(entry)
    return files


def _files_in(folder: Path) -> list[str]:
    """At any depth, except hidden ones and what a run wrote, which holds no input events."""

    def refuse(error: OSError) -> None:
        raise HeprecoError(f"{error.filename}: {error.strerror}")

    files: list[Path] = []
    seen: set[Path] = set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        seen.add(Path(parent).resolve())
        written = _WRITTEN_BY_A_RUN if "results.json" in names else ()
        folders[:] = [f for f in folders if f[0] != "." and f not in written and Path(parent, f).resolve() not in seen]
        files += [Path(parent, name) for name in names if _EVENT_FILE.fullmatch(name) and name not in written]
    if not files:
        raise HeprecoError(f"{folder}: the folder has no .root, .parquet or .h5 file")
    return list(map(str, sorted(files)))


def slug(name: str) -> str:
    """A user's name made safe for a file or a ROOT key. Different names stay different."""
    safe = re.sub(r"[^A-Za-z0-9_+-]+", "_", name).strip("_-+")[:60]
    return safe if safe == name and name else f"{safe}_{hashlib.sha256(name.encode()).hexdigest()[:6]}".lstrip("_")


def as_names(files: Files) -> list[str]:
    return [str(files)] if isinstance(files, str | Path) else [str(name) for name in files]
