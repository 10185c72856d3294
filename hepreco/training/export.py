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

from hepreco.atomic import replacing, saving
from hepreco.batching import Network
from hepreco.errors import naming
from hepreco.physics.arrays import Array
from hepreco.training.agreement import check_agreement
from hepreco.training.recipe import Card

# Experiments' frameworks lag behind: CMSSW 14 has onnxruntime 1.17, which reads no later version of the format.
IR_VERSION = 9
OPSET = 18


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
) -> list[str]:
    """Write the model, and return a description of each checked example whose answer is decided by rounding.

    `checks` are batches of features of several lengths, and `inputs` makes the network's inputs from one.
    """

    @torch.no_grad()
    def in_torch(batch: dict[str, Array]) -> dict[str, Array]:
        outputs = network(*map(torch.from_numpy, batch.values()))
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        return {name: output.numpy() for name, output in zip(card.outputs, outputs, strict=True)}

    # An axis of length 1 in the example would be frozen.
    proto = _as_onnx(network, inputs(np.resize(checks[0][0], (5, 7, checks[0].shape[2]))), card.outputs)
    proto.metadata_props.add(key=model_format.metadata_key, value=card.model_dump_json())
    content = proto.SerializeToString()
    with naming(f"{path}: not written"):
        ill_conditioned = check_agreement(model_format.open(content), in_torch, map(inputs, checks))
    with saving(path), replacing(path) as scratch:
        scratch.write_bytes(content)
    return ill_conditioned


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
            opset_version=OPSET,
            dynamo=True,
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
    proto.ir_version = IR_VERSION
    # The exporter's notes are stack traces, with the paths of whoever trained the model.
    written = proto.graph
    for part in (written, *written.node, *written.input, *written.output, *written.value_info, *written.initializer):
        del part.metadata_props[:]
    if (found := tuple(output.name for output in written.output)) != outputs:
        raise ValueError(f"the card names the outputs {outputs}, but the network has {found}")
    return proto
