"""Loading a model from its ONNX file, and running it on events in batches."""

import hashlib
import json
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

import awkward as ak
import numpy as np
import onnxruntime

from hepreco.batching import equal_length_batches, gather
from hepreco.errors import HeprecoError, did_you_mean, one_line
from hepreco.physics.selection import Objects, Selection
from hepreco.physics.table import Array, Table
from hepreco.settings import Settings, check_format_version, validate
from hepreco.tasks import tops

FORMAT_VERSION = 1
METADATA_KEY = "hepreco"
SHIPPED = Path(__file__).with_name("models")

_ROWS_IN_A_BATCH = 1024  # keeps a layer's activations in the processor's cache
# Vectorised kernels round the last few values of a tensor differently. With whole multiples of this many events
# there are no such last few, so an event's result is the same to the bit whatever else is in its batch.
_BATCH_MULTIPLE = 16


class Card(Settings):
    """What a model file says about itself."""

    format_version: int = FORMAT_VERSION
    task: Literal["tops"]
    feature_version: int
    selection: Selection
    provenance: dict[str, Any]


class Model:
    """A trained network, with the selection and features that it needs. It pickles, weights and all."""

    def __init__(self, onnx: bytes, name: str, threads: int = 1) -> None:
        self.name, self.threads = name, threads
        self.digest = hashlib.sha256(onnx).hexdigest()
        self._onnx = onnx
        self.card = self._read_card()

    @classmethod
    def load(cls, source: str | Path, *, threads: int = 1) -> "Model":
        """A shipped model by name, or an ONNX file. One thread suits jobs that run a process on each core."""
        names = shipped_names()
        path = SHIPPED / f"{source}.onnx" if source in names else Path(source)
        if not path.is_file():
            hint = did_you_mean(str(source), names)
            raise HeprecoError(f"{source}: neither a file nor a shipped model ({', '.join(names)}){hint}")
        return cls(path.read_bytes(), str(source), threads)

    def __repr__(self) -> str:
        return f"<hepreco.Model {self.name!r}: {self.card.task}>"

    @property
    def selection(self) -> Selection:
        """The selection that the model was trained with, and that calling it applies."""
        return self.card.selection

    def __call__(self, events: ak.Array) -> ak.Array:
        return self.predict(self.selection(events))

    def predict(self, objects: Objects) -> ak.Array:
        """The tops of each event, whether it passed or not. An event with no object has none."""
        inputs = tops.features(objects)
        return tops.decode(self.run(inputs), inputs.counts > 0)

    def run(self, inputs: Table) -> Array:
        """The network's output for each event that has rows."""
        session = self._session()
        events = np.flatnonzero(inputs.counts)
        output = np.empty((inputs.n_events, *session.get_outputs()[0].shape[1:]), np.float32)
        for batch in equal_length_batches(inputs, events, _batch_size):
            filled = np.pad(batch, (0, -len(batch) % _BATCH_MULTIPLE), mode="edge")
            output[batch] = session.run(None, gather(inputs, filled))[0][: len(batch)]
        return output[events]

    def _session(self) -> onnxruntime.InferenceSession:
        return _open_session(self._onnx, self.threads)

    def _read_card(self) -> Card:
        try:
            metadata = self._session().get_modelmeta().custom_metadata_map
            stored = json.loads(metadata.get(METADATA_KEY, "null"))
        except Exception as error:  # onnxruntime's errors have no base class of their own
            raise HeprecoError(f"{self.name}: not an ONNX model, or a damaged one ({one_line(error)})") from None
        if stored is None:
            raise HeprecoError(f"{self.name}: an ONNX file, but not a hepreco model: it does not say what it needs")
        check_format_version(stored, FORMAT_VERSION, self.name)
        card = validate(Card, stored, self.name)
        if card.feature_version != tops.FEATURE_VERSION:
            raise HeprecoError(f"{self.name}: needs features of version {card.feature_version}; upgrade hepreco")
        return card


def shipped_names() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.onnx"))


def _batch_size(length: int) -> int:
    return max(_ROWS_IN_A_BATCH // length // _BATCH_MULTIPLE, 1) * _BATCH_MULTIPLE


@lru_cache(maxsize=16)
def _open_session(onnx: bytes, threads: int) -> onnxruntime.InferenceSession:
    """Sessions do not pickle, so each process opens its own, once."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    options.log_severity_level = 4  # failures come back as exceptions anyway
    return onnxruntime.InferenceSession(onnx, options, providers=["CPUExecutionProvider"])
