"""What the figures of data and simulation show."""

import itertools
import pickle

import numpy as np
import pytest
from made_up import dataset, results_of, with_matrices
from matplotlib.text import Text

from hepreco.report import canvas, data_mc
from hepreco.report.page import Report, write_report
from hepreco.report.stored import Style


def drawn(datasets, **fields):
    results = results_of(datasets, **fields)
    with canvas.styled(results.style):
        return data_mc.draw(results, "selected", "x")


def words(figure):
    return " | ".join(text.get_text() for text in figure.findobj(Text))


def heights(band, x):
    """The bottom and top of a band in the bin that starts at `x`."""
    path = band.get_paths()[0].vertices
    level = [a[1] for a, b in itertools.pairwise(path) if a[1] == b[1] and min(a[0], b[0]) == x != max(a[0], b[0])]
    return pytest.approx((min(level), max(level)))


def test_unequal_bins_are_divided_by_their_widths():
    edges = [0, 10, 30, 80]
    flat = {"tt": dataset([100, 200, 500], edges=edges), "d": dataset([100, 200, 1000], edges=edges, kind="data")}
    main, ratio = drawn(flat).axes
    assert main.get_ylabel() == "Entries / GeV"
    assert main.patches[0].get_data().values.tolist() == [10, 10, 10]
    assert heights(main.collections[-1], 30) == (10 - 500**0.5 / 50, 10 + 500**0.5 / 50)
    assert main.containers[0].lines[0].get_ydata().tolist() == [10, 10, 20]
    assert ratio.containers[0].lines[0].get_ydata().tolist() == [1, 1, 2]


@pytest.mark.parametrize(
    ("edges", "label"),
    [([0, 1e-9, 3e-9], "Entries / GeV"), ([0, 1250, 2500], "Entries / 1250 GeV"), ([0, 0.5, 1], "Entries / 0.5 GeV")],
)
def test_the_y_label_states_the_width(edges, label):
    assert drawn({"tt": dataset([1, 2], edges=edges)}).axes[0].get_ylabel() == label


def test_a_logarithmic_axis_stays_and_marks_negative_bins():
    (main,) = drawn({"a": dataset([1e9, -3, 5, 1e-3]), "b": dataset([1, 1, -1, 0])}, log_scale=["x"]).axes
    assert main.get_yscale() == "log"
    assert main.get_ylim()[0] < 1e-3
    assert [line.get_xdata().tolist() for line in main.lines if line.get_marker() == "v"] == [[1.5], [2.5]]
    assert [text.get_text() for text in main.get_legend().texts][-2:] == ["Negative total", "Negative process"]


@pytest.mark.parametrize("values", [[0, 0], [-1, -2]])
def test_a_logarithmic_axis_with_nothing_on_it(values):
    results = results_of({"a": dataset(values)}, log_scale=["x"])
    (plot,) = Report(results, []).galleries()[0].plots
    assert canvas.render(results.style, plot)["selected_x.pdf"].startswith(b"%PDF")
    assert plot.draw().axes[0].get_yscale() == "log"


def test_scaling_to_data_takes_the_rate_out_of_the_band():
    rate = dataset([1e4, 1e4], rate_up=[2e4, 2e4], rate_down=[5e3, 5e3], shape_up=[1.1e4, 0.9e4])
    figure = drawn({"tt": rate, "d": dataset([100, 100], kind="data")}, luminosity=None)
    assert "Sim. scaled to data" in words(figure)
    assert "Stat. and shape" in words(figure)
    assert heights(figure.axes[0].collections[-1], 0) == (100 - np.hypot(1, 10), 100 + np.hypot(1, 10))


def test_simulation_without_a_luminosity_says_what_it_is_scaled_to():
    datasets = {"tt": dataset([1, 2]), "d": dataset([0, 0], kind="data")}
    assert "Entries in 1 pb" in words(drawn(datasets, luminosity=None, blinded=["selected"]))
    assert "Sim. not normalised" in words(drawn(datasets, luminosity=None))
    assert Report(results_of(datasets, luminosity=None), []).tables["yields"].title.endswith("for 1/pb")


