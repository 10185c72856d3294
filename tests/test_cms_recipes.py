"""CMS's own recipes, on real NanoAOD: years, working points, jet identification, MET, and jet corrections."""

import awkward as ak
import correctionlib
import numpy as np
import pytest
from helpers import SAMPLE, branches, refused, run, write, yield_of

import hepreco
from hepreco.physics import cms
from hepreco.physics.arrays import flat
from hepreco.physics.collections import with_jet_fields
from hepreco.physics.jet_corrections import JetCalibration, JetCorrections

TAG, RESOLUTION_TAG = "Summer22_22Sep2023_V3_MC", "Summer22_22Sep2023_JRV1_MC"


@pytest.fixture(scope="module")
def v12(data):
    return hepreco.read(data / "cms/nano_tt_v12.root")


@pytest.fixture(scope="module")
def jerc(data):
    return data / "corrections/jet_jerc_Summer22_V3.json.gz"


def transverse(pt, phi):
    summed = pt.ndim == 2
    x, y = (np.asarray(ak.sum(pt * f(phi), axis=1) if summed else pt * f(phi), float) for f in (np.cos, np.sin))
    return x + 1j * y


@pytest.mark.parametrize(
    ("name", "field", "threshold", "met"),
    [
        ("nanoAOD_2015_CMS_Open_Data_ttbar", "btagCSVV2", 0.8, "MET"),
        ("pfnano", "btagDeepFlavB", 0.304, "MET"),
        ("nano_dimuon", "btagDeepFlavB", 0.2783, "MET"),
        ("nano_tt_v12", "btagDeepFlavB", 0.3086, "PuppiMET"),
        ("nano_tt_v15", "btagUParTAK4B", 0.1272, "PuppiMET"),
    ],
)
def test_each_year_gets_its_working_point_and_its_met(data, tmp_path, name, field, threshold, met):
    path = data / f"cms/{name}.root"
    results = run(tmp_path, datasets={"x": {"files": str(path)}})
    chosen = results.provenance["analysis"]["selection"]
    assert (chosen["btag"], chosen["btag_threshold"], chosen["met"]) == (field, threshold, met)
    events = hepreco.read(path)
    objects = hepreco.Selection()(events)
    assert ak.all(objects.jets.btag == (objects.jets[field] >= threshold))
    assert ak.all(objects.met.pt == events[met].pt)
    assert results.datasets["x"].counts["selected"] == ak.sum(objects.passed)


def test_files_that_are_compared_get_the_same_choices_or_the_run_asks(data, tmp_path):
    def beside_dy(name):
        return {"dy": {"files": str(data / "cms/nano_dy.root")}, "x": {"files": str(data / f"cms/{name}.root")}}

    refused(tmp_path, "btagCSVV2.*selection.btag", datasets=beside_dy("nanoAOD_2015_CMS_Open_Data_ttbar"))
    refused(tmp_path, "PuppiMET.*selection.met", datasets=beside_dy("nano_tt_v12"))
    refused(
        tmp_path, "is of 2017, but the year is given as 2018", datasets=beside_dy("pfnano"), selection={"year": 2018}
    )


def test_a_cut_on_btags_needs_the_year_of_a_file_without_a_date(tmp_path):
    columns = branches(stop=200)
    datasets = {"x": {"files": write(tmp_path / "a.root", columns | {"Jet_rawFactor": 0 * columns["Jet_pt"]})}}
    settings = {"datasets": datasets, "regions": {"r": "count(bjets) >= 1"}}
    refused(tmp_path, "set selection.year", **settings)
    assert (
        run(tmp_path, selection={"year": 2017}, **settings).provenance["analysis"]["selection"]["btag_threshold"]
        == 0.304
    )


def test_the_identification_of_v12_is_mended(v12):
    # No jet in this small file fails the fix, so the fractions are raised until some do.
    v12 = with_jet_fields(v12, **{name: flat(v12.Jet[name]) + 0.3 for name in ("neEmEF", "neHEF", "muEF")})
    jets, eta = v12.Jet, abs(v12.Jet.eta)
    tight = (jets.jetId & 2 > 0) & ((eta <= 2.7) | ak.where(eta <= 3, jets.neHEF < 0.99, jets.neEmEF < 0.4))
    vetoed = tight & ((eta > 2.7) | ((jets.muEF < 0.8) & (jets.chEmEF < 0.8)))
    assert ak.any(tight != (jets.jetId & 2 > 0))
    assert ak.any(vetoed != tight)
    for bits, expected in ((2, tight), (6, vetoed)):
        cuts = {"min_pt": 0, "max_eta": 9, "id_bits": bits}
        objects = hepreco.Selection(jets=cuts, muons={"min_pt": 1e6}, electrons={"min_pt": 1e6})(v12)
        assert objects.jets.pt.tolist() == jets.pt[expected].tolist()


