"""A discharge as it really was: one converged free-boundary equilibrium after another."""

from typing import NamedTuple, TypeGuard

import numpy as np

from blindfit.machine import Machine
from blindfit.physics import profiles
from blindfit.physics.simulator import control
from blindfit.physics.simulator.control import Solution, Sources, State
from blindfit.physics.simulator.demands import Demands
from blindfit.physics.simulator.plasma import Plasma
from blindfit.physics.simulator.programme import Programme
from blindfit.runtime.arrays import Bools, Floats


class Discharge(NamedTuple):
    """Arrays over the programme's times, for a positive plasma current, with ψ peaking on the axis.

    `coils` [time, circuit] and `vessel` [time, ring] are in amperes. `points` is [time, point,
    (R, Z, ψ)] for the axis, the lower and upper X-points and the wall's contact. `plasma` marks
    the nodes that carry current. `precharge` holds the coils' currents at breakdown.
    """

    psi: Floats
    plasma: Bools
    points: Floats
    coils: Floats
    vessel: Floats
    p_prime: Floats
    ff_prime: Floats
    q95: Floats
    beta_n: Floats
    converged: Bools
    precharge: Floats

    @property
    def psi_edge(self) -> Floats:
        edge: Floats = self.points[:, 1:, 2].max(axis=1)
        return edge

    @property
    def diverted(self) -> Bools:
        return self.psi_edge > self.points[:, 3, 2]


def charging_time(programme: Programme) -> float:
    """How long (s) before breakdown the coils start to charge."""
    return round(0.5 * programme.timing.flat_top[0], 4)


def run_discharge(
    machine: Machine, programme: Programme, plasma: Plasma, demands: Demands
) -> Discharge | None:
    """None if the coils lose the plasma."""
    plant, count = control.plant_of(machine), len(programme.time)
    lattice, circuits = plant.chamber.lattice, len(plant.limits)
    state = control.at_rest(plant, -charging_time(programme))
    state = earlier = control.vacuum_step(plant, state, 0.0, demands.breakdown())
    maps = (count, *state.currents.shape)
    result = Discharge(
        psi=np.empty(maps, np.float32),
        plasma=np.empty(maps, bool),
        points=np.empty((count, 4, 3)),
        coils=np.empty((count, circuits)),
        vessel=np.empty((count, len(machine.passive))),
        p_prime=np.empty_like(plasma.slope),
        ff_prime=np.empty_like(plasma.slope),
        q95=np.full(count, np.nan),
        beta_n=np.full(count, np.nan),
        converged=np.empty(count, bool),
        precharge=state.amplitudes[:circuits],
    )
    for n, (time, ip) in enumerate(
        zip(programme.time.tolist(), programme.ip.tolist(), strict=True)
    ):
        sources = Sources(
            ip, plasma.pressure[n], plasma.slope[n], plasma.balance[n], plasma.driven[n]
        )
        demand, found = demands[n], None
        if n:
            guess = _extrapolate(earlier, state, time, ip, n > 1)
            found = control.plasma_step(plant, state, time, demand, sources, guess)
        if not _is_held(found):
            guess = _blob(machine, programme, n)
            found = control.plasma_step(plant, state, time, demand, sources, guess)
        if not _is_held(found):
            return None
        earlier, state, psi, topology = state, found.state, found.psi, found.topology
        depth = topology.axis.psi - topology.psi_edge
        result.psi[n], result.plasma[n], result.points[n] = psi, state.currents != 0, topology[:4]
        result.coils[n] = state.amplitudes[:circuits]
        result.vessel[n] = plant.modes.rings @ state.amplitudes[circuits:]
        result.p_prime[n] = sources.slope / depth
        result.ff_prime[n] = sources.balance / depth + found.drive * sources.driven
        result.converged[n] = found.error < control.TOLERANCE and found.drive > 0
        if programme.is_frame[n]:
            r_bt = float(programme.r_bt[n])
            f = profiles.f_profile(result.ff_prime[n], topology, r_bt)
            major, minor = profiles.radii(psi, lattice, topology)
            result.q95[n] = profiles.q95(psi, lattice, topology, f)
            result.beta_n[n] = profiles.normalised_beta(
                found.mean_pressure, minor, r_bt / major, ip
            )
    return result


def _is_held(found: Solution | None) -> TypeGuard[Solution]:
    """Nearly converged will do to carry the discharge on, though not to be labelled."""
    return found is not None and found.error < 0.02


def _extrapolate(earlier: State, last: State, time: float, ip: float, trend: bool) -> Floats:
    share = min((time - last.time) / (last.time - earlier.time), 1.0) * trend
    guess = last.currents + np.float32(share) * (last.currents - earlier.currents)
    scaled: Floats = guess * np.float32(ip / guess.sum())
    return scaled


def _blob(machine: Machine, programme: Programme, n: int) -> Floats:
    """A parabolic current inside the target, to start from."""
    shape, grid = programme.shape, machine.grid
    across = (grid.r - shape.major[n]) / shape.minor[n]
    up = (grid.z[:, None] - shape.z_middle[n]) / (0.85 * shape.kappa[n] * shape.minor[n])
    blob = np.maximum(1 - across**2 - up**2, 0) ** 1.5
    blob[[0, -1]] = blob[:, [0, -1]] = 0
    currents: Floats = (blob * programme.ip[n] / max(blob.sum(), 1e-9)).astype(np.float32)
    return currents
