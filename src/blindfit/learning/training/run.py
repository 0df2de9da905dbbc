"""One training run, from shots to a model folder."""

import hashlib
import json
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from blindfit import __version__
from blindfit.learning import store
from blindfit.learning.baselines import Baseline
from blindfit.learning.cache import Source
from blindfit.learning.model import Arrays, Model
from blindfit.learning.simulated import SimulatedSource
from blindfit.learning.surrogate import Surrogate
from blindfit.learning.training import reference, validation
from blindfit.learning.training.corpus import Corpus, gather, spread
from blindfit.learning.training.plan import Plan
from blindfit.learning.training.trees import fit_trees
from blindfit.machine import Machine, load_machine
from blindfit.runtime.errors import InputError, require_extra
from blindfit.runtime.files import cache_folder
from blindfit.runtime.parallel import Workers
from blindfit.scoring.report import to_json
from blindfit.shots.sources import ShotSource, find_shots

_VALIDATION_FRAMES = 12_000


def train(
    shots: str | Path | Iterable[str | Path | ShotSource] = (),
    output: str | Path | None = None,
    recipe: str = "default",
    *,
    minutes: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    simulate: Machine | str | Path | None = None,
    simulated_shots: int = 1000,
    machine: Machine | None = None,
    workers: Workers | None = None,
    started: float | None = None,
) -> Model:
    """Train a recipe on labelled shots, validate it on some that are held out, and save it.

    `simulate` names a machine whose simulated shots join `shots`, or stand in for them.
    `minutes` bounds the whole call, or the time since `started` on `time.monotonic`'s clock.
    """
    plan = Plan(minutes, steps, seed, started or time.monotonic())
    recipe = known_recipe(recipe)
    folder = None if output is None else Path(output).expanduser()
    if folder is not None:
        store.check_destination(folder)
    sources: list[Source] = [*find_shots(shots)]
    if simulate is not None:
        simulated = load_machine(simulate)
        sources += [SimulatedSource(simulated, seed, n) for n in range(simulated_shots)]
    corpus = gather(sources, machine, workers, plan)
    return train_on(corpus, recipe, plan, folder)


def known_recipe(name: str) -> str:
    """The recipe's own spelling. Refuses one that is unknown, or whose libraries are missing."""
    recipe = {known.replace("-", ""): known for known in store.RECIPES}.get(
        name.strip().lower().replace("-", "").replace("_", "")
    )
    if recipe is None:
        raise InputError(f"there is no recipe {name!r}. Choose among {', '.join(store.RECIPES)}.")
    for module in ("sklearn", "torch", "onnx", "onnxruntime", "shap"):
        require_extra(module, "train")
    return recipe


def train_on(corpus: Corpus, recipe: str, plan: Plan, output: Path | None = None) -> Model:
    kind, rng = store.RECIPES[recipe], np.random.default_rng(plan.seed)
    picks = list(spread(corpus.validation, plan.afford(_VALIDATION_FRAMES), rng, least=20))
    frames = sum(len(frames) + shot.frames / 2 for shot, frames in picks)
    reserve = 3 + 1e-3 * frames + 0.02 * 60 * (plan.minutes or 0)
    checkpoint = _checkpoint(corpus, recipe, plan)
    plan = replace(plan, reserve=reserve, checkpoint=checkpoint)

    extras: dict[str, bytes] = {}
    if issubclass(kind, Baseline):
        arrays, settings = _fit_baseline(recipe, reference.Table(kind, corpus, plan), extras)
    else:
        from blindfit.learning.training.default import design_for, fit_surrogate

        arrays, settings = fit_surrogate(corpus, plan, design_for(recipe, len(corpus.training)))
        arrays |= validation.calibrate(kind(corpus.machine, arrays), picks)
    record: dict[str, Any] = {"recipe": recipe, "blindfit": __version__}
    model = kind(corpus.machine, arrays, record)
    scores = json.loads(to_json(validation.validate(model, picks).as_dict()))
    if output is not None and isinstance(model, Surrogate):
        from blindfit.learning.onnx_export import onnx_bytes

        extras[store.ONNX] = onnx_bytes(model, corpus.validation[0].samples(causal=True))
    record |= {
        "validation": scores,
        "training_seconds": round(time.monotonic() - plan.started, 1),
        "settings": {"seed": plan.seed, "minutes": plan.minutes} | settings,
        **corpus.record(),
    }
    if output is not None:
        store.save_model(model, output, extras)
    # Only now, so that a failure to validate or save does not cost the training.
    checkpoint.unlink(missing_ok=True)
    return model


def _checkpoint(corpus: Corpus, recipe: str, plan: Plan) -> Path:
    """A file that no run with other shots or settings shares."""
    key = repr((__version__, recipe, corpus.fingerprint(), plan.seed, plan.steps, plan.minutes))
    name = hashlib.sha256(key.encode()).hexdigest()[:24]
    return cache_folder() / "checkpoints" / f"{name}.safetensors"


def _fit_baseline(
    recipe: str, table: reference.Table, extras: dict[str, bytes]
) -> tuple[Arrays, dict[str, object]]:
    fits: dict[str, Callable[[reference.Table], reference.Fitted]] = {
        "trees": partial(fit_trees, extras=extras),
        "mlp": reference.fit_mlp,
        "conv": reference.fit_conv,
        "transformer": reference.fit_transformer,
    }
    arrays, settings = fits.get(recipe, reference.fit_ridge)(table)
    return table.arrays | arrays, settings
