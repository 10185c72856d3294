"""The generator-level filter."""

import json

import awkward as ak
import numpy as np
import pytest
from helpers import SAMPLE, assert_same_results, branches, command, nanoevents, run, run_examples, write, yield_of
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

import hepreco
from hepreco.generate.block import Generation
from hepreco.generate.sample import generate
from hepreco.systems.boosted_trees import BoostedTrees
from hepreco.systems.mc_filter.filtering import ks_test
from hepreco.systems.mc_filter.sampling import Costs, best_scale, calibration, keep_probability
from hepreco.training.boosting import boost

TINY = {"width": 16, "hidden": 16, "layers": 1}


@pytest.fixture(scope="module")
def shipped():
    return hepreco.Model.load("filter-upsilon4s")


@pytest.fixture(scope="module")
def upsilon_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("upsilon") / "upsilon.root"
    generate("upsilon4s", 20_000, path, seed=902, settings=Generation(skim={"repeats": 5}))
    return path


@pytest.fixture(scope="module")
def upsilons(upsilon_file):
    return hepreco.read(upsilon_file)


def test_decay_trees_and_the_skim(upsilons):
    particles = upsilons.GenPart
    assert ak.all(particles.pdgId[:, 0] == 300553)
    assert ak.all((particles.genPartIdxMother[:, 1:3] == 0) & (abs(particles.pdgId[:, 1:3]) == 511))
    assert ak.all(particles.genPartIdxMother < ak.local_index(particles))
    from_b = particles[(particles.genPartIdxMother == 1) | (particles.genPartIdxMother == 2)]
    assert np.median(np.asarray(from_b.sum(axis=1).mass)) == pytest.approx(10.5794, abs=1e-3)
    assert ak.mean(from_b.vz[:, 0]) == pytest.approx(0.455 * 0.283, rel=0.05)  # c tau times beta gamma
    assert ak.mean(upsilons.passSkim) == pytest.approx(0.05, abs=0.01)
    assert ak.mean(upsilons.passProbability) == pytest.approx(ak.mean(upsilons.passSkim), abs=0.005)
    tags = upsilons.Reco[upsilons.passSkim == 1]
    assert ak.all((tags.Mbc > 5.24) & (abs(tags.deltaE) < 0.15))
    assert 0.05 < ak.mean(tags.Mbc < 5.27) < 0.6  # wrong combinations lie outside the peak


def test_the_speedup_formula():
    passes = np.arange(1000) < 50
    assert Costs().sampling_speedup(np.where(passes, 1, 1e-9), np.ones(1000), passes * 1.0) == pytest.approx(
        17.5, abs=0.05
    )
    p, ones = np.random.default_rng(0).beta(0.2, 3.8, 50_000), np.ones(50_000)
    best = keep_probability(p, best_scale(p, ones, p, Costs(), 0.01), 0.01)
    others = (np.clip(scale * p**power, 0.01, 1) for scale in (1, 2, 4) for power in (0.3, 0.7, 1))
    assert Costs().sampling_speedup(best, ones, p) > max(Costs().sampling_speedup(q, ones, p) for q in others)


def test_calibration_softens_logits_that_are_too_sure_and_no_others():
    true, ones = np.linspace(-9, 3, 500), np.ones(500)
    assert calibration(2 * true + 1, expit(true), ones) == pytest.approx((0.5, -0.5), abs=1e-3)
    assert calibration(true / 2, expit(true), ones)[0] == 1


def test_sampling_is_unbiased_and_keyed_to_the_event(shipped, upsilons):
    found = shipped(upsilons)
    assert ak.min(found.keep) >= 0.01
    assert ak.all((found.weight == 0) | (found.weight == 1 / found.keep))
    assert ak.sum(found.weight) == pytest.approx(len(upsilons), abs=3.5 * np.sqrt(ak.sum(1 / found.keep - 1)))
    assert shipped(upsilons[777:999]).tolist() == found[777:999].tolist()
    assert shipped(upsilons[:500], seed=1).weight.tolist() != found.weight[:500].tolist()
    assert ak.mean(shipped(upsilons[:500], costs={"generation": 50}).keep) > ak.mean(found.keep[:500])


