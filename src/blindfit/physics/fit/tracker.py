"""The fit in real time: one sample after another, using only the past."""

from typing import NamedTuple

import numpy as np

from blindfit.equilibria import Status
from blindfit.machine import Machine
from blindfit.physics.eddy import eddy_amplitudes
from blindfit.physics.fit import frames
from blindfit.physics.fit.frames import Frame
from blindfit.physics.fit.model import Model
from blindfit.physics.fit.newton import FINE
from blindfit.physics.fit.placement import placed
from blindfit.physics.fit.priors import PRIORS, Priors
from blindfit.physics.fit.report import essentials, status_of
from blindfit.physics.fit.sequence import Filter
from blindfit.physics.fit.setting import setting_of
from blindfit.physics.fit.thomson import Chords, find_chords, read_frame
from blindfit.runtime.arrays import Floats
from blindfit.runtime.threads import serial_blas
from blindfit.shots.align import THOMSON_GAP
from blindfit.shots.measurements import Sample


class Estimate(NamedTuple):
    psi: Floats
    q95: float
    beta_n: float
    status: Status


class FitTracker:
    """Follows one discharge. A sample that is not later than the one before starts another."""

    def __init__(self, machine: Machine, priors: Priors = PRIORS) -> None:
        self._setting, self._priors = setting_of(machine), priors
        self._measured = np.array([circuit.measured for circuit in machine.circuits])
        self._chords: tuple[bytes, Chords] | None = None
        self.reset()

    def reset(self) -> None:
        self._filter = Filter(Model(self._setting, self._priors))
        self._before: Frame | None = None
        self._placed_at, self._height = -np.inf, (np.nan, np.nan)
        self._sound: tuple[Floats, Floats, float] | None = None
        self._lagging = self._q95 = self._beta_n = 0.0

    @serial_blas()
    def step(self, sample: Sample) -> Estimate:
        if self._before and sample.time <= self._before.time:
            self.reset()
        frame = self._before = self._frame(sample)
        found = None
        if Status.NO_PLASMA not in frame.status:
            self._place(frame)
            found = self._filter.fit(frame, self._filter.advance(frame.time), FINE)
        model = self._filter.model
        psi = found.psi if found else model.vacuum(frame, np.zeros(model.count))
        if found and (known := essentials(model, frame, found)):
            self._q95, self._beta_n = known.q95, known.beta_n
        sign = self._setting.machine.flux_sign
        return Estimate(sign * psi, self._q95, self._beta_n, status_of(frame, found))

    def _place(self, frame: Frame) -> None:
        """Now and then, ask again where the plasma sits, and start afresh if that has changed."""
        if frame.time - self._placed_at < 0.5 * self._setting.time_scale:
            return
        self._placed_at = frame.time
        priors = placed(self._setting, self._priors, [frame])
        mean, spread, _ = priors.beliefs.height
        if mean != self._height[0] or not 0.5 < spread / self._height[1] < 2:
            self._filter, self._height = Filter(Model(self._setting, priors)), (mean, spread)

    def _frame(self, sample: Sample) -> Frame:
        """Signals that are missing keep their last value."""
        setting, before = self._setting, self._before
        coils = np.where(self._measured, sample.coils, np.nan)
        complete = bool(np.isfinite(coils[self._measured].sum() + sample.ip + sample.r_bt))
        ip, r_bt = (
            before.ip if before else 0.0,
            before.r_bt if before else frames.usual_r_bt(setting),
        )
        ip = float(sample.ip) if np.isfinite(sample.ip) else ip
        r_bt = float(sample.r_bt) if sample.r_bt > 0 else r_bt
        if before:
            coils = np.where(np.isnan(coils), before.coils, coils)

        te, ne, age = self._pulse(sample)
        reading = read_frame(
            self._chords_of(sample), te, ne, age, r_bt, setting, self._priors.errors
        )
        eddy, skin = np.zeros(setting.eddy.decay_time.size), 0.0
        if before:
            time, currents = np.array([before.time, sample.time]), np.maximum([before.ip, ip], 0.0)
            linkage = frames.eddy_linkage(setting, currents, np.array([before.coils, coils]))
            eddy = eddy_amplitudes(setting.eddy.decay_time, time, linkage, before.eddy)[1]
            core = frames.core_temperature(np.array([te, te]))
            core = np.where(core > 0, core, frames.typical_temperature(currents))
            decay = frames.diffusion_time(setting, core)
            lagging = frames.lagging_current(time, currents, decay, self._lagging)
            self._lagging, skin = (
                lagging[1],
                frames.skin_effect(lagging, currents, self._priors.errors)[1],
            )
        else:
            self._lagging = max(ip, 0.0)
        status = frames.input_status(setting, ip, complete, reading)
        return Frame(float(sample.time), ip, coils, r_bt, eddy, skin, reading, status)

    def _pulse(self, sample: Sample) -> tuple[Floats, Floats, float]:
        """Te, ne and their age. The last sound pulse stands in for one that has failed."""
        te, ne = np.array(sample.te, float), np.array(sample.ne, float)
        if self._sound:
            old_te, old_ne, time = self._sound
            failed = np.sum(te * ne > 0) < frames.SPARSE * np.sum(old_te * old_ne > 0)
            if failed and sample.time - time < THOMSON_GAP and old_te.shape == te.shape:
                return old_te, old_ne, (sample.time - time) / self._setting.time_scale
        self._sound = te, ne, sample.time
        return te, ne, 0.0

    def _chords_of(self, sample: Sample) -> Chords:
        r, z = np.asarray(sample.thomson_r, float), np.asarray(sample.thomson_z, float)
        key = r.tobytes() + z.tobytes()
        if self._chords is None or self._chords[0] != key:
            self._chords = key, find_chords(r, z, self._setting)
        return self._chords[1]
