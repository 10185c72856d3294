"""ATLAS's HDF5 files of `jets` and `tracks`, as its dumper, atlas-ftag-tools and salt write them. An entry is a jet."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import awkward as ak
import fsspec
import numpy as np

from hepreco.errors import HeprecoError, UnreadableFileError
from hepreco.io.columns import Column, Entries, Store
from hepreco.io.nanoaod import Format
from hepreco.physics.arrays import Array, flat

_JETS = "jets"
_ROWS_AT_ONCE = 4096  # padded rows are several times the size of what is kept of them
_HEAD = 200  # jets from which the units are judged
# No sample's median is as high as this in GeV, or as low in MeV.
_MEDIAN_JET_PT, _MEDIAN_TRACK_MOMENTUM = 3000, 300
_PION_MASS = 0.1396
_FLAVOUR_CODES = {"bjets": 5, "cjets": 4, "ujets": 0, "taujets": 15}
_NEEDED = ("deta", "dphi", "qOverP", "d0", "z0SinTheta")
# Each of NanoAOD's fields, and its names in the releases of ATLAS's dumper.
_AS_THEY_ARE = {
    "origin": ("ftagTruthOriginLabel", "truthOriginLabel"),
    "vertex": ("ftagTruthVertexIndex", "truthVertexIndex"),
    "phiErr": ("phiUncertainty",),
    "thetaErr": ("thetaUncertainty",),
    "nPixelHits": ("numberOfPixelHits",),
    "nStripHits": ("numberOfSCTHits",),
    "nInnermostHits": ("numberOfInnermostPixelLayerHits",),
    "nNextToInnermostHits": ("numberOfNextToInnermostPixelLayerHits",),
    "nInnermostSharedHits": ("numberOfInnermostPixelLayerSharedHits",),
    "nInnermostSplitHits": ("numberOfInnermostPixelLayerSplitHits",),
    "nPixelSharedHits": ("numberOfPixelSharedHits",),
    "nPixelSplitHits": ("numberOfPixelSplitHits",),
    "nStripSharedHits": ("numberOfSCTSharedHits",),
    "nPixelHoles": ("numberOfPixelHoles",),
    "nStripHoles": ("numberOfSCTHoles",),
}
_SIGNIFICANCES = {
    "d0": ("IP3D_signed_d0_significance", "lifetimeSignedD0Significance"),
    "z0SinTheta": ("IP3D_signed_z0_significance", "lifetimeSignedZ0SinThetaSignificance"),
}


class Hdf5Tables(Store):
    """A field of a dataset is named `jets.pt` or `tracks.d0`. A row of slots for each jet gives lists."""

    def __init__(self, path: str, tracks: str | None, resources: ExitStack) -> None:
        super().__init__()
        try:
            import h5py
            import hdf5plugin  # noqa: F401  (atlas-ftag-tools compresses with LZ4)
        except ImportError:
            raise HeprecoError("is an HDF5 file; to read those, run: pip install 'hepreco[hdf5]'") from None

        source = resources.enter_context(fsspec.open(path)) if "://" in path else path
        file = resources.enter_context(h5py.File(source, "r"))
        tables = {name: found for name, found in file.items() if isinstance(found, h5py.Dataset) and found.dtype.names}
        if _JETS not in tables or tables[_JETS].ndim != 1:
            raise HeprecoError(f"is an HDF5 file, but has no dataset '{_JETS}' with one record a jet, as ATLAS's have")
        self.n_events = len(tables[_JETS])
        self._tables = {name: table for name, table in tables.items() if name == _JETS or table.ndim == 2}
        for name, table in self._tables.items():
            if len(table) != self.n_events:
                raise HeprecoError(f"has {self.n_events} jets, but {len(table)} rows of {name}")
            for part in table.virtual_sources() if table.is_virtual else ():  # HDF5 would read zeros in its place
                if part.file_name != "." and not (Path(path).parent / part.file_name).exists():
                    raise UnreadableFileError(f"its virtual dataset {name} needs {part.file_name}, which is missing")
        self._types = {
            f"{name}.{field}": np.dtype(np.float32) if kind == np.float16 else kind.newbyteorder("=")
            for name, table in self._tables.items()
            for field, (kind, *_) in table.dtype.fields.items()
            if kind.kind in "biuf"
        }
        self.names, self.lists = self._types.keys(), [name for name in self._tables if name != _JETS]
        self.tracks = _chosen_tracks(self.lists, tracks)
        self.flavours = np.ravel(tables[_JETS].attrs.get("flavour_label", [])).astype(str).tolist()
        """The names of the values of `flavour_label`, in a preprocessed file."""
        self._latest: dict[str, tuple[range, Array, Array]] = {}

    def form(self, name: str) -> ak.forms.Form:
        values = ak.forms.from_dtype(self._types[name])
        return values if name.startswith(f"{_JETS}.") else ak.forms.ListOffsetForm("i64", values)

    def block_edges(self, name: str) -> Array:
        return np.append(np.arange(0, self.n_events, _ROWS_AT_ONCE), self.n_events)

    def unpack(self, name: str, start: int, stop: int) -> ak.Array:
        """All fields of a row are compressed together, so the rows that were read last are kept for the next field."""
        table, _, field = name.partition(".")
        held = self._latest[table][0] if table in self._latest else range(0)
        if not held.start <= start < stop <= held.stop:
            held = range(start, stop)
            records, counts = zip(*self._filled(self._tables[table], held), strict=True)
            self._latest[table] = held, np.concatenate(records), np.concatenate(counts)
        _, every, lengths = self._latest[table]
        values = ak.Array(np.ascontiguousarray(every[field], self._types[name]))
        return (values if table == _JETS else ak.unflatten(values, lengths))[start - held.start : stop - held.start]

    @staticmethod
    def _filled(table: Any, rows: range) -> Iterator[tuple[Array, Array]]:
        """The records that are not padding, and how many each row has."""
        for first in rows[::_ROWS_AT_ONCE]:
            block = table[first : min(first + _ROWS_AT_ONCE, rows.stop)]
            block = block.reshape(len(block), -1)
            if table.ndim == 1:
                filled = np.ones(block.shape, bool)
            elif "valid" in block.dtype.names:
                filled = block["valid"] != 0
            else:  # older files pad with NaN or with zeros
                floats = [block[field] for field in block.dtype.names if block.dtype[field].kind == "f"]
                filled = np.any([np.isfinite(values) & (values != 0) for values in floats or [block["pt"]]], axis=0)
            yield block[filled], filled.sum(axis=1)


def _chosen_tracks(lists: list[str], given: str | None) -> str | None:
    if given is not None and given not in lists:
        raise HeprecoError(f"has no dataset of tracks '{given}', but {', '.join(lists) or 'none'}; see layout.tree")
    versions = [name for name in lists if name.startswith("tracks")]
    if given is None and len(versions) > 1 and "tracks" not in versions:
        raise HeprecoError(f"has {' and '.join(versions)}; choose one, as in layout.tree: {versions[0]}")
    return given or min(versions, key=len, default=None)


class AtlasHdf5(Format):
    name = "ATLAS HDF5"
    trees = ()
    identified = True
    store: Hdf5Tables

    @classmethod
    def recognises(cls, store: Store) -> bool:
        return isinstance(store, Hdf5Tables)

    def columns(self) -> dict[str, Column]:
        """`Jet` and `PFCands` as in PFNano, and each dataset of lists as it is stored."""
        columns = self._jets()
        if self.store.tracks:
            columns |= {f"PFCands_{field}": column for field, column in self._tracks(columns).items()}
        for table in self.store.lists:
            collection = "tracks" if table == self.store.tracks else re.sub(r"_(.)", lambda m: m[1].upper(), table)
            stored = self._fields(table) if table == self.store.tracks or collection != "tracks" else {}
            columns |= {f"{collection}_{field}": column for field, column in stored.items()}
            columns |= {f"n{collection}": column.then(ak.num) for column in list(stored.values())[:1]}
        return {name: column._replace(converted=True) for name, column in columns.items()}

    def _fields(self, table: str) -> dict[str, Column]:
        prefix = f"{table}."
        return {name.removeprefix(prefix): Column.stored(name) for name in self.store.names if name.startswith(prefix)}

    def _jets(self) -> dict[str, Column]:
        stored = self._fields(_JETS)
        axis = {field: next((n for n in (field, f"{field}_btagJes") if n in stored), None) for field in ("pt", "eta")}
        if axis["pt"] is None or axis["eta"] is None:
            raise HeprecoError("its jets need pt and eta, or pt_btagJes and eta_btagJes")
        pt = self._first(stored[axis["pt"]])
        if np.any(pt < 0):
            raise HeprecoError(f"its jets' {axis['pt']} can be negative, so it seems to be scaled; use the file before")
        per_gev = 1 if len(pt) and np.median(pt) < _MEDIAN_JET_PT else 1000
        self.remarks.append(
            f"HDF5: each entry is one jet, whose pT is {axis['pt']} in {'MeV' if per_gev == 1000 else 'GeV'}."
        )
        zero = stored[axis["eta"]].then(ak.zeros_like)
        fields = {"phi": zero} | stored | {"eta": stored[axis["eta"]]}
        for field, column in (("pt", stored[axis["pt"]]), ("mass", stored.get("mass", zero))):
            fields[field] = column.then(lambda values: values / np.float32(per_gev))
        if "HadronConeExclTruthLabelID" in stored:
            fields["hadronFlavour"] = stored["HadronConeExclTruthLabelID"]
        elif "flavour_label" in stored:
            fields["hadronFlavour"] = stored["flavour_label"].then(partial(_flavour_codes, self.store.flavours))
        columns = {f"Jet_{field}": column for field, column in fields.items()}
        if "hadronFlavour" in fields:
            columns["genWeight"] = zero.then(ak.ones_like)
            self.remarks.append("HDF5: each jet counts once, as in puma, unless layout.branches gives a genWeight.")
        return columns | ({"event": stored["eventNumber"]} if "eventNumber" in stored else {})

    def _tracks(self, jets: dict[str, Column]) -> dict[str, Column]:
        """Made from the variables that ATLAS's taggers take, so that a tagger gets those very values back."""
        stored = self._fields(str(self.store.tracks))
        if not set(_NEEDED) <= stored.keys():
            lacking = ", ".join(name for name in _NEEDED if name not in stored)
            self.remarks.append(f"HDF5: {self.store.tracks} lacks {lacking}, so it is not read as PFCands.")
            return {}
        bend = np.abs(self._first(stored["qOverP"]))
        per_gev = 1 if len(bend) and np.median(bend) > 1 / _MEDIAN_TRACK_MOMENTUM else 1000
        self.remarks.append(
            f"HDF5: PFCands are {self.store.tracks}, with qOverP in 1/{'MeV' if per_gev == 1000 else 'GeV'}."
        )
        eta = _computed(np.add, stored["deta"], jets["Jet_eta"])
        stretch = eta.then(np.cosh)  # 1 / sin(theta)
        fields = {
            "pt": _computed(lambda bend, by: 1 / (per_gev * abs(bend) * by), stored["qOverP"], stretch),
            "eta": eta,
            "phi": _computed(lambda a, b: (a + b + np.pi) % (2 * np.pi) - np.pi, stored["dphi"], jets["Jet_phi"]),
            "mass": stored["d0"].then(partial(ak.full_like, fill_value=_PION_MASS)),
            "charge": stored["qOverP"].then(lambda bend: ak.values_astype(2 * (bend > 0) - 1, np.int32)),
            "d0": _computed(lambda mm: mm / 10, stored["d0"]),
            "dz": _computed(lambda mm, by: mm * by / 10, stored["z0SinTheta"], stretch),
        }
        if across := _uncertainty(stored, "d0"):
            fields["d0Err"] = _computed(lambda mm: mm / 10, across)
        if along := _uncertainty(stored, "z0SinTheta"):
            fields["dzErr"] = _computed(lambda mm, by: mm * by / 10, along, stretch)
        if "qOverPUncertainty" in stored:
            fields["qOverPErr"] = _computed(lambda error: per_gev * error, stored["qOverPUncertainty"])
        if "leptonID" in stored:  # a signed PDG code, or 0
            fields["pdgId"] = _computed(_pdg_codes, stored["leptonID"], fields["charge"])
        return fields | {ours: stored[n] for ours, names in _AS_THEY_ARE.items() for n in names[::-1] if n in stored}

    def _first(self, column: Column) -> Array:
        values = flat(column.read(Entries(self.store, 0, min(_HEAD, self.store.n_events))))
        return np.asarray(values[np.isfinite(values) & (values != 0)])


