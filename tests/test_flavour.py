import json

import awkward as ak
import numpy as np
import pytest
import torch
from helpers import ROOT, assert_same_results, branches, nanoevents, run, without_truth, write, yield_of
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csgraph

import hepreco
from hepreco.learning import load_recipe, model_format
from hepreco.physics.table import Table
from hepreco.systems.flavour.card import Jets
from hepreco.systems.flavour.tracks import PRIMARY
from hepreco.systems.flavour.vertices import connected_components, likeliest_origins, tally_vertices
from hepreco.training import job


@pytest.fixture(scope="module")
def gn2():
    return hepreco.Model.load("gn2")


@pytest.fixture(scope="module")
def tracked(tracks_file):
    return nanoevents(tracks_file)


@pytest.mark.parametrize("name", ["gn2", "gn1"])
def test_scores_align_with_the_jets_and_find_b_jets(tracked, name):
    model = hepreco.Model.load(name)
    scores = model(tracked)
    tagged = ~ak.is_none(scores, axis=1)
    assert tracked.Jet.pt[tagged].tolist() == hepreco.Selection()(tracked).jets.pt.tolist()
    scores, flavour = ak.flatten(scores[tagged]), ak.flatten(tracked.Jet.hadronFlavour[tagged])
    assert ak.all(abs(scores.pb + scores.pc + scores.pu - 1) < 1e-5)
    assert ak.all(abs(scores.db - np.log(scores.pb / (0.2 * scores.pc + 0.8 * scores.pu))) < 1e-3)
    passing = scores.db > model.card.working_points[70]
    assert ak.mean(passing[flavour == 5]) == pytest.approx(0.7, abs=0.03)
    assert ak.mean(passing[flavour == 0]) < 0.007
    assert ak.mean(scores.dc[flavour == 4]) > max(ak.mean(scores.dc[flavour == other]) for other in (0, 5))


def test_batches_truth_and_track_outputs_change_no_score(gn2, tracked, tracks_file, tmp_path):
    scores = gn2(tracked[:60])
    assert [gn2(tracked[i : i + 1])[0].tolist() for i in range(10)] == scores[:10].tolist()
    assert len(gn2(tracked[:0], tracks=True)) == 0
    bare = {
        k: v
        for k, v in without_truth(branches(tracks_file, stop=60)).items()
        if not k.endswith(("origin", "vertex", "Flavour"))
    }
    detailed = gn2(hepreco.read(write(tmp_path / "a.root", bare)), tracks=True)
    assert detailed.db.tolist() == scores.db.tolist()
    tracks = ak.flatten(ak.drop_none(detailed.tracks), axis=2)
    assert ak.mean(tracked[:60].PFCands.origin[tracks["index"]] == tracks.origin) > 0.75


@pytest.mark.parametrize(
    "settings",
    [
        {"network": {"width": 16, "hidden": 16, "layers": 1}},
        {"network": {"body": "gatv2", "width": 16, "hidden": 16, "layers": 1}, "track_variables": "atlas-lepton"},
        {"network": {"body": "transformer", "width": 16, "hidden": 16, "layers": 1}, "track_outputs": False},
        {"network": "likelihood", "track_variables": "significances"},
    ],
    ids=["gn2", "gn1 with leptons", "paper's transformer", "likelihood"],
)
def test_jets_with_no_one_and_200_tracks_agree_with_torch(tmp_path, tracks_file, settings):
    recipe = load_recipe(task="flavour", epochs=1, track_cuts={"max_tracks": 200}, **settings)
    network, settings = job.train([tracks_file], tmp_path / "m.onnx", recipe, model_format()), recipe.settings
    model, source = hepreco.Model.load(tmp_path / "m.onnx"), hepreco.read(tracks_file, stop=40)
    tracks = ak.flatten(source.PFCands[(source.PFCands.origin == PRIMARY) & (source.PFCands.pt > 1)])[:201]
    jet = {"pt": [[50.0]] * 3, "eta": 0.5, "phi": 1.0, "mass": 5.0}
    events = ak.zip({"Jet": ak.zip(jet), "PFCands": ak.unflatten(tracks, [0, 1, 200])}, depth_limit=1)
    found = model(events, tracks=model.card.track_outputs)
    features = Jets.of(events, model.selection, settings.track_cuts, settings.track_variables).features(
        settings.track_variables
    )
    assert features.counts.tolist() == [1, 2, 201]
    for (scores,), rows in zip(found, np.split(features["objects"], features.offsets[1:-1]), strict=True):
        with torch.no_grad():
            expected = network(torch.from_numpy(rows[None]))
        np.testing.assert_allclose([scores.pb, scores.pc, scores.pu], expected[0][0], atol=1e-4)
        if model.card.track_outputs:
            assert scores.tracks.origin.tolist() == likeliest_origins(expected[1][0, 1:].numpy()).tolist()


