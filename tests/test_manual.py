"""The YAML and Python examples of the pages on running an analysis."""

import inspect
import re
import shutil
import sys
from types import SimpleNamespace

import awkward as ak
import numpy as np
import pytest
import yaml
from helpers import OTHER_SAMPLE, ROOT, branches, part, run_examples, without_truth, write

import hepreco

EXAMPLES = {
    f"{page}-{number}": text
    for page in ("running", "settings")
    for number, text in enumerate(re.findall(r"```yaml\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.DOTALL))
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    def triggered(columns):
        return columns | {
            "HLT_IsoMu24": ak.num(columns["Muon_pt"]) > 0,
            "HLT_Ele32_WPTight_Gsf": ak.num(columns["Electron_pt"]) > 0,
            "Flag_goodVertices": np.ones(400, bool),
        }

    folder = tmp_path_factory.mktemp("manual")
    write(folder / "tt.root", triggered(branches(stop=400)), {"genEventCount": 400})
    recorded = without_truth(triggered(branches(OTHER_SAMPLE, stop=400)))
    write(folder / "data.root", recorded)
    write(folder / "muon_data.root", part(recorded, recorded["HLT_IsoMu24"]))
    write(folder / "electron_data.root", part(recorded, recorded["HLT_Ele32_WPTight_Gsf"]))
    (folder / "golden.json").write_text('{"1": [[1, 999]]}')
    return folder


@pytest.mark.parametrize("name", EXAMPLES)
def test_yaml_examples_run(folder, tmp_path, name, request):
    if "jet_corrections" in yaml.safe_load(EXAMPLES[name]):
        data = request.getfixturevalue("data")
        shutil.copy(data / "cms/nano_tt_v12.root", folder / "tt_2022.root")
        shutil.copy(data / "corrections/jet_jerc_Summer22_V3.json.gz", folder / "jet_jerc.json.gz")
    (folder / "analysis.yaml").write_text(EXAMPLES[name])
    results = hepreco.run(folder / "analysis.yaml", tmp_path, workers=1, plots=False)
    assert all(dataset.yields.values().sum() > 0 for dataset in results.datasets.values())


def test_the_batch_systems_example_on_a_local_cluster(folder, monkeypatch):
    from distributed import LocalCluster

    class Cluster(LocalCluster):
        def scale(self, n=1, jobs=None):
            return super().scale(n)

    options = {
        "n_workers": 1,
        "processes": False,
        "protocol": "tcp://",
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    (folder / "analysis.yaml").write_text(
        "{datasets: {tt: {files: tt.root}}, models: none, observables: {"
        + ", ".join(f"{n}: null" for n in ("n_jets", "n_btags", "jet_pt", "jet_eta", "lepton_pt", "lepton_eta"))
        + "}}"
    )
    monkeypatch.chdir(folder)
    with Cluster(**options) as cluster:
        monkeypatch.setitem(sys.modules, "dask_jobqueue", SimpleNamespace(HTCondorCluster=lambda **_: cluster))
        run_examples("docs/running.md")
    assert run_examples("docs/formats.md")["met"].sum().value > 100


def test_the_page_on_tables():
    assert run_examples("docs/table.md")["hard"].n_rows == 2


def test_every_public_name_has_an_example_and_is_in_the_reference():
    reference = (ROOT / "docs/api.md").read_text()
    for name in hepreco.__all__:
        public = getattr(hepreco, name)
        assert f"::: {public.__module__}.{name}\n" in reference
        assert ">>> " in public.__doc__, name
        for argument in inspect.signature(public).parameters if inspect.isfunction(public) else ():
            assert f"{argument}:" in public.__doc__, (name, argument)
