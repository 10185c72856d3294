"""Normalisation, collision data and systematics."""

import csv
import json
import shutil

import awkward as ak
import numpy as np
import pytest
import uproot
from helpers import (
    OTHER_SAMPLE,
    ROOT,
    SAMPLE,
    assert_same_results,
    branches,
    damaged,
    run,
    without_truth,
    write,
    yield_of,
)
from hypothesis import given
from hypothesis import strategies as st

import hepreco
from hepreco.report import canvas, data_mc
from hepreco.report.stack import stack_of

ANY_EVENT = {"min_btags": 0, "min_jets": 0}
TT = {"files": str(SAMPLE), "cross_section": 800}


def test_dimuon_against_drell_yan_by_hand(data, tmp_path):
    golden = next((data / "cms").glob("Cert_*"))
    # The 40 events are all certified, so a second list shows that the mask acts.
    for certified in (json.loads(golden.read_text()), {"315267": [[1, 1]]}):
        (tmp_path / "golden.json").write_text(json.dumps(certified))
        results = run(
            tmp_path,
            luminosity=59830,
            golden_json="golden.json",
            triggers=["HLT_IsoMu24", "HLT_Mu17_TrkIsoVVL_Mu8_TrkIsoVVL_DZ_Mass3p8"],
            met_filters="Flag_goodVertices",
            selection=ANY_EVENT,
            regions={"muon": "count(muons) >= 1"},
            datasets={
                "data": {"files": str(data / "cms/nano_dimuon.root")},
                "dy": {"files": str(data / "cms/nano_dy.root"), "cross_section": 6077, "sum_of_weights": "events"},
            },
        )

        def passing(name):
            e = uproot.open(data / f"cms/{name}.root")["Events"].arrays(
                filter_name=["Muon_*", "HLT_*Mu[12][47]*", "Flag_g*", "genW*", "run", "lumi*"]
            )
            good = (e.Muon_pt >= 10) & (abs(e.Muon_eta) <= 2.5) & (e.Muon_pfRelIso04_all < 0.25)
            good = good & e.Muon_isPFcand & (e.Muon_isGlobal | e.Muon_isTracker)
            fired = e.HLT_IsoMu24 | e.HLT_Mu17_TrkIsoVVL_Mu8_TrkIsoVVL_DZ_Mass3p8
            return e, e[ak.any(good, axis=1) & fired & e.Flag_goodVertices]

        every, chosen = passing("nano_dy")
        assert ak.any(chosen.genWeight < 0)
        expected = 6077 * 59830 * sum(chosen.genWeight.tolist()) / sum(every.genWeight.tolist())
        assert yield_of(results, "dy", "muon") == pytest.approx(expected, rel=1e-9)
        _, chosen = passing("nano_dimuon")
        count = sum(any(a <= e.luminosityBlock <= b for a, b in certified.get(str(e.run), ())) for e in chosen)
        assert yield_of(results, "data", "muon") == count
        assert (count > 0) == (len(certified) > 1)


def test_a_golden_json_out_of_order_is_refused(tmp_path):
    (tmp_path / "golden.json").write_text('{"1": [[50, 60], [1, 9]]}')
    with pytest.raises(hepreco.HeprecoError, match=r"golden\.json.*run 1 must ascend"):
        run(tmp_path, golden_json="golden.json", datasets={"d": {"files": str(SAMPLE), "data": True}})


def test_three_formats_give_the_same(data, tmp_path):
    first, *others = (
        run(
            tmp_path,
            datasets={"dy": {"files": str(data / "cms" / name)}},
            selection=ANY_EVENT,
            models="cpt",
            options={"chunk_size": size},
        )
        for name, size in (("nano_dy.root", 40), ("nano_dy.parquet", 17), ("nano_dy_rntuple.root", 23))
    )
    assert first.datasets["dy"].counts["selected"] == 40
    for other in others:
        assert_same_results(other, first)


def test_a_skim_must_say_how_it_is_normalised(tmp_path):
    files = [
        write(tmp_path / "a.root", branches(stop=100), runs={"genEventCount_": 1000, "genEventSumw_": 900.0}),
        write(tmp_path / "none_passed.root", branches(stop=0), runs={"genEventCount": 100, "genEventSumw": 100.0}),
    ]

    def total(**method):
        dataset = {"files": files, "cross_section": 5} | method
        return yield_of(
            run(tmp_path, luminosity=10, selection=ANY_EVENT, datasets={"s": dataset}, options={"chunk_size": 30}), "s"
        )

    with pytest.raises(hepreco.HeprecoError, match=r"a\.root: a skim, with 100 of the 1000"):
        total()
    assert total(sum_of_weights="events") == pytest.approx(50)
    assert total(sum_of_weights="runs") == pytest.approx(50 * 100 / 1000)
    assert total(sum_of_weights=400) == pytest.approx(50 * 100 / 400)


