"""Replacing the contents of a results folder: by one run at a time, wholly or not at all, and only our own files."""

import errno
import json
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from hepreco.errors import HeprecoError
from hepreco.report.stored import FILE_NAME

_MANIFEST, _LOCK, _STAGING = ".files.json", ".lock", ".staging"
_PAGE = "report.html"
_IN_EVERY_REPORT = (_PAGE, "summary.json", "templates.root", "yields.csv", "yields.tex", "cutflow.csv", "cutflow.tex")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other runs out of `folder`. The system frees the lock if this process dies."""
    if folder.exists() and not folder.is_dir():
        raise HeprecoError(f"{folder}: is a file, not a folder for results")
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / _LOCK).acquire(timeout=0)
    except filelock.Timeout:
        raise HeprecoError(f"{folder}: another run is writing there; wait for it, or choose another folder") from None
    with lock:
        try:
            yield
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) and not error.filename:
                error.filename = str(folder)  # a failed write does not say where
            raise
        finally:
            if is_new and {path.name for path in folder.iterdir()} <= {_LOCK}:
                shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def staged(folder: Path, *, remove_stale: bool, inputs: Iterable[str] = ()) -> Iterator[Path]:
    """Yield an empty folder, whose files move into `folder` if the block succeeds. Use it inside `locked`.

    A run sets `remove_stale`, which deletes what an earlier run wrote and this one did not. Without it, the block
    redraws the folder's results.json. A file that hepreco did not write, or one of the `inputs`, is never replaced.
    """
    ours = _written_earlier(folder) | (set() if remove_stale else {FILE_NAME})
    _refuse_others_files(folder, {FILE_NAME, *_IN_EVERY_REPORT} - ours)
    replaced = {(folder / name).resolve() for name in ours}
    for path in inputs:
        if Path(path).resolve() in replaced:
            raise HeprecoError(f"{path}: is an input, and a run into {folder} would replace it; choose another folder")
    staging = folder / _STAGING
    shutil.rmtree(staging, ignore_errors=True)
    new = staging / "new"
    new.mkdir(parents=True)
    try:
        yield new
        written = {path.relative_to(new).as_posix() for path in new.rglob("*") if path.is_file()}
        # The old files go first, so that even a killed process leaves no mix of two runs. The results come last.
        leaving = sorted(ours if remove_stale else ours & written, key=lambda name: name != FILE_NAME)
        _refuse_others_files(folder, written - ours, unless_same_as=leaving)
        _write_manifest(folder, ours | written)
        moves = [(folder / name, staging / "old" / name) for name in leaving if (folder / name).is_file()]
        moves += [(new / name, folder / name) for name in sorted(written, key=lambda name: name == FILE_NAME)]
        try:
            _move_all_or_none(moves)
        except BaseException:
            _write_manifest(folder, ours)
            raise
        _write_manifest(folder, written if remove_stale else ours | written)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _written_earlier(folder: Path) -> set[str]:
    if (folder / _MANIFEST).exists():
        try:
            names = list(map(str, json.loads((folder / _MANIFEST).read_bytes())))
        except (TypeError, ValueError):
            raise HeprecoError(f"{folder / _MANIFEST}: damaged; delete it, or choose another folder") from None
    else:
        # `cp out/* copy` leaves the hidden list behind, but our page links to all of the report.
        page = (folder / _PAGE).read_text("utf-8", "replace") if (folder / _PAGE).is_file() else ""
        links = re.findall(r'(?:href|src)="([\w+.-]+)"', page)
        names = [*_IN_EVERY_REPORT, *links] if "<title>hepreco results</title>" in page else []
    return {name for name in names if ".." not in name and (folder / name).resolve().is_relative_to(folder.resolve())}


def _refuse_others_files(folder: Path, names: set[str], unless_same_as: Iterable[str] = ()) -> None:
    """On a disk that ignores case, a new name may be that of one of our own files."""
    own = {name.casefold(): folder / name for name in unless_same_as}
    for name in sorted(names):
        path, twin = folder / name, own.get(name.casefold())
        if path.exists() and not (twin and twin.exists() and path.samefile(twin)):
            raise HeprecoError(f"{path}: would be replaced, but no run wrote it; move it, or choose another folder")


def _write_manifest(folder: Path, names: set[str]) -> None:
    scratch = folder / _STAGING / _MANIFEST
    scratch.write_text(json.dumps(sorted(names)))
    scratch.replace(folder / _MANIFEST)


def _move_all_or_none(moves: list[tuple[Path, Path]]) -> None:
    started = []
    try:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            started.append((source, target))
            source.replace(target)
    except BaseException:
        for source, target in reversed(started):
            if not source.exists():
                target.replace(source)
        raise
