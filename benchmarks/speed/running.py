"""`hepreco run` and the small commands."""

import tempfile
from functools import partial

import plain_coffea
from timing import as_commands, each_further_event, in_python

import hepreco

FEW, SOME, MANY = 2000, 40_000, 400_000
LEPTON_JETS = {"lepton_jets": "count(leptons) == 1 and count(jets) >= 4 and count(bjets) >= 1"}
WEIGHTS = {
    f"w{i}": {
        "nominal": "1 + 0.0001 * jets.pt",
        "up": f"1 + 0.000{i + 2} * jets.pt",
        "down": f"1 - 0.000{i + 2} * jets.pt",
    }
    for i in range(5)
}


def datasets(files):
    return {"tt": {"files": list(map(str, files)), "repeated_events": "count"}}  # the inputs are copies


def run(inputs, files, **settings):
    analysis = hepreco.Analysis(**{"datasets": datasets(files)} | settings)
    return partial(hepreco.run, analysis, inputs.output, workers=1, plots=False)


def baseline(files):
    return partial(plain_coffea.run, {"tt": list(map(str, files))}, plain_coffea.Triplets())


def command(inputs, *arguments):
    return ["-m", "hepreco", "run", *arguments, "-o", inputs.output]


def large_files(inputs):
    """A run on a few events is subtracted: it costs what any run does, such as writing the results."""
    for sample in inputs.top_samples:
        for name, job, n in (
            ("plain coffea", baseline, MANY // 4),
            ("no model", partial(run, inputs, models="none"), MANY),
            ("cpt", partial(run, inputs), SOME // 2),
        ):
            ((cost, _),) = each_further_event([lambda size, j=job, s=sample: j([inputs.file(s, size)])], (FEW, n))
            yield f"run, {sample}, {name}: {cost:.1f} us an event"

    for model, n in (("none", MANY), ("cpt", SOME // 4)):
        files = [inputs.file("tt", n)]
        nominal = {name: {"nominal": weight["nominal"]} for name, weight in WEIGHTS.items()}
        plain, varied = in_python(*(run(inputs, files, models=model, weights=w) for w in (nominal, WEIGHTS)))
        yield f"run, model {model}, with 10 variations of 5 jet weights: {varied / plain:.2f} times as long"


def formats(inputs):
    for suffix, block in ((".root", "basket"), (".parquet", "row group")):
        paths = [inputs.in_one_block(n, suffix) for n in (100_000, 1_000_000)]
        few, many = in_python(*(run(inputs, [path], models="none") for path in paths), repeats=1)
        yield f"run, ten times the events in one {block}: {many / few:.1f} times as long"
    paths = [inputs.public / f"cms/nano_dy{kind}.root" for kind in ("_rntuple", "")]
    rntuple, ttree = in_python(*(run(inputs, [path], models="none") for path in paths))
    yield f"run, 40 events in an RNTuple: {rntuple:.2f} s, {rntuple / ttree:.2f} times a TTree's"


def jet_variations(inputs):
    files = [inputs.file("tt", 50_000)]
    jobs = {}, {"regions": LEPTON_JETS}, {"regions": LEPTON_JETS, "jet_variations": jet_scales(20)}
    run(inputs, [inputs.file("tt", FEW)], **jobs[-1] | {"jet_variations": jet_scales(2)})()  # start-up
    plain, nominal, varied = in_python(*(run(inputs, files, **settings) for settings in jobs), repeats=1, warm=True)
    yield (
        f"run with cpt, a lepton+jets region and 20 jet variations: {varied / plain:.1f} times a plain run, "
        f"and {varied / nominal:.1f} times the region's without them"
    )


def jet_scales(n_variations):
    return {f"scale_{i}": {"scale": 0.002 * (i + 1)} for i in range(n_variations // 2)}


def commands(inputs):
    (usage,) = as_commands(["-m", "hepreco", "--help"])
    yield f"hepreco --help: {usage.wall:.2f} s"
    with tempfile.TemporaryDirectory() as empty:
        caches = {"NUMBA_CACHE_DIR": empty, "MPLCONFIGDIR": empty}
        (first,) = as_commands(["-m", "hepreco", "demo", "-o", inputs.output], repeats=1, **caches)
    yield f"hepreco demo, with nothing compiled yet: {first.wall:.1f} s"
    for size in (SOME, MANY):
        path = inputs.file("tt", size)
        jobs = {
            "inspect": ["-m", "hepreco", "inspect", path],
            "run": command(inputs, path, "--workers", 1),
            "plot": ["-m", "hepreco", "plot", inputs.output],
        }
        costs = as_commands(*jobs.values(), repeats=1)
        yield f"{size} events, start-up included: " + ", ".join(
            f"{j} {c.wall:.1f} s" for j, c in zip(jobs, costs, strict=True)
        )


def workers(inputs):
    """By the clock. A small job is subtracted, to take out the start-up."""
    generate = ["-m", "hepreco", "generate", "tt", "-o", inputs.output / "generated.root", "-n"]
    jobs = {
        "run": [command(inputs, inputs.file("tt", n), "--no-plots") for n in (100_000, MANY)],
        "generate": [[*generate, n] for n in (4000, 24_000)],
    }
    for name, sizes in jobs.items():
        costs = as_commands(*([*job, "--workers", n] for n in (1, 2) for job in sizes), repeats=1)
        small, large, small_on_two, large_on_two = (cost.wall for cost in costs)
        gain = (large - small) / (large_on_two - small_on_two)
        yield f"{name}, two workers: {gain:.2f} times as fast; {large:.0f} s to {large_on_two:.0f} s with start-up"
