"""The iteration that solves the free-boundary Grad–Shafranov equation.

A Picard step puts current on the present flux surfaces and finds its flux. Such steps carry an
elongated plasma away from its equilibrium height, and bring any plasma only slowly to its radius.
So each step ends by shifting the plasma's flux rigidly to where the forces on it balance, and
Anderson acceleration deals with the rest. The shift vanishes with the step, so no holding field
is left in the answer.
"""

from typing import NamedTuple

import numpy as np

from blindfit.flux.cells import Cells, plasma_cells
from blindfit.flux.topology import Chamber, Topology, locate
from blindfit.physics.anderson import History, accelerate
from blindfit.physics.poisson import Poisson, plasma_flux
from blindfit.physics.profiles import from_edge, look_up, volume_average
from blindfit.runtime.arrays import MU0, Floats
from blindfit.runtime.compiled import fast_kernel

_MOST_STEPS = 60
# Acceleration seeks any root, however unstable, so it waits until plain steps have come this near.
_NEAR, _PLAIN_STEPS = 0.05, 10
# A Picard step goes about a third of the way to radial force balance.
_RADIAL_GAIN = 2.0
# The least vertical stiffness assumed, as a share of the plasma's own.
_LEAST_STIFFNESS = 0.05


class Drive(NamedTuple):
    """What sets the current. `pressure` (on axis) and `energy` are NaN unless they are imposed."""

    ip: float
    p_prime: Floats
    ff_prime: Floats
    pressure: float
    energy: float


class Start(NamedTuple):
    """Where the axis is, for how many steps to hold it there, and the fewest cells to accept."""

    r: float
    z: float
    held: int
    least_cells: int


class Outcome(NamedTuple):
    """`residual` is NaN if there was never a plasma. The scales multiply the drive's profiles."""

    residual: float
    steps: int
    topology: Topology
    p_scale: float
    ff_scale: float
    changes: int


@fast_kernel
def iterate(
    chamber: Chamber,
    poisson: Poisson,
    history: History,
    changes: int,
    drive: Drive,
    maps: Floats,
    start: Start,
    reach: float,
    tolerance: float,
) -> Outcome:
    """Solve, moving the plasma by at most `reach` (m) a step.

    `maps` is float32 [4, z, r]. It holds the coils' flux and a guess at the plasma's, which is
    improved in place, and receives the total flux and the node currents. `changes` counts
    those in `history` that a nearby problem left.
    """
    vacuum, own, psi, currents = maps[0], maps[1], maps[2], maps[3]
    work = np.empty((2, *own.shape), np.float32)
    fresh, image = work[0], work[1]
    flat_vacuum, flat_own, flat_psi = vacuum.reshape(-1), own.reshape(-1), psi.reshape(-1)
    flat_image = image.reshape(-1)
    r, z = start.r, start.z
    residual = p_scale = ff_scale = np.nan
    steps, blended, follows = 0, False, False
    while True:
        steps += 1
        for n in range(flat_psi.size):
            flat_psi[n] = flat_vacuum[n] + flat_own[n]
        topology = locate(psi, chamber, r, z)
        if np.isnan(topology.psi_edge):
            if not blended:
                break
            # The blend overshot and lost the plasma: go on from the last plain step.
            for n in range(flat_own.size):
                flat_own[n] = flat_image[n]
            changes, blended, follows = 0, False, False
            continue
        r, z = topology.axis.r, topology.axis.z
        cells = plasma_cells(psi, chamber.lattice, topology)
        if cells.node.size < start.least_cells:
            break
        p_scale, ff_scale = _spread_current(cells, topology, drive, currents)
        plasma_flux(poisson, maps[3:], work[:1])
        residual = _span(fresh, own, np.float32(1)) / _span(fresh, own, np.float32(0))
        if not residual > tolerance or steps >= _MOST_STEPS:
            break
        across, up, growth = _drift(currents, fresh, own, vacuum)
        if steps <= start.held:
            across = (start.r - r) / chamber.lattice.dr - across
            up = (start.z - z) / chamber.lattice.dz - up
        else:
            # A Picard step multiplies a vertical offset by 1 + growth: undo it and take Newton's.
            growth = np.copysign(max(abs(growth), _LEAST_STIFFNESS), growth)
            across, up = _RADIAL_GAIN * across, -up - up / growth
        most_across, most_up = reach / chamber.lattice.dr, reach / chamber.lattice.dz
        across, up = min(max(across, -most_across), most_across), min(max(up, -most_up), most_up)
        _shift(fresh, np.float32(across), np.float32(up), image)
        far = residual > _NEAR and steps < _PLAIN_STEPS
        if steps <= start.held + 1 if start.held else far:
            changes, follows = 0, False
        changes = accelerate(history, changes, follows, flat_own, flat_image)
        blended, follows = changes > 0, True
    return Outcome(residual, steps, topology, p_scale, ff_scale, changes)


