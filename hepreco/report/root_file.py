"""A ROOT file of very many histograms.

uproot takes about a millisecond for each histogram, and a large analysis has a million templates. So uproot
serialises one histogram for each binning, and this module puts each template's numbers into those bytes and writes
the file's records. Their layout is that of https://root.cern/doc/master/classTFile.html, with 64-bit positions.
"""

import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from io import BytesIO
from typing import Any, BinaryIO

import hist
import numpy as np
import uproot
from cramjam import lz4
from xxhash import xxh64_digest

from hepreco.report.distribution import Array, sums_of

_BEGIN = 100  # the size of the file's header
_HEADER = struct.Struct(">4siiqqiiiBiqi18s")
_KEY = struct.Struct(">ihiIhhqq")
_DIRECTORY = struct.Struct(">hIIiiqqq18s")
_FREE_SPACE = struct.Struct(">hqq")
_DATE = 1 << 22 | 1 << 17  # ROOT's first day, so that equal contents give equal files
_UUID = b"\x00\x01" + bytes(16)
_LZ4 = struct.Struct("3s6s8s")  # on records this small it gives nearly what zlib does, six times as fast


@cache
def _strings(*texts: str) -> bytes:
    return b"".join(map(uproot.serialization.string, texts))


class Binning:
    """Turns sums of weights into TH1D or TH2D objects with the given axes."""

    def __init__(self, axes: Sequence[Any]) -> None:
        self.class_name = f"TH{len(axes)}D"
        histogram = hist.Hist(*axes, storage=hist.storage.Weight())
        self._empty = uproot.to_writable(histogram.copy())
        self._named: dict[str, tuple[bytes, bytes]] = {}
        # Numbers that occur nowhere else show where uproot puts each field. Counted from the end, the places are
        # the same for every name. The statistics stay 0, for which ROOT works them out from the bins.
        sumw, sumw2 = sums_of(histogram)
        sumw[...], sumw2[...] = np.pi, np.sqrt(2)
        marked = uproot.to_writable(histogram)
        content = marked.serialize()
        entries = content.index(struct.pack(">d", marked.member("fEntries"))) - len(content)
        variances, values = (content.rindex(sums.astype(">f8").tobytes()) - len(content) for sums in (sumw2, sumw))
        # All but the beginning is the same for every name.
        self._beginning = slice(entries)
        self._variances, self._values = (
            slice(start - entries, start - entries + sumw.nbytes) for start in (variances, values)
        )
        self._ending = np.frombuffer(self._empty.serialize()[entries:], np.uint8)

    def objects(self, names: Sequence[str], sumw: Array, sumw2: Array) -> list[tuple[bytes, bytes]]:
        """The labels and the bytes of each. The arrays have one histogram for each name, without flow bins."""
        # ROOT has flow bins, and its x runs fastest.
        padded = np.zeros((2, len(names), *(size + 2 for size in sumw.shape[:0:-1])), ">f8")
        for whole, sums in zip(padded, (sumw, sumw2), strict=True):
            whole[(..., *(slice(1, -1),) * (sumw.ndim - 1))] = sums.swapaxes(1, -1)
        totals, variances = padded.reshape(2, len(names), -1).sum(axis=2)
        entries = (totals**2 / np.where(variances > 0, variances, 1)).astype(">f8")
        endings = np.tile(self._ending, (len(names), 1))
        for place, numbers in ((slice(8), entries), (self._values, padded[0]), (self._variances, padded[1])):
            endings[:, place] = numbers.reshape(len(names), -1).view(np.uint8)
        for name in set(names) - self._named.keys():
            self._named[name] = _strings(self.class_name, name, ""), self._empty.serialize(name=name)[self._beginning]
        rows = endings.view(f"V{len(self._ending)}").ravel().tolist()
        return [
            (labels, start + row)
            for (labels, start), row in zip(map(self._named.__getitem__, names), rows, strict=True)
        ]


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

    def add(self, folder: tuple[str, ...], objects: Sequence[tuple[bytes, bytes]]) -> None:
        """The loop is `_write` and uproot's `compress` written out, which halves its time."""
        directory, end, keys, records = self._directory(folder), self._end, list[bytes](), list[bytes]()
        for labels, content in objects:
            size, key_size = len(content), _KEY.size + len(labels)
            block: Any = lz4.compress_block(content, store_size=False)
            if (packed := len(block) + _LZ4.size) < size < 2**24:
                # ROOT's sizes have three bytes, and the first counts the checksum too.
                header = _LZ4.pack(b"L4\x01", (packed - 9 | size << 24).to_bytes(6, "little"), xxh64_digest(block))
            else:
                header, block, packed = b"", content, size
            key = _KEY.pack(key_size + packed, 1004, size, _DATE, key_size, 1, end, directory.position) + labels
            keys.append(key)
            records += key, header, block
            end += key_size + packed
        self._handle.write(b"".join(records))
        self._end, directory.n_keys = end, directory.n_keys + len(keys)
        directory.keys += b"".join(keys)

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

    def _write(self, labels: bytes, stored: bytes, parent: int) -> bytes:
        """Append a record, and return its key. `labels` are its class, name and title."""
        key_size = _KEY.size + len(labels)
        size = key_size + len(stored)
        key = _KEY.pack(size, 1004, len(stored), _DATE, key_size, 1, self._end, parent) + labels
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
