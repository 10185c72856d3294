"""Training the top regression."""

import hashlib
import importlib.metadata
from collections.abc import Callable, Sequence
from pathlib import Path

import awkward as ak
import numpy as np
import torch
from torch import Tensor

from hepreco.errors import HeprecoError, one_line
from hepreco.model import Card
from hepreco.nn.cpt import CovariantParticleTransformer
from hepreco.nn.top_loss import top_loss
from hepreco.paths import expand
from hepreco.physics import truth
from hepreco.physics.table import Array, Table, offsets_of
from hepreco.tasks import tops
from hepreco.training.data import Dataset, Examples, load_dataset
from hepreco.training.export import export
from hepreco.training.loop import Batch, Checkpoint, fit
from hepreco.training.settings import Training


class TopObjective:
    def augment(self, batch: dict[str, Array], rng: np.random.Generator) -> dict[str, Array]:
        """Mirror images in phi and in rapidity: symmetries of the collisions that the network does not have built in."""
        mirrored = {name: batch[name].copy() for name in ("objects", "tops")}
        signs = rng.choice(np.array([-1, 1], np.float32), (len(batch["tops"]), 1, 2))
        for vectors in mirrored.values():
            vectors[..., 1:3] *= signs
        return batch | mirrored

    def loss(self, network: CovariantParticleTransformer, batch: Batch) -> Tensor:
        return top_loss(*network.stages(batch["objects"]), batch["tops"], batch["owners"].float())


def train(
    inputs: Sequence[str | Path],
    output: str | Path,
    settings: Training | None = None,
    *,
    device: str | None = None,
    log: Callable[[str], None] = print,
) -> None:
    """Write a top model. After an interruption, the same call goes on from the checkpoint beside `output`."""
    settings, output = settings or Training(), Path(output)
    torch.manual_seed(settings.seed)
    network = CovariantParticleTransformer(settings.network, settings.tops).to(_device(device))

    def examples(events: ak.Array) -> Examples:
        objects, targets, usable = tops.examples(events, settings.selection(events), settings.tops)
        kept = Table(offsets_of(objects.counts[usable]), objects.where(usable[objects.event]).columns)
        return Examples(kept, {"tops": targets[usable]}, np.flatnonzero(usable))

    paths = list(dict.fromkeys(expand(map(str, inputs))))
    branches = settings.selection.branches() | truth.BRANCHES
    data = load_dataset(paths, settings.layout, branches, examples, settings.validation_fraction)
    parameters = sum(parameter.numel() for parameter in network.parameters())
    log(f"{parameters} parameters; {len(data.training)} events to train on and {len(data.validation)} to validate")

    checkpoint = Checkpoint(output.with_name(f"{output.name}.checkpoint"), _fingerprint(settings, data))
    history = fit(network, TopObjective(), data, settings, checkpoint, log)
    provenance = {
        "settings": settings.model_dump(exclude={"selection"}),
        "parameters": parameters,
        "training_events": len(data.training),
        "validation_loss": history,
        "samples": data.sources,
        "versions": {name: importlib.metadata.version(name) for name in ("hepreco", "torch")},
    }
    card = Card(task="tops", feature_version=tops.FEATURE_VERSION, selection=settings.selection, provenance=provenance)
    batches = data.examples.batches(data.validation, 32, np.random.default_rng(0))
    one_of_each_length = {data.examples.objects.counts[batch[0]]: batch for batch in batches}
    export(network, card, (data.examples.batch(batch)["objects"] for batch in one_of_each_length.values()), output)
    checkpoint.path.unlink()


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
