"""How xAOD files name their variables, and link objects to one another."""

import re
from collections.abc import Collection
from functools import lru_cache

import awkward as ak
import numpy as np

from hepreco.errors import HeprecoError
from hepreco.io.columns import Entries, Store
from hepreco.physics.arrays import Array, flat, unpacked
from hepreco.physics.table import Table

# A link names its container by a hash of the container's name and class.
KEYS = {
    "AnalysisElectrons": 956497600,
    "AnalysisMuons": 980095599,
    "AnalysisPhotons": 902907695,
    "BTagging_AntiKt4EMPFlow": 582299515,
    "TruthTop": 660928181,
    "TruthBottom": 779635413,
    "TruthBosonsWithDecayParticles": 921521854,
    "TruthBosonsWithDecayVertices": 802197236,
}
_STORED_NAME = re.compile(r"(\w+?)Aux(?:Dyn)?[.:]+(.+)")  # a TTree has a dot, and an RNTuple a colon


@lru_cache(maxsize=4)
def _parsed(names: tuple[str, ...]) -> dict[str, dict[str, str]]:
    containers: dict[str, dict[str, str]] = {}
    for name in names:
        if match := _STORED_NAME.fullmatch(name):
            containers.setdefault(match[1], {})[match[2]] = name
    return containers


def variables(store: Store, container: str) -> dict[str, str]:
    """The branch of each of a container's variables."""
    return _parsed(tuple(store.names)).get(container, {})


class Container:
    """One collection in a range of entries, with its variables as flat columns."""

    def __init__(self, entries: Entries, name: str) -> None:
        self.name, self._entries = name, entries
        self._branches = variables(entries.store, name)

    @property
    def stored(self) -> Collection[str]:
        return self._branches.keys()

    def ragged(self, variable: str) -> ak.Array:
        if variable not in self._branches:
            raise HeprecoError(f"this PHYSLITE file lacks {self.name}'s {variable}")
        return self._entries[self._branches[variable]]

    def __getitem__(self, variable: str) -> Array:
        return flat(self.ragged(variable))

    def table(self, *variables: str) -> Table:
        """Empty if the file lacks the container, as one does where no event has such an object."""
        if not self._branches:
            return Table(np.zeros(len(self._entries) + 1, np.int64), {name: np.zeros(0) for name in variables})
        return Table(unpacked(self.ragged(variables[0]))[0], {name: self[name] for name in variables})

    def lists(self, *variables: str) -> Table:
        """Variables that hold a list for each object. The table's events are the objects."""
        return Table(unpacked(ak.flatten(self.ragged(variables[0])))[0], {name: self[name] for name in variables})

    def links(self, variable: str) -> Table:
        """The `key` and `index` of links. The table's events are the objects, with one link each or a list of them."""
        key, index = (
            self.ragged(f"{variable}.{part}") if variable not in self._branches else self.ragged(variable)[part]
            for part in ("m_persKey", "m_persIndex")
        )
        columns = {"key": flat(key), "index": flat(index).astype(np.int64)}
        return Table(unpacked(ak.flatten(key))[0] if key.ndim > 2 else np.arange(len(columns["key"]) + 1), columns)


def linked_rows(links: Table, owners: Table, container: str, targets: Table) -> Array:
    """For each link of the `owners`, its row in `targets`; or -1 if it leads elsewhere or nowhere."""
    event = owners.event[links.event]
    valid = (links["key"] == KEYS[container]) & (links["index"] < targets.counts[event])
    return np.where(valid, targets.offsets[event] + links["index"], -1)


def first_linked_row(links: Table, owners: Table, container: str, targets: Table) -> Array:
    """For each of the `owners`, the first row of `targets` that it links to; or -1."""
    rows = linked_rows(links, owners, container, targets)
    found = links.with_columns(row=rows).where(rows >= 0)
    return np.where(found.counts > 0, np.append(found["row"], -1)[found.offsets[:-1]], -1)
