"""Writing files so that an interruption never leaves a part that looks whole."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hepreco.errors import HeprecoError


@contextmanager
def saving(place: object) -> Iterator[None]:
    """Turn a failure to write in the block, such as a full disk, into one line that names the place."""
    try:
        yield
    except OSError as error:
        raise HeprecoError(f"{place}: cannot be written ({error.strerror or error})") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` if the block succeeds, and is removed if it does not."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
