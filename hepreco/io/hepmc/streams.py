"""Files, pipes and their compression."""

import bz2
import gzip
import lzma
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

import pyarrow

from hepreco.atomic import replacing, saving

STANDARD = "-"  # the name of standard input, and of standard output
_DESCRIPTORS = ("/dev", "/dev/fd", "/proc/self/fd")


class _Compression(NamedTuple):
    magic: bytes
    reader: Callable[[IO[bytes]], Any]
    writer: Callable[[IO[bytes]], Any]


# The fastest levels, as the highest take longer than most generators.
_COMPRESSIONS = {
    ".gz": _Compression(b"\x1f\x8b", gzip.open, lambda file: gzip.GzipFile("", "wb", 1, file, mtime=0)),
    ".bz2": _Compression(b"BZh", bz2.open, lambda file: bz2.BZ2File(file, "wb", compresslevel=1)),
    ".xz": _Compression(b"\xfd7zXZ", lzma.open, lambda file: lzma.LZMAFile(file, "wb", preset=0)),  # noqa: SIM115
    ".zst": _Compression(
        b"\x28\xb5\x2f\xfd",
        lambda file: pyarrow.CompressedInputStream(file, "zstd"),
        lambda file: pyarrow.CompressedOutputStream(file, "zstd"),
    ),
}


@contextmanager
def reading(name: str) -> Iterator[IO[bytes]]:
    """The content of a file or pipe, whose first bytes say how it is compressed."""
    with open(sys.stdin.fileno(), "rb", closefd=False) if name == STANDARD else Path(name).open("rb") as file:
        start = file.peek()
        yield next((kind.reader(file) for kind in _COMPRESSIONS.values() if start.startswith(kind.magic)), file)


@contextmanager
def writing(name: str) -> Iterator[IO[bytes]]:
    """Compressed as the name's suffix says. A file appears only if the block succeeds."""
    path = Path(name)
    with saving(name), ExitStack() as stack:
        file: IO[bytes]
        if name == STANDARD:
            file = stack.enter_context(open(sys.stdout.fileno(), "wb", closefd=False))
        elif str(path.absolute().parent) in _DESCRIPTORS or (path.exists() and not path.is_file()):
            file = stack.enter_context(path.open("ab"))  # a pipe, or a file that the shell has opened
        else:
            file = stack.enter_context(stack.enter_context(replacing(path.resolve())).open("wb"))
        if compression := _COMPRESSIONS.get(path.suffix.lower()):
            file = stack.enter_context(compression.writer(file))
        yield file
