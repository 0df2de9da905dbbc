"""Reconstructors of a user's own, for `--model toy_models:NAME`."""

import os
import signal
from dataclasses import replace
from pathlib import Path

import numpy as np

from blindfit import Equilibria


def blob(measurements):
    """A round plasma whose flux follows its current. TOY_GAIN stands for a file of weights."""
    if log := os.environ.get("TOY_LOG"):
        with Path(log).open("a") as file:
            file.write("call\n")
        if len(Path(log).read_text().split()) == int(os.environ.get("TOY_DIE_AT", 0)):
            os.kill(os.getpid(), signal.SIGKILL)
    machine, ip = measurements.machine, measurements.ip
    r, z = machine.grid.r, machine.grid.z[:, None]
    shape = np.exp(-((r - r.mean()) ** 2) - z**2) * float(os.environ.get("TOY_GAIN", 1))
    psi = machine.flux_sign * 3e-7 * ip[:, None, None] * shape
    return Equilibria(machine, measurements.time, psi, 3e6 / ip, ip / 1e6, np.zeros(len(ip), int))


def one_frame_short(measurements):
    answer = blob(measurements)
    return replace(answer, psi=answer.psi[1:])


def dictionary(measurements):
    return {"psi": blob(measurements).psi}


def crashing(measurements):
    return measurements.no_such_input
