"""Other people's taggers among an analysis's models."""

import json
import re

import awkward as ak
import numpy as np
import onnx
import onnxruntime
import pytest
import yaml
from helpers import ROOT, assert_same_results, branches, refused, run, write

import hepreco
from hepreco.running.models import load_model

SALT, WEAVER, PLAIN = (
    yaml.safe_load(text)["models"][-1]
    for text in re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/other-taggers.md").read_text(), re.DOTALL)[:3]
)


def save(path, graph, weights=(), **metadata):
    proto = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 17]> {graph}')
    proto.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.float32(w), name) for name, w in dict(weights).items()
    )
    onnx.helper.set_model_props(proto, metadata)
    onnx.save(proto, path)


@pytest.fixture(scope="module")
def folder(tmp_path_factory, tracks_file):
    """With a salt export in which every variable, and the order of the tracks, changes the answer."""
    folder, rng = tmp_path_factory.mktemp("foreign"), np.random.default_rng(0)
    write(folder / "tracks.root", branches(tracks_file, stop=150))
    graph = """salt (float[1, 2] jet_features, float[n, 6] track_features)
        => (float GN2_pb, float GN2_pc, float GN2_pu) {
        zero = Constant<value_int = 0>()
        one = Constant<value_int = 1>()
        two = Constant<value_int = 2>()
        first = Constant<value_ints = [0]>()
        running = CumSum(track_features, zero)
        mixed = MatMul(running, of_tracks)
        bounded = Tanh(mixed)
        pooled = ReduceSum(bounded, first)
        logits = Gemm(jet_features, of_jet, pooled)
        row = Softmax(logits)
        p = Squeeze(row, first)
        GN2_pb = Gather(p, zero)
        GN2_pc = Gather(p, one)
        GN2_pu = Gather(p, two)
    }"""
    names = list(SALT["variables"])
    parts = [{"variables": [{"name": name} for name in part]} for part in (names[:2], names[2:])]
    weights = {
        "of_tracks": rng.normal(size=(6, 3)) * [[1], [1], [1], [1], [1000], [0.1]],
        "of_jet": [[1e-6, 0, 0], [0, 0.3, 0]],
    }
    save(
        folder / SALT["file"],
        graph,
        weights,
        gnn_config=json.dumps({"inputs": parts[:1], "input_sequences": parts[1:]}),
    )
    return folder


def scores(folder, entry, events):
    (entry,) = hepreco.Analysis(
        datasets={"x": {"files": "x"}}, models=[entry | {"file": folder / entry["file"]}]
    ).models
    model = load_model(entry, "cpu")
    found = model.card.tagged(model.network, events, hepreco.Selection(), truth=False).scores
    return np.stack([found[name] for name in ("pb", "pc", "pu")], axis=1)


def each_jet(events, *collections):
    """In plain Python: each selected jet, the links to its candidates with those, and its event."""
    stored = ak.without_parameters(events[["Jet", "JetPFCands", "PFCands", *collections]]).tolist()
    for event, chosen in zip(
        stored, hepreco.Selection(btag="none", met="none")(events).jets["index"].tolist(), strict=True
    ):
        for index in chosen:
            links = [link for link in event["JetPFCands"] if link["jetIdx"] == index]
            yield event["Jet"][index], [link | event["PFCands"][link["pFCandsIdx"]] for link in links], event


def dphi(a, b):
    return (a["phi"] - b["phi"] + np.pi) % (2 * np.pi) - np.pi


def test_a_salt_tagger_equals_onnxruntime_called_by_hand(folder):
    events, session = hepreco.read(folder / "tracks.root", stop=30), onnxruntime.InferenceSession(folder / SALT["file"])
    expected = []
    for jet, tracks, _ in each_jet(events):
        tracks = sorted(
            (t for t in tracks if t["pt"] > 0.5 and abs(t["d0"]) < 0.35), key=lambda t: -abs(t["d0"]) / t["d0Err"]
        )
        rows = [
            [10 * t["d0"], 10 * t["dz"] / np.cosh(t["eta"]), dphi(t, jet), t["eta"] - jet["eta"],
             t["charge"] / (1000 * t["pt"] * np.cosh(t["eta"])), -np.sign(dphi(t, jet)) * t["d0"] / t["d0Err"]]
            for t in tracks[:4]
        ]  # fmt: skip
        inputs = {"jet_features": [[1000 * jet["pt"], jet["eta"]]], "track_features": np.reshape(rows, (-1, 6))}
        expected.append(session.run(None, {name: np.float32(values) for name, values in inputs.items()}))
    four = SALT | {"objects": {"tracks": SALT["objects"]["tracks"] | {"most": 4}}}
    np.testing.assert_allclose(scores(folder, four, events), expected, atol=1e-4)
    assert scores(folder, SALT, events[:0]).shape == (0, 3)


