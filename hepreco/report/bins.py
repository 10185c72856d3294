"""Histograms among other JSON, with their bins either in the text or in a parquet file.

As text, a bin takes 40 bytes and 2 microseconds, and all must be parsed to reach one. In parquet, each histogram is
a row group with the columns `values` and `variances`, and its JSON record has the number of that group.
"""

import json
from collections import UserDict
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import hist
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hepreco.errors import HeprecoError, one_line
from hepreco.report.distribution import Histogram, sums_of
from hepreco.report.uhi_format import axes_to_uhi, from_uhi, to_uhi

_COLUMNS = ("values", "variances")
_SCHEMA = pa.schema([pa.field(name, pa.float64(), nullable=False) for name in _COLUMNS])


def dumps(content: Any, set_aside: list[Histogram] | None = None) -> str:
    """JSON, with histograms in the UHI format. With `set_aside`, the weighted ones leave their bins to `write`."""

    def record(value: Any) -> Any:
        if not isinstance(value, hist.Hist):
            return dict(value)
        if set_aside is None or value.storage_type is not hist.storage.Weight or not value.size:
            return to_uhi(value)
        set_aside.append(value)
        return axes_to_uhi(value) | {"storage": {"type": "weighted", "row_group": len(set_aside) - 1}}

    return json.dumps(content, default=record)


def write(path: Path, histograms: Iterable[Histogram], note: str) -> None:
    """The bins of those that `dumps` set aside, with some text."""
    options = {"compression": "zstd", "use_dictionary": False, "write_statistics": False, "write_page_checksum": True}
    with (
        path.open("wb") as file,
        pq.ParquetWriter(file, _SCHEMA.with_metadata({"note": note}), **options) as writer,
    ):
        for histogram in histograms:
            # By way of buffers, as pyarrow imports pandas before it converts an array.
            buffers = [(sums.size, [None, pa.py_buffer(sums.flatten())]) for sums in sums_of(histogram)]
            table = pa.Table.from_arrays([pa.Array.from_buffers(pa.float64(), *b) for b in buffers], schema=_SCHEMA)
            writer.write_table(table, row_group_size=max(len(table), 1))


def loads(text: str | bytes, set_aside: Callable[[dict[str, Any]], Any]) -> Any:
    """The opposite of `dumps`. `set_aside` is given each record whose bins are elsewhere."""

    def revived(record: dict[str, Any]) -> Any:
        if not isinstance(record.get("uhi_schema"), int):
            return record
        return set_aside(record) if "row_group" in record["storage"] else from_uhi(record)

    return json.loads(text, object_hook=revived)


class Reader:
    """What `write` wrote. The file stays open, so it can still be read after another has taken its place."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = self._guarded(partial(pq.ParquetFile, path, page_checksum_verification=True))
        self.note: str = (self._file.metadata.metadata or {}).get(b"note", b"").decode()

    def histogram(self, record: dict[str, Any]) -> Histogram:
        def read() -> Histogram:
            table = self._file.read_row_group(record["storage"]["row_group"], use_threads=False)
            columns = {name: np.frombuffer(table[name].chunk(0).buffers()[1], count=len(table)) for name in _COLUMNS}
            return from_uhi(record | {"storage": record["storage"] | columns})

        histogram: Histogram = self._guarded(read)
        return histogram

    def _guarded(self, read: Callable[[], Any]) -> Any:
        try:
            return read()
        except FileNotFoundError:
            raise HeprecoError(f"{self._path}: is missing, and holds the bins of these results") from None
        except (OSError, pa.ArrowException, LookupError, TypeError, ValueError) as error:
            raise HeprecoError(f"{self._path}: damaged or cut off ({one_line(error)})") from None


class OnDemand(UserDict[str, Any]):
    """Histograms by name. One that is given as a `partial` is read when it is first asked for."""

    def __getitem__(self, name: str) -> Any:
        if isinstance(self.data[name], partial):
            self.data[name] = self.data[name]()
        return self.data[name]

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)
