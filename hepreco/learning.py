"""Training from Python. torch is imported only when one of these is called."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hepreco.errors import require_extra
from hepreco.model import Model
from hepreco.paths import Files, as_names
from hepreco.physics.arrays import Array
from hepreco.physics.variations import Variation

TRAINING_MODULES = ("torch", "onnx", "onnxscript", "sklearn", "xgboost")


def train(
    inputs: Files,
    output: str | Path,
    settings: str | Path | None = None,
    *,
    variations: Mapping[str, Variation] | None = None,
    branches: Iterable[str] = (),
    device: str | None = None,
    log: Callable[[str], None] = lambda _: None,
    **overrides: Any,
) -> Model:
    """Train a model on files with truth, write it, and return it.

    `settings` is a YAML file, and `overrides` are its keys. `variations` augment the training beside the jets' own,
    and `branches` are those that they read beyond the model's.
    """
    require_extra("train", *TRAINING_MODULES)
    from hepreco.training import job
    from hepreco.training.settings import load_training

    chosen = load_training(Path(settings) if settings else None, overrides)
    job.train(as_names(inputs), Path(output), chosen, variations=variations, branches=branches, device=device, log=log)
    return Model.load(Path(output))


class Replica(NamedTuple):
    """One row for each selected event. An event is `held_out` in all replicas or in none."""

    values: Array
    is_signal: Array
    weight: Array
    held_out: Array


def replicas(
    signal: Files,
    background: Files,
    count: int,
    *,
    variations: Mapping[str, Variation] | None = None,
    branches: Iterable[str] = (),
    **settings: Any,
) -> Iterator[Replica]:
    """What a classifier's first `count` epochs would see, one at a time, for any scikit-learn estimator."""
    require_extra("train", *TRAINING_MODULES)
    from hepreco.training.job import replicas_of
    from hepreco.training.settings import load_training

    chosen = load_training(None, settings | {"task": "classifier", "background": background})
    source = replicas_of(as_names(signal), chosen, variations, branches)
    for data in map(source.load, range(count)):
        targets, held_out = data.examples.targets, np.isin(np.arange(len(data.examples)), data.validation)
        yield Replica(np.array(data.examples.objects["objects"]), targets["is_signal"] > 0, targets["weight"], held_out)