def test_a_file_is_never_counted_twice(tmp_path):
    shutil.copy(SAMPLE, tmp_path / "copy.root")
    results = run(tmp_path, datasets={"tt": {"files": [str(SAMPLE), str(SAMPLE), "copy.root"]}})
    assert results.datasets["tt"].counts["events"] == 3000
    assert sum("read once" in note for note in results.notes) == 2
    with pytest.raises(hepreco.HeprecoError, match="counted twice"):
        run(tmp_path, datasets={"a": {"files": str(SAMPLE)}, "b": {"files": "copy.root"}})


def test_primary_datasets_share_no_event(tmp_path):
    columns, rng = without_truth(branches(stop=600)), np.random.default_rng(1)
    mu, e = rng.random((2, 600)) < 0.5
    columns |= {"HLT_Mu": mu, "HLT_Ele": e}
    streams = {
        name: write(tmp_path / f"{name}.root", {k: v[fired] for k, v in columns.items()})
        for name, fired in (("Mu", mu), ("Ele", e))
    }
    datasets = {name: {"files": path, "triggers": f"HLT_{name}"} for name, path in streams.items()}
    datasets["mc"] = {"files": write(tmp_path / "mc.root", columns | {"genWeight": np.ones(600)})}
    results = run(tmp_path, datasets=datasets, selection=ANY_EVENT)
    assert yield_of(results, "Mu") + yield_of(results, "Ele") == yield_of(results, "mc") == np.sum(mu | e)
    with pytest.raises(hepreco.HeprecoError, match="may share events"):
        run(tmp_path, datasets={name: {"files": path} for name, path in streams.items()})
    with pytest.raises(hepreco.HeprecoError, match="HLT_Muu is missing"):
        run(tmp_path, datasets={"Mu": {"files": streams["Mu"]}}, triggers=["HLT_Mu", "HLT_Muu"])


def test_blinded_data_reaches_no_file(tmp_path):
    regions = {"control": "count(jets) < 5", "signal": {"cut": "count(jets) >= 5", "blind": True}}
    results = run(
        tmp_path, luminosity=2, regions=regions, datasets={"tt": TT, "d": {"files": str(OTHER_SAMPLE), "data": True}}
    )
    assert yield_of(results, "d", "control") > 0 < yield_of(results, "tt", "signal")
    stored = hepreco.Results.load(tmp_path / "out").datasets["d"]
    assert all(not h["signal", :, :].values(flow=True).any() for h in (stored.yields, *stored.histograms.values()))
    with uproot.open(tmp_path / "out/templates.root") as templates:
        assert "control/met/data" in templates
        assert "signal/met/data" not in templates
    assert "blinded" in (tmp_path / "out/yields.csv").read_text()


def test_scale_factors_and_weight_variations(tmp_path, events):
    from correctionlib import schemav2 as schema

    def by_pt(low, high):
        return schema.Binning(nodetype="binning", input="pt", edges=[0, 40, 100], content=[low, high], flow="clamp")

    correction = schema.Correction(
        name="id",
        version=1,
        inputs=[schema.Variable(name="pt", type="real"), schema.Variable(name="shift", type="string")],
        output=schema.Variable(name="weight", type="real"),
        data=schema.Category(
            nodetype="category",
            input="shift",
            content=[{"key": "sf", "value": by_pt(0, 0.9)}, {"key": "up", "value": by_pt(0.5, 1.0)}],
        ),
    )
    (tmp_path / "sf.json").write_text(
        schema.CorrectionSet(schema_version=2, corrections=[correction]).model_dump_json(exclude_unset=True)
    )
    results = run(
        tmp_path,
        datasets={"tt": {"files": str(SAMPLE)}, "d": {"files": str(OTHER_SAMPLE), "data": True}},
        corrections={"sf": {"file": "sf.json", "name": "id"}},
        weights={
            "id": {"nominal": "sf(muons.pt, 'sf')", "up": "sf(muons.pt, 'up')", "down": "sf(muons[0].pt, 'sf') / 2"}
        },
        options={"workers": 2, "chunk_size": 2000},
    )
    objects = hepreco.Selection()(events)
    passed = list(
        zip(events.genWeight[objects.passed].tolist(), objects.muons.pt[objects.passed].tolist(), strict=True)
    )
    for variation, (low, high), used in (("nominal", (0, 0.9), 9), ("id_up", (0.5, 1), 9), ("id_down", (0, 0.45), 1)):
        expected = sum(w * np.prod([low if pt < 40 else high for pt in pts[:used]]) for w, pts in passed)
        assert yield_of(results, "tt", variation=variation) == pytest.approx(expected)
    assert yield_of(results, "d") == results.datasets["d"].counts["selected"]


