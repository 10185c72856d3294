"""The commands and settings on the pages about training. Their Python examples run with each system's tests."""

import re
import shlex

import pytest
import yaml
from helpers import ROOT

import hepreco
from hepreco.cli import commands
from hepreco.learning import load_recipe

PAGES = ("training", "flavour-tagging", "systematics", "filter")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.DOTALL)


def arguments_in(block):
    return [shlex.split(line)[1:] for line in block.splitlines() if line.startswith("hepreco ")]


@pytest.mark.parametrize(("page", "model"), [("training", "mine"), ("filter", "filter")])
def test_the_worked_example_runs_on_a_hundredth_of_its_events(page, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for arguments in arguments_in(blocks(page, "sh")[0]):
        if "-n" in arguments:
            place = arguments.index("-n") + 1
            arguments[place] = str(int(arguments[place]) // 100)
        quicker = {"run": ["--no-plots", "--workers", "1"], "generate": ["--workers", "1"]}.get(arguments[0], [])
        commands.main([*arguments, *quicker], standalone_mode=False)
    assert hepreco.Model.load(f"{model}.onnx").card.provenance["samples"][0]["file"] == "train.root"
    assert list(tmp_path.glob("*/results.json"))


@pytest.mark.parametrize("page", PAGES)
def test_every_command_and_settings_file_is_valid(page, tmp_path):
    for name, *arguments in (line for block in blocks(page, "sh") for line in arguments_in(block)):
        assert commands.commands[name].make_context(name, arguments).params["output"]
    for block in blocks(page, "yaml"):
        (tmp_path / "settings.yaml").write_text(block)
        read = hepreco.load_analysis if "datasets" in yaml.safe_load(block) else load_recipe
        assert read(tmp_path / "settings.yaml")
