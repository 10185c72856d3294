"""The results folder: its tables, templates, datacard and page, and what may never be overwritten."""

import csv
import errno
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import hist
import numpy as np
import pytest
import uproot
from helpers import ROOT, SAMPLE, branches, run, run_examples, without_truth, write, yield_of
from hypothesis import given
from hypothesis import strategies as st
from made_up import dataset, results_of, with_matrices

import hepreco
from hepreco.report import terminal
from hepreco.report.distribution import Measured
from hepreco.report.folder import locked, staged
from hepreco.report.names import distinct
from hepreco.report.page import Report, write_report
from hepreco.report.root_file import Binning, RootFile
from hepreco.report.summary import Gallery, Plot, Summary
from hepreco.report.text_table import TextTable


def templates_of(results, folder, name="templates.root"):
    report = write_report(results, folder, [], plots=False)
    with uproot.open(folder / name) as file:
        assert all(key.endswith(";1") for key in file)
        keys = file.keys(filter_classname="TH*", cycle=False)
        assert len(set(keys)) == len(keys)
        return report, {key: file[key].values().tolist() for key in keys}


def visible(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if not path.name.startswith(".")}


def publish(folder, files, **options):
    with locked(folder), staged(folder, **{"remove_stale": True} | options) as staging:
        for name, text in files.items():
            (staging / name).write_text(text)


@given(st.lists(st.sampled_from(["a", "A", "a_2", "A_2", "a_3", "a_2_2", "b"]), max_size=9))
def test_distinct_names_differ_and_lone_ones_stay(names):
    found = distinct(names, ignore_case=True)
    assert len({name.casefold() for name in found}) == len(names)
    folded = [name.casefold() for name in names]
    assert all(new == old for new, old in zip(found, names, strict=True) if folded.count(old.casefold()) == 1)


def test_a_simulated_process_named_data_keeps_its_templates_and_its_row(tmp_path):
    groups = {"data": [1, 2], "data_simulated": [3, 4], "All simulation": [5, 6], "Data": [7, 8]}
    results = results_of({name: dataset(v) for name, v in groups.items()} | {"real": dataset([9, 10], kind="data")})
    report, templates = templates_of(results, tmp_path)
    assert sorted(templates.values()) == [*groups.values(), [9, 10]]
    assert templates["selected/x/data/nominal"] == [9, 10]
    assert templates["selected/x/data_simulated/nominal"] == [1, 2]
    assert "'data' as 'data_simulated'" in report.notes[0]
    rows = {row[0]: row[1] for row in report.tables["yields"].rows}
    assert (len(rows), rows["Data"], rows["All simulation"].value) == (6, 19, 36)


def test_no_two_figures_or_tables_share_a_file():
    class Toy(Summary):
        task = "toy"

        def tables(self):
            return [TextTable("Yields", "Of the toy", ["n"], [[1]])]

        def galleries(self):
            return [Gallery("Toy", "", [Plot("a_c", "", None)])]

    simulation = dataset([1, 2], regions=["a_b", "a", "A"], observables=["c", "b_c"])
    report = Report(results_of({"tt": simulation}), [Toy])
    names = [plot.name for gallery in report.galleries() for plot in gallery.plots]
    assert len({name.casefold() for name in names}) == 7
    assert names[:2] == ["a_b_c", "a_b_b_c"]
    assert list(report.tables) == ["yields", "cutflow", "Yields_2"]


def test_csv_columns_have_names_of_their_own(tmp_path):
    results = results_of({"tt": dataset([1, 2], regions=["process", "a", "a error"])})
    write_report(results, tmp_path, [], plots=False)
    (row,) = csv.DictReader((tmp_path / "yields.csv").read_text().splitlines())
    assert (len(row), row["process"], float(row["a error"])) == (7, "tt", pytest.approx(3**0.5))


def test_negative_bins_reach_no_fit_and_stay_on_record(tmp_path):
    results = results_of({"tt": dataset([10, -1, 10], jes_up=[11, 1, 9], jes_down=[-2, 1, 9])})
    report, templates = templates_of(results, tmp_path)
    assert {key.rpartition("/")[2]: values for key, values in templates.items()} == {
        "nominal": [10, 0, 10],
        "nominal_signed": [10, -1, 10],
        "jes_up": [11, 1, 9],
        "jes_down": [0, 1, 9],
        "jes_down_signed": [-2, 1, 9],
    }
    (note,) = report.notes
    assert "adds up to 5% " in note
    assert note in json.loads((tmp_path / "summary.json").read_text())["notes"]
    assert "negative bins" in (tmp_path / "report.html").read_text()
    assert report.tables["yields"].rows[0][1].value == 19


