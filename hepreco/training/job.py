"""A whole training, for any task."""

import hashlib
import importlib.metadata
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch

from hepreco.errors import HeprecoError, one_line
from hepreco.physics.variations import Variation
from hepreco.training.data import Dataset
from hepreco.training.export import ModelFormat, export
from hepreco.training.loop import Checkpoint, fit
from hepreco.training.recipe import Recipe
from hepreco.training.replicas import Replicas
from hepreco.training.settings import Training
from hepreco.training.start import Start


def train(
    inputs: Sequence[str | Path],
    output: Path,
    recipe: Recipe,
    model_format: ModelFormat,
    *,
    start: Start | None = None,
    variations: Mapping[str, Variation] | None = None,
    branches: Iterable[str] = (),
    device: str | None = None,
    log: Callable[[str], None] = print,
) -> torch.nn.Module:
    """Write a model. After an interruption, the same call goes on from the checkpoint beside `output`."""
    settings, target = recipe.settings, _device(device)
    output.parent.mkdir(parents=True, exist_ok=True)
    replicas = Replicas(inputs, recipe, variations, branches, output.parent)
    nominal = replicas.load()
    first = replicas.load(0) if replicas.differ else nominal

    def data_of(epoch: int) -> Dataset:
        return replicas.load(epoch) if replicas.differ and epoch else first

    torch.manual_seed(settings.seed)
    network = recipe.network(first)
    if start:
        fraction = start.load_into(network, recipe)
        log(f"Took {fraction:.1%} of the weights from {start.name}.")
    parameters = sum(parameter.numel() for parameter in network.parameters())
    log(f"{len(first.training)} examples to train on and {len(first.validation)} to validate")

    checkpoint = Checkpoint(output.with_name(f"{output.name}.checkpoint"), _fingerprint(settings, first, start))
    history = []
    if any(parameter.requires_grad for parameter in network.parameters()):
        history = fit(network.to(target), recipe, data_of, settings, checkpoint, log)
    else:
        recipe.solve(network, map(data_of, range(settings.epochs)))
    provenance = {
        "settings": settings.model_dump(exclude={"selection", "start_from"}),
        "variations": list(replicas.variations),
        "started_from": start and start.record,
        "parameters": parameters,
        "training_examples": len(nominal.training),
        "validation_loss": history,
        "samples": list(replicas.sources.values()),
        "versions": {name: importlib.metadata.version(name) for name in ("hepreco", "torch")},
    }
    card = recipe.card(network.cpu().eval(), nominal, provenance)
    examples = nominal.examples
    batches = examples.batches(nominal.validation, 32, np.random.default_rng(0))
    one_of_each_length = {examples.objects.counts[batch[0]]: batch for batch in batches}
    checks = [examples.batch(batch)["objects"] for batch in one_of_each_length.values()]
    for example in export(network, card, recipe.inputs, checks, output, model_format):
        log(f"Ill-conditioned in the export check: {example}.")
    checkpoint.path.unlink(missing_ok=True)
    return network


def _device(name: str | None) -> torch.device:
    try:
        return torch.zeros(1, device=name or ("cuda" if torch.cuda.is_available() else "cpu")).device
    except (AssertionError, RuntimeError) as error:
        raise HeprecoError(f"cannot train on the device '{name}' ({one_line(error)})") from None


def _fingerprint(settings: Training, data: Dataset, start: Start | None) -> str:
    digest = hashlib.sha256(f"{settings.model_dump_json()}{start and start.record['sha256']}".encode())
    for column in (*data.examples.objects.columns.values(), *data.examples.targets.values(), data.validation):
        digest.update(np.ascontiguousarray(column).data)
    return digest.hexdigest()
