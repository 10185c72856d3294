"""What the top-pair network adds: the jets' probability, charges, W and neutrino, draws, and the bare ONNX file."""

import itertools
from dataclasses import replace

import awkward as ak
import numpy as np
import pytest
import torch
from helpers import OTHER_SAMPLE, SAMPLE, branches, run_examples, write
from hypothesis import given
from hypothesis import strategies as st

import hepreco
from hepreco.learning import load_recipe
from hepreco.physics.kinematics import wrap
from hepreco.systems.tops import posterior
from hepreco.systems.tops.network.assignment import HYPOTHESES, AssignmentHead
from hepreco.systems.tops.network.geometry import Particles


@pytest.fixture(scope="module")
def objects(events):
    return hepreco.Selection()(events)


@pytest.fixture(scope="module")
def tops(cpt, events, objects):
    return cpt(events, draws=50)[objects.passed]


@pytest.fixture(scope="module")
def truth(events, objects):
    return hepreco.match_tops(events, objects)[objects.passed]


def values(array):
    return ak.to_numpy(ak.flatten(array, axis=None))


def test_the_bare_file_gives_the_tops_and_jets_of_the_api(cpt, events, objects):
    session = run_examples("docs/top-regression.md", events=events[:100])["session"]
    for event, found in enumerate(cpt(events[:25]).tolist()):
        rows, indices = [], []
        for name, kind in (("muons", 3), ("extra_jets", 6), ("jets", 0), ("photons", 4), ("electrons", 2)):
            for one in getattr(objects, name)[event].tolist():
                tag, charge = one.get("btag", 0), one.get("charge", 0)
                level = one.get("btagLevel", -1) if name == "jets" else -1
                rows.append([one["pt"], one["eta"], one["phi"], one.get("mass", 0), kind + tag, level, charge])
                indices.append(one["index"])
        rows.append([events.MET.pt[event], 0, events.MET.phi[event], 0, 5, -1, 0])
        vectors, products = session.run(["tops", "products"], {"objects": np.array([rows], np.float32)})
        for top, vector, own in zip(found, vectors[0], products[0], strict=False):
            assert [top[name] for name in ("pt", "eta", "phi", "mass")] == pytest.approx(vector[:4], rel=2e-3, abs=2e-3)
            assert top["jets"] == [indices[row] if row >= 0 else None for row in own[:3]]


@given(st.integers(0, 2**31), st.integers(1, 5), st.integers(0, 2))
def test_the_probabilities_are_those_of_listing_every_pair(seed, n_jets, n_leptons):
    torch.manual_seed(seed)
    n = n_jets + n_leptons
    eligible, is_lepton = torch.tensor([[[1.0] * n + [0, 0]], [[0] * n_jets + [1] * n_leptons + [0, 0]]])
    particles = Particles.of(*torch.randn(3, 1, n + 2), torch.zeros(1, n + 2))
    with torch.no_grad():
        found = AssignmentHead(8)(5 * torch.randn(1, n + 2, 8), particles, eligible, is_lepton, torch.rand(1, n + 2))
    leptons = set(np.flatnonzero(found.is_lepton[0]))
    jets = set(range(1, n + 1)) - leptons
    decays = [(0, 0), *((0, one) for one in jets | leptons), *itertools.combinations(sorted(jets), 2)]
    possible = [(b, *w) for b in {0, *jets} for w in decays if b == 0 or b not in w]
    weight = {own: found.scores[0, HYPOTHESES.index(own)].exp().item() for own in possible}
    joint = {a: weight[a] * sum(weight[b] for b in possible if set(a) & set(b) <= {0}) for a in possible}
    expected = np.zeros(found.scores.shape[1])
    expected[[HYPOTHESES.index(own) for own in possible]] = 2 * np.array(list(joint.values())) / sum(joint.values())
    np.testing.assert_allclose(found.probability[0], expected, atol=1e-5)


