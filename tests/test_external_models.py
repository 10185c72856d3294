"""ONNX files that hepreco did not train."""

import json
import runpy
from itertools import combinations, permutations

import awkward as ak
import numpy as np
import onnx
import onnxruntime
import pytest
from helpers import ROOT, SAMPLE

import hepreco
from hepreco.external import read_with_weights


def save(path, graph, **metadata):
    proto = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 17]> {graph}')
    onnx.helper.set_model_props(proto, metadata)
    onnx.save(proto, path)
    return hepreco.Model.load(path)


def test_particlenet_reproduces_the_stored_scores(data):
    events = hepreco.read(data / "cms/pfnano.root")
    variables = runpy.run_path(ROOT / "processors/particlenet.py")["variables"]
    scores = hepreco.Model.load(data / "models/particlenet_ak8_md/model.onnx")(variables(events))
    ours = {f"X{q}": scores[f"label_H_{q}"] for q in ("bb", "cc", "qq")}
    ours["QCD"] = sum(scores[name] for name in scores.fields if "QCD" in name)
    stored = events.FatJet.particleNetMD_QCD >= 0
    worst = np.max(
        [ak.flatten(abs(score - events.FatJet[f"particleNetMD_{name}"])[stored]) for name, score in ours.items()],
        axis=0,
    )
    assert len(worst) > 15
    assert np.median(worst) <= 0.003


def test_a_salt_export(tmp_path):
    graph = """salt (float[1, 2] jet_features, float[n, 2] track_features) => (float GN_pb, int8[n] GN_origin) {
        jet = ReduceSum<keepdims = 0>(jet_features)
        tracks = ReduceSum<keepdims = 0>(track_features)
        GN_pb = Add(jet, tracks)
        zero = Constant<value_int = 0>()
        first = Gather<axis = 1>(track_features, zero)
        GN_origin = Cast<to = 3>(first)
    }"""

    def listed(*names):
        return [
            {"name": name, "offset": 1.0 * (name == "eta"), "scale": 2.0 if name == "eta" else 1.0} for name in names
        ]

    config = {"inputs": [{"variables": listed("pt", "eta")}], "input_sequences": [{"variables": listed("d0", "pt")}]}
    model = save(tmp_path / "salt.onnx", graph, gnn_config=json.dumps(config))
    d0 = ak.Array([[[1.0, 2.0], []], [], [[3.0]]])
    columns = {
        "pt": [[10.0, 20.0], [], [30.0]],
        "eta": [[0.0, 1.0], [], [2.0]],
        "d0": d0,
        "track_features.pt": 100 * d0,
    }
    found = model(columns)
    assert found.GN_pb.tolist() == [[315, 24], [], [339]]
    assert found.GN_origin.tolist() == d0.tolist()
    with pytest.raises(hepreco.HeprecoError, match="needs the variable 'd0'; did you mean 'd0_'"):
        model({name.replace("d0", "d0_"): column for name, column in columns.items()})
    with pytest.raises(hepreco.HeprecoError, match="'eta' is not of the same events"):
        model(columns | {"eta": [[0.0], [1.0], [2.0]]})


def test_any_other_file(tmp_path, events):
    graph = """plain (float[batch, n] x, double[batch] y) => (float[batch] total, float[batch, n] twice) {
        axes = Constant<value_ints = [1]>()
        summed = ReduceSum<keepdims = 0>(x, axes)
        narrow = Cast<to = 1>(y)
        total = Add(summed, narrow)
        twice = Add(x, x)
    }"""
    model = save(tmp_path / "plain.onnx", graph)
    found = model({"x": events.Muon.pt, "y": events.MET.pt})
    np.testing.assert_allclose(found.total, ak.sum(events.Muon.pt, axis=1) + events.MET.pt, rtol=1e-5)
    assert found.twice.tolist() == (2 * events.Muon.pt).tolist()
    assert len(model({"x": events.Muon.pt[:0], "y": events.MET.pt[:0]})) == 0
    with pytest.raises(hepreco.HeprecoError, match=r"plain\.onnx: an ONNX file, but not a hepreco model"):
        hepreco.run(
            hepreco.Analysis(datasets={"tt": {"files": str(SAMPLE)}}, models=str(tmp_path / "plain.onnx")), tmp_path
        )


def test_salts_inputs_are_paired_by_name(tmp_path):
    graph = """salt (float[m, 1] flow_features, float[n, 1] track_features, float[1, 1] jet_features)
        => (float flows, float tracks, float jet) {
        flows = ReduceSum<keepdims = 0>(flow_features)
        tracks = ReduceSum<keepdims = 0>(track_features)
        jet = ReduceSum<keepdims = 0>(jet_features)
    }"""

    def part(name, *variables):
        return {"name": name, "variables": [{"name": variable} for variable in variables]}

    sequences = [part("tracks_r22default_sd0sort", "d0"), part("flows_r22default_sd0sort", "energy")]
    config = {"inputs": [part("jet_var", "pt")], "input_sequences": sequences}
    model = save(tmp_path / "salt.onnx", graph, gnn_config=json.dumps(config))
    found = model({"pt": [100.0], "d0": [[1.0, 2.0]], "energy": [[10.0, 20.0]]})
    assert found.tolist() == [{"flows": 30, "tracks": 3, "jet": 100}]
    with pytest.raises(hepreco.HeprecoError, match="'pt' holds None"):
        model({"pt": [100.0, None], "d0": [[1.0], []], "energy": [[1.0], []]})
    with pytest.raises(hepreco.HeprecoError, match="no input of the network takes the 2 variables of 'jet_var'"):
        save(tmp_path / "salt.onnx", graph, gnn_config=json.dumps(config | {"inputs": [part("jet_var", "pt", "eta")]}))


