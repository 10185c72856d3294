"""A training loses no file, counts no event twice, and learns from no wrong label."""

import resource
import shutil
from contextlib import contextmanager

import awkward as ak
import numpy as np
import pytest
import torch
from helpers import OTHER_SAMPLE, SAMPLE, branches, write

import hepreco
from hepreco.io.event_file import EventFile
from hepreco.learning import load_recipe
from hepreco.model import SHIPPED
from hepreco.training import job, replicas
from hepreco.training.loop import Checkpoint
from hepreco.training.replicas import Replicas
from hepreco.training.start import Start

QUICK = {"background": OTHER_SAMPLE, "variables": ["met.pt", "count(jets)"], "network": "fisher", "epochs": 1}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@contextmanager
def disk_that_takes(n_bytes):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (n_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("tt.root", SAMPLE.read_bytes(), "is a name for events"),
        ("events", SAMPLE.read_bytes(), "is not a hepreco model"),
        ("settings.yaml", b"epochs: 3", "is not a hepreco model"),
        ("theirs.onnx", b"\x08\x09", "is not a hepreco model"),
        ("damaged.onnx", b"\x08\x09\xff\xff", "is not a hepreco model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_only_a_model_is_replaced(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(hepreco.HeprecoError, match=message):
        hepreco.train(SAMPLE, tmp_path / name, **QUICK)
    assert contents(tmp_path) == {name: content}


def test_the_model_to_start_from_is_not_replaced(tmp_path):
    start = shutil.copy(SHIPPED / "ttdm.onnx", tmp_path / "m.onnx")
    with pytest.raises(hepreco.HeprecoError, match="is the model to start from"):
        hepreco.train(SAMPLE, start, start_from=start, background=OTHER_SAMPLE)


def test_a_second_training_keeps_off_the_output_of_the_first(tmp_path):
    output, refusals = shutil.copy(SHIPPED / "ttdm.onnx", tmp_path / "m.onnx"), []

    def meanwhile(_):
        with pytest.raises(hepreco.HeprecoError, match="another training is writing it") as refusal:
            hepreco.train(SAMPLE, output, **QUICK)
        refusals.append(refusal)

    assert hepreco.train(SAMPLE, output, log=meanwhile, **QUICK).card.variables == tuple(QUICK["variables"])
    assert refusals
    assert list(contents(tmp_path)) == ["m.onnx"]


@pytest.mark.parametrize("network", ["fisher", "linear"])
def test_another_trainings_checkpoint_is_neither_resumed_nor_deleted(tmp_path, network):
    checkpoint = tmp_path / "m.onnx.checkpoint"
    Checkpoint(checkpoint, "another").save({})
    for message in ("other settings or files", "not a checkpoint"):
        before = contents(tmp_path)
        with pytest.raises(hepreco.HeprecoError, match=message):
            hepreco.train(SAMPLE, tmp_path / "m.onnx", **QUICK | {"network": network})
        assert contents(tmp_path) == before
        checkpoint.write_text("notes")


def test_a_full_disk_gets_one_line_and_leaves_what_was_there(tmp_path):
    output = shutil.copy(SHIPPED / "ttdm.onnx", tmp_path / "m.onnx")
    checkpoint = Checkpoint(tmp_path / "other.checkpoint", "")
    checkpoint.save({})
    before = contents(tmp_path)
    with disk_that_takes(10_000), pytest.raises(hepreco.HeprecoError, match="scratch files: cannot be written"):
        hepreco.train(SAMPLE, output, **QUICK)
    with disk_that_takes(100_000):
        with pytest.raises(hepreco.HeprecoError, match=r"m\.onnx: cannot be written \(File too large\)"):
            hepreco.train(SAMPLE, output, **QUICK | {"network": "mlp"})
        with pytest.raises(hepreco.HeprecoError, match=r"other\.checkpoint: cannot be written"):
            checkpoint.save({"weights": torch.zeros(50_000)})
    assert contents(tmp_path) == before


def test_a_file_is_read_once_under_any_name(tmp_path, monkeypatch):
    monkeypatch.setattr(job, "export", lambda *_: [])
    (tmp_path / "link.root").symlink_to(SAMPLE)
    copy, log = shutil.copy(SAMPLE, tmp_path / "copy.root"), []
    once, often = (Replicas(files, load_recipe(**QUICK)).load() for files in ([SAMPLE], [SAMPLE, tmp_path, SAMPLE]))
    np.testing.assert_array_equal(often.examples.objects["objects"], once.examples.objects["objects"])
    job.train(
        [SAMPLE, copy], tmp_path / "m.onnx", load_recipe(**QUICK), hepreco.learning.model_format(), log=log.append
    )
    assert f"{copy} is the same file as {SAMPLE}, and was read once." in log
    with pytest.raises(hepreco.HeprecoError, match="both an input and one of the files that the settings name"):
        hepreco.train(SAMPLE, tmp_path / "m.onnx", **QUICK | {"background": copy})


@pytest.mark.parametrize("numbered", [True, False])
def test_a_merged_file_beside_its_part_is_refused(tmp_path, numbered):
    def part(name, start, stop):
        columns = branches(start=start, stop=stop)
        return write(tmp_path / name, columns if numbered else {k: v for k, v in columns.items() if k != "event"})

    merged, first, rest = part("merged.root", 0, 500), part("first.root", 300, 400), part("rest.root", 500, 900)
    with pytest.raises(hepreco.HeprecoError, match=r"merged\.root and .*first\.root hold 100 identical events"):
        Replicas([merged, rest, first], load_recipe(**QUICK)).load()
    assert len(Replicas([first, rest], load_recipe(**QUICK)).load().examples) > 300


@pytest.mark.parametrize("placeholder", [False, True])
def test_repeats_within_a_file_without_event_numbers_stay_on_one_side(tmp_path, placeholder):
    columns = {name: ak.concatenate([c, c]) for name, c in branches(stop=500).items() if name != "event"}
    path = write(tmp_path / "a.root", columns | ({"event": np.zeros(1000, int)} if placeholder else {}))
    (replica,) = hepreco.replicas(path, OTHER_SAMPLE, 1, variables=["met.pt", "met.phi"])
    seen, held_out = ({*map(tuple, replica.values[replica.is_signal & (replica.held_out == side)])} for side in (0, 1))
    assert len(held_out) > 20
    assert not seen & held_out


def test_a_tiny_sample_still_has_an_event_to_validate_on(tmp_path):
    data = Replicas([write(tmp_path / "a.root", branches(stop=10))], load_recipe(validation_fraction=1e-6)).load()
    assert len(data.validation) == 1 < len(data.training)


def test_files_too_large_to_hold_are_read_once_before_the_first_epoch(monkeypatch):
    monkeypatch.setattr(replicas, "_MOST_BYTES_HELD", 0)
    source, opened, open_file = (
        Replicas([SAMPLE], load_recipe(**QUICK, augmentation={"jet_scale": 0.1})),
        [],
        EventFile.open,
    )
    monkeypatch.setattr(EventFile, "open", lambda path, layout: opened.append(path) or open_file(path, layout))
    together = source.load_together([None, 0])
    assert opened == [str(SAMPLE), str(OTHER_SAMPLE)]
    for data, alone in zip(together, (source.load(), source.load(0)), strict=True):
        np.testing.assert_array_equal(data.examples.objects["objects"], alone.examples.objects["objects"])


@pytest.mark.parametrize("weight", ["1", "abs(genWeight)"])
def test_a_classifier_weighs_filtered_events_once(tmp_path, weight):
    columns = branches(stop=500)
    factor = np.where(columns["MET_pt"] > 50, 1.0, 5.0)
    path = write(tmp_path / "a.root", columns | {"filterWeight": factor, "genWeight": factor})
    (replica,) = hepreco.replicas(path, OTHER_SAMPLE, 1, variables=["met.pt"], weight=weight)
    weights, met = replica.weight[replica.is_signal], replica.values[replica.is_signal, 0]
    np.testing.assert_allclose(weights / weights.min(), np.where(met > 50, 1, 5), rtol=1e-6)


def test_unknown_flavour_codes_do_not_pass_as_light(tmp_path, tracks_file):
    columns = branches(tracks_file, stop=50)
    flavour = columns["Jet_hadronFlavour"]
    path = write(tmp_path / "a.root", columns | {"Jet_hadronFlavour": ak.where(flavour == 4, 55, flavour)})
    with pytest.raises(hepreco.HeprecoError, match=r"a\.root: Jet_hadronFlavour holds 55"):
        hepreco.train(path, tmp_path / "m.onnx", task="flavour")


def test_a_probability_that_is_missing_is_not_zero(tmp_path):
    with pytest.raises(hepreco.HeprecoError, match="from 0 to 1 in every event"):
        hepreco.train(SAMPLE, tmp_path / "m.onnx", task="filter", label="selected", probability="1 / muons[0].pt")


def test_a_fine_tuning_has_the_selection_that_was_asked_for():
    def tuned(**selection):
        return load_recipe(start_from="cpt-ttH-wide", selection=selection).settings.selection

    assert tuned() == hepreco.Model.load("cpt-ttH-wide").selection
    events = hepreco.read(SAMPLE, stop=300)
    objects = tuned(min_jets=6)(events)
    assert ak.min(objects.jets.pt) < 20  # the model's own threshold
    assert objects.passed.tolist() == (ak.num(objects.jets) >= 6).tolist()


def test_a_selection_that_a_model_cannot_store_is_refused_at_once():
    with pytest.raises(hepreco.HeprecoError, match="write that cut as a formula"):
        load_recipe(selection={"muons": {"cut": lambda e: e.muons.pt > 30}})


def test_a_fine_tuning_on_other_variables_measures_their_scales():
    ttdm = hepreco.Model.load("ttdm")
    recipe = load_recipe(start_from="ttdm", background=OTHER_SAMPLE, variables=["met.pt * 1000"] * 20)
    network = recipe.network(Replicas([SAMPLE], recipe).load())
    Start("ttdm", ttdm.onnx, ttdm.card.provenance).load_into(network, recipe)
    assert network.layers[0].scale.min() > 1000


def test_fine_tunings_that_would_learn_nothing_are_refused(tmp_path):
    with pytest.raises(hepreco.HeprecoError, match="gn2 is a model for the task 'flavour', not for 'tops'"):
        hepreco.train(SAMPLE, tmp_path / "m.onnx", start_from="gn2", task="tops")
    with pytest.raises(hepreco.HeprecoError, match="cannot be fine-tuned"):
        hepreco.train(SAMPLE, tmp_path / "m.onnx", start_from="ttdm", **QUICK)
