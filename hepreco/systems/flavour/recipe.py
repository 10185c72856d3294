"""The recipe of the flavour taggers."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import awkward as ak
import numpy as np
import torch
from pydantic import field_serializer, model_validator
from torch import Tensor, nn

from hepreco.errors import HeprecoError
from hepreco.io.event_file import EventFile
from hepreco.physics.arrays import Array, flat
from hepreco.physics.collections import require
from hepreco.settings import Location
from hepreco.systems.flavour.card import (
    FLAVOURS,
    JET_FEATURES,
    TAU,
    WORKING_POINTS,
    FlavourCard,
    Fraction,
    Jets,
    TrackVariables,
    discriminant,
    flavour_index,
)
from hepreco.systems.flavour.network.likelihood import Likelihood
from hepreco.systems.flavour.network.tagger import PRESETS, Tagger, TaggerSize, tagger_loss
from hepreco.systems.flavour.network.track_pairs import PAIR_VARIABLES, SIGNIFICANCES
from hepreco.systems.flavour.tracks import HIT_COUNTS, ORIGINS, TRUTH, TrackCuts, track_branches
from hepreco.training.data import Dataset, Examples
from hepreco.training.recipe import Recipe
from hepreco.training.settings import Training, or_preset

_PFNANO = (*PAIR_VARIABLES, *SIGNIFICANCES)
_ATLAS = (*_PFNANO, "phiErr", "thetaErr", "qOverPErr", *HIT_COUNTS)
TRACK_VARIABLES = {
    "pfnano": _PFNANO,
    "atlas": _ATLAS,
    "atlas-lepton": (*_ATLAS, "leptonFlag"),
    "significances": SIGNIFICANCES,
}
_MIRRORED = (("d0", "dphi", "qOverP"), ("z0SinTheta", "deta", "jet_eta"))  # in phi, and in eta
_MAX_WEIGHT = 10
_MAX_EVENTS_FOR_WORKING_POINTS = 200_000
_MAX_JETS_FOR_LIKELIHOOD = 2_000_000


class FlavourTraining(Training):
    not_inherited = ("working_points_from",)
    task: Literal["flavour"] = "flavour"
    network: Annotated[TaggerSize, or_preset(PRESETS)] = TaggerSize()
    schedule: Literal["plateau", "one-cycle"] = "one-cycle"
    track_cuts: TrackCuts = TrackCuts()
    track_variables: Annotated[TrackVariables, or_preset(TRACK_VARIABLES)] = _PFNANO
    track_outputs: bool = True
    """The origin and vertex heads. The baselines never have them."""
    fc: Fraction = 0.2
    fb: Fraction = 0.2
    working_points_from: Location | None = None
    """A file whose b jets set the working points, in place of the validation jets."""

    @field_serializer("working_points_from")
    def _without_folder(self, path: str | None) -> str | None:
        return path and Path(path).name

    @model_validator(mode="after")
    def _body_has_its_variables(self) -> Self:
        if self.network.body == "pair-transformer" and not set(PAIR_VARIABLES) <= set(self.track_variables):
            raise ValueError(f"the pair-transformer needs {', '.join(PAIR_VARIABLES)} among the track_variables")
        if self.network.body == "likelihood" and len(self.track_variables) != 2:
            raise ValueError("the likelihood takes two track_variables, such as the preset 'significances'")
        return self


@dataclass(frozen=True)
class FlavourRecipe(Recipe):
    settings_class = FlavourTraining
    input_settings = ("track_variables",)
    settings: FlavourTraining

    @property
    def branches(self) -> set[str]:
        return track_branches(self.settings.track_variables) | {"Jet_hadronFlavour"}

    @property
    def track_outputs(self) -> bool:
        return self.settings.track_outputs and self.settings.network.body not in ("deep-sets", "likelihood")

    def examples(self, events: ak.Array, path: str) -> Examples:
        settings = self.settings
        jets = Jets.of(events, settings.selection, settings.track_cuts, settings.track_variables, truth=True)
        features, tracks = jets.features(settings.track_variables), jets.tracks
        labels: dict[str, Array] = {
            "origin": np.full(features.n_rows, -1, np.int8),
            "vertex": np.full(features.n_rows, -2, np.int32),
        }
        if self.track_outputs and not labels.keys() & tracks.columns.keys():
            raise HeprecoError("the branches PFCands_origin and PFCands_vertex are missing; set 'track_outputs: false'")
        if "origin" in tracks.columns and not np.isin(tracks["origin"], range(-1, len(ORIGINS))).all():
            raise HeprecoError(f"PFCands_origin must be from 0 to {len(ORIGINS) - 1}, or -1 where it is not known")
        for name in labels.keys() & tracks.columns.keys():
            labels[name][jets.track_rows] = np.maximum(tracks[name], -1)
        codes = flat(require(events, "Jet", ["hadronFlavour"])["hadronFlavour"])[jets.chosen]
        kept, event = np.flatnonzero(np.abs(codes) != TAU), jets.every.event[jets.chosen]
        rows = features.with_columns(**labels).of_events(kept)
        return Examples(rows, {"flavour": flavour_index(codes[kept])}, event[kept])

    @cached_property
    def _calibration(self) -> Examples | None:
        if (path := self.settings.working_points_from) is None:
            return None
        with EventFile.open(path, self.settings.layout) as file:
            branches = self.branches | self.settings.selection.branches()
            return self.examples(file.events(branches, stop=_MAX_EVENTS_FOR_WORKING_POINTS), path)

    def b_jets_for_working_points(self, data: Dataset) -> tuple[Examples, Array]:
        """Those below 250 GeV, unless there are none."""
        examples = data.examples if self._calibration is None else self._calibration
        jets = data.validation if self._calibration is None else np.arange(len(examples))
        b_jets = jets[examples.targets["flavour"][jets] == FLAVOURS.index("b")]
        if not len(b_jets):
            where = "to validate on" if self._calibration is None else "in working_points_from"
            raise HeprecoError(f"there are no b jets {where}, and so no working points")
        soft = b_jets[examples.objects["objects"][examples.objects.offsets[b_jets], 1] < 250]
        return examples, soft if len(soft) else b_jets

    def balanced(self, data: Dataset) -> dict[str, Array]:
        rows, targets = data.examples.objects, data.examples.targets
        for index, name in enumerate(FLAVOURS):
            if not np.any(targets["flavour"][data.training] == index):
                raise HeprecoError(f"there are no {name} jets to train on")
        self.b_jets_for_working_points(data)  # so that a lack of them shows before the training
        pt, eta = (rows["objects"][rows.offsets[:-1], column] for column in (1, 2))
        return {"weight": _balancing_weights(targets["flavour"], pt, eta)}

    def network(self, data: Dataset) -> nn.Module:
        if self.settings.network.body == "likelihood":
            jets = data.training[:: 1 + len(data.training) // _MAX_JETS_FOR_LIKELIHOOD]
            rows = data.examples.objects.of_events(jets)
            return Likelihood(
                rows["objects"], *(data.examples.targets[k][jets][rows.event] for k in ("flavour", "weight"))
            )
        sample = data.examples.sample(data.training, 20_000)["objects"]
        return Tagger(self.settings.network, self.settings.track_variables, sample, track_outputs=self.track_outputs)

    def mirror(self, batch: dict[str, Array], rng: np.random.Generator) -> dict[str, Array]:
        objects = batch["objects"]
        for mirrored in _MIRRORED:
            flips = np.isin((*JET_FEATURES, *self.settings.track_variables), mirrored) & (
                rng.random((len(objects), 1, 1)) < 0.5
            )
            objects = objects * np.where(flips, -1, 1).astype(np.float32)
        return batch | {"objects": objects}

    def loss(self, network: Tagger, batch: dict[str, Tensor]) -> Tensor:
        """Validation uses the flavour's loss alone, which can overfit while the heads for tracks still improve."""
        logits = network.logits(batch["objects"])
        return tagger_loss(logits if network.training else logits[:1], batch)

    def inputs(self, objects: Array) -> dict[str, Array]:
        if not self.track_outputs:
            return {"objects": objects}
        # Every second jet, so that the export does not take the two lengths to be equal.
        return {"objects": objects, "detailed": np.arange(0, len(objects), 2)}

    @torch.no_grad()
    def card(self, network: nn.Module, data: Dataset, provenance: dict[str, Any]) -> FlavourCard:
        (examples, b_jets), settings = self.b_jets_for_working_points(data), self.settings
        batches = examples.batches(b_jets, settings.batch_size, np.random.default_rng(0))
        pb, pc, pu = (
            torch.cat([network(torch.from_numpy(examples.batch(b)["objects"]))[0] for b in batches]).double().numpy().T
        )
        db = discriminant(pb, pc, pu, settings.fc)
        return FlavourCard(
            outputs=("flavour", "origin", "pairs") if self.track_outputs else ("flavour",),
            selection=settings.selection,
            provenance=provenance,
            track_cuts=settings.track_cuts,
            track_variables=settings.track_variables,
            fc=settings.fc,
            fb=settings.fb,
            working_points={percent: float(np.quantile(db, 1 - percent / 100)) for percent in WORKING_POINTS},
            track_outputs=self.track_outputs,
            track_labels=tuple(name for name in TRUTH if data.examples.objects[name].max() >= 0),
        )


def _balancing_weights(flavour: Array, pt: Array, eta: Array) -> Array:
    """Weights that make the flavours equally common in each bin of pT and |eta|, so that these alone say nothing."""
    pt_bin = np.floor(np.log(np.maximum(pt, 1)) / 0.2).astype(int)
    _, cell = np.unique(pt_bin * 100 + (np.abs(eta) / 0.5).astype(int), return_inverse=True)
    counts = np.zeros((cell.max() + 1, len(FLAVOURS)))
    np.add.at(counts, (cell, flavour), 1)
    weights: Array = np.minimum(counts.mean(axis=1)[cell] / counts[cell, flavour], _MAX_WEIGHT)
    return np.asarray(weights / weights.mean(), np.float32)


RECIPE = FlavourRecipe
