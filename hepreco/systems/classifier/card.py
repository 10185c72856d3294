"""Event classification: a few numbers an event in, one score out."""

from collections.abc import Sequence
from typing import Literal

import awkward as ak
import numpy as np

from hepreco.batching import Network, run_batches
from hepreco.errors import HeprecoError
from hepreco.physics import choices
from hepreco.physics.arrays import Array, flat, offsets_of
from hepreco.physics.collections import masked
from hepreco.physics.formulas import Formula, Scope, branches_in
from hepreco.physics.selection import Objects, Selection
from hepreco.physics.table import Table
from hepreco.systems.card import Card

# The inputs of Matorras et al. (Quark Confinement 2021). The transverse momenta are given along and across MET, as
# the azimuth itself says nothing.
DILEPTON = (
    *(f"{name}_{part}" for name in ("jet1", "jet2", "lepton1", "lepton2") for part in ("pt", "eta", "along", "across")),
    "met",
)
# MET follows all jets, so their sum says how it moves with their scale. The sum has the soft and forward ones too.
ALL_JETS = ("jets_along", "jets_across", "n_jets")


class ClassifierCard(Card):
    """What a classifier's file stores beside its network."""

    task: Literal["classifier"] = "classifier"
    feature_version: int = 1
    outputs: tuple[str, ...] = ("score",)
    variables: tuple[Formula, ...]
    """The formulas of the inputs. If there are none, the inputs are `DILEPTON`."""
    all_jets: bool = False
    """Whether `ALL_JETS` follow `DILEPTON`."""
    takes_jet_scale: bool

    @property
    def needs(self) -> str:
        return ", ".join(self.variables) or "two jets, two leptons and MET"

    def branches(self) -> set[str]:
        return branches_in(self.variables, choices.met_names(self.selection.met))

    def apply(self, network: Network, events: ak.Array, selection: Selection, *, jet_scale: float = 0) -> ak.Array:
        """Each event's `score`, or None where it lacks a variable.

        A model that was trained with `takes_jet_scale` is also told the relative shift `jet_scale` of the jets.
        """
        if jet_scale and not self.takes_jet_scale:
            raise HeprecoError("this classifier was not trained with takes_jet_scale")
        inputs = features(events, selection(events), self.variables, all_jets=self.all_jets)
        return as_awkward(self.score(network, inputs, jet_scale))

    def score(self, network: Network, inputs: Table, jet_scale: float = 0) -> Array:
        """The network's score for each event, or NaN for an event without inputs."""
        scores = np.full(inputs.n_events, np.nan)
        for batch, outputs in run_batches(
            network, with_jet_scale(inputs, jet_scale) if self.takes_jet_scale else inputs
        ):
            scores[batch] = outputs["score"][:, 0]
        return scores


def as_awkward(scores: Array) -> ak.Array:
    return ak.zip({"score": masked(scores, ~np.isnan(scores))}, depth_limit=1)


def features(events: ak.Array, objects: Objects, variables: Sequence[str], *, all_jets: bool) -> Table:
    """One row in the column `objects` for each event that has all its variables, and finite ones."""
    with np.errstate(invalid="ignore", over="ignore"):
        if variables:
            scope = Scope(events, objects, {}, {})
            complete, columns = np.arange(len(events)), [scope.number(formula) for formula in variables]
        else:
            complete, columns = _dilepton(objects)
            columns += [column[complete] for column in _all_jets(objects)] if all_jets else []
        values = np.stack(columns, axis=1, dtype=np.float32)
    finite = np.isfinite(values).all(axis=1)
    counts = np.bincount(complete[finite], minlength=len(events))
    return Table(offsets_of(counts), {"objects": values[finite]})


def with_jet_scale(inputs: Table, jet_scale: Array | float) -> Table:
    """The inputs with the jets' shift as their last feature. It may be one number, or one for each event."""
    shift = np.broadcast_to(jet_scale, inputs.n_events)[inputs.event]
    return inputs.with_columns(objects=np.column_stack([inputs["objects"], shift.astype(np.float32)]))


def _dilepton(objects: Objects) -> tuple[Array, list[Array]]:
    if objects.met is None:
        raise HeprecoError("this classifier needs the missing momentum")
    jets, leptons = objects.table("jets"), Table.joined([objects.table("electrons"), objects.table("muons")])
    complete = np.flatnonzero((jets.counts >= 2) & (leptons.counts >= 2))
    met, met_phi = (flat(objects.met[field])[complete] for field in ("pt", "phi"))
    columns = []
    for table in (jets, leptons):
        order = table.order_by(-table["pt"])
        for place in (0, 1):
            pt, eta, phi = (table[field][order[table.offsets[complete] + place]] for field in ("pt", "eta", "phi"))
            columns += [pt, eta, pt * np.cos(phi - met_phi), pt * np.sin(phi - met_phi)]
    return complete, [*columns, met]


def _all_jets(objects: Objects) -> list[Array]:
    assert objects.met is not None
    jets = Table.joined([objects.table(name).only("pt", "phi") for name in ("jets", "extra_jets")])
    from_met = jets["phi"] - flat(objects.met["phi"])[jets.event]
    return [*(jets.sum(jets["pt"] * part(from_met)) for part in (np.cos, np.sin)), objects.table("jets").counts]


CARD = ClassifierCard