def test_a_variation_of_zero_changes_nothing(events, cpt):
    same = hepreco.JetVariation()(events)
    for collection, field in (("Jet", "pt"), ("Jet", "mass"), ("MET", "pt"), ("MET", "phi")):
        assert same[collection][field].tolist() == events[collection][field].tolist()
    assert cpt(same).tolist() == cpt(events).tolist()


@given(st.floats(-0.5, 0.5), st.floats(0, 0.3), st.integers(0, 150))
def test_variations_keep_the_balance_and_ignore_chunking(events, scale, resolution, start):
    def sums(e):
        return np.array(
            [np.asarray(ak.sum(e.Jet.pt * f(e.Jet.phi), axis=1) + e.MET.pt * f(e.MET.phi)) for f in (np.cos, np.sin)]
        )

    variation = hepreco.JetVariation(scale=scale, resolution=resolution)
    varied = variation(events[:200])
    np.testing.assert_allclose(sums(varied), sums(events[:200]), atol=1e-3)
    assert variation(events[start:200]).Jet.pt.tolist() == varied.Jet.pt[start:].tolist()


def test_smearing_has_its_size_spares_leptons_and_crosses_the_threshold_both_ways(events):
    before, after = events.Jet, hepreco.JetVariation(resolution=0.1)(events).Jet
    objects = hepreco.Selection()(events)
    others = (objects.electrons, objects.muons, objects.photons)
    hadronic = sum(ak.sum(before.metric_table(other) <= 0.4, axis=2) for other in others) == 0
    assert ak.std((after.pt / before.pt)[hadronic]) == pytest.approx(0.1, rel=0.02)
    assert ak.all((after.pt == before.pt)[~hadronic])
    assert ak.any((before.pt < 25) & (after.pt > 25))
    assert ak.any((before.pt > 25) & (after.pt < 25))


def test_jet_variations_pass_through_the_selection_and_the_model(tmp_path, events, cpt):
    results = run(
        tmp_path, datasets={"tt": {"files": str(SAMPLE)}}, models="cpt", jet_variations={"jes": {"scale": 0.05}}
    )
    varied = hepreco.JetVariation(scale=-0.05)(events)
    passed = hepreco.Selection()(varied).passed
    pt, weight = map(ak.flatten, ak.broadcast_arrays(cpt(varied).pt[passed], events.genWeight[passed]))
    expected, _ = np.histogram(np.asarray(pt), 24, (0, 600), weights=np.asarray(weight, float))
    np.testing.assert_allclose(
        results.datasets["tt"].histograms["cpt_pt"]["selected", "jes_down", :].values(), expected
    )


def test_an_alternative_sample_is_a_variation_and_not_a_process(tmp_path):
    other = {"files": str(OTHER_SAMPLE), "alternative": {"to": "tt", "systematic": "shower"}}
    results = run(tmp_path, luminosity=1, datasets={"tt": TT, "other": other})
    stack = stack_of(results, "selected")
    assert list(stack.processes) == ["tt"]
    shift = abs(yield_of(results, "other") - yield_of(results, "tt"))
    np.testing.assert_allclose(stack.systematic_errors(), [[shift], [shift]])


