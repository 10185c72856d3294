"""The shipped and proposed layouts, and the examples of docs/inputs.md, on the sample under other frameworks' names."""

import re

import awkward as ak
import hist
import numpy as np
import pytest
import uproot
import yaml
from helpers import ROOT, SAMPLE, run_examples

import hepreco
from hepreco.io.event_file import EventFile
from hepreco.io.proposal import proposal
from hepreco.running.inspection import describe

N_EVENTS = 60
EXAMPLES = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/inputs.md").read_text(), re.DOTALL)


def save(path, tree, stored, **naming):
    stored = {name: ak.zip(values) if isinstance(values, dict) else ak.Array(values) for name, values in stored.items()}
    with uproot.recreate(path) as file:
        file.mktree(tree, {name: values.type.content for name, values in stored.items()}, **naming).extend(stored)


@pytest.fixture(scope="module")
def truth():
    """The sample's selected objects, which every ntuple holds beside copies of them that fail its identification."""
    events = hepreco.read(SAMPLE, stop=N_EVENTS)
    return events, hepreco.Selection()(events)


def with_failing_copies(objects, unit, energy):
    """The four-vectors, and whether each is a good object."""
    fields = {"pt": objects.pt * unit, "eta": objects.eta, "phi": objects.phi}
    fields[energy] = (
        np.hypot(ak.values_astype(objects.pt, float) * np.cosh(objects.eta), getattr(objects, "mass", 0)) * unit
    )
    good = ak.concatenate([objects.pt < 0, objects.pt > 0], axis=1)
    return {name: twice(values) for name, values in fields.items()}, good


def twice(values):
    return ak.concatenate([values, values], axis=1)


@pytest.fixture(scope="module")
def folder(truth, tmp_path_factory):
    events, objects = truth
    folder, tagged = tmp_path_factory.mktemp("ntuples"), twice(objects.jets.btag)
    common = {"runNumber": np.full(N_EVENTS, 284500), "eventNumber": events.event}

    def both(electrons, muons):
        return ak.concatenate([electrons, muons], axis=1)

    def open_data(unit, energy):
        jets, good_jets = with_failing_copies(objects.jets, unit, energy)
        photons, good_photons = with_failing_copies(objects.photons, unit, energy)
        (electrons, good_e), (muons, good_m) = (
            with_failing_copies(kind, unit, energy) for kind in (objects.electrons, objects.muons)
        )
        leptons = {name: both(electrons[name], muons[name]) for name in electrons}
        leptons |= {"type": both(good_e * 0 + 11, good_m * 0 + 13), "isTightID": both(good_e, good_m)}
        leptons["charge"] = both(twice(objects.electrons.charge), twice(objects.muons.charge))
        stored = {"jet": jets, "lep": leptons, "photon": photons | {"isTightID": good_photons}}
        return stored | common | {"met_phi": events.MET.phi, "mcWeight": events.genWeight}, good_jets

    count = {"counter_name": lambda name: f"{name}_n"}
    stored, good = open_data(1000, "E")
    stored["jet"] |= {"MV2c10": tagged * 0.9, "jvt": good * 1.0, "pt": ak.where(good, stored["jet"]["pt"], 30e3)}
    stored["jet"]["eta"] = stored["jet"]["eta"] * good  # JVT acts only on soft, central jets
    for name in ("lep", "photon"):
        stored[name] |= dict.fromkeys(("ptcone30", "etcone20"), 0.01 * stored[name]["pt"])
    stored["met_et"] = events.MET.pt * 1000
    save(folder / "open_data.root", "mini", stored, **count)
    save(folder / "open_data_collisions.root", "mini", stored | {"mcWeight": np.zeros(N_EVENTS)}, **count)

    stored, good = open_data(1, "e")
    stored["jet"] |= {"btag_quantile": 2 + tagged, "jvt": good}
    for name in ("lep", "photon"):
        stored[name]["isTightIso"] = stored[name]["pt"] > 0
    save(folder / "open_data_2025.root", "analysis", stored | {"met": events.MET.pt}, **count)

    stored = common | {"met_met_NOSYS": events.MET.pt * 1000, "met_phi_NOSYS": events.MET.phi}
    for name, kind in {"jet": objects.jets, "el": objects.electrons, "mu": objects.muons}.items():
        fields, good = with_failing_copies(kind, 1000, "e_NOSYS")
        fields["pt_NOSYS"] = fields.pop("pt")
        for selection in ["baselineJvt"] if name == "jet" else ["loose", "tight"]:
            fields[f"select_{selection}_NOSYS"] = ak.values_astype(good, np.int8)
        stored[name] = fields
    stored["jet"] |= {f"GN2v01_FixedCutBEff_{point}_select": ak.values_astype(tagged, np.int8) for point in (77, 85)}
    save(folder / "topcptoolkit.root", "reco", stored | {"weight_mc_NOSYS": events.genWeight})
    with uproot.update(folder / "topcptoolkit.root") as file:
        for variation, total in (("NOSYS", 700), ("GEN_MUR2", 900)):
            sums = hist.new.Reg(3, 0.5, 3.5).Double().fill([1, 2, 3], weight=[500, total, 1000])
            file[f"CutBookkeeper_410470_284500_{variation}"] = sums

    leptons = both(objects.electrons, objects.muons)
    stored = {
        "jet": {name: getattr(objects.jets, name) * 1000 for name in ("px", "py", "pz", "mass")},
        "lep": {"pt": leptons.pt * 1000, "eta": leptons.eta, "phi": leptons.phi, "m": 0 * leptons.pt},
        "weights": events.genWeight[:, None] * np.ones((1, 2)),
    }
    stored["jet"] |= {"DL1r": objects.jets.btag * 3.0, "isbtagged": objects.jets.btag}
    stored["lep"]["type"] = both(
        *(code * ak.ones_like(kind.charge) for code, kind in ((11, objects.electrons), (13, objects.muons)))
    )
    save(folder / "ntuple.root", "nominal", stored | {"met_met": events.MET.pt * 1000, "met_phi": events.MET.phi})

    collections = {
        "Jet": objects.jets,
        "Electron": objects.electrons,
        "Muon": objects.muons,
        "MuonTight": objects.muons,
    }
    stored = {name: {"PT": kind.pt, "Eta": kind.eta, "Phi": kind.phi} for name, kind in collections.items()}
    stored["Jet"] |= {"Mass": objects.jets.mass, "BTag": 3 * objects.jets.btag}
    singles = {"MissingET": {"MET": events.MET.pt, "Phi": events.MET.phi}, "ScalarHT": {"HT": events.MET.pt}}
    stored |= {name: {field: ak.singletons(values) for field, values in one.items()} for name, one in singles.items()}
    naming = {"counter_name": lambda name: f"{name}_size", "field_name": lambda name, field: f"{name}.{field}"}
    save(folder / "delphes.root", "Delphes", stored, **naming)
    (folder / "nanoaod.root").symlink_to(SAMPLE)
    return folder


