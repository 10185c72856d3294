import awkward as ak
import numpy as np
import pytest
import torch
from helpers import OTHER_SAMPLE, SAMPLE, branches, command, without_truth, write

import hepreco
from hepreco.learning import load_recipe, model_format
from hepreco.systems.flavour.network import tagger
from hepreco.systems.tops.network import cpt
from hepreco.systems.tops.network.heads import Estimate, Logits
from hepreco.systems.tops.network.loss import top_loss
from hepreco.training import data as training_data
from hepreco.training import job, loop
from hepreco.training.muon import Muon
from hepreco.training.replicas import Replicas
from hepreco.training.start import Start

TINY = {"width": 16, "heads": 2, "hidden": 16, "pair_width": 4, "encoder_layers": 1, "decoder_layers": 1}


def train(inputs, output, recipe, **options):
    return job.train(inputs, output, recipe, model_format(), **options)


def test_files_to_a_working_model(tmp_path, events):
    (tmp_path / "settings.yaml").write_text(f"network: {TINY}\nbatch_size: 64\nselection: {{jets: {{min_pt: 30}}}}")
    done = command("train", SAMPLE, "-o", tmp_path / "m.onnx", "--epochs", 3, "--settings", tmp_path / "settings.yaml")
    assert (done.returncode, done.stderr) == (0, "")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.onnx", "settings.yaml"]
    assert b"site-packages" not in (tmp_path / "m.onnx").read_bytes()
    model = hepreco.Model.load(tmp_path / "m.onnx")
    first, _, last = model.card.provenance["validation_loss"]
    assert last < first
    own = hepreco.Selection(jets={"min_pt": 30})
    assert model(events).tolist() == model.predict(own(events)).tolist()
    # A run also gives the model the jets that it was trained with.
    analysis = hepreco.Analysis(
        datasets={"tt": {"files": str(SAMPLE)}}, models=str(tmp_path / "m.onnx"), friend_trees=True
    )
    hepreco.run(analysis, tmp_path / "out", plots=False)
    friends = hepreco.read(tmp_path / "out/friends/tt/tt.root", hepreco.Layout(tree="Friends"))
    assert friends.m.pt[0].tolist() == pytest.approx(model(events).pt[0].tolist())


def test_a_resumed_training_equals_an_unbroken_one(tmp_path, monkeypatch):
    monkeypatch.setattr(job, "export", lambda *_: [])
    monkeypatch.setattr(loop, "_SECONDS_BETWEEN_CHECKPOINTS", 0)
    settings = load_recipe(network=TINY, epochs=2, augmentation={"jet_scale": 0.1})
    unbroken = train([OTHER_SAMPLE], tmp_path / "a.onnx", settings)
    update, steps = loop.update, iter(range(99))

    def interrupted(*arguments):
        if next(steps) == 15:
            raise KeyboardInterrupt
        update(*arguments)

    monkeypatch.setattr(loop, "update", interrupted)
    with pytest.raises(KeyboardInterrupt):
        train([OTHER_SAMPLE], tmp_path / "b.onnx", settings)
    with pytest.raises(hepreco.HeprecoError, match="other settings or files"):
        train([SAMPLE], tmp_path / "b.onnx", settings)
    log = []
    resumed = train([OTHER_SAMPLE], tmp_path / "b.onnx", settings, log=log.append)
    assert any("of epoch 2." in line for line in log)
    torch.testing.assert_close(resumed.state_dict(), unbroken.state_dict(), rtol=0, atol=0)


@pytest.mark.skipif(not hasattr(torch.optim, "Muon"), reason="torch has had Muon since 2.9")
def test_muon_steps_as_torchs_own_does():
    torch.manual_seed(0)
    start = [torch.randn(shape) for shape in ((16, 48), (48, 16), (16, 48), (32, 32))]
    ours, theirs = ([torch.nn.Parameter(matrix.clone()) for matrix in start] for _ in range(2))
    optimisers = Muon(ours, 0.1, 0.01), torch.optim.Muon(theirs, 0.01, 0.1, adjust_lr_fn="match_rms_adamw")
    for _ in range(3):
        for one, other in zip(ours, theirs, strict=True):
            one.grad = other.grad = torch.randn_like(one)
        for optimiser in optimisers:
            optimiser.step()
    for before, one, other in zip(start, ours, theirs, strict=True):
        assert (one - other).norm() < 0.03 * (other - before).norm()  # bfloat16 keeps two digits


def test_copies_of_an_event_stay_on_one_side(tmp_path):
    """As when one hard process is simulated twice."""
    columns = {name: column[::-1] for name, column in branches().items()}
    reversed_copy = write(tmp_path / "a.root", columns | {"Jet_pt": 1.01 * columns["Jet_pt"]})
    settings = load_recipe(validation_fraction=0.2, augmentation={"jet_scale": 0.2, "jet_resolution": 0.1})
    replicas = list(map(Replicas([SAMPLE, reversed_copy], settings).load, (None, 0, 1)))
    training, validation = (
        {tops.tobytes() for data in replicas for tops in data.examples.targets["tops"][getattr(data, side)]}
        for side in ("training", "validation")
    )
    assert not training & validation
    assert len(validation) / len(training | validation) == pytest.approx(0.2, abs=0.03)
    assert len({len(data.examples) for data in replicas}) == 3  # each is selected again


