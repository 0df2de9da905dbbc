"""The fit of one frame: Gauss–Newton steps on the flux map and the unknowns together.

The map is never solved for by itself. Force balance is one of the fit's constraints (the response
modes must have the moments of the current that the step moves), so the vertical instability, which
throws a Picard iteration off, is no more than a sign in a small linear system.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv, dpotrf, dtrtri

from blindfit.flux.spline import bicubic
from blindfit.flux.topology import locate
from blindfit.physics.fit import unknowns as at
from blindfit.physics.fit.frames import Frame
from blindfit.physics.fit.model import Guess, Model
from blindfit.physics.fit.plasma import MODES
from blindfit.physics.fit.residuals import (
    PLASMA_ROWS,
    electron_pressure,
    plasma_rows,
    thomson_rows,
)
from blindfit.physics.fit.unknowns import Evidence
from blindfit.runtime.arrays import Floats

# Steps are measured by the largest change of ψN that they make.
FINE, COARSE = 0.005, 0.02
_LONGEST_STEP = 0.25
_MOST_STEPS = 25
_BALANCE = 3e4  # the weight of force balance
_MODE_DAMPING = 300.0


@dataclass
class Solution(Guess):
    loss: float  # −2 ln(posterior), less a constant and the other frames' part
    te_loss: float  # the part of it that is Te's scatter
    misfit: float
    root: Floats  # [column, direction]: the covariance is root·rootᵀ
    evidence: Evidence  # this frame's alone
    pressure_change: Floats  # [column]: of ln⟨p⟩


class _Problem(NamedTuple):
    """One step's least squares. All but the losses and `overlap` run over the columns."""

    rows: Floats
    probes: Floats  # the change of ψN at each
    depth_change: Floats
    pressure_change: Floats
    overlap: Floats
    loss: float
    te_loss: float
    misfit: float


def held(model: Model, frame: Frame, evidence: Evidence) -> Guess | None:
    """A typical plasma, kept in its expected place by extra fields. None if there can be none."""
    setting, lattice = model.setting, model.setting.chamber.lattice
    expected = np.linalg.solve(evidence.precision + np.eye(model.memory.size), evidence.pull)
    unknowns = np.concatenate([np.linspace(7.0, 4.0, at.TE_TERMS), expected.clip(-2, 2)])
    unknowns[at.PROFILE : at.IP] = 0.0
    values, vacuum = model.values(unknowns), model.vacuum(frame, unknowns)
    z = setting.midplane + values[at.HEIGHT] * setting.size
    fields, guess = setting.vacuum[:2], None
    for nudge in (0.0, 0.15, -0.2):
        r = setting.chamber.r_centre + (values[at.RADIUS] + nudge) * setting.size
        pulls = np.array([bicubic(field, lattice, r, z)[1:3] for field in fields]).T
        currents: Floats | None = np.float32(frame.ip) * setting.blob(r, z)
        for _ in range(4):
            psi, currents = vacuum + model.plasma_flux(currents), None
            hold = np.linalg.solve(pulls, bicubic(psi, lattice, r, z)[1:3]).astype(np.float32)
            psi -= hold[0] * fields[0] + hold[1] * fields[1]
            trial = Guess(psi, locate(psi, setting.chamber, r, z), unknowns)
            if not trial.depth > 0 or not model.plasma(frame, trial):
                break
            guess = trial
        if guess:
            break
    return guess


