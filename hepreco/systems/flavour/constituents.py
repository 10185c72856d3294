"""Each jet with its own tracks, vertices or other objects, in a form that formulas can be computed on."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Self

import awkward as ak
import numpy as np
from pydantic import BeforeValidator, PositiveFloat, PositiveInt, model_validator

from hepreco.errors import HeprecoError, did_you_mean, naming
from hepreco.physics.arrays import Array, flat, offsets_of
from hepreco.physics.collections import branch, missing_branch, require
from hepreco.physics.formulas import Formula, Scope, reads
from hepreco.physics.formulas.reading import DERIVED
from hepreco.physics.formulas.values import Column, Kind
from hepreco.physics.kinematics import wrap
from hepreco.physics.table import FOUR_VECTOR, Table
from hepreco.settings import Identifier, Settings
from hepreco.systems.flavour.tracks import MAX_STORED_TRACKS, link_branches, links_of

JET = "jet"
NumberOrFormula = Annotated[Formula, BeforeValidator(lambda x: str(x) if type(x) in (int, float) else x)]


class Constituents(Settings):
    """Which objects of one stored collection a tagger sees in each jet, and in which order."""

    source: Identifier
    within: PositiveFloat | None = None
    """The largest dR from the jet. By default, the objects are those that the file links to the jet."""
    cut: Formula | None = None
    sort: Formula | None = None
    """The object with the highest value comes first. By default, they stay in the file's order."""
    most: PositiveInt | None = None
    pad: float | None = None
    """Fills each variable's list up to `most` with this value, for a network that takes one length only."""
    as_stored: bool = False
    """A list variable that is not mapped is this collection's field of the same name, in the file's units."""

    @model_validator(mode="after")
    def _can_be_applied(self) -> Self:
        if self.pad is not None and self.most is None:
            raise ValueError("pad needs most, the length to fill up to")
        return self

    @property
    def formulas(self) -> list[str]:
        return [formula for formula in (self.cut, self.sort) if formula]


def fields_read(formulas: Iterable[str]) -> dict[str, set[str]]:
    """For each name in the formulas, the fields that are taken from it."""
    fields: dict[str, set[str]] = {}
    for formula in formulas:
        for name, taken in reads(formula).fields.items():
            fields.setdefault(name, set()).update(taken)
    return fields


def branches_for(objects: Mapping[str, Constituents], fields: Mapping[str, set[str]]) -> set[str]:
    """All that `JetScope` may read."""
    branches = {f"Jet_{field}" for field in fields.get(JET, ())} | (fields.keys() - {JET, *objects})
    for name, own in objects.items():
        wanted = {"pt", "eta", "phi", *fields.get(name, ())}
        branches |= link_branches(own.source, wanted) | {f"{own.source}_{field}" for field in wanted}
        branches.add(f"n{own.source}")
    return branches


