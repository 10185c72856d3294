"""The main job, from the command line."""

import json
import shutil
import subprocess
import sys

import awkward as ak
import numpy as np
import pytest
import uproot
from helpers import OTHER_SAMPLE, SAMPLE, assert_same_results, branches, command, damaged, run, without_truth, write

import hepreco
from hepreco import cli
from hepreco.model import SHIPPED
from hepreco.report.distribution import Distribution


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """Run where the extras cannot be imported."""
    folder = tmp_path_factory.mktemp("demo")
    script = """
import sys
class NoExtras:
    def find_spec(self, name, *_):
        if name in ("torch", "onnx", "pythia8mc", "fastjet", "xgboost", "distributed", "dask"):
            raise ModuleNotFoundError(name, name=name)
sys.meta_path.insert(0, NoExtras())
import hepreco.__main__
"""
    done = subprocess.run([sys.executable, "-c", script, "demo", "-o", folder], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return folder


@pytest.fixture
def fails(monkeypatch, capfd):
    """Run the command line, and return its one line of error."""

    def invoke(*arguments):
        monkeypatch.setattr(sys, "argv", ["hepreco", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            cli.main()
        assert stopped.value.code == 1
        (line,) = capfd.readouterr().err.splitlines()
        return line

    return invoke


def test_demo_writes_a_whole_folder(demo):
    summary = json.loads((demo / "summary.json").read_text())
    assert summary["events"] == 4500
    assert 3000 < summary["selected"] < 4500
    assert summary["datasets"]["pseudo_data"]["kind"] == "pseudo-data"
    report = (demo / "report.html").read_text()
    figures = list(demo.glob("*.png"))
    assert len(figures) == 42
    assert all(figure.name in report and figure.with_suffix(".pdf").exists() for figure in figures)
    assert "Pseudo-data" in report


def test_plot_redraws_from_the_results_alone(demo, tmp_path):
    shutil.copy(demo / "results.json", tmp_path)
    assert command("plot", tmp_path).returncode == 0
    for name in ("summary.json", "selected_cpt_pt.png", "tops_tt_cpt_residual_pt.png"):
        assert (tmp_path / name).read_bytes() == (demo / name).read_bytes()


def test_the_table_equals_one_made_from_the_events(demo, cpt, events):
    objects = hepreco.Selection()(events)
    tops, truth = cpt(events)[objects.passed], hepreco.match_tops(events, objects)[objects.passed]
    straight, crossed = (
        ak.sum(np.hypot(t.rapidity - truth.rapidity, t.delta_phi(truth)), axis=1) for t in (tops, tops[:, ::-1])
    )
    tops = ak.flatten(ak.where(straight <= crossed, tops, tops[:, ::-1]))
    truth = ak.flatten(truth)
    table = json.loads((demo / "summary.json").read_text())["resolution"]["tt"]["cpt"]
    for category, chosen in (
        ("all", truth.pt > 0),
        ("reconstructable", truth.reconstructable),
        ("leptonic", ~truth.hadronic),
    ):
        for quantity, residual in (
            ("pt", tops.pt - truth.pt),
            ("rapidity", tops.rapidity - truth.rapidity),
            ("phi", tops.delta_phi(truth)),
        ):
            expected = np.median(np.asarray(abs(residual / truth[quantity])[chosen]))
            assert table[category]["resolution"][quantity]["value"] == pytest.approx(expected, rel=0.01)
        low, middle, high = np.quantile(np.asarray((tops.pt / truth.pt)[chosen]), [0.16, 0.5, 0.84])
        assert table[category]["width"]["pt"]["value"] == pytest.approx((high - low) / 2 / middle, rel=0.01)


def test_the_error_of_a_median_covers_its_scatter_with_negative_weights():
    rng, edges, pulls = np.random.default_rng(1), np.linspace(-5, 5, 401), []
    for _ in range(400):
        values, weights = rng.normal(size=2000), rng.choice([1.0, -1.0], 2000, p=[0.85, 0.15])
        sums = (np.bincount(np.digitize(values, edges), w, 402) for w in (weights, weights**2))
        distribution = Distribution(edges, *sums)
        pulls.append(distribution.quantile(0.5) / distribution.quantile_error(0.5))
    assert abs(np.mean(pulls)) < 0.15
    assert np.std(pulls) == pytest.approx(1, abs=0.15)


def test_chunks_and_workers_change_nothing(tmp_path):
    settings = {
        "datasets": {"tt": {"files": [str(SAMPLE), str(OTHER_SAMPLE)]}},
        "models": "cpt",
        "jet_variations": {"jer": {"resolution": 0.1}},
    }
    whole = run(tmp_path, **settings)
    assert_same_results(run(tmp_path, options={"chunk_size": 701}, **settings), whole)
    assert_same_results(run(tmp_path, options={"chunk_size": 1000, "workers": 2}, **settings), whole)


def test_files_without_truth_get_the_same_predictions(tmp_path):
    bare = hepreco.run(write(tmp_path / "bare.root", without_truth(branches())), tmp_path / "a", plots=False)
    full = run(tmp_path, datasets={"data": {"files": str(SAMPLE), "data": True}}, models="cpt")
    assert not bare.datasets["data"].evaluations
    assert_same_results(bare, full)


def test_every_real_file_runs_without_a_warning(data, tmp_path):
    for path in sorted((data / "cms").glob("*.root")):
        if "empty" not in path.name:
            results = hepreco.run(path, tmp_path, plots=path.stem in ("missing_luminosityBlock", "nano_dimuon"))
            with uproot.open(path) as file:
                assert sum(d.counts["events"] for d in results.datasets.values()) == file["Events"].num_entries


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "no such file"),
        (lambda path: path.touch(), "empty"),
        (lambda path: path.write_text("event,pt\n" * 100), "not a ROOT file"),
        (lambda path: path.write_bytes(SAMPLE.read_bytes()[:100]), "truncated"),
        (lambda path: path.write_bytes(SAMPLE.read_bytes()[:500_000]), "truncated"),
        (damaged, "damaged"),
        (lambda path: write(path, branches(stop=9), tree="Other"), "no tree 'Events'"),
        (lambda path: write(path, branches(stop=0)), "empty"),
        *(
            (lambda path, gone=gone: write(path, {k: v for k, v in branches(stop=9).items() if k != gone}), gone)
            for gone in (
                "Jet_pt",
                "Jet_eta",
                "Jet_btagDeepFlavB",
                "MET_pt",
                "MET_phi",
                "Muon_phi",
                "GenPart_genPartIdxMother",
            )
        ),
    ],
)
def test_a_bad_file_gets_one_line_and_earlier_results_survive(demo, tmp_path, fails, make, cause):
    make(tmp_path / "bad.root")
    before = {path: path.read_bytes() for path in demo.iterdir() if path.is_file()}
    line = fails("run", tmp_path / "bad.root", "-o", demo, "--model", "none")
    assert "bad.root" in line
    assert cause in line
    assert before == {path: path.read_bytes() for path in demo.iterdir() if path.is_file()}


