"""The charged particles that could leave a track: where each was made, from what, and in which direction."""

import numpy as np

from hepreco.physics.arrays import Array, kernel
from hepreco.physics.kinematics import cylindrical
from hepreco.physics.table import Table
from hepreco.systems.flavour.tracks import FROM_B, FROM_B_VIA_C, FROM_C, FROM_TAU, OTHER_SECONDARY, PRIMARY

RESOLVED_DISTANCE = 0.1  # mm; decays nearer than this to their own origin belong to the same vertex
_POSITIVE = (-11, -13, 211, 321, 2212)
_B, _C, _TAU, _LONG_LIVED = 1, 2, 4, 8  # bits of a particle's ancestry


def final_particles(record: Table, min_pt: float, max_eta: float) -> Table:
    """Photons and charged particles, with `x`, `y`, `z` in mm, `charge`, `origin` and `vertex` (0 is the primary)."""
    ancestry, vertex = _trace(record.offsets, *(record[name] for name in ("id", "status", "mother1", "x", "y", "z")))
    charge = np.isin(record["id"], _POSITIVE).astype(np.int32) - np.isin(-record["id"], _POSITIVE)
    wanted = (record["status"] > 0) & ((charge != 0) | (record["id"] == 22))
    rows = np.flatnonzero(wanted & (record["px"] ** 2 + record["py"] ** 2 > min_pt**2))
    ancestry = ancestry[rows]
    origin = np.select(
        [ancestry & _LONG_LIVED > 0, ancestry & (_B | _C) == _B | _C, *(ancestry & bit > 0 for bit in (_B, _C, _TAU))],
        [OTHER_SECONDARY, FROM_B_VIA_C, FROM_B, FROM_C, FROM_TAU],
        PRIMARY,
    )
    columns = cylindrical(*(record[name][rows] for name in ("px", "py", "pz", "e")))
    columns |= {name: record[name][rows] for name in "xyz"} | {"mass": record["m"][rows], "pdgId": record["id"][rows]}
    columns |= {"charge": charge[rows], "origin": origin, "vertex": vertex[rows]}
    particles = Table.from_rows(record.event[rows], record.n_events, columns)
    return particles.where(np.abs(particles["eta"]) < max_eta)


@kernel
def _trace(
    offsets: Array, pdg: Array, status: Array, mother: Array, x: Array, y: Array, z: Array
) -> tuple[Array, Array]:
    """Pythia lists decay products after their mothers, so one pass finds each particle's ancestors and vertex."""
    ancestry, vertex = np.zeros(len(pdg), np.int32), np.zeros(len(pdg), np.int32)
    for event in range(len(offsets) - 1):
        for i in range(offsets[event], offsets[event + 1]):
            if not 91 <= abs(status[i]) <= 97:
                continue
            m = offsets[event] + mother[i]
            ancestry[i], vertex[i] = ancestry[m], vertex[m]
            flight = np.sqrt((x[i] - x[m]) ** 2 + (y[i] - y[m]) ** 2 + (z[i] - z[m]) ** 2)
            if flight > RESOLVED_DISTANCE:
                vertex[i] = mother[i]
            code = abs(pdg[m])
            heaviest = max(code // 100 % 10, code // 1000 % 10)
            # Excited states decay where they are made, and leave no trace of their own.
            if flight < 1e-5 or code == 111:
                continue
            if heaviest == 5:
                ancestry[i] |= _B
            elif heaviest == 4:
                ancestry[i] |= _C
            else:
                ancestry[i] |= _TAU if code == 15 else _LONG_LIVED
    return ancestry, vertex
