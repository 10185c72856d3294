"""ATLAS's HDF5 files, made here from generated events, whose tags they must reproduce."""

import json

import awkward as ak
import h5py
import hdf5plugin
import numpy as np
import pytest
from helpers import assert_same_results, refused, run
from numpy.lib.recfunctions import drop_fields, rename_fields

import hepreco
from hepreco.running.inspection import describe

HITS = {
    "nPixelHits": "PixelHits", "nStripHits": "SCTHits", "nInnermostHits": "InnermostPixelLayerHits",
    "nNextToInnermostHits": "NextToInnermostPixelLayerHits", "nInnermostSharedHits": "InnermostPixelLayerSharedHits",
    "nInnermostSplitHits": "InnermostPixelLayerSplitHits", "nPixelSharedHits": "PixelSharedHits",
    "nPixelSplitHits": "PixelSplitHits", "nStripSharedHits": "SCTSharedHits", "nPixelHoles": "PixelHoles",
    "nStripHoles": "SCTHoles",
}  # fmt: skip


def records(columns):
    table = np.zeros(next(iter(columns.values())).shape, [(name, column.dtype) for name, column in columns.items()])
    for name, column in columns.items():
        table[name] = column
    return table


@pytest.fixture(scope="module")
def source(tracks_file):
    return hepreco.read(tracks_file, stop=400)


@pytest.fixture(scope="module")
def tables(source):
    """The selected jets in ATLAS's names and units. Padding holds NaN, and lies before the tracks too."""
    index = hepreco.Selection()(source).jets["index"]
    jets = ak.flatten(source.Jet[index])
    pairs = ak.cartesian(
        [index, ak.zip({"jet": source.JetPFCands.jetIdx, "track": source.PFCands}, depth_limit=2)], nested=True
    )
    found = ak.flatten(pairs["1"].track[pairs["0"] == pairs["1"].jet])
    momentum = 1000 * found.pt * np.cosh(found.eta)
    lists = {
        "d0": 10 * found.d0,
        "z0SinTheta": 10 * found.dz / np.cosh(found.eta),
        "dphi": (found.phi - jets.phi + np.pi) % (2 * np.pi) - np.pi,
        "deta": found.eta - jets.eta,
        "qOverP": found.charge / momentum,
        "IP3D_signed_d0_significance": abs(found.d0) / found.d0Err,
        "IP3D_signed_z0_significance": -found.dz / found.dzErr,
        "phiUncertainty": found.phiErr,
        "thetaUncertainty": found.thetaErr,
        "qOverPUncertainty": found.qOverPErr / 1000,
        "ftagTruthOriginLabel": found.origin,
        "ftagTruthVertexIndex": found.vertex,
        "valid": found.pt > 0,
    } | {f"numberOf{theirs}": ak.values_astype(found[ours], np.uint8) for ours, theirs in HITS.items()}
    tracks = {}
    for name, values in lists.items():
        kind = ak.flatten(values).to_numpy().dtype
        padded = ak.pad_none(values, 60, clip=True).to_numpy().filled(np.nan if kind.kind == "f" else 0)
        tracks[name] = np.roll(padded.astype(np.float32 if kind.kind == "f" else kind), 1, axis=1)
    columns = {"pt": 1000 * jets.pt, "eta": jets.eta, "HadronConeExclTruthLabelID": jets.hadronFlavour}
    columns["eventNumber"] = ak.flatten(ak.broadcast_arrays(source.event, index)[0])
    return {"jets": records({name: column.to_numpy() for name, column in columns.items()}), "tracks": records(tracks)}


def save(path, tables, **attributes):
    with h5py.File(path, "w") as file:
        for name, table in tables.items():
            file.create_dataset(name, data=table, **hdf5plugin.LZ4() if len(table) else {})
        file["jets"].attrs.update(attributes)
    return path


def tags(model, events):
    return ak.flatten(ak.drop_none(hepreco.Model.load(model)(events).db)).to_numpy()


