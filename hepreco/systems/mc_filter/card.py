"""The generator-level filter: a decay tree in; the probability that the event will pass a skim, out."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Annotated, Literal

import awkward as ak
import numpy as np
from pydantic import Field

from hepreco.batching import Network, run_batches
from hepreco.errors import HeprecoError
from hepreco.io.hepmc.records import Records
from hepreco.physics import choices, keyed_random
from hepreco.physics.arrays import Array
from hepreco.physics.collections import EVENT_ID, event_ids, finite_events, require
from hepreco.physics.formulas import COLLECTIONS, Formula, Scope, branches_in, reads
from hepreco.physics.selection import Selection
from hepreco.physics.table import FOUR_VECTOR, Table
from hepreco.settings import Settings
from hepreco.systems.boosted_trees import BoostedTrees
from hepreco.systems.card import Card
from hepreco.systems.mc_filter.reduction import REDUCED, Reduction, particles_of
from hepreco.systems.mc_filter.sampling import Costs, best_scale, keep_probability

MAX_PARTICLES = 500
SELECTED = "selected"  # in a label: whether the event passes the selection
FEATURES = ("pdgId", "mother", "is_antiparticle", "px", "py", "pz", "pt", "energy", "mass", "cos_theta")
VERTEX = ("vx", "vy", "vz", "vt")
REDUCED_FEATURES = ("eta", "isolation")
_FIELDS = (*FOUR_VECTOR, "pdgId", "genPartIdxMother")
Floor = Annotated[float, Field(gt=0, le=1)]


def _further_features(collection: str, vertices: bool) -> tuple[str, ...]:
    return REDUCED_FEATURES if collection == REDUCED else VERTEX if vertices else ()


def tree_branches(collection: str, vertices: bool) -> set[str]:
    return {f"{collection}_{field}" for field in (*_FIELDS, *_further_features(collection, vertices))}


def features(events: ak.Array, collection: str, vertices: bool) -> Table:
    """A row of `FEATURES` for each particle. An event with a NaN or infinity has no rows.

    `VERTEX` follows if asked for, and for a reduced record each object's eta and isolation.

    A stray mother index becomes -1, for no mother. A loop is only a few more links to the network.
    """
    further = _further_features(collection, vertices)
    fields = tuple(dict.fromkeys((*_FIELDS, *further)))
    particles = Table.from_awkward(require(events, collection, fields), fields)
    particles.within(MAX_PARTICLES, "an event has {} particles")
    particles = particles.where(finite_events(particles, fields)[particles.event])
    pt, phi, mass = particles["pt"], particles["phi"], particles["mass"]
    eta = np.clip(particles["eta"], -10, 10)  # incoming partons are stored with pT 0 and any huge eta
    pz = pt * np.sinh(eta)
    mother = particles["genPartIdxMother"]
    mother = np.where((mother >= 0) & (mother < particles.counts[particles.event]), mother.astype(np.int64), -1)
    columns = (
        *(np.abs(particles["pdgId"]), mother, particles["pdgId"] < 0),
        *(pt * np.cos(phi), pt * np.sin(phi), pz, pt, np.sqrt(pt * pt + pz * pz + mass * mass), mass, np.tanh(eta)),
        *(particles[name] for name in further),
    )
    return Table(particles.offsets, {"objects": np.stack(columns, axis=1, dtype=np.float32)})


def as_collection(records: Records, collection: str, reduction: Reduction) -> ak.Array:
    """What a filter is shown of each record. That is nothing if it would be more than `MAX_PARTICLES`."""
    particles = particles_of(records, collection, reduction)
    return particles.where((particles.counts <= MAX_PARTICLES)[particles.event]).to_awkward()


def branches_for(collection: str, vertices: bool, formulas: Iterable[str], selection: Selection) -> set[str]:
    return (
        tree_branches(collection, vertices) | branches_in(formulas, choices.met_names(selection.met)) | {"filterWeight"}
    )


def scope_for(events: ak.Array, selection: Selection, formulas: Iterable[str]) -> Scope:
    """What the formulas are evaluated in. Objects are selected only if they are named, as not every sample has jets."""
    names = {name for formula in formulas for name in reads(formula).names}
    objects = selection(events) if names & {*COLLECTIONS, *selection.others, "met", SELECTED} else None
    return Scope(events, objects, {} if objects is None else {SELECTED: objects.passed}, {})


class Variable(Settings):
    """A quantity of the simulated event, whose distribution is checked for a bias from the filter."""

    value: Formula
    range: tuple[float, float]
    reweighted: bool
    """Whether the boosted trees see it."""


class Reweighting(Settings):
    """A cut on the score, and the trees that correct the events which survive it."""

    threshold: float
    trees: BoostedTrees
    """The probability that an event which passes the skim also passes the threshold."""


class ScoreSpectrum(Settings):
    """A histogram of the validation events' scores. It is all that is needed to tune the sampling to other costs."""

    score: tuple[float, ...]
    weight: tuple[float, ...]
    passing_weight: tuple[float, ...]
    """The part of each bin's `weight` that passes the skim."""


