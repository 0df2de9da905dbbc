"""The model of the default and real-time recipes.

    ψ = Σ coil current × its vacuum flux + Ip × Σ coefficient × principal component

The coils' part is exact, so the network learns only the plasma's flux per ampere. Likewise it
learns q95·Ip/(R·Bφ) and βN·(R·Bφ)/Ip, which stay the same when currents and field are scaled.
"""

from typing import NamedTuple

import numpy as np

from blindfit.equilibria import Equilibria, Status
from blindfit.learning import features
from blindfit.learning.features import Features, Memory
from blindfit.learning.model import Array, Arrays, Model
from blindfit.learning.networks import ensemble
from blindfit.machine import Machine
from blindfit.shots.align import SampleArrays

# Features are cut off at this many standard deviations, and logarithmic outputs at this size.
FEATURE_LIMIT, LOG_LIMIT = 6.0, 5.0
# After the coefficients come ln q95 and ln βN, then ln σ of the flux and of those two.
EXTRA_OUTPUTS = 5

# The powers of Ip and R·Bφ in the units of q95, βN, and the errors of ψ, q95 and βN.
UNIT_POWERS = np.array([[-1, 1, 1, -1, 1], [1, -1, 0, 1, -1]], np.float32)
_ZERO, _ONE, _LEAST_COVERAGE, _LOWEST, _HIGHEST, _LOG_LIMIT = (
    np.array(x, np.float32) for x in (0, 1, 0.01, -FEATURE_LIMIT, FEATURE_LIMIT, LOG_LIMIT)
)
_FLAGS = np.array(
    [[Status.NO_PLASMA], [Status.NO_THOMSON], [Status.MISSING_INPUT], [Status.UNFAMILIAR]],
    np.float32,
)


class Answer(NamedTuple):
    """Frames come first in each.

    `psi` is flat. `scalars` are q95 and βN. `errors` are the standard deviations of the flux (a
    multiple of the model's `error_map`), q95 and βN.
    """

    psi: Array
    scalars: Array
    errors: Array
    status: Array


def novelty(tables: Arrays, values: Array) -> Array:
    """[frame, 1]: above 1 where inputs lie outside the training data, singly or in combination."""
    offset = values[:, : tables["familiar_centre"].size] - tables["familiar_centre"]
    whitened = offset @ tables["familiar_whitening"]
    together = np.sqrt(np.add.reduce(whitened * whitened, axis=1, keepdims=True))
    singly = np.abs(offset * tables["familiar_scale"] - tables["familiar_shift"])
    return np.maximum(together, np.maximum.reduce(singly, axis=1, keepdims=True))


def answer(tables: Arrays, readings: Array, memory: Memory, inputs: Features) -> Answer:
    outputs = ensemble(tables, np.minimum(np.maximum(inputs.values, _LOWEST), _HIGHEST))
    mean = np.add.reduce(outputs, axis=0) / outputs.shape[0] if outputs.shape[0] > 1 else outputs[0]
    logs = np.minimum(mean[:, -EXTRA_OUTPUTS:], _LOG_LIMIT) + tables["log_offset"]
    physical = np.exp(logs + np.log(inputs.drive) @ UNIT_POWERS)
    strangeness = novelty(tables, inputs.values)
    errors = physical[:, 2:] * tables["error_scale"] * np.maximum(strangeness, _ONE)

    ip = np.maximum(memory.held[:, :1], _ZERO)
    amplitudes = [memory.held[:, 2:], ip, ip * mean[:, :-EXTRA_OUTPUTS]]
    faults = [
        tables["least_drive"][:1] - ip,
        _LEAST_COVERAGE - inputs.coverage,
        ~np.isfinite(readings) @ tables["measured"],
        strangeness - _ONE,
    ]
    return Answer(
        np.concatenate(amplitudes, axis=1) @ tables["maps"],
        physical[:, :2],
        errors,
        (np.concatenate(faults, axis=1) > _ZERO) @ _FLAGS,
    )


class Surrogate(Model):
    """The default recipe. On a whole shot it reads the Thomson pulse nearest to each frame."""

    def predict(self, machine: Machine, samples: SampleArrays) -> Equilibria:
        tables, readings = self.arrays, features.readings_of(samples)
        age, memory = features.recall(tables, samples.time, readings)
        r, z = samples.thomson_r.astype(np.float32), samples.thomson_z.astype(np.float32)
        weights = features.channel_weights(tables, r, z)
        inputs = features.features(tables, age, memory, weights, features.profiles_of(samples))
        psi, scalars, errors, status = answer(tables, readings, memory, inputs)
        return Equilibria(
            machine,
            samples.time,
            psi.reshape(-1, *tables["error_map"].shape),
            scalars[:, 0],
            scalars[:, 1],
            status[:, 0].astype(np.int32),
            {
                "psi_std": errors[:, :1, None] * tables["error_map"],
                "q95_std": errors[:, 1],
                "beta_n_std": errors[:, 2],
            },
        )


class CausalSurrogate(Surrogate):
    """The real-time recipe. It gives a whole shot the answers that a tracker would."""

    causal = True