@pytest.mark.parametrize(("year", "bits"), [("2016preVFP", [2, 6, 6]), ("2018", [2, 2, 6]), ("2024", [2, 2, 6])])
def test_the_lepton_veto_ends_with_the_years_tracker(year, bits):
    muon_like = {"chMultiplicity": 5, "neMultiplicity": 5, "chHEF": 0.05, "muEF": 0.85}
    jets = {name: np.full(3, muon_like.get(name, 0.03)) for name in cms.JET_ID_FIELDS if name != "jetId"}
    assert cms.jet_id(jets | {"eta": np.array([2.3, -2.5, 2.8])}, year).tolist() == bits


def test_a_jet_variation_moves_met_as_a_type_1_correction_does(v12):
    jets, varied = v12.Jet, hepreco.JetVariation(scale=0.05)(v12)
    without_muons = jets.pt * (1 - jets.muonSubtrFactor)
    enters = (without_muons > 15) & (jets.chEmEF + jets.neEmEF < 0.9)
    shift = transverse(varied.PuppiMET.pt, varied.PuppiMET.phi) - transverse(v12.PuppiMET.pt, v12.PuppiMET.phi)
    np.testing.assert_allclose(shift, -transverse(0.05 * without_muons * enters, jets.phi), atol=1e-3)
    assert ak.all(varied.MET.pt == v12.MET.pt)


def test_what_a_variation_leaves_alone_does_not_pass_as_varied(data, tmp_path):
    settings = {
        "datasets": {"tt": {"files": str(data / "cms/nano_tt_v12.root")}},
        "jet_variations": {"jes": {"scale": 0.1}},
    }
    for cut, name in (("count(FatJet) > 0", "FatJet"), ("MET_pt > 50", "MET"), ("PuppiMET_sumEt > 500", "PuppiMET")):
        refused(tmp_path, f"'unvaried: {name}'", regions={"r": cut}, **settings)
    with pytest.raises(hepreco.HeprecoError, match="a function reads FatJet"):
        analysis = hepreco.Analysis(regions={"r": lambda e: ak.num(e.events.FatJet) > 0}, models="none", **settings)
        hepreco.run(analysis, tmp_path / "out", workers=1)
    results = run(
        tmp_path, regions={"fat": "count(FatJet) > 0", "met": "PuppiMET_pt > 50"}, unvaried="FatJet", **settings
    )
    assert yield_of(results, "tt", "fat", "jes_up") == yield_of(results, "tt", "fat")
    assert yield_of(results, "tt", "met", "jes_up") != yield_of(results, "tt", "met")


SOURCES = ("Total", "Regrouped_Absolute", "Regrouped_FlavorQCD")


def by_hand(jerc, events, source=None, sign=0):
    """Corrected pT of the jets, and PuppiMET, straight from correctionlib."""
    corrections = correctionlib.CorrectionSet.from_file(str(jerc))
    jets, soft = events.Jet, events.CorrT1METJet
    met, final = transverse(events.RawPuppiMET.pt, events.RawPuppiMET.phi), []
    for each, raw, em in ((jets, jets.pt * (1 - jets.rawFactor), jets.chEmEF + jets.neEmEF), (soft, soft.rawPt, 0)):
        inputs = ak.broadcast_arrays(each.area, each.eta, raw, events.Rho.fixedGridRhoFastjetAll)
        factor = corrections.compound[f"{TAG}_L1L2L3Res_AK4PFPuppi"].evaluate(
            *(np.asarray(ak.flatten(a), float) for a in inputs)
        )
        pt = raw * ak.unflatten(factor, ak.num(raw))
        enters = (pt * (1 - each.muonSubtrFactor) > 15) & (em < 0.9)
        if source:
            pt = pt * (1 + sign * corrections[f"{TAG}_{source}_AK4PFPuppi"].evaluate(each.eta, pt))
        met = met - transverse((pt - raw) * (1 - each.muonSubtrFactor) * enters, each.phi)
        final.append(pt)
    return final[0], met


def test_corrected_jets_and_met_equal_correctionlibs(data, tmp_path, v12, jerc):
    settings = {"file": str(jerc), "simulation": TAG, "uncertainties": list(SOURCES)}
    calibrated = JetCalibration(JetCorrections(**settings), "tt", is_data=False)(v12, hepreco.Selection())
    regions = {"met": "met.pt > 60", "jets": "count(Jet_pt > 40) >= 4"}
    results = run(
        tmp_path,
        datasets={"tt": {"files": str(data / "cms/nano_tt_v12.root")}},
        jet_corrections=settings,
        regions=regions,
    )
    for source, way, sign in [
        (None, "", 0),
        *((s, way, sign) for s in SOURCES for way, sign in (("up", 1), ("down", -1))),
    ]:
        found = calibrated.varied(f"jes_{source}", way) if source else calibrated.nominal()
        pt, met = by_hand(jerc, v12, source, sign)
        np.testing.assert_allclose(ak.flatten(found.Jet.pt), ak.flatten(pt), rtol=1e-5)
        np.testing.assert_allclose(transverse(found.PuppiMET.pt, found.PuppiMET.phi), met, atol=1e-3)
        for region, passes in (("met", abs(met) > 60), ("jets", ak.sum(pt > 40, axis=1) >= 4)):
            expected = np.asarray(v12.genWeight, float)[np.asarray(passes)].sum()
            assert yield_of(results, "tt", region, f"jes_{source}_{way}" if source else "nominal") == pytest.approx(
                expected
            )