@lru_cache(maxsize=32)
def _scale_for(spectrum: ScoreSpectrum, costs: Costs, floor: float) -> float:
    score, weight, passing = map(np.array, (spectrum.score, spectrum.weight, spectrum.passing_weight))
    return best_scale(score, weight, passing, costs, floor)


class FilterCard(Card):
    """What a filter's file stores beside its network."""

    task: Literal["filter"] = "filter"
    feature_version: int = 1
    outputs: tuple[str, ...] = ("score",)
    collection: str
    vertices: bool
    reduction: Reduction = Reduction()
    label: Formula
    variables: dict[str, Variable]
    costs: Costs
    floor: Floor
    spectrum: ScoreSpectrum | None
    """None for a network that was trained to give the keep probability itself."""
    reweighting: Reweighting | None

    @property
    def needs(self) -> str:
        if self.collection == REDUCED:
            return "a generator's records in HepMC, for `hepreco filter`"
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
        """Each event's `score`, the probability `keep` of keeping it, and `weight`: 1 / keep if it is drawn, else 0.

        `costs` tunes `keep` to other stage times, and `seed` gives other draws. With `reweight`, a further field of
        that name holds the weights after a cut on the score, which need events that have been simulated.
        """
        if self.collection == REDUCED and REDUCED not in events.fields:
            raise HeprecoError("this filter was trained on HepMC records, and is applied to such by `hepreco filter`")
        score = self._score(network, events)
        is_scored, score = np.isfinite(score), np.nan_to_num(score, nan=1)  # an event that cannot be scored is kept
        keep = np.where(is_scored, self.keep(score, Costs.model_validate(costs or self.costs)), 1)
        # The score's own bits tell events apart in files without event numbers.
        drawn = keyed_random.uniform(seed, *(event_ids(events) or [score])) < keep
        fields = {"score": score, "keep": keep, "weight": drawn / keep}
        return ak.zip(fields | ({"reweight": self.reweight(events, selection, score)} if reweight else {}))

    def score_records(self, network: Network, records: Records) -> Array:
        """Each event's probability of passing, or NaN if it cannot be scored."""
        particles = as_collection(records, self.collection, self.reduction)
        return self._score(network, ak.zip({self.collection: particles}, depth_limit=1))

    def _score(self, network: Network, events: ak.Array) -> Array:
        score = np.full(len(events), np.nan)
        for batch, outputs in run_batches(network, features(events, self.collection, self.vertices)):
            score[batch] = outputs["score"][:, 0]
        return score

    def keep(self, score: Array, costs: Costs) -> Array:
        """The probability with which an event of each score is kept."""
        if self.spectrum is None:
            return self.floor + (1 - self.floor) * score
        return keep_probability(score, _scale_for(self.spectrum, costs, self.floor), self.floor)

    def reweight(self, events: ak.Array, selection: Selection, score: Array) -> Array:
        """The weights after a cut on the score: 0 below the threshold, and else 1 / the chance of being above it."""
        if self.reweighting is None:
            raise HeprecoError("this filter was trained without 'reweight' variables")
        formulas = [variable.value for variable in self.variables.values() if variable.reweighted]
        scope, kept = scope_for(events, selection, formulas), score >= self.reweighting.threshold
        weights = np.zeros(len(events))
        weights[kept] = 1 / np.maximum(self.reweighting.trees.probability(values_of(scope, formulas)[kept]), self.floor)
        return weights


def values_of(scope: Scope, formulas: Iterable[str]) -> Array:
    """The values as (events, formulas), with 0 where an event lacks the object or the value is not finite."""
    columns = [np.zeros((scope.n_events, 0)), *(scope.number(formula)[:, None] for formula in formulas)]
    return np.asarray(np.nan_to_num(np.concatenate(columns, axis=1), posinf=0, neginf=0))


CARD = FilterCard
