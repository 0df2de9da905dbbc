"""The flux as a linear function of the unknowns, about the present guess.

It is a stack of maps, one for each column of the fit from PROFILE on: the profiles, Ip, eddy
currents, stray fields, circuits, the plasma's response modes, and last the guess's own error.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from blindfit.flux.cells import Cells, plasma_cells
from blindfit.flux.surfaces import trace_surfaces
from blindfit.flux.topology import Topology
from blindfit.physics.fit import unknowns as at
from blindfit.physics.fit.frames import Frame
from blindfit.physics.fit.plasma import MODES, Plasma, Response, fill, respond
from blindfit.physics.fit.priors import Priors
from blindfit.physics.fit.residuals import Linearised, linearise
from blindfit.physics.fit.setting import Setting
from blindfit.physics.fit.unknowns import Evidence
from blindfit.physics.poisson import plasma_flux
from blindfit.runtime.arrays import Floats

_STALE = 0.05  # the responses are computed again after this much relative change
_PROBE_LEVELS, _PROBE_RAYS = np.array([0.3, 0.97]), 10
_FEWEST_CELLS = 20
_PROFILES = at.IP - at.PROFILE


@dataclass
class Guess:
    """A flux map with a plasma in it, and the unknowns in standard deviations."""

    psi: Floats
    topology: Topology
    unknowns: Floats

    @property
    def depth(self) -> float:
        return self.topology.axis.psi - self.topology.psi_edge


class Responses(NamedTuple):
    """What was found with the response maps, and serves until they are renewed."""

    signature: Floats  # of the plasma that they were made for
    response: Response
    band: slice  # the nodes that can hold plasma
    probe_r: Floats  # points throughout the plasma, at which a step's length is judged
    probe_z: Floats


class Model:
    """One machine's maps under one set of priors. Nearby frames share the costly ones."""

    def __init__(self, setting: Setting, priors: Priors) -> None:
        self.setting, self.errors = setting, priors.errors
        beliefs = np.array(at.in_order(priors.beliefs, setting.machine)).T.copy()
        self.mean, self.spread, memory = beliefs
        self.memory = memory[at.TE_TERMS :] * setting.time_scale
        self.count = self.mean.size
        shape = setting.vacuum.shape[1:]
        self.maps = np.zeros((self.count - at.PROFILE + MODES + 1, *shape), np.float32)
        self._maps(at.STRAY, self.count)[:] = setting.vacuum
        # What a unit of each column adds to its map's coefficient, and each one's value without it.
        self.scale = np.concatenate([self.spread, np.ones(MODES + 1)])
        self._base = np.zeros(self.count)
        self._flat = self.maps.reshape(len(self.maps), -1)
        self._eddy_flux = setting.eddy.flux.reshape(-1, self._flat.shape[1])
        self._currents = np.zeros((1 + _PROFILES + MODES, *shape), np.float32)
        self._tests = np.zeros((MODES + 1, self._flat.shape[1]), np.float32)
        self._gain_error = priors.beliefs.coil_gain.spread
        self._unmeasured = priors.beliefs.unmeasured_coil.spread * setting.limits
        self._responses: Responses | None = None
        self._frame: Frame | None = None

    def no_evidence(self) -> Evidence:
        return Evidence.none(self.memory.size)

    def values(self, unknowns: Floats) -> Floats:
        values: Floats = self.mean + self.spread * unknowns
        return values

    def coefficients(self, frame: Frame, unknowns: Floats) -> Floats:
        """Of the vacuum's maps, indexed like the unknowns: the circuits' are their currents."""
        if frame is not self._frame:
            self._load(frame)
        coefficients: Floats = self._base + self.scale[: self.count] * unknowns
        return coefficients

    def vacuum(self, frame: Frame, unknowns: Floats) -> Floats:
        """The flux without the plasma's."""
        coefficients = self.coefficients(frame, unknowns)[at.EDDY :].astype(np.float32)
        flux: Floats = coefficients @ self._flat[at.EDDY - at.PROFILE : self.count - at.PROFILE]
        return flux.reshape(self.maps.shape[1:])

    def plasma(self, frame: Frame, guess: Guess) -> tuple[Cells, Plasma] | None:
        """None for a plasma that is too small for the grid."""
        cells = plasma_cells(guess.psi, self.setting.chamber.lattice, guess.topology)
        if cells.node.size < _FEWEST_CELLS:
            return None
        values = self.values(guess.unknowns)
        return cells, fill(cells, values, frame.ip * values[at.IP], self._currents[0])

    def plasma_flux(self, currents: Floats | None = None) -> Floats:
        """The flux of some node currents, or of the latest `plasma`."""
        own = self._maps(at.IP, at.IP + 1)
        source = self._currents[:1] if currents is None else currents[None]
        plasma_flux(self.setting.poisson, source, own)
        flux: Floats = own[0]
        return flux

    def expand_about(self, frame: Frame, guess: Guess) -> tuple[Plasma, Responses] | None:
        """Bring the maps up to date for a guess."""
        if (found := self.plasma(frame, guess)) is None:
            return None
        self.maps[-1] = self.vacuum(frame, guess.unknowns) + self.plasma_flux() - guess.psi
        return found[1], self._respond(guess, *found)

    def linearise(self, guess: Guess, r: Floats, z: Floats) -> Linearised:
        lattice = self.setting.chamber.lattice
        return linearise(guess.psi, lattice, guess.topology, self.maps, self.scale, r, z)

    def moments(self, guess: Guess, responses: Responses, local: Linearised) -> Floats:
        """[test, column]: the tests applied to δψN = (δψ_axis − ψN·δ(depth) − δψ)/depth."""
        moments: Floats = responses.response.test_sums @ [local.axis_change, -local.depth_change]
        direct = self._tests[:, responses.band] @ self._flat[:, responses.band].T
        moments[:, at.PROFILE :] -= direct * (self.scale[at.PROFILE :] / guess.depth)
        return moments

    def flux_of(self, steps: Floats) -> Floats:
        """[..., z, r]: the flux of steps [..., column from PROFILE on]."""
        flux: Floats = (steps * self.scale[at.PROFILE :]).astype(np.float32) @ self._flat
        return flux.reshape(steps.shape[:-1] + self.maps.shape[1:])

    def _maps(self, first: int, end: int) -> Floats:
        return self.maps[first - at.PROFILE : end - at.PROFILE]

    def _load(self, frame: Frame) -> None:
        self._frame = frame
        self._flat[at.EDDY - at.PROFILE] = frame.eddy.astype(np.float32) @ self._eddy_flux
        known = np.isfinite(frame.coils)
        least, usual, greatest = frame.ip * self.setting.usual_coils
        coils = np.where(known, frame.coils, np.nan_to_num(usual))
        guessed = np.where(np.isnan(usual), self._unmeasured, (greatest - least) / 3)
        offset = self.errors.coil_offset * frame.ip / self.setting.turns
        error = np.hypot(self._gain_error * coils, offset)
        self._base[at.EDDY], self._base[at.COILS :] = self.mean[at.EDDY], coils
        self.scale[at.STRAY : at.COILS] = self.spread[at.STRAY : at.COILS] * frame.ip
        self.scale[at.COILS : self.count] = np.where(known, error, np.hypot(error, guessed))

    def _respond(self, guess: Guess, cells: Cells, plasma: Plasma) -> Responses:
        """Renew the response maps, unless the plasma is much as it was when they were made."""
        setting, known = self.setting, self._responses
        sizes = np.log([plasma.ip, guess.depth, plasma.half_width, plasma.half_height])
        places = np.array([plasma.r, plasma.z]) * (2 / setting.size)
        profiles = 0.3 * self.values(guess.unknowns)[at.PROFILE : at.IP]
        signature = np.concatenate([sizes, places, profiles])
        if known and np.abs(signature - known.signature).max() < _STALE:
            return known
        changes, lattice = self._currents[1:], setting.chamber.lattice
        response = respond(cells, lattice.dr * lattice.dz, plasma, changes, self._tests)
        plasma_flux(setting.poisson, changes[:_PROFILES], self._maps(at.PROFILE, at.IP))
        plasma_flux(setting.poisson, changes[_PROFILES:], self.maps[-1 - MODES : -1])
        band = slice(cells.node[0], cells.node[-1] + 1)
        probes = trace_surfaces(guess.psi, lattice, guess.topology, _PROBE_LEVELS, _PROBE_RAYS)
        self._responses = Responses(signature, response, band, probes.r.ravel(), probes.z.ravel())
        return self._responses
