import json
import pickle
import subprocess
import sys
from dataclasses import replace

import awkward as ak
import numpy as np
import onnx
import onnxruntime
import pytest
from coffea.nanoevents.methods import vector
from helpers import ROOT, SAMPLE, branches, nanoevents, without_truth, write
from hypothesis import given
from hypothesis import strategies as st

import hepreco
from hepreco.model import SHIPPED
from hepreco.systems.tops.card import DETAILS

seeds = st.integers(0, 2**31)


def random_event(seed, n_jets, n_muons=1):
    rng = np.random.default_rng(seed)

    def particles(n, mass):
        return {
            "pt": 25 + rng.exponential(50, n),
            "y": rng.uniform(-2, 2, n),
            "phi": rng.uniform(-np.pi, np.pi, n),
            "mass": mass,
        }

    return {
        "jets": particles(n_jets, rng.uniform(2, 20, n_jets)) | {"btag": rng.random(n_jets) < 0.3},
        "muons": particles(n_muons, np.zeros(n_muons)),
        "met": (rng.choice([0, 60.0]), rng.uniform(-3, 3)),
    }


def predict(model, event, rotation=0.0, boost=0.0, order=slice(None)):
    def collection(c):
        eta = np.arcsinh(np.hypot(c["pt"], c["mass"]) * np.sinh(c["y"] + boost) / c["pt"])
        fields = {name: values for name, values in c.items() if name != "y"} | {"eta": eta, "phi": c["phi"] + rotation}
        return ak.unflatten(ak.zip(fields), [len(eta)])

    # A MET of zero has no direction to rotate.
    met = ak.zip({"pt": [event["met"][0]], "phi": [event["met"][1] + rotation * bool(event["met"][0])]})
    return model.predict(
        hepreco.Objects(jets=collection(event["jets"])[:, order], muons=collection(event["muons"]), met=met)
    )[0]


def assert_moved(tops, original, rotation=0.0, boost=0.0):
    assert len(tops) == 2
    moved = np.asarray(original.pt) * np.exp(1j * (np.asarray(original.phi) + rotation))
    # Random events can lie on the edge between two answers, where rounding moves a top by a little of its error.
    assert np.all(abs(np.asarray(tops.pt) * np.exp(1j * np.asarray(tops.phi)) - moved) < 0.02 * original.pt_error)
    assert np.all(abs(tops.rapidity - original.rapidity - boost) < 0.02 * original.rapidity_error)
    for field in ("mass", *DETAILS):
        np.testing.assert_allclose(tops[field], original[field], atol=1e-2, rtol=1e-2)


@pytest.fixture(scope="module", params=["cpt", "cpt-ttH"])
def model(request):
    """One of each kind of network."""
    return hepreco.Model.load(request.param)


def test_a_boost_moves_nearly_all_tops_by_rounding_alone(model, events):
    def boosted(given):
        mass = np.maximum(given.mass, 0) if "mass" in given.fields else 0 * given.pt
        stretch = np.hypot(given.pt, mass) / given.pt
        eta = np.arcsinh(stretch * np.sinh(np.arcsinh(np.sinh(given.eta) / stretch) + 1.5))
        return ak.with_field(given, eta, "eta")

    objects = hepreco.Selection()(events[:1000])
    names = ("jets", "electrons", "muons", "photons", "extra_jets")
    still = model.predict(objects)
    moved = model.predict(replace(objects, **{name: boosted(getattr(objects, name)) for name in names}))
    assert np.quantile(ak.flatten(abs(moved.rapidity - still.rapidity - 1.5)), 0.99) < 0.005
    assert np.quantile(ak.flatten(abs(moved.pt - still.pt)), 0.99) < 0.005


@given(seeds, st.integers(1, 12))
def test_the_order_of_objects_changes_nothing(model, seed, n):
    event = random_event(seed, n)
    assert_moved(predict(model, event, order=np.random.default_rng(seed).permutation(n)), predict(model, event))


@given(seeds, st.integers(1, 12), st.floats(-4, 4), st.floats(-2, 2))
def test_tops_move_with_rotations_and_boosts(model, seed, n, rotation, boost):
    event = random_event(seed, n)
    assert_moved(predict(model, event, rotation, boost), predict(model, event), rotation, boost)


@pytest.mark.parametrize(("n_jets", "n_muons", "n_tops"), [(0, 0, 0), (1, 0, 2), (0, 1, 2), (100, 0, 2), (255, 1, 2)])
def test_multiplicities(model, n_jets, n_muons, n_tops):
    tops = predict(model, random_event(1, n_jets, n_muons))
    assert len(tops) == n_tops
    assert all(
        np.isfinite(np.asarray(tops[field])).all() for field in tops.fields if field in ("pt", "eta", "phi", *DETAILS)
    )