def test_templates_fold_the_flow_and_fill_in_variations(tmp_path):
    other = {"to": "a", "systematic": "shower"}
    datasets = {
        "a": dataset([1, 2], flow=(10, 20), group="tt", jes_up=[2, 3]),
        "b": dataset([100, 200], group="tt"),
        "other": dataset([5, 5], group="tt", alternative=other),
    }
    assert templates_of(results_of(datasets), tmp_path)[1] == {
        "selected/x/tt/nominal": [111, 222],
        "selected/x/tt/jes_up": [112, 223],
        "selected/x/tt/shower_up": [105, 205],
    }


@given(st.lists(st.integers(1, 6), min_size=1, max_size=2), st.integers(1, 300), st.integers(0, 99))
def test_the_root_file_holds_what_uproot_would_write(tmp_path_factory, sizes, name_length, seed):
    rng = np.random.default_rng(seed)
    axes = [hist.axis.Regular(sizes[0], 0, np.pi, label="é $x$")]
    axes += [hist.axis.Variable(np.cumsum(rng.random(size + 1))) for size in sizes[1:]]
    names, (sumw, sumw2) = ["a", "b" * (1 + name_length)], rng.random((2, 2, *sizes))
    path = tmp_path_factory.mktemp("root") / "a.root"
    with path.open("wb") as handle:
        file = RootFile(handle, path.name)
        for folder in (("r", "x"), ("s",), ("r", "y")):
            file.add(folder, Binning(axes).objects(names, sumw, sumw2))
        file.finish()
    with uproot.update(path) as file:
        file["r/x/added"] = "The file's list of free space is right too."
    with uproot.open(path) as file:
        assert file.keys(recursive=False, cycle=False) == ["r", "s"]
        for name, values, variances in zip(names, sumw, sumw2, strict=True):
            found = file[f"r/y/{name}"]
            assert (found.name, found.axis(0).member("fTitle")) == (name, "é $x$")
            assert found.values().tolist() == values.tolist()
            assert found.variances().tolist() == variances.tolist()
            assert found.values(flow=True).sum() == pytest.approx(values.sum())
            assert found.member("fEntries") == pytest.approx(values.sum() ** 2 / variances.sum())
            for index, axis in enumerate(axes):
                assert found.axis(index).edges() == pytest.approx(axis.edges)


def test_matrices_in_the_templates(tmp_path):
    report, templates = templates_of(with_matrices(), tmp_path)
    folded = [[10, 0, 2], [3, 20, 5]]
    assert {key.removeprefix("selected/"): values for key, values in templates.items() if "/x/" not in key} == {
        "xy/tt/nominal": folded,
        "xy/W/nominal": folded,
        "xy/data/nominal": folded,
        "x_response/tt/nominal": folded,
        "x_response/W/nominal": [[0, 0, 0], [0, 0, 0]],
        "x_fakes/tt/nominal": [3, 7],
        "x_fakes/W/nominal": [0, 0],
        "x_misses/tt/nominal": [-3, -7],
        "x_misses/W/nominal": [0, 0],
    }
    assert report.tables["region_cutflow"].rows == [["selected", "tt", "met.pt > 9", 4, Measured(8, 4)]]


def fit_results():
    regions = ["control region", "2b"]
    datasets = {
        "W+jets": dataset([400, 100], regions=regions, jes_up=[420, 110], jes_down=[390, 95]),
        "tt": dataset([100, 300], regions=regions, isr_up=[110, 280]),
        "none": dataset([0, -1], regions=regions),
        "data": dataset([600, 700], regions=regions, kind="data"),
    }
    return results_of(datasets, blinded=["2b"], signals=["tt"], datacard=dict.fromkeys(regions, "x"))


