"""Training from Python. torch is imported only when one of these is called."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hepreco.errors import HeprecoError, require_extra
from hepreco.model import Model
from hepreco.paths import Files, as_names
from hepreco.physics.arrays import Array
from hepreco.physics.variations import Variation
from hepreco.settings import located_in, merged, model_name, read_yaml, validate
from hepreco.systems import BY_TASK
from hepreco.systems.card import METADATA_KEY, Card

if TYPE_CHECKING:
    from hepreco.training.export import ModelFormat
    from hepreco.training.recipe import Recipe

_FINE_TUNING_RATE = 5e-4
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
    from hepreco.training.start import Start

    recipe, start = load_recipe(settings, **overrides), None
    if recipe.settings.start_from:
        model = Model.load(recipe.settings.start_from)
        start = Start(model.name, model.onnx, model.card.provenance)
    job.train(
        as_names(inputs),
        Path(output),
        recipe,
        model_format(),
        start=start,
        variations=variations,
        branches=branches,
        device=device,
        log=log,
    )
    return Model.load(Path(output))


def model_format() -> "ModelFormat":
    """How the export stores a card, and how it runs the file that it is about to write."""
    from hepreco.training.export import ModelFormat

    return ModelFormat(METADATA_KEY, lambda content: Model(content, "the new model").network)


def load_recipe(settings: str | Path | None = None, **overrides: Any) -> "Recipe":
    """The recipe of the system that the settings ask for, with those settings checked.

    A model to start from brings its task, selection and network, except where the settings say otherwise.
    """
    path = Path(settings) if settings else None
    origin, folder = path or "the options", path and path.resolve().parent
    # The overrides' paths start from the working folder, and not from the settings'.
    if start := overrides.get("start_from"):
        overrides["start_from"] = model_name(str(start), Path.cwd())
    if background := overrides.get("background"):
        overrides["background"] = [located_in(Path.cwd(), name) for name in as_names(background)]
    given = merged(read_yaml(path) if path else {}, overrides)
    if start := given.get("start_from"):
        given = merged(_inherited(Model.load(model_name(str(start), folder)).card), given)
    task = str(given.get("task", "classifier" if "background" in given else "tops"))
    if task not in BY_TASK:
        raise HeprecoError(f"{origin}: task: must be one of {', '.join(BY_TASK)}")
    recipe_class = BY_TASK[task].recipe
    return recipe_class(validate(recipe_class.settings_class, given, origin, folder))


def _inherited(card: Card) -> dict[str, Any]:
    """The settings that a fine-tuning takes over: the selection, and all that belong to the model's own system."""
    from hepreco.training.settings import Training

    own = {key: value for key, value in card.provenance.get("settings", {}).items() if key not in Training.model_fields}
    return own | {"task": card.task, "selection": card.selection.model_dump(), "learning_rate": _FINE_TUNING_RATE}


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
    from hepreco.training.replicas import Replicas

    recipe = load_recipe(**settings | {"task": "classifier", "background": background})
    source = Replicas(as_names(signal), recipe, variations, branches)
    for data in map(source.load, range(count)):
        targets, held_out = data.examples.targets, np.isin(np.arange(len(data.examples)), data.validation)
        yield Replica(np.array(data.examples.objects["objects"]), targets["is_signal"] > 0, targets["weight"], held_out)
