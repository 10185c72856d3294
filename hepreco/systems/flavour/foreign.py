"""A tagger that others trained, with formulas that say what its variables and its outputs are."""

import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import awkward as ak
import numpy as np
from pydantic import Field, field_validator

from hepreco.batching import Network
from hepreco.errors import HeprecoError, did_you_mean, naming
from hepreco.physics.arrays import Array
from hepreco.physics.formulas import Formula, FreeName, Scope
from hepreco.physics.selection import Selection
from hepreco.physics.table import Table
from hepreco.settings import Settings
from hepreco.systems.card import Foreign
from hepreco.systems.flavour.card import Fraction, Jets, Tagged, TaggerCard
from hepreco.systems.flavour.constituents import (
    JET,
    Constituents,
    JetScope,
    NumberOrFormula,
    branches_for,
    fields_read,
    numbers,
)

_ROUNDING = 1e-3  # of a sum of probabilities in single precision, generously


class Probabilities(Settings):
    """Formulas of the network's outputs."""

    b: Formula
    c: Formula
    light: Formula


class ForeignTagger(Foreign):
    """An entry of an analysis's `models`. docs/other-taggers.md explains the keys."""

    objects: dict[FreeName, Constituents] = Field({})
    variables: dict[str, NumberOrFormula | Annotated[tuple[NumberOrFormula, ...], Field(min_length=1)]] = Field({})
    """A list of formulas gives the columns of one input, in order."""
    probabilities: Probabilities
    fc: Fraction = 0.2
    fb: Fraction = 0.2
    working_points: dict[Annotated[int, Field(gt=0, lt=100)], float] = Field({})

    @field_validator("objects")
    @classmethod
    def _names_are_clear(cls, objects: dict[str, Constituents]) -> dict[str, Constituents]:
        if JET in objects:
            raise ValueError(f"'{JET}' is the jet itself; give these objects another name")
        if sum(own.as_stored for own in objects.values()) > 1:
            raise ValueError("only one collection can be as_stored, or a variable might be taken from the wrong one")
        return objects

    def card(self, depths: Callable[[Mapping[str, Any]], dict[str, int]]) -> "ForeignCard":
        wanted, variables = depths(self.variables), dict(self.variables)
        for name in variables.keys() - wanted.keys():
            raise HeprecoError(f"has no variable '{name}'{did_you_mean(name, wanted)}")
        for collection in (name for name, own in self.objects.items() if own.as_stored):
            lists = [name for name, depth in wanted.items() if depth == 1 and name not in variables]
            variables |= {name: f"{collection}.{name.rpartition('.')[2]}" for name in lists}
        if lacking := [name for name in wanted if name not in variables]:
            raise HeprecoError(f"variables needs a formula for {', '.join(lacking)}")
        return ForeignCard(
            outputs=(),
            selection=Selection(),
            provenance={},
            fc=self.fc,
            fb=self.fb,
            working_points=self.working_points,
            objects=self.objects,
            variables=variables,
            depths=wanted,
            probabilities=self.probabilities,
        )


class ForeignCard(TaggerCard):
    """What stands for the card that the network's file lacks."""

    objects: dict[str, Constituents]
    variables: dict[str, str | tuple[str, ...]]
    depths: dict[str, int]
    """How many levels of lists each variable has for one jet."""
    probabilities: Probabilities

    @property
    def _fields(self) -> dict[str, set[str]]:
        given = [formula for each in self.variables.values() for formula in ([each] if isinstance(each, str) else each)]
        return fields_read([*given, *(formula for own in self.objects.values() for formula in own.formulas)])

    def branches(self) -> set[str]:
        return branches_for(self.objects, self._fields) | {"Jet_hadronFlavour"}

    def tagged(self, network: Network, events: ak.Array, selection: Selection, *, truth: bool) -> Tagged:
        accepted = selection.accept(events)
        every, chosen = accepted.tables["Jet"], accepted.keep["Jet"]
        scope, inputs = JetScope(events, every, chosen, self.objects, self._fields), {}
        for name, given in self.variables.items():
            with naming(f"variables.{name}"):
                inputs[name] = _input(scope, given, self.depths[name])
        probabilities = self._probabilities(network(inputs)) if chosen.any() else np.zeros((0, 3))
        no_tracks = Table(np.zeros(chosen.sum() + 1, np.int64), {})
        return Tagged(Jets(every, chosen, no_tracks), self.scores(probabilities), None)

    def _probabilities(self, outputs: Mapping[str, Any]) -> Array:
        names = {name: re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII) for name in outputs}
        scope = Scope(ak.zip({names[name]: output for name, output in outputs.items()}, depth_limit=1), None, {}, {})
        with naming(f"probabilities, from the outputs {', '.join(names.values())}"):
            columns = [numbers(scope, formula) for _, formula in self.probabilities]
            if any(column.rows.owner for column in columns):
                raise HeprecoError("each needs one number a jet; pick one from a list as in scores[0]")
            found = np.stack([column.floats for column in columns], axis=1)
            total = found.sum(axis=1)
            for jet in found[~(np.all(found >= 0, axis=1) & (total <= 1 + _ROUNDING))][:1]:
                cause = "is a variable not finite" if np.isnan(jet).any() else "are they logits, or is one used twice"
                raise HeprecoError(f"a jet has b, c and light of {', '.join(f'{p:.3g}' for p in jet)}; {cause}?")
        return found


def _input(scope: JetScope, given: str | tuple[str, ...], depth: int) -> ak.Array:
    if isinstance(given, str):
        values = scope(given)
    else:
        columns = [scope(formula) for formula in given]
        counts = [ak.num(column) for column in columns if column.ndim == 2]
        if not all(np.array_equal(each, counts[0]) for each in counts):
            raise HeprecoError("its formulas are about different lists")
        rows = np.stack([ak.ravel(column).to_numpy() for column in ak.broadcast_arrays(*columns)], axis=1)
        values = ak.unflatten(rows, counts[0]) if counts else ak.Array(rows)
    if values.ndim == depth == 1:  # weaver takes a jet's own variables as lists of one
        return values[:, None]
    if values.ndim != depth + 1:
        shapes = ("one number", "a list", "a list of rows")
        raise HeprecoError(
            f"gives {shapes[values.ndim - 1]} for each jet, but the network takes "
            + (shapes[depth] if depth < len(shapes) else f"{depth} levels of lists")
        )
    return values


FOREIGN = ForeignTagger
