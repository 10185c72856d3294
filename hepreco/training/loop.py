"""The training loop, with checkpoints."""

import copy
import io
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hepreco.atomic import replacing, saving
from hepreco.errors import HeprecoError, one_line
from hepreco.physics.arrays import Array
from hepreco.progress import progress_bar
from hepreco.training.data import Dataset
from hepreco.training.muon import Muon
from hepreco.training.recipe import Recipe
from hepreco.training.settings import Training

Batch = dict[str, Tensor]
_SECONDS_BETWEEN_CHECKPOINTS = 60


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    fingerprint: str
    """A hash of the settings and the examples. A checkpoint with another one is never resumed."""

    def save(self, state: dict[str, Any]) -> None:
        content = io.BytesIO()  # torch's own writer turns a full disk into an error about its archive
        torch.save(state | {"fingerprint": self.fingerprint}, content)
        with saving(self.path), replacing(self.path) as scratch:
            scratch.write_bytes(content.getbuffer())

    def load(self) -> dict[str, Any] | None:
        if not self.path.exists():
            return None
        try:
            state = torch.load(self.path, map_location="cpu", weights_only=True)
        except Exception as error:  # what a damaged pickle raises depends on where it is damaged
            raise HeprecoError(f"{self.path}: not a checkpoint, or a damaged one ({one_line(error)})") from None
        if not isinstance(state, dict) or state.get("fingerprint") != self.fingerprint:
            raise HeprecoError(f"{self.path}: is from a training with other settings or files; delete it to start anew")
        return state


def fit(
    network: nn.Module,
    recipe: Recipe,
    data_of: Callable[[int], Dataset],
    settings: Training,
    checkpoint: Checkpoint,
    log: Callable[[str], None],
) -> list[float]:
    """Train in place, on the network's device, and return each epoch's validation loss. The best epoch is kept.

    `data_of` gives each epoch's examples; the first epoch's validate them all.
    All randomness follows from the seed and the step, so a resumed training ends where an unbroken one would.
    """
    optimisers = optimisers_for(network, settings)
    in_epoch = 0
    history: list[float] = []
    best: dict[str, Any] = {}
    if state := checkpoint.load():
        network.load_state_dict(state["network"])
        for optimiser, saved in zip(optimisers, state["optimisers"], strict=True):
            optimiser.load_state_dict(saved)
        in_epoch, history, best = (state[name] for name in ("in_epoch", "history", "best"))
        log(f"Resuming from {checkpoint.path}, after step {in_epoch} of epoch {len(history) + 1}.")

    def save() -> float:
        saved = [optimiser.state_dict() for optimiser in optimisers]
        progress = {"in_epoch": in_epoch, "history": history, "best": best}
        checkpoint.save({"network": network.state_dict(), "optimisers": saved} | progress)
        return time.monotonic()

    begun = saved_at = time.monotonic()
    for epoch in range(len(history), settings.epochs):
        started = time.monotonic()
        seen = 0
        for n_examples in steps(network, optimisers, recipe, data_of(epoch), settings, epoch, skip=in_epoch):
            seen, in_epoch = seen + n_examples, in_epoch + 1
            if time.monotonic() - saved_at > _SECONDS_BETWEEN_CHECKPOINTS:
                saved_at = save()
        rate = seen / (time.monotonic() - started)
        history.append(_validation_loss(network.eval(), recipe, data_of(0), settings.batch_size))
        if not np.isfinite(history[-1]):
            raise HeprecoError("the validation loss is not finite; try a lower learning_rate")
        in_epoch = 0
        network.train()
        if history[-1] == min(history):
            best = copy.deepcopy(network.state_dict())
        log(f"Epoch {epoch + 1} of {settings.epochs}: validation loss {history[-1]:.4f}, {rate:.0f} examples a second")
    if time.monotonic() - begun > _SECONDS_BETWEEN_CHECKPOINTS:  # in case the export fails
        save()
    network.load_state_dict(best)
    log(f"Kept the weights of epoch {np.argmin(history) + 1}.")
    return history


def steps(
    network: nn.Module,
    optimisers: list[torch.optim.Optimizer],
    recipe: Recipe,
    data: Dataset,
    settings: Training,
    epoch: int,
    skip: int = 0,
) -> Iterator[int]:
    """One epoch, yielding the number of examples after each step."""
    batches = data.examples.batches(data.training, settings.batch_size, np.random.default_rng([settings.seed, epoch]))
    with progress_bar(f"Epoch {epoch + 1}", len(batches) - skip) as advance:
        for step, examples in enumerate(batches[skip:], start=epoch * len(batches) + skip):
            torch.default_generator.manual_seed(settings.seed + step)  # for dropout
            batch = recipe.mirror(data.examples.batch(examples), np.random.default_rng([settings.seed, epoch, step]))
            # The few events of a rare multiplicity must not count as much as a full batch.
            loss = recipe.loss(network, _tensors(batch, network)) * (len(examples) / settings.batch_size)
            pace = _schedule(settings.schedule, step, settings.epochs * len(batches))
            update(network, optimisers, loss, settings.learning_rate * pace)
            advance(1)
            yield len(examples)


def optimisers_for(network: nn.Module, settings: Training) -> list[torch.optim.Optimizer]:
    """Muon for the hidden matrices, which it trains in fewer steps; AdamW for thin layers, biases and norms."""
    matrices = {p for p in network.parameters() if p.ndim == 2 and min(p.shape) >= 16}
    hidden = [p for p in network.parameters() if p in matrices]
    others = [p for p in network.parameters() if p not in matrices]
    adam = torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=0, fused=True)
    if not hidden:
        return [adam]
    return [adam, Muon(hidden, settings.weight_decay)]


def _schedule(name: str, step: int, steps: int) -> float:
    """The learning rate at one of `steps`, as a fraction of its peak."""
    if name == "one-cycle":  # up for a tenth of the steps, and down along a cosine
        done = (step + 0.5) / steps
        return float(min(0.04 + 9.6 * done, (1 + np.cos(np.pi * max(done - 0.1, 0) / 0.9)) / 2))
    # A short warm-up, a plateau, and a straight fall to zero over the last 70%.
    return min((step + 1) / min(100, 1 + steps // 10), 1, (1 - step / steps) / 0.7)


def update(network: nn.Module, optimisers: list[torch.optim.Optimizer], loss: Tensor, learning_rate: float) -> None:
    loss.backward()
    if not nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True).isfinite():
        raise HeprecoError("the training diverged; try a lower learning_rate")
    for optimiser in optimisers:
        optimiser.param_groups[0]["lr"] = learning_rate
        optimiser.step()
        optimiser.zero_grad()


def _tensors(batch: dict[str, Array], network: nn.Module) -> Batch:
    device = next(network.parameters()).device
    return {name: torch.from_numpy(column).to(device) for name, column in batch.items()}


@torch.no_grad()
def _validation_loss(network: nn.Module, recipe: Recipe, data: Dataset, batch_size: int) -> float:
    batches = data.examples.batches(data.validation, batch_size, np.random.default_rng(0))
    losses = [recipe.loss(network, _tensors(data.examples.batch(batch), network)).item() for batch in batches]
    return float(np.average(losses, weights=[len(batch) for batch in batches]))