def test_past_the_limit_is_refused(cpt):
    with pytest.raises(hepreco.HeprecoError, match="257 selected objects"):
        predict(cpt, random_event(1, 256))


def test_no_events(cpt, events):
    assert len(cpt(events[:0])) == 0
    assert cpt(events[:0]).type.content == cpt(events[:1]).type.content


def test_batches_give_to_the_bit_what_single_events_give(cpt, events):
    together = cpt(events)
    assert [cpt(events[i : i + 1])[0].tolist() for i in range(40)] == together[:40].tolist()
    assert cpt(events[777:1500]).tolist() == together[777:1500].tolist()


def test_truth_is_not_used(cpt, events, tmp_path):
    stripped = without_truth(branches())
    del stripped["Jet_hadronFlavour"]
    assert cpt(nanoevents(write(tmp_path / "a.root", stripped))).tolist() == cpt(events).tolist()


def test_own_objects_and_vector_methods(cpt, events):
    objects = hepreco.Selection()(events)
    plain = ak.without_field(objects.jets, "btag")
    own = replace(objects, jets=plain, met=events.MET, passed=None)
    tops = cpt.predict(own)
    assert tops.tolist() == cpt(events).tolist()
    pairs = tops[ak.num(tops) == 2]
    assert ak.all((pairs[:, 0] + pairs[:, 1]).mass > 340)
    assert ak.all(ak.num(tops.metric_table(events.Jet), axis=2) == ak.num(events.Jet))
    assert isinstance(tops, vector.PtEtaPhiMLorentzVectorArray)


def test_missing_objects_in_an_analysts_collections_count_as_absent(cpt, events):
    objects = hepreco.Selection()(events)
    padded = hepreco.Objects(
        jets=ak.pad_none(objects.jets, 9), muons=ak.mask(objects.muons, ak.num(objects.muons) > 0), met=events.MET
    )
    assert (
        cpt.predict(padded).tolist()
        == cpt.predict(hepreco.Objects(jets=objects.jets, muons=objects.muons, met=events.MET)).tolist()
    )


def test_an_event_with_nan_has_no_tops_and_spoils_no_other(cpt, events):
    objects = hepreco.Selection()(events[:50])
    met = ak.zip({"pt": np.where(np.arange(50) == 3, np.nan, events.MET.pt[:50]), "phi": events.MET.phi[:50]})
    found, clean = (cpt.predict(hepreco.Objects(jets=objects.jets, met=m)).tolist() for m in (met, objects.met))
    assert found == [[] if index == 3 else tops for index, tops in enumerate(clean)]


def test_pickles_and_uses_one_thread(cpt, events):
    copy = pickle.loads(pickle.dumps(cpt))
    assert copy(events[:20]).tolist() == cpt(events[:20]).tolist()
    assert copy._session().get_session_options().intra_op_num_threads == 1


def test_the_example_processor_runs():
    done = subprocess.run(
        [sys.executable, ROOT / "processors/own_selection.py", SAMPLE], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "Top pair mass" in done.stdout


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format_version": 99}, "format version 99"), ({"feature_version": 99}, "upgrade"), ({"task": "new"}, "upgrade")],
)
def test_a_newer_model_is_refused(tmp_path, change, message):
    proto = onnx.load(SHIPPED / "cpt.onnx")
    proto.metadata_props[0].value = json.dumps(json.loads(proto.metadata_props[0].value) | change)
    onnx.save(proto, tmp_path / "new.onnx")
    with pytest.raises(hepreco.HeprecoError, match=f"new.onnx.*{message}"):
        hepreco.Model.load(tmp_path / "new.onnx")


@pytest.mark.parametrize(
    ("files", "limits"),
    [(["cms/nano_tt_v12", "cms/nano_tt_v15"], (20, 21, 17)), (["particle_level/ttH"], (15, 20, 11))],
)
def test_resolution_of_the_shipped_model(data, tmp_path, files, limits):
    hepreco.run([data / f"{name}.root" for name in files], tmp_path, plots=False)
    found = json.loads((tmp_path / "summary.json").read_text())["resolution"]["simulation"]["cpt"]["all"]["resolution"]
    for quantity, limit in zip(("pt", "rapidity", "phi"), limits, strict=True):
        assert 100 * found[quantity]["value"] <= limit


def test_a_gpu_that_is_not_there_is_an_error():
    if "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        pytest.skip("this onnxruntime has CUDA")
    with pytest.raises(hepreco.HeprecoError, match="install onnxruntime-gpu"):
        hepreco.Model.load("cpt", device="cuda")