def test_p_jets_is_calibrated_and_the_down_type_jet_beats_a_coin(cpt, tops, truth):
    more = hepreco.read(OTHER_SAMPLE)  # with one sample alone, a bin's statistical uncertainty is 0.025
    selected = hepreco.Selection()(more)
    fields = ["jets", "p_jets", "p_down"]
    tops = ak.concatenate([tops[fields], cpt(more)[selected.passed][fields]])
    truth = ak.concatenate([truth[["jets"]], hepreco.match_tops(more, selected)[selected.passed][["jets"]]])
    ours, true = (ak.fill_none(side.jets, -1).to_numpy() for side in (tops, truth))
    same_b, whole = ours[:, :, None, 0] == true[:, None, :, 0], (ours >= 0).all(axis=2)
    right = (same_b & (np.sort(ours)[:, :, None] == np.sort(true)[:, None]).all(axis=3)).any(axis=2)[whole]
    p = tops.p_jets.to_numpy()[whole]
    for low, high in itertools.pairwise((0, 0.1, 0.4, 0.7, 1)):
        inside = (low < p) & (p <= high)
        assert right[inside].mean() == pytest.approx(p[inside].mean(), abs=0.06)
    in_order = (ours[:, :, None] == true[:, None]).all(axis=3).any(axis=2)[whole][right]
    assert in_order.mean() > 0.55
    assert in_order.mean() == pytest.approx(values(tops.p_down[whole])[right].mean(), abs=0.05)


def test_charges_masses_and_analysers_are_those_of_the_products(tops, events, objects):
    events = events[objects.passed]
    b, down, up = (events.Jet[tops.jets[:, :, slot]] for slot in range(3))
    muons, no_lepton = events.Muon[tops.muon], ak.is_none(tops.muon, axis=1) & ak.is_none(tops.electron, axis=1)
    np.testing.assert_allclose(values(tops.jets_mass), values((b + down + up).mass), rtol=2e-3)
    with_muon = ~ak.is_none(muons, axis=1)
    np.testing.assert_allclose(values(tops.lepton_b_mass[with_muon]), values((b + muons).mass), atol=0.3)
    np.testing.assert_allclose(
        values(tops.w[with_muon].pt), values((tops.neutrino + tops.analyser)[with_muon].pt), atol=0.1
    )
    assert values(tops.analyser[with_muon].pt).tolist() == values(muons.pt).tolist()
    assert values(tops.analyser[no_lepton].pt).tolist() == values(down.pt).tolist()
    assert ak.all(ak.is_none(tops.neutrino, axis=1) == no_lepton)
    assert ak.all(ak.sum(tops.charge, axis=1) == 0)
    assert ak.all(tops.charge[ak.all(no_lepton, axis=1)] == 0)
    alone = ak.sum(no_lepton, axis=1) == 1
    assert ak.all((tops.charge == muons.charge)[alone])


def test_the_w_and_the_neutrino_are_near_the_true_ones(tops, truth):
    known = tops.charge[:, 0] != 0
    ours, true = (side[known][ak.argsort(side.charge[known])] for side in (tops, truth))
    assert np.median(abs(values(ours.rapidity - true.rapidity))) < 0.25
    assert np.median(abs(values(ours.w.pt / true.w.pt) - 1)) < 0.3
    assert np.median(abs(wrap(values(ours.neutrino.phi - true.neutrino.phi)))) < 0.6
    assert np.median(values(ours.w[~ak.is_none(ours.neutrino, axis=1)].mass)) == pytest.approx(80.4, abs=5)
    assert np.median(values(true.w.mass)) == pytest.approx(80.4, abs=1)


def test_the_draws_cover_the_true_pair_mass(tops, truth):
    drawn, true = (tops.draws[:, 0] + tops.draws[:, 1]).mass.to_numpy(), (truth[:, 0] + truth[:, 1]).mass.to_numpy()
    low, high = np.quantile(drawn, [0.16, 0.84], axis=1, method="weibull")
    assert np.mean((low < true) & (true < high)) == pytest.approx(0.68, abs=0.03)
    assert np.mean(drawn < 400) == pytest.approx(np.mean(true < 400), abs=0.025)


