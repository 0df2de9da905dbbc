"""The metric's internal inductance: li = ⟨Bp²⟩ / (mean Bp along the boundary)², Bp = |∇ψ|/R."""

import math

import numpy as np

from blindfit.runtime.arrays import Floats, Ints
from blindfit.runtime.compiled import fast_kernel


def gradient_weights(x: Floats) -> Floats:
    """The weights [3, node] that `numpy.gradient` gives the nodes before, at and after each."""
    matrix = np.gradient(np.eye(len(x)), x, axis=0)
    below, above = np.diagonal(matrix, -1), np.diagonal(matrix, 1)
    return np.array([np.r_[0.0, below], np.diagonal(matrix), np.r_[above, 0.0]])


@fast_kernel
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
    r_scale, z_scale = (nr - 1) / (r[-1] - r[0]), (nz - 1) / (z[-1] - z[0])
    for t in range(phi.shape[0]):
        outline = boundaries[t]
        if math.isnan(outline[0, 0]):
            continue
        lowest = highest = outline[0, 1]
        for n in range(points):
            lowest = outline[n, 1] if outline[n, 1] < lowest else lowest
            highest = outline[n, 1] if outline[n, 1] > highest else highest
        bottom, top = _cell(z, lowest, z_scale), _cell(z, highest, z_scale)
        _poloidal_field(phi[t], r, by_r, by_z, bottom, top + 2, field)
        crossed.fill(0)
        last_i = 0
        r0 = z0 = b0 = length = circulation = 0.0
        for n in range(points + 1):
            vertex = np.uintp(n if n < points else 0)
            r1, z1 = outline[vertex, 0], outline[vertex, 1]
            i, j = _cell(z, z1, z_scale), _cell(r, r1, r_scale)
            i0, i1, j0, j1 = np.uintp(i), np.uintp(i + 1), np.uintp(j), np.uintp(j + 1)
            u, v = (r1 - r[j0]) / (r[j1] - r[j0]), (z1 - z[i0]) / (z[i1] - z[i0])
            below = field[i0, j0] + u * (field[i0, j1] - field[i0, j0])
            above = field[i1, j0] + u * (field[i1, j1] - field[i1, j0])
            b1 = below + v * (above - below)
            if n:
                step = math.sqrt((r1 - r0) * (r1 - r0) + (z1 - z0) * (z1 - z0))
                length += step
                circulation += 0.5 * (b0 + b1) * step
                # The even-odd rule: mark the first node beyond each crossing of a row.
                row, last_row = (i, last_i) if i < last_i else (last_i, i)
                while row < last_row:
                    row += 1
                    crossing = r0 + (z[row] - z0) * (r1 - r0) / (z1 - z0)
                    crossed[row, _cell(r, crossing, r_scale) + 1] ^= 1
            r0, z0, b0, last_i = r1, z1, b1, i
        count, weight, energy = 0, 0.0, 0.0
        for row in range(bottom + 1, top + 1):
            marks, strength, inside = crossed[row], field[row], 0
            for column in range(nr):
                inside ^= marks[column]
                marks[column] = inside
            for column in range(nr):
                count += marks[column]
                weight += r[column] if marks[column] else 0.0
                energy += r[column] * strength[column] * strength[column] if marks[column] else 0.0
        if count >= 4:
            mean = circulation / length
            scalars[t, 6] = energy / weight / (mean * mean)


@fast_kernel
def _cell(x: Floats, value: float, cells_per_metre: float) -> int:
    """The last cell that starts below `value`. The grid need not be quite uniform."""
    last, guess = len(x) - 2, (value - x[0]) * cells_per_metre
    cell = last if guess > last else int(guess) if guess > 0 else 0
    while value > x[np.uintp(cell + 1)] and cell < last:
        cell += 1
    while value <= x[np.uintp(cell)] and cell > 0:
        cell -= 1
    return cell


@fast_kernel
def _poloidal_field(
    f: Floats, r: Floats, by_r: Floats, by_z: Floats, first_row: int, end_row: int, field: Floats
) -> None:
    nz, nr = field.shape
    for i in range(first_row, end_row):
        below, row, above = f[max(i - 1, 0) * nr :], f[i * nr :], f[min(i + 1, nz - 1) * nr :]
        out = field[i]
        for j in range(nr - 1):
            out[j] = by_r[1, j] * row[j] + by_r[2, j] * row[j + 1]
        out[nr - 1] = by_r[1, nr - 1] * row[nr - 1]
        for j in range(nr - 1):
            out[j + 1] += by_r[0, j + 1] * row[j]
        w0, w1, w2 = by_z[0, i], by_z[1, i], by_z[2, i]
        for j in range(nr):
            along_z = w0 * below[j] + w1 * row[j] + w2 * above[j]
            out[j] = math.sqrt(out[j] * out[j] + along_z * along_z) / r[j]