@pytest.mark.parametrize("model", ["gn2", "gn1"])
def test_a_jet_gets_the_tag_that_it_has_in_pfnano(tmp_path, source, tables, model):
    events = hepreco.read(save(tmp_path / "a.h5", tables))
    np.testing.assert_allclose(tags(model, events), tags(model, source), atol=2e-3)
    assert ak.flatten(events.tracks).d0.tolist() == tables["tracks"]["d0"][tables["tracks"]["valid"]].tolist()


def test_other_releases_of_the_layout_give_the_same_tags(tmp_path, tables):
    jets, tracks = tables["jets"][:60], tables["tracks"][:60]
    expected = tags("gn2", hepreco.read(save(tmp_path / "a.h5", {"jets": jets, "tracks": tracks})))
    in_gev = jets.copy(), tracks.copy()
    in_gev[0]["pt"] /= 1000
    in_gev[1]["qOverP"] *= 1000
    open_data = {name: tracks[name] for name in ("d0", "z0SinTheta", "dphi", "deta", "qOverP", "valid")}
    open_data["d0Uncertainty"] = abs(tracks["d0"] / tracks["IP3D_signed_d0_significance"])
    open_data["lifetimeSignedZ0SinThetaSignificance"] = tracks["IP3D_signed_z0_significance"]
    without_mask = records({name: tracks[name] for name in tracks.dtype.names if name != "valid"})
    for number, variant in enumerate(
        [
            {"jets": in_gev[0], "tracks": in_gev[1]},
            {"jets": rename_fields(jets, {"pt": "pt_btagJes", "eta": "eta_btagJes"}), "tracks_loose": without_mask},
            {"jets": jets.astype(jets.dtype.newbyteorder(">")), "tracks": records(open_data), "tracks_ghost": tracks},
        ]
    ):
        found = tags("gn2", hepreco.read(save(tmp_path / f"{number}.h5", variant)))
        np.testing.assert_allclose(found, expected, atol=2e-3)
    half = tracks.astype(
        [(name, "f2" if kind.kind == "f" else kind) for name, (kind, _) in tracks.dtype.fields.items()]
    )
    found = tags("gn2", hepreco.read(save(tmp_path / "half.h5", {"jets": jets, "tracks": half})))
    assert np.median(abs(found - expected)) < 0.01
    assert len(hepreco.read(save(tmp_path / "empty.h5", {"jets": jets[:0], "tracks": tracks[:0]}))) == 0
    assert hepreco.read(tmp_path / "a.h5", start=7, stop=9).Jet.eta.tolist() == jets["eta"][7:9, None].tolist()


def test_a_preprocessed_files_labels_are_read_by_their_names(tmp_path, tables):
    jets = rename_fields(tables["jets"][:3].copy(), {"HadronConeExclTruthLabelID": "flavour_label"})
    jets["flavour_label"] = [0, 1, 2]
    path = save(tmp_path / "a.h5", {"jets": jets}, flavour_label=["ujets", "taujets", "bjets"])
    assert hepreco.read(path).Jet.hadronFlavour.tolist() == [[0], [15], [5]]
    path = save(tmp_path / "b.h5", {"jets": jets}, flavour_label=["hbb", "hcc", "top"])
    with pytest.raises(hepreco.HeprecoError, match="flavour_label stands for hbb, hcc, top"):
        hepreco.read(path).Jet.hadronFlavour.tolist()


