"""What a dataset is, and what it weighs."""

import json

import numpy as np
import pytest
from helpers import OTHER_SAMPLE, SAMPLE, branches, part, refused, run, without_truth, write, yield_of

import hepreco
from hepreco.report.stack import stack_of

EVERYTHING = {"all": "True"}


def fileset(folder, **datasets):
    (folder / "fileset.json").write_text(json.dumps(datasets))
    return "fileset.json"


def test_data_with_a_dummy_cross_section_is_never_stacked(tmp_path):
    columns = without_truth(branches(OTHER_SAMPLE))
    tt = {"files": {str(SAMPLE): "Events"}, "metadata": {"xsec": 800}}
    settings = {"luminosity": 2, "regions": {"signal": {"cut": "count(jets) > 4", "blind": True}}}

    def listing(run_number):
        file = write(tmp_path / f"{run_number}.root", columns | {"run": np.full(1500, run_number)})
        return fileset(tmp_path, tt=tt, d={"files": {file: "Events"}, "metadata": {"xsec": 1}})

    refused(tmp_path, "'data: true' or 'data: false'", fileset=listing(1), **settings)
    for own in ({"fileset": listing(1), "datasets": {"d": {"data": True}}}, {"fileset": listing(315_267)}):
        results = run(tmp_path, **own, **settings)
        assert (results.datasets["d"].kind, list(results.groups), yield_of(results, "d", "signal")) == (
            "data",
            ["tt"],
            0,
        )


def test_a_mistyped_source_of_truth_is_refused(tmp_path):
    file = write(tmp_path / "a.root", without_truth(branches(stop=50)) | {"weight_mc": np.full(50, 2.0)})
    for source in ("wieght_mc", "eventWeight"):
        refused(tmp_path, source, datasets={"tt": {"files": file}}, layout={"branches": {"genWeight": source}})


def test_a_file_without_a_runs_tree_must_say_whether_it_is_whole(tmp_path):
    columns = branches()
    skim = {"files": write(tmp_path / "a.root", part(columns, columns["MET_pt"] > 100)), "cross_section": 3000}
    refused(tmp_path, "no Runs tree to tell whether it is a skim", luminosity=1, datasets={"tt": skim})
    results = run(tmp_path, luminosity=1, regions=EVERYTHING, datasets={"tt": skim | {"sum_of_weights": 3000}})
    assert yield_of(results, "tt", "all") == pytest.approx(np.sum(columns["MET_pt"] > 100))


def test_a_filesets_steps_tree_and_sums_are_kept(tmp_path):
    columns = {k: v * 1000 if k.endswith(("_pt", "_mass")) else v for k, v in branches(stop=600).items()}
    file = write(tmp_path / "mev.root", columns, tree="nominal")
    place = {"object_path": "nominal", "steps": [[0, 100], [300, 450]], "num_entries": 600}
    listed = fileset(tmp_path, tt={"files": {file: place}, "metadata": {"xsec": 6, "sum_genweights": 1200}})
    settings = {"fileset": listed, "layout": {"unit": "MeV"}, "luminosity": 10, "options": {"chunk_size": 70}}
    tt = run(tmp_path, **settings).datasets["tt"]
    passed = np.asarray(hepreco.Selection()(hepreco.read(SAMPLE, stop=600)).passed)
    assert (tt.counts["events"], tt.counts["selected"]) == (250, passed[:100].sum() + passed[300:450].sum())
    assert tt.scale == pytest.approx(60 / (1200 * 250 / 600))
    refused(tmp_path, "its layout 'other'", **settings | {"layout": {"tree": "other"}})


@pytest.mark.parametrize(
    ("entry", "match"),
    [
        ({"files": {str(SAMPLE): {"object_path": "Events", "steps": [[0, 200], [100, 300]]}}}, "counted twice"),
        ({"files": {str(SAMPLE): {"object_path": "Events", "steps": [[0, 9000]]}}}, "has 3000 entries"),
        ({"files": [str(SAMPLE)], "metadata": {"xsec": 5, "kfactor": 1.2}}, "'kfactor', which hepreco would not apply"),
        ({"files": [str(SAMPLE)], "metadata": {"xsec": 5, "cross_section": 6}}, "two values for cross_section"),
        ({"files": [str(SAMPLE)], "xsec": 5}, "unknown key 'xsec'"),
    ],
)
def test_no_field_of_a_fileset_is_dropped(tmp_path, entry, match):
    refused(tmp_path, match, fileset=fileset(tmp_path, tt=entry))


