"""Eddy currents in the passive structure, from its circuit equations.

With M the rings' inductances, R their resistances and Φ the flux that coils and plasma link with
them, M·dI/dt + R·I = −dΦ/dt. In the eigenmodes of M and R each equation stands alone:
τ·dx/dt + x = −dφ/dt, where I = V·x, φ = Vᵀ·Φ, VᵀMV = diag τ and VᵀRV = 1.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from blindfit.machine import Machine
from blindfit.machine.greens import mutual_inductance, passive_flux
from blindfit.runtime.arrays import Floats
from blindfit.runtime.compiled import fast_kernel


class EddyModes(NamedTuple):
    """The slowest mode comes first. A machine with no passive structure has none."""

    decay_time: Floats  # [mode], s
    rings: Floats  # [ring, mode]: current per unit of amplitude
    flux: Floats  # [mode, z, r], float32: ψ per unit of amplitude
    coil_linkage: Floats  # [circuit, mode]: φ per ampere

    def plasma_linkage(self, currents: Floats) -> Floats:
        """[mode]: the φ of a map of node currents, by reciprocity."""
        linkage: Floats = self.flux.reshape(-1, currents.size) @ currents.ravel()
        return np.asarray(2 * np.pi * linkage.astype(float))


@lru_cache(maxsize=8)
def eddy_modes(machine: Machine) -> EddyModes:
    mutual = mutual_inductance(machine)
    count = len(machine.passive)
    scale = np.array([ring.resistance for ring in machine.passive]) ** -0.5
    inductance = scale[:, None] * (mutual[:count] + mutual[:count].T) / 2 * scale
    decay_time, vectors = np.linalg.eigh(inductance)
    rings = (scale[:, None] * vectors)[:, ::-1].copy()
    flux = np.tensordot(rings.T, passive_flux(machine), 1).astype(np.float32)
    # Overlapping rings can leave a mode with no inductance to speak of.
    return EddyModes(np.maximum(decay_time[::-1], 1e-9), rings, flux, mutual[count:] @ rings)


@fast_kernel
def eddy_amplitudes(decay_time: Floats, time: Floats, linkage: Floats, start: Floats) -> Floats:
    """[time, mode]: x, from `start`. Exact for a φ [time, mode] that is linear between times."""
    amplitudes = np.empty(linkage.shape)
    for mode in range(decay_time.size):
        amplitude, last_step, kept = start[mode], 0.0, 1.0
        amplitudes[0, mode] = amplitude
        for n in range(1, time.size):
            step = time[n] - time[n - 1]
            if abs(step - last_step) > 1e-6 * step:
                last_step, kept = step, np.exp(-step / decay_time[mode])
            drive = (linkage[n - 1, mode] - linkage[n, mode]) / step
            amplitude = drive + (amplitude - drive) * kept
            amplitudes[n, mode] = amplitude
    return amplitudes