def test_p_values_are_calibrated_and_catch_a_cut():
    rng = np.random.default_rng(0)
    x = rng.integers(0, 40, 5000)
    keep = np.clip(rng.beta(2, 1, 5000) * (0.3 + x / 40), 0.01, 1)
    true, noise = np.bincount(x), np.bincount(x, 1 / keep - 1)
    p_values = [ks_test(true, np.bincount(x, (rng.random(5000) < keep) / keep), noise, rng)[1] for _ in range(400)]
    assert 0.025 < np.mean(np.array(p_values) < 0.05) < 0.08
    cut = keep > 0.4
    assert ks_test(true, np.bincount(x, cut / cut.mean()), true * (1 / cut.mean() - 1), rng)[1] < 0.001


def test_stored_trees_equal_xgboosts_also_on_their_thresholds():
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.normal(size=(600, 2)), rng.integers(-2, 3, 600)])
    label = x[:, 0] + x[:, 1] ** 2 + x[:, 2] > rng.normal(size=600)
    booster = boost([(x, label, rng.random(600))], 20, base_score=0.7)
    np.testing.assert_allclose(
        BoostedTrees.from_xgboost(booster, logit(0.7)).probability(x), booster.inplace_predict(x), rtol=1e-5
    )


def test_a_fine_tuned_filter_reweights_with_its_own_variables(tmp_path, upsilon_file, upsilons):
    settings = {"start_from": "filter-upsilon4s", "epochs": 1, "validation_fraction": 0.8, "spectators": {}}
    with pytest.raises(hepreco.HeprecoError, match=r"'passProbability' averages 0\.0[45].*set 'probability: null'"):
        hepreco.train(upsilon_file, tmp_path / "m.onnx", label="passSkim and Reco_tagSize <= 6", **settings)
    model = hepreco.train(upsilon_file, tmp_path / "m.onnx", reweight={"size": "Reco_tagSize"}, **settings)
    assert list(model.card.variables) == ["size"]
    passing = upsilons[upsilons.passSkim == 1]
    weight, size = np.asarray(model(passing, reweight=True).reweight), np.asarray(passing.Reco.tagSize)
    assert weight.mean() == pytest.approx(1, abs=0.05)
    assert abs(np.average(size, weights=weight) - size.mean()) < abs(size[weight > 0].mean() - size.mean()) / 2


def test_a_run_measures_what_the_arrays_give(tmp_path, shipped, upsilon_file, upsilons):
    settings = {"datasets": {"b": {"files": str(upsilon_file)}}, "models": "filter-upsilon4s"}
    in_chunks = run(tmp_path, **settings, options={"chunk_size": 7000})
    assert_same_results(run(tmp_path, **settings, options={"plots": True}), in_chunks)
    assert (tmp_path / "out/filter_b_filter_upsilon4s_variable_thrust.pdf").exists()
    summary = json.loads((tmp_path / "out/summary.json").read_text())["filtering"]["b"]["filter_upsilon4s"]
    found, passes = shipped(upsilons, reweight=True), np.asarray(upsilons.passSkim) == 1
    assert summary["auc"] == pytest.approx(roc_auc_score(passes, found.score), abs=1e-3)
    time = 0.08 + 0.63 + 97.04 * ak.mean(found.keep)
    assert summary["methods"]["sampled"]["speedup"] == pytest.approx(97.12 / time / ak.mean(1 / found.keep[passes]))
    assert summary["methods"]["sampled"]["speedup"] > 2
    assert summary["methods"]["reweighted"]["yield_ratio"] == pytest.approx(ak.mean(found.reweight[passes]))
    assert summary["methods"]["reweighted"]["yield_ratio"] == pytest.approx(1, abs=0.1)
    assert [summary["variables"][name]["seen"] for name in ("Mbc", "nTracks")] == [True, False]


def test_faulty_trees_get_a_result(shipped, upsilons):
    def scores(**changes):
        particles = upsilons.GenPart[:50]
        for field, values in changes.items():
            particles = ak.with_field(particles, values, field)
        return shipped(ak.zip({"GenPart": particles}, depth_limit=1))

    mother, pdg = upsilons.GenPart.genPartIdxMother[:50], upsilons.GenPart.pdgId[:50]
    assert scores(genPartIdxMother=ak.where(mother < 0, 9999, mother)).score.tolist() == scores().score.tolist()
    assert ak.all(np.isfinite(scores(genPartIdxMother=ak.where(mother < 0, 5, mother)).score))
    assert (
        scores(pdgId=ak.where(pdg == 22, 777, pdg)).score.tolist()
        == scores(pdgId=ak.where(pdg == 22, 888, pdg)).score.tolist()
    )
    assert scores(pt=upsilons.GenPart.pt[:50] * np.nan).weight.tolist() == [1] * 50


