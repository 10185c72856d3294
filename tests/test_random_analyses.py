"""Small random analyses, each against a plain loop over its events."""

import json
import math

import awkward as ak
import numpy as np
import pytest
from helpers import run, write, yield_of

TRIGGERS = ("HLT_A", "HLT_B", "HLT_C")
REGIONS = {
    "count(jets) >= 2": lambda e: len(e["jets"]) >= 2,
    "count(jets) < 2": lambda e: len(e["jets"]) < 2,
    "count(bjets) == 0 and met.pt > 40": lambda e: not any(j["b"] for j in e["jets"]) and e["met"] > 40,
    "jets[0].pt > 60": lambda e: max((j["pt"] for j in e["jets"]), default=0) > 60,
    "count(jets) >= 4": lambda e: len(e["jets"]) >= 4,
}
WEIGHTS = {
    "1 + jets.pt / 1000": lambda e: math.prod(1 + j["pt"] / 1000 for j in e["jets"]),
    "0.9": lambda e: 0.9,
    "where(met.pt > 50, 1.2, 0.7)": lambda e: 1.2 if e["met"] > 50 else 0.7,
}


def random_events(rng, n, runs, *, simulated):
    return [
        {
            "run": int(rng.choice(runs)),
            "luminosityBlock": int(rng.integers(1, 4)),
            "event": int(rng.integers(2**40)),
            **{trigger: bool(rng.random() < 0.6) for trigger in TRIGGERS},
            **({"genWeight": float(rng.choice([1.5, 1.0, -1.0], p=[0.45, 0.45, 0.1]))} if simulated else {}),
            "MET_pt": float(rng.exponential(50)),
            "MET_phi": float(rng.uniform(-3, 3)),
            "Jet": [
                {
                    "pt": 15 + rng.exponential(30),
                    "eta": rng.uniform(-3, 3),
                    "phi": rng.uniform(-3, 3),
                    "mass": 5.0,
                    "btagDeepFlavB": rng.random(),
                }
                for _ in range(rng.integers(0, 7))
            ],
        }
        for _ in range(n)
    ]


def written(path, events):
    array = ak.Array(events)
    columns = {name: array[name] for name in array.fields if name != "Jet"}
    return write(
        path, columns | {f"Jet_{field}": array.Jet[field] for field in array.Jet.fields}, {"genEventCount": len(events)}
    )


def selected(event, threshold, scale):
    x, y = (
        event["MET_pt"] * f(event["MET_phi"]) - scale * sum(j["pt"] * f(j["phi"]) for j in event["Jet"])
        for f in (math.cos, math.sin)
    )
    jets = [
        {"pt": j["pt"] * (1 + scale), "b": j["btagDeepFlavB"] >= threshold}
        for j in event["Jet"]
        if abs(j["eta"]) <= 2.5
    ]
    return {"jets": [jet for jet in jets if jet["pt"] >= 25], "met": math.hypot(x, y)}


@pytest.mark.parametrize("seed", range(10))
def test_yields_equal_a_plain_loop(tmp_path, seed):
    rng = np.random.default_rng(seed)
    cuts = {f"r{k}": str(cut) for k, cut in enumerate(rng.choice(list(REGIONS), 3, replace=False))}
    blind = "r0" if rng.random() < 0.5 else None
    min_jets, scale = int(rng.integers(0, 3)), float(rng.uniform(0.02, 0.2))
    nominal, up = map(str, rng.choice(list(WEIGHTS), 2, replace=False))
    eras, datasets, expected, data, overlapping = {}, {}, {}, {}, set()

    def regions_of(event, threshold, shift=0.0):
        seen = selected(event, threshold, shift)
        inside = [name for name, cut in cuts.items() if len(seen["jets"]) >= min_jets and REGIONS[cut](seen)]
        overlapping.update(inside if blind in inside and not shift else ())
        return seen, inside

    for number in range(rng.integers(1, 3)):
        era, runs, luminosity, threshold = (
            f"e{number}",
            [10 * number + 2, 10 * number + 3],
            rng.uniform(1, 5),
            rng.uniform(0.3, 0.9),
        )
        certified = {runs[0]: [[1, 3]], runs[1]: [[2, 2]]}
        (tmp_path / f"{era}.json").write_text(json.dumps(certified))
        eras[era] = {
            "luminosity": float(luminosity),
            "golden_json": f"{era}.json",
            "selection": {"btag_threshold": float(threshold)},
        }

        # Each primary dataset holds the events for which its triggers fired, so the datasets overlap.
        streams = [
            [str(t) for t in part]
            for part in np.array_split(rng.permutation(TRIGGERS)[: rng.integers(2, 4)], rng.integers(1, 3))
        ]
        triggers = [trigger for stream in streams for trigger in stream]
        collisions = random_events(rng, 120, runs, simulated=False)
        for k, stream in enumerate(streams):
            held = [event for event in collisions if any(event[trigger] for trigger in stream)]
            datasets[f"d{k}_{era}"] = {
                "files": written(tmp_path / f"d{k}_{era}.root", held),
                "triggers": stream,
                "era": era,
            }
        for event in collisions:
            is_certified = any(a <= event["luminosityBlock"] <= b for a, b in certified[event["run"]])
            if is_certified and any(event[trigger] for trigger in triggers):
                for region in regions_of(event, threshold)[1]:
                    data[region] = data.get(region, 0) + 1

        for k in range(rng.integers(1, 3)):
            name, events, cross_section = (
                f"s{k}_{era}",
                random_events(rng, 80, [1], simulated=True),
                rng.uniform(1, 100),
            )
            files = [written(tmp_path / f"{name}_{part}.root", events[40 * part : 40 * part + 40]) for part in (0, 1)]
            datasets[name] = {"files": files, "cross_section": float(cross_section), "era": era}
            norm = cross_section * luminosity / sum(event["genWeight"] for event in events)
            variations = {
                "nominal": (0, nominal),
                "sf_up": (0, up),
                "jes_up": (scale, nominal),
                "jes_down": (-scale, nominal),
            }
            for variation, (shift, weight) in variations.items():
                expected |= {(name, region, variation): 0 for region in cuts}
                for event in (event for event in events if any(event[trigger] for trigger in triggers)):
                    seen, inside = regions_of(event, threshold, shift)
                    for region in inside:
                        expected[name, region, variation] += norm * event["genWeight"] * WEIGHTS[weight](seen)

    results = run(
        tmp_path,
        datasets=datasets,
        eras=eras,
        selection={"min_jets": min_jets},
        regions={name: {"cut": cut} | ({"blind": True} if name == blind else {}) for name, cut in cuts.items()},
        observables=dict.fromkeys(["n_btags", "jet_pt", "jet_eta", "lepton_pt", "lepton_eta", "met"]),
        weights={"sf": {"nominal": nominal, "up": up}},
        jet_variations={"jes": {"scale": scale}},
        options={"chunk_size": int(rng.integers(35, 150))},
    )
    assert {key: yield_of(results, *key) for key in expected} == pytest.approx(expected)
    assert set(results.blinded) == overlapping | ({blind} - {None})
    for region in cuts:
        observed = sum(yield_of(results, name, region) for name in datasets if name.startswith("d"))
        assert observed == (0 if region in results.blinded else data.get(region, 0))
