"""Settings files and formulas."""

import json

import awkward as ak
import pytest
from helpers import SAMPLE, run

import hepreco
from hepreco.physics.scope import Scope

CLEAN = """\
luminosity: 1000.0
datasets:
  "données": {files: [a.root], cross_section: 0.05}
  "2018": {files: [b.root], data: true}
regions:
  "no": {cut: "met.pt > 10"}
"""


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "a.yaml").write_bytes(text.encode(encoding))
    return hepreco.load_analysis(tmp_path / "a.yaml")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN.replace("\n", "\r\n"), "utf-8"),
        (CLEAN, "utf-8-sig"),
        (CLEAN, "utf-16"),
        (CLEAN.replace("1000.0", "1e3").replace("0.05", "5E-2"), "utf-8"),
        (CLEAN.replace('"', "").replace("true", "Yes").replace("[a.root]", "a.root"), "utf-8"),
    ],
)
def test_files_as_people_save_them(tmp_path, text, encoding):
    assert load(tmp_path, text, encoding) == load(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            CLEAN.replace("cross_section", "crosssection"),
            "datasets.données: unknown key 'crosssection'; did you mean 'cross_section'",
        ),
        (CLEAN + "selection: {jets: {minpt: 3}}", "selection.jets: unknown key 'minpt'; did you mean 'min_pt'"),
        (CLEAN + "luminosity: 5", "line 7: the key 'luminosity' appears twice"),
        (CLEAN.replace("1000.0", "nan"), "luminosity"),
        (CLEAN.replace("1000.0", "1,5"), "luminosity"),
        (CLEAN + "weights: {a: {up: '2', datasets: donnees}}", "did you mean 'données'"),
        (CLEAN + "observables: {a: {value: met.pt, bins: 999999, range: [0, 1]}}", "observables.a.bins"),
        (CLEAN + "observables: {a: {value: met.pt, bins: [2, 1]}}", "ascend"),
        ("a: " + "[" * 999, "nested more than"),
        ("a: &a [*a]", "refers to itself"),
        (
            "a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 10}]\n" for i in range(9)),
            "expands to more than",
        ),
        ("datasets: !!python/object/apply:os.getcwd []", "could not determine a constructor"),
        ("- a.root", "key: value"),
    ],
    ids=lambda value: value[-25:],
)
def test_mistakes_are_placed(tmp_path, text, message):
    with pytest.raises(hepreco.HeprecoError, match=f"a.yaml.*{message}"):
        load(tmp_path, text)


def test_the_grand_challenges_list(data, tmp_path):
    text = f"fileset: {data / 'cms/agc_nanoaod_inputs.json'}\ndatasets: {{ttbar: {{cross_section: 729.84}}}}"
    analysis = load(tmp_path, text)
    assert len(analysis.datasets["ttbar"].files) == 243
    assert analysis.datasets["ttbar__scaledown"].alternative.variation == "scale_down"
    assert analysis.cross_section_of("ttbar__ME_var") == 729.84
    assert hepreco.load_analysis(data / "cms/agc_nanoaod_inputs.json").datasets.keys() == analysis.datasets.keys()


@pytest.mark.parametrize(
    "entry",
    [
        [str(SAMPLE)],
        {"files": [str(SAMPLE)], "treename": "Events", "metadata": {"xsec": 3}},
        {"files": {str(SAMPLE): "Events"}},
        {"files": {str(SAMPLE): {"object_path": "Events", "steps": [[0, 3000]]}}, "form": None, "metadata": None},
    ],
)
def test_coffea_filesets(tmp_path, entry):
    (tmp_path / "fileset.json").write_text(json.dumps({"tt": entry}))
    dataset = run(tmp_path, fileset="fileset.json").datasets["tt"]
    assert dataset.counts["events"] == 3000
    assert dataset.cross_section == (3 if "treename" in entry else None)


@pytest.mark.parametrize(
    "formula",
    [
        "__import__('os')",
        "met.__class__",
        "met.pt.tolist()",
        "[x for x in jets]",
        "lambda: 1",
        "'a' * 9",
        "a & b",
        "jets[1:]",
        "1 +",
    ],
)
def test_python_is_not_a_formula(formula):
    with pytest.raises(ValueError, match="regions"):
        hepreco.Analysis(datasets={"a": {"files": "a.root"}}, regions={"r": formula})


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("count(jet) > 1", "did you mean 'jets'"),
        ("jets[0].ptt > 1", "did you mean 'pt'"),
        ("open('x')", "no function 'open'"),
        ("met.layout", "no field 'layout'"),
        ("jets.pt > 30", "any\\(\\)"),
        ("jets[0]", "name a field"),
    ],
)
def test_faulty_formulas_stop_the_run(tmp_path, formula, message):
    with pytest.raises(hepreco.HeprecoError, match=message):
        run(tmp_path, datasets={"tt": {"files": str(SAMPLE)}}, regions={"r": formula})


def test_formulas(events):
    objects = hepreco.Selection()(events)
    scope = Scope(events, objects, {}, {}, {"charge"})
    jets, met = objects.jets.pt.tolist(), events.MET.pt.tolist()
    leptons = [
        sorted(e + m, reverse=True)
        for e, m in zip(objects.electrons.pt.tolist(), objects.muons.pt.tolist(), strict=True)
    ]
    for formula, expected in {
        "jets[4].pt < 40": [len(j) > 4 and j[4] < 40 for j in jets],
        "not jets[4].pt < 40 or 20 < MET_pt <= 30": [
            not (len(j) > 4 and j[4] < 40) or 20 < m <= 30 for j, m in zip(jets, met, strict=True)
        ],
        "count(jets[jets.pt > 50 and True]) - 3 < 0": [sum(pt > 50 for pt in j) < 3 for j in jets],
        "any(jets.pt > leptons[0].pt)": [bool(j and ls) and j[0] > ls[0] for j, ls in zip(jets, leptons, strict=True)],
        "count(jets[jets.pt > leptons[0].pt]) == 0": [
            not (j and ls and j[0] > ls[0]) for j, ls in zip(jets, leptons, strict=True)
        ],
        "run - 2 < 0 and 9**9**9 > 1": [True] * len(events),
    }.items():
        assert scope.per_event(formula).tolist() == expected, formula
    assert scope.entries("leptons[1].pt")[0].tolist() == [ls[1] for ls in leptons if len(ls) > 1]
    pairs = objects.jets[ak.num(objects.jets) > 1]
    assert scope.entries("(jets[0] + jets[1]).mass")[0] == pytest.approx(
        (pairs[:, 0] + pairs[:, 1]).mass.tolist(), rel=1e-3
    )
