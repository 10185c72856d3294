"""A whole training, for any task."""

import hashlib
import importlib.metadata
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch

from hepreco.errors import HeprecoError, one_line
from hepreco.physics.arrays import Array
from hepreco.physics.variations import Variation
from hepreco.training.data import Dataset
from hepreco.training.export import ModelFormat, export
from hepreco.training.loop import Checkpoint, fit
from hepreco.training.output import claimed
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
    target = _device(device)
    with claimed(output, model_format.metadata_key):
        replicas = Replicas(inputs, recipe, variations, branches, output.parent)
        nominal, first = _read(replicas, log)

        def data_of(epoch: int) -> Dataset:
            return replicas.load(epoch) if replicas.differ and epoch else first

        network = _new_network(recipe, first, start, log)
        checkpoint = Checkpoint(
            output.with_name(f"{output.name}.checkpoint"), _fingerprint(recipe.settings, first, start)
        )
        history = []
        if _learns_by_gradient(network):
            history = fit(network.to(target), recipe, data_of, recipe.settings, checkpoint, log)
        else:
            checkpoint.load()  # refuses another training's, which would be deleted below
            recipe.solve(network, map(data_of, range(recipe.settings.epochs)))
        provenance = {
            "settings": recipe.settings.model_dump(exclude={"selection", "start_from"}),
            "variations": list(replicas.variations),
            "started_from": start and start.record,
            "parameters": sum(parameter.numel() for parameter in network.parameters()),
            "training_examples": len(nominal.training),
            "validation_loss": history,
            "samples": list(replicas.files.sources.values()),
            "versions": {name: importlib.metadata.version(name) for name in ("hepreco", "torch")},
        }
        card = recipe.card(network.cpu().eval(), nominal, provenance)
        for example in export(network, card, recipe.inputs, _batch_of_each_length(nominal), output, model_format):
            log(f"Ill-conditioned in the export check: {example}.")
        checkpoint.path.unlink(missing_ok=True)
    return network


def _read(replicas: Replicas, log: Callable[[str], None]) -> tuple[Dataset, Dataset]:
    """The events as they are, and as the first epoch sees them."""
    loaded = replicas.load_together([None, 0] if replicas.differ else [None])
    for copy, original in replicas.files.copies.items():
        log(
            f"{copy} {'is listed twice' if copy == original else f'is the same file as {original}'}, and was read once."
        )
    for path in replicas.files.sources:
        if path not in replicas.useful_files:
            log(f"{path} has no event that passes the selection and has the truth to learn from.")
    log(f"{len(loaded[-1].training)} examples to train on and {len(loaded[-1].validation)} to validate")
    return loaded[0], loaded[-1]


def _new_network(recipe: Recipe, data: Dataset, start: Start | None, log: Callable[[str], None]) -> torch.nn.Module:
    torch.manual_seed(recipe.settings.seed)
    network = recipe.network(data)
    if start:
        if not _learns_by_gradient(network):
            raise HeprecoError("this kind of network is fitted afresh, and cannot be fine-tuned; leave out start_from")
        fraction = start.load_into(network, recipe)
        log(f"Took {fraction:.1%} of the weights from {start.name}.")
    return network


def _learns_by_gradient(network: torch.nn.Module) -> bool:
    return any(parameter.requires_grad for parameter in network.parameters())


def _batch_of_each_length(data: Dataset) -> list[Array]:
    """The features of some validation examples, for each number of objects."""
    examples = data.examples
    batches = examples.batches(data.validation, 32, np.random.default_rng(0))
    fullest = {examples.objects.counts[batch[0]]: batch for batch in sorted(batches, key=len)}
    return [examples.batch(batch)["objects"] for batch in fullest.values()]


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
