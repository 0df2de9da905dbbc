"""How the metric's scalars move with a map's coefficients.

The scorer is quick enough to differentiate numerically at some hundreds of anchor frames. Every
other frame borrows the Jacobian of the anchor whose flux surfaces are most like its own.
"""

import numpy as np

from blindfit.flux.shape import read_maps
from blindfit.machine import Machine
from blindfit.runtime.arrays import Floats, Ints
from blindfit.scoring import envelope_from_wall

# The step, as a share of a map's range: large enough to see past the boundary's vertices.
_STEP = 6e-3


def shape_jacobians(machine: Machine, maps: Floats, components: Floats) -> Floats:
    """[anchor, component, 11]: derivatives of the seven scalars and the boundary's four extremes.

    `maps` [anchor, pixel] peak on the axis, and are in the units of the components.
    """
    envelope = envelope_from_wall(machine)
    inside = envelope.mask.ravel()
    sizes = np.abs(components[:, inside]).max(axis=1) + 1e-3 * np.abs(components).max(axis=1)
    jacobians = np.empty((len(maps), len(components), 11), np.float32)
    for n, flux in enumerate(maps):
        # Signs alternate between anchors, so the bias of a one-sided difference averages out.
        steps = ((-1) ** n * _STEP * np.ptp(flux[inside]) / sizes)[:, None]
        moved = np.vstack([flux, flux + steps * components])
        scalars, boundary = read_maps(moved.reshape(-1, *envelope.mask.shape), envelope)
        r, z = np.ascontiguousarray(boundary.transpose(2, 0, 1))
        measures = np.column_stack([scalars, r.min(1), r.max(1), z.min(1), z.max(1)])
        jacobians[n] = np.nan_to_num((measures[1:] - measures[0]) / steps)
    # A jump, such as from one X-point to another, is no derivative.
    norms = np.linalg.norm(jacobians, axis=1, keepdims=True) + 1e-30
    capped: Floats = jacobians * np.minimum(1, 2 * np.median(norms, axis=0) / norms)
    return capped


class Anchors:
    """Finds each map's nearest anchor."""

    def __init__(self, machine: Machine, maps: Floats) -> None:
        nodes = np.flatnonzero(envelope_from_wall(machine).mask)
        self.nodes = nodes[:: max(1, len(nodes) // 100)]
        self.patterns = self._patterns(maps)

    def nearest(self, maps: Floats) -> Ints:
        nearest: Ints = (self._patterns(maps) @ self.patterns.T).argmax(axis=1)
        return nearest

    def _patterns(self, maps: Floats) -> Floats:
        values = maps[:, self.nodes]
        values = values - values.mean(axis=1, keepdims=True)
        patterns: Floats = values / np.linalg.norm(values, axis=1, keepdims=True)
        return patterns
