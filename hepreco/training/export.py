"""Writing a network as one ONNX file, but only if onnxruntime gives what torch gives."""

import logging
import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from torch import nn

from hepreco.atomic import replacing
from hepreco.errors import HeprecoError
from hepreco.model import METADATA_KEY, Card, Model
from hepreco.physics.table import Array, Table

TOLERANCE = 2e-3  # of each output's largest size, or of 1


def export(network: nn.Module, card: Card, checks: Iterable[Array], path: Path) -> None:
    """`checks` are input batches of several sizes, as (events, objects, features)."""
    network = network.cpu().eval()
    checks = list(checks)
    onnx = _serialised(network, card, max(checks, key=lambda batch: batch.shape[1]))
    model = Model(onnx, str(path))
    for batch in checks:
        with torch.no_grad():
            expected = network(torch.from_numpy(batch)).numpy()
        rows = Table(np.arange(len(batch) + 1) * batch.shape[1], {"objects": batch.reshape(-1, batch.shape[2])})
        size = np.abs(expected).reshape(-1, expected.shape[-1]).max(axis=0, initial=1)
        worst = np.max(np.abs(model.run(rows) - expected) / size)
        if not worst <= TOLERANCE:
            raise HeprecoError(f"{path}: not written, as onnxruntime and torch differ by {worst:.2g} for {batch.shape[1]} objects")
    with replacing(path) as scratch:
        scratch.write_bytes(onnx)


def _serialised(network: nn.Module, card: Card, sample: Array) -> bytes:
    # An axis of length 1 in the example would be frozen.
    example = torch.from_numpy(np.resize(sample[0], (3, 7, sample.shape[2])))
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it reports each torchvision operator that it lacks
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # torch's use of its own deprecated parts
        program = torch.onnx.export(
            network, (example,), input_names=["objects"], dynamic_shapes=({0: "events", 1: "objects"},), verbose=False
        )
    assert program is not None
    proto = program.model_proto
    # The exporter's notes are stack traces, with the paths of whoever trained the model.
    graph = proto.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        del part.metadata_props[:]
    proto.metadata_props.add(key=METADATA_KEY, value=card.model_dump_json())
    return bytes(proto.SerializeToString())
