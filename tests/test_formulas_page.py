"""Every example of docs/formulas.md."""

import re
import shutil

import awkward as ak
import numpy as np
import pytest
import yaml
from helpers import ROOT, SAMPLE, run, run_examples, yield_of

import hepreco
from hepreco.physics.formulas import Scope

PAGE = (ROOT / "docs/formulas.md").read_text()
FIRST, Z_CANDIDATE, *FOR_NANOAOD = map(yaml.safe_load, re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL))
EVERY_EVENT = {"regions": {"all": "True"}, "models": "none"}


def table(heading):
    """The cells of the table whose first column has this heading."""
    rows = re.search(rf"^\| {heading} \|.*\n.*\n((?:\|.*\n)+)", PAGE, re.MULTILINE)[1]
    return [row.strip("| ").split(" | ") for row in rows.splitlines()]


def quoted(cell):
    return re.findall("`(.*?)`", cell)


@pytest.fixture(scope="module")
def scope(cpt):
    events = hepreco.read(SAMPLE, stop=100)
    events["HLT"] = ak.zip({"IsoMu24": events.MET.pt > 50})
    events["Jet", "genJetIdx"] = ak.local_index(events.Jet)
    events["Muon", "jetIdx"] = ak.local_index(events.Muon)
    objects = hepreco.Selection()(events)
    return Scope(events, objects, {"cpt": cpt(events), "truth": hepreco.match_tops(events, objects)}, {})


def test_operations_and_refusals(scope):
    for formula in (formula for row in table("example") for formula in quoted(row[0])):
        assert np.ptp(scope.entries(formula)[0]) > 0, formula
    for refused, accepted in table("refused"):
        assert len(scope.entries(quoted(accepted)[0])[0])
        with pytest.raises(hepreco.HeprecoError):
            scope.entries(quoted(refused)[0])


def test_missing_objects(scope):
    one_lepton = scope.per_event("count(leptons) == 1")
    assert one_lepton.any()
    for formula, value in table("formula"):
        expected = {"unknown": np.nan, "missing": np.nan, "true": 1}.get(value) or float(value)
        np.testing.assert_array_equal(scope.number(quoted(formula)[0])[one_lepton], expected, formula)


def test_factors():
    pt = ak.Array([[30.0, 20.0], []])
    muons = ak.zip({"pt": pt, "eta": 0 * pt, "phi": 0 * pt, "mass": 0 * pt})
    events = ak.zip({"PSWeight": [[7.0] * 4] * 2}, depth_limit=1)
    scope = Scope(events, hepreco.Objects(jets=muons[:, :0], muons=muons), {}, {})
    numbers = {"sf(first)": np.sqrt(30), "sf(second)": np.sqrt(20), "PSWeight[0]": 7}
    for formula, *cells in table("weight"):
        expected = [np.prod([numbers.get(part) or float(part) for part in cell.split(" \u00d7 ")]) for cell in cells]
        assert scope.factor(quoted(formula)[0].replace("sf(", "sqrt(")).tolist() == pytest.approx(expected)


def test_the_first_example_and_the_functions(tmp_path, monkeypatch):
    shutil.copy(SAMPLE, tmp_path / "tt.root")
    found = run(tmp_path, models="cpt", **FIRST)
    assert found.datasets["tt"].cutflow["all events"].sumw == pytest.approx(3000)
    assert 100 < yield_of(found, "tt", "lepton_jets") != yield_of(found, "tt", "lepton_jets", "top_pt_up")
    monkeypatch.chdir(tmp_path)
    mass = run_examples("docs/formulas.md")["results"].datasets["tt"].histograms["mass"]["two_b", "nominal", :]
    assert mass.axes[0].centers[mass.values().argmax()] == pytest.approx(170, abs=25)


def test_the_z_candidate_in_real_drell_yan(data, tmp_path):
    found = run(tmp_path, datasets={"dy": {"files": str(data / "cms/nano_dy.root")}}, **Z_CANDIDATE, **EVERY_EVENT)
    a, b = ak.unzip(ak.combinations(hepreco.Selection()(hepreco.read(data / "cms/nano_dy.root")).muons, 2))
    masses = (a + b).mass[a.charge != b.charge]
    best = ak.drop_none(ak.firsts(masses[ak.argmin(abs(masses - 91.2), axis=1, keepdims=True)]))
    mass = found.datasets["dy"].histograms["z_mass"]["all", "nominal", :]
    expected, _ = np.histogram(best.to_numpy(), mass.axes[0].edges)
    assert expected.sum() >= 4
    np.testing.assert_array_equal(mass.variances() > 0, expected > 0)


def test_the_weights_on_real_nanoaod(data, tmp_path):
    for path in (data / "corrections").glob("*.gz"):
        (tmp_path / path.name).symlink_to(path)
    settings = FOR_NANOAOD[0] | {"weights": {k: v for example in FOR_NANOAOD for k, v in example["weights"].items()}}
    found = run(tmp_path, datasets={"tt": {"files": str(data / "cms/nano_tt_v12.root")}}, **settings)
    for name in settings["weights"].keys() - {"btag"}:
        up, nominal, down = (yield_of(found, "tt", variation=v) for v in (f"{name}_up", "nominal", f"{name}_down"))
        assert up != nominal != down, name
        assert [up, down] == pytest.approx([nominal] * 2, rel=0.3), name
