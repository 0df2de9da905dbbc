"""Frames fitted one after another, each with the evidence of those before it."""

from collections.abc import Iterator

import numpy as np

from blindfit.physics.fit.frames import Frame
from blindfit.physics.fit.model import Guess, Model
from blindfit.physics.fit.newton import Solution, held, solve
from blindfit.physics.fit.unknowns import Evidence

# A frame whose loss is beyond this is not explained by any equilibrium that the priors allow.
POOR_LOSS = 60.0


class Filter:
    """Runs forwards or backwards in time alike."""

    def __init__(self, model: Model, start: Guess | None = None) -> None:
        self.model = model
        self.evidence = model.no_evidence()
        self._time: float | None = None
        self._interval = np.inf
        self._last = start
        self._shared = np.full(model.memory.size, np.sqrt(1 - model.errors.independence))

    def advance(self, time: float) -> Evidence:
        """Move to a frame's time, and return what the frames so far say of it."""
        if self._time is not None:
            self._interval = abs(time - self._time)
            self.evidence = self.evidence.faded(np.exp(-self._interval / self.model.memory))
        self._time = time
        return self.evidence

    def fit(
        self, frame: Frame, evidence: Evidence, tolerance: float, hint: Guess | None = None
    ) -> Guess | None:
        """A converged `Solution` if there is one; else a plasma held in place, or None."""
        evidence = evidence.faded(self._shared)
        best: Solution | None = None
        start = None
        for start in self._starts(frame, evidence, hint):
            found = solve(self.model, frame, evidence, start, tolerance)
            if found and (best is None or found.loss < best.loss):
                best = found
            if best and best.loss < POOR_LOSS:
                self._learn(best)
                break
        self._last = best
        return best or start

    def _starts(
        self, frame: Frame, evidence: Evidence, hint: Guess | None
    ) -> Iterator[Guess | None]:
        yield self._last
        yield hint
        yield held(self.model, frame, evidence)

    def _learn(self, solution: Solution) -> None:
        repetition = self.model.errors.repetition * self.model.setting.time_scale
        interval = min(self._interval, repetition)
        weight = interval / (interval + repetition)
        self.evidence = self.evidence.plus(solution.evidence.faded(self._shared), weight)
