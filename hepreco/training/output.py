"""Guarding the file that a training writes."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock
import onnx
from google.protobuf.message import DecodeError

from hepreco.atomic import saving
from hepreco.errors import HeprecoError

_EVENT_FILES = (".root", ".parquet")
_ONNX_START = b"\x08"  # the tag of the format's version, which is the first field


@contextmanager
def claimed(output: Path, metadata_key: str) -> Iterator[None]:
    """Keep other trainings away from `output` and its checkpoint. Only a hepreco model may be there already."""
    if output.suffix in _EVENT_FILES:
        raise HeprecoError(
            f"{output}: is a name for events, not for a model; name the output first, as in -o model.onnx"
        )
    if output.exists() and not _is_replaceable(output, metadata_key):
        raise HeprecoError(
            f"{output}: is not a hepreco model, so a training will not replace it; choose another output"
        )
    lock = filelock.FileLock(output.with_name(f".{output.name}.lock"))
    with saving(output):
        output.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(timeout=0)
        except filelock.Timeout:
            raise HeprecoError(f"{output}: another training is writing it; wait, or choose another output") from None
    try:
        yield
    finally:
        Path(lock.lock_file).unlink(missing_ok=True)
        lock.release()


def _is_replaceable(path: Path, metadata_key: str) -> bool:
    """An empty file is, since that is what `mktemp` leaves."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        if (first := file.read(1)) != _ONNX_START:  # without reading gigabytes of something else
            return not first
    try:
        return any(entry.key == metadata_key for entry in onnx.load_from_string(path.read_bytes()).metadata_props)
    except DecodeError:
        return False
