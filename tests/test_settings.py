"""Settings files."""

import json

import pytest
from helpers import SAMPLE, run

import hepreco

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
