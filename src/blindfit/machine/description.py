"""What a machine file holds. Units are SI, and angles are in degrees."""

from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat

from blindfit.runtime.arrays import MU0, Floats


class Entry(BaseModel):
    """A table of the machine file: immutable, hashable, and strict about its keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Grid(Entry):
    """The uniform grid of the flux map, which is indexed [z, r]."""

    r_min: PositiveFloat
    r_max: PositiveFloat
    z_min: float
    z_max: float
    nr: Annotated[int, Field(ge=17, le=513)] = 65
    nz: Annotated[int, Field(ge=17, le=513)] = 65

    @property
    def r(self) -> Floats:
        return np.linspace(self.r_min, self.r_max, self.nr)

    @property
    def z(self) -> Floats:
        return np.linspace(self.z_min, self.z_max, self.nz)


class Conductor(Entry):
    """A ring of rectangular or sheared cross-section, with uniform current density.

    `angle1` shifts Z by ΔR·tan(angle1) and `angle2` shifts R by ΔZ/tan(angle2); 0 is no shear.
    It carries `turns` times its circuit's current.
    """

    r: PositiveFloat
    z: float
    width: Annotated[float, Field(ge=0)]
    height: Annotated[float, Field(ge=0)]
    turns: float = 1.0
    angle1: float = 0.0
    angle2: float = 0.0


class Circuit(Entry):
    """Conductors in series, whose current is one measured signal."""

    name: str
    column: str
    max_current: PositiveFloat
    conductors: Annotated[tuple[Conductor, ...], Field(min_length=1)]
    geometry_from_shot: bool = True
    measured: bool = True


class Passive(Conductor):
    """A ring of the structure, in which eddy currents flow."""

    name: str
    resistance: PositiveFloat


class PlasmaCurrent(Entry):
    column: str = "magnetics_plasma_current"
    max_current: PositiveFloat


class ToroidalField(Entry):
    column: str
    turns: PositiveFloat
    max_current: PositiveFloat

    @property
    def r_bt_per_ampere(self) -> float:
        """The vacuum R·Bφ (T·m) that one ampere in the feed makes: μ0·N/2π."""
        return MU0 * self.turns / (2 * np.pi)


class Wall(Entry):
    """The polygon that limits the plasma."""

    r: tuple[float, ...]
    z: tuple[float, ...]


class ThomsonChannels(Entry):
    """Where one Thomson system measures, for shots that do not say."""

    name: str
    r: tuple[float, ...]
    z: tuple[float, ...]


class Machine(Entry):
    """A tokamak.

    Inside the physics the plasma current is positive, so ψ (Wb/rad, B_Z = ∂ψ/∂R / R) peaks on the
    axis. Stored maps, labels and results alike, are `flux_sign` times that.
    """

    format: Literal[1] = 1
    name: str
    source: str
    flux_sign: Literal[-1, 1] = 1
    grid: Grid
    plasma_current: PlasmaCurrent
    toroidal_field: ToroidalField
    wall: Wall
    circuits: Annotated[tuple[Circuit, ...], Field(min_length=1)]
    passive: tuple[Passive, ...] = ()
    thomson: tuple[ThomsonChannels, ...] = ()