def test_track_variables_by_hand(gn2):
    stored = {
        "pt": [2.0, 2.0, 0.4, 2.0, 2.0, 2.0],
        "eta": 1.1,
        "phi": [-3.1, 3.0, 3.0, 3.0, 3.0, 3.0],
        "charge": -1,
        "d0": [-0.02, -0.01, 0.0, 0.4, 0.0, 0.0],
        "d0Err": [0.002] * 4 + [-1.0, 0.002],
        "dz": [0.03] * 5 + [np.nan],
        "dzErr": 0.01,
    }
    jet = ak.zip({"pt": [[50.0]], "eta": 1.0, "phi": 3.1, "mass": 5.0})
    events = ak.zip({"Jet": jet, "PFCands": ak.unflatten(ak.zip(stored), [6])}, depth_limit=1)
    tracks = Jets.of(events, gn2.selection, gn2.card.track_cuts, gn2.card.track_variables).tracks
    expected = {
        "index": [0, 1],
        "d0": [-0.2, -0.1],
        "dphi": [2 * np.pi - 6.2, -0.1],
        "deta": [0.1] * 2,
        "d0Significance": [10, -5],
        "z0SinTheta": [0.3 / np.cosh(1.1)] * 2,
        "z0Significance": [-3, -3],
        "qOverP": [-0.5 / np.cosh(1.1)] * 2,
    }
    assert {name: column.tolist() for name, column in tracks.columns.items()} == {
        k: pytest.approx(v) for k, v in expected.items()
    }


@given(st.integers(0, 1000), st.integers(1, 20))
def test_vertices_are_connected_components(seed, n):
    linked = np.random.default_rng(seed).random((n, n)) < 0.06
    linked |= linked.T
    assert connected_components(linked[None])[0].tolist() == csgraph.connected_components(linked)[1].tolist()


@pytest.mark.parametrize(
    ("origin", "vertex", "inclusive", "exclusive"),
    [
        ([2, 2, 3, 3, 4, 4, 4], [0, 0, 1, 1, 2, 2, 2], [1, 1, 1, 1], [2, 2, 2, 2]),
        ([2, 2, 3, 3, 4, 4, 4], [0, 0, 1, 1, 1, 1, 1], [1, 1, 1, 1], [2, 1, 1, 1]),
        ([2, 2, 2, 2, 4, 4, 4], [0, 0, 0, 0, 1, 1, 1], [1, 0, 1, 0], [2, 1, 1, 1]),
        ([2, 2, 2, 2, 2, 2, 2], [0, 0, 1, 1, 2, 2, 2], [1, 0, 0, 0], [2, 0, 0, 0]),
    ],
    ids=["exact", "merged", "three of five", "not called heavy flavour"],
)
def test_when_a_vertex_is_found(origin, vertex, inclusive, exclusive):
    def jet(origin, vertex):
        return Table(np.array([0, 7]), {"origin": np.array(origin), "vertex": np.array(vertex)})

    true = jet([2, 2, 3, 3, 4, 4, 4], [0, 0, 7, 7, 9, 9, 9])
    assert [tally_vertices(true, jet(origin, vertex), inclusive=mode)[0].tolist() for mode in (True, False)] == [
        inclusive,
        exclusive,
    ]


