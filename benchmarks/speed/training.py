"""An epoch of `hepreco train`, beside the same steps on batches that are ready, and beside an augmented epoch."""

import numpy as np
import torch
from timing import in_python

from hepreco.learning import load_recipe
from hepreco.training import loop
from hepreco.training.replicas import Replicas

AUGMENTATION = {"jet_scale": 0.1, "jet_resolution": 0.1}


def training(inputs):
    for name, path, settings in (
        ("cpt", inputs.file("tt", 10_000), {}),
        ("gn2", inputs.file("tracks", 4000), {"task": "flavour"}),
        ("mlp", inputs.file("ttDM", 200_000), {"background": inputs.file("dilepton", 200_000)}),
    ):
        ready, plain, augmented = _epochs(path, settings)
        yield (
            f"train {name}: an epoch takes {plain / ready - 1:.0%} more than on ready batches, "
            f"and {augmented / plain:.2f} times as long with augmentation"
        )


def _epochs(path, settings):
    recipe = load_recipe(**settings)
    replicas = Replicas([path], load_recipe(**settings, augmentation=AUGMENTATION))
    plain, data = recipe.settings, replicas.load()
    network = recipe.network(data)
    optimisers = loop.optimisers_for(network, plain)
    batches = [
        {name: torch.from_numpy(column) for name, column in data.examples.batch(examples).items()}
        for examples in data.examples.batches(data.training, plain.batch_size, np.random.default_rng([plain.seed, 0]))
    ]

    def on_ready_batches():
        for batch in batches:
            loop.update(network, optimisers, recipe.loss(network, batch), 1e-4)

    def epoch(examples):
        for _ in loop.steps(network, optimisers, recipe, examples, plain, epoch=0):
            pass

    return in_python(on_ready_batches, lambda: epoch(data), lambda: epoch(replicas.load(1)))
