"""docs/adding-a-task.md is true: one folder and one line make a system that trains, runs and plots."""

import os
import re
import shutil
import subprocess
import sys

from helpers import ROOT, SAMPLE

import hepreco

SCRIPT = """
import sys, hepreco
model = hepreco.train(sys.argv[1], "toy.onnx", task="true_met", epochs=4, batch_size=64)
events = hepreco.read(sys.argv[1])
before, after = (abs(pt - events.GenMET.pt).to_numpy().mean() for pt in (events.MET.pt, model(events).pt))
assert after < before, (before, after)
standard = dict.fromkeys(["n_jets", "n_btags", "jet_pt", "jet_eta", "lepton_pt", "lepton_eta", "met"])
analysis = hepreco.Analysis(datasets={"tt": {"files": sys.argv[1]}}, models="toy.onnx", observables=standard)
hepreco.run(analysis, "out", plots=False)
assert hepreco.plot("out").datasets["tt"].evaluations["true_met"]["toy/miss"].sum(flow=True).value == 2433
"""


def test_the_toy_system(tmp_path):
    shutil.copytree(hepreco.__path__[0], tmp_path / "hepreco")
    page, systems = (ROOT / "docs/adding-a-task.md").read_text(), tmp_path / "hepreco/systems"
    (systems / "true_met").mkdir()
    for name, code in re.findall(r'```python title="(.*?)"\n(.*?)```', page, re.DOTALL):
        (systems / "true_met" / name).write_text(code)
    line = re.search(r"```text\n(System.*)\n```", page)[1]
    listing = (systems / "__init__.py").read_text()
    (systems / "__init__.py").write_text(listing.replace("SYSTEMS = (\n", f"SYSTEMS = (\n    {line}\n"))

    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT, SAMPLE], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert {path.name for path in (tmp_path / "out").glob("*.png")} == {"met_toy.png", "selected_toy_pt.png"}
