"""Applying a layout's `branches` and `keep` to a file's columns."""

from collections.abc import Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import partial

import awkward as ak

from hepreco.errors import HeprecoError, did_you_mean, naming
from hepreco.io import typos
from hepreco.io.branch_formula import BranchFormula
from hepreco.io.columns import Column, Entries, Store, is_list
from hepreco.io.layout import Layout
from hepreco.io.momenta import OTHER_COORDINATES

_HEAD, _FEWEST_ZEROS = 1000, 5  # events


class Renaming:
    """`columns` under the layout's names, and the `unmatched` truth that the file lacks, as collision data does."""

    def __init__(self, layout: Layout, store: Store, columns: Mapping[str, Column]) -> None:
        self.columns = dict(columns)
        self.unmatched: dict[str, str] = {}
        if not layout.branches and not layout.keep:
            return
        self._layout, self._store = layout, store
        stored = {name: Column.stored(name) for name in store.names}
        self._sources = {long: stored[short] for long, short in store.long_names.items()} | stored | self.columns
        self._used: set[str] = set()

        given = {ours: theirs for ours, theirs in layout.branches.items() if theirs is not None}
        wildcards = {ours: theirs for ours, theirs in given.items() if ours.endswith("*")}
        renamed = self._collections(wildcards)
        for ours, theirs in given.items():
            if ours not in wildcards and (column := self._source(ours, theirs)):
                renamed[ours] = column
        if "genWeight" in given and "genWeight" in renamed and self._is_filler(renamed["genWeight"]):
            del renamed["genWeight"]
            self.unmatched["genWeight"] = f"{given['genWeight']} with weights other than 0"
        typos.check_absent_truth(self.unmatched, self.columns | renamed, sorted(self._sources.keys() - self._used))
        replaced = tuple(ours[:-1] for ours in wildcards)
        self.columns = {name: column for name, column in columns.items() if not name.startswith(replaced)} | renamed
        typos.check_keys(given, self.columns)
        for pattern in layout.branches.keys() - given.keys():
            self.columns = {name: column for name, column in self.columns.items() if not fnmatchcase(name, pattern)}
        for collection, condition in layout.keep.items():
            if condition is not None and layout.branches.get(f"{collection}_*", "") is not None:
                self._keep(collection, condition)

    def _is_filler(self, weights: Column) -> bool:
        """Some ntuples give collision data the simulation's branches, filled with zeros."""
        first = weights.read(Entries(self._store, 0, min(_HEAD, self._store.n_events)))
        return len(first) >= min(_HEAD, max(self._store.n_events, _FEWEST_ZEROS)) and not ak.any(first != 0)

    def _collections(self, wildcards: Mapping[str, str]) -> dict[str, Column]:
        sources: dict[str, str] = {}
        for ours, theirs in wildcards.items():
            found = {ours[:-1] + n[len(theirs) - 1 :]: n for n in self._sources if n.startswith(theirs[:-1])}
            if not found:
                self._lacks(ours, theirs)
            self._used.update(found.values())
            for name, source in found.items():
                if name not in self._layout.branches and sources.setdefault(name, source) != source:
                    raise HeprecoError(
                        f"layout.branches: {sources[name]} and {source} both become {name}; add an entry for {name}"
                    )
        # With `Jet_mass: jet_M`, no `Jet_M` is left to stand beside it.
        taken = {(ours.partition("_")[0], theirs) for ours, theirs in self._layout.branches.items()}
        return {
            name: self._sources[source]
            for name, source in sources.items()
            if name.partition("_")[2] not in OTHER_COORDINATES or (name.partition("_")[0], source) not in taken
        }

    def _source(self, ours: str, theirs: str) -> Column | None:
        if theirs in self._sources:
            self._used.add(theirs)
            return self._sources[theirs]
        with naming(f"the layout's {ours}"):
            formula = BranchFormula(theirs)
        absent = [name for name in formula.branches if name not in self._sources]
        if absent:
            self._lacks(ours, absent[-1])
            return None
        self._used.update(formula.branches)
        inputs = {name: self._sources[name] for name in formula.branches}
        converted = {column.converted for column in inputs.values()}
        if len(converted) > 1 and self._layout.unit == "MeV":
            raise HeprecoError(f"the layout's {ours} mixes the file's own branches in MeV with hepreco's in GeV")
        return Column(
            lambda entries: formula({name: column.read(entries) for name, column in inputs.items()}),
            converted=all(converted),
        )

    def _lacks(self, ours: str, source: str) -> None:
        if not typos.only_in_simulation(ours):
            raise HeprecoError(typos.missing(ours, source) + did_you_mean(source, self._sources))
        self.unmatched[ours] = source

    def _keep(self, collection: str, condition: str) -> None:
        members = [name for name in self.columns if name.startswith(f"{collection}_")]
        if not members:
            if any(key.startswith(f"{collection}_") for key in self.unmatched):
                return
            hint = did_you_mean(collection, {name.partition("_")[0] for name in self.columns})
            raise HeprecoError(f"layout.keep: there is no collection {collection}{hint}")
        flags = self._source(f"keep.{collection}", condition)
        assert flags is not None  # only truth may be absent
        if not is_list(flags.form(self._store)):
            raise HeprecoError(f"layout.keep: '{condition}' must have one value for each object of {collection}")
        wanted = flags.then(lambda values: values != 0)
        for name in members:
            column = self.columns.pop(name)
            with suppress(HeprecoError):  # a branch of an unreadable type
                if is_list(column.form(self._store)):  # a count such as `lep_n` would no longer be right
                    self.columns[name] = Column(partial(_kept, name, column, wanted), converted=column.converted)


def _kept(name: str, column: Column, wanted: Column, entries: Entries) -> ak.Array:
    values, flags = column.read(entries), entries.once(wanted.read)
    if not ak.all(ak.num(values) == ak.num(flags)):
        raise HeprecoError(f"the branch {name} does not have one value for each object that layout.keep chooses from")
    return ak.from_regular(values)[ak.from_regular(flags)]
