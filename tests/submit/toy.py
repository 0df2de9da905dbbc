"""A quick reconstructor that depends on its inputs, and can be made to record or stall."""

import os
import time
from pathlib import Path

import numpy as np

from blindfit.equilibria import Equilibria


def model(inputs):
    frames, grid = len(inputs.time), inputs.machine.grid
    if log := os.environ.get("TOY_LOG"):
        with Path(log).open("a") as file:
            print(frames, os.getpid(), file=file)
        while Path(f"{log}.stall{frames}").exists():
            time.sleep(0.01)
    shape = np.exp(-((grid.r - 1.2) ** 2) - grid.z[:, None] ** 2)
    psi = inputs.ip[:, None, None] * 1e-7 * shape
    ratio = inputs.coils[:, 0] / inputs.ip
    return Equilibria(inputs.machine, inputs.time, psi, 3 + ratio, ratio, np.zeros(frames, int))


def doubled(inputs):
    result = model(inputs)
    result.psi[...] *= 2
    return result
