"""Oddities of real files and of the libraries that no other test meets."""

import awkward as ak
import numpy as np
import pytest
from helpers import SAMPLE, branches, run, write, yield_of
from matplotlib.text import Text

import hepreco
from hepreco.report import canvas, data_mc


def test_negative_masses_count_as_zero(cpt, tmp_path):
    columns = branches(stop=50)
    zero, negative = (
        hepreco.read(
            write(
                tmp_path / f"{size}.root", columns | {k: 0 * columns[k] + size for k in ("Jet_mass", "Electron_mass")}
            )
        )
        for size in (0, -0.01)
    )
    assert cpt(negative).tolist() == cpt(zero).tolist()


def test_a_rewritten_file_and_a_new_cross_section_are_seen(tmp_path):
    for n_events, cross_section in ((100, 1), (60, 2)):
        path = write(tmp_path / "a.root", branches(stop=n_events))
        dataset = {"files": path, "cross_section": cross_section, "sum_of_weights": "events"}
        found = run(tmp_path, datasets={"tt": dataset}, luminosity=1).datasets["tt"]
        assert found.counts["events"] == n_events
        assert found.cutflow["all events"].sumw == pytest.approx(cross_section)


def test_a_weight_of_the_tops_is_the_same_with_and_without_friend_trees(tmp_path):
    settings = {
        "datasets": {"tt": {"files": str(SAMPLE)}},
        "models": "cpt",
        "weights": {"top": {"nominal": "cpt.pt / 100"}},
    }
    without, with_friends = (run(tmp_path, friend_trees=choice, **settings) for choice in (False, True))
    assert without.datasets["tt"].cutflow == with_friends.datasets["tt"].cutflow
    assert yield_of(without, "tt") == yield_of(with_friends, "tt")


def test_whole_numbers_keep_their_weighted_errors_and_no_experiment_is_named(tmp_path):
    results = run(
        tmp_path,
        datasets={"tt": {"files": write(tmp_path / "a.root", branches(stop=99) | {"genWeight": np.full(99, 9.0)})}},
    )
    with canvas.styled(results.style):
        figure = data_mc.draw(results, "selected", "n_btags")
    tallest = results.datasets["tt"].histograms["n_btags"].values().max()
    band = figure.axes[0].collections[-1].get_paths()[0].vertices[:, 1]
    assert band.max() == pytest.approx(tallest + np.sqrt(9 * tallest))
    words = " ".join(text.get_text() for text in figure.findobj(Text))
    assert "Simulation" in words
    assert not any(word in words for word in ("CMS", "ATLAS", "TeV"))


def test_a_jet_with_too_many_tracks_is_refused():
    def one_event(n, **fields):
        return ak.unflatten(ak.zip({name: np.full(n, value) for name, value in fields.items()}), [n])

    direction = {"pt": 50.0, "eta": 0.0, "phi": 0.0}
    tracks = one_event(5001, **direction, charge=1, d0=0.0, dz=0.0, d0Err=0.01, dzErr=0.01)
    events = ak.zip({"Jet": one_event(1, **direction, mass=5.0), "PFCands": tracks}, depth_limit=1)
    with pytest.raises(hepreco.HeprecoError, match="a jet has 5001 tracks"):
        hepreco.Model.load("gn2")(events)