def test_events_that_are_not_finite_are_counted_and_reach_no_bin(tmp_path):
    columns = branches(stop=300)
    spoilt = dict(columns)
    for event, (name, value) in enumerate(
        (
            ("genWeight", np.nan),
            ("genWeight", np.inf),
            ("MET_pt", np.nan),
            ("Jet_pt", np.inf),
            ("Jet_phi", np.nan),
            ("GenPart_pt", np.nan),
        )
    ):
        spoilt[name] = ak.values_astype(spoilt[name] + np.where(np.arange(300) == event, value, 0), np.float32)
    settings = {
        "models": "cpt",
        "jet_variations": {"jes": {"scale": 0.1}},
        "observables": {"bad": {"value": "log(met.pt - 50)", "bins": [0, 9]}},
    }
    found = run(tmp_path, datasets={"tt": {"files": write(tmp_path / "a.root", spoilt)}}, **settings)
    clean = run(
        tmp_path,
        datasets={"tt": {"files": write(tmp_path / "b.root", {k: v[6:] for k, v in columns.items()})}},
        **settings,
    )
    assert found.datasets["tt"].counts["not_finite"] == 6
    assert any("6 events with NaN" in note for note in found.notes)
    assert any("values of bad" in note for note in found.notes)
    assert np.isfinite(found.datasets["tt"].sum_of_weights)
    for kind in ("histograms", "evaluations"):
        assert getattr(found.datasets["tt"], kind) == getattr(clean.datasets["tt"], kind)


def test_skipping_lists_each_loss_and_keeps_simulation_normalised(tmp_path):
    damaged(tmp_path / "mc.root")
    datasets = {
        "tt": {"files": ["mc.root", "gone.root"], "cross_section": 8, "sum_of_weights": "events"},
        "d": {"files": [str(OTHER_SAMPLE), "lost.root"], "data": True},
    }
    settings = {"luminosity": 10, "selection": ANY_EVENT, "datasets": datasets, "options": {"chunk_size": 1000}}
    with pytest.raises(hepreco.HeprecoError, match=r"gone\.root: no such file"):
        run(tmp_path, **settings)
    results = run(tmp_path, skip_bad_files=True, **settings)
    lost = [(loss.path.rpartition("/")[2], loss.start, loss.stop) for loss in results.datasets["tt"].lost]
    assert lost == [("gone.root", None, None), ("mc.root", 1000, 2000)]
    assert yield_of(results, "tt") == pytest.approx(80)
    with canvas.styled(results.style):
        assert "Data lost from 1 file" in data_mc.draw(results, "selected", "met").axes[0].texts[0].get_text()
    with pytest.raises(hepreco.HeprecoError, match="no file of 'x' can be read"):
        run(tmp_path, skip_bad_files=True, datasets={"tt": {"files": str(SAMPLE)}, "x": {"files": "gone.root"}})


def test_negative_and_empty_bins_are_drawn(tmp_path):
    columns = branches(stop=400)
    columns["genWeight"] = np.where(columns["MET_pt"] > 100, 0, np.where(columns["MET_pt"] > 70, -1.0, 1.0))
    datasets = {
        "tt": {"files": write(tmp_path / "a.root", columns), "cross_section": 800, "sum_of_weights": "events"},
        "d": {"files": str(OTHER_SAMPLE), "data": True},
    }
    results = run(tmp_path, luminosity=1.8, datasets=datasets)
    stack = stack_of(results, "selected", "met")
    with canvas.styled(results.style):
        main, ratio = data_mc.draw(results, "selected", "met").axes
    assert main.get_ylim()[0] < stack.total().values().min() < 0
    (arrows,) = (line for line in ratio.lines if line.get_marker() == "^")
    unexplained = stack.data.axes[0].centers[(stack.data.values() > 0) & (stack.total().values() <= 0)]
    assert len(unexplained) > 5
    assert set(unexplained) <= set(arrows.get_xdata())
    assert stack.data.values().sum() == results.datasets["d"].counts["selected"]


def test_names_stay_text(tmp_path):
    names = ["<script>a</script>", "../x/$y$", "_t_t", "=1+1", "é 100%"]
    datasets = {
        name: {"files": write(tmp_path / f"{i}.root", branches(start=9 * i, stop=9 * i + 9))}
        for i, name in enumerate(names)
    }
    only_met = dict.fromkeys(["n_jets", "n_btags", "jet_pt", "jet_eta", "lepton_pt", "lepton_eta"])
    results = run(
        tmp_path,
        datasets=datasets,
        regions={"../$r": "True"},
        observables=only_met,
        friend_trees=True,
        options={"plots": True},
    )
    out = tmp_path / "out"
    assert names[0] not in (out / "report.html").read_text()
    assert len(list(out.glob("*_met.png"))) == 1
    assert len(list(out.glob("friends/*/*.root"))) == 5
    assert [row[0] for row in csv.reader((out / "yields.csv").read_text().splitlines())][1:6] == [
        *names[:3],
        "'=1+1",
        names[4],
    ]
    assert r"../x/\$y\$ & " in (out / "yields.tex").read_text()
    with uproot.open(out / "templates.root") as templates:
        assert len(templates.keys(filter_classname="TH1D")) == 5
    with canvas.styled(results.style):
        legend = [text.get_text() for text in data_mc.draw(results, "../$r", "met").axes[0].get_legend().texts]
    assert legend[:5] == [name.replace("$", r"\$") for name in names]


