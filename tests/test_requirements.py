"""The lower bounds that hepreco declares are the releases that CI runs it with."""

import tomllib

from helpers import ROOT
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version


def versions(lines, operator):
    return {
        canonicalize_name(requirement.name): Version(bound.version)
        for requirement in (Requirement(line) for line in lines if not line.startswith("#"))
        for bound in requirement.specifier
        if bound.operator == operator
    }


def test_each_lower_bound_is_in_the_lowest_set():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [line for lines in project["optional-dependencies"].values() for line in lines]
    declared = versions(project["dependencies"] + extras, ">=")
    tested = versions((ROOT / ".ci/lowest.txt").read_text().splitlines(), "==")
    assert {name: tested.get(name) for name in declared} == declared
    assert len(versions(project["dependencies"], ">=")) == len(project["dependencies"])
