"""ONNX files that hepreco did not train."""

import json
import runpy

import awkward as ak
import numpy as np
import onnx
import pytest
from helpers import ROOT, SAMPLE

import hepreco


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
