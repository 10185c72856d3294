"""The recipe of the generator-level filter, and the boosted trees that reweight after a cut on it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import awkward as ak
import numpy as np
import torch
from pydantic import Field, model_validator
from scipy.special import expit, logit
from torch import Tensor, nn

from hepreco.errors import HeprecoError
from hepreco.paths import expand
from hepreco.physics.arrays import Array, flat
from hepreco.physics.formulas import Formula, conjuncts
from hepreco.settings import Location, OneOrMore
from hepreco.systems.boosted_trees import BoostedTrees
from hepreco.systems.mc_filter.card import (
    FEATURES,
    REDUCED_FEATURES,
    FilterCard,
    Floor,
    Reweighting,
    ScoreSpectrum,
    Variable,
    as_collection,
    branches_for,
    features,
    scope_for,
    values_of,
)
from hepreco.systems.mc_filter.labels import Labels, Missing, Targets, paired
from hepreco.systems.mc_filter.network.tree import PRESETS, TreeNetwork, TreeSize
from hepreco.systems.mc_filter.reduction import FROM_RECORDS, REDUCED, Reduction
from hepreco.systems.mc_filter.sampling import Costs, calibration
from hepreco.training.boosting import boost
from hepreco.training.data import Dataset, Examples
from hepreco.training.recipe import Recipe
from hepreco.training.settings import Training, or_preset

_MIN_FOR_REWEIGHTING = 200  # validation events that pass
_EVENTS_IN_A_LEAF = 40
_FOR_RECORDS = {"batch_size": 128}  # they are costly, and so few
_JOINED = "joinedTargets"  # the field in which a record carries what its labels say


class FilterTraining(Training):
    task: Literal["filter"] = "filter"
    network: Annotated[TreeSize, or_preset(PRESETS)] = TreeSize()
    validation_fraction: Annotated[float, Field(gt=0, lt=1)] = 0.2
    label: Formula = "passSkim"
    """Whether the event passes the skim: a branch, `selected` for the selection, or any cut."""
    probability: Formula | None = None
    """The probability of passing, where it is known: a target with far less noise than the label."""
    labels: OneOrMore[Location] = Field((), exclude=True)
    """A later stage's files, in which the label is evaluated. The training's inputs are then HepMC records."""
    missing: Missing = "refuse"
    """What becomes of a record that those files lack."""
    collection: str = "GenPart"
    reduction: Reduction = Reduction()
    vertices: bool = False
    mirror: bool = False
    """Reflect reduced records at random, along the beam and across it. For equal beams and a symmetric detector."""
    loss: Literal["cross-entropy", "sampling", "speedup"] = "cross-entropy"
    costs: Costs = Costs()
    floor: Floor = 0.01
    reweight: dict[str, Formula] = Field({})
    """The variables that boosted trees learn weights from, for a cut on the score."""
    spectators: dict[str, Formula] = Field({})
    """Further variables to check for bias."""
    threshold: Annotated[float, Field(ge=0, le=1)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _records_are_reduced(cls, given: Any) -> Any:
        return (
            {"collection": REDUCED, **_FOR_RECORDS} | given
            if isinstance(given, dict) and given.get("labels")
            else given
        )

    @model_validator(mode="after")
    def _fits_records(self) -> Self:
        if self.labels and self.collection not in FROM_RECORDS:
            raise ValueError(f"with labels, the collection must be one of {', '.join(FROM_RECORDS)}")
        if self.labels and self.augmentation.moves_jets:
            raise ValueError("with labels, there is no augmentation")
        if self.mirror and self.collection != REDUCED:
            raise ValueError(f"mirror needs the collection {REDUCED}")
        if self.collection == REDUCED and (self.vertices or self.network.acceptance):
            raise ValueError(f"vertices and network.acceptance need a decay tree, which {REDUCED} is not")
        return self

    @model_validator(mode="after")
    def _variables_differ(self) -> Self:
        if both := self.reweight.keys() & self.spectators.keys():
            raise ValueError(f"'{min(both)}' is in both reweight and spectators")
        return self


@dataclass(frozen=True)
class FilterRecipe(Recipe):
    settings_class = FilterTraining
    input_settings = ("collection", "vertices")
    settings: FilterTraining

    @property
    def variables(self) -> dict[str, str]:
        return self.settings.reweight | self.settings.spectators

    @property
    def formulas(self) -> list[str]:
        return [self.settings.label, self.settings.probability or "0", *self.variables.values()]

    @property
    def conditions(self) -> list[str]:
        """The parts of the label that are also learned one by one."""
        parts = conjuncts(self.settings.label)
        return parts if len(parts) > 1 else []

    @property
    def branches(self) -> set[str]:
        settings = self.settings
        return branches_for(settings.collection, settings.vertices, self.formulas, settings.selection)

    def joined(self, paths: list[str]) -> Iterator[tuple[str, ak.Array]] | None:
        return self._labelled_records(paths) if self.settings.labels else None

    def _labelled_records(self, paths: list[str]) -> Iterator[tuple[str, ak.Array]]:
        settings = self.settings
        for own_records, own_labels in paired(paths, expand(settings.labels)):
            labels = Labels(own_labels, settings.layout, self.branches | settings.selection.branches(), self._targets)
            for path, records, used, targets in labels.joined(own_records, settings.missing):
                if not len(used):
                    continue
                particles = as_collection(records, settings.collection, settings.reduction)[used]
                fields = {settings.collection: particles, _JOINED: ak.Array(targets), "event": records.numbers[used]}
                yield path, ak.zip(fields, depth_limit=1)

    def examples(self, events: ak.Array, path: str) -> Examples:
        trees = features(events, self.settings.collection, self.settings.vertices)
        if _JOINED in events.fields:
            targets = {name: ak.to_numpy(events[_JOINED][name]) for name in events[_JOINED].fields}
        else:
            targets = self._targets(events)
        usable = np.flatnonzero(trees.counts)
        return Examples(trees.of_events(usable), {name: column[usable] for name, column in targets.items()}, usable)

    def _targets(self, events: ak.Array) -> Targets:
        settings = self.settings
        scope = scope_for(events, settings.selection, self.formulas)
        # In a sample that was filtered itself, each event stands for those that were dropped.
        weight = flat(events["filterWeight"]) if "filterWeight" in events.fields else np.ones(len(events), np.float32)
        targets = {
            "passes": scope.per_event(settings.label),
            "weight": weight,
            "values": values_of(scope, self.variables.values()),
        }
        target = scope.number(settings.probability) if settings.probability else targets["passes"]
        if not np.all((target >= 0) & (target <= 1)):
            raise HeprecoError(f"the probability '{settings.probability}' must be from 0 to 1 in every event")
        targets["target"] = target.astype(np.float32)
        if self.conditions:
            targets["conditions"] = np.stack(list(map(scope.per_event, self.conditions)), axis=1, dtype=np.float32)
            targets["simulated"] = np.ones(len(events), np.float32)  # of a missing event, only the label is known
        return targets

    def balanced(self, data: Dataset) -> dict[str, Array]:
        targets = data.examples.targets
        for name, side in (("training", data.training), ("validation", data.validation)):
            if (passing := targets["passes"][side].sum()) in (0, len(side)):
                how_many = "all" if passing else "none"
                raise HeprecoError(
                    f"'{self.settings.label}' holds for {how_many} of the {len(side)} {name} events: nothing to learn"
                )
        _check_probability(self.settings, targets["target"], targets["passes"])
        if self.settings.reweight and targets["passes"][data.validation].sum() < _MIN_FOR_REWEIGHTING:
            raise HeprecoError(
                f"reweighting needs {_MIN_FOR_REWEIGHTING} validation events that pass; give more events"
            )
        weight = targets["weight"] / targets["weight"].mean()
        rate = np.average(targets["passes"][data.training], weights=weight[data.training])
        return {"weight": weight, "rate": np.full(len(data.examples), rate, np.float32)}

    def network(self, data: Dataset) -> nn.Module:
        sample = data.examples.sample(data.training, 5000)["objects"]
        return TreeNetwork(self.settings.network, sample, float(data.examples.targets["rate"][0]), len(self.conditions))

    def mirror(self, batch: dict[str, Array], rng: np.random.Generator) -> dict[str, Array]:
        if not self.settings.mirror:
            return batch
        objects, names = batch["objects"].copy(), [*FEATURES, *REDUCED_FEATURES]
        for flipped in (("py",), ("pz", "cos_theta", "eta")):
            objects[..., list(map(names.index, flipped))] *= rng.choice([-1, 1], (len(objects), 1, 1))
        return batch | {"objects": objects}

    def loss(self, network: TreeNetwork, batch: dict[str, Tensor]) -> Tensor:
        logits, conditions = network.logits(batch["objects"])
        loss = self._loss_of_passing(network, logits[:, 0], batch)
        if conditions is None or not network.training:
            return loss
        weight = (batch["weight"] * batch["simulated"])[:, None]
        each = nn.functional.binary_cross_entropy_with_logits(conditions, batch["conditions"], weight)
        return loss + each * conditions.shape[1]

    def _loss_of_passing(self, network: TreeNetwork, logits: Tensor, batch: dict[str, Tensor]) -> Tensor:
        passes, weight = batch["target"], batch["weight"]
        if self.settings.loss == "cross-entropy":
            return nn.functional.binary_cross_entropy_with_logits(logits, passes, weight)
        costs, floor = self.settings.costs, self.settings.floor
        if self.settings.loss == "sampling":
            # With q = sqrt(score), the time spent plus the variance left. It is least where the score is right.
            root = (logits.sigmoid() + floor**2).sqrt()
            return (weight * (root + (passes + floor**2) / root)).mean()
        keep = floor + (1 - floor) * logits.sigmoid()
        means = torch.stack([(weight * keep).mean(), (weight * passes / keep / batch["rate"]).mean()])
        # The speedup is a ratio of means over all events, but a batch has one multiplicity. So this is the tangent
        # of -log(speedup) at the running means.
        if network.training:
            network.running.lerp_(means.detach(), 0.02 * len(keep) / self.settings.batch_size)
        kept, inverse = network.running.clone()
        time = costs.generation + costs.network + costs.simulation * kept
        change = costs.simulation * (means[0] - kept) / time + (means[1] - inverse) / inverse
        loss: Tensor = change - torch.log(costs.speedup(kept, 1 / inverse))
        return loss

    @torch.no_grad()
    def card(self, network: Any, data: Dataset, provenance: dict[str, Any]) -> FilterCard:
        """Tuned on the validation events, on which the network scores as it will on new ones."""
        settings, examples = self.settings, data.examples
        batches = examples.batches(data.validation, settings.batch_size, np.random.default_rng(0))
        logits = np.concatenate([network.logits(torch.from_numpy(examples.batch(b)["objects"]))[0] for b in batches])
        passes, target, weight, values = (
            examples.targets[name][np.concatenate(batches)] for name in ("passes", "target", "weight", "values")
        )
        logits = logits[:, 0].astype(float)
        if settings.loss == "cross-entropy":
            network.calibration = calibration(logits, target, weight)
        score = expit(network.calibration[0] * logits + network.calibration[1])
        centres = np.linspace(-16, 8, 121)
        bins = np.digitize(logit(np.clip(score, 1e-9, 1 - 1e-9)), (centres[1:] + centres[:-1]) / 2)
        total, passing = (np.bincount(bins, w, len(centres)).tolist() for w in (weight, weight * passes))
        spectrum = ScoreSpectrum(score=expit(centres).tolist(), weight=total, passing_weight=passing)
        return FilterCard(
            selection=settings.selection,
            provenance=provenance,
            collection=settings.collection,
            vertices=settings.vertices,
            reduction=settings.reduction,
            label=settings.label,
            variables={
                name: Variable(value=formula, range=_range(column), reweighted=name in settings.reweight)
                for (name, formula), column in zip(self.variables.items(), values[passes].T, strict=True)
            },
            costs=settings.costs,
            floor=settings.floor,
            spectrum=None if settings.loss == "speedup" else spectrum,
            reweighting=self._reweighting(score, passes, weight, values) if settings.reweight else None,
        )

    def _reweighting(self, score: Array, passes: Array, weight: Array, values: Array) -> Reweighting:
        threshold = self.settings.threshold
        if threshold is None:  # the cut that would be fastest if the weights came out equal
            order = np.argsort(-score)
            kept, passing = (np.cumsum(w[order]) / w.sum() for w in (weight, weight * passes))
            threshold = float(score[order][np.argmax(self.settings.costs.speedup(kept, passing))])
        is_kept = score[passes] >= threshold
        if is_kept.all() or not is_kept.any():
            raise HeprecoError(f"the threshold {threshold:.3g} keeps all or none of the events that pass; set another")
        weight = weight[passes] / weight[passes].mean()
        prior = float(np.average(is_kept, weights=weight))
        booster = boost(
            [(values[passes, : len(self.settings.reweight)], is_kept, weight)],
            n_trees=150,
            max_depth=3,
            eta=0.06,
            base_score=prior,
            min_child_weight=_EVENTS_IN_A_LEAF * prior * (1 - prior),  # xgboost counts an event as p (1 - p)
        )
        return Reweighting(threshold=threshold, trees=BoostedTrees.from_xgboost(booster, float(logit(prior))))


def _check_probability(settings: FilterTraining, probability: Array, passes: Array) -> None:
    """A probability that was made for another label would teach the network that other label."""
    residual = probability.astype(float) - passes
    if abs(residual.sum()) > 5 * np.sqrt(residual @ residual) + 0.05 * passes.sum():
        raise HeprecoError(
            f"the probability '{settings.probability}' averages {probability.mean():.3g}, but the label "
            f"'{settings.label}' holds for {passes.mean():.3g} of the events; mend one, or set 'probability: null'"
        )


def _range(values: Array) -> tuple[float, float]:
    """For histograms of 20 bins. Counts get whole bins."""
    low, high = map(float, np.quantile(values, [0.002, 0.998], method="nearest"))
    if np.array_equal(values, np.rint(values)):
        return low - 0.5, low - 0.5 + 20 * float(np.ceil((high - low + 1) / 20))
    return low, high if high > low else low + 1


RECIPE = FilterRecipe
