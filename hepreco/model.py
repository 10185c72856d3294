"""Loading a model from its ONNX file. The only place that onnxruntime is used."""

import hashlib
import inspect
import json
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Literal

import awkward as ak
import numpy as np
import onnxruntime

from hepreco import external
from hepreco.errors import HeprecoError, did_you_mean, one_line
from hepreco.physics import on_dask
from hepreco.physics.arrays import Array
from hepreco.physics.objects import Objects
from hepreco.physics.selection import Selection
from hepreco.settings import check_format_version, validate
from hepreco.systems import BY_TASK
from hepreco.systems.card import FORMAT_VERSION, METADATA_KEY, Card

Device = Literal["cpu", "cuda"]
# TF32 would round every matrix product to 10 bits.
_PROVIDERS: dict[str, tuple[str, dict[str, str]]] = {
    "cpu": ("CPUExecutionProvider", {}),
    "cuda": ("CUDAExecutionProvider", {"use_tf32": "0"}),
}
SHIPPED = Path(__file__).with_name("models")


class Model:
    """A trained network, with the selection and the features that it needs. Get one with `Model.load`.

    A model needs no torch. It pickles with its weights, so it can be an attribute of a coffea processor.

    Examples:
        >>> model = hepreco.Model.load("cpt")
        >>> tops = model(events[:10])
        >>> ak.num(tops).tolist()[:3]
        [2, 2, 2]
    """

    def __init__(
        self, onnx: bytes, name: str, threads: int = 1, preprocessing: bytes | None = None, device: Device = "cpu"
    ) -> None:
        self.name, self.threads, self.device = name, threads, device
        self.digest = hashlib.sha256(onnx).hexdigest()
        self.onnx = onnx
        try:
            session = self._session()
        except HeprecoError:
            raise
        except Exception as error:  # onnxruntime's errors have no base class of their own
            raise HeprecoError(f"{name}: not an ONNX model, or a damaged one ({one_line(error)})") from None
        metadata = session.get_modelmeta().custom_metadata_map
        self.description: Card | external.External
        if METADATA_KEY in metadata:
            self.description = _read_card(metadata[METADATA_KEY], name)
        else:
            inputs = [external.Input(i.name, _dtype(i.type), tuple(i.shape)) for i in session.get_inputs()]
            outputs = [output.name for output in session.get_outputs()]
            self.description = external.describe(name, inputs, outputs, metadata, preprocessing)

    @classmethod
    def load(cls, source: str | Path, *, threads: int = 1, device: Device = "cpu") -> "Model":
        """Open a model.

        Args:
            source: The name of a shipped model, such as "cpt" or "gn2", or the path of an ONNX file.
            threads: For onnxruntime. One suits jobs that run a process on each core.
            device: "cuda" runs the network on a GPU, which needs onnxruntime-gpu.

        Returns:
            The model, ready to be called on events.

        Examples:
            >>> hepreco.Model.load("gn2")
            <hepreco.Model 'gn2'>
        """
        names = shipped_names()
        path = SHIPPED / f"{source}.onnx" if source in names else Path(source)
        if not path.is_file():
            hint = did_you_mean(str(source), names)
            raise HeprecoError(f"{source}: neither a file nor a shipped model ({', '.join(names)}){hint}")
        beside = path.with_name("preprocess.json")
        return cls(
            external.read_with_weights(path),
            str(source),
            threads,
            beside.read_bytes() if beside.is_file() else None,
            device,
        )

    def __repr__(self) -> str:
        return f"<hepreco.Model {self.name!r}>"

    @property
    def card(self) -> Card:
        """The task, selection and provenance of a model that hepreco trained."""
        if not isinstance(self.description, Card):
            raise HeprecoError(
                f"{self.name}: an ONNX file, but not a hepreco model, so it cannot find its own inputs; "
                "in Python, call it with a dict of its variables"
            )
        return self.description

    @property
    def selection(self) -> Selection:
        """The selection that the model was trained with, and that calling it applies."""
        return self.card.selection

    def __call__(
        self,
        events: ak.Array | dict[str, Any],
        selection: Selection | None = None,
        *,
        draws: int | None = None,
        seed: int | None = None,
        tracks: bool | None = None,
        jet_scale: float | None = None,
        costs: Any = None,
        reweight: bool | None = None,
    ) -> ak.Array:
        """Apply the model. Each kind of model takes only its own options, and refuses the others.

        Args:
            events: NanoEvents in any of coffea's modes, or what `hepreco.read` returns. A model that hepreco did not
                train takes a dict from its variables to awkward arrays.
            selection: The objects that the model sees; by default those that it was trained with.
            draws: For `cpt`: how many draws from each event's posterior to add, as the field `draws`.
            seed: For those draws, and for a filter's choice of events.
            tracks: For a tagger: add each track's predicted origin and vertex.
            jet_scale: For a classifier that was trained to be told: the shift that the jets are taken to have.
            costs: For a filter: the times of `generation`, `network` and `simulation` to tune it to.
            reweight: For a filter: add the weights that correct a plain cut on its score.

        Returns:
            One entry for each event, whether it passes the event cuts or not: its tops, its jets' tags, or its score.

        Examples:
            >>> tops = hepreco.Model.load("cpt")(events[:10], hepreco.Selection(btag_threshold=0.5))
            >>> bool(ak.all(abs(tops.mass - 172.5) < 5))
            True
        """
        options = _given(draws=draws, seed=seed, tracks=tracks, jet_scale=jet_scale, costs=costs, reweight=reweight)
        if isinstance(self.description, external.External) and isinstance(events, dict) and not options:
            return self.description.apply(self.network, events)
        selection = selection or self.selection
        apply = partial(self._checked(self.card.apply, options), self.network, selection=selection)
        if on_dask.is_dask(events):
            return on_dask.mapped(apply, events, selection.branches() | self.card.branches())
        return apply(events)

    def predict(self, objects: Objects, *, draws: int | None = None, seed: int | None = None) -> ak.Array:
        """Apply a top model to objects that you have selected yourself.

        Args:
            objects: The jets, leptons and missing momentum of each event.
            draws: How many draws from each event's posterior to add.
            seed: For those draws.

        Returns:
            Events x tops. An event without any object has none.

        Examples:
            >>> jets = events.Jet[events.Jet.pt > 30][:10]
            >>> len(hepreco.Model.load("cpt").predict(hepreco.Objects(jets=jets, met=events.MET[:10])))
            10
        """
        return self._checked(self.card.predict, _given(draws=draws, seed=seed))(self.network, objects)

    def _checked(self, method: Callable[..., ak.Array], options: dict[str, Any]) -> Callable[..., ak.Array]:
        for option in options.keys() - inspect.signature(method).parameters.keys():
            raise HeprecoError(f"{self.name}: a model for the task '{self.card.task}' has no option '{option}'")
        return partial(method, **options)

    def network(self, inputs: dict[str, Array]) -> dict[str, Array]:
        """Run the bare ONNX graph on one batch, with its inputs and outputs by name."""
        try:
            outputs: list[Array] = self._session().run(None, inputs)
        except Exception as error:
            raise HeprecoError(f"{self.name}: the network refuses its inputs ({one_line(error)})") from None
        return dict(zip(self.description.outputs, outputs, strict=False))

    def _session(self) -> onnxruntime.InferenceSession:
        return _open_session(self.onnx, self.threads, self.device)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def shipped_names() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.onnx"))


