"""The distance between two boundaries."""

import math

import numpy as np

from blindfit.runtime.arrays import Floats
from blindfit.runtime.compiled import kernel


def hausdorff(first: Floats, second: Floats) -> Floats:
    """The symmetric Hausdorff distance (m) between each frame's vertices, [frame, vertex, 2].

    It is NaN where either frame is.
    """
    first, second = (np.ascontiguousarray(points, dtype=float) for points in (first, second))
    if first.shape != second.shape or first.shape[2:] != (2,):
        raise ValueError(f"boundaries of shapes {first.shape} and {second.shape} do not pair up")
    squared, bounds = np.zeros(len(first)), np.empty(first.shape[1])
    _raise_to_farthest(first, second, bounds, squared)
    _raise_to_farthest(second, first, bounds, squared)
    return np.sqrt(squared)


@kernel
def _raise_to_farthest(a: Floats, b: Floats, bounds: Floats, squared: Floats) -> None:
    """Raise `squared` to the greatest squared distance from a point of `a` to its nearest of `b`.

    Following `b` downhill from the last point's neighbour bounds each distance from above. Only a
    point whose bound beats the best so far needs the full search, and the highest goes first.
    """
    points = a.shape[1]
    for t in range(a.shape[0]):
        if math.isnan(a[t, 0, 0] + b[t, 0, 0]):
            squared[t] = np.nan
            continue
        other = b[t]
        j, highest, worst = 0, 0, 0.0
        for i in range(points):
            r, z = a[t, i, 0], a[t, i, 1]
            j = j + 1 if j + 1 < points else 0
            nearest = _gap(other, j, r, z)
            if nearest > squared[t]:
                for step in (1, -1):
                    while True:
                        k = j + step
                        k = 0 if k == points else points - 1 if k < 0 else k
                        gap = _gap(other, k, r, z)
                        if not gap < nearest:
                            break
                        j, nearest = k, gap
            bounds[i] = nearest
            if nearest > worst:
                highest, worst = i, nearest
        for n in range(points):
            i = highest + n if highest + n < points else highest + n - points
            nearest = bounds[i]
            if nearest > squared[t]:
                for _ in range(points):
                    gap = _gap(other, j, a[t, i, 0], a[t, i, 1])
                    nearest = gap if gap < nearest else nearest
                    if nearest <= squared[t]:
                        break
                    j = j + 1 if j + 1 < points else 0
                else:
                    squared[t] = nearest


@kernel
def _gap(outline: Floats, vertex: int, r: float, z: float) -> float:
    dr, dz = outline[np.uintp(vertex), 0] - r, outline[np.uintp(vertex), 1] - z
    return float(dr * dr + dz * dz)
