"""The fixed parts of a default-recipe model, chosen from the machine and a sample of frames."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from blindfit.learning.cache import CachedShot
from blindfit.learning.model import Arrays
from blindfit.machine import Machine
from blindfit.machine.description import LEAST_CURRENT
from blindfit.machine.greens import circuit_flux
from blindfit.runtime.arrays import Floats
from blindfit.scoring import envelope_from_wall

_FIELD_POINTS = 12
# Inputs are unfamiliar this far beyond nearly all that were seen.
_MARGIN = 1.3


def feature_tables(machine: Machine, shots: Sequence[CachedShot], probes: int) -> Arrays:
    """What `features.raw_features` needs."""
    samples = [shot.samples() for shot in shots[:100]]
    readings = np.concatenate([np.column_stack([s.ip, s.r_bt, s.coils]) for s in samples])
    known = [column[np.isfinite(column)] for column in readings.T]
    field = machine.toroidal_field
    largest = [machine.plasma_current.max_current, field.max_current * field.r_bt_per_ampere]
    tables = {
        "typical": [np.median(column) if column.size else 0 for column in known],
        "measured": [[column.size > 0] for column in known],
        "least_drive": LEAST_CURRENT * np.array(largest),
        "time_constants": _time_constants([s.time for s in samples])[:, None],
        "vacuum_field": _vacuum_field(machine),
        **_probes(shots, probes),
    }
    return {name: np.asarray(table, np.float32) for name, table in tables.items()}


def _time_constants(clocks: Sequence[Floats]) -> Floats:
    """From the step between frames up to a quarter of a shot."""
    spans = [np.ptp(clock) for clock in clocks if np.ptp(clock) > 0]
    if not spans:
        return np.array([0.02, 0.1, 0.5])
    step = np.median(np.concatenate([np.abs(np.diff(clock)) for clock in clocks]))
    return np.geomspace(max(step, 1e-4), max(np.median(spans) / 4, 4 * step), 3)


def _vacuum_field(machine: Machine) -> Floats:
    """[circuit, feature]: each current itself, then the BR and BZ that it makes at fixed points."""
    nodes = np.argwhere(envelope_from_wall(machine).mask).astype(float)
    middle = nodes.mean(axis=0)
    rows, columns = np.rint(middle + 0.8 * (_centres(nodes, _FIELD_POINTS) - middle)).astype(int).T
    flux, grid = circuit_flux(machine), machine.grid
    gradients = (np.gradient(flux, grid.z, axis=1), np.gradient(flux, grid.r, axis=2))
    fields = [np.asarray(gradient)[:, rows, columns] / grid.r[columns] for gradient in gradients]
    return np.hstack([np.eye(len(machine.circuits)), *fields])


def _probes(shots: Sequence[CachedShot], count: int) -> Arrays:
    """Probes lie where the channels cluster, and each reaches half-way to its neighbour."""
    places = Counter(tuple(place) for shot in shots[:300] for place in shot.channels.T.round(3))
    places = Counter({place: n for place, n in places.items() if np.isfinite(place).all()})
    if len(places) < 2:
        r, z = next(iter(places), (1.0, 0.0))
        return {"probe_r": [r], "probe_z": [z], "probe_sharpness": [100.0]}
    probes = _centres(np.array(list(places)), count, list(places.values()))
    gaps = np.sort(np.linalg.norm(probes[:, None] - probes, axis=2), axis=1)[:, 1]
    return {"probe_r": probes[:, 0], "probe_z": probes[:, 1], "probe_sharpness": 2 / gaps**2}


def _centres(points: Floats, count: int, weights: Sequence[int] | None = None) -> Floats:
    from sklearn.cluster import KMeans

    clusters = KMeans(min(count, len(points)), n_init=1, random_state=0)
    centres: Floats = clusters.fit(points, sample_weight=weights).cluster_centers_
    return centres.round(6)


def scaling_tables(values: Floats, trust: Floats) -> Arrays:
    """Each feature's mean and reciprocal spread, over the frames in which it is known."""
    weights = trust.astype(float) + 1e-12
    mean = np.average(values, axis=0, weights=weights)
    std = np.sqrt(np.average((values - mean) ** 2, axis=0, weights=weights))
    # What never varied taught nothing, so only a large change in it may count.
    varies = std > 1e-3 * np.abs(mean) + 1e-30
    scale = np.where(varies, 1 / np.maximum(std, 1e-30), np.where(mean, 1.0, 0.0))
    return {"mean": mean.astype(np.float32), "scale": scale.astype(np.float32)}


def familiarity_tables(values: Floats) -> Arrays:
    """What `novelty` needs, so that it is just under 1 on the strangest of these features."""
    centre = values.mean(axis=0)
    offsets = (values - centre).astype(float)
    variances, axes = np.linalg.eigh(offsets.T @ offsets / len(values))
    whitening = axes / np.sqrt(variances + 0.02)
    reach = np.quantile(np.linalg.norm(offsets @ whitening, axis=1), 0.998)
    low, high = np.quantile(offsets, [0.0005, 0.9995], axis=0)
    scale = 1 / (_MARGIN * (high - low) / 2 + 1)
    tables = {
        "familiar_centre": centre,
        "familiar_whitening": whitening / (_MARGIN * reach + 1),
        "familiar_scale": scale,
        "familiar_shift": scale * (high + low) / 2,
    }
    return {name: np.asarray(table, np.float32) for name, table in tables.items()}
