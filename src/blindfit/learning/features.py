"""The default recipe's inputs, made dimensionless by the plasma current.

These functions serve one sample, a whole shot and the ONNX graph alike, so they use only the NumPy
operations that `tracing` knows. Arrays are float32 with frames first. `readings` are Ip, R·Bφ and
the coil currents; `profiles` are Te and ne as [frame, 2, channel]; `tables` are a model's arrays.
"""

from typing import NamedTuple

import numpy as np

from blindfit.learning.model import Array, Arrays
from blindfit.runtime.arrays import Floats
from blindfit.shots.align import SampleArrays

# The interval (s) before a shot's first sample, after which nothing is remembered.
FOREVER = 1e9
# Te (eV) and ne (m⁻³) are read on a logarithmic scale above these, and linearly below.
_FLOORS = np.array([[10.0], [1e18]], np.float32)
# Constants are arrays because NumPy takes as long to convert a number as to use it.
_ZERO, _TINY, _HALF, _CEILING = (np.array(x, np.float32) for x in (0, 1e-12, 0.5, 1e4))
# The weight of channels at which a probe is half trusted.
_HALF_COVER = np.array(0.05, np.float32)
# ln(1 + Te/floor) near the separatrix, at 60 eV.
_EDGE_LEVEL = np.array(1.95, np.float32)


class Memory(NamedTuple):
    """`held` is the last known value of each reading. `trend` [frame, time constant, reading] is
    how far each has moved from its exponential average."""

    held: Array
    trend: Array


def readings_of(samples: SampleArrays) -> Floats:
    return np.column_stack([samples.ip, samples.r_bt, samples.coils]).astype(np.float32)


def profiles_of(samples: SampleArrays) -> Floats:
    return np.stack([samples.te, samples.ne], axis=1).astype(np.float32)


def blank_memory(tables: Arrays) -> Memory:
    """Before a shot, a reading is taken to have its typical value."""
    typical = tables["typical"][None]
    return Memory(typical, np.zeros((1, len(tables["time_constants"]), typical.size), np.float32))


def remember(tables: Arrays, memory: Memory, interval: Array, readings: Array) -> Memory:
    """Take in a sample. The averages are exact for ramps, so the sampling rate hardly matters."""
    held = np.where(np.isfinite(readings), readings, memory.held)
    lapse = (-1e-6 - interval) / tables["time_constants"]
    lost = np.expm1(lapse)
    return Memory(held, memory.trend + lost * (memory.trend + (held - memory.held) / lapse))


def recall(tables: Arrays, time: Floats, readings: Floats) -> tuple[Floats, Memory]:
    """Each frame's age [frame, 1] and memory, as a tracker that saw them all would have them."""
    memory = blank_memory(tables)
    held = np.empty_like(readings)
    trend = np.empty((len(time), *memory.trend.shape[1:]), np.float32)
    age, first, last = np.empty((len(time), 1), np.float32), 0.0, np.inf
    for frame, now in enumerate(time.tolist()):
        interval = now - last
        if interval < 0:
            interval, first = FOREVER, now
        memory = remember(tables, memory, interval, readings[frame])
        held[frame], trend[frame], age[frame], last = memory.held, memory.trend, now - first, now
    return age, Memory(held, trend)


def channel_weights(tables: Arrays, r: Array, z: Array) -> Array:
    """[channel, probe]: how much each Thomson channel says about each of the model's probes.

    Probes are fixed points, so a model outlives a change of layout.
    """
    across, up = r[:, None] - tables["probe_r"], z[:, None] - tables["probe_z"]
    nearness = 1 / (1 + (across * across + up * up) * tables["probe_sharpness"])
    return np.where(np.isfinite(nearness), nearness * nearness, _ZERO)


class Features(NamedTuple):
    """`values` start with the `tables["familiar_centre"].size` that the novelty test reads.

    `drive` is Ip and R·Bφ, kept off zero. `coverage` [frame, 1] is 0 with no Thomson data.
    """

    values: Array
    drive: Array
    coverage: Array


def features(
    tables: Arrays, age: Array, memory: Memory, weights: Array, profiles: Array
) -> Features:
    """Standardised features. One that no Thomson channel covers is 0, its mean."""
    values, trust, drive, coverage = raw_features(tables, age, memory, weights, profiles)
    return Features((values - tables["mean"]) * tables["scale"] * trust, drive, coverage)


def raw_features(
    tables: Arrays, age: Array, memory: Memory, weights: Array, profiles: Array
) -> tuple[Array, Array, Array, Array]:
    """The features in their own units, how far (0 to 1) each is known, the drive and coverage."""
    drive = np.maximum(memory.held[:, :2], tables["least_drive"])
    ip = drive[:, :1]
    logs = np.log1p(np.minimum(np.fmax(profiles, _ZERO) / _FLOORS, _CEILING))
    support = np.sign(logs) @ weights
    level = logs @ weights / (support + _TINY)
    cover = support / (support + _HALF_COVER)
    peak = np.maximum.reduce(level * cover, axis=2, keepdims=True)
    te, te_cover, ne_cover = level[:, 0], cover[:, 0], cover[:, 1]
    coverage = np.maximum.reduce(cover, axis=2)
    values = np.concatenate(
        [
            peak[:, :, 0],
            np.log(drive),
            memory.held[:, 2:] / ip @ tables["vacuum_field"],
            _flat(memory.trend) / ip,
            np.exp(-age / tables["time_constants"][:, 0]),
            te_cover,
            _flat(np.exp(_HALF * (level - peak))),  # the profiles' shapes
            np.tanh(te - _EDGE_LEVEL),  # inside or outside the plasma's edge
            np.exp(_HALF * (te + level[:, 1])) / ip,  # √βp of the electrons
        ],
        axis=1,
    )
    always = np.ones((values.shape[0], values.shape[1] - 2 - 4 * weights.shape[1]), np.float32)
    trust = [coverage, always, te_cover, ne_cover, te_cover, te_cover * ne_cover]
    return values, np.concatenate(trust, axis=1), drive, coverage[:, :1]


def _flat(array: Array) -> Array:
    return array.reshape(-1, array.shape[1] * array.shape[2])
