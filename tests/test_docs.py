import json
import re
import shutil
import subprocess
import sys

import matplotlib as mpl
import numpy as np
import pytest
from helpers import ROOT, nanoevents, run_examples
from matplotlib import pyplot

import hepreco
from hepreco.generate.block import Generation
from hepreco.learning import load_recipe
from hepreco.settings import load


@pytest.mark.parametrize("page", ["README.md", "docs/plugging-in.md", "docs/flavour-tagging.md"])
def test_python_examples_run(page, tracks_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "analysis.yaml").write_text(f"{{datasets: {{tt: {{files: {tracks_file}}}}}, models: none}}")
    names = run_examples(page, events=nanoevents(tracks_file, entry_stop=50))
    assert len(names.get("tops", names.get("scores"))) == 50


def test_the_examples_of_systematics_run(dark_matter, tmp_path, monkeypatch):
    shutil.copy(dark_matter / "ttDM_100.root", tmp_path / "ttDM.root")
    shutil.copy(dark_matter / "dilepton.root", tmp_path / "tt.root")
    monkeypatch.chdir(tmp_path)
    names = run_examples("docs/systematics.md", events=nanoevents("tt.root", entry_stop=50))
    assert names["model"].card.provenance["variations"] == ["muon_scale"]
    assert names["estimator"].score(names["replica"].values, names["replica"].is_signal) > 0.5


def test_the_notebook_runs():
    names = {}
    with mpl.rc_context():
        mpl.use("agg")
        for cell in json.loads((ROOT / "docs/first_plot.ipynb").read_text())["cells"]:
            if cell["cell_type"] == "code":
                exec("".join(cell["source"]), names)
    pyplot.close("all")
    assert np.median(names["triplet_mass"].to_numpy()) == pytest.approx(170, abs=10)


def test_the_paper_tables_are_those_of_the_saved_results(tmp_path):
    done = subprocess.run([sys.executable, ROOT / "plots/redraw.py", tmp_path], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    for folder in tmp_path.iterdir():
        kept = ROOT / "plots" / folder.name
        assert {path.name for path in folder.iterdir()} == {path.name for path in kept.iterdir()}
        assert (folder / "README.md").read_text() == (kept / "README.md").read_text()


def test_links_lead_somewhere():
    for page in (*ROOT.glob("*.md"), *ROOT.glob("[a-z]*/*.md"), *ROOT.glob("plots/*/*.md")):
        text = page.read_text()
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", text) + [
            (t, "") for t in re.findall('src="(.*?)"', text)
        ]:
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name}: {target}"
            headings = re.findall("^#+ (.*)", path.read_text(), re.MULTILINE) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings], (
                f"{page.name}: {anchor}"
            )


def test_the_example_settings_are_valid():
    for folder, read in (
        ("training", lambda path: load_recipe(path, **{"background": "tt.root"} if path.stem == "ttdm" else {})),
        ("generation", lambda path: load(Generation, path, {})),
        ("studies", hepreco.load_analysis),
    ):
        assert [read(path) for path in (ROOT / "processors" / folder).glob("*.yaml")]
