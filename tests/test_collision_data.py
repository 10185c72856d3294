"""Triggers, certified runs, repeated events, blinding and eras."""

import json
import re

import numpy as np
import pytest
import uproot
from helpers import OTHER_SAMPLE, SAMPLE, branches, every_histogram, part, refused, run, without_truth, write, yield_of

import hepreco
from hepreco.report.stack import stack_of

EVERYTHING = {"all": "True"}


@pytest.fixture(scope="module")
def recorded():
    rng = np.random.default_rng(5)
    mu24 = rng.random(1500) < 0.9
    triggers = {"HLT_IsoMu24": mu24, "HLT_IsoMu27": mu24 & (rng.random(1500) < 0.8)}
    return without_truth(branches(OTHER_SAMPLE)) | triggers | {"run": np.repeat([297_100, 315_267], 750)}


def test_a_later_period_with_more_triggers_keeps_its_events(tmp_path, recorded):
    early, late = part(recorded, slice(750)), part(recorded, slice(750, None))
    datasets = {
        "early": {"files": write(tmp_path / "a.root", early), "triggers": ["HLT_IsoMu27"]},
        "late": {"files": write(tmp_path / "b.root", late), "triggers": ["HLT_IsoMu24", "HLT_IsoMu27"]},
    }
    results = run(tmp_path, datasets=datasets, regions=EVERYTHING)
    assert yield_of(results, "early", "all") == early["HLT_IsoMu27"].sum()
    assert yield_of(results, "late", "all") == late["HLT_IsoMu24"].sum()


def test_files_beside_their_merged_copy_are_refused(tmp_path, recorded):
    write(tmp_path / "d/merged.root", recorded)
    write(tmp_path / "d/part.root", part(recorded, slice(40, 70)))
    refused(tmp_path, r"merged\.root and .*part\.root hold some of the same events", datasets={"d": {"files": "d"}})
    twice = write(tmp_path / "twice.root", part(recorded, np.r_[0:100, 0:7]))
    refused(tmp_path, "7 of its events are there twice", datasets={"d": {"files": twice}})
    results = run(tmp_path, datasets={"d": {"files": twice, "repeated_events": "count"}}, regions=EVERYTHING)
    assert yield_of(results, "d", "all") == 107


@pytest.mark.parametrize("certified", [{"355862": [[1, 999]]}, {"315267": [[1, 999]]}])
def test_a_golden_json_of_another_year_is_refused(tmp_path, recorded, certified):
    (tmp_path / "golden.json").write_text(json.dumps(certified))
    datasets = {"d": {"files": write(tmp_path / "d.root", recorded)}}
    refused(tmp_path, "certifies no run like 297100", datasets=datasets, golden_json="golden.json")


def test_a_trigger_that_one_file_lacks_did_not_fire_there(tmp_path, recorded):
    early = {name: column[:750] for name, column in recorded.items() if name != "HLT_IsoMu24"}
    files = [write(tmp_path / "a.root", early), write(tmp_path / "b.root", part(recorded, slice(750, None)))]
    settings = {"triggers": "HLT_IsoMu24", "regions": EVERYTHING}
    results = run(tmp_path, datasets={"d": {"files": files}}, **settings)
    assert yield_of(results, "d", "all") == recorded["HLT_IsoMu24"][750:].sum()
    datasets = {"d": {"files": files}, "tt": {"files": str(SAMPLE)}}
    refused(tmp_path, "none of its events could count towards 'tt'", datasets=datasets, **settings)


REGIONS = {
    "control": "count(jets) < 5",
    "signal": {"cut": "count(jets) >= 5", "blind": True},
    "inside": "count(jets) >= 6",
    "inclusive": "True",
}


def test_no_output_gives_a_blinded_yield(tmp_path, recorded):
    datasets = {"tt": {"files": str(SAMPLE)}, "d": {"files": write(tmp_path / "d.root", recorded)}}
    settings = {"datasets": datasets, "friend_trees": True, "skim": True}
    seen = run(tmp_path, **settings, regions=REGIONS | {"signal": "count(jets) >= 5"})
    secrets = {int(yield_of(seen, "d", region)) for region in ("signal", "inside", "inclusive")}

    lines = []
    results = run(tmp_path, **settings, regions=REGIONS, options={"log": lines.append})
    data = results.datasets["d"]
    assert results.blinded == ["signal", "inside", "inclusive"]
    assert yield_of(results, "d", "control") == yield_of(seen, "d", "control")
    assert all(
        not h[region, ...].values(flow=True).any() for h in every_histogram(data).values() for region in results.blinded
    )
    assert (data.counts, data.cutflow, data.region_cutflows, data.sum_of_weights) == ({}, {}, {}, 0)
    assert [path.parent.name for path in (tmp_path / "out").glob("*/*/*.root")] == ["tt", "tt"]
    assert set(results.provenance["files"]["d"].values()) == {None}
    texts = [*lines, *(path.read_text() for path in (tmp_path / "out").iterdir() if path.suffix in (".csv", ".tex"))]
    texts.append((tmp_path / "out/summary.json").read_text())
    assert not [
        secret for secret in secrets for text in texts if re.search(rf"(?<![\w.-]){secret}(\.0)?(?![\w.])", text)
    ]
    with uproot.open(tmp_path / "out/templates.root") as templates:
        assert [region for region in REGIONS if f"{region}/met/data" in templates] == ["control"]