def test_the_datacard(tmp_path):
    report, shapes = templates_of(fit_results(), tmp_path, "datacard.root")
    lines = [" ".join(line.split()) for line in (tmp_path / "datacard.txt").read_text().splitlines()]
    assert [line for line in lines if line[0] not in "#-"][4:] == [
        "bin control_region x2b",
        "observation 1300 500",
        "bin control_region control_region x2b x2b",
        "process W_jets tt W_jets tt",
        "process 1 0 1 0",
        "rate 500 400 500 400",
        "jes shape 1 - 1 -",
        "isr shape - 1 - 1",
        "* autoMCStats 10",
    ]
    assert shapes["control_region/data_obs/nominal"] == [600, 700]
    assert shapes["x2b/data_obs/nominal"] == [400, 100]
    assert "2b has no data to show" in report.notes[-1]
    assert (shapes["x2b/W_jets/jesUp"], shapes["x2b/W_jets/jesDown"]) == ([420, 110], [390, 95])
    assert (shapes["x2b/tt/isrUp"], shapes["x2b/tt/isrDown"]) == ([110, 280], [90, 320])


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        (Measured(1234.56, 12.3), "1235 ± 12"),
        (Measured(0.0123456, 0.00045), "0.01235 ± 0.00045"),
        (Measured(0.37, 0), "0.370 ± 0.000"),
        (1.04, "1.04"),
        (0.000123, "0.000123"),
        (123456.7, "123457"),
        (None, ""),
    ],
)
def test_rounding(cell, text):
    assert TextTable("", "", ["x"], [[cell]]).text_rows() == [[text]]


