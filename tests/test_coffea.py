"""hepreco inside coffea's own machinery."""

import importlib.util

import awkward as ak
import numpy as np
import pytest
from coffea.nanoevents import NanoAODSchema, NanoEventsFactory
from coffea.processor import IterativeExecutor, Runner
from helpers import OTHER_SAMPLE, ROOT, SAMPLE, assert_same_results, branches, without_truth, write, yield_of

import hepreco


def runner(**options):
    return Runner(
        IterativeExecutor(status=False), schema=NanoAODSchema, metadata_cache={}, **{"chunksize": 400} | options
    )


@pytest.fixture(scope="module")
def analysis(tmp_path_factory):
    data = write(tmp_path_factory.mktemp("data") / "d.root", without_truth(branches(OTHER_SAMPLE, stop=600)))
    return hepreco.Analysis(
        luminosity=2,
        datasets={
            "tt": {"files": SAMPLE, "cross_section": 800, "entries": {SAMPLE: [[100, 900]]}},
            "d": {"files": data},
        },
        regions={
            "control": lambda e: ak.num(e.jets) < 5,
            "signal": {"cut": "count(jets) >= 5", "blind": True},
            "all": "True",
        },
        weights={"sf": {"nominal": "1 - 2 / jets.pt", "up": "1"}},
        jet_variations={"jer": {"resolution": 0.1}},
    )


def test_coffeas_runner_gives_what_a_run_gives(tmp_path, analysis):
    processor = hepreco.AnalysisProcessor(analysis)
    found = runner()(processor.fileset, processor)["results"]
    expected = hepreco.run(analysis, tmp_path, workers=1, plots=False)
    assert_same_results(found, expected)
    assert found.blinded == expected.blinded == ["signal", "all"]
    assert found.datasets["d"].kind == "data"
    assert yield_of(found, "d", "signal") == 0 < yield_of(found, "d", "control")


def test_a_runner_that_repeats_or_skips_entries_is_refused(analysis):
    processor = hepreco.AnalysisProcessor(analysis.model_copy(update={"models": ()}))
    with pytest.raises(hepreco.HeprecoError, match="left out entries"):
        runner(maxchunks=1)(processor.fileset, processor)
    twice = {name: 2 * list(entry["files"]) for name, entry in processor.fileset.items()}
    with pytest.raises(hepreco.HeprecoError, match="twice"):
        runner()(twice, processor, treename="Events")


@pytest.mark.filterwarnings("ignore")  # dask-awkward's own, about the dask beside it
def test_a_model_in_dask_mode(cpt, events):
    pytest.importorskip("dask_awkward", reason="dask-awkward needs an older dask; `make test-lowest` has one")
    files = {str(SAMPLE): {"object_path": "Events", "steps": [[0, 100], [100, 250]]}}
    lazy = NanoEventsFactory.from_root(files, schemaclass=NanoAODSchema, mode="dask").events()
    tops = cpt(lazy[lazy.MET.pt > 30])
    expected = cpt(events[:250][events.MET.pt[:250] > 30])
    assert tops.compute(scheduler="sync").tolist() == expected.tolist()
    mass = (tops[:, 0] + tops[:, 1]).mass.compute(scheduler="sync")
    np.testing.assert_allclose(mass, (expected[:, 0] + expected[:, 1]).mass)


def test_the_example_processor_runs_on_nanoaod_v15(data):
    spec = importlib.util.spec_from_file_location("own_selection", ROOT / "processors/own_selection.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    for name in ("nano_tt_v15", "nano_tt_v12"):
        events = NanoEventsFactory.from_root(
            {str(data / f"cms/{name}.root"): "Events"}, schemaclass=NanoAODSchema
        ).events()
        mass = module.TopPairMass().process(events)["mass"]
    assert mass.sum().value > 0


def test_a_model_refuses_the_options_of_another_kind(cpt, events):
    with pytest.raises(hepreco.HeprecoError, match="has no option 'tracks'"):
        cpt(events[:2], tracks=True)
