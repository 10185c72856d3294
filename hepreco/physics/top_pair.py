"""Observables of a top pair: its four-vector, the charge asymmetry, and the angles that show the tops' spins."""

from typing import Any

import awkward as ak
import numpy as np
import vector

from hepreco.errors import HeprecoError
from hepreco.physics.arrays import Array, flat
from hepreco.physics.collections import VECTOR_OPTIONS, masked, without_none
from hepreco.physics.table import FOUR_VECTOR, Table

PAIR_VECTOR = (*FOUR_VECTOR, "rapidity")
_BEAM = vector.obj(x=0, y=0, z=1)


def top_pair(events: ak.Array, tops: ak.Array) -> ak.Array:
    """Compute the observables of each event's top pair, alike for a model's tops, its draws, and the true tops.

    For the angles, both analysers are boosted to the pair's rest frame, and from there each into its top's. A top's
    analyser is its charged lepton, or else its down-type jet or quark.

    Args:
        events: The events of these tops. They give the leptons to a model that only points to them.
        tops: From `model(events)`, `model(events, draws=n).draws` or `match_tops`, or any lists of four-vectors.

    Returns:
        The pair's four-vector for each event, or a list of them with one for each draw. An event without exactly two
        tops has None. The further fields are None where the charges or the analysers that they need are not known.

        - `rapidity`, and `delta_abs_y`: the top's absolute rapidity less the antitop's.
        - `cos_theta`: the cosine of the top's angle to the z axis, in the pair's rest frame.
        - `c_hel`: the cosine between the two analysers. For two leptons, D is -3 times its mean.
        - `c_han`: the same, with one analyser's component along the top's direction reversed.
        - `cos_k_plus`, `cos_r_plus` and `cos_n_plus`: the top's analyser on the axes of arXiv:1508.05271.
        - `cos_k_minus`, `cos_r_minus` and `cos_n_minus`: the antitop's on the opposite axes, so that
            C_kk is -9 times the mean of `cos_k_plus * cos_k_minus`.

    Examples:
        >>> truth = hepreco.match_tops(events, hepreco.Selection()(events))
        >>> pair = hepreco.top_pair(events, truth)
        >>> bool(400 < ak.mean(pair.mass) < 600)
        True
        >>> predicted = hepreco.top_pair(events, hepreco.Model.load("cpt")(events))
        >>> residual = predicted.mass - pair.mass
    """
    if len(tops) != len(events):
        raise HeprecoError(f"top_pair got {len(events)} events, but the tops of {len(tops)}")
    if tops.ndim not in (2, 3) or not tops.fields:
        raise HeprecoError("top_pair needs a list of tops for each event, or a list of draws for each top")
    tops = without_none(tops)
    is_pair = flat(ak.num(tops, axis=1)) == 2
    columns = _columns(tops[is_pair])
    if "charge" not in tops.fields and {"electron", "muon"} <= set(tops.fields):
        columns |= _leptons(events[is_pair], tops[is_pair])
    found = pair_observables(Table(2 * np.arange(is_pair.sum() + 1), columns), projections=True)

    # One row for each draw; a top without draws counts as having one.
    n_draws = found["mass"].shape[1] if tops.ndim == 3 else 1
    fields = {
        name: v.ravel() if name in PAIR_VECTOR else masked(v.ravel(), ~np.isnan(v.ravel())) for name, v in found.items()
    }
    pairs = Table(n_draws * np.arange(is_pair.sum() + 1), fields).to_awkward(**VECTOR_OPTIONS)
    place = np.cumsum(is_pair) - 1
    return (pairs if tops.ndim == 3 else ak.flatten(pairs))[masked(place, is_pair)]


