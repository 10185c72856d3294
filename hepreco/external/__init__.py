"""ONNX files that others exported: ATLAS's salt, CMS's weaver, and any other. The user supplies their variables."""

import importlib.util
import json
from collections.abc import Mapping
from pathlib import Path

from hepreco.errors import HeprecoError, one_line
from hepreco.external.plain import External, Graph, Input
from hepreco.external.salt import Salt
from hepreco.external.weaver import Weaver

__all__ = ["External", "Input", "describe", "read_with_weights"]

_WEIGHTS_ELSEWHERE = b"\x0a\x08location"  # how the format spells the key that names another file


def read_with_weights(path: Path) -> bytes:
    """The content of an ONNX file, with any weights that it keeps in a second file taken in."""
    content = path.read_bytes()
    if _WEIGHTS_ELSEWHERE not in content:
        return content
    if importlib.util.find_spec("onnx") is None:
        raise HeprecoError(f"{path}: keeps its weights in a second file; to read that, run: pip install onnx")
    import onnx

    try:
        return bytes(onnx.load(path, format="protobuf").SerializeToString())
    except Exception as error:  # protobuf's, onnx's and the system's errors have no common base
        raise HeprecoError(f"{path}: the second file with its weights cannot be read ({one_line(error)})") from None


def describe(
    name: str, inputs: list[Input], outputs: list[str], metadata: Mapping[str, str], preprocessing: bytes | None
) -> External:
    """Recognise the kind of export from the file's metadata, the preprocess.json beside it, and its inputs."""
    try:
        if "gnn_config" in metadata:
            return Salt.from_config(name, inputs, outputs, json.loads(metadata["gnn_config"]))
        settings = json.loads(preprocessing) if preprocessing else {}
        if set(settings.get("input_names", ())) == {entry.name for entry in inputs}:
            return Weaver.from_config(name, inputs, outputs, settings)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else one_line(error)
        raise HeprecoError(f"{name}: its gnn_config or preprocess.json is faulty ({cause})") from None
    return (Graph if any(entry.lists_edges for entry in inputs) else External)(name, inputs, outputs)
