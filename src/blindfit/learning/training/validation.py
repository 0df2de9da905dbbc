"""What held-out shots say of a model: its score, and how large its error bars should be."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from blindfit.equilibria import Equilibria
from blindfit.learning.cache import CachedShot
from blindfit.learning.model import Arrays, Model
from blindfit.runtime.arrays import Ints
from blindfit.scoring import Score, envelope_from_truths, tally_shot
from blindfit.shots.truth import Truth

Picks = Sequence[tuple[CachedShot, Ints]]
# The share of a normal distribution within one and within two standard deviations.
_COVERAGE = (0.6827, 0.9545)


def _answers(model: Model, picks: Picks) -> Iterator[tuple[Equilibria, Truth]]:
    for shot, frames in picks:
        whole = model.predict(shot.machine, shot.samples(model.causal))
        parts = {k: getattr(whole, k)[frames] for k in ("time", "psi", "q95", "beta_n", "status")}
        details = {name: values[frames] for name, values in whole.details.items()}
        yield replace(whole, **parts, details=details), shot.truth(frames)


def validate(model: Model, picks: Picks) -> Score:
    """The challenge's metric, in an envelope built from these shots."""
    envelope = envelope_from_truths(shot.truth(frames[::4]) for shot, frames in picks)
    tallies = [
        tally_shot(answer, truth, envelope, name=shot.source.name, sign=1)
        for (shot, _), (answer, truth) in zip(picks, _answers(model, picks), strict=True)
    ]
    return Score(tuple(tallies), model.machine.name, envelope.origin)


def calibrate(model: Model, picks: Picks) -> Arrays:
    """The `error_map` and `error_scale` with which the error bars cover as a normal's would."""
    grid, real = model.machine.grid, [pick for pick in picks if not pick[0].simulated]
    # Errors on simulated shots are smaller, and say little of those on real ones.
    picks = real if len(real) >= 3 else picks
    plain = {"error_map": np.ones((grid.nz, grid.nr), "f4"), "error_scale": np.ones(3, "f4")}
    flux, q95, beta_n = [], [], []
    for answer, truth in _answers(replace(model, arrays=model.arrays | plain), picks):
        some = slice(None, None, 1 + len(truth.time) // 10)
        flux.append(np.abs(answer.psi[some] - truth.psi[some]) / answer.details["psi_std"][some])
        q95.append(np.abs(answer.q95 - truth.q95) / answer.details["q95_std"])
        beta_n.append(np.abs(answer.beta_n - truth.beta_n) / answer.details["beta_n_std"])
    pixels = np.concatenate(flux)
    pattern = pixels.mean(axis=0) + 0.1 * pixels.mean()
    ratios = [(pixels / pattern).ravel()[::7], np.concatenate(q95), np.concatenate(beta_n)]
    scale = [np.mean(np.quantile(ratio, _COVERAGE) / [1, 2]) for ratio in ratios]
    # A few shots may happen to be easy, so they cannot vouch for tight error bars.
    caution = np.sqrt(1 + 2 / len(picks))
    return {
        "error_map": pattern.astype("f4"),
        "error_scale": (caution * np.array(scale)).astype("f4"),
    }