def test_filtered_upsilons_skip_the_skim_and_keep_the_yield(tmp_path, upsilons):
    done = command("generate", "upsilon4s", "-n", 20_000, "--filter", "filter-upsilon4s", "-o", tmp_path / "a.root")
    assert done.returncode == 0, done.stderr
    dataset = {"files": "a.root", "cross_section": 2}
    results = run(
        tmp_path, luminosity=10_000, datasets={"b": dataset}, regions={"skim": "passSkim"}, models="filter-upsilon4s"
    )
    assert results.datasets["b"].counts["events"] < 5000
    assert results.datasets["b"].sum_of_weights == pytest.approx(20_000)
    assert yield_of(results, "b", "skim") == pytest.approx(ak.sum(upsilons.passSkim), rel=0.15)
    with pytest.raises(hepreco.HeprecoError, match="collection: HardPart"):
        generate("tt", 10, tmp_path / "b.root", event_filter=hepreco.Model.load("filter-upsilon4s"))


def test_ttbar_that_learns_its_filter_has_the_plain_yield(tmp_path):
    cut = "count(leptons) == 1 and leptons[0].pt > 40"
    (tmp_path / "filter.yaml").write_text(
        f"label: {cut}\ncollection: HardPart\nnetwork: {TINY}\nbatch_size: 16\nepochs: 12\nlearning_rate: 0.01"
    )
    done = command(
        "generate", "tt", "-n", 10_000, "--learn-filter", tmp_path / "filter.yaml", "-o", tmp_path / "rounds"
    )
    assert done.returncode == 0, done.stderr
    datasets = {
        name: {"files": str(path), "cross_section": 1} for name, path in (("plain", SAMPLE), ("filtered", "rounds"))
    }
    results = run(tmp_path, luminosity=1, datasets=datasets, regions={"all": "True", "cut": cut})
    assert results.datasets["filtered"].counts["events"] < 6000
    for region in ("all", "cut"):
        a, b = (dataset.yields[region, "nominal", :].sum() for dataset in results.datasets.values())
        assert abs(a.value - b.value) < 3 * np.sqrt(a.variance + b.variance)
    # Each event's hard process is its own: the tops keep their masses through the shower.
    events = hepreco.read(tmp_path / "rounds/round_3.root")
    hard, showered = (ak.firsts(p.mass[p.pdgId == 6]) for p in (events.HardPart, events.GenPart))
    np.testing.assert_allclose(hard, showered, rtol=1e-5)


def test_the_speedup_as_a_loss(tmp_path, upsilon_file, upsilons):
    settings = {"loss": "speedup", "network": TINY, "epochs": 3, "batch_size": 128, "learning_rate": 0.01}
    found = hepreco.train(upsilon_file, tmp_path / "m.onnx", task="filter", **settings)(upsilons)
    assert found.keep.tolist() == pytest.approx((0.01 + 0.99 * found.score).tolist())
    speedup = Costs().sampling_speedup(np.asarray(found.keep), np.ones(len(found)), np.asarray(upsilons.passSkim))
    assert speedup > 1.2


def test_training_on_real_nanoaod(data, tmp_path):
    files = [data / f"cms/nano_tt_{version}.root" for version in ("v12", "v15")]
    settings = {"network": TINY | {"body": "gcn"}, "epochs": 8, "batch_size": 8, "learning_rate": 0.01}
    model = hepreco.train(
        files, tmp_path / "m.onnx", task="filter", label="selected and count(leptons) > 0", **settings
    )
    with_lepton, without = (model(nanoevents(path)) for path in files)
    assert ak.mean(with_lepton.score) > 1.2 * ak.mean(without.score)
    assert len(model(nanoevents(data / "cms/nanoAOD_2015_CMS_Open_Data_ttbar.root"))) == 200


@pytest.mark.parametrize(
    ("label", "message"), [("met.pt < 0", "none of"), ("met.pt >= 0", "all of"), ("passSkim", "no branch")]
)
def test_labels_that_teach_nothing(tmp_path, label, message):
    with pytest.raises(hepreco.HeprecoError, match=message):
        hepreco.train(write(tmp_path / "a.root", branches(stop=99)), tmp_path / "m.onnx", task="filter", label=label)


def test_the_manuals_example(upsilon_file):
    names = run_examples("docs/filter.md", events=hepreco.read(upsilon_file, stop=50))
    assert ak.all(names["found"].keep >= 0.01)
