"""A ROOT file of very many histograms.

uproot takes about a millisecond for each histogram, and a large analysis has a million templates. So uproot
serialises one histogram for each binning, and this module puts each template's numbers into those bytes and writes
the file's records. Their layout is that of https://root.cern/doc/master/classTFile.html, with 64-bit positions.
"""

import struct
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from io import BytesIO
from typing import Any, BinaryIO

import hist
import numpy as np
import uproot

from hepreco.physics.arrays import Array
from hepreco.report.distribution import sums_of

_BEGIN = 100  # the size of the file's header
_HEADER = struct.Struct(">4siiqqiiiBiqi18s")
_KEY = struct.Struct(">ihiIhhqq")
_DIRECTORY = struct.Struct(">hIIiiqqq18s")
_FREE_SPACE = struct.Struct(">hqq")
_DATE = 1 << 22 | 1 << 17  # ROOT's first day, so that equal contents give equal files
_UUID = b"\x00\x01" + bytes(16)
_COMPRESSION = uproot.LZ4(1)  # on records this small it gives nearly what zlib does, six times as fast


@cache
def _strings(*texts: str) -> bytes:
    return b"".join(map(uproot.serialization.string, texts))


class Binning:
    """Turns sums of weights into TH1D or TH2D objects with the given axes."""

    def __init__(self, axes: Sequence[Any]) -> None:
        self.class_name = f"TH{len(axes)}D"
        histogram = hist.Hist(*axes, storage=hist.storage.Weight())
        self._empty = uproot.to_writable(histogram.copy())
        self._named: dict[str, bytes] = {}
        # Numbers that occur nowhere else show where uproot puts each field. Counted from the end, the places are
        # the same for every name. The statistics stay 0, for which ROOT works them out from the bins.
        sumw, sumw2 = sums_of(histogram)
        sumw[...], sumw2[...] = np.pi, np.sqrt(2)
        marked = uproot.to_writable(histogram)
        content = marked.serialize()
        entries = content.index(struct.pack(">d", marked.member("fEntries"))) - len(content)
        variances, values = (content.rindex(sums.astype(">f8").tobytes()) - len(content) for sums in (sumw2, sumw))
        self._before_entries, self._before_variances = slice(entries), slice(entries + 8, variances)
        self._before_values = slice(variances + sumw2.nbytes, values)

    def objects(self, names: Sequence[str], sumw: Array, sumw2: Array) -> Iterator[tuple[str, str, bytes]]:
        """The class, name and bytes of each. The arrays have one histogram for each name, without flow bins."""
        # ROOT has flow bins, and its x runs fastest.
        padded = np.zeros((2, len(names), *(size + 2 for size in sumw.shape[:0:-1])), ">f8")
        padded.T[(slice(1, -1),) * (sumw.ndim - 1)] = np.stack(
            [np.moveaxis(sumw, 0, -1), np.moveaxis(sumw2, 0, -1)], -1
        )
        totals, variances = padded.reshape(2, len(names), -1).sum(axis=2)
        entries = (totals**2 / np.where(variances > 0, variances, 1)).tolist()
        for name, count, values, squares in zip(names, entries, *padded, strict=True):
            if name not in self._named:
                self._named[name] = self._empty.serialize(name=name)
            empty = self._named[name]
            parts = empty[self._before_entries], struct.pack(">d", count), empty[self._before_variances]
            yield self.class_name, name, b"".join((*parts, squares, empty[self._before_values], values))


@dataclass
class _Directory:
    position: int
    parent: int
    name_size: int
    """How far after `position` the directory's own record starts."""
    labels: bytes
    keys: bytearray = field(default_factory=bytearray)
    n_keys: int = 0


class RootFile:
    """Call `add` for each folder, and then `finish`."""

    def __init__(self, handle: BinaryIO, name: str) -> None:
        self._handle, self._end = handle, _BEGIN
        handle.write(bytes(_BEGIN))
        names, labels = _strings(name, ""), _strings("TFile", name, "")
        key = self._write(labels, names + bytes(_DIRECTORY.size), parent=0)
        self._directories: dict[tuple[str, ...], _Directory] = {(): _Directory(_BEGIN, 0, len(key + names), labels)}

    def add(self, folder: tuple[str, ...], objects: Iterable[tuple[str, str, bytes]]) -> None:
        directory = self._directory(folder)
        for class_name, name, content in objects:
            stored = uproot.compression.compress(content, _COMPRESSION)
            directory.keys += self._write(_strings(class_name, name, ""), stored, directory.position, len(content))
            directory.n_keys += 1

    def finish(self) -> None:
        records = {}
        for each in self._directories.values():
            keys_at = self._end
            self._write(each.labels, struct.pack(">i", each.n_keys) + each.keys, each.position)
            sizes, places = (self._end - keys_at, each.name_size), (each.position, each.parent, keys_at)
            records[each.position + each.name_size] = _DIRECTORY.pack(1005, _DATE, _DATE, *sizes, *places, _UUID)
        top, classes_at = self._directories[()], self._end
        self._write(_strings("TList", "StreamerInfo", "Doubly linked list"), _class_descriptions(), _BEGIN)
        free_at = self._end
        end = free_at + _KEY.size + len(top.labels) + _FREE_SPACE.size
        self._write(top.labels, _FREE_SPACE.pack(1001, end, end + 2_000_000_000), _BEGIN)
        free, classes = (free_at, end - free_at, 1), (classes_at, free_at - classes_at)
        records[0] = _HEADER.pack(b"root", 1062400, _BEGIN, end, *free, top.name_size, 8, 401, *classes, _UUID)
        for position, record in records.items():
            self._handle.seek(position)
            self._handle.write(record)

    def _directory(self, path: tuple[str, ...]) -> _Directory:
        if path not in self._directories:
            parent, labels = self._directory(path[:-1]), _strings("TDirectory", path[-1], path[-1])
            position, key = self._end, self._write(labels, bytes(_DIRECTORY.size), parent.position)
            parent.keys += key
            parent.n_keys += 1
            self._directories[path] = _Directory(position, parent.position, len(key), labels)
        return self._directories[path]

    def _write(self, labels: bytes, stored: bytes, parent: int, full_size: int | None = None) -> bytes:
        """Append a record, and return its key. `labels` are its class, name and title."""
        key_size = _KEY.size + len(labels)
        size = key_size + len(stored)
        key = _KEY.pack(size, 1004, full_size or len(stored), _DATE, key_size, 1, self._end, parent) + labels
        self._handle.write(key + stored)
        self._end += size
        return key


@cache
def _class_descriptions() -> bytes:
    """ROOT's "streamers" of the histogram classes, from a file that uproot writes."""
    written = _KeptOpen()
    with uproot.recreate(written, compression=None) as file:
        file["one"], file["two"] = np.histogram([0]), np.histogram2d([0], [0])
    content = written.getvalue()
    with uproot.open(BytesIO(content)) as file:
        start = file.file.fSeekInfo
    _, _, size, _, key_size = struct.unpack_from(">ihiIh", content, start)
    return content[start + key_size : start + key_size + size]


class _KeptOpen(BytesIO):
    def close(self) -> None:
        """uproot closes the file that it has written."""
