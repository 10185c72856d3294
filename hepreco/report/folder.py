"""Replacing the contents of a results folder, so that a failure leaves the earlier results as they were."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hepreco.errors import HeprecoError

_MANIFEST = ".files.json"


@contextmanager
def staged(folder: Path, *, remove_stale: bool) -> Iterator[Path]:
    """Yield an empty folder, whose files move into `folder` if the block succeeds.

    With `remove_stale`, what an earlier run wrote and this one did not is deleted. Other files are never touched.
    """
    if folder.exists() and not folder.is_dir():
        raise HeprecoError(f"{folder}: is a file, not a folder for results")
    staging, manifest = folder / ".staging", folder / _MANIFEST
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)
    try:
        yield staging
        written = {path.relative_to(staging).as_posix() for path in staging.rglob("*") if path.is_file()}
        earlier = set(json.loads(manifest.read_bytes())) if manifest.exists() else set()
        (staging / _MANIFEST).write_text(json.dumps(sorted(written if remove_stale else written | earlier)))
        for name in earlier - written if remove_stale else ():
            if (folder / name).resolve().is_relative_to(folder.resolve()):
                (folder / name).unlink(missing_ok=True)
        for name in (_MANIFEST, *written):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (staging / name).replace(folder / name)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
