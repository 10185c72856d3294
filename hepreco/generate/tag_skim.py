"""An emulated hadronic-tag skim for Upsilon(4S) events. It is not Belle II's Full Event Interpretation.

A random detector sees some of the particles. Each B's seen descendants make a candidate, and so do a few wrong
versions of it, with a particle left out or taken from the other B. An event passes if any candidate has a B's
beam-constrained mass and energy.
"""

import numpy as np
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from hepreco.generate.upsilon import MASS, PZ
from hepreco.physics.arrays import Array, kernel
from hepreco.physics.table import Table
from hepreco.settings import Settings

B_MASS = 5.27966
_CHARGED = (11, 13, 211, 321, 2212)
_ACCEPTANCE = np.cos(np.radians([150, 17]))


class Skim(Settings):
    min_mbc: PositiveFloat = 5.24
    max_delta_e: PositiveFloat = 0.15
    max_particles: PositiveInt = 8
    """In a candidate: a real tagger knows only decay modes of modest multiplicity."""
    wrong_candidates: NonNegativeInt = 3
    """For each B."""
    repeats: NonNegativeInt = 0
    """Of the detector's response, to store each event's `passProbability`."""


def apply_skim(trees: Table, skim: Skim, rng: np.random.Generator) -> dict[str, Array]:
    """`passSkim`, and the reconstructed variables under `Reco_`."""
    code = np.abs(trees["id"])
    final = trees.with_columns(side=_sides(trees.offsets, trees["mother1"]), is_photon=code == 22)
    final = final.where((trees["status"] > 0) & np.isin(code, (22, *_CHARGED)))
    pt = np.hypot(final["px"], final["py"])
    cos_theta = final["pz"] / np.hypot(pt, final["pz"])
    turn_on = np.where(
        final["is_photon"], 0.92 * (1 - np.exp(-final["e"] / 0.04)), 0.95 * (1 - np.exp(-((pt / 0.09) ** 2)))
    )
    final = final.with_columns(efficiency=turn_on * (cos_theta > _ACCEPTANCE[0]) * (cos_theta < _ACCEPTANCE[1]))

    seen = _detected(final, rng)
    tag = _best_candidates(seen, skim, rng)
    branches = {"passSkim": tag.pop("passed")} | {f"Reco_{name}": v for name, v in (tag | _event_shape(seen)).items()}
    if skim.repeats:
        tries = (_best_candidates(_detected(final, rng), skim, rng)["passed"].astype(int) for _ in range(skim.repeats))
        branches["passProbability"] = sum(tries, np.zeros(trees.n_events)) / skim.repeats
    return branches


@kernel
def _sides(offsets: Array, mother: Array) -> Array:
    """0 or 1, for the B that each particle descends from."""
    side = np.zeros(len(mother), np.int64)
    for event in range(len(offsets) - 1):
        for row in range(offsets[event] + 2, offsets[event + 1]):
            side[row] = 1 if mother[row] == 0 else side[offsets[event] + mother[row]]
    return side


def _detected(final: Table, rng: np.random.Generator) -> Table:
    """With `p`, the measured (px, py, pz, E) in the centre of mass."""
    seen = final.where(rng.random(final.n_rows) < final["efficiency"])
    resolution = np.where(seen["is_photon"], np.hypot(0.015, 0.012 / np.sqrt(seen["e"])), 0.005)
    scale = 1 + resolution * rng.normal(size=seen.n_rows)
    px, py, pz = (scale * seen[name] for name in ("px", "py", "pz"))
    energy = np.sqrt(px * px + py * py + pz * pz + seen["m"] ** 2)
    gamma, beta_gamma = np.hypot(PZ, MASS) / MASS, PZ / MASS
    return seen.with_columns(
        p=np.stack([px, py, gamma * pz - beta_gamma * energy, gamma * energy - beta_gamma * pz], axis=1)
    )


def _best_candidates(seen: Table, skim: Skim, rng: np.random.Generator) -> dict[str, Array]:
    """A candidate that passes comes first; then the one nearest to a B."""
    draws = rng.random((seen.n_events, 2, skim.wrong_candidates + 1, 2))
    candidates, size = _candidates(seen.offsets, seen["p"], seen["side"], draws)
    mbc = np.sqrt(np.maximum((MASS / 2) ** 2 - (candidates[..., :3] ** 2).sum(axis=-1), 0))
    delta_e = candidates[..., 3] - MASS / 2
    passes = (mbc > skim.min_mbc) & (np.abs(delta_e) < skim.max_delta_e) & (size <= skim.max_particles)
    distance = np.hypot((mbc - B_MASS) / 0.04, delta_e / 0.2)
    best = np.arange(seen.n_events), np.argmin(distance + 1e6 * ~passes, axis=1)
    return {"passed": passes[best], "Mbc": mbc[best], "deltaE": delta_e[best], "tagSize": size[best]}


@kernel
def _candidates(offsets: Array, p: Array, side: Array, draws: Array) -> tuple[Array, Array]:
    """The first of each B's is right. In the others, two random particles each change sides half of the time."""
    n_events, _, n_versions, n_changes = draws.shape
    sums, size = np.zeros((n_events, 2 * n_versions, 4)), np.zeros((n_events, 2 * n_versions), np.int64)
    for event in range(n_events):
        start, n = offsets[event], offsets[event + 1] - offsets[event]
        for b in range(2):
            for version in range(n_versions):
                for i in range(n):
                    inside = side[start + i] == b
                    for change in range(n_changes if version else 0):
                        inside ^= int(draws[event, b, version, change] * 2 * n) == i
                    if inside:
                        size[event, b * n_versions + version] += 1
                        for axis in range(4):
                            sums[event, b * n_versions + version, axis] += p[start + i, axis]
    return sums, size


def _event_shape(seen: Table) -> dict[str, Array]:
    p, energy = seen["p"][:, :3], seen["p"][:, 3]

    def total(vectors: Array) -> Array:
        return np.stack([seen.sum(column) for column in vectors.T], axis=1)

    tensor = total((p[:, :, None] * p[:, None]).reshape(-1, 9)).reshape(-1, 3, 3)
    values, vectors = np.linalg.eigh(tensor)
    values = values / np.maximum(values.sum(axis=1, keepdims=True), 1e-9)
    # The thrust axis, by iterating from the axis of sphericity.
    axis = vectors[:, :, 2]
    for _ in range(4):
        axis = total(p * np.sign((p * axis[seen.event]).sum(axis=1))[:, None])
    missing_energy, missing_momentum = MASS - seen.sum(energy), np.linalg.norm(total(p), axis=1)
    return {
        "aplanarity": 1.5 * values[:, 0],
        "sphericity": 1.5 * (values[:, 0] + values[:, 1]),
        "thrust": np.linalg.norm(axis, axis=1) / np.maximum(seen.sum(np.linalg.norm(p, axis=1)), 1e-9),
        "missingEnergy": missing_energy,
        "missingMass2": missing_energy**2 - missing_momentum**2,
        "missingMomentum": missing_momentum,
        "nTracks": seen.sum(~seen["is_photon"]).astype(int),
        "nPhotons": seen.sum(seen["is_photon"]).astype(int),
        "photonEnergy": seen.sum(energy * seen["is_photon"]),
    }
