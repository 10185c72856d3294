"""A whole training, for any task."""

import hashlib
import importlib.metadata
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from hepreco.errors import HeprecoError, one_line
from hepreco.paths import expand
from hepreco.training.data import Dataset, load_dataset
from hepreco.training.event_filter import FilterRecipe
from hepreco.training.export import export
from hepreco.training.flavour import FlavourRecipe
from hepreco.training.loop import Checkpoint, fit
from hepreco.training.recipe import Recipe
from hepreco.training.settings import Training
from hepreco.training.tops import TopRecipe

_RECIPES: dict[str, Callable[[Any], Recipe]] = {"tops": TopRecipe, "flavour": FlavourRecipe, "filter": FilterRecipe}


def train(
    inputs: Sequence[str | Path],
    output: Path,
    settings: Training,
    *,
    device: str | None = None,
    log: Callable[[str], None] = print,
) -> torch.nn.Module:
    """Write a model. After an interruption, the same call goes on from the checkpoint beside `output`."""
    recipe = _RECIPES[settings.task](settings)
    target = _device(device)
    paths = list(dict.fromkeys(expand(map(str, inputs))))
    branches = settings.selection.branches() | recipe.branches
    data = load_dataset(paths, settings.layout, branches, recipe.examples, settings.validation_fraction)
    torch.manual_seed(settings.seed)
    network = recipe.network(data)
    parameters = sum(parameter.numel() for parameter in network.parameters())
    log(f"{parameters} parameters; {len(data.training)} examples to train on and {len(data.validation)} to validate")

    checkpoint = Checkpoint(output.with_name(f"{output.name}.checkpoint"), _fingerprint(settings, data))
    history = fit(network.to(target), recipe, data, settings, checkpoint, log) if parameters else []
    provenance = {
        "settings": settings.model_dump(exclude={"selection"}),
        "parameters": parameters,
        "training_examples": len(data.training),
        "validation_loss": history,
        "samples": data.sources,
        "versions": {name: importlib.metadata.version(name) for name in ("hepreco", "torch")},
    }
    card = recipe.card(network.cpu().eval(), data, provenance)
    batches = data.examples.batches(data.validation, 32, np.random.default_rng(0))
    one_of_each_length = {data.examples.objects.counts[batch[0]]: batch for batch in batches}
    export(
        network, card, recipe.inputs, [data.examples.batch(b)["objects"] for b in one_of_each_length.values()], output
    )
    checkpoint.path.unlink(missing_ok=True)
    return network


def _device(name: str | None) -> torch.device:
    try:
        return torch.zeros(1, device=name or ("cuda" if torch.cuda.is_available() else "cpu")).device
    except (AssertionError, RuntimeError) as error:
        raise HeprecoError(f"cannot train on the device '{name}' ({one_line(error)})") from None


def _fingerprint(settings: Training, data: Dataset) -> str:
    digest = hashlib.sha256(settings.model_dump_json().encode())
    for column in (*data.examples.objects.columns.values(), *data.examples.targets.values(), data.validation):
        digest.update(np.ascontiguousarray(column).data)
    return digest.hexdigest()