@pytest.mark.parametrize("matched", [True, False])
def test_smearing_widens_the_resolution_by_its_scale_factor(jerc, matched):
    corrections = correctionlib.CorrectionSet.from_file(str(jerc))
    n, eta, rho, true_pt = 40_000, 2.0, 20.0, 200.0
    resolution = corrections[f"{RESOLUTION_TAG}_PtResolution_AK4PFPuppi"].evaluate(eta, true_pt, rho)
    factor = corrections.compound[f"{TAG}_L1L2L3Res_AK4PFPuppi"].evaluate(0.5, eta, true_pt, rho)
    rng, one = np.random.default_rng(2), ak.from_regular(np.ones((n, 1)))
    raw = one * true_pt / factor * (1 + resolution * rng.normal(size=n))
    empty = dict.fromkeys(("mass", "rawFactor", "muonSubtrFactor", "chEmEF", "neEmEF"), 0 * one)
    events = ak.zip(
        {
            "Jet": ak.zip({"pt": raw, "eta": eta * one, "phi": 0 * one, "area": 0.5 * one, **empty}),
            "GenJet": ak.zip({"pt": true_pt * one, "eta": eta * one, "phi": (0 if matched else 2) * one}),
            "Rho": ak.zip({"fixedGridRhoFastjetAll": np.full(n, rho)}),
            "event": np.arange(n),
        },
        depth_limit=1,
    )

    def jets(resolution=None):
        settings = JetCorrections(file=str(jerc), simulation=TAG, resolution=resolution)
        return JetCalibration(settings, "tt", is_data=False)(events, hepreco.Selection(met="none"))

    before, smeared = ak.std(jets().nominal().Jet.pt), jets(RESOLUTION_TAG)
    for name, after in (("nom", smeared.nominal()), ("up", smeared.varied("jer", "up"))):
        expected = corrections[f"{RESOLUTION_TAG}_ScaleFactor_AK4PFPuppi"].evaluate(eta, true_pt, name)
        assert expected > 1.05
        assert ak.std(after.Jet.pt) / before == pytest.approx(expected, rel=0.015)


def test_a_veto_map_drops_events_with_a_good_jet_in_it(data, tmp_path, v12, jerc):
    from correctionlib import schemav2 as schema

    cells = {
        "nodetype": "multibinning",
        "inputs": ["eta", "phi"],
        "edges": [[-5.191, 1, 5.191], [-np.pi, 2, np.pi]],
        "content": [0, 0, 0, 100],
        "flow": "error",
    }
    veto = schema.Correction(
        name="map",
        version=1,
        inputs=[{"name": "type", "type": "string"}, {"name": "eta", "type": "real"}, {"name": "phi", "type": "real"}],
        output={"name": "vetoed", "type": "real"},
        data={"nodetype": "category", "input": "type", "content": [{"key": "jetvetomap", "value": cells}]},
    )
    (tmp_path / "veto.json").write_text(
        schema.CorrectionSet(schema_version=2, corrections=[veto]).model_dump_json(exclude_unset=True)
    )
    settings = {"file": str(jerc), "simulation": TAG, "veto_map": {"file": "veto.json", "name": "map"}}
    results = run(tmp_path, datasets={"tt": {"files": str(data / "cms/nano_tt_v12.root")}}, jet_corrections=settings)
    every = hepreco.Selection(jets={"min_pt": 0, "max_eta": 9, "id_bits": 6}, overlap_dr=0)(v12).jets
    pt = by_hand(jerc, v12)[0][every["index"]]
    bad = (pt > 15) & (every.chEmEF + every.neEmEF < 0.9) & (every.eta > 1) & (every.phi > 2)
    assert 0 < results.datasets["tt"].cutflow["jet veto map"].events == ak.sum(~ak.any(bad, axis=1)) < 200


def test_jet_corrections_name_what_they_lack(data, tmp_path, jerc):
    settings = {"file": str(jerc), "simulation": TAG}
    for path, match in (
        (data / "cms/nano_dimuon.root", "needs its tag in jet_corrections.data"),
        (data / "cms/nano_dy.root", "these jets are not"),
        (SAMPLE, "Jet_rawFactor is missing"),
    ):
        refused(tmp_path, match, datasets={"x": {"files": str(path)}}, jet_corrections=settings)


def test_a_column_of_placeholders_is_not_cut_on(data, tmp_path):
    datasets = {"x": {"files": str(data / "cms/nanoAOD_2015_CMS_Open_Data_ttbar.root")}}
    for settings in ({"regions": {"r": "any(jets.btagDeepFlavB > 0.3)"}}, {"stored_taggers": "btagDeepFlavB"}):
        refused(tmp_path, "Jet_btagDeepFlavB, which holds only placeholders", datasets=datasets, **settings)