def pair_observables(tops: Table, prefix: str = "", *, projections: bool = False) -> dict[str, Array]:
    """`top_pair` on flat columns: one row for each event, which must have two tops, and NaN for what is not known.

    With the prefix "draws_", the tops' draws are used, and each observable has a column for each draw.
    The analysers' `projections` on the axes k, r and n are left out unless asked for.
    """
    shape = tops[f"{prefix}pt"].shape

    def both(name: str) -> tuple[Array, Array]:
        column = tops[name].astype(float) if name in tops.columns else np.full(tops.n_rows, np.nan)
        column = np.broadcast_to(column.T, shape[::-1]).T
        return column[0::2], column[1::2]

    def vectors(name: str) -> list[Any]:
        sides = zip(*(both(name + field) for field in FOUR_VECTOR), strict=True)
        return [vector.array(dict(zip(FOUR_VECTOR, side, strict=True))).to_xyzt() for side in sides]

    first_charge, second_charge = both("charge")
    # +1 if the first is the top, and -1 if it is the antitop.
    order = np.where(first_charge * second_charge < 0, np.sign(first_charge), np.nan)
    with np.errstate(invalid="ignore", divide="ignore"):
        first, second = vectors(prefix)
        pair = first + second
        at_rest = [top.boostCM_of_p4(pair) for top in (first, second)]
        a, b = (
            analyser.boostCM_of_p4(pair).boostCM_of_p4(top).to_Vector3D().unit()
            for analyser, top in zip(vectors(f"{prefix}analyser_"), at_rest, strict=True)
        )
        k = at_rest[0].to_Vector3D().unit()
        charged = {"delta_abs_y": order * (np.abs(first.rapidity) - np.abs(second.rapidity)), "cos_theta": order * k.z}
        angles = {"c_hel": a.dot(b), "c_han": a.dot(b) - 2 * a.dot(k) * b.dot(k)}
        on_axes = _projections(a, b, k, order) if projections else {}
    # Masked here, because `vector` turns some NaNs into zeros.
    has_analysers = ~np.isnan(sum(both(f"{prefix}analyser_pt")))
    return (
        {name: getattr(pair, name) for name in PAIR_VECTOR}
        | charged
        | {name: np.where(has_analysers, values, np.nan) for name, values in angles.items()}
        | {name: np.where(has_analysers & ~np.isnan(order), values, np.nan) for name, values in on_axes.items()}
    )


def _projections(a: Any, b: Any, k: Any, order: Array) -> dict[str, Array]:
    """`a` and `b` are the directions of the first and the second top's analyser, and `k` that of the first top."""
    k = k.scale(order)
    n = k.cross(_BEAM).unit().scale(-np.sign(k.z))
    projections = {}
    for name, axis in (("k", k), ("r", k.cross(n)), ("n", n)):
        projections[f"cos_{name}_plus"] = np.where(order > 0, a.dot(axis), b.dot(axis))
        projections[f"cos_{name}_minus"] = -np.where(order > 0, b.dot(axis), a.dot(axis))
    return projections


def _columns(tops: ak.Array) -> dict[str, Array]:
    """One row a top, with a column for each draw if there are draws."""
    rows = ak.flatten(tops, axis=1)
    fields = {name: getattr(rows, name) for name in FOUR_VECTOR}
    if "charge" in rows.fields:
        fields["charge"] = rows["charge"]
    if "analyser" in rows.fields:
        fields |= {f"analyser_{name}": getattr(rows["analyser"], name) for name in FOUR_VECTOR}
    return {name: _filled(values) for name, values in fields.items()}


def _leptons(events: ak.Array, tops: ak.Array) -> dict[str, Array]:
    """The charges and analysers that follow from the leptons that the tops point to."""
    names = {"charge": "charge"} | {f"analyser_{field}": field for field in FOUR_VECTOR}
    columns = {name: np.full(2 * len(tops), np.nan) for name in names}
    for collection in {"Electron", "Muon"} & set(events.fields):
        leptons = ak.flatten(events[collection][tops[collection.lower()]], axis=1)
        has_one = ~flat(ak.is_none(leptons))
        columns["analyser_mass"][has_one] = 0
        for name, field in names.items():
            if field in leptons.fields:
                columns[name][has_one] = _filled(leptons[field])[has_one]
    own = columns["charge"].reshape(-1, 2)
    return columns | {"charge": np.where(np.isnan(own), -own[:, ::-1], own).ravel()}


def _filled(values: ak.Array) -> Array:
    return np.asarray(ak.to_numpy(ak.fill_none(values, np.nan)), float)