def test_wrong_models_and_results(tmp_path, fails, demo):
    (tmp_path / "cut.onnx").write_bytes((SHIPPED / "cpt.onnx").read_bytes()[:5000])
    assert "cut.onnx: not an ONNX model" in fails("run", SAMPLE, "-o", tmp_path, "--model", tmp_path / "cut.onnx")
    assert "did you mean 'cpt'" in fails("run", SAMPLE, "-o", tmp_path, "--model", "cpt2")
    assert "tt.root: a flavour tagger needs tracks" in fails("run", SAMPLE, "-o", tmp_path, "--model", "gn2")
    assert "results.json: No such file" in fails("plot", tmp_path)
    stored = (demo / "results.json").read_text()
    (tmp_path / "results.json").write_text(stored[:9999])
    assert "cut off" in fails("plot", tmp_path)
    (tmp_path / "results.json").write_text(stored.replace('"format_version": 2', '"format_version": 3', 1))
    assert "upgrade" in fails("plot", tmp_path)


def test_a_missing_extra_names_the_install_line(tmp_path, fails, monkeypatch):
    monkeypatch.setitem(sys.modules, "fastjet", None)
    assert "pip install '.[generate]'" in fails("generate", "tt", "-n", 1, "-o", tmp_path / "a.root")


def test_a_new_run_removes_its_own_old_files_and_no_others(demo, tmp_path):
    shutil.copytree(demo, tmp_path / "out")
    (tmp_path / "out/mine.png").touch()
    run(tmp_path, datasets={"tt": {"files": str(SAMPLE)}})
    assert [path.name for path in (tmp_path / "out").glob("*.png")] == ["mine.png"]


def test_folders_and_globs_skip_the_results_inside_them(tmp_path):
    write(tmp_path / "a/1.root", branches(stop=50))
    write(tmp_path / "a/deep/2.root", branches(start=50, stop=120))
    for source in (tmp_path / "a", tmp_path / "a", tmp_path / "a/**/[0-9].root"):
        assert hepreco.run(source, tmp_path / "a/deep", plots=False).datasets["simulation"].counts["events"] == 120


def test_urls_and_awkward_names(tmp_path):
    shutil.copy(SAMPLE, tmp_path / "a:b [1] é.root")
    for source in (f"file://{SAMPLE}", tmp_path / "a:b [1] é.root"):
        assert hepreco.run(source, tmp_path / "out", plots=False).datasets["simulation"].counts["events"] == 3000


def test_inspect(data):
    text = command("inspect", "cpt", data / "cms/nanoAOD_2015_CMS_Open_Data_ttbar.root").stdout
    for expected in (
        "needs: jets with b-tags",
        "seed: 101",
        "placeholders in Jet_btagDeepB",
        "Jet_btagCSVV2 >= 0.8, taking the files to be of 2015",
        "no top quark",
    ):
        assert expected in text


def test_public_names():
    assert sorted(name for name in dir(hepreco) if getattr(hepreco, name)) == [
        "Analysis", "AnalysisProcessor", "HeprecoError", "JetVariation", "Layout", "Model", "Objects", "Results",
        "Selection", "filter_hepmc", "load_analysis", "match_tops", "plot", "read", "replicas", "run", "top_pair",
        "train",
    ]  # fmt: skip
