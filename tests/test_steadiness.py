"""The penalty that holds a classifier steady, what it is given, and the fit that shows its use."""

import importlib

import numpy as np
import pyhf
import pytest
import torch
from helpers import ROOT
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import expit

import hepreco
from hepreco.learning import load_recipe
from hepreco.systems.classifier.network.masses import mt2
from hepreco.systems.classifier.network.steadiness import Steadiness, penalty
from hepreco.training.replicas import Replicas

BOTH = Steadiness(scores=1, yields=1)


@pytest.fixture(scope="module")
def files(dark_matter):
    return dark_matter / "ttDM_100.root", dark_matter / "dilepton.root"


def batch(n, shift=0.0, seed=0):
    """Normal margins that move by `shift` for each standard deviation."""
    nominal, sigmas = torch.randn(2, n, generator=torch.Generator().manual_seed(seed))
    return torch.stack([nominal + shift * sigmas, nominal]), torch.ones(2, n), sigmas[:, None]


def test_the_terms_are_the_squared_change_and_the_squared_slope_of_the_yield():
    margins, weights, sigmas = batch(200_000, shift=0.05)
    assert penalty(Steadiness(scores=1), margins, weights, sigmas) == pytest.approx(0.05**2, rel=0.1)
    low, high = (expit((margins[1].numpy() + side - 2.326) / 0.5).sum() for side in (-0.05, 0.05))
    slope = (high - low) / (high + low)
    assert penalty(Steadiness(yields=1), margins, weights, sigmas) == pytest.approx(slope**2, rel=0.1)


def test_events_that_enter_and_leave_the_selection_count_in_the_yield():
    margins, weights, sigmas = batch(400_000)
    assert penalty(BOTH, margins, weights, sigmas) == 0
    threshold = torch.linspace(-5, 5, len(sigmas))  # so the selected half grows by a fifth for each deviation
    weights = torch.stack([sigmas[:, 0] > threshold, threshold < 0]).float()
    assert penalty(Steadiness(scores=1), margins, weights, sigmas) == 0
    assert penalty(Steadiness(yields=1), margins, weights, sigmas) == pytest.approx(0.2**2, rel=0.15)


@given(st.floats(0.1, 10), st.floats(-5, 5), st.floats(1e-3, 1e3), st.integers(0, 99))
def test_the_penalty_depends_on_no_unit(stretch, offset, unit, seed):
    margins, weights, sigmas = batch(1050, 0.3, seed)
    moved = penalty(BOTH, stretch * margins + offset, unit * weights, sigmas)
    assert moved.item() == pytest.approx(penalty(BOTH, margins, weights, sigmas).item(), rel=1e-2, abs=1e-4)


@given(st.integers(0, 4), st.sampled_from([0.0, 1.0, 30.0]))
def test_a_batch_with_hardly_any_background_has_finite_gradients(n_background, stretch):
    margins, weights, sigmas = batch(8, 1)
    margins, weights[:, n_background:] = (stretch * margins).requires_grad_(), 0
    (margins.sum() + penalty(BOTH, margins, weights, sigmas)).backward()
    assert margins.grad.isfinite().all()


def test_each_replica_is_paired_with_its_own_event(files):
    settings = {"background": files[1], "augmentation": {"jet_scale": 0.2}, "all_jets": True}
    recipe = load_recipe(**settings, steadiness={"yields": 1})
    pairs = Replicas([files[0]], recipe).load(0).examples
    plain = Replicas([files[0]], load_recipe(**settings))
    forms = pairs.objects["objects"], pairs.targets["nominal"][:, 0]
    selected = pairs.targets["weight"] > 0, pairs.targets["nominal_weight"] > 0
    for values, kept, number in zip(forms, selected, (0, None), strict=True):
        np.testing.assert_array_equal(values[kept], plain.load(number).examples.objects["objects"])
        assert 50 < np.sum(~kept) < 300
    both = selected[0] & selected[1]
    ratio = forms[0][both, 0] / forms[1][both, 0]  # of the hardest jet's pT
    np.testing.assert_allclose(ratio, 1 + 0.2 * pairs.targets["sigmas"][both, 0], rtol=1e-5)
    mirrored = recipe.mirror(pairs.batch(np.arange(200)), np.random.default_rng(0))
    assert np.any(mirrored["objects"][:, 0, 9] != forms[0][:200, 9])
    np.testing.assert_array_equal(mirrored["objects"][..., 9], mirrored["nominal"][..., 9])  # a lepton's eta


