"""Which cuts hold, what a model sees under them, and how values fall into bins."""

import awkward as ak
import numpy as np
import pytest
from helpers import OTHER_SAMPLE, SAMPLE, branches, refused, run, write, yield_of

import hepreco

TT = {"tt": {"files": str(SAMPLE)}}


def test_a_region_does_not_sit_on_the_default_cuts(tmp_path):
    lines = []
    regions = {"no_b": "count(bjets) == 0", "some_b": "count(bjets) > 0 and count(jets) >= 4"}
    results = run(tmp_path, datasets=TT, regions=regions, options={"log": lines.append})
    assert yield_of(results, "tt", "no_b") == 488
    assert {"applied: Event cuts: none.", "applied: Region no_b: count(bjets) == 0."} <= set(lines)
    steps = results.datasets["tt"].region_cutflows["some_b"]
    assert [(cut, step.events) for cut, step in steps.items()] == [
        ("count(bjets) > 0", 3000 - 488),
        ("count(jets) >= 4", yield_of(results, "tt", "some_b")),
    ]


def test_the_default_cuts_hold_only_where_none_is_written(tmp_path, events):
    results = run(tmp_path, datasets=TT)
    assert yield_of(results, "tt") == 2433
    assert any("at least 1 b-tag; at least 3 jets or 1 lepton (the default" in line for line in results.applied)
    objects = hepreco.Selection()(events)
    jets, leptons = ak.num(objects.jets), ak.num(objects.electrons) + ak.num(objects.muons)
    btags = ak.sum(objects.jets.btag, axis=1)
    for cuts, expected in (
        ({"min_jets": 4, "min_leptons": 1}, (jets >= 4) & (leptons >= 1)),
        ({"min_btags": 2}, btags >= 2),
        ({"min_leptons": 2}, leptons >= 2),
    ):
        assert yield_of(run(tmp_path, datasets=TT, selection=cuts), "tt") == ak.sum(expected)
    assert ak.sum(hepreco.Selection(min_btags=1, min_jets=4, min_leptons=1)(events).passed) == 423


def test_a_stored_model_keeps_the_event_cuts_that_it_was_trained_with(events):
    assert ak.sum(hepreco.Model.load("cpt-ttH").selection(events).passed) == 2433


def test_an_object_cut_reaches_overlap_removal_and_further_collections_are_selected(tmp_path, events):
    selection = {
        "muons": {"cut": "muons.pt > 1e6"},
        "others": {"gen_jets": {"source": "GenJet", "min_pt": 60, "cut": "gen_jets.mass > 8"}},
    }
    regions = {"many": "count(jets) >= 5", "gen": "count(gen_jets) >= 2"}
    results = run(tmp_path, datasets=TT, selection=selection, regions=regions)
    without_muons = hepreco.Selection(muons={"min_pt": 1e6})(events)
    assert yield_of(results, "tt", "many") == ak.sum(ak.num(without_muons.jets) >= 5)
    assert ak.sum(ak.num(without_muons.jets)) > ak.sum(ak.num(hepreco.Selection()(events).jets))
    gen = events.GenJet
    assert yield_of(results, "tt", "gen") == ak.sum(
        ak.sum((gen.pt >= 60) & (abs(gen.eta) <= 2.5) & (gen.mass > 8), axis=1) >= 2
    )


def test_a_model_keeps_its_own_acceptance_and_runs_only_where_it_matters(tmp_path, events, cpt, monkeypatch):
    seen, network = [], hepreco.Model.network
    monkeypatch.setattr(
        hepreco.Model, "network", lambda model, batch: seen.append(len(batch["objects"])) or network(model, batch)
    )
    cut = "count(jets) >= 4 and max(cpt.pt) > 150"
    results = run(tmp_path, datasets=TT, models="cpt", selection={"jets": {"min_pt": 50}}, regions={"r": cut})
    enough = ak.num(hepreco.Selection(jets={"min_pt": 50})(events).jets) >= 4
    assert sum(seen) < 1.6 * ak.sum(enough) < len(events) / 2
    pt = cpt(events).pt[enough]
    expected, _ = np.histogram(np.asarray(ak.flatten(pt[ak.max(pt, axis=1) > 150])), 24, (0, 600))
    np.testing.assert_array_equal(results.datasets["tt"].histograms["cpt_pt"]["r", "nominal", :].values(), expected)
    # The cut on the model itself must not pick the events that it is evaluated on.
    assert results.datasets["tt"].evaluations["tops"]["cpt/pt/error"].sum(flow=True).value == 2 * ak.sum(enough)
    assert "cpt_mass" not in results.observables


