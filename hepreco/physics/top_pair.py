"""Observables of a top pair: its four-vector, the charge asymmetry, and the angles that show the tops' spins."""

import awkward as ak
import numpy as np

from hepreco.errors import HeprecoError
from hepreco.physics.arrays import Array, flat, kernel
from hepreco.physics.collections import VECTOR_OPTIONS, masked, without_none
from hepreco.physics.kinematics import cartesian, cylindrical, rapidity
from hepreco.physics.table import FOUR_VECTOR, Table

PAIR_VECTOR = (*FOUR_VECTOR, "rapidity")
_PROJECTIONS = tuple(f"cos_{axis}_{top}" for axis in "krn" for top in ("plus", "minus"))
_Vector = tuple[float, float, float, float]  # px, py, pz and energy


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

    def both(name: str) -> Array:
        """As (the two tops, events, ...)."""
        column = tops[name].astype(float) if name in tops.columns else np.full(tops.n_rows, np.nan)
        column = np.broadcast_to(column.T, shape[::-1]).T
        return np.stack([column[0::2], column[1::2]])

    charges = both("charge")
    # +1 if the first is the top, and -1 if it is the antitop.
    order = np.where(charges[0] * charges[1] < 0, np.sign(charges[0]), np.nan)
    with np.errstate(invalid="ignore", divide="ignore"):
        pt, eta, phi, mass = (both(prefix + field) for field in FOUR_VECTOR)
        momenta, distance = np.stack(cartesian(pt, eta, phi, mass)), np.abs(rapidity(pt, eta, mass))
        analysers = np.stack(cartesian(*(both(f"{prefix}analyser_{field}") for field in FOUR_VECTOR)))
        pair = cylindrical(*momenta.sum(axis=1))
        pair["rapidity"] = rapidity(pair["pt"], pair["eta"], pair["mass"])
    names = ("cos_theta", "c_hel", "c_han", *(_PROJECTIONS if projections else ()))
    angles = _angles(momenta.reshape(4, 2, -1), analysers.reshape(4, 2, -1), order.ravel(), len(names))
    named = zip(names, angles.reshape(len(names), *order.shape), strict=True)
    return pair | {"delta_abs_y": order * (distance[0] - distance[1]), **dict(named)}


@kernel
def _angles(tops: Array, analysers: Array, order: Array, count: int) -> Array:
    """cos_theta, c_hel, c_han and, for a larger `count`, the `_PROJECTIONS`. Vectors are (4, the two tops, pairs)."""
    angles = np.full((count, len(order)), np.nan)
    for i, sign in enumerate(order):
        first, second = _vector(tops, 0, i), _vector(tops, 1, i)
        pair = first[0] + second[0], first[1] + second[1], first[2] + second[2], first[3] + second[3]
        first, second = _at_rest(first, pair), _at_rest(second, pair)
        a = _direction(_at_rest(_at_rest(_vector(analysers, 0, i), pair), first))
        b = _direction(_at_rest(_at_rest(_vector(analysers, 1, i), pair), second))
        k = _direction(first)
        angles[0, i], angles[1, i], angles[2, i] = sign * k[2], _dot(a, b), _dot(a, b) - 2 * _dot(a, k) * _dot(b, k)
        if count > len(_PROJECTIONS) and not np.isnan(angles[1, i]):
            x, y, z = sign * k[0], sign * k[1], sign * k[2]
            across = np.sign(z) / np.hypot(x, y)
            n = -across * y, across * x, 0.0, 0.0
            r = -z * n[1], z * n[0], x * n[1] - y * n[0], 0.0
            plus, minus = (a, b) if sign > 0 else (b, a)
            for place, axis in enumerate(((x, y, z, 0.0), r, n)):
                angles[3 + 2 * place, i], angles[4 + 2 * place, i] = _dot(plus, axis), -_dot(minus, axis)
    return angles


@kernel
def _vector(vectors: Array, top: int, pair: int) -> _Vector:
    return vectors[0, top, pair], vectors[1, top, pair], vectors[2, top, pair], vectors[3, top, pair]


@kernel
def _dot(a: _Vector, b: _Vector) -> float:
    """Of the momenta."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel
def _direction(vector: _Vector) -> _Vector:
    scale = 1 / np.sqrt(_dot(vector, vector))
    return scale * vector[0], scale * vector[1], scale * vector[2], 0.0


@kernel
def _at_rest(vector: _Vector, frame: _Vector) -> _Vector:
    mass = np.sqrt(frame[3] ** 2 - _dot(frame, frame))
    energy = (vector[3] * frame[3] - _dot(vector, frame)) / mass
    share = (vector[3] + energy) / (frame[3] + mass)
    return vector[0] - share * frame[0], vector[1] - share * frame[1], vector[2] - share * frame[2], energy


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
