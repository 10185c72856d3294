"""What keeps a large run quick and small: bins apart from the JSON, little reading, and memory that is freed."""

import copy
import gc
import json
import pickle
import shutil

import awkward as ak
import hist.intervals
import numpy as np
import pyarrow.parquet
import pytest
import uproot
from helpers import OTHER_SAMPLE, SAMPLE, assert_same_results, branches, refused, run, write

import hepreco
from hepreco.io import root
from hepreco.physics.formulas import Scope
from hepreco.physics.formulas.objects import Source
from hepreco.report import bins
from hepreco.report.data_mc import poisson_interval
from hepreco.running import checkpoint
from hepreco.running.processor import DatasetProcessor
from hepreco.running.view import View

TT = {"tt": {"files": str(SAMPLE)}}
FINE = {"fine": {"value": "jets.pt", "bins": 1000, "range": [0, 500]}}
MANY_BINS = {
    "datasets": TT,
    "regions": {f"from_{n}": f"met.pt > {n}" for n in range(20)},
    "weights": {f"w{n}": {"up": f"1 + {n}e-4 * met.pt"} for n in range(1, 40)},
    "observables": FINE | dict.fromkeys(("n_jets", "n_btags", "jet_pt", "jet_eta", "lepton_pt", "lepton_eta")),
}


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    return run(folder, **MANY_BINS), folder / "out"


@pytest.fixture
def reading(monkeypatch):
    """The branches that are read, each with the number of its entries."""
    entries, unpack = {}, root._TTree.unpack

    def counting(self, name, start, stop):
        entries[name] = entries.get(name, 0) + stop - start
        return unpack(self, name, start, stop)

    monkeypatch.setattr(root._TTree, "unpack", counting)
    return entries


def test_many_bins_are_stored_apart_and_read_on_demand(large, tmp_path, monkeypatch):
    results, folder = large
    read, histogram = [], bins.Reader.histogram
    monkeypatch.setattr(bins.Reader, "histogram", lambda *given: read.append(1) or histogram(*given))
    loaded = hepreco.Results.load(folder)
    assert loaded.datasets["tt"].histograms["fine"] == results.datasets["tt"].histograms["fine"]
    assert len(read) == 2  # with the yields
    assert (folder / "results.json").stat().st_size < 200_000
    for same in (pickle.loads(pickle.dumps(loaded)), copy.deepcopy(hepreco.Results.load(folder))):
        assert_same_results(same, results)

    record = json.loads((folder / "results.json").read_text())["datasets"]["tt"]["histograms"]["met"]
    table = pyarrow.parquet.ParquetFile(folder / "histograms.parquet").read_row_group(record["storage"]["row_group"])
    expected = results.datasets["tt"].histograms["met"].variances(flow=True)
    assert table["variances"].to_pylist() == expected.ravel().tolist()


def test_loaded_results_outlast_their_files_and_keep_changes(large, tmp_path):
    results, _ = large
    results.save(tmp_path)
    before, changed = hepreco.Results.load(tmp_path), hepreco.Results.load(tmp_path)
    changed.datasets["tt"].histograms["met"].reset()
    changed.save(tmp_path)
    assert_same_results(before, results)
    after = hepreco.Results.load(tmp_path).datasets["tt"].histograms
    assert (after["met"].sum().value, after["fine"]) == (0, results.datasets["tt"].histograms["fine"])


def test_bins_that_are_missing_damaged_or_of_another_run_are_refused(large, tmp_path):
    results, folder = large
    shutil.copy(folder / "results.json", tmp_path)
    stored, path = (folder / "histograms.parquet").read_bytes(), tmp_path / "histograms.parquet"
    with pytest.raises(hepreco.HeprecoError, match=r"histograms\.parquet: is missing"):
        hepreco.Results.load(tmp_path)
    middle = len(stored) // 2
    for content in (stored[:middle], stored[:middle] + bytes([stored[middle] ^ 1]) + stored[middle + 1 :]):
        path.write_bytes(content)
        with pytest.raises(hepreco.HeprecoError, match=r"histograms\.parquet: damaged"):
            hepreco.plot(tmp_path)
    results.save(tmp_path)
    path.write_bytes(stored)
    with pytest.raises(hepreco.HeprecoError, match="from another run"):
        hepreco.Results.load(tmp_path)


def test_a_checkpoint_writes_a_finished_dataset_once(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "_LONGEST_WAIT", 0)
    one, names = hist.Hist.new.Reg(2, 0, 2).Weight().fill([0]), ["a", "b", "c"]
    state = checkpoint.Checkpoint(tmp_path, "same", names)
    for name in "aab":
        state.add(name, {"h": one.copy(), "lost": [name]})
    first = min(state.folder.iterdir())
    inode = first.stat().st_ino
    state.add("b", {"h": one.copy(), "lost": []})
    assert first.stat().st_ino == inode
    resumed = checkpoint.Checkpoint(tmp_path, "same", names)
    assert (resumed.done, resumed.sums["a"]["lost"], resumed.sums) == (4, ["a", "a"], state.sums)
    assert checkpoint.Checkpoint(tmp_path, "other", names).done == 0


