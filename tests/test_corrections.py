"""correctionlib's files in formulas, as CMS's recipes use them."""

import math
import pickle

import awkward as ak
import correctionlib
import numpy as np
import pytest
from correctionlib import schemav2 as schema
from helpers import SAMPLE, nanoevents, run, yield_of

import hepreco
from hepreco.physics.formulas import Correction, Scope

JERC = "corrections/jet_jerc_Summer22_V3.json.gz"
REAL = {
    "muon": ("corrections/muon_mvaTTH_2022_SF.json.gz", "NUM_TightmvaTTH_DEN_LooseMuons"),
    "pileup": ("corrections/puWeights_2024.json.gz", "Pileup"),
    "agc": ("corrections/agc_corrections.json", "event_systematics"),
    "jec": (JERC, "Summer22_22Sep2023_V3_MC_L1L2L3Res_AK4PFPuppi"),
    "jer": (JERC, "Summer22_22Sep2023_JRV1_MC_ScaleFactor_AK4PFPuppi"),
}


def btag_file(path):
    """As CMS's: one correction for light jets and one for the others, each of which refuses the other's flavours."""

    def correction(name, flavours):
        def by_flavour(shift):
            def binned(flavour):
                values = [0.9 + flavour / 100 + shift, 0.95 + shift, 1.1, 1.2]
                edges = [[0, 1, 2.5], [20, 50, 1000]]
                return schema.MultiBinning(
                    nodetype="multibinning", inputs=["abseta", "pt"], edges=edges, content=values, flow="error"
                )

            content = [{"key": flavour, "value": binned(flavour)} for flavour in flavours]
            return schema.Category(nodetype="category", input="flavor", content=content)

        inputs = {"systematic": "string", "flavor": "int", "abseta": "real", "pt": "real"}
        content = [{"key": "central", "value": by_flavour(0)}, {"key": "up", "value": by_flavour(0.03)}]
        return schema.Correction(
            name=name,
            version=1,
            inputs=[schema.Variable(name=name, type=kind) for name, kind in inputs.items()],
            output=schema.Variable(name="weight", type="real"),
            data=schema.Category(nodetype="category", input="systematic", content=content),
        )

    corrections = [correction("light", [0]), correction("heavy", [4, 5])]
    path.write_text(schema.CorrectionSet(schema_version=2, corrections=corrections).model_dump_json(exclude_unset=True))
    return path


@pytest.fixture(scope="module")
def btag(tmp_path_factory):
    return btag_file(tmp_path_factory.mktemp("corrections") / "btag.json")


def scope_with(events, corrections):
    return Scope(events, hepreco.Selection()(events), {}, corrections)


BY_FLAVOUR = """where(jets.hadronFlavour == 0,
    light('central', jets.hadronFlavour, abs(jets.eta), min(jets.pt, 999)),
    heavy(where(jets.hadronFlavour == 5, 'up', 'central'), jets.hadronFlavour, abs(jets.eta), min(jets.pt, 999)))"""


def test_each_flavour_takes_its_own_correction(tmp_path, btag, events):
    results = run(
        tmp_path,
        datasets={"tt": {"files": str(SAMPLE)}},
        corrections={name: {"file": str(btag), "name": name} for name in ("light", "heavy")},
        weights={"btag": {"nominal": BY_FLAVOUR}},
    )
    objects, direct = hepreco.Selection()(events), correctionlib.CorrectionSet.from_file(str(btag))

    def factor(jet):
        flavour = jet["hadronFlavour"]
        inputs = ("up" if flavour == 5 else "central", flavour, abs(jet["eta"]), min(jet["pt"], 999.0))
        return direct["heavy" if flavour else "light"].evaluate(*inputs)

    jets = objects.jets[objects.passed][["hadronFlavour", "eta", "pt"]].tolist()
    assert yield_of(results, "tt") == pytest.approx(sum(math.prod(map(factor, event)) for event in jets))


@pytest.mark.parametrize(
    ("formula", "n_events", "message"),
    [
        ("light('central', 0, 1)", 0, r"takes \(systematic, flavor, abseta, pt\), but is given 3"),
        ("light('nominal', 0, 1, jets.pt)", 0, "has no systematic 'nominal'; it has central, up"),
        ("light(1, 0, 1, jets.pt)", 0, "systematic must be text in quotes"),
        ("light('up', 0, 1, jets)", 0, "name a field"),
        ("light('up', 0.5, 1, jets.pt)", 0, "flavor must be a whole number"),
        ("light('up', 0, abs(muons.eta), jets.pt)", 0, "different lists"),
        ("1.02 * light('up', 0, 1, jets.pt)", 0, "unclear whether 1.02"),
        ("abs(jets.pt)", 0, "already have a function 'abs'"),
        ("light('up', jets.hadronFlavour, 1, 30)", 50, "no value for flavor [45]; leave those out with where"),
        ("light('up', 0, 1, jets.pt - 20)", 50, r"covers pt from 20 to below 1000.*clip\(jets.pt - 20, 20, 999.9"),
        ("light('up', 0, jets.eta, 30)", 50, "covers abseta from 0 to below 2.5, but meets -"),
    ],
)
def test_refusals(btag, events, formula, n_events, message):
    corrections = dict.fromkeys(["light", *["abs"] * formula.startswith("abs")], Correction.load(btag, "light"))
    with pytest.raises(hepreco.HeprecoError, match=message):
        scope_with(events[:n_events], corrections).factor(formula)


