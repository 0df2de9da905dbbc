"""The optional [scenario] table of a machine file: how the machine is usually run.

The simulator draws from it, and the fit takes the plasma's usual width from it when Thomson data
show no edge, and the usual current of an unmeasured circuit.
Whatever it leaves out is derived from the wall, coils and limits.
"""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeFloat, PositiveFloat

from blindfit.machine.entry import Entry, Length, Name, Radius


def _three_numbers(given: Any) -> Any:
    if isinstance(given, int | float):
        return (given,) * 3
    if not isinstance(given, list | tuple) or len(given) not in (2, 3):
        raise ValueError("give one number, [low, high] or [low, usual, high]")
    if len(given) == 2 and all(isinstance(end, int | float) for end in given):
        return (given[0], (given[0] + given[1]) / 2, given[1])
    return given


def _in_order(values: tuple[float, float, float]) -> tuple[float, float, float]:
    if sorted(values) != list(values):
        raise ValueError("give the numbers in increasing order")
    return values


# A range is the least, the most usual and the greatest value of a triangular distribution.
_RANGE = (BeforeValidator(_three_numbers), AfterValidator(_in_order))
Share = Annotated[float, Field(ge=0, le=1)]
_Triangularity = Annotated[float, Field(gt=-1, lt=1)]
_Seconds = Annotated[float, Field(ge=1e-3, le=1e4)]
_Hertz = Annotated[float, Field(gt=0, le=1e5)]
_Count = Annotated[float, Field(ge=2, le=4000)]
Range = Annotated[tuple[float, float, float], *_RANGE]
Positives = Annotated[tuple[PositiveFloat, PositiveFloat, PositiveFloat], *_RANGE]
Shares = Annotated[tuple[Share, Share, Share], *_RANGE]
Radii = Annotated[tuple[Radius, Radius, Radius], *_RANGE]
Heights = Annotated[tuple[Length, Length, Length], *_RANGE]
Triangularities = Annotated[tuple[_Triangularity, _Triangularity, _Triangularity], *_RANGE]
Durations = Annotated[tuple[_Seconds, _Seconds, _Seconds], *_RANGE]
Rates = Annotated[tuple[_Hertz, _Hertz, _Hertz], *_RANGE]
Counts = Annotated[tuple[_Count, _Count, _Count], *_RANGE]


class ShapeFamily(Entry):
    """Target boundaries of one kind. `shift` moves the whole of one up."""

    null: Literal["lower", "upper", "double", "none"]
    share: PositiveFloat = 1.0
    r_inner: Radii | None = None
    r_outer: Radii | None = None
    z_top: Heights | None = None
    z_bottom: Heights | None = None
    tri_top: Triangularities | None = None
    tri_bot: Triangularities | None = None
    shift: Heights | None = None


class Laser(Entry):
    """How one Thomson system is run. `stretch` scales its chord about the end nearest the axis."""

    name: Name = "core"
    rate: Rates | None = None
    burst_share: Share = 0.1
    lost_pulses: Shares = (0.0, 0.0, 0.2)
    channels: Counts | None = None
    stretch: Positives = (1.0, 1.0, 1.0)


class Scenario(Entry):
    """`coil_currents` gives circuits' usual currents per ampere of plasma current.

    Each list in `series` names circuits that share a supply, a leading minus reversing one.
    """

    plasma_current: Positives | None = None
    toroidal_field: Positives | None = None
    reversed_current_share: Share = 0.0
    reversed_field_share: Share = 0.0
    beta_n: Positives | None = None
    least_q95: Annotated[float, Field(ge=1, le=20)] = 2.7
    greenwald_fraction: Positives = (0.15, 0.35, 0.8)
    separatrix_te: Positives = (30.0, 70.0, 120.0)
    h_mode_share: Share = 0.7
    disruption_share: Share = 0.15
    ramp_up: Durations | None = None
    flat_top: Durations | None = None
    ramp_down: Durations | None = None
    frame_step: Annotated[float, Field(ge=1e-5)] | None = None
    precharge: Range | None = None
    shape_control: Shares = (0.6, 1.0, 1.0)
    coil_currents: dict[Name, Range] = Field(default_factory=dict)
    series: tuple[Annotated[tuple[Name, ...], Field(min_length=2)], ...] = ()
    gain_error: NonNegativeFloat = Field(default=0.01, le=0.2)
    shapes: tuple[ShapeFamily, ...] = ()
    thomson: tuple[Laser, ...] = ()
