"""Frames fitted one after another, each with the evidence of those before it."""

from collections.abc import Iterator

import numpy as np

from blindfit.physics.fit.frames import Frame
from blindfit.physics.fit.newton import Guess, Newton, Solution
from blindfit.physics.fit.unknowns import Evidence

# A frame whose loss is beyond this is not explained by any equilibrium that the priors allow.
POOR_LOSS = 60.0


class Filter:
    """Runs forwards or backwards in time alike."""

    def __init__(self, newton: Newton, start: Guess | None = None) -> None:
        self.newton = newton
        self.evidence = newton.no_evidence()
        self._time: float | None = None
        self._interval = np.inf
        self._last = start
        self._shared = np.full(newton.memory.size, np.sqrt(1 - newton.errors.independence))

    def advance(self, time: float) -> Evidence:
        """Move to a frame's time, and return what the frames so far say of it."""
        if self._time is not None:
            self._interval = abs(time - self._time)
            self.evidence = self.evidence.faded(np.exp(-self._interval / self.newton.memory))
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
            found = start and self.newton.solve(frame, evidence, start, tolerance)
            if found and found.converged and (best is None or found.loss < best.loss):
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
        yield self.newton.held(frame, evidence)

    def _learn(self, solution: Solution) -> None:
        repetition = self.newton.errors.repetition * self.newton.setting.time_scale
        interval = min(self._interval, repetition)
        weight = interval / (interval + repetition)
        self.evidence = self.evidence.plus(solution.evidence.faded(self._shared), weight)