@pytest.mark.parametrize("sv_mask", ["sv_mask", "jet_sv_mask"])
def test_the_trigger_particlenet_equals_onnxruntime_called_by_hand(data, tmp_path, sv_mask):
    source = data / "models/particlenet_ak4_hlt"
    (tmp_path / "model.onnx").symlink_to(source / "model.onnx")
    config = json.loads((source / "preprocess.json").read_text())
    config["sv_mask"] |= {"var_names": [sv_mask], "var_infos": {sv_mask: config["sv_mask"]["var_infos"]["sv_mask"]}}
    (tmp_path / "preprocess.json").write_text(json.dumps(config))
    model, rng = hepreco.Model.load(tmp_path / "model.onnx"), np.random.default_rng(0)
    counts = {"pf": [3, 16, 30, 70, 30], "sv": [0, 7, 1, 2, 3]}
    columns = {
        name: [rng.normal(size=n).astype(np.float32) for n in counts["sv" if "_sv_" in name else "pf"]]
        for name in model.description.variables
    }
    found = model({name: ak.Array(column) for name, column in columns.items()})
    session = onnxruntime.InferenceSession(source / "model.onnx")
    for jet, scores in enumerate(found.tolist()):
        inputs = {}
        for name in config["input_names"]:
            own, n = config[name], counts[name[:2]][jet]
            block = np.zeros((1, len(own["var_names"]), np.clip(n, own["min_length"], own["max_length"])), np.float32)
            for row, variable in zip(block[0], own["var_names"], strict=True):
                info, raw = own["var_infos"][variable], columns[variable][jet] if variable in columns else np.ones(n)
                scaled = np.clip((raw - info["median"]) * info["norm_factor"], info["lower_bound"], info["upper_bound"])
                row[:n] = scaled[: len(row)]
            inputs[name] = block
        np.testing.assert_allclose(list(scores.values()), session.run(None, inputs)[0][0], rtol=1e-3, atol=1e-5)


def test_a_mask_that_is_given_is_used_and_one_in_doubt_is_asked_for(tmp_path):
    def part(variable):
        return {"var_names": [variable], "var_infos": {variable: {"median": 0, "norm_factor": 1}}, "var_length": 3}

    config = {"input_names": ["a", "b", "c"], "output_names": ["count"], "a": part("x"), "b": part("y")}
    (tmp_path / "preprocess.json").write_text(json.dumps(config | {"c": part("some_mask")}))
    graph = """weaver (float[N, 1, 3] a, float[N, 1, 3] b, float[N, 1, 3] c) => (float[N, 1] count) {
        axes = Constant<value_ints = [2]>()
        count = ReduceSum<keepdims = 0>(c, axes)
    }"""
    model, columns = save(tmp_path / "m.onnx", graph), {"x": [[1.0, 2.0]], "y": [[1.0]]}
    with pytest.raises(hepreco.HeprecoError, match="which objects 'some_mask' is for"):
        model(columns)
    assert model(columns | {"some_mask": [[1, 0]]})["count"].tolist() == [1]


def test_weights_in_a_second_file(tmp_path):
    proto = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["" : 17]> g (float[b, 40] x) => (float[b, 40] y) {y = MatMul(x, w)}'
    )
    proto.graph.initializer.append(onnx.numpy_helper.from_array(3 * np.eye(40, dtype=np.float32), "w"))
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=True, location="m.onnx.data")
    model = hepreco.Model(read_with_weights(tmp_path / "m.onnx"), "m")
    (tmp_path / "m.onnx.data").unlink()
    assert ak.all(model({"x": np.ones((2, 40))}).y == 3)
    with pytest.raises(hepreco.HeprecoError, match="the second file with its weights cannot be read"):
        read_with_weights(tmp_path / "m.onnx")


def test_a_graph_network_equals_onnxruntime_called_by_hand(data):
    path, rng = data / "models/hyper/all_hadronic.onnx", np.random.default_rng(0)

    def graph(n):
        pairs, triplets = np.array([*permutations(range(n), 2)]), np.array([*combinations(range(n), 3)])
        shapes = {"x_s": (n, 6), "edge_attr_s": (len(pairs), 4), "u_s": (1, 6)}
        return {name: rng.random(shape, np.float32) for name, shape in shapes.items()} | {
            "edge_index": pairs.T.copy(),
            "edge_index_h": triplets.T.copy(),
            "batch": np.zeros(n, int),
            "edge_index_h_batch": np.zeros(len(triplets), int),
        }

    graphs = [graph(n) for n in (6, 8, 7)]
    found = hepreco.Model.load(path)({name: [one[name].tolist() for one in graphs] for name in graphs[0]})
    session = onnxruntime.InferenceSession(path)
    for one, outputs in zip(graphs, found.tolist(), strict=True):
        for ours, theirs in zip(outputs.values(), session.run(None, one), strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-5)
