"""A run's evaluation of top pairs by decay channel, against the same figures from the arrays."""

import json

import awkward as ak
import numpy as np
import pytest
from helpers import SAMPLE, run_examples

import hepreco
from hepreco.physics.collections import VECTOR_OPTIONS
from hepreco.physics.table import Table
from hepreco.physics.top_pair import pair_observables
from hepreco.physics.truth import label_tops
from hepreco.report import canvas
from hepreco.report.stored import Style
from hepreco.systems.tops.chi_square import best_pairs
from hepreco.systems.tops.pair_figures import pair_gallery
from hepreco.systems.tops.pair_summary import DRAWS, pair_rows
from hepreco.systems.tops.pairs import pair_histograms


@pytest.fixture(scope="module")
def objects(events):
    return hepreco.Selection()(events)


def in_channel(objects, truth, n_leptons):
    decays = (ak.sum((truth.decay == "electron") | (truth.decay == "muon"), axis=1) == n_leptons) & ak.all(
        truth.decay != "tau", axis=1
    )
    found = ak.num(objects.electrons) + ak.num(objects.muons) == n_leptons
    return objects.passed & decays & found & (ak.num(objects.jets) >= 6 - 2 * n_leptons)


def test_a_run_gives_the_figures_of_the_arrays(events, objects, cpt, tmp_path):
    hepreco.run(hepreco.Analysis(datasets={"tt": {"files": str(SAMPLE)}}, chi_square=True), tmp_path, plots=False)
    (methods,) = json.loads((tmp_path / "summary.json").read_text())["top_pairs"].values()
    assert {"all-hadronic", "lepton+jets"} <= methods["chi_square"].keys()
    truth, tops = hepreco.match_tops(events, objects), cpt(events)
    pair, true_pair = hepreco.top_pair(events, tops), hepreco.top_pair(events, truth)
    for n_leptons, channel in enumerate(("all-hadronic", "lepton+jets")):
        kept, row = in_channel(objects, truth, n_leptons), methods["cpt"][channel]
        low, median, high = np.quantile((pair.mass - true_pair.mass)[kept].tolist(), [0.16, 0.5, 0.84])
        assert row["width"]["mass"]["value"] == pytest.approx((high - low) / 2, rel=0.03)
        assert row["bias"]["mass"]["value"] == pytest.approx(median, abs=1)
        assert row["width"]["mass"]["value"] < methods["chi_square"][channel]["width"]["mass"]["value"]
        right = []
        for found, true in zip(tops.jets[kept].tolist(), truth.jets[kept].tolist(), strict=True):
            if len({jet for top in true for jet in top} - {None}) == 6 - 2 * n_leptons:
                right.append(len({frozenset((b, frozenset(w)) for b, *w in each) for each in (found, true)}) == 1)
        assert row["wholly_right"]["value"] == pytest.approx(np.mean(right), abs=0.005)


def test_draws_from_a_known_posterior(events, objects):
    """The truth and each draw lie at independent normal distances from the prediction."""
    rng, true = np.random.default_rng(1), label_tops(events, objects.table("jets"))
    centre = true["eta"] + rng.normal(0, 0.3, true.n_rows)
    fixed = ("pt", "phi", "mass", *(name for name in true.columns if name.startswith("analyser_")))
    draws = {f"draws_{name}": np.tile(true[name][:, None], DRAWS) for name in fixed}
    draws["draws_eta"] = centre[:, None] + rng.normal(0, 0.3, (true.n_rows, DRAWS))
    tops = true.with_columns(
        eta=centre,
        jets=np.append(objects.table("jets")["index"], -1)[true["jets"]],
        p_jets=np.full(true.n_rows, 0.95),
        **draws,
    )
    histograms = {f"m/{key}": h for key, h in pair_histograms(tops, true, objects, np.ones(len(events))).items()}
    rows = pair_rows(histograms)["m"]
    for channel in ("all-hadronic", "lepton+jets"):
        assert rows[channel].coverage["rapidity"].value == pytest.approx(0.68, abs=0.07)
    assert [row.wholly_right and row.wholly_right.value for row in rows.values()] == [1, 1, 1, None]
    assert histograms["m/p_jets"].values()[:, -1].tolist() == [0, (true["jets"] >= 0).all(axis=1).sum()]
    n_events = histograms["m/pairs/mass/response"].values(flow=True).sum(axis=(1, 2))
    assert histograms["m/pairs/mass/draws"].values(flow=True).sum(axis=1) == pytest.approx([*n_events[:3], 0])

    every = hepreco.Objects(objects.jets, objects.electrons, objects.muons)
    is_dilepton = in_channel(every, hepreco.match_tops(events, objects), 2).to_numpy()
    expected = {"true": pair_observables(true), "draws": pair_observables(tops, "draws_")}
    for source, pairs in expected.items():
        assert rows["dilepton"].d[source].value == pytest.approx(-3 * pairs["c_hel"][is_dilepton].mean(), abs=0.003)

    plots = {plot.name: plot for plot in pair_gallery(Style(), "tt", "m", histograms).plots}
    with canvas.styled(Style()):
        legend = plots["pairs_tt_m_mass_lepton_jets"].draw().axes[0].get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["True", "Predictions", "Draws"]


def test_the_chi_square_finds_lepton_jets_pairs_from_their_partons(events, objects):
    truth = hepreco.match_tops(events, objects)
    truth = truth[(ak.sum(truth.hadronic, axis=1) == 1) & ak.any(truth.decay == "muon", axis=1)]
    leptonic, hadronic = (truth[truth.hadronic == flag] for flag in (False, True))

    def plain(vectors, **fields):
        vectors = ak.drop_none(vectors)
        return ak.zip(
            {name: getattr(vectors, name) for name in ("pt", "eta", "phi", "mass")} | fields, **VECTOR_OPTIONS
        )

    top, w, down = (plain(each) for each in (hadronic, hadronic.w, hadronic.analyser))
    partons = [down, plain(leptonic) - plain(leptonic.w), w - down, top - w]
    jets = ak.concatenate([plain(p, btag=tag) for p, tag in zip(partons, (False, True) * 2, strict=True)], axis=1)
    jets = ak.with_field(jets, np.nan_to_num(jets.mass), "mass")
    muons = plain(leptonic.analyser, charge=leptonic.charge)
    found = best_pairs(hepreco.Objects(jets, muons=muons, met=plain(leptonic.neutrino)[:, 0]))
    is_right = (found["jets"][::2, 0] == 1) & (found["jets"][1::2, 0] == 3)
    assert is_right.mean() > 0.9
    assert found["charge"][::2].tolist() == ak.flatten(leptonic.charge).tolist()
    assert np.median(np.abs(found["rapidity"][::2] - Table.from_awkward(leptonic, ["rapidity"])["rapidity"])) < 0.05
    assert np.isclose(found["analyser_pt"][1::2], ak.flatten(down.pt).to_numpy(), rtol=1e-4).mean() > 0.55


def test_the_example_of_the_docs(events):
    assert (
        abs(np.median(ak.drop_none(run_examples("docs/top-pairs.md", events=events[:500])["residual"]).tolist())) < 20
    )
