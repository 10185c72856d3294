import re
import subprocess
import sys
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import uproot
import yaml
from coffea.nanoevents import NanoAODSchema, NanoEventsFactory

import hepreco

ROOT = Path(__file__).parents[1]
SAMPLE = Path(hepreco.__file__).with_name("samples") / "tt.root"
OTHER_SAMPLE = SAMPLE.with_name("pseudo_data.root")
HEPRECO = [sys.executable, "-m", "hepreco"]
NanoAODSchema.warn_missing_crossrefs = False


def nanoevents(path, **options):
    return NanoEventsFactory.from_root({str(path): "Events"}, schemaclass=NanoAODSchema, **options).events()


def branches(path=SAMPLE, start=0, stop=None):
    """Flat names to arrays, without the counters."""
    with uproot.open(path) as file:
        stored = file["Events"].arrays(entry_start=start, entry_stop=stop, how=dict)
    return {name: array for name, array in stored.items() if not name.startswith("n")}


def without_truth(columns):
    return {name: array for name, array in columns.items() if not name.lower().startswith("gen")}


def write(path, columns, runs=None, tree="Events", basket=None):
    grouped = {}
    for name, array in columns.items():
        array = ak.Array(array)
        if array.ndim == 2 and "_" in name:
            grouped.setdefault(name.partition("_")[0], {})[name.partition("_")[2]] = array
        else:
            grouped[name] = array
    grouped = {name: ak.zip(value) if isinstance(value, dict) else value for name, value in grouped.items()}
    n = len(next(iter(grouped.values())))
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with uproot.recreate(path) as file:
        file.mktree(tree, {name: array.type.content for name, array in grouped.items()})
        for start in range(0, n, basket or n or 1):
            file[tree].extend({name: array[start : start + (basket or n)] for name, array in grouped.items()})
        if runs:
            sums = {name: np.array([value]) for name, value in runs.items()}
            file.mktree("Runs", {name: column.dtype for name, column in sums.items()}).extend(sums)
    return str(path)


def analysis_file(folder, **settings):
    path = folder / "analysis.yaml"
    path.write_text(yaml.safe_dump(settings, sort_keys=False))
    return path


def run(folder, *, options=None, **settings):
    """An analysis through its YAML file, by default in one process with no model and no plots."""
    path = analysis_file(folder, **{"models": []} | settings)
    return hepreco.run(path, folder / "out", **{"workers": 1, "plots": False} | (options or {}))


def command(*arguments):
    return subprocess.run([*HEPRECO, *map(str, arguments)], capture_output=True, text=True)


def yield_of(results, dataset, region="selected", variation="nominal"):
    return results.datasets[dataset].yields[region, variation, :].sum(flow=True).value


def assert_same_results(a, b):
    assert list(a.datasets) == list(b.datasets)
    for one, other in zip(a.datasets.values(), b.datasets.values(), strict=True):
        assert one.counts == other.counts
        assert one.examples == other.examples
        ours, theirs = every_histogram(one), every_histogram(other)
        assert ours.keys() == theirs.keys()
        for name, histogram in ours.items():
            for field in ("value", "variance"):
                found, expected = (h.view(flow=True)[field] for h in (histogram, theirs[name]))
                np.testing.assert_allclose(found, expected, atol=1e-11 * np.abs(expected).max(), err_msg=str(name))


def every_histogram(dataset):
    parts = {"yields": {"": dataset.yields}, "histograms": dataset.histograms, "scan": dataset.scan}
    return {(part, key): h for part, found in (parts | dataset.evaluations).items() for key, h in found.items()}


def damaged(path):
    """Whole, but for one of its three baskets of Jet_pt."""
    write(path, branches(), basket=1000)
    with uproot.open(path) as file:
        branch = file["Events/Jet_pt"]
        place = branch.member("fBasketSeek")[1] + branch.member("fBasketBytes")[1] // 2
    with path.open("r+b") as file:
        file.seek(place)
        file.write(b"\xff" * 200)


def run_examples(page, **names):
    names["hepreco"] = hepreco
    for example in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
        exec(example, names)
    return names


def refused(folder, match, **settings):
    """The run stops with one line, and before it has written any result."""
    with pytest.raises(hepreco.HeprecoError, match=match) as caught:
        run(folder, **settings)
    assert "\n" not in str(caught.value)
    assert not (folder / "out/.checkpoint").exists()


def part(columns, keep):
    return {name: column[keep] for name, column in columns.items()}
