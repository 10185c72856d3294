"""The only list of the formats, and opening a file as one of them."""

from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

from hepreco.errors import UnreadableFileError
from hepreco.io.atlas_hdf5 import AtlasHdf5, Hdf5Tables
from hepreco.io.columns import Store
from hepreco.io.delphes import Delphes
from hepreco.io.nanoaod import Format
from hepreco.io.parquet import ParquetTable
from hepreco.io.physlite import Physlite
from hepreco.io.root import RootFile

FORMATS: tuple[type[Format], ...] = (AtlasHdf5, Delphes, Physlite, Format)  # the last takes any file
_FIRST_BYTES = {b"root": "root", b"PAR1": "parquet", b"\x89HDF": "hdf5"}
_SUFFIXES = dict.fromkeys((".parquet", ".parq", ".pq"), "parquet") | dict.fromkeys((".h5", ".hdf5"), "hdf5")


def open_store(path: str, tree: str | None, resources: ExitStack) -> tuple[Store, str | None]:
    """The file's events, and its UUID if it has one. Without `tree`, those of the formats are tried."""
    container = container_of(path)
    if container == "parquet":
        return ParquetTable(path, resources), None
    if container == "hdf5":
        return Hdf5Tables(path, tree, resources), None
    file = RootFile(path, resources)
    return file.first_of([tree] if tree else usual_trees()), file.uuid


def usual_trees() -> list[str]:
    return [name for kind in FORMATS[::-1] for name in kind.trees]


def format_of(store: Store) -> Format:
    return next(kind(store) for kind in FORMATS if kind.recognises(store))


def container_of(path: str) -> str:
    """Either "root", "parquet" or "hdf5". A local file is known by its first bytes, and a remote one by its name."""
    if "://" in path:
        return _SUFFIXES.get(Path(urlsplit(path).path).suffix.lower(), "root")
    with Path(path).open("rb") as file:
        start = file.read(4)
    if not start:
        raise UnreadableFileError("the file is empty")
    if start not in _FIRST_BYTES:
        if b"Hep" in start or ".hepmc" in Path(path).name:
            raise UnreadableFileError("holds HepMC records, which only hepreco filter and hepreco train --labels read")
        raise UnreadableFileError("not a ROOT file, nor a parquet or HDF5 file")
    return _FIRST_BYTES[start]
