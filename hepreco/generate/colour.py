"""A random leading-colour flow for Les Houches events that come without one, as Sherpa's do. A shower needs it."""

import re
from itertools import pairwise

import numpy as np

_EVENT = re.compile(rb"(<event(?:\s[^>]*)?>)(.*?)(?=</event>)", re.DOTALL)
_COLOUR, _ANTICOLOUR = 4, 5  # columns of a particle's line
_FIRST_TAG = 501


def with_colour_flow(document: bytes, rng: np.random.Generator) -> bytes:
    """Events that have a flow, or that cannot be given one, stay as they are."""
    return _EVENT.sub(lambda event: event[1] + _coloured(event[2], rng), document)


def _coloured(event: bytes, rng: np.random.Generator) -> bytes:
    head, *lines = event.lstrip().split(b"\n")
    try:
        particles = [line.split() for line in lines[: int(head.split()[0])]]
        if any(int(particle[_COLOUR]) or int(particle[_ANTICOLOUR]) for particle in particles):
            return event
        codes, statuses = ([int(particle[column]) for particle in particles] for column in (0, 1))
    except (IndexError, ValueError):  # Pythia reports a damaged event
        return event
    # An incoming quark counts as an outgoing antiquark.
    quarks, antiquarks = (
        [i for i, code in enumerate(codes) if 1 <= sign * code * statuses[i] <= 6 and abs(statuses[i]) == 1]
        for sign in (1, -1)
    )
    gluons = [i for i, code in enumerate(codes) if code == 21]
    has_decayed_quark = any(abs(code) <= 6 and status == 2 for code, status in zip(codes, statuses, strict=True))
    if len(quarks) != len(antiquarks) or has_decayed_quark:
        return event
    for tag, (start, end) in enumerate(_connections(quarks, antiquarks, gluons, rng), start=_FIRST_TAG):
        particles[start][_COLOUR if statuses[start] > 0 else _ANTICOLOUR] = b"%d" % tag
        particles[end][_ANTICOLOUR if statuses[end] > 0 else _COLOUR] = b"%d" % tag
    return b"\n".join([b"", head, *map(b" ".join, particles), *lines[len(particles) :]])


def _connections(
    quarks: list[int], antiquarks: list[int], gluons: list[int], rng: np.random.Generator
) -> list[tuple[int, int]]:
    """Lines from each quark through some of the gluons to an antiquark; without quarks, one loop of gluons."""
    gluons = rng.permutation(gluons).tolist()
    chains = [list(ends) for ends in zip(quarks, rng.permutation(antiquarks).tolist(), strict=True)]
    if not chains:
        return list(zip(gluons, gluons[1:] + gluons[:1], strict=True))
    for gluon in gluons:
        chains[rng.integers(len(chains))].insert(1, gluon)
    return [link for chain in chains for link in pairwise(chain)]
