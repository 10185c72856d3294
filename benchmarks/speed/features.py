"""What each of an analysis's further features adds to a plain run on real NanoAOD, and to a call of cpt."""

from functools import partial

import awkward as ak
from real_files import SIZES
from running import LEPTON_JETS, run
from timing import each_further_event, in_python

import hepreco

SOURCES = ["Regrouped_Absolute", "Regrouped_FlavorQCD", "Regrouped_BBEC1", "Regrouped_EC2", "Regrouped_HF"]
DRAWS = 64


def _observable(value):
    return {"observables": {"own": {"value": value, "bins": 25, "range": [0, 500]}}}


def _settings(corrections):
    jets = {"file": str(corrections / "jet_jerc_Summer22_V3.json.gz"), "simulation": "Summer22_22Sep2023_V3_MC"}
    muon_id = {"file": str(corrections / "muon_mvaTTH_2022_SF.json.gz"), "name": "NUM_TightmvaTTH_DEN_LooseMuons"}
    factor = "muon_id(min(abs(muons.eta), 2.399), clip(muons.pt, 15, 499), '{}')".format
    factors = {"nominal": factor("nominal"), "up": factor("systup"), "down": factor("systdown")}
    theory = {"scale": {"envelope": "LHEScaleWeight"}, "pdf": {"hessian": "LHEPdfWeight"}}
    response = {"truth": {"value": "top_pair(truth).mass", "bins": 10, "range": [300, 1300]}}
    return {
        "nothing": {},
        "a Python function": _observable(lambda e: ak.sum(e.jets.pt, axis=1)),
        "all trijets": _observable("combinations(jets, 3).mass"),
        "a scale factor with its variations": {"corrections": {"muon_id": muon_id}, "weights": {"muon_id": factors}},
        "scale and PDF weights": {"weights": {name: own | {"shape_only": True} for name, own in theory.items()}},
        "jet corrections": {"jet_corrections": jets},
        "those with smearing and 12 variations": {
            "jet_corrections": jets | {"resolution": "Summer22_22Sep2023_JRV1_MC", "uncertainties": SOURCES}
        },
        "a response matrix": {"observables": {"own": _observable("sum(jets).mass")["observables"]["own"] | response}},
        "a skim": {"skim": {}},
    }


def in_a_run(inputs):
    def job(settings, n):
        files = [inputs.lzma("semileptonic", n)]
        return run(inputs, files, regions=LEPTON_JETS, models="none", evaluate=False, **settings)

    for name, settings in _settings(inputs.public / "corrections").items():
        ((each, _),) = each_further_event([partial(job, settings)], SIZES, repeats=1)
        yield f"LZMA, semileptonic, no model, with {name}: {each:.0f} us an event"


def of_cpt(inputs):
    model = hepreco.Model.load("cpt")
    for n in (200, 10_000):
        events = hepreco.read(inputs.file("tt", 10_000), stop=n)
        tops = model(events, draws=DRAWS)
        jobs = {
            "cpt": partial(model, events),
            f"with {DRAWS} draws": partial(model, events, draws=DRAWS),
            "top_pair": partial(hepreco.top_pair, events, tops),
            "top_pair of the draws": partial(hepreco.top_pair, events, tops.draws),
        }
        times = zip(jobs, in_python(*jobs.values(), repeats=1), strict=True)
        yield f"{n} events, us each: " + ", ".join(f"{name} {1e6 * seconds / n:.0f}" for name, seconds in times)
