"""Reconstructing one shot."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from blindfit.equilibria import Equilibria
from blindfit.formats.netcdf import to_dataset
from blindfit.machine import Machine
from blindfit.reconstruction.models import Model, resolve_model
from blindfit.runtime.threads import serial_blas
from blindfit.shots.align import align
from blindfit.shots.measurements import Measurements
from blindfit.shots.shot import Shot
from blindfit.shots.sources import ShotSource, read_shot

if TYPE_CHECKING:
    import xarray


@dataclass(frozen=True)
class Settings:
    """All that a result depends on besides its shot.

    `times` (s) replaces the shot's own frames. With `geometry`, the axis, boundary and shape are
    worked out from the flux wherever the model leaves them out.
    """

    model: str | None = None
    machine: Machine | None = None
    times: tuple[float, ...] | None = None
    unmeasured: tuple[str, ...] = ()
    geometry: bool = False

    def measure(self, source: ShotSource) -> Measurements:
        """The aligned inputs of a shot. Its labels are not even read."""
        shot = read_shot(
            source, self.machine, labels=False, times=self.times, unmeasured=self.unmeasured
        )
        return align(shot)


def reconstruct(shot: Shot | str | Path, model: Model = None) -> xarray.Dataset:
    """Reconstruct every frame of a shot, by the physics fit unless `model` names another way.

    `model` is a loaded model, its folder, or any function from Measurements to Equilibria.
    """
    if not isinstance(shot, Shot):
        shot = read_shot(shot, labels=False)
    return to_dataset(reconstruct_measurements(align(shot), model, geometry=True), shot.name)


def reconstruct_source(
    source: ShotSource, model: Model = None, machine: Machine | None = None
) -> Equilibria:
    """Read one shot's inputs and reconstruct it: a unit of work for `map_shots`."""
    return reconstruct_measurements(Settings(machine=machine).measure(source), model)


@serial_blas()
def reconstruct_measurements(
    measurements: Measurements, model: Model = None, *, geometry: bool = False
) -> Equilibria:
    """A model's answer, completed with what the inputs and its flux maps imply."""
    equilibria = resolve_model(model)(measurements)
    implied = {
        "ip": measurements.ip_sign * measurements.ip,
        "r_bt": measurements.bt_sign * measurements.r_bt,
    }
    equilibria = replace(equilibria, details=implied | equilibria.details)
    if geometry:
        from blindfit.formats.completion import with_geometry

        return with_geometry(equilibria)
    return equilibria
