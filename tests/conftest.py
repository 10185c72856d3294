import os
from pathlib import Path

import pytest
from helpers import SAMPLE, nanoevents
from hypothesis import settings

import hepreco

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    """The folder of public CMS, LHE and jet files; see data/README.md."""
    if "HEPRECO_TEST_DATA" not in os.environ:
        pytest.skip("HEPRECO_TEST_DATA does not name the folder of test files")
    return Path(os.environ["HEPRECO_TEST_DATA"])


@pytest.fixture(scope="session")
def events():
    return nanoevents(SAMPLE)


@pytest.fixture(scope="session")
def cpt():
    return hepreco.Model.load("cpt")


@pytest.fixture(scope="session")
def tracks_file(tmp_path_factory):
    from hepreco.generate.block import Generation
    from hepreco.generate.sample import generate

    path = tmp_path_factory.mktemp("tracks") / "tracks.root"
    generate("tt", 1500, path, seed=901, settings=Generation(tracks=True))
    return path


@pytest.fixture(scope="session")
def dark_matter(tmp_path_factory):
    """A folder with the samples that the studies of systematics look for, far smaller."""
    from hepreco.generate.sample import generate

    folder = tmp_path_factory.mktemp("dark_matter")
    for seed, (process, name) in enumerate((("ttDM", "ttDM_100"), ("tt-dilepton", "dilepton")), start=903):
        generate(process, 4000, folder / f"{name}.root", seed=seed)
        (folder / f"{name}_test.root").symlink_to(f"{name}.root")  # these tests are not of generalisation
    return folder