def test_a_model_is_evaluated_only_on_events_with_as_many_tops_as_it_gives(tmp_path):
    one, other = branches(stop=100), branches(OTHER_SAMPLE, stop=100)
    other["GenPart_genPartIdxMother"] = ak.where(
        other["GenPart_genPartIdxMother"] < 0, -1, other["GenPart_genPartIdxMother"] + ak.num(one["GenPart_pt"])
    )
    four = {k: ak.concatenate([v, other[k]], axis=1) if k.startswith(("GenPart", "Jet")) else v for k, v in one.items()}
    results = run(
        tmp_path, datasets={"tttt": {"files": write(tmp_path / "a.root", four)}}, models=["cpt-ttH", "cpt-tttt"]
    )
    found, selected = results.datasets["tttt"].evaluations["tops"], results.datasets["tttt"].counts["selected"]
    assert found["cpt_ttH/pt/error"].sum(flow=True).value == 0
    assert found["cpt_tttt/pt/error"].sum(flow=True).value == 4 * selected > 0


@pytest.mark.parametrize(("divisor", "low", "high"), [(1, 0, 100), (100, 0, 1), (10, -3, 7)])
def test_a_value_on_an_edge_is_in_the_bin_above_it(tmp_path, divisor, low, high):
    file = write(tmp_path / "a.root", branches(stop=100) | {"k": np.arange(100) + low * divisor})
    observables = {"k": {"value": f"k / {divisor}", "bins": 100, "range": [low, high]}}
    results = run(tmp_path, datasets={"tt": {"files": file}}, regions={"all": "True"}, observables=observables)
    assert results.datasets["tt"].histograms["k"]["all", "nominal", :].values().tolist() == [1] * 100


@pytest.mark.parametrize(
    ("settings", "match"),
    [
        ({"selection": {"btag": "none"}, "models": "cpt"}, "cpt: needs b-tags, but selection.btag is none"),
        ({"selection": {"met": "none"}, "models": "cpt"}, "selection.met is none"),
        ({"selection": {"btag": "none"}, "regions": {"r": "count(bjets) > 0"}}, "selection.btag is none"),
        ({"selection": {"btag": "none", "min_btags": 1}}, "btag is none"),
        ({"jet_variations": {"jes": {"scale": 1.02}}}, "0.02 for 2%"),
    ],
)
def test_messages_name_the_setting(tmp_path, settings, match):
    refused(tmp_path, match, datasets=TT, **settings)


def test_a_datacard_needs_regions_that_share_no_event(tmp_path):
    settings = {
        "datasets": {"tt": TT["tt"] | {"cross_section": 1}},
        "luminosity": 1,
        "datacard": {"a": "met", "b": "met"},
    }
    regions = {"a": "count(jets) >= 4", "b": "count(jets) >= 5"}
    refused(tmp_path, "needs signals", regions=regions, **settings)
    refused(tmp_path, "'a' and 'b' share events", regions=regions, signals="tt", **settings)


def test_a_cut_on_objects_can_use_a_definition(tmp_path, events):
    results = run(
        tmp_path,
        datasets=TT,
        definitions={"lowest": "40", "central": "abs(jets.eta) < 1 and jets.pt > lowest"},
        selection={"jets": {"cut": "central"}, "min_jets": 2},
    )
    jets = hepreco.Selection()(events).jets
    assert yield_of(results, "tt") == ak.sum(ak.sum((abs(jets.eta) < 1) & (jets.pt > 40), axis=1) >= 2)