def test_a_fileset_in_python_with_the_grand_challenges_variations():
    def entry(path, variation):
        return {"files": [f"{path}:Events"], "metadata": {"process": "ttbar", "variation": variation, "xsec": 729.84}}

    analysis = hepreco.Analysis(fileset={"a": entry(SAMPLE, "nominal"), "b": entry(OTHER_SAMPLE, "scaledown")})
    assert analysis.datasets["a"].files == (str(SAMPLE),)
    assert (analysis.group_of("b"), analysis.datasets["b"].alternative.variation) == ("ttbar", "scale_down")


def test_an_alternative_sample_without_a_cross_section_is_scaled_to_the_nominal_one(tmp_path):
    other = {"files": str(OTHER_SAMPLE), "alternative": {"to": "tt", "systematic": "shower"}}
    datasets = {"tt": {"files": str(SAMPLE)}, "other": other}
    np.testing.assert_allclose(stack_of(run(tmp_path, datasets=datasets), "selected").systematic_errors(), [[9], [9]])
    refused(tmp_path, "two datasets are the variation shower_up", datasets=datasets | {"again": other})
    refused(tmp_path, "'shower' names two systematics", datasets=datasets, weights={"shower": {"up": "1.1"}})


def test_files_of_two_generators_are_not_summed_with_their_raw_weights(tmp_path):
    heavy = write(tmp_path / "heavy.root", branches(OTHER_SAMPLE, stop=200) | {"genWeight": np.full(200, 337.0)})
    with pytest.raises(hepreco.HeprecoError, match=r"about 337 in .*heavy\.root but 1 in"):
        hepreco.run([SAMPLE, heavy], tmp_path / "out")
    for choice, total in (("stored", 3000 + 337 * 200), ("sign", 3200)):
        both = {"files": [str(SAMPLE), heavy], "generator_weights": choice}
        assert yield_of(run(tmp_path, datasets={"tt": both}, regions=EVERYTHING), "tt", "all") == total


def test_one_huge_weight_is_refused_and_a_steep_spectrum_is_not(tmp_path):
    columns = branches()
    weights = np.ones(3000)
    weights[np.flatnonzero(~np.asarray(hepreco.Selection()(hepreco.read(SAMPLE)).passed))[0]] = 1e5

    def dataset(name, weights):
        file = write(tmp_path / name, columns | {"genWeight": weights})
        return {"files": file, "cross_section": 3000, "sum_of_weights": "events"}

    spiked = dataset("spiked.root", weights)
    refused(tmp_path, r"genWeight of 1e\+05 stands far above", luminosity=1, datasets={"tt": spiked})
    results = run(tmp_path, luminosity=1, datasets={"tt": spiked | {"generator_weights": "sign"}})
    assert yield_of(results, "tt") == pytest.approx(2433)
    steep = dataset("steep.root", np.random.default_rng(1).uniform(15, 7000, 3000) ** -4.5)
    assert yield_of(
        run(tmp_path, luminosity=1, datasets={"tt": steep}, regions=EVERYTHING), "tt", "all"
    ) == pytest.approx(3000)


def test_simulated_events_in_two_files_of_one_process_are_refused(tmp_path):
    some = write(tmp_path / "some.root", branches(start=700, stop=800))
    refused(tmp_path, "hold some of the same events", datasets={"tt": {"files": [str(SAMPLE), some]}})
    grouped = {"a": {"files": str(SAMPLE), "group": "tt"}, "b": {"files": some, "group": "tt"}}
    refused(tmp_path, "hold some of the same events", datasets=grouped)
    # Two samples may well number their events alike.
    alike = write(
        tmp_path / "alike.root",
        branches(OTHER_SAMPLE, stop=100)
        | {k: v for k, v in branches(stop=100).items() if k in ("run", "luminosityBlock", "event")},
    )
    assert run(tmp_path, datasets={"tt": {"files": [str(SAMPLE), alike]}}).datasets["tt"].counts["events"] == 3100


def test_a_dataset_that_is_mostly_not_finite_is_refused(tmp_path):
    file = write(tmp_path / "a.root", branches(stop=100) | {"MET_pt": np.where(np.arange(100) % 2, np.nan, 30)})
    with pytest.raises(hepreco.HeprecoError, match="50% of its events"):
        run(tmp_path, datasets={"tt": {"files": file}})


def test_a_folder_gives_all_its_files(tmp_path):
    write(tmp_path / "elsewhere/b.ROOT", branches(stop=20))
    write(tmp_path / "in/a.pool.root.1", branches(start=20, stop=50))
    (tmp_path / "in/linked").symlink_to(tmp_path / "elsewhere")
    assert run(tmp_path, datasets={"tt": {"files": "in"}}).datasets["tt"].counts["events"] == 50
