"""The fit's unknowns, and the Gaussian evidence about them that passes from frame to frame.

Each unknown is kept in standard deviations from its prior mean, and wanders in time as an
Ornstein–Uhlenbeck process. That looks the same in both directions, so one filter serves for both.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dgesv

from blindfit.machine import Machine
from blindfit.physics.fit.priors import Belief, Beliefs
from blindfit.runtime.arrays import Floats

# Positions in the vector of unknowns. It starts with the coefficients of ln Te(ψN), which belong to
# one frame, and ends with the circuits. Each unknown from PROFILE on has a map of its effect on ψ.
TE_TERMS = 6
RATIO, INDUCTANCE, MARK, RADIUS, HEIGHT, TILT, GAIN, CHORD = range(TE_TERMS, TE_TERMS + 8)
CHORDS = 3  # further chords share the third one's shift
PROFILE = CHORD + CHORDS
PEAKING, CORE, EDGE, BETA, PRESSURE_PEAKING, PEDESTAL, IP, EDDY, STRAY = range(PROFILE, PROFILE + 9)
COILS = STRAY + 2


def in_order(beliefs: Beliefs, machine: Machine) -> list[Belief]:
    return [
        *[Belief(0.0, 1.0, 0.0)] * TE_TERMS,
        beliefs.pressure_ratio,
        beliefs.inductance,
        beliefs.mark_shift,
        beliefs.radius,
        beliefs.height,
        beliefs.te_tilt,
        beliefs.te_gain,
        *[beliefs.chord_shift] * CHORDS,
        beliefs.peaking,
        beliefs.core_current,
        beliefs.edge_current,
        beliefs.log_beta,
        beliefs.pressure_peaking,
        beliefs.pedestal,
        beliefs.ip_gain,
        beliefs.eddy_gain,
        *[beliefs.stray_field] * 2,
        *[beliefs.coil_gain if c.measured else beliefs.unmeasured_coil for c in machine.circuits],
    ]


class Evidence(NamedTuple):
    """A factor exp(pullᵀ·u − uᵀ·precision·u/2) on the prior of the unknowns after the Te terms."""

    precision: Floats
    pull: Floats

    @classmethod
    def none(cls, size: int) -> "Evidence":
        return cls(np.zeros((size, size)), np.zeros(size))

    def plus(self, other: "Evidence", weight: float = 1.0) -> "Evidence":
        return Evidence(self.precision + weight * other.precision, self.pull + weight * other.pull)

    def faded(self, kept: Floats) -> "Evidence":
        """What it says of other unknowns, which correlate with these by `kept`."""
        size = kept.size
        mixing = self.precision * (1 - kept * kept)
        mixing.flat[:: size + 1] += 1
        both = np.empty((size, size + 1), order="F")
        both[:, :size], both[:, size] = self.precision * kept, self.pull
        both = kept[:, None] * dgesv(mixing, both, overwrite_b=True)[2]
        return Evidence(both[:, :size], both[:, size])
