"""Each top's jets, probabilities and errors; the chi-square; and the talk's models."""

import itertools
import json

import awkward as ak
import numpy as np
import pytest
from helpers import SAMPLE, run
from hypothesis import given
from hypothesis import strategies as st

import hepreco
from hepreco.model import SHIPPED
from hepreco.physics.table import Table
from hepreco.systems.tops.chi_square import best_triplets


@pytest.fixture(scope="module")
def summary(tmp_path_factory):
    folder = tmp_path_factory.mktemp("details")
    run(folder, datasets={"tt": {"files": str(SAMPLE)}}, models="cpt", chi_square=True, friend_trees=True)
    return json.loads((folder / "out/summary.json").read_text()) | {"folder": folder / "out"}


def test_products_are_selected_objects_and_none_serves_twice(cpt, events):
    objects, tops = hepreco.Selection()(events), cpt(events)
    for field, collection in (("jets", objects.jets), ("electron", objects.electrons), ("muon", objects.muons)):
        used = ak.drop_none(ak.flatten(tops.jets, axis=2) if field == "jets" else tops[field]).tolist()
        assert any(used)
        assert all(
            len(set(own)) == len(own) and set(own) <= set(there)
            for own, there in zip(used, collection["index"].tolist(), strict=True)
        )
    has_lepton = ~ak.is_none(tops.muon, axis=1)
    assert ak.all(ak.is_none(tops.jets[has_lepton][:, :, 1:], axis=2))
    assert ak.mean(tops.p_hadronic[has_lepton]) < 0.15
    assert ak.mean(events.Jet[tops.jets[:, :, 0]].hadronFlavour == 5) > 0.7


def test_an_analysts_jets_are_indexed_as_given(cpt, events):
    chosen = hepreco.Selection()(events).jets
    plain = ak.without_field(chosen, "index")
    padded = ak.pad_none(plain, 12)[:, ::-1]
    pts = []
    for jets, indexed in ((chosen, events.Jet), (plain, plain), (padded, padded)):
        tops = cpt.predict(hepreco.Objects(jets=jets, met=events.MET))
        pts.append(ak.sum(indexed.pt[ak.flatten(tops.jets, axis=2)], axis=1).to_numpy())
    np.testing.assert_array_equal(pts[1], pts[0])
    assert np.mean(np.isclose(pts[2], pts[0])) > 0.995  # in another order, a tie can round the other way


def test_the_tables_equal_those_made_from_the_events(summary, cpt, events):
    objects = hepreco.Selection()(events)
    tops, truth = cpt(events)[objects.passed], hepreco.match_tops(events, objects)[objects.passed]
    right = [
        set(true) in map(set, found)
        for trues, found in zip(truth.jets[truth.reconstructable].tolist(), tops.jets.tolist(), strict=True)
        for true in trues
    ]
    details = summary["top_details"]["tt"]
    assert details["cpt"]["right_triplet"]["all events"]["value"] == pytest.approx(np.mean(right), abs=0.005)
    assert 0.4 < details["chi_square"]["right_triplet"]["all events"]["value"] < np.mean(right) - 0.05
    for coverage in details["cpt"]["coverage"].values():
        assert coverage["all"]["value"] == pytest.approx(0.68, abs=0.025)
    assert ak.mean(tops.p_hadronic) == pytest.approx(ak.mean(truth.hadronic), abs=0.02)
    assert ak.mean(tops.p_reconstructable) == pytest.approx(ak.mean(truth.reconstructable), abs=0.02)


def test_friend_trees_hold_the_indices(summary, cpt, events):
    stored, tops = (
        hepreco.read(summary["folder"] / "friends/tt/tt.root", hepreco.Layout(tree="Friends")).cpt,
        cpt(events),
    )
    assert stored.jet_q2.tolist() == ak.fill_none(tops.jets[:, :, 2], -1).tolist()
    assert stored.muon.tolist() == ak.fill_none(tops.muon, -1).tolist()


@given(st.integers(0, 2**31), st.integers(0, 7), st.integers(1, 2))
def test_the_chi_square_search_finds_the_least(seed, n, n_tops):
    rng = np.random.default_rng(seed)
    pt, eta, phi, tagged = 25 + rng.exponential(50, n), rng.normal(size=n), rng.uniform(-3, 3, n), rng.random(n) < 0.3
    vectors = pt * np.array([np.cosh(eta), np.cos(phi), np.sin(phi), np.sinh(eta)])

    def chi2(b, j, k):
        w, top = (np.sqrt(vectors[:, rows].sum(axis=1) ** 2 @ [1, -1, -1, -1]) for rows in ([j, k], [b, j, k]))
        return ((w - 80) / 11) ** 2 + ((top - w - 87) / 14) ** 2 + 8 * (1 - tagged[b] + tagged[[j, k]].sum())

    jets = Table(np.array([0, n]), {"pt": pt, "eta": eta, "phi": phi, "mass": np.zeros(n)})
    found = best_triplets(jets, tagged, np.array([n_tops]))["jets"]
    assert len(found) == min(n_tops, n // 3)
    assert len(set(found.ravel())) == found.size
    each = {triplet: chi2(*triplet) for triplet in itertools.permutations(range(n), 3)}
    least = min(
        sum(each[o[i : i + 3]] for i in range(0, len(o), 3)) for o in itertools.permutations(range(n), found.size)
    )
    assert sum(chi2(*triplet) for triplet in found) == pytest.approx(least)


def test_the_talks_models_on_an_independent_sample(data, tmp_path):
    run(
        tmp_path, datasets={"ttH": {"files": str(data / "particle_level/ttH.root")}}, models=["cpt-ttH", "cpt-ttH-wide"]
    )
    found = json.loads((tmp_path / "out/summary.json").read_text())["resolution"]["ttH"]
    for model, limits in (("cpt_ttH", (12.5, 16.8, 9)), ("cpt_ttH_wide", (10.5, 13.8, 7.6))):
        for quantity, limit in zip(("pt", "rapidity", "phi"), limits, strict=True):
            assert 100 * found[model]["all"]["resolution"][quantity]["value"] < limit


def test_the_shipped_models_are_small():
    assert sum(path.stat().st_size for path in SHIPPED.iterdir()) < 15e6
