"""The only list of the formats, and opening a file as one of them."""

from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

from hepreco.errors import UnreadableFileError
from hepreco.io.columns import Store
from hepreco.io.delphes import Delphes
from hepreco.io.nanoaod import Format
from hepreco.io.parquet import ParquetTable
from hepreco.io.physlite import Physlite
from hepreco.io.root import RootFile

FORMATS: tuple[type[Format], ...] = (Delphes, Physlite, Format)  # the last takes any file


def open_store(path: str, tree: str | None, resources: ExitStack) -> tuple[Store, str | None]:
    """The file's events, and its UUID if it has one. Without `tree`, those of the formats are tried."""
    if is_parquet(path):
        return ParquetTable(path, resources), None
    file = RootFile(path, resources)
    return file.first_of([tree] if tree else usual_trees()), file.uuid


def usual_trees() -> list[str]:
    return [name for kind in FORMATS[::-1] for name in kind.trees]


def format_of(store: Store) -> Format:
    return next(kind(store) for kind in FORMATS if kind.recognises(store))


def is_parquet(path: str) -> bool:
    """A local file is known by its first bytes, and a remote one by its name."""
    if "://" in path:
        return urlsplit(path).path.lower().endswith((".parquet", ".parq", ".pq"))
    with Path(path).open("rb") as file:
        start = file.read(4)
    if not start:
        raise UnreadableFileError("the file is empty")
    if start not in (b"root", b"PAR1"):
        raise UnreadableFileError("not a ROOT file, nor a parquet file")
    return start == b"PAR1"