def test_the_trigger_particlenet_on_pfnano_equals_its_variables_made_by_hand(data, tmp_path):
    """tests/test_external_models.py takes it from those variables to onnxruntime."""
    events, source = hepreco.read(data / "cms/pfnano.root"), data / "models/particlenet_ak4_hlt"
    model = hepreco.Model.load(source / "model.onnx")
    assert "label_uds" in model.description.fields
    constant = {n: "0 * sv.pt" if "_sv_" in n else "0 * pf.pt" for n in model.description.variables}
    entry = WEAVER | {"file": "model.onnx", "variables": constant | WEAVER["variables"]}
    columns = {name: [] for name in constant}
    for jet, candidates, event in each_jet(events, "SV"):
        pf = sorted((c for c in candidates if c["pt"] > 0.3), key=lambda c: -c["pt"])
        sv = [v for v in event["SV"] if np.hypot(v["eta"] - jet["eta"], dphi(v, jet)) < 0.4]
        sv.sort(key=lambda v: -v["dxySig"])
        own = {
            "jet_pfcand_pt_log": [np.log(c["pt"]) for c in pf],
            "jet_pfcand_energy_log": [np.log(np.hypot(c["pt"] * np.cosh(c["eta"]), c["mass"])) for c in pf],
            "jet_pfcand_dphi": [dphi(c, jet) for c in pf],
            "jet_pfcand_dxysig": [c["d0"] / c["d0Err"] if c["d0Err"] > 0 else 0 for c in pf],
            "jet_pfcand_trackjet_d3dsig": [c["btagSip3dSig"] if c["d0Err"] > 0 else 0 for c in pf],
            "jet_sv_mass": [v["mass"] for v in sv],
        }
        for name, column in columns.items():
            column.append(own.get(name, [0.0] * len(sv if "_sv_" in name else pf)))
    assert sum(map(len, columns["jet_sv_mass"])) > 5
    found = model(columns)
    expected = np.transpose([found.label_b, found.label_c, found.label_uds + found.label_g])
    np.testing.assert_allclose(scores(source, entry, events), expected, atol=1e-4)


def test_a_plain_network_with_padded_rows(folder):
    graph = """plain (float[N, 2] jets, float[N, 20, 3] tracks) => (float[N, 3] scores) {
        axes = Constant<value_ints = [1]>()
        pooled = ReduceSum<keepdims = 0>(tracks, axes)
        logits = Gemm(jets, weights, pooled)
        scores = Softmax(logits)
    }"""
    save(folder / PLAIN["file"], graph, {"weights": np.eye(2, 3)})
    events, expected = hepreco.read(folder / "tracks.root", stop=10), []
    for jet, tracks, _ in each_jet(events):
        hardest = sorted(tracks, key=lambda t: -t["pt"])[:20]
        logits = np.sum([[0, 0, 0], *([t["pt"] / jet["pt"], t["d0"], t["dz"]] for t in hardest)], axis=0)
        odds = np.exp(logits + np.array([np.log(jet["pt"]), jet["eta"], 0]))
        expected.append(odds[::-1] / odds.sum())
    np.testing.assert_allclose(scores(folder, PLAIN, events), expected, atol=1e-5)


def test_it_gets_the_curves_of_gn2_and_can_give_the_b_tags(folder):
    settings = {
        "datasets": {"tt": {"files": "tracks.root"}},
        "models": ["gn2", SALT | {"working_points": {77: 0.5}}],
        "selection": {"btag": "atlas", "min_btags": 2},
    }
    in_chunks, results = run(folder, **settings, options={"chunk_size": 100}), run(folder, **settings)
    assert_same_results(results, in_chunks)
    histograms = results.datasets["tt"].evaluations["flavour"]
    for name in ("db_by_pt", "db_by_eta", "db_by_fc", "dc"):
        ours, theirs = (histograms[f"{tagger}/{name}"].project(0).values() for tagger in ("gn2", "atlas"))
        np.testing.assert_allclose(ours, theirs)
    events = hepreco.read(folder / "tracks.root")
    pb, pc, pu = scores(folder, SALT, events).T
    tagged = ak.unflatten(np.log(pb / (0.2 * pc + 0.8 * pu)) >= 0.5, ak.num(hepreco.Selection()(events).jets))
    assert results.datasets["tt"].counts["selected"] == ak.sum(ak.sum(tagged, axis=1) >= 2) > 0


@pytest.mark.parametrize(
    ("changes", "match"),
    [
        ({"variables": SALT["variables"] | {"dO": "1"}}, "has no variable 'dO'"),
        ({"variables": {"d0": "tracks.d0"}}, "needs a formula for pt_btagJes, eta_btagJes, z0SinTheta"),
        ({"variables": SALT["variables"] | {"d0": "tracks.dxy"}}, "PFCands_dxy is missing"),
        ({"variables": SALT["variables"] | {"d0": "track.d0"}}, "did you mean 'tracks'"),
        ({"variables": SALT["variables"] | {"pt_btagJes": "tracks.pt"}}, "gives a list for each jet, but"),
        ({"variables": SALT["variables"] | {"pt_btagJes": "log(-jet.pt)"}}, "is a variable not finite"),
        ({"objects": {"tracks": {"source": "PFCands", "cut": "tracks.pt"}}}, "a cut needs a comparison"),
        ({"objects": {"tracks": {"source": "PFCands", "sort": "jet.pt"}}}, "one value for each of tracks"),
        ({"objects": {"tracks": {"sorce": "PFCands"}}}, "models.0.objects.tracks: unknown key 'sorce'"),
        ({"probabilities": {"b": "GN2_pb", "c": "GN2_pb", "light": "GN2_pu"}}, "is one used twice"),
        ({"probabilities": {"b": "pb", "c": "pc", "light": "pu"}}, "from the outputs GN2_pb, GN2_pc, GN2_pu"),
        ({"file": str(ROOT / "hepreco/models/gn2.onnx")}, "a hepreco model finds its own inputs"),
        ({}, "needs working_points"),
    ],
)
def test_a_faulty_mapping_is_refused(folder, changes, match):
    settings = {"datasets": {"tt": {"files": "tracks.root"}}, "models": [SALT | changes]}
    refused(folder, match, **settings, selection={} if changes else {"btag": "atlas"})