class JetScope:
    """Formulas see one jet at a time: `jet`, its lists of `objects`, and the event's branches of one number."""

    def __init__(
        self,
        events: ak.Array,
        jets: Table,
        chosen: Array,
        objects: Mapping[str, Constituents],
        fields: Mapping[str, set[str]],
    ) -> None:
        """`jets` is all of `events.Jet`, and `fields` is what `fields_read` finds in all the formulas."""
        self._objects = objects
        own = _stored_columns(events, "Jet", {"pt", *fields.get(JET, ())})
        self._jets = {JET: ak.zip({field: column[chosen] for field, column in own.items()})}
        for name in fields.keys() - {JET, *objects}:
            if (stored := branch(events, name)) is None or stored.ndim > 1 or stored.fields:
                known = ", ".join((JET, *objects))
                raise HeprecoError(
                    f"'{name}' is none of {known}, nor a branch with one number an event"
                    + did_you_mean(name, (JET, *objects))
                )
            self._jets[name] = ak.Array(flat(stored)[jets.event[chosen]])
        self._lists: dict[str, Table] = {}
        for name, wanted in objects.items():
            with naming(f"objects.{name}"):
                self._lists[name] = _associated(events, jets, chosen, wanted, fields.get(name, set()))
                self._select(name, wanted)
        self._scope = self._as_they_are()

    def _select(self, name: str, wanted: Constituents) -> None:
        if wanted.cut:
            self._lists[name] = self._lists[name].where(self._of_each(name, wanted.cut, is_cut=True).is_true)
        if wanted.sort:
            key = self._of_each(name, wanted.sort, is_cut=False).floats
            self._lists[name] = self._lists[name].sorted_by(np.where(np.isnan(key), np.inf, -key))
        if wanted.most:
            self._lists[name] = self._lists[name].where(self._lists[name].position < wanted.most)

    def _as_they_are(self) -> Scope:
        lists = {name: table.to_awkward() for name, table in self._lists.items()}
        return Scope(ak.zip(self._jets | lists, depth_limit=1), None, {}, {})

    def _of_each(self, name: str, formula: str, *, is_cut: bool) -> Column:
        column = numbers(self._as_they_are(), formula)
        if column.rows.name != name or len(column.rows) != self._lists[name].n_rows:
            raise HeprecoError(f"'{formula}' must have one value for each of {name}")
        if is_cut and column.kind is not Kind.FLAG:
            raise HeprecoError(f"'{formula}' is a number, and a cut needs a comparison")
        return column

    def __call__(self, formula: str) -> ak.Array:
        """A number for each jet, or a list of them. It is NaN where the formula speaks of an object that is missing."""
        column = numbers(self._scope, formula)
        if column.rows.owner is None:
            return ak.Array(column.floats)
        lists, own = column.rows.table.ragged(column.floats), self._objects.get(column.rows.name)
        return ak.fill_none(ak.pad_none(lists, own.most), own.pad) if own and own.pad is not None else lists


def numbers(scope: Scope, formula: str) -> Column:
    value = scope.value(formula)
    if not isinstance(value, Column) or value.kind is Kind.TEXT:
        raise HeprecoError(f"'{formula}' is not a number")
    return value


def _stored_columns(events: ak.Array, name: str, fields: set[str]) -> dict[str, Array]:
    """A formula computes `energy` and the like where they are not stored, and says itself if it lacks a coordinate."""
    stored = require(events, name, fields.difference(DERIVED, FOUR_VECTOR))
    return {field: flat(stored[field]) for field in fields if field in stored.fields}


def _associated(events: ak.Array, jets: Table, chosen: Array, wanted: Constituents, fields: set[str]) -> Table:
    """A table with a chosen jet in place of each event. A field that the objects lack may be their links'."""
    if wanted.source not in events.fields:
        raise HeprecoError(missing_branch(f"{wanted.source}_{min(fields, default='pt')}"))
    stored = events[wanted.source]
    if not stored.fields or (first := stored[stored.fields[0]]).ndim != 2:
        raise HeprecoError(f"{wanted.source} is not a list of objects")
    rows = Table(offsets_of(flat(ak.num(first))), {})
    if wanted.within:
        directions = Table.from_awkward(require(events, wanted.source, ("eta", "phi")), ("eta", "phi"))
        jet, row = _near(jets, directions, wanted.within)
        of_links: dict[str, Array] = {}
    else:
        jet, row, of_links = links_of(events, wanted.source, jets, rows, fields.difference(stored.fields))
    own = _stored_columns(events, wanted.source, {stored.fields[0], *fields} - of_links.keys())
    columns = {field: column[row] for field, column in own.items()} | of_links
    order = np.flatnonzero(chosen[jet])
    order = order[np.argsort(jet[order], kind="stable")]
    table = Table.from_rows(
        np.cumsum(chosen)[jet[order]] - 1,
        int(chosen.sum()),
        {field: column[order] for field, column in columns.items()},
    )
    return table.within(MAX_STORED_TRACKS, f"a jet has {{}} of {wanted.source}")


def _near(jets: Table, objects: Table, radius: float) -> tuple[Array, Array]:
    """The rows of all pairs within the radius, so that one object can belong to two jets."""
    pairs = Table(offsets_of(objects.counts[jets.event]), {})
    jet, row = pairs.event, objects.offsets[jets.event][pairs.event] + pairs.position
    near = np.hypot(objects["eta"][row] - jets["eta"][jet], wrap(objects["phi"][row] - jets["phi"][jet])) < radius
    return jet[near], row[near]
