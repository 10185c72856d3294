"""An analysis of a paper's size: 60 datasets, 8 regions, 30 observables and 51 variations."""

import itertools
import json
import time
from functools import partial

from running import command
from timing import as_commands, in_python

import hepreco
from hepreco.parallel import Processes
from hepreco.report.canvas import render
from hepreco.report.page import Report
from hepreco.running.runner import Entries, Run

N_DATASETS, EVENTS = 60, 1000
REGIONS = {
    f"{leptons}l_{jets}j_{tags}b": f"count(leptons) == {leptons} and count(jets) >= {jets} and count(bjets) >= {tags}"
    for leptons, jets, tags in itertools.product((0, 1), (2, 4), (1, 2))
}
RANGES = {"pt": (0, 400), "eta": (-2.5, 2.5), "phi": (-3.2, 3.2), "mass": (0, 50)}
OBSERVABLES = {  # 23, beside the seven standard ones
    f"jet_{place}_{field}": {"value": f"jets[{place}].{field}", "bins": 25, "range": RANGES[field]}
    for place, field in list(itertools.product(range(6), RANGES))[:23]
}
WEIGHTS = {
    f"w{i}": {"up": f"1 + {i + 1}e-5 * sum(jets.pt)", "down": f"1 - {i + 1}e-5 * sum(jets.pt)"} for i in range(25)
}


def analysis(inputs, n_datasets=N_DATASETS):
    """The path of its settings. Each dataset is a process of its own, which makes the most templates."""
    datasets = {
        f"sample_{number}": {"files": str(path), "cross_section": 1 + number, "sum_of_weights": "events"}
        for number, path in enumerate(inputs.small_files(n_datasets, EVENTS))
    }
    settings = {"luminosity": 1000, "models": [], "regions": REGIONS, "observables": OBSERVABLES, "weights": WEIGHTS}
    path = inputs.folder / f"speed/large_{n_datasets}.yaml"
    path.write_text(json.dumps({"datasets": datasets, **settings}))
    return path


def _events_alone(path):
    """Opening and checking the files, and filling the histograms, but nothing after that."""
    run = Run(hepreco.load_analysis(path), Processes(1))
    for name, file in run.plan.each_file():
        run.job(Entries.of(name, file, 0, file.n_events))


def on_one_core(inputs):
    path = analysis(inputs)
    run = partial(hepreco.run, output=inputs.output, workers=1, plots=False)
    run(analysis(inputs, 1))  # start-up
    events, whole = in_python(partial(_events_alone, path), partial(run, path), repeats=1, warm=True)
    start = time.process_time()
    hepreco.Results.load(inputs.output).datasets["sample_7"].histograms["met"]
    loading = time.process_time() - start
    yield f"large analysis: {whole:.1f} s, {whole / events:.2f} times its events' time"
    sizes = (
        f"{name} {(inputs.output / name).stat().st_size / 1e6:.0f} MB"
        for name in ("results.json", "histograms.parquet", "templates.root")
    )
    yield f"large analysis: {', '.join(sizes)}; one histogram loads in {loading:.2f} s"

    results = hepreco.Results.load(inputs.output)
    plots = [plot for gallery in Report(results, []).galleries() for plot in gallery.plots]
    (some,) = in_python(lambda: [render(results.style, plot) for plot in plots[::30]], repeats=1)
    yield f"large analysis: {some / len(plots[::30]):.2f} s for each of {len(plots)} figures"


def workers(inputs):
    jobs = (1, "--no-plots"), (1,), (2,)
    bare, one, two = as_commands(*(command(inputs, analysis(inputs), "--workers", *job) for job in jobs), repeats=1)
    yield f"large analysis, by the clock: {bare.wall:.0f} s and {bare.gigabytes:.2f} GB without figures"
    yield f"large analysis with all figures: {one.wall:.0f} s on one worker, and {two.wall:.0f} s on two"