@pytest.mark.parametrize("cut", ["count(jets) > 3", lambda e: ak.num(e.jets) > 3])
def test_a_sample_without_tops_has_only_its_first_particle_codes_read(tmp_path, reading, cut):
    columns = branches()
    path = write(tmp_path / "a.root", columns | {"GenPart_pdgId": columns["GenPart_pdgId"] * 0 + 21}, basket=500)
    analysis = hepreco.Analysis(datasets={"w": {"files": path}}, regions={"four": cut}, models="none")
    hepreco.run(analysis, tmp_path / "out", workers=1, plots=False)
    assert {name: n for name, n in reading.items() if name.startswith("GenPart")} == {"GenPart_pdgId": 2000}


def test_without_evaluation_the_histograms_are_the_same_and_the_truth_is_read_only_if_used(tmp_path, reading):
    unevaluated = run(tmp_path, datasets=TT, evaluate=False).datasets["tt"]
    assert {name for name in reading if name.startswith("GenPart")} == {"GenPart_pdgId"}
    evaluated = run(tmp_path, datasets=TT).datasets["tt"]
    assert (unevaluated.histograms, unevaluated.evaluations) == (evaluated.histograms, {})
    assert "tops" not in unevaluated.counts

    true_pt = {"true_pt": {"value": "truth.pt", "bins": 5, "range": [0, 500]}}
    results = run(tmp_path, datasets=TT, evaluate=False, observables=true_pt)
    assert results.datasets["tt"].histograms["true_pt"].sum(flow=True).value == 2 * evaluated.counts["selected"]
    run(tmp_path, datasets=TT, evaluate=False, skim=True)
    assert "GenPart" in hepreco.read(tmp_path / "out/skim/tt/tt.root").fields
    refused(tmp_path, "chi_square is part of", datasets=TT, evaluate=False, chi_square=True)


def test_a_variations_arrays_are_freed_without_the_garbage_collector(tmp_path):
    settings = {
        "datasets": {"tt": {"files": str(SAMPLE), "entries": {str(SAMPLE): [[0, 50]]}}},
        "models": "cpt",
        "definitions": {"pair": "jets[0] + jets[1]", "b": "cpt[0].jets[0]"},
        "observables": {"x": {"value": "pair.mass + b.pt", "bins": 5, "range": [0, 500]}},
        "jet_variations": {"scale": {"scale": 0.1}},
    }

    def alive():
        # By type, as isinstance makes some of torch's objects warn.
        return sum(issubclass(type(each), View | Scope | Source) for each in gc.get_objects())

    gc.collect()
    gc.disable()
    try:
        before = alive()
        run(tmp_path, **settings)
        assert alive() == before
    finally:
        gc.enable()


def test_branches_of_one_kind_share_a_type_and_others_do_not(tmp_path):
    columns = {
        f"{kind}_{n}": np.ones((3, *shape), kind)
        for kind in "?bBhHiIqQfd"
        for n, shape in enumerate(((), (2,), (2, 1)))
    }
    columns = {f"x{number}": values for number, values in enumerate(columns.values())}
    columns |= {"lists": ak.Array([[1], [], [2, 3]]), "floats": ak.Array([[1.5], [], []])}
    with uproot.recreate(tmp_path / "a.root") as file:
        file.mktree("Events", {name: ak.Array(values).type.content for name, values in columns.items()}).extend(columns)
    events = hepreco.read(tmp_path / "a.root")
    for name, values in columns.items():
        assert (events[name].tolist(), ak.ravel(events[name]).type) == (values.tolist(), ak.ravel(values).type)


def test_the_intervals_of_data_are_hists():
    counts = np.array([0.0, 1, 2, 30, 1e6])
    np.testing.assert_allclose(poisson_interval(counts), hist.intervals.poisson_interval(counts), rtol=1e-9)


def test_a_tiny_file_is_processed_once_although_the_run_is_tried_first(tmp_path, monkeypatch):
    sizes, process = [], DatasetProcessor.process
    monkeypatch.setattr(DatasetProcessor, "process", lambda self, e: sizes.append(len(e)) or process(self, e))
    datasets = {"tiny": {"files": write(tmp_path / "a.root", branches(OTHER_SAMPLE, stop=100))}, **TT}
    in_chunks = run(tmp_path, datasets=datasets, options={"chunk_size": 2000})
    assert sizes == [100, 16, 2000, 1000]
    assert_same_results(in_chunks, run(tmp_path, datasets=datasets))