def _computed(compute: Callable[..., Any], first: Column, *others: Column) -> Column:
    """A value for each track, in double precision. The `others` may also have one value a jet."""

    def read(entries: Entries) -> ak.Array:
        lists = entries.once(first.read)
        counts = flat(ak.num(lists))
        given = (lists, *(entries.once(column.read) for column in others))
        values = [np.repeat(flat(each), counts) if each.ndim == 1 else flat(each) for each in given]
        with np.errstate(all="ignore"):  # a tagger leaves out tracks that are not finite
            return ak.unflatten(compute(*(each.astype(float) for each in values)), counts)

    return Column(read)


def _uncertainty(stored: dict[str, Column], name: str) -> Column | None:
    """Training files hold only the significance. Where that is 0, any uncertainty gives it back."""
    if f"{name}Uncertainty" in stored:
        return stored[f"{name}Uncertainty"]
    for significance in (stored[key] for key in _SIGNIFICANCES[name] if key in stored):
        return _computed(lambda mm, pull: np.where(mm * pull == 0, 1, abs(mm / pull)), stored[name], significance)
    return None


def _pdg_codes(lepton: Array, charge: Array) -> Array:
    return np.asarray(np.where(np.isin(abs(lepton), (11, 13)), -abs(lepton), 211) * charge, np.int32)


def _flavour_codes(names: list[str], labels: ak.Array) -> ak.Array:
    codes = np.array([*(_FLAVOUR_CODES.get(name.removeprefix("ghost"), -1) for name in names), -1], np.int32)
    found = codes[np.clip(flat(labels).astype(int), -1, len(names))]
    if np.any(found < 0):
        raise HeprecoError(
            f"flavour_label stands for {', '.join(names) or 'classes that the file does not name'}, and not only for "
            f"{', '.join(_FLAVOUR_CODES)}; give Jet_hadronFlavour as a formula of Jet_flavour_label in layout.branches"
        )
    return ak.Array(found)
