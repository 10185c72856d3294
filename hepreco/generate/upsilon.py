"""Upsilon(4S) to B0 B0bar at rest in Belle II's centre of mass, decayed by Pythia."""

from collections.abc import Sequence

import numpy as np

from hepreco.errors import HeprecoError
from hepreco.generate import pythia
from hepreco.generate.record import flatten_record
from hepreco.physics.arrays import Array, kernel
from hepreco.physics.table import Table

PROCESS = "upsilon4s"
_ATTEMPTS = 10
PDG_ID = 300553
MASS = 10.5794
PZ = 3.0  # 7 GeV electrons on 4 GeV positrons
_COMMANDS = (
    "ProcessLevel:all = off",
    "Check:event = off",
    f"{PDG_ID}:new = Upsilon(4S) void 3 0 0 {MASS}",
    f"{PDG_ID}:addChannel = 1 1. 0 511 -511",
)
_IN_ONE_RECORD = 500  # decayed together, as Pythia hands whole records over far faster than single particles


def decay_trees(commands: Sequence[str], n_events: int, seed: int) -> Table:
    """Pythia's record columns, with `mother1` counted within each event and -1 for the Upsilon."""
    generator = pythia.start((*_COMMANDS, *commands), seed)
    parts = []
    for start in range(0, n_events, _IN_ONE_RECORD):
        count = min(_IN_ONE_RECORD, n_events - start)
        for _ in range(_ATTEMPTS):
            generator.event.reset()
            for _ in range(count):
                generator.event.append(PDG_ID, 1, 0, 0, 0, 0, PZ, np.hypot(PZ, MASS), MASS)
            if len(batch := generator.nextBatch(1, "skip")):
                break
        else:
            raise HeprecoError("Pythia cannot decay the Upsilon(4S) with these settings")
        parts.append(_apart(flatten_record(batch.prt, vertices=True), count))
    return Table.concatenated(parts)


def _apart(record: Table, n_events: int) -> Table:
    event = _roots(record["mother1"]) - 1  # row 0 stands for the whole record, and the Upsilons follow it
    rows = np.argsort(event, kind="stable")[1:]
    trees = Table.from_rows(event[rows], n_events, {name: column[rows] for name, column in record.columns.items()})
    position = np.full(record.n_rows, -1)
    position[rows] = trees.position
    return trees.with_columns(mother1=position[trees["mother1"]])


@kernel
def _roots(mother: Array) -> Array:
    root = np.arange(len(mother))
    for row in range(len(mother)):
        if mother[row]:
            root[row] = root[mother[row]]
    return root
