"""Results with chosen bin contents, for the tests of the report."""

import hist
import numpy as np

from hepreco.report.stored import DatasetResult, Results, Step, Style


def booked(axes, regions, contents):
    """`contents` has each variation's bins, with the flow. Every weight is 1 or -1."""
    histogram = hist.Hist(
        hist.axis.StrCategory(regions, name="region", overflow=False),
        hist.axis.StrCategory(list(contents), name="variation", overflow=False),
        *axes,
        storage=hist.storage.Weight(),
    )
    view = histogram.view(flow=True)
    view["value"], view["variance"] = list(contents.values()), np.abs(list(contents.values()))
    return histogram


def dataset(values, *, edges=None, flow=(0, 0), regions=("selected",), observables=("x",), **others):
    """The other arguments are the dataset's fields, and the bins of variations."""
    contents = {"nominal": values} | {
        name: others.pop(name) for name in list(others) if name.endswith(("_up", "_down"))
    }
    contents = {name: [flow[0], *bins, flow[1]] for name, bins in contents.items()}
    axis = hist.axis.Variable(edges or range(len(values) + 1), name="x", label="Mass [GeV]")
    totals = {name: [0, sum(bins), 0] for name, bins in contents.items()}
    fields = {
        "kind": "simulation",
        "group": "",
        "alternative": None,
        "cross_section": None if others.get("kind") else 1,
        "sum_of_weights": 1,
        "scale": 1,
        "counts": {"events": 9, "selected": 9},
        "cutflow": {"all events": Step(events=9, sumw=9, sumw2=9)},
        "lost": [],
        "yields": booked([hist.axis.Regular(1, 0, 1, name="x")], regions, totals),
        "histograms": {name: booked([axis], regions, contents) for name in observables},
        **{name: {} for name in ("evaluations", "scan", "examples")},
    }
    return DatasetResult(**fields | others)


def results_of(datasets, *, signals=(), datacard=None, **fields):
    """A dataset without a group is a process of its own."""
    analysis = {"selection": {}, "observables": {}, "signals": signals, "datacard": datacard or {}}
    defaults = {
        "datasets": {name: d.model_copy(update={"group": d.group or name}) for name, d in datasets.items()},
        "luminosity": 1000,
        "style": Style(),
        "provenance": {"analysis": analysis, "models": {}, "created": "", "versions": {}},
        **{name: [] for name in ("blinded", "log_scale", "applied", "notes")},
    }
    return Results(**defaults | fields)


def with_matrices(**fields):
    """Two by three bins, of which the last along y is twice as wide. Only tt has a truth."""
    x, y = hist.axis.Regular(2, 0, 2, label="Found"), hist.axis.Variable([0, 1, 2, 4], label="Other")
    bins = [[1, 0, 0, 0, 0], [0, 9, 0, 2, 0], [0, 3, 20, 4, 0], [0, 0, 0, 0, 1]]
    matrix, fakes = (
        booked([x, y], ["selected"], {"nominal": bins}),
        booked([x], ["selected"], {"nominal": [1, 2, 3, 4]}),
    )
    datasets = {
        "tt": dataset(
            [1, 2],
            matrices={"xy": matrix, "x/response": matrix, "x/fakes": fakes, "x/misses": -1 * fakes},
            region_cutflows={"selected": {"met.pt > 9": Step(events=4, sumw=8, sumw2=16)}},
        ),
        "W": dataset([1, 2], matrices={"xy": matrix}),
        "real": dataset([1, 2], kind="data", matrices={"xy": matrix}),
    }
    return results_of(datasets, **fields)
