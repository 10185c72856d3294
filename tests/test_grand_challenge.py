"""processors/grand_challenge.py against a plain coffea processor."""

import json
import runpy

import awkward as ak
import numpy as np
from coffea import processor
from coffea.nanoevents import NanoAODSchema
from helpers import ROOT, branches, write

EXAMPLE = ROOT / "processors/grand_challenge.py"
PLAIN = runpy.run_path(str(ROOT / "benchmarks/speed/plain_challenge.py"))


def like_open_data(path, start, stop):
    """Packaged events with the challenge's further branches, signed weights, and values that lie on its cuts."""
    columns, rng = branches(start=start, stop=stop), np.random.default_rng(start)

    def drawn(collection, choices):
        counts = ak.num(columns[f"{collection}_pt"])
        return ak.unflatten(rng.choice(choices, ak.sum(counts)), counts)

    is_b = columns.pop("Jet_btagDeepFlavB") > 0.5
    columns["Jet_btagCSVV2"] = drawn("Jet", np.arange(1, 11, dtype=np.float32) / 20) + is_b * np.float32(0.45)
    columns["Jet_pt"] = np.floor(columns["Jet_pt"])
    columns["Jet_qgl"] = drawn("Jet", rng.random(99, np.float32))
    columns["Jet_jetId"] = drawn("Jet", np.int32([2, 4, *[6] * 18]))
    columns["Electron_cutBased"] = drawn("Electron", np.int32([3, *[4] * 9]))
    columns["Muon_tightId"] = drawn("Muon", [False, *[True] * 9])
    columns["Muon_pfRelIso04_all"] = drawn("Muon", np.float32([0.2, *[0.1] * 9]))
    columns |= {f"{name}_sip3d": drawn(name, np.float32([4, *[1] * 19])) for name in ("Electron", "Muon")}
    return write(path, columns | {"genWeight": rng.choice([-50.0, 50, 50, 50], stop - start)})


def test_its_histograms_are_those_of_plain_coffea(data, tmp_path):
    samples = {
        ("ttbar", "nominal"): (like_open_data(tmp_path / "a.root", 0, 1200), 1200),
        ("ttbar", "scaledown"): (like_open_data(tmp_path / "b.root", 1200, 1700), 500),
        ("wjets", "nominal"): (like_open_data(tmp_path / "c.root", 1700, 2200), 500),
        ("single_top_t_chan", "nominal"): (str(data / "cms/nanoAOD_2015_CMS_Open_Data_ttbar.root"), 200),
    }
    inputs, fileset = {}, {}
    for (process, variation), (path, n) in samples.items():
        inputs.setdefault(process, {})[variation] = {"nevts_total": n, "files": [{"path": path, "nevts": n}]}
        metadata = {"process": process, "variation": variation, "nevts": n}
        fileset[f"{process}__{variation}".removesuffix("__nominal")] = {"files": [path], "metadata": metadata}
    (tmp_path / "inputs.json").write_text(json.dumps(inputs))
    corrections, model = data / "corrections/agc_corrections.json", data / "models/agc_assignment_xgboost.json"

    run = runpy.run_path(str(EXAMPLE))["run"]
    results = run(tmp_path / "inputs.json", corrections, model, model, tmp_path / "out", workers=1, plots=False)
    runner = processor.Runner(processor.IterativeExecutor(status=False), schema=NanoAODSchema, metadata_cache={})
    expected = runner(fileset, PLAIN["Challenge"](corrections, model), treename="Events")

    assert len(expected) == 3 * (12 + 1 + 14 + 12)
    assert all(h.sum(flow=True).value > 0 for (dataset, *_), h in expected.items() if dataset != "single_top_t_chan")
    assert list(PLAIN["differences"](results, expected)) == []
    assert results.datasets["ttbar__scaledown"].alternative.variation == "scale_down"

    def near_the_top_mass(name):
        return results.datasets["ttbar"].histograms[name]["4j2b", "nominal", 130j:210j:sum].value

    assert near_the_top_mass("cpt_top_mass") > near_the_top_mass("trijet_mass")
    assert len(EXAMPLE.read_text().splitlines()) < 100
