"""Stopping after the hard process, where a filter can look, and handing some of the events back to be showered."""

import numpy as np

from hepreco.generate.record import particles_at
from hepreco.physics.arrays import Array
from hepreco.physics.table import Table

STOP_EARLY = tuple(
    f"{stage} = off"
    for stage in (
        "PartonLevel:ISR",
        "PartonLevel:FSR",
        "PartonLevel:MPI",
        "PartonLevel:Remnants",
        "HadronLevel:all",
        "Check:event",
    )
)


def hard_rows(record: Table) -> Table:
    """The incoming partons, the resonances and their decay products, with mothers counted among those."""
    kept = (np.abs(record["status"]) >= 21) & (np.abs(record["status"]) <= 29)
    hard = record.where(kept)
    position = np.full(record.n_rows, -1)
    position[kept] = hard.position
    mother = position[record.offsets[hard.event] + hard["mother1"]]
    return hard.with_columns(mother1=mother)


def as_particles(hard: Table) -> Table:
    """Like `GenPart`."""
    return particles_at(hard, np.arange(hard.n_rows)).with_columns(genPartIdxMother=hard["mother1"])


def as_lhe(hard: Table, events: Array, scale: Array, beams: Table) -> bytes:
    """Each event's weight field holds its number, from 1, so that it is known again after the shower."""
    ids, energies = beams["id"][:2], beams["e"][:2]
    lines = [
        '<LesHouchesEvents version="1.0">\n<init>',
        f"{ids[0]} {ids[1]} {energies[0]} {energies[1]} 0 0 0 0 4 1\n1 0 1 1\n</init>",
    ]
    incoming = hard["status"] == -21
    from_beams = (hard["mother1"] >= 0) & incoming[hard.offsets[hard.event] + hard["mother1"]]
    mother = hard["mother1"] + 1
    columns = (
        hard["id"],
        np.select([incoming, hard["status"] < 0], [-1, 2], 1),
        np.where(from_beams, 1, mother),
        np.where(from_beams, 2, mother),
        *(hard[name] for name in ("col", "acol", "px", "py", "pz", "e", "m")),
    )
    for event in events:
        rows = slice(*hard.offsets[event : event + 2])
        lines.append(f"<event>\n{hard.counts[event]} 1 {event + 1} {scale[event]} -1 -1")
        lines += [" ".join(map(str, row)) + " 0 9" for row in zip(*(c[rows].tolist() for c in columns), strict=True)]
        lines.append("</event>")
    return "\n".join([*lines, "</LesHouchesEvents>\n"]).encode()