def test_a_run_with_taggers(tmp_path, tracks_file, tracked, gn2, cpt):
    settings = {
        "datasets": {"tt": {"files": str(tracks_file)}},
        "models": ["cpt", "gn2"],
        "stored_taggers": "Jet_btagDeepFlavB",
        "selection": {"btag": "gn2"},
        "friend_trees": True,
    }
    in_chunks = run(tmp_path, **settings, options={"chunk_size": 400})
    results = run(tmp_path, **settings | {"models": ["gn2", "cpt"]}, options={"plots": True})
    assert_same_results(results, in_chunks)
    for name in (
        "roc_light",
        "roc_c",
        "b_by_pt",
        "light_by_eta",
        "fc_scan",
        "gn2_origins",
        "gn2_vertices",
        "gn2_one_jet",
        "btagDeepFlavB_db",
    ):
        assert (tmp_path / f"out/taggers_tt_{name}.pdf").exists()

    db = gn2(tracked).db
    tagged = ak.with_field(tracked, ak.with_field(tracked.Jet, ak.fill_none(db, -99), "db"), "Jet")
    objects = hepreco.Selection(btag="db", btag_threshold=gn2.card.working_points[77])(tagged)
    assert yield_of(results, "tt") == pytest.approx(ak.sum(tracked.genWeight[objects.passed]))
    friends = hepreco.read(tmp_path / "out/friends/tt/tracks.root", hepreco.Layout(tree="Friends"))
    assert friends.cpt.pt.tolist() == ak.values_astype(cpt.predict(objects).pt, np.float32).tolist()
    assert np.isnan(friends.gn2.db).tolist() == ak.is_none(db, axis=1).tolist()

    jets = objects.jets[objects.jets.pt < 250]
    b, c = (np.asarray(ak.flatten(jets.db[jets.hadronFlavour == flavour])) for flavour in (5, 4))
    table = json.loads((tmp_path / "out/summary.json").read_text())["tagging"]["tt"]["gn2"]
    # The table is read off a histogram, which knows each jet's D_b to one bin of 0.05.
    lowest, highest = (1 / np.mean(c > np.quantile(b, 0.23) + step) for step in (-0.05, 0.05))
    assert lowest <= table["rejection"]["pT < 250 GeV"]["77"]["c"]["value"] <= highest < 1.2 * lowest
    assert table["vertices"]["inclusive"]["efficiency"]["value"] > 0.78


def test_real_pfnano_has_few_b_jets(data, gn2):
    events = nanoevents(data / "cms/pfnano.root")
    db = ak.flatten(ak.drop_none(gn2(events).db))
    assert len(db) > 30
    assert ak.sum(db > gn2.card.working_points[70]) <= 3
    with pytest.raises(hepreco.HeprecoError, match="PFCands_phiErr is missing"):
        hepreco.Model.load("gn1")(events)


def test_training_on_another_layout(data, tmp_path):
    settings = ROOT / "processors/training/one_jet_per_entry.yaml"
    hepreco.train(data / "jets/tracks_train.root", tmp_path / "m.onnx", settings, epochs=1, network="deep-sets")
    run(
        tmp_path,
        datasets={"jets": {"files": str(data / "jets/tracks_validation.root"), "data": False}},
        models="m.onnx",
        layout=load_recipe(settings).settings.layout.model_dump(),
        selection={"btag": "none", "met": "none", "min_jets": 1},
    )
    table = json.loads((tmp_path / "out/summary.json").read_text())["tagging"]["jets"]["m"]["rejection"]["pT < 250 GeV"]
    assert table["70"]["light"]["value"] > 2.5  # guessing gives 1.4
    assert hepreco.Model.load(tmp_path / "m.onnx").card.track_labels == ("vertex",)
