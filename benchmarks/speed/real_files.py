"""Runs on CMS's own NanoAOD."""

import json
import runpy
from functools import partial
from pathlib import Path

import plain_challenge
import plain_coffea
from inputs import NANOAOD
from running import LEPTON_JETS, baseline, command, datasets, jet_scales, run
from timing import as_commands, each_further_event, in_python

SIZES = 5000, 50_000
CHALLENGE = Path(__file__).parents[2] / "processors/grand_challenge.py"


def lzma(inputs):
    """With a lepton+jets region, which 0.5% of hadronic ttbar enters, and over a third of semileptonic."""
    ours = partial(run, inputs, regions=LEPTON_JETS)
    jobs = {
        "plain coffea": baseline,
        "no model": partial(ours, models="none"),
        "no model, not evaluated": partial(ours, models="none", evaluate=False),
        "cpt": ours,
    }
    chosen = {"hadronic": ["plain coffea", "cpt"], "semileptonic": list(jobs), "without tops": ["no model"]}
    for sample, names in chosen.items():
        sized = [lambda n, job=jobs[name], sample=sample: job([inputs.lzma(sample, n)]) for name in names]
        for name, (each, whole) in zip(names, each_further_event(sized, SIZES), strict=True):
            yield f"LZMA, {sample}, {name}: {each:.1f} us an event; {whole:.1f} s for a file of {SIZES[1]}"


def lzma_with_variations(inputs):
    def job(models, n):
        path = str(inputs.lzma("semileptonic", SIZES[1]))
        part = {"tt": datasets([path])["tt"] | {"entries": {path: [[0, n]]}}}
        return run(inputs, [], datasets=part, regions=LEPTON_JETS, jet_variations=jet_scales(50), models=models)

    for models, n in (("none", 50_000), ("cpt", 11_000)):
        ((each, _),) = each_further_event([partial(job, models)], (1000, n), repeats=1)
        yield f"LZMA, semileptonic, model {models}, 50 jet variations: {each:.0f} us an event"


def grand_challenge(inputs):
    example = runpy.run_path(str(CHALLENGE))["run"]
    corrections = inputs.public / "corrections/agc_corrections.json"
    model, found = inputs.public / "models/agc_assignment_xgboost.json", {}

    def ours(leave_out, n):
        path = inputs.folder / f"speed/challenge_{n}.json"
        files = [{"path": str(inputs.lzma("challenge", n)), "nevts": n}]
        path.write_text(json.dumps({"wjets": {"nominal": {"nevts_total": n, "files": files}}}))  # has every variation
        arguments = path, corrections, model, model, inputs.output, leave_out
        return lambda: found.update(ours=example(*arguments, workers=1, plots=False))

    def theirs(trees, n):
        about = {"process": "wjets", "variation": "nominal", "nevts": n}
        fileset = {"wjets": {"files": [str(inputs.lzma("challenge", n))], "metadata": about}}
        return lambda: found.update(theirs=plain_coffea.run(fileset, plain_challenge.Challenge(corrections, trees)))

    for name, trees, leave_out, n in (
        ("without its boosted trees", None, ["cpt_top_mass", "assigned_mass"], 100_000),
        ("with its boosted trees", model, ["cpt_top_mass"], 20_000),
    ):
        jobs = partial(ours, leave_out), partial(theirs, trees)
        (own, _), (plain, _) = each_further_event(jobs, (SIZES[0], n))
        if different := list(plain_challenge.differences(found["ours"], found["theirs"])):
            raise SystemExit(f"the Grand Challenge's histograms differ from plain coffea's: {different}")
        yield f"Grand Challenge {name}: {own:.0f} us an event, and plain coffea {plain:.0f}, with equal histograms"


def many_files(inputs):
    paths = inputs.nanoaod_copies(10)
    for name, job in (("run", partial(run, inputs)), ("plain coffea", baseline)):
        one, four = in_python(job(paths[:1]), job(paths[:4]), repeats=1)
        yield f"{name}, each further 200-event file: {(four - one) / 3:.2f} s"
    listing = inputs.folder / "speed/many_files.yaml"
    listing.write_text(json.dumps({"datasets": datasets(paths)}))
    (cost,) = as_commands(command(inputs, listing, "--workers", 1, "--no-plots"), repeats=1)
    yield f"run from the command line, {len(paths)} such files: {cost.cpu:.1f} s"


def small_file(inputs):
    (cost,) = as_commands(command(inputs, inputs.public / NANOAOD["semileptonic"]))
    yield f"run on 200 real events, with figures: {cost.wall:.1f} s by the clock"
