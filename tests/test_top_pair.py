"""The observables of a top pair, against a plain loop with boosts written out."""

import awkward as ak
import numpy as np
import pytest

import hepreco
from hepreco import top_pair
from hepreco.physics.collections import VECTOR_OPTIONS


@pytest.fixture(scope="module")
def truth(events):
    return hepreco.match_tops(events, hepreco.Selection()(events))


def momentum(p):
    pz = p["pt"] * np.sinh(p["eta"])
    return np.array(
        [p["pt"] * np.cos(p["phi"]), p["pt"] * np.sin(p["phi"]), pz, np.sqrt(p["pt"] ** 2 + pz**2 + p["mass"] ** 2)]
    )


def seen_from(frame, p):
    mass = np.sqrt(frame[3] ** 2 - frame[:3] @ frame[:3])
    energy = (frame[3] * p[3] - frame[:3] @ p[:3]) / mass
    return np.append(p[:3] - frame[:3] * (p[3] + energy) / (frame[3] + mass), energy)


def unit(p):
    return p[:3] / np.linalg.norm(p[:3])


def by_hand(tops):
    tops = sorted(tops, key=lambda top: -top["charge"])
    t, tbar = map(momentum, tops)
    pair, z = t + tbar, np.array([0, 0, 1])
    plus, minus = (
        unit(seen_from(seen_from(pair, momentum(top)), seen_from(pair, momentum(top["analyser"])))) for top in tops
    )
    k = unit(seen_from(pair, t))
    axes = {"k": k, "r": np.sign(k[2]) * unit(z - k[2] * k), "n": np.sign(k[2]) * unit(np.cross(z, k))}
    return {
        "mass": np.sqrt(pair[3] ** 2 - pair[:3] @ pair[:3]),
        "pt": np.hypot(*pair[:2]),
        "rapidity": np.arctanh(pair[2] / pair[3]),
        "delta_abs_y": abs(np.arctanh(t[2] / t[3])) - abs(np.arctanh(tbar[2] / tbar[3])),
        "cos_theta": k[2],
        "c_hel": plus @ minus,
        "c_han": (plus - 2 * (plus @ k) * k) @ minus,
        **{f"cos_{name}_plus": plus @ axis for name, axis in axes.items()},
        **{f"cos_{name}_minus": -minus @ axis for name, axis in axes.items()},
    }


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_true_pairs_equal_a_plain_loop_in_either_order(events, truth, order):
    pairs = top_pair(events[:200], truth[:200][:, order])
    for found, tops in zip(pairs.tolist(), truth[:200].tolist(), strict=True):
        expected = by_hand(tops)
        assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-6, abs=1e-7)


def test_each_draw_is_a_pair_of_its_own(events, truth):
    events, truth = events[:20], truth[:20]
    kept = ak.local_index(truth.pt) < (np.arange(20) % 5)
    variants = [ak.with_field(truth, truth.pt * scale, "pt")[kept] for scale in (1, 1.2, 0.7)]
    draws = ak.concatenate([tops[:, :, np.newaxis] for tops in variants], axis=2)
    assert top_pair(events, draws).tolist() == [
        None if pairs[0] is None else list(pairs)
        for pairs in zip(*(top_pair(events, tops).tolist() for tops in variants), strict=True)
    ]
    assert ak.is_none(top_pair(events, draws)).tolist() == [number % 5 < 2 for number in range(20)]
    assert top_pair(events[:0], draws[:0]).tolist() == []
    assert top_pair(events[:2], draws[:2]).mass.tolist() == [None, None]


def test_what_is_not_known_is_none(events, truth):
    bare = ak.zip({name: truth[name] for name in ("pt", "eta", "phi", "mass")}, **VECTOR_OPTIONS)
    pairs = top_pair(events, bare)
    assert pairs.mass.tolist() == top_pair(events, truth).mass.tolist()
    assert ak.count(pairs.c_hel) == ak.count(pairs.delta_abs_y) == 0
    uncharged = top_pair(events, ak.with_field(truth, 0, "charge"))
    assert (ak.count(uncharged.c_hel), ak.count(uncharged.cos_k_plus)) == (len(events), 0)
    assert ak.count(top_pair(events, ak.concatenate([bare, bare], axis=1)).mass) == 0
    with pytest.raises(hepreco.HeprecoError, match="got 5 events"):
        top_pair(events[:5], truth)


def test_a_model_without_charges_gets_them_from_its_leptons(events, truth):
    tops = hepreco.Model.load("cpt-ttH")(events)
    found, true = top_pair(events, tops), top_pair(events, truth)
    n_leptons = ak.count(tops.electron, axis=1) + ak.count(tops.muon, axis=1)
    assert ak.all(~ak.is_none(found.c_hel) == (n_leptons == 2))
    assert ak.all(~ak.is_none(found.delta_abs_y)[n_leptons == 1])
    for name in ("c_hel", "delta_abs_y"):
        known = ~ak.is_none(found[name])
        assert np.corrcoef(found[name][known].tolist(), true[name][known].tolist())[0, 1] > 0.4
