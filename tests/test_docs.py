import re

import pytest
from helpers import ROOT, nanoevents

import hepreco
from hepreco.generate.block import Generation
from hepreco.settings import load
from hepreco.training.settings import load_training


@pytest.mark.parametrize("page", ["README.md", "docs/plugging-in.md", "docs/flavour-tagging.md"])
def test_python_examples_run(page, tracks_file):
    names = {"hepreco": hepreco, "events": nanoevents(tracks_file, entry_stop=50)}
    for example in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
        exec(example, names)
    assert len(names.get("tops", names.get("scores"))) == 50


def test_links_lead_somewhere():
    for page in (ROOT / "README.md", ROOT / "data/README.md", *ROOT.glob("docs/*.md")):
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_the_example_settings_are_valid():
    for folder, read in (
        ("training", lambda path: load_training(path, {})),
        ("generation", lambda path: load(Generation, path, {})),
        ("studies", hepreco.load_analysis),
    ):
        assert [read(path) for path in (ROOT / "processors" / folder).glob("*.yaml")]