def test_the_analyst_can_unblind_each_output(tmp_path, recorded):
    results = run(
        tmp_path,
        datasets={"d": {"files": write(tmp_path / "d.root", recorded)}},
        regions=REGIONS | {"inclusive": {"cut": "True", "blind": False}},
        friend_trees=True,
        unblind=["cutflow", "friend_trees"],
    )
    assert results.blinded == ["signal", "inside"]
    assert yield_of(results, "d", "inclusive") == results.datasets["d"].counts["events"] == 1500
    assert (tmp_path / "out/friends/d/d.root").exists()


def test_a_simulated_dataset_named_data_keeps_its_templates(tmp_path, recorded):
    datasets = {"data": {"files": str(SAMPLE)}, "real": {"files": write(tmp_path / "d.root", recorded)}}
    run(tmp_path, datasets=datasets)
    with uproot.open(tmp_path / "out/templates.root") as templates:
        sums = [templates[key].values().sum() for key in templates.keys(filter_classname="TH1D") if "/met/" in key]
    assert sorted(sums) == [1212, 2433]


def test_two_eras_in_one_run_equal_the_sum_of_two_runs(tmp_path, recorded):
    simulation = write(
        tmp_path / "tt.root",
        branches(stop=1500) | {k: v for k, v in recorded.items() if "HLT" in k},
        {"genEventCount": 1500},
    )
    eras, datasets = {}, {}
    for era, entries, luminosity, trigger, threshold, factor in (
        ("early", slice(750), 2, "HLT_IsoMu27", 0.3, 0.9),
        ("late", slice(750, None), 3, "HLT_IsoMu24", 0.995, 1.1),
    ):
        (tmp_path / f"{era}.json").write_text(json.dumps({str(recorded["run"][entries][0]): [[1, 999]]}))
        eras[era] = {
            "luminosity": luminosity,
            "golden_json": f"{era}.json",
            "triggers": trigger,
            "selection": {"btag_threshold": threshold},
            "weights": {"trigger": {"nominal": str(factor), "up": str(factor + 0.1)}},
        }
        datasets[era] = {
            f"tt_{era}": {"files": simulation, "cross_section": 800, "group": "tt"},
            f"d_{era}": {"files": write(tmp_path / f"{era}.root", part(recorded, entries))},
        }
    shared = {"regions": {"r": "count(bjets) == 0 and count(jets) >= 3"}, "jet_variations": {"jes": {"scale": 0.03}}}
    apart = {era: stack_of(run(tmp_path, datasets=datasets[era], **eras[era], **shared), "r", "met") for era in eras}
    every = {name: dataset | {"era": era} for era in eras for name, dataset in datasets[era].items()}
    results = run(tmp_path, datasets=every, eras=eras, uncorrelated="trigger", **shared)

    def total(stack, variation):
        return stack.sumw[:, stack.variations.index(variation)].sum(axis=0)

    both, (early, late) = stack_of(results, "r", "met"), apart.values()
    assert results.luminosity == 5
    np.testing.assert_array_equal(both.data.values(), early.data.values() + late.data.values())
    for joint, one, other in (("nominal",) * 3, ("jes_down",) * 3, ("trigger_late_up", "nominal", "trigger_up")):
        np.testing.assert_allclose(total(both, joint), total(early, one) + total(late, other))
    summary = json.loads((tmp_path / "out/eras/late/summary.json").read_text())
    assert summary["yields"]["r"]["data"] == late.data.values().sum() != early.data.values().sum()
    refused(tmp_path, "'tt_early' needs one era", datasets=every | datasets["early"], eras=eras)
    refused(tmp_path, "era 'late' has no data", datasets={k: v for k, v in every.items() if k != "d_late"}, eras=eras)


def test_the_same_events_in_two_eras_are_refused(tmp_path, recorded):
    files = write(tmp_path / "a.root", recorded), write(tmp_path / "b.root", part(recorded, slice(99)))
    datasets = {era: {"files": file, "era": era} for era, file in zip("AB", files, strict=True)}
    with pytest.raises(hepreco.HeprecoError, match="may share events"):
        run(tmp_path, datasets=datasets, eras={era: {"luminosity": 1} for era in "AB"})


def test_a_weight_for_data_is_refused(tmp_path):
    datasets = {"d": {"files": str(OTHER_SAMPLE), "data": True}}
    refused(tmp_path, "never weighted", datasets=datasets, weights={"fakes": {"nominal": "0.2", "datasets": "d"}})
