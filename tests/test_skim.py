"""Skims, and reading them back."""

import awkward as ak
import numpy as np
import pytest
import uproot
from helpers import OTHER_SAMPLE, branches, refused, run, without_truth, write, yield_of

import hepreco


def test_a_skim_read_back_gives_the_same_histograms_and_normalisation(tmp_path, cpt):
    rng, columns = np.random.default_rng(3), branches(stop=900)
    columns |= {
        "genWeight": rng.choice([2.0, -1.0], 900, p=[0.9, 0.1]),
        "PSWeight": ak.from_regular(rng.uniform(0.5, 2, (900, 2))),
    }
    files = [
        write(
            tmp_path / f"{k}/tt.root",
            {n: c[450 * k : 450 * k + 450] for n, c in columns.items()},
            {"genEventCount": 450},
        )
        for k in (0, 1)
    ]
    datasets = {
        "tt": {"files": files, "cross_section": 800},
        "d": {"files": write(tmp_path / "d.root", without_truth(branches(OTHER_SAMPLE, stop=300)))},
    }
    settings = {
        "luminosity": 2,
        "models": "cpt",
        "regions": {"one lepton": "count(leptons) == 1 and count(jets) >= 4"},
        "weights": {"isr": {"up": "PSWeight[0]", "down": "PSWeight[1]", "shape_only": True}, "sf": {"nominal": "0.9"}},
        "jet_variations": {"jes": {"scale": 0.1}, "jer": {"resolution": 0.1}},
    }
    skim = {"branches": "GenJet_p*", "columns": {"ht": "sum(jets.pt)", "top_pt": "cpt.pt"}}
    first = run(tmp_path, datasets=datasets, skim=skim, options={"chunk_size": 200}, **settings)

    skimmed = sorted((tmp_path / "out/skim/tt").iterdir())
    ntuple = uproot.concatenate(dict.fromkeys(skimmed, "Events"))
    region = next(name for name in ntuple.fields if name.startswith("in_one_lepton"))
    assert len(skimmed) == 2
    assert ak.sum(ntuple[region]) < len(ntuple) < 300
    assert {"GenJet_pt", "GenJet_phi"} <= set(ntuple.fields)
    for variation, inside in (("nominal", region), ("isr_up", region), ("jes_up", f"{region}_jes_up")):
        assert ak.sum(ntuple[f"weight_{variation}"][ntuple[inside]]) == pytest.approx(
            yield_of(first, "tt", "one lepton", variation)
        )
    events = hepreco.read(skimmed[0])
    inside = ntuple[f"{region}_jes_up"][: len(events)]
    expected = cpt(hepreco.JetVariation(scale=0.1)(events)).pt
    assert ntuple.top_pt_jes_up[: len(events)][inside].tolist() == expected[inside].tolist()

    (again := tmp_path / "again").mkdir()
    datasets = {name: dataset | {"files": str(tmp_path / f"out/skim/{name}")} for name, dataset in datasets.items()}
    second = run(again, datasets=datasets, **settings)
    for name, dataset in first.datasets.items():
        assert second.datasets[name].scale == pytest.approx(dataset.scale)
        for key, histogram in dataset.histograms.items():
            np.testing.assert_allclose(
                second.datasets[name].histograms[key].values(flow=True), histogram.values(flow=True), atol=1e-9
            )
    response = {"x": {"value": "met.pt", "bins": [0, 99], "truth": "GenMET_pt"}}
    refused(again, "a skim lacks the events", datasets=datasets, luminosity=2, observables=response)
