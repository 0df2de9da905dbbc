"""A flux map between its nodes. Maps are float32, indexed [z, r]."""

from typing import NamedTuple

import numpy as np

from blindfit.machine import Grid
from blindfit.runtime.arrays import Floats
from blindfit.runtime.compiled import fast_kernel


class Lattice(NamedTuple):
    """A grid's first node and its spacings (m), in the form that kernels take."""

    r0: float
    z0: float
    dr: float
    dz: float


def lattice_of(grid: Grid) -> Lattice:
    dr = (grid.r_max - grid.r_min) / (grid.nr - 1)
    dz = (grid.z_max - grid.z_min) / (grid.nz - 1)
    return Lattice(float(grid.r_min), float(grid.z_min), dr, dz)


@fast_kernel
def _cell(position: float, first: np.int64, last: int) -> tuple[int, float]:
    """The cell that holds a position given in node units, and the offset into it."""
    index = int(position) if first < position < last else (last if position >= last else int(first))
    return index, position - index


@fast_kernel
def bilinear(psi: Floats, lattice: Lattice, r: float, z: float) -> float:
    i, u = _cell((r - lattice.r0) / lattice.dr, np.int64(0), psi.shape[1] - 2)
    j, v = _cell((z - lattice.z0) / lattice.dz, np.int64(0), psi.shape[0] - 2)
    below = psi[j, i] + u * (psi[j, i + 1] - psi[j, i])
    above = psi[j + 1, i] + u * (psi[j + 1, i + 1] - psi[j + 1, i])
    return float(below + v * (above - below))


@fast_kernel
def _cubic(a: float, b: float, c: float, d: float, t: float) -> tuple[float, float, float]:
    """The Catmull–Rom cubic between b (t = 0) and c (t = 1), and its two derivatives."""
    linear = 0.5 * (c - a)
    square = a - 2.5 * b + 2.0 * c - 0.5 * d
    cube = 0.5 * (d - a) + 1.5 * (b - c)
    return (
        b + t * (linear + t * (square + t * cube)),
        linear + t * (2.0 * square + 3.0 * t * cube),
        2.0 * square + 6.0 * t * cube,
    )


@fast_kernel
def bicubic(
    psi: Floats, lattice: Lattice, r: float, z: float
) -> tuple[float, float, float, float, float, float]:
    """ψ, ψ_R, ψ_Z, ψ_RR, ψ_RZ and ψ_ZZ of the interpolant with a continuous gradient."""
    dr, dz = lattice.dr, lattice.dz
    i, u = _cell((r - lattice.r0) / dr, np.int64(1), psi.shape[1] - 3)
    j, v = _cell((z - lattice.z0) / dz, np.int64(1), psi.shape[0] - 3)
    a = _cubic(psi[j - 1, i - 1], psi[j - 1, i], psi[j - 1, i + 1], psi[j - 1, i + 2], u)
    b = _cubic(psi[j, i - 1], psi[j, i], psi[j, i + 1], psi[j, i + 2], u)
    c = _cubic(psi[j + 1, i - 1], psi[j + 1, i], psi[j + 1, i + 1], psi[j + 1, i + 2], u)
    d = _cubic(psi[j + 2, i - 1], psi[j + 2, i], psi[j + 2, i + 1], psi[j + 2, i + 2], u)
    value, by_z, by_zz = _cubic(a[0], b[0], c[0], d[0], v)
    by_r, by_rz, _ = _cubic(a[1], b[1], c[1], d[1], v)
    by_rr, _, _ = _cubic(a[2], b[2], c[2], d[2], v)
    return value, by_r / dr, by_z / dz, by_rr / (dr * dr), by_rz / (dr * dz), by_zz / (dz * dz)


@fast_kernel
def sample_maps(maps: Floats, lattice: Lattice, r: Floats, z: Floats) -> Floats:
    """[point, map]: a stack of maps at some points, bilinearly."""
    values = np.empty((r.size, maps.shape[0]))
    for point in range(r.size):
        i, u = _cell((r[point] - lattice.r0) / lattice.dr, np.int64(0), maps.shape[2] - 2)
        j, v = _cell((z[point] - lattice.z0) / lattice.dz, np.int64(0), maps.shape[1] - 2)
        for k in range(maps.shape[0]):
            below = (1.0 - u) * maps[k, j, i] + u * maps[k, j, i + 1]
            above = (1.0 - u) * maps[k, j + 1, i] + u * maps[k, j + 1, i + 1]
            values[point, k] = (1.0 - v) * below + v * above
    return values