def assert_gives_the_objects(path, layout, truth):
    events, expected = truth
    found = hepreco.Selection()(hepreco.read(path, layout))
    for name in ("jets", "electrons", "muons"):
        assert ak.almost_equal(
            getattr(found, name).pt, getattr(expected, name).pt, dtype_exact=False, check_parameters=False
        )
    np.testing.assert_allclose(ak.flatten(found.jets.mass), ak.flatten(expected.jets.mass), atol=0.05)
    assert found.jets.btag.tolist() == expected.jets.btag.tolist()
    np.testing.assert_allclose(found.met.pt, events.MET.pt, rtol=1e-5)


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("open_data", "atlas-open-data-2020"),
        ("open_data_2025", "atlas-open-data-2025"),
        ("topcptoolkit", "topcptoolkit"),
    ],
)
def test_a_shipped_layout_gives_the_objects_and_is_proposed(folder, truth, file, name):
    path = str(folder / f"{file}.root")
    assert_gives_the_objects(path, hepreco.Layout(base=name), truth)
    assert yaml.safe_load(proposal(path))["layout"] == name


def test_the_sums_of_weights_of_topcptoolkit(folder):
    with EventFile.open(folder / "topcptoolkit.root", hepreco.Layout(base="topcptoolkit")) as file:
        assert file.runs() == {"genEventCount": 500, "genEventSumw": 700}


def test_weights_of_zero_mark_collision_data(folder):
    layout = hepreco.Layout(base="atlas-open-data-2020", branches={"Photon_*": None})
    assert hepreco.Layout.model_validate(layout.model_dump()) == layout
    events = hepreco.read(folder / "open_data_collisions.root", layout)
    assert {"Jet", "genWeight", "Photon"} & set(events.fields) == {"Jet"}


def test_the_layout_that_inspect_proposes_works(folder, truth):
    (text,) = describe([str(folder / "ntuple.root")])
    assert_gives_the_objects(folder / "ntuple.root", hepreco.Layout(**yaml.safe_load(text)["layout"]), truth)
    assert "Nothing was found for Photon, GenPart, genWeight" in text
    assert proposal(str(folder / "delphes.root")) is proposal(str(SAMPLE)) is None


@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_the_examples_of_the_page_run(example, folder, truth, request, tmp_path):
    if "PHYSLITE" in example:
        (folder / "DAOD_PHYSLITE.root").symlink_to(
            request.getfixturevalue("data") / "atlas/physlite_ttbar_rntuple.root"
        )
    (folder / "analysis.yaml").write_text(example + "models: none\n")
    counts = hepreco.run(folder / "analysis.yaml", tmp_path, plots=False, workers=1).datasets["tt"].counts
    if counts["events"] == N_EVENTS:
        assert counts["selected"] == ak.sum(truth[1].passed)
    assert counts["selected"] > counts["events"] / 2


def test_the_python_example_of_the_page_runs(folder, monkeypatch):
    monkeypatch.chdir(folder)
    assert len(run_examples("docs/inputs.md")["tops"]) == N_EVENTS