def test_draws_follow_the_documented_mixture():
    rng = np.random.default_rng(0)
    mixture = 0.4 * rng.normal(size=(1, 2, posterior.N_PARAMETERS))
    axes = np.broadcast_to(np.eye(3), (1, 2, 3, 3))
    outputs = {"posterior": mixture, "posterior_axes": axes, "tops": np.array([[[0, 0, 0, 172.5, 0]] * 2])}
    drawn = posterior.draw(outputs, [np.array([1])], 200_000, seed=0)
    px, py = drawn["pt"] * np.cos(drawn["phi"]), drawn["pt"] * np.sin(drawn["phi"])
    residuals = np.stack([px, py, drawn["rapidity"]], axis=2).reshape(6, -1)
    moment = np.zeros((6, 6))
    for weight, own in zip(np.exp(mixture[0, :, 0]) / np.exp(mixture[0, :, 0]).sum(), mixture[0], strict=True):
        matrix = np.diag(np.exp(own[7:13]))
        matrix[np.tril_indices(6, -1)] = own[13:]
        moment += weight * (np.linalg.inv(matrix.T @ matrix) + np.outer(own[1:7], own[1:7]))
    np.testing.assert_allclose(residuals @ residuals.T / 200_000, moment, atol=0.02 * moment.max())


def test_draws_belong_to_their_event(cpt, events):
    few = cpt(events[:60], draws=4).draws.pt
    assert cpt(events[:60][::-1][5:30], draws=9).draws.pt[..., :4].tolist() == few[::-1][5:30].tolist()
    assert not ak.any(cpt(events[:60], draws=4, seed=1).draws.pt == few)
    unnumbered = cpt(ak.with_field(events[:400], 1, "event"), draws=1)
    steps = values(unnumbered.draws.rapidity[:, :1, 0] - unnumbered.rapidity[:, :1])
    assert np.mean(steps > 0) == pytest.approx(0.5, abs=0.1)
    assert "draws" not in cpt(events[:2]).fields
    assert len(cpt(events[:0], draws=4).draws) == 0


@pytest.mark.parametrize(("model", "draws", "message"), [("cpt", -1, "whole number"), ("cpt-ttH", 8, "no posterior")])
def test_draws_that_cannot_be_given_are_refused(events, model, draws, message):
    with pytest.raises(hepreco.HeprecoError, match=message):
        hepreco.Model.load(model)(events[:2], draws=draws)


def test_a_file_without_charges_or_event_numbers(cpt, events, tmp_path):
    kept = {name: column for name, column in branches(stop=300).items() if not name.endswith(("_charge", "event"))}
    without, usual = cpt(hepreco.read(write(tmp_path / "a.root", kept)), draws=2), cpt(events[:300])
    assert ak.all(without.charge == 0)
    assert np.quantile(abs(values(without.pt - usual.pt) / values(usual.pt_error)), 0.99) < 0.5
    assert np.isfinite(values(without.draws.pt)).all()


def test_the_stored_masses_of_leptons_change_nothing(cpt, objects):
    usual = cpt.predict(objects)
    for mass in (0.0, 0.02):
        leptons = {name: ak.with_field(getattr(objects, name), mass, "mass") for name in ("electrons", "muons")}
        found = cpt.predict(replace(objects, **leptons))
        assert ak.array_equal(found[["pt", "jets", "charge"]], usual[["pt", "jets", "charge"]])


def test_leptons_of_another_simulation_go_to_a_top(cpt, data):
    events = hepreco.read(data / "delphes/dilepton.root")[:1000]
    objects = hepreco.Selection()(events)
    tops = cpt.predict(objects)
    for field, leptons in (("electron", objects.electrons), ("muon", objects.muons)):
        assert ak.count(tops[field]) > 0.95 * ak.sum(ak.num(leptons))