def _read_card(text: str, name: str) -> Card:
    try:
        stored = json.loads(text)
    except ValueError as error:
        raise HeprecoError(f"{name}: its metadata is damaged ({one_line(error)})") from None
    check_format_version(stored, FORMAT_VERSION, name)
    task, version = str(stored.get("task")), stored.get("feature_version")
    kind = BY_TASK[task].card if task in BY_TASK else None
    if kind is None or version not in range(1, kind.model_fields["feature_version"].default + 1):
        raise HeprecoError(f"{name}: this hepreco lacks version {version} of the task '{task}'; upgrade it")
    return validate(kind, stored, name)


def _dtype(onnx_type: str) -> np.dtype[Any]:
    name = onnx_type.removeprefix("tensor(").removesuffix(")")
    return np.dtype({"float": "float32"}.get(name, name if name in np.sctypeDict else object))


@lru_cache(maxsize=16)
def _open_session(onnx: bytes, threads: int, device: Device) -> onnxruntime.InferenceSession:
    """Sessions do not pickle, so each process opens its own, once."""
    if device not in _PROVIDERS:
        raise HeprecoError(f"the device must be one of {', '.join(_PROVIDERS)}, not '{device}'")
    provider, _ = _PROVIDERS[device]
    if provider not in onnxruntime.get_available_providers():
        raise HeprecoError(f"this onnxruntime has no {provider}; install onnxruntime-gpu in its place")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    options.log_severity_level = 4  # failures come back as exceptions anyway
    slower = ["SkipLayerNormFusion"]  # than the two steps that it replaces
    session = onnxruntime.InferenceSession(onnx, options, providers=[_PROVIDERS[device]], disabled_optimizers=slower)
    if provider not in session.get_providers():  # onnxruntime would go on with the CPU
        raise HeprecoError(f"onnxruntime's {provider} could not start; check the GPU and its CUDA and cuDNN libraries")
    return session
