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
from hepreco.nn import cpt, decay_tree, tagger
from hepreco.nn.track_pairs import PAIR_VARIABLES
from hepreco.physics.expression import Formula
from hepreco.physics.sampling import Costs
from hepreco.physics.selection import Selection
from hepreco.physics.tracks import HIT_COUNTS, TrackCuts
from hepreco.reading import Layout
from hepreco.settings import Settings, load, read_yaml
from hepreco.tasks.event_filter import Floor
from hepreco.tasks.flavour import Fraction, TrackVariables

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


class Training(Settings):
    task: str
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


_TASKS: dict[str, type[Training]] = {"tops": TopTraining, "flavour": FlavourTraining, "filter": FilterTraining}


def load_training(path: Path | None, overrides: dict[str, Any]) -> Training:
    task = str(((read_yaml(path) if path else {}) | overrides).get("task", "tops"))
    if task not in _TASKS:
        raise HeprecoError(f"{path}: task: must be one of {', '.join(_TASKS)}")
    return load(_TASKS[task], path, overrides)
