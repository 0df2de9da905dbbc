"""The family of current profiles that the fit chooses from.

    Jφ ∝ A(ψN)·R0/R + P(ψN)·(R/R0 − R0/R)

A is close to the current density averaged on a surface, and P is p′. The shapes added to each are
chosen not to change what the ones before them fix: the total current, li and ⟨p⟩.
"""

import numpy as np

from blindfit.equilibria import PROFILE_POINTS
from blindfit.physics.fit.unknowns import BETA, IP, PEAKING, PEDESTAL, PRESSURE_PEAKING, PROFILE
from blindfit.runtime.arrays import MU0, Floats
from blindfit.runtime.compiled import fast_kernel

PSI_N = np.linspace(0, 1, PROFILE_POINTS)
_X, _Y = PSI_N, 1 - PSI_N
_PEAKED = _Y * (1 - 3 * _X)
# The pedestal is the outer tenth of the flux.
_EDGE = _X**10
_CURRENT = np.array([_PEAKED, _Y * (1 - 8 * _X + 10 * _X**2), _EDGE - (2 * _Y - 7 * _PEAKED) / 11])
_PRESSURE = np.array([_Y * (1 - 2 * _X), _EDGE - _Y / 2])


@fast_kernel
def profile_tables(values: Floats, r0: float) -> tuple[Floats, Floats]:
    """p′ and FF′ [row, ψN], up to a common factor, for the unknowns' `values`.

    Row 0 holds the profiles, and the others their derivatives by each profile unknown.
    """
    p_prime = np.zeros((1 + IP - PROFILE, PROFILE_POINTS))
    ff_prime = np.zeros((1 + IP - PROFILE, PROFILE_POINTS))
    beta, row = np.exp(values[BETA]), 1 - PROFILE
    for knot in range(PROFILE_POINTS):
        current = pressure = _Y[knot]
        for k in range(PEAKING, BETA):
            current += values[k] * _CURRENT[k - PEAKING, knot]
            ff_prime[row + k, knot] = _CURRENT[k - PEAKING, knot]
        for k in range(PRESSURE_PEAKING, PEDESTAL + 1):
            pressure += values[k] * _PRESSURE[k - PRESSURE_PEAKING, knot]
            p_prime[row + k, knot] = beta * _PRESSURE[k - PRESSURE_PEAKING, knot]
        ff_prime[0, knot] = current
        p_prime[0, knot] = p_prime[row + BETA, knot] = beta * pressure
        for k in range(p_prime.shape[0]):
            ff_prime[k, knot] = MU0 * r0 * (ff_prime[k, knot] - p_prime[k, knot])
            p_prime[k, knot] /= r0
    return p_prime, ff_prime