def solve(
    model: Model, frame: Frame, evidence: Evidence, guess: Guess | None, tolerance: float = FINE
) -> Solution | None:
    """The most probable equilibrium, given other frames' `evidence`, if steps converge on it."""
    shared, identity = slice(at.TE_TERMS, model.count), np.eye(model.memory.size)
    prior = evidence.precision + identity
    damping, last_change, last_length = 0.1, np.zeros(0), np.inf
    for iteration in range(_MOST_STEPS):
        if guess is None or (problem := _problem(model, frame, guess)) is None:
            break
        unknowns, normal = guess.unknowns, problem.rows.T @ problem.rows
        hessian, gradient = normal[:-1, :-1], normal[:-1, -1]
        hessian[shared, shared] += prior
        hessian.flat[:: len(hessian) + 1] += 1e-6
        gradient[shared] += prior @ unknowns[shared] - evidence.pull
        damped = hessian.copy()
        damped[shared, shared] += damping * identity
        damped[-MODES:, -MODES:] += damping * _MODE_DAMPING * problem.overlap
        _, step, failed = dposv(damped, -gradient)
        step = np.append(step, 1.0)
        change = problem.probes @ step
        length = np.abs(change).max()
        if failed or not np.isfinite(length):
            break
        limit = max(np.abs(step[shared]).max() / 1.5, abs(problem.depth_change @ step) / 0.3)
        share = 1 / max(1.0, length / _LONGEST_STEP, limit)
        guess = _advance(model, guess, step, share)
        if guess and length < tolerance and share > 0.5:
            factor, failed = dpotrf(hessian, clean=True)
            root = dtrtri(factor)[0]
            precision = dposv(root[shared] @ root[shared].T, identity)[1]
            best = unknowns[shared] - root[shared] @ (gradient @ root)
            own = Evidence(precision - prior, precision @ best - evidence.pull)
            loss = float(problem.loss + unknowns[shared] @ unknowns[shared])
            fitted = (loss, problem.te_loss, problem.misfit, root, own, problem.pressure_change)
            return None if failed else Solution(guess.psi, guess.topology, guess.unknowns, *fitted)
        # Damp the unknowns harder when steps stop shrinking; force balance is not damped.
        if length > 0.6 * last_length and (iteration > 6 or change @ last_change < 0):
            damping = max(3 * damping, 0.5)
        last_change, last_length = change, length
    return None


def _problem(model: Model, frame: Frame, guess: Guess) -> _Problem | None:
    if (expanded := model.expand_about(frame, guess)) is None:
        return None
    plasma, responses = expanded
    setting, reading, response = model.setting, frame.reading, responses.response
    values, points = model.values(guess.unknowns), reading.r.size
    shift = setting.size * values[at.CHORD + np.minimum(reading.chord, at.CHORDS - 1)]
    r = np.concatenate([reading.r + shift * reading.to_r, responses.probe_r])
    z = np.concatenate([reading.z + shift * reading.to_z, responses.probe_z])
    local = model.linearise(guess, r, z)

    rows = np.zeros((MODES + PLASMA_ROWS + points + at.TE_TERMS - 2, model.scale.size))
    balance, whole, thomson = rows[:MODES], rows[MODES:], rows[MODES + PLASMA_ROWS :]
    moments = model.moments(guess, responses, local)
    balance[:] = moments[:MODES]
    balance[:, model.count : -1] -= response.overlap
    balance *= _BALANCE
    mark_loss, te_loss, misfit = thomson_rows(
        reading, local, values, model.spread, setting.size, model.errors, thomson
    )
    electrons = electron_pressure(reading, local.psi_n, plasma.shares)
    targets = (*electrons, frame.skin, setting.chamber.r_centre, setting.midplane, setting.size)
    loss, pressure_change = plasma_rows(
        plasma,
        guess.topology,
        response.effects,
        moments[MODES],
        local,
        values,
        model.scale,
        targets,
        model.errors,
        whole,
    )
    changes = (local.change[points:], local.depth_change, pressure_change)
    return _Problem(rows, *changes, response.overlap, loss + mark_loss + te_loss, te_loss, misfit)


def _advance(model: Model, guess: Guess, step: Floats, share: float) -> Guess | None:
    """Take a share of the step, or less if that would lose the plasma."""
    axis, flux = guess.topology.axis, model.flux_of(step[at.PROFILE :])
    for _ in range(4):
        psi = guess.psi + np.float32(share) * flux
        topology = locate(psi, model.setting.chamber, axis.r, axis.z)
        moved = Guess(psi, topology, guess.unknowns + share * step[: model.count])
        if moved.depth > 0.3 * guess.depth:
            return moved
        share /= 2
    return None
