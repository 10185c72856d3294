"""What a training can be told."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from hepreco.errors import HeprecoError
from hepreco.io.event_file import Layout
from hepreco.model import Model
from hepreco.paths import as_names
from hepreco.physics.expression import Formula
from hepreco.physics.selection import Selection
from hepreco.settings import (
    Location,
    ModelName,
    OneOrMore,
    Settings,
    located_in,
    merged,
    model_name,
    read_yaml,
    validate,
)
from hepreco.systems.classifier import network as classifiers
from hepreco.systems.flavour.card import Fraction, TrackVariables
from hepreco.systems.flavour.network import tagger
from hepreco.systems.flavour.network.track_pairs import PAIR_VARIABLES
from hepreco.systems.flavour.tracks import HIT_COUNTS, TrackCuts
from hepreco.systems.mc_filter import network as decay_tree
from hepreco.systems.mc_filter.card import Floor
from hepreco.systems.mc_filter.sampling import Costs
from hepreco.systems.tops.network import cpt

_PFNANO = (*PAIR_VARIABLES, "d0Significance", "z0Significance")
_ATLAS = (*_PFNANO, "phiErr", "thetaErr", "qOverPErr", *HIT_COUNTS)
TRACK_VARIABLES = {
    "pfnano": _PFNANO,
    "atlas": _ATLAS,
    "atlas-lepton": (*_ATLAS, "leptonFlag"),
    "significances": ("d0Significance", "z0Significance"),
}


def _or_name_in(presets: dict[str, Any]) -> BeforeValidator:
    def look_up(given: Any) -> Any:
        if isinstance(given, str) and given not in presets:
            raise ValueError(f"'{given}' is not a preset ({', '.join(presets)})")
        return presets[given] if isinstance(given, str) else given

    return BeforeValidator(look_up)


class Augmentation(Settings):
    """Standard deviations of the variations that each epoch draws anew."""

    jet_scale: NonNegativeFloat = 0
    """One shift for all the jets of an event."""
    jet_resolution: NonNegativeFloat = 0
    """One for each jet."""


class Training(Settings):
    task: str
    start_from: ModelName | None = None
    augmentation: Augmentation = Augmentation()
    selection: Selection = Selection()
    layout: Layout = Layout()
    epochs: PositiveInt = 10
    batch_size: PositiveInt = 512
    learning_rate: PositiveFloat = 3e-3
    schedule: Literal["plateau", "one-cycle"] = "plateau"
    weight_decay: NonNegativeFloat = 0.02
    validation_fraction: Annotated[float, Field(gt=0, lt=1)] = 0.05
    seed: NonNegativeInt = 0


class TopTraining(Training):
    task: Literal["tops"] = "tops"
    network: Annotated[cpt.Size, _or_name_in(cpt.PRESETS)] = cpt.Size()
    tops: Annotated[int, Field(ge=1, le=4)] = 2
    """Events with another number of true tops are left out."""


class FlavourTraining(Training):
    task: Literal["flavour"] = "flavour"
    network: Annotated[tagger.TaggerSize, _or_name_in(tagger.PRESETS)] = tagger.TaggerSize()
    schedule: Literal["plateau", "one-cycle"] = "one-cycle"
    track_cuts: TrackCuts = TrackCuts()
    track_variables: Annotated[TrackVariables, _or_name_in(TRACK_VARIABLES)] = _PFNANO
    track_outputs: bool = True
    """The origin and vertex heads. The baselines never have them."""
    fc: Fraction = 0.2
    fb: Fraction = 0.2

    @model_validator(mode="after")
    def _body_has_its_variables(self) -> Self:
        if self.network.body == "pair-transformer" and not set(PAIR_VARIABLES) <= set(self.track_variables):
            raise ValueError(f"the pair-transformer needs {', '.join(PAIR_VARIABLES)} among the track_variables")
        if self.network.body == "likelihood" and len(self.track_variables) != 2:
            raise ValueError("the likelihood takes two track_variables, such as the preset 'significances'")
        return self


class FilterTraining(Training):
    task: Literal["filter"] = "filter"
    network: Annotated[decay_tree.TreeSize, _or_name_in(decay_tree.PRESETS)] = decay_tree.TreeSize()
    validation_fraction: Annotated[float, Field(gt=0, lt=1)] = 0.2
    label: Formula = "passSkim"
    """Whether the event passes the skim: a branch, `selected` for the selection, or any cut."""
    probability: Formula | None = None
    """Of passing, where it is known: a target with far less noise than the label."""
    collection: str = "GenPart"
    vertices: bool = False
    loss: Literal["cross-entropy", "speedup"] = "cross-entropy"
    costs: Costs = Costs()
    floor: Floor = 0.01
    reweight: dict[str, Formula] = Field({})
    """The variables that boosted trees learn weights from, for a cut on the score."""
    spectators: dict[str, Formula] = Field({})
    """Further variables to check for bias."""
    threshold: Fraction | None = None

    @model_validator(mode="after")
    def _variables_differ(self) -> Self:
        if both := self.reweight.keys() & self.spectators.keys():
            raise ValueError(f"'{min(both)}' is in both reweight and spectators")
        return self


class ClassifierTraining(Training):
    task: Literal["classifier"] = "classifier"
    network: Annotated[classifiers.Algorithm, _or_name_in(classifiers.PRESETS)] = classifiers.Algorithm()
    background: OneOrMore[Location] = Field(min_length=1)
    """The training's inputs are the signal."""
    variables: OneOrMore[Formula] = ()
    weight: Formula = "1"
    takes_jet_scale: bool = False
    """Tell the classifier each event's drawn shift, as a further variable."""
    validation_fraction: Annotated[float, Field(gt=0, lt=1)] = 0.1

    @model_validator(mode="after")
    def _scale_is_drawn(self) -> Self:
        if self.takes_jet_scale and not self.augmentation.jet_scale:
            raise ValueError("takes_jet_scale needs augmentation.jet_scale")
        return self


_TASKS: dict[str, type[Training]] = {
    "classifier": ClassifierTraining,
    "tops": TopTraining,
    "flavour": FlavourTraining,
    "filter": FilterTraining,
}


_FINE_TUNING = {"learning_rate": 5e-4}


def load_training(path: Path | None, overrides: dict[str, Any]) -> Training:
    """A model to start from brings its task, selection and network, except where these settings say otherwise."""
    origin, given = path or "the options", read_yaml(path) if path else {}
    folder = path and path.resolve().parent
    # The overrides' paths start from the working folder, and not from the settings'.
    if start := overrides.get("start_from"):
        overrides = overrides | {"start_from": model_name(str(start), Path.cwd())}
    if background := overrides.get("background"):
        overrides = overrides | {"background": [located_in(Path.cwd(), name) for name in as_names(background)]}
    given = merged(given, overrides)
    if start := given.get("start_from"):
        card = Model.load(model_name(str(start), folder)).card
        own = {k: v for k, v in card.provenance.get("settings", {}).items() if k not in Training.model_fields}
        given = merged({"task": card.task, "selection": card.selection.model_dump()} | own | _FINE_TUNING, given)
    task = str(given.get("task", "classifier" if "background" in given else "tops"))
    if task not in _TASKS:
        raise HeprecoError(f"{origin}: task: must be one of {', '.join(_TASKS)}")
    return validate(_TASKS[task], given, origin, folder)