def test_the_loss_ignores_the_order_of_the_tops():
    torch.manual_seed(0)
    stages, true = [100 * torch.randn(8, 4, 4) for _ in range(2)], 100 * torch.randn(8, 4, 4)
    heads, order = Logits(torch.randn(8, 6, 5), torch.randn(8, 6, 13), torch.randn(8, 4, 5)), [2, 0, 3, 1]
    roles, kinds = torch.randint(1, 4, (8, 6, 4)) * (torch.rand(8, 6, 4) < 0.2), torch.rand(8, 4, 2).round()
    loss = top_loss(Estimate(stages, heads), true, roles, kinds)
    torch.testing.assert_close(
        top_loss(Estimate(stages, heads), true[:, order], roles[..., order], kinds[:, order]), loss
    )
    assert top_loss(Estimate([true[:, order]] * 2, heads), true, roles, kinds) < loss


def test_presets_have_the_published_sizes():
    def millions(network):
        return sum(parameter.numel() for parameter in network.parameters()) / 1e6

    published = cpt.CovariantParticleTransformer(cpt.PRESETS["published"], 2)
    assert (len(published.attention), len(published.decoder)) == (6, 6)
    assert millions(published) == pytest.approx(12, rel=0.3)
    for name, size in (("gn1-paper", 0.8), ("gn2-paper", 1.5)):
        network = tagger.Tagger(tagger.PRESETS[name], [], np.ones((9, 24), np.float32), track_outputs=True)
        assert millions(network) == pytest.approx(size, rel=0.15)


def test_files_that_cannot_be_learned_from(tmp_path):
    with pytest.raises(hepreco.HeprecoError, match=r"a\.root: the branch GenPart_pt is missing"):
        train([write(tmp_path / "a.root", without_truth(branches(stop=9)))], tmp_path / "m.onnx", load_recipe())
    with pytest.raises(hepreco.HeprecoError, match="only 0 examples"):
        train([SAMPLE], tmp_path / "m.onnx", load_recipe(tops=4))
    with pytest.raises(hepreco.HeprecoError, match="device"):
        train([SAMPLE], tmp_path / "m.onnx", load_recipe(), device="abacus")


def test_fine_tuning_starts_from_the_onnx_file_alone(tmp_path, events):
    (tmp_path / "s.yaml").write_text("{learning_rate: 1e-9, selection: {min_btags: 2}}")
    options = ("--start-from", "cpt-ttH-wide", "--epochs", 1, "--settings", tmp_path / "s.yaml")
    done = command("train", OTHER_SAMPLE, "-o", tmp_path / "m.onnx", *options)
    assert (done.returncode, done.stderr) == (0, "")
    tuned, start = hepreco.Model.load(tmp_path / "m.onnx"), hepreco.Model.load("cpt-ttH-wide")
    assert (tuned.selection.jets.min_pt, tuned.selection.min_btags) == (15, 2)
    assert tuned.card.provenance["started_from"]["sha256"] == start.digest
    for field in ("pt", "pt_error"):
        np.testing.assert_allclose(*(ak.flatten(model(events)[field]) for model in (tuned, start)), rtol=0.01, atol=0.1)
    with pytest.raises(hepreco.HeprecoError, match="holds only"):
        hepreco.train(OTHER_SAMPLE, tmp_path / "n.onnx", start_from="cpt", network={"width": 32})


def test_a_shipped_tagger_can_be_fine_tuned(tracks_file):
    replicas = Replicas([tracks_file], load_recipe(start_from="gn2"))
    gn2 = hepreco.Model.load("gn2")
    start = Start("gn2", gn2.onnx, gn2.card.provenance)
    assert start.load_into(replicas.recipe.network(replicas.load()), replicas.recipe) == 1


@pytest.mark.parametrize("body", ["gcn", "deep-sets", "non-covariant"])
def test_the_baselines_learn(tmp_path, monkeypatch, body):
    written = []
    monkeypatch.setattr(job, "export", lambda _, card, *__: written.append(card) or [])
    train([SAMPLE], tmp_path / "m.onnx", load_recipe(network=TINY | {"body": body}, epochs=3, batch_size=64))
    first, _, last = written[0].provenance["validation_loss"]
    assert last < first


def test_examples_past_the_window_stay_on_disk_and_each_is_seen_once(monkeypatch):
    monkeypatch.setattr(training_data, "_WINDOW_BYTES", 150_000)
    data = Replicas([SAMPLE], load_recipe()).load()
    assert isinstance(data.examples.objects["objects"].base, np.memmap)
    assert len(list(data.examples._windows(data.training, np.random.default_rng(0)))) > 2
    batches = data.examples.batches(data.training, 64, np.random.default_rng(0))
    assert sorted(np.concatenate(batches)) == data.training.tolist()
