"""Finding input files, and naming output files."""

import glob
import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

from hepreco.errors import HeprecoError

Files = str | Path | Iterable[str | Path]


def expand(entries: Iterable[str]) -> list[str]:
    """Folders and globs as the files in them. A plain name stays, there or not, for the reader to judge."""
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
    results = [path.parent for path in folder.rglob("results.json")]
    written = {parent / name for parent in results for name in ("templates.root", "friends")}
    files = [
        str(path)
        for path in sorted(folder.rglob("*"))
        if path.suffix in (".root", ".parquet")
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and written.isdisjoint([path, *path.parents])
    ]
    if not files:
        raise HeprecoError(f"{folder}: the folder has no .root or .parquet file")
    return files


def slug(name: str) -> str:
    """A user's name made safe for a file or a ROOT key. Different names stay different."""
    safe = re.sub(r"[^A-Za-z0-9_+-]+", "_", name).strip("_-+")[:60]
    return safe if safe == name and name else f"{safe}_{hashlib.sha256(name.encode()).hexdigest()[:6]}".lstrip("_")


def as_names(files: Files) -> list[str]:
    return [str(files)] if isinstance(files, str | Path) else [str(name) for name in files]