def test_friend_trees_are_aligned(tmp_path, events, cpt):
    run(
        tmp_path, datasets={"tt": {"files": str(SAMPLE)}}, models="cpt", friend_trees=True, options={"chunk_size": 1300}
    )
    with uproot.open(tmp_path / "out/friends/tt/tt.root") as file:
        assert file["Friends"].classname == "TTree"
        friend = file["Friends"].arrays()
    assert friend.event.tolist() == events.event.tolist()
    assert friend.selected.tolist() == hepreco.Selection()(events).passed.tolist()
    assert friend.cpt_pt.tolist() == ak.values_astype(cpt(events).pt, np.float32).tolist()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # pyhf's, from jsonschema
def test_cabinetry_recovers_an_injected_signal(tmp_path):
    import cabinetry

    def part(name, columns, keep):
        chosen = {key: column[keep] for key, column in columns.items()}
        return write(tmp_path / f"{name}.root", chosen, runs={"genEventCount": keep.sum()})

    # Events with a muon stand for a signal, which the independent pseudo-data has twice as much of as the model.
    simulation = branches()
    muon = np.asarray(ak.num(simulation["Muon_pt"]) > 0)
    datasets = {
        "signal": {"files": part("signal", simulation, muon), "cross_section": float(muon.mean()) / 2},
        "background": {"files": part("background", simulation, ~muon), "cross_section": 1 - float(muon.mean())},
        "observed": {"files": str(OTHER_SAMPLE), "data": True},
    }
    observable = {"value": "count(muons)", "bins": [-0.5, 0.5, 1.5]}
    run(
        tmp_path,
        luminosity=1500,
        datasets=datasets,
        observables={"n_muons": observable},
        jet_variations={"jes": {"scale": 0.02}},
    )
    config = cabinetry.configuration.load(ROOT / "processors/cabinetry.yaml")
    config["General"] |= {
        "HistogramFolder": str(tmp_path / "fit"),
        "InputPath": f"{tmp_path}/{config['General']['InputPath']}",
    }
    cabinetry.templates.collect(config)
    fit = cabinetry.fit.fit(
        *cabinetry.model_utils.model_and_data(cabinetry.workspace.build(config, with_validation=True))
    )
    strength, error = (values[fit.labels.index("mu")] for values in (fit.bestfit, fit.uncertainty))
    assert abs(strength - 2) < error < 0.3


def test_the_lepton_jets_example(tmp_path):
    shutil.copy(ROOT / "processors/ttbar_lepton_jets.yaml", tmp_path)
    analysis = hepreco.load_analysis(tmp_path / "ttbar_lepton_jets.yaml")
    for index, (name, dataset) in enumerate(analysis.datasets.items()):
        columns = branches(start=500 * index, stop=500 * index + 500)
        columns |= dict.fromkeys(analysis.met_filters, np.ones(500, bool)) | {
            "PSWeight": ak.from_regular(np.full((500, 4), 1.1))
        }
        columns |= {
            "HLT_IsoMu24": ak.num(columns["Muon_pt"]) > 0,
            "HLT_Ele32_WPTight_Gsf": ak.num(columns["Electron_pt"]) > 0,
        }
        write(
            tmp_path / f"samples/{name}/a.root",
            without_truth(columns) if dataset.data else columns,
            {"genEventCount": 500},
        )
    (tmp_path / "samples/golden.json").write_text('{"1": [[1, 999]]}')
    results = hepreco.run(analysis, tmp_path / "out", workers=1, plots=False)
    assert yield_of(results, "SingleMuon", "one_b") > 0
    assert yield_of(results, "TTTo2L2Nu", "two_b", "isr_up") == pytest.approx(
        1.1 * yield_of(results, "TTTo2L2Nu", "two_b")
    )
    assert "isr_up" not in list(results.datasets["WJetsToLNu"].yields.axes["variation"])
