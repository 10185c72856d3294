"""Training from Python. torch is imported only when one of these is called."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, get_origin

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
TRAINING_MODULES = ("torch", "onnx", "onnxscript", "xgboost")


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
    """Train a model on files with truth, write it as one ONNX file, and return it.

    If the training is interrupted, the same call goes on from a checkpoint beside `output`.

    Args:
        inputs: Files, folders or globs. For a classifier, these are the signal.
        output: The file to write. If it exists, it must be a hepreco model, and is then replaced.
        settings: A YAML file with the training's settings.
        variations: Your own systematic variations, by name, which each epoch draws anew. Each is a function of the
            events and of each event's shift in standard deviations, and returns the varied events.
        branches: The branches that those functions read, beyond the model's own.
        device: "cpu", "cuda", "cuda:1" and so on. By default a GPU, if there is one.
        log: A function that is given each line of progress, such as `print`.
        **overrides: Settings that replace those of the file, such as `task`, `network`, `epochs`, `selection`,
            `background` or `start_from`.

    Returns:
        The trained model, as `Model.load(output)` would give it.

    Examples:
        Fisher's discriminant between two samples, from two variables:

        >>> other = sample.replace("tt.root", "pseudo_data.root")
        >>> variables = ["met.pt", "count(jets)"]
        >>> model = hepreco.train(sample, "mine.onnx", background=other, network="fisher", variables=variables)
        >>> len(model(events).score) == len(events)
        True
    """
    require_extra("train", *TRAINING_MODULES)
    from hepreco.training import job
    from hepreco.training.start import Start

    recipe, start = load_recipe(settings, **overrides), None
    if recipe.settings.start_from:
        if Path(recipe.settings.start_from).resolve() == Path(output).resolve():
            raise HeprecoError(f"{output}: is the model to start from, and would be lost; choose another output")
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
    for key in ("background", "labels"):
        if files := overrides.get(key):
            overrides[key] = [located_in(Path.cwd(), name) for name in as_names(files)]
    given = merged(read_yaml(path) if path else {}, overrides)
    card = Model.load(model_name(str(start), folder)).card if (start := given.get("start_from")) else None
    implied = "classifier" if "background" in given else "filter" if "labels" in given else "tops"
    task = str(given.get("task", card.task if card else implied))
    if task not in BY_TASK:
        raise HeprecoError(f"{origin}: task: must be one of {', '.join(BY_TASK)}")
    recipe_class = BY_TASK[task].recipe
    if card is None:
        return recipe_class(validate(recipe_class.settings_class, given, origin, folder))
    if card.task != task:
        raise HeprecoError(f"{origin}: start_from: {start} is a model for the task '{card.task}', not for '{task}'")
    chosen = validate(recipe_class.settings_class, _over_inherited(given, card), origin, folder)
    return recipe_class(chosen.model_copy(update={"selection": card.selection.changed_by(chosen.selection)}))


def _over_inherited(given: dict[str, Any], card: Card) -> dict[str, Any]:
    """A fine-tuning's settings. It takes over those that belong to the model's own system, but not the common ones."""
    from hepreco.training.settings import Training

    settings_class = BY_TASK[card.task].recipe.settings_class
    fields = settings_class.model_fields
    # A mapping of the user's own names, such as a filter's variables, is replaced as a whole.
    replaced = {key for key in given.keys() & fields.keys() if get_origin(fields[key].annotation) is dict}
    stored = card.provenance.get("settings", {})
    left_out = {*Training.model_fields, *settings_class.not_inherited, *replaced}
    inherited = {key: stored[key] for key in stored.keys() - left_out}
    return merged(inherited | {"learning_rate": _FINE_TUNING_RATE}, given)


class Replica(NamedTuple):
    """The selected events of signal and background under one draw of the variations, with one row for each."""

    values: Array
    """The classifier's variables, as (events, variables)."""
    is_signal: Array
    weight: Array
    """Scaled so that signal and background count equally."""
    held_out: Array
    """Whether the event is for validation. That is the same in all replicas."""


def replicas(
    signal: Files,
    background: Files,
    count: int,
    *,
    variations: Mapping[str, Variation] | None = None,
    branches: Iterable[str] = (),
    **settings: Any,
) -> Iterator[Replica]:
    """Give systematically varied copies of the events as arrays, to train an estimator of your own.

    They are what the first `count` epochs of `train` would see. Each is made when it is asked for.

    Args:
        signal: Files, folders or globs.
        background: The same, for the background.
        count: The number of replicas.
        variations: Your own systematic variations, as in `train`.
        branches: The branches that those read, beyond the classifier's own.
        **settings: A classifier's training settings, such as `augmentation`, `variables`, `weight` or `selection`.

    Returns:
        An iterator over named tuples of `values`, `is_signal`, `weight` and `held_out`, with a row for each event.

    Examples:
        Jets cross the thresholds of the selection, so each replica has its own number of events:

        >>> other = sample.replace("tt.root", "pseudo_data.root")
        >>> settings = {"variables": ["met.pt", "jets[0].pt"], "augmentation": {"jet_scale": 0.2}}
        >>> first, second = hepreco.replicas(sample, other, 2, **settings)
        >>> first.values.shape[1], len(first.values) == len(second.values)
        (2, False)
    """
    require_extra("train", *TRAINING_MODULES)
    from hepreco.training.replicas import Replicas

    settings |= {"task": "classifier", "background": background}
    recipe = load_recipe(**settings)
    source = Replicas(as_names(signal), recipe, variations, branches)
    for data in map(source.load, range(count)):
        targets, held_out = data.examples.targets, np.isin(np.arange(len(data.examples)), data.validation)
        yield Replica(np.array(data.examples.objects["objects"]), targets["is_signal"] > 0, targets["weight"], held_out)