def test_the_terminal_shows_names_as_typed_and_cuts_nothing(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    regions = [f"[bold]region :smile: {number}" for number in range(12)]
    results = results_of({"[/tt]\x1b[2J": dataset([1e6, 2e6], regions=regions)})
    terminal.show(Report(results, []), Path("[red]out"))
    lines = capsys.readouterr().out.splitlines()
    assert any(all(region in line for region in regions) for line in lines)
    assert any(line.startswith(r"[/tt]\x1b[2J") and line.count("3000000 ± 1732") == 12 for line in lines)
    assert lines[-1] == "Report: [red]out/report.html"


def test_data_without_simulation(tmp_path):
    report = write_report(results_of({"real": dataset([1, 2], kind="data")}, log_scale=["x"]), tmp_path, [])
    assert report.tables["yields"].rows == [["Data", 3]]
    assert (tmp_path / "selected_x.png").exists()


def test_blinded_data_show_as_such(tmp_path):
    hidden = dataset([0, 0], kind="data").model_copy(update={"counts": {}, "cutflow": {}, "sum_of_weights": 0})
    results = results_of({"tt": dataset([1, 2]), "real": hidden}, blinded=["selected"], applied=["Jets <b>count</b>."])
    report, templates = templates_of(results, tmp_path)
    assert list(templates) == ["selected/x/tt/nominal"]
    assert report.tables["yields"].rows[-1] == ["Data", "blinded"]
    assert report.tables["cutflow"].rows[-1] == ["real", "every cut", "blinded", "blinded"]
    assert report.headline.endswith("(without the blinded data)")
    assert json.loads((tmp_path / "summary.json").read_text())["applied"] == results.applied
    assert "Jets &lt;b&gt;count&lt;/b&gt;." in (tmp_path / "report.html").read_text()


def test_a_second_run_into_a_folder_is_refused_and_touches_nothing(tmp_path):
    with locked(tmp_path / "out"), staged(tmp_path / "out", remove_stale=True) as staging:
        (staging / "first.csv").write_text("first")
        with pytest.raises(hepreco.HeprecoError, match="another run is writing there"):
            run(tmp_path, datasets={"tt": {"files": str(SAMPLE)}})
        with pytest.raises(hepreco.HeprecoError, match="another run is writing there"):
            hepreco.plot(tmp_path / "out")
    assert visible(tmp_path / "out") == {"first.csv": b"first"}


def test_a_killed_run_leaves_no_lock(tmp_path):
    program = "import os, sys, filelock; lock = filelock.FileLock(sys.argv[1]).acquire(); os._exit(9)"
    subprocess.run([sys.executable, "-c", program, tmp_path / ".lock"], check=False, cwd=tmp_path)
    assert (tmp_path / ".lock").exists()
    publish(tmp_path, {"a.csv": "new"})
    assert (tmp_path / "a.csv").read_text() == "new"


@pytest.mark.parametrize("name", ["results.json", "templates.root", "selected_met.pdf"])
def test_a_users_own_file_is_never_replaced(tmp_path, name):
    publish(tmp_path, {"yields.csv": "old"})
    (tmp_path / name).write_text("mine")
    with pytest.raises(hepreco.HeprecoError, match=f"{name}: would be replaced"):
        publish(tmp_path, {"yields.csv": "new", name: "new"})
    assert visible(tmp_path) == {"yields.csv": b"old", name: b"mine"}


def test_an_input_is_never_replaced(tmp_path):
    path = write(tmp_path / "out/templates.root", branches(stop=20))
    with pytest.raises(hepreco.HeprecoError, match="would be replaced"):
        run(tmp_path, datasets={"tt": {"files": path}})
    publish(tmp_path / "other", {"friend.root": "old"})
    (tmp_path / "link.root").symlink_to(tmp_path / "other/friend.root")
    with pytest.raises(hepreco.HeprecoError, match="is an input"):
        publish(tmp_path / "other", {}, inputs=[str(tmp_path / "link.root")])


def test_a_copy_without_the_hidden_files_can_be_redrawn(tmp_path):
    results = results_of({"tt": dataset([1, 2])})
    with locked(tmp_path / "a"), staged(tmp_path / "a", remove_stale=True) as staging:
        results.save(staging)
        write_report(results, staging, [])
    shutil.copytree(tmp_path / "a", tmp_path / "b", ignore=shutil.ignore_patterns(".*"))
    hepreco.plot(tmp_path / "b")
    assert visible(tmp_path / "a").keys() == visible(tmp_path / "b").keys()
    page = (tmp_path / "b/report.html").read_text()
    assert set(re.findall(r'(?:href|src)="([^#"]+)"', page)) == visible(tmp_path / "b").keys() - {"report.html"}
    assert set(re.findall(r'href="#([^"]+)"', page)) - {"top"} <= set(re.findall(r' id="([^"]+)"', page))


@pytest.mark.parametrize("failing", range(7))
def test_a_failure_while_publishing_leaves_no_mix(tmp_path, monkeypatch, failing):
    publish(tmp_path, dict.fromkeys(["results.json", "a.csv", "stale.csv"], "old"))
    before, replace, calls = visible(tmp_path), Path.replace, iter(range(99))

    def sometimes(source, target):
        assert len(set(visible(tmp_path).values())) <= 1  # what a killed process would leave
        if next(calls) == failing:
            raise OSError(errno.ENOSPC, "No space left on device")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", sometimes)
    with pytest.raises(OSError, match=f"No space left on device: '{tmp_path}'"):
        publish(tmp_path, dict.fromkeys(["results.json", "a.csv", "b.csv"], "new"))
    assert visible(tmp_path) == before


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs the device that is always full")
@pytest.mark.parametrize("name", ["templates.root", "summary.json", "yields.csv", "selected_x.pdf", "report.html"])
def test_a_full_disk_is_one_plain_error(tmp_path, name):
    (tmp_path / name).symlink_to("/dev/full")
    with pytest.raises(OSError, match="No space left") as caught, locked(tmp_path):
        write_report(results_of({"tt": dataset([1, 2])}), tmp_path, [], plots=name.endswith(".pdf"))
    assert caught.value.filename == str(tmp_path)


def test_the_examples_in_the_manual(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "tt.root", branches(stop=300))
    write(tmp_path / "other.root", branches(start=300, stop=600))
    write(tmp_path / "data.root", without_truth(branches(start=600, stop=900)))
    (settings,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/results.md").read_text(), re.DOTALL)
    (tmp_path / "analysis.yaml").write_text(settings)
    results = hepreco.run("analysis.yaml", "out", workers=1, plots=False)
    names = run_examples("docs/results.md")
    expected = yield_of(results, "tt", "two_b")
    assert names["tt"]["value"] == pytest.approx(expected)
    assert names["template"].sum().value == pytest.approx(yield_of(results, "tt", "two_b", "jes_up"))
    rates = next(line for line in (tmp_path / "out/datacard.txt").read_text().splitlines() if line.startswith("rate"))
    assert float(rates.split()[3]) == pytest.approx(expected)