def test_files_that_are_wrong_or_changed(tmp_path, btag):
    with pytest.raises(hepreco.HeprecoError, match="has no 'lihgt'; did you mean 'light'"):
        Correction.load(btag, "lihgt")
    path = btag_file(tmp_path / "a.json")
    Correction.load(path, "light")
    for content in (b"{}", b"\x1f\x8b\x08", b"\xff\xfe"):
        path.write_bytes(content)
        with pytest.raises(hepreco.HeprecoError, match="cannot be read by correctionlib"):
            Correction.load(path, "light")


@pytest.fixture(scope="module")
def real(data):
    return {alias: Correction.load(data / file, name) for alias, (file, name) in REAL.items()}


def test_real_files_against_direct_calls(data, real):
    events = nanoevents(data / "cms/nano_tt_v12.root")
    objects = hepreco.Selection()(events)
    sets = {file: correctionlib.CorrectionSet.from_file(str(data / file)) for file, _ in REAL.values()}
    f = {alias: {**sets[file], **sets[file].compound}[name].evaluate for alias, (file, name) in REAL.items()}
    plain = ak.zip(
        {
            "jets": objects.jets[["pt", "eta", "area", "rawFactor"]],
            "muons": objects.muons[["pt", "eta"]],
            "rho": events.Rho.fixedGridRhoFastjetAll,
            "n": events.Pileup.nTrueInt,
        },
        depth_limit=1,
    ).tolist()

    def muon(m):
        return f["muon"](abs(np.clip(m["eta"], -2.39, 2.39)), float(np.clip(m["pt"], 15, 499)), "systup")

    sf = "muon(clip(abs({0}.eta), 0, 2.39), clip({0}.pt, 15, 499), 'systup')"
    for formula, expected in {
        sf.format("muons"): lambda e: math.prod(map(muon, e["muons"])),
        "pileup(Pileup_nTrueInt, 'up') * " + sf.format("muons[0]"): lambda e: (
            f["pileup"](e["n"], "up") * math.prod(map(muon, e["muons"][:1]))
        ),
        "where(muons.pt > 15 and abs(muons.eta) < 2.39, muon(muons.eta, muons.pt, 'systup'), 1)": lambda e: math.prod(
            muon(m) for m in e["muons"] if m["pt"] > 15 and abs(m["eta"]) < 2.39
        ),
        "agc('scale_var', 'up', 1) * agc('btag_var', 'down', jets[3].pt)": lambda e: (
            1.025 * math.prod(f["agc"]("btag_var", "down", jet["pt"]) for jet in e["jets"][3:4])
        ),
        "jer(jets.eta, jets.pt, 'up')": lambda e: math.prod(f["jer"](j["eta"], j["pt"], "up") for j in e["jets"]),
        "jec(jets.area, jets.eta, jets.pt * (1 - jets.rawFactor), Rho_fixedGridRhoFastjetAll)": lambda e: math.prod(
            f["jec"](j["area"], j["eta"], j["pt"] * (1 - j["rawFactor"]), e["rho"]) for j in e["jets"]
        ),
    }.items():
        found = Scope(events, objects, {}, real).factor(formula)
        np.testing.assert_allclose(found, list(map(expected, plain)), rtol=1e-9, err_msg=formula)
        assert found.std() > 0
        assert scope_with(events[:0], real).factor(formula).shape == (0,)
    with pytest.raises(hepreco.HeprecoError, match=r"covers pt from 15 to below 500.*clip\(muons.pt, 15, 499.95"):
        Scope(events, objects, {}, real).factor("muon(1, muons.pt, 'nominal')")
    with pytest.raises(hepreco.HeprecoError, match="no direction 'Up'; did you mean 'up'"):  # its default is 1
        Scope(events, objects, {}, real).factor("agc('scale_var', 'Up', 1)")


def test_a_file_is_parsed_and_pickled_once(data, real, monkeypatch):
    pickled = pickle.dumps([real["jec"], real["jer"]])
    assert len(pickled) < 1.01 * (data / JERC).stat().st_size
    monkeypatch.delattr(correctionlib.CorrectionSet, "from_string")
    assert pickle.loads(pickled)[1](1, 50, "nom") == Correction.load(data / JERC, REAL["jer"][1])(1, 50, "nom") > 1
