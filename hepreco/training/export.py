"""Writing a network as one ONNX file, but only if onnxruntime gives what torch gives."""

import logging
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxscript.optimizer
import torch
from torch import nn

from hepreco.atomic import replacing
from hepreco.batching import Network
from hepreco.errors import HeprecoError
from hepreco.physics.arrays import Array
from hepreco.training.recipe import Card

TOLERANCE = 2e-3  # of each output's largest size, or of 1


@dataclass(frozen=True)
class ModelFormat:
    """What the training must be told about model files, which are read in a layer above it."""

    metadata_key: str
    """Where the ONNX file keeps its card."""
    open: Callable[[bytes], Network]
    """Runs the content of a file as it will be run in an analysis."""


def export(
    network: nn.Module,
    card: Card,
    inputs: Callable[[Array], dict[str, Array]],
    checks: list[Array],
    path: Path,
    model_format: ModelFormat,
) -> None:
    """`checks` are batches of features of several lengths, and `inputs` makes the network's inputs from one."""
    # An axis of length 1 in the example would be frozen.
    proto = _as_onnx(network, inputs(np.resize(checks[0][0], (5, 7, checks[0].shape[2]))), card.outputs)
    proto.metadata_props.add(key=model_format.metadata_key, value=card.model_dump_json())
    content = proto.SerializeToString()
    run = model_format.open(content)
    for batch in checks:
        with torch.no_grad():
            outputs = network(*map(torch.from_numpy, inputs(batch).values()))
        expectations = outputs if isinstance(outputs, tuple) else (outputs,)
        for found, expected in zip(run(inputs(batch)).values(), map(np.asarray, expectations), strict=True):
            size = np.abs(expected).reshape(-1, expected.shape[-1]).max(axis=0, initial=1)
            each = (np.abs(found - expected) / size).reshape(len(found), -1).max(axis=1)
            # A rare event on the edge between two answers magnifies rounding a thousand times.
            if not (np.quantile(each, 0.9) <= TOLERANCE and each.max() <= 25 * TOLERANCE):
                raise HeprecoError(
                    f"{path}: not written: onnxruntime and torch differ by {each.max():.2g} at {batch.shape[1]} objects"
                )
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def _as_onnx(network: nn.Module, example: dict[str, Array], outputs: tuple[str, ...]) -> onnx.ModelProto:
    free_axes = tuple({0: "examples", 1: "objects"} if name == "objects" else {0: name} for name in example)
    for chatty in ("torch.onnx", "onnx_ir"):  # about each torchvision operator that is missing, and each kept weight
        logging.getLogger(chatty).setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # torch's use of its own deprecated parts
        arguments = tuple(map(torch.from_numpy, example.values()))
        program = torch.onnx.export(
            network,
            arguments,
            input_names=list(example),
            output_names=outputs,
            dynamic_shapes=free_axes,
            optimize=False,
            verbose=False,
        )
    assert program is not None
    # While they are inputs, the weights keep their names and are not folded into other constants.
    names, graph = network.state_dict(), program.model.graph
    graph.inputs.extend([value for name, value in graph.initializers.items() if name in names])
    onnxscript.optimizer.optimize(program.model)
    while len(graph.inputs) > len(example):
        graph.inputs.pop()
    proto = program.model_proto
    # The exporter's notes are stack traces, with the paths of whoever trained the model.
    written = proto.graph
    for part in (written, *written.node, *written.input, *written.output, *written.value_info, *written.initializer):
        del part.metadata_props[:]
    if (found := tuple(output.name for output in written.output)) != outputs:
        raise ValueError(f"the card names the outputs {outputs}, but the network has {found}")
    return proto