def test_extra_jets_help_and_the_intervals_hold_without_them(cpt, objects, tops, truth):
    def misses(found):
        """The median miss in rapidity, and the fraction that the intervals cover."""
        ours, true = found.rapidity.to_numpy(), truth.rapidity.to_numpy()
        phi, true_phi = found.phi.to_numpy(), truth.phi.to_numpy()
        straight, crossed = (np.hypot(ours - true[:, ::s], wrap(phi - true_phi[:, ::s])).sum(axis=1) for s in (1, -1))
        miss = abs(ours - np.where((straight < crossed)[:, None], true, true[:, ::-1]))
        return np.median(miss), np.mean(miss < found.rapidity_error.to_numpy())

    (with_them, _), (without, covered) = (
        misses(tops),
        misses(cpt.predict(replace(objects, extra_jets=None))[objects.passed]),
    )
    assert with_them < 0.92 * without
    assert covered == pytest.approx(0.68, abs=0.03)


def test_enriching_files_are_filtered_and_weighted(events, objects):
    group = {"files": str(OTHER_SAMPLE), "min_leptons": 2, "prior_weight": 0.25}
    recipe = load_recipe(start_from="cpt", enriching=[group])
    assert set(recipe.files([str(SAMPLE)])) == {str(SAMPLE), str(OTHER_SAMPLE)}
    usual, enriching = (recipe.examples(events, str(path)) for path in (SAMPLE, OTHER_SAMPLE))
    assert len(usual) == ak.sum(objects.passed)
    assert len(enriching) == ak.sum(objects.passed & (ak.num(objects.muons) + ak.num(objects.electrons) >= 2))
    assert (set(usual.targets["prior_weight"]), set(enriching.targets["prior_weight"])) == ({1}, {0.25})
    places = np.sort(usual.targets["products"].reshape(-1, 6))
    assert not ((places[:, 1:] == places[:, :-1]) & (places[:, 1:] >= 0)).any()


def test_a_covariant_model_can_start_a_top_pair_network(events, tmp_path):
    options = {"start_from": "cpt-ttH", "network": {"body": "top-pair"}, "epochs": 1, "validation_fraction": 0.02}
    tuned, start = hepreco.train(OTHER_SAMPLE, tmp_path / "m.onnx", **options), hepreco.Model.load("cpt-ttH")
    tops = tuned(events[:300], draws=2)
    assert np.isfinite(values(tops.draws.pt)).all()
    assert np.corrcoef(values(tops.pt), values(start(events[:300]).pt))[0, 1] > 0.7
    with pytest.raises(hepreco.HeprecoError, match="for two tops"):
        load_recipe(start_from="cpt", tops=4)


def test_a_draws_analyser_is_each_w_jet_as_often_as_it_is_the_down_type_one(cpt, events):
    tops = cpt(events[:300], draws=200)
    has_two = ~ak.is_none(tops.p_down, axis=1)
    others = ak.flatten(tops[~has_two & ~ak.is_none(tops.analyser, axis=1)])
    assert len(others) > 50
    assert ak.all(others.draws.analyser.pt == others.analyser.pt)

    down, up = (ak.flatten(events.Jet.pt[:300][tops.jets[has_two][:, :, slot]]) for slot in (1, 2))
    hadronic = ak.flatten(tops[has_two])
    drawn = hadronic.draws.analyser.pt
    assert ak.all((drawn == down) | (drawn == up))
    p_down, fraction = hadronic.p_down.to_numpy(), ak.mean(drawn == down, axis=1).to_numpy()
    pulls = (fraction - p_down) / np.sqrt(p_down * (1 - p_down) / 200)
    assert abs(pulls.mean()) < 0.2
    assert 0.85 < pulls.std() < 1.15
