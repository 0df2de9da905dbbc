"""The flux of a given plasma current in free space: Δ*ψ = −μ0·R·Jφ, to second order.

The operator is diagonalised in R, which leaves one tridiagonal system in Z for each mode. A first
solve holds ψ = 0 on the grid's border. The sheet current that would do that gives the true border
values through a Green's table (von Hagenow's method), and a second solve uses them.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from blindfit.flux.spline import lattice_of
from blindfit.machine import Grid
from blindfit.machine.greens import ring_flux
from blindfit.runtime.arrays import MU0, Floats
from blindfit.runtime.compiled import fast_kernel


class Poisson(NamedTuple):
    """Float32 tables for one grid. Modes are padded to a multiple of 16, for vector loops."""

    to_modes: Floats  # [r, mode]: node currents to sources
    from_modes: Floats  # [mode, r]
    pivots: Floats  # [z, mode]: reciprocal pivots of the tridiagonal systems
    beside: Floats  # [2, mode]: the flux next to the inner and the outer side
    from_sides: Floats  # [2, mode]: the sources that the flux on those sides makes
    border: Floats  # the first solve next to the border, to the true flux on it


@lru_cache(maxsize=8)
def poisson_of(grid: Grid) -> Poisson:
    _, _, dr, dz = lattice_of(grid)
    r, z = grid.r[1:-1], grid.z
    link = 1 / (grid.r[:-1] + dr / 2)
    stiffness = np.diag(link[:-1] + link[1:]) - np.diag(link[1:-1], 1) - np.diag(link[1:-1], -1)
    root = np.sqrt(r)
    eigenvalues, vectors = np.linalg.eigh(root[:, None] * stiffness * root * (dz / dr) ** 2)
    padding = -r.size % 16
    vectors = np.pad(vectors, ((0, 0), (0, padding)))
    analyse, compose = vectors / root[:, None], vectors.T * root

    pivots = np.zeros((grid.nz, r.size + padding))
    for j in range(1, grid.nz - 1):
        pivots[j] = 1 / (2 + np.pad(eigenvalues, (0, padding)) - pivots[j - 1])

    # The border, in order: bottom, top, inner side, outer side.
    border_r = np.concatenate([r, r, np.full(z.size, grid.r_min), np.full(z.size, grid.r_max)])
    border_z = np.concatenate([np.full(r.size, z[0]), np.full(r.size, z[-1]), z, z])
    spacing = np.repeat([dr, dz], [2 * r.size, 2 * z.size])
    sheet = np.concatenate([np.tile(dr / dz / r, 2), np.repeat(dz / dr * link[[0, -1]], z.size)])
    # A core of spacing/2π makes the trapezoid rule exact for the logarithmic singularity.
    core = spacing[:, None] / (2 * np.pi)
    table = ring_flux(border_r, border_z, border_r[:, None], border_z[:, None], core)
    table *= sheet[:, None] / MU0
    bottom, top, sides = np.split(table, [r.size, 2 * r.size])
    bottom, top, sides = np.hsplit(
        np.vstack([compose @ bottom, compose @ top, sides]), [r.size, 2 * r.size]
    )
    tables = (
        np.pad(MU0 * dz / dr * r[:, None] * analyse, ((1, 1), (0, 0))),
        np.pad(compose, ((0, 0), (1, 1))),
        pivots,
        compose.T[[0, -1]],
        (r[[0, -1]] * link[[0, -1]] * (dz / dr) ** 2)[:, None] * analyse[[0, -1]],
        np.hstack([bottom @ analyse, top @ analyse, sides]),
    )
    return Poisson(*(np.ascontiguousarray(table, np.float32) for table in tables))


@fast_kernel
def plasma_flux(poisson: Poisson, currents: Floats, psi: Floats) -> None:
    """Fill `psi` with the flux of `currents` (A per node). Both are float32 [map, z, r]."""
    maps, nz, nr = currents.shape
    modes = poisson.pivots.shape[1]
    sources = np.empty((nz, modes), np.float32)
    solution = np.empty((nz, modes), np.float32)
    near = np.empty(2 * (modes + nz), np.float32)
    border = np.empty(2 * (modes + nz), np.float32)
    inner, outer = 2 * modes, 2 * modes + nz
    for k in range(maps):
        np.dot(currents[k], poisson.to_modes, sources)
        for m in range(modes):
            solution[0, m] = solution[nz - 1, m] = 0
        _sweep(poisson.pivots, sources, solution)
        for m in range(modes):
            near[m], near[modes + m] = solution[1, m], solution[nz - 2, m]
        for j in range(nz):
            inside = outside = np.float32(0)
            for m in range(modes):
                inside += solution[j, m] * poisson.beside[0, m]
                outside += solution[j, m] * poisson.beside[1, m]
            near[inner + j], near[outer + j] = inside, outside

        np.dot(near, poisson.border, border)
        for m in range(modes):
            solution[0, m], solution[nz - 1, m] = border[m], border[modes + m]
        for j in range(nz):
            inside, outside = border[inner + j], border[outer + j]
            for m in range(modes):
                sources[j, m] += (
                    inside * poisson.from_sides[0, m] + outside * poisson.from_sides[1, m]
                )
        _sweep(poisson.pivots, sources, solution)
        np.dot(solution, poisson.from_modes, psi[k])
        for j in range(nz):
            psi[k, j, 0], psi[k, j, nr - 1] = border[inner + j], border[outer + j]


@fast_kernel
def _sweep(pivots: Floats, sources: Floats, solution: Floats) -> None:
    """Thomas's algorithm for every mode at once, given `solution`'s first and last row."""
    nz, modes = sources.shape
    for j in range(1, nz - 1):
        row, below, source, pivot = solution[j], solution[j - 1], sources[j], pivots[j]
        for m in range(modes):
            row[m] = (source[m] + below[m]) * pivot[m]
    for j in range(nz - 2, 0, -1):
        row, above, pivot = solution[j], solution[j + 1], pivots[j]
        for m in range(modes):
            row[m] += pivot[m] * above[m]
