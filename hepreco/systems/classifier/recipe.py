"""The recipe of the event classifiers."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import awkward as ak
import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from hepreco.errors import HeprecoError
from hepreco.paths import expand
from hepreco.physics import choices
from hepreco.physics.arrays import Array, flat
from hepreco.physics.formulas import Formula, Scope, branches_in, reads
from hepreco.settings import Location, OneOrMore
from hepreco.systems.classifier.card import ALL_JETS, DILEPTON, ClassifierCard, features, with_jet_scale
from hepreco.systems.classifier.network import classifiers
from hepreco.systems.classifier.network.steadiness import Steadiness, paired, penalty
from hepreco.training.boosting import boost
from hepreco.training.data import Dataset, Examples
from hepreco.training.recipe import Recipe
from hepreco.training.replicas import JET_SCALE
from hepreco.training.settings import Training, or_preset

_MOST_AT_ONCE = 2_000_000  # events in an epoch of the BDT or of Fisher's discriminant, which take them all together
_SVM_PENALTY = 1e-4
_LEAST_ABOVE_CUT = 5  # events in a batch that is all background
_FORMS, _WEIGHTS = ("objects", "nominal"), ("weight", "nominal_weight")  # the second of each only with steadiness
# Each object's momentum across MET, and its eta, change sign in the two mirrors.
_MIRRORS = np.array([[name.endswith(part) for name in (*DILEPTON, *ALL_JETS)] for part in ("_across", "_eta")])


class ClassifierTraining(Training):
    task: Literal["classifier"] = "classifier"
    network: Annotated[classifiers.Algorithm, or_preset(classifiers.PRESETS)] = classifiers.Algorithm()
    background: OneOrMore[Location] = Field(min_length=1, exclude=True)
    """The training's inputs are the signal. A model does not store these paths."""
    variables: OneOrMore[Formula] = ()
    all_jets: bool = False
    """Add the sum and the number of all jets to the default inputs."""
    weight: Formula = "1"
    takes_jet_scale: bool = False
    """Tell the classifier each event's drawn shift, as a further variable."""
    steadiness: Steadiness | None = None
    validation_fraction: Annotated[float, Field(gt=0, lt=1)] = 0.1
    not_inherited = ("steadiness",)  # as the augmentation that it needs is not

    @model_validator(mode="after")
    def _scale_is_drawn(self) -> Self:
        if self.takes_jet_scale and not self.augmentation.jet_scale:
            raise ValueError("takes_jet_scale needs augmentation.jet_scale")
        return self

    @model_validator(mode="after")
    def _can_be_held_steady(self) -> Self:
        if not self.steadiness:
            return self
        if self.network.body in ("bdt", "fisher"):
            raise ValueError(f"steadiness needs a network that trains by gradient, which {self.network.body} does not")
        if self.batch_size < (least := math.ceil(_LEAST_ABOVE_CUT / self.steadiness.background_efficiency)):
            raise ValueError(
                f"steadiness finds its cut in each batch, which needs a batch_size of at least {least}, "
                "or a larger background_efficiency"
            )
        return self