def test_files_that_would_mislead_are_refused(tmp_path, tables):
    jets, tracks = tables["jets"][:20], tables["tracks"][:20]
    for number, (match, faulty) in enumerate(
        {
            "has 20 jets, but 19 rows of tracks": {"jets": jets, "tracks": tracks[1:]},
            "choose one, as in layout.tree: tracks_a": {"jets": jets, "tracks_a": tracks, "tracks_b": tracks},
            "need pt and eta": {"jets": drop_fields(jets, "eta", usemask=False)},
            "no dataset 'jets' with one record a jet": {"jets": np.zeros((3, 4))},
        }.items()
    ):
        with pytest.raises(hepreco.HeprecoError, match=match):
            hepreco.read(save(tmp_path / f"{number}.h5", faulty))
    whole = save(tmp_path / "whole.h5", {"jets": jets, "tracks": tracks})
    refused(tmp_path, "holds single jets, and cpt needs whole", datasets={"x": {"files": "whole.h5"}}, models="cpt")
    assert "20 events in 1 ATLAS HDF5 file" in next(describe([str(whole)]))
    (tmp_path / "cut.h5").write_bytes(whole.read_bytes()[:-500])
    with pytest.raises(hepreco.HeprecoError, match="truncated"):
        hepreco.read(tmp_path / "cut.h5")

    joined = h5py.VirtualLayout(jets.shape, jets.dtype)
    joined[:] = h5py.VirtualSource("whole.h5", "jets", jets.shape, jets.dtype)
    with h5py.File(tmp_path / "virtual.h5", "w") as file:
        file.create_virtual_dataset("jets", joined)
    assert hepreco.read(tmp_path / "virtual.h5").Jet.eta.tolist() == jets["eta"][:, None].tolist()
    whole.unlink()
    with pytest.raises(hepreco.HeprecoError, match=r"needs whole\.h5, which is missing"):
        hepreco.read(tmp_path / "virtual.h5")


def test_training_and_a_run_leave_tau_jets_out(tmp_path, tables):
    """The taus here are b jets under another label, which would ruin the rejection of light jets."""
    columns = {name: tables["jets"][name].copy() for name in tables["jets"].dtype.names}
    label = columns["HadronConeExclTruthLabelID"]
    label[np.flatnonzero(label == 5)[::4]] = 15
    stored = np.random.default_rng(0).dirichlet([1, 1, 1], len(label)) + 0.3 * (label[:, None] % 10 == [5, 4, 0])
    columns |= dict(zip(("GN2v01_pb", "GN2v01_pc", "GN2v01_pu"), stored.T / 1.3, strict=True))
    path = save(tmp_path / "a.h5", {"jets": records(columns), "tracks": tables["tracks"]})
    small = {"body": "deep-sets", "width": 16, "hidden": 16, "layers": 1}
    few = save(tmp_path / "few.h5", {"jets": records(columns)[:200], "tracks": tables["tracks"][:200]})
    training = {"task": "flavour", "epochs": 1, "network": small, "validation_fraction": 0.1}
    with pytest.raises(hepreco.HeprecoError, match=r"typo\.h5: no such file"):
        hepreco.train(path, tmp_path / "m.onnx", **training, working_points_from=tmp_path / "typo.h5")
    card = hepreco.train(path, tmp_path / "m.onnx", **training, working_points_from=few).card
    of_b = tags(tmp_path / "m.onnx", hepreco.read(few))[((label == 5) & (columns["pt"] < 250e3))[:200]]
    assert card.working_points[70] == pytest.approx(np.quantile(of_b, 0.3), abs=1e-4)
    n_trained = card.provenance["training_examples"]
    assert n_trained / np.sum(label != 15) == pytest.approx(0.9, abs=0.04)

    settings = {"datasets": {"tt": {"files": "a.h5"}}, "models": ["m.onnx", "gn2"], "stored_taggers": "GN2v01"}
    results = run(tmp_path, **settings)
    assert_same_results(results, run(tmp_path, **settings, options={"chunk_size": 1000}))
    assert results.datasets["tt"].evaluations["flavour"]["m/db_by_pt"].sum(flow=True).value == np.sum(label != 15)
    summary = json.loads((tmp_path / "out/summary.json").read_text())["tagging"]["tt"]
    assert summary["gn2"]["working_points"]["70"]["light"]["value"] < 0.01
    assert summary["gn2"]["vertices"]["inclusive"]["efficiency"]["value"] > 0.75
    db, soft = np.log(stored[:, 0] / (0.2 * stored[:, 1] + 0.8 * stored[:, 2])), columns["pt"] < 250e3
    exact = 1 / np.mean(db[soft & (label == 0)] > np.quantile(db[soft & (label == 5)], 0.3))
    assert summary["GN2v01"]["rejection"]["pT < 250 GeV"]["70"]["light"]["value"] == pytest.approx(exact, rel=0.03)