@pytest.mark.parametrize(("algorithm", "term"), [("linear", "yields"), ("svm", "scores")])
def test_a_classifier_gives_up_a_variable_that_a_users_variation_moves(files, tmp_path, algorithm, term):
    def met_scale(events, sigmas):
        events["MET", "pt"] = events.MET.pt * np.exp(0.2 * sigmas)
        return events

    steadiness = {term: 3, "background_efficiency": 0.1}
    settings = {"variables": ["met.pt", "leptons[0].pt", "leptons[1].pt"], "epochs": 5, "learning_rate": 0.1}
    settings |= {"network": algorithm, "variations": {"met": met_scale}, "background": files[1]}
    events, growth = hepreco.read(files[1]), []
    for own in (None, steadiness):
        model = hepreco.train(files[0], tmp_path / "m.onnx", steadiness=own, **settings)
        nominal, high = (model(met_scale(events[:], s)).score.to_numpy().compressed() for s in (0, 1))
        growth.append(np.mean(high > np.quantile(nominal, 0.9)) / 0.1 - 1)
    assert abs(growth[1]) < growth[0] / 3


def test_the_shipped_classifiers_background_hardly_grows(files):
    model, events = hepreco.Model.load("ttdm"), hepreco.read(files[1])
    varied = [hepreco.JetVariation(scale=scale)(events) for scale in (0, 0.2)]
    nominal, high = (model(e).score[hepreco.Selection()(e).passed].to_numpy().compressed() for e in varied)
    cut = np.quantile(nominal, 0.95)  # this sample is too small for a tighter one
    assert np.sum(high > cut) / np.sum(nominal > cut) < 1.35


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"augmentation": {}}, "give augmentation, or variations"),
        ({"network": "bdt"}, "trains by gradient"),
        ({"network": "fisher"}, "trains by gradient"),
        ({"steadiness": {}}, "both 0"),
        ({"steadiness": {"yields": 1, "background_efficiency": 1e-4}}, "batch_size"),
    ],
)
def test_steadiness_that_could_not_act_is_refused(files, tmp_path, settings, message):
    usual = {"background": files[1], "augmentation": {"jet_scale": 0.1}, "steadiness": {"yields": 1}}
    with pytest.raises(hepreco.HeprecoError, match=message):
        hepreco.train(files[0], tmp_path / "m.onnx", **usual | settings)


def test_a_fine_tuning_of_the_shipped_classifier_needs_no_augmentation(files, tmp_path):
    model = hepreco.train(files[0], tmp_path / "m.onnx", background=files[1], start_from="ttdm", epochs=1)
    events = hepreco.read(files[0])
    scores = [m(events).score.to_numpy().compressed() for m in (model, hepreco.Model.load("ttdm"))]
    assert np.corrcoef(scores)[0, 1] > 0.95


@given(st.integers(0, 999))
def test_mt2_is_the_minimum_over_all_splittings(seed):
    first, second, met = np.random.default_rng(seed).normal(0, 60, (3, 2))

    def larger(neutrino):
        sides = (first, neutrino), (second, met - neutrino)
        return max(2 * (np.hypot(*seen) * np.hypot(*unseen) - seen @ unseen) for seen, unseen in sides)

    starts = met / 2, first, met - second
    exact = np.sqrt(max(min(minimize(larger, start, method="Nelder-Mead").fun for start in starts), 0))
    (found,) = mt2(*torch.tensor(np.array([first, second, met]), dtype=torch.float32)[:, None])
    assert found.item() == pytest.approx(exact, abs=2 if exact > 50 else 20)  # a small one has a narrow maximum


@pytest.mark.filterwarnings("ignore:jsonschema.RefResolver")  # pyhf still uses it
def test_the_studys_fit_is_pyhfs(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "processors/studies")
    study = importlib.import_module("systematics_fit")
    signal, background = np.array([300, 400, 500, 400.0]), np.array([90_000, 40_000, 15_000, 5000.0])
    slope, variance = background * [0.01, 0.03, -0.01, 0.02], 5 * background
    modifiers = [
        {"name": "size", "type": "normfactor", "data": None},
        {"name": "simulation", "type": "staterror", "data": list(variance**0.5)},
        {
            "name": "scale",
            "type": "histosys",
            "data": {"lo_data": list(background - slope), "hi_data": list(background + slope)},
        },
    ]
    samples = [
        {"name": "signal", "data": list(signal), "modifiers": [{"name": "mu", "type": "normfactor", "data": None}]},
        {"name": "background", "data": list(background), "modifiers": modifiers},
    ]
    model = pyhf.Model({"channels": [{"name": "score", "samples": samples}]}, poi_name="mu")
    data = 2 * signal + background + 0.7 * slope
    observed = [*data, *model.config.auxdata]
    best, free = pyhf.infer.mle.fit(observed, model, return_fitted_val=True)
    templates = np.tile(signal, (len(study.TRIED), 1)), background + study.TRIED[:, None] / study.PRIOR * slope
    ours = study.fit(data[None], np.zeros(1), *templates, variance)
    assert ours.strength[0] == pytest.approx(best[model.config.poi_index], abs=0.03)
    for strength, ratio in ((1, ours.ratio[0]), (ours.strength[0] + ours.error[0], 1)):
        _, fixed = pyhf.infer.mle.fixed_poi_fit(strength, observed, model, return_fitted_val=True)
        assert fixed - free == pytest.approx(ratio, rel=0.08)