@pytest.mark.parametrize("flow", [(0, 0), (1, 0), (0, 1)])
def test_a_figure_says_when_its_outer_bins_hold_more(flow):
    text = words(drawn({"tt": dataset([1, 2]), "d": dataset([1, 2], flow=flow, kind="data")}))
    assert ("underflow" in text, "overflow" in text) == flow


@pytest.mark.parametrize(
    ("luminosity", "text"), [(3e6, "3000 fb"), (137620, "138 fb"), (59830, "59.8 fb"), (999.9, "1000 pb"), (2, "2 pb")]
)
def test_the_label_states_the_luminosity(luminosity, text):
    style = Style(experiment="CMS", status="Preliminary", energy=13.6)
    figure = drawn({"tt": dataset([1, 2])}, luminosity=luminosity, style=style)
    assert {"CMS", "Simulation Preliminary", f"{text}$^{{-1}}$ (13.6 TeV)"} <= set(words(figure).split(" | "))


def test_no_two_processes_share_a_colour_and_a_signal_stays_in_sight():
    datasets = {f"p{size}": dataset([size, size]) for size in range(1, 15)}
    (main,) = drawn(datasets, signals=["p1"]).axes
    labels = [text.get_text() for text in main.get_legend().texts]
    assert labels == ["p1", *(f"p{size}" for size in range(7, 15)), "5 others", "Stat."]
    assert len({tuple(band.get_facecolor()[0]) for band in main.collections[:10]}) == 10
    assert heights(main.collections[9], 0) == (104, 105)


@pytest.mark.parametrize(
    ("simulation", "observed", "concern"),
    [
        (dataset([100, 100]), [130, 70], ""),
        (dataset([100, 100]), [100, 180], "Data and simulation differ"),
        (dataset([100, 100]), [100, 40], "Data and simulation differ"),
        (dataset([100, 100], jes_up=[100, 130]), [100, 180], ""),
        (dataset([100, 0]), [100, 1], ""),
        (dataset([100, 0]), [100, 9], "Data and simulation differ"),
        (dataset([100, -1]), [100, 0], "Simulation is negative"),
    ],
)
def test_what_needs_attention(simulation, observed, concern):
    (plot,) = Report(results_of({"tt": simulation, "d": dataset(observed, kind="data")}), []).galleries()[0].plots
    assert " ".join(plot.concern.split()[: len(concern.split()) or None]) == concern


def test_matrices_are_drawn_the_right_way_round():
    plots = {plot.name: plot for plot in Report(with_matrices(), []).galleries()[0].plots}
    assert list(plots) == ["selected_x", "selected_xy", "selected_xy_data", "selected_x_response"]
    simulation, response = (plots[name].draw().axes[0] for name in ("selected_xy", "selected_x_response"))
    assert simulation.collections[0].get_array().T.tolist() == [[20, None, 2], [6, 40, 5]]
    assert (response.get_xlabel(), response.get_ylabel()) == ("Other", "Found")
    expected = [[100 * 10 / 13, 0, 100 * 2 / 7], [100 * 3 / 13, 100, 100 * 5 / 7]]
    np.testing.assert_allclose(response.collections[0].get_array().filled(0), expected)
    blinded = Report(with_matrices(blinded=["selected"]), []).galleries()[0].plots
    assert "selected_xy_data" not in [plot.name for plot in blinded]


def test_figures_are_the_same_from_another_process(tmp_path):
    def remote(function, items):
        return (pickle.loads(pickle.dumps(function))(pickle.loads(pickle.dumps(item))) for item in items)

    results = results_of({"tt": dataset([1, 2]), "d": dataset([2, 1], kind="data")})
    files = []
    for mapper in (map, remote):
        write_report(results, tmp_path, [], mapper=mapper)
        files.append([(tmp_path / f"selected_x.{suffix}").read_bytes() for suffix in ("pdf", "png")])
    assert files[0] == files[1]
