"""The fit of one frame: Gauss–Newton steps on the flux map and the unknowns together.

The map is never solved for by itself. Force balance is one of the fit's constraints (each response
mode must equal the change of ψN that results), so the vertical instability, which throws a Picard
iteration off, is no more than a sign in a small linear system.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dposv, dpotrf, dpotri

from blindfit.flux.cells import Cells, plasma_cells
from blindfit.flux.spline import bicubic
from blindfit.flux.surfaces import trace_surfaces
from blindfit.flux.topology import Topology, locate
from blindfit.physics.fit import unknowns as at
from blindfit.physics.fit.frames import Frame
from blindfit.physics.fit.plasma import MODES, Plasma, fill, respond
from blindfit.physics.fit.priors import Priors
from blindfit.physics.fit.residuals import (
    PLASMA_ROWS,
    Linearised,
    electron_pressure,
    linearise,
    plasma_rows,
    thomson_rows,
)
from blindfit.physics.fit.setting import Setting
from blindfit.physics.fit.unknowns import Evidence
from blindfit.physics.poisson import plasma_flux
from blindfit.runtime.arrays import Floats

# Steps are measured by the largest change of ψN that they make.
FINE, COARSE = 0.005, 0.02
_LONGEST_STEP = 0.25
_STALE = 0.05  # the responses are computed again after this much change
_MOST_STEPS = 25
_BALANCE = 3e4  # the weight of force balance
_MODE_DAMPING = 300.0
_PROBE_LEVELS, _PROBE_RAYS = np.array([0.3, 0.97]), 10
_FEWEST_CELLS = 12


@dataclass
class Guess:
    """A flux map with a plasma in it, and the unknowns in standard deviations."""

    psi: Floats
    topology: Topology
    unknowns: Floats


@dataclass
class Solution(Guess):
    converged: bool
    loss: float  # −2 ln(posterior), less a constant
    te_loss: float  # the part of it that is Te's scatter
    misfit: float
    covariance: Floats  # of the unknowns and the modes
    evidence: Evidence  # this frame's alone
    pressure_change: Floats  # [column]: of ln⟨p⟩


class Newton:
    """Holds the maps of each column's effect on ψ, which nearby frames share."""

    def __init__(self, setting: Setting, priors: Priors) -> None:
        self.setting, self.errors = setting, priors.errors
        beliefs = np.array(at.in_order(priors.beliefs, setting.machine)).T.copy()
        self.mean, self.spread, memory = beliefs
        self.memory = memory[at.TE_TERMS :] * setting.time_scale
        self.count = count = self.mean.size
        shape = setting.vacuum.shape[1:]
        self.maps = np.zeros((count - at.PROFILE + MODES + 1, *shape), np.float32)
        self._maps(at.STRAY, count)[:] = setting.vacuum
        self._flat = self.maps.reshape(len(self.maps), -1)
        self._eddy_flux = setting.eddy.flux.reshape(-1, self._flat.shape[1])
        self._currents = np.zeros((1 + at.IP - at.PROFILE + MODES, *shape), np.float32)
        self._tests = np.zeros((MODES + 1, self._flat.shape[1]), np.float32)
        self._unmeasured = priors.beliefs.unmeasured_coil.spread * setting.limits
        # What a unit of each column adds to its map's coefficient, and each map's without it.
        self.scale = np.concatenate([self.spread, np.ones(MODES + 1)])
        self._base = np.zeros(count)
        self._damping = np.repeat([0.0, 1.0, 0.0], [at.TE_TERMS, self.memory.size, MODES])
        self._responded_to: Floats | None = None

    def no_evidence(self) -> Evidence:
        return Evidence.none(self.memory.size)

    def values(self, unknowns: Floats) -> Floats:
        values: Floats = self.mean + self.spread * unknowns
        return values

    def coefficients(self, unknowns: Floats) -> Floats:
        """Of the maps in the loaded frame's flux, indexed like the unknowns."""
        coefficients: Floats = self._base + self.scale[: self.count] * unknowns
        return coefficients

    def load(self, frame: Frame) -> None:
        self._flat[at.EDDY - at.PROFILE] = frame.eddy.astype(np.float32) @ self._eddy_flux
        known = np.isfinite(frame.coils)
        coils = np.where(known, frame.coils, 0.0)
        offset = self.errors.coil_offset * frame.ip / self.setting.turns
        error = np.hypot(self.spread[at.COILS :] * coils, offset)
        self._base[at.EDDY], self._base[at.COILS :] = self.mean[at.EDDY], coils
        self.scale[at.STRAY : at.COILS] = self.spread[at.STRAY : at.COILS] * frame.ip
        self.scale[at.COILS : self.count] = np.where(known, error, self._unmeasured)

    def vacuum(self, unknowns: Floats) -> Floats:
        """The loaded frame's flux without the plasma's."""
        coefficients = self.coefficients(unknowns)[at.EDDY :].astype(np.float32)
        flux: Floats = coefficients @ self._flat[at.EDDY - at.PROFILE : self.count - at.PROFILE]
        return flux.reshape(self.maps.shape[1:])

    def plasma(self, frame: Frame, guess: Guess) -> tuple[Cells, Plasma]:
        cells = plasma_cells(guess.psi, self.setting.chamber.lattice, guess.topology)
        values = self.values(guess.unknowns)
        return cells, fill(cells, values, frame.ip * values[at.IP], self._currents[0])

    def linearise(self, guess: Guess, r: Floats, z: Floats) -> Linearised:
        lattice = self.setting.chamber.lattice
        return linearise(guess.psi, lattice, guess.topology, self.maps, self.scale, r, z)

    def held(self, frame: Frame, evidence: Evidence) -> Guess | None:
        """A plasma kept in its expected place by extra fields: a cold start, and a last resort."""
        self.load(frame)
        setting, lattice = self.setting, self.setting.chamber.lattice
        expected = np.linalg.solve(evidence.precision + np.eye(self.memory.size), evidence.pull)
        unknowns = np.concatenate([np.linspace(7.0, 4.0, at.TE_TERMS), expected.clip(-2, 2)])
        unknowns[at.PROFILE : at.IP] = 0.0
        values, vacuum = self.values(unknowns), self.vacuum(unknowns)
        z = setting.midplane + values[at.HEIGHT] * setting.size
        own, fields, guess = self._maps(at.IP, at.IP + 1), setting.vacuum[:2], None
        for nudge in (0.0, 0.15, -0.2):
            r = setting.chamber.r_centre + (values[at.RADIUS] + nudge) * setting.size
            pulls = np.array([bicubic(field, lattice, r, z)[1:3] for field in fields]).T
            self._currents[0] = frame.ip * setting.blob(r, z)
            for _ in range(4):
                plasma_flux(setting.poisson, self._currents[:1], own)
                psi = vacuum + own[0]
                hold = np.linalg.solve(pulls, bicubic(psi, lattice, r, z)[1:3]).astype(np.float32)
                psi -= hold[0] * fields[0] + hold[1] * fields[1]
                trial = Guess(psi, locate(psi, setting.chamber, r, z), unknowns)
                if np.isnan(trial.topology.psi_edge):
                    break
                if self.plasma(frame, trial)[0].node.size < _FEWEST_CELLS:
                    break
                guess = trial
            if guess:
                break
        return guess

    def solve(
        self, frame: Frame, evidence: Evidence, start: Guess, tolerance: float = FINE
    ) -> Solution | None:
        """The most probable equilibrium, given other frames' `evidence`; None if it is lost."""
        self.load(frame)
        shared, columns = slice(at.TE_TERMS, self.count), self.scale.size - 1
        prior = evidence.precision + np.eye(self.memory.size)
        pressure_change = np.zeros(columns + 1)
        guess, damping, last_change, last_length, converged = start, 0.1, None, np.inf, False
        for iteration in range(_MOST_STEPS):
            rows, local, losses = self._rows(frame, guess, pressure_change)
            unknowns = guess.unknowns
            normal = rows.T @ rows
            hessian, gradient = normal[:-1, :-1], normal[:-1, -1]
            hessian[shared, shared] += prior
            gradient[shared] += prior @ unknowns[shared] - evidence.pull
            hessian.flat[:: columns + 1] += 1e-6
            damped = hessian.copy()
            damped.flat[:: columns + 1] += damping * self._damping
            damped[-MODES:, -MODES:] += damping * _MODE_DAMPING * self._response.overlap
            _, step, failed = dposv(damped, -gradient)
            step = np.append(step, 1.0)
            change = local.change[frame.reading.r.size :] @ step
            length = np.abs(change).max()
            if failed or not np.isfinite(length):
                return None
            limit = max(np.abs(step[shared]).max() / 1.5, abs(local.depth_change @ step) / 0.3)
            share = 1 / max(1.0, length / _LONGEST_STEP, limit)
            moved = self._advance(guess, step, share)
            if moved is None:
                break
            guess = moved
            if converged := length < tolerance and share > 0.5:
                break
            # Damp the unknowns harder when steps stop shrinking; force balance is not damped.
            if length > 0.6 * last_length and (iteration > 6 or change @ last_change < 0):
                damping = max(3 * damping, 0.5)
            last_change, last_length = change, length

        covariance = _inverse(hessian)
        precision = _inverse(covariance[shared, shared])
        best = (unknowns - (covariance @ gradient)[: self.count])[shared]
        own = Evidence(precision - prior, precision @ best - evidence.pull)
        loss, te_loss, misfit = losses
        loss += unknowns[shared] @ unknowns[shared]
        fitted = (bool(converged), loss, te_loss, misfit, covariance, own, pressure_change)
        return Solution(guess.psi, guess.topology, guess.unknowns, *fitted)

    def _maps(self, first: int, end: int) -> Floats:
        return self.maps[first - at.PROFILE : end - at.PROFILE]

    def _rows(
        self, frame: Frame, guess: Guess, pressure_change: Floats
    ) -> tuple[Floats, Linearised, tuple[float, float, float]]:
        """The least-squares rows, ψN at the reading's points and the probes, and the losses."""
        setting, reading, errors = self.setting, frame.reading, self.errors
        cells, plasma = self.plasma(frame, guess)
        own = self._maps(at.IP, at.IP + 1)
        plasma_flux(setting.poisson, self._currents[:1], own)
        self.maps[-1] = self.vacuum(guess.unknowns) + own[0] - guess.psi
        self._respond(guess, cells, plasma)

        values, points = self.values(guess.unknowns), reading.r.size
        shift = setting.size * values[at.CHORD + np.minimum(reading.chord, at.CHORDS - 1)]
        r = np.concatenate([reading.r + shift * reading.to_r, self._probe_r])
        z = np.concatenate([reading.z + shift * reading.to_z, self._probe_z])
        local = self.linearise(guess, r, z)

        rows = np.zeros((MODES + PLASMA_ROWS + points + at.TE_TERMS - 2, self.scale.size))
        moments = self._moments(guess, local)
        rows[:MODES] = moments[:MODES]
        rows[:MODES, self.count : -1] -= self._response.overlap
        rows[:MODES] *= _BALANCE
        marks, te, misfit = thomson_rows(
            reading, local, values, self.spread, setting.size, errors, rows[MODES + PLASMA_ROWS :]
        )
        electrons = electron_pressure(reading, local.psi_n, plasma.shares)
        targets = (*electrons, frame.skin, setting.chamber.r_centre, setting.midplane, setting.size)
        loss = plasma_rows(
            plasma,
            guess.topology,
            self._response.effects,
            moments[MODES],
            local,
            values,
            self.scale,
            targets,
            errors,
            rows[MODES:],
            pressure_change,
        )
        return rows, local, (loss + marks + te, te, misfit)

    def _moments(self, guess: Guess, local: Linearised) -> Floats:
        """[test, column]: the tests applied to δψN = (δψ_axis − ψN·δ(depth) − δψ)/depth."""
        depth = guess.topology.axis.psi - guess.topology.psi_edge
        moments: Floats = self._response.test_sums @ [local.axis_change, -local.depth_change]
        direct = self._tests[:, self._band] @ self._flat[:, self._band].T
        moments[:, at.PROFILE :] -= direct * (self.scale[at.PROFILE :] / depth)
        return moments

    def _respond(self, guess: Guess, cells: Cells, plasma: Plasma) -> None:
        """Renew the response maps, unless the plasma is much as it was when they were made."""
        width, depth = plasma.half_width, guess.topology.axis.psi - guess.topology.psi_edge
        sizes = np.log([plasma.ip, depth, width, plasma.half_height])
        places = np.array([plasma.r, plasma.z]) * (2 / self.setting.size)
        now = np.concatenate([sizes, places, 0.3 * self.values(guess.unknowns)[at.PROFILE : at.IP]])
        if self._responded_to is not None and np.abs(now - self._responded_to).max() < _STALE:
            return
        self._responded_to = now
        self._response = respond(cells, plasma, self._currents[1:], self._tests)
        self._band = slice(cells.node[0], cells.node[-1] + 1)
        profiles, poisson = at.IP - at.PROFILE, self.setting.poisson
        plasma_flux(poisson, self._currents[1 : 1 + profiles], self._maps(at.PROFILE, at.IP))
        plasma_flux(poisson, self._currents[1 + profiles :], self.maps[-1 - MODES : -1])
        lattice = self.setting.chamber.lattice
        probes = trace_surfaces(guess.psi, lattice, guess.topology, _PROBE_LEVELS, _PROBE_RAYS)
        self._probe_r, self._probe_z = probes.r.ravel(), probes.z.ravel()

    def _advance(self, guess: Guess, step: Floats, share: float) -> Guess | None:
        """Take a share of the step, or less if that would lose the plasma."""
        axis, depth = guess.topology.axis, guess.topology.axis.psi - guess.topology.psi_edge
        flux = (step * self.scale)[at.PROFILE :].astype(np.float32) @ self._flat
        for _ in range(4):
            psi = guess.psi + np.float32(share) * flux.reshape(guess.psi.shape)
            topology = locate(psi, self.setting.chamber, axis.r, axis.z)
            if topology.axis.psi - topology.psi_edge > 0.3 * depth:
                return Guess(psi, topology, guess.unknowns + share * step[: self.count])
            share /= 2
        return None


def _inverse(matrix: Floats) -> Floats:
    upper = dpotri(dpotrf(matrix, clean=True)[0])[0]
    inverse: Floats = upper + upper.T - np.diag(upper.diagonal())
    return inverse
