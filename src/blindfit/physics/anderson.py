"""Anderson acceleration of a fixed-point iteration x ← g(x) on float32 vectors."""

from typing import NamedTuple

import numpy as np

from blindfit.runtime.arrays import Floats
from blindfit.runtime.compiled import fast_kernel


class History(NamedTuple):
    """The latest values of g(x) and of g(x) − x, in rotation, and the latter's inner products."""

    images: Floats
    steps: Floats
    products: Floats


@fast_kernel
def new_history(depth: int, size: int) -> History:
    images, steps = np.empty((depth, size), np.float32), np.empty((depth, size), np.float32)
    return History(images, steps, np.empty((depth, depth)))


@fast_kernel
def accelerate(history: History, count: int, x: Floats, image: Floats) -> None:
    """Move `x` to the blend of recent images whose steps cancel best. `count` are recorded."""
    depth = history.products.shape[0]
    slot, known = count % depth, min(count + 1, depth)
    kept, step = history.images[slot], history.steps[slot]
    for n in range(x.size):
        kept[n] = image[n]
    for n in range(x.size):
        step[n] = image[n] - x[n]
    for k in range(known):
        other, product = history.steps[k], np.float32(0)
        for n in range(x.size):
            product += step[n] * other[n]
        history.products[slot, k] = history.products[k, slot] = product

    weights = _weights(history.products, known)
    for n in range(x.size):
        x[n] = image[n]
    for k in range(known):
        # Differences keep large weights from magnifying the images' rounding.
        other, weight = history.images[k], np.float32(weights[k])
        for n in range(x.size if k != slot else 0):
            x[n] += weight * (other[n] - image[n])


@fast_kernel
def _weights(products: Floats, size: int) -> Floats:
    """The w that sums to 1 and minimises wᵀ·products·w, by Gauss–Jordan elimination."""
    system = np.ones((size, size + 1))
    for row in range(size):
        for column in range(size):
            system[row, column] = products[row, column]
        system[row, row] *= 1 + 1e-5
    for pivot in range(size):
        for row in range(size):
            factor = system[row, pivot] / system[pivot, pivot] if row != pivot else 0.0
            for column in range(pivot, size + 1):
                system[row, column] -= factor * system[pivot, column]
    weights, total = np.empty(size), 0.0
    for row in range(size):
        weights[row] = system[row, size] / system[row, row]
        total += weights[row]
    for row in range(size):
        weights[row] /= total
    return weights
