"""Features that mean the same on any tokamak.

Arguments are in SI units, with Te in eV. They broadcast, with channels or circuits last.
"""

from functools import lru_cache

import numpy as np

from blindfit.machine import Conductor, Machine
from blindfit.machine.greens import conductor_flux
from blindfit.runtime.arrays import ELECTRON_CHARGE, MU0, Floats
from blindfit.shots.align import SampleArrays


def electron_pressure(te: Floats, ne: Floats) -> Floats:
    """pe = e·ne·Te, in Pa."""
    return ELECTRON_CHARGE * ne * te


def stored_energy_proxy(te: Floats, ne: Floats) -> Floats:
    """Σ ne·Te over the channels that have data, in eV/m³."""
    total: Floats = np.nansum(np.multiply(te, ne, dtype=float), axis=-1)
    return total


def wall_size(machine: Machine) -> tuple[float, float, float]:
    """The wall's major radius, half-width and half-height (m)."""
    r, z = machine.wall.r, machine.wall.z
    return (max(r) + min(r)) / 2, (max(r) - min(r)) / 2, (max(z) - min(z)) / 2


@lru_cache(maxsize=8)
def reference_flux(machine: Machine) -> Floats:
    """[z, r]: the flux of one ampere, spread over the middle half of the wall's width and height.

    A plasma's flux per ampere is of this size at any aspect ratio, which μ0·R is not.
    """
    grid, (major, minor, height) = machine.grid, wall_size(machine)
    middle = (max(machine.wall.z) + min(machine.wall.z)) / 2
    block = Conductor(r=major, z=middle, width=minor, height=height)
    return conductor_flux([block], grid.r, grid.z[:, None], minor / 8)


def poloidal_field(machine: Machine, ip: Floats) -> Floats:
    """Bp = μ0·Ip / the perimeter of an ellipse as large as the wall, in T."""
    _, width, height = wall_size(machine)
    field: Floats = MU0 * ip / (2 * np.pi * np.sqrt((width**2 + height**2) / 2))
    return field


def normalised_current(machine: Machine, ip: Floats, r_bt: Floats) -> Floats:
    """Ip/(a·Bt) in MA/(m·T), with the wall's radii."""
    major, minor, _ = wall_size(machine)
    current: Floats = 1e-6 * ip * major / (minor * r_bt)
    return current


def safety_factor_proxy(machine: Machine, ip: Floats, r_bt: Floats) -> Floats:
    """q ~ (a/R)·Bt/Bp, with the wall's radii."""
    major, minor, _ = wall_size(machine)
    return minor / major * (r_bt / major) / poloidal_field(machine, ip)


def up_down_asymmetry(machine: Machine, coils: Floats) -> Floats:
    """The ampere-turns above the midplane less those below, over all of them: −1 to 1."""
    turns = [[sum(c.turns for c in circuit.conductors if side * c.z > 0) for side in (1, -1)]
             for circuit in machine.circuits]  # fmt: skip
    above, below = np.transpose(turns)
    coils = np.nan_to_num(coils)
    asymmetry: Floats = coils @ (above - below) / (abs(coils) @ (abs(above) + abs(below)) + 1e-9)
    return asymmetry


def portable_features(machine: Machine, samples: SampleArrays) -> Floats:
    """[frame, 5]: the peak and mean electron βp, normalised current, q and the asymmetry."""
    ip = np.maximum(samples.ip, 1.0)
    magnetic_pressure = poloidal_field(machine, ip) ** 2 / (2 * MU0)
    pressure = electron_pressure(samples.te, samples.ne)
    channels = np.isfinite(pressure).sum(axis=1)
    mean = ELECTRON_CHARGE * stored_energy_proxy(samples.te, samples.ne) / np.maximum(channels, 1)
    peak = np.fmax.reduce(pressure, axis=1, initial=0.0)
    r_bt = np.maximum(samples.r_bt, 1e-6)
    return np.column_stack(
        [
            np.where(channels, np.log1p(peak / magnetic_pressure), np.nan),
            np.where(channels, np.log1p(mean / magnetic_pressure), np.nan),
            normalised_current(machine, ip, r_bt),
            np.log(safety_factor_proxy(machine, ip, r_bt)),
            up_down_asymmetry(machine, samples.coils),
        ]
    )
