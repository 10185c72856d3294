"""`hepreco run` and the small commands."""

import contextlib
import io
import json
import runpy
import sys
import tempfile
from functools import partial

from timing import as_commands, in_python

import hepreco

FEW, SOME, MANY = 2000, 40_000, 400_000
WEIGHTS = {
    f"w{i}": {
        "nominal": "1 + 0.0001 * jets.pt",
        "up": f"1 + 0.000{i + 2} * jets.pt",
        "down": f"1 - 0.000{i + 2} * jets.pt",
    }
    for i in range(5)
}


def _datasets(files):
    return {"tt": {"files": list(map(str, files)), "repeated_events": "count"}}  # the many small files are copies


def _run(inputs, files, **settings):
    analysis = hepreco.Analysis(datasets=_datasets(files), **settings)
    return partial(hepreco.run, analysis, inputs.output, workers=1, plots=False)


def _baseline(inputs, files):
    def run():
        sys.argv[1:] = map(str, files)
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            runpy.run_path(str(inputs.baseline), run_name="__main__")

    return run


def _command(inputs, *arguments):
    return ["-m", "hepreco", "run", *arguments, "-o", inputs.output]


def large_files(inputs):
    """A run on a few events is subtracted: it costs what any run does, such as writing the results."""
    for sample in inputs.top_samples:
        n = MANY // 4 if sample == "tttt" else MANY
        jobs = {"plain coffea": partial(_baseline, inputs)} if inputs.baseline else {}
        jobs |= {"no model": partial(_run, inputs, models="none"), "cpt": partial(_run, inputs)}
        times = in_python(*(job([inputs.file(sample, size)]) for job in jobs.values() for size in (FEW, n)))
        each = {name: (times[2 * i + 1] - times[2 * i]) / (n - FEW) for i, name in enumerate(jobs)}
        for name, cost in each.items():
            beside = f", {cost / each['plain coffea']:.2f} of plain coffea's" if inputs.baseline else ""
            yield f"run, {sample}, {name}: {1e6 * cost:.1f} us an event{beside}"

    for model, n in (("none", MANY), ("cpt", MANY // 4)):
        files = [inputs.file("tt", n)]
        nominal = {name: {"nominal": weight["nominal"]} for name, weight in WEIGHTS.items()}
        plain, varied = in_python(*(_run(inputs, files, models=model, weights=w) for w in (nominal, WEIGHTS)))
        yield f"run, model {model}, with 10 variations of 5 jet weights: {varied / plain:.2f} times as long"


def many_files(inputs):
    if not inputs.nanoaod:
        return
    paths = inputs.nanoaod_copies(100)
    one, six = in_python(_run(inputs, paths[:1]), _run(inputs, paths[:6]))
    yield f"run, each further 200-event file: {(six - one) / 5:.2f} s"
    if inputs.baseline:
        # Other files each time, as coffea keeps what it has learned of one.
        fresh = iter(paths)
        first, four = in_python(*(lambda n=n: _baseline(inputs, [next(fresh) for _ in range(n)])() for n in (1, 4)))
        theirs = (four - first) / 3
        yield f"plain coffea, each further file: {theirs:.2f} s, {theirs / ((six - one) / 5):.1f} times ours"
    lists = {n: inputs.folder / f"speed/{n}_files.yaml" for n in (10, 100)}
    for n, listing in lists.items():
        listing.write_text(json.dumps({"datasets": _datasets(paths[:n])}))
    commands = (_command(inputs, listing, "--workers", 1, "--no-plots") for listing in lists.values())
    ten, hundred = as_commands(*commands, repeats=1)
    yield f"run from the command line, 10 and 100 such files: {ten.cpu:.1f} and {hundred.cpu:.1f} s"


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
            "run": _command(inputs, path, "--workers", 1),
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
        "run": [_command(inputs, inputs.file("tt", n), "--no-plots") for n in (100_000, 1_000_000)],
        "generate": [[*generate, n] for n in (4000, 24_000)],
    }
    for name, sizes in jobs.items():
        costs = as_commands(*([*job, "--workers", n] for n in (1, 2) for job in sizes), repeats=1)
        small, large, small_on_two, large_on_two = (cost.wall for cost in costs)
        gain = (large - small) / (large_on_two - small_on_two)
        yield f"{name}, two workers: {gain:.2f} times as fast; {large:.0f} s to {large_on_two:.0f} s with start-up"
