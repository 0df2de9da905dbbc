"""The metric's internal inductance: li = ⟨Bp²⟩ / (mean Bp along the boundary)², Bp = |∇ψ|/R."""

import math

import numpy as np

from blindfit.runtime.arrays import Floats, Ints
from blindfit.runtime.compiled import kernel


def gradient_weights(x: Floats) -> Floats:
    """The weights [3, node] that `numpy.gradient` gives the nodes before, at and after each."""
    matrix = np.gradient(np.eye(len(x)), x, axis=0)
    below, above = np.diagonal(matrix, -1), np.diagonal(matrix, 1)
    return np.array([np.r_[0.0, below], np.diagonal(matrix), np.r_[above, 0.0]])


@kernel
def find_inductances(
    phi: Floats,
    r: Floats,
    z: Floats,
    by_r: Floats,
    by_z: Floats,
    boundaries: Floats,
    field: Floats,
    crossed: Ints,
    scalars: Floats,
) -> None:
    """Put li in `scalars[:, 6]`. `field` and `crossed` are scratch, shaped like the grid.

    ⟨Bp²⟩ is weighted by R over the nodes inside the boundary, of which there must be four.
    """
    nr, nz, points = len(r), len(z), boundaries.shape[1]
    for t in range(phi.shape[0]):
        outline = boundaries[t]
        if math.isnan(outline[0, 0]):
            continue
        _poloidal_field(phi[t], r, by_r, by_z, field)
        crossed.fill(0)
        i = j = last_i = 0
        r0 = z0 = b0 = length = circulation = 0.0
        for n in range(points + 1):
            r1, z1 = outline[n if n < points else 0, 0], outline[n if n < points else 0, 1]
            i, j = _cell(z, z1, i), _cell(r, r1, j)
            u, v = (r1 - r[j]) / (r[j + 1] - r[j]), (z1 - z[i]) / (z[i + 1] - z[i])
            below = field[i, j] + u * (field[i, j + 1] - field[i, j])
            above = field[i + 1, j] + u * (field[i + 1, j + 1] - field[i + 1, j])
            b1 = below + v * (above - below)
            if n:
                step = math.sqrt((r1 - r0) * (r1 - r0) + (z1 - z0) * (z1 - z0))
                length += step
                circulation += 0.5 * (b0 + b1) * step
                # The even-odd rule: mark the first node beyond each crossing of a row.
                for row in range(min(i, last_i) + 1, max(i, last_i) + 1):
                    crossing = r0 + (z[row] - z0) * (r1 - r0) / (z1 - z0)
                    crossed[row, _cell(r, crossing, j) + 1] ^= 1
            r0, z0, b0, last_i = r1, z1, b1, i
        count, weight, energy = 0, 0.0, 0.0
        for row in range(nz):
            inside = 0
            for column in range(nr):
                inside ^= crossed[row, column]
                if inside:
                    count += 1
                    weight += r[column]
                    energy += r[column] * field[row, column] * field[row, column]
        if count >= 4:
            mean = circulation / length
            scalars[t, 6] = energy / weight / (mean * mean)


@kernel
def _cell(x: Floats, value: float, guess: int) -> int:
    """The last cell that starts below `value`, sought from a guess."""
    while value > x[guess + 1] and guess < len(x) - 2:
        guess += 1
    while value <= x[guess] and guess > 0:
        guess -= 1
    return guess


@kernel
def _poloidal_field(f: Floats, r: Floats, by_r: Floats, by_z: Floats, field: Floats) -> None:
    nz, nr = field.shape
    for i in range(nz):
        below, row, above = f[max(i - 1, 0) * nr :], f[i * nr :], f[min(i + 1, nz - 1) * nr :]
        for j in range(nr - 2):
            field[i, j + 1] = by_r[0, j + 1] * row[j] + by_r[2, j + 1] * row[j + 2]
        field[i, 0], field[i, nr - 1] = by_r[2, 0] * row[1], by_r[0, nr - 1] * row[nr - 2]
        w0, w1, w2 = by_z[0, i], by_z[1, i], by_z[2, i]
        for j in range(nr):
            along_r = field[i, j] + by_r[1, j] * row[j]
            along_z = w0 * below[j] + w1 * row[j] + w2 * above[j]
            field[i, j] = math.sqrt(along_r * along_r + along_z * along_z) / r[j]
