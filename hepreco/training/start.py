"""Starting a training from the weights of a finished model."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import nn

from hepreco.errors import HeprecoError
from hepreco.training.recipe import Recipe

_LEAST_IN_COMMON = 0.9


@dataclass(frozen=True)
class Start:
    """The model that `start_from` names."""

    name: str
    onnx: bytes
    provenance: dict[str, Any]

    @property
    def record(self) -> dict[str, Any]:
        """What the new model's provenance says about this one."""
        return {"name": Path(self.name).name, "sha256": hashlib.sha256(self.onnx).hexdigest(), **self.provenance}

    def load_into(self, network: nn.Module, recipe: Recipe) -> float:
        """Copy each weight whose name and shape match, and return the fraction of the network that they fill.

        Either network may have heads or layers that the other lacks, but the smaller must be a part of the larger.
        """
        tensors = onnx.load_from_string(self.onnx).graph.initializer
        stored = {tensor.name: torch.from_numpy(onnx.numpy_helper.to_array(tensor).copy()) for tensor in tensors}
        stored, wanted = recipe.starting_weights(network, stored), network.state_dict()
        now, then = recipe.settings.model_dump(mode="json"), self.provenance.get("settings", {})
        if any(now[key] != then.get(key) for key in recipe.input_settings):
            wanted = dict(network.named_parameters())  # and not the buffers, which hold the other inputs' scales
        common = {name: stored[name] for name in wanted if name in stored and stored[name].shape == wanted[name].shape}
        n_common, n_stored, n_wanted = (sum(map(torch.numel, part.values())) for part in (common, stored, wanted))
        if not common or n_common < _LEAST_IN_COMMON * min(n_stored, n_wanted):
            fraction = n_common / max(n_wanted, 1)
            raise HeprecoError(
                f"{self.name}: holds only {fraction:.0%} of this network's weights, so cannot be its start"
            )
        network.load_state_dict(common, strict=False)
        return n_common / n_wanted