@fast_kernel
def _spread_current(
    cells: Cells, topology: Topology, drive: Drive, currents: Floats
) -> tuple[float, float]:
    """Fill in the node currents, and return the scales of p′ and FF′ that meet the constraints."""
    size = cells.node.size
    by_p, by_ff = np.empty(size, np.float32), np.empty(size, np.float32)
    for n in range(size):
        by_p[n] = look_up(drive.p_prime, cells.psi_n[n])
        by_ff[n] = look_up(drive.ff_prime, cells.psi_n[n])
    p_total = ff_total = volume = 0.0
    for n in range(size):
        by_p[n] *= cells.area[n] * cells.r[n]
        by_ff[n] *= cells.area[n] / (np.float32(MU0) * cells.r[n])
        p_total += by_p[n]
        ff_total += by_ff[n]
        volume += 2 * np.pi * cells.area[n] * cells.r[n]

    pressure = from_edge(drive.p_prime, topology)
    if not np.isnan(drive.pressure):
        p_scale = drive.pressure / pressure[0]
    elif not np.isnan(drive.energy):
        p_scale = drive.energy / (1.5 * volume * volume_average(cells, pressure))
    else:
        p_scale = drive.ip / (p_total + ff_total)
    together = np.isnan(drive.pressure) and np.isnan(drive.energy)
    ff_scale = p_scale if together else (drive.ip - p_scale * p_total) / ff_total

    flat = currents.reshape(-1)
    for node in range(flat.size):
        flat[node] = 0
    for n in range(size):
        flat[cells.node[n]] = p_scale * by_p[n] + ff_scale * by_ff[n]
    return p_scale, ff_scale


@fast_kernel
def _span(first: Floats, second: Floats, weight: np.float32) -> float:
    """The range of first − weight·second. Taking columns first lets the loops vectorise."""
    nz, nr = first.shape
    low, high = np.full(nr, np.inf, np.float32), np.full(nr, -np.inf, np.float32)
    for j in range(nz):
        one, other = first[j], second[j]
        for i in range(nr):
            value = one[i] - weight * other[i]
            low[i] = value if value < low[i] else low[i]
            high[i] = value if value > high[i] else high[i]
    lowest, highest = np.inf, -np.inf
    for i in range(nr):
        lowest, highest = min(lowest, low[i]), max(highest, high[i])
    return highest - lowest if highest >= lowest else np.nan


@fast_kernel
def _drift(
    currents: Floats, fresh: Floats, own: Floats, vacuum: Floats
) -> tuple[float, float, float]:
    """The cells across and up that a Picard step moves the plasma, and the vertical growth rate.

    That is the coils' push on a plasma displaced in Z, over the pull of the plasma's own flux.
    """
    nr = currents.shape[1]
    current, new, old, coils = currents.ravel(), fresh.ravel(), own.ravel(), vacuum.ravel()
    radial = radial_well = vertical = vertical_well = coils_well = np.float32(0)
    for n in range(np.uint64(nr), np.uint64(current.size - nr)):
        west, east = n - np.uint64(1), n + np.uint64(1)
        south, north = n - np.uint64(nr), n + np.uint64(nr)
        by_r, by_z = current[east] - current[west], current[north] - current[south]
        radial -= by_r * (new[n] - old[n])
        vertical -= by_z * (new[n] - old[n])
        radial_well += by_r * (new[east] - new[west])
        vertical_well += by_z * (new[north] - new[south])
        coils_well += by_z * (coils[north] - coils[south])
    return (  # type: ignore[return-value]  # Numba widens these to double precision.
        2.0 * radial / radial_well,
        2.0 * vertical / vertical_well,
        -1.0 * coils_well / vertical_well,
    )


@fast_kernel
def _shift(psi: Floats, across: np.float32, up: np.float32, shifted: Floats) -> None:
    """Move a map by some cells, to first order."""
    nz, nr = psi.shape
    half = np.float32(0.5) * across
    for j in range(nz):
        low, high = max(j - 1, 0), min(j + 1, nz - 1)
        row, below, above, out = psi[j], psi[low], psi[high], shifted[j]
        lift = up / np.float32(high - low)
        for i in range(nr):
            out[i] = row[i] - lift * (above[i] - below[i])
        east, middle = row[2:], out[1:]
        for i in range(nr - 2):
            middle[i] -= half * (east[i] - row[i])
        out[0] -= across * (row[1] - row[0])
        out[nr - 1] -= across * (row[nr - 1] - row[nr - 2])
