"""Everything that the fit assumes, stated once, with its source. Nothing is fitted to MAST labels.

Lengths are in units of the machine's `size`, half the width of its wall. Times are in units of its
`time_scale`, which grows with the square of its major radius as resistive times do. "Survey" is a
set of 48 public DIII-D reconstructions, and "judgement" is a round figure of the usual order.
"""

from typing import NamedTuple

from blindfit.runtime.arrays import MU0

# time_scale = this × R², the skin time of a conductivity of 8e4 S/m: 0.1 s for R = 1 m.
SECONDS_PER_SQUARE_METRE = 8e4 * MU0


class Belief(NamedTuple):
    """An unknown that wanders about `mean` by `spread`, and forgets its value over `memory`."""

    mean: float
    spread: float
    memory: float


class Beliefs(NamedTuple):
    # ln(total/electron pressure): ions as hot as electrons give 2, and beam ions add to it.
    pressure_ratio: Belief = Belief(0.8, 0.27, 5.0)
    # ln li about the law in `Errors`: the survey scatters by 0.15, and ramps add to that.
    inductance: Belief = Belief(0.0, 0.18, 3.0)
    # The lasting part of the boundary marks' error, in their own standard deviations. Judgement.
    mark_shift: Belief = Belief(0.0, 0.7, 3.0)
    # The current's centroid from the chamber's centre: plasmas fill their chambers.
    radius: Belief = Belief(-0.1, 0.2, 3.0)
    # The centroid above the machine's midplane: the survey's scatter. `placement` may change it.
    height: Belief = Belief(0.0, 0.05, 3.0)
    # Thomson calibration, as ln Te: its drift across the plasma, and between chords. Judgement.
    te_tilt: Belief = Belief(0.0, 0.08, 10.0)
    te_gain: Belief = Belief(0.0, 0.05, 100.0)
    # Thomson alignment along a chord: about a centimetre. Judgement.
    chord_shift: Belief = Belief(0.0, 0.012, 100.0)
    # The coefficients of `basis`: the survey's range, widened where li or Thomson data decide.
    peaking: Belief = Belief(-0.1, 1.5, 3.0)
    core_current: Belief = Belief(0.0, 0.07, 3.0)
    edge_current: Belief = Belief(0.08, 0.1, 3.0)
    log_beta: Belief = Belief(-0.5, 1.3, 3.0)
    pressure_peaking: Belief = Belief(-0.1, 0.3, 3.0)
    pedestal: Belief = Belief(0.12, 0.18, 3.0)
    # Rogowski coils and current transducers are good to one or two per cent. Judgement.
    ip_gain: Belief = Belief(1.0, 0.01, 3.0)
    coil_gain: Belief = Belief(0.0, 0.02, 30.0)
    # An unmeasured circuit's current, over its limit, where the machine's scenario gives no range.
    unmeasured_coil: Belief = Belief(0.0, 0.3, 3.0)
    # Ports and joints make an axisymmetric vessel's resistance uncertain. Judgement.
    eddy_gain: Belief = Belief(1.0, 0.3, 10.0)
    # Radial and vertical fields that nothing else explains, over μ0·Ip/(2π·size). Judgement.
    stray_field: Belief = Belief(0.0, 0.001, 0.2)


class Errors(NamedTuple):
    """What each frame's data are taken to mean, and how far they are trusted."""

    # Separatrix Te (eV) for a 1 keV core at 0.5 T, and its doubt in ln. It is scaled by √Te(core)
    # and B^(2/7), as the two-point model suggests, to about 90 eV in a DIII-D H-mode.
    edge_te: float = 35.0
    edge_te_spread: float = 0.6
    # Separatrix density over the core's, usually a fifth to two fifths, and its doubt in ln.
    edge_ne: float = 0.25
    edge_ne_spread: float = 0.45
    # Scatter from frame to frame: of a mark, of ln Te about a flux function, and of ln⟨p⟩.
    mark_noise: float = 0.01
    te_noise: float = 0.11
    pressure_noise: float = 0.08
    # How fast the boundary may have moved since a Thomson pulse.
    drift: float = 0.1
    # ln li = high_beta_li + ohmic_li·exp(−(βp/beta_scale)²) once the current has diffused:
    # bootstrap current broadens the profile. A regression on 53 public DIII-D shots.
    high_beta_li: float = -0.39
    ohmic_li: float = 0.58
    beta_scale: float = 1.3
    # While it has not, li ∝ (I/Ip)^this, I being the current that has. A pure skin current gives 2,
    # and simulated ramps this.
    skin_exponent: float = 1.3
    # A coil's offset error, in ampere-turns over Ip. Judgement.
    coil_offset: float = 0.0015
    # Frames closer than this repeat each other's systematic errors, so they count as one.
    repetition: float = 0.3
    # The share of each unknown's variance that is a frame's own, whatever its neighbours say.
    independence: float = 0.12


class Placement(NamedTuple):
    """The cases that `placement` weighs, beside `Beliefs.height`. All are judgement."""

    # Where opposite coils differ by less than this share of Ip, and the data leave this share of
    # the height's spread, the plasma is taken as balanced, which feedback holds to about a
    # centimetre, unless that costs more loss than its credit.
    imbalance: float = 0.04
    undecided: float = 0.6
    balanced_spread: float = 0.012
    balanced_credit: float = 2.0
    # A single null in a symmetric machine is shifted by about a fifth of the size.
    displacement: float = 0.2
    displaced_spread: float = 0.15
    # The loss that such a shift must save in each frame. Lower nulls are the commoner.
    handicap_below: float = 6.0
    handicap_above: float = 8.0


class Priors(NamedTuple):
    beliefs: Beliefs = Beliefs()
    errors: Errors = Errors()
    placement: Placement = Placement()


PRIORS = Priors()
