"""The generator-level filter: a decay tree in; the probability that the event will pass a skim, out."""

from collections.abc import Iterable
from typing import Annotated, Literal

import awkward as ak
import numpy as np
from pydantic import Field

from hepreco.batching import Network, run_batches
from hepreco.errors import HeprecoError
from hepreco.physics import choices, expression, keyed_random
from hepreco.physics.arrays import Array
from hepreco.physics.collections import EVENT_ID, event_ids, finite_events, require
from hepreco.physics.expression import Formula
from hepreco.physics.scope import COLLECTIONS, Scope, branches_in
from hepreco.physics.selection import Selection
from hepreco.physics.table import FOUR_VECTOR, Table
from hepreco.settings import Settings
from hepreco.systems.boosted_trees import BoostedTrees
from hepreco.systems.card import Card
from hepreco.systems.mc_filter.sampling import Costs, best_scale, keep_probability

MAX_PARTICLES = 500
SELECTED = "selected"  # in a label: whether the event passes the selection
FEATURES = ("pdgId", "mother", "is_antiparticle", "px", "py", "pz", "pt", "energy", "mass", "cos_theta")
VERTEX = ("vx", "vy", "vz", "vt")
_FIELDS = (*FOUR_VECTOR, "pdgId", "genPartIdxMother")
Floor = Annotated[float, Field(gt=0, le=1)]


def tree_branches(collection: str, vertices: bool) -> set[str]:
    return {f"{collection}_{field}" for field in (*_FIELDS, *VERTEX * vertices)}


def features(events: ak.Array, collection: str, vertices: bool) -> Table:
    """`FEATURES`, then `VERTEX` if asked. An event with a value that is not finite has no rows.

    Mothers are not checked. The network links a particle to the one whose index it names, so a stray index links it
    to nothing, and a loop is only a few more links.
    """
    fields = (*_FIELDS, *VERTEX * vertices)
    particles = Table.from_awkward(require(events, collection, fields), fields)
    particles.within(MAX_PARTICLES, "an event has {} particles")
    particles = particles.where(finite_events(particles, fields)[particles.event])
    pt, phi, mass = particles["pt"], particles["phi"], particles["mass"]
    eta = np.clip(particles["eta"], -10, 10)  # incoming partons are stored with pT 0 and any huge eta
    pz = pt * np.sinh(eta)
    columns = (
        *(np.abs(particles["pdgId"]), particles["genPartIdxMother"], particles["pdgId"] < 0),
        *(pt * np.cos(phi), pt * np.sin(phi), pz, pt, np.sqrt(pt * pt + pz * pz + mass * mass), mass, np.tanh(eta)),
        *(particles[name] for name in VERTEX * vertices),
    )
    return Table(particles.offsets, {"objects": np.stack(columns, axis=1, dtype=np.float32)})


def branches_for(collection: str, vertices: bool, formulas: Iterable[str], selection: Selection) -> set[str]:
    return (
        tree_branches(collection, vertices) | branches_in(formulas, choices.met_names(selection.met)) | {"filterWeight"}
    )


def scope_for(events: ak.Array, selection: Selection, formulas: Iterable[str]) -> Scope:
    """Selects objects only if the formulas speak of them, as not every sample has jets."""
    words = [expression.words(formula) for formula in formulas]
    names, fields = (set().union(*(pair[side] for pair in words)) for side in (0, 1))
    objects = selection(events) if names & {*COLLECTIONS, "met", SELECTED} else None
    return Scope(events, objects, {} if objects is None else {SELECTED: objects.passed}, {}, fields)


class Variable(Settings):
    value: Formula
    range: tuple[float, float]
    reweighted: bool
    """Whether the boosted trees see it."""


class Reweighting(Settings):
    threshold: float
    trees: BoostedTrees
    """The probability that an event which passes the skim also passes the threshold."""


class ScoreSpectrum(Settings):
    """Of the validation events: all that tuning to other costs needs."""

    score: list[float]
    weight: list[float]
    passing_weight: list[float]


class FilterCard(Card):
    task: Literal["filter"] = "filter"
    feature_version: int = 1
    outputs: tuple[str, ...] = ("score",)
    collection: str
    vertices: bool
    label: Formula
    variables: dict[str, Variable]
    costs: Costs
    floor: Floor
    spectrum: ScoreSpectrum | None
    """None for a network that was trained to give the keep probability itself."""
    reweighting: Reweighting | None

    @property
    def needs(self) -> str:
        return ", ".join(sorted(tree_branches(self.collection, self.vertices)))

    @property
    def formulas(self) -> list[str]:
        return [self.label, *(variable.value for variable in self.variables.values())]

    def branches(self) -> set[str]:
        return branches_for(self.collection, self.vertices, self.formulas, self.selection) | set(EVENT_ID)

    def apply(
        self,
        network: Network,
        events: ak.Array,
        selection: Selection,
        *,
        costs: Costs | dict[str, float] | None = None,
        seed: int = 0,
        reweight: bool = False,
    ) -> ak.Array:
        """`score`; `keep`, the probability of keeping the event; and `weight`, 1 / keep if it is drawn and else 0.

        `reweight` adds the alternative of that name, for events that were simulated: 0 below the threshold.
        """
        inputs = features(events, self.collection, self.vertices)
        score = np.ones(len(events))  # an event that cannot be judged is kept
        for batch, outputs in run_batches(network, inputs):
            score[batch] = outputs["score"][:, 0]
        keep = np.where(inputs.counts > 0, self.keep(score, Costs.model_validate(costs or self.costs)), 1)
        # The score's own bits tell events apart in files without event numbers.
        drawn = keyed_random.uniform(seed, *(event_ids(events) or [score])) < keep
        fields = {"score": score, "keep": keep, "weight": drawn / keep}
        return ak.zip(fields | ({"reweight": self.reweight(events, selection, score)} if reweight else {}))

    def keep(self, score: Array, costs: Costs) -> Array:
        if self.spectrum is None:
            return self.floor + (1 - self.floor) * score
        seen, weight, passing = map(np.array, (self.spectrum.score, self.spectrum.weight, self.spectrum.passing_weight))
        return keep_probability(score, best_scale(seen, weight, passing, costs, self.floor), self.floor)

    def reweight(self, events: ak.Array, selection: Selection, score: Array) -> Array:
        if self.reweighting is None:
            raise HeprecoError("this filter was trained without 'reweight' variables")
        formulas = [variable.value for variable in self.variables.values() if variable.reweighted]
        scope, kept = scope_for(events, selection, formulas), score >= self.reweighting.threshold
        weights = np.zeros(len(events))
        weights[kept] = 1 / np.maximum(self.reweighting.trees.probability(values_of(scope, formulas)[kept]), self.floor)
        return weights


def values_of(scope: Scope, formulas: Iterable[str]) -> Array:
    """(events, formulas), with 0 where an event lacks the object or the value is not finite."""
    columns = [np.zeros((scope.n_events, 0)), *(scope.number(formula)[:, None] for formula in formulas)]
    return np.asarray(np.nan_to_num(np.concatenate(columns, axis=1), posinf=0, neginf=0))


CARD = FilterCard
