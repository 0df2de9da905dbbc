"""The metric's magnetic axis. Maps here are [frame, node], row-major, and peak on the axis."""

import numpy as np

from blindfit.flux.envelope import INSIDE
from blindfit.runtime.arrays import Floats, Ints
from blindfit.runtime.compiled import kernel


@kernel
def sign_and_fill(phi: Floats, sign: float) -> None:
    """Sign the maps, and put each non-finite pixel 1 below its map's least. An empty map is 0."""
    for t in range(phi.shape[0]):
        finite = 0
        for p in range(phi.shape[1]):
            phi[t, p] *= sign
            finite += abs(phi[t, p]) < np.inf
        if finite == phi.shape[1]:
            continue
        least = np.inf if finite else 1.0
        for p in range(phi.shape[1]):
            if -np.inf < phi[t, p] < least:
                least = phi[t, p]
        for p in range(phi.shape[1]):
            if not abs(phi[t, p]) < np.inf:
                phi[t, p] = least - 1.0


@kernel
def find_axes(
    phi: Floats, r: Floats, z: Floats, candidates: Ints, zones: Ints, nodes: Ints, scalars: Floats
) -> None:
    """Put each map's axis node in `nodes`, and its refined R and Z in `scalars[:, :2]`.

    The node is the highest local maximum among the candidates, or else the envelope's highest.
    """
    nr, nz = len(r), len(z)
    for t in range(phi.shape[0]):
        f = phi[t]
        node, highest = -1, -np.inf
        for p in candidates:
            value = f[np.uintp(p)]
            if value > highest and value >= f[p + 1]:
                peak = value >= f[p - 1]
                for q in range(p - 1, p + 2):
                    peak = peak and value >= f[q + nr] and value >= f[q - nr]
                if peak:
                    node, highest = p, value
        if node < 0:
            for p in range(nr * nz):
                if zones[p] & INSIDE and f[p] > highest:
                    node, highest = p, f[p]
        i, j = node // nr, node % nr
        nodes[t] = node
        scalars[t, 0], scalars[t, 1] = r[j], z[i]
        if 0 < j < nr - 1:
            scalars[t, 0] += _vertex(f[node - 1], highest, f[node + 1]) * (r[1] - r[0])
        if 0 < i < nz - 1:
            scalars[t, 1] += _vertex(f[node - nr], highest, f[node + nr]) * (z[1] - z[0])


@kernel
def _vertex(before: float, middle: float, after: float) -> float:
    """Where the parabola through three points turns, in cells from the middle, within ±1."""
    curvature = before - 2.0 * middle + after
    if curvature == 0.0:
        return 0.0
    shift = 0.5 * (before - after) / curvature
    return -1.0 if shift < -1.0 else 1.0 if shift > 1.0 else shift
