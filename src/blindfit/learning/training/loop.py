"""The optimiser's loop, which every network shares. It keeps to the budget, and can resume."""

import json
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from math import inf
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch.nn import functional
from torch.optim.adamw import adamw

from blindfit.learning.model import Array, Arrays
from blindfit.learning.networks import Layers
from blindfit.learning.training.plan import Plan, say
from blindfit.runtime.errors import InputError
from blindfit.runtime.files import atomic_path

# Checkpoints are a tenth of the time so far apart, within these limits.
CHECKPOINT_SECONDS = (2.0, 60.0)
_CHECKS = 10

Batch = Sequence[Array]


@dataclass(frozen=True)
class Task:
    """What to minimise.

    `block` makes a run of batches from a random generator and nothing else, so that any block can
    be made again.
    """

    weights: Arrays
    block: Callable[[np.random.Generator], Iterable[Batch]]
    validation: Sequence[Batch]
    loss: Callable[[Arrays, Batch, Layers], torch.Tensor]
    usual_steps: int
    learning_rate: float = 1e-3
    weight_decay: float = 0.0
    dropout: float = 0.0


@dataclass
class Progress:
    blocks: int = 0
    steps: int = 0
    seconds: float = 0.0
    checks: int = 0
    best_loss: float = inf
    best_step: int = 0


def choose_device() -> torch.device:
    """A GPU where there is one."""
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def optimise(task: Task, plan: Plan) -> tuple[Arrays, dict[str, object]]:
    """Train by AdamW. Returns the weights that validated best, and a record of the run."""
    run = _Run(task, plan)
    state, clock = run.progress, time.monotonic
    limit = plan.steps or task.usual_steps
    allowed = max(plan.seconds_left, 1e-3)
    began, saved, share = clock() - state.seconds, clock(), 0.0
    while share < 1:
        rng = np.random.default_rng([plan.seed, state.blocks])
        torch.manual_seed(int(rng.integers(2**31)))
        for batch in task.block(rng):
            # Given a number of steps, the clock only stops a run; otherwise it also paces it.
            spent = (clock() - began) / allowed
            share = state.steps / limit
            share = max(share, spent) if spent >= 1 or not plan.steps else share
            if share >= 1 and state.steps:
                break
            run.step(batch, min(1.0, (state.steps + 1) / min(100, limit / 10)) * max(1 - share, 0))
        state.blocks, state.seconds = state.blocks + 1, clock() - began
        if share >= 1 or share * _CHECKS >= state.checks + 1:
            state.checks = int(share * _CHECKS)
            loss = run.validate()
            if state.seconds > 5:
                say(f"{min(share, 1):4.0%}  step {state.steps:,}  validation loss {loss:.5f}")
        due = clock() - saved > np.clip(state.seconds / 10, *CHECKPOINT_SECONDS)
        if plan.checkpoint and share < 1 and due:
            run.save(plan.checkpoint)
            saved = clock()
    if not state.best_step:
        raise InputError("training gave no finite loss. Check the units of the shots' inputs.")
    record = {"steps": state.steps, "best_step": state.best_step, "device": run.device.type}
    weights = {name: tensor.cpu().numpy() for name, tensor in run.best.items()}
    return weights, record | {"optimiser_seconds": round(state.seconds, 1)}


class _Run:
    def __init__(self, task: Task, plan: Plan) -> None:
        self.task, self.device, self.progress = task, choose_device(), Progress()
        self.weights = {
            name: torch.tensor(array, device=self.device, requires_grad=True)
            for name, array in task.weights.items()
        }
        self.best = {name: tensor.detach().clone() for name, tensor in self.weights.items()}
        self.means, self.squares = (
            {name: torch.zeros_like(tensor) for name, tensor in self.best.items()} for _ in range(2)
        )
        self.counts = {name: torch.zeros((), device=self.device) for name in self.best}
        self.layers = Layers(
            functional.relu,
            functional.silu,
            partial(functional.softmax, dim=-1),
            partial(functional.dropout, p=task.dropout),
            partial(torch.zeros, device=self.device),
        )
        if plan.checkpoint:
            # A checkpoint that cannot be read only costs the time that it would have saved.
            with suppress(OSError, SafetensorError):
                self._resume(plan.checkpoint)

    def step(self, batch: Batch, rate: float) -> None:
        """AdamW as a function, since the class takes over a second to import the compiler."""
        weights = list(self.weights.values())
        loss = self.task.loss(self.weights, self._tensors(batch), self.layers)
        gradients = list(torch.autograd.grad(loss, weights))
        norm = torch.nn.utils.get_total_norm(gradients, foreach=True)
        if norm.isfinite():
            # Clipped here, since on some GPUs AdamW ignores its `grad_scale`.
            excess = norm.clamp(min=1)
            with torch.no_grad():
                adamw(
                    weights,
                    [gradient.contiguous() / excess for gradient in gradients],
                    list(self.means.values()),
                    list(self.squares.values()),
                    [],
                    list(self.counts.values()),
                    fused=True,
                    amsgrad=False,
                    beta1=0.9,
                    beta2=0.99,
                    lr=self.task.learning_rate * rate,
                    weight_decay=self.task.weight_decay,
                    eps=1e-8,
                    maximize=False,
                )
        self.progress.steps += 1

    @torch.no_grad()
    def validate(self) -> float:
        layers, batches = self.layers._replace(dropout=lambda x: x), self.task.validation
        losses = [float(self.task.loss(self.weights, self._tensors(b), layers)) for b in batches]
        loss = float(np.average(losses, weights=[len(batch[0]) for batch in batches]))
        if loss < self.progress.best_loss:
            self.progress.best_loss, self.progress.best_step = loss, self.progress.steps
            self.best = {name: tensor.detach().clone() for name, tensor in self.weights.items()}
        return loss

    def save(self, checkpoint: Path) -> None:
        tensors = {key: tensor.detach().cpu() for key, tensor in self._state().items()}
        progress = json.dumps(vars(self.progress))
        with atomic_path(checkpoint) as draft:
            safetensors.torch.save_file(tensors, draft, {"progress": progress})

    def _state(self) -> dict[str, torch.Tensor]:
        parts = (self.weights, self.best, self.means, self.squares, self.counts)
        return {f"{n}/{name}": x for n, part in enumerate(parts) for name, x in part.items()}

    def _resume(self, checkpoint: Path) -> None:
        with safe_open(checkpoint, "pt") as file, torch.no_grad():
            for key, tensor in self._state().items():
                tensor.copy_(file.get_tensor(key))
            self.progress = Progress(**json.loads(file.metadata()["progress"]))
        say(f"Resuming an interrupted run from step {self.progress.steps:,}.")

    def _tensors(self, batch: Batch) -> Batch:
        return [torch.from_numpy(array).to(self.device) for array in batch]


def in_batches(columns: Batch, size: int, rng: np.random.Generator | None = None) -> list[Batch]:
    """The rows of several arrays, in batches. With a generator they are shuffled."""
    rows = np.arange(len(columns[0])) if rng is None else rng.permutation(len(columns[0]))
    return [[c[rows[n : n + size]] for c in columns] for n in range(0, len(rows), size)]