@dataclass(frozen=True)
class ClassifierRecipe(Recipe):
    settings_class = ClassifierTraining
    input_settings = ("variables", "takes_jet_scale")
    settings: ClassifierTraining

    @property
    def branches(self) -> set[str]:
        settings = self.settings
        return branches_in([*settings.variables, settings.weight], choices.met_names(settings.selection.met)) | {
            "filterWeight"
        }

    @cached_property
    def _background(self) -> list[str]:
        return list(dict.fromkeys(expand(self.settings.background)))

    def files(self, inputs: list[str]) -> list[str]:
        if both := {Path(path).resolve() for path in inputs} & {Path(path).resolve() for path in self._background}:
            raise HeprecoError(f"{min(both)}: is given as both signal and background")
        return inputs + self._background

    def examples(self, events: ak.Array, path: str) -> Examples:
        settings = self.settings
        objects = settings.selection(events)
        inputs = features(events, objects, settings.variables, all_jets=settings.all_jets)
        if settings.takes_jet_scale:
            inputs = with_jet_scale(inputs, flat(events[JET_SCALE]) if JET_SCALE in events.fields else 0)
        usable = flat(objects.passed) & (inputs.counts > 0)
        kept = np.flatnonzero(usable)
        weight = Scope(events, objects, {}, {}).factor(settings.weight, usable)[kept]
        if not np.all(np.isfinite(weight) & (weight >= 0)):
            raise HeprecoError(
                f"the weight '{settings.weight}' must be finite and not negative; abs() is the usual way"
            )
        # In a filtered sample each event stands for those that were dropped. genWeight holds that factor already.
        if "filterWeight" in events.fields and not reads(settings.weight).names & {"genWeight", "filterWeight"}:
            weight = weight * flat(events["filterWeight"])[kept]
        targets = {"is_signal": np.full(len(kept), path not in self._background, np.float32), "weight": weight}
        return Examples(inputs.of_events(kept), targets, kept)

    @property
    def pairs_replicas_for(self) -> str | None:
        return "steadiness" if self.settings.steadiness else None

    def paired(self, varied: Examples, nominal: Examples, sigmas: Array) -> Examples:
        return paired(varied, nominal, sigmas)

    def worth_varying(self, events: ak.Array) -> Array | None:
        if self.settings.variables:
            return None
        particles = self.settings.selection.accept(events).particles
        return np.flatnonzero(particles["Electron"].counts + particles["Muon"].counts >= 2)

    def balanced(self, data: Dataset) -> dict[str, Array]:
        """Weights whose sums over the signal and over the background are equal."""
        label, weight = data.examples.targets["is_signal"].astype(int), data.examples.targets["weight"]
        totals = np.bincount(label[data.training], weight[data.training], minlength=2)
        for name, total in zip(("background", "signal"), totals, strict=True):
            if total == 0:
                raise HeprecoError(f"no {name} event passes the selection and has the classifier's variables")
        factor, targets = len(data.training) / (2 * totals[label]), data.examples.targets
        return {name: (targets[name] * factor).astype(np.float32) for name in _WEIGHTS if name in targets}

    def network(self, data: Dataset) -> nn.Module:
        algorithm, sample = self.settings.network, data.examples.sample(data.training, 20_000)["objects"]
        match algorithm.body:
            case "mlp" if self.settings.variables:
                return classifiers.Mlp(sample, algorithm.layers)
            case "mlp":
                return classifiers.DileptonMlp(sample, algorithm.layers, all_jets=self.settings.all_jets)
            case "svm":
                return classifiers.Svm(sample, algorithm.centres)
            case "bdt":
                return classifiers.Trees()
        return classifiers.Linear(sample).requires_grad_(algorithm.body == "linear")

    def mirror(self, batch: dict[str, Array], rng: np.random.Generator) -> dict[str, Array]:
        if self.settings.variables:
            return batch
        signs, known = np.ones_like(batch["objects"]), len(DILEPTON) + self.settings.all_jets * len(ALL_JETS)
        signs[..., :known] -= 2 * rng.integers(0, 2, (len(signs), 1, 2)).astype(np.float32) @ _MIRRORS[:, :known]
        return batch | {name: batch[name] * signs for name in _FORMS if name in batch}

    def loss(self, network: classifiers.Classifier, batch: dict[str, Tensor]) -> Tensor:
        values, weights = (
            torch.stack([batch[name] for name in names if name in batch]) for names in (_FORMS, _WEIGHTS)
        )
        margins, label = network.margin(values.flatten(0, 2)).view_as(weights), batch["is_signal"].expand_as(weights)
        if isinstance(network, classifiers.Svm):
            hinge = (1 - (2 * label - 1) * margins).relu()
            loss = (weights * hinge).mean() + _SVM_PENALTY * network.line.weight.square().sum()
        else:
            loss = nn.functional.binary_cross_entropy_with_logits(margins, label, weights)
        if self.settings.steadiness:
            loss = loss + penalty(self.settings.steadiness, margins, weights * (1 - label), batch["sigmas"])
        return loss

    def solve(self, network: Any, epochs: Iterator[Dataset]) -> None:
        rng = np.random.default_rng(self.settings.seed)

        def arrays(data: Dataset) -> tuple[Array, Array, Array]:
            batch = self.mirror(data.examples.batch(np.sort(rng.permutation(data.training)[:_MOST_AT_ONCE])), rng)
            return batch["objects"][:, 0], batch["is_signal"], batch["weight"]

        if isinstance(network, classifiers.Trees):
            size, seed = self.settings.network, self.settings.seed
            network.adopt(
                boost(map(arrays, epochs), size.trees, max_depth=size.depth, eta=0.1, subsample=0.8, seed=seed)
            )
        else:
            _fisher(network, map(arrays, epochs))

    def card(self, network: nn.Module, data: Dataset, provenance: dict[str, Any]) -> ClassifierCard:
        own = self.settings.model_dump(include={"selection", "variables", "all_jets", "takes_jet_scale"})
        return ClassifierCard(provenance=provenance, **own)


def _fisher(network: classifiers.Linear, epochs: Iterator[tuple[Array, Array, Array]]) -> None:
    """The log likelihood ratio of two Gaussians with one covariance. Only each class's moments are kept."""
    moments = np.zeros((2, *[network.line.in_features + 1] * 2))
    for values, label, weight in epochs:
        values = np.column_stack([network.standardised(torch.from_numpy(values)), np.ones(len(values))])
        moments += [(values.T * weight * (label == side)) @ values for side in (0, 1)]
    moments /= moments[:, -1:, -1:]
    means = moments[:, -1, :-1]
    covariance = (moments[:, :-1, :-1] - means[:, :, None] * means[:, None]).mean(axis=0)
    direction = np.linalg.lstsq(covariance, means[1] - means[0], rcond=1e-9)[0]
    network.line.weight[0], network.line.bias[0] = torch.from_numpy(direction), -direction @ means.mean(axis=0)


RECIPE = ClassifierRecipe
